//! Draws what an operator has done to Nodes before the core starts.

use nodelab_mock_cloud::{Fault, FaultKind, GroupSpec};
use serde_json::{Value, json};

use super::{Draw, story::step_of};
use crate::{
    Feature,
    scenario::{File, steps::Step},
};

impl Draw<'_> {
    pub(super) fn operate(&mut self, file: &mut File, kinds: &[FaultKind]) {
        let is_running = |group: &&GroupSpec| !group.foreign && group.initial_size() > 0;
        for group in file.groups.iter().filter(is_running) {
            for merge in self.marks(group) {
                let count = self.random.u32(1..=2);
                file.setup.push(patch(&group.name, Some(count), merge));
            }
        }
        if kinds.contains(&FaultKind::ForeignNode) && self.chance(0.08) {
            file.setup.extend([
                step_of(Fault::new(FaultKind::ForeignNode)),
                parse(json!({"node": "foreign-1", "merge": cordon()})),
            ]);
        }
    }

    fn marks(&mut self, group: &GroupSpec) -> Vec<Value> {
        let mut marks = Vec::new();
        if self.chance(0.12) {
            let labels = json!({"team": "blue"});
            let notes = json!({"example.com/contact": "blue"});
            marks.push(json!({"metadata": {"labels": labels, "annotations": notes}}));
        }
        if self.may_use(Feature::UpstreamBlockers, 0.1) {
            let opt_out = json!({"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"});
            marks.push(json!({"metadata": {"annotations": opt_out}}));
        }
        // A merge would replace the group's own taints. This one is soft, as a core may take a
        // Node for the pattern of its group's next.
        if self.chance(0.25) && group.taints.is_empty() {
            let taint = json!({"key": "example.com/noisy", "effect": "PreferNoSchedule"});
            marks.push(json!({"spec": {"taints": [taint]}}));
        }
        if self.chance(0.12) {
            marks.push(cordon());
        }
        marks
    }
}

/// A patch of this many of a group's Nodes, or of all.
pub(super) fn patch(group: &str, count: Option<u32>, merge: Value) -> Step {
    parse(json!({"group": group, "count": count, "merge": merge}))
}

fn cordon() -> Value {
    json!({"spec": {"unschedulable": true}})
}

fn parse(patch: Value) -> Step {
    Step::Patch(serde_json::from_value(patch).expect("that is a patch"))
}
