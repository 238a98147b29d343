use crate::story::*;

/// A core's clock may start a scan early.
const LEAST_AGE: u64 = UNNEEDED - SCAN - LAG;
/// A need that has lasted this long cannot have been missed.
const NOTICED: u64 = LOOK_BACK;

/// `a-1` has just joined, for a pod that is gone.
fn young() -> Run {
    lab(0)
        .pending(1)
        .adds_one("a")
        .wait(MINUTE)
        .joins("a-1")
        .pod_is_gone("p-1")
}

/// The only node has just lost a pod that ran for this long.
fn used_for(time: u64) -> Run {
    lab(1).runs("web", "a-1").wait(time).pod_is_gone("web")
}

/// `pool-1` has just joined, and has had a pod for a moment.
fn young_in_pool(spec: Value) -> Run {
    let run = pool(spec, &[])
        .pending(1)
        .buys("medium")
        .wait(MINUTE)
        .joins("pool-1");
    run.runs("p-1", "pool-1").pod_is_gone("p-1")
}

#[test]
fn a_new_node_stays_for_the_unneeded_time() {
    young().wait(LEAST_AGE).ends("a-1").passes();
    young()
        .wait(LEAST_AGE - 1)
        .ends("a-1")
        .breaks(NoEarlyRemoval, "9m49.997s after it joined");
    young().wait(MINUTE).ends("a-1").breaks(
        NoEarlyRemoval,
        "the core began to remove a-1 1m after it joined, and is to wait 10m",
    );
}

#[test]
fn the_shortest_of_the_cores_waits_counts() {
    young()
        .terms(|it| it.least_unneeded = ms(MINUTE))
        .wait(MINUTE)
        .ends("a-1")
        .passes();
}

#[test]
fn no_core_has_known_a_node_for_longer_than_the_run() {
    let run = Run::new().group("a", 1).wait(SCAN).ends("a-1");
    run.breaks(NoEarlyRemoval, "10s after it joined");
}

#[test]
fn a_removal_begins_with_its_first_eviction_and_not_with_a_cordon() {
    let run = young().group("b", 1).runs("web", "a-1").cordons("a-1");
    run.clone().wait(LEAST_AGE).evicts("web").passes();
    run.wait(MINUTE)
        .evicts("web")
        .breaks(NoEarlyRemoval, "1m after it joined");
}

#[test]
fn the_wait_starts_again_when_a_pod_needs_the_node() {
    let run = |after| used_for(HOUR).wait(after).ends("a-1");
    run(LEAST_AGE - NOTICED + 1).passes();
    run(LEAST_AGE - NOTICED).breaks(
        NoEarlyRemoval,
        "at most 9m49.998s after the pod default/web needed it",
    );
}

#[test]
fn a_need_of_less_than_three_scans_can_be_missed() {
    used_for(NOTICED - 1).wait(MINUTE).ends("a-1").passes();
    used_for(NOTICED)
        .wait(MINUTE)
        .ends("a-1")
        .breaks(NoEarlyRemoval, "at most 1m30.002s after");
    let drained = |after| {
        lab(1)
            .runs("web", "a-1")
            .wait(after)
            .cordons("a-1")
            .evicts("web")
    };
    drained(NOTICED - 1).keeps(NoEarlyRemoval);
    drained(NOTICED).breaks(NoEarlyRemoval, "needed it");
}

#[test]
fn a_pod_that_could_go_elsewhere_or_is_no_workload_does_not_need_its_node() {
    lab(2)
        .runs("web", "a-1")
        .later()
        .pod_is_gone("web")
        .ends("a-1")
        .passes();
    lab(1)
        .runs_with("web", "a-1", priority(-11))
        .later()
        .ends("a-1")
        .passes();
}

#[test]
fn a_removal_is_judged_only_where_it_begins() {
    let run = lab(2)
        .runs("web", "a-1")
        .runs("slow", "a-1")
        .later()
        .cordons("a-1")
        .evicts("web");
    run.runs_with("peer", "a-2", cpu("4"))
        .later()
        .evicts("slow")
        .wait(STOPS_IN)
        .ends("a-1")
        .passes();
}

#[test]
fn a_node_that_has_failed_or_is_one_too_many_need_not_wait() {
    young()
        .turns_unready("a-1")
        .node("a-1", ready("True"))
        .ends("a-1")
        .passes();
    young().becomes("a-1", Phase::Stopped).ends("a-1").passes();
    young()
        .runs("web", "a-1")
        .becomes("a-1", Phase::Stopped)
        .evicts("web")
        .passes();
    lab(0)
        .pending(1)
        .adds_one("a")
        .wait(MINUTE)
        .joins_with("a-1", ready("False"))
        .ends("a-1")
        .passes();
    young().bounds("a", 0, 0).ends("a-1").passes();
    young()
        .bounds("a", 0, 1)
        .ends("a-1")
        .breaks(NoEarlyRemoval, "after it joined");
    young()
        .owner_changes("a", |it| it.foreign = true)
        .ends("a-1")
        .keeps(NoEarlyRemoval);
}

#[test]
fn deleting_a_young_node_is_removing_it() {
    young()
        .wait(MINUTE)
        .deletes_node("a-1")
        .breaks(NoEarlyRemoval, "1m after it joined");
}

#[test]
fn a_pool_waits_as_its_node_pool_says() {
    let run = |age| {
        young_in_pool(json!({"disruption": {"consolidateAfter": "2m"}}))
            .wait(age)
            .ends("pool-1")
    };
    run(2 * MINUTE - SCAN - LAG).passes();
    run(2 * MINUTE - SCAN - LAG - 1).breaks(NoEarlyRemoval, "and is to wait 2m");
}

#[test]
fn a_pool_that_never_consolidates_keeps_its_nodes() {
    let run = young_in_pool(json!({"disruption": {"consolidateAfter": "Never"}}));
    run.wait(MINUTE)
        .ends("pool-1")
        .breaks(NoEarlyRemoval, "began to remove pool-1");
}

#[test]
fn a_machine_that_a_pool_bought_and_never_used_need_not_wait() {
    pool(json!({}), &[])
        .pending(1)
        .buys("medium")
        .wait(MINUTE)
        .joins("pool-1")
        .ends("pool-1")
        .passes();
}

#[test]
fn a_node_that_has_drifted_or_expired_or_whose_pool_is_deleted_need_not_wait() {
    let changed = |spec| young_in_pool(json!({})).node_pool(spec).ends("pool-1");
    changed(json!({"template": labelled("new", "label")})).passes();
    changed(Value::Null).passes();
    changed(json!({"weight": 5})).breaks(NoEarlyRemoval, "after it joined");
    let aged = |time| {
        young_in_pool(json!({"template": {"spec": {"expireAfter": "2m"}}}))
            .wait(time)
            .ends("pool-1")
    };
    aged(MINUTE - SCAN).passes();
    aged(MINUTE - SCAN - 1).breaks(NoEarlyRemoval, "after it joined");
}

#[test]
fn a_short_use_that_a_fault_hid_is_excused() {
    let faults = [
        (Hindrance::SlowCloud, Excuse::SlowCloud),
        (Hindrance::Cluster, Excuse::StaleCluster),
    ];
    for (hindrance, excuse) in faults {
        let finish = |run: Run| run.pod_is_gone("web").wait(MINUTE).ends("a-1");
        let ended_before = |gap| {
            finish(
                lab(1)
                    .fault(hindrance, SECOND)
                    .wait(SECOND + gap)
                    .runs("web", "a-1")
                    .wait(NOTICED),
            )
        };
        ended_before(0).is_excused(excuse);
        ended_before(1).breaks(NoEarlyRemoval, "needed it");
        let began_after = |gap| {
            finish(
                lab(1)
                    .runs("web", "a-1")
                    .wait(NOTICED + gap)
                    .fault(hindrance, SECOND),
            )
        };
        began_after(0).is_excused(excuse);
        began_after(1).breaks(NoEarlyRemoval, "needed it");
    }
}

#[test]
fn a_short_fault_does_not_hide_a_long_use() {
    let run = lab(1)
        .fault(Hindrance::SlowCloud, SECOND)
        .runs("web", "a-1")
        .wait(8 * MINUTE);
    run.pod_is_gone("web")
        .wait(SCAN)
        .ends("a-1")
        .breaks(NoEarlyRemoval, "needed it");
}

#[test]
fn nor_need_a_node_of_a_deleted_group_or_one_that_its_pool_rules_out() {
    young()
        .owner_changes("a", |it| (it.cannot_launch, it.cannot_end) = (true, true))
        .ends("a-1")
        .passes();
    young()
        .owner_changes("a", |it| it.cannot_end = true)
        .ends("a-1")
        .breaks(NoEarlyRemoval, "after it joined");
    let only = |machine| {
        let requirement = json!({"key": "node.kubernetes.io/instance-type", "operator": "In", "values": [machine]});
        let run = pool(
            json!({"template": {"spec": {"requirements": [requirement]}}}),
            &[],
        );
        let run = run
            .create(POOL, Some(offering("small")), By::Other)
            .joins("pool-1");
        run.runs("web", "pool-1").cordons("pool-1").evicts("web")
    };
    only("large").keeps(NoEarlyRemoval);
    only("small").breaks(NoEarlyRemoval, "after it joined");
}

#[test]
fn a_pools_wait_runs_from_when_a_pod_came_and_not_while_it_stays() {
    let run = |age: u64| {
        let run = pool(json!({}), &["medium"]).runs("web", "pool-1").wait(age);
        run.cordons("pool-1").evicts("web")
    };
    run(LEAST_AGE).keeps(NoEarlyRemoval);
    run(LEAST_AGE - 1).breaks(NoEarlyRemoval, "the pod default/web needed it");
}

#[test]
fn a_pools_wait_starts_again_when_a_pod_goes_by_itself() {
    let gone = pool(json!({}), &["medium"])
        .runs("web", "pool-1")
        .later()
        .pod_is_gone("web");
    let run = |after| gone.clone().wait(after).ends("pool-1");
    run(LEAST_AGE).passes();
    run(MINUTE).breaks(NoEarlyRemoval, "the pod default/web needed it");
}
