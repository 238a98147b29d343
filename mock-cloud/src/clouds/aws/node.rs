//! What the kubelet of an EKS-optimized image reports.

use nodelab_objects::labels;
use nodelab_quantity::Quantity;

use super::{CpuOptions, ImageFamily, catalogue, network::zone_id, tags};
use crate::{MachineType, clouds::ec2, plugin::Kubelet, world::Group};

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;

pub(super) fn kubelet(group: &Group, machine: &MachineType, zone: &str) -> Kubelet {
    let options = &group.spec.aws;
    let build = Build {
        family: options.image,
        disk_gib: options.disk(),
        cpu_options: options.cpu_options,
        is_managed: options.managed,
    };
    let mut kubelet = of_image(machine, zone, &build);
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

/// What shapes a Node, besides its machine type.
pub(super) struct Build {
    pub(super) family: ImageFamily,
    pub(super) disk_gib: u32,
    pub(super) cpu_options: Option<CpuOptions>,
    /// EKS caps the pods of the groups that it manages.
    pub(super) is_managed: bool,
}

/// What the image reports by itself, and what the cloud's controllers and device plug-ins add.
pub(super) fn of_image(machine: &MachineType, zone: &str, build: &Build) -> Kubelet {
    let mut kubelet = Kubelet::standard(machine, ec2::region_of(zone).unwrap_or_default(), zone);
    kubelet.labels.extend([
        ("topology.ebs.csi.aws.com/zone".into(), zone.into()),
        ("topology.k8s.aws/zone-id".into(), zone_id(zone)),
    ]);
    kubelet.volumes = Some((ec2::DISK_DRIVER, ec2::volume_limit(machine)));
    add_devices(&mut kubelet, machine);

    let cpus = (build.cpu_options).map_or(machine.cpu, |it| it.cores * it.threads_per_core);
    let cpu = i64::from(cpus) * 1000;
    kubelet.set(
        "cpu",
        Quantity::from_millis(cpu),
        Quantity::from_millis(cpu - reserved_millicores(cpus)),
    );

    let details = ec2::details(machine);
    let secondary_addresses = i64::from(details.addresses) - 1;
    let addressable_pods = i64::from(details.interfaces) * secondary_addresses + 2;
    let capped_pods = match (build.is_managed, machine.cpu) {
        (false, _) => addressable_pods,
        (true, ..=30) => addressable_pods.min(110),
        (true, _) => addressable_pods.min(250),
    };
    let (pods, pods_reserved_for) = match build.family {
        ImageFamily::Al2023 => (capped_pods, addressable_pods),
        ImageFamily::Bottlerocket => (capped_pods, capped_pods),
        // Only the first interface serves pods on Windows.
        ImageFamily::Windows => (secondary_addresses, 110),
    };
    if build.family == ImageFamily::Windows {
        let addresses = Quantity::from_units(secondary_addresses);
        kubelet.set("vpc.amazonaws.com/PrivateIPv4Address", addresses, addresses);
        kubelet.labels.extend([
            (labels::OS.into(), "windows".into()),
            (labels::WINDOWS_BUILD.into(), "10.0.20348".into()),
        ]);
    }
    kubelet.add_beta_labels();

    let memory = ec2::visible_mib(machine) * MIB;
    let reserved = (255 + 11 * pods_reserved_for) * MIB;
    let eviction_threshold = 100 * MIB;
    let disk = i64::from(build.disk_gib) * GIB;
    // What the file system leaves of it.
    let disk = match build.family {
        ImageFamily::Bottlerocket => disk / 1000 * 984,
        _ => disk - 12 * MIB,
    };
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

fn add_devices(kubelet: &mut Kubelet, machine: &MachineType) {
    let Some(devices) = catalogue::accelerators(machine) else {
        return;
    };
    let resources = match (devices.maker.as_str(), devices.cores) {
        (_, Some(cores)) => vec![
            ("aws.amazon.com/neuron", 1),
            ("aws.amazon.com/neuroncore", cores),
        ],
        ("AMD", _) => vec![("amd.com/gpu", 1)],
        _ => Vec::new(),
    };
    for (resource, each) in resources {
        let count = Quantity::from_units((devices.count * each).into());
        kubelet.set(resource, count, count);
    }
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
