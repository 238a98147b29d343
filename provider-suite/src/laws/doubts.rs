//! Writes that rest on a false or stale read, or on another cluster's group.

use std::time::Duration;

use nodelab_mock_cloud::{Cloud, Fault, FaultKind, GroupSpec, Hidden, MockCloud};
use nodelab_provider_api::{Condition, ErrorKind};
use tokio::time::{Instant, sleep};

use crate::{
    catalogue::CatalogueUnderTest,
    lab::{Lab, SCAN, Step, Stop, ensure, seconds, spec},
    suite::checks,
};

checks! {
    "discovery" {
        "several-clusters" => several_clusters, "A selection that takes in another cluster's group is refused, with both names";
    }
    "growth-never-shrinks" {
        "false-size" => false_size, "An increase does not build on a size of 0 for nine machines";
        "hidden-resize" => hidden_resize, "A larger increase by someone else, hidden by lagging reads, costs no old machine";
    }
    "exact-delete" {
        "while-rebalancing" => while_rebalancing, "Deleting the instance that the cloud is moving makes it end no other";
        "condition" => condition, "A condition that stops holding while the write waits keeps the instance";
        "came-up" => came_up, "A failed launch that has come up since the caller saw it is not deleted";
    }
    "safe-decrease" {
        "false-list" => false_list, "Machines that a read fails to list are not cancelled as empty places";
        "hidden-launch" => hidden_launch, "Launches that lagging reads hide cost no old machine";
    }
    "catalogue-terminate" {
        "condition" => catalogue_condition, "A condition that stops holding while the write waits keeps the machine";
    }
}

/// A group of another cluster that the selection of ours matches, as each cloud lets that happen.
fn lookalike(cloud: Cloud, ours: &mut GroupSpec) -> GroupSpec {
    let mut theirs = spec("theirs", 1);
    let tag = |spec: &mut GroupSpec, key: &str, value: &str| {
        spec.tags.insert(key.into(), value.into());
    };
    theirs.foreign = cloud != Cloud::ClusterApi;
    match cloud {
        Cloud::Aws => {
            let key = format!("k8s.io/cluster-autoscaler/{}", MockCloud::CLUSTER);
            tag(&mut theirs, &key, "owned");
        }
        Cloud::Azure => {
            tag(ours, "kubernetes.io_cluster_nodelab", "owned");
            tag(&mut theirs, "kubernetes.io_cluster_other", "owned");
            tag(&mut theirs, "cluster-autoscaler-name", MockCloud::CLUSTER);
        }
        Cloud::Gce => {
            tag(ours, "cluster-uid", "first");
            tag(&mut theirs, "cluster-uid", "other");
            tag(&mut theirs, "cluster-name", MockCloud::CLUSTER);
        }
        _ => theirs.clusterapi.namespace = Some("other".into()),
    }
    theirs
}

async fn several_clusters<'a>(lab: &'a Lab<'a>) -> Step {
    let unknown = || Stop::Skip("how a group names its cluster is the cloud's own".into());
    let mut ours = spec("web", 1);
    let theirs = lookalike(lab.cloud().ok_or_else(unknown)?, &mut ours);
    lab.create([ours, theirs]).await?;
    let found = async {
        lab.connect().await?;
        lab.discover().await
    };
    match found.await {
        // A provider that can tell its own cluster from the selection may leave the other out.
        Ok(found) => ensure!(found.groups.len() == 1, "discovery found both groups"),
        Err(refusal) => {
            let kind = refusal.error.kind();
            let why = refusal.error.message();
            ensure!(
                kind == ErrorKind::Configuration
                    && why.contains(MockCloud::CLUSTER)
                    && why.contains("other"),
                "the refusal should name both clusters, and is: {refusal}"
            );
        }
    }
    Ok(())
}

async fn false_size<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 9).bounds(0, 20)]).await?;
    let lie = || Fault::new(FaultKind::FalseRead).lasting(seconds(20));
    lab.inject(lie())?;
    web.insist_on_increase(1).await?;
    web.settles_at(10).await?;
    // A provider that has just started has no earlier read to go by.
    lab.inject(lie())?;
    lab.restart().await?;
    web.insist_on_increase(1).await?;
    web.settles_at(11).await
}

async fn hidden_resize<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 3)]).await?;
    lab.offer(Fault::new(FaultKind::StaleRead))?;
    lab.inject(Fault::new(FaultKind::ExternalResize).by(3))?;
    sleep(SCAN).await;
    // The audit would blame the provider for a newcomer that the cloud ends.
    lab.named.borrow_mut().extend(web.newcomers());
    let _ = web.increase(1).await;
    lab.settle().await?;
    web.expect_running(&web.originals)
}

async fn while_rebalancing<'a>(lab: &'a Lab<'a>) -> Step {
    let mut spread = spec("web", 6);
    spread.zones = vec!["a".into(), "b".into()];
    let [web] = lab.start([spread]).await?;
    lab.offer(Fault::new(FaultKind::Rebalance))?;
    // The instances take turns at the zones, so this leaves one against three.
    let [oldest, kept @ ..] = [0, 2, 4, 5].map(|index| web.originals[index].clone());
    let thinned = [1, 3].map(|index| web.originals[index].clone());
    web.try_delete(&thinned).await?;
    lab.scan().await;
    let _ = web.delete(&oldest).await;
    lab.settle().await?;
    web.expect_running(&kept)
}

/// Makes the next request wait, and gives a condition that holds only until it has.
fn lapsing(lab: &Lab<'_>) -> Step<Condition> {
    lab.inject(Fault::new(FaultKind::Throttle).count(1))?;
    let lapses_at = Instant::now() + Duration::from_millis(100);
    Ok(Condition::new(move || async move {
        match Instant::now() < lapses_at {
            true => Ok(()),
            false => Err("it has a Node by now".into()),
        }
    }))
}

async fn condition<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 3)]).await?;
    let reply = (lapsing(lab)?.during(web.delete(&web.originals[0]))).await;
    ensure!(
        (reply.as_ref()).is_err_and(|refusal| Condition::was_unmet(&refusal.error)),
        "a delete whose condition had lapsed was not refused for that"
    );
    web.settles_at(3).await
}

async fn catalogue_condition<'a>(lab: &'a Lab<'a>) -> Step {
    let catalogue = CatalogueUnderTest::open(lab).await?;
    let ids = catalogue.buy(&catalogue.request("one", 1)?).await?;
    lab.settle().await?;
    let deletions = lapsing(lab)?.during(catalogue.terminate(&ids)).await?;
    ensure!(
        (deletions.iter()).all(|it| it.outcome.as_ref().is_err_and(Condition::was_unmet)),
        "a termination whose condition had lapsed was not refused for that"
    );
    catalogue.expect_exactly(ids)
}

async fn came_up<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 2)]).await?;
    let stockout = lab.inject(Fault::new(FaultKind::Stockout))?;
    web.leave_unfilled(1).await?;
    let mut failed = web.instances().await?.into_iter();
    let Some(failed) = failed
        .find(|it| it.state.is_undelivered())
        .and_then(|it| it.id)
    else {
        return Err(Stop::Skip("a failed launch leaves no instance here".into()));
    };
    lab.lift(&stockout)?;
    sleep(SCAN * 30).await;
    if web.truth().running().len() < 3 {
        return Err(Stop::Skip("a failed launch is not retried here".into()));
    }
    let _ = web.delete(&failed).await;
    web.settles_at(3).await
}

async fn false_list<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 3)]).await?;
    let lie = Fault::new(FaultKind::FalseRead).hides(Hidden::Instances);
    lab.inject(lie.lasting(seconds(30)))?;
    lab.scan().await;
    ensure!(
        web.decrease(3).await.is_err(),
        "running machines were cancelled"
    );
    web.settles_at(3).await
}

async fn hidden_launch<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 3)]).await?;
    let stockout = lab.inject(Fault::new(FaultKind::Stockout))?;
    web.leave_unfilled(2).await?;
    lab.offer(Fault::new(FaultKind::StaleRead).delay(seconds(80)))?;
    lab.lift(&stockout)?;
    sleep(seconds(70)).await;
    // Where a failed launch has a name, it is ended by that name, and no other machine is at risk.
    let named = web.instances().await?.into_iter().filter_map(|it| it.id);
    (lab.named.borrow_mut()).extend(named.filter(|id| !web.originals.contains(id)));
    let _ = web.decrease(2).await;
    lab.settle().await?;
    web.expect_running(&web.originals)
}
