//! What a cloud says about one instance: its names, and what its kubelet reports.

use std::{collections::BTreeMap, net::Ipv4Addr};

use nodelab_objects::labels;
use nodelab_quantity::Quantity;

use crate::{MachineType, Taint, world::Group};

/// An instance about to be named.
#[derive(Debug)]
#[non_exhaustive]
pub struct Launch<'a> {
    /// The group that the instance joins.
    pub group: &'a Group,
    /// The number of this launch within the group, counted from 0.
    pub ordinal: u64,
    /// The instance's zone, by the cloud's own name.
    pub zone: &'a str,
    /// The instance's private address, which no other instance has.
    pub address: Ipv4Addr,
    /// A random number drawn from the seed.
    pub random: u128,
    /// The name that the caller chose, where the API allows it.
    pub name: Option<&'a str>,
}

/// The names of an instance.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Identity {
    /// What the cloud's API calls the instance within its group.
    pub name: String,
    /// The providerID of the instance's Node.
    pub provider_id: String,
    /// The name of the instance's Node.
    pub node_name: String,
}

impl Identity {
    /// Creates the identity of an instance whose Node has the same name.
    pub fn new(name: &str, provider_id: String) -> Self {
        Self {
            name: name.into(),
            provider_id,
            node_name: name.into(),
        }
    }
}

/// What a kubelet reports as its Node registers.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Kubelet {
    /// The Node's labels.
    pub labels: BTreeMap<String, String>,
    /// The Node's taints.
    pub taints: Vec<Taint>,
    /// The Node's capacity.
    pub capacity: BTreeMap<String, Quantity>,
    /// The part of the capacity that pods can use.
    pub allocatable: BTreeMap<String, Quantity>,
    /// The cloud's CSI driver for disks, and how many volumes it attaches to this Node.
    pub volumes: Option<(&'static str, u32)>,
}

impl Kubelet {
    /// Creates a report with the labels and GPUs that a kubelet reports on any cloud.
    pub fn standard(machine: &MachineType, region: &str, zone: &str) -> Self {
        let labels = [
            (labels::OS, "linux"),
            (labels::ARCH, &machine.arch),
            (labels::INSTANCE_TYPE, &machine.name),
            (labels::REGION, region),
            (labels::ZONE, zone),
        ];
        let mut kubelet = Self {
            labels: labels.map(|(k, v)| (k.to_owned(), v.to_owned())).into(),
            ..Self::default()
        };
        if machine.gpus > 0 {
            let gpus = Quantity::from_units(machine.gpus.into());
            kubelet.set(GPU_RESOURCE, gpus, gpus);
        }
        kubelet
    }

    /// Like [`standard`](Self::standard), with all CPUs and memory, 100 GiB of disk and 110 pods allocatable.
    pub fn unreserved(machine: &MachineType, region: &str, zone: &str) -> Self {
        let mut kubelet = Self::standard(machine, region, zone);
        let resources = [
            ("cpu", Quantity::from_units(machine.cpu.into())),
            ("memory", machine.memory),
            ("ephemeral-storage", Quantity::from_units(100 << 30)),
            ("pods", Quantity::from_units(110)),
        ];
        for (name, amount) in resources {
            kubelet.set(name, amount, amount);
        }
        kubelet
    }

    /// Adds the older names of the standard labels, which real Nodes still have.
    pub fn add_beta_labels(&mut self) {
        for (stable, beta) in labels::BETA_NAMES {
            if let Some(value) = self.labels.get(stable).cloned() {
                self.labels.insert(beta.into(), value);
            }
        }
    }

    /// Sets how much of a resource there is, and how much of that pods can use.
    pub fn set(&mut self, resource: &str, capacity: Quantity, allocatable: Quantity) {
        self.capacity.insert(resource.into(), capacity);
        self.allocatable
            .insert(resource.into(), allocatable.max(Quantity::default()));
    }
}

pub(crate) const GPU_RESOURCE: &str = "nvidia.com/gpu";
