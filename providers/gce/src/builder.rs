//! Setting the provider up.

use std::{fmt, sync::Arc};

use futures::future::BoxFuture;
use google_cloud_auth::credentials::{self, Credentials};
use http_body_util::BodyExt;
use nodelab_provider_api::{
    CloudProvider, Result,
    driver::{Calls, Provider, StaticGroup, Tuning},
};
use tower::{BoxError, Service};

use crate::{
    DiscoverySpec,
    api::Api,
    clients::{AccessToken, Clients},
    discovery::Selection,
    driver::Gce,
    errors::misconfigured,
    transport::Transport,
};

const SCOPE: &str = "https://www.googleapis.com/auth/compute";

/// A builder for a Compute Engine provider. It needs a discovery spec with a project, or a static group.
#[derive(Default)]
#[must_use]
pub struct Builder {
    project: Option<String>,
    locations: Vec<String>,
    specs: Vec<DiscoverySpec>,
    static_groups: Vec<StaticGroup>,
    endpoint: Option<String>,
    credentials: Option<Credentials>,
    transport: Option<Transport>,
    tuning: Tuning,
}

impl Builder {
    /// Creates a builder with no groups, which uses Google's endpoint and Application Default Credentials.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the id of the project that discovery searches.
    pub fn project(mut self, id: impl Into<String>) -> Self {
        self.project = Some(id.into());
        self
    }

    /// Adds a zone to search, or a region with all its zones. Default: the whole project.
    pub fn location(mut self, zone_or_region: impl Into<String>) -> Self {
        self.locations.push(zone_or_region.into());
        self
    }

    /// Adds a way to find groups. The first spec that matches a group gives its bounds.
    pub fn discovery(mut self, spec: DiscoverySpec) -> Self {
        self.specs.push(spec);
        self
    }

    /// Adds a group by its URL. Its bounds take the place of any that discovery would give.
    pub fn group(mut self, group: StaticGroup) -> Self {
        self.static_groups.push(group);
        self
    }

    /// Sends requests to this origin, such as `http://127.0.0.1:8080`.
    pub fn endpoint(mut self, url: impl Into<String>) -> Self {
        self.endpoint = Some(url.into());
        self
    }

    /// Uses these credentials and never looks for others.
    pub fn credentials(mut self, credentials: Credentials) -> Self {
        self.credentials = Some(credentials);
        self
    }

    /// Presents this token, which is never renewed, and never looks for other credentials.
    pub fn access_token(self, token: impl Into<String>) -> Self {
        self.credentials(AccessToken(token.into()).into())
    }

    /// Hands requests to a service in this process, with no socket, so that runs on a paused clock
    /// repeat exactly. They carry credentials only if some were given.
    pub fn transport<S, B>(mut self, service: S) -> Self
    where
        S: Service<http::Request<String>, Response = http::Response<B>>
            + Clone
            + Send
            + Sync
            + 'static,
        S::Error: Into<BoxError>,
        S::Future: Send,
        B: BodyExt + Send + 'static,
        B::Data: Send,
        B::Error: Into<BoxError>,
    {
        self.transport = Some(Transport::new(service));
        self
    }

    /// Sets deadlines, backoff and the seed of request ids and instance names.
    pub fn tuning(mut self, tuning: Tuning) -> Self {
        self.tuning = tuning;
        self
    }

    /// Checks the settings and makes the provider. It does not call Compute Engine yet.
    pub fn build(self) -> BoxFuture<'static, Result<Arc<dyn CloudProvider>>> {
        Box::pin(async move {
            let selection = Selection::new(
                self.project,
                self.locations,
                self.specs,
                &self.static_groups,
            )?;
            let clients = match self.transport {
                Some(transport) => {
                    Clients::in_process(transport.with_credentials(self.credentials))
                }
                None => {
                    let endpoint = self.endpoint.as_deref().map(check_endpoint).transpose()?;
                    let credentials = self.credentials.map_or_else(default_credentials, Ok)?;
                    Clients::over_http(endpoint, &credentials).await?
                }
            };
            let calls = Calls::new("gce", self.tuning);
            let driver = Gce::new(Api::new(clients, calls.clone()), selection);
            let provider: Arc<dyn CloudProvider> = Arc::new(Provider::new(driver, calls));
            Ok(provider)
        })
    }
}

fn check_endpoint(url: &str) -> Result<&str> {
    let origin = url.trim_end_matches('/').trim_end_matches("/compute/v1");
    let is_http = |uri: http::Uri| matches!(uri.scheme_str(), Some("http" | "https"));
    if origin.parse().is_ok_and(is_http) {
        Ok(origin)
    } else {
        Err(misconfigured(
            "the endpoint must be an http:// or https:// URL",
        ))
    }
}

/// Loads Application Default Credentials. The error leaves out the library's message, which may quote
/// the key file.
fn default_credentials() -> Result<Credentials> {
    let found = credentials::Builder::default().with_scopes([SCOPE]).build();
    found.map_err(|error| {
        let why = if error.is_loading() { "their file cannot be read" } else { "their file is not valid" };
        misconfigured(format!(
            "cannot use Application Default Credentials: {why}; check GOOGLE_APPLICATION_CREDENTIALS"
        ))
    })
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("project", &self.project)
            .field("locations", &self.locations)
            .field("specs", &self.specs)
            .field("static_groups", &self.static_groups)
            .finish_non_exhaustive()
    }
}
