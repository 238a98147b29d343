//! What the output of `kubectl get` and `helm template` holds besides what is to be applied.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::kinds::pod_spec_path;

/// What a server adds to the metadata of an object.
const SERVER_METADATA: [&str; 9] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "ownerReferences",
    "finalizers",
];

/// A document that Helm prints around the objects.
pub(super) fn is_filler(document: &Value) -> bool {
    let is_of_helm = |key: &String| ["Pulled", "Digest"].contains(&key.as_str());
    document
        .as_object()
        .is_some_and(|fields| fields.keys().all(is_of_helm))
}

/// Why an object would ask for nothing in the cluster that it came from, or is in every cluster.
pub(super) fn reason_to_pass_over(object: &Value) -> Option<&'static str> {
    let (metadata, status) = (&object["metadata"], &object["status"]);
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let is_end =
        |it: &Value| it["status"] == "True" && (it["type"] == "Complete" || it["type"] == "Failed");
    let hooks = metadata["annotations"]["helm.sh/hook"].as_str();
    let is_of_a_release = |hook: &str| hook.contains("install") || hook.contains("upgrade");
    match object["kind"].as_str()? {
        "Pod" if status["phase"] == "Succeeded" || status["phase"] == "Failed" => {
            Some("has finished")
        }
        "Pod" if metadata["deletionTimestamp"].is_string() => Some("is being deleted"),
        "Job" if conditions.any(is_end) => Some("has finished"),
        "PriorityClass" if metadata["name"].as_str()?.starts_with("system-") => {
            Some("every cluster has")
        }
        _ => (!hooks?.split(',').any(is_of_a_release))
            .then_some("Helm runs in no install or upgrade"),
    }
}

/// Leaves out what a listed controller would make by itself, and the pods of one node alone.
pub(super) fn drop_owned(objects: &mut Vec<Value>, notes: &mut Vec<String>) {
    let listed: HashSet<_> = (objects.iter())
        .map(|o| reference(o, o, &o["metadata"]))
        .collect();
    objects.retain(|object| {
        let metadata = &object["metadata"];
        let owners = metadata["ownerReferences"].as_array().into_iter().flatten();
        let hash = metadata["labels"]["pod-template-hash"].as_str();
        // A Deployment names its ReplicaSet, which may not be listed, after itself.
        let deployment = |owner: &Value| {
            let name = owner["name"]
                .as_str()?
                .strip_suffix(hash?)?
                .strip_suffix('-')?;
            Some(json!({"kind": "Deployment", "name": name}))
        };
        let mut makers = owners
            .clone()
            .cloned()
            .chain(owners.clone().filter_map(deployment));
        if makers.any(|maker| listed.contains(&reference(object, &maker, &maker))) {
            return false;
        }
        let is_pinned = object["kind"] == "Pod"
            && owners
                .clone()
                .any(|owner| owner["kind"] == "DaemonSet" || owner["kind"] == "Node");
        notes.extend(is_pinned.then(|| {
            format!(
                "passing over the pod {}, which belongs to one node; apply its DaemonSet",
                metadata["name"]
            )
        }));
        !is_pinned
    });
}

fn reference(namespaced: &Value, kind: &Value, name: &Value) -> [String; 3] {
    [
        &namespaced["metadata"]["namespace"],
        &kind["kind"],
        &name["name"],
    ]
    .map(Value::to_string)
}

/// Drops the empty values that a template leaves where a variable is not set.
pub(super) fn drop_blanks(value: &mut Value, key: &str) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, child| match key {
                "labels" | "matchLabels" | "annotations" | "nodeSelector" | "data" | "requests"
                | "limits" => !child.is_null(),
                "metadata" => name != "namespace" || *child != "",
                _ => true,
            });
            fields
                .iter_mut()
                .for_each(|(name, child)| drop_blanks(child, name));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| drop_blanks(item, "")),
        _ => {}
    }
}

/// Takes out of an object what a server has put there, so that another server accepts it.
pub fn strip_server_fields(object: &mut Value) {
    let is_dump = object["metadata"]["uid"].is_string();
    let is_job = object["kind"] == "Job";
    let pod_spec = pod_spec_path(object);
    let mut remove = |path: &str, keys: &[&str]| {
        if let Some(fields) = object.pointer_mut(path).and_then(Value::as_object_mut) {
            fields.retain(|key, _| !keys.contains(&key.as_str()));
        }
    };
    remove("/metadata", &SERVER_METADATA);
    remove(
        "/metadata/annotations",
        &["kubectl.kubernetes.io/last-applied-configuration"],
    );
    if let Some(path) = pod_spec {
        // Accounts are passed over, and a real server refuses a pod that names a missing one.
        remove(path, &["serviceAccountName", "serviceAccount"]);
        remove(
            path,
            if is_dump {
                &["nodeName", "priority", "preemptionPolicy"]
            } else {
                &[]
            },
        );
    }
    if is_dump && is_job {
        remove("/spec", &["selector"]);
        remove(
            "/spec/template/metadata/labels",
            &["controller-uid", "batch.kubernetes.io/controller-uid"],
        );
    }
}
