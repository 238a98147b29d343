//! Finding groups and instances, and seeing one's own writes.

use nodelab_mock_cloud::{CallClass, Cloud, Fault, FaultKind};
use tokio::time::sleep;

use crate::{
    group::Group,
    lab::{Lab, SCAN, Step, ensure, minutes, seconds, spec},
    shared::finding::{any_case, at_once, exact, expect_listed, foreign_ids, writes_show},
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
    expect_listed(&lab.discover().await?, expected)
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

async fn no_provider_id<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 1)]).await?;
    lab.inject(Fault::new(FaultKind::MissingProviderId))?;
    web.increase(2).await?;
    web.settles_at(3).await?;
    let instances = web.instances().await?;
    let truth = web.truth();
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
