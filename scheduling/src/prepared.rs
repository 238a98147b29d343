//! The predicates, in the scheduler's order.

use nodelab_objects::taints;

use crate::affinity::AffinityState;
use crate::attachments::Attachments;
use crate::misfit::Reason;

use crate::spread::SpreadState;
use crate::volumes::Reach;
use crate::{Effect, Misfit, NodeShape, NodeState, PodShape, Snapshot};

/// A pod with all that it needs to know about the rest of the cluster, from
/// [`Snapshot::prepare`]. It also serves for every unbound pod of the same class.
///
/// When the snapshot gains a node or a pod, report it here instead of preparing again.
#[derive(Clone, Debug)]
pub struct Prepared {
    pub(crate) pod: PodShape,
    affinity: AffinityState,
    spread: SpreadState,
    claims: Vec<Reach>,
    attachments: Option<Attachments>,
}

impl Prepared {
    pub(crate) fn new(pod: &PodShape, cluster: &Snapshot) -> Self {
        let needs = pod.needs();
        let reach = |claim: &String| cluster.volumes.reach(&needs.namespace, claim);
        Self {
            pod: pod.clone(),
            affinity: AffinityState::new(cluster.namespaces.clone()),
            spread: SpreadState::new(needs, cluster),
            claims: needs.claims.iter().map(reach).collect(),
            attachments: Attachments::of(needs, &cluster.volumes),
        }
    }

    /// Checks whether the pod fits `node`, which need not be in the cluster yet.
    pub fn fits(&self, node: &NodeState) -> Result<(), Misfit> {
        self.check_identity(node.shape())?;
        self.check_ports(node)?;
        self.check_room(node)?;
        self.check_surroundings(node)
    }

    /// Returns whether the pod fits `node`. This is faster than [`fits`](Self::fits), and gives no reason.
    pub fn admits(&self, node: &NodeState) -> bool {
        self.check_room::<()>(node).is_ok()
            && self.check_identity::<()>(node.shape()).is_ok()
            && self.check_ports::<()>(node).is_ok()
            && self.check_surroundings::<()>(node).is_ok()
    }

    /// Checks whether the pod fits a node that is not in the cluster. Unlike [`fits`](Self::fits), this
    /// counts the node's own pods, such as those of DaemonSets, for affinity and anti-affinity.
    pub fn fits_new(&self, node: &NodeState) -> Result<(), Misfit> {
        if !self.is_affected_by_pods_of(node) {
            return self.fits(node);
        }
        let mut with_it = self.clone();
        with_it.observe_node(node);
        with_it.fits(node)
    }

    /// Returns whether the pod fits a node that is not in the cluster. This is faster than
    /// [`fits_new`](Self::fits_new), and gives no reason.
    pub fn admits_new(&self, node: &NodeState) -> bool {
        if self.is_affected_by_pods_of(node) {
            self.fits_new(node).is_ok()
        } else {
            self.admits(node)
        }
    }

    fn is_affected_by_pods_of(&self, node: &NodeState) -> bool {
        let needs = self.pod.needs();
        node.pods()
            .iter()
            .any(|other| self.affinity.is_touched_by(needs, other.needs()))
    }

    /// Counts the domains of a node that could be made, such as its zone, as ones to spread over.
    pub fn expect_domains_of(&mut self, node: &NodeShape) {
        if self.check_identity::<()>(node).is_ok() {
            self.spread.expect(self.pod.needs(), node);
        }
    }

    /// Records a node, with its pods, that was added after the pod was prepared.
    pub fn observe_node(&mut self, node: &NodeState) {
        self.observe(node.pods(), node.shape());
    }

    /// Records a pod that was put on `node` after this pod was prepared.
    pub fn observe_pod(&mut self, pod: &PodShape, node: &NodeShape) {
        self.observe(std::slice::from_ref(pod), node);
    }

    pub(crate) fn observe(&mut self, others: &[PodShape], node: &NodeShape) {
        let needs = self.pod.needs();
        self.spread.observe(needs, others, node);
        for other in others {
            self.affinity.observe(needs, other, node);
        }
    }

    fn check_identity<R: Reason>(&self, node: &NodeShape) -> Result<(), R> {
        let needs = self.pod.needs();
        if node.unschedulable && !needs.tolerates(taints::UNSCHEDULABLE, "", Effect::NoSchedule) {
            return R::fail(|| Misfit::Unschedulable);
        }
        if let Some(wanted) = self.pod.node_name().filter(|wanted| **wanted != *node.name) {
            return R::fail(|| Misfit::NodeName {
                wanted: wanted.to_owned(),
            });
        }
        if let Some(taint) = needs.untolerated(node).next() {
            return R::fail(|| Misfit::Taint(taint.clone()));
        }
        needs.choice.check(node)
    }

    fn check_ports<R: Reason>(&self, node: &NodeState) -> Result<(), R> {
        for wanted in &self.pod.needs().ports {
            let mut taken = node.pods().iter().flat_map(|other| &other.needs().ports);
            if taken.any(|taken| taken.clashes_with(wanted)) {
                return R::fail(|| Misfit::HostPort {
                    port: wanted.port,
                    protocol: wanted.protocol.clone(),
                });
            }
        }
        Ok(())
    }

    fn check_room<R: Reason>(&self, node: &NodeState) -> Result<(), R> {
        let requests = self.pod.requests();
        let allocatable = &node.shape().allocatable;
        match requests.shortage(allocatable, node.requested()) {
            None => Ok(()),
            Some(resource) => R::fail(|| Misfit::Insufficient {
                resource: resource.to_owned(),
                wanted: requests.get(resource),
                free: node.free().get(resource).max(0),
                allocatable: allocatable.get(resource),
            }),
        }
    }

    fn check_surroundings<R: Reason>(&self, state: &NodeState) -> Result<(), R> {
        if let Some(attachments) = &self.attachments {
            attachments.check(self.pod.needs(), state)?;
        }
        let node = state.shape();
        self.claims.iter().try_for_each(|claim| claim.check(node))?;
        self.spread.check(self.pod.needs(), state)?;
        self.affinity.check(self.pod.needs(), node)
    }
}
