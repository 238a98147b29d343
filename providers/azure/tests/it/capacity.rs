//! Scale-outs that Azure refuses, fails or sits on.

use nodelab_mock_cloud::{CallClass, Fault, FaultKind, clouds::azure::Orchestration};
use nodelab_provider_api::{Applied, ErrorKind, InstanceState};

use crate::support::{Lab, MODES, workers};

const LATE: [(FaultKind, ErrorKind); 2] = [
    (FaultKind::Stockout, ErrorKind::Stockout),
    (FaultKind::BadTemplate, ErrorKind::Configuration),
];

#[tokio::test(start_paused = true)]
async fn some_failures_refuse_the_whole_increase() {
    for (fault, kind) in [
        (Fault::new(FaultKind::Quota).instances(2), ErrorKind::Quota),
        (
            Fault::new(FaultKind::IpExhaustion),
            ErrorKind::AddressesExhausted,
        ),
        (
            Fault::new(FaultKind::AccessDenied).call(CallClass::Resize),
            ErrorKind::PermissionDenied,
        ),
        (
            Fault::new(FaultKind::ExpiredCredentials),
            ErrorKind::Unauthenticated,
        ),
        (Fault::new(FaultKind::Throttle), ErrorKind::Throttled),
    ] {
        let lab = Lab::new(workers(Orchestration::Uniform, 0, 1, 5)).await;
        lab.fault(fault);
        let error = lab.group.increase(2).await.unwrap_err();
        assert_eq!((error.kind(), error.applied()), (kind, Applied::No));
        assert_eq!(lab.capacities(), [1]);
    }
}

#[tokio::test(start_paused = true)]
async fn failed_vms_say_why_and_can_be_cancelled() {
    for mode in MODES {
        for (fault, kind) in LATE {
            let lab = Lab::new(workers(mode, 0, 1, 5)).await;
            lab.fault(Fault::new(fault).count(2));
            lab.group.increase(3).await.unwrap();
            lab.refresh_after(10).await;
            assert_eq!(
                lab.states().await,
                ["running", "failed", "failed", "running"]
            );
            let failed = lab.group.instances().await.unwrap().remove(1).state;
            assert!(matches!(failed, InstanceState::Failed(error) if error.kind() == kind));
            assert_eq!(lab.group.decrease_target(3).await, Ok(2));
            lab.refresh_after(10).await;
            assert_eq!(lab.states().await, ["running", "running"]);
            assert_eq!(lab.group.increase_failure().await, Ok(None));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_leaves_no_vm_is_told_until_the_next_increase() {
    for (fault, kind) in LATE
        .into_iter()
        .chain([(FaultKind::OperationFails, ErrorKind::Unavailable)])
    {
        let mut spec = workers(Orchestration::Uniform, 0, 1, 5);
        spec.azure.roll_back_failures = true;
        let lab = Lab::new(spec).await;
        lab.fault(Fault::new(fault).count(1));
        lab.group.increase(2).await.unwrap();
        for _ in 0..2 {
            lab.refresh_after(10).await;
            assert_eq!(lab.group.target_size().await, Ok(1));
            assert_eq!(
                lab.group.increase_failure().await.unwrap().unwrap().kind(),
                kind
            );
        }
        lab.group.increase(1).await.unwrap();
        lab.refresh_after(10).await;
        assert_eq!(lab.group.increase_failure().await, Ok(None));
        assert_eq!(lab.capacities(), [1, 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_resize_that_hangs_stays_in_the_target_until_it_is_cancelled() {
    let lab = Lab::new(workers(Orchestration::Uniform, 0, 1, 5)).await;
    let hang = lab.fault(Fault::new(FaultKind::OperationHangs).call(CallClass::Resize));
    lab.group.increase(2).await.unwrap();
    lab.refresh_after(900).await;
    assert_eq!(lab.states().await, ["running", "requested", "requested"]);
    let refused = lab
        .group
        .delete(&lab.ids())
        .await
        .unwrap()
        .remove(0)
        .outcome;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(lab.group.decrease_target(2).await, Ok(2));
    lab.mock.lift_fault(&hang).unwrap();
    lab.refresh_after(60).await;
    assert_eq!(lab.states().await, ["running"]);
    assert_eq!(lab.capacities(), [1]);
}
