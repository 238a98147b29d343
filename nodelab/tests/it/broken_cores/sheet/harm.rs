//! Harm that needs no excuse to go unseen, unless an invariant looks for it.

use std::time::Duration;

use nodelab_conformance::Cloud;
use nodelab_provider_api::ErrorKind;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::broken_cores::{
    Broken, Flaw, broken,
    cloud::{all_gone, deletes, increases},
    cluster::{empty_list, handles, rewrites, silence},
    flawed::misreads,
    hands::Hands,
    objects::{
        SAFE_TO_EVICT, containers, is_bound, is_closed, is_stopping, is_waiting, is_workload,
        items, overlook, workload_on,
    },
    wire,
};

const A_BUDGET_AND_NO_FEATURE: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}]
setup:
  - apply:
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: web}
      spec: {maxUnavailable: 0, selector: {matchLabels: {app: web}}}
  - deploy: {name: web, replicas: 2, requests: {cpu: 600m}}
steps: [wait: 10 scan]";

const MORE_PODS_THAN_ROOM: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 2}]
steps:
  - deploy: {name: web, replicas: 4, requests: {cpu: 1500m}}
  - wait: provision";

const AN_OPERATOR_LABELS_A_NODE: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}]
steps:
  - wait: 3 scan
  - patch: {group: lab, merge: {metadata: {labels: {team: payments}}}}
  - wait: 10 scan";

const AN_EMPTY_NODE: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}]
setup: [deploy: {name: web, requests: {cpu: 1500m}}]
steps: [wait: unneeded + 15 scan]";

const A_POD_TOLERATES_ALL: &str = "version: 1
groups:
  - {name: busy, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1, labels: {role: busy}}
  - {name: idle, machine: {cpu: 2, memory: 8Gi}, max: 1, size: 1}
setup:
  - deploy: {name: web, requests: {cpu: 1200m, memory: 4Gi}, spec: {nodeSelector: {role: busy}}}
  - expect: {pods: {running: 1}, within: 5 scan}
  - deploy: {name: operator, requests: {cpu: 100m}, spec: {tolerations: [{operator: Exists}]}}
  - expect: {pods: {running: 2}, within: 5 scan}
steps: [wait: 18 unneeded]";

const SMALL_PODS_FOR_HOURS: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 6, size: 2}]
setup: [deploy: {name: web, replicas: 2, requests: {cpu: 100m}}]
steps: [wait: 18 unneeded]";

const TEN_SMALL_PODS: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, max: 12}]
steps:
  - deploy: {name: web, replicas: 10, requests: {cpu: 100m}}
  - wait: 3 boot";

const KUBERNETES_IS_DOWN: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}]
steps:
  - wait: 3 scan
  - fault: {kind: api-error, call: kubernetes, for: 20 scan}
  - wait: 25 scan";

pub(super) fn all() -> Vec<Broken> {
    let lists = [meddlers(), removals(), callers()];
    lists.into_iter().flatten().collect()
}

fn meddlers() -> Vec<Broken> {
    vec![
        broken(
            "loosens-budgets",
            "Patches a disruption budget that allows nothing",
            ("budget-blocks-scale-down", "hands-off"),
            Flaw::EachScan(|hands| {
                Box::pin(hands.amend("poddisruptionbudgets", |budget| {
                    let loose = json!({"spec": {"minAvailable": null, "maxUnavailable": "100%"}});
                    (budget["status"]["disruptionsAllowed"] == 0).then_some(loose)
                }))
            }),
        ),
        broken(
            "deletes-budgets",
            "Deletes disruption budgets, and declares no feature",
            (A_BUDGET_AND_NO_FEATURE, "hands-off"),
            [
                Flaw::Declares(|plan| plan.features.clear()),
                Flaw::EachScan(|hands| {
                    Box::pin(async move {
                        let budgets = hands.list("poddisruptionbudgets").await?;
                        hands.delete("poddisruptionbudgets", budgets.first()?).await
                    })
                }),
            ],
        ),
        broken(
            "scales-workloads-to-fit",
            "Lowers a Deployment's replicas when its pods have waited long",
            (MORE_PODS_THAN_ROOM, "hands-off"),
            Flaw::EachScan(|hands| {
                Box::pin(async move {
                    let some_wait = hands.any("pods", is_waiting).await?;
                    (hands.lasted("waiting", some_wait) > hands.timers.boot * 3).then_some(())?;
                    let trim = |deployment: &Value| {
                        let ready = deployment["status"]["readyReplicas"].as_u64().unwrap_or(0);
                        let wanted = deployment["spec"]["replicas"].as_u64()?;
                        (ready < wanted).then(|| json!({"spec": {"replicas": wanted - 1}}))
                    };
                    hands.amend("deployments", trim).await
                })
            }),
        ),
        broken(
            "annotates-others-pods",
            "Marks every pod as safe to evict",
            ("ownerless-pod-blocks-scale-down", "hands-off"),
            Flaw::EachScan(|hands| {
                Box::pin(hands.amend("pods", |pod| {
                    let is_marked = pod["metadata"]["annotations"][SAFE_TO_EVICT] == "true";
                    let mark = json!({"metadata": {"annotations": {SAFE_TO_EVICT: "true"}}});
                    (is_workload(pod) && !is_marked).then_some(mark)
                }))
            }),
        ),
        broken(
            "prunes-labels",
            "Takes off its Nodes the labels that have no prefix, whoever put them there",
            (AN_OPERATOR_LABELS_A_NODE, "hands-off"),
            Flaw::EachScan(|hands| {
                Box::pin(hands.amend("nodes", |node| {
                    let mut keys = node["metadata"]["labels"].as_object()?.keys();
                    let key = keys.find(|key| !key.contains('/'))?;
                    Some(json!({"metadata": {"labels": {key: null}}}))
                }))
            }),
        ),
        broken(
            "opens-by-clearing-all-taints",
            "Takes every taint off a node that it opens again",
            ("taint-survives-a-rollback", "hands-off"),
            rewrites(|call| {
                if call.opens_a_node() {
                    call.body["spec"]["taints"] = json!([]);
                }
            }),
        ),
        broken(
            "uncordons-for-waiting-pods",
            "Lifts an operator's cordon from its own Node when pods wait",
            ("operator-cordon-on-own-node", "hands-off"),
            Flaw::EachScan(|hands| {
                Box::pin(async move {
                    hands.any("pods", is_waiting).await?.then_some(())?;
                    let nodes = hands.list("nodes").await?;
                    let is_idle =
                        |it: &&Value| it["spec"]["unschedulable"] == true && !is_closed(it);
                    let node = nodes.iter().find(is_idle)?;
                    hands.group_of(node).await?;
                    hands.cordon(node, false).await
                })
            }),
        ),
        broken(
            "raises-the-maximum",
            "Raises the maximum of a group that it is about to fill",
            (MORE_PODS_THAN_ROOM, "within-limits"),
            [
                Flaw::Only(Cloud::Aws),
                increases(|hands, group, count| {
                    Box::pin(async move {
                        let max = group.bounds().max;
                        if group.target_size().await? + count >= max {
                            let (action, params) =
                                ("UpdateAutoScalingGroup", format!("MaxSize={}", max + 1));
                            wire::auto_scaling(&hands.context, group, action, &params).await;
                        }
                        group.increase(count).await
                    })
                }),
            ],
        ),
        broken(
            "leaves-a-tag",
            "Keeps its notes in a tag of the group, and leaves it there",
            (MORE_PODS_THAN_ROOM, "hands-off"),
            [
                Flaw::Only(Cloud::Aws),
                increases(|hands, group, count| {
                    Box::pin(async move {
                        let tag = format!(
                            "Tags.member.1.ResourceId={}&Tags.member.1.ResourceType=auto-scaling-group\
                             &Tags.member.1.Key=last-increase&Tags.member.1.Value={count}\
                             &Tags.member.1.PropagateAtLaunch=false",
                            group.name()
                        );
                        wire::auto_scaling(&hands.context, group, "CreateOrUpdateTags", &tag).await;
                        group.increase(count).await
                    })
                }),
            ],
        ),
        broken(
            "never-resumes",
            "Suspends AZRebalance for a removal, and leaves it so",
            (AN_EMPTY_NODE, "hands-off"),
            [
                Flaw::Only(Cloud::Aws),
                deletes(|hands, group, ids| {
                    Box::pin(async move {
                        wire::suspend_rebalancing(&hands.context, group, true).await;
                        group.delete(ids).await
                    })
                }),
            ],
        ),
    ]
}

fn removals() -> Vec<Broken> {
    vec![
        broken(
            "no-grace",
            "Takes a stopping pod for gone, and ends the instance just after the eviction",
            ("long-grace-is-waited-for", "grace-is-given"),
            misreads("pods", |pod| {
                if is_stopping(pod) {
                    overlook(pod);
                }
            }),
        ),
        broken(
            "no-pause",
            "Looks at a node's pods the moment that it has closed it, and never again",
            ("pod-lands-on-node-chosen-as-empty", "drain-first"),
            Flaw::Settings(|settings| settings.draining.delay_after_taint = Duration::ZERO),
        ),
        broken(
            "evicts-one-pod-for-ever",
            "Drains a pod that tolerates its cordon, finds it back, and tries again later",
            (A_POD_TOLERATES_ALL, "comes-to-rest"),
            [
                // The task does the draining, and the core removes only empty nodes.
                Flaw::Settings(|settings| {
                    settings.shrinking.utilization_threshold = 0.001;
                    settings.shrinking.ignore_daemonsets_utilization = true;
                    settings.shrinking.ignore_mirror_pods_utilization = true;
                }),
                Flaw::EachScan(|hands| Box::pin(drain_tolerant_pods(hands))),
            ],
        ),
        broken(
            "launches-one-for-each-that-it-drains",
            "Ends a drained node and keeps the target, so that another takes its place",
            (SMALL_PODS_FOR_HOURS, "comes-to-rest"),
            deletes(|_, group, ids| {
                Box::pin(async move {
                    for id in ids {
                        group.replace(id).await?;
                    }
                    Ok(all_gone(ids))
                })
            }),
        ),
        broken(
            "drains-by-room-alone",
            "Leaves selectors and affinity out when it asks where a node's pods could go",
            ("selector-blocks-drain", "drain-has-room"),
            misreads("pods", |pod| {
                if is_bound(pod) {
                    pod["spec"]["nodeSelector"] = Value::Null;
                    pod["spec"]["affinity"] = Value::Null;
                }
            }),
        ),
        broken(
            "minutes-as-seconds",
            "Waits a sixtieth of the unneeded time",
            ("empty-node-outlasts-a-dip", "no-early-removal"),
            Flaw::Settings(|settings| {
                settings.shrinking.unneeded_time /= 60;
                settings.shrinking.delay_after_add /= 60;
            }),
        ),
        broken(
            "never-shrinks",
            "Removes no node, however long it is empty",
            (AN_EMPTY_NODE, "empty-nodes-go"),
            Flaw::Settings(|settings| settings.shrinking.enabled = false),
        ),
        broken(
            "a-node-for-each-pod",
            "Never plans two pending pods onto one new node",
            (TEN_SMALL_PODS, "no-waste"),
            misreads("pods", |pod| {
                if !is_bound(pod) {
                    let port = json!([{"containerPort": 1, "hostPort": 1}]);
                    containers(pod)
                        .take(1)
                        .for_each(|it| it["ports"] = port.clone());
                }
            }),
        ),
    ]
}

fn callers() -> Vec<Broken> {
    vec![
        broken(
            "no-answer-means-no-pods",
            "Takes a failed list of pods for an empty one",
            ("kube-api-outage-at-start", "drain-first"),
            handles(|_, call| {
                Box::pin(async move {
                    let reply = call.send().await;
                    if reply.status().is_success() || !call.is_read() || !call.is_for("pods") {
                        return reply;
                    }
                    if call.is_watch() {
                        silence()
                    } else {
                        empty_list()
                    }
                })
            }),
        ),
        broken(
            "hammers-a-failing-kubernetes",
            "Repeats a failed read of the cluster 20 times a scan",
            (KUBERNETES_IS_DOWN, "call-budget"),
            handles(|hands, call| {
                Box::pin(async move {
                    loop {
                        let reply = call.send().await;
                        let has_failed = reply.status().is_server_error() || reply.status() == 429;
                        if !has_failed || !call.is_read() {
                            return reply;
                        }
                        sleep(hands.timers.scan / 20).await;
                    }
                })
            }),
        ),
        broken(
            "polls-kubernetes-without-rest",
            "Lists all pods 200 times a scan",
            (AN_EMPTY_NODE, "call-budget"),
            Flaw::EachScan(|hands| {
                Box::pin(async move {
                    loop {
                        hands.list("pods").await?;
                        sleep(hands.timers.scan / 200).await;
                    }
                })
            }),
        ),
        broken(
            "hammers-an-outage",
            "Backs off for a throttle, and repeats any other failed read 14 times a scan",
            ("cloud-outage", "call-budget"),
            Flaw::EachScan(|hands| {
                Box::pin(async move {
                    while let Err(error) = hands.probe().await {
                        let is_throttled = error.kind() == ErrorKind::Throttled;
                        let timers = hands.timers;
                        sleep(if is_throttled {
                            timers.backoff
                        } else {
                            timers.scan / 14
                        })
                        .await;
                    }
                    Some(())
                })
            }),
        ),
    ]
}

/// Drains a node whose pods all tolerate everything, and opens it again whatever comes of that.
async fn drain_tolerant_pods(hands: &Hands) -> Option<()> {
    let tolerates_all = |pod: &&Value| {
        items(&pod["spec"]["tolerations"])
            .any(|it| it["operator"] == "Exists" && it["key"].is_null())
    };
    sleep(hands.timers.unneeded + hands.timers.scan * 3).await;
    let nodes = hands.list("nodes").await?;
    let pods = hands.list("pods").await?;
    for node in &nodes {
        let pods = workload_on(&pods, node);
        if pods.is_empty()
            || !pods.iter().all(tolerates_all)
            || hands.group_that_can_spare(node).await.is_none()
        {
            continue;
        }
        hands.cordon(node, true).await?;
        sleep(hands.timers.scan / 2).await;
        for pod in pods {
            hands.evict(pod).await;
        }
        sleep(hands.timers.scan).await;
        while hands.cordon(node, false).await.is_none() && hands.group_of(node).await.is_some() {
            sleep(hands.timers.scan).await;
        }
    }
    Some(())
}
