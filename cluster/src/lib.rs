//! Provides a Kubernetes cluster to test in: one embedded in this process, a real control plane of
//! local processes, or an existing cluster from a kubeconfig.
//!
//! The embedded cluster is an API server, a scheduler and the controllers that scenarios need, all
//! inside the calling process and on tokio's clock. It has no kubelet: whoever creates a Node also
//! reports its pods running and finishes their deletion.
//!
//! ```
//! use k8s_openapi::api::core::v1::Namespace;
//! use nodelab_cluster::Cluster;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), kube::Error> {
//! let cluster = Cluster::embedded();
//! let namespaces = kube::Api::<Namespace>::all(cluster.client());
//! assert!(namespaces.get_opt("kube-system").await?.is_some());
//! # Ok(())
//! # }
//! ```

mod embedded;
mod error;
mod extend;
mod kubeconfig;
mod local;
mod query;
mod relay;

use std::fmt;
use std::path::{Path, PathBuf};

pub use axum;
use futures::future::BoxFuture;
pub use jiff;
pub use k8s_openapi;
pub use kube;
use tempfile::TempPath;
use tokio::sync::OnceCell;

use crate::embedded::Embedded;
pub use crate::error::Error;
use crate::local::Local;
pub use crate::query::{LabelQuery, QueryError};
pub use crate::relay::Relay;

/// A running cluster. Dropping it stops whatever it started and removes its files.
pub struct Cluster {
    client: kube::Client,
    kubeconfig: OnceCell<TempPath>,
    backend: Backend,
}

enum Backend {
    Embedded(Embedded),
    Local(Local),
    Existing(Box<kube::config::Kubeconfig>),
}

impl Cluster {
    /// Starts an embedded cluster whose timestamps begin at the wall clock.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn embedded() -> Self {
        let now = jiff::Timestamp::now();
        // A client may outlive a cluster and resume its watches at the next one on that port. Were its
        // versions valid there too, it would miss whatever came before them, and never know.
        Self::embedded_from(now, now.as_microsecond().unsigned_abs())
    }

    /// Starts an embedded cluster whose timestamps are `epoch` plus the tokio time since this call.
    ///
    /// On a paused current-thread runtime, the same requests give the same objects, down to their
    /// uids and generated names.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn embedded_at(epoch: jiff::Timestamp) -> Self {
        Self::embedded_from(epoch, 1)
    }

    fn embedded_from(epoch: jiff::Timestamp, first_revision: u64) -> Self {
        let embedded = Embedded::start(epoch, first_revision);
        Self::new(
            kube::Client::new(embedded.router(), "default"),
            Backend::Embedded(embedded),
        )
    }

    /// Starts a real etcd, API server, scheduler and controller manager on loopback, and waits
    /// until they work. This needs tokio's clock to be running.
    ///
    /// The programs come from the directory `$NODELAB_CONTROL_PLANE`, else from
    /// `.tools/control-plane/bin`, else from `PATH`.
    pub fn local() -> BoxFuture<'static, Result<Self, Error>> {
        Self::local_with("", "")
    }

    /// Starts a cluster as [`local`](Self::local) does, with more flags for the API server and for
    /// the controller manager. Flags are separated by spaces.
    pub fn local_with<'a>(
        api_server: &'a str,
        controller_manager: &'a str,
    ) -> BoxFuture<'a, Result<Self, Error>> {
        Box::pin(async move {
            let (local, client) = Local::start([api_server, controller_manager]).await?;
            Ok(Self::new(client, Backend::Local(local)))
        })
    }

    /// Uses an existing cluster, from the given kubeconfig or the usual one.
    ///
    /// A server that is not on loopback is refused unless `context` names it.
    pub fn connect<'a>(
        kubeconfig: Option<&'a Path>,
        context: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Self, Error>> {
        Box::pin(async move {
            let config = kubeconfig::select(kubeconfig, context)?;
            let client = kubeconfig::client(config.clone()).await?;
            client
                .apiserver_version()
                .await
                .map_err(|error| Error::Unreachable(error.into()))?;
            Ok(Self::new(client, Backend::Existing(Box::new(config))))
        })
    }

    fn new(client: kube::Client, backend: Backend) -> Self {
        Self {
            client,
            kubeconfig: OnceCell::new(),
            backend,
        }
    }

    /// Returns a client that never retries, with `default` as its namespace. For an embedded
    /// cluster it uses no socket.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// Returns an embedded cluster's whole API as a router, or `None` for any other cluster. The
    /// router has only a fallback, so it can share a port with other routes.
    pub fn router(&self) -> Option<axum::Router> {
        match &self.backend {
            Backend::Embedded(embedded) => Some(embedded.router()),
            _ => None,
        }
    }

    /// Returns the path of a kubeconfig for other processes. It is a temporary file that only this
    /// user can read.
    ///
    /// On the first call an embedded cluster starts to listen on loopback, with plain HTTP and no
    /// authentication.
    pub fn kubeconfig(&self) -> BoxFuture<'_, Result<PathBuf, Error>> {
        Box::pin(self.write_kubeconfig())
    }

    async fn write_kubeconfig(&self) -> Result<PathBuf, Error> {
        let file = match &self.backend {
            Backend::Embedded(embedded) => {
                let serve = || async {
                    let url = embedded
                        .listen()
                        .await
                        .map_err(Error::io("listen on loopback"))?;
                    kubeconfig::write(&kubeconfig::document(&url, None))
                };
                self.kubeconfig.get_or_try_init(serve).await?
            }
            Backend::Local(local) => return Ok(local.kubeconfig()),
            Backend::Existing(config) => {
                self.kubeconfig
                    .get_or_try_init(|| async { kubeconfig::write(config) })
                    .await?
            }
        };
        Ok(file.to_path_buf())
    }

    /// Whether this cluster runs inside the process.
    pub fn is_embedded(&self) -> bool {
        matches!(self.backend, Backend::Embedded(_))
    }

    /// Returns the current time on the clock that the cluster's timestamps follow.
    pub fn now(&self) -> jiff::Timestamp {
        match &self.backend {
            Backend::Embedded(embedded) => embedded.now(),
            _ => jiff::Timestamp::now(),
        }
    }

    /// Fails, with the end of its log, if a process of a local cluster has exited.
    pub fn check(&self) -> Result<(), Error> {
        match &self.backend {
            Backend::Local(local) => local.check(),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.backend {
            Backend::Embedded(_) => "Cluster(embedded)",
            Backend::Local(_) => "Cluster(local)",
            Backend::Existing(_) => "Cluster(kubeconfig)",
        })
    }
}
