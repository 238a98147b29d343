//! What exists in the cloud. A stale read is served from an old copy of this.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    net::Ipv4Addr,
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;

use super::{Operation, Order, boot::Boot, pools::Pool};
use crate::{
    FaultKind, GroupSpec, GroupStatus, InstanceStatus, Leftover, MachineType, Phase, State,
    cloud::Identity, clouds, ledger::Cause,
};

/// Numbers the instances of a world in order of launch.
pub(crate) type Serial = u64;

#[derive(Clone, Debug, Default)]
pub(crate) struct Fleet {
    /// The date at which the world began.
    pub(crate) epoch: Timestamp,
    /// Deleted groups stay, for their counters; see [`Fleet::groups`].
    pub(super) groups: BTreeMap<String, Group>,
    /// Shared with the old copies until one changes.
    pub(super) instances: BTreeMap<Serial, Arc<Instance>>,
    /// By id.
    pub(super) pools: BTreeMap<String, Pool>,
    /// See [`Fleet::ended`].
    pub(super) ended: VecDeque<Arc<Instance>>,
    pub(crate) operations: BTreeMap<u64, Operation>,
    pub(crate) leftovers: Vec<Leftover>,
    pub(crate) aws: clouds::aws::Resources,
    pub(crate) azure: clouds::azure::Resources,
    pub(crate) gce: clouds::gce::Resources,
}

#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub(crate) spec: GroupSpec,
    pub(crate) id: String,
    pub(crate) machine: Arc<MachineType>,
    /// In the cloud's own names; never empty.
    pub(crate) zones: Vec<String>,
    pub(crate) target: u32,
    pub(crate) created_at: Duration,
    pub(crate) deleted: bool,
    /// Rises when the spec changes.
    pub(crate) revision: u64,
    /// Rises when the spec or the target changes; an ETag.
    pub(crate) version: u64,
    /// How many rollouts have been asked for.
    pub(crate) rollouts: u32,
    /// Oldest first, and only the newest thousand.
    pub(crate) activities: VecDeque<Activity>,
    /// Why the target is what it is, which is also why instances come and go to meet it.
    pub(crate) target_cause: Cause,
    /// Why the target last fell with no instance named, which is why the cloud picks victims.
    pub(super) shrink_cause: Cause,
    pub(crate) next_ordinal: u64,
    pub(super) members: BTreeSet<Serial>,
    pub(super) launched: u32,
    pub(super) terminated: u32,
    /// The ledger's `seq` at the latest change of target and the latest launch.
    pub(super) resized_seq: u64,
    pub(super) launched_seq: u64,
    pub(super) reconcile_at: Option<Duration>,
}

#[derive(Clone, Debug)]
pub(crate) struct Instance {
    pub(crate) serial: Serial,
    /// The name of its group, or the id of its pool.
    pub(crate) group: String,
    /// Set if it has no group.
    pub(crate) order: Option<Arc<Order>>,
    pub(crate) spot: bool,
    pub(crate) identity: Identity,
    pub(crate) machine: Arc<MachineType>,
    pub(crate) zone: String,
    pub(crate) address: Ipv4Addr,
    pub(crate) phase: Phase,
    pub(crate) created_at: Duration,
    /// When it entered its phase, and why.
    pub(crate) changed_at: Duration,
    pub(crate) cause: Cause,
    /// Why the last attempt to create it failed.
    pub(crate) failure: Option<LaunchFailure>,
    /// The group's revision when it was launched.
    pub(crate) revision: u64,
    pub(crate) protected: bool,
    pub(crate) failed_update: bool,
    pub(crate) original: bool,
    /// Whether it has ever been powered on.
    pub(crate) started: bool,
    /// It was powered off when it began to end.
    pub(super) ends_cold: bool,
    /// Its replacement has been launched, and it ends when that has booted.
    pub(super) outgoing: bool,
    /// How often it has been created again under the same name.
    pub(crate) incarnation: u32,
    pub(super) boot: Boot,
}

/// Why the cloud could not create an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LaunchFailure {
    Quota,
    Stockout,
    Addresses,
    BadTemplate,
    Internal,
}

impl LaunchFailure {
    pub(crate) fn fault(self) -> FaultKind {
        match self {
            Self::Quota => FaultKind::Quota,
            Self::Stockout => FaultKind::Stockout,
            Self::Addresses => FaultKind::IpExhaustion,
            Self::BadTemplate => FaultKind::BadTemplate,
            Self::Internal => FaultKind::OperationFails,
        }
    }
}

/// A line of a group's history.
#[derive(Clone, Debug)]
pub(crate) struct Activity {
    /// Unique in the world.
    pub(crate) seq: u64,
    pub(crate) at: Duration,
    pub(crate) zone: String,
    pub(crate) what: Doing,
}

#[derive(Clone, Debug)]
pub(crate) enum Doing {
    Launch {
        serial: Serial,
        name: String,
    },
    FailedLaunch(LaunchFailure),
    End {
        serial: Serial,
        name: String,
    },
    /// The target fell, and every instance is protected.
    BlockedScaleIn,
}

impl Fleet {
    /// The groups that exist, in order of name.
    pub(crate) fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.values().filter(|group| !group.deleted)
    }

    pub(crate) fn group(&self, name: &str) -> Option<&Group> {
        self.groups.get(name).filter(|group| !group.deleted)
    }

    pub(crate) fn creation_date(&self, group: &Group) -> Timestamp {
        (self.epoch.checked_add(group.created_at)).unwrap_or(Timestamp::MAX)
    }

    /// Every instance, oldest first.
    pub(crate) fn instances(&self) -> impl DoubleEndedIterator<Item = &Instance> {
        self.instances.values().map(Arc::as_ref)
    }

    pub(crate) fn instance(&self, serial: Serial) -> Option<&Instance> {
        self.instances.get(&serial).map(Arc::as_ref)
    }

    /// For flags such as `protected`. Phases change through the world.
    pub(crate) fn instance_mut(&mut self, serial: Serial) -> Option<&mut Instance> {
        self.instances.get_mut(&serial).map(Arc::make_mut)
    }

    /// The instances of a group, oldest first.
    pub(crate) fn members<'a>(
        &'a self,
        group: &'a Group,
    ) -> impl DoubleEndedIterator<Item = &'a Instance> {
        group
            .members
            .iter()
            .filter_map(|serial| self.instance(*serial))
    }

    pub(crate) fn status(&self) -> State {
        let group_status = |group: &Group| GroupStatus {
            name: group.spec.name.clone(),
            id: group.id.clone(),
            min: group.spec.min,
            max: group.spec.max,
            target: group.target,
            machine: group.machine.name.clone(),
            cpu: group.machine.cpu,
            memory_mib: group.machine.memory_mib(),
            price: group.price(),
            foreign: group.spec.foreign,
            deleted: group.deleted,
            launched: group.launched,
            terminated: group.terminated,
            originals: self
                .members(group)
                .map(|i| u32::from(i.original && i.phase == Phase::Running))
                .sum(),
            instances: self.members(group).map(Instance::status).collect(),
        };
        State {
            groups: self.groups.values().map(group_status).collect(),
            pools: self.pool_statuses(),
            leftovers: self.leftovers.clone(),
        }
    }
}

impl Group {
    pub(crate) fn name(&self) -> &str {
        &self.spec.name
    }

    pub(crate) fn price(&self) -> Option<f64> {
        self.machine.hourly_price(self.spec.spot)
    }
}

impl Instance {
    /// What the cloud's API calls it.
    pub(crate) fn name(&self) -> &str {
        &self.identity.name
    }

    pub(super) fn status(&self) -> InstanceStatus {
        InstanceStatus {
            provider_id: self.identity.provider_id.clone(),
            state: self.phase,
            node_name: self.identity.node_name.clone(),
            zone: self.zone.clone(),
            machine: self.machine.name.clone(),
            spot: self.spot,
            price: self.machine.hourly_price(self.spot),
            original: self.original,
            protected: self.protected,
        }
    }
}
