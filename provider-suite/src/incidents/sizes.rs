//! Shrinking removes the wrong machine, or a write builds on a false size.

use futures::future::join_all;
use nodelab_mock_cloud::{CallClass, Cloud, Fault, FaultKind};
use tokio::time::sleep;

use crate::{
    lab::{Lab, SCAN, SETTLE, Step, Stop, ensure, minutes, seconds, spec},
    suite::checks,
};

checks! { incidents
    "safe-decrease" {
        "unfilled-capacity-cleanup-spares-live-nodes" => unfilled_cleanup, "Some launches succeed before the unfilled places are dropped (kubernetes/autoscaler#5829)";
    }
    "exact-delete" {
        "repeated-delete-counts-once" => repeated_delete, "An instance that is slow to end is deleted four times (kubernetes/autoscaler#4095)";
        "scale-down-during-rollout" => delete_during_rollout, "An old Machine is deleted in the middle of a rollout (kubernetes/autoscaler#8494)";
    }
    "growth-never-shrinks" {
        "cold-start-with-throttled-reads" => cold_start, "A new provider is asked to grow a group that it cannot read (kubernetes/autoscaler#3240)";
        "failed-deletes-do-not-lower-the-base" => failed_deletes, "An increase follows four deletes that failed (kubernetes/autoscaler#7432)";
        "spot-eviction-lowers-capacity" => spot_eviction, "The cloud takes two Spot machines, and may lower the target itself (kubernetes/autoscaler#7373)";
    }
    "bounds" {
        "parallel-deletes-use-fresh-replicas" => parallel_deletes, "Four deletes at once, with room for three and lagging reads (kubernetes/autoscaler#3177)";
    }
    "once-only" {
        "crash-between-launch-and-record" => crash, "The caller dies before the reply to its increase, and starts again (kubernetes-sigs/karpenter#1448)";
    }
}

async fn unfilled_cleanup<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 3)]).await?;
    let stockout = lab.inject(Fault::new(FaultKind::Stockout))?;
    web.leave_unfilled(5).await?;
    // Two more fit. On a cloud that never retries a launch, such as Azure, none arrives.
    lab.offer(Fault::new(FaultKind::Quota).instances(5))?;
    lab.lift(&stockout)?;
    sleep(SETTLE + seconds(15)).await;
    let size = if web.newcomers().is_empty() { 3 } else { 5 };
    let cancelled = web.decrease(5).await?;
    ensure!(
        cancelled == 8 - size,
        "{} places were unfilled, and it says that {cancelled} were cancelled",
        8 - size
    );
    web.settles_at(size).await?;
    web.expect_running(&web.originals)
}

async fn repeated_delete<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 6)]).await?;
    lab.inject(Fault::new(FaultKind::SlowTerminate).delay(minutes(10)))?;
    for _ in 0..4 {
        web.delete(&web.originals[2]).await?;
        lab.scan().await;
        web.expect_target(5)?;
        web.expect_shown(5).await?;
    }
    web.increase(1).await?;
    web.expect_target(6)?;
    // A MachineSet launches nothing while a Machine that is going still fills the place.
    sleep(minutes(10)).await;
    web.settles_at(6).await
}

async fn delete_during_rollout<'a>(lab: &'a Lab<'a>) -> Step {
    lab.only_on(
        Cloud::ClusterApi,
        "rollout that takes replicas from a newer set",
    )?;
    let [web] = lab.start([spec("web", 3)]).await?;
    lab.inject(Fault::new(FaultKind::Rollout))?;
    let mut scans = 0;
    while web.newcomers().len() < 3 && scans < 90 {
        lab.scan().await;
        scans += 1;
    }
    let busy = web.newcomers();
    let running = web.truth().running();
    let old = running.iter().find(|id| web.originals.contains(id));
    let (Some(old), 3) = (old, busy.len()) else {
        return Err(Stop::harness(
            "the rollout never had three new Machines beside an old one",
        ));
    };
    let reply = web.delete(old).await;
    sleep(minutes(10)).await;
    let size = web.expect_honest(&reply, 3, 2)?;
    web.expect_running(&busy)?;
    web.settles_at(size).await
}

async fn cold_start<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.create([spec("web", 20).bounds(0, 30)]).await?;
    lab.inject(
        Fault::new(FaultKind::Throttle)
            .call(CallClass::Read)
            .lasting(minutes(5)),
    )?;
    web.insist_on_increase(4).await?;
    web.settles_at(24).await
}

async fn failed_deletes<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 10).bounds(0, 20)]).await?;
    // Where a delete is no long-running operation, it can only fail at once.
    let failing = if matches!(lab.cloud(), Some(Cloud::Azure | Cloud::Gce)) {
        lab.inject(Fault::new(FaultKind::OperationFails).call(CallClass::Delete))?
    } else {
        lab.inject_on_writes(Fault::new(FaultKind::ApiError))?
    };
    let _ = web.try_delete(&web.originals[3..7]).await;
    lab.lift(&failing)?;
    web.insist_on_increase(2).await?;
    web.settles_at(12).await
}

async fn spot_eviction<'a>(lab: &'a Lab<'a>) -> Step {
    let mut spot = spec("spot", 9).bounds(0, 20);
    spot.spot = true;
    let [spot] = lab.start([spot]).await?;
    lab.inject(Fault::new(FaultKind::Preempt).count(2))?;
    for _ in 0..3 {
        lab.scan().await;
        let target = spot.target().await?;
        spot.expect_target(target)?;
        if target < 9 {
            spot.increase(9 - target).await?;
        }
    }
    spot.settles_at(9).await
}

async fn parallel_deletes<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 5).bounds(2, 10)]).await?;
    lab.inject(Fault::new(FaultKind::StaleRead).delay(seconds(5)))?;
    let named = &web.originals[..4];
    let replies = join_all(named.iter().map(|id| web.delete(id))).await;
    let spared: Vec<_> = named
        .iter()
        .zip(replies)
        .filter(|(_, reply)| reply.is_err())
        .map(|(id, _)| id.clone())
        .collect();
    ensure!(
        spared.len() == 1,
        "there was room for 3 of 4 deletes, and {} succeeded",
        4 - spared.len()
    );
    web.settles_at(2).await?;
    // A deletion mark left on the survivor would make it go in place of the next one named.
    web.increase(1).await?;
    web.settles_at(3).await?;
    web.delete(&web.originals[4]).await?;
    web.settles_at(2).await?;
    web.expect_running(&spared)
}

async fn crash<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 0)]).await?;
    lab.inject(
        Fault::new(FaultKind::ApiLatency)
            .call(CallClass::Resize)
            .delay(SCAN * 2)
            .count(1),
    )?;
    let _ = tokio::time::timeout(SCAN, web.increase(1)).await;
    web.expect_target(1)?;
    lab.restart().await?;
    web.expect_shown(1).await?;
    web.settles_at(1).await
}
