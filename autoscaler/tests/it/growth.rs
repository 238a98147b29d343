//! Growth when the cloud behaves.

use k8s_openapi::api::apps::v1::DaemonSet;
use serde_json::json;

use crate::{
    fake::Fault,
    lab::{Lab, asking, large, minutes, seconds},
};

#[tokio::test(start_paused = true)]
async fn a_group_grows_once_for_pods_that_fit_and_shrinks_again() {
    let lab = Lab::new(&[("a", (1, 1, 9))]);
    let _core = lab.start(&[]);
    lab.deploy("web", 3, large()).await;
    lab.deploy("huge", 1, asking(json!({"cpu": "3"}))).await;
    seconds(25).await;
    assert_eq!(lab.sizes(), [3]);
    minutes(5).await;
    assert_eq!((lab.launched(), lab.pending().await), (vec![3], 1));
    assert_eq!(
        lab.events("NotTriggerScaleUp").await,
        ["pod didn't trigger scale-up: a: insufficient cpu: needs 3, 2 of 2 is free"]
    );

    lab.scale("web", 0).await;
    minutes(9).await;
    assert_eq!(lab.sizes(), [3]);
    minutes(2).await;
    assert_eq!((lab.sizes(), lab.closed_nodes().await), (vec![1], vec![]));
}

#[tokio::test(start_paused = true)]
async fn daemon_sets_take_their_share_of_a_new_node() {
    let lab = Lab::new(&[("a", (0, 0, 9))]);
    let labels = json!({"app": "agent"});
    let template = json!({"metadata": {"labels": labels}, "spec": asking(json!({"cpu": "400m"}))});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    lab.create::<DaemonSet>(json!({"metadata": {"name": "agent"}, "spec": spec}))
        .await;
    lab.deploy("web", 3, asking(json!({"cpu": "900m"}))).await;
    let _core = lab.start(&[]);
    seconds(25).await;
    assert_eq!(lab.sizes(), [3]);
}

#[tokio::test(start_paused = true)]
async fn pods_that_spread_get_nodes_in_every_zone() {
    let lab = Lab::new(&[("a", (1, 1, 9)), ("b", (1, 1, 9)), ("c", (1, 1, 9))]);
    for (index, zone) in ["a", "b", "c"].into_iter().enumerate() {
        lab.group(index).state().labels = json!({"zone": zone});
    }
    let mut spec = large();
    spec["topologySpreadConstraints"] = json!([{
        "topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }]);
    lab.deploy("web", 9, spec).await;
    let _core = lab.start(&[]);
    minutes(2).await;
    assert_eq!((lab.launched(), lab.pending().await), (vec![3, 3, 3], 0));
}

#[tokio::test(start_paused = true)]
async fn nodes_that_are_still_starting_are_waited_for() {
    for fault in [Fault::StartupTaint, Fault::LateGpu] {
        let lab = Lab::new(&[("a", (0, 0, 9))]);
        lab.group(0).state().gpus = 1;
        lab.fault(0, fault);
        lab.deploy("train", 1, asking(json!({"nvidia.com/gpu": "1"})))
            .await;
        let _core = lab.start(&["--startup-taint=booting", "--scale-down-unneeded-time=30s"]);
        minutes(3).await;
        assert_eq!(lab.pending().await, 1, "{fault:?}");
        minutes(3).await;
        assert_eq!(
            (lab.launched(), lab.pending().await),
            (vec![1], 0),
            "{fault:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_template_that_gains_a_label_outranks_older_nodes() {
    let lab = Lab::new(&[("a", (1, 1, 9))]);
    let core = lab.start(&[]);
    let mut spec = large();
    spec["nodeSelector"] = json!({"disk": "fast"});
    lab.deploy("db", 1, spec).await;
    minutes(2).await;
    assert_eq!(lab.sizes(), [1]);

    drop(core);
    lab.group(0).state().labels = json!({"disk": "fast"});
    let _core = lab.start(&[]);
    minutes(2).await;
    assert_eq!((lab.sizes(), lab.pending().await), (vec![2], 0));
}

#[tokio::test(start_paused = true)]
async fn a_wrong_template_is_learnt_remembered_and_given_another_chance() {
    let lab = Lab::new(&[("a", (0, 0, 9))]);
    lab.fault(0, Fault::LessMemory);
    lab.deploy("cache", 1, asking(json!({"memory": "7500Mi"})))
        .await;
    let core = lab.start(&[]);
    minutes(28).await;
    assert_eq!((lab.launched(), lab.sizes()), (vec![2], vec![0]));

    drop(core);
    let _core = lab.start(&[]);
    minutes(20).await;
    assert_eq!(lab.launched(), [2]);

    lab.fault(0, Fault::None);
    minutes(13).await;
    assert_eq!((lab.launched(), lab.pending().await), (vec![3], 0));
}
