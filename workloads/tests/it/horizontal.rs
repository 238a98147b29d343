//! Our HorizontalPodAutoscaler controller against kube-controller-manager's.
//!
//! The target makes no pods. They are changed between phases, while there are no metrics, so that
//! the steps do not depend on which of a controller's caches is ahead.

use std::cell::RefCell;
use std::sync::LazyLock;
use std::time::Duration;

use futures::{StreamExt, future::join_all};
use k8s_openapi::api::core::v1::ReplicationController;
use kube::runtime::{WatchStreamExt, watcher};
use nodelab_workloads::manifest;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::lab::{self, Lab, PODS, eventually};
use crate::traces::{self, Phase, Trace};

const TARGETS: &str = "/api/v1/namespaces/default/replicationcontrollers";
const AUTOSCALERS: &str = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers";

/// For each phase, the steps and whether the autoscaler was stuck.
type Outcome = Vec<(Vec<i64>, bool)>;

async fn create(
    lab: &Lab,
    Trace {
        name,
        replicas,
        spec,
        ..
    }: &Trace,
) {
    let target =
        json!({"replicas": replicas, "selector": {"app": name}, "template": lab::pod(name)});
    lab.post(TARGETS, json!({"metadata": {"name": name}, "spec": target}))
        .await;
    let mut autoscaler = json!({"kind": "HorizontalPodAutoscaler", "metadata": {"name": name}, "spec": {
        "scaleTargetRef": {"apiVersion": "v1", "kind": "ReplicationController", "name": name},
        "maxReplicas": 30, "metrics": [traces::cpu()], "behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}},
    }});
    autoscaler["spec"]
        .as_object_mut()
        .unwrap()
        .extend(spec.as_object().unwrap().clone());
    manifest::shrink(&mut autoscaler, lab::pace());
    // So that the target is being watched before anything scales it.
    sleep(Duration::from_secs(1)).await;
    lab.post(AUTOSCALERS, autoscaler).await;
}

async fn replace_pods(lab: &Lab, name: &str, count: i64, phase: &Phase) {
    lab.delete(&format!("{PODS}?labelSelector=app%3D{name}"))
        .await;
    for index in 0..count {
        let mut pod = lab::pod(name);
        pod["metadata"]["generateName"] = format!("{name}-").into();
        pod["metadata"]["annotations"]["nodelab.dev/metrics"] =
            (index >= phase.missing).to_string().into();
        if phase.has_sidecar {
            let mut sidecar = pod["spec"]["containers"][0].clone();
            sidecar["name"] = "proxy".into();
            sidecar["restartPolicy"] = "Always".into();
            pod["spec"]["initContainers"] = json!([sidecar]);
        }
        let pod = lab.post(PODS, pod).await;
        if index >= phase.pending {
            lab.run(&pod, index >= phase.unready).await;
        }
    }
    lab.patch(
        &format!("{TARGETS}/{name}/status"),
        json!({"status": {"replicas": count}}),
    )
    .await;
}

async fn is_stuck(lab: &Lab, name: &str) -> bool {
    let autoscaler = lab.get(&format!("{AUTOSCALERS}/{name}")).await;
    let mut conditions = autoscaler["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions.any(|condition: &Value| {
        condition["type"] == "ScalingActive" && condition["status"] == "False"
    })
}

/// `linger` is how long to wait for caches to catch up, and for steps beyond the expected ones.
async fn play(lab: &Lab, trace: &Trace, linger: Duration) -> Outcome {
    let name = trace.name;
    let seen = RefCell::new(vec![trace.replicas]);
    let watch = async {
        let only = watcher::Config::default().fields(&format!("metadata.name={name}"));
        let targets = kube::Api::<ReplicationController>::default_namespaced(lab.cluster.client());
        let mut changes = watcher(targets, only)
            .default_backoff()
            .applied_objects()
            .boxed();
        while let Some(change) = changes.next().await {
            seen.borrow_mut().extend(
                change
                    .ok()
                    .and_then(|target| json!(target)["spec"]["replicas"].as_i64()),
            );
            seen.borrow_mut().dedup();
        }
    };
    let phases = async {
        create(lab, trace).await;
        let mut outcome = Outcome::new();
        let mut done = 1;
        for phase in &trace.phases {
            let replicas = seen.borrow()[done - 1];
            eventually(async || is_stuck(lab, name).await.then_some(()))
                .await
                .expect(name);
            replace_pods(lab, name, replicas, phase).await;
            sleep(linger).await;
            let usage = json!({"cpu": "50m", "memory": "10Mi"});
            lab.load(name, json!({"level": phase.level, "usage": usage, "metrics": {"rps": 10}, "labels": {"trace": name}}));
            eventually(async || {
                let has_stepped = seen.borrow().len() >= done + phase.steps.len();
                (has_stepped && is_stuck(lab, name).await == phase.is_stuck).then_some(())
            })
            .await;
            sleep(linger).await;
            let is_stuck = is_stuck(lab, name).await;
            lab.demand.remove_load("default", name);
            outcome.push((seen.borrow()[done..].to_vec(), is_stuck));
            done = seen.borrow().len();
        }
        lab.delete(&format!("{AUTOSCALERS}/{name}")).await;
        outcome
    };
    tokio::select! {
        biased;
        () = watch => panic!("the watch ended"),
        outcome = phases => outcome,
    }
}

async fn play_all(lab: &Lab, linger: Duration) -> Vec<Outcome> {
    join_all(traces::all().iter().map(|trace| play(lab, trace, linger))).await
}

#[track_caller]
fn assert_same(left: &[Outcome], right: &[Outcome]) {
    let outcomes = traces::all()
        .into_iter()
        .map(|trace| trace.name)
        .zip(left.iter().zip(right));
    let different: Vec<_> = outcomes
        .filter(|(_, (left, right))| left != right)
        .collect();
    assert!(different.is_empty(), "{different:?}");
}

static OURS: LazyLock<Vec<Outcome>> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .start_paused(true)
        .build();
    runtime
        .unwrap()
        .block_on(async { play_all(&Lab::embedded().await, Duration::from_secs(2)).await })
});

#[test]
fn ours_takes_the_steps_that_the_rules_give() {
    let expected = |trace: Trace| {
        trace
            .phases
            .into_iter()
            .map(|phase| (phase.steps, phase.is_stuck))
            .collect()
    };
    assert_same(
        &OURS,
        &traces::all().into_iter().map(expected).collect::<Vec<_>>(),
    );
}

#[test]
fn the_real_controller_takes_the_same_steps_as_ours() {
    let real = tokio::runtime::Runtime::new()
        .unwrap()
        .block_on(async { Some(play_all(&Lab::local().await?, Duration::from_secs(3)).await) });
    if let Some(real) = real {
        assert_same(&real, &OURS);
    }
}
