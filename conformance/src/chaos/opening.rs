//! Draws how a run begins. Before the first fault the cluster's state is known, so only here can
//! a step count on a Node or wait for the core.

use nodelab_mock_cloud::{Fault, FaultKind, GroupSpec, Machine};
use serde_json::json;

use super::{
    Draw,
    operator::patch,
    pods::SAFE_TO_EVICT,
    story::step_of,
    workloads::{Level, Workloads, budget},
    world::POOL,
};
use crate::{
    Feature,
    scenario::{
        File,
        steps::{Deploy, Step},
    },
};

const RETIRED: &str = "retired";

impl Draw<'_> {
    /// Draws the opening steps for a world that chaos has drawn. `trial` is from 0 to 1, and drawn with the
    /// kind of run.
    pub(super) fn open(
        &mut self,
        file: &mut File,
        workloads: &Workloads,
        kinds: &[FaultKind],
        trial: f64,
    ) {
        let has_groups = file.catalogue.is_none();
        let is_plain = has_groups && !workloads.is_driven();
        let drains = self.is_sure_to_remove(workloads) && self.plan.supports(Feature::Drain);
        match trial {
            ..0.2 if is_plain => return self.troubled_launches(file, kinds),
            ..0.45 if is_plain && drains => return self.troubled_drain(file, kinds),
            _ => {}
        }
        match self.random.u32(0..20) {
            0..4 => self.start_in_trouble(file, kinds),
            4..8 if has_groups && self.is_sure_to_remove(workloads) => {
                self.interrupt_a_removal(file, workloads, kinds)
            }
            8..10 if has_groups => self.flap(file),
            _ => {}
        }
    }

    /// An API fails before the core has had its first answer.
    fn start_in_trouble(&mut self, file: &mut File, kinds: &[FaultKind]) {
        let fault = match self.chance(0.5) {
            true => self.fault_on_kubernetes(file, kinds),
            false => self.fault_on_removals(kinds),
        };
        file.setup.extend(fault.map(step_of));
        file.steps
            .push(self.wait(&["3 scan", "unneeded + 10 scan"]));
    }

    /// A spare node may be kept, and a load may put removals off by causing growth.
    fn is_sure_to_remove(&self, workloads: &Workloads) -> bool {
        let plan = self.plan;
        plan.removes_empty_nodes
            && plan.surge == 0
            && !plan.settings.dry_run
            && !workloads.is_driven()
    }

    /// Things change just as the core closes its first node. A group that no workload tolerates
    /// makes sure that it closes one.
    fn interrupt_a_removal(&mut self, file: &mut File, workloads: &Workloads, kinds: &[FaultKind]) {
        let retired = GroupSpec::new(RETIRED)
            .machine(Machine::shape(2, 8))
            .bounds(0, 1)
            .size(1)
            .label(POOL, RETIRED)
            .taint("example.com/retired", "true", "NoSchedule");
        file.groups.push(retired);
        file.steps.push(until_closed(None));
        if self.chance(0.6) {
            file.steps.push(latecomer());
        }
        let which = self.any_of(workloads);
        if self.chance(0.3) {
            let (namespace, name) = workloads.name_of(which);
            file.steps.push(budget(Some(namespace), name, 0));
        }
        if self.chance(0.3) {
            file.steps.push(self.demand(workloads, which, Level::High));
        }
        if self.chance(0.3) {
            let fault = self.fault_on_kubernetes(file, kinds);
            file.steps.extend(fault.map(step_of));
        }
        if kinds.contains(&FaultKind::RestartCore) && self.may_use(Feature::Restart, 0.3) {
            file.steps.push(step_of(Fault::new(FaultKind::RestartCore)));
        }
        file.steps.push(self.wait(&["10 scan", "20 scan"]));
    }

    /// A Node is unready for a moment. It is of the first group, which always has one.
    fn flap(&mut self, file: &mut File) {
        let Some(group) = file.groups.first().map(|group| group.name.clone()) else {
            return;
        };
        let ready = |status: &str, reason: &str| json!({"status": {"conditions": [{"type": "Ready", "status": status, "reason": reason}]}});
        file.steps.extend([
            self.wait(&["3 scan"]),
            patch(&group, Some(1), ready("False", "KubeletNotReady")),
            self.wait(&["3 scan", "6 scan"]),
            // A new Node may have taken its place as the group's first.
            patch(&group, None, ready("True", "KubeletReady")),
        ]);
    }
}

/// Waits until the core closes a node of this group, or of any.
pub(super) fn until_closed(group: Option<&str>) -> Step {
    let mut conditions = match group {
        Some(group) => json!({"groups": {group: {"tainted": "1.."}}}),
        None => json!({"total": {"tainted": "1.."}}),
    };
    conditions["within"] = "3 unneeded + 6 boot + 30 scan".into();
    Step::Expect(serde_json::from_value(conditions).expect("those are conditions"))
}

/// A pod that must stay, on the node that has just been closed.
pub(super) fn latecomer() -> Step {
    Step::Squat(Deploy {
        name: "latecomer".into(),
        annotations: [(SAFE_TO_EVICT.into(), "false".into())].into(),
        ..Deploy::default()
    })
}
