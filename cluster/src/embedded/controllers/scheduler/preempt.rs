//! Makes room for pods by removing pods of lower priority. Budgets are not consulted.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nodelab_scheduling::{NodeState, PodShape, Prepared};

use super::queue::Queue;
use crate::embedded::failure::Result;
use crate::embedded::json::Json;
use crate::embedded::rules::Deletion;
use crate::embedded::store::{Key, Kind, Store};

struct Plan {
    /// The node without the victims, and with the new pod.
    after: NodeState,
    victims: Vec<PodShape>,
}

impl Plan {
    fn new(node: &NodeState, pod: &PodShape, prepared: &Prepared) -> Option<Self> {
        let lower = |other: &PodShape| other.priority() < pod.priority();
        let (mut candidates, mut kept): (Vec<_>, Vec<_>) =
            node.pods().iter().cloned().partition(lower);
        let with = |pods: &[PodShape]| NodeState::new(node.shape().clone(), pods.iter().cloned());
        if !prepared.admits(&with(&kept)) {
            return None;
        }
        // Spare as many as possible, the most important first.
        candidates.retain(|candidate| !candidate.is_terminating());
        candidates.sort_by_key(|candidate| Reverse(candidate.priority()));
        let mut victims = Vec::new();
        for candidate in candidates {
            kept.push(candidate);
            if !prepared.admits(&with(&kept)) {
                victims.extend(kept.pop());
            }
        }
        kept.push(pod.clone());
        Some(Self {
            after: with(&kept),
            victims,
        })
    }

    /// Pairs the plan with a sort key that measures its harm under its harm, so that a node which
    /// is already being cleared comes first.
    fn ranked(self) -> ((Option<i32>, usize, Arc<str>), Self) {
        (
            (
                self.victims.first().map(PodShape::priority),
                self.victims.len(),
                self.after.shape().name.clone(),
            ),
            self,
        )
    }
}

/// Clears a place for as many of the queue's pods as possible, and gives the nodes involved.
pub(super) fn make_room<'a>(
    store: &mut Store,
    queue: &mut Queue,
    nodes: impl Iterator<Item = &'a NodeState>,
    prepared: &Prepared,
) -> Result<BTreeSet<Arc<str>>> {
    let outranked = |node: &&NodeState| {
        node.pods()
            .iter()
            .any(|other| other.priority() < queue.shape.priority())
    };
    let plans = nodes
        .filter(outranked)
        .filter_map(|node| Plan::new(node, &queue.shape, prepared));
    let mut plans: BTreeMap<_, _> = plans.map(Plan::ranked).collect();
    let mut prepared = prepared.clone();
    let mut nominations = BTreeMap::new();
    let mut pods = queue.pods.values().peekable();
    while let Some(&pod) = pods.peek()
        && let Some(((.., node), plan)) = plans.pop_first()
    {
        // An earlier pod's place may have closed this one's zone.
        if !prepared.admits(&NodeState::new(plan.after.shape().clone(), [])) {
            continue;
        }
        for victim in &plan.victims {
            let message = "default-scheduler: preempting to accommodate a higher priority pod";
            store.disrupt(
                &Key::new(victim.namespace(), victim.name()),
                "PreemptionByScheduler",
                message,
                &Deletion::default(),
            )?;
        }
        prepared.observe_pod(&queue.shape, plan.after.shape());
        plans.extend(Plan::new(&plan.after, &queue.shape, &prepared).map(Plan::ranked));
        nominations.insert(pod.clone(), node);
        pods.next();
    }
    let previous = std::mem::replace(&mut queue.nominations, nominations);
    for key in previous.keys().chain(queue.nominations.keys()) {
        let node = queue.nominations.get(key);
        if node != previous.get(key) && store.get(Kind::POD, key).is_some() {
            store.edit(Kind::POD, key, |pod, _| {
                pod.set("status.nominatedNodeName", node.map(|node| &**node))
            })?;
        }
    }
    Ok(queue.nominations.values().cloned().collect())
}
