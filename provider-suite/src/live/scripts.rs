//! The live checks. They ask no more of an error than the standard gRPC protocol can say.

use std::collections::BTreeSet;

use futures::future::LocalBoxFuture;
use nodelab_mock_cloud::{CallClass, Fault, FaultKind};
use nodelab_provider_api::{ErrorKind, InstanceState};

use super::session::Session;
use crate::{
    lab::{Step, Stop, ensure},
    template::Part,
};

pub(super) struct Check {
    /// The law, a dot and a name.
    pub(super) id: &'static str,
    pub(super) description: &'static str,
    pub(super) script: for<'a> fn(&'a Session<'a>) -> LocalBoxFuture<'a, Step>,
}

macro_rules! table {
    ($($id:literal => $script:expr, $description:literal;)*) => {
        &[$(Check { id: $id, description: $description, script: |session| Box::pin($script(session)) },)*]
    };
}

pub(super) const CHECKS: &[Check] = table! {
    "discovery.exact" => listed, "Each group is listed once, and this one with its true bounds";
    "identity.foreign-ids" => foreign_ids, "A foreign or empty id has no group, and that is no error";
    "true-template.resources" => template, "The template offers CPU, memory and pods, and no more than the machine has";
    "identity.any-case" => any_case, "An instance resolves to its group, however its id is cased";
    "read-your-writes.at-once" => at_once, "An increase and a delete show at once, and after a refresh";
    "exact-delete.named-only" => named_only, "Of two new instances, the one that is named goes";
    "exact-delete.repeat" => repeat, "A repeated delete changes nothing";
    "safe-decrease.all-delivered" => all_delivered, "With every instance delivered, a decrease is refused";
    "bounds.increase" => above_maximum, "An increase past the maximum is refused";
    "growth-never-shrinks.raised-by-another" => raised_by_another, "An increase builds on a size that someone raised since the last refresh";
    "once-only.lost-increase" => lost_increase, "An increase whose reply is lost happens once";
    "typed-failure.stockout" => |s| launch_fails(s, FaultKind::Stockout, ErrorKind::Stockout), "A stockout shows as one";
    "typed-failure.quota" => |s| launch_fails(s, FaultKind::Quota, ErrorKind::Quota), "A used-up quota shows as one";
};

/// For a check that a faulty provider would fail by ending a machine of the cloud's choosing.
fn needs_nothing_to_lose(session: &Session<'_>) -> Step {
    if session.has_mock() || session.originals.is_empty() {
        return Ok(());
    }
    Err(Stop::Skip(
        "it could cost a machine, so it needs an empty group or a mock".into(),
    ))
}

async fn listed(session: &Session<'_>) -> Step {
    let groups = session.provider.node_groups().await?.groups;
    let ids: BTreeSet<_> = groups.iter().map(|group| group.id()).collect();
    ensure!(ids.len() == groups.len(), "a group is listed twice");
    if let Some(truth) = session.truth().await? {
        let bounds = session.group.bounds();
        ensure!(
            (bounds.min, bounds.max) == (truth.min, truth.max),
            "the bounds are {}..{}, not {bounds}",
            truth.min,
            truth.max
        );
    }
    Ok(())
}

async fn foreign_ids(session: &Session<'_>) -> Step {
    for id in ["", "kind://docker/kind/kind-worker", "no-scheme"] {
        let owner = session.provider.node_group_for_instance(&id.into()).await;
        ensure!(matches!(owner, Ok(None)), "{id:?} gave {owner:?}");
    }
    Ok(())
}

async fn template(session: &Session<'_>) -> Step {
    let node = match session.group.template().await {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            return Err(Stop::Skip("the provider has no templates".into()));
        }
        reply => reply?.node,
    };
    for resource in ["cpu", "memory", "pods"] {
        let (has, offers) = (
            Part::Capacity.amount(&node, resource),
            Part::Allocatable.amount(&node, resource),
        );
        ensure!(
            offers.millis() > 0 && offers <= has,
            "the template offers {offers} {resource} out of {has}"
        );
    }
    if let Some(truth) = session.truth().await? {
        let (cpu, memory) = (
            Part::Capacity.amount(&node, "cpu"),
            Part::Capacity.amount(&node, "memory"),
        );
        ensure!(
            cpu.millis() == i64::from(truth.cpu) * 1000,
            "the machine has {} CPUs, and the template {cpu}",
            truth.cpu
        );
        ensure!(
            memory.units() >> 20 <= truth.memory_mib,
            "the machine has {}Mi, and the template {memory}",
            truth.memory_mib
        );
    }
    Ok(())
}

async fn any_case(session: &Session<'_>) -> Step {
    let ids = match session.originals.first() {
        Some(id) => vec![id.clone()],
        None => session.grow(1).await?,
    };
    let id = ids[0].as_str();
    for spelling in [id.to_owned(), id.to_uppercase(), id.to_lowercase()] {
        let owner = session
            .provider
            .node_group_for_instance(&spelling.as_str().into())
            .await?;
        ensure!(
            owner
                .as_ref()
                .is_some_and(|owner| owner.id() == session.group.id()),
            "{spelling} resolves to {owner:?}"
        );
    }
    Ok(())
}

async fn at_once(session: &Session<'_>) -> Step {
    let shows = async |expected, write| {
        let (before, after) = (
            session.group.target_size().await?,
            session.look().await?.target,
        );
        ensure!(
            before == expected,
            "after {write} to {expected}, the target shows as {before}"
        );
        ensure!(
            after == expected,
            "after {write} to {expected} and a refresh, the target shows as {after}"
        );
        Step::Ok(())
    };
    session.needs_room(1)?;
    session.increase(1).await?;
    shows(session.size + 1, "an increase").await?;
    let new = session.await_newcomers(1).await?;
    session.delete(&new[0]).await??;
    shows(session.size, "a delete").await?;
    session.expect_rest(0, &[]).await
}

async fn named_only(session: &Session<'_>) -> Step {
    let new = session.grow(2).await?;
    session.delete(&new[0]).await??;
    session.expect_rest(1, &new[1..]).await
}

async fn repeat(session: &Session<'_>) -> Step {
    needs_nothing_to_lose(session)?;
    let new = session.grow(2).await?;
    session.delete(&new[0]).await??;
    // The protocol leaves open whether the repeat is an error.
    let _ = session.delete(&new[0]).await?;
    session.expect_rest(1, &new[1..]).await
}

async fn all_delivered(session: &Session<'_>) -> Step {
    needs_nothing_to_lose(session)?;
    let new = session.grow(1).await?;
    ensure!(
        session.group.decrease_target(1).await.is_err(),
        "a decrease with nothing to cancel succeeded"
    );
    session.expect_rest(1, &new).await
}

async fn above_maximum(session: &Session<'_>) -> Step {
    let room = session.group.bounds().max.saturating_sub(session.size);
    if room > 1 && !session.has_mock() {
        return Err(Stop::Skip(
            "it could launch many machines, so it needs a nearly full group or a mock".into(),
        ));
    }
    ensure!(
        session.increase(room.saturating_add(1)).await.is_err(),
        "an increase past the maximum succeeded"
    );
    session.expect_rest(0, &[]).await
}

async fn raised_by_another(session: &Session<'_>) -> Step {
    session.needs_room(3)?;
    session
        .inject(Fault::new(FaultKind::ExternalResize).by(2))
        .await?;
    session.increase(1).await?;
    let new = session.await_newcomers(3).await?;
    session.expect_rest(3, &new).await
}

async fn lost_increase(session: &Session<'_>) -> Step {
    session.needs_room(2)?;
    session
        .inject(
            Fault::new(FaultKind::LostReply)
                .call(CallClass::Resize)
                .count(1),
        )
        .await?;
    let _ = session.increase(1).await;
    let new = session.await_newcomers(1).await?;
    session.expect_rest(1, &new).await
}

async fn launch_fails(session: &Session<'_>, fault: FaultKind, kind: ErrorKind) -> Step {
    session.needs_room(1)?;
    session.inject(Fault::new(fault)).await?;
    // The protocol has no kind for a call that is refused at once, so that counts as surfacing.
    if session.increase(1).await.is_err() {
        return Ok(());
    }
    let failure = session.eventually(async || {
        let failure =
            session
                .look()
                .await?
                .instances
                .into_iter()
                .find_map(|instance| match instance.state {
                    InstanceState::Failed(error) => Some(error),
                    _ => None,
                });
        let failure = failure.or(session.group.increase_failure().await?);
        failure.ok_or_else(|| {
            Stop::Fail("the launch failed, and the provider shows no failure".into())
        })
    });
    let failure = failure.await?;
    ensure!(
        failure.kind() == kind,
        "expected a failure of kind {kind}, and got {failure}"
    );
    Ok(())
}
