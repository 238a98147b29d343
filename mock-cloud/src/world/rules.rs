//! The fault rules in force: when they start, what they strike and when they end.

use std::time::Duration;

use nodelab_input::Problem;

use super::{Call, Instance, Task, World};
use crate::{
    CallClass, Fault, FaultStatus, MachineType, Phase, PoolStatus, fault::Effect, ledger::Event,
};

const MAX_RULES: usize = 1000;

/// A [`Fault`] that has been added to the world, with its stage and counters.
#[derive(Debug)]
pub(super) struct TrackedFault {
    pub(super) key: u64,
    pub(super) id: String,
    pub(super) fault: Fault,
    /// The zone in the cloud's own name.
    zone: Option<String>,
    /// The group or pool that the rule selects. It stays `first-resized` until some group is resized.
    group: Option<String>,
    pub(super) stage: Stage,
    pub(super) fired: u32,
    /// A throttle's tokens, and when they were counted.
    pub(super) bucket: (f64, Duration),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    AwaitingTime,
    AwaitingEarlierCall,
    AwaitingLaterCall,
    InForce,
    Ended,
}

/// What a rule might strike. A selector never matches what the subject lacks.
#[derive(Clone, Copy, Default)]
pub(super) struct Subject<'a> {
    pub(super) group: Option<&'a str>,
    pub(super) zone: Option<&'a str>,
    pub(super) machine: Option<&'a str>,
    pub(super) spot: Option<bool>,
    pub(super) call: Option<CallClass>,
    /// Set for a request to Kubernetes, and for nothing else.
    pub(super) resource: Option<&'a str>,
}

impl<'a> Subject<'a> {
    pub(super) fn launch(
        group: &'a str,
        zone: &'a str,
        machine: &'a MachineType,
        spot: bool,
    ) -> Self {
        Self {
            group: Some(group),
            zone: Some(zone),
            machine: Some(&machine.name),
            spot: Some(spot),
            ..Self::default()
        }
    }

    pub(super) fn kubernetes(resource: &'a str) -> Self {
        Self {
            resource: Some(resource),
            ..Self::default()
        }
    }

    pub(super) fn instance(instance: &'a Instance) -> Self {
        Self::launch(
            &instance.group,
            &instance.zone,
            &instance.machine,
            instance.spot,
        )
    }
}

impl TrackedFault {
    pub(super) fn selects(&self, subject: &Subject<'_>) -> bool {
        if self.fault.strikes_kubernetes() || subject.resource.is_some() {
            let covers = |resource| self.fault.covers(resource);
            return self.fault.strikes_kubernetes() && subject.resource.is_some_and(covers);
        }
        let allows =
            |wanted: &Option<String>, actual| wanted.is_none() || wanted.as_deref() == actual;
        allows(&self.group, subject.group)
            && allows(&self.zone, subject.zone)
            && allows(&self.fault.machine, subject.machine)
            && (self.fault.spot.is_none() || self.fault.spot == subject.spot)
            && (self.fault.call.is_none() || self.fault.call == subject.call)
    }

    pub(super) fn is(&self, effect: Effect) -> bool {
        self.fault.kind == effect.kind() && self.stage == Stage::InForce
    }
}

impl World {
    /// Checks a rule against this world without adding it.
    pub(crate) fn check_fault(&self, fault: &Fault) -> Result<(), Problem> {
        fault.check()?;
        let cloud = self.behaviour.name();
        if !self.behaviour.can_have(fault.kind) {
            return Err(Problem::at(
                "kind",
                format!("there is no {} on {cloud}", fault.kind),
            ));
        }
        let is_unknown = |name: &&String| {
            *name != Fault::FIRST_RESIZED && !self.fleet.groups.contains_key(*name)
        };
        if let Some(name) = fault.group.as_ref().filter(is_unknown) {
            return Err(Problem::at("group", format!("no group is called {name:?}")));
        }
        if fault.pool.is_some() && self.behaviour.groupless().is_none() {
            let cause = format!("there are no pools on {cloud}");
            return Err(Problem::at("pool", cause));
        }
        if let Some(name) = &fault.machine {
            self.machine_type(name)
                .map_err(|problem| problem.within("machine"))?;
        }
        if let Some(zone) = &fault.zone {
            self.zone(zone).map_err(|problem| problem.within("zone"))?;
        }
        Ok(())
    }

    /// Returns the rule's id.
    pub(crate) fn add_fault(&mut self, fault: Fault) -> Result<String, Problem> {
        self.check_fault(&fault)?;
        let key = self.next_rule;
        let id = fault
            .id
            .clone()
            .unwrap_or_else(|| format!("{}-{}", fault.kind, key + 1));
        if self
            .rules
            .iter()
            .any(|rule| rule.id == id && rule.stage != Stage::Ended)
        {
            return Err(Problem::at(
                "id",
                format!("a rule called {id} is already in force"),
            ));
        }
        if self.rules.len() >= MAX_RULES {
            let oldest_ended = self
                .rules
                .iter()
                .position(|rule| rule.stage == Stage::Ended);
            self.rules.remove(
                oldest_ended
                    .ok_or_else(|| Problem::new(format!("{MAX_RULES} rules are in force")))?,
            );
        }
        let after = fault.after.map(|after| self.draw(after));
        let zone = fault.zone.as_ref().and_then(|zone| self.zone(zone).ok());
        let pool = fault.pool.as_deref().map(PoolStatus::id_of);
        let group = fault.group.clone().or(pool);
        let bucket = (0.0, self.now);
        self.rules.push(TrackedFault {
            key,
            id: id.clone(),
            fault,
            zone,
            group,
            stage: Stage::AwaitingTime,
            fired: 0,
            bucket,
        });
        self.next_rule += 1;
        match after {
            Some(wait) => self.schedule(wait, Task::StartRule(key)),
            None => self.start_rule_when_called_for(key),
        }
        self.act();
        Ok(id)
    }

    /// Lifting a rule that has already ended changes nothing.
    pub(crate) fn lift_fault(&mut self, id: &str) -> Result<(), Problem> {
        let rule = self.rules.iter().rfind(|rule| rule.id == id);
        self.end_rule(
            rule.ok_or_else(|| Problem::new(format!("no rule is called {id:?}")))?
                .key,
        );
        Ok(())
    }

    pub(crate) fn faults(&self) -> Vec<FaultStatus> {
        let status = |rule: &TrackedFault| FaultStatus {
            id: rule.id.clone(),
            rule: rule.fault.clone(),
            fired: rule.fired,
            ended: rule.stage == Stage::Ended,
        };
        self.rules.iter().map(status).collect()
    }

    fn rule_mut(&mut self, key: u64) -> Option<&mut TrackedFault> {
        self.rules.iter_mut().find(|rule| rule.key == key)
    }

    pub(super) fn start_rule_when_called_for(&mut self, key: u64) {
        let Some(rule) = self
            .rule_mut(key)
            .filter(|rule| rule.stage == Stage::AwaitingTime)
        else {
            return;
        };
        match (&rule.fault.after_call, &rule.fault.before_call) {
            (Some(_), _) => rule.stage = Stage::AwaitingEarlierCall,
            (None, Some(_)) => rule.stage = Stage::AwaitingLaterCall,
            (None, None) => self.start_rule(key),
        }
    }

    fn start_rule(&mut self, key: u64) {
        let now = self.now;
        let Some(rule) = self.rule_mut(key) else {
            return;
        };
        rule.stage = Stage::InForce;
        rule.bucket = (0.0, now);
        let event = Event::FaultStarted {
            id: rule.id.clone(),
            kind: rule.fault.kind,
        };
        if let Some(lasting) = rule.fault.lasting {
            let lasts = self.draw(lasting);
            self.schedule(lasts, Task::EndRule(key));
        }
        self.record(event);
    }

    pub(super) fn end_rule(&mut self, key: u64) {
        let Some(rule) = self.rule_mut(key).filter(|rule| rule.stage != Stage::Ended) else {
            return;
        };
        rule.stage = Stage::Ended;
        let event = Event::FaultEnded {
            id: rule.id.clone(),
            kind: rule.fault.kind,
        };
        self.record(event);
    }

    /// Starts and ends the rules that wait for this call, before it takes effect.
    pub(super) fn before_call(&mut self, call: &Call) {
        if let Some(group) = &call.group
            && call.class == CallClass::Resize
        {
            for rule in self
                .rules
                .iter_mut()
                .filter(|rule| rule.group.as_deref() == Some(Fault::FIRST_RESIZED))
            {
                rule.group = Some(group.clone());
            }
        }
        let ends = |rule: &TrackedFault| {
            rule.stage == Stage::InForce && rule.fired > 0 && call.is(&rule.fault.until_call)
        };
        for key in self.keys(ends) {
            self.end_rule(key);
            for group in self
                .fleet
                .groups()
                .map(|group| group.name().to_owned())
                .collect::<Vec<_>>()
            {
                self.reconcile_now(&group);
            }
        }
        for key in self
            .keys(|rule| rule.stage == Stage::AwaitingLaterCall && call.is(&rule.fault.before_call))
        {
            self.start_rule(key);
        }
        self.act();
    }

    pub(super) fn after_call(&mut self, call: &Call) {
        for key in self.keys(|rule| {
            rule.stage == Stage::AwaitingEarlierCall && call.is(&rule.fault.after_call)
        }) {
            match self.rule_mut(key) {
                Some(rule) if rule.fault.before_call.is_some() => {
                    rule.stage = Stage::AwaitingLaterCall
                }
                _ => self.start_rule(key),
            }
        }
        self.act();
    }

    pub(super) fn keys(&self, wanted: impl Fn(&TrackedFault) -> bool) -> Vec<u64> {
        self.rules
            .iter()
            .filter(|rule| wanted(rule))
            .map(|rule| rule.key)
            .collect()
    }

    /// Fires the first rule of this kind that selects the subject and wins its draw.
    pub(super) fn strike(&mut self, effect: Effect, subject: &Subject<'_>) -> Option<Fault> {
        let keys = self.keys(|rule| rule.is(effect) && rule.selects(subject));
        keys.into_iter()
            .find_map(|key| self.fire(key, subject.group))
    }

    /// Counts a strike, unless the rule's probability spares it.
    pub(super) fn fire(&mut self, key: u64, group: Option<&str>) -> Option<Fault> {
        let rule = self.rules.iter_mut().find(|rule| rule.key == key)?;
        if rule
            .fault
            .probability
            .is_some_and(|probability| self.random.f64() >= probability)
        {
            return None;
        }
        rule.fired = rule.fired.saturating_add(1);
        let fault = rule.fault.clone();
        let id = rule.id.clone();
        let fired = rule.fired;
        self.record(Event::FaultFired {
            id,
            kind: fault.kind,
            group: group.map(str::to_owned),
            kubernetes: fault.strikes_kubernetes(),
        });
        let acts_once = fault.kind.act().is_some();
        if fault.count.or(acts_once.then_some(1)) == Some(fired) {
            self.end_rule(key);
        }
        Some(fault)
    }

    /// The delay of one strike on a machine.
    pub(super) fn draw_delay(&mut self, fault: &Fault) -> Option<Duration> {
        fault.delay.map(|delay| self.draw(delay))
    }

    pub(super) fn delay_of(&self, fault: &Fault) -> Option<Duration> {
        fault.delay.map(|delay| delay.resolve(&self.timers))
    }

    /// Whether `count` more machines would pass a quota. Quota is state: it fills and frees.
    pub(super) fn exceeds_quota(&mut self, subject: &Subject<'_>, count: u32, cpu: u32) -> bool {
        let is_full = |rule: &TrackedFault| {
            let holds_quota = |i: &&Instance| {
                !matches!(i.phase, Phase::Failed | Phase::Terminated)
                    && (i.started || i.phase == Phase::Creating)
            };
            let held = self
                .fleet
                .instances()
                .filter(holds_quota)
                .filter(|i| rule.selects(&Subject::instance(i)));
            let wanted = (u64::from(count), u64::from(count) * u64::from(cpu));
            let (instances, cpus) = held.fold(wanted, |sum, i| {
                (sum.0 + 1, sum.1 + u64::from(i.machine.cpu))
            });
            match (rule.fault.instances, rule.fault.cpu) {
                (None, None) => true,
                (most, most_cpus) => {
                    most.is_some_and(|most| instances > most.into())
                        || most_cpus.is_some_and(|most| cpus > most.into())
                }
            }
        };
        let full =
            self.keys(|rule| rule.is(Effect::Quota) && rule.selects(subject) && is_full(rule));
        full.into_iter()
            .any(|key| self.fire(key, subject.group).is_some())
    }

    /// Whether `operation-hangs` holds up work that began at `since`. It strikes once, when the
    /// work would first have finished, and holds it for as long as the rule lasts.
    pub(super) fn is_hung(&mut self, subject: &Subject<'_>, since: Duration) -> bool {
        if self.now - since <= self.beat() * 2 {
            return self.strike(Effect::OperationHangs, subject).is_some();
        }
        self.rules
            .iter()
            .any(|rule| rule.is(Effect::OperationHangs) && rule.fired > 0 && rule.selects(subject))
    }
}
