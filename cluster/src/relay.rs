//! For a proxy in front of a cluster: passing requests on, and serving the proxy to other processes.

use std::{net::Ipv4Addr, path::Path, sync::Arc};

use axum::{
    Router,
    body::Body,
    extract::Request,
    middleware::{Next, from_fn},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::future::BoxFuture;
use http::{
    StatusCode,
    header::{ACCEPT, CONTENT_TYPE, USER_AGENT},
    request::Parts,
};
use nodelab_listen::{Tls, Token};
use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer};
use serde_json::Value;
use tempfile::TempPath;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::{Backend, Cluster, Error, embedded, kubeconfig};

/// A proxy that listens on loopback. Dropping it closes the port and removes the kubeconfig.
#[derive(Debug)]
pub struct Relay {
    kubeconfig: TempPath,
    _server: AbortOnDropHandle<()>,
}

impl Relay {
    /// Returns the path of a kubeconfig for the proxy. Only this user can read the file.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Decodes a request's body from any of Kubernetes's encodings into JSON. Returns null if the
    /// body is empty or cannot be read.
    pub fn document(head: &Parts, body: &[u8]) -> Value {
        let media_type = head.headers.get(CONTENT_TYPE);
        let media_type = media_type.and_then(|it| it.to_str().ok()?.split(';').next());
        embedded::decode_body(media_type.unwrap_or_default().trim(), body).unwrap_or_default()
    }
}

impl Cluster {
    /// Passes a request on under the cluster's own credentials, and none of the sender's. An
    /// embedded cluster answers without giving way to another task.
    pub fn pass_on(&self, head: &Parts, body: Bytes) -> BoxFuture<'_, Response> {
        let mut request = http::Request::new(body);
        *request.method_mut() = head.method.clone();
        *request.uri_mut() = head
            .uri
            .path_and_query()
            .cloned()
            .map_or_else(Default::default, Into::into);
        for name in [ACCEPT, CONTENT_TYPE, USER_AGENT] {
            if let Some(value) = head.headers.get(&name) {
                request.headers_mut().insert(name, value.clone());
            }
        }
        Box::pin(async move {
            if let Backend::Embedded(embedded) = &self.backend {
                return embedded.answer(request.map(Body::from)).await;
            }
            match self.client.send(request.map(Into::into)).await {
                Ok(response) => response.map(Body::new),
                Err(_) => StatusCode::BAD_GATEWAY.into_response(),
            }
        })
    }

    /// Serves `proxy` on loopback as a proxy of this cluster. The proxy of a real cluster acts with
    /// that cluster's credentials, so it has TLS and a token of its own.
    pub fn relay(&self, proxy: Router) -> BoxFuture<'_, Result<Relay, Error>> {
        Box::pin(async move {
            let failed = Error::io("listen on loopback");
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
            let listener = listener.map_err(&failed)?;
            let address = listener.local_addr().map_err(&failed)?;
            let (config, server) = if self.is_embedded() {
                let config = kubeconfig::document(&format!("http://{address}"), None);
                (config, nodelab_listen::serve(listener, proxy, Tls::Never))
            } else {
                let made = credentials().map_err(|error| failed(std::io::Error::other(error)));
                let (tls, certificate, token) = made?;
                let credentials = Some((certificate.as_str(), token.expose()));
                let config = kubeconfig::document(&format!("https://{address}"), credentials);
                let proxy = guarded(proxy, token);
                (config, nodelab_listen::serve_guarded(listener, proxy, tls))
            };
            Ok(Relay {
                kubeconfig: kubeconfig::write(&config)?,
                _server: AbortOnDropHandle::new(tokio::spawn(server)),
            })
        })
    }
}

fn credentials() -> Result<(Tls, String, Token), Box<dyn std::error::Error + Send + Sync>> {
    let server = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let key = PrivatePkcs8KeyDer::from(server.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![server.cert.der().clone()], key.into())?;
    let token = uuid::Uuid::new_v4().simple().to_string().parse()?;
    Ok((Tls::Always(Arc::new(config)), server.cert.pem(), token))
}

fn guarded(proxy: Router, token: Token) -> Router {
    proxy.layer(from_fn(move |request: Request, next: Next| {
        let is_known = token.is_in(request.headers());
        async move {
            match is_known {
                true => next.run(request).await,
                false => StatusCode::UNAUTHORIZED.into_response(),
            }
        }
    }))
}
