//! The client for a server with nodelab's extensions. The server's provider enforces the contract, so
//! writes pass straight through and this side only holds a copy of the groups.

mod group;

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use async_trait::async_trait;
use nodelab_provider_api::{
    BrokenGroup, CloudProvider, Discovery, Error, ErrorKind, InstanceId, NodeGroup, Result,
};

use self::group::{Group, State};
use super::{NAME, link::Link};
use crate::{
    lock,
    wire::{error, pb},
};

/// What a provider and its groups share.
struct Remote {
    link: Link,
    order: AtomicU64,
}

/// The server's groups, as of a place in the order of this client's reads and writes.
struct Listing {
    order: u64,
    states: BTreeMap<String, Result<State>>,
    is_changing: bool,
}

impl Remote {
    /// Numbers reads and writes, so that a slow read cannot overwrite newer knowledge.
    fn next_order(&self) -> u64 {
        self.order.fetch_add(1, Ordering::Relaxed)
    }

    /// Lists one group, or all groups if `only_id` is empty. The server answers from memory.
    async fn list(&self, only_id: &str, ext_ask_at_rest: bool) -> Result<Listing> {
        let order = self.next_order();
        let request = pb::NodeGroupsRequest {
            ext_in_full: true,
            ext_only_id: only_id.into(),
            ext_ask_at_rest,
        };
        let reply = self.link.groups(request).await?;
        let usable =
            (reply.ext_groups.into_iter()).map(|group| (group.id.clone(), State::decode(group)));
        let broken = (reply.ext_broken.into_iter()).map(|broken| {
            (
                broken.id,
                Err(error::decode(broken.error.unwrap_or_default())),
            )
        });
        Ok(Listing {
            order,
            states: usable.chain(broken).collect(),
            is_changing: reply.ext_is_changing,
        })
    }
}

fn gone(id: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("group {id} no longer exists"))
}

#[derive(Default)]
struct Known {
    /// A group that broke stays here, so that its instances still resolve.
    groups: BTreeMap<String, Group>,
    discovery: Discovery,
}

pub(super) struct Extended {
    remote: Arc<Remote>,
    known: Mutex<Option<Arc<Known>>>,
    refreshing: tokio::sync::Mutex<()>,
}

impl Extended {
    pub(super) fn new(link: Link) -> Self {
        Self {
            remote: Arc::new(Remote {
                link,
                order: AtomicU64::new(0),
            }),
            known: Mutex::default(),
            refreshing: tokio::sync::Mutex::default(),
        }
    }

    async fn known(&self) -> Result<Arc<Known>> {
        if lock(&self.known).is_none() {
            self.refresh().await?;
        }
        Ok(lock(&self.known).clone().unwrap_or_default())
    }

    fn take_in(&self, Listing { order, states, .. }: Listing) {
        let mut slot = lock(&self.known);
        let mut before = slot
            .as_ref()
            .map(|known| known.groups.clone())
            .unwrap_or_default();
        let mut known = Known::default();
        for (id, state) in states {
            let problem = state.as_ref().err().cloned();
            let group = match before.remove(&id) {
                Some(group) => {
                    group.observe(state, order);
                    Some(group)
                }
                None => {
                    (state.ok()).map(|state| Group::new(self.remote.clone(), &id, state, order))
                }
            };
            match problem {
                Some(error) => known.discovery.broken.push(BrokenGroup::new(&id, error)),
                None => known
                    .discovery
                    .groups
                    .extend(group.as_ref().map(Group::handle)),
            }
            known.groups.extend(group.map(|group| (id, group)));
        }
        for (id, group) in before {
            group.observe(Err(gone(&id)), order);
        }
        *slot = Some(Arc::new(known));
    }
}

#[async_trait]
impl CloudProvider for Extended {
    fn name(&self) -> &str {
        NAME
    }

    async fn refresh(&self) -> Result<()> {
        let _alone = self.refreshing.lock().await;
        self.remote.link.refresh().await?;
        self.take_in(self.remote.list("", false).await?);
        Ok(())
    }

    async fn node_groups(&self) -> Result<Discovery> {
        Ok(self.known().await?.discovery.clone())
    }

    async fn node_group_for_instance(&self, id: &InstanceId) -> Result<Option<Arc<dyn NodeGroup>>> {
        let known = self.known().await?;
        Ok(known
            .groups
            .values()
            .find(|group| group.holds(id))
            .map(Group::handle))
    }
}
