//! Every kind of write that the autoscaler makes, against a real API server.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use nodelab_cluster::Cluster;
use serde_json::json;

use crate::lab::{Lab, asking, eventually, large};

#[tokio::test]
async fn it_leads_grows_drains_and_reports() {
    if nodelab_testing::outside_program("NODELAB_CONTROL_PLANE").is_none() {
        return;
    }
    let cluster = Cluster::local().await.unwrap();
    let lab = Lab::on(
        cluster,
        &[("a", (0, 0, 9)), ("b", (0, 0, 9))],
        Duration::from_secs(2),
    );
    lab.prefer(&["b", "a"]).await;
    let _core = lab.start(&[
        "--expander=priority",
        "--scan-interval=250ms",
        "--scale-down-unneeded-time=2s",
        "--scale-down-delay-after-add=0s",
        "--node-delete-delay-after-taint=250ms",
    ]);
    lab.deploy("filler", 2, large()).await;
    assert!(eventually(async || lab.sizes() == [0, 2] && lab.pending().await == 0).await);
    lab.deploy("web", 2, asking(json!({"cpu": "400m"}))).await;
    let pods = lab.api::<Pod>("default");
    assert!(
        eventually(
            async || pods.list(&Default::default()).await.unwrap().items.len() == 4
                && lab.pending().await == 0
        )
        .await
    );

    lab.scale("filler", 0).await;
    assert!(eventually(async || lab.sizes() == [0, 1] && lab.pending().await == 0).await);
    // One each on the status ConfigMap, the evicted pod and the Node.
    assert!(eventually(async || lab.events("ScaleDown").await.len() == 3).await);
    assert_eq!(lab.launched(), [0, 2]);
    let status = lab
        .api::<ConfigMap>("kube-system")
        .get("cluster-autoscaler-status")
        .await
        .unwrap();
    assert!(status.data.unwrap()["status"].contains("autoscalerStatus: Running"));
}
