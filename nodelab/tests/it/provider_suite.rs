//! The provider suite on each of our providers. `NODELAB_ONLY` takes a glob of checks.

use nodelab::connect::to_mock;
use nodelab_conformance::{
    Verdict,
    provider::{Cloud, GroupSpec, MockBackend, Suite},
};
use nodelab_mock_cloud::clouds::{
    azure::Orchestration,
    clusterapi::{GroupKind, Version},
};

/// The checks that need something which only one cloud has.
const ONLY_ON: &[(&str, Cloud)] = &[
    ("mixed-instances-from-zero", Cloud::Aws),
    ("running-vm-with-failed-update", Cloud::Azure),
    ("scale-down-during-rollout", Cloud::ClusterApi),
    ("warm-pool-is-not-capacity", Cloud::Aws),
];

fn may_skip(id: &str, cloud: Cloud) -> bool {
    let lacks_retry_after = matches!(cloud, Cloud::Aws | Cloud::Gce);
    (id == "retry-after-is-honoured" && lacks_retry_after)
        || (id.starts_with("catalogue-") && !cloud.has_catalogue())
        || ((id.contains(".false-") || id.ends_with("-rebalancing")) && cloud == Cloud::ClusterApi)
        || (id == "exact-delete.came-up" && matches!(cloud, Cloud::Aws | Cloud::Azure))
        || ONLY_ON
            .iter()
            .any(|(check, home)| *check == id && *home != cloud)
}

/// The laws whose keeping depends most on the kind of group.
const OF_WRITES: &str = "{identity,bounds,growth-never-shrinks,exact-delete,safe-decrease}.*";

fn keeps_the_laws(cloud: Cloud) {
    passes("*", cloud, |_| ());
}

fn passes(checks: &str, cloud: Cloud, adjust: fn(&mut GroupSpec)) {
    let only = std::env::var("NODELAB_ONLY").unwrap_or_else(|_| checks.into());
    let backend = MockBackend::new(
        cloud,
        |mock, tuning| async move { to_mock(&mock, tuning).await },
    );
    let report = Suite::new()
        .only(&only)
        .expect("a glob of checks")
        .run(&backend.adjust_groups(adjust));
    report.assert_passed();
    for outcome in &report.results {
        assert!(
            outcome.verdict != Verdict::Skip || may_skip(&outcome.id, cloud),
            "{outcome}"
        );
    }
}

#[test]
fn aws() {
    keeps_the_laws(Cloud::Aws);
}

#[test]
fn azure() {
    keeps_the_laws(Cloud::Azure);
}

#[test]
fn gce() {
    keeps_the_laws(Cloud::Gce);
}

#[test]
fn clusterapi() {
    keeps_the_laws(Cloud::ClusterApi);
}

#[test]
fn flexible_scale_sets() {
    passes(OF_WRITES, Cloud::Azure, |group| {
        group.azure.orchestration = Orchestration::Flexible
    });
}

#[test]
fn regional_instance_groups() {
    passes(OF_WRITES, Cloud::Gce, |group| group.gce.regional = true);
}

#[test]
fn machine_sets_of_v1beta1() {
    passes(OF_WRITES, Cloud::ClusterApi, |group| {
        group.clusterapi.kind = GroupKind::MachineSet;
        group.clusterapi.version = Version::V1Beta1;
    });
}

#[test]
fn machine_pools() {
    passes(OF_WRITES, Cloud::ClusterApi, |group| {
        group.clusterapi.kind = GroupKind::MachinePool
    });
}
