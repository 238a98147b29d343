//! The public provider, and how to make one.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use azure_core::http::HttpClient;
use bytes::Bytes;
use http_body_util::Full;
use nodelab_provider_api::{
    CloudProvider, Discovery, Error, ErrorKind, InstanceId, NodeGroup, Result,
    driver::{Calls, Provider, StaticGroup, Tuning},
};
use url::Url;

use crate::{Credentials, arm::Client, discovery::Selector, driver::ScaleSets, transport};

const PUBLIC_CLOUD: &str = "https://management.azure.com";

/// The scale sets of one resource group.
#[derive(Debug)]
pub struct AzureProvider(Provider<ScaleSets>);

/// A builder for an [`AzureProvider`].
#[must_use]
pub struct Builder {
    subscription: String,
    resource_group: String,
    discovery: Vec<String>,
    named: Vec<StaticGroup>,
    endpoint: String,
    audience: Option<String>,
    authorities: Vec<String>,
    credentials: Credentials,
    tuning: Tuning,
    transport: Option<Arc<dyn HttpClient>>,
}

impl AzureProvider {
    /// Returns a builder for a provider. On AKS, give the node resource group (`MC_...`).
    pub fn builder(subscription: impl Into<String>, resource_group: impl Into<String>) -> Builder {
        Builder {
            subscription: subscription.into(),
            resource_group: resource_group.into(),
            discovery: Vec::new(),
            named: Vec::new(),
            endpoint: PUBLIC_CLOUD.into(),
            audience: None,
            authorities: Vec::new(),
            credentials: Credentials::standard(),
            tuning: Tuning::default(),
            transport: None,
        }
    }
}

impl Builder {
    /// Finds scale sets by tag: `label:KEY=VALUE[,KEY=VALUE][,min=N][,max=N]`. A set must match
    /// every spec given. Its own `min` and `max` tags override those of the spec.
    pub fn discovery(mut self, spec: impl Into<String>) -> Self {
        self.discovery.push(spec.into());
        self
    }

    /// Adds a scale set by name, with bounds that override its tags.
    pub fn group(mut self, group: StaticGroup) -> Self {
        self.named.push(group);
        self
    }

    /// Sets the address of Resource Manager, for a sovereign cloud or a mock. Plain HTTP is
    /// allowed only on loopback or with [`Credentials::token`].
    pub fn endpoint(mut self, url: impl Into<String>) -> Self {
        self.endpoint = url.into();
        self
    }

    /// Sets the resource that tokens are asked for. Default: the endpoint.
    pub fn audience(mut self, audience: impl Into<String>) -> Self {
        self.audience = Some(audience.into());
        self
    }

    /// Also trusts this certificate authority, given in PEM.
    pub fn trust(mut self, pem: impl Into<String>) -> Self {
        self.authorities.push(pem.into());
        self
    }

    /// Sets where tokens come from. Default: [`Credentials::standard`].
    pub fn credentials(mut self, credentials: Credentials) -> Self {
        self.credentials = credentials;
        self
    }

    /// Sets deadlines, backoff and rate limits.
    pub fn tuning(mut self, tuning: Tuning) -> Self {
        self.tuning = tuning;
        self
    }

    /// Sends every request, those for tokens too, to a service in place of the network.
    pub fn transport<S, B>(mut self, service: S) -> Self
    where
        S: tower::Service<http::Request<Full<Bytes>>, Response = http::Response<B>>
            + Clone
            + Send
            + Sync
            + 'static,
        S::Future: Send,
        S::Error: Into<tower::BoxError>,
        B: http_body::Body<Data = Bytes> + Send + 'static,
        B::Error: Into<tower::BoxError>,
    {
        self.transport = Some(Arc::new(transport::InProcess(service)));
        self
    }

    /// Checks the settings and makes the provider. Nothing is sent until it is first used.
    pub fn build(self) -> Result<AzureProvider> {
        let selector = Selector::new(&self.discovery, self.named)?;
        check_name("subscription", &self.subscription)?;
        check_name("resource group", &self.resource_group)?;
        let endpoint = parse_endpoint(&self.endpoint)?;
        let is_local = transport::is_loopback(&endpoint);
        if endpoint.scheme() == "http" && !is_local && !self.credentials.is_fixed() {
            return Err(misconfigured(
                "the endpoint must use https to receive real tokens",
            ));
        }
        let http = match self.transport {
            Some(http) => http,
            None => transport::network(&self.authorities, is_local)?,
        };
        let audience = (self.audience).unwrap_or_else(|| endpoint.origin().ascii_serialization());
        let calls = Calls::new("azure", self.tuning);
        let client = Client {
            tokens: self.credentials.tokens(&audience, &http)?,
            http,
            endpoint,
            subscription: self.subscription,
            resource_group: self.resource_group,
            calls: calls.clone(),
        };
        Ok(AzureProvider(Provider::new(
            ScaleSets::new(client, selector),
            calls,
        )))
    }
}

pub(crate) fn misconfigured(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Configuration, message)
}

fn check_name(what: &str, name: &str) -> Result<()> {
    let is_allowed = |c: char| c.is_alphanumeric() || "-_.()".contains(c);
    if name.is_empty() || name.ends_with('.') || !name.chars().all(is_allowed) {
        return Err(misconfigured(format!("{name:?} cannot be an Azure {what}")));
    }
    Ok(())
}

fn parse_endpoint(text: &str) -> Result<Url> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
            && url.query().is_none()
    };
    let url = Url::parse(text).ok().filter(is_plain);
    url.ok_or_else(|| misconfigured(format!("the endpoint must be a URL such as {PUBLIC_CLOUD}")))
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("subscription", &self.subscription)
            .field("resource_group", &self.resource_group)
            .finish_non_exhaustive()
    }
}

#[async_trait]
impl CloudProvider for AzureProvider {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn gpu_label(&self) -> Option<&str> {
        self.0.gpu_label()
    }

    async fn leftovers(&self) -> Result<Vec<nodelab_provider_api::Leftover>> {
        self.0.leftovers().await
    }

    async fn refresh(&self) -> Result<()> {
        self.0.refresh().await
    }

    async fn node_groups(&self) -> Result<Discovery> {
        self.0.node_groups().await
    }

    async fn node_group_for_instance(&self, id: &InstanceId) -> Result<Option<Arc<dyn NodeGroup>>> {
        self.0.node_group_for_instance(id).await
    }
}
