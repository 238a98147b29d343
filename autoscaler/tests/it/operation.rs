//! Leadership, the status, the dry run and explanations.

use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{ConfigMap, Pod},
};
use kube::api::Patch;
use nodelab_autoscaler::{
    Autoscaler, Settings,
    explain::{NoGrowth, Observation},
};
use nodelab_provider_api::{
    CloudProvider, Discovery, Error, ErrorKind, InstanceId, NodeGroup, Result, async_trait,
};
use serde_json::{Value, from_value, json};
use std::sync::Arc;

use crate::{
    fake::Fault,
    lab::{Lab, asking, large, minutes, seconds},
};

async fn leader(lab: &Lab) -> String {
    let lease = lab
        .api::<Lease>("kube-system")
        .get("cluster-autoscaler")
        .await
        .unwrap();
    lease.spec.unwrap().holder_identity.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_standby_takes_over_without_repeating_the_increase() {
    let lab = Lab::new(&[("a", (0, 0, 9))]);
    let one = lab.start_as("one", &[]);
    seconds(1).await;
    let _two = lab.start_as("two", &[]);
    minutes(2).await;
    lab.deploy("web", 2, large()).await;
    seconds(15).await;
    assert_eq!((leader(&lab).await.as_str(), lab.sizes()), ("one", vec![2]));
    drop(one);
    minutes(3).await;
    assert_eq!(
        (leader(&lab).await.as_str(), lab.launched()),
        ("two", vec![2])
    );
}

#[tokio::test(start_paused = true)]
async fn a_deposed_leader_writes_nothing_until_it_is_elected_again() {
    let lab = Lab::new(&[("a", (0, 0, 9))]);
    // Renewals are rare, so that a loop comes before the next one.
    let _core = lab.start(&[
        "--leader-elect-retry-period=40s",
        "--leader-elect-renew-deadline=50s",
        "--leader-elect-lease-duration=60s",
    ]);
    seconds(1).await;
    let usurp = Patch::Merge(json!({"spec": {"holderIdentity": "other"}}));
    lab.api::<Lease>("kube-system")
        .patch("cluster-autoscaler", &Default::default(), &usurp)
        .await
        .unwrap();
    lab.deploy("web", 1, large()).await;
    seconds(90).await;
    assert_eq!(lab.sizes(), [0]);
    minutes(4).await;
    assert_eq!(
        (leader(&lab).await.as_str(), lab.launched()),
        ("one", vec![1])
    );
}

#[tokio::test(start_paused = true)]
async fn the_status_shows_a_backoff_and_is_not_rewritten_while_idle() {
    let lab = Lab::new(&[("a", (1, 1, 9))]);
    lab.fault(0, Fault::Stockout);
    lab.deploy("web", 2, large()).await;
    let _core = lab.start(&[]);
    seconds(45).await;
    let maps = lab.api::<ConfigMap>("kube-system");
    let map = maps.get("cluster-autoscaler-status").await.unwrap();
    let status: Value = serde_saphyr::from_str(&map.data.as_ref().unwrap()["status"]).unwrap();
    let group = &status["nodeGroups"][0];
    assert_eq!(
        status["clusterWide"]["health"]["nodeCounts"]["registered"]["ready"],
        1
    );
    assert_eq!(
        (&group["name"], &group["health"]["cloudProviderTarget"]),
        (&json!("a"), &json!(1))
    );
    assert_eq!(group["scaleUp"]["status"], "Backoff");
    assert_eq!(group["scaleUp"]["backoffInfo"]["errorCode"], "stockout");
    seconds(25).await;
    assert_eq!(maps.get("cluster-autoscaler-status").await.unwrap(), map);
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_writes_nothing() {
    let lab = Lab::new(&[("a", (0, 2, 9)), ("b", (0, 0, 9))]);
    lab.group(1).state().gpus = 1;
    lab.deploy("train", 1, asking(json!({"nvidia.com/gpu": "1"})))
        .await;
    let core = lab.start(&["--dry-run"]);
    minutes(12).await;
    assert_eq!(
        (lab.sizes(), lab.closed_nodes().await),
        (vec![2, 0], vec![])
    );
    assert!(
        lab.api::<Lease>("kube-system")
            .get_opt("cluster-autoscaler")
            .await
            .unwrap()
            .is_none()
    );
    assert!(
        lab.api::<ConfigMap>("kube-system")
            .get_opt("cluster-autoscaler-status")
            .await
            .unwrap()
            .is_none()
    );

    drop(core);
    let _core = lab.start(&[]);
    minutes(12).await;
    assert_eq!(lab.sizes(), [0, 1]);
}

struct Outage;

#[async_trait]
impl CloudProvider for Outage {
    fn name(&self) -> &str {
        "outage"
    }

    async fn refresh(&self) -> Result<()> {
        Err(Error::new(ErrorKind::Unavailable, "down"))
    }

    async fn node_groups(&self) -> Result<Discovery> {
        Err(Error::new(ErrorKind::Unavailable, "down"))
    }

    async fn node_group_for_instance(&self, _: &InstanceId) -> Result<Option<Arc<dyn NodeGroup>>> {
        Ok(None)
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_outage_is_unhealthy() {
    let lab = Lab::new(&[]);
    let autoscaler = Autoscaler::new(lab.cluster.client(), Arc::new(Outage), Settings::default());
    let health = autoscaler.health();
    tokio::spawn(autoscaler.run());
    minutes(14).await;
    assert!(health.is_healthy());
    minutes(2).await;
    assert!(!health.is_healthy());
}

#[tokio::test(start_paused = true)]
async fn explanations_name_the_label_and_the_pod() {
    let lab = Lab::new(&[("a", (0, 1, 9)), ("b", (0, 0, 0)), ("c", (0, 0, 9))]);
    lab.group(1).state().labels = json!({"disk": "fast"});
    lab.group(2).state().labels = json!({"disk": "fast"});
    let mut picky = large();
    picky["nodeSelector"] = json!({"disk": "fast"});
    lab.create::<Pod>(json!({"metadata": {"name": "db"}, "spec": picky}))
        .await;
    lab.create::<Pod>(json!({"metadata": {"name": "debug"}, "spec": asking(json!({}))}))
        .await;
    seconds(30).await;

    let seen = Observation::take(&lab.cluster.client(), &*lab.cloud, Settings::default())
        .await
        .unwrap();
    let reports: Vec<_> = seen.pending_pods().collect();
    let reasons = reports[0]
        .groups
        .iter()
        .map(|group| group.obstacle.as_ref().map(ToString::to_string));
    assert_eq!((reports.len(), reports[0].pod.as_str()), (1, "default/db"));
    assert_eq!(
        reasons.collect::<Vec<_>>(),
        [
            Some("missing label disk=fast".to_owned()),
            Some("at its maximum size of 0".to_owned()),
            None
        ]
    );
    let manifest = from_value(json!({"metadata": {"name": "new"}, "spec": large()})).unwrap();
    assert_eq!(
        seen.pod(&manifest).needs_no_growth,
        Some(NoGrowth::FitsNode("a-0".into()))
    );
    let blockers: Vec<_> = seen
        .node("a-0")
        .unwrap()
        .iter()
        .map(ToString::to_string)
        .collect();
    assert_eq!(
        blockers,
        [
            "pod default/debug has no controller",
            "pod default/debug fits on no other node"
        ]
    );
    assert_eq!(seen.node("nowhere"), None);
}

#[tokio::test(start_paused = true)]
async fn stopping_opens_the_node_being_removed_and_releases_the_lease() {
    let lab = Lab::new(&[("a", (0, 1, 9))]);
    let settings = Settings::from_flags(["--node-delete-delay-after-taint=5m"]).unwrap();
    let autoscaler = Autoscaler::new(lab.cluster.client(), lab.cloud.clone(), settings);
    let stop = async {
        lab.until_tainted().await;
    };
    autoscaler.run_until(stop).await.unwrap();
    assert_eq!((lab.closed_nodes().await, lab.sizes()), (vec![], vec![1]));
    let lease = lab.api::<Lease>("kube-system");
    let lease = lease.get("cluster-autoscaler").await.unwrap();
    assert_eq!(lease.spec.unwrap().holder_identity, None);
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_can_never_lead_is_unhealthy_and_a_standby_is_not() {
    let lab = Lab::new(&[]);
    let _leader = lab.start(&[]);
    seconds(5).await;
    let health = [["--namespace=kube-system"], ["--namespace=missing"]].map(|flags| {
        let settings = Settings::from_flags(flags).unwrap();
        let autoscaler = Autoscaler::new(lab.cluster.client(), lab.cloud.clone(), settings);
        let health = autoscaler.health();
        tokio::spawn(autoscaler.run());
        health
    });
    minutes(16).await;
    assert_eq!(health.map(|health| health.is_healthy()), [true, false]);
}
