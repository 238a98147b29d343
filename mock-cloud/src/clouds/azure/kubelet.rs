//! What a kubelet reports on Azure, with the reservations of AKS 1.29 and later.

use nodelab_objects::labels;
use nodelab_quantity::Quantity;

use super::{LOCATION, tags};
use crate::{GroupSpec, MachineType, plugin::Kubelet};

pub(super) const GPU_LABEL: &str = "kubernetes.azure.com/accelerator";
const MIB: i64 = 1 << 20;

pub(super) fn report(spec: &GroupSpec, machine: &MachineType, zone: &str) -> Kubelet {
    let mut kubelet = Kubelet::standard(machine, LOCATION, zone);
    let mut labels = vec![
        (labels::BETA_ARCH, machine.arch.as_str()),
        (labels::BETA_OS, "linux"),
        (labels::BETA_INSTANCE_TYPE, &machine.name),
        (labels::BETA_REGION, LOCATION),
        (labels::BETA_ZONE, zone),
        ("topology.disk.csi.azure.com/zone", zone),
    ];
    if spec.spot {
        labels.push((tags::PRIORITY, "spot"));
    }
    if machine.gpus > 0 {
        labels.extend([(GPU_LABEL, "nvidia"), ("accelerator", "nvidia")]);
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
    let pods = (hinted.iter().find(|(name, _)| name == "pods")).map_or_else(
        || spec.azure.max_pods.unwrap_or(110).into(),
        |(_, pods)| pods.units().clamp(0, 10_000),
    );
    let cpu = i64::from(machine.cpu);
    let nominal = machine.memory.units();
    // The firmware and the kernel keep a fixed amount and a share for page structures.
    let memory = (nominal - nominal / 1000 * 17 - 110 * MIB) & !1023;
    let reserved = ((20 * pods + 50) * MIB).min(nominal / 4) + 100 * MIB;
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
