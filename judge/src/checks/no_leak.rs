//! In the end, every instance has a Node, and the core keeps no node closed.

use std::time::Duration;

use super::in_the_end;
use crate::{
    deed::Deed,
    excuses::Excuses,
    facts::{Facts, names::UNREGISTERED},
};

pub(super) fn check(deed: &Deed, facts: &Facts, _: &mut Excuses) -> Option<String> {
    in_the_end(deed, facts, || leak(facts, facts.terms.provision))
}

/// Returns an instance without a Node, or a mark of the core's, that is at least this old.
pub(super) fn leak(facts: &Facts, age: Duration) -> Option<String> {
    let is_old = |since: Duration| since + age <= facts.now;
    facts.cloud.instances.iter().find_map(|(name, instance)| {
        let group = facts.cloud.groups.get(&instance.group)?;
        if instance.left.is_some() || !facts.is_managed(group) {
            return None;
        }
        let Some(node) = facts.node(name) else {
            let id = &instance.provider_id;
            return is_old(instance.created_at).then(|| format!("{id} has no Node"));
        };
        let unregistered = node.barriers().find(|(mark, _)| mark.key == UNREGISTERED);
        let (since, mark) = (unregistered.map(|(mark, since)| (since, mark)))
            .or_else(|| facts.marks.closing(name))?;
        is_old(since).then(|| format!("{name} still has {mark}"))
    })
}
