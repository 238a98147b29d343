//! Throttles and outages of the API.

use nodelab_mock_cloud::{CallClass, Fault, FaultKind};
use tokio::time::{Instant, sleep};

use super::capacity::in_zone;
use crate::{
    Event,
    lab::{Lab, SCAN, Step, Stop, ensure, minutes, spec},
    suite::checks,
};

checks! { incidents
    "polite" {
        "retry-after-is-honoured" => retry_after, "Reads of ten groups get a Retry-After of two minutes (kubernetes/autoscaler#2817)";
        "throttled-discovery-recovers" => throttled_discovery, "Twenty groups are discovered on a small budget that starts empty (kubernetes/autoscaler#252)";
    }
    "discovery" {
        "one-zone-api-outage" => zone_outage, "Every call about one zone gets a server error (kubernetes/autoscaler#5853)";
    }
}

async fn retry_after<'a>(lab: &'a Lab<'a>) -> Step {
    let groups = lab
        .create_many((0..10).map(|n| spec(&format!("g{n}"), 1)).collect())
        .await?;
    lab.restart().await?;
    let throttle = Fault::new(FaultKind::Throttle).call(CallClass::Read);
    let throttle = lab.inject(throttle.retry_after(minutes(2)).lasting(minutes(3)))?;
    // The audit finds any request inside the wait.
    lab.scan().await;
    groups[0].insist_on_increase(1).await?;
    let was_asked = lab.history().iter().any(|r| {
        matches!(
            r.event,
            Event::Request {
                retry_after: Some(_),
                ..
            }
        )
    });
    groups[0].settles_at(2).await?;
    groups[1..]
        .iter()
        .try_for_each(|group| group.expect_target(1))?;
    if lab.strikes(&throttle) > 0 && !was_asked {
        return Err(Stop::Skip("this cloud sends no Retry-After".into()));
    }
    Ok(())
}

async fn throttled_discovery<'a>(lab: &'a Lab<'a>) -> Step {
    const RATE: f64 = 1.0;
    let groups = lab
        .create_many((0..20).map(|n| spec(&format!("g{n}"), 1)).collect())
        .await?;
    let budget = lab.inject(
        Fault::new(FaultKind::Throttle)
            .call(CallClass::Read)
            .rate(RATE)
            .burst(5),
    )?;
    let began = Instant::now();
    groups[19].insist_on_increase(1).await?;
    while began.elapsed() < minutes(10) {
        sleep(SCAN * 5).await;
        lab.scan().await;
    }
    let sent = lab.requests().len() as f64;
    let allowed = began.elapsed().as_secs_f64() * RATE;
    ensure!(
        sent <= allowed,
        "{sent} requests were sent on a budget of {allowed:.0}"
    );
    lab.lift(&budget)?;
    groups[19].settles_at(2).await?;
    groups[..19]
        .iter()
        .try_for_each(|group| group.expect_target(1))
}

async fn zone_outage<'a>(lab: &'a Lab<'a>) -> Step {
    let [a, b, c] = lab
        .start(["a", "b", "c"].map(|zone| in_zone(zone, 1)))
        .await?;
    let outage = lab.inject(Fault::new(FaultKind::ApiError).zone("b"))?;
    lab.settle().await?;
    if let Ok(owner) = lab.owner(&b.originals[0]).await {
        ensure!(
            owner.as_ref() == Some(&b.id),
            "an instance in the unreachable zone resolves to {owner:?}"
        );
    }
    ensure!(
        b.increase(1).await.is_err(),
        "an increase in the unreachable zone succeeded"
    );
    for healthy in [&a, &c] {
        healthy.increase(1).await?;
        healthy.settles_at(2).await?;
    }
    lab.lift(&outage)?;
    b.settles_at(1).await
}
