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
    /// By id.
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

/// A group as it stands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Group {
    /// How it is set up.
    pub spec: GroupSpec,
    /// The id that providers know it by.
    pub id: String,
    /// The type that its spec picks.
    pub machine: Arc<MachineType>,
    /// In the cloud's own names; never empty.
    pub zones: Vec<String>,
    /// How many instances it is meant to have.
    pub target: u32,
    /// When it was created.
    pub created_at: Duration,
    /// Whether it has been deleted.
    pub deleted: bool,
    /// Rises when the spec changes.
    pub revision: u64,
    /// Rises when the spec or the target changes; an ETag.
    pub version: u64,
    /// How many rollouts have been asked for.
    pub rollouts: u32,
    /// Oldest first, and only the newest thousand.
    pub activities: VecDeque<Activity>,
    /// Why the target last changed.
    pub target_cause: Cause,
    /// The raises that the cloud has yet to launch for, and the lowerings that await their victims.
    pub(super) launch_claims: Claims,
    pub(super) end_claims: Claims,
    /// How many instances it has named.
    pub next_ordinal: u64,
    pub(super) members: BTreeSet<Serial>,
    pub(super) launched: u32,
    pub(super) terminated: u32,
    /// The ledger's `seq` at the latest change of target and the latest launch.
    pub(super) resized_seq: u64,
    pub(super) launched_seq: u64,
    pub(super) reconcile_at: Option<Duration>,
    pub(super) awaits_rebalance: bool,
    /// The latest times that its instances were replaced wholesale, oldest first.
    pub turnovers: VecDeque<super::Turnover>,
}

/// An instance as it stands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Instance {
    /// Its number in the world.
    pub serial: Serial,
    /// The name of its group, or the id of its pool.
    pub group: String,
    /// Set if it has no group.
    pub order: Option<Arc<Order>>,
    /// Whether it is Spot.
    pub spot: bool,
    /// Its names.
    pub identity: Identity,
    /// Its type.
    pub machine: Arc<MachineType>,
    /// Its zone, in the cloud's own name.
    pub zone: String,
    /// Its private address.
    pub address: Ipv4Addr,
    /// Where it is in its life.
    pub phase: Phase,
    /// When it was launched.
    pub created_at: Duration,
    /// When it entered its phase.
    pub changed_at: Duration,
    /// Why it entered its phase.
    pub cause: Cause,
    /// Why the last attempt to create it failed.
    pub failure: Option<LaunchFailure>,
    /// The group's revision when it was launched.
    pub revision: u64,
    /// Whether a falling target passes it over.
    pub protected: bool,
    /// Whether `failed-update` has struck it.
    pub failed_update: bool,
    /// Whether it has run since the world began.
    pub original: bool,
    /// Whether it has ever been powered on.
    pub started: bool,
    /// It was powered off when it began to end.
    pub(super) ends_cold: bool,
    /// Its replacement has been launched, and it ends when that has booted.
    pub(super) outgoing: bool,
    /// Who declared it unhealthy, for which its group replaces it.
    pub condemned_by: Option<Cause>,
    /// The cloud is moving the pods off its Node, and whether they are gone.
    pub(crate) is_draining: bool,
    pub(crate) is_drained: bool,
    /// How often it has been created again under the same name.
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
    /// The cloud's own error.
    Internal,
}

impl LaunchFailure {
    /// The kind of fault that causes it.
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

/// A line of a group's history.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Activity {
    /// Unique in the world.
    pub seq: u64,
    /// When.
    pub at: Duration,
    /// Where.
    pub zone: String,
    /// What.
    pub what: Doing,
}

/// What a group did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Doing {
    /// It began to create an instance.
    Launch {
        /// Its number.
        serial: Serial,
        /// Its name.
        name: String,
    },
    /// It could not create an instance.
    FailedLaunch(LaunchFailure),
    /// It began to end an instance.
    End {
        /// Its number.
        serial: Serial,
        /// Its name.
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

    /// For flags such as `failed_update`. Phases and protection change through the world.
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
    /// Its name on the cloud.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// What one instance costs an hour, where known.
    pub fn price(&self) -> Option<f64> {
        self.machine.hourly_price(self.spec.spot)
    }
}

impl Instance {
    /// What the cloud's API calls it.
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
