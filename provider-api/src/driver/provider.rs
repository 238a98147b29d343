//! A driver as a `CloudProvider`.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use async_trait::async_trait;

use super::{
    Calls, Driver, Listing, cluster,
    group::{Backend, Group, Handle},
};
use crate::{
    BrokenGroup, CloudProvider, Discovery, Error, ErrorKind, InstanceId, NodeGroup, Result,
};

/// Implements [`CloudProvider`] on top of a [`Driver`], and enforces the contract's rules.
pub struct Provider<D: Driver> {
    backend: Arc<Backend<D>>,
    /// `None` until a refresh has succeeded.
    known: Mutex<Option<Known<D>>>,
    refreshing: tokio::sync::Mutex<()>,
}

struct Known<D: Driver> {
    groups: BTreeMap<String, Arc<Group<D>>>,
    broken: Vec<BrokenGroup>,
    owners: HashMap<InstanceId, Arc<Group<D>>>,
}

impl<D: Driver> Provider<D> {
    /// Wraps a driver. `calls` must be the [`Calls`] that the driver sends its requests through.
    pub fn new(driver: D, calls: Calls) -> Self {
        Self {
            backend: Arc::new(Backend::new(driver, calls)),
            known: Mutex::new(None),
            refreshing: tokio::sync::Mutex::default(),
        }
    }

    fn known(&self) -> MutexGuard<'_, Option<Known<D>>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn refresh_if_never(&self) -> Result<()> {
        let is_known = self.known().is_some();
        if is_known {
            Ok(())
        } else {
            self.refresh().await
        }
    }

    fn take_in(&self, listing: Listing<D::Detail>, order: u64) {
        let read_lag = self.backend.calls.tuning().read_lag;
        let mut known = self.known();
        let mut before = known.take().map(|known| known.groups).unwrap_or_default();
        let mut groups = BTreeMap::new();
        for state in listing.groups {
            let group = match before.remove(&state.id) {
                Some(group) => {
                    group.view().observe(state, order, read_lag);
                    group
                }
                None => Arc::new(Group::new(self.backend.clone(), state, order)),
            };
            groups.entry(group.id.clone()).or_insert(group);
        }
        for (id, group) in before {
            let broken = listing.broken.iter().find(|broken| broken.id == id);
            let gone = || Error::new(ErrorKind::NotFound, format!("group {id} no longer exists"));
            group.view().problem = Some(broken.map_or_else(gone, |broken| broken.error.clone()));
            if broken.is_some() {
                groups.insert(id, group);
            } else {
                group.view().disowned = true;
            }
        }
        let mut owners = HashMap::new();
        for group in groups.values() {
            let state = group.state();
            owners.extend(
                state
                    .instances
                    .iter()
                    .filter_map(|instance| Some((instance.id.clone()?, group.clone()))),
            );
        }
        *known = Some(Known {
            groups,
            broken: listing.broken,
            owners,
        });
    }
}

fn handle<D: Driver>(group: &Arc<Group<D>>) -> Arc<dyn NodeGroup> {
    Arc::new(Handle(group.clone()))
}

#[async_trait]
impl<D: Driver> CloudProvider for Provider<D> {
    fn name(&self) -> &str {
        self.backend.driver.name()
    }

    fn gpu_label(&self) -> Option<&str> {
        self.backend.driver.gpu_label()
    }

    async fn leftovers(&self) -> Result<Vec<crate::Leftover>> {
        self.backend
            .in_time(
                "listing disks and addresses",
                self.backend.driver.leftovers(),
            )
            .await
    }

    async fn refresh(&self) -> Result<()> {
        let refresh = async {
            let _alone = self.refreshing.lock().await;
            let order = self.backend.next_order();
            let listing = self.backend.driver.list().await?;
            cluster::check_single(&listing.groups)?;
            self.take_in(listing, order);
            Ok(())
        };
        self.backend.in_time("the refresh", refresh).await
    }

    async fn node_groups(&self) -> Result<Discovery> {
        self.refresh_if_never().await?;
        let discovery = self.known().as_ref().map(|known| {
            let is_broken = |id: &str| known.broken.iter().any(|broken| broken.id == id);
            let usable = known.groups.values().filter(|group| !is_broken(&group.id));
            Discovery::new(usable.map(handle).collect(), known.broken.clone())
        });
        Ok(discovery.unwrap_or_default())
    }

    async fn node_group_for_instance(&self, id: &InstanceId) -> Result<Option<Arc<dyn NodeGroup>>> {
        self.refresh_if_never().await?;
        Ok(self.known().as_ref().and_then(|known| {
            // A read before a write may have found instances that the last refresh did not.
            let found_since = || {
                known.groups.values().find(|group| {
                    group
                        .state()
                        .instances
                        .iter()
                        .any(|i| i.id.as_ref() == Some(id))
                })
            };
            known.owners.get(id).or_else(found_since).map(handle)
        }))
    }
}

impl<D: Driver> fmt::Debug for Provider<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provider")
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}
