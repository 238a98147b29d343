//! Adding APIs and admission to a cluster that this process started.

use std::sync::Arc;

use serde_json::Value;

use crate::{Backend, Cluster, Error};

pub(crate) type PodHook = Arc<dyn Fn(&mut Value) + Send + Sync>;

impl Cluster {
    /// Makes `router` answer for API versions such as `metrics.k8s.io/v1beta1`, for as long as the
    /// cluster runs. The router gets whole paths, and must list its resources at
    /// `/apis/GROUP/VERSION`.
    ///
    /// A local cluster reaches it through APIServices, over TLS on loopback with no authentication.
    /// An existing cluster is refused.
    pub async fn add_apis(&self, api_versions: &[&str], router: axum::Router) -> Result<(), Error> {
        match &self.backend {
            Backend::Embedded(embedded) => embedded.add_apis(api_versions, &router),
            Backend::Local(local) => local.add_apis(&self.client, api_versions, router).await?,
            Backend::Existing(_) => return Err(not_ours()),
        }
        Ok(())
    }

    /// Lets `hook` change every new pod before the pod is stored, for as long as the cluster runs.
    /// The hook must return at once, and must not use the cluster.
    ///
    /// A local cluster calls it as a mutating webhook. An existing cluster is refused.
    pub async fn admit_pods(
        &self,
        hook: impl Fn(&mut Value) + Send + Sync + 'static,
    ) -> Result<(), Error> {
        match &self.backend {
            Backend::Embedded(embedded) => embedded.add_pod_hook(Arc::new(hook)),
            Backend::Local(local) => local.add_pod_hook(&self.client, Arc::new(hook)).await?,
            Backend::Existing(_) => return Err(not_ours()),
        }
        Ok(())
    }
}

fn not_ours() -> Error {
    Error::Extension("it was not started by this process".into())
}
