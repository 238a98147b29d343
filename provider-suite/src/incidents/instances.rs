//! Nodes and instances fail to match up, or a state is misread.

use nodelab_mock_cloud::{Cloud, Fault, FaultKind};
use nodelab_provider_api::{ErrorKind, InstanceId, InstanceState};
use tokio::time::sleep;

use crate::{
    group::expect_refused,
    lab::{Lab, Step, Stop, ensure, minutes, spec},
    suite::checks,
};

checks! { incidents
    "identity" {
        "resource-group-case-differs" => case_differs, "Nodes spell their providerID in another case than the API does (kubernetes/autoscaler#1711)";
        "foreign-provider-id-is-ignored" => foreign_node, "A Node joins whose providerID has an unknown scheme (kubernetes/autoscaler#8045)";
    }
    "true-state" {
        "running-vm-with-failed-update" => failed_update, "An update of a machine fails, and it goes on running (kubernetes/autoscaler#5767)";
        "deallocated-vms-do-not-block-growth" => deallocated, "Nine of ten machines are powered off (Azure/AKS#5211)";
        "warm-pool-is-not-capacity" => warm_pool, "Two stopped instances wait in a warm pool (kubernetes/kops#11216)";
    }
    "exact-delete" {
        "broken-bootstrap-spares-healthy-nodes" => broken_bootstrap, "New instances never register, time after time (kubernetes/autoscaler#6795)";
        "uncorrectable-group-does-not-block-others" => uncorrectable_group, "One group has a Machine that never yields a Node (kubernetes/autoscaler#7928)";
    }
    "bounds" {
        "unregistered-instance-at-minimum" => unregistered_at_minimum, "A group at its minimum has an instance that never registers (kubernetes/autoscaler#803)";
    }
}

async fn case_differs<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 0)]).await?;
    lab.inject(Fault::new(FaultKind::MangledProviderId))?;
    web.increase(3).await?;
    sleep(minutes(15)).await;
    web.settles_at(3).await?;
    let unregistered = web.unregistered().await?;
    ensure!(
        unregistered.is_empty(),
        "{unregistered:?} seem to have no Node"
    );
    let nodes = web.nodes().await?;
    for node in &nodes {
        ensure!(
            lab.owner_of_node(node).await?.as_ref() == Some(&web.id),
            "a Node does not resolve to its group"
        );
    }
    let victim =
        InstanceId::of_node(&nodes[1]).ok_or_else(|| Stop::harness("a Node has no providerID"))?;
    web.delete(&victim).await?;
    web.settles_at(2).await?;
    web.expect_gone(&[victim])
}

async fn foreign_node<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 2)]).await?;
    lab.inject(Fault::new(FaultKind::ForeignNode))?;
    lab.settle().await?;
    let own = web.nodes().await?;
    let mut strangers = lab.nodes().await?;
    strangers.retain(|node| !own.contains(node));
    let stranger = strangers
        .pop()
        .ok_or_else(|| Stop::harness("no foreign Node joined"))?;
    let owner = lab.owner_of_node(&stranger).await?;
    ensure!(owner.is_none(), "the foreign Node resolves to {owner:?}");
    web.increase(1).await?;
    web.settles_at(3).await?;
    ensure!(
        lab.nodes().await?.contains(&stranger),
        "the foreign Node was changed or removed"
    );
    Ok(())
}

async fn failed_update<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 3)]).await?;
    lab.inject(Fault::new(FaultKind::FailedUpdate))?;
    web.settles_at(3).await?;
    expect_refused(
        "a decrease with every machine running",
        web.decrease(1).await,
        ErrorKind::Refused,
    )?;
    web.settles_at(3).await
}

async fn deallocated<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 10).bounds(0, 20)]).await?;
    lab.inject(Fault::new(FaultKind::Stop).count(9))?;
    lab.scan().await;
    web.expect_true_view().await?;
    web.increase(2).await?;
    lab.settle().await?;
    let nodes = web.nodes().await?.len();
    ensure!(
        nodes >= 3,
        "one machine ran and two were asked for, and {nodes} run with a Node"
    );
    web.expect_true_view().await
}

async fn warm_pool<'a>(lab: &'a Lab<'a>) -> Step {
    lab.only_on(Cloud::Aws, "warm pools")?;
    let mut web = spec("web", 2);
    web.warm_pool = 2;
    let [web] = lab.start([web]).await?;
    web.settles_at(2).await?;
    let instances = web.instances().await?;
    let mut states = instances.iter().map(|instance| &instance.state);
    ensure!(
        states.all(|state| matches!(state, InstanceState::Running | InstanceState::Standby)),
        "the warm pool shows as {instances:?}"
    );
    expect_refused(
        "a decrease with a warm pool",
        web.decrease(1).await,
        ErrorKind::Refused,
    )?;
    web.increase(1).await?;
    web.settles_at(3).await
}

async fn broken_bootstrap<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 4)]).await?;
    lab.inject(Fault::new(FaultKind::NeverRegisters))?;
    for _ in 0..3 {
        web.increase(3).await?;
        sleep(minutes(15)).await;
        lab.refresh().await?;
        let lost = web.unregistered().await?;
        ensure!(
            lost.len() == 3,
            "3 instances never registered, and the provider's list shows {}",
            lost.len()
        );
        web.try_delete(&lost).await?;
        web.settles_at(4).await?;
        web.expect_running(&web.originals)?;
    }
    Ok(())
}

async fn uncorrectable_group<'a>(lab: &'a Lab<'a>) -> Step {
    let [a, b] = lab.start([spec("a", 1), spec("b", 1)]).await?;
    lab.inject(a.fault(FaultKind::NeverRegisters))?;
    a.increase(1).await?;
    sleep(minutes(15)).await;
    lab.refresh().await?;
    // The autoscaler in the report tried to correct the size first, and stopped when that failed.
    let _ = a.decrease(1).await;
    b.increase(1).await?;
    b.settles_at(2).await?;
    a.expect_running(&a.originals)
}

async fn unregistered_at_minimum<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 3).bounds(3, 5)]).await?;
    lab.inject(Fault::new(FaultKind::NeverRegisters).count(1))?;
    web.increase(1).await?;
    lab.settle().await?;
    web.delete(&web.originals[0]).await?;
    sleep(minutes(15)).await;
    lab.refresh().await?;
    let lost = web.unregistered().await?;
    ensure!(
        lost.len() == 1,
        "one instance never registered, and the provider's list shows {}",
        lost.len()
    );
    web.replace(&lost[0]).await?;
    web.settles_at(3).await?;
    web.expect_running(&web.originals[1..])
}
