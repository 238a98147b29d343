//! The cloud meets a group's target: it launches, retries, and picks victims of its own.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use super::{Doing, Group, Instance, Serial, Task, World, claims::Claims};
use crate::{
    Phase,
    ledger::Cause,
    plugin::{FailedLaunch, ScaleIn},
};

impl World {
    /// Schedules the cloud to meet a group's target one [`beat`](Self::beat) from now.
    pub fn reconcile_soon(&mut self, name: &str) {
        self.reconcile_in(name, self.beat());
    }

    pub(super) fn reconcile_in(&mut self, name: &str, wait: Duration) {
        let due = self.now + wait;
        let Some(group) = self.fleet.groups.get_mut(name) else {
            return;
        };
        if group.reconcile_at.is_none_or(|planned| planned > due) {
            group.reconcile_at = Some(due);
            self.schedule(wait, Task::Reconcile(name.to_owned()));
        }
    }

    /// Meets the target at once, for APIs that list new instances as soon as they answer.
    pub fn reconcile_now(&mut self, name: &str) {
        if let Some(group) = self.fleet.groups.get_mut(name) {
            group.reconcile_at = Some(self.now);
        }
        self.reconcile(name);
    }

    pub(super) fn reconcile(&mut self, name: &str) {
        let now = self.now;
        let Some(group) = self
            .fleet
            .groups
            .get_mut(name)
            .filter(|group| !group.deleted)
        else {
            return;
        };
        if group
            .reconcile_at
            .take_if(|planned| *planned <= now)
            .is_none()
        {
            return;
        }
        if self.policies.meets_target {
            self.forget_met_claims(name);
            self.scale_in(name);
        }
        if self.policies.failed_launch == FailedLaunch::Retried {
            for serial in self.members_in(name, Phase::Failed) {
                self.recreate(serial, &Cause::Cloud);
            }
        }
        if self.policies.meets_target {
            self.scale_out(name);
            self.plan_rebalance(name);
        }
    }

    fn members_in(&self, name: &str, phase: Phase) -> Vec<Serial> {
        let members = self
            .fleet
            .group(name)
            .into_iter()
            .flat_map(|group| self.fleet.members(group));
        members
            .filter(|instance| instance.phase == phase)
            .map(|instance| instance.serial)
            .collect()
    }

    /// The instances that fill the target, by zone, oldest first.
    pub(super) fn by_zone<'a>(&'a self, group: &'a Group) -> BTreeMap<&'a str, Vec<&'a Instance>> {
        let mut zones: BTreeMap<_, Vec<_>> = group
            .zones
            .iter()
            .map(|zone| (zone.as_str(), Vec::new()))
            .collect();
        for instance in self.fleet.members(group).filter(|i| i.fills_target()) {
            zones.entry(&instance.zone).or_default().push(instance);
        }
        zones
    }

    fn scale_out(&mut self, name: &str) {
        let Some(group) = self
            .fleet
            .group(name)
            .filter(|group| self.behaviour.may_launch(group))
        else {
            return;
        };
        let filled = self.by_zone(group);
        let mut missing =
            (group.target as usize).saturating_sub(filled.values().map(Vec::len).sum());
        let mut zones: Vec<_> = group
            .zones
            .iter()
            .map(|zone| (filled[zone.as_str()].len(), zone.clone()))
            .collect();
        let warm = self.members_in(name, Phase::Warm);
        for &serial in warm.iter().take(missing) {
            let cause = self.meet_claim(name, |group| &mut group.launch_claims);
            self.restart(serial, &cause);
        }
        missing = missing.saturating_sub(warm.len());
        while missing > 0 && !zones.is_empty() {
            zones.sort();
            // A launch that leaves nothing behind meets no claim, so its retry is still the raise's.
            let group = self.fleet.group(name);
            let cause = group.map_or(Cause::Cloud, |group| group.launch_claims.next_cause());
            if self.launch(name, &zones[0].1, None, &cause).is_some() {
                self.meet_claim(name, |group| &mut group.launch_claims);
                zones[0].0 += 1;
                missing -= 1;
            } else {
                zones.remove(0);
            }
        }
    }

    fn scale_in(&mut self, name: &str) {
        let mut random = self.random.fork();
        let Some(group) = self
            .fleet
            .group(name)
            .filter(|group| self.behaviour.may_scale_in(group))
        else {
            return;
        };
        let filled = self.by_zone(group);
        let excess = filled
            .values()
            .map(Vec::len)
            .sum::<usize>()
            .saturating_sub(group.target as usize);
        if excess == 0 {
            return;
        }
        // For each zone its size, and its candidates with the first to go at the end.
        let mut zones: Vec<(usize, Vec<&Instance>)> = Vec::new();
        for mut instances in filled.into_values() {
            let size = instances.len();
            instances.retain(|instance| !instance.protected);
            match self.policies.scale_in {
                ScaleIn::Oldest => instances.reverse(),
                ScaleIn::Newest => {}
                ScaleIn::IdleThenRandom => {
                    random.shuffle(&mut instances);
                    instances.sort_by_key(|instance| instance.phase != Phase::Running);
                }
            }
            instances.sort_by_key(|it| Reverse(self.behaviour.scale_in_rank(self, group, it)));
            zones.push((size, instances));
        }
        let mut next_victim = || {
            let (size, candidates) = zones
                .iter_mut()
                .filter(|zone| !zone.1.is_empty())
                .max_by_key(|zone| zone.0)?;
            *size -= 1;
            candidates.pop().map(|instance| instance.serial)
        };
        let victims: Vec<_> = std::iter::from_fn(&mut next_victim).take(excess).collect();
        let zone = group.zones[0].clone();
        if victims.len() < excess {
            self.note(name, &zone, Doing::BlockedScaleIn);
        }
        for serial in victims {
            let cause = self.meet_claim(name, |group| &mut group.end_claims);
            self.end_instance(serial, &cause);
        }
    }

    fn meet_claim(&mut self, name: &str, claims: fn(&mut Group) -> &mut Claims) -> Cause {
        let group = self.fleet.groups.get_mut(name);
        group.map_or(Cause::Cloud, |group| claims(group).meet_one())
    }
}
