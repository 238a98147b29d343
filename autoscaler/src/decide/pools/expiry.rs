//! Ending nodes that have outlived their pool's `expireAfter`.
//!
//! As in Karpenter, this waits neither for the pool's budgets nor for room elsewhere. The pods'
//! own budgets and annotations still hold.

use k8s_openapi::jiff::Timestamp;

use super::disruption::pool_of;
use crate::{
    decide::{Blocker, Plan, Situation, blockers, removal},
    observe::{
        census::{Group, Status},
        cluster::NodeRecord,
    },
};

pub(crate) fn expiry_of(
    situation: Situation<'_>,
    group: &Group,
    node: &NodeRecord,
) -> Option<Timestamp> {
    let pool = pool_of(situation, group).filter(|pool| pool.problem.is_none())?;
    node.created?.checked_add(pool.expire_after?).ok()
}

pub(crate) fn has_expired(situation: Situation<'_>, group: &Group, node: &NodeRecord) -> bool {
    expiry_of(situation, group, node).is_some_and(|date| date <= situation.census.date)
}

pub(crate) fn plan(situation: Situation<'_>, plan: &mut Plan) {
    let only_stops_consolidation = |blocker: Blocker| {
        matches!(
            blocker,
            Blocker::Pool(_)
                | Blocker::Utilized { .. }
                | Blocker::DrainsInVain(_)
                | Blocker::DoNotDisrupt(None)
        )
    };
    for group in &situation.census.groups {
        for (member, node) in group.nodes() {
            let mut pods = situation.cluster.pods_on(node.name()).iter();
            if member.status == Status::Ready
                && has_expired(situation, group, node)
                && !situation.is_being_removed(node)
                && !pods.any(|pod| pod.forbids_disruption)
                && blockers::of_node(situation, group, member, node).all(only_stops_consolidation)
            {
                removal::start(situation, group, member, node, plan);
            }
        }
    }
}
