//! Growing, deleting and replacing, under races and lost replies.

use std::{collections::BTreeSet, time::Duration};

use nodelab_mock_cloud::{
    CallClass, Fault, FaultKind, Phase, clouds::azure::Orchestration, ledger::Entry,
};
use nodelab_provider_api::{Applied, ErrorKind, Removed};

use crate::support::{Lab, MODES, operations, workers};

#[tokio::test(start_paused = true)]
async fn exactly_the_named_vms_go_and_only_once() {
    for mode in MODES {
        let lab = Lab::new(workers(mode, 0, 3, 9)).await;
        lab.fault(Fault::new(FaultKind::LostReply));
        let ids = lab.ids();
        for removed in [Removed::Now, Removed::Already] {
            assert_eq!(
                lab.group.delete(&ids[..1]).await.unwrap()[0].outcome,
                Ok(removed)
            );
        }
        lab.group.increase(2).await.unwrap();
        lab.refresh_after(60).await;
        assert_eq!(lab.capacities(), [3, 2, 4]);
        assert_eq!(lab.ids()[..2], ids[1..]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_etag_keeps_an_increase_from_undoing_another_even_when_reads_lag() {
    let lab = Lab::new(workers(Orchestration::Uniform, 0, 2, 9)).await;
    lab.fault(Fault::new(FaultKind::StaleRead));
    lab.fault(
        Fault::new(FaultKind::ExternalResize)
            .by(4)
            .before_call("resize"),
    );
    lab.group.increase(1).await.unwrap();
    assert_eq!(lab.capacities(), [2, 6, 7]);
    lab.refresh_after(1).await;
    assert_eq!(lab.group.target_size().await, Ok(7));
}

#[tokio::test(start_paused = true)]
async fn reads_that_flap_neither_hide_a_write_nor_get_a_live_vm_cancelled() {
    for percent in (20..70).step_by(5) {
        let lab = Lab::new(workers(Orchestration::Uniform, 0, 3, 9)).await;
        let stale = Fault::new(FaultKind::StaleRead).delay(Duration::from_secs(60));
        lab.fault(stale.probability(f64::from(percent) / 100.0));
        lab.group.increase(2).await.unwrap();
        lab.group.increase(2).await.unwrap();
        lab.group.delete(&lab.ids()[..1]).await.unwrap();
        for _ in 0..6 {
            lab.refresh_after(3).await;
            assert_eq!(lab.group.target_size().await, Ok(6));
            let refusal = lab.group.decrease_target(1).await.unwrap_err();
            assert_eq!(refusal.kind(), ErrorKind::Refused);
        }
        assert_eq!(lab.capacities(), [3, 5, 7, 6]);
    }
}

#[tokio::test(start_paused = true)]
async fn deletes_that_fail_do_not_lower_the_base() {
    let lab = Lab::new(workers(Orchestration::Uniform, 0, 10, 20)).await;
    lab.fault(Fault::new(FaultKind::OperationFails).call(CallClass::Delete));
    lab.group.delete(&lab.ids()[..4]).await.unwrap();
    assert_eq!(lab.group.target_size().await, Ok(6));
    lab.group.increase(2).await.unwrap();
    assert_eq!(lab.capacities(), [10, 12]);
}

#[tokio::test(start_paused = true)]
async fn replace_stays_within_the_bounds() {
    let troubles = [
        None,
        Some(Fault::new(FaultKind::StaleRead)),
        Some(Fault::new(FaultKind::LostReply)),
        Some(
            Fault::new(FaultKind::OperationFails)
                .count(1)
                .after_call("delete"),
        ),
        Some(Fault::new(FaultKind::OperationHangs).lasting(Duration::from_secs(20))),
    ];
    for (mode, trouble) in MODES
        .into_iter()
        .flat_map(|mode| troubles.clone().map(|t| (mode, t)))
    {
        for (min, max, capacities) in [(2, 5, [3, 2, 3]), (1, 3, [3, 2, 3])] {
            let lab = Lab::new(workers(mode, min, 3, max)).await;
            let old = lab.ids();
            if let Some(fault) = &trouble {
                lab.fault(fault.clone());
            }
            lab.group.replace(&old[0]).await.unwrap();
            lab.refresh_after(0).await;
            assert_eq!(lab.group.target_size().await, Ok(3), "{trouble:?}");
            lab.refresh_after(120).await;
            assert_eq!(lab.capacities(), capacities, "{trouble:?}");
            assert_eq!(lab.ids()[..2], old[1..]);
            assert_eq!(lab.states().await, ["running"; 3]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn at_the_minimum_replace_reimages() {
    for mode in MODES {
        for (max, cpus) in [(2, 100), (5, 4), (5, 100)] {
            let lab = Lab::new(workers(mode, 2, 2, max)).await;
            lab.fault(Fault::new(FaultKind::Quota).cpu(cpus));
            lab.group.replace(&lab.ids()[0]).await.unwrap();
            lab.refresh_after(30).await;
            assert_eq!(lab.states().await, ["running"; 2]);
            assert_eq!((lab.truth().originals, lab.capacities()), (1, vec![2]));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_troubled_reimage_changes_no_size_and_no_other_vm() {
    let troubles = [
        Fault::new(FaultKind::StaleRead),
        Fault::new(FaultKind::LostReply),
        Fault::new(FaultKind::OperationHangs).lasting(Duration::from_secs(20)),
    ];
    for mode in MODES {
        for trouble in &troubles {
            let lab = Lab::new(workers(mode, 2, 2, 5)).await;
            let ids = lab.ids();
            lab.fault(trouble.clone());
            lab.group.replace(&ids[0]).await.unwrap();
            lab.refresh_after(120).await;
            assert_eq!(lab.states().await, ["running"; 2], "{trouble:?}");
            assert_eq!(
                (lab.truth().originals, lab.capacities(), lab.ids()),
                (1, vec![2], ids),
                "{trouble:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_reimage_that_never_landed_is_no_success() {
    for mode in MODES {
        let lab = Lab::new(workers(mode, 2, 2, 5)).await;
        lab.fault(Fault::new(FaultKind::ApiError).call(CallClass::Delete));
        lab.fault(Fault::new(FaultKind::ApiError).call(CallClass::Other));
        let error = lab.group.replace(&lab.ids()[0]).await.unwrap_err();
        assert_ne!(error.applied(), Applied::Yes);
        assert_eq!(lab.truth().originals, 2);
    }
}

#[tokio::test(start_paused = true)]
async fn replace_waits_for_the_quota_that_the_old_vm_holds() {
    let lab = Lab::new(workers(Orchestration::Uniform, 0, 2, 2)).await;
    lab.fault(Fault::new(FaultKind::Quota).instances(2));
    lab.fault(Fault::new(FaultKind::SlowTerminate).delay(Duration::from_secs(60)));
    lab.group.replace(&lab.ids()[0]).await.unwrap();
    assert_eq!(lab.capacities(), [2, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_replace_that_stops_halfway_says_so() {
    let lab = Lab::new(workers(Orchestration::Uniform, 0, 2, 2)).await;
    lab.fault(Fault::new(FaultKind::Quota));
    let error = lab.group.replace(&lab.ids()[0]).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.applied()),
        (ErrorKind::Quota, Applied::Yes)
    );
    assert!(error.message().contains("deleted and not replaced"));
    lab.refresh_after(1).await;
    assert_eq!(lab.group.target_size().await, Ok(1));
}

/// Makes every call that the provider knows.
async fn tour(mode: Orchestration) -> Lab {
    let lab = Lab::new(workers(mode, 2, 2, 2).tag("aks-managed-poolName", "workers")).await;
    lab.group.template().await.unwrap();
    lab.fault(
        Fault::new(FaultKind::ApiError)
            .probability(0.1)
            .call(CallClass::Read),
    );
    lab.fault(Fault::new(FaultKind::Stop));
    for id in lab.ids() {
        lab.group.replace(&id).await.unwrap();
        lab.refresh_after(30).await;
    }
    assert!(
        lab.truth()
            .instances
            .iter()
            .all(|vm| vm.state == Phase::Running)
    );
    lab.group.force_delete(&lab.ids()[..1]).await.unwrap();
    lab.group.increase(1).await.unwrap();
    lab
}

#[tokio::test(start_paused = true)]
async fn the_documented_role_is_exactly_what_the_provider_needs() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/azure.md"))
        .unwrap();
    let role = page
        .split("```json")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let role: serde_json::Value = serde_json::from_str(role).unwrap();
    let allowed: BTreeSet<String> = serde_json::from_value(role["Actions"].clone()).unwrap();
    let mut called = BTreeSet::new();
    for mode in MODES {
        called.extend(operations(&tour(mode).await.mock));
    }
    assert_eq!(called, allowed);
}

#[test]
fn the_ledger_repeats_from_the_seed() {
    let run = || -> Vec<Entry> {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async { tour(Orchestration::Flexible).await.mock.ledger() })
    };
    assert_eq!(run(), run());
}
