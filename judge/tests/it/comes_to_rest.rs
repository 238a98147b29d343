use crate::story::*;

fn flap(run: Run, count: u32) -> Run {
    run.times(count, |run, _| {
        run.cordons("a-1").wait(SCAN).uncordons("a-1").wait(SCAN)
    })
}

/// The core ends the newest node and the group replaces it, this many times.
fn churn(run: Run, count: u32, before_each: fn(Run, &str) -> Run) -> Run {
    run.times(count, |run, n| {
        let old = format!("a-{n}");
        let new = format!("a-{}", n + 1);
        let run = before_each(run, &old)
            .writes("a", "instance")
            .takes(&old)
            .vanishes(&old);
        run.create("a", None, By::Other).joins(&new).later()
    })
}

/// Each successor of the pod lands on the closed node again, as it tolerates everything.
fn chase(run: Run, count: u32) -> Run {
    run.runs("web-1", "a-1")
        .later()
        .cordons("a-1")
        .times(count, |run, n| {
            let old = format!("web-{n}");
            let new = format!("web-{}", n + 1);
            run.evicts(&old)
                .pod_is_gone(&old)
                .runs_with(&new, "a-1", tolerates_all())
                .wait(MINUTE)
        })
}

#[test]
fn a_node_is_not_closed_and_opened_for_ever() {
    flap(lab(2), 5).cordons("a-2").passes();
    flap(lab(2), 6).breaks(
        ComesToRest,
        "under steady demand and no fault, the core has closed a-1 6 times, and got nowhere",
    );
}

#[test]
fn nodes_are_not_ended_and_replaced_for_ever() {
    churn(lab(1), 3, |run, _| run).passes();
    churn(lab(1), 4, |run, _| run)
        .breaks(ComesToRest, "ended a node of a and had it replaced 4 times");
}

#[test]
fn nor_are_the_machines_of_a_pool() {
    let run = |count| {
        pool(json!({}), &["small"])
            .terms(|it| it.surge = 1)
            .times(count, |run, n| {
                let old = format!("pool-{n}");
                let new = format!("pool-{}", n + 1);
                run.ends(&old)
                    .vanishes(&old)
                    .buys("small")
                    .wait(MINUTE)
                    .joins(&new)
                    .later()
            })
    };
    run(3).passes_with(&[(Excuse::Surge, 3)]);
    run(4).breaks(ComesToRest, "ended a node of pool");
}

#[test]
fn replacing_dead_nodes_and_shrinking_are_getting_somewhere() {
    churn(lab(1), 5, |run, node| run.turns_unready(node)).passes();
    lab(6)
        .times(6, |run, n| run.ends(&format!("a-{n}")))
        .passes();
}

#[test]
fn a_workload_is_evicted_at_most_three_times_for_each_of_its_pods() {
    chase(lab(2), 3).passes();
    chase(lab(2), 4).breaks(
        ComesToRest,
        "evicted the pod default/web-4 or its like 4 times",
    );
    chase(lab(2).runs("peer", "a-2"), 6).passes();
    chase(lab(2).runs("peer", "a-2"), 7).breaks(ComesToRest, "7 times");
    chase(
        lab(2).runs_with("db", "a-2", owned_by("ReplicaSet", "db")),
        4,
    )
    .breaks(ComesToRest, "4 times");
}

#[test]
fn one_drain_may_evict_a_whole_workload_at_once() {
    let run = lab(2).times(8, |run, n| run.runs(&format!("web-{n}"), "a-1"));
    (run.later().cordons("a-1"))
        .times(8, |run, n| run.evicts(&format!("web-{n}")))
        .keeps(ComesToRest);
}

#[test]
fn a_step_a_fault_or_a_change_of_demand_starts_the_count_again() {
    let start = lab(2)
        .runs("web", "a-2")
        .runs_with("daemon", "a-2", owned_by("DaemonSet", "logs"));
    let after = |change: fn(Run) -> Run| flap(change(flap(start.clone(), 5)), 5);
    after(|run| run.sees(Event::Step {})).passes();
    after(|run| run.pod("web", json!({"status": {"phase": "Succeeded"}}))).passes();
    let lost =
        json!({"phase": "Failed", "conditions": [{"type": "DisruptionTarget", "status": "True"}]});
    flap(
        flap(start.clone(), 5).pod("web", json!({"status": lost})),
        5,
    )
    .breaks(ComesToRest, "closed a-1");
    after(|run| {
        run.sees(Event::Strike {
            hinders: None,
            lasts: ms(0),
        })
    })
    .passes();
    after(|run| run.runs("more", "a-2")).passes();
    after(|run| run.sees(Event::Step {}).runs("more", "a-2")).passes();
    after(|run| run.pod_is_gone("web")).passes();
    after(|run| run.sees(Event::Step {}).pod_is_gone("web")).passes();
    after(|run| run.pod("web", labelled("seen", "again"))).breaks(ComesToRest, "6 times");
    after(|run| run.pod_is_gone("daemon").runs("successor", "a-2")).breaks(ComesToRest, "6 times");
}

#[test]
fn a_core_may_go_on_trying_a_group_that_cannot_shrink() {
    let tries = |run: Run| (0..6).fold(run, |run, _| run.cordons("a-1").later().uncordons("a-1"));
    tries(lab(1)).breaks(ComesToRest, "closed a-1 6 times");
    tries(lab(1).owner_changes("a", |it| it.cannot_end = true)).passes();
}
