//! Every variant of a group, on a healthy cloud.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Node;
use nodelab_cluster::Cluster;
use nodelab_clusterapi::{Builder, Connection};
use nodelab_mock_cloud::{
    Fault, FaultKind, GroupSpec, Phase,
    clouds::clusterapi::{Capacity, GroupKind},
    ledger::Event,
};
use nodelab_provider_api::{CloudProvider, ErrorKind, InstanceState, Removed};
use nodelab_quantity::Quantity;
use serde_json::json;

use crate::lab::*;

#[tokio::test(start_paused = true)]
async fn every_kind_and_version_grows_and_loses_exactly_the_named_instance() {
    for spec in variants(3) {
        let kind = format!("{:?}", spec.clusterapi.kind);
        let lab = Lab::start([spec]).await;
        let group = lab.group().await;
        assert_eq!(group.id(), format!("{kind}/default/web"));
        assert_eq!(group.id(), lab.truth().id);
        group.increase(2).await.unwrap();
        assert_eq!(lab.truth().target, 5);
        wait(300).await;

        let mut expected = lab.running();
        let listed = lab.group().await.instances().await.unwrap();
        assert!(
            listed
                .iter()
                .all(|instance| instance.state == InstanceState::Running)
        );
        let listed: BTreeSet<_> = listed
            .into_iter()
            .filter_map(|instance| instance.id)
            .collect();
        assert_eq!(
            (listed.len(), listed),
            (5, expected.iter().cloned().collect())
        );

        let victim = [expected.remove(1)];
        assert_eq!(
            group.delete(&victim).await.unwrap()[0].outcome,
            Ok(Removed::Now)
        );
        assert_eq!(
            group.delete(&victim).await.unwrap()[0].outcome,
            Ok(Removed::Already)
        );
        wait(300).await;
        assert_eq!((lab.truth().target, lab.running()), (4, expected.clone()));

        group.replace(&expected.remove(0)).await.unwrap();
        wait(300).await;
        assert_eq!((lab.truth().target, lab.running().len()), (4, 4));
        assert_eq!(lab.running()[..3], expected);

        let scale = format!("client {}s/scale:patch", kind.to_lowercase());
        assert_eq!(lab.causes(Phase::Creating), [&scale, &scale, "cloud"]);
        assert_eq!(
            lab.causes(Phase::Terminating),
            [&scale, "client machines:delete"]
        );
    }
}

fn allocatable(node: &Node, resource: &str) -> Quantity {
    let all = node.status.as_ref().unwrap().allocatable.as_ref().unwrap();
    all[resource].0.parse().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_template_from_zero_is_true_of_the_node_that_comes() {
    for capacity in [Capacity::Annotations, Capacity::Template] {
        for spec in variants(0) {
            let hint = |name| format!("capacity.cluster-autoscaler.kubernetes.io/{name}");
            let spec = spec.label("team", "a").taint("batch", "", "NoSchedule");
            let mut spec = spec
                .tag(hint("taints"), "raw=1:NoExecute")
                .tag(hint("maxPods"), "58");
            spec.clusterapi.capacity = capacity;
            let lab = Lab::start([spec]).await;
            let group = lab.group().await;
            let template = group.template().await.unwrap().node;
            let real = lab.mock.model_nodes("web").remove(0);
            let labels = |node: &Node| {
                let mut labels = node.metadata.labels.clone().unwrap();
                labels.remove("kubernetes.io/hostname");
                labels
            };
            assert_eq!(labels(&template), labels(&real));
            assert_eq!(
                template.spec.as_ref().unwrap().taints,
                real.spec.as_ref().unwrap().taints
            );
            assert_eq!(
                real.spec.as_ref().unwrap().taints.as_ref().unwrap().len(),
                2
            );
            assert_eq!(allocatable(&real, "pods").units(), 58);
            for resource in ["cpu", "pods"] {
                assert_eq!(
                    allocatable(&template, resource),
                    allocatable(&real, resource)
                );
            }
            let [promised, real] =
                [&template, &real].map(|node| allocatable(node, "memory").units());
            assert!(
                (real * 95 / 100..=real).contains(&promised),
                "{promised} of {real}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_that_states_no_size_borrows_it_from_a_node_in_the_workload_cluster() {
    let mut spec = web(1);
    spec.clusterapi.capacity = Capacity::Unstated;
    let mock = mock([spec]);
    let management = Cluster::embedded();
    mock.set_management_cluster(management.client()).unwrap();
    let lab = Lab::join(mock, Cluster::embedded()).await;
    let in_workload = api(lab.cluster.client(), "Machine")
        .list(&Default::default())
        .await;
    assert!(in_workload.is_err());

    let error = lab.group().await.template().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Configuration);
    let both = builder(&lab.mock).workload(Connection::client(lab.cluster.client()));
    let group = both.build().await.unwrap().node_group("web").await.unwrap();
    let template = group.template().await.unwrap();
    let real = lab.mock.model_nodes("web");
    assert_eq!(
        allocatable(&template.node, "memory"),
        allocatable(&real[0], "memory")
    );

    group.increase(1).await.unwrap();
    wait(300).await;
    let machines = api(management.client(), "Machine")
        .list(&Default::default())
        .await
        .unwrap();
    let phases: Vec<_> = machines
        .iter()
        .map(|machine| &machine.data["status"]["phase"])
        .collect();
    assert_eq!(phases, ["Running"; 2]);
}

async fn found(provider: &dyn CloudProvider) -> (Vec<String>, Vec<(String, ErrorKind)>) {
    let found = provider.node_groups().await.unwrap();
    (
        found
            .groups
            .iter()
            .map(|group| group.name().to_owned())
            .collect(),
        found
            .broken
            .into_iter()
            .map(|broken| (broken.id, broken.error.kind()))
            .collect(),
    )
}

#[tokio::test(start_paused = true)]
async fn discovery_finds_ours_and_reports_a_broken_or_paused_group_alone() {
    let max = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
    let [mut foreign, mut paused, mut far] = ["foreign", "paused", "far"].map(GroupSpec::new);
    foreign.foreign = true;
    paused.clusterapi.paused = true;
    far.clusterapi.namespace = Some("edge".into());
    let lab = Lab::start([
        web(1),
        foreign,
        paused,
        far,
        GroupSpec::new("typo").tag(max, "ten"),
    ])
    .await;
    let broken = [
        ("typo", ErrorKind::Configuration),
        ("paused", ErrorKind::Refused),
    ];
    let broken = broken.map(|(name, kind)| (format!("MachineDeployment/default/{name}"), kind));
    let error = lab.provider.refresh().await.unwrap_err();
    let advice = "namespace=edge,clusterName=nodelab for edge/nodelab";
    assert!(error.message().contains(advice), "{error}");
    let ours = builder(&lab.mock).discovery("clusterapi:namespace=default,clusterName=nodelab");
    assert_eq!(
        found(&*ours.build().await.unwrap()).await,
        (vec!["web".into()], broken.into())
    );
    let edge = builder(&lab.mock).discovery("clusterapi:namespace=edge");
    assert_eq!(found(&*edge.build().await.unwrap()).await.0, ["far"]);

    let narrow = builder(&lab.mock)
        .group("2:4:MachineDeployment/default/typo".parse().unwrap())
        .group("0:1:MachineSet/default/absent".parse().unwrap());
    let narrow = narrow.build().await.unwrap();
    let absent = vec![("MachineSet/default/absent".into(), ErrorKind::NotFound)];
    assert_eq!(found(&*narrow).await, (vec!["typo".into()], absent));
    assert_eq!(
        narrow
            .node_group("typo")
            .await
            .unwrap()
            .bounds()
            .to_string(),
        "2..4"
    );
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_may_ignore_marks_is_not_shrunk() {
    let mut spec = web(2);
    spec.clusterapi.kind = GroupKind::MachinePool;
    let lab = Lab::start([spec]).await;
    let provider = Builder::new().management(Connection::client(gate(&lab.mock)));
    let group = provider
        .build()
        .await
        .unwrap()
        .node_group("web")
        .await
        .unwrap();
    let outcome = group
        .delete(&lab.running()[..1])
        .await
        .unwrap()
        .remove(0)
        .outcome;
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!((lab.truth().target, lab.marks().await), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn a_mark_left_by_someone_else_does_not_choose_the_victim() {
    for (victim, bystander) in [(0, 1), (1, 0)] {
        let lab = Lab::start([web(2)]).await;
        let ids = lab.running();
        let mark = json!({"metadata": {"annotations": {MARK: "yesterday"}}});
        lab.patch("Machine", &lab.machine_name(&ids[bystander]).await, mark)
            .await;
        lab.group()
            .await
            .delete(&ids[victim..=victim])
            .await
            .unwrap();
        wait(60).await;
        assert_eq!(
            (lab.running(), lab.marks().await),
            (vec![ids[bystander].clone()], 0)
        );
    }
}

/// `resource:verb` for each rule of the ClusterRole in the manual.
fn documented_permissions() -> BTreeSet<String> {
    let page = include_str!("../../../../docs/clusterapi.md");
    let list = |line: &str, key: &str| -> Option<Vec<String>> {
        let items = line.trim().strip_prefix(key)?.trim_matches([' ', '[', ']']);
        Some(
            items
                .split(", ")
                .map(|item| item.trim_matches('"').into())
                .collect(),
        )
    };
    let lines: Vec<_> = page.lines().collect();
    let rules = (lines.windows(2))
        .filter_map(|pair| list(pair[0], "resources:").zip(list(pair[1], "verbs:")));
    let pairs = |(resources, verbs): (Vec<String>, Vec<String>)| -> Vec<String> {
        (resources.iter())
            .flat_map(|resource| verbs.iter().map(move |verb| format!("{resource}:{verb}")))
            .collect()
    };
    rules.flat_map(pairs).collect()
}

#[tokio::test(start_paused = true)]
async fn the_provider_calls_nothing_outside_the_documented_role() {
    let mut used = BTreeSet::new();
    for spec in variants(3) {
        let lab = Lab::start([spec]).await;
        let group = lab.group().await;
        let ids = lab.running();
        group.template().await.unwrap();
        lab.fault(Fault::new(FaultKind::LostReply).count(3));
        group.delete(&ids[..1]).await.unwrap();
        group.replace(&ids[1]).await.unwrap();
        group.increase(1).await.unwrap();
        used.extend(
            lab.mock
                .ledger()
                .into_iter()
                .filter_map(|entry| match entry.event {
                    // The role allows any infrastructure provider's kinds.
                    Event::Request { operation, .. } => Some(match operation.split_once(':') {
                        Some((resource, verb)) if resource.starts_with("nodelab") => {
                            format!("*:{verb}")
                        }
                        _ => operation,
                    }),
                    _ => None,
                }),
        );
    }
    let allowed = documented_permissions();
    assert!(used.is_subset(&allowed), "{:?}", used.difference(&allowed));
    // Infrastructure machines and Nodes are read too, which the ledger does not record.
    assert_eq!(
        allowed.difference(&used).collect::<Vec<_>>(),
        ["*:list", "nodes:get"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_group_that_is_paused_or_scaled_by_another_is_not_used() {
    let managed = json!({"cluster.x-k8s.io/replicas-managed-by": "external-autoscaler"});
    for (change, cause) in [
        (json!({"spec": {"paused": true}}), "paused"),
        (
            json!({"metadata": {"annotations": managed}}),
            "another autoscaler",
        ),
    ] {
        let lab = Lab::start([web(2)]).await;
        lab.patch("MachineDeployment", "web", change).await;
        let error = lab.provider.node_group("web").await.unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_mark_that_a_dead_process_left_is_taken_off() {
    let lab = Lab::start([web(2)]).await;
    let machine = lab.machine_name(&lab.running()[0]).await;
    let mark = json!({"metadata": {"annotations": {MARK: "nodelab"}}});
    lab.patch("Machine", &machine, mark).await;
    for (seconds, marks) in [(0, 1), (120, 0)] {
        wait(seconds).await;
        lab.group().await;
        let machines = lab.objects("Machine").await.into_iter();
        let marked =
            machines.filter(|machine| machine["metadata"]["annotations"][MARK].is_string());
        assert_eq!(marked.count(), marks);
    }
}

#[tokio::test(start_paused = true)]
async fn where_a_mark_ties_with_a_booting_machine_a_delete_waits_for_it() {
    let mut old = web(2);
    old.clusterapi.version = nodelab_mock_cloud::clouds::clusterapi::Version::V1Beta1;
    let lab = Lab::start([old]).await;
    let victim = [lab.running().remove(0)];
    lab.group().await.increase(1).await.unwrap();
    wait(10).await;
    let deletions = lab.group().await.delete(&victim).await.unwrap();
    assert!(deletions[0].outcome.is_ok(), "{deletions:?}");
    let instances = lab.group().await.instances().await.unwrap();
    assert!(instances.len() == 3 && instances.iter().all(|it| it.has_joined));
}
