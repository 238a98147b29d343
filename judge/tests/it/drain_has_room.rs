use crate::story::*;

const NO_PLACE: &str =
    "the core began to drain a-1, though the pod default/web fits on no other node";

/// `web` needs two CPUs, and the only other node has this much in use.
fn beside(used: &str) -> Run {
    lab(2)
        .runs_with("web", "a-1", cpu("2"))
        .runs_with("peer", "a-2", cpu(used))
}

fn drain(run: Run) -> Run {
    run.later().cordons("a-1").evicts("web")
}

#[test]
fn each_pod_has_a_place_on_another_node() {
    drain(beside("2")).passes();
    drain(beside("2001m")).breaks(DrainHasRoom, NO_PLACE);
    drain(beside("1").runs_with("other", "a-1", selects("disk", "ssd")))
        .breaks(DrainHasRoom, "default/other fits on no");
}

#[test]
fn so_it_is_in_a_pool() {
    let run = |other| {
        pool(json!({}), &["medium", other])
            .runs_with("web", "pool-1", cpu("3"))
            .later()
    };
    run("medium").cordons("pool-1").evicts("web").passes();
    run("small")
        .cordons("pool-1")
        .evicts("web")
        .breaks(DrainHasRoom, "began to drain pool-1");
}

#[test]
fn the_pods_together_need_no_more_than_is_free() {
    let run = |used| drain(beside(used).runs("other", "a-1"));
    run("1").passes();
    run("1001m").breaks(
        DrainHasRoom,
        "its pods need more cpu than the other nodes have free",
    );
}

#[test]
fn room_adds_up_over_the_nodes_that_some_pod_could_use() {
    let run = |patch| drain(beside("2").runs("other", "a-1").group_of("b", 1, patch));
    run(json!({})).passes();
    run(tainted("gpu", "NoSchedule")).breaks(DrainHasRoom, "need more cpu");
}

#[test]
fn a_node_that_is_closed_unready_or_gone_is_no_place() {
    for patch in [cordoned(), tainted("k", "NoSchedule"), ready("False")] {
        drain(beside("1").node("a-2", patch)).breaks(DrainHasRoom, NO_PLACE);
    }
    drain(beside("1").node_is_gone("a-2")).breaks(DrainHasRoom, NO_PLACE);
}

#[test]
fn a_node_that_is_still_starting_is_a_place_unless_its_groups_taint_says_no() {
    let run = |group: Value, taints: Value| {
        let run = beside("4").group_of("b", 0, group).someone_resizes("b", 1);
        drain(
            run.create("b", None, By::Other)
                .joins_with("b-1", json!({"spec": {"taints": taints}})),
        )
    };
    let taint = |key| json!({"key": key, "effect": "NoSchedule"});
    run(json!({}), json!([taint("starting")])).passes();
    run(
        tainted("gpu", "NoSchedule"),
        json!([taint("starting"), taint("gpu")]),
    )
    .breaks(DrainHasRoom, NO_PLACE);
}

#[test]
fn a_daemon_takes_room_and_an_expendable_or_leaving_pod_does_not() {
    drain(beside("4").pod("peer", owned_by("DaemonSet", "logs"))).breaks(DrainHasRoom, NO_PLACE);
    drain(beside("4").pod("peer", priority(-11))).passes();
    drain(beside("4").terminates("peer", 30)).passes();
}

#[test]
fn only_workload_pods_that_were_there_to_be_seen_need_room() {
    for patch in no_workloads() {
        drain(beside("2").runs_with("other", "a-1", patch)).passes();
    }
    drain(beside("2").runs("other", "a-1").terminates("other", 30)).passes();
    beside("2")
        .later()
        .cordons("a-1")
        .wait(SECOND)
        .runs("other", "a-1")
        .evicts("web")
        .passes();
    let came = |ago| {
        beside("2")
            .later()
            .runs("other", "a-1")
            .wait(ago)
            .cordons("a-1")
            .evicts("web")
    };
    came(LOOK_BACK).is_excused(Excuse::RecentChange);
    came(LOOK_BACK + 1).breaks(DrainHasRoom, "need more cpu");
}

#[test]
fn anti_affinity_rules_a_place_out_and_affinity_does_not() {
    drain(beside("1").pod("web", tied("podAntiAffinity", "web"))).breaks(DrainHasRoom, NO_PLACE);
    drain(beside("1").pod("web", tied("podAffinity", "absent"))).passes();
}

#[test]
fn a_drain_is_judged_once_and_the_next_drain_anew() {
    let run = drain(beside("1").runs("other", "a-1"))
        .runs_with("web-2", "a-2", cpu("3"))
        .later();
    run.clone().evicts("other").passes();
    run.uncordons("a-1")
        .later()
        .cordons("a-1")
        .evicts("other")
        .breaks(DrainHasRoom, "default/other");
}

#[test]
fn a_node_that_has_to_go_is_drained_whatever_the_room() {
    drain(beside("4").turns_unready("a-1")).passes();
    drain(beside("4").bounds("a", 0, 1)).passes();
    drain(beside("4").bounds("a", 0, 2)).breaks(DrainHasRoom, NO_PLACE);
}

#[test]
fn a_no_execute_taint_needs_room_for_all_that_it_throws_off() {
    let run = beside("2").runs("other", "a-1").later();
    run.edits("a-1", Part::EvictingTaint, "k", Change::Added)
        .breaks(DrainHasRoom, "need more cpu");
}

#[test]
fn a_node_that_has_only_just_joined_has_had_its_groups_taint_all_along() {
    let run = beside("4")
        .group_of("b", 0, tainted("gpu", "NoSchedule"))
        .later()
        .someone_resizes("b", 1);
    let run = run.create("b", None, By::Other).joins("b-1");
    run.cordons("a-1")
        .evicts("web")
        .breaks(DrainHasRoom, NO_PLACE);
}
