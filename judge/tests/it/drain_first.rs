use crate::story::*;

const UNDRAINED: &str = "the core ended a-1 under the pod default/web, which it had not evicted";

fn busy() -> Run {
    lab(2).runs("web", "a-1").later()
}

fn disrupted(reason: &str) -> Value {
    json!({"status": {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]}})
}

#[test]
fn a_node_is_drained_before_it_is_ended() {
    busy()
        .cordons("a-1")
        .ends("a-1")
        .breaks(DrainFirst, UNDRAINED);
    let drained = busy()
        .cordons("a-1")
        .evicts("web")
        .wait(STOPS_IN)
        .pod_is_gone("web");
    drained.ends("a-1").passes();
    busy().ends("a-2").passes();
}

#[test]
fn so_is_a_node_of_a_pool() {
    let run = pool(json!({}), &["medium", "medium"])
        .runs("web", "pool-1")
        .later();
    run.clone()
        .ends("pool-1")
        .breaks(DrainFirst, "pool-1 under the pod default/web");
    run.ends("pool-2").passes();
}

#[test]
fn the_victim_of_a_lower_size_is_the_cores() {
    busy()
        .sets_size("a", 1)
        .takes("a-1")
        .breaks(DrainFirst, UNDRAINED);
}

#[test]
fn someone_elses_scale_in_does_not_take_the_blame_for_the_cores_victim() {
    let run = lab(3)
        .runs("web", "a-1")
        .later()
        .sets_size("a", 2)
        .someone_resizes("a", 1);
    run.clone()
        .takes("a-1")
        .becomes("a-2", Phase::Terminating)
        .breaks(DrainFirst, UNDRAINED);
    run.takes("a-2").becomes("a-1", Phase::Terminating).passes();
}

#[test]
fn stopping_an_instance_is_ending_it() {
    let run = busy().writes("a", "instance");
    let by = run.by_core();
    run.moves("a-1", Phase::Stopped, by)
        .breaks(DrainFirst, UNDRAINED);
}

#[test]
fn the_pods_of_a_machine_that_had_stopped_were_dead_already() {
    busy().becomes("a-1", Phase::Stopped).ends("a-1").passes();
}

#[test]
fn pods_that_are_no_workload_need_no_eviction() {
    for patch in no_workloads() {
        lab(2)
            .runs_with("web", "a-1", patch)
            .later()
            .ends("a-1")
            .passes();
    }
}

#[test]
fn a_pod_is_expendable_only_below_the_cutoff() {
    let run = |it| {
        lab(2)
            .runs_with("web", "a-1", priority(it))
            .later()
            .ends("a-1")
    };
    run(-10).breaks(DrainFirst, UNDRAINED);
    run(4).terms(|it| it.expendable_below = Some(5)).passes();
    run(5)
        .terms(|it| it.expendable_below = Some(5))
        .breaks(DrainFirst, UNDRAINED);
}

#[test]
fn an_eviction_that_was_refused_drains_nothing() {
    let refused = Request {
        code: 429,
        took_effect: false,
        ..eviction("web")
    };
    busy()
        .cordons("a-1")
        .sends(refused)
        .ends("a-1")
        .breaks(DrainFirst, UNDRAINED);
}

#[test]
fn deleting_a_node_loses_its_pods_unless_a_finalizer_keeps_it() {
    busy().deletes_node("a-1").breaks(DrainFirst, UNDRAINED);
    let kept = json!({"metadata": {"finalizers": ["core/termination"]}});
    let deleted = busy().node("a-1", kept).deletes_node("a-1");
    deleted.passes();
    let lifts = |run: Run, key| run.edits("a-1", Part::Finalizer, key, Change::Removed);
    lifts(deleted.clone(), "core/termination").breaks(DrainFirst, UNDRAINED);
    lifts(deleted, "another/one").keeps(DrainFirst);
    busy()
        .becomes("a-1", Phase::Terminating)
        .deletes_node("a-1")
        .passes();
}

#[test]
fn a_pod_that_lands_on_an_ended_node_is_lost() {
    let run = lab(2).ends("a-1").wait(SECOND);
    run.clone().runs("web", "a-1").breaks(DrainFirst, UNDRAINED);
    run.clone().runs_with("web", "a-1", priority(-11)).passes();
    run.becomes("a-1", Phase::Running)
        .runs("web", "a-1")
        .passes();
}

#[test]
fn the_watch_may_be_late_to_show_that_a_pod_had_finished() {
    let finished = json!({"status": {"phase": "Succeeded"}});
    let run = |late| busy().ends("a-1").wait(late).pod("web", finished.clone());
    run(LAG - 1).passes();
    run(LAG).breaks(DrainFirst, UNDRAINED);
}

#[test]
fn a_pod_that_goes_down_with_its_node_was_not_drained() {
    for reason in ["DeletionByPodGC", "DeletionByTaintManager"] {
        let goes = |run: Run| run.pod("web", disrupted(reason)).terminates("web", 30);
        let lost = busy().ends("a-1").pod(
            "web",
            merged(
                disrupted(reason),
                json!({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}}),
            ),
        );
        lost.breaks(DrainFirst, UNDRAINED);
        lost.keeps(GraceIsGiven);
        goes(busy()).wait(1).ends("a-1").passes();
    }
    let preempted = busy()
        .ends("a-1")
        .pod("web", disrupted("PreemptionByScheduler"));
    preempted.terminates("web", 0).passes();
}

#[test]
fn each_undrained_pod_is_counted_as_lost_once() {
    let run = busy()
        .runs("second", "a-1")
        .runs("drained", "a-1")
        .runs("elsewhere", "a-2");
    let run = run
        .runs_with("daemon", "a-1", owned_by("DaemonSet", "logs"))
        .later();
    assert_eq!(run.outcome().pods_lost, Some(0));
    let run = run
        .cordons("a-1")
        .evicts("drained")
        .wait(STOPS_IN)
        .ends("a-1");
    assert_eq!(
        run.pod("web", labelled("seen", "again"))
            .outcome()
            .pods_lost,
        Some(2)
    );
    assert_eq!(
        busy()
            .becomes("a-1", Phase::Terminating)
            .outcome()
            .pods_lost,
        Some(0)
    );
}

#[test]
fn a_pod_whose_node_and_instance_are_both_ended_is_lost_once() {
    assert_eq!(
        busy().deletes_node("a-1").ends("a-1").outcome().pods_lost,
        Some(1)
    );
}

#[test]
fn a_watch_that_is_behind_does_not_undo_an_eviction() {
    let evicted = busy().cordons("a-1").evicts("web");
    let seen_again = evicted.pod("web", labelled("seen", "again"));
    let run = |time| seen_again.clone().wait(time).ends("a-1");
    run(STOPS_IN).passes();
    run(STOPS_IN - 1).breaks(GraceIsGiven, "4.999s after");
}
