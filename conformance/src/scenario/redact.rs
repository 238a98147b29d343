//! Takes out of a user's world what may be a secret and means nothing to a simulation.
//!
//! `import` does this to every object. Chaos does it before it runs anything, so that the file it
//! keeps is exactly what failed.

use std::collections::BTreeMap;

use nodelab_mock_cloud::NodeAgent;
use nodelab_objects::annotations;
use nodelab_workloads::{Needs, manifest};
use serde_json::{Value, json};

use crate::scenario::{File, kinds::pod_spec_path, steps::Step};

/// What scheduling, admission and autoscalers read of a container.
const CONTAINER_FIELDS: [&str; 8] = [
    "name",
    "image",
    "resources",
    "resizePolicy",
    "restartPolicy",
    "ports",
    "securityContext",
    "volumeMounts",
];
/// The flags by which a Deployment declares proportional scaling.
const PROPORTIONAL_FLAGS: [&str; 5] = [
    "--configmap",
    "--target",
    "--namespace",
    "--nodelabels",
    "--default-params",
];
/// The entries of a ConfigMap that proportional scaling and the priority expander read.
pub(super) const CONFIG_KEYS: [&str; 3] = ["linear", "ladder", "priorities"];
/// The domains whose annotations steer a scheduler, an autoscaler or the mock. Other tools copy whole
/// manifests and command lines into theirs.
const ANNOTATION_DOMAINS: [&str; 10] = [
    "autoscaler.nodelab",
    "autoscaling.alpha.kubernetes.io",
    "cluster-autoscaler.kubernetes.io",
    "controller.kubernetes.io",
    "karpenter.sh",
    "nodelab.dev",
    "pv.kubernetes.io",
    "storageclass.kubernetes.io",
    "volume.beta.kubernetes.io",
    "volume.kubernetes.io",
];
/// Free text for a storage driver, which often holds its credentials.
const DRIVER_FIELDS: [&str; 4] = ["volumeAttributes", "mountOptions", "parameters", "options"];
/// Tags advertise a group in many ways, so here it is the secret ones that are listed.
const SECRET_TAGS: [&str; 9] = [
    "userdata",
    "customdata",
    "startupscript",
    "shutdownscript",
    "sshkeys",
    "password",
    "secret",
    "token",
    "credential",
];
/// Keeps apart templates that differed only in what was taken out, so that they still roll out.
const REVISION: &str = "nodelab.dev/revision";

pub(crate) fn without_secrets(mut file: File) -> File {
    for group in &mut file.groups {
        group.tags.retain(|key, _| !is_secret_tag(key));
        if let Some(settings) = group.tags.get_mut("kube-env") {
            *settings = without_credentials(settings);
        }
    }
    (file.core.flags).retain(|flag| nodelab_report::masked_flag(flag) == *flag);
    for object in file.successors.as_array_mut().into_iter().flatten() {
        redact(object);
    }
    let mut revisions = Revisions::default();
    for step in file.setup.iter_mut().chain(&mut file.steps) {
        match step {
            Step::Apply(objects) => {
                for object in objects.as_array_mut().into_iter().flatten() {
                    let revision = revisions.of(object);
                    redact(object);
                    if let Some(revision) = revision {
                        let mark = json!({"metadata": {"annotations": {REVISION: revision}}});
                        json_patch::merge(&mut object["spec"]["template"], &mark);
                    }
                }
            }
            Step::Deploy(deploy) => {
                let mut object = deploy.deployment();
                let revision = revisions.of(&object);
                redact(&mut object);
                for (key, value) in &mut deploy.spec {
                    *value = object["spec"]["template"]["spec"][key].take();
                }
                deploy.spec.retain(|_, value| !value.is_null());
                (deploy.annotations).retain(|key, value| has_bearing(key, value));
                (deploy.annotations).extend(revision.map(|number| (REVISION.into(), number)));
            }
            _ => {}
        }
    }
    file
}

/// The pod templates that each workload has had.
#[derive(Default)]
struct Revisions(BTreeMap<String, Vec<Value>>);

impl Revisions {
    /// The number of this object's template, unless it is the workload's first.
    fn of(&mut self, object: &Value) -> Option<String> {
        pod_spec_path(object)?;
        let template = object["spec"].get("template")?;
        let metadata = &object["metadata"];
        let namespace = metadata["namespace"].as_str().unwrap_or("default");
        let workload = format!("{} {namespace} {}", object["kind"], metadata["name"]);
        let seen = self.0.entry(workload).or_default();
        if !seen.contains(template) {
            seen.push(template.clone());
        }
        let index = seen.iter().position(|earlier| earlier == template)?;
        (index > 0).then(|| (index + 1).to_string())
    }
}

pub(super) fn redact(object: &mut Value) {
    let is_proportional = manifest::needs(object) == Needs::PROPORTIONAL;
    let spec = pod_spec_path(object).and_then(|path| object.pointer_mut(path));
    for (key, list) in spec.and_then(Value::as_object_mut).into_iter().flatten() {
        if ["containers", "initContainers", "ephemeralContainers"].contains(&key.as_str()) {
            for container in list.as_array_mut().into_iter().flatten() {
                let flags = proportional_flags(container);
                let sleep = pre_stop_sleep(container);
                let times = start_and_run_times(container);
                retain(container, |key, _| CONTAINER_FIELDS.contains(&key));
                if container.is_object() {
                    json_patch::merge(container, &times);
                }
                if let Some(hook) = sleep {
                    container["lifecycle"] = json!({"preStop": hook});
                }
                if is_proportional && !flags.is_empty() {
                    container["args"] = flags.into();
                }
            }
        }
    }
    if object["kind"] == "ConfigMap" {
        retain(object, |key, _| key != "binaryData");
        if let Some(data) = object.get_mut("data") {
            retain(data, |key, _| CONFIG_KEYS.contains(&key));
        }
    }
    if let Some(spec) = object.get_mut("spec") {
        retain(spec, |key, _| key != "userData");
    }
    drop_free_text(object);
}

/// How long a container sleeps, if that is all that it does.
pub(super) fn sleep_of(container: &Value) -> Option<std::time::Duration> {
    NodeAgent::sleep_in(&Vec::from_iter(words_of(container).map(str::to_owned)))
}

fn words_of(container: &Value) -> impl Iterator<Item = &str> {
    let lists = ["command", "args"].map(|key| container[key].as_array());
    lists
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(Value::as_str)
}

/// The fields that say how long a container takes to be ready and to finish, and nothing else.
fn start_and_run_times(container: &Value) -> Value {
    let mut kept = json!({});
    for probe in ["startupProbe", "readinessProbe"] {
        if let Some(delay @ 1..) = container[probe]["initialDelaySeconds"].as_u64() {
            kept[probe] = json!({"tcpSocket": {"port": 1}, "initialDelaySeconds": delay});
        }
    }
    if let Some(length) = sleep_of(container) {
        kept["command"] = json!(["sleep", length.as_secs_f64().to_string()]);
    }
    kept
}

/// A sleep says how long the pod takes to stop. Any other hook may hold a secret, and has no effect.
fn pre_stop_sleep(container: &Value) -> Option<Value> {
    let hook = &container["lifecycle"]["preStop"];
    if hook["sleep"].is_object() {
        return Some(json!({"sleep": hook["sleep"]}));
    }
    let words = hook["exec"]["command"].as_array()?.iter();
    let command: Vec<_> = (words.filter_map(Value::as_str).map(str::to_owned)).collect();
    let seconds = NodeAgent::sleep_in(&command)?.as_secs_f64().to_string();
    Some(json!({"exec": {"command": ["sleep", seconds]}}))
}

fn proportional_flags(container: &Value) -> Vec<String> {
    let words: Vec<_> = words_of(container).collect();
    let flag_at = |(index, word): (usize, &&str)| {
        let apart = || Some((*word, *words.get(index + 1)?));
        let (name, value) = word.split_once('=').or_else(apart)?;
        (PROPORTIONAL_FLAGS.contains(&name)).then(|| format!("{name}={value}"))
    };
    words.iter().enumerate().filter_map(flag_at).collect()
}

/// Annotations and volumes occur at any depth, as in a StatefulSet's claims.
fn drop_free_text(value: &mut Value) {
    // A label may be called anything, and scheduling needs them all.
    let is_of_labels = |key: &str| ["labels", "matchLabels", "nodeSelector"].contains(&key);
    match value {
        Value::Array(items) => {
            for item in items {
                drop_free_text(item);
            }
        }
        Value::Object(fields) => {
            fields.retain(|key, _| !DRIVER_FIELDS.contains(&key.as_str()));
            for (key, child) in fields.iter_mut().filter(|(key, _)| !is_of_labels(key)) {
                match key.as_str() {
                    "annotations" => retain(child, |key, value| {
                        has_bearing(key, value.as_str().unwrap_or_default())
                    }),
                    // Its address may hold a password.
                    "gitRepo" => *child = json!({"repository": "redacted"}),
                    _ => drop_free_text(child),
                }
            }
        }
        _ => {}
    }
}

/// Whether to keep an annotation. A true or false value is no secret, and may be one that the core under test
/// obeys.
fn has_bearing(annotation: &str, value: &str) -> bool {
    let domain = annotation.split('/').next().unwrap_or_default();
    ["true", "false"].contains(&value)
        || annotation == annotations::MIRROR_POD
        || ANNOTATION_DOMAINS.iter().any(|ours| domain.ends_with(ours))
}

fn retain(object: &mut Value, keep: impl Fn(&str, &Value) -> bool) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|key, value| keep(key, value));
    }
}

fn is_secret_tag(key: &str) -> bool {
    let spelled = key.to_lowercase().replace(['-', '_'], "");
    // A template hint names a label or taint, which may have any word in it.
    !spelled.contains("autoscaler") && SECRET_TAGS.iter().any(|word| spelled.contains(word))
}

/// GKE's `kube-env` holds the kubelet's key and tokens among the settings that size a Node.
fn without_credentials(kube_env: &str) -> String {
    let mut is_secret = false;
    let is_kept = |line: &&str| {
        if !line.starts_with(char::is_whitespace) {
            let name = line.split(':').next().unwrap_or_default();
            is_secret = is_secret_tag(name) || name.contains("KEY") || name.contains("CERT");
        }
        !is_secret
    };
    kube_env.split_inclusive('\n').filter(is_kept).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Scenario;

    const WORLD: &str = r#"version: 1
groups:
  - name: lab
    machine: {cpu: 2, memory: 8Gi}
    max: 5
    tags: {User-Data: p1anted, team: blue, kube-env: "KUBELET_KEY: |\n  p1anted\nNODE_LABELS: a=b\n"}
steps:
  - deploy: {name: web, spec: {containers: [{name: a, image: a, env: [{name: A, value: p1anted}]}]}}
  - deploy: {name: web, spec: {containers: [{name: a, image: a, env: [{name: A, value: p1anted2}]}]}}
  - apply:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: env}, data: {A: p1anted}, binaryData: {B: p1anted0}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: dns}, data: {linear: '{"nodesPerReplica": 4}'}}
      - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: s}, provisioner: p, parameters: {key: p1anted}}
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: scaler, annotations: {kubernetes.io/change-cause: set env A=p1anted}}
        spec:
          selector: {matchLabels: {options: all}}
          template:
            metadata:
              labels: {options: all}
              annotations: {example.com/dsn: p1anted, example.com/pinned: "true", karpenter.sh/do-not-disrupt: 1h}
            spec:
              volumes: [{name: v, csi: {driver: d, volumeAttributes: {key: p1anted}}}]
              initContainers: [{name: i, image: i, command: [login, p1anted]}]
              terminationGracePeriodSeconds: 77
              containers:
                - {name: b, image: b, lifecycle: {preStop: {sleep: {seconds: 41}}, postStart: {exec: {command: [p1anted]}}}}
                - {name: c, image: c, lifecycle: {preStop: {exec: {command: [sh, -c, sleep 4321]}}}}
                - {name: e, image: e, command: [sleep, "987"], startupProbe: {exec: {command: [p1anted]}, initialDelaySeconds: 33}}
                - {name: d, image: d, lifecycle: {preStop: {exec: {command: [logout, p1anted]}}}}
                - name: a
                  image: a
                  args: [--configmap, dns, --target=deployment/web, --password=p1anted]
                  readinessProbe: {httpGet: {port: 1, httpHeaders: [{name: Authorization, value: p1anted}]}}
                  resources: {requests: {cpu: 123m}}
"#;

    #[test]
    fn secrets_go_and_what_steers_a_run_stays() {
        let given = Scenario::parse("world.yaml", WORLD).unwrap();
        let redacted = without_secrets((*given.file).clone());
        let yaml = Scenario::from_file(&redacted).unwrap().to_yaml();
        assert!(!yaml.contains("p1anted"), "{yaml}");
        for kept in [
            "team: blue",
            "NODE_LABELS: a=b",
            "nodesPerReplica",
            "example.com/pinned",
            "karpenter.sh/do-not-disrupt",
            "--configmap=dns",
            "--target=deployment/web",
            "options: all",
            "cpu: 123m",
            "terminationGracePeriodSeconds: 77",
            "seconds: 41",
            "initialDelaySeconds: 33",
            "\"987\"",
            "4321",
        ] {
            assert!(yaml.contains(kept), "{kept}: {yaml}");
        }
        assert_ne!(redacted.steps[0], redacted.steps[1]);
    }

    #[test]
    fn the_built_in_scenarios_keep_their_groups_and_read_back() {
        for scenario in Scenario::built_in() {
            let redacted = without_secrets((*scenario.file).clone());
            assert_eq!(redacted.groups, scenario.file.groups, "{}", scenario.name());
            Scenario::from_file(&redacted).unwrap();
        }
    }
}
