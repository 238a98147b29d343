//! The ways to reach a cluster.

use std::{fmt, path::PathBuf};

use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use nodelab_objects::{ClientError, client_for};
use nodelab_provider_api::{Error, ErrorKind, Result};

/// How to reach a cluster. The default is `$KUBECONFIG`, else `~/.kube/config`, else the pod's
/// service account, whose token is read again as it rotates.
#[derive(Clone, Default)]
pub struct Connection(Way);

#[derive(Clone, Default)]
enum Way {
    #[default]
    Standard,
    Kubeconfig(PathBuf),
    Endpoint {
        url: String,
        token: String,
    },
    Client(Client),
}

impl Connection {
    /// Uses the current context of this kubeconfig.
    pub fn kubeconfig(path: impl Into<PathBuf>) -> Self {
        Self(Way::Kubeconfig(path.into()))
    }

    /// Connects to this API server with a bearer token. No file or variable is read.
    pub fn endpoint(url: impl Into<String>, token: impl Into<String>) -> Self {
        Self(Way::Endpoint {
            url: url.into(),
            token: token.into(),
        })
    }

    /// Uses a client of your own; [`Client::new`] makes one from any tower HTTP service. Turn its
    /// retries off with [`Config::default_retry`].
    pub fn client(client: Client) -> Self {
        Self(Way::Client(client))
    }

    /// Creates the client. Errors leave out what kube says, which can quote a kubeconfig or a
    /// credential plugin's output.
    pub(crate) async fn open(self) -> Result<Client> {
        let bad = |why: &str| Error::new(ErrorKind::Configuration, why);
        let config = match self.0 {
            Way::Client(client) => return Ok(client),
            Way::Standard => (Config::infer().await)
                .map_err(|_| bad("there is neither a usable kubeconfig nor a service account"))?,
            Way::Kubeconfig(path) => {
                let unusable = |error| {
                    let why = match error {
                        KubeconfigError::ReadConfig(cause, _) => cause.to_string(),
                        KubeconfigError::Parse(_) => "it is not a valid kubeconfig".into(),
                        _ => "its current context is missing or incomplete".into(),
                    };
                    bad(&format!("cannot use {}: {why}", path.display()))
                };
                let file = Kubeconfig::read_from(&path).map_err(unusable)?;
                let options = KubeConfigOptions::default();
                (Config::from_custom_kubeconfig(file, &options).await).map_err(unusable)?
            }
            Way::Endpoint { url, token } => {
                let is_http = |url: &http::Uri| matches!(url.scheme_str(), Some("http" | "https"));
                let url = url.parse().ok().filter(is_http);
                let mut config =
                    Config::new(url.ok_or_else(|| bad("the endpoint is no HTTP URL"))?);
                config.auth_info.token = Some(token.into());
                config
            }
        };
        client_for(config).map_err(|error| match error {
            ClientError::BadToken => bad(&error.to_string()),
            _ => bad("the cluster's credentials, certificates or proxy cannot be loaded"),
        })
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Way::Standard => f.write_str("Connection(standard)"),
            Way::Kubeconfig(path) => write!(f, "Connection({})", path.display()),
            Way::Endpoint { .. } => f.write_str("Connection(endpoint)"),
            Way::Client(_) => f.write_str("Connection(client)"),
        }
    }
}
