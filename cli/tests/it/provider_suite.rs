//! The provider suite on each of our providers. `NODELAB_ONLY` takes a glob of checks.

use nodelab::connect::to_mock;
use nodelab_conformance::{
    Verdict,
    provider::{Cloud, MockBackend, Suite},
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
        || ONLY_ON
            .iter()
            .any(|(check, home)| *check == id && *home != cloud)
}

fn keeps_the_laws(cloud: Cloud) {
    let only = std::env::var("NODELAB_ONLY").unwrap_or_else(|_| "*".into());
    let backend = MockBackend::new(
        cloud,
        |mock, tuning| async move { to_mock(&mock, tuning).await },
    );
    let report = Suite::new()
        .only(&only)
        .expect("a glob of checks")
        .run(&backend);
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
