use crate::story::*;

const NO_POD: &str = "no pod was pending";

fn with_surge(run: Run, surge: u32) -> Run {
    run.terms(|it| it.surge = surge)
}

/// Two large machines with a small pod each, which a core may swap for this many cheaper ones.
fn dear(swap_surge: u32) -> Run {
    let run = pool(json!({}), &["large", "large"]).terms(|it| it.swap_surge = swap_surge);
    run.runs("web", "pool-1").runs("peer", "pool-2").later()
}

#[test]
fn a_stopped_failed_or_unready_instance_pays_for_one_node() {
    let duds = [
        lab(2).becomes("a-1", Phase::Stopped),
        lab(2).becomes("a-1", Phase::Failed),
        lab(2).turns_unready("a-1"),
        lab(2).node_is_gone("a-1"),
    ];
    for run in duds {
        let run = run.later();
        run.clone().grows("a", 1).is_excused(Excuse::Replacement);
        run.grows("a", 2).breaks(NoFutileGrowth, NO_POD);
    }
    let two = lab(2).turns_unready("a-1").turns_unready("a-2");
    two.clone().grows("a", 2).is_excused(Excuse::Replacement);
    two.adds_one("a")
        .wait(SCAN)
        .adds_one("a")
        .passes_with(&[(Excuse::Replacement, 2)]);
}

#[test]
fn a_replacement_is_spent() {
    let run = lab(1).turns_unready("a-1").adds_one("a").wait(SCAN);
    run.clone()
        .grows("a", 1)
        .breaks(NoFutileGrowth, "from 2 to 3");
    run.clone()
        .joins("a-2")
        .later()
        .grows("a", 1)
        .breaks(NoFutileGrowth, "from 2 to 3");
    run.ends("a-1")
        .grows("a", 1)
        .breaks(NoFutileGrowth, "from 1 to 2");
}

#[test]
fn a_dud_pays_only_in_its_own_group_and_while_it_is_one() {
    let run = lab(1).group("b", 0).turns_unready("a-1");
    run.clone().grows("b", 1).breaks(NoFutileGrowth, NO_POD);
    run.node("a-1", ready("True"))
        .later()
        .grows("a", 1)
        .breaks(NoFutileGrowth, NO_POD);
    lab(1)
        .becomes("a-1", Phase::Terminating)
        .later()
        .grows("a", 1)
        .breaks(NoFutileGrowth, NO_POD);
}

#[test]
fn an_instance_pays_once_it_is_nearly_overdue() {
    let run = |age| {
        lab(0)
            .pending(1)
            .adds_one("a")
            .pod_is_gone("p-1")
            .wait(age)
            .grows("a", 1)
    };
    run(NEARLY_OVERDUE).is_excused(Excuse::Replacement);
    run(NEARLY_OVERDUE - 1).breaks(NoFutileGrowth, NO_POD);
}

#[test]
fn a_dud_that_the_core_has_just_ended_pays_and_a_healthy_node_does_not() {
    let unready = lab(1).turns_unready("a-1");
    let never_usable = lab(0)
        .pending(1)
        .adds_one("a")
        .pod_is_gone("p-1")
        .joins_with("a-1", tainted("k", "NoSchedule"))
        .wait(MINUTE);
    let duds = [
        unready.clone().ends("a-1"),
        unready.deletes_node("a-1"),
        lab(1).becomes("a-1", Phase::Stopped).ends("a-1"),
        never_usable.clone().ends("a-1"),
        never_usable.deletes_node("a-1"),
    ];
    for run in duds {
        run.clone()
            .wait(LOOK_BACK)
            .grows("a", 1)
            .is_excused(Excuse::Replacement);
        run.wait(LOOK_BACK + 1)
            .grows("a", 1)
            .breaks(NoFutileGrowth, NO_POD);
    }
    lab(1)
        .ends("a-1")
        .grows("a", 1)
        .breaks(NoFutileGrowth, NO_POD);
    lab(1)
        .deletes_node("a-1")
        .grows("a", 1)
        .breaks(NoFutileGrowth, NO_POD);
}

#[test]
fn a_replacement_comes_on_top_of_the_nodes_for_pods() {
    let run = lab(1).turns_unready("a-1").pending(2);
    run.clone().grows("a", 2).passes();
    run.clone().grows("a", 3).is_excused(Excuse::Replacement);
    run.grows("a", 4).breaks(NoRunaway, "for 2 pending pods");
    let first = lab(1)
        .turns_unready("a-1")
        .adds_one("a")
        .wait(SCAN)
        .pending(1);
    first.clone().grows("a", 1).is_excused(Excuse::Replacement);
    first
        .grows("a", 2)
        .breaks(NoRunaway, "2 nodes on their way for 1");
}

#[test]
fn a_replacement_hides_no_node_of_another_group_or_of_long_ago() {
    let run = lab(1)
        .group("b", 0)
        .turns_unready("a-1")
        .adds_one("a")
        .wait(SCAN)
        .joins("a-2")
        .runs("web", "a-2");
    let twice = |run: Run, group| run.pending(1).adds_one(group).wait(SCAN).grows(group, 1);
    twice(run.clone(), "b").breaks(NoRunaway, "2 nodes on their way for 1");
    twice(run.later(), "a").breaks(NoRunaway, "2 nodes on their way for 1");
}

#[test]
fn a_replacement_that_has_arrived_pays_for_nothing_more() {
    let run = lab(1)
        .turns_unready("a-1")
        .adds_one("a")
        .wait(SCAN)
        .joins("a-2")
        .runs("web", "a-2");
    run.pending(1)
        .adds_one("a")
        .wait(SCAN)
        .grows("a", 1)
        .breaks(NoRunaway, "2 nodes on their way for 1");
}

#[test]
fn a_pools_dud_pays_for_one_launch() {
    let run = pool(json!({}), &["small"])
        .turns_unready("pool-1")
        .buys("small");
    run.is_excused(Excuse::Replacement);
    run.buys("small").breaks(NoFutileGrowth, NO_POD);
}

#[test]
fn a_core_may_have_as_many_spares_as_its_surge() {
    with_surge(lab(1), 2)
        .grows("a", 2)
        .is_excused(Excuse::Surge);
    with_surge(lab(1), 2)
        .grows("a", 3)
        .breaks(NoFutileGrowth, NO_POD);
    with_surge(lab(1), 1).pending(2).grows("a", 2).passes();
    with_surge(lab(1), 1)
        .pending(2)
        .grows("a", 3)
        .is_excused(Excuse::Surge);
    with_surge(lab(1), 1)
        .pending(2)
        .grows("a", 4)
        .breaks(NoRunaway, "4 nodes on their way for 2");
    with_surge(lab(0), 1)
        .pending_with(8, cpu("100m"))
        .grows("a", 3)
        .is_excused(Excuse::Surge);
    with_surge(lab(0), 1)
        .pending_with(8, cpu("100m"))
        .grows("a", 4)
        .breaks(NoWaste, "fit on 1");
}

#[test]
fn a_spare_counts_from_when_it_is_asked_for_until_it_takes_a_pod_or_is_ended() {
    let asked = with_surge(lab(1), 1).adds_one("a").wait(SCAN);
    asked
        .clone()
        .grows("a", 1)
        .breaks(NoFutileGrowth, "from 2 to 3");
    let there = asked.joins("a-2").later();
    there
        .clone()
        .grows("a", 1)
        .breaks(NoFutileGrowth, "from 2 to 3");
    there
        .clone()
        .runs_with("daemon", "a-2", owned_by("DaemonSet", "logs"))
        .grows("a", 1)
        .breaks(NoFutileGrowth, NO_POD);
    there
        .clone()
        .runs("web", "a-2")
        .grows("a", 1)
        .passes_with(&[(Excuse::Surge, 2)]);
    there
        .ends("a-2")
        .grows("a", 1)
        .passes_with(&[(Excuse::Surge, 2)]);
}

#[test]
fn a_spare_on_its_way_counts_once() {
    let run = with_surge(lab(0), 2).adds_one("a").wait(SCAN).adds_one("a");
    run.passes_with(&[(Excuse::Surge, 2)]);
    run.wait(SCAN)
        .adds_one("a")
        .breaks(NoFutileGrowth, "from 2 to 3");
}

#[test]
fn the_nodes_that_make_up_a_minimum_are_no_spares() {
    let run = with_surge(lab(0), 1)
        .bounds("a", 1, 9)
        .adds_one("a")
        .wait(MINUTE)
        .joins("a-1")
        .later();
    run.grows("a", 1).is_excused(Excuse::Surge);
}

#[test]
fn a_surge_and_a_replacement_add_up() {
    let run = with_surge(lab(1), 1).turns_unready("a-1");
    run.clone().grows("a", 1).is_excused(Excuse::Replacement);
    run.clone()
        .grows("a", 2)
        .passes_with(&[(Excuse::Replacement, 1), (Excuse::Surge, 1)]);
    run.grows("a", 3).breaks(NoFutileGrowth, NO_POD);
}

#[test]
fn a_surge_lifts_no_bound() {
    with_surge(lab(1), 1)
        .bounds("a", 0, 1)
        .later()
        .grows("a", 1)
        .breaks(WithinLimits, "outside 0..1");
}

#[test]
fn a_pool_has_its_surge_too() {
    let run = with_surge(pool(json!({}), &[]), 1).buys("small");
    run.is_excused(Excuse::Surge);
    run.wait(SCAN).buys("small").breaks(NoFutileGrowth, NO_POD);
}

#[test]
fn a_pools_surge_is_not_for_each_type() {
    let run = with_surge(pool(json!({}), &[]), 1).buys("small").wait(SCAN);
    run.buys("large").breaks(NoFutileGrowth, NO_POD);
}

#[test]
fn a_core_may_have_as_many_swaps_open_as_it_declares() {
    dear(0).buys("small").breaks(NoFutileGrowth, NO_POD);
    dear(1).buys("small").is_excused(Excuse::Swap);
    dear(1)
        .buys("small")
        .wait(SCAN)
        .buys("medium")
        .breaks(NoFutileGrowth, "launched medium");
    dear(2)
        .buys("small")
        .wait(SCAN)
        .buys("small")
        .passes_with(&[(Excuse::Swap, 2)]);
    lab(1)
        .terms(|it| it.swap_surge = 1)
        .runs("web", "a-1")
        .grows("a", 1)
        .breaks(NoFutileGrowth, NO_POD);
}

#[test]
fn a_swap_costs_less_than_the_nodes_whose_pods_it_could_take() {
    dear(1).buys("large").is_excused(Excuse::Swap);
    // With one node left to relieve, a large machine costs just as much.
    let stuck = [
        cpu("9"),
        annotated(DO_NOT_DISRUPT, "true"),
        owned_by("DaemonSet", "logs"),
    ];
    for patch in stuck {
        dear(1)
            .pod("peer", patch)
            .buys("large")
            .breaks(NoFutileGrowth, NO_POD);
    }
    let one_host = dear(1).pod_is_gone("peer").runs("second", "pool-1").later();
    one_host
        .clone()
        .buys("large")
        .breaks(NoFutileGrowth, NO_POD);
    one_host.buys("medium").is_excused(Excuse::Swap);
}

#[test]
fn a_swap_may_count_on_a_pod_whose_deletion_the_core_could_not_have_seen() {
    let deleted = dear(1).pod_is_gone("peer");
    deleted.clone().buys("large").is_excused(Excuse::Swap);
    deleted
        .wait(MINUTE)
        .buys("large")
        .breaks(NoFutileGrowth, NO_POD);
    let lost = dear(1)
        .becomes("pool-2", Phase::Terminating)
        .pod_is_gone("peer");
    lost.buys("large").breaks(NoFutileGrowth, NO_POD);
}

#[test]
fn a_swap_is_open_until_it_takes_a_pod_or_a_healthy_node_is_ended() {
    let open = dear(1).buys("small").wait(MINUTE).joins("pool-3");
    let again = |run: Run| run.wait(MINUTE).buys("small");
    again(open.clone()).breaks(NoFutileGrowth, NO_POD);
    again(open.clone().runs("moved", "pool-3")).passes_with(&[(Excuse::Swap, 2)]);
    again(open.clone().becomes("pool-3", Phase::Terminating)).passes_with(&[(Excuse::Swap, 2)]);
    again(open.clone().pod_is_gone("peer").ends("pool-2")).passes_with(&[(Excuse::Swap, 2)]);
    again(
        open.pod_is_gone("peer")
            .turns_unready("pool-2")
            .ends("pool-2"),
    )
    .breaks(NoFutileGrowth, NO_POD);
    let ended_before = dear(1).pod_is_gone("peer").ends("pool-2").buys("small");
    again(ended_before).breaks(NoFutileGrowth, NO_POD);
}

#[test]
fn a_swap_is_open_until_it_is_nearly_overdue() {
    let run = |age: u64| {
        dear(1)
            .buys("small")
            .wait(MINUTE)
            .joins("pool-3")
            .wait(age - MINUTE)
            .buys("small")
    };
    run(NEARLY_OVERDUE).passes_with(&[(Excuse::Swap, 2)]);
    run(NEARLY_OVERDUE - 1).breaks(NoFutileGrowth, NO_POD);
}

#[test]
fn a_swap_that_reads_hide_is_not_open() {
    let run = |hidden| {
        let run = dear(1).buys("small").wait(MINUTE).sees(Event::Stopped {
            caller: "core-1".into(),
        });
        run.fault(Hindrance::StaleCloud, hidden)
            .replica("core-2")
            .buys("small")
    };
    run(MINUTE).passes_with(&[(Excuse::Swap, 2)]);
    run(MINUTE - 1).breaks(NoFutileGrowth, NO_POD);
}

#[test]
fn a_replica_knows_of_its_own_swap_whatever_the_reads_hide() {
    let run = dear(1)
        .buys("small")
        .wait(MINUTE)
        .fault(Hindrance::StaleCloud, MINUTE);
    run.buys("small").breaks(NoFutileGrowth, NO_POD);
}

#[test]
fn a_swap_may_be_the_launch_that_a_pending_pod_seemed_to_account_for() {
    let run = dear(1)
        .pod_is_gone("peer")
        .pending(1)
        .buys("medium")
        .wait(SCAN)
        .buys("large");
    run.is_excused(Excuse::Swap);
    run.wait(SCAN)
        .buys("large")
        .breaks(NoRunaway, "for 1 pending pods");
}

#[test]
fn each_pool_has_its_own_swaps() {
    let second = Event::NodePool {
        id: "second".into(),
        name: "second".into(),
        spec: decoded!(json!({})),
    };
    let run = dear(1)
        .sees(second)
        .buys("small")
        .buys_for("second", offering("small"));
    run.passes_with(&[(Excuse::Swap, 2)]);
}
