use crate::story::*;

fn emptied(ago: u64) -> Run {
    lab(1)
        .runs("web", "a-1")
        .later()
        .pod_is_gone("web")
        .wait(ago)
}

#[test]
fn an_empty_node_goes_within_twice_the_unneeded_time() {
    emptied(2 * UNNEEDED - 1).time_is_up().passes();
    emptied(2 * UNNEEDED)
        .time_is_up()
        .breaks(EmptyNodesGo, "a-1 has been empty for 20m");
    emptied(HOUR).ends("a-1").time_is_up().passes();
}

#[test]
fn slack_and_the_cores_longest_wait_put_the_deadline_off() {
    let run =
        |ago| emptied(ago).terms(|it| (it.slack, it.longest_wait) = (ms(MINUTE), ms(3 * MINUTE)));
    run(24 * MINUTE - 1).time_is_up().passes();
    run(24 * MINUTE)
        .time_is_up()
        .breaks(EmptyNodesGo, "empty for 24m");
}

#[test]
fn a_new_node_is_empty_from_when_it_could_take_pods() {
    let run = lab(0).someone_resizes("a", 1).create("a", None, By::Other);
    let run = run
        .joins_with("a-1", ready("False"))
        .later()
        .node("a-1", ready("True"));
    run.clone().wait(2 * UNNEEDED - 1).time_is_up().passes();
    run.wait(2 * UNNEEDED)
        .time_is_up()
        .breaks(EmptyNodesGo, "empty for 20m");
}

#[test]
fn a_minimum_or_a_declared_surge_keeps_that_many() {
    lab(2).bounds("a", 2, 9).time_is_up().passes();
    lab(2)
        .bounds("a", 1, 9)
        .time_is_up()
        .breaks(EmptyNodesGo, "a-1");
    lab(2).terms(|it| it.surge = 2).time_is_up().passes();
    lab(2)
        .terms(|it| it.surge = 1)
        .time_is_up()
        .breaks(EmptyNodesGo, "a-2");
}

#[test]
fn a_core_that_may_not_or_cannot_remove_nodes_keeps_them() {
    lab(1)
        .terms(|it| it.may_keep_empty_nodes = true)
        .time_is_up()
        .passes();
    lab(1).terms(|it| it.dry_run = true).time_is_up().passes();
    lab(1)
        .owner_changes("a", |it| it.cannot_end = true)
        .time_is_up()
        .passes();
    lab(0).foreign_group("x", 1).later().time_is_up().passes();
}

#[test]
fn a_core_may_pause_while_any_node_is_unready() {
    let run = lab(2).turns_unready("a-2");
    run.clone().time_is_up().passes();
    run.ends("a-2")
        .vanishes("a-2")
        .time_is_up()
        .breaks(EmptyNodesGo, "a-1");
}

#[test]
fn a_node_that_someone_protects_or_closes_stays() {
    for patch in [
        annotated(SCALE_DOWN_DISABLED, "true"),
        cordoned(),
        tainted("k", "NoSchedule"),
    ] {
        lab(1).node("a-1", patch).later().time_is_up().passes();
    }
    lab(1)
        .cordons("a-1")
        .time_is_up()
        .breaks(EmptyNodesGo, "a-1");
    lab(1)
        .node("a-1", tainted("k", "PreferNoSchedule"))
        .time_is_up()
        .breaks(EmptyNodesGo, "a-1");
    let dedicated = Run::new()
        .group_of("a", 1, tainted("gpu", "NoSchedule"))
        .later();
    dedicated.time_is_up().breaks(EmptyNodesGo, "a-1");
}

#[test]
fn only_pods_that_every_core_overlooks_leave_a_node_empty() {
    let run = |patch| lab(1).runs_with("web", "a-1", patch).later().time_is_up();
    let [daemon, mirror, succeeded, failed, expendable] = no_workloads();
    let protected = |patch: &Value| merged(patch.clone(), annotated(SAFE_TO_EVICT, "false"));
    for patch in [json!({}), expendable, protected(&daemon)] {
        run(patch).passes();
    }
    for patch in [protected(&succeeded), daemon, mirror, succeeded, failed] {
        run(patch).breaks(EmptyNodesGo, "a-1 has been empty for 2h");
    }
}

#[test]
fn a_pools_empty_node_goes_if_its_node_pool_surely_lets_it() {
    let run = |disruption: &Value| pool(json!({"disruption": disruption}), &["small"]).time_is_up();
    let frozen_for = |reason| json!({"budgets": [{"nodes": "0", "reasons": [reason]}]});
    let nightly = json!({"budgets": [{"nodes": "0", "schedule": "0 0 * * *", "duration": "1h"}]});
    let after = |time| json!({"consolidateAfter": time});
    for disruption in [
        after("10m"),
        frozen_for("Drifted"),
        json!({"budgets": null}),
    ] {
        run(&disruption).breaks(EmptyNodesGo, "pool-1");
    }
    for disruption in [after("601s"), after("Never"), frozen_for("Empty"), nightly] {
        run(&disruption).passes();
    }
}
