//! The two ways to reach Azure: the network, or a service in this process.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use azure_core::{
    error::ErrorKind,
    http::{AsyncRawResponse, HttpClient, Request, headers::Headers},
};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use nodelab_provider_api::Result;
use tower::{BoxError, Service, ServiceExt};
use url::{Host, Url};

use crate::builder::misconfigured;

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

pub(crate) fn network(authorities: &[String], is_local: bool) -> Result<Arc<dyn HttpClient>> {
    let mut client = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never());
    if is_local {
        client = client.no_proxy();
    }
    for pem in authorities {
        let bundle = reqwest::Certificate::from_pem_bundle(pem.as_bytes()).unwrap_or_default();
        if bundle.is_empty() {
            return Err(misconfigured(
                "the authority to trust is not a certificate in PEM",
            ));
        }
        client = client.tls_certs_merge(bundle);
    }
    match client.build() {
        Ok(client) => Ok(Arc::new(client)),
        Err(error) => Err(misconfigured(format!("cannot set up TLS: {error}"))),
    }
}

pub(crate) struct InProcess<S>(pub(crate) S);

impl<S> fmt::Debug for InProcess<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("InProcess")
    }
}

#[async_trait]
impl<S, B> HttpClient for InProcess<S>
where
    S: Service<http::Request<Full<Bytes>>, Response = http::Response<B>> + Clone + Send + Sync,
    S::Future: Send,
    S::Error: Into<BoxError>,
    B: http_body::Body<Data = Bytes> + Send + 'static,
    B::Error: Into<BoxError>,
{
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let mut outgoing = http::Request::builder()
            .method(request.method().as_str())
            .uri(request.url().as_str());
        for (name, value) in request.headers().iter() {
            outgoing = outgoing.header(name.as_str(), value.as_str());
        }
        let outgoing = outgoing
            .body(Full::new(Bytes::from(request.body())))
            .map_err(broken)?;
        let (parts, body) = self
            .0
            .clone()
            .oneshot(outgoing)
            .await
            .map_err(broken)?
            .into_parts();
        let mut headers = Headers::new();
        for (name, value) in &parts.headers {
            if let Ok(value) = value.to_str() {
                headers.insert(name.as_str().to_owned(), value.to_owned());
            }
        }
        let body = body.collect().await.map_err(broken)?.to_bytes();
        Ok(AsyncRawResponse::from_bytes(
            parts.status.as_u16().into(),
            headers,
            body,
        ))
    }
}

fn broken(error: impl Into<BoxError>) -> azure_core::Error {
    azure_core::Error::new(ErrorKind::Io, error.into())
}
