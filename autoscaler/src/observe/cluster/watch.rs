//! Keeping the store in step with the API server, by list and watch.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::BoxFuture, future::select_all, future::try_join_all};
use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{ConfigMap, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod},
    policy::v1::PodDisruptionBudget,
    storage::v1::StorageClass,
};
use kube::{
    Client,
    api::{ListParams, WatchEvent, WatchParams},
};
use nodelab_objects::Api;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};

use super::{Key, Kind, NodePool, Store, has_code, in_time, key_of};
use crate::{
    names,
    settings::{Expander, Settings, Strategy},
};

const PAGE: u32 = 500;
/// The server ends a watch a little before this, so a longer silence is a dead connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

/// Calls `each` on every object, a page at a time, and returns the list's resource version.
pub(crate) async fn list<K: Kind>(
    api: &Api<K>,
    fields: Option<&str>,
    mut each: impl FnMut(&K) + Send,
) -> kube::Result<String> {
    let mut params = ListParams {
        field_selector: fields.map(str::to_owned),
        ..ListParams::default()
    }
    .limit(PAGE);
    loop {
        let page = in_time(api.list(&params)).await?;
        page.items.iter().for_each(&mut each);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(page.metadata.resource_version.unwrap_or_default());
        }
    }
}

/// A store, and the watches that feed it.
pub(crate) struct Mirror {
    store: Mutex<Store>,
    sources: Vec<Box<dyn Feed>>,
    /// How many kinds are not known to be current.
    behind: watch::Sender<usize>,
    retry: Duration,
    node_added: Notify,
}

impl Mirror {
    pub(crate) fn new(client: &Client, settings: &Settings) -> Self {
        fn all<K: Kind>(client: &Client) -> Box<dyn Feed> {
            Box::new(Source::<K> {
                api: Api::all(client.clone()),
                fields: None,
            })
        }
        let mut sources = vec![
            all::<Node>(client),
            all::<Pod>(client),
            all::<DaemonSet>(client),
            all::<PodDisruptionBudget>(client),
            all::<Namespace>(client),
            all::<PersistentVolumeClaim>(client),
            all::<PersistentVolume>(client),
            all::<StorageClass>(client),
        ];
        if settings.strategy == Strategy::NodePools {
            sources.push(all::<NodePool>(client));
        }
        if settings.growth.expanders.contains(&Expander::Priority) {
            sources.push(Box::new(Source::<ConfigMap> {
                api: Api::namespaced(client.clone(), &settings.namespace),
                fields: Some(format!("metadata.name={}", names::PRIORITY_CONFIG_MAP)),
            }));
        }
        let behind = watch::Sender::new(sources.len());
        Self {
            store: Mutex::default(),
            sources,
            behind,
            retry: settings.scan_interval,
            node_added: Notify::new(),
        }
    }

    pub(crate) fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn is_current(&self) -> bool {
        *self.behind.borrow() == 0
    }

    pub(crate) async fn until_current(&self) {
        // The sender is ours, so the wait cannot fail.
        let _ = self
            .behind
            .subscribe()
            .wait_for(|behind| *behind == 0)
            .await;
    }

    /// Returns once a Node has registered since it last returned.
    pub(crate) async fn until_node_added(&self) {
        self.node_added.notified().await;
    }

    pub(crate) async fn follow(&self) -> Infallible {
        select_all(self.sources.iter().map(|source| source.follow(self)))
            .await
            .0
    }

    pub(crate) async fn read_once(self) -> kube::Result<Store> {
        try_join_all(self.sources.iter().map(|source| source.read_once(&self))).await?;
        Ok(std::mem::take(&mut *self.store()))
    }
}

trait Feed: Send + Sync {
    fn follow<'a>(&'a self, mirror: &'a Mirror) -> BoxFuture<'a, Infallible>;
    fn read_once<'a>(&'a self, mirror: &'a Mirror) -> BoxFuture<'a, kube::Result<String>>;
}

struct Source<K> {
    api: Api<K>,
    fields: Option<String>,
}

impl<K: Kind> Feed for Source<K> {
    fn follow<'a>(&'a self, mirror: &'a Mirror) -> BoxFuture<'a, Infallible> {
        Box::pin(async move {
            let mut known = BTreeSet::new();
            loop {
                let error = match self.relist(mirror, &mut known).await {
                    Ok(version) => {
                        mirror.behind.send_modify(|behind| *behind -= 1);
                        let Err(error) = self.watch(mirror, &mut known, version).await;
                        mirror.behind.send_modify(|behind| *behind += 1);
                        error
                    }
                    Err(error) => error,
                };
                // An expired resource version is routine.
                if !has_code(&error, 410) {
                    tracing::warn!(kind = %K::kind(&()), %error, "cannot follow the cluster");
                }
                sleep(mirror.retry).await;
            }
        })
    }

    fn read_once<'a>(&'a self, mirror: &'a Mirror) -> BoxFuture<'a, kube::Result<String>> {
        async move { self.relist(mirror, &mut BTreeSet::new()).await }.boxed()
    }
}

impl<K: Kind> Source<K> {
    async fn relist(&self, mirror: &Mirror, known: &mut BTreeSet<Key>) -> kube::Result<String> {
        let mut gone = known.clone();
        let version = list(&self.api, self.fields.as_deref(), |object| {
            let key = key_of(object.meta());
            gone.remove(&key);
            known.insert(key);
            object.put(&mut mirror.store(), Instant::now());
        })
        .await?;
        for key in gone {
            K::remove(&mut mirror.store(), &key);
            known.remove(&key);
        }
        Ok(version)
    }

    async fn watch(
        &self,
        mirror: &Mirror,
        known: &mut BTreeSet<Key>,
        mut version: String,
    ) -> kube::Result<Infallible> {
        let params = WatchParams {
            field_selector: self.fields.clone(),
            ..WatchParams::default()
        };
        loop {
            let began = Instant::now();
            let from = version.clone();
            let mut events = in_time(self.api.watch(&params, &from)).await?;
            while let Ok(Some(event)) = timeout(LONGEST_SILENCE, events.next()).await {
                let seen = match event? {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                        if known.insert(key_of(object.meta())) && K::kind(&()) == "Node" {
                            mirror.node_added.notify_one();
                        }
                        object.put(&mut mirror.store(), Instant::now());
                        object.meta().resource_version.clone()
                    }
                    WatchEvent::Deleted(object) => {
                        let key = key_of(object.meta());
                        K::remove(&mut mirror.store(), &key);
                        known.remove(&key);
                        object.meta().resource_version.clone()
                    }
                    WatchEvent::Bookmark(bookmark) => Some(bookmark.metadata.resource_version),
                    WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
                };
                version = seen.unwrap_or(version);
            }
            // A server that ends every watch at once must not be asked in a tight loop.
            if let Some(rest) = mirror.retry.checked_sub(began.elapsed()) {
                sleep(rest).await;
            }
        }
    }
}
