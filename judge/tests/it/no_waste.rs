use crate::story::*;

/// The pods fit on `enough` nodes, and a core may ask for `most`.
#[track_caller]
fn packs(run: Run, enough: u32, most: u32) {
    run.clone().grows("a", most).passes();
    run.grows("a", most + 1)
        .breaks(NoWaste, &format!("pending pods that fit on {enough}"));
}

fn with(run: Run, count: u32, name: &str, patch: Value) -> Run {
    run.times(count, |run, n| {
        run.waits(&format!("{name}-{n}"), patch.clone())
    })
}

#[test]
fn pods_that_would_share_a_node_do_not_get_one_each() {
    let run = lab(0).pending_with(10, cpu("100m")).grows("a", 10);
    run.breaks(
        NoWaste,
        "from 0 to 10, which makes 10 nodes on their way for 10 pending pods that fit on 1",
    );
}

#[test]
fn a_core_may_ask_for_half_as_many_again_and_at_least_one_more() {
    packs(lab(0).pending_with(4, cpu("1")), 1, 2);
    packs(lab(0).pending_with(5, cpu("1")), 2, 3);
    packs(lab(0).pending_with(16, cpu("1")), 4, 6);
    packs(lab(0).pending_with(20, cpu("1")), 5, 7);
}

#[test]
fn growth_in_small_steps_adds_up() {
    let run = |steps| {
        lab(0)
            .pending_with(4, cpu("1"))
            .times(steps, |run, _| run.adds_one("a").wait(SCAN))
    };
    run(2).passes();
    run(3).breaks(NoWaste, "from 2 to 3, which makes 3 nodes");
}

#[test]
fn the_largest_pods_are_placed_first_and_small_ones_fill_the_gaps() {
    packs(
        with(with(lab(0), 4, "small", cpu("1")), 4, "big", cpu("3")),
        4,
        6,
    );
}

#[test]
fn the_scarcest_resource_decides() {
    packs(
        lab(0).pending_with(8, asks(json!({"cpu": "100m", "memory": "7Gi"}))),
        4,
        6,
    );
    packs(lab(0).pending_with(8, asks(json!({"cpu": "0"}))), 1, 2);
}

#[test]
fn daemon_sets_leave_less_room() {
    packs(
        lab(0).daemon_set(cpu("2"), false).pending_with(8, cpu("1")),
        4,
        6,
    );
}

#[test]
fn a_pod_with_ties_or_that_barely_fits_may_have_a_node_to_itself() {
    let port = json!({"spec": {"containers": [{"name": "main", "ports": [{"containerPort": 80, "hostPort": 80}]}]}});
    let claim = json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}});
    let scratch = json!({"spec": {"volumes": [{"name": "data", "ephemeral": {}}]}});
    for patch in [port, claim, scratch, asks(json!({"memory": "16Gi"}))] {
        packs(
            with(lab(0).pending_with(4, cpu("100m")), 3, "alone", patch),
            4,
            6,
        );
    }
    let plain = json!({"spec": {"volumes": [{"name": "data", "emptyDir": {}}]}});
    packs(lab(0).pending_with(4, plain), 1, 2);
}

#[test]
fn a_pool_is_judged_by_the_smallest_machine_on_its_way() {
    let run = pool(json!({}), &[]).pending_with(8, cpu("1"));
    run.clone().buys("large").buys("large").passes();
    run.clone().times(3, |run, _| run.buys("large")).breaks(
        NoWaste,
        "3 nodes on their way for 8 pending pods that fit on 1",
    );
    run.buys("small")
        .times(3, |run, _| run.buys("large"))
        .passes();
}

#[test]
fn pods_that_keep_apart_get_a_node_each() {
    lab(0)
        .pending_with(7, tied("podAntiAffinity", "web"))
        .grows("a", 7)
        .passes();
}

#[test]
fn more_nodes_than_pods_are_reported_as_a_runaway_and_not_as_waste_too() {
    let run = |nodes| lab(0).pending_with(4, cpu("100m")).grows("a", nodes);
    run(4).breaks(NoWaste, "fit on 1");
    run(4).keeps(NoRunaway);
    run(5).breaks(NoRunaway, "5 nodes on their way for 4");
    run(5).keeps(NoWaste);
}

#[test]
fn a_surge_beyond_the_pods_hides_no_waste() {
    let run = lab(0).terms(|it| it.surge = 1).pending_with(8, cpu("100m"));
    run.grows("a", 9).breaks(NoWaste, "fit on 1");
}
