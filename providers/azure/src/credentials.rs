//! Where bearer tokens come from, and how long they are kept.

use std::{env, fmt, sync::Arc, time::Duration};

use azure_core::{
    cloud::{CloudConfiguration, CustomConfiguration},
    credentials::{Secret, TokenCredential},
    http::{ClientOptions, HttpClient, RetryOptions, Transport},
    time::OffsetDateTime,
};
use azure_identity::{
    AzureCliCredential, ClientSecretCredential, ClientSecretCredentialOptions,
    ManagedIdentityCredential, ManagedIdentityCredentialOptions, UserAssignedId,
    WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};
use nodelab_provider_api::{Error, ErrorKind, Result};
use tokio::{sync::Mutex, time::Instant};

use crate::builder::misconfigured;

/// How long before its end a token is renewed.
const MARGIN: Duration = Duration::from_secs(240);

/// The Azure identity that the provider acts as.
#[derive(Clone)]
pub struct Credentials(Source);

#[derive(Clone)]
enum Source {
    Standard,
    AzureCli,
    Fixed(Secret),
    ClientSecret {
        authority: String,
        tenant: String,
        client: String,
        secret: Secret,
    },
    Custom(Arc<dyn TokenCredential>),
}

impl Credentials {
    /// Uses workload identity if `AZURE_FEDERATED_TOKEN_FILE` is set, else a service principal if
    /// `AZURE_CLIENT_SECRET` is, else managed identity. `AZURE_TENANT_ID`, `AZURE_CLIENT_ID` and
    /// `AZURE_AUTHORITY_HOST` have their usual meanings.
    pub fn standard() -> Self {
        Self(Source::Standard)
    }

    /// Uses the account that is logged in to the `az` command.
    pub fn azure_cli() -> Self {
        Self(Source::AzureCli)
    }

    /// Uses one bearer token that is never renewed, as for a mock.
    pub fn token(token: impl Into<String>) -> Self {
        Self(Source::Fixed(Secret::new(token.into())))
    }

    /// Uses a service principal at an authority such as `https://login.microsoftonline.com`.
    pub fn client_secret(authority: &str, tenant: &str, client: &str, secret: &str) -> Self {
        Self(Source::ClientSecret {
            authority: authority.into(),
            tenant: tenant.into(),
            client: client.into(),
            secret: Secret::new(secret.to_owned()),
        })
    }

    /// Uses any credential of `azure_identity` 1.x, or your own.
    pub fn custom(credential: Arc<dyn TokenCredential>) -> Self {
        Self(Source::Custom(credential))
    }

    pub(crate) fn is_fixed(&self) -> bool {
        matches!(self.0, Source::Fixed(_))
    }

    pub(crate) fn tokens(self, audience: &str, http: &Arc<dyn HttpClient>) -> Result<Tokens> {
        let mut options = ClientOptions {
            transport: Some(Transport::new(http.clone())),
            retry: RetryOptions::none(),
            ..ClientOptions::default()
        };
        let credential = match self.0 {
            Source::Fixed(token) => {
                if http::HeaderValue::from_str(token.secret()).is_err() {
                    return Err(misconfigured("the token holds a control character"));
                }
                return Ok(Tokens::Fixed(token));
            }
            Source::Custom(credential) => Ok(credential),
            Source::AzureCli => AzureCliCredential::new(None).map(|cli| cli as _),
            Source::Standard => from_environment(options),
            Source::ClientSecret {
                authority,
                tenant,
                client,
                secret,
            } => {
                let mut cloud = CustomConfiguration::default();
                cloud.authority_host = authority;
                options.cloud = Some(Arc::new(CloudConfiguration::from(cloud)));
                service_principal(&tenant, client, secret, options)
            }
        };
        Ok(Tokens::Renewed {
            credential: credential
                .map_err(|error| misconfigured(format!("the Azure credentials: {error}")))?,
            scope: format!("{}/.default", audience.trim_end_matches('/')),
            current: Mutex::new(None),
        })
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

type Made = azure_core::Result<Arc<dyn TokenCredential>>;

fn from_environment(client_options: ClientOptions) -> Made {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let client = variable("AZURE_CLIENT_ID");
    if variable("AZURE_FEDERATED_TOKEN_FILE").is_some() {
        let mut options = WorkloadIdentityCredentialOptions::default();
        options.credential_options.client_options = client_options;
        return Ok(WorkloadIdentityCredential::new(Some(options))?);
    }
    if let Some(secret) = variable("AZURE_CLIENT_SECRET") {
        let tenant = variable("AZURE_TENANT_ID").unwrap_or_default();
        return service_principal(
            &tenant,
            client.unwrap_or_default(),
            secret.into(),
            client_options,
        );
    }
    let options = ManagedIdentityCredentialOptions {
        user_assigned_id: client.map(UserAssignedId::ClientId),
        client_options,
    };
    Ok(ManagedIdentityCredential::new(Some(options))?)
}

fn service_principal(
    tenant: &str,
    client: String,
    secret: Secret,
    client_options: ClientOptions,
) -> Made {
    let options = ClientSecretCredentialOptions { client_options };
    Ok(ClientSecretCredential::new(
        tenant,
        client,
        secret,
        Some(options),
    )?)
}

pub(crate) enum Tokens {
    Fixed(Secret),
    Renewed {
        credential: Arc<dyn TokenCredential>,
        scope: String,
        current: Mutex<Option<(Secret, Instant)>>,
    },
}

impl Tokens {
    pub(crate) async fn get(&self) -> Result<Secret> {
        let (credential, scope, current) = match self {
            Self::Fixed(token) => return Ok(token.clone()),
            Self::Renewed {
                credential,
                scope,
                current,
            } => (credential, scope, current),
        };
        let mut current = current.lock().await;
        if let Some((token, _)) = current.as_ref().filter(|(_, due)| *due > Instant::now()) {
            return Ok(token.clone());
        }
        let fresh = credential
            .get_token(&[scope], None)
            .await
            .map_err(|error| {
                Error::new(ErrorKind::Unauthenticated, format!("no token: {error}"))
            })?;
        let lifetime = Duration::try_from(fresh.expires_on - OffsetDateTime::now_utc());
        let due = Instant::now() + lifetime.unwrap_or_default().saturating_sub(MARGIN);
        *current = Some((fresh.token.clone(), due));
        Ok(fresh.token)
    }

    /// Forgets a token that Azure has refused.
    pub(crate) async fn discard(&self) {
        if let Self::Renewed { current, .. } = self {
            *current.lock().await = None;
        }
    }
}
