//! Checks one Kubernetes object as its kind, and mends what YAML makes of its text.

use k8s_openapi::{
    api::{apps, autoscaling, batch, core, node, policy, scheduling, storage},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use nodelab_input::{Problem, Time};
use nodelab_mock_cloud::NodeAgent;
use nodelab_objects::{Decode, Schedule};
use nodelab_quantity::Quantity;
use nodelab_workloads::manifest;
use serde_json::Value;

use super::{
    node_pool::{self, NodePool},
    steps::MAX_REPLICAS,
};

pub(super) type Check = fn(&Value) -> Result<(), Problem>;

/// The kinds that matter here, each in the versions that Kubernetes serves.
const KINDS: [(&str, &str, Check); 20] = [
    ("v1", "Pod", check::<core::v1::Pod>),
    ("v1", "Namespace", check::<core::v1::Namespace>),
    ("v1", "ConfigMap", check::<core::v1::ConfigMap>),
    (
        "v1",
        "PersistentVolume",
        check::<core::v1::PersistentVolume>,
    ),
    (
        "v1",
        "PersistentVolumeClaim",
        check::<core::v1::PersistentVolumeClaim>,
    ),
    ("apps/v1", "Deployment", check::<apps::v1::Deployment>),
    ("apps/v1", "ReplicaSet", check::<apps::v1::ReplicaSet>),
    ("apps/v1", "StatefulSet", check::<apps::v1::StatefulSet>),
    ("apps/v1", "DaemonSet", check::<apps::v1::DaemonSet>),
    ("batch/v1", "Job", check::<batch::v1::Job>),
    ("batch/v1", "CronJob", |object| {
        check::<batch::v1::CronJob>(object).and_then(|()| check_schedule(object))
    }),
    (
        "policy/v1",
        "PodDisruptionBudget",
        check::<policy::v1::PodDisruptionBudget>,
    ),
    (
        "scheduling.k8s.io/v1",
        "PriorityClass",
        check::<scheduling::v1::PriorityClass>,
    ),
    (
        "node.k8s.io/v1",
        "RuntimeClass",
        check::<node::v1::RuntimeClass>,
    ),
    (
        "storage.k8s.io/v1",
        "StorageClass",
        check::<storage::v1::StorageClass>,
    ),
    (
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        check::<autoscaling::v2::HorizontalPodAutoscaler>,
    ),
    (
        "autoscaling/v1",
        "HorizontalPodAutoscaler",
        check::<autoscaling::v1::HorizontalPodAutoscaler>,
    ),
    ("karpenter.sh/v1", node_pool::KIND, |object| {
        check::<NodePool>(object).and_then(|()| node_pool::check(object))
    }),
    // Only the core reads its spec.
    (
        "karpenter.k8s.aws/v1",
        node_pool::CLASS_KIND,
        check_metadata,
    ),
    // Kubernetes has no type for it; `prepare` checks the rest of autoscalers of every kind.
    (
        "autoscaling.k8s.io/v1",
        "VerticalPodAutoscaler",
        check_metadata,
    ),
];

fn check_metadata(object: &Value) -> Result<(), Problem> {
    check::<ObjectMeta>(&object["metadata"]).map_err(|problem| problem.within("metadata"))
}

fn check_schedule(job: &Value) -> Result<(), Problem> {
    let text = job["spec"]["schedule"].as_str();
    let zone = job["spec"]["timeZone"].as_str();
    let schedule = Schedule::parse(text.unwrap_or_default(), zone);
    schedule
        .map(drop)
        .map_err(|why| Problem::at("schedule", why).within("spec"))
}

/// How to check an object, if it is of a kind that matters here.
pub(super) fn checker(version: &str, kind: &str) -> Result<Option<Check>, Problem> {
    if let Some((.., check)) = KINDS.iter().find(|it| (it.0, it.1) == (version, kind)) {
        return Ok(Some(*check));
    }
    // Anyone may define a kind of the same name in a group of their own.
    let group = version.split('/').next().unwrap_or_default();
    let is_foreign = group.contains('.') && !group.ends_with(".k8s.io") && group != "karpenter.sh";
    match KINDS
        .iter()
        .find(|it| it.1.eq_ignore_ascii_case(kind.trim()))
    {
        Some((served, spelling, _)) if !is_foreign => Err(Problem::at(
            if kind == *spelling {
                "apiVersion"
            } else {
                "kind"
            },
            format!(
                "Kubernetes no longer serves this, or never did; it has {spelling} in {served}"
            ),
        )),
        // A slip here would lose a workload.
        None if ["apps", "batch"].contains(&group) && kind != "ControllerRevision" => Err(
            Problem::at("kind", format!("{version} has no kind {kind:?}")),
        ),
        _ => Ok(None),
    }
}

/// Checks an object that a step has made, such as the Deployment of a `deploy`.
pub(super) fn prepare_made(object: &mut Value) -> Result<(), Problem> {
    let check = checker(
        object["apiVersion"].as_str().unwrap_or_default(),
        object["kind"].as_str().unwrap_or_default(),
    )?;
    match check {
        Some(check) => prepare(object, check),
        None => Ok(()),
    }
}

pub(super) fn prepare(object: &mut Value, check: Check) -> Result<(), Problem> {
    normalize(object, "")?;
    for key in ["replicas", "parallelism"] {
        let count = object["spec"][key].as_i64();
        if count.is_some_and(|count| !(0..=MAX_REPLICAS.into()).contains(&count)) {
            let cause = format!("{key} must be 0 to {MAX_REPLICAS}");
            return Err(Problem::at(key, cause).within("spec"));
        }
    }
    let has_containers = |path| {
        object
            .pointer(path)
            .is_some_and(|spec| spec["containers"][0].is_object())
    };
    check(object)?;
    manifest::check(object)?;
    if pod_spec_path(object).is_some_and(|path| !has_containers(path)) {
        return Err(Problem::at("spec", "its pods have no containers"));
    }
    check_times(object)?;
    check_no_resource_claims(object)?;
    check_resource_names(object)
}

/// Places a problem under a JSON pointer.
fn under(path: &str, problem: Problem) -> Problem {
    let parents = path.rsplit('/').filter(|parent| !parent.is_empty());
    parents.fold(problem, Problem::within)
}

/// The node agent would pass over a time that it cannot read, and give the pod the usual one.
fn check_times(object: &Value) -> Result<(), Problem> {
    let Some(pod) = pod_spec_path(object).and_then(|path| path.strip_suffix("/spec")) else {
        return Ok(());
    };
    let path = format!("{pod}/metadata/annotations");
    for key in [
        NodeAgent::START_ANNOTATION,
        NodeAgent::RUN_ANNOTATION,
        NodeAgent::STOP_ANNOTATION,
    ] {
        let text = object.pointer(&path).and_then(|all| all[key].as_str());
        if let Some(Err(problem)) = text.map(str::parse::<Time>) {
            return Err(under(&path, Problem::at(key, format!("{key}: {problem}"))));
        }
    }
    Ok(())
}

/// No Node of the mock has devices to claim, so a verdict on such a pod would mean nothing.
fn check_no_resource_claims(object: &Value) -> Result<(), Problem> {
    let Some(path) = pod_spec_path(object) else {
        return Ok(());
    };
    if object
        .pointer(&format!("{path}/resourceClaims/0"))
        .is_none()
    {
        return Ok(());
    }
    let cause = "nodelab does not model resourceClaims; ask for a resource such as nvidia.com/gpu";
    Err(under(path, Problem::at("resourceClaims", cause)))
}

/// A pod that asks for `mem` or `gpu` would stay pending, as if the core had failed it.
fn check_resource_names(object: &Value) -> Result<(), Problem> {
    let spec = pod_spec_path(object).and_then(|path| object.pointer(path));
    let containers = (spec.into_iter())
        .flat_map(|spec| [&spec["containers"], &spec["initContainers"]])
        .filter_map(Value::as_array)
        .flatten();
    let mut names = containers
        .flat_map(|it| [&it["resources"]["requests"], &it["resources"]["limits"]])
        .filter_map(Value::as_object)
        .flat_map(|amounts| amounts.keys());
    let is_known = |name: &str| {
        ["cpu", "memory", "ephemeral-storage"].contains(&name)
            || name.starts_with("hugepages-")
            || name.contains('/')
    };
    if let Some(name) = names.find(|name| !is_known(name)) {
        let cause = format!(
            "{name:?} is no resource; write cpu, memory, ephemeral-storage or one with a domain, such as nvidia.com/gpu"
        );
        return Err(Problem::at("spec", cause));
    }
    Ok(())
}

/// Checks quantities, and writes as text the numbers and booleans that stand where text belongs.
fn normalize(value: &mut Value, key: &str) -> Result<(), Problem> {
    let holds_quantities =
        ["requests", "limits", "overhead", "podFixed", "capacity"].contains(&key);
    let holds_text = [
        "labels",
        "annotations",
        "nodeSelector",
        "matchLabels",
        "values",
        "data",
        "tags",
    ]
    .contains(&key);
    let children: Vec<(String, &mut Value)> = match value {
        Value::Object(fields) => fields
            .iter_mut()
            .map(|(key, child)| (key.clone(), child))
            .collect(),
        Value::Array(items) => items
            .iter_mut()
            .enumerate()
            .map(|(i, child)| (i.to_string(), child))
            .collect(),
        _ => return Ok(()),
    };
    for (name, child) in children {
        let is_text = holds_quantities
            || holds_text
            || ["sizeLimit", "averageValue"].contains(&name.as_str());
        let is_entry_value = name == "value" && key.parse::<usize>().is_ok();
        if (child.is_number() || child.is_boolean())
            && (is_text || (is_entry_value && child.is_boolean()))
        {
            *child = child.to_string().into();
        }
        let quantity = if holds_quantities {
            child.as_str()
        } else {
            None
        };
        match quantity.map(str::parse::<Quantity>) {
            Some(Err(error)) => return Err(Problem::at(name, error)),
            Some(Ok(amount)) if amount.millis() < 0 => {
                return Err(Problem::at(name, "an amount cannot be negative"));
            }
            _ => normalize(child, &name).map_err(|problem| problem.within(name))?,
        }
    }
    Ok(())
}

/// Decodes the object as its kind. A field that decoding drops is one that Kubernetes lacks.
fn check<K: Decode>(object: &Value) -> Result<(), Problem> {
    let typed = K::from_value(object).map_err(|error| {
        let keys = error
            .path()
            .iter()
            .map(|segment| segment.to_string().trim_matches(['[', ']']).to_owned());
        // The decoder quotes a misplaced value, which may be a secret.
        let cause = error.inner().to_string();
        let cause = cause
            .rsplit_once(", expected ")
            .map_or(cause.clone(), |(_, wanted)| format!("expected {wanted}"));
        keys.rev().fold(
            Problem::new(format!("{}: {cause}", error.path())),
            Problem::within,
        )
    })?;
    let known = typed.to_value().map_err(Problem::new)?;
    if let Some(problem) = unknown_field(object, &known) {
        return Err(problem);
    }
    Ok(())
}

fn unknown_field(written: &Value, known: &Value) -> Option<Problem> {
    match written {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, child)| !child.is_null())
            .find_map(|(key, child)| {
                let Some(known) = known.get(key) else {
                    return Some(Problem::at(
                        key,
                        format!("Kubernetes has no field `{key}` here"),
                    ));
                };
                unknown_field(child, known).map(|problem| problem.within(key))
            }),
        Value::Array(items) => (items.iter().enumerate()).find_map(|(index, child)| {
            unknown_field(child, &known[index]).map(|problem| problem.within(index))
        }),
        _ => None,
    }
}

/// Where an object keeps the spec of its pods, as a JSON pointer.
pub(crate) fn pod_spec_path(object: &Value) -> Option<&'static str> {
    match object["kind"].as_str()? {
        "Pod" => Some("/spec"),
        "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" | "Job" => {
            Some("/spec/template/spec")
        }
        "CronJob" => Some("/spec/jobTemplate/spec/template/spec"),
        _ => None,
    }
}

/// An object that a step makes, in the form in which it was checked.
pub(crate) fn tidied(mut object: Value) -> Value {
    // Any problem was reported when the scenario was read.
    drop(normalize(&mut object, ""));
    object
}

#[test]
fn a_time_to_stop_that_is_no_time_is_refused() {
    let read = |time: &str| {
        let text = format!(
            "version: 1\ngroups: [{{name: lab, machine: {{cpu: 2, memory: 8Gi}}, max: 5}}]\nsteps:\n  - deploy: {{name: web, requests: {{cpu: 1}}, annotations: {{nodelab.dev/stops-in: {time}}}}}\n"
        );
        crate::Scenario::parse("stops.yaml", &text)
    };
    assert!(read("2 scan").is_ok());
    let said = read("soon").unwrap_err().to_string();
    assert!(said.contains("stops-in: \"soon\" is not a time"), "{said}");
}
