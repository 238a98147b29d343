//! Pending pods of one class, and the nodes that may take them, best first.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use nodelab_scheduling::{Effect, NodeState, PodShape, Scoring, Snapshot};

use crate::embedded::store::Key;

/// When each node last changed in a way that could let a pod in, on a counter of such changes.
#[derive(Default)]
pub(super) struct Improvements {
    now: u64,
    /// The last time that something changed for every node.
    all: u64,
    /// The last time that a pod left, which can open its whole zone to a pod that avoids it.
    departure: u64,
    nodes: BTreeMap<u64, Arc<str>>,
    times: HashMap<Arc<str>, u64>,
}

impl Improvements {
    pub(super) fn record(&mut self, node: &Arc<str>) {
        self.forget(node);
        self.now += 1;
        self.nodes.insert(self.now, node.clone());
        self.times.insert(node.clone(), self.now);
    }

    pub(super) fn record_all(&mut self) {
        self.now += 1;
        self.all = self.now;
    }

    pub(super) fn record_departure(&mut self) {
        self.now += 1;
        self.departure = self.now;
    }

    pub(super) fn forget(&mut self, node: &str) {
        if let Some(time) = self.times.remove(node) {
            self.nodes.remove(&time);
        }
    }
}

/// A node's cost, where lower is better: the PreferNoSchedule taints that the pod does not
/// tolerate, then how full the node would be.
type Cost = (usize, i128);

pub(super) struct Queue {
    pub shape: PodShape,
    preempts: bool,
    /// The pending pods, oldest first.
    pub pods: BTreeMap<u64, Key>,
    /// The pods that have not been marked unschedulable.
    pub unexplained: BTreeSet<u64>,
    /// The node that each pod was last told is being cleared for it.
    pub nominations: BTreeMap<Key, Arc<str>>,
    pinned: Option<Arc<str>>,
    /// Costs here may be too low, as nodes fill; the best is checked before it is used.
    ranking: BTreeSet<(Cost, Arc<str>)>,
    /// The ranking takes in the improvements up to this one.
    seen: Option<u64>,
}

impl Queue {
    pub(super) fn new(shape: PodShape, pinned: Option<Arc<str>>, preempts: bool) -> Self {
        Self {
            shape,
            preempts,
            pods: BTreeMap::new(),
            unexplained: BTreeSet::new(),
            nominations: BTreeMap::new(),
            pinned,
            ranking: BTreeSet::new(),
            seen: None,
        }
    }

    pub(super) fn may_preempt(&self, lowest_placed_priority: Option<i32>) -> bool {
        self.preempts && lowest_placed_priority.is_some_and(|lowest| lowest < self.shape.priority())
    }

    /// The nodes that are worth trying at all.
    pub(super) fn nodes<'a>(
        &self,
        cluster: &'a Snapshot,
    ) -> Box<dyn Iterator<Item = &'a NodeState> + 'a> {
        match &self.pinned {
            Some(name) => Box::new(cluster.node(name).into_iter()),
            None => Box::new(cluster.nodes()),
        }
    }

    pub(super) fn best_node(
        &mut self,
        cluster: &Snapshot,
        improvements: &Improvements,
        admits: impl Fn(&NodeState) -> bool,
    ) -> Option<Arc<str>> {
        // The placement of other pods can open a node that has not itself changed.
        let depends_on_other_pods = self.shape.depends_on_other_pods();
        let stale_before = improvements.all.max(if self.shape.has_anti_affinity() {
            improvements.departure
        } else {
            0
        });
        let crowded = self.ranking.len() > 2 * cluster.nodes().len();
        let seen = self.seen.replace(improvements.now);
        if let Some(seen) =
            seen.filter(|seen| *seen >= stale_before && self.pinned.is_none() && !crowded)
        {
            let improved = improvements
                .nodes
                .range(seen + 1..)
                .filter_map(|(_, name)| cluster.node(name));
            self.rank(improved.filter(|node| admits(node)));
            let best = self.first_that(cluster, &admits);
            if best.is_some() || !depends_on_other_pods {
                return best;
            }
        }
        self.ranking.clear();
        self.rank(self.nodes(cluster).filter(|node| admits(node)));
        self.first_that(cluster, &admits)
    }

    /// Returns the node with the best score. In a tie the real scheduler takes any node, and this
    /// one takes the emptiest.
    pub(super) fn best_scoring<'a>(
        &self,
        cluster: &'a Snapshot,
        scoring: &Scoring,
        admits: impl Fn(&NodeState) -> bool,
    ) -> Option<&'a NodeState> {
        let nodes: Vec<_> = self.nodes(cluster).filter(|node| admits(node)).collect();
        let scores = scoring.scores(&nodes);
        let top = *scores.iter().max()?;
        let best = nodes
            .into_iter()
            .zip(scores)
            .filter(|(_, score)| *score == top);
        best.map(|(node, _)| node)
            .min_by_key(|node| self.cost(node))
    }

    fn rank<'a>(&mut self, nodes: impl Iterator<Item = &'a NodeState>) {
        for node in nodes {
            self.ranking
                .insert((self.cost(node), node.shape().name.clone()));
        }
    }

    fn first_that(
        &mut self,
        cluster: &Snapshot,
        admits: impl Fn(&NodeState) -> bool,
    ) -> Option<Arc<str>> {
        loop {
            let (ranked_at, name) = self.ranking.pop_first()?;
            if let Some(node) = cluster.node(&name).filter(|node| admits(node)) {
                let cost = self.cost(node);
                self.ranking.insert((cost, name.clone()));
                if cost <= ranked_at {
                    return Some(name);
                }
            }
        }
    }

    fn cost(&self, node: &NodeState) -> Cost {
        let taints = node.shape().taints.iter();
        let untolerated = taints.filter(|taint| {
            taint.effect == Effect::PreferNoSchedule && !self.shape.tolerates(taint)
        });
        // A pod that requests nothing still counts for something, as in the real scheduler.
        let fullness = |resource, least_per_pod: i128| {
            let used = i128::from(node.requested().get(resource))
                + i128::from(self.shape.requests().get(resource));
            let used = used.max(least_per_pod * (node.pods().len() as i128 + 1));
            used * 10_000 / i128::from(node.shape().allocatable.get(resource).max(1))
        };
        (
            untolerated.count(),
            fullness("cpu", 100) + fullness("memory", 200 << 20),
        )
    }
}
