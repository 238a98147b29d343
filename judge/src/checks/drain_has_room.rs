//! A drain has somewhere to put its pods.

use std::{collections::BTreeSet, time::Duration};

use nodelab_scheduling::Resources;

use super::{Checker, displaced, is_removed_by_choice};
use crate::{
    deed::Deed,
    excuses::{Excuses, View},
    facts::{Facts, Pod, cached_by_class, fits_any},
};

#[derive(Default)]
pub(super) struct DrainHasRoom {
    /// Each drain is judged at its first eviction. This holds each judged node and when it was closed.
    judged: BTreeSet<(String, Duration)>,
}

impl Checker for DrainHasRoom {
    fn check(&mut self, deed: &Deed, facts: &Facts, excuses: &mut Excuses) -> Option<String> {
        let Deed::Removal(removal) = deed else {
            return None;
        };
        let (_, node) = displaced(removal, facts)?;
        let closed_at = facts.marks.closed_at(node)?;
        if !self.judged.insert((node.into(), closed_at)) || !is_removed_by_choice(facts, node) {
            return None;
        }
        let pods = facts.pods.ever_on(node).map(|(_, pod)| pod).filter(|pod| {
            let is_drained = pod.is_removed_by_core && pod.told_at >= Some(closed_at);
            pod.is_workload && (pod.done_at.is_none() || is_drained)
        });
        let pods: Vec<_> = pods.collect();
        let why =
            excuses.in_every_view(facts, closed_at, |view| no_room(node, &pods, facts, view))?;
        (!excuses.cover_late_node(facts, node, closed_at))
            .then(|| format!("the core began to drain {node}, though {why}"))
    }
}

/// Returns why the pods cannot fit elsewhere. It reports only a shortage that no packing could avoid.
fn no_room(node: &str, pods: &[&Pod], facts: &Facts, view: &View) -> Option<String> {
    // A pod that came later was no part of the decision.
    let pods = || pods.iter().filter(|pod| pod.bound_at < Some(view.since));
    let room = facts.room_beside(node, view.since, facts.now);
    let mut fits = cached_by_class(|pod| fits_any(pod, &room));
    if let Some(pod) = pods().find(|pod| !fits(&pod.loose)) {
        return Some(format!("the pod {} fits on no other node", pod.title()));
    }
    let mut needed = Resources::default();
    let mut free = Resources::default();
    for pod in pods() {
        needed += pod.shape.requests();
    }
    let prepared: Vec<_> = pods().map(|pod| room.prepare(&pod.loose)).collect();
    for node in room.nodes() {
        if prepared.iter().any(|pod| pod.admits(node)) {
            let mut left = node.free();
            left.raise_to(&Resources::default());
            free += &left;
        }
    }
    let (resource, _) = (needed.iter()).find(|(resource, amount)| *amount > free.get(resource))?;
    Some(format!(
        "its pods need more {resource} than the other nodes have free"
    ))
}
