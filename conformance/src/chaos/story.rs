//! Draws what happens in a run: rounds of changing demand and faults, and quiet periods.

use nodelab_mock_cloud::{Fault, FaultKind};

use super::{
    Draw,
    workloads::{Level, Workloads, tolerant_workload},
};
use crate::scenario::{
    File,
    steps::{MAX_REPLICAS, Step},
};

impl Draw<'_> {
    /// Two to five rounds, in which faults overlap changes of demand.
    pub(super) fn eventful(&mut self, file: &mut File, workloads: &Workloads, kinds: &[FaultKind]) {
        for _ in 0..self.random.u32(2..=5) {
            let mut round = match self.random.u32(0..20) {
                0..4 => self.dips(workloads),
                4..8 => self.trough(workloads, kinds),
                8..11 => self.two_waves(workloads),
                _ => self.drift(workloads),
            };
            for _ in 0..self.random.u32(0..=2) {
                let Some(fault) = self.fault(file, kinds) else {
                    continue;
                };
                let place = self.random.usize(..=round.len());
                if self.chance(0.3) {
                    round.insert(place, self.pause());
                }
                round.insert(place, step_of(fault));
            }
            file.steps.extend(round);
            file.steps.push(self.wait(&[
                "3 scan",
                "2 boot",
                "0.5 provision",
                "unneeded + 3 scan",
                "unneeded + 4 boot",
                "provision + 10 scan",
            ]));
        }
        // A load may go on changing by itself.
        if !workloads.is_driven() && self.chance(0.08) {
            file.steps.push(self.wait(&["8 unneeded"]));
        }
    }

    /// Draws a run with no fault, and with so long a wait that a core must come to rest.
    pub(super) fn calm(&mut self, file: &mut File, workloads: &Workloads) {
        let has_faults = file.all_faults().next().is_some();
        if !has_faults && file.catalogue.is_none() && self.chance(0.4) {
            // No core can keep such a pod off a node that it is ending, so no other pod may come
            // or go, and nothing may delay the end.
            file.setup.push(tolerant_workload());
        } else if self.chance(0.5) {
            let which = self.any_of(workloads);
            file.steps.extend([
                self.demand(workloads, which, Level::High),
                self.wait(&["3 boot"]),
                self.demand(workloads, which, Level::Any),
            ]);
        }
        // The longest outlasts several of a core's backoffs, between which it seems at rest.
        let waits = ["10 unneeded", "20 unneeded", "30 unneeded + 8 provision"];
        file.steps.push(self.wait(&waits));
    }

    /// One or two workloads change to any size.
    fn drift(&mut self, workloads: &Workloads) -> Vec<Step> {
        let mut steps = Vec::new();
        for _ in 0..self.random.u32(1..=2) {
            let which = self.any_of(workloads);
            steps.push(self.demand(workloads, which, Level::Any));
            if self.chance(0.3) {
                steps.push(self.pause());
            }
        }
        steps
    }

    /// Demand falls, and is back before any node is due for removal.
    fn dips(&mut self, workloads: &Workloads) -> Vec<Step> {
        let which = self.any_of(workloads);
        let high = self.demand(workloads, which, Level::High);
        let low = self.demand(workloads, which, Level::Low);
        let mut steps = vec![high.clone(), self.wait(&["3 boot", "unneeded + 2 boot"])];
        for _ in 0..self.random.u32(1..=2) {
            steps.extend([
                low.clone(),
                self.wait(&["0.4 unneeded", "0.7 unneeded", "0.9 unneeded"]),
                high.clone(),
                self.wait(&["3 scan", "0.3 unneeded"]),
            ]);
        }
        if self.chance(0.5) {
            steps.push(low);
        }
        steps
    }

    /// Demand falls for long enough that removals begin, and often comes back while they are stuck.
    fn trough(&mut self, workloads: &Workloads, kinds: &[FaultKind]) -> Vec<Step> {
        let which = self.any_of(workloads);
        let high = self.demand(workloads, which, Level::High);
        let low = self.demand(workloads, which, Level::Low);
        let mut steps = vec![high.clone(), self.wait(&["3 boot"]), low];
        if self.chance(0.7) {
            steps.extend(self.fault_on_removals(kinds).map(step_of));
        }
        steps.push(self.wait(&["unneeded + 5 scan", "unneeded + 15 scan"]));
        if self.chance(0.7) {
            steps.push(high);
        }
        steps
    }

    /// Demand rises again before the first new nodes have joined.
    fn two_waves(&mut self, workloads: &Workloads) -> Vec<Step> {
        let which = self.any_of(workloads);
        let first = self.demand(workloads, which, Level::High);
        let mut second = first.clone();
        if let Step::Scale(scale) = &mut second {
            scale.replicas = (scale.replicas + self.random.u32(1..=3)).min(MAX_REPLICAS);
        }
        vec![first, self.wait(&["2 scan", "0.7 boot", "2 boot"]), second]
    }

    fn pause(&mut self) -> Step {
        self.wait(&["1 scan", "2 scan", "0.5 boot", "boot"])
    }

    pub(super) fn wait(&mut self, choices: &[&str]) -> Step {
        Step::Wait(self.time(choices))
    }
}

pub(super) fn step_of(fault: Fault) -> Step {
    Step::Fault(Box::new(fault))
}
