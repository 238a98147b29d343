//! `--cluster kubeconfig`, on a real control plane furnished as kind furnishes one.

use std::{collections::BTreeSet, net::TcpListener, time::Duration};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch},
};
use nodelab_cluster::Cluster;
use nodelab_conformance::OWNED_LABEL;
use rustix::process::Signal;
use serde_json::json;
use tokio::runtime::Runtime;

use crate::{
    background::{Background, with_hangups},
    common::{Folder, command, eventually, finish, nodelab, outside_program},
};

const REAL_NODE: &str = "kind-control-plane";

/// Its pods would fit on the real node. The last steps follow.
const SCENARIO: &str = "version: 1
core: {priorities: [lab], maxNodes: 2}
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 0, max: 3, size: 1}]
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {groups: {lab: {ready: 2}}, pods: {running: 2}, within: boot + 30m}
";

struct Kind {
    client: Client,
    kubeconfig: String,
    _cluster: Cluster,
    runtime: Runtime,
}

fn api(client: &Client, version: &str, kind: &str, namespace: Option<&str>) -> Api<DynamicObject> {
    let (group, version) = version.split_once('/').unwrap_or(("", version));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}

/// All that the real node's kubelet does here.
async fn heartbeat(client: Client) {
    let leases = api(
        &client,
        "coordination.k8s.io/v1",
        "Lease",
        Some("kube-node-lease"),
    );
    loop {
        let renewal = Patch::Merge(json!({"spec": {"renewTime": MicroTime(Timestamp::now())}}));
        drop(leases.patch(REAL_NODE, &Default::default(), &renewal).await);
        tokio::time::sleep(Duration::from_secs(5)).await;
    }
}

impl Kind {
    fn start() -> anyhow::Result<Self> {
        let runtime = Runtime::new()?;
        let cluster = runtime.block_on(Cluster::local())?;
        let client = cluster.client();
        for object in serde_saphyr::from_str::<Vec<DynamicObject>>(include_str!("kind.yaml"))? {
            let types = object.types.clone().unwrap_or_default();
            let namespace = object.metadata.namespace.as_deref();
            let api = api(&client, &types.api_version, &types.kind, namespace);
            runtime.block_on(api.create(&Default::default(), &object))?;
        }
        runtime.spawn(heartbeat(client.clone()));
        let kubeconfig = runtime.block_on(cluster.kubeconfig())?;
        let kind = Self {
            client,
            kubeconfig: format!("--kubeconfig={}", kubeconfig.display()),
            _cluster: cluster,
            runtime,
        };
        eventually("the system pods are placed", || {
            (kind.nodes_of_pods_in("kube-system") == [REAL_NODE; 4]).then_some(())
        });
        Ok(kind)
    }

    fn list(&self, version: &str, kind: &str, namespace: Option<&str>) -> Vec<DynamicObject> {
        let api = api(&self.client, version, kind, namespace);
        let list = self.runtime.block_on(api.list(&Default::default()));
        list.expect("a list").items
    }

    fn nodes_of_pods_in(&self, namespace: &str) -> Vec<String> {
        let pods = self.list("v1", "Pod", Some(namespace));
        let nodes = pods
            .iter()
            .filter_map(|p| p.data["spec"]["nodeName"].as_str());
        nodes.map(str::to_owned).collect()
    }

    /// What exists, with what would change if it were replaced, edited or deleted.
    fn inventory(&self) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        for (version, kind) in [
            ("v1", "Node"),
            ("v1", "Pod"),
            ("v1", "ConfigMap"),
            ("v1", "Namespace"),
            ("apps/v1", "Deployment"),
            ("apps/v1", "ReplicaSet"),
            ("apps/v1", "DaemonSet"),
            ("coordination.k8s.io/v1", "Lease"),
        ] {
            for object in self.list(version, kind, None) {
                // The control plane writes these by itself, some time after its start.
                if object.name_any() == "kube-root-ca.crt" {
                    continue;
                }
                let name = object.name_any();
                let meta = &object.metadata;
                let spec = (kind == "Node").then(|| (&object.data["spec"], &meta.labels));
                let state = (&meta.uid, meta.generation, &meta.deletion_timestamp, spec);
                found.insert(format!("{kind} {name} {state:?}"));
            }
        }
        found
    }

    #[track_caller]
    fn is_as(&self, before: &BTreeSet<String>) {
        let now = self.inventory();
        let changes: Vec<_> = now.symmetric_difference(before).collect();
        assert!(changes.is_empty(), "{changes:#?}");
    }
}

#[test]
fn a_cluster_like_kinds_is_left_as_it_was_found() {
    if outside_program("NODELAB_CONTROL_PLANE").is_none() {
        return;
    }
    let kind = Kind::start().unwrap();
    let folder = Folder::new();
    let before = kind.inventory();
    let run = |last_steps: &str| {
        let file = folder.write("scenario.yaml", format!("{SCENARIO}{last_steps}"));
        let mut run = with_hangups();
        run.args(["run", &file, "--core=nodelab", "--cluster=kubeconfig"]);
        run.arg(&kind.kubeconfig).env("TMPDIR", folder.root());
        run
    };

    let shrinks = "  - fault: {kind: restart-core}
  - scale: {deployment: web, replicas: 1}
  - expect: {groups: {lab: {target: 1, terminated: 1}}, within: 2 unneeded + 30m}";
    finish(&mut run(shrinks)).exits(0);
    kind.is_as(&before);

    for signal in [Signal::INT, Signal::HUP, Signal::KILL] {
        let run = Background::start(&mut run("  - wait: 1h"));
        let nodes = eventually("every pod is placed", || {
            let has_daemons = kind.nodes_of_pods_in("kube-system").len() == 8;
            Some(kind.nodes_of_pods_in("default")).filter(|nodes| has_daemons && nodes.len() == 2)
        });
        assert!(!nodes.contains(&REAL_NODE.to_owned()), "{nodes:?}");
        assert!(kind.inventory().is_superset(&before));
        if run.end_with(signal).is_none() {
            assert_ne!(kind.inventory(), before);
            let cleaned = nodelab(&["clean", "--json", &kind.kubeconfig]).exits(0);
            assert!(cleaned.json()["removed"].as_u64() > Some(2));
        }
        kind.is_as(&before);
    }
    let again = nodelab(&["clean", "--json", &kind.kubeconfig]).exits(0);
    assert_eq!(again.json()["removed"], 0);
}

#[test]
fn a_mock_runs_only_the_pods_that_ask_for_its_nodes() {
    if outside_program("NODELAB_CONTROL_PLANE").is_none() {
        return;
    }
    let kind = Kind::start().unwrap();
    let folder = Folder::new();
    let before = kind.inventory();
    let world = format!("{SCENARIO}faults: [kind: foreign-node]");
    let mut mock = with_hangups();
    mock.args(["mock", &folder.write("world.yaml", world), "--json"]);
    mock.args(["--listen=127.0.0.1:0", "--cloud=clusterapi"]);
    mock.args(["--cluster=kubeconfig", &kind.kubeconfig]);
    let mut mock = Background::start(mock.env("TMPDIR", folder.root()));
    let url = mock.announcement()["url"].as_str().unwrap().to_owned();
    let secrets = crate::strangers::get(&url, "/api/v1/secrets", "host: localhost");
    assert!(secrets.starts_with("HTTP/1.0 403"), "{secrets}");
    let show = ["groups", "show", "lab", "--cloud=clusterapi", "--json"];
    let shown = nodelab(&[&show[..], &["--mock", &url]].concat()).json();
    assert_eq!(shown["template"]["spec"]["taints"][0]["key"], OWNED_LABEL);
    eventually("both Nodes are ready for pods", || {
        let nodes = kind.list("v1", "Node", None);
        let taints = nodes.iter().map(|node| node.data["spec"].to_string());
        (taints.filter(|it| !it.contains("not-ready")).count() == 3).then_some(())
    });

    let pods = api(&kind.client, "v1", "Pod", Some("default"));
    let start = |name: &str, tolerations, sign: &str| {
        let spec = json!({
            "nodeSelector": {OWNED_LABEL: "true"},
            "tolerations": tolerations,
            "containers": [{"name": "a", "image": "a"}],
        });
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        let pod = serde_json::from_value(pod).unwrap();
        let params = Default::default();
        eventually(name, || {
            kind.runtime.block_on(pods.create(&params, &pod)).ok()
        });
        eventually(sign, || {
            let pod = kind.runtime.block_on(pods.get(name)).unwrap();
            let status = pod.data["status"].to_string();
            assert!(name == "guest" || !status.contains("Running"), "{status}");
            status.find(sign)
        });
    };
    start("own", json!([]), "Unschedulable");
    start("tolerant", json!([{"operator": "Exists"}]), "PodScheduled");
    let by_name = json!([{"key": OWNED_LABEL, "operator": "Exists"}]);
    start("guest", by_name, "Running");
    let tolerant = kind.runtime.block_on(pods.get("tolerant")).unwrap();
    assert_eq!(tolerant.data["status"]["phase"], "Pending");

    let deleted = kind
        .runtime
        .block_on(pods.delete("own", &Default::default()));
    deleted.unwrap();
    assert_eq!(mock.end_with(Signal::HUP), Some(0));
    kind.is_as(&before);
    assert_eq!(folder.root().read_dir().unwrap().count(), 1);
}

#[test]
fn a_cluster_off_loopback_is_refused_without_a_connection() {
    // 0.0.0.0 is not loopback, yet a connection to it would come to this listener.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let server = format!("http://0.0.0.0:{}", listener.local_addr().unwrap().port());
    let config = json!({
        "current-context": "production",
        "clusters": [{"name": "production", "cluster": {"server": server}}],
        "contexts": [{"name": "production", "context": {"cluster": "production"}}],
    });
    let folder = Folder::new();
    let file = folder.write("kubeconfig", config.to_string());
    for args in [&["conform", "core", "--cluster=kubeconfig"][..], &["clean"]] {
        let ended = finish(command().args(args).env("KUBECONFIG", &file)).exits(2);
        assert!(ended.stderr.contains("production"), "{ended:?}");
        assert!(ended.stdout.is_empty() && listener.accept().is_err());
    }

    let named = ["clean", "--context=production", "--kubeconfig", &file];
    let _clean = Background::start(command().args(named));
    eventually("a named context is tried", || listener.accept().ok());
}
