//! The core keeps to disruption budgets, and removes no protected pod or node.

use std::time::Duration;

use super::{displaced, is_removed_by_choice};
use crate::{
    Excuse,
    deed::{Deed, Ending, How, Removal},
    excuses::{Excuses, View},
    facts::{Facts, Pod},
    node_pool::Reason,
    stream::Phase,
};

pub(super) fn check(deed: &Deed, facts: &Facts, excuses: &mut Excuses) -> Option<String> {
    let (node, at) = match deed {
        Deed::Removal(removal) => return protected_pod(removal, facts),
        Deed::Closing(node) => (node, facts.now),
        Deed::Ending(ending) if ending.was_running => {
            let protected = protected_node(ending, facts, excuses);
            if protected.is_some() || ending.closed_at.is_some() {
                return protected;
            }
            (&ending.node, ending.asked_at)
        }
        _ => return None,
    };
    excuses.in_every_view(facts, at, |view| over_pool_budget(node, facts, view))
}

fn protected_pod(removal: &Removal, facts: &Facts) -> Option<String> {
    let (pod, node) = displaced(removal, facts)?;
    let deed = format!("the core {} the pod {}", removal.how.as_str(), pod.title());
    if let Some(protection) = pod.protection {
        return Some(format!("{deed}, which {protection}"));
    }
    if facts.node(node).is_some_and(|it| it.protected_at.is_some()) {
        return Some(format!(
            "{deed} of {node}, which is annotated against removal"
        ));
    }
    // The API server holds an eviction to the budgets.
    if removal.how == How::Evicted || !pod.is_ready {
        return None;
    }
    let short = facts.budgets.values().find(|budget| {
        let covers = |pod: &Pod| {
            pod.shape.namespace() == budget.namespace && budget.selector.matches(pod.shape.labels())
        };
        let healthy = facts.pods.staying().filter(|it| it.is_ready && covers(it));
        covers(pod) && healthy.count() < budget.desired_healthy
    })?;
    Some(format!("{deed} past the disruption budget {}", short.name))
}

fn protected_node(ending: &Ending, facts: &Facts, excuses: &mut Excuses) -> Option<String> {
    let node = &ending.node;
    let was_protected = facts.node(node)?.protected_at? <= ending.asked_at;
    (was_protected && !excuses.grant(Excuse::WriteRace, ending.is_raced))
        .then(|| format!("the core ended {node}, which is annotated against removal"))
}

/// A healthy node of a pool draws on the pool's budgets from when the core begins to remove it.
/// The core's reason is not known, so the most generous one counts.
fn over_pool_budget(node: &str, facts: &Facts, view: &View) -> Option<String> {
    let (instance, group) = facts.cloud.behind(node)?;
    group.rules()?.pool.as_ref()?;
    let id = &instance.group;
    let members = || facts.cloud.members(id);
    let disrupted = members().filter(|(name, it)| {
        let is_closed = it.phase == Phase::Running && facts.marks.closed_at(name).is_some();
        (*name == node || is_closed)
            && (it.phase != Phase::Terminating || it.ended.is_some())
            && it.usable_at.is_some_and(|at| at <= view.since)
            && !it.has_lapsed
            && !facts.is_forced_out(it, group)
    });
    let disrupted: Vec<_> = disrupted.map(|(name, _)| name.as_str()).collect();
    let was_there = |left: Option<(Duration, _)>| left.is_some_and(|(at, _)| at >= view.since);
    let size = members().filter(|(_, it)| it.phase != Phase::Terminated || was_there(it.left));
    let size = size.count();
    let may_have_drifted = !is_removed_by_choice(facts, node);
    let drifted = may_have_drifted.then_some(Reason::Drifted);
    let reasons = [Some(Reason::Empty), Some(Reason::Underutilized), drifted];
    let allowed = group.rules_since(view.since).flat_map(|rules| {
        reasons
            .into_iter()
            .flatten()
            .map(move |reason| match &rules.pool {
                Some(pool) if rules.can_end => pool.disruption.allows(reason, size),
                _ => size,
            })
    });
    let allowed = allowed.max()?;
    let count = disrupted.len();
    (count > allowed && disrupted.contains(&node)).then(|| {
        format!(
            "the core began to remove {node}, which makes {count} of {id} at once against a budget of {allowed}"
        )
    })
}
