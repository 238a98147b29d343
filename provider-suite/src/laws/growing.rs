//! Bounds, growth beside other writers, and changes that happen once.

use futures::future::{join, join_all};
use nodelab_mock_cloud::{CallClass, Cloud, Fault, FaultKind};
use nodelab_provider_api::{Applied, ErrorKind};
use tokio::time::{sleep, timeout};

use crate::{
    Event,
    group::expect_refused,
    lab::{Lab, SCAN, SETTLE, Step, ensure, seconds, spec},
    shared::sizing::{above_maximum, lost_increase, raised_by_another},
    suite::checks,
};

checks! {
    "bounds" {
        "increase" => above_maximum, "An increase may reach the maximum, and not pass it";
        "batch-delete" => batch_delete, "A batch of deletes stops at the minimum";
        "decrease" => decrease, "Cancelling undelivered instances stops at the minimum";
        "concurrent-calls" => concurrent_calls, "Calls that each fit do not pass a bound together";
        "stale-size" => stale_size, "Bounds are checked against the cloud's size, not a remembered one";
        "replace-at-minimum" => replace_at_minimum, "At the minimum a delete is refused and a replace works";
        "force-delete" => force_delete, "A forced delete passes the minimum if it is declared, and is refused if not";
    }
    "growth-never-shrinks" {
        "raised-by-another" => raised_by_another, "An increase builds on a size that someone raised since the last refresh";
        "racing-resize" => racing_resize, "Someone raises the size between the provider's read and its write";
        "unreadable-size" => unreadable_size, "An increase does not build on a size that it cannot read";
    }
    "once-only" {
        "lost-increase" => lost_increase, "An increase whose reply is lost happens once";
        "lost-delete" => lost_delete, "A delete whose replies are lost, and its repeat, lower the target once";
        "retry-behind-lagging-reads" => retry_behind_lagging_reads, "A caller that cannot see its lost increase and asks again gets it once";
        "server-error" => server_error, "After a server error the reply is true of what happened";
        "dropped-increase" => dropped_increase, "An increase that is dropped midway happens once or not at all";
        "dropped-delete" => dropped_delete, "A delete that is dropped midway happens whole or not at all";
    }
}

async fn batch_delete<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 4).bounds(2, 10)]).await?;
    let deletions = web.try_delete(&web.originals[..3]).await?;
    let (went, stayed): (Vec<_>, Vec<_>) = deletions.into_iter().partition(|d| d.outcome.is_ok());
    ensure!(
        went.len() == 2 && stayed.len() == 1,
        "with room for 2 of 3, {} went and {} stayed",
        went.len(),
        stayed.len()
    );
    let kind = stayed[0].outcome.as_ref().map_err(|error| error.kind());
    ensure!(
        kind == Err(ErrorKind::OutOfBounds),
        "the delete below the minimum gave {kind:?}"
    );
    web.settles_at(2).await?;
    web.expect_running(&[stayed[0].id.clone()])
}

async fn decrease<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 2).bounds(2, 10)]).await?;
    lab.inject(Fault::new(FaultKind::Stockout))?;
    web.leave_unfilled(2).await?;
    web.delete(&web.originals[0]).await?;
    lab.settle().await?;
    let cancelled = web.decrease(2).await?;
    ensure!(
        cancelled == 1,
        "with room for 1, it says that {cancelled} were cancelled"
    );
    lab.settle().await?;
    web.expect_target(2)
}

async fn concurrent_calls<'a>(lab: &'a Lab<'a>) -> Step {
    let [up, down] = lab
        .start([spec("up", 1).bounds(0, 6), spec("down", 4).bounds(2, 6)])
        .await?;
    lab.inject(Fault::new(FaultKind::ApiLatency).delay(seconds(1)))?;
    let increases = join_all((0..4).map(|_| up.increase(2)));
    let deletes = join_all(down.originals.iter().map(|id| down.delete(id)));
    let (increases, deletes) = join(increases, deletes).await;
    let increases = increases.iter().flatten().count();
    let deletes = deletes.iter().flatten().count();
    ensure!(
        increases == 2,
        "there was room for 2 increases, and {increases} succeeded"
    );
    ensure!(
        deletes == 2,
        "there was room for 2 deletes, and {deletes} succeeded"
    );
    up.settles_at(5).await?;
    down.settles_at(2).await
}

async fn stale_size<'a>(lab: &'a Lab<'a>) -> Step {
    let [up, down] = lab
        .start([spec("up", 1).bounds(0, 4), spec("down", 3).bounds(2, 4)])
        .await?;
    lab.inject(up.fault(FaultKind::ExternalResize).by(2))?;
    lab.inject(down.fault(FaultKind::ExternalResize).by(-1))?;
    sleep(SETTLE).await;
    expect_refused(
        "3 + 2 with a maximum of 4",
        up.increase(2).await,
        ErrorKind::OutOfBounds,
    )?;
    for id in down.truth().running().iter().take(1) {
        expect_refused(
            "a delete at the minimum",
            down.delete(id).await,
            ErrorKind::OutOfBounds,
        )?;
    }
    up.settles_at(3).await?;
    down.settles_at(2).await
}

async fn replace_at_minimum<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 3).bounds(3, 5)]).await?;
    let victim = &web.originals[1];
    expect_refused(
        "a delete at the minimum",
        web.delete(victim).await,
        ErrorKind::OutOfBounds,
    )?;
    web.replace(victim).await?;
    web.expect_shown(3).await?;
    web.settles_at(3).await?;
    let mut history = lab.history().into_iter();
    let was_ended =
        history.any(|record| matches!(record.event, Event::Ended { id, .. } if id == *victim));
    ensure!(was_ended, "{victim} was never ended");
    Ok(())
}

async fn force_delete<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 2).bounds(2, 5)]).await?;
    let is_declared = web
        .call("capabilities", async |group| {
            Ok(group.capabilities().force_delete)
        })
        .await?;
    let victim = &web.originals[..1];
    if is_declared {
        lab.forced.set(true);
        lab.named.borrow_mut().extend(victim.iter().cloned());
    }
    let reply = web
        .call("force_delete", async |group| {
            group.force_delete(victim).await
        })
        .await;
    if !is_declared {
        expect_refused("an undeclared forced delete", reply, ErrorKind::Unsupported)?;
        return web.settles_at(2).await;
    }
    let deletions = reply?;
    ensure!(
        matches!(&deletions[..], [only] if only.outcome.is_ok()),
        "a forced delete gave {deletions:?}"
    );
    web.settles_at(1).await?;
    web.expect_gone(victim)
}

async fn racing_resize<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 2)]).await?;
    lab.inject(
        Fault::new(FaultKind::ExternalResize)
            .by(3)
            .before_call("resize"),
    )?;
    web.insist_on_increase(1).await?;
    // Of the mock's clouds, only AWS has neither a precondition nor a relative resize.
    let may_be_open = lab.cloud().is_none_or(|cloud| cloud == Cloud::Aws);
    if may_be_open
        && lab
            .history()
            .iter()
            .any(|record| matches!(record.event, Event::Window { .. }))
    {
        lab.settle().await?;
        return web.expect_true_view().await;
    }
    web.settles_at(6).await
}

async fn unreadable_size<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 2)]).await?;
    let outage = lab.inject(Fault::new(FaultKind::ApiError).call(CallClass::Read))?;
    lab.inject(Fault::new(FaultKind::ExternalResize).by(3))?;
    sleep(SETTLE).await;
    let _ = lab.refresh().await;
    let reply = web.increase(1).await;
    lab.lift(&outage)?;
    let size = web.expect_honest(&reply, 5, 6)?;
    web.settles_at(size).await
}

async fn lost_delete<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 5)]).await?;
    let lost = Fault::new(FaultKind::LostReply);
    for (fault, victim, size) in [(lost.clone().count(1), 1, 5), (lost, 2, 4)] {
        let lost = lab.inject(fault)?;
        let victim = &web.originals[victim];
        let reply = web.delete(victim).await;
        lab.lift(&lost)?;
        web.expect_honest(&reply, size, size - 1)?;
        web.delete(victim).await?;
        web.settles_at(size - 1).await?;
    }
    Ok(())
}

async fn retry_behind_lagging_reads<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 1)]).await?;
    // A provider that may repeat its request needs no read to find out.
    lab.offer(Fault::new(FaultKind::StaleRead).delay(seconds(45)))?;
    lab.inject(
        Fault::new(FaultKind::LostReply)
            .call(CallClass::Resize)
            .count(1),
    )?;
    for _ in 0..5 {
        if web.target().await? == 1 && web.increase(2).await.is_ok() {
            break;
        }
        lab.scan().await;
    }
    web.settles_at(3).await
}

async fn server_error<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 1)]).await?;
    lab.inject(
        Fault::new(FaultKind::ApiError)
            .call(CallClass::Resize)
            .count(1),
    )?;
    let reply = web.increase(2).await;
    sleep(SETTLE).await;
    let size = web.expect_honest(&reply, 1, 3)?;
    if let Err(refusal) = &reply {
        ensure!(
            refusal.error.applied() != Applied::Yes && refusal.error.kind().is_transient(),
            "a server error gave {refusal}"
        );
    }
    web.increase(1).await?;
    web.settles_at(size + 1).await
}

/// With each reply 2 s away, these fall in each of the first requests of a call.
const DROP_AFTER: [u64; 6] = [1, 3, 5, 7, 9, 11];

async fn dropped_increase<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 1).bounds(0, 30)]).await?;
    lab.inject(Fault::new(FaultKind::ApiLatency).delay(seconds(2)))?;
    for wait in DROP_AFTER {
        let before = web.truth().target;
        let _ = timeout(seconds(wait), web.increase(2)).await;
        web.insist_on_increase(1).await?;
        sleep(SCAN * 9).await;
        let grown = i64::from(web.truth().target) - i64::from(before);
        ensure!(
            grown == 1 || grown == 3,
            "an increase of 2 dropped after {wait} s and one of 1 added {grown}"
        );
    }
    web.settles_at(web.truth().target).await
}

async fn dropped_delete<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 8)]).await?;
    lab.inject(Fault::new(FaultKind::ApiLatency).delay(seconds(2)))?;
    for (wait, victim) in DROP_AFTER.into_iter().zip(&web.originals[1..]) {
        let before = web.truth().target;
        let _ = timeout(seconds(wait), web.delete(victim)).await;
        sleep(SETTLE).await;
        let went = !web.truth().running().contains(victim);
        web.expect_target(before - u32::from(went))?;
    }
    // A mark left on a spared instance would make it go in place of this one.
    let mut spared = web.truth().running();
    let last = spared.pop().unwrap_or_else(|| web.originals[7].clone());
    let size = web.truth().target;
    web.delete(&last).await?;
    web.settles_at(size.saturating_sub(1)).await?;
    web.expect_running(&spared)
}
