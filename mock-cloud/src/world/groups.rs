//! Creating, changing, resizing and deleting groups.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use nodelab_input::Problem;

use super::{Group, LaunchFailure, Serial, World, claims::Claims, rules::Subject};
use crate::{
    GroupSpec, MachineType, Phase,
    ledger::{Cause, Event},
    spec::MAX_GROUP_SIZE,
};

const MAX_GROUPS: usize = 5000;

impl World {
    /// Creates a group. With [`Cause::Setup`] its first instances are already Ready; otherwise they are launched.
    pub fn create_group(&mut self, mut spec: GroupSpec, cause: &Cause) -> Result<(), Problem> {
        let (machine, zones) = self.resolve(&mut spec)?;
        let name = spec.name.clone();
        if self
            .fleet
            .groups()
            .any(|group| group.name().eq_ignore_ascii_case(&name))
        {
            return Err(Problem::at(
                "name",
                format!("there is already a group called {name}"),
            ));
        }
        let wanted: u64 = self
            .fleet
            .groups()
            .map(|group| u64::from(group.target))
            .sum();
        if self.fleet.groups.len() >= MAX_GROUPS
            || wanted + u64::from(spec.initial_size()) > MAX_GROUP_SIZE.into()
        {
            return Err(Problem::new(format!(
                "a mock holds up to {MAX_GROUPS} groups and {MAX_GROUP_SIZE} instances"
            )));
        }
        let first_nodes = self.take_first_nodes(&mut spec, &machine, &zones)?;
        let size = spec.initial_size();
        let warm_pool = spec.warm_pool;
        self.watch_settings(&name);
        let earlier = self.fleet.groups.remove(&name);
        let mut group = Group {
            spec,
            id: String::new(),
            machine,
            zones,
            target: 0,
            created_at: self.now,
            deleted: false,
            revision: 1,
            version: 1,
            rollouts: 0,
            activities: VecDeque::new(),
            target_cause: cause.clone(),
            launch_claims: Claims::default(),
            end_claims: Claims::default(),
            next_ordinal: earlier.map_or(0, |earlier| earlier.next_ordinal),
            members: BTreeSet::new(),
            launched: 0,
            terminated: 0,
            resized_seq: 0,
            launched_seq: 0,
            reconcile_at: None,
            awaits_rebalance: false,
            turnovers: VecDeque::new(),
        };
        group.id = self.behaviour.group_id(&group);
        let zones = group.zones.clone();
        self.fleet.groups.insert(name.clone(), group);
        self.set_target(&name, size, cause);
        let running = if *cause == Cause::Setup { size } else { 0 };
        let phases = (first_nodes.len() as u32..running)
            .map(|_| Phase::Running)
            .chain((0..warm_pool).map(|_| Phase::Warm));
        for node in first_nodes {
            self.place_first_node(&name, node);
        }
        for (phase, zone) in phases.zip(zones.iter().cycle()) {
            self.place_instance(&name, zone, phase);
        }
        self.forget_met_claims(&name);
        self.behaviour.group_changed(self, &name);
        Ok(())
    }

    /// Changes a group's spec. Its name, target and running instances stay as they are.
    pub fn update_group(
        &mut self,
        name: &str,
        change: impl FnOnce(&mut GroupSpec),
    ) -> Result<(), Problem> {
        let group = self
            .fleet
            .group(name)
            .ok_or_else(|| Problem::new(format!("no group is called {name:?}")))?;
        let mut spec = group.spec.clone();
        change(&mut spec);
        spec.name = name.to_owned();
        spec.size = None;
        let (machine, zones) = self.resolve(&mut spec)?;
        if machine != group.machine {
            // What the old type's Nodes reported says nothing of the new one's.
            spec.capacity.clear();
            spec.allocatable.clear();
        }
        self.remember();
        self.watch_settings(name);
        if let Some(group) = self.fleet.groups.get_mut(name) {
            group.spec = spec;
            group.machine = machine;
            group.zones = zones;
            group.revision += 1;
            group.version += 1;
        }
        self.behaviour.group_changed(self, name);
        self.reconcile_soon(name);
        Ok(())
    }

    /// Deletes a group and ends its instances.
    pub fn delete_group(&mut self, name: &str, cause: &Cause) {
        self.watch_settings(name);
        self.set_target(name, 0, cause);
        let Some(group) = self.fleet.groups.get_mut(name) else {
            return;
        };
        group.deleted = true;
        for serial in group.members.clone() {
            self.end_instance(serial, cause);
        }
    }

    pub(crate) fn resolve(
        &self,
        spec: &mut GroupSpec,
    ) -> Result<(Arc<MachineType>, Vec<String>), Problem> {
        spec.labels.extend(self.common_labels.clone());
        spec.check()?;
        if spec.warm_pool > 0 && !self.policies.has_warm_pools {
            let cause = format!("there are no warm pools on {}", self.behaviour.name());
            return Err(Problem::at("warmPool", cause));
        }
        let custom = self.behaviour.custom_machine(spec, &self.machine_types);
        let machine = (custom.as_ref())
            .map_or_else(|| spec.machine.pick(&self.machine_types), Ok)
            .map_err(|problem| problem.within("machine"))?;
        self.behaviour.check_group(spec, &self.machine_types)?;
        let mut zones = self.zones(&spec.zones)?;
        let region_of = |zone: &String| self.behaviour.region_of(zone).map(str::to_owned);
        if zones
            .iter()
            .any(|zone| region_of(zone) != region_of(&zones[0]))
        {
            return Err(Problem::at("zones", "a group's zones must share a region"));
        }
        if zones.is_empty() {
            zones.push(self.zones[0].clone());
        }
        Ok((Arc::new(machine.clone()), zones))
    }

    /// Returns the machine type with exactly this name.
    pub fn machine_type(&self, name: &str) -> Result<&MachineType, Problem> {
        let known = self.machine_types.iter().find(|known| known.name == name);
        known.ok_or_else(|| Problem::new(format!("this cloud has no machine type {name:?}")))
    }

    /// The cloud's own names for what is written under `zones`, each once.
    pub(super) fn zones(&self, names: &[String]) -> Result<Vec<String>, Problem> {
        let mut zones = Vec::new();
        for (index, zone) in names.iter().enumerate() {
            let zone = self
                .zone(zone)
                .map_err(|problem| problem.within(index).within("zones"))?;
            if !zones.contains(&zone) {
                zones.push(zone);
            }
        }
        Ok(zones)
    }

    /// The cloud's own name for a zone.
    pub(super) fn zone(&self, name: &str) -> Result<String, Problem> {
        let zones = &self.zones;
        match ["a", "b", "c"].iter().position(|letter| *letter == name) {
            Some(index) => Ok(zones[index].to_owned()),
            None if zones.iter().any(|zone| zone == name) || self.behaviour.is_zone(name) => {
                Ok(name.to_owned())
            }
            None if let Some(region) = self.behaviour.region_of(name) => {
                Err(Problem::new(format!(
                    "{name} is not in {}, where the mock is; set `region: {region}`",
                    self.fleet.region
                )))
            }
            None => Err(Problem::new(format!(
                "{name:?} is not a, b, c or a zone such as {}",
                zones[0]
            ))),
        }
    }

    /// Sets a group's target, even outside its bounds. The cloud launches or picks victims one
    /// [`beat`](Self::beat) later.
    pub fn set_target(&mut self, name: &str, target: u32, cause: &Cause) {
        if (self.fleet.group(name)).is_some_and(|group| target < group.target) {
            self.claim(name, target, cause);
        }
        self.move_target(name, target, cause);
    }

    /// Sets a group's target for a change that comes with named instances. Unlike with
    /// [`set_target`](Self::set_target), a lowering is not recorded as the cause of any victim that the cloud
    /// picks.
    pub fn move_target(&mut self, name: &str, target: u32, cause: &Cause) {
        let seq = self.ledger.next_seq();
        let target = target.min(MAX_GROUP_SIZE);
        if (self.fleet.group(name)).is_some_and(|group| target > group.target) {
            self.claim(name, target, cause);
        }
        let Some(group) = self
            .fleet
            .groups
            .get_mut(name)
            .filter(|group| group.target != target)
        else {
            return;
        };
        let from = std::mem::replace(&mut group.target, target);
        group.target_cause = cause.clone();
        group.resized_seq = seq;
        group.version += 1;
        self.record(Event::Target {
            group: name.to_owned(),
            from,
            to: target,
            cause: cause.clone(),
        });
        self.reconcile_soon(name);
    }

    /// Ends the given instances, and lowers the target for each if `lower_target` is set. An instance that is
    /// already ending is skipped and does not lower the target.
    pub fn delete_instances(&mut self, serials: &[Serial], lower_target: bool, cause: &Cause) {
        for &serial in serials {
            let Some(instance) = self.fleet.instance(serial) else {
                continue;
            };
            let name = instance.group.clone();
            let counted = instance.phase.counts_toward_target();
            self.end_instance(serial, cause);
            if let Some(group) = self.fleet.group(&name)
                && lower_target
                && counted
            {
                self.move_target(&name, group.target.saturating_sub(1), cause);
            }
        }
    }

    /// The failure for which this cloud would refuse the whole of a resize at once.
    pub fn refusal_to_grow(&mut self, name: &str, count: u32) -> Option<LaunchFailure> {
        self.growth_failure(name, count, self.policies.refuses_up_front)
    }

    /// The first of `failures` that launching `count` more at once would meet.
    pub fn growth_failure(
        &mut self,
        name: &str,
        count: u32,
        failures: &[LaunchFailure],
    ) -> Option<LaunchFailure> {
        if count == 0 {
            return None;
        }
        let group = self.fleet.group(name)?;
        let filled = self
            .fleet
            .members(group)
            .map(|i| u32::from(i.phase.counts_toward_target()))
            .sum();
        let count = count.saturating_add(group.target.saturating_sub(filled));
        let zone = group.zones[0].clone();
        let machine = group.machine.clone();
        let subject = Subject::launch(name, &zone, &machine, group.spec.spot);
        self.launch_failure(&subject, count, machine.cpu, failures)
    }
}
