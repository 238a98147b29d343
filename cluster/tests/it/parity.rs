//! One body of behaviour, run on the embedded cluster and on a real control plane.

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use nodelab_cluster::Cluster;

use crate::lab::{Lab, control_plane};

type Case = (&'static str, fn(Lab) -> BoxFuture<'static, ()>);

macro_rules! cases {
    ($($module:ident: $($case:ident),+;)+) => {
        const CASES: &[Case] = &[$($((stringify!($case), |lab| crate::$module::$case(lab).boxed())),+),+];
        $($(
            #[tokio::test(start_paused = true)]
            async fn $case() {
                let cluster = Cluster::embedded();
                run(cluster.client(), (stringify!($case), |lab| crate::$module::$case(lab).boxed())).await;
            }
        )+)+
    };
}

cases! {
    controllers:
        pods_of_a_deleted_node_are_collected, deployments_scale_and_roll, daemon_sets_follow_nodes,
        stateful_sets_keep_order, jobs_run_to_completion, jobs_end_at_their_deadline,
        budgets_guard_evictions, owners_take_dependents_along,
        namespaces_take_their_contents_along, conditions_become_taints, no_execute_taints_evict;
    scheduling:
        pods_wait_for_room, emptier_nodes_win, priority_goes_first, priority_preempts, pods_spread_and_repel,
        gates_hold_pods_back, soft_rules_outweigh_free_room, the_scheduler_writes_events;
    volumes:
        claims_wait_for_their_pod_and_hold_it_to_a_zone, a_driver_is_asked_for_a_volume_of_the_default_class,
        attach_limits_hold;
    api:
        versions_guard_updates, lists_select_and_page, watches_resume_and_follow_selectors,
        pods_get_defaults, bad_objects_are_refused, deletion_waits,
        status_and_spec_are_apart, custom_resources_are_served, definitions_give_defaults,
        dry_runs_change_nothing, protobuf_bodies_are_read;
    patches:
        patches_merge, apply_removes_what_it_set;
}

async fn run(client: kube::Client, (name, case): Case) {
    let lab = Lab::new(client, name).await;
    let _kubelet = lab.kubelet();
    case(lab).await;
}

#[tokio::test]
async fn a_real_control_plane_gives_the_same_answers() {
    if control_plane().is_none() {
        return;
    }
    let cluster = Cluster::local().await.unwrap();
    let kubeconfig = cluster.kubeconfig().await.unwrap();
    let connected = Cluster::connect(Some(&kubeconfig), None).await.unwrap();
    // Every new Node of another case would send its pods into back-off, where time outranks priority.
    let (alone, together): (Vec<&Case>, Vec<&Case>) = CASES
        .iter()
        .partition(|case| case.0 == "priority_goes_first");
    run(connected.client(), *alone[0]).await;
    let outcomes = stream::iter(together).map(|case| {
        tokio::spawn(run(connected.client(), *case))
            .map(|outcome| outcome.is_err().then_some(case.0))
    });
    let failed: Vec<_> = outcomes
        .buffer_unordered(12)
        .filter_map(std::future::ready)
        .collect()
        .await;
    cluster.check().unwrap();
    assert_eq!(failed, [""; 0]);

    drop(cluster);
    assert!(!kubeconfig.exists());
    assert!(connected.client().apiserver_version().await.is_err());
}
