//! The life of one instance.

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use super::{
    Activity, Doing, Instance, LaunchFailure, Serial, Task, World, boot::Boot, rules::Subject,
};
use crate::{
    CallClass, Leftover, MachineType, Phase,
    fault::Effect,
    ledger::{Cause, Event},
    plugin::{BatchPlace, FailedLaunch, Identity, Launch},
};

const ACTIVITIES_KEPT: usize = 1000;
const LEFTOVERS_KEPT: usize = 10_000;
const EVERY_FAILURE: [LaunchFailure; 4] = [
    LaunchFailure::BadTemplate,
    LaunchFailure::Quota,
    LaunchFailure::Addresses,
    LaunchFailure::Stockout,
];

impl World {
    /// Tries to create an instance. On a cloud where a failed launch leaves an instance behind,
    /// that one is returned, in [`Phase::Failed`].
    pub fn launch(
        &mut self,
        group: &str,
        zone: &str,
        name: Option<&str>,
        cause: &Cause,
    ) -> Option<Serial> {
        let machine = self.next_machine(group)?;
        let failure = self.attempt(group, zone, name, &machine);
        if failure.is_some() && self.policies.failed_launch == FailedLaunch::Nothing {
            return None;
        }
        let serial = self.add_instance(group, zone, name, machine, cause)?;
        self.begin_creating(serial, None, failure, cause);
        Some(serial)
    }

    /// Tries again to create an instance that failed, or creates one anew under its old name.
    pub fn recreate(&mut self, serial: Serial, cause: &Cause) {
        let Some(instance) = self
            .fleet
            .instance(serial)
            .filter(|i| i.phase != Phase::Terminating)
            .cloned()
        else {
            return;
        };
        if instance.started {
            self.set_phase(serial, Phase::Terminating, cause);
            self.count_as_gone(serial, cause);
        }
        let name = Some(instance.name());
        let failure = self.attempt(&instance.group, &instance.zone, name, &instance.machine);
        let Some(reborn) = self.fleet.instance_mut(serial) else {
            return;
        };
        reborn.original = false;
        reborn.started = false;
        reborn.failed_update = false;
        reborn.boot = Boot::default();
        reborn.warning = None;
        reborn.incarnation += 1;
        reborn.given = None;
        let from = reborn.phase;
        self.begin_creating(serial, Some(from), failure, cause);
    }

    /// Powers on an instance that is stopped or waits in the warm pool.
    pub fn restart(&mut self, serial: Serial, cause: &Cause) {
        let Some(instance) = self.fleet.instance(serial) else {
            return;
        };
        if matches!(instance.phase, Phase::Stopped | Phase::Warm) {
            self.begin_creating(serial, Some(instance.phase), None, cause);
        }
    }

    /// Adds an instance that already existed when the world began.
    pub fn place_instance(&mut self, group: &str, zone: &str, phase: Phase) {
        let Some(machine) = self.next_machine(group) else {
            return;
        };
        if let Some(serial) = self.add_instance(group, zone, None, machine, &Cause::Setup) {
            self.place(serial, phase);
        }
    }

    pub(super) fn place(&mut self, serial: Serial, phase: Phase) {
        if let Some(instance) = self.fleet.instance_mut(serial) {
            instance.original = phase == Phase::Running;
            instance.started = phase != Phase::Warm;
            instance.boot = Boot::already_finished();
        }
        self.change_phase(serial, None, phase, &Cause::Setup);
    }

    /// Begins to end an instance. The target stays, so the cloud may launch another.
    pub fn end_instance(&mut self, serial: Serial, cause: &Cause) {
        let Some(instance) = self
            .fleet
            .instance(serial)
            .filter(|i| i.phase != Phase::Terminating)
            .cloned()
        else {
            return;
        };
        let mut takes = self.beat() * 2;
        if instance.started {
            takes += self
                .fleet
                .groups
                .get(&instance.group)
                .map_or_else(Default::default, |group| {
                    self.behaviour.holds(group, &self.timers).1
                });
            if let Some(rule) = self.strike(Effect::SlowTerminate, &Subject::instance(&instance)) {
                takes = self
                    .draw_delay(&rule)
                    .unwrap_or(self.timers.units().boot * 5);
            }
        }
        if let Some(ending) = self.fleet.instance_mut(serial) {
            ending.ends_cold = !matches!(ending.phase, Phase::Running | Phase::Standby);
        }
        self.set_phase(serial, Phase::Terminating, cause);
        self.note(
            &instance.group,
            &instance.zone,
            Doing::End {
                serial,
                name: instance.identity.name,
            },
        );
        self.schedule(takes, Task::Gone(serial));
        self.reconcile_soon(&instance.group);
    }

    /// Lets an instance that a hook holds start or end without waiting any longer.
    pub fn release_hold(&mut self, serial: Serial) {
        let task = match self.fleet.instance(serial) {
            Some(i) if i.phase == Phase::Creating => Task::PowerOn(serial, i.incarnation),
            Some(i) if i.phase == Phase::Terminating => Task::Gone(serial),
            _ => return,
        };
        self.schedule(self.beat(), task);
    }

    /// Moves an instance to a phase at once. Use it for changes that take no time, such as to standby.
    pub fn set_phase(&mut self, serial: Serial, phase: Phase, cause: &Cause) {
        if let Some(instance) = self.fleet.instance(serial) {
            self.change_phase(serial, Some(instance.phase), phase, cause);
        }
    }

    pub(super) fn power_on(&mut self, serial: Serial, incarnation: u32) {
        let is_due = |i: &&Instance| i.phase == Phase::Creating && i.incarnation == incarnation;
        let Some(instance) = self.fleet.instance(serial).filter(is_due).cloned() else {
            return;
        };
        let subject = Subject {
            call: Some(CallClass::Resize),
            ..Subject::instance(&instance)
        };
        if !self.policies.has_operations && self.is_hung(&subject, instance.changed_at) {
            return self.schedule(
                self.retry_interval() / 6,
                Task::PowerOn(serial, incarnation),
            );
        }
        if let Some(group) = self.fleet.group(&instance.group)
            && self.behaviour.abandons_held_launches(group)
            && self.now >= instance.changed_at + self.behaviour.holds(group, &self.timers).0
        {
            return self.end_instance(serial, &Cause::Cloud);
        }
        let boot = self.plan_boot(&instance);
        if let Some(group) = self.fleet.groups.get_mut(&instance.group) {
            group.launched += u32::from(!instance.started);
        } else if let Some(pool) = self.fleet.pools.get_mut(&instance.group) {
            pool.launched += u32::from(!instance.started);
        }
        if let Some(instance) = self.fleet.instance_mut(serial) {
            instance.started = true;
            instance.boot = boot;
        }
        self.set_phase(serial, Phase::Running, &instance.cause);
    }

    pub(super) fn remove_instance(&mut self, serial: Serial) {
        let Some(instance) = self.fleet.instance(serial).cloned() else {
            return;
        };
        let subject = Subject {
            call: Some(CallClass::Delete),
            ..Subject::instance(&instance)
        };
        if !self.policies.has_operations
            && instance.started
            && self.is_hung(&subject, instance.changed_at)
        {
            return self.schedule(self.retry_interval() / 6, Task::Gone(serial));
        }
        self.count_as_gone(serial, &instance.cause);
        self.keep_listed(serial);
        self.fleet.instances.remove(&serial);
        if let Some(group) = self.fleet.groups.get_mut(&instance.group) {
            group.members.remove(&serial);
        }
        let leaks = instance.started
            && self
                .strike(Effect::LeakAttachments, &Subject::instance(&instance))
                .is_some();
        if leaks && self.fleet.leftovers.len() < LEFTOVERS_KEPT {
            let Instance {
                group,
                identity,
                zone,
                address,
                ..
            } = instance;
            self.fleet.leftovers.push(Leftover {
                group,
                instance: identity.name,
                zone,
                address,
            });
        }
    }

    fn count_as_gone(&mut self, serial: Serial, cause: &Cause) {
        let Some(instance) = self.fleet.instances.get(&serial) else {
            return;
        };
        if let Some(group) = self.fleet.groups.get_mut(&instance.group) {
            group.terminated += u32::from(instance.started);
        } else if let Some(pool) = self.fleet.pools.get_mut(&instance.group) {
            pool.terminated += u32::from(instance.started);
        }
        self.set_phase(serial, Phase::Terminated, cause);
    }

    fn next_machine(&self, group: &str) -> Option<Arc<MachineType>> {
        let group = self.fleet.group(group)?;
        let mixed_in = (self.behaviour.machine_for(group)).and_then(|name| {
            self.machine_types
                .iter()
                .find(|machine| machine.name == name)
        });
        Some(mixed_in.map_or_else(
            || group.machine.clone(),
            |machine| Arc::new(machine.clone()),
        ))
    }

    fn next_is_spot(&self, group: &str) -> bool {
        let group = self.fleet.groups.get(group);
        group.is_some_and(|group| self.behaviour.launches_spot(&self.fleet, group))
    }

    /// Asks the rules whether one launch fails, and records it if so.
    fn attempt(
        &mut self,
        group: &str,
        zone: &str,
        name: Option<&str>,
        machine: &MachineType,
    ) -> Option<LaunchFailure> {
        let count = match name.map(|name| self.behaviour.batch_place(&self.fleet, group, name)) {
            Some(BatchPlace::Follows(failure)) => return failure,
            Some(BatchPlace::Leads(count)) => count,
            None => 1,
        };
        let subject = Subject::launch(group, zone, machine, self.next_is_spot(group));
        let failure = self.any_failure(&subject, count, machine.cpu)?;
        self.record(Event::LaunchFailed {
            group: group.to_owned(),
            fault: failure.fault(),
        });
        self.note(group, zone, Doing::FailedLaunch(failure));
        self.reconcile_in(group, self.retry_interval());
        Some(failure)
    }

    pub(super) fn any_failure(
        &mut self,
        subject: &Subject<'_>,
        count: u32,
        cpu: u32,
    ) -> Option<LaunchFailure> {
        self.launch_failure(subject, count, cpu, &EVERY_FAILURE)
            .or_else(|| {
                let resize = Subject {
                    call: Some(CallClass::Resize),
                    ..*subject
                };
                let fails = !self.policies.has_operations
                    && self.strike(Effect::OperationFails, &resize).is_some();
                fails.then_some(LaunchFailure::Internal)
            })
    }

    pub(super) fn launch_failure(
        &mut self,
        subject: &Subject<'_>,
        count: u32,
        cpu: u32,
        failures: &[LaunchFailure],
    ) -> Option<LaunchFailure> {
        failures.iter().copied().find(|failure| match failure {
            LaunchFailure::Quota => self.exceeds_quota(subject, count, cpu),
            other => self.strike(other.effect(), subject).is_some(),
        })
    }

    pub(super) fn add_instance(
        &mut self,
        group_name: &str,
        zone: &str,
        name: Option<&str>,
        machine: Arc<MachineType>,
        cause: &Cause,
    ) -> Option<Serial> {
        let random = self.random.u128(..);
        let spot = self.next_is_spot(group_name);
        let identity = loop {
            let address = self.next_address();
            let group = self.fleet.groups.get_mut(group_name)?;
            let identity = self.behaviour.identify(&Launch {
                group,
                ordinal: group.next_ordinal,
                zone,
                address,
                random,
                name,
            });
            group.next_ordinal += 1;
            if name.is_some() || !self.given_names.contains(&identity.node_name) {
                break identity;
            }
            self.next_serial += 1;
        };
        let serial = self.next_serial;
        let group = self.fleet.groups.get_mut(group_name)?;
        group.members.insert(serial);
        let protected = self.behaviour.protects_new_instances(group);
        let inherited = (group.revision, protected, spot);
        let instance = self.new_instance(group_name.to_owned(), identity, machine, zone, cause);
        (instance.revision, instance.protected, instance.spot) = inherited;
        Some(serial)
    }

    pub(super) fn next_address(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(0x0A00_0000 | (self.next_serial as u32).wrapping_add(4) & 0x00FF_FFFF)
    }

    /// Gives the next serial and address to an instance that the ledger has yet to hear of.
    pub(super) fn new_instance(
        &mut self,
        group: String,
        identity: Identity,
        machine: Arc<MachineType>,
        zone: &str,
        cause: &Cause,
    ) -> &mut Instance {
        let serial = self.next_serial;
        let address = self.next_address();
        self.next_serial += 1;
        let instance = Instance {
            serial,
            group,
            order: None,
            spot: false,
            identity,
            machine,
            zone: zone.to_owned(),
            address,
            phase: Phase::Creating,
            created_at: self.now,
            changed_at: self.now,
            cause: cause.clone(),
            failure: None,
            revision: 0,
            protected: false,
            failed_update: false,
            original: false,
            started: false,
            ends_cold: false,
            outgoing: false,
            condemned_by: None,
            is_draining: false,
            is_drained: false,
            incarnation: 0,
            boot: Boot::default(),
            warning: None,
            given: None,
        };
        Arc::make_mut(
            self.fleet
                .instances
                .entry(serial)
                .or_insert(Arc::new(instance)),
        )
    }

    pub(super) fn begin_creating(
        &mut self,
        serial: Serial,
        from: Option<Phase>,
        failure: Option<LaunchFailure>,
        cause: &Cause,
    ) {
        let Some(instance) = self.fleet.instance_mut(serial) else {
            return;
        };
        instance.failure = failure;
        let instance = instance.clone();
        if failure.is_some() {
            if from != Some(Phase::Failed) {
                self.change_phase(serial, from, Phase::Failed, cause);
            }
            return;
        }
        let seq = self.ledger.next_seq();
        let mut hold = Duration::ZERO;
        if let Some(group) = self.fleet.groups.get_mut(&instance.group) {
            group.launched_seq = seq;
            hold = self.behaviour.holds(group, &self.timers).0;
        }
        self.change_phase(serial, from, Phase::Creating, cause);
        self.note(
            &instance.group,
            &instance.zone,
            Doing::Launch {
                serial,
                name: instance.identity.name,
            },
        );
        self.schedule(
            self.beat() * 2 + hold,
            Task::PowerOn(serial, instance.incarnation),
        );
    }

    fn change_phase(&mut self, serial: Serial, from: Option<Phase>, to: Phase, cause: &Cause) {
        let Some(instance) = self.fleet.instance_mut(serial) else {
            return;
        };
        instance.phase = to;
        instance.changed_at = self.now;
        instance.cause = cause.clone();
        let event = Event::Instance {
            group: instance.group.clone(),
            provider_id: instance.identity.provider_id.clone(),
            node_name: instance.identity.node_name.clone(),
            from,
            to,
            offering: (from.is_none() && instance.order.is_some()).then(|| {
                instance
                    .machine
                    .offering(&instance.zone, instance.spot)
                    .into()
            }),
            price: if from.is_none() {
                instance.machine.hourly_price(instance.spot)
            } else {
                None
            },
            cause: cause.clone(),
        };
        let is_news = instance.order.is_some() && *cause != Cause::Setup;
        self.record(event);
        if is_news {
            self.post(serial, super::News::Entered(to));
        }
        self.touch_node(serial);
    }

    /// Adds to a group's history.
    pub(super) fn note(&mut self, group: &str, zone: &str, what: Doing) {
        let activity = Activity {
            seq: self.ledger.next_seq(),
            at: self.now,
            zone: zone.to_owned(),
            what,
        };
        if let Some(group) = self.fleet.groups.get_mut(group) {
            if group.activities.len() == ACTIVITIES_KEPT {
                group.activities.pop_front();
            }
            group.activities.push_back(activity);
        }
    }
}
