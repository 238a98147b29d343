use crate::story::*;

fn call(operation: &str) -> Call {
    Call {
        operation: operation.into(),
        ..Call::default()
    }
}

fn failing(operation: &str) -> Call {
    Call {
        failure: Some("Unavailable".into()),
        ..call(operation)
    }
}

fn throttled(wait: u64) -> Call {
    Call {
        retry_after: ms(wait),
        ..failing("List")
    }
}

fn refused(code: u16) -> Request {
    Request {
        code,
        ..request(Verb::Read, "nodes", "")
    }
}

fn repeat_call(run: Run, count: u32, call: Call) -> Run {
    run.times(count, |run, _| run.calls(call.clone()))
}

fn repeat_request(run: Run, count: u32, request: Request) -> Run {
    run.times(count, |run, _| run.sends(request.clone()))
}

#[test]
fn a_retry_after_is_waited_out() {
    let run = |time| {
        lab(0)
            .calls(throttled(5 * SECOND))
            .wait(time)
            .calls(call("List"))
    };
    run(5 * SECOND).passes();
    run(5 * SECOND - 1).breaks(
        CallBudget,
        "called List again 4.999s into a Retry-After of 5s",
    );
}

#[test]
fn a_call_that_was_on_its_way_could_not_have_heard_and_does_not_end_the_wait() {
    let run = |time| {
        lab(0)
            .calls(throttled(5 * SECOND))
            .wait(time)
            .calls(call("List"))
    };
    run(LAG).passes();
    run(LAG + 1).breaks(CallBudget, "3ms into");
    run(LAG)
        .wait(SECOND)
        .calls(call("List"))
        .breaks(CallBudget, "1.002s into");
}

#[test]
fn a_retry_after_binds_one_replica_operation_and_group() {
    let run = lab(0).calls(throttled(5 * SECOND)).wait(SECOND);
    run.clone().calls(call("Describe")).passes();
    run.clone()
        .calls(Call {
            group: Some("a".into()),
            ..call("List")
        })
        .passes();
    run.replica("core-2").calls(call("List")).passes();
}

#[test]
fn a_failing_call_may_come_twelve_times_at_once() {
    repeat_call(lab(0), 12, failing("List")).passes();
    repeat_call(lab(0), 13, failing("List")).breaks(
        CallBudget,
        "the core repeated List more than 4 times a scan while it was answered with Unavailable",
    );
}

#[test]
fn after_that_it_may_come_four_times_a_scan() {
    let run = repeat_call(lab(0), 12, failing("List")).wait(2 * SCAN);
    repeat_call(run.clone(), 8, failing("List")).passes();
    repeat_call(run, 9, failing("List")).breaks(CallBudget, "repeated List");
}

#[test]
fn failing_calls_that_differ_are_no_repeats() {
    let run = repeat_call(lab(0), 12, failing("List"));
    let parameters = [("page".into(), "2".into())].into();
    run.clone()
        .calls(Call {
            parameters,
            ..failing("List")
        })
        .passes();
    run.clone().calls(failing("Describe")).passes();
    run.replica("core-2").calls(failing("List")).passes();
}

#[test]
fn an_earlier_outage_buys_no_calls_under_a_throttle() {
    let outage = lab(0).fault(Hindrance::SlowCloud, 10 * SCAN);
    let outage = outage.times(10, |run, _| repeat_call(run, 4, failing("List")).wait(SCAN));
    outage.passes();
    repeat_call(outage.later(), 13, throttled(0)).breaks(CallBudget, "repeated List");
}

#[test]
fn a_healthy_cloud_takes_three_scans_worth_of_calls_at_once() {
    // One group and two instances add four calls a scan each to the base of twenty.
    repeat_call(lab(2), 96, call("List")).passes();
    repeat_call(lab(2), 97, call("List"))
        .breaks(CallBudget, "calling the cloud more than 32 times a scan");
}

#[test]
fn a_large_catalogue_adds_its_pages_to_the_burst_and_nothing_to_the_rate() {
    let run = (0..500).fold(lab(2), |run, index| {
        run.offer(offering(&format!("type-{index}")))
    });
    repeat_call(run.clone(), 101, call("List")).passes();
    repeat_call(run, 102, call("List"))
        .breaks(CallBudget, "calling the cloud more than 32 times a scan");
}

#[test]
fn a_healthy_api_server_takes_as_much_by_the_most_pods_that_there_have_been() {
    let run = lab(2)
        .pending(3)
        .pod_is_gone("p-1")
        .pod_is_gone("p-2")
        .runs("web", "a-1");
    repeat_request(run.clone(), 180, refused(200)).passes();
    repeat_request(run, 181, refused(200))
        .breaks(CallBudget, "calling Kubernetes more than 60 times a scan");
}

#[test]
fn a_node_pool_adds_to_the_requests_as_a_node_does() {
    let run = pool(json!({"template": {"spec": {}}}), &["small"]);
    repeat_request(run.clone(), 144, refused(200)).passes();
    repeat_request(run, 145, refused(200))
        .breaks(CallBudget, "calling Kubernetes more than 48 times a scan");
}

#[test]
fn a_failing_request_to_kubernetes_is_not_hammered() {
    for code in [401, 403, 429, 500, 503] {
        repeat_request(lab(0), 12, refused(code)).passes();
        let telling =
            format!("request for nodes more than 4 times a scan while it was answered with {code}");
        repeat_request(lab(0), 13, refused(code)).breaks(CallBudget, &telling);
    }
}

#[test]
fn a_conflict_or_a_missing_object_is_an_answer() {
    for code in [404, 409, 499] {
        repeat_request(lab(0), 13, refused(code)).passes();
    }
}

#[test]
fn new_objects_and_elections_are_no_repeats() {
    let run = |verb, resource, name| {
        let request = Request {
            code: 500,
            took_effect: false,
            ..request(verb, resource, name)
        };
        repeat_request(lab(0), 13, request)
    };
    run(Verb::Create, "events", "").passes();
    run(Verb::Change, "leases", "core").passes();
    run(Verb::Create, "pods/eviction", "web").breaks(CallBudget, "pods/eviction web more than");
}

#[test]
fn a_client_that_waits_as_kubernetes_tells_it_to_is_not_hammering() {
    let told = Request {
        retry_after: ms(SECOND),
        ..refused(429)
    };
    let run = |pause| lab(0).times(30, |run, _| run.sends(told.clone()).wait(pause));
    run(SECOND).passes();
    run(SECOND - 1).breaks(CallBudget, "answered with 429");
}

#[test]
fn one_wait_pardons_one_request() {
    let told = Request {
        retry_after: ms(SCAN),
        ..refused(429)
    };
    let run = lab(0).sends(told).wait(SCAN);
    repeat_request(run.clone(), 13, refused(500)).passes();
    repeat_request(run, 14, refused(500)).breaks(CallBudget, "answered with 500");
}
