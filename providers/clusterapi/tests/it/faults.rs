//! The provider under faults.

use std::time::Duration;

use futures::future::join_all;
use nodelab_mock_cloud::{
    CallClass, Fault, FaultKind, Phase,
    clouds::clusterapi::{GroupKind, Version},
};
use nodelab_provider_api::{Applied, ErrorKind, InstanceState, Removed};

use crate::lab::*;

#[tokio::test(start_paused = true)]
async fn each_failed_launch_has_its_kind_and_is_cancelled_alone() {
    for (fault, kind) in [
        (FaultKind::Quota, ErrorKind::Quota),
        (FaultKind::Stockout, ErrorKind::Stockout),
        (FaultKind::IpExhaustion, ErrorKind::AddressesExhausted),
        (FaultKind::BadTemplate, ErrorKind::Configuration),
        (FaultKind::OperationFails, ErrorKind::Other),
    ] {
        for spec in variants(1) {
            let options = &spec.clusterapi;
            let may_tie =
                options.version == Version::V1Beta1 && options.kind != GroupKind::MachinePool;
            let lab = Lab::start([spec]).await;
            // Its Machine has no Node, so Cluster API would as soon remove it as a failed one.
            lab.fault(Fault::new(FaultKind::NeverRegisters));
            lab.group().await.increase(1).await.unwrap();
            wait(60).await;
            let delivered = lab.running();
            lab.fault(Fault::new(fault));
            lab.group().await.increase(2).await.unwrap();
            wait(10).await;
            let group = lab.group().await;
            let instances = group.instances().await.unwrap().into_iter();
            let failures = instances.filter_map(|instance| match instance.state {
                InstanceState::Failed(error) => Some(error.kind()),
                _ => None,
            });
            assert_eq!(failures.collect::<Vec<_>>(), [kind; 2], "{fault}");
            let cancelled = group.decrease_target(5).await.map_err(|error| error.kind());
            let (reply, target) = match may_tie {
                true => (Err(ErrorKind::Conflict), 4),
                false => (Ok(2), 2),
            };
            assert_eq!(cancelled, reply);
            wait(60).await;
            assert_eq!((lab.truth().target, lab.running()), (target, delivered));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn api_faults_have_their_kinds_and_leave_no_mark() {
    for (fault, kind) in [
        (FaultKind::Throttle, ErrorKind::Throttled),
        (FaultKind::ApiError, ErrorKind::Unavailable),
        (FaultKind::AccessDenied, ErrorKind::PermissionDenied),
        (FaultKind::ExpiredCredentials, ErrorKind::Unauthenticated),
    ] {
        let lab = Lab::start([web(3)]).await;
        let group = lab.group().await;
        let ids = lab.running();
        let rule = lab.fault(Fault::new(fault).call(CallClass::Resize));
        let error = group
            .delete(&ids[..1])
            .await
            .unwrap()
            .remove(0)
            .outcome
            .unwrap_err();
        assert_eq!((error.kind(), error.applied()), (kind, Applied::No));
        lab.mock.lift_fault(&rule).unwrap();
        wait(120).await;
        lab.provider.refresh().await.unwrap();
        assert_eq!((lab.running(), lab.marks().await), (ids, 0), "{fault}");

        lab.fault(Fault::new(fault));
        assert_eq!(lab.provider.refresh().await.unwrap_err().kind(), kind);
    }
}

#[tokio::test(start_paused = true)]
async fn lost_replies_change_the_group_once() {
    let lab = Lab::start([web(3)]).await;
    let group = lab.group().await;
    let ids = lab.running();
    lab.fault(Fault::new(FaultKind::LostReply));
    assert_eq!(
        group.delete(&ids[1..2]).await.unwrap()[0].outcome,
        Ok(Removed::Now)
    );
    group.increase(2).await.unwrap();
    wait(300).await;
    assert_eq!((lab.truth().target, lab.truth().terminated), (4, 1));
    assert!(!lab.running().contains(&ids[1]));
}

#[tokio::test(start_paused = true)]
async fn a_resize_between_the_read_and_the_write_is_built_on() {
    let lab = Lab::start([web(2)]).await;
    lab.fault(
        Fault::new(FaultKind::ExternalResize)
            .by(3)
            .before_call("resize"),
    );
    lab.group().await.increase(1).await.unwrap();
    assert_eq!(lab.truth().target, 6);
}

#[tokio::test(start_paused = true)]
async fn parallel_deletes_under_stale_lists_stop_at_the_minimum() {
    let mut spec = web(5).bounds(2, 10);
    spec.clusterapi.kind = GroupKind::MachineSet;
    let lab = Lab::start([spec]).await;
    let group = lab.group().await;
    let ids = lab.running();
    lab.fault(Fault::new(FaultKind::StaleRead).delay(Duration::from_secs(20)));
    join_all(ids[..4].chunks(1).map(|id| group.delete(id))).await;
    assert_eq!(lab.group().await.target_size().await, Ok(2));
    wait(300).await;
    assert!(lab.mock.faults()[0].fired > 0);
    assert_eq!((lab.running(), lab.marks().await), (ids[3..].to_vec(), 0));
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_is_already_going_does_not_take_the_turn_of_the_named_one() {
    // Preempted before the provider's read, and between its read and its write.
    for preempt in [
        Fault::new(FaultKind::Preempt),
        Fault::new(FaultKind::Preempt).before_call("delete"),
    ] {
        let lab = Lab::start([web(3)]).await;
        let group = lab.group().await;
        let ids = lab.running();
        lab.fault(Fault::new(FaultKind::SlowTerminate));
        lab.fault(preempt);
        wait(1).await;
        assert_eq!(
            group.delete(&ids[..1]).await.unwrap()[0].outcome,
            Ok(Removed::Now)
        );
        wait(10).await;
        lab.provider.refresh().await.unwrap();
        wait(1800).await;
        let running = lab.running();
        assert_eq!(
            (lab.truth().target, running.len(), lab.marks().await),
            (2, 2, 0)
        );
        assert!(!running.contains(&ids[0]) && running.contains(&ids[1]));
    }
}

#[tokio::test(start_paused = true)]
async fn during_a_rollout_the_group_grows_and_does_not_shrink() {
    for kind in [GroupKind::MachineDeployment, GroupKind::MachinePool] {
        let mut spec = web(3);
        spec.clusterapi.kind = kind;
        let lab = Lab::start([spec]).await;
        let ids = lab.running();
        let rule = lab.fault(Fault::new(FaultKind::Rollout));
        wait(10).await;
        let group = lab.group().await;
        let error = group
            .delete(&ids[..1])
            .await
            .unwrap()
            .remove(0)
            .outcome
            .unwrap_err();
        assert_eq!((error.kind(), lab.truth().target), (ErrorKind::Conflict, 3));
        group.increase(1).await.unwrap();
        wait(1800).await;
        let truth = lab.truth();
        assert_eq!(
            (truth.target, truth.instances.len(), truth.originals),
            (4, 4, 0)
        );
        assert_eq!(lab.causes(Phase::Terminating), [rule.as_str(); 3]);
        assert_eq!(
            group.delete(&lab.running()[..1]).await.unwrap()[0].outcome,
            Ok(Removed::Now)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_stopped_instance_is_no_capacity() {
    let lab = Lab::start([web(1)]).await;
    lab.fault(Fault::new(FaultKind::Stop));
    wait(1).await;
    assert_eq!(
        lab.group().await.instances().await.unwrap()[0].state,
        InstanceState::Stopped
    );
}

#[tokio::test(start_paused = true)]
async fn the_ledger_repeats_from_the_seed() {
    let run = || async {
        let lab = Lab::start([web(4)]).await;
        let group = lab.group().await;
        for kind in [
            FaultKind::LostReply,
            FaultKind::Stockout,
            FaultKind::StaleRead,
            FaultKind::ApiError,
        ] {
            lab.fault(Fault::new(kind).probability(0.3));
        }
        lab.fault(Fault::new(FaultKind::Rollout).after(Duration::from_secs(100)));
        for _ in 0..5 {
            let ids = lab.running();
            let _ = tokio::join!(biased; group.increase(2), group.delete(&ids[..1]), lab.provider.refresh());
            wait(45).await;
        }
        lab.mock.ledger()
    };
    let first = run().await;
    assert!(first.len() > 100);
    assert_eq!(first, run().await);
}
