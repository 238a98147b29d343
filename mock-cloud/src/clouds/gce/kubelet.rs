//! What the kubelet of an instance reports, on Container-Optimized OS.

use nodelab_quantity::Quantity;

use super::{catalogue, kube_env::KubeEnv, names};
use crate::{GroupSpec, MachineType, plugin::Kubelet};

const RESOURCE_LABEL: &str = "clusterautoscaler-nodetemplate-resources.";

pub(super) fn report(spec: &GroupSpec, machine: &MachineType, zone: &str) -> Kubelet {
    let env = KubeEnv::of(spec, machine).unwrap_or_default();
    let mut kubelet = Kubelet::standard(machine, names::region_of(zone), zone);
    let reserved = |name: &str| env.reserved.get(name).copied().unwrap_or_default();

    let cpu = i64::from(machine.cpu) * 1000;
    let free = cpu.saturating_sub(reserved("cpu").millis());
    kubelet.set(
        "cpu",
        Quantity::from_millis(cpu),
        Quantity::from_millis(free),
    );

    let memory = visible_memory(machine.memory.units());
    let memory_margin = env.eviction_memory.map_or(100 << 20, Quantity::units);
    let disk = file_system(spec, &env);
    let disk_margin = (disk as f64 * env.eviction_disk_percent.unwrap_or(10.0) / 100.0) as i64;
    let pods = env.max_pods.unwrap_or(110).into();
    for (name, capacity, margin) in [
        ("memory", memory, memory_margin),
        ("ephemeral-storage", disk, disk_margin),
        ("pods", pods, 0),
    ] {
        let free = capacity
            .saturating_sub(margin)
            .saturating_sub(reserved(name).units());
        kubelet.set(
            name,
            Quantity::from_units(capacity),
            Quantity::from_units(free),
        );
    }

    let by_label = env
        .labels
        .iter()
        .filter_map(|(key, value)| Some((key.strip_prefix(RESOURCE_LABEL)?, value.parse().ok()?)));
    let extended = env
        .extended
        .iter()
        .map(|(name, amount)| (name.as_str(), *amount));
    for (name, amount) in extended.chain(by_label) {
        kubelet.set(name, amount, amount);
    }
    kubelet.labels.extend(env.labels);
    kubelet.add_beta_labels();
    // The boot disk takes one place.
    let disks = if catalogue::is_shared_core(&machine.name) {
        15
    } else {
        127
    };
    kubelet.volumes = Some(("pd.csi.storage.gke.io", disks));
    kubelet
        .labels
        .insert("topology.gke.io/zone".into(), zone.into());
    kubelet
}

/// Page tables take a share. Firmware takes a fixed part, and above 3 GiB so do bounce buffers.
fn visible_memory(bytes: i64) -> i64 {
    let fixed = if bytes > 3 << 30 { 90 << 20 } else { 26 << 20 };
    (bytes - bytes / 58 - fixed) >> 12 << 12
}

/// The image's own partitions take 4.15 GiB of a boot disk, and ext4 a share of any disk.
fn file_system(spec: &GroupSpec, env: &KubeEnv) -> i64 {
    let bytes = match i64::from(env.local_ssds) {
        0 => (spec.gce.disk_gib() << 30) / 64 * 63 - (4250 << 20),
        count => ((count * 375) << 30) / 55 * 54,
    };
    bytes >> 12 << 12
}
