//! A cluster that has been imported starts as it was.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    common::{Ended, Folder, RunningMock, finish, nodelab},
    guide::guide_folder,
};

const SECRET: &str = "planted";
const SAMPLE: [&str; 4] = [
    "cluster/groups.json",
    "cluster/templates.json",
    "cluster/nodegroups.json",
    "cluster/dump.json",
];

/// The name of each workload's pods' Nodes, with their zones.
type Places = BTreeMap<String, Vec<(String, String)>>;

fn import(folder: &Folder, files: &[&str]) -> Ended {
    let mut command = crate::common::command();
    let ended = finish(
        command
            .args(["import", "--output", "world.yaml"])
            .args(files)
            .current_dir(folder.root()),
    )
    .exits(0);
    assert!(!format!("{ended:?}{}", folder.read("world.yaml")).contains(SECRET));
    ended
}

/// Later states of an object replace earlier ones.
fn places<'a>(
    nodes: impl Iterator<Item = &'a Value>,
    pods: impl Iterator<Item = &'a Value>,
) -> Places {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let zones: BTreeMap<_, _> = nodes
        .map(|it| {
            (
                text(&it["metadata"]["name"]),
                text(&it["metadata"]["labels"]["topology.kubernetes.io/zone"]),
            )
        })
        .collect();
    let is_of_a_node = |pod: &&Value| {
        ["DaemonSet", "Node"]
            .iter()
            .any(|kind| pod["metadata"]["ownerReferences"][0]["kind"] == *kind)
    };
    let latest: BTreeMap<_, _> = pods
        .filter(|it| !is_of_a_node(it))
        .map(|it| (text(&it["metadata"]["name"]), it))
        .collect();
    let mut places = Places::new();
    for (name, pod) in latest {
        let node = text(&pod["spec"]["nodeName"]);
        let is_numbered = pod["metadata"]["ownerReferences"][0]["kind"] == "StatefulSet";
        let workload = places
            .entry(if is_numbered {
                name
            } else {
                text(&pod["metadata"]["labels"]["app"])
            })
            .or_default();
        workload.push((node.clone(), zones.get(&node).cloned().unwrap_or_default()));
        workload.sort();
    }
    places
}

/// Runs the world for its first five minutes, and gives the result.
#[track_caller]
fn assert_starts_as(folder: &Folder, dump: &Value, cloud: &str) -> Value {
    let report = nodelab(&[
        "run",
        &folder.path("world.yaml"),
        "--json",
        "--report",
        &folder.path("out"),
    ])
    .exits(0)
    .json();
    let stream = folder.read(&format!("out/{cloud}/world.observations.jsonl"));
    let events: Vec<Value> = stream
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let seen = |kind: &'static str| {
        events
            .iter()
            .filter_map(move |event| event.get(kind)?.get("object"))
    };
    let dumped = |kind: &'static str| {
        dump["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(move |it| it["kind"] == kind)
    };
    assert_eq!(
        places(seen("node"), seen("pod")),
        places(dumped("Node"), dumped("Pod"))
    );
    for node in dumped("Node") {
        let twin = seen("node")
            .find(|it| it["metadata"]["name"] == node["metadata"]["name"])
            .unwrap();
        for (section, part) in [("status", "allocatable"), ("metadata", "labels")] {
            for (key, value) in node[section][part].as_object().unwrap() {
                assert_eq!(
                    &twin[section][part][key], value,
                    "{key} of {}",
                    node["metadata"]["name"]
                );
            }
        }
    }
    let result = report["results"][0].clone();
    assert!(result["outcome"]["lengthMs"].as_u64() >= Some(300_000));
    assert_eq!(result["outcome"]["waits"], json!({}));
    assert!(
        !result["timeline"]["moments"]
            .to_string()
            .contains("is creating"),
        "{}",
        result["timeline"]["moments"]
    );
    result
}

#[test]
fn the_sample_starts_as_it_is_in_any_region() {
    for region in ["us-east-1", "eu-central-1"] {
        let folder = guide_folder();
        for file in SAMPLE {
            folder.write(file, folder.read(file).replace("us-east-1", region));
        }
        assert!(folder.read(SAMPLE[3]).contains(SECRET));
        import(&folder, &SAMPLE);
        let result = assert_starts_as(
            &folder,
            &serde_json::from_str(&folder.read(SAMPLE[3])).unwrap(),
            "aws",
        );
        assert!(
            result["notes"].to_string().contains("Service (2)"),
            "{}",
            result["notes"]
        );

        let steps = format!(
            "steps:\n- fault: {{kind: preempt, group: prod-data, zone: {region}b}}\n- wait: 20s\n- expect: {{workloads: {{kafka: {{running: 3}}}}, outcome: {{podsLost: 1}}, within: 1 provision}}"
        );
        nodelab(&[
            "run",
            &folder.write(
                "loss.yaml",
                format!("version: 1\nworld: world.yaml\n{steps}"),
            ),
        ])
        .exits(0);
    }
}

/// A regional GKE cluster with one pool, in the shapes that Google's and Kubernetes's APIs give.
fn gke(folder: &Folder) -> Value {
    const API: &str = "https://www.googleapis.com/compute/v1/projects/shop";
    let zones = ["europe-west4-a", "europe-west4-b"];
    let base = |zone: usize| format!("gke-prod-main-5e1f000{zone}");
    let node_name = |index: usize| format!("{}-n{index}xq", base(index % 2));
    let groups = [0, 1].map(|zone| json!({
        "kind": "compute#instanceGroupManager", "name": format!("{}-grp", base(zone)), "baseInstanceName": base(zone),
        "zone": format!("{API}/zones/{}", zones[zone]), "instanceTemplate": format!("{API}/global/instanceTemplates/{}", base(zone)), "targetSize": 2 - zone,
    }));
    let templates = [0, 1].map(|zone| json!({"kind": "compute#instanceTemplate", "name": base(zone), "properties": {
        "machineType": "e2-standard-4", "disks": [{"boot": true, "initializeParams": {"diskSizeGb": "50"}}],
        "metadata": {"items": [
            {"key": "kube-labels", "value": "cloud.google.com/gke-nodepool=main,cloud.google.com/gke-max-pods-per-node=64"},
            {"key": "kube-env", "value": format!("KUBELET_KEY: {SECRET}\n")},
        ]},
    }}));
    folder.write(
        "groups.json",
        json!({"kind": "compute#instanceGroupManagerList", "items": groups}).to_string(),
    );
    folder.write(
        "templates.json",
        json!({"kind": "compute#instanceTemplateList", "items": templates}).to_string(),
    );

    let object = |version: &str, kind: &str, name: &str, spec: Value| json!({"apiVersion": version, "kind": kind, "metadata": {"namespace": "shop", "name": name, "uid": name, "labels": {"app": name}}, "spec": spec});
    let pod_spec = |cpu: &str| json!({"containers": [{"name": "app", "image": "app", "env": [{"name": "KEY", "value": SECRET}], "resources": {"requests": {"cpu": cpu}}}]});
    let workload = |app: &str, replicas: u32, spec: Value| json!({"replicas": replicas, "selector": {"matchLabels": {"app": app}}, "template": {"metadata": {"labels": {"app": app}}, "spec": spec}});
    let pod = |app: &str, [version, kind, owner]: [&str; 3], cpu: &str, node: usize| {
        let mut pod = object("v1", "Pod", &format!("{owner}-{node}"), pod_spec(cpu));
        pod["metadata"]["labels"] =
            json!({"app": app, "pod-template-hash": "5d4f", "rollouts-pod-template-hash": "7c9b"});
        pod["metadata"]["ownerReferences"] = json!([{"apiVersion": version, "kind": kind, "name": owner, "uid": owner, "controller": true}]);
        pod["spec"]["nodeName"] = node_name(node).into();
        pod["status"] = json!({"phase": "Running"});
        pod
    };
    let mut autoscaler = pod_spec("100m");
    autoscaler["containers"][0]["command"] = json!([
        "./cluster-autoscaler",
        "--v=4",
        "--cloud-provider=gce",
        "--expander",
        "most-pods",
        "--max-node-provision-time=20m",
        "--force-ds",
        format!("--auth-token={SECRET}"),
        "--node-group-auto-discovery=mig:namePrefix=gke-prod-main,min=1,max=6",
    ]);
    let mut rollout = workload("web", 2, pod_spec("2"));
    rollout["strategy"] = json!({"canary": {"steps": [{"setWeight": 20}]}});
    let trigger = json!({"type": "prometheus", "metadata": {"threshold": "100", "serverAddress": format!("https://me:{SECRET}@metrics")}});
    let target = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "web"});
    let mut own_autoscaler = object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "keda-hpa-web",
        json!({"scaleTargetRef": target, "maxReplicas": 9}),
    );
    own_autoscaler["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "web"}]);
    let mut operated = pod("db", ["postgresql.cnpg.io/v1", "Cluster", "db"], "3", 1);
    operated["spec"]["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "db"}}]);
    operated["spec"]["aFieldOfALaterRelease"] = true.into();

    let mut items = vec![
        object("argoproj.io/v1alpha1", "Rollout", "web", rollout),
        own_autoscaler,
        object(
            "keda.sh/v1alpha1",
            "ScaledObject",
            "web",
            json!({"scaleTargetRef": target, "minReplicaCount": 2, "maxReplicaCount": 9, "triggers": [trigger]}),
        ),
        object(
            "apps/v1",
            "Deployment",
            "scaler",
            workload("scaler", 1, autoscaler),
        ),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET}, "data": {"key": SECRET}}),
        pod("web", ["apps/v1", "ReplicaSet", "web-7c9b"], "2", 0),
        pod("web", ["apps/v1", "ReplicaSet", "web-7c9b"], "2", 2),
        pod(
            "scaler",
            ["apps/v1", "ReplicaSet", "scaler-5d4f"],
            "100m",
            2,
        ),
        operated,
    ];
    for index in 0..3 {
        let name = node_name(index);
        let zone = zones[index % 2];
        let labels = json!({"cloud.google.com/gke-nodepool": "main", "node.kubernetes.io/instance-type": "e2-standard-4", "topology.kubernetes.io/zone": zone, "topology.gke.io/zone": zone, "rack": format!("r{index}")});
        let mut proxy = pod("kube-proxy", ["v1", "Node", &name], "100m", index);
        proxy["metadata"]["name"] = format!("kube-proxy-{name}").into();
        items.extend([proxy, json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "spec": {"providerID": format!("gce://shop/{zone}/{name}")},
            "status": {"capacity": {"cpu": "4", "memory": "16393216Ki", "pods": "64"}, "allocatable": {"cpu": "3920m", "memory": "13591553Ki", "pods": "64"}},
        })]);
    }
    let dump = json!({"apiVersion": "v1", "kind": "List", "items": items});
    folder.write("dump.json", dump.to_string());
    import(folder, &["groups.json", "templates.json", "dump.json"]);
    dump
}

#[test]
fn a_gke_cluster_starts_as_it_is_under_its_own_flags() {
    let folder = Folder::new();
    let result = assert_starts_as(&folder, &gke(&folder), "gce");
    assert_eq!(
        result["terms"]["flags"],
        json!(["--expander=most-pods", "--max-node-provision-time=20m"])
    );
    for note in [
        "the Rollout web acts as",
        "in place of prometheus",
        "kube-proxy is on every Node",
        "--force-ds, since this core lacks",
        "aFieldOfALaterRelease",
        "Secret (1)",
    ] {
        assert!(
            result["notes"].to_string().contains(note),
            "{note}: {}",
            result["notes"]
        );
    }
}

#[test]
fn a_rollout_follows_its_scaled_object_and_an_operators_pod_comes_back_to_its_volume() {
    let folder = Folder::new();
    gke(&folder);
    let steps = "version: 1
world: world.yaml
steps:
  - load: {workload: web, level: 500, capacity: 100}
  - expect: {workloads: {web: {replicas: 5, running: 5}}, total: {launched: 3}, within: 10m}
  - fault: {kind: stockout, zone: b, for: 10m}
  - fault: {kind: stop, zone: b, count: 9, for: 1s}
  - expect: {workloads: {db-1: {pending: 1}}, within: 10m}
  - hold: {workloads: {db-1: {running: 0}}, for: 3m}
  - expect: {workloads: {db-1: {running: 1}}, within: 1h}";
    nodelab(&["run", &folder.write("s.yaml", steps)]).exits(0);
}

#[test]
fn chaos_and_sweeps_start_from_it_and_chaos_keeps_its_load() {
    let folder = Folder::new();
    gke(&folder);
    let file = folder.write("s.yaml", "version: 1\nworld: world.yaml\nsteps:\n  - load: {workload: web, level: 500, capacity: 100}\n  - wait: 10m");
    let report = nodelab(&["chaos", &file, "--seeds=2", "--shrink=0", "--json"])
        .exits(0)
        .json();
    for result in report["results"].as_array().unwrap() {
        assert!(
            result["outcome"]["unservedPercent"]["web"].as_f64() > Some(0.0),
            "{result}"
        );
    }
    let rows = nodelab(&[
        "sweep",
        &folder.path("world.yaml"),
        "--vary=boot=1m,2m",
        "--json",
    ])
    .exits(0)
    .json();
    assert_eq!(rows[1]["waitSeconds"]["max"], 0);
}

#[test]
fn a_mock_starts_from_it_and_can_be_imported_live() {
    let folder = Folder::new();
    gke(&folder);
    let mock = RunningMock::start("gce", &folder.read("world.yaml"));
    let again = mock.nodelab(&["import", "--json"]).exits(0).json();
    assert_eq!(
        again["groups"][0]["nodes"][1]["name"],
        "gke-prod-main-5e1f0000-n2xq"
    );
    let objects = again["setup"][0]["apply"].as_array().unwrap();
    let web = objects
        .iter()
        .find(|it| it["kind"] == "Deployment" && it["metadata"]["name"] == "web")
        .unwrap();
    let mut nodes: Vec<_> = web["metadata"]["annotations"]["nodelab.dev/starts-on"]
        .as_str()
        .unwrap()
        .split(' ')
        .collect();
    nodes.sort_unstable();
    assert_eq!(
        nodes,
        ["gke-prod-main-5e1f0000-n0xq", "gke-prod-main-5e1f0000-n2xq"]
    );
}
