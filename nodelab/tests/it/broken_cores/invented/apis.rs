//! Mistakes that show when an API fails, lags or is asked too often.

use axum::http::StatusCode;
use nodelab_provider_api::{Deletion, InstanceState, Result};
use serde_json::json;
use tokio::time::sleep;

use crate::broken_cores::{
    Broken, Flaw, broken,
    cloud::deletes,
    cluster::{self, empty_list, failure, handles},
    flawed::misreads,
    objects::has_node,
};

const THE_SECOND_LOOK_FAILS: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}]
setup: [deploy: {name: web, requests: {cpu: 1500m}}]
steps:
  - expect: {groups: {lab: {tainted: 1}}, within: 2 unneeded + 10 scan}
  - squat: {name: latecomer, requests: {cpu: 600m}}
  - fault: {kind: throttle, call: kubernetes, resource: pods, for: 10 scan}
  - wait: 15 scan";

const NODES_CANNOT_BE_LISTED: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}]
setup: [deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}]
steps:
  - wait: provision + 5 scan
  - fault: {kind: api-error, call: kubernetes, resource: nodes, for: 5 scan}
  - wait: 10 scan";

const GROWTH_AFTER_A_BROKEN_WATCH: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}]
steps:
  - wait: 3 scan
  - fault: {kind: broken-watch, call: kubernetes, for: 3 scan}
  - wait: 10 scan
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - wait: 3 boot";

const A_PENDING_POD_GOES_AWAY: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}]
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - wait: 5 scan
  - scale: {deployment: web, replicas: 1}
  - wait: 10 scan
  - group: {name: lab, max: 3}
  - wait: 10 scan";

const LATE_EVENTS_DURING_A_DIP: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}]
setup: [deploy: {name: web, requests: {cpu: 1500m}}]
steps:
  - wait: 0.7 unneeded
  - fault: {kind: stale-read, call: kubernetes, resource: pods, delay: 0.6 unneeded, for: unneeded}
  - scale: {deployment: web, replicas: 2}
  - wait: unneeded";

const NOTHING_HAPPENS: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}]
steps: [wait: 30 scan]";

pub(super) fn all() -> Vec<Broken> {
    let lists = [wrong_conclusions(), too_many_calls()];
    lists.into_iter().flatten().collect()
}

fn wrong_conclusions() -> Vec<Broken> {
    vec![
        broken(
            "failed-look-finds-nothing",
            "Goes on with a removal when its second look at the node's pods fails",
            (THE_SECOND_LOOK_FAILS, "drain-first"),
            handles(|_, call| {
                Box::pin(async move {
                    let reply = call.send().await;
                    let has_failed = call.is_second_look() && !reply.status().is_success();
                    if has_failed { empty_list() } else { reply }
                })
            }),
        ),
        broken(
            "no-answer-means-no-nodes",
            "Takes its instances for unregistered when the list of Nodes fails",
            (NODES_CANNOT_BE_LISTED, "drain-first"),
            Flaw::EachScan(|hands| {
                Box::pin(async move {
                    let nodes = hands.list("nodes").await;
                    for group in hands.groups().await? {
                        for instance in group.instances().await.ok()? {
                            if instance.state == InstanceState::Running
                                && let Some(id) = instance.id
                                && hands.age(id.as_str()) > hands.timers.provision
                                && nodes.is_none()
                            {
                                group.replace(&id).await.ok()?;
                            }
                        }
                    }
                    Some(())
                })
            }),
        ),
        broken(
            "never-lists-again",
            "Resumes an expired watch of pods from the same version, for ever",
            (GROWTH_AFTER_A_BROKEN_WATCH, "converges"),
            handles(|hands, call| {
                Box::pin(async move {
                    let follows_pods =
                        call.is_read() && call.path() == "/api/v1/pods" && !call.is_second_look();
                    if follows_pods && call.is_watch() {
                        hands.age("watched");
                    } else if follows_pods && hands.remembers("watched") {
                        return failure(StatusCode::GONE, "too old resource version");
                    }
                    call.send().await
                })
            }),
        ),
        broken(
            "misses-deletions",
            "Handles a watch's additions and changes, and not its deletions",
            (A_PENDING_POD_GOES_AWAY, "no-futile-growth"),
            Flaw::Cluster(cluster::Flaw::KeepsPendingPods),
        ),
        broken(
            "second-look-is-from-its-watch",
            "Pauses after closing a node, and then looks for pods in what its watch has shown",
            (LATE_EVENTS_DURING_A_DIP, "drain-first"),
            Flaw::Cluster(cluster::Flaw::SeesOnlyWhatItWatched),
        ),
        broken(
            "takes-a-live-lease",
            "Takes the Lease without asking whether its holder still renews it",
            ("leader-election", "one-writer"),
            misreads("leases", |lease| {
                lease["spec"]["holderIdentity"] = "".into()
            }),
        ),
    ]
}

fn too_many_calls() -> Vec<Broken> {
    vec![
        broken(
            "hammers-a-budget",
            "Repeats a refused eviction 30 times a scan",
            ("disruption-budget-closes-mid-drain", "call-budget"),
            handles(|hands, call| {
                Box::pin(async move {
                    let mut reply = call.send().await;
                    for _ in 0..60 {
                        if !call.is_eviction() || reply.status() != StatusCode::TOO_MANY_REQUESTS {
                            break;
                        }
                        sleep(hands.timers.scan / 30).await;
                        reply = call.send().await;
                    }
                    reply
                })
            }),
        ),
        broken(
            "hammers-a-refused-delete",
            "Repeats a delete that the cloud refuses, 20 times a scan",
            ("failed-delete-is-rolled-back", "call-budget"),
            deletes(|hands, group, ids| {
                Box::pin(async move {
                    let mut ended = group.delete(ids).await;
                    for _ in 0..60 {
                        if has_worked(&ended) {
                            break;
                        }
                        sleep(hands.timers.scan / 20).await;
                        let group = hands.new_provider().await?.node_group(group.id()).await?;
                        ended = group.delete(ids).await;
                    }
                    ended
                })
            }),
        ),
        broken(
            "polls-the-cloud-during-a-boot",
            "Reads the cloud 100 times a scan for as long as a node is on its way",
            ("slow-boot", "call-budget"),
            Flaw::EachScan(|hands| {
                Box::pin(async move {
                    loop {
                        let (nodes, mut is_booting) = (hands.list("nodes").await?, false);
                        for group in hands.groups().await? {
                            let instances = group.instances().await.ok()?;
                            is_booting |= (instances.iter())
                                .any(|it| it.state.counts_toward_target() && !has_node(it, &nodes));
                        }
                        is_booting.then_some(())?;
                        for _ in 0..100 {
                            hands.provider.refresh().await.ok()?;
                            sleep(hands.timers.scan / 100).await;
                        }
                    }
                })
            }),
        ),
        broken(
            "wakes-itself",
            "Stamps a Node on every change to it, and so on its own stamp, 100 times a scan",
            (NOTHING_HAPPENS, "call-budget"),
            Flaw::EachScan(|hands| {
                Box::pin(async move {
                    let nodes = hands.list("nodes").await?;
                    let node = nodes.last()?;
                    hands.group_of(node).await?;
                    loop {
                        let stamp = hands.age("start").as_millis().to_string();
                        let merge =
                            json!({"metadata": {"annotations": {"example.com/seen": stamp}}});
                        hands.patch("nodes", node, merge).await?;
                        sleep(hands.timers.scan / 100).await;
                    }
                })
            }),
        ),
    ]
}

fn has_worked(ended: &Result<Vec<Deletion>>) -> bool {
    (ended.as_ref()).is_ok_and(|all| all.iter().all(|it| it.outcome.is_ok()))
}
