//! Explains what the autoscaler would do and why, without changing anything.
//!
//! ```
//! use nodelab_autoscaler::{Error, Settings, explain::Observation};
//! use nodelab_provider_api::CloudProvider;
//!
//! async fn why_pending(client: &kube::Client, cloud: &dyn CloudProvider) -> Result<(), Error> {
//!     let seen = Observation::take(client, cloud, Settings::default()).await?;
//!     for pod in seen.pending_pods() {
//!         for group in pod.groups {
//!             match group.obstacle {
//!                 Some(obstacle) => println!("{}: {}: {obstacle}", pod.pod, group.name),
//!                 None => println!("{}: {} would help", pod.pod, group.name),
//!             }
//!         }
//!     }
//!     Ok(())
//! }
//! ```

mod pools;

use futures::future::{BoxFuture, join_all};
use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaim, Pod},
    storage::v1::StorageClass,
};
use nodelab_provider_api::CloudProvider;
use tokio::time::Instant;

pub use self::pools::{Candidate, PoolCheck, PoolReport, has_node_pools};
pub use crate::decide::{Blocker, Obstacle};
use crate::{
    decide::{Plan, Prospects, Situation, obstacles_to_removal},
    error::Error,
    observe::{
        census::Census,
        cloud::{Cloud, Offer, Reading},
        cluster::{PodRecord, Store, watch::Mirror},
        inventory::Inventory,
        memory::Memory,
    },
    report::StatusMap,
    settings::Settings,
};

/// The cluster and the cloud at one moment, as an autoscaler that has just started would see them. An
/// observation knows nothing of a running autoscaler's timers, or of backoffs whose cause is gone.
#[derive(Debug)]
pub struct Observation {
    cluster: Store,
    census: Census,
    memory: Memory,
    settings: Settings,
}

/// A report on whether the autoscaler would add a node for a pending pod.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PodReport {
    /// The pod, as `namespace/name`.
    pub pod: String,
    /// The reason why the pod needs no new node, if there is one. It overrides `groups`.
    pub needs_no_growth: Option<NoGrowth>,
    /// A report for every group, in order of id.
    pub groups: Vec<GroupReport>,
    /// A report for every NodePool, in the order in which they are tried. With
    /// [`Strategy::NodePools`](crate::Strategy::NodePools), this takes the place of `groups`.
    pub pools: Vec<PoolReport>,
}

/// The reason why a pod does not cause a node to be added.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoGrowth {
    /// The pod fits the named Node, or will once that Node has started.
    FitsNode(String),
    /// The pod fits a node that the named group is already adding.
    AwaitsGroup(String),
    /// The pod's priority is below `--expendable-pods-priority-cutoff`.
    Expendable,
    /// The pod is a DaemonSet or mirror pod, and belongs to one node.
    TiedToNode,
}

impl std::fmt::Display for NoGrowth {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::FitsNode(node) => write!(f, "it fits node {node}"),
            Self::AwaitsGroup(group) => write!(f, "it fits a node that {group} is adding"),
            Self::Expendable => {
                f.write_str("its priority is below --expendable-pods-priority-cutoff")
            }
            Self::TiedToNode => f.write_str("it is a DaemonSet or mirror pod"),
        }
    }
}

/// A report on whether one group would grow for a pod.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GroupReport {
    /// The group's id.
    pub id: String,
    /// The group's name.
    pub name: String,
    /// The reason why the group would not grow for the pod, or `None` if it would.
    pub obstacle: Option<Obstacle>,
}

async fn read_groups(
    provider: &dyn CloudProvider,
    cloud: &mut Cloud,
    settings: &Settings,
) -> Result<(), Error> {
    provider.refresh().await?;
    let discovery = provider.node_groups().await?;
    cloud.discover(&discovery);
    let answers = discovery.groups.iter().map(|group| async move {
        (
            group.id(),
            Reading::of(&**group).await,
            Offer::of(&**group, false).await,
        )
    });
    for (id, reading, offer) in join_all(answers).await {
        cloud.take_reading(id, reading, true);
        cloud.take_offer(id, offer, &settings.taints);
    }
    Ok(())
}

impl Observation {
    /// Reads the cluster and the cloud once, and writes to neither.
    pub fn take<'a>(
        client: &'a kube::Client,
        provider: &'a dyn CloudProvider,
        settings: Settings,
    ) -> BoxFuture<'a, Result<Self, Error>> {
        Box::pin(Self::read(client, provider, settings))
    }

    async fn read(
        client: &kube::Client,
        provider: &dyn CloudProvider,
        settings: Settings,
    ) -> Result<Self, Error> {
        let mut cloud = Cloud {
            gpu_label: provider.gpu_label().map(str::to_owned),
            ..Cloud::default()
        };
        let inventory = match settings.catalogue_of(provider)? {
            Some(catalogue) => Some(Inventory {
                offerings: catalogue.offerings().await?,
                machines: catalogue.machines().await?,
                is_fresh: true,
            }),
            None => {
                read_groups(provider, &mut cloud, &settings).await?;
                None
            }
        };
        let cluster = Mirror::new(client, &settings).read_once().await?;
        let mut memory = Memory::inheriting(StatusMap::new(client, &settings).read_journal().await);
        let settings = cluster.with_startup_taints(&settings).into_owned();
        let now = Instant::now();
        if let Some(inventory) = inventory {
            inventory.present(&mut cloud, (&cluster, &settings), &mut memory, now);
        }
        let census = Census::take(&cluster, &cloud, &mut memory, &settings, now);
        Ok(Self {
            cluster,
            census,
            memory,
            settings,
        })
    }

    /// Adds these claims, volumes and classes to the observation, as if a manifest had been applied. A claim
    /// that the cluster has already stays as it is.
    pub fn suppose(
        &mut self,
        claims: &[PersistentVolumeClaim],
        volumes: &[PersistentVolume],
        classes: &[StorageClass],
    ) {
        let storage = self.cluster.snapshot.volumes_mut();
        for class in classes.iter() {
            storage.add_class(class);
        }
        for volume in volumes.iter() {
            storage.add_volume(volume);
        }
        for claim in claims.iter() {
            storage.suppose_claim(claim);
        }
    }

    /// Returns a report on each pod that has no node, in order of name.
    pub fn pending_pods(&self) -> impl Iterator<Item = PodReport> {
        self.cluster.waiting.values().map(|pod| self.report(pod))
    }

    /// Returns a report on any pod, such as one from a manifest, as if the pod were pending.
    pub fn pod(&self, pod: &Pod) -> PodReport {
        let mut pod = Pod {
            status: None,
            ..pod.clone()
        };
        pod.metadata
            .namespace
            .get_or_insert_with(|| "default".to_owned());
        pod.metadata.deletion_timestamp = None;
        let spec = pod.spec.get_or_insert_default();
        spec.node_name = None;
        spec.scheduling_gates = None;
        let record = PodRecord::parse(&pod, self.census.now);
        self.report(
            &record.expect("a pod with a spec, and no status, gate or deletion, has a record"),
        )
    }

    /// Returns a check of each NodePool, in the order in which the pools are tried.
    pub fn pools(&self) -> Vec<PoolCheck> {
        let pool_variants = self.census.menu.iter().flat_map(|menu| &menu.pool_variants);
        let mut checks: Vec<_> = pool_variants.map(PoolCheck::of).collect();
        checks.dedup_by(|a, b| a.name == b.name);
        checks
    }

    /// Returns the names of all Nodes, in order.
    pub fn node_names(&self) -> impl Iterator<Item = &str> {
        self.cluster.nodes.keys().map(AsRef::as_ref)
    }

    /// Returns everything that keeps a node from being removed, or `None` if there is no such Node. An empty
    /// list means that the node is unneeded.
    pub fn node(&self, name: &str) -> Option<Vec<Blocker>> {
        obstacles_to_removal(self.situation(), name)
    }

    fn situation(&self) -> Situation<'_> {
        Situation {
            cluster: &self.cluster,
            census: &self.census,
            memory: &self.memory,
            settings: &self.settings,
        }
    }

    fn report(&self, pod: &PodRecord) -> PodReport {
        let mut prospects = Prospects::new(self.situation(), &Plan::default());
        let needs_no_growth = match prospects.home_for(pod) {
            _ if pod.is_expendable(&self.settings) => Some(NoGrowth::Expendable),
            _ if !pod.is_workload(&self.settings) => Some(NoGrowth::TiedToNode),
            Some(Ok(node)) => Some(NoGrowth::FitsNode(node.to_string())),
            Some(Err(group)) => Some(NoGrowth::AwaitsGroup(group.name.clone())),
            None => None,
        };
        let halted =
            (!self.census.is_healthy(&self.settings.unready)).then_some(Obstacle::ClusterUnhealthy);
        let read = prospects
            .verdicts(&pod.shape)
            .filter(|(group, _)| group.origin.is_none())
            .map(|(group, verdict)| GroupReport {
                id: group.id.to_string(),
                name: group.name.clone(),
                obstacle: verdict.err().or_else(|| halted.clone()),
            });
        let unread = self.census.unread.iter().map(|(id, error)| GroupReport {
            id: id.to_string(),
            name: id.to_string(),
            obstacle: Some(Obstacle::Unreadable(error.to_string())),
        });
        let mut groups: Vec<_> = read.chain(unread).collect();
        groups.sort_by(|a, b| a.id.cmp(&b.id));
        PodReport {
            pod: pod.key.to_string(),
            needs_no_growth,
            groups,
            pools: pools::reports(self.situation(), &prospects.cluster, &pod.shape),
        }
    }
}
