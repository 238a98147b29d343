use crate::story::*;

const NO_FIT: &str = "though no pending pod fits it (p-1: ";

fn grown_for(patch: Value) -> Run {
    lab(0).waits("p-1", patch).grows("a", 1)
}

#[test]
fn a_group_grows_only_while_a_pod_is_pending() {
    lab(1).pending(1).grows("a", 1).passes();
    let run = lab(1).grows("a", 1);
    run.breaks(
        NoFutileGrowth,
        "the core took a from 1 to 2, though no pod was pending",
    );
    assert_eq!(run.outcome().findings.len(), 1);
    grown_for(priority(-11)).breaks(NoFutileGrowth, "no pod was pending");
}

#[test]
fn the_pod_must_fit_the_new_node() {
    grown_for(cpu("4")).passes();
    grown_for(cpu("4001m")).breaks(NoFutileGrowth, NO_FIT);
    grown_for(selects("disk", "ssd")).breaks(NoFutileGrowth, NO_FIT);
    let dedicated = Run::new().group_of("a", 0, tainted("gpu", "NoSchedule"));
    dedicated
        .clone()
        .pending(1)
        .grows("a", 1)
        .breaks(NoFutileGrowth, NO_FIT);
    dedicated
        .waits("p-1", tolerates_all())
        .grows("a", 1)
        .passes();
}

#[test]
fn a_core_may_believe_in_the_whole_machine() {
    let less = json!({"status": {"capacity": {"memory": "15Gi"}, "allocatable": {"cpu": "3", "memory": "14Gi"}}});
    let run = |memory| {
        let pod = asks(json!({"cpu": "4", "memory": memory}));
        Run::new()
            .group_of("a", 0, less.clone())
            .waits("p-1", pod)
            .grows("a", 1)
    };
    run("16384Mi").passes();
    run("16385Mi").breaks(NoFutileGrowth, NO_FIT);
}

#[test]
fn a_pods_ties_to_other_pods_and_volumes_are_not_held_against_a_core() {
    grown_for(tied("podAffinity", "absent")).passes();
    for volume in [
        json!({"persistentVolumeClaim": {"claimName": "absent"}}),
        json!({"ephemeral": {}}),
    ] {
        grown_for(json!({"spec": {"volumes": [merged(volume, json!({"name": "data"}))]}})).passes();
    }
}

#[test]
fn a_group_may_grow_to_its_minimum_for_no_pod() {
    let run = lab(1).bounds("a", 3, 9).later();
    run.clone().sets_size("a", 3).passes();
    run.sets_size("a", 4).breaks(NoFutileGrowth, "from 1 to 4");
}

#[test]
fn the_watch_may_show_the_pod_just_after_the_growth() {
    let run = |late| lab(0).grows("a", 1).wait(late).pending(1);
    run(LAG - 1).passes();
    run(LAG).breaks(NoFutileGrowth, "no pod was pending");
}

#[test]
fn a_launch_in_a_pool_is_judged_by_what_was_bought() {
    let run = pool(json!({}), &[]);
    run.clone().pending(1).buys("medium").passes();
    run.clone()
        .pending(1)
        .buys("small")
        .breaks(NoFutileGrowth, NO_FIT);
    run.buys("small").breaks(
        NoFutileGrowth,
        "launched small on demand in z1 for pool, though no pod",
    );
}

#[test]
fn a_write_that_cuts_down_a_stuck_size_asks_for_nothing_new() {
    let asks = |mut run: Run, size: u32| {
        run = run.calls(nodelab_judge::stream::Call {
            writes: true,
            group: Some("a".into()),
            parameters: [("size".into(), size.to_string())].into(),
            ..Default::default()
        });
        run.last_write = run.seq;
        run
    };
    let lands = |run: Run, size| {
        let (run, by) = (run.clone(), run.by_core());
        run.retarget("a", size, by)
    };
    let stuck = asks(lab(0).pending(2), 2).wait(SCAN);
    let stuck = stuck.pod_is_gone("p-1").pod_is_gone("p-2").wait(PROVISION);
    lands(asks(stuck.clone(), 1), 1).passes();
    lands(asks(stuck.clone(), 2), 2).breaks(NoFutileGrowth, "no pod was pending");
    let landed = lands(stuck, 2).someone_resizes("a", 0).wait(PROVISION);
    lands(asks(landed, 1), 1).breaks(NoFutileGrowth, "no pod was pending");
}
