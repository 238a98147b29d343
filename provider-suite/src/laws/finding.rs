//! Finding groups and instances, and seeing one's own writes.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Node;
use nodelab_mock_cloud::{CallClass, Cloud, Fault, FaultKind};
use nodelab_provider_api::{Bounds, InstanceId};
use tokio::time::sleep;

use crate::{
    group::Group,
    lab::{Lab, SCAN, Step, ensure, minutes, seconds, spec},
    suite::checks,
};

checks! {
    "discovery" {
        "exact" => exact, "Finds its own groups with their bounds and sizes, and not another cluster's";
        "every-page" => every_page, "Finds more groups and instances than fit on a page";
        "outage" => outage, "An outage is an error, never an empty list";
        "broken-group" => broken_group, "A group that cannot be read leaves the others usable, and does not vanish";
        "deleted-group" => deleted_group, "A deleted group leaves the list and takes no write";
    }
    "identity" {
        "any-case" => any_case, "Every instance resolves to its group, however its id is cased";
        "foreign-ids" => foreign_ids, "A foreign, malformed or empty id has no group, and that is no error";
        "no-provider-id" => no_provider_id, "A Node without a providerID can be matched to its instance and no other";
    }
    "read-your-writes" {
        "at-once" => at_once, "Each write shows without a refresh";
        "lagging-reads" => lagging_reads, "Each write shows through refreshes that are 30 s behind";
        "flapping-reads" => flapping_reads, "Each write shows when only some reads are behind";
    }
}

async fn expect_found(lab: &Lab<'_>, expected: &[&Group<'_>]) -> Step {
    let discovery = lab.discover().await?;
    let found: BTreeSet<_> = discovery.groups.iter().map(|group| group.id()).collect();
    ensure!(
        found.len() == discovery.groups.len(),
        "a group is listed twice"
    );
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

async fn exact<'a>(lab: &'a Lab<'a>) -> Step {
    let mut theirs = spec("theirs", 1);
    theirs.foreign = true;
    let [web, empty, theirs] = lab
        .start([spec("web", 2).bounds(1, 7), spec("empty", 0), theirs])
        .await?;
    expect_found(lab, &[&web, &empty]).await?;
    for group in [&web, &empty] {
        let bounds = group
            .call("bounds", async |group| Ok(group.bounds()))
            .await?;
        let expected = Bounds {
            min: group.spec.min,
            max: group.spec.max,
        };
        ensure!(
            bounds == expected,
            "{} has the bounds {expected}, not {bounds}",
            group.name
        );
        group.expect_true_view().await?;
    }
    let owner = lab.owner(&theirs.originals[0]).await?;
    ensure!(
        owner.is_none(),
        "an instance of another cluster resolves to {owner:?}"
    );
    ensure!(
        theirs.increase(1).await.is_err(),
        "a group of another cluster took an increase"
    );
    Ok(())
}

async fn every_page<'a>(lab: &'a Lab<'a>) -> Step {
    // A page holds up to 500 groups on these two, and up to 100 elsewhere.
    let count = if matches!(lab.cloud(), Some(Cloud::Gce | Cloud::ClusterApi)) {
        501
    } else {
        101
    };
    let empty = (0..count).map(|number| spec(&format!("g{number:03}"), 0));
    let groups = lab
        .create_many(empty.chain([spec("large", 105).bounds(0, 200)]).collect())
        .await?;
    lab.restart().await?;
    expect_found(lab, &Vec::from_iter(&groups)).await?;
    groups[count].expect_true_view().await
}

async fn outage<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.create([spec("web", 2)]).await?;
    let reads_fail = Fault::new(FaultKind::ApiError).call(CallClass::Read);
    let outage = lab.inject(reads_fail.clone())?;
    if let Ok(found) = lab.discover().await {
        ensure!(
            false,
            "with every read failing, discovery gave a list of {} groups",
            found.groups.len()
        );
    }
    lab.lift(&outage)?;
    lab.settle().await?;
    expect_found(lab, &[&web]).await?;

    // A provider that watches may have no read to make.
    let outage = lab.offer(reads_fail)?;
    lab.scan().await;
    if let Ok(found) = lab.discover().await {
        ensure!(
            found.groups.len() + found.broken.len() > 0,
            "an outage emptied the list of groups"
        );
    }
    lab.lift(&outage)?;
    web.settles_at(2).await
}

async fn broken_group<'a>(lab: &'a Lab<'a>) -> Step {
    // Cluster API reads no group by itself, so there the group is one that makes no sense.
    let is_malformed = lab.cloud() == Some(Cloud::ClusterApi);
    let mut bad = spec("bad", 1);
    if is_malformed {
        bad = bad.tag(
            "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size",
            "many",
        );
    }
    let [bad, good] = lab.start([bad, spec("good", 1)]).await?;
    if !is_malformed {
        // AWS reads a group by itself only to learn why it is short.
        lab.offer(bad.fault(FaultKind::Stockout))?;
        let _ = bad.increase(1).await;
        lab.inject(bad.fault(FaultKind::ApiError).call(CallClass::Read))?;
    }
    lab.settle().await?;
    let found = lab.discover().await?;
    let is_reported = found.broken.iter().any(|broken| broken.id == bad.id);
    let is_usable = found.groups.iter().any(|group| group.id() == bad.id);
    ensure!(
        is_reported || is_usable,
        "the group that cannot be read is neither listed nor reported as broken"
    );
    ensure!(
        found.broken.iter().all(|broken| broken.id == bad.id),
        "other groups are called broken: {:?}",
        found.broken
    );
    good.increase(1).await?;
    good.settles_at(2).await?;
    bad.expect_running(&bad.originals)
}

async fn deleted_group<'a>(lab: &'a Lab<'a>) -> Step {
    let [doomed, web] = lab.start([spec("doomed", 1), spec("web", 1)]).await?;
    lab.inject(doomed.fault(FaultKind::GroupDeleted))?;
    sleep(SCAN).await;
    ensure!(
        doomed.increase(1).await.is_err(),
        "a deleted group took an increase"
    );
    lab.settle().await?;
    expect_found(lab, &[&web]).await
}

async fn any_case<'a>(lab: &'a Lab<'a>) -> Step {
    let groups = lab.start([spec("web", 2), spec("web-2", 1)]).await?;
    groups[1].increase(1).await?;
    for group in &groups {
        group.settles_at(2).await?;
        for node in group.nodes().await? {
            let owner = lab.owner_of_node(&node).await?;
            ensure!(
                owner.as_ref() == Some(&group.id),
                "a Node of {} resolves to {owner:?}",
                group.name
            );
        }
        for id in group.truth().running() {
            for spelling in [id.as_str().to_uppercase(), id.as_str().to_lowercase()] {
                let owner = lab.owner(&spelling.as_str().into()).await?;
                ensure!(
                    owner.as_ref() == Some(&group.id),
                    "{spelling} resolves to {owner:?}, not {}",
                    group.name
                );
            }
        }
    }
    Ok(())
}

async fn foreign_ids<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 1)]).await?;
    let own = web.originals[0].as_str();
    let (scheme, rest) = own.split_once(':').unwrap_or_default();
    let lookalikes = [
        format!("{own}0"),
        format!("other{scheme}:{rest}"),
        format!("{scheme}://"),
    ];
    let strangers = ["", " ", "/", "kind://docker/kind/kind-worker", "ünï://çødé"];
    for id in lookalikes.iter().map(String::as_str).chain(strangers) {
        let owner = lab.owner(&id.into()).await?;
        ensure!(owner.is_none(), "{id:?} resolves to {owner:?}");
    }
    let owner = lab.owner_of_node(&Node::default()).await?;
    ensure!(
        owner.is_none(),
        "a Node with no providerID resolves to {owner:?}"
    );
    Ok(())
}

async fn no_provider_id<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 1)]).await?;
    lab.inject(Fault::new(FaultKind::MissingProviderId))?;
    web.increase(2).await?;
    web.settles_at(3).await?;
    let (instances, truth) = (web.instances().await?, web.truth());
    for node in web.nodes().await? {
        let name = node.metadata.name.clone().unwrap_or_default();
        let real = truth
            .instances
            .iter()
            .find(|i| i.node_name == name)
            .map(|i| &i.id);
        let matched: Vec<_> = instances
            .iter()
            .filter(|i| i.may_be(&node))
            .map(|i| i.id.as_ref())
            .collect();
        ensure!(
            matched == [real],
            "the Node {name} is {real:?}, and is matched to {matched:?}"
        );
    }
    Ok(())
}

async fn at_once<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 3)]).await?;
    writes_show(&web, 0).await
}

async fn lagging_reads<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 3)]).await?;
    lab.inject(Fault::new(FaultKind::StaleRead).delay(seconds(30)))?;
    writes_show(&web, 2).await
}

async fn flapping_reads<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 3)]).await?;
    lab.inject(
        Fault::new(FaultKind::StaleRead)
            .delay(minutes(1))
            .probability(0.5),
    )?;
    writes_show(&web, 6).await
}

async fn writes_show(web: &Group<'_>, refreshes: u32) -> Step {
    let shows = async |target: u32, deleted: Option<&InstanceId>| {
        for look in 0..=refreshes {
            if look > 0 {
                sleep(seconds(3)).await;
                web.lab.refresh().await?;
            }
            web.expect_shown(target).await?;
            let running = web.listed_as_running().await?;
            ensure!(
                deleted.is_none_or(|id| !running.contains(id)),
                "a deleted instance is listed as running"
            );
        }
        Step::Ok(())
    };
    web.increase(2).await?;
    shows(5, None).await?;
    web.increase(2).await?;
    shows(7, None).await?;
    let victim = &web.originals[1];
    web.delete(victim).await?;
    shows(6, Some(victim)).await?;
    web.increase(2).await?;
    shows(8, Some(victim)).await?;
    web.settles_at(8).await
}
