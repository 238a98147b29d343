//! Draws groups and core settings.

use nodelab_mock_cloud::{Cloud, FaultKind, GroupSpec, Machine, options::aws::Process};
use serde_json::json;

use super::Draw;
use crate::{
    Expander, Feature,
    scenario::{File, steps::Step},
};

pub(super) const POOL: &str = "example.com/pool";

/// A user's scenario with only its world and the steps that make workloads and loads.
pub(super) fn without_faults_or_checks(given: &File) -> File {
    let keep = |steps: &[Step]| {
        // The waits between loads give them their shape.
        let last_load = steps.iter().rposition(|step| matches!(step, Step::Load(_)));
        let is_kept = |(index, step): &(usize, &Step)| match step {
            Step::Wait(_) => Some(*index) < last_load,
            _ => matches!(step, Step::Apply(_) | Step::Deploy(_) | Step::Load(_)),
        };
        steps
            .iter()
            .enumerate()
            .filter(is_kept)
            .map(|(_, step)| step.clone())
            .collect()
    };
    File {
        description: String::new(),
        source: None,
        faults: Vec::new(),
        setup: keep(&given.setup),
        steps: keep(&given.steps),
        ..given.clone()
    }
}

impl Draw<'_> {
    pub(super) fn world(&mut self, kinds: &[FaultKind]) -> File {
        let mut file = File {
            version: 1,
            ..File::default()
        };
        for name in &["alpha", "beta", "gamma", "delta"][..self.random.usize(1..=4)] {
            let group = self.group(name, file.groups.is_empty());
            file.groups.push(group);
        }
        let core = &mut file.core;
        if self.may_use(Feature::Priorities, 0.25) {
            core.priorities = file.groups.iter().map(|group| group.name.clone()).collect();
            self.random.shuffle(&mut core.priorities);
        }
        if self.may_use(Feature::Expanders, 0.3) {
            core.expanders = vec![*self.pick(&[
                Expander::LeastWaste,
                Expander::MostPods,
                Expander::LeastNodes,
                Expander::Random,
            ])];
        }
        core.balance = self.may_use(Feature::Balancing, 0.2);
        let nodes: u32 = file.groups.iter().map(GroupSpec::initial_size).sum();
        core.max_nodes = self
            .may_use(Feature::Limits, 0.15)
            .then(|| nodes + self.random.u32(1..=4));
        core.max_cpus = self
            .may_use(Feature::Limits, 0.1)
            .then(|| nodes * 4 + self.random.u32(2..=16));
        core.max_memory_gib = self
            .may_use(Feature::Limits, 0.1)
            .then(|| nodes * 16 + self.random.u32(8..=64));
        core.replicas = self.may_use(Feature::LeaderElection, 0.12).then_some(2);
        if self.chance(0.4) {
            let mut theirs = GroupSpec::new("theirs").bounds(0, 5).size(1);
            theirs.foreign = true;
            file.groups.push(theirs);
        }
        self.operate(&mut file, kinds);
        file
    }

    fn group(&mut self, name: &str, is_first: bool) -> GroupSpec {
        let (cpu, memory) = *self.pick(&[(2, 8), (2, 8), (2, 4), (4, 16), (8, 32)]);
        let min = self.random.u32(0..=2).max(is_first.into());
        let max = min + self.random.u32(1..=8);
        let mut group = GroupSpec::new(name)
            .machine(Machine::shape(cpu, memory))
            .bounds(min, max)
            .label(POOL, name);
        group.size = Some((min + self.random.u32(0..=2)).min(max));
        group.spot = self.chance(0.25);
        let zones: &[&[&str]] = &[&["a"], &["a"], &["b"], &["c"], &["a", "b"]];
        group.zones = self
            .pick(zones)
            .iter()
            .map(|zone| (*zone).to_owned())
            .collect();
        if self.chance(0.25) && self.cloud == Cloud::Aws {
            group.aws.suspended.extend([Process::AzRebalance]);
        }
        if !is_first && self.may_use(Feature::Gpus, 0.15) {
            let gpu = serde_json::from_value(json!({"cpu": 2, "memory": "8Gi", "gpus": 1}));
            group = group.machine(gpu.expect("that is a shape")).taint(
                "nvidia.com/gpu",
                "present",
                "NoSchedule",
            );
        } else if !is_first && self.chance(0.2) {
            group = group.taint("example.com/dedicated", name, "NoSchedule");
        }
        group
    }
}
