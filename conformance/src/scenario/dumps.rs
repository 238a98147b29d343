//! What the output of `kubectl get` and `helm template` holds besides what is to be applied.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::{equivalents::STANDS_FOR, kinds::pod_spec_path};

/// On a workload: the Nodes that its first pods start on, with spaces between. A StatefulSet's are
/// written `POD=NODE`.
pub(crate) const STARTS_ON: &str = "nodelab.dev/starts-on";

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
    let metadata = &object["metadata"];
    let status = &object["status"];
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

/// The namespace, kind and name of an object.
type Reference = [String; 3];

/// A field as text, which is empty if the field is missing.
pub(crate) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// Finds the objects of a list that make others.
pub(super) struct Controllers(HashMap<Reference, usize>);

impl Controllers {
    pub(super) fn among(objects: &[Value]) -> Self {
        let mut places = HashMap::new();
        for (index, object) in objects.iter().enumerate() {
            let metadata = &object["metadata"];
            let original = metadata["annotations"][STANDS_FOR]
                .as_str()
                .and_then(|it| it.split_once('/'));
            let original = original.map(|(kind, name)| (kind.to_owned(), name.to_owned()));
            for (kind, name) in original
                .into_iter()
                .chain([(text(&object["kind"]), text(&metadata["name"]))])
            {
                places.insert([text(&metadata["namespace"]), kind, name], index);
            }
        }
        Self(places)
    }

    /// The place in the list of what would make this object by itself.
    pub(super) fn of(&self, object: &Value) -> Option<usize> {
        let metadata = &object["metadata"];
        let find = |kind: &str, name: &str| {
            self.0
                .get(&[text(&metadata["namespace"]), kind.into(), name.into()])
                .copied()
        };
        owners(object).find_map(|owner| {
            let kind = owner["kind"].as_str()?;
            let name = owner["name"].as_str()?;
            // These name their ReplicaSets, which may not be listed, after themselves.
            let above = |(kind, hash_label): (&str, &str)| {
                let hash = metadata["labels"][hash_label].as_str()?;
                find(kind, name.strip_suffix(hash)?.strip_suffix('-')?)
            };
            let parents = [
                ("Deployment", "pod-template-hash"),
                ("Rollout", "rollouts-pod-template-hash"),
            ];
            parents
                .into_iter()
                .find_map(above)
                .or_else(|| find(kind, name))
        })
    }
}

pub(super) fn owners(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["ownerReferences"]
        .as_array()
        .into_iter()
        .flatten()
}

/// The owner of a pod that an operator makes again when it is lost.
pub(crate) fn operator_of(pod: &Value) -> Option<&Value> {
    let is_custom = |owner: &&Value| {
        let version = owner["apiVersion"].as_str().unwrap_or_default();
        owner["controller"] == true
            && version
                .split('/')
                .next()
                .is_some_and(|group| group.contains('.'))
    };
    if pod["kind"] != "Pod" {
        return None;
    }
    owners(pod).find(is_custom)
}

/// Leaves out what a listed controller would make by itself, and the pods of one node alone. Each
/// workload is told where its pods were.
pub(super) fn drop_owned(objects: &mut Vec<Value>, notes: &mut Vec<String>) {
    let makers = Controllers::among(objects);
    let made_by: Vec<_> = (objects.iter().enumerate())
        .map(|(index, it)| makers.of(it).filter(|maker| *maker != index))
        .collect();
    let mut places = BTreeMap::<usize, Vec<String>>::new();
    for (index, pod) in objects.iter().enumerate() {
        let is_dumped = made_by[index].is_some() || is_dumped(pod);
        if pod["kind"] != "Pod" || !is_dumped {
            continue;
        }
        let Some(node) = pod["spec"]["nodeName"].as_str() else {
            continue;
        };
        // No chain of owners is longer than that from a pod by its Job to a CronJob.
        let chain = std::iter::successors(Some(index), |owned| made_by[*owned]);
        let workload = chain.take(4).last().unwrap_or(index);
        match objects[workload]["kind"].as_str() {
            Some("DaemonSet" | "CronJob") => {}
            Some("StatefulSet") => places
                .entry(workload)
                .or_default()
                .push(format!("{}={node}", text(&pod["metadata"]["name"]))),
            _ => places.entry(workload).or_default().push(node.into()),
        }
    }
    for (workload, nodes) in places {
        json_patch::merge(
            &mut objects[workload],
            &json!({"metadata": {"annotations": {STARTS_ON: nodes.join(" ")}}}),
        );
    }

    let mut made_by = made_by.into_iter();
    objects.retain(|object| {
        if made_by.next().flatten().is_some() {
            return false;
        }
        let is_pinned = object["kind"] == "Pod"
            && owners(object).any(|owner| owner["kind"] == "DaemonSet" || owner["kind"] == "Node");
        if is_pinned {
            notes.push(format!(
                "passing over the pod {}, which belongs to one node; apply its DaemonSet",
                object["metadata"]["name"]
            ));
        }
        !is_pinned
    });
}

/// Whether an object comes from a server, going by what only a server or a controller writes.
fn is_dumped(object: &Value) -> bool {
    object["metadata"]["uid"].is_string() || owners(object).next().is_some()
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
            for (name, child) in fields.iter_mut() {
                drop_blanks(child, name);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_blanks(item, "");
            }
        }
        _ => {}
    }
}

/// Takes out of an object what a server has put there, so that another server accepts it.
pub fn strip_server_fields(object: &mut Value) {
    let is_dump = is_dumped(object);
    let operator = operator_of(object).cloned();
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
    // The claim will have another uid, and the volume would be kept from it.
    remove("/spec/claimRef", &["uid", "resourceVersion"]);
    if let Some(path) = pod_spec {
        // Accounts are passed over, and a real server refuses a pod that names a missing one.
        remove(path, &["serviceAccountName", "serviceAccount"]);
        if is_dump {
            remove(path, &["nodeName", "priority", "preemptionPolicy"]);
        }
    }
    if is_dump && is_job {
        remove("/spec", &["selector"]);
        remove(
            "/spec/template/metadata/labels",
            &["controller-uid", "batch.kubernetes.io/controller-uid"],
        );
    }
    if let Some(operator) = operator {
        // Autoscalers treat the pods of a custom controller in a way of their own.
        object["metadata"]["ownerReferences"] = json!([operator]);
    }
}
