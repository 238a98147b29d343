//! The cloud cannot supply the node.

use nodelab_mock_cloud::{Fault, FaultKind, GroupSpec};
use nodelab_provider_api::ErrorKind;
use tokio::time::sleep;

use crate::{
    lab::{Lab, SCAN, Step, ensure, spec},
    suite::checks,
};

checks! { incidents
    "typed-failure" {
        "spot-stockout-falls-back" => spot_stockout, "A Spot group takes the resize and delivers nothing (kubernetes/autoscaler#4731)";
        "failed-allocation-falls-back-quickly" => failed_allocation, "An accepted resize fails for lack of machines in its zone (kubernetes/autoscaler#5548)";
        "exhausted-zone-is-skipped" => exhausted_zone, "One of three like groups is in a zone with no machines (kubernetes/autoscaler#185)";
        "quota-allows-part-of-a-scale-up" => partial_quota, "Quota allows two of five new instances, and is raised later (kubernetes-retired/contrib#1823)";
    }
    "true-state" {
        "preempted-before-it-joins" => preempted_early, "The only instance is preempted before it registers (kubernetes/autoscaler#2557)";
    }
}

pub(super) fn in_zone(zone: &str, size: u32) -> GroupSpec {
    let mut group = spec(&format!("in-{zone}"), size);
    group.zones = vec![zone.into()];
    group
}

fn spot() -> GroupSpec {
    let mut group = spec("spot", 0);
    group.spot = true;
    group
}

async fn spot_stockout<'a>(lab: &'a Lab<'a>) -> Step {
    let [spot, on_demand] = lab.start([spot(), spec("on-demand", 0)]).await?;
    lab.inject(spot.fault(FaultKind::Stockout))?;
    spot.increase_fails_with(3, ErrorKind::Stockout).await?;
    spot.give_back().await?;
    on_demand.increase(3).await?;
    on_demand.settles_at(3).await?;
    spot.settles_at(0).await
}

async fn failed_allocation<'a>(lab: &'a Lab<'a>) -> Step {
    let [first, second] = lab.start([in_zone("a", 1), in_zone("b", 1)]).await?;
    lab.inject(Fault::new(FaultKind::Stockout).zone("a"))?;
    first.increase_fails_with(2, ErrorKind::Stockout).await?;
    first.expect_true_view().await?;
    // An autoscaler deletes the failed instances that have an id, and cancels the rest.
    let instances = first.instances().await?.into_iter();
    let failed: Vec<_> = instances
        .filter(|i| i.state.is_undelivered())
        .filter_map(|i| i.id)
        .collect();
    for deletion in first.try_delete(&failed).await? {
        ensure!(
            deletion.outcome.is_ok(),
            "deleting the failed {} gave {:?}",
            deletion.id,
            deletion.outcome
        );
    }
    first.give_back().await?;
    second.increase(2).await?;
    second.settles_at(3).await?;
    first.settles_at(1).await?;
    ensure!(
        first.truth().instances.len() == 1,
        "failed instances are left behind"
    );
    Ok(())
}

async fn exhausted_zone<'a>(lab: &'a Lab<'a>) -> Step {
    let [a, b, c] = lab
        .start(["a", "b", "c"].map(|zone| in_zone(zone, 1)))
        .await?;
    lab.inject(Fault::new(FaultKind::Stockout).zone("b"))?;
    a.increase(2).await?;
    c.increase(2).await?;
    b.increase_fails_with(2, ErrorKind::Stockout).await?;
    b.give_back().await?;
    for healthy in [&a, &c] {
        let failures = healthy.failures().await?;
        ensure!(
            failures.is_empty(),
            "{} is blamed for {failures:?}",
            healthy.name
        );
        healthy.increase(1).await?;
        healthy.settles_at(4).await?;
    }
    b.settles_at(1).await
}

async fn partial_quota<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 2)]).await?;
    let quota = lab.inject(Fault::new(FaultKind::Quota).instances(4))?;
    web.increase_fails_with(5, ErrorKind::Quota).await?;
    web.give_back().await?;
    // Some clouds refuse the whole resize, and then an autoscaler asks for less.
    if web.target().await? == 2 && web.newcomers().is_empty() {
        web.increase(2).await?;
    }
    web.settles_at(4).await?;
    lab.lift(&quota)?;
    web.increase(3).await?;
    web.settles_at(7).await
}

async fn preempted_early<'a>(lab: &'a Lab<'a>) -> Step {
    let [spot] = lab.start([spot()]).await?;
    lab.inject(Fault::new(FaultKind::Preempt))?;
    spot.increase(1).await?;
    sleep(SCAN * 12).await;
    lab.refresh().await?;
    if spot.target().await? == 0 {
        spot.increase(1).await?;
    }
    spot.settles_at(1).await?;
    ensure!(
        spot.unregistered().await?.is_empty(),
        "the instance that joined is taken for one that never did"
    );
    Ok(())
}
