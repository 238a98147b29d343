//! VerticalPodAutoscalers from usage to new pods.

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::lab::{Lab, PODS, eventually};

const AUTOSCALERS: &str = "/apis/autoscaling.k8s.io/v1/namespaces/default/verticalpodautoscalers";
const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
/// Four turns of the updater.
const A_WHILE: Duration = Duration::from_secs(6);
const WRITTEN: &str = "100m";
/// For pods that use 1 CPU each.
const RECOMMENDED: &str = "1168m";

/// Starts any new pods, and gives all their CPU requests.
async fn requests(lab: &Lab, app: &str) -> Vec<String> {
    let mut requests = Vec::new();
    for pod in lab.pods(app).await {
        if pod["status"]["phase"] == "Pending" {
            lab.run(&pod, true).await;
        }
        requests.push(
            pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]
                .as_str()
                .unwrap()
                .to_owned(),
        );
    }
    requests.sort();
    requests
}

async fn reach(lab: &Lab, app: &str, wanted: [&str; 2]) {
    let reached = eventually(async || (requests(lab, app).await == wanted).then_some(())).await;
    assert!(
        reached.is_some(),
        "{app} has {:?}, not {wanted:?}",
        requests(lab, app).await
    );
}

/// Gives the recommendation, once the pods' requests are outside it.
async fn autoscale(lab: &Lab, app: &str, mode: &str, mut policy: Value) -> Value {
    reach(lab, app, [WRITTEN; 2]).await;
    lab.load(app, json!({"level": 0, "idle": {"cpu": 1}}));
    policy["containerName"] = "*".into();
    policy["controlledResources"] = json!(["cpu"]);
    let spec = json!({
        "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": app},
        "updatePolicy": {"updateMode": mode}, "resourcePolicy": {"containerPolicies": [policy]},
    });
    let autoscaler = json!({"apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler", "metadata": {"name": app}, "spec": spec});
    lab.post(AUTOSCALERS, autoscaler).await;
    let recommended = eventually(async || {
        let autoscaler = lab.get(&format!("{AUTOSCALERS}/{app}")).await;
        let found = &autoscaler["status"]["recommendation"]["containerRecommendations"][0];
        (found["lowerBound"]["cpu"].as_str()? != "25m").then(|| found.clone())
    });
    recommended.await.expect(app)
}

async fn mode(lab: &Lab, mode: &str, evicts: bool, new_pod: &str) {
    let app = &mode.to_lowercase();
    lab.deploy(app, 2).await;
    reach(lab, app, [WRITTEN; 2]).await;
    let first = lab.pods(app).await.remove(0)["metadata"].take();
    assert_eq!(
        autoscale(lab, app, mode, json!({})).await["target"],
        json!({"cpu": RECOMMENDED})
    );
    if evicts {
        reach(lab, app, [new_pod; 2]).await;
    } else {
        sleep(A_WHILE).await;
        assert_eq!(requests(lab, app).await, [WRITTEN; 2], "{mode}");
        lab.delete(&format!("{PODS}/{}", first["name"].as_str().unwrap()))
            .await;
        reach(lab, app, [WRITTEN, new_pod]).await;
    }
    assert_eq!(
        lab.demand
            .evictions()
            .contains(first["uid"].as_str().unwrap()),
        evicts,
        "{mode}"
    );
}

async fn budget_and_bounds(lab: &Lab) {
    let app = "guarded";
    lab.deploy(app, 2).await;
    let spec = json!({"minAvailable": 2, "selector": {"matchLabels": {"app": app}}});
    lab.post(BUDGETS, json!({"metadata": {"name": app}, "spec": spec}))
        .await;
    let found = autoscale(lab, app, "Recreate", json!({"maxAllowed": {"cpu": "700m"}})).await;
    assert_eq!(
        [&found["target"]["cpu"], &found["uncappedTarget"]["cpu"]],
        ["700m", RECOMMENDED]
    );
    sleep(A_WHILE).await;
    assert_eq!(requests(lab, app).await, [WRITTEN; 2]);
    lab.patch(
        &format!("{BUDGETS}/{app}"),
        json!({"spec": {"minAvailable": 1}}),
    )
    .await;
    reach(lab, app, ["700m"; 2]).await;
}

async fn four_modes_and_a_budget(lab: &Lab) {
    let modes = [
        ("Off", false, WRITTEN),
        ("Initial", false, RECOMMENDED),
        ("Recreate", true, RECOMMENDED),
        ("Auto", true, RECOMMENDED),
    ];
    tokio::join!(
        join_all(modes.map(|(name, evicts, new_pod)| mode(lab, name, evicts, new_pod))),
        budget_and_bounds(lab)
    );
}

#[tokio::test(start_paused = true)]
async fn modes_and_budgets_on_the_embedded_cluster() {
    four_modes_and_a_budget(&Lab::embedded().await).await;
}

#[tokio::test]
async fn modes_budgets_and_metrics_on_a_real_cluster() {
    if let Some(lab) = Lab::local().await {
        crate::metrics::all_three_apis_answer(&lab).await;
        four_modes_and_a_budget(&lab).await;
    }
}
