//! Listing and watching, for each kind.

use std::fmt::Debug;

use futures::{StreamExt, future::BoxFuture, stream::BoxStream};
#[cfg(feature = "watcher")]
use kube::runtime::{WatchStreamExt, watcher};
use kube::{
    Resource,
    api::{ListParams, ObjectList, WatchEvent, WatchParams},
};
use serde::de::DeserializeOwned;

/// The API server's answer to one request.
pub type Reply<'a, T> = BoxFuture<'a, kube::Result<T>>;

/// The events of one watch request.
pub type WatchEvents<K> = BoxStream<'static, kube::Result<WatchEvent<K>>>;

/// An endless stream of the listed objects and then their changes. After an error, the stream backs
/// off and continues.
#[cfg(feature = "watcher")]
pub type Changes<K> = BoxStream<'static, watcher::Result<watcher::Event<K>>>;

/// A kind that [`Api`](crate::Api) can list and watch.
///
/// For a type of your own an empty `impl` will do. Its decoder is compiled where it is used.
pub trait Fetch: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static {
    /// Decodes one object.
    fn from_json(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    #[doc(hidden)]
    fn list<'a>(api: &'a kube::Api<Self>, params: &'a ListParams) -> Reply<'a, ObjectList<Self>> {
        Box::pin(api.list(params))
    }

    #[doc(hidden)]
    fn watch<'a>(
        api: &'a kube::Api<Self>,
        params: &'a WatchParams,
        version: &'a str,
    ) -> Reply<'a, WatchEvents<Self>> {
        Box::pin(watch(api, params, version))
    }

    #[doc(hidden)]
    #[cfg(feature = "watcher")]
    fn follow(api: kube::Api<Self>, config: watcher::Config) -> Changes<Self> {
        follow(api, config)
    }
}

pub(crate) async fn watch<K: Fetch>(
    api: &kube::Api<K>,
    params: &WatchParams,
    version: &str,
) -> kube::Result<WatchEvents<K>> {
    Ok(api.watch(params, version).await?.boxed())
}

#[cfg(feature = "watcher")]
pub(crate) fn follow<K: Fetch>(api: kube::Api<K>, config: watcher::Config) -> Changes<K> {
    watcher(api, config).default_backoff().boxed()
}

/// Repeats the defaults in an `impl` that is not generic, so that they are compiled in this crate.
macro_rules! fetched_here {
    ($($kind:ty),* $(,)?) => {$(
        impl $crate::Fetch for $kind {
            #[inline(never)]
            fn from_json(json: &str) -> serde_json::Result<Self> {
                serde_json::from_str(json)
            }

            #[inline(never)]
            fn list<'a>(
                api: &'a kube::Api<Self>,
                params: &'a kube::api::ListParams,
            ) -> $crate::Reply<'a, kube::api::ObjectList<Self>> {
                Box::pin(api.list(params))
            }

            #[inline(never)]
            fn watch<'a>(
                api: &'a kube::Api<Self>,
                params: &'a kube::api::WatchParams,
                version: &'a str,
            ) -> $crate::Reply<'a, $crate::WatchEvents<Self>> {
                Box::pin($crate::fetch::watch(api, params, version))
            }

            #[cfg(feature = "watcher")]
            #[inline(never)]
            fn follow(
                api: kube::Api<Self>,
                config: kube::runtime::watcher::Config,
            ) -> $crate::Changes<Self> {
                $crate::fetch::follow(api, config)
            }
        }
    )*};
}
pub(crate) use fetched_here;
