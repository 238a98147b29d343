//! Discovery and templates.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use nodelab_gce::Builder;
use nodelab_mock_cloud::{
    Cloud, Fault, FaultKind, GroupSpec, Machine, MockCloud, clouds::gce::Accelerator,
};
use nodelab_provider_api::{Bounds, CloudProvider, ErrorKind};
use nodelab_quantity::Quantity;

use crate::support::{Lab, builder, count, in_zones, lab, operations, provider, start};

async fn found(provider: &dyn CloudProvider) -> Vec<String> {
    let groups = provider.node_groups().await.unwrap().groups;
    groups
        .iter()
        .map(|group| format!("{} {}", group.name(), group.bounds()))
        .collect()
}

fn allocatable(node: &Node) -> BTreeMap<String, Quantity> {
    let amounts = node.status.clone().unwrap().allocatable.unwrap();
    amounts
        .into_iter()
        .map(|(name, amount)| (name, amount.0.parse().unwrap()))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn each_way_of_finding_groups_gives_its_own_bounds() {
    let mut foreign = GroupSpec::new("web-theirs");
    foreign.foreign = true;
    let regional = in_zones(GroupSpec::new("web-wide").bounds(0, 7), &["a", "b"]);
    let far = in_zones(GroupSpec::new("web").bounds(1, 3), &["europe-west1-b"]);
    let mock = start([far, regional, foreign]);
    let url = "https://www.googleapis.com/compute/v1/projects/nodelab/zones/europe-west1-b/instanceGroups/web";
    let named = || format!("0:2:{url}").parse().unwrap();
    for (builder, expected) in [
        (
            builder("mig:cluster=nodelab"),
            &["web-wide 0..7", "web 1..3"][..],
        ),
        (
            builder("mig:cluster=nodelab").location("europe-west1"),
            &["web 1..3"],
        ),
        (
            builder("mig:namePrefix=web-t,min=2,max=4"),
            &["web-theirs 2..4"],
        ),
        (
            builder("mig:namePrefix=web,cluster=nodelab"),
            &["web-wide 0..7"],
        ),
        (builder("mig:namePrefix=web$|$,max=9"), &["web 0..9"]),
        (
            builder("mig:cluster=nodelab").group(named()),
            &["web-wide 0..7", "web 0..2"],
        ),
        (Builder::new().group(named()), &["web 0..2"]),
    ] {
        let provider = builder.transport(mock.router()).build().await.unwrap();
        assert_eq!(found(&*provider).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn clusters_of_one_name_are_refused_together_and_found_apart() {
    let mock = start(
        [("a", "us-central1"), ("b", "us-central1-a")].map(|(uid, location)| {
            let mut group = GroupSpec::new(format!("web-{uid}")).bounds(0, 3);
            group.tags.insert("cluster-uid".into(), uid.into());
            group
                .tags
                .insert("cluster-location".into(), location.into());
            group
        }),
    );
    let connect = async |spec| {
        builder(spec)
            .transport(mock.router())
            .build()
            .await
            .unwrap()
    };
    for loose in ["mig:cluster=nodelab", "mig:namePrefix=web"] {
        let error = connect(loose).await.refresh().await.unwrap_err();
        assert!(error.message().contains("clusterUid=b for"), "{error}");
    }
    for exact in [
        "mig:clusterUid=a",
        "mig:cluster=nodelab,clusterLocation=us-central1",
    ] {
        assert_eq!(found(&*connect(exact).await).await, ["web-a 0..3"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refresh_costs_pages_and_follows_a_new_template() {
    let empty = (0..520).map(|index| GroupSpec::new(format!("empty-{index}")));
    let large = lab(|gce| gce.paginated = true).bounds(0, 2000).size(1100);
    let mock = start(empty.chain([large]));
    let provider = provider(&mock).await;
    assert_eq!(found(&*provider).await.len(), 521);
    let before = operations(&mock).len();
    provider.refresh().await.unwrap();
    assert_eq!(operations(&mock).len() - before, 2 + 3);
    let group = provider.node_group("lab").await.unwrap();
    assert!(
        group
            .instances()
            .await
            .unwrap()
            .iter()
            .all(|i| i.node_name.is_some())
    );

    mock.update_group("lab", |spec| spec.max = 1500).unwrap();
    provider.refresh().await.unwrap();
    assert_eq!(group.bounds(), Bounds { min: 0, max: 1500 });
}

#[tokio::test(start_paused = true)]
async fn a_zone_that_is_down_leaves_the_others_usable() {
    let mock = start(
        ["a", "b"].map(|zone| in_zones(GroupSpec::new(format!("in-{zone}")).size(1), &[zone])),
    );
    let warm = provider(&mock).await;
    let cut_off = warm.node_group("in-b").await.unwrap();
    let rule = mock
        .add_fault(Fault::new(FaultKind::ApiError).zone("b"))
        .unwrap();
    for (provider, broken) in [
        (warm.clone(), cut_off.id()),
        (provider(&mock).await, "zones/us-central1-b"),
    ] {
        provider.refresh().await.unwrap();
        assert_eq!(found(&*provider).await, ["in-a 0..10"]);
        assert_eq!(provider.node_groups().await.unwrap().broken[0].id, broken);
    }
    warm.node_group("in-a")
        .await
        .unwrap()
        .increase(1)
        .await
        .unwrap();
    let member = mock.state().groups[1].instances[0]
        .provider_id
        .clone()
        .into();
    assert!(
        warm.node_group_for_instance(&member)
            .await
            .unwrap()
            .is_some()
    );

    let rest = mock
        .add_fault(Fault::new(FaultKind::ApiError).zone("a"))
        .unwrap();
    assert_eq!(
        warm.refresh().await.unwrap_err().kind(),
        ErrorKind::Unavailable
    );
    for rule in [rule, rest].iter() {
        mock.lift_fault(rule).unwrap();
    }
    warm.refresh().await.unwrap();
    assert_eq!(cut_off.target_size().await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_group_with_bad_bounds_is_reported_alone() {
    let mock = start([
        GroupSpec::new("good"),
        GroupSpec::new("bad").tag("autoscaler-max-size", "many"),
    ]);
    let discovery = provider(&mock).await.node_groups().await.unwrap();
    assert_eq!((discovery.groups.len(), discovery.broken.len()), (1, 1));
    assert!(
        discovery.broken[0]
            .error
            .message()
            .contains("autoscaler-max-size")
    );
}

#[tokio::test(start_paused = true)]
async fn every_variant_has_a_true_template() {
    let named = |name: &str| lab(|_| ()).machine(Machine::named(name));
    let mut spot = lab(|_| ())
        .label("team", "a")
        .taint("only", "", "NoSchedule");
    spot.spot = true;
    let own_env = "AUTOSCALER_ENV_VARS: node_labels=a=b,clusterautoscaler-nodetemplate-resources.seats=2;\
                   kube_reserved=cpu=1,memory=1Gi;extended_resources=example.com/fpga=3;\
                   evictionHard=memory.available=500Mi,nodefs.available=20%;ephemeral_storage_local_ssd_count=2";
    let attached = lab(|gce| gce.accelerator = Some(Accelerator::new("nvidia-tesla-t4", 2)));
    for (spec, resource, amount) in [
        (spot, "cpu", "1930m"),
        (named("e2-micro"), "cpu", "940m"),
        (named("t2a-standard-1"), "cpu", "940m"),
        (named("n2-custom-6-12288"), "cpu", "5915m"),
        (named("custom-2-30720-ext"), "cpu", "1930m"),
        (named("m3-ultramem-128"), "cpu", "127610m"),
        (named("g2-standard-24"), "nvidia.com/gpu", "2"),
        (
            attached.machine(Machine::named("n1-highcpu-2")),
            "nvidia.com/gpu",
            "2",
        ),
        (
            lab(|gce| gce.omit_kube_env = true).machine(Machine::shape(4, 16)),
            "cpu",
            "4",
        ),
        (
            lab(|gce| (gce.max_pods, gce.disk_size_gb) = (Some(32), Some(40))),
            "pods",
            "32",
        ),
        (
            lab(|_| ()).tag("kube-env", own_env),
            "example.com/fpga",
            "3",
        ),
        (
            in_zones(lab(|_| ()).machine(Machine::shape(2, 4)), &["b", "c"]),
            "cpu",
            "1930m",
        ),
    ] {
        let lab = Lab::new(spec.clone()).await;
        let mut nodes = [
            lab.group.template().await.unwrap().node,
            lab.mock.model_nodes("lab").remove(0),
        ];
        let [labels, real_labels] = nodes.each_mut().map(|node| {
            let mut labels = node.metadata.labels.take().unwrap();
            labels.retain(|key, _| key != "kubernetes.io/hostname");
            (
                labels,
                node.spec
                    .take()
                    .and_then(|spec| spec.taints)
                    .unwrap_or_default(),
            )
        });
        assert_eq!(labels, real_labels, "{spec:?}");
        let [predicted, real] = nodes.each_ref().map(allocatable);
        assert_eq!(predicted[resource], amount.parse().unwrap(), "{spec:?}");
        assert!(predicted.keys().eq(real.keys()), "{spec:?}");
        for (name, real) in real {
            let least = if ["memory", "ephemeral-storage"].contains(&name.as_str()) {
                0.97
            } else {
                1.0
            };
            let share = predicted[&name].millis() as f64 / real.millis() as f64;
            assert!(
                (least..=1.0).contains(&share),
                "{name} is {share} of the Node's in {spec:?}"
            );
        }
        assert_eq!(count(&lab.mock, "listManagedInstances"), 0);
    }
}

#[test]
fn the_mock_refuses_what_gce_would() {
    for (spec, cause) in [
        (GroupSpec::new("Lab_1"), "lower-case"),
        (
            in_zones(lab(|_| ()), &["a", "europe-west1-b"]),
            "share a region",
        ),
        (
            lab(|_| ()).machine(Machine::named("n2-custom-2-1000")),
            "no machine type",
        ),
        (lab(|gce| gce.disk_size_gb = Some(1)), "diskSizeGb"),
        (
            lab(|_| ()).tag("kube-env", "NODE_TAINTS: a=b:NoSchedule"),
            "under `taints`",
        ),
    ] {
        let problem = MockCloud::builder(Cloud::Gce)
            .group(spec)
            .check()
            .unwrap_err();
        assert!(problem.to_string().contains(cause), "{problem}");
    }
}
