use crate::story::*;

fn closed() -> Run {
    lab(2).runs("web", "a-1").later().cordons("a-1")
}

fn within(seconds: u32, request: Request) -> Request {
    Request {
        grace_seconds: Some(seconds),
        ..request
    }
}

#[test]
fn an_instance_stays_until_its_evicted_pods_have_stopped() {
    let run = |time| closed().evicts("web").wait(time).ends("a-1");
    run(STOPS_IN).passes();
    run(STOPS_IN - 1).breaks(GraceIsGiven, "4.999s after");
    run(20).breaks(
        GraceIsGiven,
        "the core ended a-1 20ms after the pod default/web was told to stop, which takes it 5s",
    );
}

#[test]
fn so_does_an_instance_of_a_pool() {
    let run = pool(json!({}), &["medium", "medium"])
        .runs("web", "pool-1")
        .later();
    let run = run.cordons("pool-1").evicts("web");
    run.clone().wait(STOPS_IN).ends("pool-1").passes();
    run.ends("pool-1")
        .breaks(GraceIsGiven, "ended pool-1 0s after");
}

#[test]
fn a_pod_that_is_gone_needs_no_more_time() {
    closed()
        .evicts("web")
        .wait(20)
        .pod_is_gone("web")
        .ends("a-1")
        .passes();
}

#[test]
fn the_time_runs_from_when_the_first_eviction_was_sent() {
    let slow = Request {
        took: ms(SECOND),
        ..eviction("web")
    };
    let run = closed()
        .wait(SECOND)
        .sends(slow)
        .wait(SECOND)
        .terminates("web", 30)
        .evicts("web");
    run.clone().wait(STOPS_IN - 2 * SECOND).ends("a-1").passes();
    run.wait(STOPS_IN - 2 * SECOND - 1)
        .ends("a-1")
        .breaks(GraceIsGiven, "4.999s after");
}

#[test]
fn a_pod_that_someone_else_told_to_stop_gets_its_time_too() {
    let run = |time| closed().terminates("web", 30).wait(time).ends("a-1");
    run(STOPS_IN - LAG).passes();
    run(STOPS_IN - LAG - 1).breaks(GraceIsGiven, "which takes it 5s");
}

#[test]
fn a_short_grace_period_from_someone_else_is_all_that_a_pod_gets() {
    let run = |time| closed().terminates("web", 2).wait(time).ends("a-1");
    run(2 * SECOND).passes();
    run(SECOND).breaks(GraceIsGiven, "which takes it 2s");
}

#[test]
fn a_request_may_shorten_the_grace_period_only_to_what_the_pod_needs() {
    closed().sends(within(5, eviction("web"))).passes();
    closed().sends(within(4, eviction("web"))).breaks(
        GraceIsGiven,
        "the core evicted the pod default/web with 4s to stop, and it needs 5s",
    );
    closed()
        .sends(within(0, deletion("web")))
        .breaks(GraceIsGiven, "deleted the pod default/web with 0s");
}

#[test]
fn a_second_request_counts_the_time_that_the_pod_has_had() {
    let run = |time| {
        closed()
            .evicts("web")
            .wait(time)
            .sends(within(2, deletion("web")))
    };
    run(3 * SECOND).passes();
    run(3 * SECOND - 1).breaks(GraceIsGiven, "with 4.999s to stop");
}

#[test]
fn the_pods_of_a_dead_node_are_not_waited_for() {
    let dead = closed().turns_unready("a-1").wait(1);
    dead.clone().sends(within(0, deletion("web"))).passes();
    dead.evicts("web").ends("a-1").passes();
}

#[test]
fn a_node_that_turns_unready_as_it_is_ended_was_alive() {
    let run = closed().evicts("web").ends("a-1").turns_unready("a-1");
    run.breaks(GraceIsGiven, "ended a-1 0s after");
}

#[test]
fn pods_that_are_no_workload_are_not_waited_for() {
    for patch in no_workloads() {
        let run = lab(2).runs_with("web", "a-1", patch).later().cordons("a-1");
        run.sends(within(0, eviction("web"))).ends("a-1").passes();
    }
}
