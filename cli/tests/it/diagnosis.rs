//! `nodelab explain` and `nodelab audit`, on the three-stage incident.

use nodelab_conformance::Cloud;
use serde_json::{Value, json};

use crate::common::{Folder, RunningMock, command, eventually, finish};

const GROUP: &str = "{name: ssd, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 9, size: 2, tags: {nodelab-hourly-price: 0.25}";

fn world(labels: &str) -> String {
    format!("version: 1\ngroups: [{GROUP}, {labels}: {{disk: ssd}}}}]\n")
}

fn pod_spec(cpu: &str) -> Value {
    json!({"nodeSelector": {"disk": "ssd"}, "containers": [{"name": "c", "image": "pause", "resources": {"requests": {"cpu": cpu}}}]})
}

fn deployment(name: &str, replicas: u32, cpu: &str) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec(cpu)});
    let spec =
        json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

fn send(mock: &RunningMock, method: reqwest::Method, path: &str, object: &Value) {
    drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
    let content_type = if method == reqwest::Method::PATCH {
        "application/merge-patch+json"
    } else {
        "application/json"
    };
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let request = client
        .request(method, format!("{}{path}", mock.url))
        .header("content-type", content_type);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(async {
        request
            .body(object.to_string())
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap()
    });
}

fn create(mock: &RunningMock, api: &str, plural: &str, object: &Value) {
    send(
        mock,
        reqwest::Method::POST,
        &format!("{api}/namespaces/default/{plural}"),
        object,
    );
}

#[track_caller]
fn says(mock: &RunningMock, command: &[&str], words: &[&str]) {
    eventually(&format!("{command:?} says {words:?}"), || {
        let said = mock.nodelab(command);
        assert_ne!(said.code, 2, "{said:?}");
        words
            .iter()
            .all(|word| said.stdout.contains(word))
            .then_some(())
    });
}

#[test]
fn stage_one_a_template_lacks_a_label() {
    let mock = RunningMock::start("aws", &world("hiddenLabels"));
    says(
        &mock,
        &["audit"],
        &[
            "template-differs",
            "its Nodes have the label disk=ssd, and its template does not",
        ],
    );

    let mock = RunningMock::start(
        "aws",
        &world("hiddenLabels").replace("min: 1, max: 9, size: 2", "max: 9"),
    );
    create(
        &mock,
        "/apis/apps/v1",
        "deployments",
        &deployment("release", 3, "900m"),
    );
    says(
        &mock,
        &["explain"],
        &["and 2 like it", "ssd would not help", "disk"],
    );
}

#[test]
fn stage_two_instances_are_billed_and_never_register() {
    let mock = RunningMock::start("aws", &world("labels"));
    assert_eq!(mock.nodelab(&["audit"]).exits(0).stdout, "nothing found\n");
    mock.fault(&["add", "never-registers"]).exits(0);
    mock.nodelab(&["groups", "increase", "ssd", "2"]).exits(0);
    let findings = eventually("both instances run", || {
        let findings = mock.nodelab(&["audit", "--json"]).json()["findings"]
            .as_array()?
            .clone();
        (findings.len() == 2).then_some(findings)
    });
    assert!(
        findings
            .iter()
            .all(|finding| finding["kind"] == "never-joined"),
        "{findings:?}"
    );
    assert_eq!(findings[0]["hourlyCost"], 0.25);
    mock.nodelab(&["audit"]).exits(1);
}

#[test]
fn stage_three_a_debug_pod_a_budget_and_a_forgotten_annotation_keep_nodes() {
    let mock = RunningMock::start("aws", &world("labels"));
    let budget = json!({"metadata": {"name": "strict"}, "spec": {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "reports"}}}});
    create(&mock, "/apis/policy/v1", "poddisruptionbudgets", &budget);
    create(
        &mock,
        "/apis/apps/v1",
        "deployments",
        &deployment("reports", 1, "100m"),
    );
    create(
        &mock,
        "/api/v1",
        "pods",
        &json!({"metadata": {"name": "debug"}, "spec": pod_spec("100m")}),
    );
    says(&mock, &["explain", "nodes"], &["default/debug", "strict"]);

    let node = mock.nodelab(&["explain", "nodes", "--json"]).json()[0]["node"]
        .as_str()
        .unwrap()
        .to_owned();
    let annotation = json!({"metadata": {"annotations": {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}}});
    send(
        &mock,
        reqwest::Method::PATCH,
        &format!("/api/v1/nodes/{node}"),
        &annotation,
    );
    says(&mock, &["audit"], &["protected-node", &node]);
    says(
        &mock,
        &["explain", &format!("node/{node}")],
        &["scale-down-disabled"],
    );
}

#[test]
fn an_audit_finds_each_way_to_protect_a_pod() {
    let evict = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    let disrupt = "karpenter.sh/do-not-disrupt";
    let pool = format!("{CATALOGUE}  instances: [{{pool: default, machine: c5a.large}}]\n");
    for (world, is_pool) in [(world("labels"), false), (pool, true)] {
        let mock = RunningMock::start("aws", &world);
        let pods = [
            ("pod-a", evict, "true", false),
            ("pod-b", disrupt, "false", false),
            ("pod-c", disrupt, "-30m", false),
            ("pod-d", disrupt, "true", is_pool),
            ("pod-e", disrupt, "30m", is_pool),
            ("pod-f", evict, "false", true),
            ("pod-g", evict, "on-completion", true),
        ];
        let mut spec = pod_spec("10m");
        spec["nodeSelector"] = json!({});
        spec["tolerations"] = json!([{"operator": "Exists"}]);
        for (name, key, value, _) in pods {
            let metadata = json!({"name": name, "annotations": {key: value}});
            let pod = json!({"metadata": metadata, "spec": spec});
            create(&mock, "/api/v1", "pods", &pod);
        }
        let kept = pods.iter().filter(|(.., is_kept)| *is_kept);
        says(
            &mock,
            &["audit"],
            &Vec::from_iter(kept.map(|(name, ..)| *name)),
        );
        let said = mock.nodelab(&["audit"]).stdout;
        for (name, .., is_kept) in pods {
            assert_eq!(said.contains(name), is_kept, "{name}: {said}");
        }
    }
}

#[test]
fn kubeconfig_may_list_several_files() {
    let mock = RunningMock::start("clusterapi", &world("labels"));
    let folder = Folder::new();
    let empty = folder.write("empty", "apiVersion: v1\nkind: Config\n");
    let list = [folder.path("missing"), empty, mock.kubeconfig.clone()].join(":");
    let cloud = [
        "--cloud=clusterapi",
        "--clusterapi-kubeconfig",
        &mock.kubeconfig,
    ];
    let ended = finish(
        command()
            .args(["explain", "nodes", "--json"])
            .args(cloud)
            .env("KUBECONFIG", list),
    );
    assert_eq!(ended.exits(0).json().as_array().unwrap().len(), 2);
}

#[test]
fn the_mock_takes_its_seed_from_the_file() {
    let nodes = |seed: u64| {
        let mock = RunningMock::start("aws", &format!("{}seed: {seed}\n", world("labels")));
        mock.nodelab(&["groups", "show", "ssd"]).exits(0).stdout
    };
    assert_ne!(nodes(1), nodes(2));
    assert_eq!(nodes(1), nodes(1));
}

#[test]
fn a_manifest_is_explained_down_to_the_resource_that_binds() {
    let mock = RunningMock::start("aws", &world("labels"));
    let folder = Folder::new();
    let manifest = folder.write("big.yaml", deployment("big", 1, "3").to_string());
    says(
        &mock,
        &["explain", &manifest],
        &["default/big", "insufficient cpu"],
    );
    mock.nodelab(&["explain", "pod/nobody"]).exits(2);
}

#[test]
fn a_healthy_world_is_clean_and_what_goes_astray_is_found_on_every_cloud() {
    for cloud in Cloud::ALL {
        let mock = RunningMock::start(cloud.as_str(), &world("labels"));
        assert_eq!(
            mock.nodelab(&["audit", "--json"]).json()["findings"],
            json!([]),
            "{cloud}"
        );
        // Cluster API has no disks or addresses of its own to list.
        if *cloud != Cloud::ClusterApi {
            mock.fault(&["add", "leak-attachments"]).exits(0);
            let shown = mock.nodelab(&["groups", "show", "ssd", "--json"]).json();
            mock.nodelab(&[
                "groups",
                "delete",
                "ssd",
                shown["instances"][0]["providerId"].as_str().unwrap(),
            ])
            .exits(0);
            says(&mock, &["audit"], &["leftover-disk", "leftover-address"]);
        }
        mock.fault(&["add", "missing-provider-id"]).exits(0);
        mock.nodelab(&["groups", "increase", "ssd", "1"]).exits(0);
        says(&mock, &["audit"], &["no-provider-id"]);
    }
}

const CATALOGUE: &str = "version: 1
machines:
  - {name: c5a.large, cpu: 2, memory: 4Gi, price: 0.096}
  - {name: m5a.large, cpu: 2, memory: 8Gi, price: 0.112}
catalogue:
  machines: [c5a.large, m5a.large]
  zones: [a]
";

fn node_pool(name: &str, key: &str) -> Value {
    let requirements = json!([
        {"key": key, "operator": "In", "values": ["c", "m"]},
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
    ]);
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let spec = json!({"requirements": requirements, "nodeClassRef": class, "terminationGracePeriod": "1h"});
    let template = json!({"metadata": {"labels": {"disk": "ssd"}}, "spec": spec});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": {"template": template}})
}

#[test]
fn node_pools_are_explained_with_prices_and_a_wrong_prefix_is_named() {
    const WRONG: &str = "eks.amazonaws.com/instance-category";
    const HINT: &str = "the prefix eks.amazonaws.com/ is wrong here, where the label is karpenter.k8s.aws/instance-category";
    let mock = RunningMock::start("aws", CATALOGUE);
    let folder = Folder::new();
    for pool in [
        node_pool("auto", WRONG),
        node_pool("oss", "karpenter.k8s.aws/instance-category"),
    ] {
        send(
            &mock,
            reqwest::Method::POST,
            "/apis/karpenter.sh/v1/nodepools",
            &pool,
        );
    }
    let mut web = deployment("web", 1, "1");
    web["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["memory"] =
        "2Gi".into();
    let manifest = folder.write("web.yaml", web.to_string());
    assert_eq!(
        mock.nodelab(&["explain", &manifest]).exits(0).stdout,
        format!(
            "default/web
  NodePool auto would not help: no offering meets {WRONG} in (c, m): {HINT}
  NodePool oss would help, with the first in stock of
    c5a.large on-demand in us-east-1a at $0.0960/h: memory binds, 66% requested, room for 1 like it
    m5a.large on-demand in us-east-1a at $0.1120/h: cpu binds, 52% requested, room for 1 like it
"
        )
    );
    says(
        &mock,
        &["explain", "nodepools"],
        &[HINT, "spec.template.spec.terminationGracePeriod"],
    );

    web["spec"]["template"]["spec"]["nodeSelector"][WRONG] = "c".into();
    let manifest = folder.write("web.yaml", web.to_string());
    let reason = &mock.nodelab(&["explain", &manifest, "--json"]).json()[0]["pools"][1]["reason"];
    assert_eq!(reason, &format!("missing label {WRONG}=c: {HINT}"));
}

#[test]
fn an_audit_knows_instances_that_are_in_no_group() {
    let world = format!("{CATALOGUE}  instances: [{{pool: default, machine: c5a.large}}]\n");
    let mock = RunningMock::start("aws", &world);
    says(
        &mock,
        &["audit"],
        &["not-registered", "NodePool default", "$0.096/h"],
    );

    let node = mock.nodelab(&["audit", "--json"]).json()["findings"][0]["subject"].clone();
    let path = format!("/api/v1/nodes/{}", node.as_str().unwrap());
    send(
        &mock,
        reqwest::Method::PATCH,
        &path,
        &json!({"spec": {"taints": null}}),
    );
    assert_eq!(mock.nodelab(&["audit"]).exits(0).stdout, "nothing found\n");
}
