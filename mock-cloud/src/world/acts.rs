//! Faults in which the cloud, someone else or the harness acts unasked.

use super::{
    Instance, Serial, Task, World,
    rules::{Rule, Stage, Subject},
};
use crate::{FaultKind, Phase, cloud::Recovery, fault::Family, ledger::Cause};

/// What a rule has found to act on.
enum Aim {
    Instance(Serial, String),
    Move {
        victim: Serial,
        group: String,
        to_zone: String,
    },
    Group(String),
    Harness,
}

impl World {
    /// Lets every such rule act if it can. One that finds nothing yet stays in force and waits.
    pub(super) fn act(&mut self) {
        let acts = |rule: &Rule| matches!(rule.fault.kind.family(), Family::Act | Family::Harness);
        for key in self.keys(|rule| rule.stage == Stage::InForce && acts(rule)) {
            while let Some((id, aim)) = self.aim(key) {
                self.remember();
                let group = match &aim {
                    Aim::Instance(_, group) | Aim::Move { group, .. } | Aim::Group(group) => {
                        Some(group.as_str())
                    }
                    Aim::Harness => None,
                };
                let Some(fault) = self.fire(key, group) else {
                    break;
                };
                self.carry_out(fault.kind, fault.by.unwrap_or(1), aim, &Cause::Fault { id });
            }
        }
    }

    fn aim(&self, key: u64) -> Option<(String, Aim)> {
        let rule = self
            .rules
            .iter()
            .find(|rule| rule.key == key && rule.stage == Stage::InForce)?;
        let mut groups = self.fleet.groups().filter(|group| {
            let selects = |zone: &String| {
                rule.selects(&Subject::launch(
                    group.name(),
                    zone,
                    &group.machine,
                    group.spec.spot,
                ))
            };
            !group.spec.foreign && group.zones.iter().any(selects)
        });
        let aim = match rule.fault.kind {
            FaultKind::Preempt | FaultKind::Stop | FaultKind::FailedUpdate => {
                let is_exposed = |i: &&Instance| {
                    i.phase == Phase::Running
                        && !i.failed_update
                        && rule.selects(&Subject::instance(i))
                };
                let is_alone = |i: &&Instance| i.order.as_ref().is_some_and(|o| !o.foreign);
                let victim = groups
                    .find_map(|group| self.fleet.members(group).rfind(is_exposed))
                    .or_else(|| self.fleet.instances().filter(is_alone).rfind(is_exposed))?;
                Aim::Instance(victim.serial, victim.group.clone())
            }
            FaultKind::Rebalance => groups.find_map(|group| {
                let (zones, allowed) = (self.by_zone(group), self.dialect.may_rebalance(group));
                let (emptiest, few) = zones.iter().min_by_key(|(_, instances)| instances.len())?;
                let many = zones.values().max_by_key(|instances| instances.len())?;
                let victim = many
                    .iter()
                    .find(|instance| !instance.protected && instance.phase == Phase::Running)?;
                let (group, to_zone) = (group.name().to_owned(), (*emptiest).to_owned());
                (allowed && many.len() > few.len() + 1).then_some(Aim::Move {
                    victim: victim.serial,
                    group,
                    to_zone,
                })
            })?,
            FaultKind::ExternalResize => {
                let by = rule.fault.by.unwrap_or(1);
                let has_room = |g: &&super::Group| {
                    if by > 0 {
                        g.target < g.spec.max
                    } else {
                        g.target > g.spec.min
                    }
                };
                Aim::Group(groups.find(has_room)?.name().to_owned())
            }
            FaultKind::MistakenSelection => {
                let is_theirs = |group: &&super::Group| {
                    let spec = &group.spec;
                    let subject =
                        Subject::launch(group.name(), &group.zones[0], &group.machine, spec.spot);
                    let is_running = (self.fleet.members(group)).any(|i| i.phase == Phase::Running);
                    spec.foreign && !spec.is_mistagged && is_running && rule.selects(&subject)
                };
                Aim::Group(self.fleet.groups().find(is_theirs)?.name().to_owned())
            }
            FaultKind::GroupDeleted | FaultKind::Rollout => {
                Aim::Group(groups.next()?.name().to_owned())
            }
            _ => Aim::Harness,
        };
        Some((rule.id.clone(), aim))
    }

    fn carry_out(&mut self, kind: FaultKind, by: i32, aim: Aim, cause: &Cause) {
        match (kind, aim) {
            (FaultKind::Preempt, Aim::Instance(serial, group)) => {
                let own_way = self
                    .fleet
                    .group(&group)
                    .and_then(|group| self.dialect.preempted(group));
                self.recover(serial, own_way.unwrap_or(self.habits.preempted), cause);
            }
            (FaultKind::Stop, Aim::Instance(serial, _)) => {
                self.set_phase(serial, Phase::Stopped, cause);
                self.schedule(self.retry_interval(), Task::Recover(serial));
            }
            (_, Aim::Instance(serial, _)) => {
                if let Some(instance) = self.fleet.instance_mut(serial) {
                    instance.failed_update = true;
                }
            }
            (
                _,
                Aim::Move {
                    victim,
                    group,
                    to_zone,
                },
            ) => {
                let launched = self.launch(&group, &to_zone, None, cause);
                if let Some(instance) = self
                    .fleet
                    .instance_mut(victim)
                    .filter(|_| launched.is_some())
                {
                    instance.outgoing = true;
                    self.schedule(self.timers.boot, Task::EndOutgoing(victim));
                }
            }
            (FaultKind::ExternalResize, Aim::Group(name)) => {
                if let Some(group) = self.fleet.group(&name) {
                    let target = group
                        .target
                        .saturating_add_signed(by)
                        .clamp(group.spec.min, group.spec.max);
                    self.set_target(&name, target, cause);
                }
            }
            (FaultKind::MistakenSelection, Aim::Group(name)) => {
                // A spec that was valid stays so.
                let _ = self.update_group(&name, |spec| spec.is_mistagged = true);
            }
            (FaultKind::GroupDeleted, Aim::Group(name)) => self.delete_group(&name, cause),
            (_, Aim::Group(name)) => {
                if let Some(group) = self.fleet.groups.get_mut(&name) {
                    group.rollouts += 1;
                }
            }
            (FaultKind::ForeignNode, Aim::Harness) => self.foreign_nodes += 1,
            // The harness reads the others from the ledger.
            (_, Aim::Harness) => {}
        }
    }

    pub(crate) fn recover_stopped(&mut self, serial: Serial) {
        let stopped = self
            .fleet
            .instance(serial)
            .filter(|instance| instance.phase == Phase::Stopped);
        let group = stopped.and_then(|instance| self.fleet.group(&instance.group));
        if group.is_some_and(|group| self.dialect.may_repair(group)) {
            self.recover(serial, self.habits.stopped, &Cause::Cloud);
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
