//! Deleting instances and lowering the target.

use nodelab_mock_cloud::{Cloud, Fault, FaultKind};
use nodelab_provider_api::{ErrorKind, Removed};

use crate::{
    group::expect_refused,
    lab::{Lab, Step, ensure, spec},
    suite::checks,
};

checks! {
    "exact-delete" {
        "named-only" => named_only, "The named instances go, though they are neither the oldest nor the newest";
        "repeat" => repeat, "Naming an instance twice, while it goes and after it has gone, changes nothing";
        "outcome-for-each" => outcome_for_each, "A batch with strangers in it answers for each id, in order";
        "while-growing" => while_growing, "A delete spares instances that are still booting";
        "refused" => refused, "A delete that the cloud refuses leaves nothing that a later one trips over";
    }
    "safe-decrease" {
        "all-delivered" => all_delivered, "With every instance delivered, a decrease is refused";
        "undelivered-only" => undelivered_only, "A decrease cancels failed launches and stops there";
        "unregistered" => unregistered, "An instance that runs without a Node was delivered";
        "racing-launch" => racing_launch, "Launches succeed between the provider's read and its decrease";
    }
}

async fn named_only<'a>(lab: &'a Lab<'a>) -> Step {
    let [web, other] = lab.start([spec("web", 5), spec("other", 1)]).await?;
    let victims = [web.originals[3].clone(), web.originals[1].clone()];
    for deletion in web.try_delete(&victims).await? {
        ensure!(
            deletion.outcome == Ok(Removed::Now),
            "deleting {} gave {:?}",
            deletion.id,
            deletion.outcome
        );
    }
    web.settles_at(3).await?;
    web.expect_gone(&victims)?;
    other.expect_target(1)
}

async fn repeat<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 4)]).await?;
    let victim = &web.originals[1];
    let twice = web
        .try_delete(&[victim.clone(), victim.as_str().to_uppercase().into()])
        .await?;
    let outcomes: Vec<_> = twice.into_iter().map(|deletion| deletion.outcome).collect();
    ensure!(
        outcomes == [Ok(Removed::Now), Ok(Removed::Already)],
        "one instance named twice gave {outcomes:?}"
    );
    for _ in 0..2 {
        let again = web.delete(victim).await?;
        ensure!(
            again == Removed::Already,
            "a repeated delete says that it removed the instance"
        );
        web.settles_at(3).await?;
    }
    Ok(())
}

async fn outcome_for_each<'a>(lab: &'a Lab<'a>) -> Step {
    let [web, other] = lab.start([spec("web", 3), spec("other", 1)]).await?;
    let ids = [
        other.originals[0].clone(),
        web.originals[1].clone(),
        "nowhere://nothing".into(),
        "".into(),
    ];
    let deletions = web.try_delete(&ids).await?;
    ensure!(
        deletions.iter().map(|deletion| &deletion.id).eq(&ids),
        "the outcomes are not those of the ids, in order"
    );
    let outcomes: Vec<_> = deletions
        .into_iter()
        .map(|d| d.outcome.map_err(|error| error.kind()))
        .collect();
    let stranger = Err(ErrorKind::NotFound);
    ensure!(
        outcomes == [stranger, Ok(Removed::Now), stranger, stranger],
        "one member among strangers gave {outcomes:?}"
    );
    ensure!(
        web.try_delete(&[]).await?.is_empty(),
        "an empty batch has outcomes"
    );
    web.settles_at(2).await?;
    other.expect_running(&other.originals)
}

async fn while_growing<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 3)]).await?;
    web.increase(2).await?;
    web.delete(&web.originals[1]).await?;
    web.settles_at(4).await?;
    web.expect_gone(&web.originals[1..2])
}

async fn refused<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 5)]).await?;
    let denied = lab.inject_on_writes(Fault::new(FaultKind::AccessDenied))?;
    for spared in [0, 4] {
        expect_refused(
            "a delete without permission",
            web.delete(&web.originals[spared]).await,
            ErrorKind::PermissionDenied,
        )?;
    }
    lab.lift(&denied)?;
    web.settles_at(5).await?;
    web.delete(&web.originals[2]).await?;
    web.settles_at(4).await?;
    web.expect_gone(&web.originals[2..3])
}

async fn all_delivered<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 3)]).await?;
    expect_refused(
        "a decrease with nothing to cancel",
        web.decrease(1).await,
        ErrorKind::Refused,
    )?;
    web.settles_at(3).await
}

async fn undelivered_only<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 2)]).await?;
    lab.inject(Fault::new(FaultKind::Stockout))?;
    web.leave_unfilled(3).await?;
    ensure!(web.decrease(0).await.is_err(), "a decrease of 0 succeeded");
    for (asked, expected, target) in [(2, 2, 3), (3, 1, 2)] {
        let cancelled = web.decrease(asked).await?;
        ensure!(
            cancelled == expected,
            "a decrease of {asked} cancelled {cancelled}, not {expected}"
        );
        web.expect_shown(target).await?;
    }
    web.settles_at(2).await
}

async fn unregistered<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 2)]).await?;
    lab.inject(Fault::new(FaultKind::NeverRegisters))?;
    web.increase(2).await?;
    lab.settle().await?;
    expect_refused(
        "a decrease with every instance running",
        web.decrease(2).await,
        ErrorKind::Refused,
    )?;
    web.expect_target(4)
}

async fn racing_launch<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 3)]).await?;
    // Where a failed launch leaves an instance, that is what a decrease deletes.
    let cancels_by = if matches!(lab.cloud(), Some(Cloud::Azure | Cloud::Gce)) {
        "delete"
    } else {
        "resize"
    };
    lab.inject(Fault::new(FaultKind::Stockout).until_call(cancels_by))?;
    web.leave_unfilled(2).await?;
    let _ = web.decrease(2).await;
    lab.settle().await?;
    // Even where the race is open, the machines that the provider knew of can be kept out of it.
    web.expect_running(&web.originals)?;
    web.expect_shown(web.truth().target).await
}
