//! What the bugs ask of Kubernetes objects. They keep them as JSON, which compiles fastest.

use nodelab_provider_api::{Instance, InstanceId};
use serde_json::Value;

/// The taint with which the reference core closes a node.
pub(super) const DELETION_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
pub(super) const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

pub(super) fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub(super) fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

/// The items of a list that may be missing.
pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn items_mut(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}

/// Leaves only these items in a list that may be missing.
pub(super) fn retain(list: Option<&mut Value>, keep: impl FnMut(&Value) -> bool) {
    if let Some(list) = list.and_then(Value::as_array_mut) {
        list.retain(keep);
    }
}

pub(super) fn containers(pod: &mut Value) -> impl Iterator<Item = &mut Value> {
    items_mut(pod.pointer_mut("/spec/containers"))
}

pub(super) fn is_ready(object: &Value) -> bool {
    items(&object["status"]["conditions"]).any(|it| it["type"] == "Ready" && it["status"] == "True")
}

pub(super) fn is_stopping(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub(super) fn is_bound(pod: &Value) -> bool {
    pod["spec"]["nodeName"].is_string()
}

/// Whether the scheduler has tried the pod and found no node.
pub(super) fn is_waiting(pod: &Value) -> bool {
    !is_bound(pod) && items(&pod["status"]["conditions"]).any(|it| it["reason"] == "Unschedulable")
}

pub(super) fn is_owned_by(pod: &Value, kind: &str) -> bool {
    items(&pod["metadata"]["ownerReferences"]).any(|owner| owner["kind"] == kind)
}

/// Whether it is bound, has not finished, and is not one of those that every node has.
pub(super) fn is_workload(pod: &Value) -> bool {
    let has_finished = matches!(
        pod["status"]["phase"].as_str(),
        Some("Succeeded" | "Failed")
    );
    is_bound(pod) && !has_finished && !is_owned_by(pod, "DaemonSet") && !is_owned_by(pod, "Node")
}

pub(super) fn workload_on<'a>(pods: &'a [Value], node: &Value) -> Vec<&'a Value> {
    let is_here = |pod: &&Value| pod["spec"]["nodeName"] == name(node) && is_workload(pod);
    pods.iter().filter(is_here).collect()
}

/// Makes a core that reads this pod leave it out of account.
pub(super) fn overlook(pod: &mut Value) {
    pod["status"]["phase"] = "Succeeded".into();
}

/// Whether a Node, or a patch of one, has the reference core's taint.
pub(super) fn is_closed(node: &Value) -> bool {
    items(&node["spec"]["taints"]).any(|taint| taint["key"] == DELETION_TAINT)
}

/// Whether a taint is neither Kubernetes's nor the reference core's.
pub(super) fn is_users(taint: &Value) -> bool {
    let key = taint["key"].as_str().unwrap_or_default();
    !key.contains("kubernetes.io/") && !key.ends_with("ClusterAutoscaler")
}

pub(super) fn instance_of(node: &Value) -> Option<InstanceId> {
    node["spec"]["providerID"].as_str().map(InstanceId::from)
}

pub(super) fn has_node(instance: &Instance, nodes: &[Value]) -> bool {
    nodes.iter().any(|node| {
        (instance.id.is_some() && instance.id == instance_of(node))
            || instance.node_name.as_deref() == Some(name(node))
    })
}
