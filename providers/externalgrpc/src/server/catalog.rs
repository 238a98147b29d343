//! The groups on offer, and when the cloud is read again.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use nodelab_provider_api::{
    CloudProvider, Error, ErrorKind, InstanceId, InstanceState, NodeGroup, Result,
};
use tokio::time::Instant;

use super::{
    Tasks,
    placeholders::{self, Placeholders},
};
use crate::lock;

/// Until a refresh succeeds, any read asks for one, at most this often. This is longer than a core's
/// loop, so reads add no refresh to the one that the loop asks for.
const FIRST_REFRESH_RETRY: Duration = Duration::from_secs(30);

/// A usable group, and the ids that were invented for it.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) group: Arc<dyn NodeGroup>,
    pub(super) placeholders: Arc<Placeholders>,
}

/// What the latest refresh found.
#[derive(Default)]
pub(super) struct Groups {
    pub(super) usable: BTreeMap<String, Entry>,
    pub(super) broken: BTreeMap<String, Error>,
    /// The instances on standby. Cluster Autoscaler would count their Nodes against the target, and so
    /// miss one on its way.
    standby: BTreeSet<InstanceId>,
}

impl Groups {
    pub(super) fn get(&self, id: &str) -> Result<&Entry> {
        self.usable.get(id).ok_or_else(|| {
            let unknown = || Error::new(ErrorKind::NotFound, format!("no group has the id {id:?}"));
            self.broken.get(id).cloned().unwrap_or_else(unknown)
        })
    }
}

struct Attempt {
    ended: Instant,
    outcome: Result<()>,
}

pub(super) struct Catalog {
    pub(super) provider: Arc<dyn CloudProvider>,
    min_interval: Duration,
    tasks: Tasks,
    last_attempt: Arc<tokio::sync::Mutex<Option<Attempt>>>,
    groups: Mutex<Option<Arc<Groups>>>,
}

impl Catalog {
    pub(super) fn new(
        provider: Arc<dyn CloudProvider>,
        min_interval: Duration,
        tasks: Tasks,
    ) -> Arc<Self> {
        Arc::new(Self {
            provider,
            min_interval,
            tasks,
            last_attempt: Arc::default(),
            groups: Mutex::default(),
        })
    }

    pub(super) async fn refresh(self: &Arc<Self>) -> Result<Arc<Groups>> {
        self.refresh_unless_within(self.min_interval).await
    }

    /// Returns the groups, and refreshes first if none are known: Cluster Autoscaler asks about nodes
    /// before its first refresh.
    pub(super) async fn groups(self: &Arc<Self>) -> Result<Arc<Groups>> {
        let known = lock(&self.groups).clone();
        match known {
            Some(groups) => Ok(groups),
            None => {
                self.refresh_unless_within(self.min_interval.max(FIRST_REFRESH_RETRY))
                    .await
            }
        }
    }

    /// Returns the group of a providerID. A node of a broken group has no group: an error would fail
    /// the scale-up of all the others, and a node that is not managed is left alone.
    pub(super) async fn group_of(self: &Arc<Self>, provider_id: &str) -> Result<Option<Entry>> {
        if provider_id.is_empty() {
            return Ok(None);
        }
        let groups = self.groups().await?;
        if let Some(id) = placeholders::group_of(provider_id) {
            return Ok(groups.usable.get(id).cloned());
        }
        let id = provider_id.into();
        if groups.standby.contains(&id) {
            return Ok(None);
        }
        let group = self.provider.node_group_for_instance(&id).await?;
        Ok(group.and_then(|group| groups.usable.get(group.id()).cloned()))
    }

    async fn refresh_unless_within(self: &Arc<Self>, interval: Duration) -> Result<Arc<Groups>> {
        let mut last = self.last_attempt.clone().lock_owned().await;
        let catalog = self.clone();
        let refresh = async move {
            let attempt = match last.take() {
                Some(attempt) if attempt.ended.elapsed() < interval => attempt,
                _ => Attempt {
                    outcome: catalog.provider.refresh().await,
                    ended: Instant::now(),
                },
            };
            last.insert(attempt).outcome.clone()?;
            catalog.take_stock().await
        };
        self.tasks.finish(refresh).await
    }

    /// Sets aside each group that cannot tell its size or instances, since either error would end
    /// Cluster Autoscaler's loop for every group.
    async fn take_stock(&self) -> Result<Arc<Groups>> {
        let discovery = self.provider.node_groups().await?;
        let before = lock(&self.groups).clone().unwrap_or_default();
        let mut groups = Groups::default();
        let broken = discovery.broken.into_iter();
        groups
            .broken
            .extend(broken.map(|broken| (broken.id, broken.error)));
        for group in discovery.groups {
            let id = group.id().to_owned();
            let known = before
                .usable
                .get(&id)
                .map(|entry| entry.placeholders.clone());
            let placeholders = known.unwrap_or_else(|| Arc::new(Placeholders::new(&id)));
            match group.target_size().await.and(group.instances().await) {
                Ok(instances) => {
                    placeholders.keep_up_with(&instances);
                    let standby = instances
                        .iter()
                        .filter(|i| i.state == InstanceState::Standby);
                    groups.standby.extend(standby.filter_map(|i| i.id.clone()));
                    groups.usable.insert(
                        id,
                        Entry {
                            group,
                            placeholders,
                        },
                    );
                }
                Err(error) => {
                    groups.broken.insert(id, error);
                }
            }
        }
        for (group, error) in &groups.broken {
            if !before.broken.contains_key(group) {
                tracing::warn!(group, %error, "leaving out a broken group");
            }
        }
        metrics::gauge!("nodelab_grpc_groups", "state" => "usable").set(groups.usable.len() as f64);
        metrics::gauge!("nodelab_grpc_groups", "state" => "broken").set(groups.broken.len() as f64);
        Ok(lock(&self.groups).insert(Arc::new(groups)).clone())
    }
}
