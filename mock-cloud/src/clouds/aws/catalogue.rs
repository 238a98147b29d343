//! What follows from an instance type's name and details.

use std::collections::BTreeMap;

use crate::{MachineType, clouds::ec2};

pub(super) fn is_burstable(machine: &MachineType) -> bool {
    let mut name = machine.name.chars();
    name.next() == Some('t') && name.next().is_some_and(|c| c.is_ascii_digit())
}

pub(super) fn is_metal(machine: &MachineType) -> bool {
    machine.name.contains(".metal")
}

/// The architecture as EC2 spells it.
pub(super) fn architecture(machine: &MachineType) -> &'static str {
    match (machine.arch == "arm64", machine.name.starts_with("mac")) {
        (true, false) => "arm64",
        (true, true) => "arm64_mac",
        (false, false) => "x86_64",
        (false, true) => "x86_64_mac",
    }
}

/// A type's GPUs, or whatever it has in their place.
pub(super) struct Accelerators {
    pub(super) maker: String,
    pub(super) model: String,
    pub(super) count: u32,
    pub(super) memory_mib: u32,
    /// The cores of each accelerator, if they are Neuron devices.
    pub(super) cores: Option<u32>,
}

pub(super) fn accelerators(machine: &MachineType) -> Option<Accelerators> {
    let details = ec2::details(machine);
    let (maker, model, count) = match machine.gpus {
        0 => (details.device_maker?, details.device?, details.devices?),
        gpus => (
            "NVIDIA".into(),
            machine.gpu_type.clone().unwrap_or_default(),
            gpus,
        ),
    };
    Some(Accelerators {
        maker,
        model,
        count,
        memory_mib: details.device_mib.unwrap_or(0),
        cores: details.device_cores,
    })
}

/// The labels by which Karpenter describes a type.
pub(super) fn karpenter_labels(machine: &MachineType) -> BTreeMap<String, String> {
    let details = ec2::details(machine);
    let word = |text: &str| text.to_lowercase().replace(' ', "-");
    let mut facts = vec![
        ("cpu", machine.cpu.to_string()),
        ("cpu-manufacturer", word(&details.maker)),
        ("cpu-sustained-clock-speed-mhz", details.mhz.to_string()),
        ("memory", machine.memory_mib().to_string()),
        ("hypervisor", details.hypervisor.unwrap_or_default()),
        (
            "encryption-in-transit-supported",
            details.encrypts.is_some().to_string(),
        ),
        ("tenancy", "default".into()),
    ];
    let optional = [
        ("ebs-bandwidth", details.ebs_mbps),
        ("local-nvme", details.nvme_gb),
        (
            "network-bandwidth",
            Some(details.network_mbps).filter(|mbps| *mbps > 0),
        ),
    ];
    facts.extend(
        optional
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?.to_string()))),
    );
    if let Some((family, size)) = machine.name.split_once('.') {
        let is_digit = |c: char| c.is_ascii_digit();
        let category = family
            .split(|c: char| !c.is_ascii_alphabetic())
            .next()
            .unwrap_or_default();
        // In u-6tb1 the first number is an amount of memory.
        let named = family
            .strip_prefix("u-")
            .and_then(|rest| rest.split("tb").nth(1))
            .unwrap_or(family);
        let generation = named
            .split(|c| !is_digit(c))
            .find(|it| !it.is_empty())
            .unwrap_or_default();
        let flex = if family.contains("-flex") {
            "true"
        } else {
            "false"
        };
        let parts = [
            ("family", family),
            ("size", size),
            ("category", category),
            ("generation", generation),
            ("capability-flex", flex),
        ];
        facts.extend(parts.map(|(key, value)| (key, value.to_owned())));
    }
    match accelerators(machine) {
        Some(it) if it.cores.is_some() => facts.extend([
            ("accelerator-name", word(&it.model)),
            ("accelerator-manufacturer", word(&it.maker)),
            ("accelerator-count", it.count.to_string()),
        ]),
        Some(it) => facts.extend([
            ("gpu-name", word(&it.model)),
            ("gpu-manufacturer", word(&it.maker)),
            ("gpu-count", it.count.to_string()),
            ("gpu-memory", it.memory_mib.to_string()),
        ]),
        None => {}
    }
    let label = |(key, value)| (format!("karpenter.k8s.aws/instance-{key}"), value);
    facts.into_iter().map(label).collect()
}
