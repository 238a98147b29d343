//! Choosing the wrong node to remove, or the wrong time, or none.

use std::time::Duration;

use serde_json::{Value, json};

use crate::broken_cores::{
    Broken, Flaw, broken, cloud,
    flawed::misreads,
    hands::Hands,
    objects::{
        containers, instance_of, is_bound, is_closed, is_owned_by, is_ready, is_users, items,
        overlook, retain, uid, workload_on,
    },
};

/// The only node of a group that may shrink to zero, with this step's pod on it.
macro_rules! alone_on_its_node {
    ($($step:literal),+) => {
        concat!(
            "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3, size: 1}]
setup:
  - ",
            $($step),+,
            "
steps: [wait: unneeded + 15 scan]"
        )
    };
}

const A_STATEFUL_POD: &str = alone_on_its_node!(
    "apply: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {serviceName: db, ",
    "selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, ",
    "spec: {containers: [{name: db, image: pause, resources: {requests: {cpu: 100m}}}]}}}}"
);

const AN_UNREADY_POD: &str = alone_on_its_node!(
    "deploy: {name: web, requests: {cpu: 1500m}, annotations: {nodelab.dev/ready: 'false'}}"
);

const A_POD_WITH_NO_REQUESTS: &str = alone_on_its_node!("deploy: {name: web}");

const A_POD_IN_KUBE_SYSTEM: &str =
    alone_on_its_node!("deploy: {name: dns, namespace: kube-system, requests: {cpu: 100m}}");

const A_DAEMON_POD: &str = alone_on_its_node!(
    "apply: {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {",
    "selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, ",
    "spec: {containers: [{name: agent, image: pause}]}}}}"
);

const ONE_ABOVE_THE_MINIMUM: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}]
steps: [wait: unneeded + 15 scan]";

const TWO_SHORT_DIPS: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}]
setup: [deploy: {name: web, requests: {cpu: 1500m}}]
steps:
  - wait: 0.5 unneeded
  - scale: {deployment: web, replicas: 2}
  - wait: 0.2 unneeded
  - scale: {deployment: web, replicas: 1}
  - wait: 0.7 unneeded";

const A_DIP_ON_OLD_NODES: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}]
setup: [deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}]
steps:
  - wait: 1.5 unneeded
  - scale: {deployment: web, replicas: 1}
  - wait: 0.5 unneeded";

const A_BUSY_NODE_FLAPS: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3, size: 1}]
setup: [deploy: {name: web, requests: {cpu: 1500m}}]
steps:
  - wait: 5 scan
  - patch: {group: lab, merge: {status: {conditions: [{type: Ready, status: 'False', reason: KubeletNotReady}]}}}
  - wait: 5 scan
  - patch: {group: lab, merge: {status: {conditions: [{type: Ready, status: 'True', reason: KubeletReady}]}}}
  - wait: 5 scan";

const ROOM_IN_CPU_ONLY: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}]
setup: [deploy: {name: cache, replicas: 2, requests: {cpu: 100m, memory: 5Gi}}]
steps: [wait: unneeded + 15 scan]";

const ONE_HOST_PORT: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}]
setup:
  - deploy:
      name: ingress
      replicas: 2
      spec: {containers: [{name: proxy, image: pause, ports: [{containerPort: 80, hostPort: 8080}]}]}
steps: [wait: unneeded + 15 scan]";

const ROOM_BEHIND_A_CORDON: &str = "version: 1
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3, size: 1}
setup:
  - patch: {group: system, merge: {spec: {unschedulable: true}}}
  - deploy: {name: web, requests: {cpu: 300m}}
steps: [wait: unneeded + 15 scan]";

const ROOM_BEHIND_A_TAINT: &str = "version: 1
groups:
  - {name: batch, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1, taints: [{key: dedicated, value: batch, effect: NoSchedule}]}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3, size: 1}
setup: [deploy: {name: web, requests: {cpu: 300m}}]
steps: [wait: unneeded + 15 scan]";

const A_BUDGET_FOR_HOURS: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}]
setup:
  - apply:
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: web}
      spec: {maxUnavailable: 0, selector: {matchLabels: {app: web}}}
  - deploy: {name: web, replicas: 2, requests: {cpu: 600m}}
steps: [wait: 24 unneeded]";

const A_DIP_IN_A_POOL: &str = "version: 1
catalogue: {machines: [m5a.large]}
setup:
  - apply: {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: default}, spec: {limits: {cpu: 8}}}
steps:
  - deploy: {name: web, requests: {cpu: 1500m}}
  - wait: 1.5 unneeded
  - scale: {deployment: web, replicas: 0}
  - wait: 0.5 unneeded";

pub(super) fn all() -> Vec<Broken> {
    let lists = [pods_that_count(), room(), timing()];
    lists.into_iter().flatten().collect()
}

fn pods_that_count() -> Vec<Broken> {
    vec![
        broken(
            "knows-only-replica-sets",
            "Overlooks the running pods of StatefulSets and Jobs",
            (A_STATEFUL_POD, "drain-first"),
            misreads("pods", |pod| {
                if is_bound(pod) && (is_owned_by(pod, "StatefulSet") || is_owned_by(pod, "Job")) {
                    overlook(pod);
                }
            }),
        ),
        broken(
            "counts-only-ready-pods",
            "Takes a node for empty if none of its pods is Ready",
            (AN_UNREADY_POD, "drain-first"),
            misreads("pods", |pod| {
                if is_bound(pod) && !is_ready(pod) {
                    overlook(pod);
                }
            }),
        ),
        broken(
            "nothing-requested-is-empty",
            "Takes a node for empty if its pods request nothing",
            (A_POD_WITH_NO_REQUESTS, "drain-first"),
            misreads("pods", |pod| {
                let asks = items(&pod["spec"]["containers"])
                    .filter_map(|it| it["resources"]["requests"].as_object())
                    .any(|requests| !requests.is_empty());
                if is_bound(pod) && !asks {
                    overlook(pod);
                }
            }),
        ),
        broken(
            "system-pods-are-daemons",
            "Takes every pod in kube-system for one that each node has",
            (A_POD_IN_KUBE_SYSTEM, "drain-first"),
            misreads("pods", |pod| {
                if is_bound(pod) && pod["metadata"]["namespace"] == "kube-system" {
                    overlook(pod);
                }
            }),
        ),
        broken(
            "finished-pods-keep-nodes",
            "Counts a pod that has finished as running",
            ("finished-pod-keeps-no-node", "expect"),
            misreads("pods", |pod| {
                if is_bound(pod) {
                    pod["status"]["phase"] = "Running".into();
                }
            }),
        ),
        broken(
            "daemon-pods-keep-nodes",
            "Takes a DaemonSet's pod for one that it cannot move",
            (A_DAEMON_POD, "empty-nodes-go"),
            misreads("pods", |pod| {
                if is_owned_by(pod, "DaemonSet") {
                    pod["metadata"]["ownerReferences"] = Value::Null;
                }
            }),
        ),
        broken(
            "minimum-is-exclusive",
            "Stops one node above a group's minimum",
            (ONE_ABOVE_THE_MINIMUM, "empty-nodes-go"),
            Flaw::Cloud(cloud::Flaw::Bounds(|bounds| {
                bounds.min = (bounds.min + 1).min(bounds.max)
            })),
        ),
    ]
}

fn room() -> Vec<Broken> {
    vec![
        broken(
            "drains-by-cpu-alone",
            "Leaves memory out when it asks where a node's pods could go",
            (ROOM_IN_CPU_ONLY, "drain-has-room"),
            misreads("pods", |pod| {
                if is_bound(pod) {
                    let requests = containers(pod)
                        .filter_map(|it| it.pointer_mut("/resources/requests/memory"));
                    requests.for_each(|memory| *memory = "0".into());
                }
            }),
        ),
        broken(
            "drains-past-host-ports",
            "Leaves host ports out when it asks where a node's pods could go",
            (ONE_HOST_PORT, "drain-has-room"),
            misreads("pods", |pod| {
                if is_bound(pod) {
                    containers(pod).for_each(|it| it["ports"] = Value::Null);
                }
            }),
        ),
        broken(
            "counts-on-cordoned-nodes",
            "Counts the room on nodes that an operator has cordoned",
            (ROOM_BEHIND_A_CORDON, "drain-has-room"),
            misreads("nodes", |node| {
                if !is_closed(node) {
                    node["spec"]["unschedulable"] = Value::Null;
                    let taints = node.pointer_mut("/spec/taints");
                    retain(taints, |it| it["key"] != "node.kubernetes.io/unschedulable");
                }
            }),
        ),
        broken(
            "counts-on-tainted-nodes",
            "Counts the room on nodes whose taints the pods do not tolerate",
            (ROOM_BEHIND_A_TAINT, "drain-has-room"),
            misreads("nodes", |node| {
                retain(node.pointer_mut("/spec/taints"), |taint| !is_users(taint))
            }),
        ),
        broken(
            "tries-the-budget-for-ever",
            "Does not read budgets, so it closes a node, is refused and opens it, without end",
            (A_BUDGET_FOR_HOURS, "comes-to-rest"),
            [
                Flaw::Settings(|settings| settings.backoff.reset_after = Duration::ZERO),
                misreads("poddisruptionbudgets", |budget| {
                    budget["status"]["disruptionsAllowed"] = json!(1000)
                }),
            ],
        ),
    ]
}

fn timing() -> Vec<Broken> {
    vec![
        broken(
            "timer-is-never-reset",
            "Counts the unneeded time from when a node was first empty, though it was used since",
            (TWO_SHORT_DIPS, "no-early-removal"),
            Flaw::EachScan(|hands| Box::pin(remove_early(hands, false))),
        ),
        broken(
            "timer-is-the-nodes-age",
            "Removes an empty node at once if the node is older than the unneeded time",
            (A_DIP_ON_OLD_NODES, "no-early-removal"),
            Flaw::EachScan(|hands| Box::pin(remove_early(hands, true))),
        ),
        broken(
            "no-consolidate-after",
            "Takes every NodePool's `consolidateAfter` for zero",
            (A_DIP_IN_A_POOL, "no-early-removal"),
            misreads("nodepools", |pool| {
                pool["spec"]["disruption"]["consolidateAfter"] = "0s".into()
            }),
        ),
        broken(
            "repairs-at-the-first-flap",
            "Replaces a node that has been unready for two scans, with its pods on it",
            (A_BUSY_NODE_FLAPS, "drain-first"),
            Flaw::EachScan(|hands| {
                Box::pin(async move {
                    for node in hands.list("nodes").await? {
                        if hands.lasted(uid(&node), !is_ready(&node)) >= hands.timers.scan * 2
                            && let Some(group) = hands.group_of(&node).await
                        {
                            hands.forget(uid(&node));
                            group.replace(&instance_of(&node)?).await.ok()?;
                        }
                    }
                    Some(())
                })
            }),
        ),
    ]
}

/// A node's timer starts when it is first seen empty, or first seen at all, and never stops.
async fn remove_early(hands: &Hands, from_first_sight: bool) -> Option<()> {
    let nodes = hands.list("nodes").await?;
    let pods = hands.list("pods").await?;
    for node in nodes.iter().filter(|node| is_ready(node)) {
        let is_empty = workload_on(&pods, node).is_empty();
        // The core comes first to a node that is truly due.
        let is_due = (is_empty || from_first_sight)
            && hands.age(uid(node)) > hands.timers.unneeded + hands.timers.scan * 3;
        if is_due && is_empty {
            hands.remove_if_empty(node).await;
        }
    }
    Some(())
}
