//! A running mock: the world behind a lock, moved along by tokio's clock.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use axum::http::Extensions;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use nodelab_input::{Problem, Timers};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};

use crate::{
    CatalogueSpec, Cloud, Error, Fault, FaultStatus, GroupSpec, MachineType, Model, Signal, State,
    Taint, agent, control,
    ledger::{Cause, Entry},
    plugin::Behaviour,
    world::{Call, Fleet, Refusal, World},
};

/// A mock cloud. Clones share it. It follows tokio's clock, so under a paused clock it runs on
/// virtual time and repeats exactly from its seed.
#[derive(Clone)]
pub struct MockCloud {
    shared: Arc<Shared>,
    caller: Arc<str>,
    pub(crate) token: Option<crate::Token>,
}

struct Shared {
    cloud: Cloud,
    world: Mutex<World>,
    began: Instant,
    epoch: Timestamp,
    /// When the world next has something to do.
    due: watch::Sender<Option<Duration>>,
    changes: Signal,
    behaviour: &'static dyn Behaviour,
    extensions: Mutex<Extensions>,
    reservation: Option<Taint>,
}

/// A builder that describes a mock before it starts.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    cloud: Cloud,
    seed: u64,
    timers: Timers,
    epoch: Option<Timestamp>,
    ledger_limit: usize,
    region: Option<String>,
    machine_types: Vec<MachineType>,
    common_labels: BTreeMap<String, String>,
    reservation: Option<Taint>,
    groups: Vec<GroupSpec>,
    catalogue: Option<CatalogueSpec>,
    faults: Vec<Fault>,
}

impl Builder {
    /// Adds a group.
    pub fn group(mut self, group: GroupSpec) -> Self {
        self.groups.push(group);
        self
    }

    /// Sets the cluster up to launch machines outside groups; see [`Cloud::has_catalogue`].
    pub fn catalogue(mut self, catalogue: CatalogueSpec) -> Self {
        self.catalogue = Some(catalogue);
        self
    }

    /// Sets the region, which decides the zones and the prices. Default: that of the groups' zones
    /// if all are given by the cloud's own names, and otherwise the cloud's usual one.
    pub fn region(mut self, region: impl Into<String>) -> Self {
        self.region = Some(region.into());
        self
    }

    /// Adds a fault rule.
    pub fn fault(mut self, fault: Fault) -> Self {
        self.faults.push(fault);
        self
    }

    /// Adds a machine type to the cloud's catalogue, replacing any type of the same name.
    pub fn machine_type(mut self, machine: MachineType) -> Self {
        self.machine_types.push(machine);
        self
    }

    /// Puts a label on every Node that the mock registers.
    pub fn node_label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.common_labels.insert(key.into(), value.into());
        self
    }

    /// Reserves every Node for the pods that tolerate `key` by name, for use in a cluster that has pods of
    /// its own. The Nodes get the taint `key=true:NoSchedule`, and this builder's groups advertise it.
    pub fn reserve_nodes(mut self, key: impl Into<String>) -> Self {
        self.reservation = Some(Taint {
            key: key.into(),
            value: "true".into(),
            effect: "NoSchedule".into(),
        });
        self
    }

    /// Sets the seed from which ids, victims and probabilities are drawn. Default: 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Sets how long a boot takes, and what the times in rules mean. Default: production's,
    /// with a boot of one second.
    pub fn timers(mut self, timers: Timers) -> Self {
        self.timers = timers;
        self
    }

    /// Sets the date at which the mock starts. Default: now.
    pub fn epoch(mut self, epoch: Timestamp) -> Self {
        self.epoch = Some(epoch);
        self
    }

    /// Keeps only this many of the newest ledger entries. Default: 200,000.
    pub fn ledger_limit(mut self, entries: usize) -> Self {
        self.ledger_limit = entries;
        self
    }

    /// Checks the description as [`start`](Self::start) would, without starting anything.
    pub fn check(&self) -> Result<Checked, Problem> {
        self.world().map(Checked)
    }

    /// Fails if a rule can fire only when a core runs, such as a rule about the Kubernetes API.
    pub fn check_without_core(&self) -> Result<(), Problem> {
        for (index, fault) in self.faults.iter().enumerate() {
            fault
                .check_without_core()
                .map_err(|problem| problem.within(index).within("faults"))?;
        }
        Ok(())
    }

    /// Starts the mock. It needs a tokio runtime, and stops when its last clone is dropped.
    pub fn start(self) -> Result<MockCloud, Error> {
        let mut world = self.world()?;
        let epoch = self.epoch.unwrap_or_else(Timestamp::now);
        world.fleet.epoch = epoch;
        let (due, alarm) = watch::channel(world.next_due());
        let shared = Arc::new(Shared {
            cloud: self.cloud,
            world: Mutex::new(world),
            began: Instant::now(),
            epoch,
            due,
            changes: Signal::default(),
            behaviour: self.cloud.behaviour()?,
            extensions: Mutex::default(),
            reservation: self.reservation,
        });
        tokio::spawn(keep_time(Arc::downgrade(&shared), shared.began, alarm));
        Ok(MockCloud {
            shared,
            caller: "client".into(),
            token: None,
        })
    }

    fn region_of_zones(&self, behaviour: &dyn Behaviour) -> Option<&str> {
        let lists = self.groups.iter().map(|group| &group.zones);
        let regions: Option<Vec<_>> = (lists.chain(self.catalogue.iter().map(|it| &it.zones)))
            .map(|zones| behaviour.region_of(zones.first()?))
            .collect();
        regions?.first().copied()
    }

    fn world(&self) -> Result<World, Problem> {
        let behaviour = self.cloud.behaviour()?;
        let region = (self.region.as_deref()).or_else(|| self.region_of_zones(behaviour));
        let mut world = World::new(behaviour, self.seed, self.timers, self.ledger_limit, region)?;
        world.common_labels = self.common_labels.clone();
        for (index, machine) in self.machine_types.iter().enumerate() {
            machine
                .check()
                .map_err(|problem| problem.within(index).within("machines"))?;
            world
                .machine_types
                .retain(|known| known.name != machine.name);
            world.machine_types.insert(0, machine.clone());
        }
        world.reserve_names(&self.groups)?;
        for (index, group) in self.groups.iter().enumerate() {
            let mut group = group.clone();
            if let Some(taint) = &self.reservation {
                taint.add_to(&mut group.taints);
            }
            world
                .create_group(group, &Cause::Setup)
                .map_err(|problem| problem.within(index).within("groups"))?;
        }
        if let Some(catalogue) = &self.catalogue {
            world
                .open_catalogue(catalogue)
                .map_err(|problem| problem.within("catalogue"))?;
        }
        for (index, fault) in self.faults.iter().enumerate() {
            world
                .add_fault(fault.clone())
                .map_err(|problem| problem.within(index).within("faults"))?;
        }
        Ok(world)
    }
}

async fn keep_time(
    shared: Weak<Shared>,
    began: Instant,
    mut alarm: watch::Receiver<Option<Duration>>,
) {
    loop {
        let due = *alarm.borrow_and_update();
        let changed = match due {
            Some(due) => timeout_at(began + due, alarm.changed()).await.ok(),
            None => Some(alarm.changed().await),
        };
        match (changed, shared.upgrade()) {
            (Some(Ok(())), _) => {}
            (None, Some(shared)) => shared.with_world(|_| ()),
            _ => return,
        }
    }
}

/// A description that the mock accepts, from [`Builder::check`].
pub struct Checked(World);

impl Checked {
    /// Returns a group's machine type on this cloud, and the group's zones.
    pub fn machine_and_zones(&self, group: &str) -> Option<(&MachineType, &[String])> {
        let group = self.0.fleet.group(group)?;
        Some((&group.machine, &group.zones))
    }

    /// Whether the cloud has a machine type of this name.
    pub fn has_machine_type(&self, name: &str) -> bool {
        self.0.machine_type(name).is_ok()
    }

    /// The region that the mock is in.
    pub fn region(&self) -> &str {
        &self.0.fleet.region
    }

    /// Checks that the running mock would let a group change to this machine type.
    pub fn check_machine(&self, group: &str, machine: &crate::Machine) -> Result<(), Problem> {
        let Some(group) = self.0.fleet.group(group) else {
            return Ok(());
        };
        let mut spec = group.spec.clone();
        spec.machine = machine.clone();
        self.0.resolve(&mut spec).map(drop)
    }

    /// Checks that the running mock would accept this rule.
    pub fn check_fault(&self, fault: &Fault) -> Result<(), Problem> {
        self.0.check_fault(fault)
    }
}

impl fmt::Debug for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checked").finish_non_exhaustive()
    }
}

impl Shared {
    fn with_world<T>(&self, work: impl FnOnce(&mut World) -> T) -> T {
        let mut world = self.world.lock().unwrap_or_else(PoisonError::into_inner);
        let seq = world.ledger.next_seq();
        let due = world.next_due();
        world.advance(self.began.elapsed());
        let result = work(&mut world);
        if world.next_due() != due {
            self.due.send_replace(world.next_due());
        }
        if world.next_due() != due || world.ledger.next_seq() != seq {
            self.changes.raise();
        }
        result
    }
}

impl MockCloud {
    /// The name of the cluster that groups belong to, in discovery tags and labels.
    pub const CLUSTER: &str = "nodelab";
    /// The name of the cluster that foreign groups belong to. It begins with [`Self::CLUSTER`], to catch code
    /// that matches by prefix.
    pub const OTHER_CLUSTER: &str = "nodelab-other";
    /// The launch template that a world with a catalogue has on AWS.
    pub const LAUNCH_TEMPLATE: &str = "nodelab";
    /// The launch template for arm64 machines that a world with a catalogue has on AWS.
    pub const ARM_LAUNCH_TEMPLATE: &str = "nodelab-arm64";

    /// Returns a builder for a mock of this cloud.
    pub fn builder(cloud: Cloud) -> Builder {
        let mut timers = Timers::default();
        timers.boot = Duration::from_secs(1);
        Builder {
            cloud,
            seed: 0,
            timers,
            epoch: None,
            ledger_limit: 200_000,
            region: None,
            machine_types: Vec::new(),
            common_labels: BTreeMap::new(),
            reservation: None,
            groups: Vec::new(),
            catalogue: None,
            faults: Vec::new(),
        }
    }

    /// Returns the taint that [`Builder::reserve_nodes`] set, if any.
    pub fn reservation(&self) -> Option<&Taint> {
        self.shared.reservation.as_ref()
    }

    /// Returns the mock's region, which is empty on a cloud without regions.
    pub fn region(&self) -> String {
        self.with_world(|world| world.fleet.region.clone())
    }

    /// Returns the cloud that is mocked.
    pub fn cloud(&self) -> Cloud {
        self.shared.cloud
    }

    /// Returns another handle to this mock, whose calls the ledger records under `name`.
    #[must_use]
    pub fn as_caller(&self, name: &str) -> Self {
        Self {
            caller: name.into(),
            ..self.clone()
        }
    }

    /// Cuts this handle's caller off from the cloud, as if its process had died. The caller's later calls
    /// fail and are not recorded.
    pub fn disconnect(&self) {
        self.with_world(|world| world.disconnected.insert(self.caller().to_owned()));
    }

    /// Returns the cloud's API and the control API as a service, for calls without a socket.
    pub fn router(&self) -> axum::Router {
        let control = control::router(self.clone());
        match self.behaviour().front() {
            Some(front) => control.fallback_service(front.router(self.clone())),
            None => control,
        }
    }

    /// Returns the time since the mock started.
    pub fn elapsed(&self) -> Duration {
        self.shared.began.elapsed()
    }

    /// Returns the date and time on the mock's clock.
    pub fn now(&self) -> Timestamp {
        (self.shared.epoch.checked_add(self.elapsed())).unwrap_or(Timestamp::MAX)
    }

    /// Returns the timers that the mock runs on.
    pub fn timers(&self) -> Timers {
        self.with_world(|world| world.timers)
    }

    /// Returns the true state of the cloud at this moment.
    pub fn state(&self) -> State {
        self.with_world(|world| world.fleet.status())
    }

    /// Returns the ledger's entries from `seq` on.
    pub fn ledger_since(&self, seq: u64) -> Vec<Entry> {
        self.with_world(|world| world.ledger.since(seq))
    }

    /// Returns every entry that the ledger still holds; see [`Builder::ledger_limit`].
    pub fn ledger(&self) -> Vec<Entry> {
        self.ledger_since(0)
    }

    /// Returns a receiver that wakes whenever the mock may have changed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.shared.changes.subscribe()
    }

    /// Adds a rule, and returns its id for [`lift_fault`](Self::lift_fault).
    pub fn add_fault(&self, fault: Fault) -> Result<String, Error> {
        Ok(self.with_world(|world| world.add_fault(fault))?)
    }

    /// Ends a rule. Instances that it already struck stay as they are.
    pub fn lift_fault(&self, id: &str) -> Result<(), Error> {
        Ok(self.with_world(|world| world.lift_fault(id))?)
    }

    /// Returns every rule, with how often it has struck.
    pub fn faults(&self) -> Vec<FaultStatus> {
        self.with_world(|world| world.faults())
    }

    /// Changes a group, as its owner might. Its target and its running instances stay.
    pub fn update_group(
        &self,
        name: &str,
        change: impl FnOnce(&mut GroupSpec),
    ) -> Result<(), Error> {
        self.with_world(|world| world.update_group(name, change))?;
        self.shared.changes.raise();
        Ok(())
    }

    /// Returns, for each of a group's zones, the Node that a launch there becomes if no fault strikes it.
    pub fn model_nodes(&self, group: &str) -> Vec<Node> {
        self.with_world(|world| {
            let Some(group) = world.fleet.group(group) else {
                return Vec::new();
            };
            let facts = group
                .zones
                .iter()
                .map(|zone| world.healthy_node(group, &group.machine, zone, "model"));
            facts
                .map(|facts| agent::node(&facts, self.shared.epoch))
                .collect()
        })
    }

    /// Returns every machine that the cluster can launch outside groups, or none if the world has no catalogue.
    pub fn models(&self) -> Vec<Model> {
        self.with_world(|world| world.models())
    }

    /// Advances the world to the present and runs `work` on it. Use this for what a cloud does by itself. A
    /// caller's request goes through [`read`](Self::read) or [`write`](Self::write).
    pub fn with_world<T>(&self, work: impl FnOnce(&mut World) -> T) -> T {
        self.shared.with_world(work)
    }

    /// Converts a time since the mock started to a date.
    pub fn timestamp(&self, at: Duration) -> Timestamp {
        self.shared.epoch.checked_add(at).unwrap_or(Timestamp::MAX)
    }

    /// The name that calls through this handle have in the ledger.
    pub fn caller(&self) -> &str {
        &self.caller
    }

    pub(crate) fn behaviour(&self) -> &'static dyn Behaviour {
        self.shared.behaviour
    }

    /// Returns this mock's single value of type `T`, which is created on first use. A cloud uses it for state
    /// outside the world, such as a client. State that a stale read should show late belongs in
    /// [`Fleet::own`].
    pub fn extension<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let extensions = self.shared.extensions.lock();
        let mut extensions = extensions.unwrap_or_else(PoisonError::into_inner);
        extensions.get_or_insert_default::<Arc<T>>().clone()
    }

    /// Serves a read, subject to the API faults. `view` gets the fleet to show, which may be stale.
    pub async fn read<T>(
        &self,
        call: Call,
        view: impl FnOnce(&Fleet, &World) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let read = |world: &mut World, _: &Cause| {
            let shown = world.fleet_for(&call, self.caller());
            view(world.fleet_at(&shown), world)
        };
        self.write(call.clone(), read).await
    }

    /// Serves a write, subject to the API faults. If `change` refuses, it should do so before it changes anything.
    pub async fn write<T>(
        &self,
        call: Call,
        change: impl FnOnce(&mut World, &Cause) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let (outcome, latency) = self.with_world(|world| {
            let cause = world.admit(&call, self.caller())?;
            let outcome = world.recording_settings(&cause, |world| change(world, &cause));
            Ok(world.finish(&call, &cause, outcome))
        })?;
        if !latency.is_zero() {
            sleep(latency).await;
        }
        outcome
    }
}

impl fmt::Debug for MockCloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MockCloud")
            .field("cloud", &self.cloud())
            .field("caller", &self.caller)
            .finish()
    }
}
