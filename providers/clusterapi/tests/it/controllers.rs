//! The mock's controllers and gate, driven through the Kubernetes API.

use std::time::Duration;

use futures::StreamExt;
use kube::api::{Patch, PatchParams, WatchParams};
use nodelab_mock_cloud::{
    Cloud, Fault, FaultKind, GroupSpec, MockCloud, Phase, clouds::clusterapi::DeleteOrder,
};
use serde_json::json;
use tokio::time::Instant;

use crate::lab::*;

const MD: &str = "MachineDeployment";

fn replicas(count: u32) -> serde_json::Value {
    json!({"spec": {"replicas": count}})
}

#[tokio::test(start_paused = true)]
async fn changes_in_the_world_show_in_the_objects() {
    let lab = Lab::start([web(2)]).await;
    let resize = lab.fault(Fault::new(FaultKind::ExternalResize));
    lab.mock.update_group("web", |spec| spec.max = 7).unwrap();
    wait(300).await;
    let group = lab.group().await;
    assert_eq!((group.target_size().await, group.bounds().max), (Ok(3), 7));

    lab.fault(Fault::new(FaultKind::Preempt));
    wait(300).await;
    assert_eq!(lab.causes(Phase::Creating), [&resize, "cloud"]);
    assert_eq!(lab.objects(MD).await[0]["status"]["readyReplicas"], 3);
    for kind in [MD, "MachineSet", "Machine"] {
        for object in lab.objects(kind).await {
            assert_eq!(object["metadata"]["labels"]["nodelab.dev/run"], "test");
        }
    }

    lab.fault(Fault::new(FaultKind::GroupDeleted));
    wait(300).await;
    for kind in [MD, "MachineSet", "Machine"] {
        assert_eq!(lab.objects(kind).await.len(), 0, "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_behind_the_gate_reaches_the_world_too() {
    let lab = Lab::start([web(1)]).await;
    let api = api(lab.cluster.client(), MD);
    let change = Patch::Merge(replicas(2));
    api.patch("web", &PatchParams::default(), &change)
        .await
        .unwrap();
    wait(300).await;
    assert_eq!(
        lab.causes(Phase::Creating),
        ["direct machinedeployments:update"]
    );
}

#[tokio::test(start_paused = true)]
async fn more_replicas_than_the_mock_holds_change_nothing() {
    let lab = Lab::start([web(1)]).await;
    let params = PatchParams::default();
    let change = Patch::Merge(replicas(200_001));
    let refused = api(gate(&lab.mock), MD)
        .patch("web", &params, &change)
        .await;
    assert!(matches!(refused, Err(kube::Error::Api(status)) if status.code == 422));

    let behind_the_gate = api(lab.cluster.client(), MD);
    behind_the_gate
        .patch("web", &params, &change)
        .await
        .unwrap();
    wait(300).await;
    assert_eq!(lab.truth().target, 1);
    assert_eq!(lab.objects(MD).await[0]["spec"]["replicas"], 1);
}

#[tokio::test(start_paused = true)]
async fn marked_machines_go_first_then_unhealthy_ones_then_by_the_order() {
    for (order, survivor) in [(DeleteOrder::Oldest, 2), (DeleteOrder::Newest, 0)] {
        let mut spec = web(4);
        spec.clusterapi.delete_order = order;
        let lab = Lab::start([spec]).await;
        let ids = lab.running();
        lab.fault(Fault::new(FaultKind::Stop));
        let mark = json!({"metadata": {"annotations": {MARK: ""}}});
        lab.patch("Machine", &lab.machine_name(&ids[1]).await, mark)
            .await;
        for (count, left) in [
            (4, vec![0, 1, 2, 3]),
            (3, vec![0, 2, 3]),
            (2, vec![0, 2]),
            (1, vec![survivor]),
        ] {
            lab.patch(MD, "web", replicas(count)).await;
            wait(60).await;
            let actual: Vec<_> = lab
                .truth()
                .instances
                .into_iter()
                .map(|i| i.provider_id)
                .collect();
            assert_eq!(
                actual,
                left.iter().map(|&i| ids[i].to_string()).collect::<Vec<_>>()
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_holds_a_deleted_machine_and_its_replacement() {
    let lab = Lab::start([web(1)]).await;
    let ids = lab.running();
    let hook = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/backup";
    let name = lab.machine_name(&ids[0]).await;
    lab.patch(
        "Machine",
        &name,
        json!({"metadata": {"annotations": {hook: "me"}}}),
    )
    .await;
    lab.group().await.replace(&ids[0]).await.unwrap();
    wait(600).await;
    assert_eq!(lab.running(), ids);
    lab.patch(
        "Machine",
        &name,
        json!({"metadata": {"annotations": {hook: null}}}),
    )
    .await;
    wait(600).await;
    assert_eq!((lab.truth().originals, lab.truth().launched), (0, 1));
    assert_eq!(lab.causes(Phase::Terminating), ["client machines:delete"]);
}

#[tokio::test(start_paused = true)]
async fn a_paused_group_takes_new_replicas_and_acts_on_them_when_it_resumes() {
    for mut spec in variants(1).take(3) {
        spec.clusterapi.paused = true;
        let kind = format!("{:?}", spec.clusterapi.kind);
        let lab = Lab::start([spec]).await;
        lab.patch(&kind, "web", replicas(2)).await;
        wait(300).await;
        assert_eq!((lab.truth().target, lab.running().len()), (2, 1));
        lab.mock
            .update_group("web", |spec| spec.clusterapi.paused = false)
            .unwrap();
        wait(300).await;
        assert_eq!(lab.group().await.instances().await.unwrap().len(), 2);
        assert_eq!(
            lab.causes(Phase::Creating),
            [format!("owner {}s:patch", kind.to_lowercase())]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn stale_read_makes_lists_old_and_events_late() {
    let lab = Lab::start([web(1)]).await;
    let api = api(gate(&lab.mock), MD);
    let listed = || async { api.list(&Default::default()).await.unwrap() };
    let version = listed().await.metadata.resource_version.unwrap();
    let mut events = api
        .watch(&WatchParams::default(), &version)
        .await
        .unwrap()
        .boxed();
    let lag = Duration::from_secs(25);
    let began = Instant::now();
    lab.fault(Fault::new(FaultKind::StaleRead).delay(lag));
    lab.patch(MD, "web", replicas(2)).await;
    assert_eq!(listed().await.items[0].data["spec"]["replicas"], 1);
    events.next().await.unwrap().unwrap();
    assert_eq!(began.elapsed(), lag);
    assert_eq!(listed().await.items[0].data["spec"]["replicas"], 2);
}

#[tokio::test(start_paused = true)]
async fn the_mocks_own_node_passes_the_gate_untouched() {
    let lab = Lab::start([web(1)]).await;
    lab.fault(Fault::new(FaultKind::ApiError));
    let before = lab.mock.ledger().len();
    let nodes = kube::Api::<k8s_openapi::api::core::v1::Node>::all(gate(&lab.mock));
    let name = lab.truth().instances.remove(0).node_name;
    let node = nodes.get(&name).await.unwrap();
    let machine = lab.machine_name(&lab.running()[0]).await;
    assert_eq!(
        node.metadata.annotations.unwrap()["cluster.x-k8s.io/machine"],
        machine
    );
    assert_eq!(lab.mock.ledger().len(), before);
}

#[tokio::test]
async fn a_name_that_kubernetes_would_refuse_is_refused_at_the_start() {
    let error = MockCloud::builder(Cloud::ClusterApi)
        .group(GroupSpec::new("Web/1"))
        .start();
    assert!(error.unwrap_err().to_string().contains("lower-case"));
}
