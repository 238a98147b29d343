//! What the server fills in.

use base64::prelude::{BASE64_STANDARD, Engine};
use nodelab_objects::{labels, taints};
use serde_json::{Value, json};

use crate::embedded::failure::{Failure, Result};
use crate::embedded::json::Json;
use crate::embedded::store::{Key, Kind, Resource, Store};

/// Defaults that apply on every write.
pub(super) fn fill(resource: &Resource, value: &mut Value, now: impl Fn() -> String) {
    let kind = resource.id;
    match kind {
        _ if resource.custom => from_schema(&resource.schema, value),
        Kind::POD => pod(value),
        Kind::NODE => {
            value.set_default("spec", json!({}));
            value.set_default("status.allocatable", value.at("status.capacity").clone());
        }
        Kind::NAMESPACE => {
            let name = value.at("metadata.name").clone();
            value.set_key("metadata.labels", labels::NAMESPACE_NAME, name);
            value.set_default("spec.finalizers", json!(["kubernetes"]));
            value.set_default("status.phase", "Active");
        }
        Kind::DEPLOYMENT
        | Kind::REPLICA_SET
        | Kind::DAEMON_SET
        | Kind::STATEFUL_SET
        | Kind::JOB => workload(kind, value),
        Kind::PRIORITY_CLASS => value.set_default("preemptionPolicy", "PreemptLowerPriority"),
        Kind::CRON_JOB => {
            value.set_default("spec.concurrencyPolicy", "Allow");
            value.set_default("spec.suspend", false);
            value.set_default("spec.successfulJobsHistoryLimit", 3);
            value.set_default("spec.failedJobsHistoryLimit", 1);
        }
        Kind::STORAGE_CLASS => {
            value.set_default("volumeBindingMode", "Immediate");
            value.set_default("reclaimPolicy", "Delete");
        }
        Kind::CLAIM | Kind::VOLUME => value.set_default("status.phase", "Pending"),
        Kind::SECRET => secret(value),
        Kind::DEFINITION => definition(value, &now()),
        _ => {}
    }
}

/// A field gets its default only inside a parent that is there, or that has a default itself.
fn from_schema(schema: &Value, value: &mut Value) {
    if value.is_null() && schema["nullable"] != true {
        *value = schema["default"].clone();
    }
    match value {
        Value::Array(items) => {
            for item in items {
                from_schema(&schema["items"], item);
            }
        }
        Value::Object(fields) => {
            for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                if !property["default"].is_null() && !fields.contains_key(name) {
                    fields.insert(name.clone(), property["default"].clone());
                }
            }
            for (name, field) in fields {
                let described = schema["properties"].get(name);
                if let Some(schema) = described.or(schema.get("additionalProperties")) {
                    from_schema(schema, field);
                }
            }
        }
        _ => {}
    }
}

fn pod_spec(spec: &mut Value) {
    spec.set_default("restartPolicy", "Always");
    spec.set_default("schedulerName", "default-scheduler");
    spec.set_default("terminationGracePeriodSeconds", 30);
}

fn pod(pod: &mut Value) {
    let spec = pod.slot("spec");
    pod_spec(spec);
    let host_network = spec["hostNetwork"] == true;
    for list in ["containers", "initContainers"] {
        for container in spec.items_mut(list) {
            let limits = container.entries("resources.limits");
            let unrequested =
                limits.filter(|(name, _)| container.at("resources.requests").get(name).is_none());
            for (name, limit) in unrequested
                .map(|(k, v)| (k.clone(), v.clone()))
                .collect::<Vec<_>>()
            {
                container.set_key("resources.requests", &name, limit);
            }
            for port in container.items_mut("ports") {
                port.set_default("protocol", "TCP");
                if host_network {
                    port.set_default("hostPort", port["containerPort"].clone());
                }
            }
        }
    }
}

fn workload(kind: Kind, value: &mut Value) {
    let spec = value.slot("spec");
    pod_spec(spec.slot("template.spec"));
    if !matches!(kind, Kind::DAEMON_SET | Kind::JOB) {
        spec.set_default("replicas", 1);
    }
    match kind {
        Kind::DEPLOYMENT => {
            spec.set_default("revisionHistoryLimit", 10);
            spec.set_default("strategy.type", "RollingUpdate");
            if spec.text("strategy.type") == "RollingUpdate" {
                spec.set_default("strategy.rollingUpdate.maxSurge", "25%");
                spec.set_default("strategy.rollingUpdate.maxUnavailable", "25%");
            }
        }
        Kind::DAEMON_SET => spec.set_default("updateStrategy.type", "RollingUpdate"),
        Kind::STATEFUL_SET => {
            spec.set_default("podManagementPolicy", "OrderedReady");
            spec.set_default("updateStrategy.type", "RollingUpdate");
        }
        Kind::JOB => {
            if !spec.has("parallelism") {
                spec.set_default("completions", 1);
            }
            spec.set_default("parallelism", 1);
            spec.set_default("backoffLimit", 6);
        }
        _ => {}
    }
}

fn secret(secret: &mut Value) {
    let plain = secret.slot("stringData").take();
    secret.set("stringData", Value::Null);
    for (key, text) in plain.as_object().into_iter().flatten() {
        secret.set_key(
            "data",
            key,
            BASE64_STANDARD.encode(text.as_str().unwrap_or_default()),
        );
    }
    secret.set_default("type", "Opaque");
}

/// A definition is served from the moment it is stored.
fn definition(value: &mut Value, now: &str) {
    let kind = value.text("spec.names.kind").to_owned();
    value.set_default("spec.names.singular", kind.to_lowercase());
    value.set_default("spec.names.listKind", format!("{kind}List"));
    value.set_default("spec.conversion.strategy", "None");
    value.set("status.acceptedNames", value.at("spec.names").clone());
    let stored = value
        .items("spec.versions")
        .iter()
        .filter(|version| version["storage"] == true);
    value.set_list(
        "status.storedVersions",
        stored.map(|version| version["name"].clone()).collect(),
    );
    value.set_condition(
        "NamesAccepted",
        true,
        "NoConflicts",
        "no conflicts found",
        now,
    );
    value.set_condition(
        "Established",
        true,
        "InitialNamesAccepted",
        "the initial names have been accepted",
        now,
    );
}

/// What is added once, at creation.
pub(super) fn admit(store: &Store, kind: Kind, value: &mut Value) -> Result<()> {
    match kind {
        Kind::POD => return admit_pod(store, value),
        Kind::CLAIM => value.set_default("spec.storageClassName", store.default_storage_class()),
        Kind::JOB if value.at("spec.manualSelector") != true => {
            let uid = value.at("metadata.uid").clone();
            let name = value.at("metadata.name").clone();
            value.set_key(
                "spec.selector.matchLabels",
                "batch.kubernetes.io/controller-uid",
                uid.clone(),
            );
            for prefix in ["", "batch.kubernetes.io/"] {
                let labels = "spec.template.metadata.labels";
                value.set_key(labels, &format!("{prefix}controller-uid"), uid.clone());
                value.set_key(labels, &format!("{prefix}job-name"), name.clone());
            }
        }
        _ => {}
    }
    Ok(())
}

impl Store {
    /// The name of the newest StorageClass that is marked as the default.
    pub(crate) fn default_storage_class(&self) -> Option<String> {
        let classes = self.all(Kind::STORAGE_CLASS, None);
        let marked = classes.filter(|class| {
            class.value().at("metadata.annotations")["storageclass.kubernetes.io/is-default-class"]
                == "true"
        });
        Some(marked.max_by_key(|class| class.born)?.key.name.to_string())
    }
}

/// Gives a pod the overhead, node selector and tolerations of its RuntimeClass.
fn apply_runtime_class(store: &Store, pod: &mut Value) -> std::result::Result<(), String> {
    let name = pod.text("spec.runtimeClassName");
    if name.is_empty() {
        return Ok(());
    }
    let class = store.get(Kind::RUNTIME_CLASS, &Key::global(name));
    let class = class
        .ok_or(format!("RuntimeClass {name:?} not found"))?
        .value();
    if class.has("overhead.podFixed") {
        pod.set("spec.overhead", class.at("overhead.podFixed").clone());
    }
    for (key, value) in class
        .at("scheduling.nodeSelector")
        .as_object()
        .into_iter()
        .flatten()
    {
        pod.set_key("spec.nodeSelector", key, value.clone());
    }
    for toleration in class.items("scheduling.tolerations") {
        pod.push("spec.tolerations", toleration.clone());
    }
    Ok(())
}

fn admit_pod(store: &Store, pod: &mut Value) -> Result<()> {
    let forbid = |why: String| {
        Failure::forbidden(&store.resource(Kind::POD), pod.text("metadata.name"), why)
    };
    let class = match pod.text("spec.priorityClassName") {
        "" => {
            let marked = |json: &[u8]| {
                str::from_utf8(json).is_ok_and(|text| text.contains(r#""globalDefault":true"#))
            };
            let classes = store
                .all(Kind::PRIORITY_CLASS, None)
                .filter(|class| marked(&class.json));
            classes
                .map(|class| class.value())
                .min_by_key(|class| class.int("value"))
                .unwrap_or_default()
        }
        name => match store.get(Kind::PRIORITY_CLASS, &Key::global(name)) {
            Some(class) => class.value(),
            None => {
                return Err(forbid(format!(
                    "no PriorityClass with name {name} was found"
                )));
            }
        },
    };
    let priority = class.int("value");
    if let Some(given) = pod
        .at("spec.priority")
        .as_i64()
        .filter(|given| *given != priority)
    {
        return Err(forbid(format!(
            "the integer value of priority ({given}) must not be provided in pod spec; \
             priority admission controller computed {priority} from the given PriorityClass name"
        )));
    }
    pod.set("spec.priority", priority);
    pod.set("spec.priorityClassName", class.at("metadata.name").clone());
    pod.set(
        "spec.preemptionPolicy",
        class["preemptionPolicy"]
            .as_str()
            .unwrap_or("PreemptLowerPriority"),
    );
    apply_runtime_class(store, pod).map_err(|why| {
        let name = pod.text("metadata.name");
        Failure::forbidden(
            &store.resource(Kind::POD),
            name,
            format!("pod rejected: {why}"),
        )
    })?;
    pod.set_default("spec.serviceAccountName", "default");
    for key in [taints::NOT_READY, taints::UNREACHABLE] {
        let covers = |t: &Value| {
            [key, ""].contains(&t.text("key")) && ["NoExecute", ""].contains(&t.text("effect"))
        };
        if !pod.items("spec.tolerations").iter().any(covers) {
            let toleration = json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
            pod.push("spec.tolerations", toleration);
        }
    }
    for hook in store.pod_hooks.iter() {
        hook(pod);
    }
    pod.set("status.phase", "Pending");
    if pod.has("spec.schedulingGates") {
        let message = "Scheduling is blocked due to non-empty scheduling gates";
        pod.set_condition(
            "PodScheduled",
            false,
            "SchedulingGated",
            message,
            &store.clock.stamp(),
        );
    }
    Ok(())
}
