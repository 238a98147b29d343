//! Faults in which the cloud, someone else or the harness acts unasked.

use super::{
    Group, Instance, News, Serial, Task, World,
    rebalance::Move,
    rules::{Stage, Subject, TrackedFault},
};
use crate::{HarnessFault, Phase, fault::Act, ledger::Cause, plugin::Recovery};

/// What a rule will do, now that it has found something to act on.
enum Action {
    Preempt(Serial),
    Stop(Serial),
    Warn(Serial, News),
    FailUpdate(Serial),
    Move(Move),
    Resize(u32),
    Mistag,
    DeleteGroup,
    BeginRollout,
    Harness(HarnessFault),
}

impl World {
    /// Carries out every rule that acts by itself. A rule that finds nothing to act on stays in force and waits.
    pub(super) fn act(&mut self) {
        let acts =
            |rule: &TrackedFault| rule.stage == Stage::InForce && rule.fault.kind.act().is_some();
        for key in self.keys(acts) {
            while let Some((id, group, action)) = self.aim(key) {
                self.remember();
                if self.fire(key, group.as_deref()).is_none() {
                    break;
                }
                self.carry_out(action, &group.unwrap_or_default(), &Cause::Fault { id });
            }
        }
    }

    /// The rule's id, the group or pool that it strikes, and what it does there.
    fn aim(&self, key: u64) -> Option<(String, Option<String>, Action)> {
        let rule = self
            .rules
            .iter()
            .find(|rule| rule.key == key && rule.stage == Stage::InForce)?;
        let groups = || {
            self.fleet.groups().filter(|group| {
                let selects = |zone: &String| {
                    rule.selects(&Subject::launch(
                        group.name(),
                        zone,
                        &group.machine,
                        group.spec.spot,
                    ))
                };
                !group.spec.foreign && group.zones.iter().any(selects)
            })
        };
        let kind = rule.fault.kind.act()?;
        let newest_victim = |action: &dyn Fn(Serial) -> Action| {
            let is_exposed = |i: &&Instance| {
                let is_undecided = i.warning.is_none_or(|news| news == News::Advice);
                let is_eligible = match kind {
                    Act::SpotInterruption => i.spot && is_undecided,
                    Act::RebalanceAdvice => i.spot && i.warning.is_none(),
                    Act::Maintenance => is_undecided,
                    _ => true,
                };
                i.phase == Phase::Running
                    && !i.failed_update
                    && is_eligible
                    && rule.selects(&Subject::instance(i))
            };
            let is_alone = |i: &&Instance| i.order.as_ref().is_some_and(|o| !o.foreign);
            let victim = groups()
                .find_map(|group| self.fleet.members(group).rfind(is_exposed))
                .or_else(|| self.fleet.instances().filter(is_alone).rfind(is_exposed))?;
            Some((victim.group.as_str(), action(victim.serial)))
        };
        let due = |minutes| {
            // Aiming changes nothing, so each strike has a generator of its own.
            let mut random = fastrand::Rng::with_seed(
                self.random_times.get_seed() ^ (key << 32) ^ u64::from(rule.fired),
            );
            let delay = (rule.fault.delay).map(|delay| delay.draw(&self.timers, || random.f64()));
            self.now + delay.unwrap_or(self.timers.minute * minutes)
        };
        let warned = |news| newest_victim(&|serial| Action::Warn(serial, news));
        let (group, action) = match kind {
            Act::Preempt => newest_victim(&Action::Preempt)?,
            Act::Stop => newest_victim(&Action::Stop)?,
            Act::FailedUpdate => newest_victim(&Action::FailUpdate)?,
            Act::SpotInterruption => warned(News::Interruption(due(2)))?,
            Act::RebalanceAdvice => warned(News::Advice)?,
            Act::Maintenance => warned(News::Maintenance(due(60)))?,
            Act::Rebalance => groups().find_map(|group| {
                Some((group.name(), Action::Move(self.balancing_move(group)?)))
            })?,
            Act::ExternalResize => {
                let by = rule.fault.by.unwrap_or(1);
                let has_room = |group: &&Group| match by > 0 {
                    true => group.target < group.spec.max,
                    false => group.target > group.spec.min,
                };
                let group = groups().find(has_room)?;
                let target = group.target.saturating_add_signed(by);
                (
                    group.name(),
                    Action::Resize(target.clamp(group.spec.min, group.spec.max)),
                )
            }
            Act::MistakenSelection => {
                let is_theirs = |group: &&Group| {
                    let spec = &group.spec;
                    let subject =
                        Subject::launch(group.name(), &group.zones[0], &group.machine, spec.spot);
                    let is_running = (self.fleet.members(group)).any(|i| i.phase == Phase::Running);
                    spec.foreign && !spec.is_mistagged && is_running && rule.selects(&subject)
                };
                (self.fleet.groups().find(is_theirs)?.name(), Action::Mistag)
            }
            Act::GroupDeleted => (groups().next()?.name(), Action::DeleteGroup),
            Act::Rollout => (groups().next()?.name(), Action::BeginRollout),
            Act::Harness(fault) => return Some((rule.id.clone(), None, Action::Harness(fault))),
        };
        Some((rule.id.clone(), Some(group.to_owned()), action))
    }

    fn carry_out(&mut self, action: Action, group: &str, cause: &Cause) {
        match action {
            Action::Preempt(serial) => self.preempt(serial, cause),
            Action::Stop(serial) => self.stop(serial, cause),
            Action::Warn(serial, news) => self.warn(serial, news, cause),
            Action::FailUpdate(serial) => {
                if let Some(instance) = self.fleet.instance_mut(serial) {
                    instance.failed_update = true;
                }
            }
            Action::Move(planned) => self.carry_out_move(group, &planned, cause),
            Action::Resize(target) => self.set_target(group, target, cause),
            Action::Mistag => {
                // A spec that was valid stays so.
                let _ = self.update_group(group, |spec| spec.is_mistagged = true);
            }
            Action::DeleteGroup => self.delete_group(group, cause),
            Action::BeginRollout => {
                if let Some(group) = self.fleet.groups.get_mut(group) {
                    group.rollouts += 1;
                }
            }
            Action::Harness(HarnessFault::ForeignNode) => self.foreign_nodes += 1,
            // The harness reads these from the ledger.
            Action::Harness(HarnessFault::RestartCore | HarnessFault::LoseLease) => {}
        }
    }

    pub(super) fn preempt(&mut self, serial: Serial, cause: &Cause) {
        let group = (self.fleet.instance(serial)).and_then(|it| self.fleet.group(&it.group));
        let own_way = group.and_then(|group| self.behaviour.preempted(group));
        self.recover(serial, own_way.unwrap_or(self.policies.preempted), cause);
    }

    pub(super) fn stop(&mut self, serial: Serial, cause: &Cause) {
        self.set_phase(serial, Phase::Stopped, cause);
        self.schedule(self.retry_interval(), Task::Recover(serial));
    }

    /// Declares an instance unhealthy, so that its group soon treats it as a stopped one.
    pub fn condemn(&mut self, serial: Serial, cause: &Cause) {
        if let Some(instance) = self.fleet.instance_mut(serial) {
            instance.condemned_by = Some(cause.clone());
            self.schedule(self.retry_interval(), Task::Recover(serial));
        }
    }

    /// Applies the cloud's recovery policy to a stopped or unhealthy instance, if its group allows repairs.
    pub fn recover_stopped(&mut self, serial: Serial) {
        let Some(instance) = self.fleet.instance(serial) else {
            return;
        };
        let stopped = (instance.phase == Phase::Stopped).then_some(Cause::Cloud);
        let group = self.fleet.group(&instance.group);
        if let Some(cause) = instance.condemned_by.clone().or(stopped)
            && group.is_some_and(|group| self.behaviour.may_repair(group))
        {
            self.recover(serial, self.policies.stopped, &cause);
        }
    }

    fn recover(&mut self, serial: Serial, recovery: Recovery, cause: &Cause) {
        match recovery {
            Recovery::Replace => self.delete_instances(&[serial], false, cause),
            Recovery::Shrink => self.delete_instances(&[serial], true, cause),
            Recovery::Recreate => self.recreate(serial, cause),
            Recovery::Leave if *cause == Cause::Cloud => {}
            Recovery::Leave => self.set_phase(serial, Phase::Stopped, cause),
        }
    }
}
