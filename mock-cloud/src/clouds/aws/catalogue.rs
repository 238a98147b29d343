//! What EC2 says about an instance type, besides its size.

pub(super) use crate::clouds::ec2_types::Network;
use crate::{
    MachineType,
    clouds::ec2_types::{BURSTABLE, CATALOGUE, usual_network},
};

/// A type that the user defined gets what is usual for its size.
pub(super) fn network(machine: &MachineType) -> Network {
    let known = CATALOGUE.networks.get(&machine.name);
    known.copied().unwrap_or_else(|| usual_network(machine.cpu))
}

pub(super) fn is_burstable(machine: &MachineType) -> bool {
    let family = machine.name.split('.').next();
    BURSTABLE.iter().any(|(name, _)| family == Some(name))
}

pub(super) fn is_metal(machine: &MachineType) -> bool {
    machine.name.contains(".metal")
}

/// The architecture as EC2 spells it.
pub(super) fn architecture(machine: &MachineType) -> &'static str {
    if machine.arch == "arm64" {
        "arm64"
    } else {
        "x86_64"
    }
}

pub(super) fn cpu_manufacturer(machine: &MachineType) -> &'static str {
    let family = machine.name.split('.').next().unwrap_or_default();
    if machine.arch == "arm64" {
        "amazon-web-services"
    } else if family.ends_with('a') || ["g5", "g6", "g6e", "p5"].contains(&family) {
        "amd"
    } else {
        "intel"
    }
}

/// The memory of one GPU. A model that EC2 lacks gets that of the smallest.
pub(super) fn gpu_memory_mib(machine: &MachineType) -> u32 {
    match machine.gpu_type.as_deref() {
        Some("A10G" | "L4") => 22_888,
        Some("L40S") => 45_776,
        Some("A100") => 40_960,
        Some("H100") => 81_920,
        _ => 16_384,
    }
}
