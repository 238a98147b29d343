//! Discovery, identity, states and templates.

use std::collections::BTreeMap;

use nodelab_mock_cloud::{
    Fault, FaultKind, GroupSpec, Machine,
    clouds::azure::{EvictionPolicy, Orchestration},
};
use nodelab_provider_api::{CloudProvider, ErrorKind, k8s_openapi::api::core::v1::Node};
use nodelab_quantity::Quantity;

use crate::support::{Lab, MODES, builder, operations, provider, start, workers};

#[tokio::test(start_paused = true)]
async fn discovery_reads_every_page_and_reports_a_broken_group_alone() {
    let mut foreign = GroupSpec::new("theirs");
    foreign.foreign = true;
    let broken = GroupSpec::new("broken").tag("max", "lots");
    let many = (0..60).map(|n| GroupSpec::new(format!("pool{n:02}")));
    let mock = start(many.chain([foreign, broken]));
    let found = provider(&mock).node_groups().await.unwrap();
    assert_eq!(found.groups.len(), 60);
    let broken: Vec<_> = found
        .broken
        .iter()
        .map(|b| (b.id.as_str(), b.error.kind()))
        .collect();
    assert_eq!(broken, [("broken", ErrorKind::Configuration)]);
}

#[tokio::test(start_paused = true)]
async fn named_groups_take_their_bounds_from_the_name() {
    let mock = start([GroupSpec::new("Workers"), GroupSpec::new("other")]);
    let named = ["1:3:workers", "0:1:missing"].map(|text| text.parse().unwrap());
    let azure = named
        .into_iter()
        .fold(builder(), |builder, group| builder.group(group));
    let found = azure
        .transport(mock.router())
        .build()
        .unwrap()
        .node_groups()
        .await
        .unwrap();
    let groups: Vec<_> = found
        .groups
        .iter()
        .map(|g| format!("{} {}", g.id(), g.bounds()))
        .collect();
    assert_eq!(groups, ["Workers 1..3"]);
    assert_eq!(found.broken[0].error.kind(), ErrorKind::NotFound);
}

#[tokio::test(start_paused = true)]
async fn instances_are_spelled_as_their_nodes_are_and_cost_pages() {
    for mode in MODES {
        let lab = Lab::new(workers(mode, 0, 250, 300)).await;
        assert_eq!(operations(&lab.mock).len(), 1 + 3);
        let instances = lab.group.instances().await.unwrap();
        assert_eq!(instances.len(), 250);
        for (seen, real) in instances.iter().zip(lab.truth().instances) {
            assert_eq!(seen.id.as_ref().unwrap().as_str(), real.provider_id);
            assert_eq!(seen.node_name, Some(real.node_name));
        }
        let shouted = lab.ids()[7].as_str().to_uppercase().into();
        assert!(
            lab.azure
                .node_group_for_instance(&shouted)
                .await
                .unwrap()
                .is_some()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn eviction_follows_the_policy() {
    for mode in MODES {
        for (policy, states) in [
            (EvictionPolicy::Delete, &["running"][..]),
            (EvictionPolicy::Deallocate, &["running", "stopped"]),
        ] {
            let mut spec = workers(mode, 0, 2, 5);
            spec.spot = true;
            spec.azure.eviction_policy = policy;
            let lab = Lab::new(spec).await;
            lab.fault(Fault::new(FaultKind::Preempt));
            lab.refresh_after(300).await;
            assert_eq!(lab.states().await, states);
            assert_eq!(lab.group.target_size().await, Ok(states.len() as u32));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn vms_that_ran_are_never_cancelled() {
    for mode in MODES {
        let lab = Lab::new(workers(mode, 0, 3, 5)).await;
        lab.fault(Fault::new(FaultKind::Stop));
        lab.fault(Fault::new(FaultKind::FailedUpdate));
        lab.refresh_after(10).await;
        assert_eq!(lab.states().await, ["running", "running", "stopped"]);
        let refusal = lab.group.decrease_target(1).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Refused);
    }
}

fn allocatable(node: &Node) -> BTreeMap<String, Quantity> {
    let resources = node.status.clone().unwrap().allocatable.unwrap();
    resources
        .into_iter()
        .map(|(name, amount)| (name, amount.0.parse().unwrap()))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn templates_match_the_nodes_that_would_register() {
    const HINT: &str = "k8s.io_cluster-autoscaler_node-template_";
    let plain = || workers(Orchestration::Uniform, 0, 0, 5);
    let mut aks = plain().tag("aks-managed-poolName", "spot1").taint(
        "kubernetes.azure.com/scalesetpriority",
        "spot",
        "NoSchedule",
    );
    aks.spot = true;
    aks.azure.max_pods = Some(30);
    aks.azure.os_disk_gb = Some(64);
    aks.zones = vec!["b".into()];
    let hinted = plain()
        .label("example.com/disk_class", "fast")
        .taint("example.com/a_b", "", "NoExecute")
        .tag(format!("{HINT}resources_example.com_dongle"), "2")
        .tag(format!("{HINT}resources_pods"), "250")
        .tag(format!("{HINT}label_raw"), "yes");
    let sizes = [
        "B1ms",
        "F2s_v2",
        "D4ps_v5",
        "E96s_v5",
        "NC4as_T4_v3",
        "ND96isr_H100_v5",
    ];
    let sized = sizes.map(|size| plain().machine(Machine::named(format!("Standard_{size}"))));
    for spec in [plain(), aks, hinted].into_iter().chain(sized) {
        let lab = Lab::new(spec).await;
        let mut nodes = [
            lab.group.template().await.unwrap().node,
            lab.mock.model_nodes("workers").remove(0),
        ];
        for node in &mut nodes {
            node.metadata
                .labels
                .as_mut()
                .unwrap()
                .remove("kubernetes.io/hostname");
        }
        let [template, real] = &nodes;
        assert_eq!(template.metadata.labels, real.metadata.labels);
        let taints = |node: &Node| {
            node.spec
                .clone()
                .unwrap_or_default()
                .taints
                .unwrap_or_default()
        };
        assert_eq!(taints(template), taints(real));
        let mut predicted = allocatable(template);
        let mut actual = allocatable(real);
        for resource in ["memory", "ephemeral-storage"] {
            let [predicted, actual] =
                [&mut predicted, &mut actual].map(|all| all.remove(resource).unwrap().units());
            assert!(
                (actual / 100 * 95..=actual).contains(&predicted),
                "{resource}: {predicted} of {actual}"
            );
        }
        assert_eq!(predicted, actual);
    }
}

#[tokio::test(start_paused = true)]
async fn a_changed_scale_set_changes_the_template_without_another_list_of_sizes() {
    let lab = Lab::new(GroupSpec::new("workers")).await;
    lab.group.template().await.unwrap();
    let pages_read = || {
        operations(&lab.mock)
            .iter()
            .filter(|o| o.ends_with("skus/read"))
            .count()
    };
    let pages_of_one_list = pages_read();
    assert!(pages_of_one_list > 0);
    lab.mock
        .update_group("workers", |spec| spec.machine = Machine::shape(4, 16))
        .unwrap();
    lab.refresh_after(1).await;
    let node = lab.group.template().await.unwrap().node;
    assert_eq!(allocatable(&node)["cpu"].millis(), 3860);
    assert_eq!(pages_read(), pages_of_one_list);
}
