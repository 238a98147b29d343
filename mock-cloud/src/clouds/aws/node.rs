//! What the kubelet of an EKS-optimized image reports.

use nodelab_quantity::Quantity;

use super::{REGION, catalogue, tags};
use crate::{MachineType, plugin::Kubelet, world::Group};

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;

pub(super) fn kubelet(group: &Group, machine: &MachineType, zone: &str) -> Kubelet {
    let options = &group.spec.aws;
    let mut kubelet = of_image(machine, zone, options.disk(), options.managed);
    if options.managed {
        kubelet.labels.extend(tags::node_labels(group));
        kubelet.labels.extend([
            ("eks.amazonaws.com/nodegroup".into(), group.name().into()),
            (
                "eks.amazonaws.com/capacityType".into(),
                capacity_type(group).into(),
            ),
        ]);
    }
    tags::honour_hints(group, &mut kubelet);
    kubelet
}

/// What the image reports by itself. EKS caps the pods of the groups that it manages.
pub(super) fn of_image(machine: &MachineType, zone: &str, disk_gib: u32, managed: bool) -> Kubelet {
    let mut kubelet = Kubelet::standard(machine, REGION, zone);
    kubelet
        .labels
        .insert("topology.ebs.csi.aws.com/zone".into(), zone.into());

    let catalogue::Network(interfaces, addresses) = catalogue::network(machine);
    let addressable_pods = i64::from(interfaces * (addresses - 1) + 2);
    let pods = match (managed, machine.cpu) {
        (false, _) => addressable_pods,
        (true, ..=30) => addressable_pods.min(110),
        (true, _) => addressable_pods.min(250),
    };
    let cpu = i64::from(machine.cpu) * 1000;
    kubelet.set(
        "cpu",
        Quantity::from_millis(cpu),
        Quantity::from_millis(cpu - reserved_millicores(machine.cpu)),
    );

    // The hypervisor and the kernel keep some memory from the kubelet.
    let memory = (machine.memory_mib() - (machine.memory_mib() * 55 / 1000).max(100)) * MIB;
    let (reserved, eviction_threshold) = ((255 + 11 * addressable_pods) * MIB, 100 * MIB);
    let disk = i64::from(disk_gib) * GIB - 12 * MIB;
    for (resource, capacity, allocatable) in [
        ("pods", pods, pods),
        ("memory", memory, memory - reserved - eviction_threshold),
        ("ephemeral-storage", disk, disk - disk / 10 - GIB),
    ] {
        kubelet.set(
            resource,
            Quantity::from_units(capacity),
            Quantity::from_units(allocatable),
        );
    }
    kubelet
}

pub(super) fn capacity_type(group: &Group) -> &'static str {
    if group.spec.spot { "SPOT" } else { "ON_DEMAND" }
}

/// The image works in whole millicores for each band of cores.
fn reserved_millicores(cores: u32) -> i64 {
    match i64::from(cores) {
        ..=1 => 60,
        cores @ 2..=4 => 70 + (cores - 2) * 5,
        cores => 80 + (cores - 4) * 5 / 2,
    }
}
