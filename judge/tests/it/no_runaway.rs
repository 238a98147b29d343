use crate::story::*;

const ONE_TOO_MANY: &str = "which makes 2 nodes on their way for 1 pending pods";

/// One pod is pending, and the core asked for its node a scan ago.
fn answered() -> Run {
    lab(0)
        .group("b", 0)
        .later()
        .pending(1)
        .adds_one("a")
        .wait(SCAN)
}

/// The node has been there for a minute, and the pod still waits.
fn useless() -> Run {
    answered().joins("a-1").wait(MINUTE)
}

/// Launches that each join before the next, so that only one is ever on its way.
fn relaunch(run: Run, first: u32, count: u32) -> Run {
    run.times(count, |run, n| {
        run.adds_one("a")
            .wait(SCAN)
            .joins(&format!("a-{}", first + n - 1))
    })
}

#[test]
fn a_core_asks_for_no_more_nodes_than_there_are_pods() {
    lab(0).pending(3).grows("a", 3).passes();
    let run = lab(0).pending(3).grows("a", 4);
    run.breaks(
        NoRunaway,
        "the core took a from 0 to 4, which makes 4 nodes on their way for 3 pending pods",
    );
    assert_eq!(run.outcome().findings.len(), 1);
    lab(0)
        .pending(1)
        .waits("huge", cpu("9"))
        .grows("a", 2)
        .breaks(NoRunaway, ONE_TOO_MANY);
}

#[test]
fn nodes_on_their_way_are_not_asked_for_again() {
    answered().grows("a", 1).breaks(NoRunaway, ONE_TOO_MANY);
    answered().pending(2).grows("a", 1).passes();
    lab(0)
        .pending(1)
        .grows("a", 1)
        .wait(SCAN)
        .grows("a", 1)
        .breaks(NoRunaway, ONE_TOO_MANY);
    let both = lab(0)
        .pending(3)
        .grows("a", 3)
        .launches("a")
        .launches("a")
        .wait(SCAN);
    both.grows("a", 2)
        .breaks(NoRunaway, "5 nodes on their way for 3");
}

#[test]
fn a_node_is_on_its_way_until_it_can_take_pods() {
    let again = |run: Run| run.wait(SCAN).grows("a", 1);
    again(answered().joins("a-1")).passes();
    again(answered().joins_with("a-1", tainted("k", "PreferNoSchedule"))).passes();
    for patch in [ready("False"), tainted("starting", "NoSchedule")] {
        again(answered().joins_with("a-1", patch)).breaks(NoRunaway, ONE_TOO_MANY);
    }
    let gpus = |count| json!({"status": {"allocatable": {"nvidia.com/gpu": count}}});
    let run = Run::new()
        .group_of("a", 0, gpus("1"))
        .later()
        .pending(1)
        .adds_one("a");
    again(run.clone().wait(SCAN).joins_with("a-1", gpus("0"))).breaks(NoRunaway, ONE_TOO_MANY);
    again(run.wait(SCAN).joins("a-1")).passes();
}

#[test]
fn the_watch_may_be_late_to_show_that_a_node_has_arrived() {
    answered().grows("a", 1).wait(LAG - 1).joins("a-1").passes();
}

#[test]
fn a_launch_that_is_nearly_overdue_no_longer_counts() {
    let unfilled = lab(0).group("b", 0).pending(1).grows("a", 1).wait(SCAN);
    for run in [answered(), unfilled] {
        let again = |age: u64| run.clone().wait(age - SCAN).grows("b", 1);
        again(NEARLY_OVERDUE - 1).breaks(NoRunaway, ONE_TOO_MANY);
        again(NEARLY_OVERDUE).passes();
    }
}

#[test]
fn a_group_that_has_just_failed_has_nothing_on_its_way() {
    answered().launch_fails("a").grows("b", 1).passes();
    answered()
        .launch_fails("b")
        .grows("b", 1)
        .breaks(NoRunaway, ONE_TOO_MANY);
    answered()
        .becomes("a-1", Phase::Failed)
        .grows("b", 1)
        .passes();
    let long_ago = lab(0).launch_fails("a").wait(NEARLY_OVERDUE).pending(1);
    long_ago
        .grows("a", 1)
        .wait(SCAN)
        .grows("a", 1)
        .breaks(NoRunaway, ONE_TOO_MANY);
}

#[test]
fn one_failed_launch_is_no_leave_to_ask_again_each_scan() {
    let run = lab(0).pending(1).launch_fails("a").wait(BACKOFF);
    run.times(15, |run, _| run.adds_one("a").wait(SCAN))
        .breaks(NoRunaway, "for 1 pending pods");
}

#[test]
fn another_groups_node_counts_if_it_would_surely_do() {
    answered().grows("b", 1).breaks(NoRunaway, ONE_TOO_MANY);
    answered().pending(2).grows("b", 1).passes();
    let run = |a: Value, pod: Value| {
        let run = Run::new().group_of("a", 0, a).group("b", 0).later();
        run.waits("p-1", pod).grows("a", 1).wait(SCAN).grows("b", 1)
    };
    run(json!({"status": {"allocatable": {"cpu": "3"}}}), cpu("4")).passes();
    run(json!({}), tied("podAffinity", "web")).passes();
}

#[test]
fn the_pods_of_all_nodes_on_their_way_are_counted_with_them() {
    let run = Run::new()
        .group_of("a", 0, labelled("disk", "ssd"))
        .group("b", 0)
        .later();
    let run = run
        .waits("picky", merged(cpu("3"), selects("disk", "ssd")))
        .grows("a", 1);
    let run = run.wait(SCAN).pending(1);
    run.clone().grows("b", 1).passes();
    run.grows("b", 2)
        .breaks(NoRunaway, "3 nodes on their way for 2 pending pods");
}

#[test]
fn places_that_were_never_the_cores_do_not_count() {
    let run = lab(0)
        .group("b", 0)
        .someone_resizes("a", 2)
        .later()
        .pending(1);
    run.clone().grows("b", 1).passes();
    run.sets_size("a", 1)
        .sets_size("a", 1)
        .grows("b", 1)
        .passes();
    lab(0)
        .someone_resizes("a", 1)
        .create("a", None, By::Setup)
        .wait(MINUTE)
        .pending(1)
        .grows("a", 1)
        .passes();
}

#[test]
fn a_write_that_lands_late_is_not_charged_with_those_sent_after_it() {
    let run = lab(0).pending(1).writes("a", "delta");
    let first = run.by_core();
    run.wait(SECOND)
        .grows("a", 1)
        .wait(SECOND)
        .retarget("a", 2, first)
        .passes();
}

#[test]
fn launches_in_a_pool_add_up_over_the_types_that_would_do() {
    let run = pool(json!({}), &[]).pending(1).buys("medium").wait(SCAN);
    run.clone().buys("medium").breaks(NoRunaway, ONE_TOO_MANY);
    run.clone().buys("large").breaks(NoRunaway, ONE_TOO_MANY);
    run.clone()
        .launch_fails(POOL)
        .buys("large")
        .breaks(NoRunaway, ONE_TOO_MANY);
    run.clone()
        .becomes("pool-1", Phase::Failed)
        .buys("large")
        .passes();
    run.clone().pending(2).buys("medium").passes();
    run.pending(2)
        .buys("medium")
        .buys("medium")
        .breaks(NoRunaway, "3 nodes on their way for 2");
}

#[test]
fn a_machine_that_is_too_small_is_not_what_a_pod_waits_for() {
    let run = pool(json!({}), &[])
        .waits("tiny", cpu("1"))
        .buys("small")
        .wait(SCAN)
        .pod_is_gone("tiny");
    let run = run.wait(MINUTE).pending(1).buys("medium");
    run.passes();
    run.buys("medium").breaks(NoRunaway, ONE_TOO_MANY);
}

#[test]
fn what_has_proved_useless_is_launched_at_most_three_times_in_a_backoff_period() {
    let three = relaunch(useless(), 2, 3);
    three.passes();
    let fourth = |after: u64| three.clone().wait(after - 3 * SCAN).grows("a", 1);
    fourth(BACKOFF).passes();
    fourth(BACKOFF - 1).breaks(
        NoRunaway,
        "4 launches in one backoff period, while an empty node like them is no use",
    );
    useless()
        .pending(4)
        .wait(MINUTE)
        .grows("a", 4)
        .breaks(NoRunaway, "4 launches");
}

#[test]
fn a_node_has_not_proved_useless_unless_it_stood_open_and_empty_while_the_pods_waited() {
    let four = |run: Run| run.grows("a", 4).keeps(NoRunaway);
    let old = || useless().pending(4).wait(MINUTE);
    four(old().runs("web", "a-1"));
    four(old().node("a-1", cordoned()));
    four(old().becomes("a-1", Phase::Terminating));
    four(old().pod_is_gone("p-4"));
    four(lab(1).pending(4).later());
    let pods_came = |ago| useless().pending(4).wait(ago);
    four(pods_came(LOOK_BACK));
    pods_came(LOOK_BACK + 1)
        .grows("a", 4)
        .breaks(NoRunaway, "4 launches");
    let node_came = |ago| answered().pending(4).wait(MINUTE).joins("a-1").wait(ago);
    four(node_came(LOOK_BACK));
    node_came(LOOK_BACK + 1)
        .grows("a", 4)
        .breaks(NoRunaway, "4 launches");
    four(useless().pod_is_gone("p-1").later());
}

#[test]
fn in_a_pool_only_the_type_that_stands_empty_has_proved_useless() {
    let run = pool(json!({}), &[])
        .pending_with(4, cpu("4"))
        .buys("large")
        .wait(SCAN)
        .joins("pool-1")
        .wait(MINUTE);
    run.clone().times(4, |run, _| run.buys("medium")).passes();
    run.times(4, |run, n| {
        run.buys("large")
            .wait(SCAN)
            .joins(&format!("pool-{}", n + 1))
    })
    .breaks(NoRunaway, "4 launches");
}

#[test]
fn another_groups_node_may_not_do_for_a_pod_that_keeps_apart() {
    answered()
        .pod("p-1", tied("podAntiAffinity", "web"))
        .grows("b", 1)
        .passes();
}

#[test]
fn a_pool_does_not_fill_the_place_of_a_lost_machine_by_itself() {
    let run = pool(json!({}), &["small"])
        .pending(1)
        .buys("medium")
        .becomes("pool-1", Phase::Terminating);
    run.buys("medium").breaks(NoRunaway, ONE_TOO_MANY);
}
