//! The laws of launching machines without groups.

use std::collections::BTreeMap;

use nodelab_mock_cloud::{CallClass, Fault, FaultKind};
use nodelab_provider_api::{
    Applied, CapacityType, ErrorKind, InstanceId, InstanceState, Launch, LaunchRequest, Removed,
};
use tokio::time::{sleep, timeout};

use crate::{
    catalogue::{CatalogueUnderTest, POOL, ids},
    lab::{Lab, SCAN, SETTLE, Step, Stop, ensure, minutes, seconds},
    suite::checks,
    template::differences_from_offering,
};

checks! {
    "catalogue-offerings" {
        "prices" => prices, "Exactly what can be launched is offered, at its price, cheapest first";
        "allocatable" => allocatable, "Each type's labels and allocatable are those of the Node that it becomes";
    }
    "catalogue-once-only" {
        "repeat" => repeat, "A repeated request names the same machines, from a new provider too";
        "lost-reply" => lost_reply, "A launch whose reply is lost while reads lag happens once";
        "dropped" => dropped, "A launch whose caller gives up waiting happens once";
    }
    "catalogue-shortfall" {
        "partial" => partial, "A quota that allows part of a launch gives those machines and a typed failure";
        "next-choice" => next_choice, "A Spot stockout of the best choice gives the next";
        "stockout" => |lab| nothing_delivered(lab, FaultKind::Stockout, ErrorKind::Stockout), "A stockout is told as one, for its offering";
        "addresses" => |lab| nothing_delivered(lab, FaultKind::IpExhaustion, ErrorKind::AddressesExhausted), "A full subnet is told as one";
        "configuration" => |lab| nothing_delivered(lab, FaultKind::BadTemplate, ErrorKind::Configuration), "A missing image is told as a fault of the configuration";
    }
    "catalogue-terminate" {
        "named-only" => named_only, "The named machines go and no others, and a repeat changes nothing";
        "strangers" => strangers, "Another cluster's machine and a group's instance are left alone, and the rest of the batch goes";
    }
    "catalogue-list" {
        "own-only" => own_only, "A new provider lists this cluster's machines in every pool, and no others";
        "read-your-writes" => read_your_writes, "Launches and terminations show at once while reads lag";
        "lost-machines" => lost_machines, "A preempted machine goes from the list, and a stopped one is not running";
        "outage" => outage, "An outage is an error, never an empty list";
    }
}

async fn prices<'a>(lab: &'a Lab<'a>) -> Step {
    let catalogue = CatalogueUnderTest::open(lab).await?;
    let mut real = BTreeMap::from_iter(lab.testbed()?.offerings());
    for offering in catalogue.offerings.iter() {
        let id = &offering.id;
        let price = offering.hourly_price;
        let real = (real.remove(id))
            .ok_or_else(|| Stop::Fail(format!("{id} is offered twice, or cannot be launched")))?;
        ensure!(
            (price - real).abs() < 1e-6,
            "{id} is offered at {price}, and costs {real}"
        );
    }
    ensure!(real.is_empty(), "these are not offered: {:?}", real.keys());
    ensure!(
        catalogue.offerings.is_sorted_by_key(|it| it.hourly_price),
        "the cheapest are not first"
    );
    Ok(())
}

async fn allocatable<'a>(lab: &'a Lab<'a>) -> Step {
    let catalogue = CatalogueUnderTest::open(lab).await?;
    let by_type: BTreeMap<_, _> = catalogue
        .offerings
        .iter()
        .map(|it| (&it.id.machine_type, it))
        .collect();
    ensure!(!by_type.is_empty(), "nothing is offered");
    let mut bought = Vec::new();
    for (index, offering) in by_type.into_values().enumerate() {
        let request = LaunchRequest::new(format!("type-{index}"), POOL, [offering.id.clone()]);
        bought.push((offering, catalogue.buy(&request).await?.remove(0)));
    }
    sleep(SETTLE).await;
    let nodes = lab.nodes().await?;
    for (offering, id) in bought {
        let node = nodes.iter().find(|node| {
            let own = node
                .spec
                .as_ref()
                .and_then(|spec| spec.provider_id.as_deref());
            own.is_some_and(|own| InstanceId::from(own) == id)
        });
        let node = node.ok_or_else(|| Stop::Fail(format!("no Node has the providerID {id}")))?;
        let differences = differences_from_offering(&offering.template.node, node);
        ensure!(
            differences.is_empty(),
            "{} is not its Node: {}",
            offering.id,
            differences.join("; ")
        );
    }
    Ok(())
}

async fn repeat<'a>(lab: &'a Lab<'a>) -> Step {
    let catalogue = CatalogueUnderTest::open(lab).await?;
    let request = catalogue.request("first", 2)?;
    let first = catalogue.buy(&request).await?;
    ensure!(
        catalogue.buy(&request).await? == first,
        "a repeat names other machines"
    );
    lab.restart().await?;
    ensure!(
        catalogue.buy(&request).await? == first,
        "a repeat by a new provider names other machines"
    );
    let second = catalogue.buy(&catalogue.request("second", 2)?).await?;
    ensure!(
        second.iter().all(|id| !first.contains(id)),
        "another token names the same machines"
    );
    catalogue.expect_exactly(first.into_iter().chain(second))
}

async fn lost_reply<'a>(lab: &'a Lab<'a>) -> Step {
    let catalogue = CatalogueUnderTest::open(lab).await?;
    lab.offer(Fault::new(FaultKind::StaleRead).delay(minutes(1)))?;
    let lost = lab.inject(Fault::new(FaultKind::LostReply).call(CallClass::Resize))?;
    let request = catalogue.request("lost", 2)?;
    if let Err(refusal) = catalogue.launch(&request).await {
        ensure!(
            refusal.error.applied() != Applied::No,
            "a launch that took effect is said not to have: {refusal}"
        );
    }
    lab.lift(&lost)?;
    sleep(SCAN * 3).await;
    catalogue.expect_exactly(catalogue.buy(&request).await?)
}

async fn dropped<'a>(lab: &'a Lab<'a>) -> Step {
    let catalogue = CatalogueUnderTest::open(lab).await?;
    lab.inject(
        Fault::new(FaultKind::ApiLatency)
            .call(CallClass::Resize)
            .delay(seconds(8))
            .count(1),
    )?;
    let request = catalogue.request("dropped", 2)?;
    drop(timeout(seconds(2), catalogue.launch(&request)).await);
    let bought = catalogue.buy(&request).await?;
    sleep(SETTLE).await;
    catalogue.expect_exactly(bought)
}

fn expect_failure(launch: &Launch, request: &LaunchRequest, kind: ErrorKind) -> Step {
    ensure!(
        !launch.failures.is_empty(),
        "machines are missing, and no failure says why"
    );
    for failure in &launch.failures {
        ensure!(
            failure.error.kind() == kind,
            "the failure is {:?}, not {kind:?}: {}",
            failure.error.kind(),
            failure.error
        );
        let is_a_choice = failure
            .offering
            .as_ref()
            .is_none_or(|id| request.choices.contains(id));
        ensure!(
            is_a_choice,
            "the failure is of {:?}, which was not asked for",
            failure.offering
        );
    }
    Ok(())
}

async fn partial<'a>(lab: &'a Lab<'a>) -> Step {
    let catalogue = CatalogueUnderTest::open(lab).await?;
    lab.inject(Fault::new(FaultKind::Quota).pool(POOL).instances(2))?;
    let request = catalogue.request("partial", 5)?;
    let launch = catalogue.launch(&request).await?;
    ensure!(
        launch.machines.len() == 2,
        "the quota allows 2 machines, and the launch names {}",
        launch.machines.len()
    );
    catalogue.expect_true(&launch.machines, "the launch")?;
    expect_failure(&launch, &request, ErrorKind::Quota)
}

async fn next_choice<'a>(lab: &'a Lab<'a>) -> Step {
    let catalogue = CatalogueUnderTest::open(lab).await?;
    let [best, next] = catalogue.two_choices(CapacityType::Spot)?;
    lab.inject(
        Fault::new(FaultKind::Stockout)
            .machine(&best.machine_type)
            .zone(&best.zone)
            .spot(true),
    )?;
    let launch = catalogue
        .launch(&LaunchRequest::new("next", POOL, [best, next.clone()]))
        .await?;
    catalogue.expect_true(&launch.machines, "the launch")?;
    ensure!(
        launch.machines.iter().map(|it| &it.offering).eq([&next]),
        "the launch is not one {next}: {launch:?}"
    );
    let is_blamed = launch
        .failures
        .iter()
        .any(|it| it.offering.as_ref() == Some(&next));
    ensure!(
        !is_blamed,
        "{next} was delivered, and is said to have failed"
    );
    Ok(())
}

async fn nothing_delivered<'a>(lab: &'a Lab<'a>, fault: FaultKind, kind: ErrorKind) -> Step {
    let catalogue = CatalogueUnderTest::open(lab).await?;
    let injected = lab.inject(Fault::new(fault))?;
    let request = catalogue.request("in-vain", 1)?;
    let launch = catalogue.launch(&request).await?;
    catalogue.expect_true(&launch.machines, "the launch")?;
    expect_failure(&launch, &request, kind)?;
    lab.lift(&injected)?;
    catalogue.expect_exactly(catalogue.buy(&catalogue.request("afresh", 1)?).await?)
}

async fn named_only<'a>(lab: &'a Lab<'a>) -> Step {
    let catalogue = CatalogueUnderTest::open(lab).await?;
    let bought = catalogue.buy(&catalogue.request("four", 4)?).await?;
    sleep(SETTLE).await;
    for wanted in [Removed::Now, Removed::Already] {
        for deletion in catalogue.terminate(&bought[1..3]).await? {
            ensure!(
                deletion.outcome == Ok(wanted),
                "the outcome for {} is {:?}, not {wanted:?}",
                deletion.id,
                deletion.outcome
            );
        }
        catalogue.expect_exactly([bought[0].clone(), bought[3].clone()])?;
    }
    Ok(())
}

async fn strangers<'a>(lab: &'a Lab<'a>) -> Step {
    let catalogue = CatalogueUnderTest::open(lab).await?;
    let testbed = lab.testbed()?;
    let foreign = testbed.machines().into_iter().map(|it| it.instance.id);
    let mut batch: Vec<_> = foreign
        .chain(testbed.groups().iter().flat_map(|it| it.running()))
        .collect();
    let strangers = batch.len();
    if strangers < 2 {
        return Err(Stop::harness(
            "the back end has no machine of another cluster",
        ));
    }
    batch.extend(catalogue.buy(&catalogue.request("own", 1)?).await?);
    sleep(SETTLE).await;
    for deletion in &catalogue.terminate(&batch).await?[..strangers] {
        let is_refused = deletion
            .outcome
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::NotFound);
        ensure!(
            is_refused,
            "the outcome for the stranger {} is {:?}",
            deletion.id,
            deletion.outcome
        );
    }
    catalogue.expect_exactly([])
}

async fn own_only<'a>(lab: &'a Lab<'a>) -> Step {
    let catalogue = CatalogueUnderTest::open(lab).await?;
    catalogue.expect_true_list().await?;
    catalogue.buy(&catalogue.request("first", 2)?).await?;
    let [_, spot] = catalogue.two_choices(CapacityType::Spot)?;
    catalogue
        .buy(&LaunchRequest::new("second", "batch", [spot]))
        .await?;
    sleep(SETTLE).await;
    lab.restart().await?;
    catalogue.expect_true_list().await?;
    let listed = catalogue.machines().await?;
    let idle = listed
        .iter()
        .find(|it| it.instance.state != InstanceState::Running || it.token.is_none());
    ensure!(
        idle.is_none(),
        "this runs and was launched with a token: {idle:?}"
    );
    Ok(())
}

async fn read_your_writes<'a>(lab: &'a Lab<'a>) -> Step {
    let catalogue = CatalogueUnderTest::open(lab).await?;
    let old = catalogue.buy(&catalogue.request("old", 2)?).await?;
    sleep(SETTLE).await;
    lab.inject(Fault::new(FaultKind::StaleRead).delay(minutes(1)))?;
    let new = catalogue.buy(&catalogue.request("new", 2)?).await?;
    catalogue.expect_true_list().await?;
    catalogue
        .terminate(&[old[0].clone(), new[0].clone()])
        .await?;
    catalogue.expect_exactly([old[1].clone(), new[1].clone()])?;
    for _ in 0..12 {
        catalogue.expect_true_list().await?;
        sleep(SCAN).await;
    }
    Ok(())
}

async fn lost_machines<'a>(lab: &'a Lab<'a>) -> Step {
    let catalogue = CatalogueUnderTest::open(lab).await?;
    catalogue.buy(&catalogue.request("three", 3)?).await?;
    for kind in [FaultKind::Preempt, FaultKind::Stop] {
        lab.inject(Fault::new(kind).pool(POOL))?;
    }
    sleep(SETTLE).await;
    catalogue.expect_true_list().await?;
    let listed = ids(&catalogue.machines().await?).len();
    ensure!(
        listed == 2,
        "{listed} machines are listed, long after one of 3 has ended"
    );
    Ok(())
}

async fn outage<'a>(lab: &'a Lab<'a>) -> Step {
    let catalogue = CatalogueUnderTest::open(lab).await?;
    catalogue.buy(&catalogue.request("one", 1)?).await?;
    sleep(SETTLE).await;
    let outage = lab.inject(Fault::new(FaultKind::ApiError).call(CallClass::Read))?;
    if let Ok(listed) = catalogue.machines().await {
        return Err(Stop::Fail(format!(
            "an outage gave a list of {} machines",
            listed.len()
        )));
    }
    lab.lift(&outage)?;
    sleep(SETTLE).await;
    catalogue.expect_true_list().await
}
