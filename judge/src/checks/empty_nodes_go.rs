//! In the end, empty nodes are gone.

use std::time::Duration;

use super::in_the_end;
use crate::{
    deed::Deed,
    excuses::Excuses,
    facts::{Facts, Group, Instance},
    node_pool::Reason,
    stream::Phase,
};

pub(super) fn check(deed: &Deed, facts: &Facts, _: &mut Excuses) -> Option<String> {
    let terms = &facts.terms;
    let age = terms.unneeded * 2 + terms.slack + terms.longest_wait;
    in_the_end(deed, facts, || leftover(facts, age))
}

/// Returns a node that has been empty for at least this long, and that any core would remove.
pub(super) fn leftover(facts: &Facts, age: Duration) -> Option<String> {
    // A core may stop removing nodes while others are unready.
    let is_unwell = facts.live_nodes().any(|(_, node)| !node.is_ready());
    if facts.terms.may_keep_empty_nodes || facts.terms.dry_run || is_unwell {
        return None;
    }
    let groups = facts.cloud.groups.iter();
    let mut groups = groups.filter(|(_, group)| can_shrink(facts, group));
    groups.find_map(|(name, _)| {
        let empty = facts.cloud.members(name).filter_map(|(node, instance)| {
            let time = facts
                .now
                .saturating_sub(empty_since(facts, node, instance)?);
            (time >= age).then_some((node, time))
        });
        let (node, time) = { empty }.nth(facts.terms.surge as usize)?;
        Some(format!(
            "{node} has been empty for {}",
            facts.terms.show(time)
        ))
    })
}

fn can_shrink(facts: &Facts, group: &Group) -> bool {
    group.rules().is_some_and(|rules| {
        let is_allowed = rules.pool.as_ref().is_none_or(|pool| {
            let disruption = &pool.disruption;
            disruption.wait() <= facts.terms.unneeded
                && disruption.surely_allows(Reason::Empty, group.target as usize)
        });
        facts.is_managed(group) && rules.can_end && group.target > rules.min && is_allowed
    })
}

/// Returns since when a node has been empty. Cores differ over expendable pods and over a node that someone
/// else has closed, so such a node does not count as empty.
fn empty_since(facts: &Facts, name: &str, instance: &Instance) -> Option<Duration> {
    facts.node(name).filter(|it| it.protected_at.is_none())?;
    let is_closed_by_core = facts.marks.closed_at(name).is_some();
    if instance.phase != Phase::Running || !(is_closed_by_core || facts.is_open(name)) {
        return None;
    }
    let mut since = instance.usable_at?;
    for (_, pod) in facts.pods.ever_on(name) {
        if !pod.is_fixture || (pod.is_daemon && pod.protection.is_some()) {
            since = since.max(pod.gone_at?);
        }
    }
    Some(since)
}
