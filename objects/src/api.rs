//! Requests to the API server.

use k8s_openapi::NamespaceResourceScope;
use kube::{
    Client, Resource,
    api::{ListParams, ObjectList, WatchParams},
};

use crate::{Fetch, Page, Reply, WatchEvents};

/// A [`kube::Api`] whose replies are decoded by this crate. Each method sends the same request as
/// the `kube::Api` method of the same name.
#[derive(Clone, Debug)]
pub struct Api<K>(pub(crate) kube::Api<K>);

impl<K> From<kube::Api<K>> for Api<K> {
    fn from(api: kube::Api<K>) -> Self {
        Self(api)
    }
}

impl<K: Resource<DynamicType = ()>> Api<K> {
    /// Returns an API for the objects of the whole cluster.
    pub fn all(client: Client) -> Self {
        Self(kube::Api::all(client))
    }

    /// Returns an API for the objects of one namespace.
    pub fn namespaced(client: Client, namespace: &str) -> Self
    where
        K: Resource<Scope = NamespaceResourceScope>,
    {
        Self(kube::Api::namespaced(client, namespace))
    }
}

impl<K: Fetch> Api<K> {
    /// The path of the collection.
    pub fn resource_url(&self) -> &str {
        self.0.resource_url()
    }

    /// Lists the objects, or one page of them.
    pub fn list<'a>(&'a self, params: &'a ListParams) -> Reply<'a, ObjectList<K>> {
        K::list(&self.0, params)
    }

    /// Sends the same request as [`list`](Self::list), and leaves the objects undecoded.
    pub fn list_undecoded<'a>(&'a self, params: &'a ListParams) -> Reply<'a, Page> {
        list_undecoded(self.0.clone().into_client(), self.resource_url(), params)
    }

    /// Makes one watch request, from this resource version.
    pub fn watch<'a>(
        &'a self,
        params: &'a WatchParams,
        version: &'a str,
    ) -> Reply<'a, WatchEvents<K>> {
        K::watch(&self.0, params, version)
    }

    /// Lists the objects and watches them, and lists them again whenever it must.
    #[cfg(feature = "watcher")]
    pub fn follow(self, config: kube::runtime::watcher::Config) -> crate::Changes<K> {
        K::follow(self.0, config)
    }
}

fn list_undecoded<'a>(client: Client, path: &'a str, params: &'a ListParams) -> Reply<'a, Page> {
    Box::pin(async move {
        let request = kube::core::Request::new(path).list(params);
        client
            .request(request.map_err(kube::Error::BuildRequest)?)
            .await
    })
}

/// Gives [`Api`] the requests that name one object.
macro_rules! requested_by_name {
    ($($kind:ty),* $(,)?) => {$(
        impl $crate::Api<$kind> {
            /// Reads one object.
            #[inline(never)]
            pub fn get<'a>(&'a self, name: &'a str) -> $crate::Reply<'a, $kind> {
                Box::pin(self.0.get(name))
            }

            /// Reads one object, if it exists.
            #[inline(never)]
            pub fn get_opt<'a>(&'a self, name: &'a str) -> $crate::Reply<'a, Option<$kind>> {
                Box::pin(self.0.get_opt(name))
            }

            /// Patches one object.
            #[inline(never)]
            pub fn patch<'a>(
                &'a self,
                name: &'a str,
                params: &'a kube::api::PatchParams,
                patch: &'a kube::api::Patch<serde_json::Value>,
            ) -> $crate::Reply<'a, $kind> {
                Box::pin(self.0.patch(name, params, patch))
            }

            /// Patches the status of one object.
            #[inline(never)]
            pub fn patch_status<'a>(
                &'a self,
                name: &'a str,
                params: &'a kube::api::PatchParams,
                patch: &'a kube::api::Patch<serde_json::Value>,
            ) -> $crate::Reply<'a, $kind> {
                Box::pin(self.0.patch_status(name, params, patch))
            }

            /// Asks for one object to be deleted.
            #[inline(never)]
            pub fn delete<'a>(
                &'a self,
                name: &'a str,
                params: &'a kube::api::DeleteParams,
            ) -> $crate::Reply<'a, ()> {
                Box::pin(async move { self.0.delete(name, params).await.map(drop) })
            }
        }
    )*};
}
pub(crate) use requested_by_name;

/// Gives [`Api`] the requests that send a whole object.
macro_rules! written_whole {
    ($($kind:ty),* $(,)?) => {$(
        impl $crate::Api<$kind> {
            /// Creates an object.
            #[inline(never)]
            pub fn create<'a>(
                &'a self,
                params: &'a kube::api::PostParams,
                object: &'a $kind,
            ) -> $crate::Reply<'a, $kind> {
                Box::pin(self.0.create(params, object))
            }

            /// Replaces an object, unless it has changed since it was read.
            #[inline(never)]
            pub fn replace<'a>(
                &'a self,
                name: &'a str,
                params: &'a kube::api::PostParams,
                object: &'a $kind,
            ) -> $crate::Reply<'a, $kind> {
                Box::pin(self.0.replace(name, params, object))
            }
        }
    )*};
}
pub(crate) use written_whole;
