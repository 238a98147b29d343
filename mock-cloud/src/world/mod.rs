//! The cloud as a pure state machine. Time comes in through [`World::advance`] and randomness
//! from the seed; nothing here waits, reads a clock or does I/O.
//!
//! A [plug-in](crate::plugin) is lent the [`World`] to carry out a write, and a [`Fleet`] to answer
//! a read. Every change takes the [`Cause`](crate::ledger::Cause) that came with it.

mod acts;
mod boot;
mod call;
mod calls;
mod claims;
mod first_nodes;
mod fleet;
mod groups;
mod kubernetes;
mod lifecycle;
mod membership;
mod notices;
mod operations;
mod pools;
mod rebalance;
mod reconcile;
mod rules;
mod settings;
#[cfg(test)]
mod tests;
mod turnover;
mod windows;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

pub(crate) use boot::NodeFacts;
pub use call::{Call, Refusal};
pub use calls::Shown;
pub use fleet::{Activity, Doing, Fleet, Group, Instance, LaunchFailure, Serial};
use nodelab_input::{Problem, Time, Timers};
pub(crate) use notices::{News, Notice};
pub use operations::{Change, Operation, Progress};
pub use pools::Order;
pub use settings::Settings;
pub use turnover::{Drain, Ending, Pace, Turnover};

pub use crate::kept::Kept;

use crate::{
    MachineType,
    ledger::{Event, Ledger},
    plugin::{Behaviour, Policies},
};

/// One cloud: what exists in it, the faults in force and what it will do next.
pub struct World {
    /// What exists in the cloud now.
    pub fleet: Fleet,
    /// The timers that the world runs on.
    pub timers: Timers,
    /// The machine types: first the user's, then the cloud's.
    pub machine_types: Vec<MachineType>,
    pub(crate) catalogue: Option<pools::OfferedMachines>,
    pub(crate) ledger: Ledger,
    pub(crate) random: fastrand::Rng,
    /// Draws times. It is apart from `random`, so that a distribution changes no id or victim.
    random_times: fastrand::Rng,
    /// The names that the first Nodes were given, which no later one may get.
    given_names: BTreeSet<String>,
    /// The labels that every Node has and every group advertises.
    pub common_labels: BTreeMap<String, String>,
    /// How many Nodes without a group have been asked for.
    pub(crate) foreign_nodes: u32,
    /// Instances whose Node may need a change; `None` until an agent wants them.
    pub(crate) changed_nodes: Option<BTreeSet<Serial>>,
    /// Callers whose calls no longer arrive.
    pub(crate) disconnected: BTreeSet<String>,
    /// The notices that no client has deleted yet, oldest first.
    pub(crate) notices: VecDeque<Notice>,
    /// The region's zones. The first three are `a`, `b` and `c`.
    zones: Vec<String>,
    behaviour: &'static dyn Behaviour,
    policies: Policies,
    now: Duration,
    agenda: BTreeMap<(Duration, u64), Task>,
    next_task: u64,
    next_serial: Serial,
    rules: Vec<rules::TrackedFault>,
    next_rule: u64,
    /// Copies of the fleet for stale reads, each with the time and `seq` at which it went out of date.
    history: VecDeque<(Duration, u64, Fleet)>,
    /// Each caller's latest reads of the groups' sizes.
    size_reads: BTreeMap<String, windows::SizeReads>,
    /// While a request is served, what the groups that it has touched were like before.
    settings_before: Option<BTreeMap<String, Settings>>,
}

/// Something that the world will do at a set time.
#[derive(Debug)]
enum Task {
    Reconcile(String),
    /// The number is the instance's incarnation.
    PowerOn(Serial, u32),
    Recover(Serial),
    /// Does what a notice has announced.
    CarryOutNotice(Serial, crate::ledger::Cause),
    EndOutgoing(Serial),
    Rebalance(String),
    TurnOver(String),
    Gone(Serial),
    NodeChanges(Serial),
    StartRule(u64),
    EndRule(u64),
    CheckOperation(u64),
}

impl World {
    pub(crate) fn new(
        behaviour: &'static dyn Behaviour,
        seed: u64,
        timers: Timers,
        ledger_limit: usize,
        region: Option<&str>,
    ) -> Result<Self, Problem> {
        let mut world = Self {
            fleet: Fleet::default(),
            timers,
            machine_types: Vec::new(),
            catalogue: None,
            ledger: Ledger::new(ledger_limit),
            random: fastrand::Rng::with_seed(seed),
            random_times: fastrand::Rng::with_seed(!seed),
            given_names: BTreeSet::new(),
            common_labels: BTreeMap::new(),
            foreign_nodes: 0,
            changed_nodes: None,
            disconnected: BTreeSet::new(),
            notices: VecDeque::new(),
            zones: behaviour.zones().map(str::to_owned).into(),
            behaviour,
            policies: behaviour.policies(),
            now: Duration::ZERO,
            agenda: BTreeMap::new(),
            next_task: 0,
            next_serial: 0,
            rules: Vec::new(),
            next_rule: 0,
            history: VecDeque::new(),
            size_reads: BTreeMap::new(),
            settings_before: None,
        };
        let usual = behaviour.region_of(behaviour.zones()[0]);
        if let Some(region) = region.or(usual) {
            world.zones = behaviour.zones_in(region);
            if world.zones.is_empty() {
                let example = usual.map_or(String::new(), |usual| format!(", such as {usual}"));
                let cause = format!(
                    "{region:?} is not a region of {}{example}",
                    behaviour.name()
                );
                return Err(Problem::at("region", cause));
            }
            world.fleet.region = region.into();
        }
        world.machine_types = behaviour.machine_types_in(&world.fleet.region);
        Ok(world)
    }

    /// Returns the zones of the world's region, by the cloud's own names.
    pub fn region_zones(&self) -> &[String] {
        &self.zones
    }

    /// The time since the world began.
    pub fn now(&self) -> Duration {
        self.now
    }

    /// When the world next has something to do.
    pub(crate) fn next_due(&self) -> Option<Duration> {
        self.agenda.first_key_value().map(|((at, _), _)| *at)
    }

    /// Does everything that is due by `now`, each at its own time, so the outcome does not
    /// depend on how often this is called.
    pub(crate) fn advance(&mut self, now: Duration) {
        while let Some(due) = self.agenda.first_entry().filter(|due| due.key().0 <= now) {
            let ((at, _), task) = due.remove_entry();
            self.now = self.now.max(at);
            self.remember();
            match task {
                Task::Reconcile(group) => self.reconcile(&group),
                Task::PowerOn(serial, incarnation) => self.power_on(serial, incarnation),
                Task::Recover(serial) => self.recover_stopped(serial),
                Task::CarryOutNotice(serial, cause) => self.carry_out_notice(serial, &cause),
                Task::EndOutgoing(serial) => {
                    self.end_instance(serial, &crate::ledger::Cause::Cloud)
                }
                Task::Rebalance(group) => self.rebalance(&group),
                Task::TurnOver(group) => self.turn_over(&group),
                Task::Gone(serial) => self.remove_instance(serial),
                Task::NodeChanges(serial) => self.touch_node(serial),
                Task::StartRule(key) => self.start_rule_when_called_for(key),
                Task::EndRule(key) => self.end_rule(key),
                Task::CheckOperation(id) => self.check_operation(id),
            }
            self.act();
        }
        self.now = self.now.max(now);
    }

    fn draw(&mut self, time: Time) -> Duration {
        time.draw(&self.timers, || self.random_times.f64())
    }

    fn schedule(&mut self, after: Duration, task: Task) {
        self.agenda.insert((self.now + after, self.next_task), task);
        self.next_task += 1;
    }

    /// Adds to the ledger, and returns the entry's `seq`.
    pub fn record(&mut self, event: Event) -> u64 {
        self.ledger.record(self.now, event)
    }

    /// How long the cloud takes over one small step, such as noticing a new target.
    pub fn beat(&self) -> Duration {
        (self.timers.boot / 30).clamp(Duration::from_millis(1), Duration::from_secs(2))
    }

    /// How long the cloud waits before it tries a failed launch again.
    fn retry_interval(&self) -> Duration {
        self.beat() * 30
    }

    fn touch_node(&mut self, serial: Serial) {
        if let Some(changed) = &mut self.changed_nodes {
            changed.insert(serial);
        }
    }
}

impl std::fmt::Debug for World {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("World")
            .field("cloud", &self.behaviour.name())
            .field("now", &self.now)
            .finish_non_exhaustive()
    }
}
