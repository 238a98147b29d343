//! The Kubernetes objects that a kubelet would write.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::{
        coordination::v1::{Lease, LeaseSpec},
        core::v1::{Node, NodeAddress, NodeCondition, NodeSpec, NodeStatus, NodeSystemInfo, Taint},
    },
    apimachinery::pkg::{
        api::resource::Quantity as WireQuantity,
        apis::meta::v1::{MicroTime, ObjectMeta, Time},
    },
};
use kube::Resource;
use nodelab_objects::{labels, taints};
use nodelab_quantity::Quantity;

use crate::{plugin::Kubelet, world::NodeFacts};

const ATTACH_DETACH: &str = "volumes.kubernetes.io/controller-managed-attach-detach";
const KUBELET_VERSION: &str = "v1.34.0";

pub(crate) fn node(facts: &NodeFacts, now: Timestamp) -> Node {
    let taint = |key: &str, value: &str, effect: &str| Taint {
        key: key.into(),
        value: (!value.is_empty()).then(|| value.into()),
        effect: effect.into(),
        time_added: None,
    };
    let taints: Vec<_> = (facts
        .taints
        .iter()
        .map(|own| taint(&own.key, &own.value, &own.effect)))
    .chain(
        facts
            .startup_taint
            .iter()
            .map(|key| taint(key, "", "NoSchedule")),
    )
    // Present from the start, so that no pod lands before a controller has added it.
    .chain((!facts.network_ready).then(|| taint(taints::NETWORK_UNAVAILABLE, "", "NoSchedule")))
    .collect();
    // The first Nodes of a world have been Ready for a while, which some autoscalers look at.
    let since = if facts.original {
        now - SignedDuration::from_hours(1)
    } else {
        now
    };
    Node {
        metadata: ObjectMeta {
            name: Some(facts.name.clone()),
            labels: Some(facts.kubelet.labels.clone()),
            // Every kubelet sets this, and some autoscalers count on a Node having annotations.
            annotations: Some(
                facts
                    .annotations
                    .clone()
                    .into_iter()
                    .chain([(ATTACH_DETACH.into(), "true".into())])
                    .collect(),
            ),
            ..ObjectMeta::default()
        },
        spec: Some(NodeSpec {
            provider_id: facts.provider_id.clone(),
            taints: (!taints.is_empty()).then_some(taints),
            unschedulable: facts.is_cordoned.then_some(true),
            ..NodeSpec::default()
        }),
        status: Some(status(facts, since)),
    }
}

pub(super) fn status(facts: &NodeFacts, since: Timestamp) -> NodeStatus {
    let condition = |type_: &str, status: &str, reason: &str| NodeCondition {
        type_: type_.into(),
        status: status.into(),
        reason: Some(reason.into()),
        last_heartbeat_time: Some(Time(since)),
        last_transition_time: Some(Time(since)),
        message: None,
    };
    let (ready, why) = match (facts.alive, facts.ready) {
        (true, true) => ("True", "KubeletReady"),
        (true, false) => ("False", "KubeletNotReady"),
        (false, _) => ("Unknown", "NodeStatusUnknown"),
    };
    let (no_network, route) = if facts.network_ready {
        ("False", "RouteCreated")
    } else {
        ("True", "NoRouteCreated")
    };
    let wire = |resources: &BTreeMap<String, Quantity>| {
        Some(
            resources
                .iter()
                .map(|(name, amount)| (name.clone(), WireQuantity(amount.to_string())))
                .collect(),
        )
    };
    let address = |type_: &str, address: String| NodeAddress {
        type_: type_.into(),
        address,
    };
    NodeStatus {
        capacity: wire(&facts.kubelet.capacity),
        allocatable: wire(&facts.kubelet.allocatable),
        conditions: Some(vec![
            condition("NetworkUnavailable", no_network, route),
            condition("DiskPressure", "False", "KubeletHasNoDiskPressure"),
            condition("Ready", ready, why),
        ]),
        addresses: Some(vec![
            address("InternalIP", facts.address.to_string()),
            address("Hostname", facts.name.clone()),
        ]),
        node_info: Some(NodeSystemInfo {
            architecture: facts
                .kubelet
                .labels
                .get(labels::ARCH)
                .cloned()
                .unwrap_or_default(),
            operating_system: (facts.kubelet.labels.get(labels::OS).cloned()).unwrap_or_default(),
            kubelet_version: KUBELET_VERSION.into(),
            ..NodeSystemInfo::default()
        }),
        ..NodeStatus::default()
    }
}

pub(super) fn lease(node: &Node, labels: BTreeMap<String, String>, now: Timestamp) -> Lease {
    Lease {
        metadata: ObjectMeta {
            name: node.metadata.name.clone(),
            labels: Some(labels),
            owner_references: node.owner_ref(&()).map(|owner| vec![owner]),
            ..ObjectMeta::default()
        },
        spec: Some(LeaseSpec {
            holder_identity: node.metadata.name.clone(),
            lease_duration_seconds: Some(40),
            renew_time: Some(MicroTime(now)),
            ..LeaseSpec::default()
        }),
    }
}

/// A small machine of someone else's, under a scheme that no provider knows.
pub(super) fn foreign(number: u32, labels: &BTreeMap<String, String>) -> NodeFacts {
    let name = format!("foreign-{number}");
    let mut kubelet = Kubelet {
        labels: labels.clone(),
        ..Kubelet::default()
    };
    kubelet.labels.insert(labels::HOSTNAME.into(), name.clone());
    kubelet.labels.insert(labels::OS.into(), "linux".into());
    for (resource, units) in [("cpu", 1), ("memory", 1 << 30), ("pods", 110)] {
        kubelet.set(
            resource,
            Quantity::from_units(units),
            Quantity::from_units(units),
        );
    }
    NodeFacts {
        provider_id: Some(format!("on-premises://rack-7/{name}")),
        address: std::net::Ipv4Addr::from_bits(0xC0A8_0000 + number),
        ..NodeFacts::ready(&name, kubelet)
    }
}
