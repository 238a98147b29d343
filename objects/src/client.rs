//! A client that is safe with a user's kubeconfig.

use std::net::IpAddr;

use kube::{
    Client, Config,
    client::{AuthError, ClientBuilder},
};
use serde_json::json;
use tower::{BoxError, util::MapErrLayer};

/// Replaces kube's own error message, which quotes all that a credential plugin printed.
const NO_CREDENTIAL: &str =
    "no credential could be obtained; run kubectl with the same kubeconfig to see why";

/// The reason why no client can be built from a configuration.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The bearer token cannot be sent in an HTTP header.
    #[error("the token has a line break or another control character")]
    BadToken,
    /// A credential plugin or a token file failed.
    #[error("{NO_CREDENTIAL}")]
    NoCredential,
    /// A certificate or the proxy cannot be used. The string is kube's own error message.
    #[error("{0}")]
    Unusable(String),
}

/// Whether a server is on this machine.
pub fn is_loopback(server: &http::Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Builds a client that never retries, bypasses any proxy for a loopback server, and quotes no
/// credential in its errors.
pub fn client_for(mut config: Config) -> Result<Client, ClientError> {
    // Another provider may be installed already, and any will do.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    config.default_retry = false;
    if is_loopback(&config.cluster_url) {
        config.proxy_url = None;
    }
    // kube would panic on a token with a control character.
    if json!(config.auth_info)["token"]
        .as_str()
        .is_some_and(|token| token.contains(char::is_control))
    {
        return Err(ClientError::BadToken);
    }
    let builder = ClientBuilder::try_from(config).map_err(|error| match error {
        kube::Error::Auth(_) => ClientError::NoCredential,
        error => ClientError::Unusable(error.to_string()),
    })?;
    let hide_credentials = MapErrLayer::new(|error: BoxError| match error.is::<AuthError>() {
        true => NO_CREDENTIAL.into(),
        false => error,
    });
    Ok(builder.with_layer(&hide_credentials).build())
}
