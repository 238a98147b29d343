//! Nodes with the pods on them.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use nodelab_objects::labels;

use crate::affinity::{Namespaces, are_tied, implied_labels};
use crate::index::Index;
use crate::pod::Needs;
use crate::{Labels, Misfit, NodeShape, PodShape, Prepared, Resources, Volumes};

/// A node and its pods. It need not be part of a [`Snapshot`]: a template is one too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeState {
    shape: NodeShape,
    /// The zone label of `shape`. Pods that spread ask for it on every node that they try.
    zone: Option<Arc<str>>,
    pods: Vec<PodShape>,
    requested: Resources,
}

impl NodeState {
    /// Creates a node with these pods on it, whether or not they fit.
    pub fn new(shape: NodeShape, pods: impl IntoIterator<Item = PodShape>) -> Self {
        let mut state = Self {
            zone: shape.label(labels::ZONE).map(Arc::from),
            shape,
            pods: pods.into_iter().collect(),
            requested: Resources::default(),
        };
        state.recount();
        state
    }

    /// The node's name.
    pub fn name(&self) -> &str {
        &self.shape.name
    }

    /// The node without its pods.
    pub fn shape(&self) -> &NodeShape {
        &self.shape
    }

    /// The node's pods, in the order in which they were added.
    pub fn pods(&self) -> &[PodShape] {
        &self.pods
    }

    /// The sum of the requests of the node's pods.
    pub fn requested(&self) -> &Resources {
        &self.requested
    }

    /// Returns the allocatable resources that the node's pods leave free.
    pub fn free(&self) -> Resources {
        self.shape.allocatable.minus(&self.requested)
    }

    pub(crate) fn zone(&self) -> Option<&str> {
        self.zone.as_deref()
    }

    // Sums saturate, so subtracting a pod could drift where counting again cannot.
    fn recount(&mut self) {
        self.requested = Resources::default();
        for pod in &self.pods {
            self.requested += pod.requests();
        }
    }
}

/// A cluster as the scheduler sees it.
///
/// A clone is a fork: it costs a pointer for each node, and a node is copied only when it changes.
/// Leave finished pods out, as they hold nothing.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    nodes: BTreeMap<Arc<str>, Arc<NodeState>>,
    index: Arc<Index>,
    pub(crate) namespaces: Arc<Namespaces>,
    pub(crate) volumes: Arc<Volumes>,
}

impl Snapshot {
    /// Creates an empty cluster.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a node, or updates the one of that name and keeps its pods.
    pub fn add_node(&mut self, shape: NodeShape) {
        match self.nodes.get_mut(&shape.name) {
            Some(state) if state.shape == shape => {}
            Some(state) => {
                if state.shape.label(labels::ZONE) != shape.label(labels::ZONE) {
                    let index = Arc::make_mut(&mut self.index);
                    index.remove_zone_of(&state.shape);
                    index.add_zone_of(&shape);
                }
                let state = Arc::make_mut(state);
                state.zone = shape.label(labels::ZONE).map(Arc::from);
                state.shape = shape;
            }
            None => self.insert(NodeState::new(shape, [])),
        }
    }

    /// Adds a node together with its pods, in place of any of that name.
    pub fn insert(&mut self, state: impl Into<Arc<NodeState>>) {
        let state = state.into();
        let name = state.shape.name.clone();
        self.remove_node(&name);
        let index = Arc::make_mut(&mut self.index);
        index.add_zone_of(&state.shape);
        for pod in &state.pods {
            index.add_pod(pod, &name);
        }
        self.nodes.insert(name, state);
    }

    /// Removes a node and its pods, and returns them.
    pub fn remove_node(&mut self, name: &str) -> Option<Arc<NodeState>> {
        let state = self.nodes.remove(name)?;
        let index = Arc::make_mut(&mut self.index);
        index.remove_zone_of(&state.shape);
        for pod in &state.pods {
            index.remove_pod(pod, name);
        }
        Some(state)
    }

    /// Puts a pod on a node, whether or not it fits. Returns false if there is no such node.
    ///
    /// To update a pod that is there already, remove it first.
    pub fn add_pod(&mut self, pod: PodShape, node: &str) -> bool {
        let Some(state) = self.nodes.get_mut(node).map(Arc::make_mut) else {
            return false;
        };
        Arc::make_mut(&mut self.index).add_pod(&pod, &state.shape.name);
        state.requested += pod.requests();
        state.pods.push(pod);
        true
    }

    /// Takes a pod off a node, and returns it.
    pub fn remove_pod(&mut self, namespace: &str, name: &str, node: &str) -> Option<PodShape> {
        let state = self.nodes.get_mut(node)?;
        let index = state
            .pods
            .iter()
            .position(|pod| pod.name() == name && pod.namespace() == namespace)?;
        let state = Arc::make_mut(state);
        let pod = state.pods.remove(index);
        state.recount();
        Arc::make_mut(&mut self.index).remove_pod(&pod, node);
        Some(pod)
    }

    /// Records a namespace's labels, for affinity terms with a `namespaceSelector`.
    pub fn set_namespace(&mut self, name: &str, mut labels: Labels) {
        labels.append(&mut implied_labels(name));
        Arc::make_mut(&mut self.namespaces).insert(name.to_owned(), labels);
    }

    /// Forgets a namespace's labels.
    pub fn remove_namespace(&mut self, name: &str) {
        Arc::make_mut(&mut self.namespaces).remove(name);
    }

    /// The cluster's claims, volumes and storage classes.
    pub fn volumes(&self) -> &Volumes {
        &self.volumes
    }

    /// Returns the cluster's claims, volumes and storage classes, so that they can be changed.
    pub fn volumes_mut(&mut self) -> &mut Volumes {
        Arc::make_mut(&mut self.volumes)
    }

    /// Returns the node called `name`.
    pub fn node(&self, name: &str) -> Option<&NodeState> {
        self.nodes.get(name).map(Arc::as_ref)
    }

    /// Returns every node, in name order.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &NodeState> {
        self.nodes.values().map(Arc::as_ref)
    }

    /// Returns the nodes from `name` on, in name order, so that a search can resume where it stopped.
    pub fn nodes_from(&self, name: &str) -> impl Iterator<Item = &NodeState> + use<'_> {
        let range = self
            .nodes
            .range::<str, _>((Bound::Included(name), Bound::Unbounded));
        range.map(|(_, state)| state.as_ref())
    }

    /// Checks whether a pod fits a node. The pod should not be in the snapshot itself. To try many nodes,
    /// [`prepare`](Self::prepare) the pod once.
    pub fn fits(&self, pod: &PodShape, node: &str) -> Result<(), Misfit> {
        let node = self.node(node).ok_or(Misfit::NoSuchNode)?;
        self.prepare(pod).fits(node)
    }

    /// Works out a pod's affinity, spread and volume state, to try it on many nodes.
    pub fn prepare(&self, pod: &PodShape) -> Prepared {
        let mut prepared = Prepared::new(pod, self);
        self.report_pods_to(&mut prepared);
        prepared
    }

    /// Returns a snapshot with this one's namespaces and volumes, and no nodes. It is a cheap place
    /// to try new nodes in, with [`report_to`](Self::report_to).
    #[must_use]
    pub fn without_nodes(&self) -> Self {
        Self {
            namespaces: self.namespaces.clone(),
            volumes: self.volumes.clone(),
            ..Self::default()
        }
    }

    /// Makes a pod that was prepared for other nodes take account of these nodes and their pods too.
    pub fn report_to(&self, prepared: &mut Prepared) {
        if prepared.pod.must_spread() {
            for node in self.nodes() {
                prepared.observe(&[], node.shape());
            }
        }
        self.report_pods_to(prepared);
    }

    fn report_pods_to(&self, prepared: &mut Prepared) {
        let pod = &prepared.pod;
        let found = self
            .index
            .find(pod, |other| affects(pod.needs(), other, &self.namespaces));
        for node in found.nodes.iter().filter_map(|name| self.node(name)) {
            for other in node.pods().iter().filter(|other| found.may_include(other)) {
                prepared.observe_pod(other, node.shape());
            }
        }
    }

    /// Returns whether placing `other` can change which nodes `pod` fits, apart from the room it takes.
    pub fn is_affected(&self, pod: &PodShape, other: &PodShape) -> bool {
        affects(pod.needs(), other.needs(), &self.namespaces)
    }

    pub(crate) fn zones(&self) -> impl Iterator<Item = &str> {
        self.index.zones()
    }
}

fn affects(pod: &Needs, other: &Needs, namespaces: &Namespaces) -> bool {
    are_tied(pod, other, namespaces) || pod.spread.iter().any(|spread| spread.selects(pod, other))
}
