//! The workloads of a real cluster, made into objects that begin as that cluster is.

use std::collections::{BTreeMap, BTreeSet};

use nodelab_input::{Error, Problem, format_duration};
use nodelab_mock_cloud::NodeAgent;
use nodelab_objects::labels;
use serde_json::{Value, json};

use super::{
    dumps::{self, Controllers},
    equivalents,
    kinds::{checker, pod_spec_path},
    manifests::Loaded,
    redact,
};

const USUAL_JOB_LENGTH: &str = "10m";
/// What a controller or the server puts on a pod, and a template does not have.
const POD_LABELS: [&str; 4] = [
    "controller-revision-hash",
    "pod-template-generation",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
];

/// The objects of a real cluster, as an `apply` step is to have them. They hold no secret, and each
/// workload says on which Nodes its pods start.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Snapshot {
    /// The objects, those that others need first.
    pub objects: Vec<Value>,
    /// What was assumed or left out.
    pub notes: Vec<String>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn title(object: &Value) -> String {
    let [namespace, name] = ["namespace", "name"].map(|key| text(&object["metadata"][key]));
    let slash = if namespace.is_empty() { "" } else { "/" };
    format!("the {} {namespace}{slash}{name}", text(&object["kind"]))
}

impl Snapshot {
    /// Takes the objects of a cluster, with its Nodes, as `kubectl get` gives them. `source` is the name to
    /// show in errors.
    pub fn of(source: &str, mut objects: Vec<Value>) -> Result<Self, Error> {
        let blame = |object: &Value| {
            let title = title(object);
            move |problem: Problem| {
                // The decoder's cause already begins with the path.
                let whole = problem.to_string();
                let cause = problem.cause();
                let names_field = problem
                    .path()
                    .last()
                    .is_some_and(|key| cause.contains(&format!("{key}: ")));
                Error::in_file(
                    source,
                    format!("{title}: {}", if names_field { cause } else { &whole }),
                )
            }
        };
        let mut notes = Vec::new();
        let nodes: Vec<_> = objects.extract_if(.., |it| it["kind"] == "Node").collect();
        for object in &mut objects {
            let blame = blame(object);
            equivalents::translate(object, &mut notes).map_err(blame)?;
        }
        equivalents::lend_templates(&mut objects, &mut notes);
        give_jobs_a_length(&mut objects, &mut notes);
        leave_out_the_idle(&mut objects, &mut notes);
        add_missing_volumes(&mut objects, &nodes, &mut notes);
        add_missing_owners(&mut objects, nodes.len(), &mut notes);
        dumps::drop_owned(&mut objects, &mut notes);

        let mut loaded = Loaded::default();
        for object in objects {
            let blame = blame(&object);
            add_known_fields(&mut loaded, object).map_err(blame)?;
        }
        let mut objects = loaded.finish();
        for object in &mut objects {
            redact::redact(object);
        }
        notes.append(&mut loaded.notes);
        Ok(Self { objects, notes })
    }
}

/// A real server has accepted every field, so one that is unknown here is newer, and no slip.
fn add_known_fields(loaded: &mut Loaded, mut object: Value) -> Result<(), Problem> {
    loop {
        let problem = match loaded.add_object(object.clone()) {
            Err(problem) if problem.cause().starts_with("Kubernetes has no field") => problem,
            added => return added,
        };
        let removed = problem.path().split_last().and_then(|(key, above)| {
            let pointer: String = above.iter().map(|key| format!("/{key}")).collect();
            object
                .pointer_mut(&pointer)?
                .as_object_mut()?
                .remove(key)
                .map(|_| key.clone())
        });
        let Some(key) = removed else {
            return Err(problem);
        };
        loaded.notes.push(format!(
            "left out the field `{key}` of a {}, which nodelab does not know",
            text(&object["kind"])
        ));
    }
}

/// Leaves out what has no bearing on a run, and says how much of each kind.
fn leave_out_the_idle(objects: &mut Vec<Value>, notes: &mut Vec<String>) {
    let mut counts = BTreeMap::<&str, BTreeMap<String, usize>>::new();
    objects.retain(|object| {
        let kind = text(&object["kind"]);
        let is_known = checker(text(&object["apiVersion"]), kind).is_ok_and(|it| it.is_some());
        let is_read = kind != "ConfigMap"
            || (redact::CONFIG_KEYS.iter()).any(|key| object["data"][key].is_string());
        let why = match dumps::reason_to_pass_over(object) {
            _ if kind == "NodePool" || kind == "EC2NodeClass" => {
                "only a core without groups would follow; give those under `nodePools`"
            }
            _ if !is_known || !is_read => "nodelab does not simulate",
            Some(reason) => reason,
            None => return true,
        };
        *counts
            .entry(why)
            .or_default()
            .entry(kind.into())
            .or_default() += 1;
        false
    });
    for (why, kinds) in counts {
        let kinds = Vec::from_iter(
            kinds
                .iter()
                .map(|(kind, count)| format!("{kind} ({count})")),
        );
        notes.push(format!("left out what {why}: {}", kinds.join(", ")));
    }
}

/// A Job takes as long as the last of its CronJob did. One that is running stays, beside its CronJob.
fn give_jobs_a_length(objects: &mut [Value], notes: &mut Vec<String>) {
    let makers = Controllers::among(objects);
    let mut lengths = BTreeMap::new();
    for job in objects.iter().filter(|it| it["kind"] == "Job") {
        let time = |key: &str| text(&job["status"][key]).parse::<jiff::Timestamp>().ok();
        if let (Some(cron), Some(start), Some(end)) =
            (makers.of(job), time("startTime"), time("completionTime"))
        {
            let latest = lengths.entry(cron).or_insert((end, start));
            *latest = (end, start).max(*latest);
        }
    }
    let mut assumed = Vec::new();
    for (index, object) in objects.iter_mut().enumerate() {
        let is_job = object["kind"] == "Job" || object["kind"] == "CronJob";
        if !is_job || dumps::reason_to_pass_over(object).is_some() {
            continue;
        }
        let Some(path) = pod_spec_path(object) else {
            continue;
        };
        let name = title(object);
        let known = lengths.get(&makers.of(object).unwrap_or(index));
        let known =
            known.map(|(end, start)| format_duration(end.duration_since(*start).unsigned_abs()));
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.remove("ownerReferences");
        }
        let Some(pod) = object.pointer_mut(path.trim_end_matches("/spec")) else {
            continue;
        };
        let mut containers = pod["spec"]["containers"].as_array().into_iter().flatten();
        if pod["metadata"]["annotations"][NodeAgent::RUN_ANNOTATION].is_string()
            || containers.all(|it| redact::sleep_of(it).is_some())
        {
            continue;
        }
        if known.is_none() {
            assumed.push(name);
        }
        let length = known.unwrap_or(USUAL_JOB_LENGTH.into());
        json_patch::merge(
            pod,
            &json!({"metadata": {"annotations": {NodeAgent::RUN_ANNOTATION: length}}}),
        );
    }
    if !assumed.is_empty() {
        notes.push(format!(
            "no finished Job shows how long these take, so their pods run for {USUAL_JOB_LENGTH}; correct `{}` in {}",
            NodeAgent::RUN_ANNOTATION,
            assumed.join(", ")
        ));
    }
}

/// A volume that a running pod has, and the dump lacks, is in the zone of that pod's Node.
fn add_missing_volumes(objects: &mut Vec<Value>, nodes: &[Value], notes: &mut Vec<String>) {
    let name = |object: &Value| text(&object["metadata"]["name"]).to_owned();
    let of_kind = |kind: &'static str| objects.iter().filter(move |it| it["kind"] == kind);
    let zones: BTreeMap<_, _> = (nodes.iter())
        .map(|it| (name(it), &it["metadata"]["labels"][labels::ZONE]))
        .collect();
    let claims: BTreeMap<_, _> = of_kind("PersistentVolumeClaim")
        .map(|it| ((text(&it["metadata"]["namespace"]), name(it)), it))
        .collect();
    let mut volumes: BTreeSet<_> = of_kind("PersistentVolume").map(name).collect();
    let mut added = Vec::new();
    for pod in of_kind("Pod") {
        let namespace = text(&pod["metadata"]["namespace"]);
        let zone = zones.get(text(&pod["spec"]["nodeName"]));
        if zone.is_none() {
            continue;
        }
        let mounts = pod["spec"]["volumes"].as_array().into_iter().flatten();
        for claim in mounts.filter_map(|it| it["persistentVolumeClaim"]["claimName"].as_str()) {
            let mut spec = match claims.get(&(namespace, claim.into())) {
                Some(listed) => listed["spec"].clone(),
                None => {
                    json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "", "volumeName": format!("{namespace}-{claim}"), "resources": {"requests": {"storage": "1Gi"}}})
                }
            };
            let volume = text(&spec["volumeName"]).to_owned();
            if volume.is_empty() || !volumes.insert(volume.clone()) {
                continue;
            }
            let is_share = spec["accessModes"]
                .as_array()
                .is_some_and(|it| it.contains(&"ReadWriteMany".into()));
            let in_zone = zone.filter(|it| it.is_string() && !is_share).map(|zone| {
                json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": labels::ZONE, "operator": "In", "values": [zone]}]}]}})
            });
            added.push(json!({
                "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": volume},
                "spec": {
                    "capacity": spec["resources"]["requests"], "accessModes": spec["accessModes"], "storageClassName": spec["storageClassName"],
                    "csi": {"driver": "volumes.nodelab.dev", "volumeHandle": volume},
                    "claimRef": {"namespace": namespace, "name": claim}, "nodeAffinity": in_zone,
                },
            }));
            if !claims.contains_key(&(namespace, claim.into())) {
                added.push(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"namespace": namespace, "name": claim}, "spec": spec.take()}));
            }
            notes.push(format!("the volume of the claim {namespace}/{claim} is not in the dump; took it to be in its pod's zone"));
        }
    }
    objects.append(&mut added);
}

/// Pods whose controller the dump lacks get one, so that they come back when they are lost.
fn add_missing_owners(objects: &mut Vec<Value>, node_count: usize, notes: &mut Vec<String>) {
    let makers = Controllers::among(objects);
    // By namespace, kind and name of the owner to be made.
    let mut orphans = BTreeMap::<(String, &str, String), Vec<usize>>::new();
    let mut operators = BTreeSet::new();
    for (index, pod) in objects.iter().enumerate() {
        let owner = dumps::owners(pod).find(|it| it["controller"] == true);
        let Some(owner) = owner else {
            continue;
        };
        if pod["kind"] != "Pod" || makers.of(pod).is_some() {
            continue;
        }
        let own_name = text(&pod["metadata"]["name"]);
        let (kind, name) = match text(&owner["kind"]) {
            kind if dumps::operator_of(pod).is_some() => {
                operators.insert(kind.to_owned());
                continue;
            }
            "DaemonSet" => ("DaemonSet", text(&owner["name"])),
            // A static pod is named after its Node.
            "Node" => (
                "DaemonSet",
                own_name
                    .trim_end_matches(text(&owner["name"]))
                    .trim_end_matches('-'),
            ),
            "ReplicaSet" | "ReplicationController" => ("ReplicaSet", text(&owner["name"])),
            _ => ("ReplicaSet", own_name),
        };
        let key = (
            text(&pod["metadata"]["namespace"]).to_owned(),
            kind,
            name.to_owned(),
        );
        orphans.entry(key).or_default().push(index);
    }
    notes.extend(operators.iter().map(|kind| format!("the pods of a {kind} are made again as they were when they are lost; their operator does nothing else")));

    for ((namespace, kind, name), pods) in orphans {
        let first = &objects[pods[0]];
        let is_static = dumps::owners(first).any(|it| it["kind"] == "Node");
        if is_static && pods.len() < node_count {
            continue;
        }
        let owner = owner_for(first, (kind, &name), pods.len());
        notes.push(match is_static {
            true => format!("the static pod {name} is on every Node, and acts as a DaemonSet"),
            false => format!(
                "the controller of {namespace}/{name} is not in the dump; a {kind} makes its pods"
            ),
        });
        for pod in pods {
            objects[pod]["metadata"]["ownerReferences"] = json!([{"kind": kind, "name": name}]);
        }
        objects.push(owner);
    }
}

fn owner_for(pod: &Value, (kind, name): (&str, &str), replicas: usize) -> Value {
    let metadata = &pod["metadata"];
    let mut labels = metadata["labels"].as_object().cloned().unwrap_or_default();
    labels.retain(|key, _| !POD_LABELS.contains(&key.as_str()));
    let selector = json!({"nodelab.dev/owner": crate::run::workload_label(name)});
    let mut template = json!({"metadata": {"labels": labels, "annotations": metadata["annotations"]}, "spec": pod["spec"]});
    let tidying = json!({
        "metadata": {"labels": selector, "annotations": {nodelab_objects::annotations::MIRROR_POD: null}},
        "spec": {"nodeName": null, "priority": null, "preemptionPolicy": null, "activeDeadlineSeconds": null, "ephemeralContainers": null, "restartPolicy": "Always"},
    });
    json_patch::merge(&mut template, &tidying);
    let mut spec = json!({"selector": {"matchLabels": selector}, "template": template});
    if kind == "DaemonSet" {
        // Its controller has tied this pod to one Node.
        json_patch::merge(&mut spec["template"]["spec"], &json!({"affinity": null}));
        if dumps::owners(pod).any(|it| it["kind"] == "Node") {
            spec["template"]["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
        }
    } else {
        spec["replicas"] = replicas.into();
    }
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"namespace": metadata["namespace"], "name": name}, "spec": spec})
}
