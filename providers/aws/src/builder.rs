//! Setting up a provider.

use std::{fmt, sync::Arc};

use aws_config::Region;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use bytes::Bytes;
use futures::future::BoxFuture;
use http_body_util::{BodyExt, Full};
use nodelab_provider_api::{
    Catalogue, Error, ErrorKind, Result,
    driver::{Calls, Launcher, Provider, StaticGroup, Tuning},
};
use tower::{BoxError, Service};

use crate::{
    AwsProvider,
    api::{self, Api, Credentials, Session, Transport},
    discovery::Selection,
    driver::AwsDriver,
    fleet::{Fleet, FleetDriver},
};

/// A builder for an [`AwsProvider`]. It needs [`discovery`](Self::discovery), [`group`](Self::group) or
/// [`catalogue`](Self::catalogue).
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    region: Option<String>,
    discovery: Vec<String>,
    groups: Vec<StaticGroup>,
    fleet: Option<Fleet>,
    endpoint: Option<String>,
    credentials: Option<SharedCredentialsProvider>,
    transport: Option<Transport>,
    tuning: Tuning,
}

impl Builder {
    /// Sets the region. Default, with the standard credential chain only: the SDK's own choice.
    pub fn region(mut self, region: impl Into<String>) -> Self {
        self.region = Some(region.into());
        self
    }

    /// Finds groups by their tags, written `asg:tag=KEY,KEY=VALUE`. As in Cluster Autoscaler, a
    /// group must have the tags of every such spec.
    pub fn discovery(mut self, spec: impl Into<String>) -> Self {
        self.discovery.push(spec.into());
        self
    }

    /// Adds a group by name, with bounds that override its own.
    pub fn group(mut self, group: StaticGroup) -> Self {
        self.groups.push(group);
        self
    }

    /// Turns on [`CloudProvider::catalogue`](nodelab_provider_api::CloudProvider::catalogue).
    pub fn catalogue(mut self, fleet: Fleet) -> Self {
        self.fleet = Some(fleet);
        self
    }

    /// Sends the requests for every service straight to this URL, past any proxy.
    pub fn endpoint(mut self, url: impl Into<String>) -> Self {
        self.endpoint = Some(url.into());
        self
    }

    /// Uses these credentials, and reads no AWS variable, profile or instance metadata.
    /// Default: the standard chain, which includes IAM roles for service accounts and Pod Identity.
    pub fn credentials(mut self, credentials: impl ProvideCredentials + 'static) -> Self {
        self.credentials = Some(SharedCredentialsProvider::new(credentials));
        self
    }

    /// Hands requests to a service, such as a mock's router, in place of the network.
    pub fn transport<S, B>(mut self, service: S) -> Self
    where
        S: Service<http::Request<Full<Bytes>>, Response = http::Response<B>>
            + Clone
            + Send
            + Sync
            + 'static,
        S::Future: Send,
        S::Error: Into<BoxError>,
        B: BodyExt<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        self.transport = Some(Transport::in_process(service));
        self
    }

    /// Sets deadlines, backoff and rate limits.
    pub fn tuning(mut self, tuning: Tuning) -> Self {
        self.tuning = tuning;
        self
    }

    /// Checks the settings and makes the provider. Groups are first read at the first refresh.
    pub fn build(self) -> BoxFuture<'static, Result<AwsProvider>> {
        Box::pin(async move {
            match &self.fleet {
                Some(fleet) => fleet.check()?,
                None if self.discovery.is_empty() && self.groups.is_empty() => {
                    let why = "no groups are selected: give a discovery spec such as asg:tag=KEY, or name a group";
                    return Err(Error::new(ErrorKind::Configuration, why));
                }
                None => {}
            }
            let selection = Selection::new(&self.discovery, self.groups)?;
            let mut region = self.region;
            let mut endpoint = self.endpoint;
            if self.credentials.is_none() {
                let mut loader = aws_config::defaults(api::behavior_version());
                if let Some(region) = &region {
                    loader = loader.region(Region::new(region.clone()));
                }
                let ambient = loader.load().await;
                region = ambient.region().map(ToString::to_string);
                endpoint = endpoint.or(ambient.endpoint_url().map(str::to_owned));
            }
            let region = checked_region(region)?;
            let endpoint = endpoint.map(checked_endpoint).transpose()?;
            let transport = match self.transport {
                Some(transport) => transport,
                None => Transport::network(endpoint.is_none())?,
            };
            let calls = Calls::new("aws", self.tuning);
            let credentials = Credentials::new(self.credentials, &region);
            let session = Session {
                calls: calls.clone(),
                credentials,
                transport,
                region,
                endpoint,
            };
            let catalogue = self.fleet.map(|fleet| -> Arc<dyn Catalogue> {
                let driver = FleetDriver::new(Api::new(session.clone()), fleet);
                Arc::new(Launcher::new(driver, calls.clone()))
            });
            Ok(AwsProvider {
                groups: Provider::new(AwsDriver::new(Api::new(session), selection), calls),
                catalogue,
            })
        })
    }
}

/// Checks the region, which becomes part of a host name.
fn checked_region(region: Option<String>) -> Result<String> {
    let refuse = |why: String| Error::new(ErrorKind::Configuration, why);
    let region = region.ok_or_else(|| refuse("no AWS region is set".into()))?;
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if region.is_empty() || !region.chars().all(is_plain) {
        return Err(refuse(format!(
            "{region:?} is not an AWS region such as us-east-1"
        )));
    }
    Ok(region)
}

/// Checks the endpoint. The error leaves the URL out, as it may hold a password.
fn checked_endpoint(url: String) -> Result<String> {
    let is_usable = url.parse::<http::Uri>().is_ok_and(|uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.query().is_none()
            && !url.contains('@')
    });
    if !is_usable {
        let why = "the AWS endpoint must be an http or https URL with no user and no query";
        return Err(Error::new(ErrorKind::Configuration, why));
    }
    Ok(url.trim_end_matches('/').to_owned())
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("region", &self.region)
            .field("discovery", &self.discovery)
            .field("groups", &self.groups)
            .field("fleet", &self.fleet)
            .finish_non_exhaustive()
    }
}
