use crate::story::*;

const LOST: &str = "ended a-1 under the pod default/p-1";

fn launched() -> Run {
    lab(0).pending(1).adds_one("a")
}

/// The Node appears and takes the pod, and the core ends it this much later.
fn ended_after(run: Run, time: u64) -> Run {
    run.joins("a-1").runs("p-1", "a-1").wait(time).ends("a-1")
}

/// The node was closed, this pod landed on it, and the core ended it this much later.
fn slipped_in(closed: Run, pod: Value, time: u64) -> Run {
    closed.runs_with("p-1", "a-1", pod).wait(time).ends("a-1")
}

#[track_caller]
fn is_late(run: Run) {
    let outcome = run.outcome();
    assert_eq!(outcome.findings, []);
    assert!(
        outcome.excuses.contains_key("late-node"),
        "{:?}",
        outcome.excuses
    );
    assert_eq!(outcome.pods_lost, Some(1));
}

#[test]
fn an_overdue_node_that_appeared_less_than_a_scan_ago_costs_its_pods() {
    is_late(ended_after(launched().wait(PROVISION), SCAN - 1));
    ended_after(launched().wait(PROVISION), SCAN).breaks(DrainFirst, LOST);
}

#[test]
fn ending_a_late_node_breaks_no_other_rule() {
    ended_after(launched().wait(PROVISION), SECOND).keeps(NoEarlyRemoval);
}

#[test]
fn a_node_is_late_from_nine_tenths_of_the_provisioning_timeout() {
    is_late(ended_after(launched().wait(NEARLY_OVERDUE), 0));
    ended_after(launched().wait(NEARLY_OVERDUE - 1), 0).breaks(DrainFirst, LOST);
}

#[test]
fn or_once_its_group_has_failed_since_it_was_asked_for() {
    is_late(ended_after(launched().launch_fails("a").wait(MINUTE), 0));
    let failed_before = lab(0).launch_fails("a").wait(1).pending(1).adds_one("a");
    ended_after(failed_before.wait(MINUTE), 0).breaks(DrainFirst, LOST);
    ended_after(launched().group("b", 0).launch_fails("b").wait(MINUTE), 0)
        .breaks(DrainFirst, LOST);
}

#[test]
fn or_once_it_is_created_again_after_a_failure() {
    let after = |phase| {
        let run = launched().becomes("a-1", phase).wait(MINUTE);
        ended_after(run.creates_again("a-1").wait(MINUTE), 0)
    };
    is_late(after(Phase::Failed));
    after(Phase::Terminated).breaks(DrainFirst, LOST);
}

#[test]
fn a_node_that_appears_after_the_request_is_late() {
    let run = launched()
        .wait(PROVISION)
        .becomes("a-1", Phase::Running)
        .ends("a-1")
        .wait(SECOND);
    let run = run.node("a-1", template(json!({}))).runs("p-1", "a-1");
    run.is_excused(Excuse::LateNode);
}

#[test]
fn a_node_from_before_the_run_is_never_late() {
    Run::new()
        .group("a", 1)
        .launch_fails("a")
        .runs("p-1", "a-1")
        .ends("a-1")
        .breaks(DrainFirst, LOST);
}

#[test]
fn a_pools_node_can_be_late_too() {
    let run = pool(json!({}), &[])
        .pending(1)
        .buys("medium")
        .wait(PROVISION)
        .joins("pool-1")
        .runs("p-1", "pool-1");
    is_late(run.clone().wait(SCAN - 1).ends("pool-1"));
    run.wait(SCAN)
        .ends("pool-1")
        .breaks(DrainFirst, "ended pool-1");
}

#[test]
fn a_tolerating_pod_that_landed_less_than_a_scan_ago_is_excused() {
    for closed in [lab(2).cordons("a-1"), lab(2).taints("a-1", "k")] {
        let run = slipped_in(closed.clone(), tolerates_all(), SCAN - 1);
        run.is_excused(Excuse::ToleratingPod);
        assert_eq!(run.outcome().pods_lost, Some(1));
        slipped_in(closed, tolerates_all(), SCAN).breaks(DrainFirst, LOST);
    }
}

#[test]
fn it_must_tolerate_all_that_keeps_pods_off() {
    let tolerates = |key| json!({"spec": {"tolerations": [{"key": key, "operator": "Exists"}]}});
    let cordon = "node.kubernetes.io/unschedulable";
    let tainted_k = lab(2).taints("a-1", "k");
    slipped_in(tainted_k.clone(), tolerates("k"), 0).is_excused(Excuse::ToleratingPod);
    slipped_in(tainted_k.clone(), json!({}), 0).breaks(DrainFirst, LOST);
    slipped_in(tainted_k.cordons("a-1"), tolerates("k"), 0).breaks(DrainFirst, LOST);
    let soft = lab(2)
        .cordons("a-1")
        .node("a-1", tainted("k", "PreferNoSchedule"));
    slipped_in(soft, tolerates(cordon), 0).is_excused(Excuse::ToleratingPod);
}

#[test]
fn it_must_have_landed_on_a_node_that_the_core_had_closed() {
    slipped_in(lab(2), tolerates_all(), 0).breaks(DrainFirst, LOST);
    let run = lab(2)
        .runs_with("p-1", "a-1", tolerates_all())
        .wait(1)
        .cordons("a-1");
    run.ends("a-1").breaks(DrainFirst, LOST);
}

#[test]
fn one_excused_pod_does_not_excuse_its_neighbour() {
    let run = slipped_in(
        lab(2).runs("web", "a-1").later().cordons("a-1"),
        tolerates_all(),
        0,
    );
    run.breaks(DrainFirst, "default/web");
    assert_eq!(run.outcome().pods_lost, Some(2));
}
