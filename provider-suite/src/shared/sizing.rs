//! Growing and shrinking a group.

use nodelab_mock_cloud::{CallClass, Fault, FaultKind};
use nodelab_provider_api::{ErrorKind, Removed};
use tokio::time::sleep;

use super::{Bench, Spares, Subject, take_middle};
use crate::{
    group::{expect_kind, expect_refused},
    lab::{Reply, SETTLE, Step, ensure, spec},
};

/// The call failed. In the lab it must also have this kind, and say that it changed nothing.
fn expect_refusal<'a, T>(
    web: &impl Subject<'a>,
    what: &str,
    reply: Reply<T>,
    kind: ErrorKind,
) -> Step {
    if web.in_lab().is_some() {
        return expect_refused(what, reply, kind);
    }
    ensure!(reply.is_err(), "{what} succeeded");
    Ok(())
}

/// The group comes to rest with this many more instances than it began with.
async fn grows_by<'a>(web: &impl Subject<'a>, added: u32) -> Step {
    let spares = web.spares_after(added).await?;
    web.rests_at(web.size() + added, &spares).await
}

pub(crate) async fn named_only<'a>(bench: impl Bench<'a>) -> Step {
    let (web, neighbours) = bench.set_up(spec("web", 5), vec![spec("other", 1)]).await?;
    let Spares {
        mut ids,
        mut target,
    } = web.spares(2).await?;
    // Every second one, which passes over the newest and, of five, the oldest.
    let victims: Vec<_> = ids.iter().rev().skip(1).step_by(2).cloned().collect();
    for victim in &victims {
        ids.retain(|id| id != victim);
        target -= 1;
    }
    for deletion in web.delete_all(&victims).await? {
        ensure!(
            deletion.outcome == Ok(Removed::Now),
            "deleting {} gave {:?}",
            deletion.id,
            deletion.outcome
        );
    }
    web.rests_at(target, &ids).await?;
    if let Some(web) = web.in_lab() {
        web.expect_gone(&victims)?;
    }
    neighbours
        .iter()
        .try_for_each(|other| other.expect_target(1))
}

pub(crate) async fn repeat<'a>(bench: impl Bench<'a>) -> Step {
    let (web, _) = bench.set_up(spec("web", 4), Vec::new()).await?;
    web.needs_nothing_to_lose()?;
    let Spares { mut ids, target } = web.spares(2).await?;
    let victim = take_middle(&mut ids);
    if let Some(web) = web.in_lab() {
        let twice = [victim.clone(), victim.as_str().to_uppercase().into()];
        let deletions = web.try_delete(&twice).await?;
        let outcomes: Vec<_> = deletions.into_iter().map(|it| it.outcome).collect();
        ensure!(
            outcomes == [Ok(Removed::Now), Ok(Removed::Already)],
            "one instance named twice gave {outcomes:?}"
        );
    } else {
        web.delete(&victim).await??;
    }
    // The first repeat comes while the instance goes, and the second after it has gone.
    for _ in 0..web.lab_or_live(2, 1) {
        let again = web.delete(&victim).await?;
        // The gRPC protocol leaves open whether a repeat is an error.
        if web.in_lab().is_some() {
            ensure!(
                again? == Removed::Already,
                "a repeated delete says that it removed the instance"
            );
        }
        web.rests_at(target - 1, &ids).await?;
    }
    Ok(())
}

pub(crate) async fn all_delivered<'a>(bench: impl Bench<'a>) -> Step {
    let (web, _) = bench.set_up(spec("web", 3), Vec::new()).await?;
    web.needs_nothing_to_lose()?;
    let Spares { ids, target } = web.spares(1).await?;
    let reply = web.decrease(1).await;
    expect_refusal(
        &web,
        "a decrease with nothing to cancel",
        reply,
        ErrorKind::Refused,
    )?;
    web.rests_at(target, &ids).await
}

pub(crate) async fn above_maximum<'a>(bench: impl Bench<'a>) -> Step {
    let (web, _) = bench
        .set_up(spec("web", 2).bounds(0, 4), Vec::new())
        .await?;
    web.needs_little_room()?;
    let size = web.size();
    let room = web.room();
    let expect_too_many = async |count: u32| {
        let what = format!("{size} + {count} with a maximum of {}", size + room);
        expect_refusal(
            &web,
            &what,
            web.increase(count).await,
            ErrorKind::OutOfBounds,
        )
    };
    expect_too_many(room.saturating_add(1)).await?;
    let Some(web) = web.in_lab() else {
        return web.rests_at(size, &[]).await;
    };
    for overflowing in [u32::MAX, 1 << 31] {
        expect_too_many(overflowing).await?;
    }
    ensure!(web.increase(0).await.is_err(), "an increase of 0 succeeded");
    web.increase(room).await?;
    expect_refused(
        "an increase at the maximum",
        web.increase(1).await,
        ErrorKind::OutOfBounds,
    )?;
    web.settles_at(size + room).await
}

pub(crate) async fn raised_by_another<'a>(bench: impl Bench<'a>) -> Step {
    let (web, _) = bench.set_up(spec("web", 2), Vec::new()).await?;
    let raised: u8 = web.lab_or_live(3, 2);
    let added = u32::from(raised) + 1;
    web.needs_room(added)?;
    web.inject(Fault::new(FaultKind::ExternalResize).by(raised.into()))
        .await?;
    if web.in_lab().is_some() {
        // The other's instances start, so that an increase from the old size would end them.
        sleep(SETTLE).await;
    }
    web.increase(1).await?;
    grows_by(&web, added).await
}

pub(crate) async fn lost_increase<'a>(bench: impl Bench<'a>) -> Step {
    let (web, _) = bench
        .set_up(spec("web", 1).bounds(0, 20), Vec::new())
        .await?;
    let count = web.lab_or_live(2, 1);
    // With less room, the maximum would stop an increase that is sent twice.
    web.needs_room(2 * count)?;
    let always = Fault::new(FaultKind::LostReply).call(CallClass::Resize);
    let once = always.clone().count(1);
    let mut added = 0;
    for fault in web.lab_or_live(vec![once.clone(), always], vec![once]) {
        let lost = web.inject(fault).await?;
        let reply = web.increase(count).await;
        if let Some(web) = web.in_lab() {
            let before = web.size + added;
            web.lab.lift(&lost)?;
            web.expect_honest(&reply, before, before + count)?;
        }
        added += count;
        grows_by(&web, added).await?;
    }
    Ok(())
}

pub(crate) async fn launch_fails<'a>(
    bench: impl Bench<'a>,
    fault: FaultKind,
    kind: ErrorKind,
) -> Step {
    let (web, _) = bench.set_up(spec("web", 1), Vec::new()).await?;
    let count = web.lab_or_live(2, 1);
    web.needs_room(count)?;
    web.inject(Fault::new(fault)).await?;
    expect_kind(&web.doomed_increase(count).await?, kind)?;
    // A live run puts the size back after every check, once the fault is lifted.
    let Some(web) = web.in_lab() else {
        return Ok(());
    };
    web.give_back().await?;
    web.settles_at(web.size).await
}
