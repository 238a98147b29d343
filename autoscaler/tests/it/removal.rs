//! Draining and removing nodes, and thinking better of it.

use k8s_openapi::api::{core::v1::Pod, policy::v1::PodDisruptionBudget};
use serde_json::{Value, json};

use crate::{
    fake::Fault,
    lab::{Lab, asking, large, minutes, seconds},
};

/// Two nodes, each with one small pod of its own Deployment.
pub(crate) async fn underused() -> Lab {
    underused_by(asking(json!({"cpu": "400m"}))).await
}

async fn underused_by(spec: Value) -> Lab {
    let lab = Lab::new(&[("a", (1, 2, 9))]);
    seconds(1).await;
    lab.deploy("filler", 2, large()).await;
    seconds(10).await;
    lab.deploy("web", 2, spec).await;
    seconds(10).await;
    lab.scale("filler", 0).await;
    lab
}

async fn forbid_disruption(lab: &Lab) {
    let spec = json!({"maxUnavailable": 0, "selector": {"matchLabels": {"app": "web"}}});
    lab.create::<PodDisruptionBudget>(json!({"metadata": {"name": "web"}, "spec": spec}))
        .await;
}

#[tokio::test(start_paused = true)]
async fn an_underused_node_is_drained_before_it_goes() {
    let lab = underused().await;
    let _core = lab.start(&[]);
    minutes(12).await;
    assert_eq!((lab.sizes(), lab.pending().await), (vec![1], 0));
    assert!(
        lab.events("ScaleDown")
            .await
            .contains(&"deleting pod for node scale down".to_owned())
    );
}

#[tokio::test(start_paused = true)]
async fn a_budget_that_closes_mid_drain_keeps_the_node() {
    let lab = underused().await;
    let _core = lab.start(&[]);
    lab.until_tainted().await;
    forbid_disruption(&lab).await;
    minutes(3).await;
    assert_eq!((lab.sizes(), lab.closed_nodes().await), (vec![2], vec![]));
    minutes(30).await;
    assert_eq!(
        (lab.sizes(), lab.events("ScaleDownFailed").await.len()),
        (vec![2], 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_lands_as_the_taint_does_keeps_the_node() {
    let lab = Lab::new(&[("a", (0, 1, 9))]);
    let _core = lab.start(&[]);
    let mut spec = asking(json!({}));
    spec["nodeName"] = lab.until_tainted().await.into();
    lab.create::<Pod>(json!({"metadata": {"name": "debug"}, "spec": spec}))
        .await;
    minutes(1).await;
    assert_eq!((lab.sizes(), lab.closed_nodes().await), (vec![1], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_refused_delete_opens_the_node_but_leaves_an_operators_cordon() {
    let lab = Lab::new(&[("a", (0, 2, 9))]);
    lab.fault(0, Fault::DeletesFail);
    seconds(1).await;
    lab.patch_node("a-0", json!({"spec": {"unschedulable": true}}))
        .await;
    let _core = lab.start(&[]);
    minutes(11).await;
    assert_eq!(lab.events("ScaleDownFailed").await.len(), 2);
    assert_eq!(lab.closed_nodes().await, ["a-0"]);
    lab.fault(0, Fault::None);
    minutes(3).await;
    assert_eq!(lab.sizes(), [0]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_undoes_a_drain_and_finishes_removing_an_empty_node() {
    for (lab, size) in [(underused().await, 2), (Lab::new(&[("a", (1, 2, 9))]), 1)] {
        let core = lab.start(&[]);
        lab.until_tainted().await;
        drop(core);
        minutes(1).await;
        assert_eq!((lab.sizes(), lab.closed_nodes().await.len()), (vec![2], 1));
        let _core = lab.start(&[]);
        seconds(30).await;
        assert_eq!(
            (lab.sizes(), lab.closed_nodes().await),
            (vec![size], vec![])
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_cordon_that_comes_during_a_removal_outlasts_its_rollback() {
    let lab = Lab::new(&[("a", (0, 1, 9))]);
    lab.fault(0, Fault::DeletesFail);
    let _core = lab.start(&[]);
    let name = lab.until_tainted().await;
    lab.patch_node(&name, json!({"spec": {"unschedulable": true}}))
        .await;
    minutes(1).await;
    assert_eq!(lab.events("ScaleDownFailed").await.len(), 1);
    assert_eq!(lab.closed_nodes().await, [name]);
}

#[tokio::test(start_paused = true)]
async fn its_own_cordon_goes_even_if_someone_took_the_taint_off() {
    let lab = Lab::new(&[("a", (0, 1, 9))]);
    let _core = lab.start(&["--cordon-node-before-terminating"]);
    let name = lab.until_tainted().await;
    lab.patch_node(&name, json!({"spec": {"taints": null}}))
        .await;
    minutes(1).await;
    assert_eq!((lab.sizes(), lab.closed_nodes().await), (vec![1], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_someone_else_deleted_gets_its_grace() {
    let lab = Lab::new(&[("a", (0, 1, 9))]);
    let _core = lab.start(&[]);
    let mut spec = asking(json!({}));
    spec["nodeName"] = lab.until_tainted().await.into();
    spec["terminationGracePeriodSeconds"] = 300.into();
    lab.stop_kubelets();
    lab.create::<Pod>(json!({"metadata": {"name": "slow"}, "spec": spec}))
        .await;
    let pods = lab.api::<Pod>("default");
    pods.delete("slow", &Default::default()).await.unwrap();
    seconds(290).await;
    assert_eq!(lab.sizes(), [1]);
    minutes(1).await;
    assert_eq!(lab.sizes(), [0]);
}

#[tokio::test(start_paused = true)]
async fn an_evicted_pod_gets_its_own_grace_unless_a_flag_caps_it() {
    let capped = ["--max-graceful-termination-sec=600"];
    for (flags, grace) in [(&[][..], 1800), (&capped[..], 600)] {
        let mut spec = asking(json!({"cpu": "400m"}));
        spec["terminationGracePeriodSeconds"] = 1800.into();
        let lab = underused_by(spec).await;
        let _core = lab.start(flags);
        lab.until_tainted().await;
        lab.stop_kubelets();
        seconds(grace - 10).await;
        assert_eq!(lab.sizes(), [2]);
        minutes(1).await;
        assert_eq!(lab.sizes(), [1]);
    }
}
