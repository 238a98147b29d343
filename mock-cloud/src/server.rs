//! The mock on a port. HTTP and TLS share it: the first byte of a connection tells them apart.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::Router;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use crate::{Cloud, Error, MockCloud};

const TLS_HANDSHAKE: u8 = 0x16;

/// A listening mock. Dropping it closes the port and its connections.
#[derive(Debug)]
pub struct Server {
    cloud: Cloud,
    address: SocketAddr,
    authority_pem: String,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    /// The address that it is bound to.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Its plain HTTP address.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The same port over TLS, for clients that insist on it.
    pub fn https_url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// The certificate to trust for TLS, made for this server alone.
    pub fn authority_pem(&self) -> &str {
        &self.authority_pem
    }

    /// Lines for a shell that point the cloud's own tools at it.
    pub fn instructions(&self) -> Vec<String> {
        self.cloud.dialect().instructions(&self.url())
    }
}

impl MockCloud {
    /// Serves the cloud's API and the control API. Port 0 picks a free port.
    pub async fn listen(&self, address: SocketAddr) -> Result<Server, Error> {
        self.listen_with(address, |router| router).await
    }

    /// Like [`listen`](Self::listen), with the routes wrapped or added to first.
    pub async fn listen_with(
        &self,
        address: SocketAddr,
        wrap: impl FnOnce(Router) -> Router,
    ) -> Result<Server, Error> {
        let failed = |error: &dyn std::fmt::Display| Error::Listen(format!("{address}: {error}"));
        let listener = TcpListener::bind(address)
            .await
            .map_err(|error| failed(&error))?;
        let address = listener.local_addr().map_err(|error| failed(&error))?;
        let (tls, authority_pem) = tls(address).map_err(|error| failed(&error))?;
        let task = AbortOnDropHandle::new(tokio::spawn(accept(listener, tls, wrap(self.router()))));
        Ok(Server {
            cloud: self.cloud(),
            address,
            authority_pem,
            _task: task,
        })
    }
}

fn tls(address: SocketAddr) -> Result<(TlsAcceptor, String), Box<dyn std::error::Error>> {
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
    Ok((TlsAcceptor::from(Arc::new(config)), authority.pem()))
}

async fn accept(listener: TcpListener, tls: TlsAcceptor, router: Router) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(connections.spawn(sniff(stream, tls.clone(), router.clone()))),
            // Most likely out of file descriptors, which passes as connections close.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn sniff(stream: TcpStream, tls: TlsAcceptor, router: Router) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let mut first = [0];
    stream.peek(&mut first).await?;
    if first == [TLS_HANDSHAKE] {
        // For fronts whose replies hold absolute links.
        let router = router.layer(axum::Extension(http::uri::Scheme::HTTPS));
        serve(tls.accept(stream).await?, router).await
    } else {
        serve(stream, router).await
    }
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
) -> std::io::Result<()> {
    let builder = auto::Builder::new(TokioExecutor::new());
    let served = builder
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
        .await;
    served.map_err(std::io::Error::other)
}
