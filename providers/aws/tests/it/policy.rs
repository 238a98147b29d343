//! The policy in the manual is exactly what the provider calls, and a run repeats exactly.

use std::collections::BTreeSet;

use nodelab_mock_cloud::{CatalogueSpec, Cloud, Fault, FaultKind, GroupSpec, MockCloud};
use nodelab_provider_api::{CloudProvider, LaunchRequest};
use serde_json::{Value, json};

use crate::{
    lab::{Lab, spec, wait},
    variants::launch_variants,
};

async fn exercise(mut spec: GroupSpec) -> Lab {
    spec.size = Some(2);
    spec.warm_pool = 1;
    let lab = Lab::new([spec]).await;
    lab.fault(Fault::new(FaultKind::Stockout));
    lab.fault(Fault::new(FaultKind::Throttle).probability(0.2));
    let group = lab.group().await;
    group.template().await.unwrap();
    group.increase(2).await.unwrap();
    wait(30).await;
    group.decrease_target(1).await.unwrap();
    group
        .delete(&[lab.id(0)])
        .await
        .unwrap()
        .remove(0)
        .outcome
        .unwrap();
    group.replace(&lab.id(1)).await.unwrap();
    lab
}

/// The actions of each policy in the manual.
fn policies() -> Vec<BTreeSet<String>> {
    let page = include_str!("../../../../docs/aws.md");
    let actions = |rest: &str| {
        let policy: Value = serde_json::from_str(rest.split_once("```").unwrap().0).unwrap();
        let statements = policy["Statement"].as_array().unwrap().iter();
        statements
            .flat_map(|statement| statement["Action"].as_array().unwrap())
            .map(|action| action.as_str().unwrap().to_owned())
            .collect()
    };
    page.split("```json").skip(1).map(actions).collect()
}

#[tokio::test(start_paused = true)]
async fn the_documented_policy_allows_every_call_and_no_more() {
    let mut called = BTreeSet::new();
    for spec in launch_variants() {
        called.extend(exercise(spec).await.operations());
    }
    assert_eq!(called, policies()[0]);
}

#[tokio::test(start_paused = true)]
async fn the_policy_for_the_catalogue_does_too() {
    let world =
        MockCloud::builder(Cloud::Aws).catalogue(CatalogueSpec::default().machines(["c5a.large"]));
    let lab = Lab::on(world.start().unwrap()).await;
    let catalogue = lab.provider.catalogue().unwrap();
    let cheapest = catalogue.offerings().await.unwrap()[0].id.clone();
    catalogue
        .launch(&LaunchRequest::new("token", "web", [cheapest]))
        .await
        .unwrap();
    let id = catalogue
        .machines()
        .await
        .unwrap()
        .remove(0)
        .instance
        .id
        .unwrap();
    catalogue
        .terminate(&[id])
        .await
        .unwrap()
        .remove(0)
        .outcome
        .unwrap();

    // EC2 checks these on behalf of CreateFleet.
    let implied = ["ec2:RunInstances", "ec2:CreateTags", "iam:PassRole"].map(String::from);
    assert_eq!(
        BTreeSet::from_iter(lab.operations().into_iter().chain(implied)),
        policies()[1]
    );
}

#[tokio::test(start_paused = true)]
async fn a_seed_gives_one_ledger() {
    let first = exercise(spec(0, json!({"managed": true})))
        .await
        .mock
        .ledger();
    assert_eq!(
        exercise(spec(0, json!({"managed": true})))
            .await
            .mock
            .ledger(),
        first
    );
}
