//! Finding groups and instances, and seeing one's own writes.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Node;
use nodelab_provider_api::{Discovery, InstanceId};
use tokio::time::sleep;

use super::{Bench, Subject, take_middle};
use crate::{
    group::Group,
    lab::{Step, ensure, seconds, spec},
};

fn listed_once(discovery: &Discovery) -> Step<BTreeSet<&str>> {
    let found: BTreeSet<_> = discovery.groups.iter().map(|group| group.id()).collect();
    ensure!(
        found.len() == discovery.groups.len(),
        "a group is listed twice"
    );
    Ok(found)
}

/// These groups are listed, each once, and no other is.
pub(crate) fn expect_listed(discovery: &Discovery, expected: &[&Group<'_>]) -> Step {
    let found = listed_once(discovery)?;
    let expected: BTreeSet<_> = expected.iter().map(|group| group.id.as_str()).collect();
    let missing: Vec<_> = expected.difference(&found).take(3).collect();
    let extra: Vec<_> = found.difference(&expected).take(3).collect();
    ensure!(
        missing.is_empty(),
        "discovery missed {missing:?}; it reports as broken {:?}",
        discovery.broken
    );
    ensure!(
        extra.is_empty(),
        "discovery found {extra:?}, which it should not"
    );
    Ok(())
}

pub(crate) async fn exact<'a>(bench: impl Bench<'a>) -> Step {
    let mut theirs = spec("theirs", 1);
    theirs.foreign = true;
    let (web, neighbours) = bench
        .set_up(spec("web", 2).bounds(1, 7), vec![spec("empty", 0), theirs])
        .await?;
    let (foreign, own): (Vec<_>, Vec<_>) = neighbours.iter().partition(|it| it.spec.foreign);
    let discovery = web.discover().await?;
    listed_once(&discovery)?;
    if let Some(web) = web.in_lab() {
        expect_listed(&discovery, &[&[web], &own[..]].concat())?;
    }
    expect_described(&web).await?;
    for group in own {
        expect_described(group).await?;
    }
    for theirs in foreign {
        let owner = web.owner(&theirs.originals[0]).await?;
        ensure!(
            owner.is_none(),
            "an instance of another cluster resolves to {owner:?}"
        );
        ensure!(
            theirs.increase(1).await.is_err(),
            "a group of another cluster took an increase"
        );
    }
    Ok(())
}

async fn expect_described<'a>(group: &impl Subject<'a>) -> Step {
    if let Some(expected) = group.true_bounds().await? {
        let bounds = group.bounds().await?;
        ensure!(
            bounds == expected,
            "{} has the bounds {expected}, not {bounds}",
            group.name()
        );
    }
    if let Some(group) = group.in_lab() {
        group.expect_true_view().await?;
    }
    Ok(())
}

pub(crate) async fn any_case<'a>(bench: impl Bench<'a>) -> Step {
    let (web, neighbours) = bench.set_up(spec("web", 2), vec![spec("web-2", 1)]).await?;
    for group in &neighbours {
        group.increase(1).await?;
    }
    expect_members_resolve(&web).await?;
    for group in &neighbours {
        expect_members_resolve(group).await?;
    }
    Ok(())
}

async fn expect_members_resolve<'a>(group: &impl Subject<'a>) -> Step {
    let name = group.name();
    if let Some(group) = group.in_lab() {
        group.settles_at(2).await?;
        for node in group.nodes().await? {
            let owner = group.lab.owner_of_node(&node).await?;
            ensure!(
                owner.as_ref() == Some(&group.id),
                "a Node of {name} resolves to {owner:?}"
            );
        }
    }
    for id in group.members().await? {
        let id = id.as_str();
        for spelling in [id.to_owned(), id.to_uppercase(), id.to_lowercase()] {
            let owner = group.owner(&spelling.as_str().into()).await?;
            ensure!(
                owner.as_deref() == Some(group.id()),
                "{spelling} resolves to {owner:?}, not {name}"
            );
        }
    }
    Ok(())
}

pub(crate) async fn foreign_ids<'a>(bench: impl Bench<'a>) -> Step {
    let (web, _) = bench.set_up(spec("web", 1), Vec::new()).await?;
    let expect_no_owner = async |id: &str| {
        let owner = web.owner(&id.into()).await?;
        ensure!(owner.is_none(), "{id:?} resolves to {owner:?}");
        Step::Ok(())
    };
    for id in ["", "kind://docker/kind/kind-worker", "no-scheme"] {
        expect_no_owner(id).await?;
    }
    let Some(web) = web.in_lab() else {
        return Ok(());
    };
    let own = web.originals[0].as_str();
    let (scheme, rest) = own.split_once(':').unwrap_or_default();
    let lookalikes = [
        format!("{own}0"),
        format!("other{scheme}:{rest}"),
        format!("{scheme}://"),
    ];
    for id in lookalikes
        .iter()
        .map(String::as_str)
        .chain([" ", "/", "ünï://çødé"])
    {
        expect_no_owner(id).await?;
    }
    let owner = web.lab.owner_of_node(&Node::default()).await?;
    ensure!(
        owner.is_none(),
        "a Node with no providerID resolves to {owner:?}"
    );
    Ok(())
}

pub(crate) async fn at_once<'a>(bench: impl Bench<'a>) -> Step {
    let (web, _) = bench.set_up(spec("web", 3), Vec::new()).await?;
    writes_show(&web, 0).await
}

/// Grows the group and deletes from it. In the lab, each write must go on showing through this many
/// refreshes.
pub(crate) async fn writes_show<'a>(web: &impl Subject<'a>, refreshes: u32) -> Step {
    let shows = async |target: u32, deleted: Option<&InstanceId>| {
        web.expect_shown(target).await?;
        let Some(web) = web.in_lab() else {
            return Ok(());
        };
        for look in 0..=refreshes {
            if look > 0 {
                sleep(seconds(3)).await;
                web.lab.refresh().await?;
                web.expect_shown(target).await?;
            }
            let running = web.listed_as_running().await?;
            ensure!(
                deleted.is_none_or(|id| !running.contains(id)),
                "a deleted instance is listed as running"
            );
        }
        Step::Ok(())
    };
    let before_the_delete: &[u32] = web.lab_or_live(&[2, 2], &[1]);
    let after_the_delete: &[u32] = web.lab_or_live(&[2], &[]);
    let added = before_the_delete.iter().sum();
    web.needs_room(added)?;
    let mut target = web.size();
    for count in before_the_delete {
        web.increase(*count).await?;
        target += count;
        shows(target, None).await?;
    }
    let mut spares = web.spares_after(added).await?;
    let victim = take_middle(&mut spares);
    web.delete(&victim).await??;
    target -= 1;
    shows(target, Some(&victim)).await?;
    for count in after_the_delete {
        web.increase(*count).await?;
        target += count;
        shows(target, Some(&victim)).await?;
    }
    web.rests_at(target, &spares).await
}
