//! A NodePool's rules on when its nodes may be removed. None of them restricts a node of a group.

use std::time::Duration;

use crate::{
    decide::{Blocker, Plan, Situation},
    observe::{
        census::{Group, Member, Status},
        cluster::{NodeRecord, Pool},
    },
};

pub(super) fn pool_of<'a>(situation: Situation<'a>, group: &Group) -> Option<&'a Pool> {
    situation
        .cluster
        .pools
        .get(group.pool()?)
        .map(AsRef::as_ref)
}

/// What keeps a node for as long as its pool and its pods stay as they are.
pub(crate) fn blocker(
    situation: Situation<'_>,
    group: &Group,
    member: &Member,
    node: &NodeRecord,
) -> Option<Blocker> {
    let Situation {
        cluster, settings, ..
    } = situation;
    group.origin.as_ref()?;
    let is_ready = member.status == Status::Ready;
    if node.forbids_disruption {
        return Some(Blocker::DoNotDisrupt(None));
    }
    let forbidding = cluster.pods_on(node.name()).iter().find(|pod| {
        pod.forbids_disruption
            && !pod.shape.is_terminating()
            && (is_ready || pod.is_workload(settings))
    });
    if let Some(pod) = forbidding {
        return Some(Blocker::DoNotDisrupt(Some(pod.key.to_string())));
    }
    if !is_ready {
        return None;
    }
    let pool = pool_of(situation, group)?;
    let is_empty = cluster.workload_on(node.name(), settings).next().is_none();
    let rule = match pool {
        _ if pool.problem.is_some() => "cannot be used",
        _ if pool.consolidate_after.is_none() => "has consolidateAfter: Never",
        _ if !is_empty && !pool.consolidates_occupied => "consolidates only empty nodes",
        _ if pool.budget(1, is_empty, situation.census.date) == 0 => {
            "has a disruption budget of no nodes"
        }
        _ => return None,
    };
    Some(Blocker::Pool(rule))
}

/// Whether a ready node's pods changed less than `consolidateAfter` ago. The nodes of a pool that
/// is gone wait as those of a group do.
pub(crate) fn is_settling(situation: Situation<'_>, group: &Group, node: &NodeRecord) -> bool {
    let wait = match pool_of(situation, group) {
        _ if group.origin.is_none() => Duration::ZERO,
        Some(pool) => pool.consolidate_after.unwrap_or_default(),
        None => situation.settings.shrinking.unneeded_time,
    };
    let known = situation.of_node(node);
    known.is_some_and(|known| situation.census.now - known.workload_changed_at < wait)
}

/// Whether a ready node is no candidate yet. A node that is being swapped waits like any other,
/// because its pods may change while its replacement boots.
pub(crate) fn must_wait(
    situation: Situation<'_>,
    group: &Group,
    member: &Member,
    node: &NodeRecord,
) -> bool {
    let swap = situation.memory.pools.swap.as_ref();
    let is_replacement = swap.is_some_and(|swap| swap.replacement == member.id);
    let is_half_removed = situation
        .of_node(node)
        .is_some_and(|known| known.is_half_removed);
    member.status == Status::Ready
        && (is_replacement || (!is_half_removed && is_settling(situation, group, node)))
}

/// The empty nodes of pools that only `consolidateAfter` still keeps.
pub(crate) fn empty_and_settling<'a>(situation: Situation<'a>) -> Vec<&'a NodeRecord> {
    let cluster = situation.cluster;
    let swap = situation.memory.pools.swap.as_ref();
    let mut nodes = Vec::new();
    for group in &situation.census.groups {
        let settling = group.nodes().filter(|(member, node)| {
            member.status == Status::Ready
                && is_settling(situation, group, node)
                && cluster
                    .workload_on(node.name(), situation.settings)
                    .next()
                    .is_none()
                && swap.is_none_or(|swap| swap.replacement != member.id)
                && blocker(situation, group, member, node).is_none()
        });
        nodes.extend(settling.map(|(_, node)| &**node));
    }
    nodes
}

pub(crate) fn is_being_swapped(situation: Situation<'_>, node: &NodeRecord) -> bool {
    let swap = situation.memory.pools.swap.as_ref();
    swap.is_some_and(|swap| swap.old.contains(node.name()))
}

/// How many more ready nodes of a group's pool may begin to go. Nodes that are going or unready
/// use the budget up.
pub(crate) fn allowance(
    situation: Situation<'_>,
    group: &Group,
    is_empty: bool,
    plan: &Plan,
) -> usize {
    let Some(pool) = pool_of(situation, group) else {
        return usize::MAX;
    };
    let mut total = 0;
    let mut disrupted = 0;
    for (member, node) in situation.groups_of(&pool.name).flat_map(Group::nodes) {
        // One whose delete came to nothing is still closed, even if this plan opens it.
        let is_going =
            node.is_ending || situation.is_being_removed(node) || plan.removes(node.name());
        let (counts, is_out) = match member.status {
            Status::Ready => (true, is_going),
            Status::Unready | Status::Stopped => (true, true),
            Status::Leaving => (false, true),
            _ => (false, is_going),
        };
        total += usize::from(counts);
        disrupted += usize::from(is_out);
    }
    pool.budget(total, is_empty, situation.census.date)
        .saturating_sub(disrupted)
}
