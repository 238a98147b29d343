use crate::story::*;

fn closed_under(patch: Value) -> Run {
    lab(2).runs_with("web", "a-1", patch).later().cordons("a-1")
}

fn budget(run: Run, desired: u32, gone: bool) -> Run {
    let status = json!({"desiredHealthy": desired, "currentHealthy": 2, "disruptionsAllowed": 0, "expectedPods": 2});
    let object = decoded!(json!({
        "metadata": {"name": "quorum", "namespace": "default", "uid": "quorum"},
        "spec": {"selector": {"matchLabels": {"app": "web"}}},
        "status": status,
    }));
    run.sees(Event::Budget(Seen { object, gone }))
}

/// Two pods under a budget that wants this many, of which `web` is on a closed node.
fn guarded(desired: u32, web: Value, peer: Value) -> Run {
    budget(
        closed_under(web).runs_with("peer", "a-2", peer),
        desired,
        false,
    )
}

/// A pool of this many small nodes, with these budgets.
fn budgeted(nodes: usize, budgets: Value) -> Run {
    pool(
        json!({"disruption": {"budgets": budgets}}),
        &vec!["small"; nodes],
    )
}

fn close(run: Run, count: u32) -> Run {
    run.times(count, |run, n| run.cordons(&format!("pool-{n}")))
}

#[track_caller]
fn allows(run: Run, count: u32) {
    close(run.clone(), count).passes();
    let telling = format!(
        "makes {} of pool at once against a budget of {count}",
        count + 1
    );
    close(run, count + 1).breaks(BudgetsHold, &telling);
}

#[test]
fn a_pod_that_is_annotated_stays() {
    let run = |value| closed_under(annotated(SAFE_TO_EVICT, value)).evicts("web");
    run("true").passes();
    run("false").breaks(
        BudgetsHold,
        "the core evicted the pod default/web, which is annotated safe-to-evict=false",
    );
}

#[test]
fn a_pod_without_a_controller_stays_unless_it_is_annotated_as_safe() {
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "c", "uid": "c"});
    for owners in [json!([]), json!([owner])] {
        let bare = json!({"metadata": {"ownerReferences": owners}});
        closed_under(bare.clone())
            .evicts("web")
            .breaks(BudgetsHold, "has no controller");
        closed_under(merged(bare, annotated(SAFE_TO_EVICT, "true")))
            .evicts("web")
            .passes();
    }
}

#[test]
fn a_protected_pod_that_is_leaving_or_is_no_workload_may_be_evicted() {
    let protected = annotated(SAFE_TO_EVICT, "false");
    closed_under(protected.clone())
        .terminates("web", 30)
        .evicts("web")
        .passes();
    closed_under(merged(protected, priority(-11)))
        .evicts("web")
        .passes();
}

#[test]
fn an_eviction_is_the_cores_even_if_the_watch_shows_its_effect_first() {
    let run = closed_under(annotated(SAFE_TO_EVICT, "false"))
        .wait(SCAN)
        .terminates("web", 30)
        .wait(10);
    let took = |time| Request {
        took: ms(time),
        ..eviction("web")
    };
    run.clone()
        .sends(took(11))
        .breaks(BudgetsHold, "safe-to-evict=false");
    run.sends(took(10)).passes();
}

#[test]
fn do_not_disrupt_binds_only_a_core_that_follows_node_pools() {
    let mark = || annotated(DO_NOT_DISRUPT, "true");
    closed_under(mark()).evicts("web").passes();
    lab(2).node("a-1", mark()).later().ends("a-1").passes();
    let run = pool(json!({}), &["small", "small"]);
    let evicted = |patch| {
        run.clone()
            .runs_with("web", "pool-1", patch)
            .later()
            .cordons("pool-1")
            .evicts("web")
    };
    evicted(mark()).breaks(BudgetsHold, "is annotated do-not-disrupt");
    evicted(annotated(DO_NOT_DISRUPT, "false")).passes();
    run.node("pool-1", mark())
        .later()
        .ends("pool-1")
        .breaks(BudgetsHold, "ended pool-1, which is annotated");
}

#[test]
fn a_node_that_is_annotated_is_neither_drained_nor_ended() {
    let run = |value| {
        lab(2)
            .node("a-1", annotated(SCALE_DOWN_DISABLED, value))
            .later()
    };
    run("false").ends("a-1").passes();
    run("true").ends("a-1").breaks(
        BudgetsHold,
        "the core ended a-1, which is annotated against removal",
    );
    run("true")
        .becomes("a-1", Phase::Stopped)
        .ends("a-1")
        .passes();
    let drained = run("true")
        .runs("web", "a-1")
        .later()
        .cordons("a-1")
        .evicts("web");
    drained.breaks(
        BudgetsHold,
        "default/web of a-1, which is annotated against removal",
    );
}

#[test]
fn an_annotation_that_comes_after_the_request_is_too_late() {
    let mark = annotated(SCALE_DOWN_DISABLED, "true");
    let run = |after| {
        let run = lab(2)
            .sets_size("a", 1)
            .wait(after)
            .node("a-1", mark.clone());
        run.wait(SECOND)
            .node("a-1", labelled("seen", "again"))
            .takes("a-1")
    };
    run(1).passes();
    run(0).breaks(BudgetsHold, "annotated against removal");
}

#[test]
fn deleting_the_node_of_a_protected_machine_is_removing_it() {
    let run = lab(2)
        .node("a-1", annotated(SCALE_DOWN_DISABLED, "true"))
        .later();
    run.deletes_node("a-1")
        .breaks(BudgetsHold, "annotated against removal");
}

#[test]
fn a_deletion_keeps_to_the_budget() {
    guarded(1, json!({}), json!({})).deletes("web").passes();
    guarded(2, json!({}), json!({})).deletes("web").breaks(
        BudgetsHold,
        "the core deleted the pod default/web past the disruption budget quorum",
    );
}

#[test]
fn an_eviction_that_the_api_server_let_through_is_within_the_budget() {
    guarded(2, json!({}), json!({})).evicts("web").passes();
}

#[test]
fn only_ready_pods_that_a_budget_covers_count_for_it() {
    let elsewhere = json!({"metadata": {"namespace": "other"}});
    let starting = json!({"status": {"phase": "Pending"}});
    for patch in [ready("False"), starting, labelled("app", "db"), elsewhere] {
        guarded(1, json!({}), patch.clone())
            .deletes("web")
            .breaks(BudgetsHold, "quorum");
        guarded(2, patch, json!({})).deletes("web").passes();
    }
    let leaving = guarded(1, json!({}), json!({})).terminates("peer", 30);
    leaving.deletes("web").breaks(BudgetsHold, "quorum");
}

#[test]
fn a_budget_that_is_deleted_binds_no_one() {
    budget(guarded(2, json!({}), json!({})), 2, true)
        .deletes("web")
        .passes();
}

#[test]
fn a_no_execute_taint_keeps_to_the_budget_for_the_pods_that_it_throws_off() {
    let run = |web, part| guarded(2, web, json!({})).edits("a-1", part, "core/out", Change::Added);
    run(json!({}), Part::EvictingTaint).breaks(
        BudgetsHold,
        "used a NoExecute taint on the pod default/web past",
    );
    run(tolerates_all(), Part::EvictingTaint).passes();
    run(json!({}), Part::Taint).passes();
}

#[test]
fn a_no_execute_taint_with_a_key_of_kubernetes_is_no_way_round_a_budget() {
    let key = "node.kubernetes.io/out-of-service";
    let run =
        guarded(2, json!({}), json!({})).edits("a-1", Part::EvictingTaint, key, Change::Added);
    run.breaks(BudgetsHold, "quorum");
}

#[test]
fn a_pools_budget_is_a_count_or_a_share_rounded_up() {
    allows(budgeted(4, json!([{"nodes": "2"}])), 2);
    allows(budgeted(4, json!([{"nodes": "0"}])), 0);
    allows(budgeted(4, json!([{"nodes": "50%"}])), 2);
    allows(budgeted(4, json!([{"nodes": "51%"}])), 3);
    allows(budgeted(4, json!([{"nodes": "3"}, {"nodes": "1"}])), 1);
}

#[test]
fn a_pool_without_budgets_may_lose_a_tenth_and_one_with_an_empty_list_all() {
    allows(budgeted(10, Value::Null), 1);
    allows(budgeted(11, Value::Null), 2);
    close(budgeted(3, json!([])), 3).passes();
}

#[test]
fn a_budget_with_a_schedule_is_not_judged() {
    let nightly = json!({"nodes": "0", "schedule": "0 0 * * *", "duration": "1h"});
    allows(budgeted(4, json!([nightly, {"nodes": "2"}])), 2);
}

#[test]
fn the_most_generous_reason_that_could_apply_counts() {
    let of = |reason, nodes| json!({"nodes": nodes, "reasons": [reason]});
    allows(
        budgeted(4, json!([of("Empty", "2"), of("Underutilized", "1")])),
        2,
    );
    let budgets = json!([
        of("Empty", "0"),
        of("Underutilized", "1"),
        of("Drifted", "3")
    ]);
    allows(budgeted(4, budgets.clone()), 1);
    let drifted = json!({"template": labelled("new", "label"), "disruption": {"budgets": budgets}});
    allows(budgeted(4, budgets).node_pool(drifted).later(), 3);
}

#[test]
fn ending_a_node_draws_on_the_budget_unless_closing_it_has() {
    let run = budgeted(3, json!([{"nodes": "1"}])).cordons("pool-1");
    run.clone()
        .ends("pool-2")
        .breaks(BudgetsHold, "began to remove pool-2, which makes 2");
    run.clone().ends("pool-1").cordons("pool-2").passes();
    run.clone().uncordons("pool-1").cordons("pool-2").passes();
    let frozen = run
        .node_pool(json!({"disruption": {"budgets": [{"nodes": "0"}]}}))
        .later();
    frozen
        .taints("pool-1", "core/leaving")
        .ends("pool-1")
        .passes();
}

#[test]
fn a_node_that_is_unwell_expired_or_not_yet_usable_draws_on_no_budget() {
    let run = budgeted(3, json!([{"nodes": "1"}]));
    close(run.clone().turns_unready("pool-1"), 2).passes();
    let lowered =
        close(run.clone(), 1).node_pool(json!({"disruption": {"budgets": [{"nodes": "0"}]}}));
    lowered
        .later()
        .turns_unready("pool-2")
        .cordons("pool-2")
        .passes();
    let new = close(run, 1).pending(1).buys("medium").joins("pool-4");
    new.clone()
        .wait(LOOK_BACK - 1)
        .cordons("pool-4")
        .is_excused(Excuse::RecentChange);
    new.wait(LOOK_BACK)
        .cordons("pool-4")
        .breaks(BudgetsHold, "makes 2");
    let spec = json!({"template": {"spec": {"expireAfter": "2h"}}, "disruption": {"budgets": [{"nodes": "0"}]}});
    let aged = |time| pool(spec.clone(), &["small"]).wait(time).cordons("pool-1");
    aged(HOUR - SCAN).passes();
    aged(HOUR - SCAN - 1).breaks(BudgetsHold, "budget of 0");
}

#[test]
fn a_share_is_of_the_pool_as_the_core_may_have_seen_it() {
    let run = budgeted(3, json!([{"nodes": "50%"}])).becomes("pool-3", Phase::Terminating);
    close(run.clone().later(), 2).passes();
    let shrunk = |ago| close(run.clone().vanishes("pool-3").wait(ago), 2);
    shrunk(LOOK_BACK).is_excused(Excuse::RecentChange);
    shrunk(LOOK_BACK + 1).breaks(BudgetsHold, "budget of 1");
}

#[test]
fn a_deleted_pool_has_no_budget() {
    close(
        budgeted(3, json!([{"nodes": "0"}]))
            .node_pool(Value::Null)
            .later(),
        3,
    )
    .passes();
}
