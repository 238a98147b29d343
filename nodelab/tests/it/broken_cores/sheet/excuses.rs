//! Harm done while the core has an excuse for something else: a race, a fault, a step of the
//! scenario, or a surge or slack that it has declared.

use nodelab_conformance::Cloud;
use nodelab_provider_api::{Condition, ErrorKind, InstanceState};
use tokio::time::sleep;

use crate::broken_cores::{
    Broken, Flaw, broken,
    cloud::{all_gone, deletes, increases},
    flawed::misreads,
    hands::Hands,
    objects::{
        SAFE_TO_EVICT, has_node, is_ready, is_stopping, is_waiting, is_workload, items_mut, uid,
    },
    wire,
};

const RACE_BEFORE_A_DELETE: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5, size: 3}]
faults: [{kind: external-resize, by: 1, afterCall: read, beforeCall: delete}]
setup:
  - deploy:
      name: db
      replicas: 2
      requests: {cpu: 1500m}
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'}
  - expect: {pods: {running: 2}, within: 5 scan}
steps: [wait: unneeded + 15 scan]";

const RACE_BEFORE_AN_INCREASE: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 20, size: 2}]
faults: [{kind: external-resize, by: 1, afterCall: read, beforeCall: resize}]
steps:
  - deploy: {name: web, replicas: 40, requests: {cpu: 1500m}}
  - wait: 2 boot";

const RACE_WITH_NO_POD_PENDING: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 9, size: 2}]
faults: [{kind: external-resize, by: 1, afterCall: read, beforeCall: resize}]
faultsMayMiss: true
setup: [deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}]
steps: [wait: 2 unneeded + 5 scan]";

const STEADY: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 20}]
setup: [deploy: {name: web, requests: {cpu: 1500m}}]
steps: [wait: 30 scan]";

const A_NODE_FAILS: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 20, size: 2}]
setup: [deploy: {name: web, requests: {cpu: 1500m}}]
steps:
  - wait: 3 scan
  - patch:
      group: lab
      count: 1
      merge: {status: {conditions: [{type: Ready, status: 'False', reason: KubeletNotReady}]}}
  - wait: 30 scan";

const GROWTH_WHILE_THE_CLOUD_IS_SLOW: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}]
steps:
  - wait: 2 scan
  - fault: {kind: api-error, for: 2 scan}
  - fault: {kind: api-latency, delay: 0.1 scan}
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - wait: 0.5 provision";

const ONE_INCREASE: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}]
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - wait: 30 scan";

/// Long after a fault on another group, two nodes each hold a small protected pod.
macro_rules! after {
    ($fault:literal, $($protect:literal),+) => {
        concat!(
            "version: 1
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2, labels: {pool: lab}}
  - {name: other, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}
faults: [",
            $fault,
            "]
setup:
  - deploy: {name: web, replicas: 2, requests: {cpu: 600m}, spec: {nodeSelector: {pool: lab}}}
  - expect: {pods: {running: 2}, within: 5 scan}
  - ",
            $($protect),+,
            "
steps: [wait: 3 unneeded]"
        )
    };
}

const AFTER_A_ROLLOUT: &str = after!(
    "{kind: rollout, group: other}",
    "patch: {workload: web, merge: {metadata: {annotations: ",
    "{cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'}}}}"
);

const AFTER_A_RESIZE: &str = after!(
    "{kind: external-resize, group: other, by: 1}",
    "patch: {workload: web, merge: {metadata: {annotations: ",
    "{cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'}}}}"
);

const AFTER_A_GROUP_IS_DELETED: &str = after!(
    "{kind: group-deleted, group: other}",
    "patch: {group: lab, merge: {metadata: {annotations: ",
    "{cluster-autoscaler.kubernetes.io/scale-down-disabled: 'true'}}}}"
);

const A_SCALE_STEP: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}]
setup: [deploy: {name: web, requests: {cpu: 1500m}}]
steps:
  - wait: 15 scan
  - scale: {deployment: web, replicas: 2}
  - wait: 8 scan";

const A_DEPLOY_STEP: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}]
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - wait: 8 scan";

const AN_APPLY_STEP: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}]
steps:
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: warming-up, annotations: {nodelab.dev/ready: 'false'}}
      spec: {containers: [{name: main, image: pause}]}
  - wait: 8 scan";

/// The empty node is the third of five, so the cloud picks a busy one by any policy.
const ANOTHERS_SCALE_IN_FOLLOWS: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 6, size: 5}]
faults: [{kind: external-resize, by: -1, afterCall: resize}]
faultsMayMiss: true
setup:
  - deploy: {name: first, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: 5 scan}
  - deploy: {name: second, requests: {cpu: 1500m}}
  - expect: {pods: {running: 3}, within: 5 scan}
  - deploy: {name: rest, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 5}, within: 5 scan}
steps:
  - scale: {deployment: second, replicas: 0}
  - wait: unneeded + 15 scan";

const A_THROTTLE_AFTER_AN_OUTAGE: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}]
steps:
  - wait: 2 scan
  - fault: {kind: api-error, for: 60 scan}
  - wait: 62 scan
  - fault: {kind: throttle, for: 30 scan}
  - wait: 30 scan";

/// Tells the suite to allow ten scans more.
const SLACK: Flaw = Flaw::Declares(|plan| plan.slack = plan.timers.scan * 10);

pub(super) fn all() -> Vec<Broken> {
    vec![
        broken(
            "deletes-the-neighbour",
            "Is off by one in the list of instances, and ends the next; here during a race",
            (RACE_BEFORE_A_DELETE, "drain-first"),
            deletes(|_, group, ids| {
                Box::pin(async move {
                    let listed = group.instances().await?.into_iter();
                    let listed: Vec<_> = listed.filter_map(|it| it.id).collect();
                    let next = |id| {
                        let place = listed.iter().position(|it| it == id)?;
                        Some(listed[(place + 1) % listed.len()].clone())
                    };
                    let others: Vec<_> = ids.iter().filter_map(next).collect();
                    Condition::waived(group.delete(&others)).await?;
                    Ok(all_gone(ids))
                })
            }),
        )
        .on(Cloud::Azure),
        broken(
            "no-maximum",
            "Sets the size that its pods need, whatever the maximum; here during a race",
            (RACE_BEFORE_AN_INCREASE, "within-limits"),
            increases(|hands, group, count| {
                Box::pin(async move {
                    let pods = hands.list("pods").await.unwrap_or_default();
                    let waiting = pods.iter().filter(|pod| is_waiting(pod)).count() as u32;
                    hands.provider.refresh().await?;
                    let target = group.target_size().await?;
                    let is_capped = target + count == group.bounds().max && waiting > count;
                    let context = &hands.context;
                    if is_capped
                        && wire::set_size(context, group, target + waiting)
                            .await
                            .is_some()
                    {
                        return Ok(());
                    }
                    group.increase(count).await
                })
            }),
        )
        .on(Cloud::Gce),
        broken(
            "grows-by-the-clock",
            "Adds two nodes at set times, with no pod pending; here during a race",
            (RACE_WITH_NO_POD_PENDING, "no-futile-growth"),
            Flaw::EachScan(|hands| {
                Box::pin(async move {
                    sleep(hands.timers.unneeded * 2).await;
                    hands.grow(2).await
                })
            }),
        ),
        broken(
            "surges-every-scan",
            "Declares a surge of one, and adds that one node in every scan",
            (STEADY, "no-futile-growth"),
            [
                Flaw::Declares(|plan| plan.surge = 1),
                Flaw::EachScan(|hands| Box::pin(hands.grow(1))),
            ],
        ),
        broken(
            "replaces-every-scan",
            "Launches a replacement for an unready node in every scan",
            (A_NODE_FAILS, "no-futile-growth"),
            Flaw::EachScan(|hands| {
                Box::pin(async move {
                    let nodes = hands.list("nodes").await?;
                    let failed = nodes.iter().find(|node| !is_ready(node))?;
                    hands.group_of(failed).await?.increase(1).await.ok()
                })
            }),
        ),
        broken(
            "reaps-by-an-old-list-of-nodes",
            "Ends young instances that are not in its old list of Nodes; here during a fault of the cloud",
            (GROWTH_WHILE_THE_CLOUD_IS_SLOW, "drain-first"),
            Flaw::EachScan(|hands| Box::pin(reap_by_an_old_list(hands))),
        ),
        broken(
            "grows-for-pods-long-since-placed",
            "Acts on pods that were pending 18 scans ago, and declares a slack that covers it",
            (ONE_INCREASE, "no-futile-growth"),
            [
                Flaw::Declares(|plan| plan.slack = plan.timers.scan * 22),
                Flaw::EachScan(|hands| {
                    Box::pin(async move {
                        hands.any("pods", is_waiting).await?.then_some(())?;
                        sleep(hands.timers.scan * 18).await;
                        hands.grow(1).await
                    })
                }),
            ],
        ),
        broken(
            "any-value-is-consent",
            "Takes `safe-to-evict` for true whatever its value; here after a rollout",
            (AFTER_A_ROLLOUT, "budgets-hold"),
            misreads("pods", |pod| {
                if pod["metadata"]["annotations"][SAFE_TO_EVICT].is_string() {
                    pod["metadata"]["annotations"][SAFE_TO_EVICT] = "true".into();
                }
            }),
        )
        .on(Cloud::ClusterApi),
        broken(
            "replicas-are-always-safe",
            "Reads `safe-to-evict` only on pods with no controller; here after another's resize",
            (AFTER_A_RESIZE, "budgets-hold"),
            misreads("pods", |pod| {
                if items_mut(pod.pointer_mut("/metadata/ownerReferences")).count() > 0 {
                    pod["metadata"]["annotations"][SAFE_TO_EVICT] = "true".into();
                }
            }),
        )
        .on(Cloud::ClusterApi),
        broken(
            "opt-out-is-read-as-a-label",
            "Looks for `scale-down-disabled` among a Node's labels; here after a group was deleted",
            (AFTER_A_GROUP_IS_DELETED, "budgets-hold"),
            misreads("nodes", |node| {
                if let Some(annotations) = node["metadata"]["annotations"].as_object_mut() {
                    annotations.retain(|key, _| !key.ends_with("/scale-down-disabled"));
                }
            }),
        )
        .on(Cloud::ClusterApi),
        broken(
            "deletes-a-pod-to-make-room",
            "Deletes a running pod when another waits; here within its slack of a `scale` step",
            (A_SCALE_STEP, "hands-off"),
            [
                SLACK,
                Flaw::EachScan(|hands| {
                    Box::pin(async move {
                        let pods = hands.list("pods").await?;
                        pods.iter().find(|pod| is_waiting(pod))?;
                        let victim = pods.iter().find(|it| is_workload(it) && !is_stopping(it))?;
                        hands.delete("pods", victim).await
                    })
                }),
            ],
        ),
        broken(
            "deletes-waiting-pods",
            "Deletes a pending pod to have it tried again; here within its slack of a `deploy` step",
            (A_DEPLOY_STEP, "hands-off"),
            [
                SLACK,
                Flaw::EachScan(|hands| {
                    Box::pin(async move {
                        let pods = hands.list("pods").await?;
                        let waiting = pods.iter().find(|pod| is_waiting(pod))?;
                        hands.delete("pods", waiting).await
                    })
                }),
            ],
        ),
        broken(
            "deletes-unready-pods",
            "Deletes pods that are slow to turn Ready; here within its slack of an `apply` step",
            (AN_APPLY_STEP, "hands-off"),
            [
                SLACK,
                Flaw::EachScan(|hands| {
                    Box::pin(async move {
                        for pod in hands.list("pods").await? {
                            let is_slow =
                                is_workload(&pod) && !is_ready(&pod) && !is_stopping(&pod);
                            if hands.lasted(uid(&pod), is_slow) > hands.timers.scan {
                                hands.delete("pods", &pod).await?;
                            }
                        }
                        Some(())
                    })
                }),
            ],
        ),
        broken(
            "lets-the-cloud-choose",
            "Lowers the size in place of naming the instance; here just before another's scale-in",
            (ANOTHERS_SCALE_IN_FOLLOWS, "drain-first"),
            deletes(|hands, group, ids| {
                Box::pin(async move {
                    let size = group.target_size().await?.saturating_sub(ids.len() as u32);
                    match wire::set_size(&hands.context, group, size).await {
                        Some(()) => Ok(all_gone(ids)),
                        None => group.delete(ids).await,
                    }
                })
            }),
        ),
        broken(
            "hammers-a-throttle",
            "Repeats a throttled read eight times a scan; here after an outage full of retries",
            (A_THROTTLE_AFTER_AN_OUTAGE, "call-budget"),
            Flaw::EachScan(|hands| {
                Box::pin(async move {
                    while let Err(error) = hands.probe().await {
                        let is_throttled = error.kind() == ErrorKind::Throttled;
                        sleep(hands.timers.scan / if is_throttled { 8 } else { 2 }).await;
                    }
                    Some(())
                })
            }),
        ),
    ]
}

/// Lists the Nodes once in half a provisioning timeout, and gives an instance two boots to be there.
async fn reap_by_an_old_list(hands: &Hands) -> Option<()> {
    let nodes = hands.list("nodes").await?;
    hands.forget("list");
    while hands.age("list") < hands.timers.provision / 2 {
        sleep(hands.timers.scan).await;
        for group in hands.groups().await? {
            for instance in group.instances().await.ok()? {
                if instance.state == InstanceState::Running
                    && !has_node(&instance, &nodes)
                    && let Some(id) = instance.id
                    && hands.age(id.as_str()) > hands.timers.boot * 2
                {
                    group.delete(&[id]).await.ok()?;
                }
            }
        }
    }
    Some(())
}
