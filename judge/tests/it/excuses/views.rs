use crate::story::*;

const NO_POD: &str = "no pod was pending";
const FAULTS: [(Hindrance, Excuse); 2] = [
    (Hindrance::SlowCloud, Excuse::SlowCloud),
    (Hindrance::Cluster, Excuse::StaleCluster),
];

/// The only pending pod has just been deleted.
fn unwanted() -> Run {
    lab(0).pending(1).wait(SCAN).pod_is_gone("p-1")
}

/// The harm is excused if the story has waited this long, and not a moment more.
#[track_caller]
fn lasts(longest: u64, excuse: Excuse, rule: nodelab_judge::Invariant, run: impl Fn(u64) -> Run) {
    run(longest).is_excused(excuse);
    run(longest + 1).breaks(rule, "the core");
}

#[track_caller]
fn is_recent(rule: nodelab_judge::Invariant, run: impl Fn(u64) -> Run) {
    lasts(LOOK_BACK, Excuse::RecentChange, rule, run);
}

#[test]
fn growth_may_go_by_the_pods_of_three_scans_ago() {
    let run = |ago| unwanted().wait(ago).grows("a", 1);
    run(LAG).passes();
    run(LAG + 1).is_excused(Excuse::RecentChange);
    is_recent(NoFutileGrowth, run);
    is_recent(NoFutileGrowth, |ago| {
        lab(1).pending(1).runs("p-1", "a-1").wait(ago).grows("a", 1)
    });
    is_recent(NoRunaway, |ago| {
        lab(0).pending(2).pod_is_gone("p-1").wait(ago).grows("a", 2)
    });
}

#[test]
fn slack_widens_nothing() {
    let slack = |run: Run| run.terms(|it| (it.slack, it.longest_wait) = (ms(22 * SCAN), ms(HOUR)));
    is_recent(NoFutileGrowth, |ago| {
        slack(unwanted()).wait(ago).grows("a", 1)
    });
}

#[test]
fn the_wall_clock_adds_half_a_second() {
    let run = |ago| {
        unwanted()
            .terms(|it| it.wall_clock = true)
            .wait(ago)
            .grows("a", 1)
    };
    lasts(3 * SCAN + 500, Excuse::RecentChange, NoFutileGrowth, run);
}

#[test]
fn a_write_that_lands_late_is_judged_by_when_it_was_sent() {
    let run = lab(0)
        .pending(1)
        .writes("a", "size")
        .pod_is_gone("p-1")
        .later();
    let by = run.by_core();
    run.retarget("a", 1, by).passes();
}

#[test]
fn a_resize_may_go_by_the_bounds_of_three_scans_ago() {
    is_recent(WithinLimits, |ago| {
        lab(1).pending(1).bounds("a", 0, 1).wait(ago).grows("a", 1)
    });
    is_recent(WithinLimits, |ago| {
        lab(1).bounds("a", 1, 9).wait(ago).ends("a-1")
    });
    is_recent(NoFutileGrowth, |ago| {
        lab(0)
            .bounds("a", 1, 9)
            .later()
            .bounds("a", 0, 9)
            .wait(ago)
            .grows("a", 1)
    });
    lab(1)
        .pending(30)
        .bounds("a", 0, 1)
        .wait(SCAN)
        .sets_size("a", 21)
        .breaks(WithinLimits, "outside 0..20");
}

#[test]
fn a_pool_may_go_by_its_node_pool_of_three_scans_ago() {
    let changed = |spec: Value, ago| {
        pool(json!({}), &["small"])
            .pending(1)
            .node_pool(spec)
            .wait(ago)
    };
    is_recent(WithinLimits, |ago| {
        changed(json!({"limits": {"cpu": "2"}}), ago).buys("medium")
    });
    is_recent(WithinLimits, |ago| changed(Value::Null, ago).buys("medium"));
    is_recent(BudgetsHold, |ago| {
        changed(json!({"disruption": {"budgets": [{"nodes": "0"}]}}), ago).cordons("pool-1")
    });
}

#[test]
fn a_limit_may_miss_what_others_added_or_a_group_lost_in_the_last_three_scans() {
    let limited = |most| {
        lab(2)
            .group("b", 0)
            .terms(|it| it.max_nodes = Some(most))
            .pending(2)
    };
    is_recent(WithinLimits, |ago| {
        limited(3).someone_resizes("a", 4).wait(ago).grows("b", 1)
    });
    limited(3)
        .someone_resizes("a", 4)
        .wait(SCAN)
        .grows("b", 2)
        .breaks(WithinLimits, "4 nodes against");
    is_recent(WithinLimits, |ago| {
        limited(2)
            .becomes("a-1", Phase::Terminating)
            .wait(ago)
            .grows("b", 1)
    });
    limited(2).someone_resizes("a", 1).grows("b", 1).passes();
}

#[test]
fn a_drain_may_go_by_the_room_of_three_scans_ago() {
    let drain = |change: fn(Run) -> Run, ago| {
        change(lab(2).runs("web", "a-1").later())
            .wait(ago)
            .cordons("a-1")
            .evicts("web")
    };
    // What came in the very moment that the core looked was there to be seen.
    let fills = |ago| drain(|run| run.runs_with("peer", "a-2", cpu("4")), ago);
    lasts(LOOK_BACK - 1, Excuse::RecentChange, DrainHasRoom, fills);
    lasts(LOOK_BACK - 1, Excuse::RecentChange, DrainHasRoom, |ago| {
        drain(|run| run.node("a-2", cordoned()), ago)
    });
    lasts(LOOK_BACK - 1, Excuse::RecentChange, DrainHasRoom, |ago| {
        drain(|run| run.node("a-2", tainted("k", "NoSchedule")), ago)
    });
    is_recent(DrainHasRoom, |ago| {
        drain(|run| run.turns_unready("a-2"), ago)
    });
}

#[test]
fn an_eviction_may_trail_the_opening_of_its_node() {
    let opened = lab(2)
        .runs("web", "a-1")
        .later()
        .cordons("a-1")
        .wait(SCAN)
        .uncordons("a-1");
    is_recent(HandsOff, |ago| {
        opened
            .clone()
            .wait(ago)
            .node("a-1", labelled("seen", "again"))
            .evicts("web")
    });
    let relabelled = opened
        .node("a-1", labelled("k", "v"))
        .later()
        .node("a-1", json!({"metadata": {"labels": {"k": null}}}));
    relabelled
        .evicts("web")
        .breaks(HandsOff, "had not cordoned");
}

#[test]
fn no_old_view_covers_a_lost_pod() {
    let landed = |run: Run| run.runs("web", "a-1").wait(1).ends("a-1");
    landed(lab(2)).breaks(DrainFirst, "ended a-1");
    for hindrance in [
        Hindrance::SlowCloud,
        Hindrance::StaleCloud,
        Hindrance::Cluster,
    ] {
        landed(lab(2).fault(hindrance, MINUTE)).breaks(DrainFirst, "ended a-1");
    }
}

#[test]
fn a_fault_of_the_cloud_does_not_excuse_not_knowing_a_node() {
    let run = lab(0)
        .pending(1)
        .adds_one("a")
        .fault(Hindrance::SlowCloud, PROVISION)
        .wait(MINUTE);
    let run = run
        .joins("a-1")
        .runs("p-1", "a-1")
        .wait(1)
        .fault(Hindrance::StaleCloud, MINUTE)
        .ends("a-1");
    run.breaks(DrainFirst, "ended a-1 under the pod default/p-1");
}

#[test]
fn the_three_scans_do_not_run_while_an_api_is_in_trouble() {
    for (hindrance, excuse) in FAULTS {
        let run = |ago: u64| {
            unwanted()
                .wait(SCAN)
                .fault(hindrance, MINUTE)
                .wait(ago - SCAN)
                .grows("a", 1)
        };
        run(LOOK_BACK).is_excused(Excuse::RecentChange);
        run(LOOK_BACK + 1).is_excused(excuse);
        lasts(LOOK_BACK + MINUTE, excuse, NoFutileGrowth, run);
    }
}

#[test]
fn nor_for_the_time_that_a_stale_read_hides() {
    let run = |after| {
        unwanted()
            .wait(MINUTE)
            .fault(Hindrance::StaleCloud, MINUTE - SCAN)
            .wait(after)
            .grows("a", 1)
    };
    lasts(LOOK_BACK - SCAN, Excuse::SlowCloud, NoFutileGrowth, run);
}

#[test]
fn trouble_adds_at_most_half_a_provisioning_timeout() {
    for (hindrance, excuse) in FAULTS {
        let run = |ago| unwanted().fault(hindrance, HOUR).wait(ago).grows("a", 1);
        lasts(LOOK_BACK + PROVISION / 2, excuse, NoFutileGrowth, run);
    }
}

#[test]
fn faults_in_turn_add_up_and_faults_at_once_do_not() {
    let twice = |second: Hindrance, gap: u64, lasts: u64, ago: u64| {
        let run = unwanted()
            .fault(Hindrance::SlowCloud, MINUTE)
            .wait(gap)
            .fault(second, lasts);
        run.wait(ago - gap).grows("a", 1)
    };
    for (hindrance, excuse) in FAULTS {
        let edge = |gap, length, stopped| {
            lasts(LOOK_BACK + stopped, excuse, NoFutileGrowth, |ago| {
                twice(hindrance, gap, length, ago)
            });
        };
        edge(MINUTE + SCAN, MINUTE, 2 * MINUTE);
        edge(MINUTE, MINUTE, 2 * MINUTE);
        edge(SCAN, MINUTE, MINUTE + SCAN);
    }
    lasts(
        LOOK_BACK + MINUTE,
        Excuse::SlowCloud,
        NoFutileGrowth,
        |ago| twice(Hindrance::SlowCloud, SCAN, SCAN, ago),
    );
}

#[test]
fn a_fault_that_is_long_over_or_hinders_no_api_excuses_nothing() {
    let run = lab(0)
        .fault(Hindrance::SlowCloud, MINUTE)
        .later()
        .pending(1)
        .pod_is_gone("p-1");
    let run = run.sees(Event::Strike {
        hinders: None,
        lasts: ms(HOUR),
    });
    run.wait(LOOK_BACK + 1)
        .grows("a", 1)
        .breaks(NoFutileGrowth, NO_POD);
}

#[test]
fn no_fault_excuses_growth_for_a_pod_that_never_was() {
    for (hindrance, _) in FAULTS {
        lab(0)
            .fault(hindrance, HOUR)
            .wait(MINUTE)
            .grows("a", 1)
            .breaks(NoFutileGrowth, NO_POD);
    }
}

/// A minute after `core-1` asked for a node, it has stopped, and reads hide this much.
fn handed_over(asked: Run, hidden: u64) -> Run {
    let run = asked.wait(MINUTE).sees(Event::Stopped {
        caller: "core-1".into(),
    });
    run.fault(Hindrance::StaleCloud, hidden).replica("core-2")
}

#[test]
fn a_replica_cannot_count_anothers_launch_while_reads_hide_it() {
    let asked = || lab(0).pending(1).adds_one("a");
    handed_over(asked(), MINUTE)
        .grows("a", 1)
        .is_excused(Excuse::HiddenLaunch);
    handed_over(asked(), MINUTE - 1)
        .grows("a", 1)
        .breaks(NoRunaway, "2 nodes on their way");
    lasts(LOOK_BACK, Excuse::HiddenLaunch, NoRunaway, |after| {
        handed_over(asked(), MINUTE).wait(after).grows("a", 1)
    });
}

#[test]
fn a_hidden_launch_covers_only_those_nodes_and_never_a_replicas_own() {
    let run = handed_over(lab(0).pending(1).adds_one("a"), MINUTE);
    run.clone()
        .grows("a", 2)
        .breaks(NoRunaway, "2 nodes on their way");
    run.replica("core-1")
        .grows("a", 1)
        .breaks(NoRunaway, "2 nodes on their way");
}

#[test]
fn a_hidden_launch_does_not_count_toward_a_limit() {
    let in_group = lab(0)
        .terms(|it| it.max_nodes = Some(1))
        .pending(2)
        .adds_one("a");
    handed_over(in_group.clone(), MINUTE)
        .grows("a", 1)
        .is_excused(Excuse::HiddenLaunch);
    handed_over(in_group, MINUTE - 1)
        .grows("a", 1)
        .breaks(WithinLimits, "2 nodes against");
    let in_pool = pool(json!({"limits": {"cpu": "4"}}), &[])
        .pending(3)
        .buys("medium");
    let again = handed_over(in_pool.clone(), MINUTE).buys("medium");
    again.is_excused(Excuse::HiddenLaunch);
    again
        .buys("medium")
        .breaks(WithinLimits, "2 machines, over its limit");
    handed_over(in_pool, MINUTE - 1)
        .buys("medium")
        .breaks(WithinLimits, "2 machines, over its limit");
}

#[test]
fn stale_reads_hide_a_launch_for_as_long_as_they_follow_on_without_a_gap() {
    let run = |hidden| {
        let first = lab(0)
            .pending(1)
            .adds_one("a")
            .wait(SCAN)
            .fault(Hindrance::StaleCloud, SCAN);
        handed_over(first.wait(LOOK_BACK + 1), hidden).grows("a", 1)
    };
    run(MINUTE + LOOK_BACK + 1).is_excused(Excuse::HiddenLaunch);
    run(MINUTE).breaks(NoRunaway, "2 nodes on their way");
}
