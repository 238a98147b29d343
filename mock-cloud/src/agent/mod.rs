//! Stands in for the kubelets, the cloud controller and the CSI drivers: instances become Nodes,
//! pods run and claims get volumes.

mod drain;
mod nodes;
mod objects;
mod pods;
mod starting;
mod stopping;
mod volumes;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, runtime::watcher};
use nodelab_input::Timers;
use nodelab_objects::Api;
pub(crate) use objects::node;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};

use crate::{
    Error, MockCloud,
    world::{NodeFacts, Serial},
};

/// How many requests the agent has in flight.
const AT_ONCE: usize = 16;
const RETRY_AFTER: Duration = Duration::from_millis(200);

/// Whether Nodes renew their Leases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Heartbeats {
    /// Nodes renew their Leases every ten seconds, which a real control plane needs.
    On,
    /// Nodes never renew their Leases. That saves work where nothing watches them, as in the embedded cluster.
    Off,
}

/// Keeps a cluster's Nodes and pods in step with a mock. Dropping it stops that and leaves the Nodes.
#[derive(Debug)]
pub struct NodeAgent {
    _tasks: JoinSet<()>,
}

impl NodeAgent {
    /// A pod with this annotation set to `false` runs and is not Ready.
    pub const READY_ANNOTATION: &str = "nodelab.dev/ready";
    /// A pod with this annotation set to `Succeeded` or `Failed` ends in that phase.
    pub const PHASE_ANNOTATION: &str = "nodelab.dev/phase";
    /// The annotation for how long a pod takes to pull its image and start, as a [`Time`](crate::Time).
    pub const START_ANNOTATION: &str = "nodelab.dev/starts-in";
    /// The annotation for how long a pod that is not restarted runs until it succeeds, as a [`Time`](crate::Time).
    pub const RUN_ANNOTATION: &str = "nodelab.dev/runs-for";
    /// The annotation for how long a pod without a `preStop` sleep takes to stop, as a [`Time`](crate::Time).
    pub const STOP_ANNOTATION: &str = "nodelab.dev/stops-in";
    /// The reason of the `DisruptionTarget` condition on a pod whose instance ended under it.
    pub const LOST_REASON: &str = "DeletionByPodGC";
}

impl MockCloud {
    /// Makes the instances join a cluster. When this returns, those that are up have their Nodes.
    /// A mock joins one cluster.
    pub async fn join(&self, cluster: Client, heartbeats: Heartbeats) -> Result<NodeAgent, Error> {
        self.with_world(|world| {
            world.changed_nodes = Some(world.fleet.instances().map(|i| i.serial).collect())
        });
        let mut agent = Agent {
            mock: self.clone(),
            cluster: cluster.clone(),
            timers: self.timers(),
            heartbeats,
            nodes: BTreeMap::new(),
            names: BTreeMap::new(),
            foreign_nodes: 0,
            pods: BTreeMap::new(),
            pods_before_list: BTreeMap::new(),
            bound_at: BTreeMap::new(),
            waiting: BTreeSet::new(),
            draining: BTreeSet::new(),
            changed_nodes: BTreeSet::new(),
            changed_pods: BTreeSet::new(),
        };
        agent.sync_nodes().await?;
        let mut tasks = JoinSet::new();
        self.behaviour().join(self, &cluster, &mut tasks).await?;
        if agent.runs_drivers() {
            let zone = self.with_world(|world| world.region_zones().first().cloned());
            tasks.spawn(volumes::provision(cluster, zone));
        }
        tasks.spawn(agent.run());
        Ok(NodeAgent { _tasks: tasks })
    }
}

/// Tells Nodes apart: instances by serial, then Nodes without an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum NodeKey {
    Instance(Serial),
    Foreign(u32),
}

struct Agent {
    mock: MockCloud,
    cluster: Client,
    timers: Timers,
    heartbeats: Heartbeats,
    /// The facts last written to each Node.
    nodes: BTreeMap<NodeKey, NodeFacts>,
    names: BTreeMap<String, NodeKey>,
    foreign_nodes: u32,
    /// The bound pods for which their kubelet has something to do.
    pods: BTreeMap<pods::PodKey, pods::Chore>,
    /// Holds `pods` while the watch lists the pods again, so that no pod begins to stop a second time.
    pods_before_list: BTreeMap<pods::PodKey, pods::Chore>,
    /// When each pod was first seen on its node.
    bound_at: BTreeMap<pods::PodKey, Instant>,
    /// When to look again at each pod whose chore is not due yet.
    waiting: BTreeSet<(Instant, pods::PodKey)>,
    /// The Nodes whose pods the cloud evicts.
    draining: BTreeSet<NodeKey>,
    changed_nodes: BTreeSet<NodeKey>,
    changed_pods: BTreeSet<pods::PodKey>,
}

impl Agent {
    async fn run(mut self) {
        let bound = watcher::Config::default().fields("spec.nodeName!=");
        let mut events = Api::<Pod>::all(self.cluster.clone()).follow(bound);
        let mut changes = self.mock.changes();
        let mut heartbeat = Instant::now() + nodes::HEARTBEAT;
        let mut next_drain = Instant::now();
        loop {
            let outcome = self.sync_nodes().await.and(self.sync_pods().await);
            if let Err(error) = &outcome {
                tracing::debug!(%error, "the node agent will try again");
            }
            let next_chore = self.waiting.first().map(|(at, _)| *at);
            tokio::select! {
                biased;
                () = sleep_until(heartbeat), if self.heartbeats == Heartbeats::On => {
                    heartbeat = Instant::now() + nodes::HEARTBEAT;
                    self.renew_leases().await;
                }
                () = sleep_until(next_drain), if !self.draining.is_empty() => {
                    next_drain = Instant::now() + self.timers.scan / 2;
                    if let Err(error) = self.drain_nodes().await {
                        tracing::debug!(%error, "the node agent will drain again");
                    }
                }
                _ = changes.changed() => {}
                Some(event) = events.next() => {
                    self.observe(event);
                    while let Some(Some(event)) = events.next().now_or_never() {
                        self.observe(event);
                    }
                }
                () = sleep_until(next_chore.unwrap_or(heartbeat)), if next_chore.is_some() => {}
                () = tokio::time::sleep(RETRY_AFTER), if outcome.is_err() => {}
            }
        }
    }
}

/// Treats an object that is already gone as dealt with.
fn unless_gone<T>(outcome: kube::Result<T>) -> kube::Result<()> {
    match outcome {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        outcome => outcome.map(drop),
    }
}

/// Treats an object that an earlier attempt made as dealt with.
fn unless_there<T>(outcome: kube::Result<T>) -> kube::Result<()> {
    match outcome {
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
        outcome => outcome.map(drop),
    }
}
