//! In the end, no pod is pending that a new node would take.

use nodelab_scheduling::NodeState;

use super::in_the_end;
use crate::{
    deed::Deed,
    excuses::Excuses,
    facts::{Count, Facts, Machines, Model, cached_by_class, names::WORKLOAD},
};

pub(super) fn check(deed: &Deed, facts: &Facts, _: &mut Excuses) -> Option<String> {
    in_the_end(deed, facts, || stranded_pod(facts))
}

/// Returns a pending pod of the scenario that a new node of some group or pool would surely take.
pub(super) fn stranded_pod(facts: &Facts) -> Option<String> {
    let pending = facts.pods.waiting_since(std::time::Duration::MAX);
    let pending = pending.filter(|pod| pod.shape.labels().contains_key(WORKLOAD));
    let pending: Vec<_> = pending.collect();
    if facts.terms.dry_run || pending.is_empty() {
        return None;
    }
    let cluster = facts.snapshot();
    open_launches(facts).into_iter().find_map(|(name, nodes)| {
        let grown = nodes.into_iter().map(|node| {
            let mut grown = cluster.clone();
            let name = node.name().to_owned();
            grown.insert(node);
            (grown, name)
        });
        let grown: Vec<_> = grown.collect();
        let mut is_taken = cached_by_class(|pod| {
            grown
                .iter()
                .all(|(grown, new)| grown.fits(pod, new).is_ok())
        });
        let pod = pending
            .iter()
            .find(|pod| is_taken(&pod.shape))?
            .shape
            .name();
        Some(format!(
            "the pod {pod} is still pending, though a node of {name} would take it"
        ))
    })
}

/// Returns what the core could surely launch now, and each node that the launch may become.
fn open_launches(facts: &Facts) -> Vec<(String, Vec<NodeState>)> {
    let mut open = Vec::new();
    for (name, group) in (facts.cloud.groups.iter()).filter(|(_, it)| facts.is_managed(it)) {
        let Some(rules) = group
            .rules()
            .filter(|it| it.can_launch && group.target < it.max)
        else {
            continue;
        };
        let is_within_limits = |model: &Model| {
            let more = || Some(Machines::of(model, 1));
            let of_pool = facts.pool_limit_passed((name, rules), Count::Most, more());
            of_pool
                .or_else(|| facts.limit_passed(Count::Most, more()))
                .is_none()
        };
        let models = (rules.models.iter())
            .filter(|it| it.is_certain && !it.needs_image && is_within_limits(it));
        if group.is_pool {
            open.extend(models.filter(|it| it.offering.price.is_some()).map(|it| {
                let title = format!("{} in {name}", it.offering.machine);
                (title, vec![facts.at_least(it)])
            }));
        } else {
            // A core cannot choose a group's zone, so the pod must fit in every one.
            let nodes: Vec<_> = models.map(|model| facts.at_least(model)).collect();
            if !nodes.is_empty() {
                open.push((name.clone(), nodes));
            }
        }
    }
    open
}
