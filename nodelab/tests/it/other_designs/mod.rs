//! Correct cores of other designs than the reference core's, which the suite must not fail.

mod plain;
mod removal;

use nodelab::cores::Reference;
use nodelab_conformance::{Cloud, Core, Report, Suite, Verdict};
use plain::Plain;
use removal::Method;

fn run(core: impl Core, clouds: &[Cloud], scenarios: &[&str], seed: u64) -> Report {
    let suite = Suite::new(core).clouds(clouds.iter().copied()).seed(seed);
    let pattern = format!("{{{}}}", scenarios.join(","));
    suite.only(&pattern).unwrap().run()
}

/// Every one of the scenarios must run on every one of the clouds, since a skip is no pass.
#[track_caller]
fn passes(core: impl Core, clouds: &[Cloud], scenarios: &[&str]) {
    let report = run(core, clouds, scenarios, 0);
    report.assert_passed();
    let runs = clouds.len() * scenarios.len();
    assert_eq!(report.count(Verdict::Pass), runs, "{report}");
}

#[test]
fn a_core_may_leave_a_gated_pod_alone() {
    let scenarios = ["gated-pod-is-not-stranded", "grow-and-shrink"];
    passes(Plain::default(), Cloud::ALL, &scenarios);
    passes(Reference::default(), &[Cloud::Aws], &scenarios);
}

#[test]
fn a_core_may_protect_the_instances_that_stay_and_lower_the_size() {
    let core = Plain {
        method: Method::ProtectTheRest,
        ..Plain::default()
    };
    let scenarios = [
        "failed-delete-is-rolled-back",
        "only-the-empty-node-goes",
        "grow-and-shrink",
        "group-minimum",
        "zone-rebalance-suspended",
    ];
    passes(core, &[Cloud::Aws], &scenarios);
}

#[test]
fn a_core_may_keep_a_spare_node_that_it_declares() {
    let core = Plain {
        spare: 1,
        ..Plain::default()
    };
    let scenarios = [
        "grow-and-shrink",
        "only-the-empty-node-goes",
        "group-maximum",
        "group-minimum",
    ];
    passes(core, Cloud::ALL, &scenarios);
}

/// On these clouds a group goes on trying by itself.
#[test]
fn a_core_may_leave_a_failed_launch_for_the_group_to_retry() {
    let scenarios = [
        "stockout-ends",
        "quota-exhaustion",
        "quota-allows-part-of-a-scale-up",
        "slow-boot",
        "registration-timeout",
    ];
    passes(Plain::default(), &[Cloud::Aws, Cloud::Gce], &scenarios);
}

#[test]
fn a_core_may_suspend_rebalancing_for_the_length_of_a_removal() {
    let core = Plain {
        method: Method::SuspendRebalancing,
        ..Plain::default()
    };
    let scenarios = [
        "zone-rebalance-after-scale-down",
        "zone-rebalance-suspended",
        "only-the-empty-node-goes",
        "failed-delete-is-rolled-back",
    ];
    passes(core, &[Cloud::Aws], &scenarios);
}

#[test]
fn the_pause_after_a_cordon_decides_the_race_with_a_binding_on_every_seed() {
    for (pauses, verdict) in [(true, Verdict::Pass), (false, Verdict::Fail)] {
        for seed in 0..5 {
            let core = Plain {
                pauses,
                ..Plain::default()
            };
            let report = run(
                core,
                Cloud::ALL,
                &["pod-lands-on-node-chosen-as-empty"],
                seed,
            );
            assert_eq!(report.count(verdict), Cloud::ALL.len(), "{report}");
        }
    }
}
