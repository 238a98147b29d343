//! What exists in the cloud. A stale read is served from an old copy of this.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    net::Ipv4Addr,
    sync::Arc,
    time::Duration,
};

use axum::http::Extensions;
use jiff::Timestamp;

use super::{Operation, Order, boot::Boot, claims::Claims, pools::Pool};
use crate::{
    FaultKind, GroupSpec, GroupStatus, InstanceStatus, Leftover, MachineType, Phase, State,
    fault::Effect, ledger::Cause, plugin::Identity,
};

/// Numbers the instances of a world in order of launch.
pub type Serial = u64;

/// What exists in a cloud at one moment.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Fleet {
    /// The date at which the world began.
    pub epoch: Timestamp,
    /// The region that the world is in. Empty on a cloud that has none.
    pub region: String,
    /// Deleted groups stay, for their counters; see [`Fleet::groups`].
    pub(super) groups: BTreeMap<String, Group>,
    /// Shared with the old copies until one changes.
    pub(super) instances: BTreeMap<Serial, Arc<Instance>>,
    /// The pools, by id.
    pub(super) pools: BTreeMap<String, Pool>,
    /// See [`Fleet::ended`].
    pub(super) ended: VecDeque<Arc<Instance>>,
    /// The newest operations, by id.
    pub operations: BTreeMap<u64, Operation>,
    /// Disks and addresses whose instance is gone.
    pub leftovers: Vec<Leftover>,
    /// Whatever else exists on this cloud, such as templates: one value of each type. It is copied
    /// for stale reads, so keep what is large behind an `Arc`.
    pub own: Extensions,
}

/// The current state of a group.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Group {
    /// The group's settings.
    pub spec: GroupSpec,
    /// The id by which providers know the group.
    pub id: String,
    /// The machine type that the group's spec selects.
    pub machine: Arc<MachineType>,
    /// The group's zones, by the cloud's own names. The list is never empty.
    pub zones: Vec<String>,
    /// How many instances the group is meant to have.
    pub target: u32,
    /// When the group was created.
    pub created_at: Duration,
    /// Whether the group has been deleted.
    pub deleted: bool,
    /// A counter that rises when the spec changes.
    pub revision: u64,
    /// A counter that rises when the spec or the target changes. It serves as an ETag.
    pub version: u64,
    /// How many rollouts have been asked for.
    pub rollouts: u32,
    /// The group's latest thousand activities, oldest first.
    pub activities: VecDeque<Activity>,
    /// Why the target last changed.
    pub target_cause: Cause,
    /// The raises that the cloud has yet to launch for, and the lowerings that await their victims.
    pub(super) launch_claims: Claims,
    pub(super) end_claims: Claims,
    /// The ordinal of the group's next instance, which is how many it has named so far.
    pub next_ordinal: u64,
    pub(super) members: BTreeSet<Serial>,
    pub(super) launched: u32,
    pub(super) terminated: u32,
    /// The ledger's `seq` at the latest change of target and the latest launch.
    pub(super) resized_seq: u64,
    pub(super) launched_seq: u64,
    pub(super) reconcile_at: Option<Duration>,
    pub(super) awaits_rebalance: bool,
    /// The latest turnovers, which replace the group's instances, oldest first.
    pub turnovers: VecDeque<super::Turnover>,
}

/// The current state of an instance.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Instance {
    /// The instance's number in the world.
    pub serial: Serial,
    /// The name of the instance's group, or the id of its pool.
    pub group: String,
    /// What the instance was launched with. It is set only for an instance without a group.
    pub order: Option<Arc<Order>>,
    /// Whether the instance is Spot.
    pub spot: bool,
    /// The instance's names.
    pub identity: Identity,
    /// The instance's machine type.
    pub machine: Arc<MachineType>,
    /// The instance's zone, by the cloud's own name.
    pub zone: String,
    /// The instance's private address.
    pub address: Ipv4Addr,
    /// The instance's phase.
    pub phase: Phase,
    /// When the instance was launched.
    pub created_at: Duration,
    /// When the instance entered its phase.
    pub changed_at: Duration,
    /// Why the instance entered its phase.
    pub cause: Cause,
    /// Why the last attempt to create the instance failed.
    pub failure: Option<LaunchFailure>,
    /// The group's revision when the instance was launched.
    pub revision: u64,
    /// Whether the instance is protected from scale-in.
    pub protected: bool,
    /// Whether `failed-update` has struck the instance.
    pub failed_update: bool,
    /// Whether the instance has run since the world began.
    pub original: bool,
    /// Whether the instance has ever been powered on.
    pub started: bool,
    /// It was powered off when it began to end.
    pub(super) ends_cold: bool,
    /// Its replacement has been launched, and it ends when that has booted.
    pub(super) outgoing: bool,
    /// Who declared the instance unhealthy, which makes its group replace it.
    pub condemned_by: Option<Cause>,
    /// The cloud is moving the pods off its Node, and whether they are gone.
    pub(crate) is_draining: bool,
    pub(crate) is_drained: bool,
    /// How often the instance has been created again under the same name.
    pub incarnation: u32,
    pub(super) boot: Boot,
    /// The latest notice of what is to happen to it.
    pub(crate) warning: Option<super::News>,
    /// What the world's file says of its Node.
    pub(super) given: Option<Arc<crate::NodeSpec>>,
}

/// Why the cloud could not create an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LaunchFailure {
    /// The account may hold no more.
    Quota,
    /// The cloud has no such machines.
    Stockout,
    /// The subnet is full.
    Addresses,
    /// The image does not exist.
    BadTemplate,
    /// The cloud had an internal error.
    Internal,
}

impl LaunchFailure {
    /// Returns the kind of fault that causes this failure.
    pub fn fault(self) -> FaultKind {
        self.effect().kind()
    }

    pub(super) fn effect(self) -> Effect {
        match self {
            Self::Quota => Effect::Quota,
            Self::Stockout => Effect::Stockout,
            Self::Addresses => Effect::IpExhaustion,
            Self::BadTemplate => Effect::BadTemplate,
            Self::Internal => Effect::OperationFails,
        }
    }
}

/// An entry in a group's history.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Activity {
    /// The activity's number, which is unique in the world.
    pub seq: u64,
    /// When the activity happened.
    pub at: Duration,
    /// The zone in which the activity happened.
    pub zone: String,
    /// What the group did.
    pub what: Doing,
}

/// What a group did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Doing {
    /// The group began to create an instance.
    Launch {
        /// The instance's number in the world.
        serial: Serial,
        /// The instance's name.
        name: String,
    },
    /// The group could not create an instance.
    FailedLaunch(LaunchFailure),
    /// The group began to end an instance.
    End {
        /// The instance's number in the world.
        serial: Serial,
        /// The instance's name.
        name: String,
    },
    /// The target fell, and every instance is protected.
    BlockedScaleIn,
}

impl Fleet {
    /// The groups that exist, in order of name.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.values().filter(|group| !group.deleted)
    }

    /// The group with this name, unless it has been deleted.
    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.get(name).filter(|group| !group.deleted)
    }

    /// When a group was created.
    pub fn creation_date(&self, group: &Group) -> Timestamp {
        (self.epoch.checked_add(group.created_at)).unwrap_or(Timestamp::MAX)
    }

    /// Every instance, oldest first.
    pub fn instances(&self) -> impl DoubleEndedIterator<Item = &Instance> {
        self.instances.values().map(Arc::as_ref)
    }

    /// The instance with this number, unless it is gone.
    pub fn instance(&self, serial: Serial) -> Option<&Instance> {
        self.instances.get(&serial).map(Arc::as_ref)
    }

    /// Returns an instance for setting flags such as `failed_update`. Change its phase or protection through
    /// the world instead.
    pub fn instance_mut(&mut self, serial: Serial) -> Option<&mut Instance> {
        self.instances.get_mut(&serial).map(Arc::make_mut)
    }

    /// The instances of a group, oldest first.
    pub fn members<'a>(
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
    /// Returns the group's name on the cloud.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// What one instance costs an hour, where known.
    pub fn price(&self) -> Option<f64> {
        self.machine.hourly_price(self.spec.spot)
    }
}

impl Instance {
    /// Returns the instance's name in the cloud's API.
    pub fn name(&self) -> &str {
        &self.identity.name
    }

    pub(super) fn fills_target(&self) -> bool {
        self.phase.counts_toward_target() && !self.outgoing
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
