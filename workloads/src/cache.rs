//! The objects of one kind, in order, kept up to date by a watch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::ResourceExt;
use kube::runtime::watcher::{Config, Event};
use nodelab_objects::{Api, Fetch};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::Error;

const FIRST_LIST_TAKES: Duration = Duration::from_secs(60);

/// A namespace and a name.
pub(crate) type Key = (String, String);
pub(crate) type Objects<K> = BTreeMap<Key, Arc<K>>;
pub(crate) type Cache<K> = watch::Receiver<Objects<K>>;

/// What a watch keeps its objects in.
pub(crate) trait Store<K>: Default + Send + Sync + 'static {
    fn put(&mut self, object: K);

    fn remove(&mut self, key: &Key);

    /// Takes over the result of a new list.
    fn replace(&mut self, listed: Self) {
        *self = listed;
    }
}

impl<K: Fetch> Store<K> for Objects<K> {
    fn put(&mut self, object: K) {
        self.insert(key_of(&object), Arc::new(object));
    }

    fn remove(&mut self, key: &Key) {
        BTreeMap::remove(self, key);
    }
}

pub(crate) fn key_of(object: &impl ResourceExt) -> Key {
    (object.namespace().unwrap_or_default(), object.name_any())
}

pub(crate) fn in_namespace<'a, V>(
    objects: &'a BTreeMap<Key, V>,
    namespace: &'a str,
) -> impl Iterator<Item = (&'a Key, &'a V)> {
    let from = objects.range((namespace.to_owned(), String::new())..);
    from.take_while(move |(key, _)| key.0 == namespace)
}

/// Starts a watch, and returns its cache once the objects have been listed. With a `label`, only
/// the objects that have it are kept.
pub(crate) async fn follow<K: Fetch, S: Store<K>>(
    api: Api<K>,
    label: Option<&str>,
    tasks: &mut JoinSet<()>,
) -> Result<watch::Receiver<S>, Error> {
    let path = api.resource_url().to_owned();
    let config = match label {
        Some(label) => Config::default().labels(label),
        None => Config::default(),
    };
    let mut events = api.follow(config);
    let (sender, mut cache) = watch::channel(S::default());
    tasks.spawn(async move {
        let mut listed = S::default();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listed = S::default(),
                Ok(Event::InitApply(object)) => listed.put(object),
                Ok(Event::InitDone) => {
                    sender.send_modify(|all| all.replace(std::mem::take(&mut listed)))
                }
                Ok(Event::Apply(object)) => sender.send_modify(|all| all.put(object)),
                Ok(Event::Delete(object)) => sender.send_modify(|all| all.remove(&key_of(&object))),
                Err(error) => tracing::debug!(%error, "a watch broke"),
            }
        }
    });
    match timeout(FIRST_LIST_TAKES, cache.changed()).await {
        Ok(Ok(())) => Ok(cache),
        _ => Err(Error::NotListed(path)),
    }
}

/// Waits until there is an object, so that a controller without work does not tick.
pub(crate) async fn until_any<K>(cache: &mut Cache<K>) -> bool {
    cache.wait_for(|objects| !objects.is_empty()).await.is_ok()
}

pub(crate) fn snapshot<K>(cache: &Cache<K>) -> Vec<Arc<K>> {
    cache.borrow().values().cloned().collect()
}
