//! The rules about Kubernetes, as a gate in front of a core asks them.

use std::time::Duration;

use axum::{
    body::{Body, to_bytes},
    http::Request,
};
use nodelab_mock_cloud::{
    CallClass, Cloud, Fault, FaultKind, GroupSpec, KubernetesStrike, MockCloud,
    ledger::Event,
    world::{Call, Refusal},
};
use tower::ServiceExt;

const API_FAULTS: [FaultKind; 7] = [
    FaultKind::Throttle,
    FaultKind::ApiError,
    FaultKind::ApiLatency,
    FaultKind::LostReply,
    FaultKind::StaleRead,
    FaultKind::AccessDenied,
    FaultKind::ExpiredCredentials,
];

fn start(fault: Fault) -> MockCloud {
    let builder = MockCloud::builder(Cloud::Aws).group(GroupSpec::new("lab"));
    builder.fault(fault).start().unwrap()
}

fn on_kubernetes(kind: FaultKind) -> Fault {
    Fault::new(kind).call(CallClass::Kubernetes)
}

async fn resize(mock: &MockCloud, target: u32) -> Result<(), Refusal> {
    let call = Call::new(CallClass::Resize, "Resize").group("lab");
    let written = mock.write(call, |world, cause| {
        world.set_target("lab", target, cause);
        Ok(())
    });
    written.await
}

#[tokio::test(start_paused = true)]
async fn a_rule_about_the_cloud_spares_kubernetes() {
    for kind in API_FAULTS {
        let mock = start(Fault::new(kind));
        let strike = mock.strike_kubernetes_request("pods", true);
        assert_eq!(strike, KubernetesStrike::default(), "{kind}");
        assert_eq!(mock.strike_kubernetes_event("pods"), Duration::ZERO);
        assert_eq!(mock.strike_kubernetes_watch("pods"), None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rule_about_kubernetes_spares_the_cloud() {
    for kind in API_FAULTS.into_iter().chain([FaultKind::BrokenWatch]) {
        let mock = start(on_kubernetes(kind));
        assert_eq!(resize(&mock, 2).await, Ok(()), "{kind}");
        let call = Call::new(CallClass::Read, "Get");
        let read = mock.read(call, |fleet, _| Ok(fleet.group("lab").unwrap().target));
        assert_eq!(read.await, Ok(2), "{kind}");
        assert_eq!(mock.faults()[0].fired, 0, "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_kind_has_its_effect_and_leaves_no_request_in_the_ledger() {
    let retry_after = Some(Duration::from_secs(20));
    for (kind, refusal) in [
        (FaultKind::Throttle, Refusal::Throttled { retry_after }),
        (FaultKind::ApiError, Refusal::ServerError),
        (FaultKind::AccessDenied, Refusal::AccessDenied),
        (FaultKind::ExpiredCredentials, Refusal::ExpiredCredentials),
        (FaultKind::LostReply, Refusal::LostReply),
    ] {
        let mock = start(on_kubernetes(kind));
        let first = mock.ledger().len() as u64;
        let strike = mock.strike_kubernetes_request("nodes", true);
        assert_eq!(strike.refusal, Some(refusal));
        let entries = mock.ledger_since(first);
        assert_eq!(entries.len(), 1, "{kind}");
        assert!(matches!(entries[0].event, Event::FaultFired { kubernetes, .. } if kubernetes));
        let read = mock.strike_kubernetes_request("nodes", false);
        assert_eq!(read.refusal.is_none(), kind == FaultKind::LostReply);
        let watch = mock.strike_kubernetes_watch("nodes");
        assert_eq!(watch, (kind == FaultKind::ApiError).then_some(kind));
    }
    let slow = start(on_kubernetes(FaultKind::ApiLatency));
    let latency = slow.strike_kubernetes_request("", false).latency;
    assert_eq!(latency, slow.timers().scan);
    let stale = start(on_kubernetes(FaultKind::StaleRead));
    let lag = stale.strike_kubernetes_event("pods");
    assert_eq!(lag, stale.timers().scan * 3);
}

#[tokio::test(start_paused = true)]
async fn a_resource_covers_its_subresources_and_nothing_else() {
    let requests = ["pods", "pods/eviction", "podsets", "nodes", ""];
    for (resource, struck) in [("pods", &requests[..2]), ("pods/eviction", &requests[1..2])] {
        let mock = start(on_kubernetes(FaultKind::ApiError).resource(resource));
        let is_struck = |it: &&str| mock.strike_kubernetes_request(it, true).refusal.is_some();
        let found: Vec<_> = requests.into_iter().filter(is_struck).collect();
        assert_eq!(found, struck);
    }
}

#[tokio::test(start_paused = true)]
async fn a_broken_watch_waits_for_a_call_to_the_cloud_and_is_used_up() {
    let rule = Fault::new(FaultKind::BrokenWatch).resource("pods");
    let mock = start(rule.after_call("resize").count(1));
    assert_eq!(mock.strike_kubernetes_watch("pods"), None);
    resize(&mock, 1).await.unwrap();
    let ends = ["nodes", "pods", "pods"].map(|it| mock.strike_kubernetes_watch(it));
    assert_eq!(ends, [None, Some(FaultKind::BrokenWatch), None]);
}

#[tokio::test(start_paused = true)]
async fn a_mock_without_a_core_refuses_such_a_rule() {
    let builder = MockCloud::builder(Cloud::Aws).fault(Fault::new(FaultKind::Throttle));
    assert!(builder.check_without_core().is_ok());
    let with_rule = builder.clone().fault(on_kubernetes(FaultKind::Throttle));
    let said = with_rule.check_without_core().unwrap_err().to_string();
    assert!(said.starts_with("faults.1: "), "{said}");

    let mock = builder.start().unwrap();
    let request = Request::post("/_nodelab/faults").body(Body::from(r#"{"kind":"broken-watch"}"#));
    let reply = mock.router().oneshot(request.unwrap()).await.unwrap();
    assert_eq!(reply.status(), 400);
    let said = to_bytes(reply.into_body(), usize::MAX).await.unwrap();
    assert!(String::from_utf8_lossy(&said).contains("nodelab run"));
    assert_eq!(mock.faults().len(), 1);
}
