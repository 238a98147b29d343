//! The parts of Kubernetes' protobuf Node and Pod that templates and prices need.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1 as api, apimachinery::pkg::api::resource};
use nodelab_provider_api::{Error, ErrorKind, Result};
use prost::Message;

use super::error::bad_reply;

/// The kubelet's default. A template without a pod count would fit nothing.
const DEFAULT_PODS: &str = "110";

type Resources = BTreeMap<String, Quantity>;

#[derive(Clone, PartialEq, Message)]
struct Node {
    #[prost(message, optional, tag = "1")]
    metadata: Option<ObjectMeta>,
    #[prost(message, optional, tag = "2")]
    spec: Option<NodeSpec>,
    #[prost(message, optional, tag = "3")]
    status: Option<NodeStatus>,
}

#[derive(Clone, PartialEq, Message)]
struct ObjectMeta {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(btree_map = "string, string", tag = "11")]
    labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "12")]
    annotations: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
struct NodeSpec {
    #[prost(string, tag = "3")]
    provider_id: String,
    #[prost(bool, tag = "4")]
    unschedulable: bool,
    #[prost(message, repeated, tag = "5")]
    taints: Vec<Taint>,
}

#[derive(Clone, PartialEq, Message)]
struct Taint {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
    #[prost(string, tag = "3")]
    effect: String,
}

#[derive(Clone, PartialEq, Message)]
struct NodeStatus {
    #[prost(btree_map = "string, message", tag = "1")]
    capacity: Resources,
    #[prost(btree_map = "string, message", tag = "2")]
    allocatable: Resources,
    #[prost(message, repeated, tag = "4")]
    conditions: Vec<NodeCondition>,
}

#[derive(Clone, PartialEq, Message)]
struct NodeCondition {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "2")]
    status: String,
}

#[derive(Clone, PartialEq, Message)]
struct Quantity {
    #[prost(string, tag = "1")]
    text: String,
}

#[derive(Clone, PartialEq, Message)]
struct Pod {
    #[prost(message, optional, tag = "2")]
    spec: Option<PodSpec>,
}

#[derive(Clone, PartialEq, Message)]
struct PodSpec {
    #[prost(message, repeated, tag = "2")]
    containers: Vec<Container>,
    #[prost(message, repeated, tag = "20")]
    init_containers: Vec<Container>,
}

#[derive(Clone, PartialEq, Message)]
struct Container {
    #[prost(message, optional, tag = "8")]
    resources: Option<Requirements>,
}

#[derive(Clone, PartialEq, Message)]
struct Requirements {
    #[prost(btree_map = "string, message", tag = "2")]
    requests: Resources,
}

/// A template as Cluster Autoscaler needs it: ready, with both resource maps and a pod count.
pub(crate) fn encode_template(node: api::Node) -> Result<Vec<u8>> {
    let spec = node.spec.unwrap_or_default();
    let status = node.status.unwrap_or_default();
    let mut capacity = encode_resources(status.capacity)?;
    let mut allocatable = encode_resources(status.allocatable)?;
    for (name, amount) in &allocatable {
        capacity.entry(name.clone()).or_insert(amount.clone());
    }
    capacity.entry("pods".into()).or_insert(Quantity {
        text: DEFAULT_PODS.into(),
    });
    for (name, amount) in &capacity {
        allocatable.entry(name.clone()).or_insert(amount.clone());
    }
    let taints = spec.taints.into_iter().flatten().map(|taint| Taint {
        key: taint.key,
        value: taint.value.unwrap_or_default(),
        effect: taint.effect,
    });
    let ready = NodeCondition {
        kind: "Ready".into(),
        status: "True".into(),
    };
    let node = Node {
        metadata: Some(ObjectMeta {
            name: node.metadata.name.unwrap_or_default(),
            labels: node.metadata.labels.unwrap_or_default(),
            annotations: node.metadata.annotations.unwrap_or_default(),
        }),
        spec: Some(NodeSpec {
            provider_id: spec.provider_id.unwrap_or_default(),
            unschedulable: spec.unschedulable.unwrap_or_default(),
            taints: taints.collect(),
        }),
        status: Some(NodeStatus {
            capacity,
            allocatable,
            conditions: vec![ready],
        }),
    };
    Ok(node.encode_to_vec())
}

/// Encodes resources and checks each quantity. A bad one would fail Cluster Autoscaler's whole decode,
/// without saying which.
fn encode_resources(resources: Option<BTreeMap<String, resource::Quantity>>) -> Result<Resources> {
    let encode = |(name, resource::Quantity(text)): (String, _)| {
        millis(&text).map_err(|why| {
            Error::new(
                ErrorKind::Configuration,
                format!("the template's {name}: {why}"),
            )
        })?;
        Ok((name, Quantity { text }))
    };
    resources.into_iter().flatten().map(encode).collect()
}

pub(crate) fn decode_template(bytes: &[u8]) -> Result<api::Node> {
    let wire = Node::decode(bytes)
        .map_err(|why| bad_reply(format!("the template is no bare protobuf Node: {why}")))?;
    let metadata = wire.metadata.unwrap_or_default();
    let spec = wire.spec.unwrap_or_default();
    let status = wire.status.unwrap_or_default();
    let taints = spec.taints.into_iter().map(|taint| api::Taint {
        key: taint.key,
        value: unless_empty(taint.value),
        effect: taint.effect,
        time_added: None,
    });
    let conditions = status
        .conditions
        .into_iter()
        .map(|condition| api::NodeCondition {
            type_: condition.kind,
            status: condition.status,
            ..Default::default()
        });
    let resources = |resources: Resources| {
        let decode = |(name, amount): (_, Quantity)| (name, resource::Quantity(amount.text));
        unless_empty(resources.into_iter().map(decode).collect())
    };
    let mut node = api::Node::default();
    node.metadata.name = unless_empty(metadata.name);
    node.metadata.labels = unless_empty(metadata.labels);
    node.metadata.annotations = unless_empty(metadata.annotations);
    node.spec = unless_empty(api::NodeSpec {
        provider_id: unless_empty(spec.provider_id),
        unschedulable: unless_empty(spec.unschedulable),
        taints: unless_empty(taints.collect()),
        ..Default::default()
    });
    node.status = unless_empty(api::NodeStatus {
        capacity: resources(status.capacity),
        allocatable: resources(status.allocatable),
        conditions: unless_empty(conditions.collect()),
        ..Default::default()
    });
    Ok(node)
}

fn unless_empty<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

/// What a Pod requests, in thousandths: its containers' sum, or its largest init container.
pub(crate) fn decode_pod_requests(bytes: &[u8]) -> Result<BTreeMap<String, i64>> {
    let refuse = |why: String| Error::new(ErrorKind::Refused, format!("the pod is invalid: {why}"));
    let pod = Pod::decode(bytes).map_err(|why| refuse(why.to_string()))?;
    let spec = pod.spec.unwrap_or_default();
    let mut total = BTreeMap::new();
    for (containers, at_once) in [(spec.containers, true), (spec.init_containers, false)] {
        let resources = containers
            .into_iter()
            .filter_map(|container| container.resources);
        for (name, amount) in resources.flat_map(|resources| resources.requests) {
            let amount = millis(&amount.text).map_err(|why| refuse(format!("{name}: {why}")))?;
            let sum: &mut i64 = total.entry(name).or_default();
            *sum = if at_once {
                sum.saturating_add(amount)
            } else {
                amount.max(*sum)
            };
        }
    }
    Ok(total)
}

pub(crate) fn millis(text: &str) -> Result<i64, nodelab_quantity::ParseError> {
    text.parse().map(nodelab_quantity::Quantity::millis)
}
