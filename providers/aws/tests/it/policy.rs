//! The policy in the manual is exactly what the provider calls, and a run repeats exactly.

use std::collections::BTreeSet;

use nodelab_mock_cloud::{Fault, FaultKind, GroupSpec};
use serde_json::{Value, json};

use crate::{
    lab::{Lab, spec, wait},
    variants::launch_variants,
};

async fn exercise(mut spec: GroupSpec) -> Lab {
    (spec.size, spec.warm_pool) = (Some(2), 1);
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

#[tokio::test(start_paused = true)]
async fn the_documented_policy_allows_every_call_and_no_more() {
    let page = include_str!("../../../../docs/aws.md");
    let (_, rest) = page.split_once("```json").unwrap();
    let policy: Value = serde_json::from_str(rest.split_once("```").unwrap().0).unwrap();
    let actions = policy["Statement"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|statement| statement["Action"].as_array().unwrap());
    let allowed: BTreeSet<_> = actions
        .map(|action| action.as_str().unwrap().to_owned())
        .collect();

    let mut called = BTreeSet::new();
    for spec in launch_variants() {
        called.extend(exercise(spec).await.operations());
    }
    assert_eq!(called, allowed);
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
