//! The node that a group would add.

use std::sync::Arc;

use nodelab_objects::{labels, taints};
use nodelab_provider_api::NodeInfo;
use nodelab_scheduling::{Effect, NodeShape, NodeState, PodShape, Resources, Taint, runs_on};

use crate::{
    names,
    observe::{
        cluster::{NodeRecord, Owner, Store},
        variety::Variety,
    },
    settings::Taints,
};

const NAME: &str = "~template";

/// A nameless node once it has started, with its static pods.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Blueprint {
    pub(crate) shape: NodeShape,
    pub(crate) static_pods: Vec<PodShape>,
    /// `None` if the group makes one kind of node.
    pub(crate) variety: Option<Arc<Variety>>,
}

impl Blueprint {
    pub(crate) fn advertised(template: &NodeInfo, taints: &Taints) -> Self {
        let static_pods = template
            .static_pods
            .iter()
            .map(|pod| PodShape::from_pod(pod).unbound());
        Self {
            shape: nameless(&NodeShape::from_node(&template.node), taints),
            static_pods: static_pods.collect(),
            variety: Variety::of(&template.kinds).map(Arc::new),
        }
    }

    pub(crate) fn observed(node: &NodeRecord, cluster: &Store, taints: &Taints) -> Self {
        let mirrors = cluster
            .pods_on(node.name())
            .iter()
            .filter(|pod| pod.owner == Owner::Kubelet);
        Self {
            shape: nameless(&node.shape, taints),
            static_pods: mirrors.map(|pod| pod.shape.unbound()).collect(),
            variety: None,
        }
    }

    /// The node with every pod that it would run before any workload.
    pub(crate) fn build(&self, cluster: &Store) -> NodeState {
        with_daemons(self.shape.named(NAME), self.static_pods.clone(), cluster)
    }

    /// With the name that [`build`](Self::build) would give it, for one that is built often.
    pub(crate) fn named(mut self) -> Self {
        self.shape = self.shape.named(NAME);
        self
    }

    /// Whether some pod could fit `other` and not this.
    pub(crate) fn falls_short_of(&self, other: &Self) -> bool {
        let mine = &self.shape;
        let theirs = &other.shape;
        theirs
            .labels
            .iter()
            .any(|(key, value)| mine.label(key) != Some(value))
            || mine
                .taints
                .iter()
                .any(|taint| !theirs.taints.contains(taint))
            || theirs
                .allocatable
                .iter()
                .any(|(name, amount)| mine.allocatable.get(name) < amount)
    }
}

/// Another node like `template`.
pub(crate) fn copy(template: &NodeState, name: &str) -> NodeState {
    NodeState::new(
        template.shape().named(name),
        template.pods().iter().cloned(),
    )
}

/// A Node that is still starting, as it should turn out.
pub(crate) fn once_started(
    node: &NodeRecord,
    expected: Option<&Blueprint>,
    cluster: &Store,
    taints: &Taints,
) -> NodeState {
    let mut shape = node.shape.clone();
    shape.taints.retain(|taint| !is_passing(&taint.key, taints));
    let is_of_a_pool =
        |expected: &&Blueprint| expected.shape.label(names::REGISTERED_LABEL).is_some();
    if let Some(expected) = expected.filter(is_of_a_pool) {
        shape.taints.retain(|taint| !is_undeclared(taint, expected));
    }
    if let Some(expected) = expected.filter(is_of_a_pool)
        && node.awaits_registration()
    {
        shape
            .taints
            .retain(|taint| taint.key != names::UNREGISTERED_TAINT);
        shape.taints.extend(expected.shape.taints.iter().cloned());
        for (key, value) in expected.shape.labels.iter() {
            let labels = Arc::make_mut(&mut shape.labels);
            labels.entry(key.clone()).or_insert_with(|| value.clone());
        }
    }
    for (name, amount) in expected
        .iter()
        .flat_map(|expected| expected.shape.allocatable.iter())
    {
        if shape.allocatable.get(name) == 0 {
            shape.allocatable.set(name, amount);
        }
    }
    // Its DaemonSet pods are added afresh, since only some of them may have arrived.
    let others = cluster
        .pods_on(node.name())
        .iter()
        .filter(|pod| pod.owner != Owner::DaemonSet);
    with_daemons(
        shape,
        others.map(|pod| pod.shape.clone()).collect(),
        cluster,
    )
}

pub(crate) fn with_daemons(
    shape: NodeShape,
    mut pods: Vec<PodShape>,
    cluster: &Store,
) -> NodeState {
    let mut requested = Resources::default();
    for pod in pods.iter() {
        requested += pod.requests();
    }
    for daemon in cluster
        .daemons
        .values()
        .filter(|daemon| runs_on(daemon, &shape))
    {
        let free = shape.allocatable.minus(&requested);
        if daemon
            .requests()
            .iter()
            .all(|(name, amount)| amount <= free.get(name))
        {
            requested += daemon.requests();
            pods.push(daemon.clone());
        }
    }
    NodeState::new(shape, pods)
}

/// Whether [`with_daemons`] found room for all that belong on the node.
pub(crate) fn has_every_daemon(node: &NodeState, cluster: &Store) -> bool {
    let mut missing = cluster
        .daemons
        .values()
        .filter(|daemon| !node.pods().contains(daemon));
    !missing.any(|daemon| runs_on(daemon, node.shape()))
}

/// Whether a taint keeps pods off a new Node though its pool does not declare it. Some agent is
/// taken to have set it, and to lift it once it is ready.
pub(crate) fn is_undeclared(taint: &Taint, expected: &Blueprint) -> bool {
    let is_declared = expected
        .shape
        .taints
        .iter()
        .any(|known| known.key == taint.key);
    taint.effect != Effect::PreferNoSchedule
        && !is_declared
        && taint.key != names::DELETION_TAINT
        && taint.key != taints::UNSCHEDULABLE
}

fn nameless(shape: &NodeShape, taints: &Taints) -> NodeShape {
    let mut shape = shape.clone();
    shape.name = Arc::default();
    shape.unschedulable = false;
    shape
        .taints
        .retain(|taint| !is_passing(&taint.key, taints) && !taints.is_status(&taint.key));
    Arc::make_mut(&mut shape.labels).remove(labels::HOSTNAME);
    shape
}

/// Whether a taint tells of a moment in a node's life, and not of its kind.
fn is_passing(key: &str, taints: &Taints) -> bool {
    key.starts_with("node.kubernetes.io/")
        || key.starts_with("node.cloudprovider.kubernetes.io/")
        || key == names::DELETION_TAINT
        || key == names::CANDIDATE_TAINT
        || taints.is_startup(key)
}
