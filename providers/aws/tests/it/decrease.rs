//! Lowering the desired capacity while launches may yet succeed.

use nodelab_mock_cloud::{CallClass, Fault, FaultKind};
use nodelab_provider_api::{Applied, CloudProvider, ErrorKind, Leftover, LeftoverKind};
use serde_json::json;

use crate::lab::{Lab, spec, wait};

/// Three instances, and five more that the cloud has failed to launch.
async fn short_of_five(shortage: Fault) -> Lab {
    let lab = Lab::new([spec(3, json!({}))]).await;
    lab.fault(shortage);
    lab.group().await.increase(5).await.unwrap();
    wait(5).await;
    lab
}

fn stockout() -> Fault {
    Fault::new(FaultKind::Stockout)
}

#[tokio::test(start_paused = true)]
async fn without_protection_the_race_ends_the_oldest_instances() {
    let lab = short_of_five(stockout().until_call("SetDesiredCapacity")).await;
    lab.owner_calls("SetDesiredCapacity", "DesiredCapacity=3")
        .await;
    wait(60).await;
    assert_eq!(lab.truth().originals, 0);
}

#[tokio::test(start_paused = true)]
async fn launches_that_succeed_at_the_last_moment_are_kept_and_only_the_rest_is_cancelled() {
    for last_moment in ["SetInstanceProtection", "SetDesiredCapacity"] {
        let lab = short_of_five(stockout().until_call(last_moment)).await;
        lab.fault(Fault::new(FaultKind::Quota).instances(5));
        assert_eq!(lab.group().await.decrease_target(5).await, Ok(3));
        wait(60).await;
        let truth = lab.truth();
        assert_eq!((truth.target, truth.originals, truth.terminated), (5, 3, 0));
        assert_eq!(lab.protections(), [false; 5]);
    }
}

#[tokio::test(start_paused = true)]
async fn launches_that_a_lagging_read_hides_cost_no_old_instance() {
    let lab = short_of_five(stockout().id("dry")).await;
    let group = lab.group().await;
    lab.fault(Fault::new(FaultKind::StaleRead));
    lab.mock.lift_fault("dry").unwrap();
    while lab.truth().instances.len() == 3 {
        wait(1).await;
    }
    let outcome = group.decrease_target(5).await;
    wait(120).await;
    lab.group().await;
    let truth = lab.truth();
    assert_eq!(
        (truth.originals, truth.target),
        (3, 8 - outcome.unwrap_or(0))
    );
    assert!(!lab.protections().contains(&true));
}

#[tokio::test(start_paused = true)]
async fn the_owners_protection_stays_and_ours_goes_even_when_reads_lag() {
    let lab = short_of_five(stockout()).await;
    let id = lab.id(1).to_string();
    let params = format!(
        "ProtectedFromScaleIn=true&InstanceIds.member.1={}",
        id.rsplit('/').next().unwrap()
    );
    lab.owner_calls("SetInstanceProtection", &params).await;
    lab.fault(Fault::new(FaultKind::StaleRead));
    for _ in 0..2 {
        assert_eq!(lab.group().await.decrease_target(2).await, Ok(2));
        assert_eq!(lab.protections(), [false, true, false]);
    }
    let calls = lab
        .operations()
        .into_iter()
        .filter(|operation| operation.ends_with("SetInstanceProtection"));
    assert_eq!(calls.count(), 4, "each decrease protects and releases");
}

#[tokio::test(start_paused = true)]
async fn more_instances_than_one_call_takes_are_protected_and_released() {
    let lab = Lab::new([spec(120, json!({})).bounds(0, 200)]).await;
    lab.fault(stockout().until_call("SetInstanceProtection").count(1000));
    lab.fault(Fault::new(FaultKind::Quota).instances(121));
    lab.group().await.increase(3).await.unwrap();
    wait(5).await;
    assert_eq!(lab.group().await.decrease_target(3).await, Ok(2));
    assert_eq!(lab.protections(), [false; 121]);
}

#[tokio::test(start_paused = true)]
async fn protection_that_could_not_be_taken_off_goes_at_a_later_refresh() {
    let lab = short_of_five(stockout()).await;
    let outage = lab.fault(Fault::new(FaultKind::ApiError).after_call("SetDesiredCapacity"));
    assert_eq!(lab.group().await.decrease_target(5).await, Ok(5));
    assert_eq!(lab.protections(), [true; 3]);
    lab.mock.lift_fault(&outage).unwrap();
    lab.group().await;
    assert_eq!(lab.protections(), [false; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_decrease_changes_nothing() {
    for (fault, call, kind, applied) in [
        (
            FaultKind::AccessDenied,
            CallClass::Other,
            ErrorKind::PermissionDenied,
            Applied::No,
        ),
        (
            FaultKind::AccessDenied,
            CallClass::Resize,
            ErrorKind::PermissionDenied,
            Applied::No,
        ),
        (
            FaultKind::ApiError,
            CallClass::Resize,
            ErrorKind::Unavailable,
            Applied::Unknown,
        ),
        (
            FaultKind::LostReply,
            CallClass::Other,
            ErrorKind::Unavailable,
            Applied::No,
        ),
    ] {
        let lab = short_of_five(stockout()).await;
        lab.fault(Fault::new(fault).call(call));
        let error = lab.group().await.decrease_target(5).await.unwrap_err();
        assert_eq!((error.kind(), error.applied()), (kind, applied), "{fault}");
        assert_eq!(
            (lab.truth().target, lab.protections()),
            (8, vec![false; 3]),
            "{fault}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_that_protects_its_own_instances_is_left_as_it_was() {
    let lab = Lab::new([spec(2, json!({"protected": true}))]).await;
    lab.fault(stockout());
    lab.group().await.increase(1).await.unwrap();
    wait(5).await;
    assert_eq!(lab.group().await.decrease_target(1).await, Ok(1));
    assert!(
        lab.group().await.delete(&[lab.id(0)]).await.unwrap()[0]
            .outcome
            .is_ok()
    );
    wait(10).await;
    assert_eq!((lab.truth().target, lab.protections()), (1, vec![true]));
}

/// Leaves the group as a process does that is killed just after it has protected the instances.
async fn killed_during_a_decrease() -> Lab {
    let lab = short_of_five(stockout()).await;
    let id = lab.id(1).to_string();
    let owners = format!(
        "ProtectedFromScaleIn=true&InstanceIds.member.1={}",
        id.rsplit('/').next().unwrap()
    );
    lab.owner_calls("SetInstanceProtection", &owners).await;
    let outage = lab.fault(Fault::new(FaultKind::ApiError).after_call("SetInstanceProtection"));
    lab.group().await.decrease_target(5).await.unwrap_err();
    lab.mock.lift_fault(&outage).unwrap();
    assert_eq!(lab.protections(), [true; 3]);
    Lab::on(lab.mock).await
}

#[tokio::test(start_paused = true)]
async fn the_next_write_lifts_what_a_dead_process_protected_and_not_the_owners() {
    let lab = killed_during_a_decrease().await;
    let left = lab.provider.leftovers().await.unwrap();
    assert_eq!(left, [Leftover::new(LeftoverKind::Protection, "lab")]);
    assert_eq!(lab.group().await.decrease_target(5).await, Ok(5));
    assert_eq!(lab.protections(), [false, true, false]);
    assert_eq!(lab.provider.leftovers().await, Ok(vec![]));
}

#[tokio::test(start_paused = true)]
async fn refreshes_lift_it_once_no_live_process_can_be_using_it() {
    let lab = killed_during_a_decrease().await;
    lab.group().await;
    assert_eq!(lab.protections(), [true; 3]);
    wait(120).await;
    lab.group().await;
    assert_eq!(lab.protections(), [false, true, false]);
}

#[tokio::test(start_paused = true)]
async fn an_increase_in_a_quiet_group_is_one_write_and_a_later_one_leaves_no_protection() {
    let lab = Lab::new([spec(2, json!({}))]).await;
    let writes = || {
        let calls = lab.operations().into_iter();
        calls.filter(|call| !call.contains("Describe")).count()
    };
    lab.group().await.increase(1).await.unwrap();
    assert_eq!(writes(), 1);
    wait(30).await;
    lab.group().await.increase(1).await.unwrap();
    wait(30).await;
    assert_eq!((lab.truth().target, lab.protections()), (4, vec![false; 4]));
    assert_eq!(lab.provider.leftovers().await, Ok(vec![]));
}
