//! Fitting a node's removal in with the others.

use std::sync::Arc;

use nodelab_provider_api::InstanceId;
use tokio::time::Instant;

use super::{
    Plan, Situation,
    pools::{self, disruption},
};
use crate::observe::{
    census::{Group, Member, Status},
    cloud::GroupId,
    cluster::{NodeRecord, PodRecord},
    memory::{Progress, is_within},
};

/// Nodes of one group that go in one call: several empty ones, or one with pods.
#[derive(Debug)]
pub(crate) struct Removal {
    pub(crate) group: GroupId,
    pub(crate) nodes: Vec<Doomed>,
    /// False for a dead node of a group at its minimum, which is replaced.
    pub(crate) lowers_target: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Doomed {
    pub(crate) node: Arc<NodeRecord>,
    pub(crate) instance: InstanceId,
    /// Whether its Node is ready.
    pub(crate) is_alive: bool,
    /// Whether its machine is on, so that its pods may need time to stop.
    pub(crate) is_powered: bool,
    /// The uid of each pod that is terminating already, and since when.
    pub(crate) terminating: Vec<(Box<str>, Instant)>,
    /// The pods that were cleared for eviction, each with whether a budget covers it.
    pub(crate) pods: Vec<(Arc<PodRecord>, bool)>,
}

impl Removal {
    pub(crate) fn drains(&self) -> bool {
        self.nodes.iter().any(|doomed| !doomed.pods.is_empty())
    }
}

/// Adds a node to the plan's removals, if there is room for one more.
pub(super) fn start(
    situation: Situation<'_>,
    group: &Group,
    member: &Member,
    node: &Arc<NodeRecord>,
    plan: &mut Plan,
) {
    let Situation {
        cluster,
        census,
        memory,
        settings,
    } = situation;
    let failed_at = situation.of_group(group).shrink_failed_at;
    let is_free = group.is_settled
        && !is_within(
            failed_at,
            settings.shrinking.delay_after_failure,
            census.now,
        )
        && situation
            .of_node(node)
            .is_some_and(|known| !known.is_being_edited);
    if !is_free {
        return;
    }
    let Some(instance) = member.id.clone() else {
        return;
    };

    let guarded = |pod: &Arc<PodRecord>| {
        (
            pod.clone(),
            cluster.budgets_over(&pod.shape).next().is_some(),
        )
    };
    let pods: Vec<_> = cluster
        .workload_on(node.name(), settings)
        .map(guarded)
        .collect();
    let running = || {
        memory
            .removals
            .values()
            .filter(|removal| removal.progress == Progress::Running)
    };
    let nodes = running().count()
        + plan
            .removals
            .iter()
            .map(|removal| removal.nodes.len())
            .sum::<usize>();
    let drains = running().filter(|removal| removal.drains).count()
        + plan
            .removals
            .iter()
            .filter(|removal| removal.drains())
            .count();
    if nodes >= settings.shrinking.max_parallel_removals as usize
        || (!pods.is_empty() && drains >= settings.shrinking.max_parallel_drains as usize)
    {
        return;
    }
    let lowers_target = situation.room_to_shrink(group, plan) > 0;
    let is_over_budget = || {
        disruption::allowance(situation, group, pods.is_empty(), plan) == 0
            && !pools::has_expired(situation, group, node)
    };
    if member.status == Status::Ready && (!lowers_target || is_over_budget()) {
        return;
    }

    let is_batchable = lowers_target && pods.is_empty();
    let doomed = Doomed {
        node: node.clone(),
        instance,
        is_alive: member.status == Status::Ready,
        is_powered: member.status != Status::Stopped,
        terminating: (cluster.pods_on(node.name()).iter())
            .filter(|pod| pod.shape.is_terminating())
            .map(|pod| (pod.uid.clone(), pod.since))
            .collect(),
        pods,
    };
    let batch = plan.removals.iter_mut().find(|removal| {
        is_batchable && removal.group == group.id && removal.lowers_target && !removal.drains()
    });
    match batch {
        Some(batch) => batch.nodes.push(doomed),
        None => plan.removals.push(Removal {
            group: group.id.clone(),
            nodes: vec![doomed],
            lowers_target,
        }),
    }
}
