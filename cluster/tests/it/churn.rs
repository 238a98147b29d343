//! The scheduler and the budget controller work from what changed. After any run of changes they
//! must agree with a count from scratch.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Api;
use nodelab_cluster::Cluster;
use nodelab_scheduling::{NodeShape, PodShape, Snapshot};
use serde_json::{Value, json};

use crate::lab::{Lab, MERGE, condition, items, merged, names};

fn rules(app: usize) -> Value {
    let term =
        |key, app| json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}});
    let required = |kind: &str, term| json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let spread = merged(
        term("zone", "app1"),
        json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}),
    );
    match app {
        1 => json!({"topologySpreadConstraints": [spread]}),
        2 => required("podAntiAffinity", term("zone", "app0")),
        3 => required("podAffinity", term("kubernetes.io/hostname", "app1")),
        4 => json!({"priorityClassName": "system-cluster-critical"}),
        _ => json!({}),
    }
}

async fn disturb(lab: &Lab, rng: &mut fastrand::Rng) {
    let node = format!("n{}", rng.u8(..5));
    let path = lab.node_path(&node);
    let zone = json!({"metadata": {"labels": {"zone": rng.u8(..3).to_string()}}});
    match rng.u8(..8) {
        _ if lab.get(&path).await["code"] == 404 => lab.node(&node, zone).await,
        0 => drop(lab.delete(&path).await),
        1 => drop(lab.patch(&path, MERGE, zone).await),
        2 => drop(
            lab.patch(&path, MERGE, json!({"spec": {"unschedulable": rng.bool()}}))
                .await,
        ),
        3 | 4 => {
            if let Some(pod) = rng.choice(names(&lab.get("pods").await)) {
                lab.evict(pod).await;
            }
        }
        _ => {
            let replicas = json!({"spec": {"replicas": rng.u8(..6)}});
            lab.patch(&format!("replicasets/app{}", rng.u8(..5)), MERGE, replicas)
                .await;
        }
    }
}

async fn check(lab: &Lab, place: &str) {
    let mut cluster = Snapshot::new();
    for node in Api::<Node>::all(lab.client.clone())
        .list(&Default::default())
        .await
        .unwrap()
    {
        cluster.add_node(NodeShape::from_node(&node));
    }
    let pods = Api::<Pod>::all(lab.client.clone())
        .list(&Default::default())
        .await
        .unwrap();
    let shapes: Vec<_> = pods.iter().map(PodShape::from_pod).collect();
    for (pod, node) in shapes
        .iter()
        .filter_map(|pod| Some((pod, pod.node_name()?)))
    {
        cluster.add_pod(pod.clone(), node);
    }
    for node in cluster.nodes() {
        assert!(
            node.requested().cpu_millis() <= 2000,
            "{place}: {} is overfull",
            node.name()
        );
        for pod in shapes.iter().filter(|pod| pod.node_name().is_none()) {
            assert!(
                cluster.fits(pod, node.name()).is_err(),
                "{place}: {} fits {}",
                pod.name(),
                node.name()
            );
        }
    }
    let covered = lab.get("pods?labelSelector=app=app0").await;
    let ready = items(&covered)
        .iter()
        .filter(|pod| condition(pod, "Ready")["status"] == "True");
    let status = &lab.get("poddisruptionbudgets/app0").await["status"];
    assert_eq!(
        json!([status["expectedPods"], status["currentHealthy"]]),
        json!([items(&covered).len(), ready.count()]),
        "{place}"
    );
}

#[tokio::test(start_paused = true)]
async fn no_pod_is_left_pending_that_could_run() {
    for seed in 10..16 {
        let cluster = Cluster::embedded();
        let lab = Lab::new(cluster.client(), "lab").await;
        let _kubelet = lab.kubelet();
        let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "app0"}}});
        lab.create(
            "poddisruptionbudgets",
            json!({"metadata": {"name": "app0"}, "spec": spec}),
        )
        .await;
        for app in 0..5 {
            let spec = json!({"replicas": 3, "template": {"spec": rules(app)}});
            lab.create(
                "replicasets",
                lab.workload(&format!("app{app}"), &format!("{}00m", app + 3), spec),
            )
            .await;
        }
        let mut rng = fastrand::Rng::with_seed(seed);
        for step in 0..60 {
            disturb(&lab, &mut rng).await;
            tokio::time::sleep(Duration::from_secs(rng.u64(1..30))).await;
            check(&lab, &format!("seed {seed}, step {step}")).await;
        }
    }
}
