//! The Node that a machine becomes, by the rules of the EKS-optimized images.

use nodelab_objects::labels;
use nodelab_provider_api::NodeInfo;
use nodelab_quantity::Quantity;

use crate::api::{Accelerators, Family, Image, InstanceType, LaunchData};

const MIB: i64 = 1 << 20;
const EVICTION_THRESHOLD_MIB: i64 = 100;
/// The kubelet's own limit, which it keeps on Windows.
const KUBELET_PODS: i64 = 110;

/// The settings that shape a Node, besides its machine type and zone.
#[derive(Clone, Debug)]
pub(crate) struct Build {
    family: Family,
    /// The size of the volume that pods write to, if anything gives it.
    disk_gib: Option<u32>,
    cpu_options: (Option<u32>, Option<u32>),
    /// Whether the number of pods is capped, as EKS does for its own images.
    has_pod_limit: bool,
}

fn size_of(volumes: &[(String, u32)], device: &str) -> Option<u32> {
    // Both `xvda` and `/dev/xvda` name it.
    let is_it = |name: &str| name.rsplit('/').next() == device.rsplit('/').next();
    volumes
        .iter()
        .find(|(name, _)| is_it(name))
        .map(|(_, gib)| *gib)
}

fn pod_device(family: Family, root: Option<&str>) -> &str {
    match family {
        Family::Bottlerocket => "/dev/xvdb",
        Family::Linux => root.unwrap_or("/dev/xvda"),
        Family::Windows(_) => root.unwrap_or("/dev/sda1"),
    }
}

impl Build {
    pub(crate) fn new(data: &LaunchData, image: &Image) -> Self {
        let device = pod_device(image.family, image.root_device.as_deref());
        Self {
            family: image.family,
            disk_gib: size_of(&data.volumes, device).or_else(|| size_of(&image.volumes, device)),
            cpu_options: data.cpu_options,
            has_pod_limit: false,
        }
    }

    /// Returns the settings of a managed group that uses one of EKS's images.
    pub(super) fn managed(data: &LaunchData, family: Family, disk_gib: Option<u32>) -> Self {
        let usual_gib = if matches!(family, Family::Windows(_)) {
            50
        } else {
            20
        };
        let asked = size_of(&data.volumes, pod_device(family, None)).or(disk_gib);
        Self {
            family,
            disk_gib: asked.or(Some(usual_gib)),
            cpu_options: data.cpu_options,
            has_pod_limit: true,
        }
    }

    /// Whether the type has the cores and threads that are asked for.
    pub(crate) fn suits(&self, machine: &InstanceType) -> bool {
        let (cores, threads) = self.cpu_options;
        cores <= Some(machine.cpus / machine.threads_per_core)
            && threads <= Some(machine.threads_per_core)
    }

    pub(crate) fn node(
        &self,
        name: &str,
        machine: &InstanceType,
        region: &str,
        zone: Option<&String>,
        zone_id: Option<&String>,
    ) -> NodeInfo {
        let mut info = NodeInfo::for_group(name);
        let (system, build) = match self.family {
            Family::Windows(build) => ("windows", build),
            _ => ("linux", None),
        };
        let zone = zone.map(String::as_str);
        for (key, value) in [
            (labels::OS, Some(system)),
            (labels::WINDOWS_BUILD, build),
            (labels::ARCH, Some(machine.arch)),
            (labels::INSTANCE_TYPE, Some(&machine.name)),
            (labels::REGION, Some(region)),
            (labels::ZONE, zone),
            ("topology.ebs.csi.aws.com/zone", zone),
            ("topology.k8s.aws/zone-id", zone_id.map(String::as_str)),
        ] {
            if let Some(value) = value {
                info.set_label(key, value);
            }
        }
        info.add_beta_labels();
        self.set_resources(&mut info, machine);
        info
    }

    fn set_resources(&self, info: &mut NodeInfo, machine: &InstanceType) {
        let (cores, threads) = self.cpu_options;
        let cpus = i64::from(cores.unwrap_or(machine.cpus / machine.threads_per_core))
            * i64::from(threads.unwrap_or(machine.threads_per_core));
        let [total, usable] =
            [cpus * 1000, cpus * 1000 - reserved_millicores(cpus)].map(Quantity::from_millis);
        info.set_resource("cpu", total, usable);

        // Each interface keeps one address for itself, and two pods use the host's network.
        let spare_addresses = i64::from(machine.addresses_per_interface.saturating_sub(1));
        let addressable = i64::from(machine.interfaces) * spare_addresses + 2;
        let limited = match (self.has_pod_limit, machine.cpus) {
            (false, _) => addressable,
            (true, ..=30) => addressable.min(110),
            (true, _) => addressable.min(250),
        };
        // Amazon Linux reserves for the pods that have addresses, whatever the kubelet's limit.
        let (pods, reserved_for) = match self.family {
            Family::Linux => (limited, addressable),
            Family::Bottlerocket => (limited, limited),
            Family::Windows(_) => (spare_addresses, KUBELET_PODS),
        };
        let mut counted = vec![("pods", pods)];
        if matches!(self.family, Family::Windows(_)) {
            counted.push(("vpc.amazonaws.com/PrivateIPv4Address", spare_addresses));
        }
        counted.extend(machine.accelerators.iter().flat_map(device_resources));
        for (name, count) in counted.into_iter().filter(|(_, count)| *count > 0) {
            info.set_resource(
                name,
                Quantity::from_units(count),
                Quantity::from_units(count),
            );
        }

        let mut set_mib = |name, capacity: i64, allocatable: i64| {
            info.set_resource(
                name,
                Quantity::from_units(capacity * MIB),
                Quantity::from_units(allocatable * MIB),
            );
        };
        let seen = i64::from(machine.memory_mib) - most_kept_mib(machine);
        set_mib(
            "memory",
            seen,
            seen - (255 + 11 * reserved_for) - EVICTION_THRESHOLD_MIB,
        );
        if let Some(gib) = self.disk_gib {
            // The file system takes up to 2%, eviction begins with a tenth left, and 1 GiB is reserved.
            let mib = i64::from(gib) * 1024 * 98 / 100;
            set_mib("ephemeral-storage", mib, mib * 9 / 10 - 1024);
        }
    }
}

fn device_resources(devices: &Accelerators) -> Vec<(&'static str, i64)> {
    let count = i64::from(devices.count);
    match (devices.maker.as_str(), devices.cores) {
        (_, Some(cores)) => vec![
            ("aws.amazon.com/neuron", count),
            ("aws.amazon.com/neuroncore", count * i64::from(cores)),
        ],
        ("nvidia", _) => vec![("nvidia.com/gpu", count)],
        ("amd", _) => vec![("amd.com/gpu", count)],
        ("habana", _) => vec![("habana.ai/gaudi", count)],
        _ => Vec::new(),
    }
}

fn reserved_millicores(cpus: i64) -> i64 {
    // Each band is a range of millicores, and how many in ten thousand of them are reserved.
    let bands = [
        (0, 1000, 600),
        (1000, 2000, 100),
        (2000, 4000, 50),
        (4000, i64::MAX, 25),
    ];
    let reserved = |(from, to, share): (i64, i64, i64)| {
        ((cpus * 1000).clamp(from, to) - from) * share / 10_000
    };
    bands.into_iter().map(reserved).sum()
}

/// Returns the most memory that a Node of this type may lack, in MiB. No API says how much memory the
/// kernel will see. Measured Nodes lack a share, for the hypervisor and the page tables, and an amount
/// that grows with the machine up to about 250 MiB. This is an upper bound on both, by the kind of
/// machine and not by type, so that it holds for new types too.
fn most_kept_mib(machine: &InstanceType) -> i64 {
    let nominal = i64::from(machine.memory_mib);
    let family = machine.name.split('.').next().unwrap_or_default();
    let fixed = match nominal {
        ..=1024 => 85,
        1025..=2048 => 150,
        2049..=4096 if ["t2", "t3", "t3a", "t4g"].contains(&family) => 110,
        2049..=4096 => 150,
        _ => 250,
    };
    let (thousandths, fixed) = match family {
        // The first hosts with Nitro keep more.
        "c5" | "c5d" | "c5n" => (47, 230),
        "a1" => (52, 160),
        // Its video cards take about a gigabyte.
        "vt1" => (60, 650),
        _ if machine.accelerators.is_some() => (45, fixed),
        _ => (40, fixed),
    };
    nominal * thousandths / 1000 + fixed
}
