//! A provider, offered to Cluster Autoscaler.

mod catalog;
mod conditions;
mod connection;
mod deletion;
mod placeholders;
mod pricing;
mod service;

use std::{fmt, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use nodelab_listen::{is_loopback, limit_bodies, local_only};
use nodelab_provider_api::{Applied, CloudProvider, Error, ErrorKind, Result};
use tokio::{net::TcpListener, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::{service::Routes, transport::ServerTlsConfig};
use tonic_health::ServingStatus;

use self::{catalog::Catalog, conditions::Conditions, service::Service};
use crate::{
    root_cause,
    tls::{self, Credentials},
    wire::pb::cloud_provider_server::{CloudProviderServer, SERVICE_NAME},
    wire::pb::ext_conditions_server::ExtConditionsServer,
};

/// How long calls may run after shutdown begins. It is within the 30 s that Kubernetes gives a pod by
/// default.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(25);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How soon a silent client is pinged, so that the connection of one that vanished is closed.
const KEEPALIVE: Duration = Duration::from_secs(60);
/// The most concurrent calls on one connection. A client holds back the rest.
const MOST_CALLS: u32 = 1000;
const LONGEST_ANSWER: usize = 16 << 10;

/// Serves one provider to Cluster Autoscaler 1.30 to 1.36, and to a [`Client`](crate::Client).
#[must_use]
pub struct Server {
    provider: Arc<dyn CloudProvider>,
    tls: Option<Credentials>,
    plaintext_anywhere: bool,
    min_refresh_interval: Duration,
}

impl Server {
    /// Creates a plaintext server for a loopback address. It answers to no other host name.
    pub fn new(provider: Arc<dyn CloudProvider>) -> Self {
        Self {
            provider,
            tls: None,
            plaintext_anywhere: false,
            min_refresh_interval: Duration::ZERO,
        }
    }

    /// Requires mutual TLS. Each argument is PEM text: the server's certificate chain, its key,
    /// and the authority that clients' certificates must come from.
    pub fn tls(
        mut self,
        cert: impl AsRef<[u8]>,
        key: impl AsRef<[u8]>,
        client_ca: impl AsRef<[u8]>,
    ) -> Self {
        self.tls = Some(Credentials::new(
            cert.as_ref(),
            key.as_ref(),
            client_ca.as_ref(),
        ));
        self
    }

    /// Serves plaintext on any address and under any name. Whoever can reach it can then delete machines.
    pub fn allow_plaintext_off_loopback(mut self) -> Self {
        self.plaintext_anywhere = true;
        self
    }

    /// Sets the least time between refreshes. For this long after a refresh ends, a request for another
    /// gets the same outcome without a call to the cloud. Default 0.
    pub fn min_refresh_interval(mut self, interval: Duration) -> Self {
        self.min_refresh_interval = interval;
        self
    }

    /// Serves until `shutdown` completes, then gives the calls under way 25 s to finish.
    ///
    /// Fails at once with [`ErrorKind::Configuration`] if the TLS files are unusable, or if it
    /// would serve plaintext off loopback.
    pub async fn serve(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> Result<()> {
        let is_over = CancellationToken::new();
        let mut serving = self.boxed(listener, is_over.clone());
        tokio::select! {
            biased;
            outcome = &mut serving => return outcome,
            () = shutdown => is_over.cancel(),
        }
        serving.await
    }

    /// Boxes the serving future. This function is neither generic nor `async`, so the server is
    /// compiled here and not in each caller.
    fn boxed(
        self,
        listener: TcpListener,
        shutdown: CancellationToken,
    ) -> BoxFuture<'static, Result<()>> {
        Box::pin(self.serve_until(listener, shutdown))
    }

    async fn serve_until(self, listener: TcpListener, shutdown: CancellationToken) -> Result<()> {
        let address = listener.local_addr().map_err(|error| stopped(&error))?;
        let mut transport = self.transport(address)?;
        let is_local = self.tls.is_none() && !self.plaintext_anywhere;
        let tasks = Tasks::default();
        let catalog = Catalog::new(self.provider, self.min_refresh_interval, tasks.clone());
        let (mut health, health_service) = tonic_health::server::health_reporter();
        health
            .set_service_status(SERVICE_NAME, ServingStatus::Serving)
            .await;

        let stop = CancellationToken::new();
        let conditions = Arc::new(Conditions::default());
        let service = Service::new(catalog, tasks.clone(), conditions.clone());
        let routes = Routes::new(health_service).add_service(CloudProviderServer::new(service));
        // The answers are a stream, which cannot be read whole first. Each has a limit of its own.
        let conditions =
            ExtConditionsServer::from_arc(conditions).max_decoding_message_size(LONGEST_ANSWER);
        let routes = Routes::from(limit_bodies(routes.into_axum_router()));
        let routes = routes.add_service(conditions).into_axum_router();
        let routes = if is_local { local_only(routes) } else { routes };
        let mut serving = pin!(
            transport
                .add_routes(routes.into())
                .serve_with_incoming_shutdown(connection::incoming(listener), stop.cancelled())
        );
        tokio::select! {
            biased;
            outcome = &mut serving => return outcome.map_err(|error| stopped(&error)),
            () = shutdown.cancelled() => {}
        }

        for name in ["", SERVICE_NAME] {
            health
                .set_service_status(name, ServingStatus::NotServing)
                .await;
            // This ends the health watches, which would hold their connections open.
            health.clear_service_status(name).await;
        }
        stop.cancel();
        let drain = async {
            let outcome = serving.await;
            tasks.0.close();
            tasks.0.wait().await;
            outcome.map_err(|error| stopped(&error))
        };
        timeout(SHUTDOWN_GRACE, drain).await.unwrap_or_else(|_| {
            tracing::warn!(
                unfinished = tasks.0.len(),
                "stopping with connections or calls open"
            );
            Ok(())
        })
    }

    fn transport(&self, address: SocketAddr) -> Result<tonic::transport::Server> {
        let transport = tonic::transport::Server::builder()
            .http2_keepalive_interval(Some(KEEPALIVE))
            .max_concurrent_streams(MOST_CALLS);
        if let Some(credentials) = &self.tls {
            let (identity, client_ca) = credentials.load()?;
            let config = ServerTlsConfig::new()
                .identity(identity)
                .client_ca_root(client_ca)
                .timeout(HANDSHAKE_TIMEOUT);
            return transport.tls_config(config).map_err(tls::unusable);
        }
        if self.plaintext_anywhere || is_loopback(address) {
            return Ok(transport);
        }
        let why = format!(
            "{address} is not a loopback address, and whoever reaches it could delete machines; \
             set up mutual TLS, or allow plaintext outright"
        );
        Err(Error::new(ErrorKind::Configuration, why))
    }
}

fn stopped(error: &(dyn std::error::Error + 'static)) -> Error {
    Error::new(
        ErrorKind::Other,
        format!("the gRPC server stopped: {}", root_cause(error)),
    )
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("provider", &self.provider.name())
            .field("tls", &self.tls.is_some())
            .finish_non_exhaustive()
    }
}

/// Work that runs to its end although the caller's deadline passes, and that shutdown waits for.
#[derive(Clone, Default)]
struct Tasks(TaskTracker);

impl Tasks {
    async fn finish<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.0.spawn(work).await.unwrap_or_else(|_| {
            let error = Error::new(ErrorKind::Other, "the provider stopped during the call");
            Err(error.with_applied(Applied::Unknown))
        })
    }
}

#[cfg(test)]
mod tests {
    use nodelab_provider_api::{Discovery, InstanceId, NodeGroup, async_trait};

    use super::*;

    struct Empty;

    #[async_trait]
    impl CloudProvider for Empty {
        fn name(&self) -> &str {
            "empty"
        }

        async fn refresh(&self) -> Result<()> {
            Ok(())
        }

        async fn node_groups(&self) -> Result<Discovery> {
            Ok(Discovery::default())
        }

        async fn node_group_for_instance(
            &self,
            _: &InstanceId,
        ) -> Result<Option<Arc<dyn NodeGroup>>> {
            Ok(None)
        }
    }

    #[test]
    fn plaintext_needs_loopback_or_consent() {
        let server = Server::new(Arc::new(Empty));
        assert!(server.transport(([127, 0, 0, 1], 1).into()).is_ok());
        assert!(server.transport(([0, 0, 0, 0], 1).into()).is_err());
        let told = server.allow_plaintext_off_loopback();
        assert!(told.transport(([0, 0, 0, 0], 1).into()).is_ok());
    }
}
