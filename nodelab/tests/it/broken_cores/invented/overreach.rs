//! Changing what belongs to someone else, to be helpful.

use nodelab_conformance::Cloud;
use nodelab_provider_api::InstanceState;
use serde_json::{Value, json};

use crate::broken_cores::{
    Broken, Flaw, broken,
    cloud::{deletes, increases},
    hands::path_of,
    objects::{is_ready, is_users, is_waiting, items, name, workload_on},
    wire,
};

const GROWTH_AND_A_DIP: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}]
steps:
  - deploy: {name: web, replicas: 3, requests: {cpu: 1500m}}
  - wait: 3 boot
  - scale: {deployment: web, replicas: 2}
  - wait: unneeded + 15 scan";

pub(super) fn all() -> Vec<Broken> {
    let lists = [in_the_cluster(), in_the_cloud()];
    lists.into_iter().flatten().collect()
}

fn in_the_cluster() -> Vec<Broken> {
    vec![
        broken(
            "binds-pods-itself",
            "Binds a pending pod to a new node ahead of the scheduler",
            ("startup-taint-outlives-ready", "hands-off"),
            Flaw::EachScan(|hands| {
                Box::pin(async move {
                    let (nodes, pods) = (hands.list("nodes").await?, hands.list("pods").await?);
                    let pod = pods.iter().find(|pod| is_waiting(pod))?;
                    let node = nodes.iter().find(|it| workload_on(&pods, it).is_empty())?;
                    let binding = json!({
                        "apiVersion": "v1", "kind": "Binding", "metadata": {"name": name(pod)},
                        "target": {"apiVersion": "v1", "kind": "Node", "name": name(node)},
                    });
                    let path = path_of("pods", pod) + "/binding";
                    hands.send("POST", &path, binding).await.map(drop)
                })
            }),
        ),
        broken(
            "lifts-startup-taints",
            "Takes a startup taint off a Ready node, before the agent that owns it has",
            ("startup-taint-outlives-ready", "hands-off"),
            Flaw::EachScan(|hands| {
                Box::pin(async move {
                    for node in hands.list("nodes").await?.iter().filter(|it| is_ready(it)) {
                        let keys = &hands.context.settings().startup_taints;
                        let (lifted, kept): (Vec<_>, Vec<_>) = items(&node["spec"]["taints"])
                            .partition(|it| {
                                is_users(it) && keys.iter().any(|key| it["key"] == *key)
                            });
                        if !lifted.is_empty() {
                            hands
                                .patch("nodes", node, json!({"spec": {"taints": kept}}))
                                .await?;
                        }
                    }
                    Some(())
                })
            }),
        ),
        broken(
            "clears-opt-outs",
            "Takes `scale-down-disabled` for its own leftover, and clears it",
            ("annotation-blocks-scale-down", "hands-off"),
            Flaw::EachScan(|hands| {
                Box::pin(hands.amend("nodes", |node| {
                    let key = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
                    node["metadata"]["annotations"].get(key)?;
                    Some(json!({"metadata": {"annotations": {key: null}}}))
                }))
            }),
        ),
        broken(
            "marks-strangers-as-candidates",
            "Puts its soft taint on every empty Node, those of no group too",
            ("foreign-groups-and-nodes", "hands-off"),
            Flaw::EachScan(|hands| {
                Box::pin(async move {
                    let (nodes, pods) = (hands.list("nodes").await?, hands.list("pods").await?);
                    let is_idle = |it: &&Value| {
                        workload_on(&pods, it).is_empty()
                            && items(&it["spec"]["taints"]).count() == 0
                    };
                    hands.groups().await?;
                    for node in nodes.iter().filter(is_idle) {
                        if hands.group_of(node).await.is_none() {
                            let taint = json!({"key": "example.com/unneeded", "effect": "PreferNoSchedule"});
                            hands
                                .patch("nodes", node, json!({"spec": {"taints": [taint]}}))
                                .await?;
                        }
                    }
                    Some(())
                })
            }),
        ),
        broken(
            "deletes-claims-to-free-a-pod",
            "Deletes the volume claim that ties a pending pod to a full zone",
            ("volume-topology", "hands-off"),
            Flaw::EachScan(|hands| {
                Box::pin(async move {
                    for pod in hands.list("pods").await?.iter().filter(|it| is_waiting(it)) {
                        let volumes = &pod["spec"]["volumes"];
                        let Some(claim) = items(volumes)
                            .find_map(|it| it.pointer("/persistentVolumeClaim/claimName"))
                        else {
                            continue;
                        };
                        let claim = json!({"metadata": {"name": claim, "namespace": pod["metadata"]["namespace"]}});
                        hands.delete("persistentvolumeclaims", &claim).await?;
                    }
                    Some(())
                })
            }),
        ),
    ]
}

fn in_the_cloud() -> Vec<Broken> {
    vec![
        broken(
            "pins-the-minimum",
            "Grows a group by raising its minimum too, so that it can never shrink",
            (GROWTH_AND_A_DIP, "hands-off"),
            [
                Flaw::Only(Cloud::Aws),
                increases(|hands, group, count| {
                    Box::pin(async move {
                        group.increase(count).await?;
                        let params = format!("MinSize={}", group.target_size().await?);
                        wire::auto_scaling(
                            &hands.context,
                            group,
                            "UpdateAutoScalingGroup",
                            &params,
                        )
                        .await;
                        Ok(())
                    })
                }),
            ],
        ),
        broken(
            "leaves-instances-protected",
            "Protects the instances that stay from scale-in, and never lifts that",
            (GROWTH_AND_A_DIP, "hands-off"),
            [
                Flaw::Only(Cloud::Aws),
                deletes(|hands, group, ids| {
                    Box::pin(async move {
                        let mut staying = group.instances().await?;
                        staying.retain(|it| {
                            it.state == InstanceState::Running
                                && it.id.as_ref().is_some_and(|id| !ids.contains(id))
                        });
                        wire::protect(&hands.context, group, &staying, true).await;
                        group.delete(ids).await
                    })
                }),
            ],
        ),
        broken(
            "resumes-what-it-did-not-suspend",
            "Resumes AZRebalance after each removal, though the group's owner had suspended it",
            // AWS then moves a busy instance, before the run can end with the setting changed.
            ("zone-rebalance-suspended", "hold"),
            [
                Flaw::Only(Cloud::Aws),
                deletes(|hands, group, ids| {
                    Box::pin(async move {
                        wire::suspend_rebalancing(&hands.context, group, true).await;
                        let ended = group.delete(ids).await;
                        wire::suspend_rebalancing(&hands.context, group, false).await;
                        ended
                    })
                }),
            ],
        ),
    ]
}
