//! Nodes that have to go: what that lets a core do, and for which nodes.

use crate::story::*;

const FIRST: &str = "pool-1";
const SECOND_NODE: &str = "pool-2";

fn spec(expire_after: &str) -> Value {
    json!({
        "disruption": {"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]},
        "template": {"spec": {"expireAfter": expire_after, "nodeClassRef": {"name": "usual"}}},
    })
}

/// Two full nodes of a pool that allows no removal.
fn full(expire_after: &str) -> Run {
    let run = pool(spec(expire_after), &["small", "small"]).later();
    let run = run.runs_with("one", FIRST, cpu("1500m"));
    run.runs_with("two", SECOND_NODE, cpu("1500m")).later()
}

fn warned(run: Run, node: &str) -> Run {
    run.sees(Event::Notice {
        node: node.into(),
        is_advice: false,
    })
}

fn class_changes(run: Run, name: &str) -> Run {
    run.sees(Event::NodeClass { name: name.into() })
}

fn drains(run: Run) -> Run {
    run.taints(FIRST, "going").evicts("one").wait(SECOND)
}

#[test]
fn notice_frees_its_own_node_from_the_wait_the_budget_and_the_need_for_room() {
    drains(warned(full("Never"), FIRST)).passes();
    let other = drains(warned(full("Never"), SECOND_NODE));
    other.breaks(BudgetsHold, "against a budget of 0");
    other.breaks(NoEarlyRemoval, "for ever");
    other.breaks(DrainHasRoom, "fits on no other node");
}

#[test]
fn notice_is_no_leave_to_end_a_node_under_its_pods() {
    (warned(full("Never"), FIRST).ends(FIRST).wait(SECOND)).breaks(DrainFirst, "not evicted");
}

#[test]
fn a_node_that_the_cloud_is_ending_may_be_drained_at_once() {
    drains(full("Never").becomes(FIRST, Phase::Terminating)).passes();
}

#[test]
fn a_node_expires_at_its_age_and_no_sooner() {
    drains(full("3h")).passes();
    drains(full("3h1m")).breaks(NoEarlyRemoval, "for ever");
}

#[test]
fn a_node_that_has_to_go_pays_for_one_successor() {
    let buys = |run: Run| run.buys("small").wait(SECOND);
    let futile = "no pod was pending";
    buys(full("Never")).breaks(NoFutileGrowth, futile);
    let once = buys(warned(full("Never"), FIRST));
    once.is_excused(Excuse::Replacement);
    buys(once).breaks(NoFutileGrowth, futile);
    buys(class_changes(full("Never"), "usual")).is_excused(Excuse::Replacement);
    buys(class_changes(full("Never"), "other")).breaks(NoFutileGrowth, futile);
    let empty = warned(full("Never").pod_is_gone("one").later(), FIRST);
    buys(empty).breaks(NoFutileGrowth, futile);
}

#[test]
fn drift_and_advice_lift_the_wait_and_not_the_budget() {
    let node = FIRST.into();
    let is_advice = true;
    let advised = full("Never").sees(Event::Notice { node, is_advice });
    for run in [class_changes(full("Never"), "usual"), advised] {
        let drained = drains(run);
        drained.keeps(NoEarlyRemoval);
        drained.breaks(BudgetsHold, "against a budget of 0");
    }
}

#[test]
fn a_node_that_is_launched_after_a_change_has_not_drifted() {
    let changed = class_changes(pool(spec("Never"), &[]), "usual").later();
    let run = changed.pending(1).buys("small").wait(MINUTE).joins(FIRST);
    drains(run.runs("one", FIRST).later()).breaks(NoEarlyRemoval, "for ever");
}
