//! The mock on a port. HTTP and TLS share it: the first byte of a connection tells them apart.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use axum::{Router, routing::any_service};
use nodelab_listen::{Tls, is_loopback, serve, serve_guarded};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::{Error, MockCloud, access::KUBERNETES_ROOTS};

/// A listening mock. Dropping it closes the port and its connections.
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    authority_pem: String,
    instructions: Vec<String>,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    /// Returns the address that the server is bound to.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Returns the server's plain HTTP URL.
    pub fn url(&self) -> String {
        format!("http://{}", reachable(self.address))
    }

    /// Returns the server's HTTPS URL, on the same port, for clients that insist on TLS.
    pub fn https_url(&self) -> String {
        format!("https://{}", reachable(self.address))
    }

    /// Returns the CA certificate that TLS clients must trust. It is made for this server alone.
    pub fn authority_pem(&self) -> &str {
        &self.authority_pem
    }

    /// Returns shell lines that point the cloud's own tools at the server. If the mock has a token, the lines
    /// read it from `$NODELAB_TOKEN`.
    pub fn instructions(&self) -> Vec<String> {
        self.instructions.clone()
    }
}

impl MockCloud {
    /// Serves the cloud's API and the control API. Port 0 picks a free port. An address that is
    /// not loopback needs [a token](Self::with_token), and so does a host name that is not.
    pub async fn listen(&self, address: SocketAddr) -> Result<Server, Error> {
        self.listen_with(address, |router| router).await
    }

    /// Like [`listen`](Self::listen), with a Kubernetes API on the same port. A mock of Cluster API
    /// still answers for its own resources.
    pub async fn listen_beside(
        &self,
        address: SocketAddr,
        kubernetes: Router,
    ) -> Result<Server, Error> {
        self.listen_with(address, |cloud| self.beside(cloud, kubernetes))
            .await
    }

    /// Merges the cloud's routes and a Kubernetes API into one router, for [`listen_on`](Self::listen_on).
    pub fn beside(&self, cloud: Router, kubernetes: Router) -> Router {
        let paths = (KUBERNETES_ROOTS.iter())
            .flat_map(|root| ["", "/", "/{*rest}"].map(|rest| format!("/{root}{rest}")));
        let routes = paths.fold(Router::new(), |routes, path| {
            routes.route(&path, any_service(kubernetes.clone()))
        });
        let front = self.behaviour().front();
        let gated = front
            .into_iter()
            .flat_map(|front| front.kubernetes_groups());

        let routes = gated.fold(routes, |routes, group| {
            let path = format!("/apis/{group}/{{*rest}}");
            routes.route(&path, any_service(cloud.clone()))
        });
        routes.fallback_service(cloud)
    }

    /// Like [`listen`](Self::listen), but `wrap` may first wrap the routes or add to them.
    pub async fn listen_with(
        &self,
        address: SocketAddr,
        wrap: impl FnOnce(Router) -> Router,
    ) -> Result<Server, Error> {
        let failed = |error: &dyn std::fmt::Display| Error::Listen(format!("{address}: {error}"));
        self.may_listen(address).map_err(|why| failed(&why))?;
        let listener = TcpListener::bind(address)
            .await
            .map_err(|error| failed(&error))?;
        self.listen_on(listener, wrap)
    }

    /// Like [`listen_with`](Self::listen_with), on a port that is already bound.
    pub fn listen_on(
        &self,
        listener: TcpListener,
        wrap: impl FnOnce(Router) -> Router,
    ) -> Result<Server, Error> {
        let address = (listener.local_addr()).map_err(|error| Error::Listen(error.to_string()))?;
        let failed = |error: &dyn std::fmt::Display| Error::Listen(format!("{address}: {error}"));
        self.may_listen(address).map_err(|why| failed(&why))?;
        let (tls, authority_pem) = tls(reachable(address)).map_err(|error| failed(&error))?;
        let routes = self.guard(wrap(self.router()));
        let served = match self.token {
            Some(_) => serve_guarded(listener, routes, Tls::Optional(tls)),
            None => serve(listener, routes, Tls::Optional(tls)),
        };
        let secret = self.token.as_ref().map_or("nodelab", |_| "$NODELAB_TOKEN");
        let url = format!("http://{}", reachable(address));
        let front = self.behaviour().front();
        Ok(Server {
            address,
            authority_pem,
            instructions: front
                .map_or_else(Vec::new, |front| front.instructions(self, &url, secret)),
            _task: AbortOnDropHandle::new(tokio::spawn(served)),
        })
    }

    fn may_listen(&self, address: SocketAddr) -> Result<(), &'static str> {
        let is_safe = is_loopback(address) || self.token.is_some();
        if !is_safe {
            return Err("an address that is not loopback needs a token");
        }
        Ok(())
    }
}

/// Returns the address to connect to, which is loopback for a port that is bound on every interface.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(match address {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        });
    }
    address
}

fn tls(address: SocketAddr) -> Result<(Arc<ServerConfig>, String), Box<dyn std::error::Error>> {
    let mut authority = CertificateParams::default();
    authority
        .distinguished_name
        .push(DnType::CommonName, "nodelab mock authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let mut leaf = CertificateParams::new([
        "localhost".into(),
        "127.0.0.1".into(),
        address.ip().to_string(),
    ])?;
    leaf.use_authority_key_identifier_extension = true;
    let leaf = leaf.signed_by(&key, &authority)?;
    let mut config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            vec![leaf.der().clone()],
            PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
        )?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok((Arc::new(config), authority.pem()))
}

#[tokio::test]
async fn an_address_off_loopback_needs_a_token() {
    let open = MockCloud::builder(crate::Cloud::Aws).start().unwrap();
    let guarded = open.with_token("0123456789abcdef".parse().unwrap());
    let own = ([127, 0, 0, 1], 1).into();
    let any = ([0, 0, 0, 0], 1).into();
    assert!(open.may_listen(own).is_ok());
    assert!(open.may_listen(any).is_err());
    assert!(guarded.as_caller("core").may_listen(any).is_ok());
    assert_eq!(reachable(any), own);
}
