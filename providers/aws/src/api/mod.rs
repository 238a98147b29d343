//! The calls to Auto Scaling, EC2, EKS and the Price List, with their replies in this crate's own types.

mod activities;
mod asg;
mod autoscaling;
mod credentials;
mod ec2;
mod eks;
mod errors;
mod pricing;
mod requirements;
mod signed;
mod transport;

pub(crate) use activities::LaunchAttempt;
pub(crate) use asg::{Asg, Launch, Member, Override, Source, TemplateVersion};
pub(crate) use autoscaling::AutoScaling;
use aws_config::{
    BehaviorVersion, Region, SdkConfig, identity::IdentityCache, retry::RetryConfig,
    stalled_stream_protection::StalledStreamProtectionConfig, timeout::TimeoutConfig,
};
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_smithy_runtime_api::client::{orchestrator::HttpResponse, result::SdkError};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
pub(crate) use credentials::Credentials;
pub(crate) use ec2::{
    Accelerators, Choice, Ec2, Family, FleetOrder, Image, InstanceType, LaunchData, Machine,
    Placement, Tagged,
};
pub(crate) use eks::{Eks, Nodegroup};
use nodelab_provider_api::{Error, ErrorKind, Result, driver::Calls};
pub(crate) use pricing::on_demand_prices;
pub(crate) use requirements::Requirements;
pub(crate) use transport::Transport;

/// Returns the SDK's behaviour version. It is pinned, because the SDK's defaults change with it.
pub(crate) fn behavior_version() -> BehaviorVersion {
    BehaviorVersion::v2026_12_14()
}

pub(crate) struct Api {
    pub(crate) session: Session,
    pub(crate) autoscaling: AutoScaling,
    pub(crate) ec2: Ec2,
    pub(crate) eks: Eks,
}

impl Api {
    pub(crate) fn new(session: Session) -> Self {
        Self {
            autoscaling: AutoScaling::new(session.clone()),
            ec2: Ec2::new(session.clone()),
            eks: Eks::new(session.clone()),
            session,
        }
    }
}

/// What the clients share.
#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) calls: Calls,
    pub(crate) credentials: Credentials,
    pub(crate) transport: Transport,
    pub(crate) region: String,
    pub(crate) endpoint: Option<String>,
}

impl Session {
    /// Returns the SDK's configuration, with retries, deadlines and caching off: [`Calls`] and
    /// [`Credentials`] handle those.
    fn sdk_config(&self) -> SdkConfig {
        let mut config = SdkConfig::builder()
            .behavior_version(behavior_version())
            .region(Region::new(self.region.clone()))
            .credentials_provider(SharedCredentialsProvider::new(self.credentials.clone()))
            .identity_cache(IdentityCache::no_cache())
            .http_client(self.transport.clone())
            .retry_config(RetryConfig::disabled())
            .timeout_config(TimeoutConfig::disabled())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
        config.set_endpoint_url(self.endpoint.clone());
        config.build()
    }

    /// Sends a request once there are credentials, and drops those that AWS turns down.
    async fn signed<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        self.credentials.current().await?;
        let outcome = request.await;
        if outcome
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Unauthenticated)
        {
            self.credentials.forget().await;
        }
        outcome
    }

    /// [`signed`](Self::signed) for a request of the SDK, whose futures are large and so go on the heap.
    fn send<T, E>(
        &self,
        operation: &'static str,
        request: impl Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    ) -> impl Future<Output = Result<T>>
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let request = Box::pin(request);
        self.signed(async move {
            request
                .await
                .map_err(|error| errors::from_sdk(operation, &error))
        })
    }

    /// Follows a listing to its end. A page may be short or empty without being the last.
    async fn read_pages<T, F>(
        &self,
        operation: &'static str,
        page: impl Fn(Option<String>) -> F,
    ) -> Result<Vec<T>>
    where
        F: Future<Output = Result<(Vec<T>, Option<String>)>>,
    {
        let mut all = Vec::new();
        let mut token = None;
        loop {
            let (items, next) = self
                .calls
                .read(operation, || self.signed(page(token.clone())))
                .await?;
            all.extend(items);
            match next.filter(|next| !next.is_empty()) {
                None => return Ok(all),
                next if next == token => {
                    return Err(Error::new(
                        ErrorKind::Unavailable,
                        format!("{operation} gave the same page again"),
                    ));
                }
                next => token = next,
            }
        }
    }
}
