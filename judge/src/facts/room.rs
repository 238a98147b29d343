//! Where pods fit.

use std::{collections::HashMap, time::Duration};

use nodelab_scheduling::{NodeShape, NodeState, PodShape, Snapshot};

use super::{Facts, Node, marks::Mark};

/// Whether a pod fits one of these nodes.
pub(crate) fn fits_any(pod: &PodShape, nodes: &Snapshot) -> bool {
    let prepared = nodes.prepare(pod);
    nodes.nodes().any(|node| prepared.admits(node))
}

/// Remembers a test's answers for unbound pods, most of which are replicas of a few.
pub(crate) fn cached_by_class<'a>(
    test: impl Fn(&PodShape) -> bool,
) -> impl FnMut(&'a PodShape) -> bool {
    let mut known = HashMap::new();
    // Replicas mostly come one after another, and comparing is cheaper than hashing.
    let mut last = None;
    move |pod| match last {
        Some((class, answer)) if class == pod.class() => answer,
        _ => {
            let answer = *known.entry(pod.class()).or_insert_with(|| test(pod));
            last = Some((pod.class(), answer));
            answer
        }
    }
}

/// Empty nodes of these shapes, called `model-0` and so on.
pub(crate) fn snapshot_of(nodes: impl IntoIterator<Item = NodeShape>) -> Snapshot {
    let mut snapshot = Snapshot::new();
    for (index, node) in nodes.into_iter().enumerate() {
        snapshot.add_node(node.named(&format!("model-{index}")));
    }
    snapshot
}

impl Facts {
    fn empty_snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::new();
        *snapshot.volumes_mut() = self.volumes.clone();
        snapshot
    }

    /// The cluster as it is.
    pub(crate) fn snapshot(&self) -> Snapshot {
        let mut snapshot = self.empty_snapshot();
        for (name, node) in self.live_nodes() {
            let pods = (self.pods.ever_on(name)).filter(|(_, pod)| pod.done_at.is_none());
            let pods = pods.map(|(_, pod)| pod.shape.clone());
            snapshot.insert(NodeState::new(node.shape.clone(), pods));
        }
        snapshot
    }

    /// The most room that a core could have seen beside one node between two times. It has every
    /// node that has been open since, and only the pods that were there all the while.
    pub(crate) fn room_beside(&self, left_out: &str, from: Duration, until: Duration) -> Snapshot {
        let mut snapshot = self.empty_snapshot();
        for (name, node) in self.nodes.iter().filter(|(name, _)| *name != left_out) {
            if node.ready_until.is_some_and(|at| at >= from) {
                let pods = self.pods.ever_on(name).map(|(_, pod)| pod);
                let pods = pods
                    .filter(|pod| (pod.is_workload || pod.is_fixture) && pod.stayed(from, until));
                let pods = pods.map(|pod| pod.shape.clone());
                snapshot.insert(NodeState::new(self.as_open_as_at(node, from), pods));
            }
        }
        snapshot
    }

    /// A node without what has kept pods off it only since then, or only while it was starting.
    fn as_open_as_at(&self, node: &Node, then: Duration) -> NodeShape {
        let instance = self.cloud.behind(&node.shape.name);
        let was_there = |mark: &Mark| match instance {
            Some((instance, group)) if instance.usable_at.is_none() => {
                group.rules().is_some_and(|it| it.has_taint(&mark.key))
            }
            _ if node.marks.get(mark).is_some_and(|since| *since <= then) => true,
            other => other.is_some_and(|(_, it)| it.rules.iter().any(|r| r.has_taint(&mark.key))),
        };
        let mut shape = node.shape.clone();
        shape.taints.retain(|it| was_there(&Mark::of_taint(it)));
        shape.unschedulable &= was_there(&Mark::cordon());
        shape
    }
}
