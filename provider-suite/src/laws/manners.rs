//! The laws on request rates, deadlines and secrets: `polite`, `bounded` and `discreet`.

use std::{
    io,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures::future::{join, join3};
use nodelab_mock_cloud::{CallClass, Fault, FaultKind};
use nodelab_provider_api::Applied;
use tokio::time::{Instant, sleep, timeout};
use tracing::{Dispatch, Level, subscriber::NoSubscriber};

use crate::{
    group::Group,
    lab::{Lab, SCAN, SETTLE, Step, ensure, minutes, seconds, spec},
    suite::checks,
};

checks! {
    "polite" {
        "backoff" => backoff, "Under a throttle, a caller that refreshes each second causes few requests";
        "jitter" => jitter, "Two providers under the same throttle do not retry in step";
        "writes-go-first" => writes_go_first, "An increase gets through a small budget that refreshes would use up";
        "refresh-cost" => refresh_cost, "A refresh of 60 instances costs about as much as one of 2";
    }
    "bounded" {
        "silent-cloud" => silent_cloud, "Every call returns when the cloud never answers";
        "hung-operation" => hung_operation, "Every call returns when an operation never ends";
    }
    "discreet" {
        "errors-and-logs" => errors_and_logs, "No credential or user-data is in an error, a debug log or a Debug form";
    }
}

/// Hammers the provider while everything is throttled, and returns when each request was sent.
async fn requests_under_throttle(
    web: &Group<'_>,
    pause: Duration,
    lasting: Duration,
) -> Step<Vec<Duration>> {
    let lab = web.lab;
    let earlier = lab.requests().len();
    let began = Instant::now();
    let throttle = lab.inject(Fault::new(FaultKind::Throttle))?;
    // A provider that watches needs no request to refresh, so it is asked for a write as well.
    while began.elapsed() < lasting {
        let _ = lab.refresh().await;
        let _ = web.increase(1).await;
        sleep(pause).await;
    }
    lab.lift(&throttle)?;
    Ok(lab.requests()[earlier..]
        .iter()
        .map(|at| *at - began)
        .collect())
}

async fn backoff<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 1)]).await?;
    let sent = requests_under_throttle(&web, seconds(1), minutes(5))
        .await?
        .len();
    ensure!(
        sent <= 60,
        "{sent} requests were sent in five minutes of throttling; the limit is 60"
    );
    web.settles_at(1).await
}

async fn jitter<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 1)]).await?;
    let pause = Duration::from_millis(100);
    let first = requests_under_throttle(&web, pause, minutes(2)).await?;
    sleep(SETTLE).await;
    lab.restart().await?;
    let second = requests_under_throttle(&web, pause, minutes(2)).await?;
    ensure!(
        first != second,
        "both sent their {} requests at the same moments",
        first.len()
    );
    Ok(())
}

async fn writes_go_first<'a>(lab: &'a Lab<'a>) -> Step {
    let [web, ..] = lab
        .start([spec("web", 1), spec("b", 1), spec("c", 1)])
        .await?;
    let budget = lab.inject(Fault::new(FaultKind::Throttle).rate(0.25).burst(4))?;
    let refreshes = async {
        loop {
            let _ = lab.refresh().await;
            sleep(seconds(1)).await;
        }
    };
    let increase = timeout(minutes(5), web.insist_on_increase(1));
    let outcome = tokio::select! {
        biased;
        () = refreshes => None,
        outcome = increase => outcome.ok(),
    };
    ensure!(
        outcome.is_some(),
        "with 15 requests a minute to share, the increase was not through in five minutes"
    );
    outcome.transpose()?;
    lab.lift(&budget)?;
    web.settles_at(2).await
}

async fn refresh_cost<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 2).bounds(0, 60)]).await?;
    let cost = async || {
        let before = lab.requests().len();
        lab.settle().await?;
        Step::Ok(lab.requests().len() - before)
    };
    let small = cost().await?;
    web.increase(58).await?;
    for what in ["58 new instances", "60 known instances"] {
        let large = cost().await?;
        ensure!(
            large <= small + 15,
            "a refresh took {small} requests for 2 instances, and {large} for {what}"
        );
    }
    web.expect_true_view().await
}

async fn silent_cloud<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 4)]).await?;
    let silence = Fault::new(FaultKind::ApiLatency).delay(minutes(24 * 60));
    // The lab fails any call that overstays; what it returns does not matter here.
    let unanswered_writes = lab.inject_on_writes(silence.clone())?;
    let _ = join(web.increase(1), web.delete(&web.originals[0])).await;
    lab.lift(&unanswered_writes)?;
    let silence = lab.inject(silence)?;
    let _ = join3(lab.refresh(), web.template(), web.increase(1)).await;
    let _ = join3(
        web.decrease(1),
        web.delete(&web.originals[1]),
        web.replace(&web.originals[2]),
    )
    .await;
    if lab.connect().await.is_ok() {
        ensure!(
            lab.discover().await.is_err(),
            "discovery succeeded without an answer from the cloud"
        );
    }
    lab.lift(&silence)?;
    lab.settle().await?;
    web.expect_true_view().await
}

async fn hung_operation<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 2)]).await?;
    let hang = lab.inject(Fault::new(FaultKind::OperationHangs))?;
    let mut least = 2;
    let mut most = 2;
    for count in [2, 1] {
        let applied = web
            .increase(count)
            .await
            .map_or_else(|refusal| refusal.error.applied(), |()| Applied::Yes);
        least += count * u32::from(applied == Applied::Yes);
        most += count * u32::from(applied != Applied::No);
        sleep(SETTLE).await;
        lab.refresh().await?;
    }
    lab.lift(&hang)?;
    sleep(SETTLE).await;
    let target = web.truth().target;
    ensure!(
        (least..=most).contains(&target),
        "by the replies the target should be {least}..{most}, and it is {target}"
    );
    web.settles_at(target).await
}

const USER_DATA: &str = "c2VjcmV0LWJvb3RzdHJhcC10b2tlbg";
/// What a request's credentials look like, whatever their value.
const CREDENTIAL_SHAPES: [&str; 3] = ["Bearer ", "AWS4-HMAC-SHA256 Credential=", "client_secret="];

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn errors_and_logs<'a>(lab: &'a Lab<'a>) -> Step {
    let log = Log::default();
    let writer = log.clone();
    // While there is only one subscriber, tracing lets another thread switch a call site off for it.
    let _second = Dispatch::new(NoSubscriber::new());
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(Level::DEBUG)
        .with_ansi(false);
    let _guard =
        tracing::subscriber::set_default(subscriber.with_writer(move || writer.clone()).finish());

    let [web] = lab
        .start([spec("web", 6).tag("user-data", USER_DATA)])
        .await?;
    let mut shown = format!(
        "{:?}\n{:?}\n",
        lab.discover().await?,
        web.instances().await?
    );
    shown += &format!(
        "{:?}\n{:?}\n",
        web.template().await?,
        web.increase(99).await
    );
    let kinds = [
        FaultKind::AccessDenied,
        FaultKind::ExpiredCredentials,
        FaultKind::ApiError,
        FaultKind::Throttle,
    ];
    for (kind, victim) in kinds.into_iter().zip(&web.originals) {
        let fault = lab.inject(Fault::new(kind))?;
        let _ = join3(lab.refresh(), web.increase(1), web.delete(victim)).await;
        lab.lift(&fault)?;
        lab.settle().await?;
        let fault = lab.inject(Fault::new(kind).call(CallClass::Resize))?;
        let _ = web.increase(1).await;
        lab.lift(&fault)?;
        lab.settle().await?;
    }
    lab.inject(Fault::new(FaultKind::BadTemplate))?;
    let _ = web.increase(1).await;
    sleep(SCAN * 3).await;
    lab.refresh().await?;
    shown += &format!("{:?}", web.failures().await?);

    let logged =
        String::from_utf8_lossy(&log.0.lock().unwrap_or_else(PoisonError::into_inner)).into_owned();
    let credentials = lab.testbed()?.secrets();
    for (place, text) in [
        ("an error", lab.errors.take()),
        ("a Debug form", shown),
        ("the log", logged),
    ] {
        ensure!(!text.contains(USER_DATA), "{place} holds user-data");
        let mut secrets = credentials
            .iter()
            .map(String::as_str)
            .chain(CREDENTIAL_SHAPES);
        ensure!(
            !secrets.any(|secret| text.contains(secret)),
            "{place} holds a credential"
        );
    }
    Ok(())
}
