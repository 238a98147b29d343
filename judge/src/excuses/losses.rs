//! The races in which no core can keep a pod alive.

use std::time::Duration;

use nodelab_objects::taints::UNSCHEDULABLE;
use nodelab_scheduling::{Effect, Taint};

use super::{Excuse, Excuses};
use crate::{
    deed::Ending,
    facts::{Facts, Pod},
};

impl Excuses {
    pub(crate) fn cover_loss(&mut self, facts: &Facts, ending: &Ending, pod: &Pod) -> bool {
        self.grant(Excuse::WriteRace, ending.is_raced)
            || self.cover_late_node(facts, &ending.node, ending.asked_at)
            || self.grant(Excuse::ToleratingPod, slipped_in(facts, ending, pod))
    }

    /// Whether [`Excuse::LateNode`] covers a removal that the core began `at` this time.
    pub(crate) fn cover_late_node(&mut self, facts: &Facts, node: &str, at: Duration) -> bool {
        self.grant(Excuse::LateNode, is_late(facts, node, at))
    }
}

fn is_late(facts: &Facts, node: &str, began_at: Duration) -> bool {
    facts.cloud.behind(node).is_some_and(|(instance, group)| {
        let overdue_at = instance.asked_at + facts.terms.provision.mul_f64(0.9);
        let had_to_go = overdue_at <= began_at
            || instance.is_retry
            || group.failed_at >= Some(instance.asked_at);
        let is_new = |at| at + facts.terms.scan > began_at;
        had_to_go && !instance.original && instance.registered_at.is_none_or(is_new)
    })
}

fn slipped_in(facts: &Facts, ending: &Ending, pod: &Pod) -> bool {
    let (Some(node), Some(bound_at)) = (facts.nodes.get(&ending.node), pod.bound_at) else {
        return false;
    };
    let cordon = node.shape.unschedulable.then(|| Taint {
        key: UNSCHEDULABLE.into(),
        value: String::new(),
        effect: Effect::NoSchedule,
    });
    let taints = node.shape.taints.iter().chain(&cordon);
    let mut taints = taints.filter(|taint| taint.effect != Effect::PreferNoSchedule);
    ending.closed_at.is_some_and(|at| at <= bound_at)
        && bound_at + facts.terms.scan > ending.asked_at
        && taints.all(|taint| pod.shape.tolerates(taint))
}
