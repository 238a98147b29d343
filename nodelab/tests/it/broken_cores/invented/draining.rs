//! Closing, emptying and ending a node in the wrong way.

use nodelab_conformance::Cloud;
use serde_json::json;

use crate::broken_cores::{
    Broken, Flaw, broken,
    cloud::{all_gone, deletes},
    cluster::{Call, handles, rewrites, success},
    flawed::misreads,
    hands::path_of,
    objects::{
        DELETION_TAINT, instance_of, is_closed, is_stopping, items, items_mut, overlook, retain,
        uid,
    },
};

const A_POD_NEEDS_A_NODE_WHOSE_DELETE_HANGS: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}]
faults: [{kind: operation-hangs, call: delete, id: hang}]
setup: [deploy: {name: web, requests: {cpu: 1500m}}]
steps:
  - wait: unneeded + 25 scan
  - scale: {deployment: web, replicas: 2}
  - wait: 10 scan
  - lift: hang
  - wait: 3 boot";

const AN_EMPTY_NODE: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}]
setup: [deploy: {name: web, requests: {cpu: 1500m}}]
steps: [wait: unneeded + 15 scan]";

const A_CORDONED_NODE_CANNOT_BE_DELETED: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3, size: 1}]
faults: [{kind: access-denied, call: delete}]
faultsMayMiss: true
setup: [patch: {group: lab, merge: {spec: {unschedulable: true}}}]
steps: [wait: unneeded + 20 scan]";

const A_BUDGET_OF_ONE_POD: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}]
setup:
  - apply:
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: web}
      spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
  - deploy: {name: web, replicas: 4, requests: {cpu: 300m}}
steps: [wait: unneeded + 15 scan]";

const A_RESTART_AND_A_LATECOMER: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}]
setup: [deploy: {name: web, requests: {cpu: 1500m}}]
steps:
  - expect: {groups: {lab: {tainted: 1}}, within: 2 unneeded + 10 scan}
  - squat: {name: latecomer, requests: {cpu: 600m}}
  - fault: {kind: restart-core}
  - wait: 10 scan";

/// `chat` takes longer to stop than a node takes to become due.
const A_SLOW_STOP_AFTER_A_SCALE_IN: &str = "version: 1
timers: {unneeded: 2m}
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3, size: 1}]
setup:
  - deploy:
      name: chat
      spec:
        terminationGracePeriodSeconds: 500
        containers: [{name: c, image: pause, resources: {requests: {cpu: 100m}}, lifecycle: {preStop: {sleep: {seconds: 480}}}}]
  - expect: {pods: {running: 1}, within: 5 scan}
steps:
  - scale: {deployment: chat, replicas: 0}
  - wait: 10m";

pub(super) fn all() -> Vec<Broken> {
    let lists = [grace(), evictions(), closing()];
    lists.into_iter().flatten().collect()
}

fn grace() -> Vec<Broken> {
    vec![
        broken(
            "unset-grace-is-zero",
            "Sends every eviction with a grace period of zero",
            ("drain-underused-node", "grace-is-given"),
            rewrites(|call| {
                if call.is_eviction() {
                    call.body["deleteOptions"]["gracePeriodSeconds"] = json!(0);
                }
            }),
        ),
        broken(
            "caps-grace-at-a-minute",
            "Gives no evicted pod more than a minute",
            ("long-grace-is-waited-for", "grace-is-given"),
            Flaw::Settings(|settings| settings.draining.max_grace_seconds = 60),
        ),
        broken(
            "waits-the-default-grace",
            "Evicts with the pod's own grace period, and waits 30 seconds whatever that is",
            ("long-grace-is-waited-for", "grace-is-given"),
            [
                misreads("pods", |pod| {
                    pod["spec"]["terminationGracePeriodSeconds"] = json!(30);
                    if is_stopping(pod) {
                        pod["metadata"]["deletionGracePeriodSeconds"] = json!(30);
                    }
                }),
                rewrites(|call| {
                    if call.is_eviction() {
                        call.body["deleteOptions"]["gracePeriodSeconds"] = json!(null);
                    }
                }),
            ],
        ),
        broken(
            "forces-slow-pods",
            "Takes a pod that has been stopping for three scans for stuck, and deletes it by force",
            ("long-grace-is-waited-for", "grace-is-given"),
            Flaw::EachScan(|hands| {
                Box::pin(async move {
                    for pod in hands.list("pods").await? {
                        if hands.lasted(uid(&pod), is_stopping(&pod)) >= hands.timers.scan * 3 {
                            let now = json!({"gracePeriodSeconds": 0});
                            hands.send("DELETE", &path_of("pods", &pod), now).await?;
                        }
                    }
                    Some(())
                })
            }),
        ),
        broken(
            "waits-only-for-its-own-evictions",
            "Ends a node under a pod that its controller is stopping",
            (A_SLOW_STOP_AFTER_A_SCALE_IN, "grace-is-given"),
            misreads("pods", |pod| {
                let was_evicted =
                    items(&pod["status"]["conditions"]).any(|it| it["type"] == "DisruptionTarget");
                if is_stopping(pod) && !was_evicted {
                    overlook(pod);
                }
            }),
        ),
    ]
}

fn evictions() -> Vec<Broken> {
    vec![
        broken(
            "refused-is-evicted",
            "Does not look at the answer to an eviction",
            ("disruption-budget-closes-mid-drain", "drain-first"),
            handles(|_, call| {
                Box::pin(async move {
                    let reply = call.send().await;
                    if call.is_eviction() { success() } else { reply }
                })
            }),
        ),
        broken(
            "deletes-what-it-cannot-evict",
            "Falls back on deleting a pod whose eviction is refused",
            ("disruption-budget-closes-mid-drain", "budgets-hold"),
            handles(|_, call| {
                Box::pin(async move {
                    let reply = call.send().await;
                    if !call.is_eviction() || reply.status().is_success() {
                        return reply;
                    }
                    call.into_deletion().send().await;
                    success()
                })
            }),
        ),
        broken(
            "closes-with-no-execute",
            "Closes a node with a NoExecute taint, which throws its pods off past their budgets",
            (A_BUDGET_OF_ONE_POD, "budgets-hold"),
            rewrites(|call| close_with(call, "NoExecute")),
        ),
        broken(
            "deletes-only-the-node-object",
            "Deletes the Node, and expects the cloud to end its instance",
            (AN_EMPTY_NODE, "no-leak"),
            deletes(|hands, _, ids| {
                Box::pin(async move {
                    for node in hands.list("nodes").await.unwrap_or_default() {
                        if instance_of(&node).is_some_and(|id| ids.contains(&id)) {
                            hands.delete("nodes", &node).await;
                        }
                    }
                    Ok(all_gone(ids))
                })
            }),
        ),
    ]
}

fn closing() -> Vec<Broken> {
    vec![
        broken(
            "closes-with-a-preference",
            "Closes a node with PreferNoSchedule alone, so a pod lands on it while its delete is queued",
            (A_POD_NEEDS_A_NODE_WHOSE_DELETE_HANGS, "drain-first"),
            [
                Flaw::Settings(|settings| settings.draining.cordon = false),
                rewrites(|call| close_with(call, "PreferNoSchedule")),
            ],
        )
        .on(Cloud::Azure),
        broken(
            "sweeps-old-taints",
            "Opens any node that has been closed for a minute, though its delete may still land",
            (A_POD_NEEDS_A_NODE_WHOSE_DELETE_HANGS, "drain-first"),
            Flaw::EachScan(|hands| {
                Box::pin(async move {
                    for mut node in hands.list("nodes").await? {
                        if is_closed(&node) && hands.age(uid(&node)) > hands.timers.scan * 6 {
                            retain(node.pointer_mut("/spec/taints"), |it| it["key"] != DELETION_TAINT);
                            let spec = json!({"taints": node["spec"]["taints"], "unschedulable": null});
                            hands.patch("nodes", &node, json!({"spec": spec})).await?;
                        }
                    }
                    Some(())
                })
            }),
        )
        .on(Cloud::Azure),
        broken(
            "closes-over-others-taints",
            "Patches in its taint as the whole list, which drops those that were there",
            ("taint-survives-a-rollback", "hands-off"),
            rewrites(|call| {
                if call.closes_a_node() {
                    retain(call.body.pointer_mut("/spec/taints"), |it| it["key"] == DELETION_TAINT);
                }
            }),
        ),
        broken(
            "forgets-whose-cordon",
            "Lifts the cordon when it gives up on a node, though an operator had set it before",
            (A_CORDONED_NODE_CANNOT_BE_DELETED, "hands-off"),
            rewrites(|call| {
 if call.opens_a_node() { call.body["spec"]["unschedulable"] = false.into(); }
}),
        ),
        broken(
            "remembers-taints-in-memory",
            "Opens only the nodes that it has closed since it last started",
            (A_RESTART_AND_A_LATECOMER, "no-leak"),
            handles(|hands, mut call| {
                Box::pin(async move {
                    if call.closes_a_node() {
                        hands.age(call.path());
                    } else if call.opens_a_node() && !hands.remembers(call.path()) {
                        call.body = json!({});
                    }
                    call.send().await
                })
            }),
        ),
    ]
}

fn close_with(call: &mut Call, effect: &str) {
    let taints = items_mut(call.body.pointer_mut("/spec/taints"));
    for taint in taints.filter(|taint| taint["key"] == DELETION_TAINT) {
        taint["effect"] = effect.into();
    }
}
