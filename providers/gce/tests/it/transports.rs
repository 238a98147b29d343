//! The in-process transport stands in for the SDK's HTTP client, so the two must agree.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::Request,
    middleware::{Next, from_fn},
};
use nodelab_mock_cloud::{CallClass, Cloud, Fault, FaultKind, GroupSpec, MockCloud, Timers};
use nodelab_provider_api::{CloudProvider, InstanceId, driver::Tuning};

use crate::support::{builder, in_zones, lab};

type Log = Arc<Mutex<Vec<String>>>;

fn recording(router: Router, log: Log) -> Router {
    router.layer(from_fn(move |request: Request, next: Next| {
        let log = log.clone();
        async move {
            let (parts, body) = request.into_parts();
            let body = to_bytes(body, usize::MAX).await.unwrap();
            let method = &parts.method;
            let uri = &parts.uri;
            let token = &parts.headers["authorization"];
            log.lock()
                .unwrap()
                .push(format!("{method} {uri} {:?} {body:?}", token.to_str()));
            next.run(Request::from_parts(parts, Body::from(body))).await
        }
    }))
}

async fn script(mock: &MockCloud, provider: &dyn CloudProvider) -> Vec<String> {
    let mut seen = Vec::new();
    let group = provider.node_group("lab").await.unwrap();
    seen.push(format!("{:?}", group.template().await));
    let first = mock.state().groups.remove(0).instances;
    let ids: Vec<InstanceId> = first.into_iter().map(|i| i.provider_id.into()).collect();
    for kind in [
        FaultKind::Throttle,
        FaultKind::ApiError,
        FaultKind::AccessDenied,
        FaultKind::ExpiredCredentials,
        FaultKind::LostReply,
        FaultKind::Stockout,
    ] {
        let mut fault = Fault::new(kind);
        fault.call = (kind != FaultKind::Stockout).then_some(CallClass::Resize);
        let rule = mock.add_fault(fault).unwrap();
        seen.push(format!("{:?}", group.increase(1).await));
        if kind == FaultKind::Stockout {
            seen.push(format!("{:?}", group.increase_atomically(2).await));
            seen.push(format!("{:?}", group.decrease_target(3).await));
        }
        mock.lift_fault(&rule).unwrap();
    }
    seen.push(format!("{:?}", group.increase_atomically(1).await));
    seen.push(format!("{:?}", group.replace(&ids[0]).await));
    seen.push(format!("{:?}", group.delete(&ids[1..]).await));
    mock.add_fault(Fault::new(FaultKind::GroupDeleted)).unwrap();
    seen.push(format!("{:?}", group.increase(1).await));
    seen
}

/// The requests, what the caller saw, and the ledger without its times.
async fn run(spec: GroupSpec, over_http: bool) -> [Vec<String>; 3] {
    let mock = MockCloud::builder(Cloud::Gce)
        .timers(Timers::default())
        .group(spec.size(2))
        .start()
        .unwrap();
    let log = Log::default();
    let mut tuning = Tuning::default().with_seed(7);
    tuning.backoff = Duration::ZERO;
    tuning.read_lag = Duration::ZERO;
    tuning.read_interval = Duration::ZERO;
    let builder = builder("mig:cluster=nodelab")
        .access_token("token")
        .tuning(tuning);
    let server = mock.listen_with(([127, 0, 0, 1], 0).into(), |router| {
        recording(router, log.clone())
    });
    let server = server.await.unwrap();
    let builder = if over_http {
        builder.endpoint(server.url())
    } else {
        builder.transport(recording(mock.router(), log.clone()))
    };
    let provider = builder.build().await.unwrap();
    let seen = script(&mock, &*provider).await;
    let ledger = mock
        .ledger()
        .iter()
        .map(|entry| format!("{:?}", entry.event))
        .collect();
    [log.lock().unwrap().clone(), seen, ledger]
}

#[tokio::test(start_paused = true)]
async fn both_transports_give_the_same_requests_errors_and_ledger() {
    // While a blocking task runs, the paused clock does not jump ahead of a socket.
    let (done, wait) = std::sync::mpsc::channel::<()>();
    let hold = tokio::task::spawn_blocking(move || wait.recv());
    let regional = |spec| in_zones(spec, &["a", "b"]);
    let proactive = || lab(|gce| gce.proactive = true);
    for spec in [
        lab(|gce| gce.flex_start = true),
        proactive(),
        regional(lab(|_| ())),
        regional(proactive()),
    ] {
        let [http, in_process] = [run(spec.clone(), true).await, run(spec, false).await];
        for (http, in_process) in http.iter().zip(&in_process) {
            for (http, in_process) in http.iter().zip(in_process) {
                assert_eq!(http, in_process);
            }
            assert_eq!(http.len(), in_process.len());
        }
        for code in [
            "rateLimitExceeded",
            "backendError",
            "forbidden",
            "authError",
            "notFound",
        ] {
            assert!(
                http[1].concat().contains(code),
                "{code} is not in {:?}",
                http[1]
            );
        }
    }
    drop(done);
    hold.await.unwrap().unwrap_err();
}
