//! Faults in which the cloud, someone else or the harness acts unasked.

use super::{
    Group, Instance, News, Serial, Task, World,
    rebalance::Move,
    rules::{Rule, Stage, Subject},
};
use crate::{HarnessFault, Phase, fault::Act, ledger::Cause, plugin::Recovery};

/// What a rule will do, now that it has found something to act on.
enum Deed {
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
    /// Lets every such rule act if it can. One that finds nothing yet stays in force and waits.
    pub(super) fn act(&mut self) {
        let acts = |rule: &Rule| rule.stage == Stage::InForce && rule.fault.kind.act().is_some();
        for key in self.keys(acts) {
            while let Some((id, group, deed)) = self.aim(key) {
                self.remember();
                if self.fire(key, group.as_deref()).is_none() {
                    break;
                }
                self.carry_out(deed, &group.unwrap_or_default(), &Cause::Fault { id });
            }
        }
    }

    /// The rule's id, the group or pool that it strikes, and what it does there.
    fn aim(&self, key: u64) -> Option<(String, Option<String>, Deed)> {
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
        let newest_victim = |deed: &dyn Fn(Serial) -> Deed| {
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
            Some((victim.group.as_str(), deed(victim.serial)))
        };
        let due = |minutes| {
            // Aiming changes nothing, so each strike has a generator of its own.
            let mut random = fastrand::Rng::with_seed(
                self.random_times.get_seed() ^ (key << 32) ^ u64::from(rule.fired),
            );
            let delay = (rule.fault.delay).map(|delay| delay.draw(&self.timers, || random.f64()));
            self.now + delay.unwrap_or(self.timers.minute * minutes)
        };
        let warned = |news| newest_victim(&|serial| Deed::Warn(serial, news));
        let (group, deed) = match kind {
            Act::Preempt => newest_victim(&Deed::Preempt)?,
            Act::Stop => newest_victim(&Deed::Stop)?,
            Act::FailedUpdate => newest_victim(&Deed::FailUpdate)?,
            Act::SpotInterruption => warned(News::Interruption(due(2)))?,
            Act::RebalanceAdvice => warned(News::Advice)?,
            Act::Maintenance => warned(News::Maintenance(due(60)))?,
            Act::Rebalance => groups()
                .find_map(|group| Some((group.name(), Deed::Move(self.evening_move(group)?))))?,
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
                    Deed::Resize(target.clamp(group.spec.min, group.spec.max)),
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
                (self.fleet.groups().find(is_theirs)?.name(), Deed::Mistag)
            }
            Act::GroupDeleted => (groups().next()?.name(), Deed::DeleteGroup),
            Act::Rollout => (groups().next()?.name(), Deed::BeginRollout),
            Act::Harness(fault) => return Some((rule.id.clone(), None, Deed::Harness(fault))),
        };
        Some((rule.id.clone(), Some(group.to_owned()), deed))
    }

    fn carry_out(&mut self, deed: Deed, group: &str, cause: &Cause) {
        match deed {
            Deed::Preempt(serial) => self.preempt(serial, cause),
            Deed::Stop(serial) => self.stop(serial, cause),
            Deed::Warn(serial, news) => self.warn(serial, news, cause),
            Deed::FailUpdate(serial) => {
                if let Some(instance) = self.fleet.instance_mut(serial) {
                    instance.failed_update = true;
                }
            }
            Deed::Move(planned) => self.carry_out_move(group, &planned, cause),
            Deed::Resize(target) => self.set_target(group, target, cause),
            Deed::Mistag => {
                // A spec that was valid stays so.
                let _ = self.update_group(group, |spec| spec.is_mistagged = true);
            }
            Deed::DeleteGroup => self.delete_group(group, cause),
            Deed::BeginRollout => {
                if let Some(group) = self.fleet.groups.get_mut(group) {
                    group.rollouts += 1;
                }
            }
            Deed::Harness(HarnessFault::ForeignNode) => self.foreign_nodes += 1,
            // The harness reads these from the ledger.
            Deed::Harness(HarnessFault::RestartCore | HarnessFault::LoseLease) => {}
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

    /// Does to a stopped or condemned instance what the cloud's policy says, if the group allows
    /// repairs.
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
