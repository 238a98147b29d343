//! One cache of credentials for all three clients. Unlike the SDK's, it can be told to forget.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_config::Region;
use aws_credential_types::{
    Credentials as Keys,
    provider::{ProvideCredentials, SharedCredentialsProvider, error::CredentialsError, future},
};
use nodelab_provider_api::{Error, ErrorKind, Result};
use tokio::{sync::Mutex, time::Instant};

const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(300);
const SHORTEST_USE: Duration = Duration::from_secs(10);
/// Keys with no expiry are read again this often, in case their file has been rewritten.
const LONGEST_USE: Duration = Duration::from_secs(900);

#[derive(Clone)]
pub(crate) struct Credentials(Arc<Shared>);

struct Shared {
    /// Where the keys come from. `None` stands for the standard chain.
    source: Option<SharedCredentialsProvider>,
    region: Region,
    /// The keys, and when to renew them.
    cached: Mutex<Option<(Keys, Instant)>>,
}

impl Credentials {
    pub(crate) fn new(source: Option<SharedCredentialsProvider>, region: &str) -> Self {
        Self(Arc::new(Shared {
            source,
            region: Region::new(region.to_owned()),
            cached: Mutex::default(),
        }))
    }

    pub(super) async fn current(&self) -> Result<Keys> {
        let mut cached = self.0.cached.lock().await;
        let old = match &*cached {
            Some((keys, renew_at)) if Instant::now() < *renew_at => return Ok(keys.clone()),
            Some((keys, _)) if !time_left(keys).is_zero() => Some(keys.clone()),
            _ => None,
        };
        let keys = self.load().await.or_else(|error| old.ok_or(error))?;
        let lasts = time_left(&keys)
            .saturating_sub(RENEW_BEFORE_EXPIRY)
            .clamp(SHORTEST_USE, LONGEST_USE);
        *cached = Some((keys.clone(), Instant::now() + lasts));
        Ok(keys)
    }

    pub(super) async fn forget(&self) {
        *self.0.cached.lock().await = None;
    }

    async fn load(&self) -> Result<Keys> {
        let source = match &self.0.source {
            Some(source) => Some(source.clone()),
            // A new chain each time, because a chain reads the profile files only once.
            None => {
                let loader =
                    aws_config::defaults(super::behavior_version()).region(self.0.region.clone());
                Box::pin(loader.load()).await.credentials_provider()
            }
        };
        let loaded = match source {
            Some(source) => source.provide_credentials().await,
            None => Err(CredentialsError::not_loaded_no_source()),
        };
        // Keep only the outermost message: the causes can quote a token or a credential program's output.
        loaded.map_err(|error| {
            Error::new(
                ErrorKind::Unauthenticated,
                format!("no AWS credentials: {error}"),
            )
        })
    }
}

fn time_left(keys: &Keys) -> Duration {
    keys.expiry().map_or(Duration::MAX, |expiry| {
        expiry.duration_since(SystemTime::now()).unwrap_or_default()
    })
}

impl ProvideCredentials for Credentials {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            self.current()
                .await
                .map_err(CredentialsError::provider_error)
        })
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Credentials")
    }
}
