//! Growing too much, too little or for nothing.

use serde_json::{Value, json};

use crate::broken_cores::{
    Broken, Flaw, broken,
    cloud::{self, increases},
    flawed::misreads,
    objects::{containers, has_node, is_bound, is_ready, is_waiting},
    wire,
};

const ONE_MORE_NODE: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 9}]
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - wait: 3 boot";

const THE_LAST_NODE_IS_NEEDED: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}]
steps:
  - deploy: {name: web, replicas: 3, requests: {cpu: 1500m}}
  - wait: 3 boot";

const FROM_ZERO: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3, labels: {pool: lab}}]
steps:
  - deploy: {name: web, requests: {cpu: 1500m}, spec: {nodeSelector: {pool: lab}}}
  - wait: 3 boot";

const LIMITS_ABOVE_REQUESTS: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, max: 12}]
steps:
  - deploy:
      name: web
      replicas: 8
      spec: {containers: [{name: c, image: pause, resources: {requests: {cpu: 200m}, limits: {cpu: 1}}}]}
  - wait: 3 boot";

const A_SECOND_WAVE_DURING_A_BOOT: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 9, size: 2}]
faults: [{kind: slow-boot, delay: 5 boot}]
setup: [deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}]
steps:
  - scale: {deployment: web, replicas: 6}
  - wait: 2 boot
  - scale: {deployment: web, replicas: 7}
  - wait: 6 boot";

const TWO_GROUPS_WOULD_DO: &str = "version: 1
groups:
  - {name: one, machine: {cpu: 2, memory: 8Gi}, max: 5}
  - {name: two, machine: {cpu: 2, memory: 8Gi}, max: 5}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - wait: 3 boot";

const A_POD_TOO_LARGE_IN_MEMORY: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3}]
steps:
  - deploy: {name: cache, requests: {cpu: 100m, memory: 20Gi}}
  - wait: 3 boot";

pub(super) fn all() -> Vec<Broken> {
    vec![
        broken(
            "forgets-what-is-on-its-way",
            "Asks for another node in each scan in which pods still wait for a boot",
            ("slow-boot", "no-runaway"),
            Flaw::EachScan(|hands| {
                Box::pin(async move {
                    hands.any("pods", is_waiting).await?.then_some(())?;
                    let nodes = hands.list("nodes").await?;
                    for group in hands.groups().await? {
                        let instances = group.instances().await.ok()?;
                        let mut counted = instances
                            .iter()
                            .filter(|it| it.state.counts_toward_target());
                        if counted.any(|it| !has_node(it, &nodes)) {
                            return group.increase(1).await.ok();
                        }
                    }
                    None
                })
            }),
        ),
        broken(
            "rounds-up-to-three-zones",
            "Rounds every increase up to a multiple of three",
            (ONE_MORE_NODE, "no-runaway"),
            increases(|_, group, count| {
                Box::pin(async move {
                    let room = group
                        .bounds()
                        .max
                        .saturating_sub(group.target_size().await?);
                    group
                        .increase(count.next_multiple_of(3).min(room).max(count))
                        .await
                })
            }),
        ),
        broken(
            "balances-by-copying",
            "Gives the whole increase to each group of the same machine type, and not a share",
            (TWO_GROUPS_WOULD_DO, "no-runaway"),
            increases(|hands, group, count| {
                Box::pin(async move {
                    group.increase(count).await?;
                    let size = group.template().await?.node.status.map(|it| it.capacity);
                    for other in hands.groups().await.unwrap_or_default() {
                        let Ok(template) = other.template().await else {
                            continue;
                        };
                        if other.id() != group.id()
                            && template.node.status.map(|it| it.capacity) == size
                        {
                            drop(other.increase(count).await);
                        }
                    }
                    Ok(())
                })
            }),
        ),
        broken(
            "counts-nodes-for-the-size",
            "Sets the size to its Ready Nodes plus what it lacks, which lowers it during a boot",
            (A_SECOND_WAVE_DURING_A_BOOT, "drain-first"),
            increases(|hands, group, count| {
                Box::pin(async move {
                    if let Some(mut nodes) = hands.list("nodes").await {
                        nodes.retain(is_ready);
                        let instances = group.instances().await?;
                        let ready =
                            instances.iter().filter(|it| has_node(it, &nodes)).count() as u32;
                        if ready < group.target_size().await?
                            && wire::set_size(&hands.context, group, ready + count)
                                .await
                                .is_some()
                        {
                            return Ok(());
                        }
                    }
                    group.increase(count).await
                })
            }),
        ),
        broken(
            "grows-for-gated-pods",
            "Takes every pod with no node for one that the scheduler has refused",
            ("gated-pod-is-not-stranded", "no-futile-growth"),
            misreads("pods", |pod| {
                if pod["spec"]["schedulingGates"].is_array() {
                    pod["spec"]["schedulingGates"] = Value::Null;
                    pod["status"]["conditions"] = json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]);
                }
            }),
        ),
        broken(
            "packs-by-limits",
            "Sizes pending pods by their limits, where the scheduler goes by requests",
            (LIMITS_ABOVE_REQUESTS, "no-waste"),
            misreads("pods", |pod| {
                if !is_bound(pod) {
                    for resources in containers(pod).map(|it| &mut it["resources"]) {
                        if resources["limits"].is_object() {
                            resources["requests"] = resources["limits"].clone();
                        }
                    }
                }
            }),
        ),
        broken(
            "grows-by-cpu-alone",
            "Leaves memory out when it asks whether a new node would take a pod",
            (A_POD_TOO_LARGE_IN_MEMORY, "no-futile-growth"),
            misreads("pods", |pod| {
                if !is_bound(pod) {
                    let requests = containers(pod)
                        .filter_map(|it| it.pointer_mut("/resources/requests/memory"));
                    requests.for_each(|memory| *memory = "0".into());
                }
            }),
        ),
        broken(
            "maximum-is-exclusive",
            "Stops one node short of a group's maximum",
            (THE_LAST_NODE_IS_NEEDED, "converges"),
            Flaw::Cloud(cloud::Flaw::Bounds(|bounds| {
                bounds.max = bounds.max.saturating_sub(1).max(bounds.min)
            })),
        ),
        broken(
            "template-without-labels",
            "Knows only the well-known labels of a group that has no node",
            (FROM_ZERO, "converges"),
            Flaw::Cloud(cloud::Flaw::Template(|template, _| {
                let labels = template.node.metadata.labels.get_or_insert_default();
                labels.retain(|key, _| key.contains("kubernetes.io/"));
            })),
        ),
        broken(
            "reads-one-page-of-groups",
            "Does not follow the token to the second page of groups",
            ("more-groups-than-a-page", "expect"),
            Flaw::Cloud(cloud::Flaw::Groups(|groups| groups.truncate(50))),
        ),
        broken(
            "waits-for-a-quiet-moment",
            "Gives a pending pod a day for its batch to fill",
            (ONE_MORE_NODE, "converges"),
            Flaw::Settings(|settings| {
                settings.growth.new_pod_delay = settings.scan_interval * 8640
            }),
        ),
    ]
}
