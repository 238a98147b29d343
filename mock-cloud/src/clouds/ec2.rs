//! EC2's instance types, regions and host names. The machines behind Cluster API are EC2's too.

use std::{collections::BTreeMap, net::Ipv4Addr, sync::LazyLock};

use serde::Deserialize;

use super::table::{Table, rows};
use crate::MachineType;

pub(super) const USUAL_REGION: &str = "us-east-1";
pub(super) const USUAL_ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
pub(super) const DISK_DRIVER: &str = "ebs.csi.aws.com";

pub(super) static TYPES: LazyLock<Table> =
    LazyLock::new(|| Table::read(include_str!("../../tables/ec2.csv"), ""));

static DETAILS: LazyLock<BTreeMap<String, Details>> = LazyLock::new(|| {
    let all = rows::<Details>(include_str!("../../tables/ec2-details.csv"));
    all.map(|details| (details.name.clone(), details)).collect()
});

/// The median of the measured shares of memory that the kernel keeps, by architecture and nominal MiB.
static KEPT_SHARES: LazyLock<BTreeMap<(String, i64), f64>> = LazyLock::new(|| {
    let mut measured: BTreeMap<_, Vec<u32>> = BTreeMap::new();
    for machine in TYPES.in_region(USUAL_REGION) {
        if let Some(kept) = details(&machine).kept_mib {
            let size = machine.memory_mib();
            measured.entry((machine.arch, size)).or_default().push(kept);
        }
    }
    measured.retain(|_, all| all.len() > 2);
    let middle = |(key, mut all): ((String, i64), Vec<u32>)| {
        all.sort_unstable();
        let share = f64::from(all[all.len() / 2]) / key.1 as f64;
        (key, share)
    };
    measured.into_iter().map(middle).collect()
});

/// What EC2 says about a type, besides its size.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(
    not(feature = "aws"),
    expect(dead_code, reason = "only EC2 shows most")
)]
pub(super) struct Details {
    name: String,
    pub(super) maker: String,
    pub(super) mhz: u32,
    pub(super) threads: u32,
    /// The hypervisor, which is `None` on bare metal.
    pub(super) hypervisor: Option<String>,
    /// The number of network interfaces on the default network card.
    pub(super) interfaces: u32,
    /// The IPv4 addresses of each interface.
    pub(super) addresses: u32,
    pub(super) network_mbps: u32,
    pub(super) encrypts: Option<char>,
    pub(super) ebs_mbps: Option<u32>,
    /// How many EBS volumes it attaches, its root volume among them.
    pub(super) volumes: u32,
    pub(super) nvme_gb: Option<u32>,
    pub(super) device_maker: Option<String>,
    /// The model of an accelerator that is not NVIDIA's.
    pub(super) device: Option<String>,
    pub(super) devices: Option<u32>,
    pub(super) device_mib: Option<u32>,
    /// The cores of each device. Only Neuron devices have any.
    pub(super) device_cores: Option<u32>,
    kept_mib: Option<u32>,
}

/// A type that the user defined gets what is usual for its size.
pub(super) fn details(machine: &MachineType) -> Details {
    if let Some(known) = DETAILS.get(&machine.name) {
        return known.clone();
    }
    let (interfaces, addresses) = match machine.cpu {
        ..=1 => (2, 4),
        2..=3 => (3, 10),
        4..=15 => (4, 15),
        16..=63 => (8, 30),
        _ => (15, 50),
    };
    let is_arm = machine.arch == "arm64";
    Details {
        maker: if is_arm { "AWS" } else { "Intel" }.into(),
        threads: if is_arm || machine.cpu % 2 == 1 { 1 } else { 2 },
        hypervisor: Some("nitro".into()),
        interfaces,
        addresses,
        volumes: 27,
        device_mib: (machine.gpus > 0).then_some(16_384),
        ..Details::default()
    }
}

/// The memory that a kubelet sees: as measured on this type, or else on those nearest in size.
pub(super) fn visible_mib(machine: &MachineType) -> i64 {
    let nominal = machine.memory_mib();
    if let Some(kept) = DETAILS.get(&machine.name).and_then(|it| it.kept_mib) {
        return nominal - i64::from(kept);
    }
    let distance = |size: i64| (size as f64 / nominal as f64).ln().abs();
    let nearest = (KEPT_SHARES.iter())
        .filter(|((arch, _), _)| *arch == machine.arch)
        .min_by(|a, b| distance(a.0.1).total_cmp(&distance(b.0.1)));
    nominal - (nominal as f64 * nearest.map_or(0.0, |(_, share)| *share)) as i64
}

/// Returns a zone's region, such as `eu-west-1` for `eu-west-1b`.
pub(super) fn region_of(zone: &str) -> Option<&str> {
    let region = zone.strip_suffix(|c| ('a'..='f').contains(&c))?;
    let (place, number) = region.rsplit_once('-')?;
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|c| c.is_ascii_lowercase());
    let is_region = place.contains('-') && place.split('-').all(is_word) && region.len() < 32;
    (is_region && number.parse::<u8>().is_ok()).then_some(region)
}

/// Regions have three to six zones, under names that differ by account. The mock's have six.
pub(super) fn zones_in(region: &str) -> Vec<String> {
    let zones = ('a'..='f').map(|letter| format!("{region}{letter}"));
    zones.filter(|zone| region_of(zone).is_some()).collect()
}

pub(super) fn host_name(zone: &str, address: Ipv4Addr) -> String {
    let [a, b, c, d] = address.octets();
    match region_of(zone).filter(|region| *region != USUAL_REGION) {
        Some(region) => format!("ip-{a}-{b}-{c}-{d}.{region}.compute.internal"),
        None => format!("ip-{a}-{b}-{c}-{d}.ec2.internal"),
    }
}

/// The CSI driver counts the root volume and the first network interface against the limit.
pub(super) fn volume_limit(machine: &MachineType) -> u32 {
    details(machine).volumes.saturating_sub(2)
}
