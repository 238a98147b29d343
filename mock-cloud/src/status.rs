//! The state of the mock, as tests and `GET /_nodelab/state` see it.

use serde::{Deserialize, Serialize};

use crate::Fault;

/// Where an instance is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Phase {
    /// The instance is being created.
    Creating,
    /// The instance could not be created.
    Failed,
    /// The instance is powered on.
    Running,
    /// The instance is powered off, and still counts toward the target.
    Stopped,
    /// The instance is stopped in a warm pool, and does not count toward the target.
    Warm,
    /// The instance runs on standby, and does not count toward the target.
    Standby,
    /// The instance is being terminated.
    Terminating,
    /// The instance is gone. Only the ledger has such instances.
    Terminated,
}

impl Phase {
    /// Whether an instance in this phase counts toward its group's target.
    pub fn counts_toward_target(self) -> bool {
        matches!(
            self,
            Self::Creating | Self::Failed | Self::Running | Self::Stopped
        )
    }
}

/// The true state of the cloud, whatever its API reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct State {
    /// Every group, in order of name.
    pub groups: Vec<GroupStatus>,
    /// The instances that belong to no group, by the pool that they are tagged with.
    #[serde(default)]
    pub pools: Vec<PoolStatus>,
    /// Disks and addresses whose instance is gone.
    pub leftovers: Vec<Leftover>,
}

impl State {
    /// Returns the group with this name.
    pub fn group(&self, name: &str) -> Option<&GroupStatus> {
        self.groups.iter().find(|group| group.name == name)
    }

    /// Returns this cluster's pool with this name. A pool exists once it has had an instance.
    pub fn pool(&self, name: &str) -> Option<&PoolStatus> {
        self.pools
            .iter()
            .find(|pool| pool.name == name && !pool.foreign)
    }
}

/// The instances without a group that have the same owner and the same pool in their tags.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PoolStatus {
    /// The pool's name, which is empty for instances without a pool tag.
    pub name: String,
    /// The id that the ledger gives as the group of the pool's instances.
    pub id: String,
    /// Whether the pool's instances are not tagged as this cluster's.
    pub foreign: bool,
    /// How many instances have started since the mock started.
    pub launched: u32,
    /// How many instances had started and are now gone.
    pub terminated: u32,
    /// The pool's instances, oldest first.
    pub instances: Vec<InstanceStatus>,
}

impl PoolStatus {
    /// Returns the [`id`](Self::id) of this cluster's pool with this name. No group can have such a name.
    pub fn id_of(name: &str) -> String {
        format!("pool:{name}")
    }
}

/// The state of one group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GroupStatus {
    /// The group's name.
    pub name: String,
    /// The id by which providers know the group.
    pub id: String,
    /// The smallest target.
    pub min: u32,
    /// The largest target.
    pub max: u32,
    /// The number of instances that the group is told to have.
    pub target: u32,
    /// The name of the group's machine type.
    pub machine: String,
    /// The number of CPUs of the group's machine type.
    pub cpu: u32,
    /// The nominal memory of the group's machine type, in MiB.
    pub memory_mib: i64,
    /// The price of an instance for an hour, where known.
    pub price: Option<f64>,
    /// Whether the group belongs to another cluster.
    pub foreign: bool,
    /// Whether the group has been deleted.
    pub deleted: bool,
    /// How many instances have started since the mock started.
    pub launched: u32,
    /// How many instances had started and are now gone.
    pub terminated: u32,
    /// How many of the instances that existed at the start still run.
    pub originals: u32,
    /// The group's instances, oldest first.
    pub instances: Vec<InstanceStatus>,
}

/// The state of one instance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct InstanceStatus {
    /// The instance's true providerID, whatever its Node says.
    pub provider_id: String,
    /// The instance's phase.
    pub state: Phase,
    /// The name that the instance's Node has or would have.
    pub node_name: String,
    /// The instance's zone.
    pub zone: String,
    /// The name of the instance's machine type.
    pub machine: String,
    /// Whether the instance is Spot.
    pub spot: bool,
    /// The instance's hourly price, where known.
    pub price: Option<f64>,
    /// Whether the instance existed at the start.
    pub original: bool,
    /// Whether the instance is protected from scale-in.
    pub protected: bool,
}

/// A disk and an address that outlived their instance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Leftover {
    /// The group that the instance was in.
    pub group: String,
    /// What the cloud called the instance.
    pub instance: String,
    /// The zone that the instance was in.
    pub zone: String,
    /// The address that the instance had.
    pub address: std::net::Ipv4Addr,
}

/// The state of one rule, which may have ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FaultStatus {
    /// The rule's id, by which it can be lifted.
    pub id: String,
    /// The rule as it was given.
    pub rule: Fault,
    /// How often the rule has struck.
    pub fired: u32,
    /// Whether the rule has been lifted, has run out of time or is used up.
    pub ended: bool,
}
