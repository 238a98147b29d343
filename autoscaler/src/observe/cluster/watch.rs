//! Keeping the store in step with the API server, by list and watch.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::BoxFuture, future::select_all, future::try_join_all};
use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{ConfigMap, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod},
    policy::v1::PodDisruptionBudget,
    storage::v1::{CSINode, StorageClass},
};
use kube::{
    Client,
    api::{ListParams, WatchEvent, WatchParams},
};
use nodelab_objects::{Api, Undecoded};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};

use super::{Key, Kind, NodePool, Store, has_code, in_time, key, key_of};
use crate::{
    names,
    settings::{Expander, Settings, Strategy},
};

const PAGE: u32 = 500;
/// The server ends a watch a little before this, so a longer silence is a dead connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

/// The kinds on which launches and removals rest.
const DECISIVE: [&str; 3] = ["Node", "Pod", "NodePool"];

/// The resource version of each object of one kind that the store has been given.
type Known = BTreeMap<Key, Option<String>>;

/// Calls `each` on every object, a page at a time, and returns the list's resource version.
pub(crate) async fn list<K: Kind>(
    api: &Api<K>,
    fields: Option<&str>,
    mut each: impl FnMut(&K) + Send,
) -> kube::Result<String> {
    list_undecoded(api, fields, |object| {
        each(&object.decode()?);
        Ok(())
    })
    .await
}

async fn list_undecoded<K: Kind>(
    api: &Api<K>,
    fields: Option<&str>,
    mut each: impl FnMut(&Undecoded) -> kube::Result<()> + Send,
) -> kube::Result<String> {
    let mut params = ListParams {
        field_selector: fields.map(str::to_owned),
        ..ListParams::default()
    }
    .limit(PAGE);
    loop {
        let page = in_time(api.list_undecoded(&params)).await?;
        for object in page.items() {
            each(object)?;
        }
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
    /// Tells the decisive kinds to list again.
    relisting: Notify,
    relisted_at: Mutex<Option<Instant>>,
    outages: AtomicU64,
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
            all::<CSINode>(client),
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
            relisting: Notify::new(),
            relisted_at: Mutex::default(),
            outages: AtomicU64::new(0),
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

    /// How often a list or a watch has failed.
    pub(crate) fn outages(&self) -> u64 {
        self.outages.load(Ordering::Relaxed)
    }

    /// Drops the watches of the decisive kinds, with any events that they hold back, and lists
    /// those kinds again. The mirror must be current, and is not until that is done.
    pub(crate) fn list_again(&self) {
        let decisive = self.sources.iter().filter(|it| it.is_decisive()).count();
        self.behind.send_modify(|behind| *behind += decisive);
        *self.relisted_at() = Some(Instant::now());
        self.relisting.notify_waiters();
    }

    fn relisted_at(&self) -> MutexGuard<'_, Option<Instant>> {
        self.relisted_at
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether listing again would take a large cluster beyond a page a scan.
    pub(crate) fn was_listed_lately(&self) -> bool {
        let pages = u32::try_from(self.store().size()).unwrap_or(u32::MAX) / PAGE;
        let listed_at = *self.relisted_at();
        listed_at.is_some_and(|at| at.elapsed() < self.retry.saturating_mul(pages))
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
    fn is_decisive(&self) -> bool;
    fn follow<'a>(&'a self, mirror: &'a Mirror) -> BoxFuture<'a, Infallible>;
    fn read_once<'a>(&'a self, mirror: &'a Mirror) -> BoxFuture<'a, kube::Result<String>>;
}

struct Source<K> {
    api: Api<K>,
    fields: Option<String>,
}

impl<K: Kind> Feed for Source<K> {
    fn is_decisive(&self) -> bool {
        DECISIVE.contains(&&*K::kind(&()))
    }

    fn follow<'a>(&'a self, mirror: &'a Mirror) -> BoxFuture<'a, Infallible> {
        Box::pin(async move {
            let mut known = Known::new();
            loop {
                if let Err(error) = self.list_and_watch(mirror, &mut known).await {
                    tracing::warn!(kind = %K::kind(&()), %error, "cannot follow the cluster");
                    mirror.outages.fetch_add(1, Ordering::Relaxed);
                    sleep(mirror.retry).await;
                }
            }
        })
    }

    fn read_once<'a>(&'a self, mirror: &'a Mirror) -> BoxFuture<'a, kube::Result<String>> {
        async move { self.relist(mirror, &mut Known::new()).await }.boxed()
    }
}

impl<K: Kind> Source<K> {
    /// Returns when it is time to list again. The kind counts as behind before and after.
    async fn list_and_watch(&self, mirror: &Mirror, known: &mut Known) -> kube::Result<()> {
        let version = self.relist(mirror, known).await?;
        let relisting = mirror.relisting.notified();
        mirror.behind.send_modify(|behind| *behind -= 1);
        let watch = async {
            let Err(error) = self.watch(mirror, known, version).await;
            if !has_code(&error, 410) {
                return Err(error);
            }
            // An expired version is routine. Even if no watch lasts, a list each scan will do.
            sleep(mirror.retry).await;
            Ok(())
        };
        tokio::select! {
            biased;
            () = relisting, if self.is_decisive() => Ok(()),
            ended = watch => {
                mirror.behind.send_modify(|behind| *behind += 1);
                ended
            }
        }
    }

    fn put(object: &K, key: Key, mirror: &Mirror, known: &mut Known) {
        let version = &object.meta().resource_version;
        match known.insert(key, version.clone()) {
            Some(earlier) if earlier.is_some() && earlier == *version => return,
            None if K::kind(&()) == "Node" => mirror.node_added.notify_one(),
            _ => {}
        }
        object.put(&mut mirror.store(), Instant::now());
    }

    async fn relist(&self, mirror: &Mirror, known: &mut Known) -> kube::Result<String> {
        let mut gone: BTreeSet<_> = known.keys().cloned().collect();
        let version = list_undecoded(&self.api, self.fields.as_deref(), |object| {
            let identity = object.identity()?;
            let key = key(identity.namespace.as_deref(), &identity.name);
            gone.remove(&key);
            let version = identity.resource_version;
            if version.is_none() || known.get(&key) != Some(&version) {
                Self::put(&object.decode()?, key, mirror, known);
            }
            Ok(())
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
        known: &mut Known,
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
                        Self::put(&object, key_of(object.meta()), mirror, known);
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
