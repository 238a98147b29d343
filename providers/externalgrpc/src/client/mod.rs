//! Anyone's gRPC provider as a `CloudProvider`.

mod extended;
mod link;
mod standard;
mod unguarded;

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::future::BoxFuture;
use nodelab_provider_api::{
    CloudProvider, Discovery, Error, ErrorKind, InstanceId, NodeGroup, Result,
    driver::{Calls, Provider, Tuning},
};
use tonic::transport::{ClientTlsConfig, Endpoint, Uri};

use self::{extended::Extended, link::Link, standard::Standard, unguarded::Unguarded};
use crate::{
    tls::{self, Credentials},
    wire::{EXTENSIONS, pb},
};

const NAME: &str = "externalgrpc";
const LONGEST_CONNECT: Duration = Duration::from_secs(10);
const TCP_KEEPALIVE: Duration = Duration::from_secs(60);

/// A provider at the other end of a gRPC connection, which is made again whenever it breaks.
///
/// With a [`Server`](crate::Server), the client passes on everything that the served provider says.
/// With any other server, the client itself checks bounds and membership, serializes writes and hides
/// lagging reads.
pub struct Client {
    provider: Box<dyn CloudProvider>,
    gpu_label: Option<String>,
    extended: bool,
}

impl Client {
    /// Returns a builder for a connection to `HOST:PORT`.
    pub fn builder(address: impl Into<String>) -> ClientBuilder {
        ClientBuilder {
            address: address.into(),
            tls: None,
            timeout: Duration::from_secs(180),
            tuning: Tuning::default(),
            extensions: true,
            guarded: true,
        }
    }

    /// Returns whether both sides use nodelab's extensions to the protocol.
    pub fn uses_extensions(&self) -> bool {
        self.extended
    }
}

/// The settings of a [`Client`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientBuilder {
    address: String,
    tls: Option<Credentials>,
    timeout: Duration,
    tuning: Tuning,
    extensions: bool,
    guarded: bool,
}

impl ClientBuilder {
    /// Uses mutual TLS. Each argument is PEM text: the client's certificate chain, its key, and
    /// the authority of the server's certificate, which must name the host in the address.
    pub fn tls(
        mut self,
        cert: impl AsRef<[u8]>,
        key: impl AsRef<[u8]>,
        server_ca: impl AsRef<[u8]>,
    ) -> Self {
        self.tls = Some(Credentials::new(
            cert.as_ref(),
            key.as_ref(),
            server_ca.as_ref(),
        ));
        self
    }

    /// Sets the deadline of each gRPC call. Default 3 min, as a write may wait for the cloud.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets the backoff and read lag to assume of a server without the extensions. The deadline of a
    /// request stays [`timeout`](Self::timeout).
    pub fn tuning(mut self, tuning: Tuning) -> Self {
        self.tuning = tuning;
        self
    }

    /// Keeps to the standard protocol, and so sees a server as Cluster Autoscaler does.
    pub fn without_extensions(mut self) -> Self {
        self.extensions = false;
        self
    }

    /// Keeps to the standard protocol and passes every call straight on, with no cache and no check of
    /// bounds or membership. This is for testing a server: the contract's rules then hold only if the
    /// server keeps them.
    pub fn unguarded(mut self) -> Self {
        self.guarded = false;
        self.without_extensions()
    }

    /// Connects, and finds out whether the server has nodelab's extensions. This changes nothing on the
    /// server.
    pub fn connect(self) -> BoxFuture<'static, Result<Client>> {
        Box::pin(async move {
            let link = Link::new(self.endpoint()?.connect_lazy(), self.timeout);
            let greeting =
                link.read(|mut rpc| async move { rpc.gpu_label(pb::GpuLabelRequest {}).await });
            let greeting = match greeting.await {
                Ok(greeting) => greeting,
                // Providers without GPUs often leave the call out.
                Err(error) if error.kind() == ErrorKind::Unsupported => Default::default(),
                Err(error) => {
                    let mode = if self.tls.is_some() {
                        "with TLS"
                    } else {
                        "in plaintext"
                    };
                    let why = format!("cannot reach {} {mode}: {}", self.address, error.message());
                    return Err(Error::new(error.kind(), why));
                }
            };
            let extended = self.extensions && greeting.ext_version == EXTENSIONS;
            let provider: Box<dyn CloudProvider> = if extended {
                Box::new(Extended::new(link))
            } else {
                let mut tuning = self.tuning;
                tuning.request_timeout = self.timeout;
                tuning.call_timeout = tuning.call_timeout.max(self.timeout);
                let calls = Calls::new(NAME, tuning);
                let driver = Standard::new(link.clone(), calls.clone());
                if self.guarded {
                    Box::new(Provider::new(driver, calls))
                } else {
                    let reader = Arc::new(driver);
                    Box::new(Unguarded { link, reader })
                }
            };
            Ok(Client {
                provider,
                gpu_label: Some(greeting.label).filter(|label| !label.is_empty()),
                extended,
            })
        })
    }

    fn endpoint(&self) -> Result<Endpoint> {
        let refuse = |why: String| Error::new(ErrorKind::Configuration, why);
        if self.address.contains('@') {
            return Err(refuse(
                "the address must be HOST:PORT, with no user or password".into(),
            ));
        }
        if self.timeout.is_zero() {
            return Err(refuse("the timeout must be more than 0".into()));
        }
        let scheme = if self.tls.is_some() {
            "https://"
        } else {
            "http://"
        };
        let address = self.address.strip_prefix(scheme).unwrap_or(&self.address);
        let uri = format!("{scheme}{address}").parse::<Uri>().ok();
        let uri = uri
            .filter(|uri| {
                uri.port().is_some() && uri.host() != Some("") && !address.contains(['/', '?', '#'])
            })
            .ok_or_else(|| refuse(format!("the address {:?} is not HOST:PORT", self.address)))?;
        let host = uri
            .host()
            .unwrap_or_default()
            .trim_matches(['[', ']'])
            .to_owned();
        let endpoint = Endpoint::from(uri)
            .connect_timeout(self.timeout.min(LONGEST_CONNECT))
            .tcp_keepalive(Some(TCP_KEEPALIVE));
        let Some(credentials) = &self.tls else {
            return Ok(endpoint);
        };
        let (identity, server_ca) = credentials.load()?;
        let config = ClientTlsConfig::new()
            .identity(identity)
            .ca_certificate(server_ca)
            .domain_name(host);
        endpoint.tls_config(config).map_err(tls::unusable)
    }
}

#[async_trait]
impl CloudProvider for Client {
    fn name(&self) -> &str {
        self.provider.name()
    }

    fn gpu_label(&self) -> Option<&str> {
        self.gpu_label.as_deref()
    }

    async fn refresh(&self) -> Result<()> {
        self.provider.refresh().await
    }

    async fn node_groups(&self) -> Result<Discovery> {
        self.provider.node_groups().await
    }

    async fn node_group_for_instance(&self, id: &InstanceId) -> Result<Option<Arc<dyn NodeGroup>>> {
        self.provider.node_group_for_instance(id).await
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("extended", &self.extended)
            .finish_non_exhaustive()
    }
}
