//! What is kept of a Node.

use std::{net::IpAddr, sync::Arc, time::Duration};

use k8s_openapi::{api::core::v1::Node, jiff::Timestamp};
use kube::ResourceExt;
use nodelab_objects::taints;
use nodelab_provider_api::InstanceId;
use nodelab_scheduling::NodeShape;

use crate::names;

/// The taints that Kubernetes sets on a node that cannot take pods.
const UNREADY_TAINTS: [&str; 4] = [
    taints::NOT_READY,
    taints::UNREACHABLE,
    taints::NETWORK_UNAVAILABLE,
    taints::DISK_PRESSURE,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Readiness {
    Ready,
    NotReady,
    /// The kubelet has stopped reporting.
    Unreachable,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NodeRecord {
    pub(crate) shape: NodeShape,
    pub(crate) uid: String,
    pub(crate) provider_id: Option<InstanceId>,
    pub(crate) addresses: Vec<IpAddr>,
    pub(crate) readiness: Readiness,
    /// By the cluster's clock, so fit only to compare with other Nodes.
    pub(crate) created: Option<Timestamp>,
    /// How old the Node was when its Ready condition last changed.
    pub(crate) age_at_transition: Duration,
    pub(crate) is_protected: bool,
    pub(crate) forbids_disruption: bool,
    pub(crate) has_own_cordon: bool,
    /// Whether it is closed, and a request to end its instance may have been sent.
    pub(crate) is_ending: bool,
    pub(crate) delays_deletion: bool,
}

impl NodeRecord {
    pub(crate) fn parse(node: &Node) -> Self {
        let shape = NodeShape::from_node(node);
        let status = node.status.as_ref();
        let condition = |kind: &str| {
            status?
                .conditions
                .as_ref()?
                .iter()
                .find(|c| c.type_ == kind)
        };
        let holds =
            |kind: &str| condition(kind).is_some_and(|condition| condition.status == "True");
        let is_impaired = holds("NetworkUnavailable")
            || holds("DiskPressure")
            || shape
                .taints
                .iter()
                .any(|taint| UNREADY_TAINTS.contains(&taint.key.as_str()));
        let ready = condition("Ready");
        let created = node.metadata.creation_timestamp.as_ref().map(|time| time.0);
        let age = ready.and_then(|ready| {
            Some(
                ready
                    .last_transition_time
                    .as_ref()?
                    .0
                    .duration_since(created?),
            )
        });
        let addresses = status
            .iter()
            .flat_map(|status| status.addresses.iter().flatten());
        let annotations = node.annotations();
        Self {
            uid: node.uid().unwrap_or_default(),
            provider_id: InstanceId::of_node(node),
            addresses: addresses
                .filter_map(|entry| entry.address.parse().ok())
                .collect(),
            readiness: match ready.map(|ready| ready.status.as_str()) {
                Some("True") if !is_impaired => Readiness::Ready,
                Some("Unknown") => Readiness::Unreachable,
                _ => Readiness::NotReady,
            },
            created,
            age_at_transition: age.and_then(|age| age.try_into().ok()).unwrap_or_default(),
            is_protected: annotations
                .get(names::SCALE_DOWN_DISABLED)
                .is_some_and(|value| value == "true"),
            forbids_disruption: names::forbids_disruption(annotations),
            has_own_cordon: annotations.contains_key(names::OWN_CORDON),
            is_ending: annotations.contains_key(names::ENDING)
                && (shape.taints.iter()).any(|taint| taint.key == names::DELETION_TAINT),
            delays_deletion: annotations
                .keys()
                .any(|key| key.starts_with(names::DELAY_DELETION_PREFIX)),
            shape,
        }
    }

    pub(crate) fn name(&self) -> &Arc<str> {
        &self.shape.name
    }

    /// Whether a Node of a pool has yet to get its labels and taints.
    pub(crate) fn awaits_registration(&self) -> bool {
        self.has_taint(names::UNREGISTERED_TAINT)
            || self.shape.label(names::REGISTERED_LABEL) != Some("true")
    }

    pub(crate) fn has_taint(&self, key: &str) -> bool {
        self.shape.taints.iter().any(|taint| taint.key == key)
    }
}
