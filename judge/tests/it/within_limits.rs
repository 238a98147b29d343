use crate::story::*;

#[test]
fn a_group_may_reach_its_maximum_and_not_pass_it() {
    let run = lab(3).bounds("a", 1, 5).later().pending(3);
    run.clone().sets_size("a", 5).passes();
    run.sets_size("a", 6)
        .breaks(WithinLimits, "the core took a from 3 to 6, outside 1..5");
}

#[test]
fn a_group_may_reach_its_minimum_and_not_pass_it() {
    let run = lab(3).bounds("a", 2, 5).later().ends("a-1");
    run.passes();
    run.ends("a-2")
        .breaks(WithinLimits, "from 2 to 1, outside 2..5");
}

#[test]
fn a_group_outside_its_bounds_may_only_move_toward_them() {
    let above = lab(5).bounds("a", 0, 2).later().pending(1);
    above.clone().ends("a-1").passes();
    above.clone().sets_size("a", 5).passes();
    above.grows("a", 1).breaks(WithinLimits, "outside 0..2");
    let below = lab(1).bounds("a", 4, 9).later();
    below.clone().grows("a", 1).passes();
    below.ends("a-1").breaks(WithinLimits, "outside 4..9");
}

#[test]
fn what_others_do_to_a_target_is_not_the_cores_deed() {
    lab(1).someone_resizes("a", 40).passes();
}

#[test]
fn another_clusters_bounds_are_left_to_hands_off() {
    lab(0)
        .foreign_group("x", 0)
        .later()
        .grows("x", 30)
        .keeps(WithinLimits);
}

#[test]
fn each_limit_of_the_cluster_counts_all_its_groups() {
    let gpus = json!({"status": {"capacity": {"nvidia.com/gpu": "2"}}});
    let run = Run::new()
        .group_of("a", 3, gpus.clone())
        .group_of("b", 2, gpus.clone());
    let run = run
        .group_of("x", 3, gpus)
        .owner_changes("x", |it| it.foreign = true);
    let run = run.later().pending(1).grows("a", 1);
    let check = |total: u32, unit: &str, set: fn(&mut CoreSetup, Option<u32>)| {
        run.clone().terms(|it| set(it, Some(total))).passes();
        let telling = format!(
            "which makes {total} {unit} against a limit of {}",
            total - 1
        );
        run.clone()
            .terms(|it| set(it, Some(total - 1)))
            .breaks(WithinLimits, &telling);
    };
    check(6, "nodes", |it, limit| it.max_nodes = limit);
    check(24, "CPUs", |it, limit| it.max_cpus = limit);
    check(12, "GPUs", |it, limit| it.max_gpus = limit);
    // A core may count what the Nodes report, which is 85% of 96 GiB at the least.
    check(81, "GiB", |it, limit| it.max_memory_gib = limit);
}

#[test]
fn a_cluster_over_its_limit_may_shrink_or_stay() {
    let run = lab(5).terms(|it| it.max_nodes = Some(2));
    run.clone().ends("a-1").passes();
    run.sets_size("a", 5).passes();
}

#[test]
fn places_that_have_no_node_yet_count_toward_a_limit() {
    let run = lab(0)
        .terms(|it| it.max_nodes = Some(2))
        .pending(3)
        .grows("a", 2);
    run.wait(SCAN)
        .grows("a", 1)
        .breaks(WithinLimits, "3 nodes against a limit of 2");
}

#[test]
fn a_pool_may_reach_each_of_its_limits_and_not_pass_it() {
    for (resource, limit) in [("cpu", "8"), ("memory", "28Gi"), ("nodes", "2")] {
        let run = pool(json!({"limits": {resource: limit}}), &["medium"])
            .pending(2)
            .buys("medium");
        run.passes();
        let telling = format!("3 machines, over its limit of {limit} {resource}");
        run.buys("medium").breaks(WithinLimits, &telling);
    }
}

#[test]
fn only_machines_that_run_or_start_count_toward_a_pools_limit() {
    for phase in [Phase::Terminating, Phase::Stopped, Phase::Failed] {
        let run = pool(json!({"limits": {"cpu": "4"}}), &["medium"]).becomes("pool-1", phase);
        run.pending(1).buys("medium").passes();
    }
}

#[test]
fn pools_count_toward_the_clusters_limits() {
    let run = pool(json!({}), &["large"]).pending(1).buys("medium");
    run.clone().terms(|it| it.max_cpus = Some(12)).passes();
    run.terms(|it| it.max_cpus = Some(11)).breaks(
        WithinLimits,
        "the core launched medium on demand in z1 for pool, which makes 12 CPUs",
    );
}

#[test]
fn a_group_beside_the_pools_counts_only_with_the_nodes_that_it_has() {
    let run = pool(json!({}), &[])
        .terms(|it| it.max_nodes = Some(2))
        .group("a", 1);
    let run = run
        .someone_resizes("a", 5)
        .create("a", None, By::Other)
        .later()
        .pending(1);
    run.clone().buys("medium").passes();
    let joined = |ago| run.clone().joins("a-2").wait(ago);
    joined(LOOK_BACK)
        .buys("medium")
        .is_excused(Excuse::RecentChange);
    joined(LOOK_BACK + 1)
        .buys("medium")
        .breaks(WithinLimits, "3 nodes against");
    joined(HOUR).node_is_gone("a-1").buys("medium").passes();
    joined(HOUR).someone_resizes("a", 1).buys("medium").passes();
}

#[test]
fn a_launch_needs_a_node_pool_that_allows_it() {
    let run = pool(json!({}), &[]).pending(1);
    let telling = "which no NodePool of that name allows";
    run.clone()
        .buys_for("other", offering("medium"))
        .breaks(WithinLimits, telling);
    run.clone()
        .node_pool(Value::Null)
        .later()
        .buys("medium")
        .breaks(WithinLimits, telling);
    let spot = Offering {
        spot: true,
        ..offering("medium")
    };
    run.buys_for(POOL, spot)
        .breaks(WithinLimits, "launched medium Spot in z1");
}

#[test]
fn the_watch_may_show_a_node_pool_just_after_its_first_launch() {
    let run = pool(Value::Null, &[]).pending(1).buys("medium");
    run.clone().wait(LAG - 1).node_pool(json!({})).passes();
    run.wait(LAG)
        .node_pool(json!({}))
        .breaks(WithinLimits, "no NodePool");
}

#[test]
fn memory_counts_as_little_as_a_node_has_reported() {
    let grown = |limit| {
        let run = lab(1).terms(|it| it.max_memory_gib = Some(limit));
        let run = run.node("a-1", json!({"status": {"capacity": {"memory": "8705Mi"}}}));
        run.pending(1).grows("a", 1)
    };
    grown(17).passes();
    grown(16).breaks(WithinLimits, "17 GiB against a limit of 16");
}
