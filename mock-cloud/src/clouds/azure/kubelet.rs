//! What a kubelet reports on Azure, with the reservations of AKS 1.29 and later.

use nodelab_objects::labels;
use nodelab_quantity::Quantity;

use super::{RESOURCE_GROUP, names, tags};
use crate::{
    GroupSpec, MachineType,
    plugin::{GPU_RESOURCE, Kubelet},
};

pub(super) const GPU_LABEL: &str = "kubernetes.azure.com/accelerator";
const OVERLAY_TAG: &str = "aks-managed-azure-cni-overlay";
const MIB: i64 = 1 << 20;
/// The nominal memory and the capacity of real Nodes: a Standard_DS2_v2 and a Standard_E4s_v3.
const MEASURED_KIB: [(i64, i64); 2] = [(7 << 20, 7_120_616), (32 << 20, 32_865_016)];

pub(super) fn report(spec: &GroupSpec, machine: &MachineType, zone: &str) -> Kubelet {
    let mut kubelet = Kubelet::standard(machine, names::region_of(zone).unwrap_or_default(), zone);
    if spec.azure.windows {
        kubelet.labels.insert(labels::OS.into(), "windows".into());
    }
    kubelet.add_beta_labels();
    // Most sizes attach two data disks for each vCPU.
    kubelet.volumes = Some(("disk.csi.azure.com", (machine.cpu * 2).min(32)));
    let mut labels = vec![("topology.disk.csi.azure.com/zone", zone)];
    if spec.spot {
        labels.push((tags::PRIORITY, "spot"));
    }
    let other_device = match machine.gpu_type.as_deref() {
        Some("MI25" | "MI300X" | "V620" | "V710") => Some("amd.com/gpu"),
        Some("U250") => Some("xilinx.com/fpga-xilinx_u250_gen3x16_xdma_shell_2_1-0"),
        _ => None,
    };
    if let Some(resource) = other_device {
        kubelet.allocatable.remove(GPU_RESOURCE);
        let count = kubelet.capacity.remove(GPU_RESOURCE).unwrap_or_default();
        kubelet.set(resource, count, count);
    } else if machine.gpus > 0 {
        labels.extend([(GPU_LABEL, "nvidia"), ("accelerator", "nvidia")]);
    }
    if spec.tags.contains_key(tags::AKS_POOL) {
        labels.extend([
            ("kubernetes.azure.com/cluster", RESOURCE_GROUP),
            ("kubernetes.azure.com/mode", "user"),
            ("kubernetes.azure.com/os-sku", os_sku(spec)),
            ("kubernetes.azure.com/role", "agent"),
        ]);
    }
    if let Some(pool) = (spec.tags.get(tags::AKS_POOL)).or_else(|| spec.tags.get("poolName")) {
        labels.extend([
            ("agentpool", pool.as_str()),
            ("kubernetes.azure.com/agentpool", pool),
            ("storageprofile", "managed"),
            ("kubernetes.azure.com/storageprofile", "managed"),
            ("storagetier", "Premium_LRS"),
            ("kubernetes.azure.com/storagetier", "Premium_LRS"),
        ]);
    }
    let owned = labels
        .into_iter()
        .map(|(k, v)| (k.to_owned(), v.to_owned()));
    kubelet.labels.extend(owned.chain(tags::labels(&spec.tags)));

    let hinted: Vec<_> = tags::resources(&spec.tags).collect();
    let pods = max_pods(spec);
    let cpu = i64::from(machine.cpu);
    let nominal = machine.memory.units();
    let memory = nominal - (kept_kib(nominal >> 10) << 10);
    let for_system = if spec.azure.windows { 2048 * MIB } else { 0 };
    let reserved = ((20 * pods + 50) * MIB).min(nominal / 4) + 100 * MIB + for_system;
    // The file system takes 3%, and the kubelet evicts when a tenth is left.
    let disk = (i64::from(spec.azure.os_disk_gb()) << 20) * 97 / 100 * 1024;
    for (resource, capacity, allocatable) in [
        ("memory", memory, memory - reserved),
        ("ephemeral-storage", disk, disk / 10 * 9),
        ("pods", pods, pods),
    ] {
        let [capacity, allocatable] = [capacity, allocatable].map(Quantity::from_units);
        kubelet.set(resource, capacity, allocatable);
    }
    let usable = Quantity::from_millis(cpu * 1000 - reserved_millicores(cpu));
    kubelet.set("cpu", Quantity::from_units(cpu), usable);
    for (resource, amount) in hinted {
        kubelet.set(&resource, amount, amount);
    }
    kubelet
}

pub(super) fn os_sku(spec: &GroupSpec) -> &'static str {
    if spec.azure.windows {
        "Windows2022"
    } else {
        "Ubuntu"
    }
}

pub(super) fn max_pods(spec: &GroupSpec) -> i64 {
    if let Some((_, pods)) = tags::resources(&spec.tags).find(|(name, _)| name == "pods") {
        return pods.units().clamp(0, 10_000);
    }
    match spec.azure.max_pods {
        Some(pods) => pods.into(),
        None if spec.tags.get(OVERLAY_TAG).is_some_and(|it| it == "true") => 250,
        None if spec.azure.windows => 30,
        None => 110,
    }
}

/// What the firmware and the kernel keep, on the line through the measured sizes.
fn kept_kib(nominal: i64) -> i64 {
    let [(small, on_small), (large, on_large)] =
        MEASURED_KIB.map(|(size, seen)| (size, size - seen));
    on_small + (nominal - small) * (on_large - on_small) / (large - small)
}

fn reserved_millicores(cpu: i64) -> i64 {
    let of_core = |core| match core {
        1 => 60,
        2 => 40,
        3 | 4 => 20,
        _ => 10,
    };
    (1..=cpu).map(of_core).sum()
}

#[cfg(test)]
mod tests {
    #[test]
    fn cpu_reservations_are_those_that_aks_publishes() {
        let reserved = [1, 2, 4, 8, 16, 32, 64].map(super::reserved_millicores);
        assert_eq!(reserved, [60, 100, 140, 180, 260, 420, 740]);
    }
}
