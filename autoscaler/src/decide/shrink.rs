//! Which nodes are unneeded, and which of those go now.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use nodelab_scheduling::Snapshot;

use super::{
    Blocker, Plan, Situation, blockers,
    limits::Totals,
    pack::{self, Packer},
    pools::disruption,
    removal,
};
use crate::names;
use crate::observe::{
    census::{Group, Member, Status},
    cloud::GroupId,
    cluster::{NodeRecord, PodRecord, Stage},
    memory::{GroupMemory, is_within},
};

struct Candidate<'a> {
    /// The group's place in the census.
    index: usize,
    group: &'a Group,
    member: &'a Member,
    node: &'a Arc<NodeRecord>,
    is_empty: bool,
}

/// How many ready nodes a group has beyond its minimum. Dead and starting ones do not stand in
/// for them, whatever the target says.
fn spare_nodes(situation: Situation<'_>, group: &Group) -> usize {
    let ready = group.nodes().filter(|(member, node)| {
        member.status == Status::Ready && !situation.is_being_removed(node)
    });
    ready
        .count()
        .min(group.target as usize)
        .saturating_sub(group.bounds.min as usize)
}

pub(super) fn plan(situation: Situation<'_>, plan: &mut Plan) {
    let Situation {
        cluster,
        census,
        settings,
        ..
    } = situation;
    let mut spare: Vec<_> = census
        .groups
        .iter()
        .map(|group| spare_nodes(situation, group))
        .collect();
    let candidates = candidates(situation, &spare, plan);
    if candidates.is_empty() {
        return;
    }
    let mut future = future_cluster(situation);
    // Moving pods onto an empty node that is about to go would evict them and save nothing.
    for node in disruption::empty_and_settling(situation) {
        drop(vacate(situation, &mut future, node));
    }
    let mut totals = Totals::new(situation);
    let failures_allowed = match settings.shrinking.non_empty_candidates {
        0 => usize::MAX,
        count => count as usize,
    };
    let mut drains_left = failures_allowed.max(cluster.nodes.len() / 10);

    for candidate in candidates {
        let Candidate {
            index,
            group,
            member,
            node,
            is_empty,
        } = candidate;
        let is_ready = member.status == Status::Ready;
        if is_ready && (spare[index] == 0 || totals.needs(&node.shape).is_some()) {
            continue;
        }
        let cramped = situation.of_node(node).and_then(|known| known.cramped);
        let (checked, version) = cramped.unzip();
        if version == Some(cluster.version)
            && is_within(checked, settings.shrinking.recheck_after, census.now)
        {
            continue;
        }
        if !is_empty && (drains_left == 0 || plan.cramped.len() >= failures_allowed) {
            plan.is_partial = true;
            continue;
        }
        // The pods of a machine that is off have nothing to lose.
        if member.status != Status::Stopped && vacate(situation, &mut future, node).is_err() {
            plan.cramped.push(node.name().clone());
            continue;
        }
        drains_left -= usize::from(!is_empty);
        if is_ready {
            spare[index] -= 1;
            totals.remove(&node.shape);
        }
        plan.unneeded.push((group.id.clone(), node.name().clone()));
        if is_due(situation, &candidate, plan) {
            removal::start(situation, group, member, node, plan);
        }
    }
}

/// The nodes that nothing blocks, in an order that changes little from loop to loop, since a node
/// that drops out starts its wait again.
fn candidates<'a>(situation: Situation<'a>, spare: &[usize], plan: &Plan) -> Vec<Candidate<'a>> {
    let Situation {
        cluster,
        census,
        settings,
        ..
    } = situation;
    let mut candidates = Vec::new();
    for (index, group) in census.groups.iter().enumerate() {
        for (member, node) in group.nodes() {
            if (member.status != Status::Ready || spare[index] > 0)
                && !disruption::must_wait(situation, group, member, node)
                && blockers::of_node(situation, group, member, node)
                    .next()
                    .is_none()
                && !situation.is_being_removed(node)
                && !plan.removes(node.name())
            {
                let is_empty = cluster.workload_on(node.name(), settings).next().is_none();
                candidates.push(Candidate {
                    index,
                    group,
                    member,
                    node,
                    is_empty,
                });
            }
        }
    }
    candidates.sort_by_cached_key(
        |Candidate {
             group,
             member,
             node,
             is_empty,
             ..
         }| {
            let known = situation.of_node(node);
            let (_, load, _) = blockers::utilization(situation, group, node);
            (
                (member.status == Status::Ready, !is_empty),
                !known.is_some_and(|known| known.is_half_removed),
                !disruption::is_being_swapped(situation, node),
                Reverse(known.and_then(|known| known.unneeded_since).map(Reverse)),
                known
                    .and_then(|known| known.cramped)
                    .map(|(checked, _)| checked),
                (load * 1000.0) as u64,
                Reverse(node.created),
            )
        },
    );
    candidates
}

/// The cluster once the removals under way have ended, and their pods and all other waiting ones
/// have found what room there is.
pub(super) fn future_cluster(situation: Situation<'_>) -> Snapshot {
    let Situation {
        cluster,
        memory,
        settings,
        ..
    } = situation;
    let mut future = situation.dependable_cluster();
    let waiting = cluster
        .waiting
        .values()
        .filter(|pod| pod.is_workload(settings) && !matches!(pod.stage, Stage::Nominated(_)));
    let displaced = memory
        .removals
        .keys()
        .flat_map(|node| cluster.workload_on(node, settings));
    let mut batches = pack::batches(waiting.chain(displaced).map(|pod| &pod.shape));
    // The scheduler too prefers nodes without the candidate taint.
    let is_staying = |name: &str| {
        memory
            .nodes
            .get(name)
            .is_none_or(|known| known.unneeded_since.is_none())
    };
    Packer::anywhere()
        .only(&is_staying)
        .pack(&mut future, &mut batches);
    Packer::anywhere().pack(&mut future, &mut batches);
    future
}

/// Takes a node out of `future` and moves its pods, or leaves all as it was.
fn vacate(
    situation: Situation<'_>,
    future: &mut Snapshot,
    node: &NodeRecord,
) -> Result<(), Blocker> {
    let Some(state) = future.remove_node(node.name()) else {
        return Ok(());
    };
    let own = situation
        .cluster
        .workload_on(node.name(), situation.settings)
        .map(|pod| &pod.shape);
    let simulated = state.pods().iter().filter(|pod| pod.node_name().is_none());
    let mut batches = pack::batches(own.chain(simulated));
    // A pool could launch in the node's zone again, so pods that spread still count that zone.
    let mut remade = Vec::new();
    if situation.census.menu.is_some() && node.shape.label(names::POOL_LABEL).is_some() {
        remade.push(&node.shape);
    }
    let moved = Packer::anywhere()
        .expecting(&remade)
        .pack(future, &mut batches)
        .placed;
    let Some(stranded) = batches.iter().flatten().next() else {
        return Ok(());
    };
    for (pod, to) in moved {
        future.remove_pod(pod.namespace(), pod.name(), &to);
    }
    future.insert(state);
    Err(Blocker::NoRoom(pack::key(stranded).to_string()))
}

fn is_due(situation: Situation<'_>, candidate: &Candidate<'_>, plan: &Plan) -> bool {
    let Situation {
        cluster,
        census,
        memory,
        settings,
    } = situation;
    let Candidate {
        group,
        member,
        node,
        is_empty,
        ..
    } = candidate;
    let Some(known) = situation.of_node(node) else {
        return false;
    };
    let waited = known
        .unneeded_since
        .map_or(Duration::ZERO, |since| census.now - since);
    if member.status != Status::Ready {
        let is_in_the_way =
            member.status == Status::Stopped && situation.of_group(group).is_starved;
        return is_in_the_way || waited >= group.policy.unready_time;
    }
    // The last leader's delete may still land, so the node must not be opened to pods again.
    if known.is_half_removed && *is_empty && cluster.waiting.is_empty() {
        return true;
    }
    let is_relevant = |id: &GroupId| !settings.shrinking.delays_are_per_group || *id == group.id;
    let is_cooling = |(id, other): (&GroupId, &GroupMemory)| {
        is_relevant(id)
            && (is_within(
                other.grown_at,
                settings.shrinking.delay_after_add,
                census.now,
            ) || is_within(
                other.shrunk_at,
                settings.shrinking.delay_after_delete,
                census.now,
            ))
    };
    let is_finishing =
        |pod: &Arc<PodRecord>| pod.is_workload(settings) && pod.is_stopping(settings, census.now);
    waited >= group.policy.unneeded_time
        && !memory.groups.iter().any(is_cooling)
        && !plan
            .increases
            .iter()
            .any(|increase| is_relevant(&increase.group))
        && !cluster.pods_on(node.name()).iter().any(is_finishing)
}

/// Everything that keeps one node, if no other went. `None` if there is no such node.
pub(crate) fn obstacles_to_removal(situation: Situation<'_>, name: &str) -> Option<Vec<Blocker>> {
    let Situation {
        cluster,
        census,
        settings,
        ..
    } = situation;
    let wanted = cluster.nodes.get(name)?;
    let found = census.groups.iter().find_map(|group| {
        group
            .nodes()
            .find(|(_, node)| node.name() == wanted.name())
            .map(|(member, _)| (group, member))
    });
    let Some((group, member)) = found else {
        return Some(vec![Blocker::NotManaged]);
    };
    let is_ready = member.status == Status::Ready;
    let mut found = Vec::new();
    if !settings.shrinking.enabled {
        found.push(Blocker::Disabled("--scale-down-enabled"));
    }
    if !census.is_healthy(&settings.unready) {
        found.push(Blocker::ClusterUnhealthy);
    }
    if is_ready && spare_nodes(situation, group) == 0 {
        found.push(Blocker::AtMinimum(group.bounds.min));
    }
    if is_ready && let Some(flag) = Totals::new(situation).needs(&wanted.shape) {
        found.push(Blocker::Limit(flag));
    }
    found.extend(blockers::of_node(situation, group, member, wanted));
    if member.status != Status::Stopped
        && let Err(no_room) = vacate(situation, &mut future_cluster(situation), wanted)
    {
        found.push(no_room);
    }
    Some(found)
}
