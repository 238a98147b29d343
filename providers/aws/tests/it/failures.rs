//! Failed launches, as read from scaling activities.

use nodelab_mock_cloud::{Fault, FaultKind};
use nodelab_provider_api::{
    ErrorKind,
    InstanceState::{Failed, Requested, Running},
};
use serde_json::json;

use crate::lab::{Lab, spec, wait};

#[tokio::test(start_paused = true)]
async fn each_capacity_fault_has_its_kind_in_both_message_forms() {
    let faults = [
        (FaultKind::Quota, ErrorKind::Quota),
        (FaultKind::Stockout, ErrorKind::Stockout),
        (FaultKind::IpExhaustion, ErrorKind::AddressesExhausted),
        (FaultKind::BadTemplate, ErrorKind::Configuration),
        (FaultKind::OperationFails, ErrorKind::Unavailable),
    ];
    for (fault, kind) in faults {
        for (managed, spot) in [(false, false), (false, true), (true, false), (true, true)] {
            let mut spec = spec(1, json!({"managed": managed}));
            spec.spot = spot;
            let lab = Lab::new([spec]).await;
            lab.fault(Fault::new(fault));
            lab.group().await.increase(1).await.unwrap();
            wait(3).await;
            let states = lab.states().await;
            let [Running, Failed(error)] = &states[..] else {
                panic!("{fault}: {states:?}")
            };
            let has_prefix = error.message().starts_with("Could not launch");
            assert_eq!(
                (error.kind(), has_prefix, error.code().is_some()),
                (kind, managed, true),
                "{error}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_found_behind_pages_of_unfinished_launches() {
    let lab = Lab::new([spec(0, json!({"launchHook": "600s"})).bounds(0, 200)]).await;
    lab.fault(Fault::new(FaultKind::Quota).instances(130));
    lab.group().await.increase(131).await.unwrap();
    wait(3).await;
    assert!(matches!(&lab.states().await[130], Failed(error) if error.kind() == ErrorKind::Quota));
}

/// A group that failed to grow, went on failing unwatched, and was then given up on.
async fn with_old_failures() -> Lab {
    let lab = Lab::new([spec(1, json!({}))]).await;
    let fault = lab.fault(Fault::new(FaultKind::Stockout));
    lab.group().await.increase(1).await.unwrap();
    wait(3).await;
    assert!(matches!(lab.states().await[1], Failed(_)));
    wait(200).await;
    lab.owner_calls("SetDesiredCapacity", "DesiredCapacity=1")
        .await;
    lab.mock.lift_fault(&fault).unwrap();
    lab
}

#[tokio::test(start_paused = true)]
async fn an_old_failure_is_not_blamed_on_a_later_increase() {
    let lab = with_old_failures().await;
    lab.group().await.increase(1).await.unwrap();
    assert_eq!(lab.states().await, [Running, Requested]);

    let restarted = Lab::on(with_old_failures().await.mock).await;
    restarted.group().await.increase(1).await.unwrap();
    assert_eq!(restarted.states().await, [Running, Requested]);

    let lab = with_old_failures().await;
    assert_eq!(lab.states().await, [Running]);
    lab.owner_calls("SetDesiredCapacity", "DesiredCapacity=2")
        .await;
    assert_eq!(lab.states().await, [Running, Requested]);
}

#[tokio::test(start_paused = true)]
async fn a_new_failure_takes_the_place_of_an_old_one_and_outlasts_a_restart() {
    let lab = with_old_failures().await;
    lab.fault(Fault::new(FaultKind::Quota));
    lab.group().await.increase(1).await.unwrap();
    wait(3).await;
    for lab in [Lab::on(lab.mock.clone()).await, lab] {
        assert!(
            matches!(&lab.states().await[1], Failed(error) if error.kind() == ErrorKind::Quota)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_zone_that_failed_is_not_blamed_once_another_has_made_up_for_it() {
    let mut spec = spec(0, json!({}));
    spec.zones = vec!["a".into(), "b".into()];
    let lab = Lab::new([spec]).await;
    lab.fault(Fault::new(FaultKind::Stockout).zone("a"));
    lab.group().await.increase(1).await.unwrap();
    wait(10).await;
    assert_eq!(lab.states().await, [Running]);
    lab.fault(Fault::new(FaultKind::Preempt));
    assert_eq!(lab.states().await.last(), Some(&Requested));
}
