//! Scale sets as a [`Driver`].

mod memory;
mod reads;
mod replace;
mod writes;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use async_trait::async_trait;
use nodelab_provider_api::{
    Instance, NodeInfo, Result,
    driver::{Driver, GroupState, Listing},
};
use tokio::time::Instant;

use self::memory::Memory;
use crate::{
    arm::{Client, Pages, model::ScaleSet},
    discovery::Selector,
    template::{self, Size},
};

type State = GroupState<Detail>;

#[derive(Clone)]
pub(crate) struct Detail {
    set: Arc<ScaleSet>,
    /// The capacity as Azure gave it, without any write of ours that has yet to show.
    capacity: u32,
    /// Whether a resize of ours has been pending in Azure for a long time. Only another resize may then
    /// be sent.
    has_stuck_resize: bool,
}

pub(crate) struct ScaleSets {
    client: Client,
    selector: Selector,
    listed: Mutex<Pages<ScaleSet>>,
    memories: Mutex<BTreeMap<String, Memory>>,
    sizes: tokio::sync::Mutex<HashMap<String, Sizes>>,
}

/// The VM sizes of one location, by name in lower case.
struct Sizes {
    read_at: Instant,
    by_name: HashMap<String, Size>,
}

impl ScaleSets {
    pub(crate) fn new(client: Client, selector: Selector) -> Self {
        Self {
            client,
            selector,
            listed: Mutex::default(),
            memories: Mutex::default(),
            sizes: tokio::sync::Mutex::default(),
        }
    }

    fn remember<T>(&self, set: &str, work: impl FnOnce(&mut Memory) -> T) -> T {
        work(lock(&self.memories).entry(set.to_owned()).or_default())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[async_trait]
impl Driver for ScaleSets {
    type Detail = Detail;

    fn name(&self) -> &str {
        "azure"
    }

    fn gpu_label(&self) -> Option<&str> {
        Some(template::GPU_LABEL)
    }

    async fn leftovers(&self) -> Result<Vec<nodelab_provider_api::Leftover>> {
        self.client.leftovers().await
    }

    async fn list(&self) -> Result<Listing<Detail>> {
        self.read_all().await
    }

    async fn read(&self, group: &State) -> Result<State> {
        self.read_one(&group.id).await
    }

    async fn template(&self, group: &State) -> Result<NodeInfo> {
        let set = &group.detail.set;
        let pool = match set.tag(template::AKS_POOL_TAG) {
            Some(name) => self.client.pool(name).await?,
            None => None,
        };
        template::build(
            set,
            self.size_of(set).await?,
            pool.as_ref(),
            &self.client.resource_group,
        )
    }

    async fn increase(&self, group: &State, count: u32) -> Result<()> {
        self.resize(group, group.target + count).await
    }

    async fn cancel(&self, group: &State, count: u32) -> Result<()> {
        self.resize(group, group.target.saturating_sub(count)).await
    }

    async fn delete(&self, group: &State, instances: &[Instance]) -> Vec<Result<()>> {
        vec![self.delete_vms(group, instances).await; instances.len()]
    }

    async fn replace(&self, group: &State, instance: &Instance) -> Result<()> {
        self.replace_vm(group, instance).await
    }
}
