//! Proportional scaling, declared as upstream's manifests declare it.

use std::time::Duration;

use serde_json::json;

use crate::lab::{self, DEPLOYMENTS, Lab};

const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

#[tokio::test(start_paused = true)]
async fn replicas_follow_nodes_and_parameters_as_they_change() {
    let lab = Lab::embedded().await;
    let replicas = async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        lab.get(&format!("{DEPLOYMENTS}/dns")).await["spec"]["replicas"].take()
    };
    for name in ["a", "b"] {
        let status = json!({"allocatable": {"cpu": "3920m"}, "conditions": [{"type": "Ready", "status": "True"}]});
        lab.post(
            "/api/v1/nodes",
            json!({"metadata": {"name": name}, "status": status}),
        )
        .await;
    }
    lab.deploy("dns", 1).await;
    let mut template = lab::pod("scaler");
    template["spec"]["containers"][0]["command"] = json!([
        "/cluster-proportional-autoscaler",
        "--configmap=dns",
        "--target",
        "Deployment/dns",
        r#"--default-params={"linear": {"coresPerReplica": 2, "nodesPerReplica": 1}}"#,
    ]);
    let spec = json!({"selector": {"matchLabels": {"app": "scaler"}}, "template": template});
    lab.post(
        DEPLOYMENTS,
        json!({"metadata": {"name": "scaler"}, "spec": spec}),
    )
    .await;
    assert_eq!(replicas().await, 4);

    let ladder = json!({"ladder": r#"{"nodesToReplicas": [[1, 3], [2, 7]]}"#});
    lab.post(
        CONFIG_MAPS,
        json!({"metadata": {"name": "dns"}, "data": ladder}),
    )
    .await;
    assert_eq!(replicas().await, 7);

    // A bad edit leaves the ladder in force, and a cordoned node does not count.
    lab.patch(
        &format!("{CONFIG_MAPS}/dns"),
        json!({"data": {"ladder": "{"}}),
    )
    .await;
    lab.patch("/api/v1/nodes/b", json!({"spec": {"unschedulable": true}}))
        .await;
    assert_eq!(replicas().await, 3);
}
