//! Getting rid of capacity that never became a working node.

use std::time::Duration;

use nodelab_provider_api::{Instance, InstanceId};

use super::{Plan, Situation, blockers, removal};
use crate::observe::{
    census::{Claim, Group, Member, Status},
    cloud::GroupId,
    memory::is_within,
};

/// Writes to one group about members that have no Node.
#[derive(Debug)]
pub(crate) struct Repair {
    pub(crate) group: GroupId,
    /// How many places without an instance to give up.
    pub(crate) cancel: u32,
    pub(crate) delete: Vec<(InstanceId, Instance)>,
    /// The dead instances to replace, because deleting them would take the group below its minimum.
    pub(crate) replace: Vec<(InstanceId, Instance)>,
}

pub(super) fn plan(situation: Situation<'_>, plan: &mut Plan) {
    for group in situation
        .census
        .groups
        .iter()
        .filter(|group| group.is_settled && group.claim != Claim::Foreign)
    {
        if situation
            .of_group(group)
            .repair_pause
            .cause(situation.census.now)
            .is_none()
        {
            let repair = nodeless(situation, group, situation.room_to_shrink(group, plan));
            plan.repairs.extend(repair);
        }
        dead_nodes(situation, group, plan);
    }
}

fn nodeless(situation: Situation<'_>, group: &Group, mut room: usize) -> Option<Repair> {
    let memory = situation.of_group(group);
    // A failed launch that is replaced fails again at once, for as long as its cause lasts.
    let pace = situation.settings.backoff.initial;
    let may_relaunch = !is_within(memory.relaunched_at, pace, situation.census.now);
    let is_dead = |member: &Member, waited: Duration| match member.status {
        // The cloud is making it again, and a delete that lands late would end it under new pods.
        Status::Failed(_)
            if member
                .id
                .as_ref()
                .is_some_and(|id| memory.joined.contains(id)) =>
        {
            waited >= group.policy.provision_time
        }
        Status::Failed(_) | Status::Overdue => true,
        Status::Stopped if group.claim != Claim::Ours => false,
        Status::Stopped => memory.is_starved || waited >= group.policy.provision_time,
        _ => false,
    };
    let mut dead: Vec<_> = group
        .members
        .iter()
        .filter_map(|member| Some((member, member.nodeless.as_ref()?)))
        .filter(|(member, (_, waited))| is_dead(member, *waited))
        .collect();
    // Places come first, as they cannot be replaced.
    dead.sort_by_key(|(member, _)| member.id.is_some());

    let mut repair = Repair {
        group: group.id.clone(),
        cancel: 0,
        delete: Vec::new(),
        replace: Vec::new(),
    };
    let mut unlisted = group.unlisted.places;
    for (member, (instance, _)) in dead {
        // A place is not empty if the list only lacks the machine of one of the group's Nodes.
        if member.id.is_none() && unlisted > 0 {
            unlisted -= 1;
            continue;
        }
        match (member.id.clone(), room > 0) {
            (None, true) => repair.cancel += 1,
            (Some(id), true) => repair.delete.push((id, Instance::clone(instance))),
            (Some(id), false) if may_relaunch || !matches!(member.status, Status::Failed(_)) => {
                repair.replace.push((id, Instance::clone(instance)));
            }
            (_, false) => {}
        }
        room = room.saturating_sub(1);
    }
    (repair.cancel > 0 || !repair.delete.is_empty() || !repair.replace.is_empty()).then_some(repair)
}

/// Removes Nodes that never became ready, and stopped Nodes whose place pending pods need, without a further
/// wait. A Node with a workload is left to the ordinary rules for unready nodes.
fn dead_nodes(situation: Situation<'_>, group: &Group, plan: &mut Plan) {
    let Situation {
        cluster, settings, ..
    } = situation;
    let is_starved = situation.of_group(group).is_starved;
    let is_dead = |status: &Status| {
        *status == Status::NeverReady || (is_starved && *status == Status::Stopped)
    };
    for (member, node) in group.nodes().filter(|(member, _)| is_dead(&member.status)) {
        if cluster.workload_on(node.name(), settings).next().is_none()
            && !situation.is_being_removed(node)
            && blockers::of_node(situation, group, member, node)
                .next()
                .is_none()
        {
            removal::start(situation, group, member, node, plan);
        }
    }
}
