//! The cloud replaces an instance to even out a group's zones, or ahead of an interruption. It
//! drains nothing.

use super::{Group, Serial, Task, World};
use crate::{Phase, ledger::Cause};

/// An instance, and the zone in which its successor is launched.
pub(super) struct Move {
    pub(super) victim: Serial,
    pub(super) to_zone: String,
}

impl World {
    /// A move from the fullest zone to the emptiest, if they differ by more than one. A zone that
    /// the group has left is emptied.
    pub(super) fn balancing_move(&self, group: &Group) -> Option<Move> {
        let zones = self.by_zone(group);
        let is_left = |zone: &str| group.zones.iter().all(|own| own != zone);
        let (emptiest, few) = (zones.iter().filter(|(zone, _)| !is_left(zone)))
            .min_by_key(|(_, instances)| instances.len())?;
        let (fullest, many) =
            (zones.iter()).max_by_key(|(zone, instances)| (is_left(zone), instances.len()))?;
        let victim = many
            .iter()
            .find(|instance| !instance.protected && instance.phase == Phase::Running)?;
        let is_uneven = many.len() > few.len() + 1 || is_left(fullest);
        (is_uneven && self.behaviour.may_rebalance(group)).then(|| Move {
            victim: victim.serial,
            to_zone: (*emptiest).to_owned(),
        })
    }

    /// The victim ends once its successor has had time to boot.
    pub(super) fn carry_out_move(&mut self, group: &str, planned: &Move, cause: &Cause) {
        if self.launch(group, &planned.to_zone, None, cause).is_some()
            && let Some(instance) = self.fleet.instance_mut(planned.victim)
        {
            instance.outgoing = true;
            self.schedule(self.timers.boot, Task::EndOutgoing(planned.victim));
        }
    }

    /// Has a cloud that rebalances look at the zones a minute from now, if they are uneven.
    pub(super) fn plan_rebalance(&mut self, name: &str) {
        let is_due =
            |group: &Group| !group.awaits_rebalance && self.balancing_move(group).is_some();
        if self.policies.rebalances
            && self.fleet.group(name).is_some_and(is_due)
            && let Some(group) = self.fleet.groups.get_mut(name)
        {
            group.awaits_rebalance = true;
            self.schedule(self.retry_interval(), Task::Rebalance(name.into()));
        }
    }

    /// It moves one instance at a time, and only while the group is at its target.
    pub(super) fn rebalance(&mut self, name: &str) {
        if let Some(group) = self.fleet.groups.get_mut(name) {
            group.awaits_rebalance = false;
        }
        let Some(group) = self.fleet.group(name) else {
            return;
        };
        let members = || self.fleet.members(group);
        let is_at_rest = members().filter(|it| it.fills_target()).count() == group.target as usize
            && members().all(|it| !it.outgoing);
        if let Some(planned) = self.balancing_move(group)
            && is_at_rest
        {
            self.carry_out_move(name, &planned, &Cause::Cloud);
        }
        self.plan_rebalance(name);
    }

    /// Launches a successor for an instance that has been given notice, if its group does that.
    pub(super) fn replace_ahead(&mut self, serial: Serial, cause: &Cause) {
        let Some(instance) = self
            .fleet
            .instance(serial)
            .filter(|it| it.spot && !it.outgoing)
        else {
            return;
        };
        let name = instance.group.clone();
        let to_zone = instance.zone.clone();
        if (self.fleet.group(&name)).is_some_and(|it| self.behaviour.replaces_on_notice(it)) {
            self.carry_out_move(
                &name,
                &Move {
                    victim: serial,
                    to_zone,
                },
                cause,
            );
        }
    }
}
