//! What the SDK's HTTP client does, over a tower service. The SDK has no hook for its own.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use futures::future::BoxFuture;
use google_cloud_auth::credentials::{CacheableResource, Credentials};
use google_cloud_gax::{
    Result,
    error::{Error, rpc::Status},
    response::Response,
};
use http::{Extensions, Method, header::CONTENT_TYPE};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use tower::{BoxError, Service, ServiceExt};

/// The version that the SDK asks for.
const API_VERSION: &str = "2026-09-01";

type Exchange = dyn Fn(http::Request<String>) -> BoxFuture<'static, Result<http::Response<Bytes>>>
    + Send
    + Sync;

#[derive(Clone)]
pub(crate) struct Transport {
    exchange: Arc<Exchange>,
    credentials: Option<Credentials>,
}

impl Transport {
    pub(crate) fn new<S, B>(service: S) -> Self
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
        let exchange = move |request| -> BoxFuture<'static, _> {
            let reply = service.clone().oneshot(request);
            Box::pin(async move {
                let (parts, body) = reply.await.map_err(Error::io)?.into_parts();
                let body = body.collect().await.map_err(Error::io)?.to_bytes();
                Ok(http::Response::from_parts(parts, body))
            })
        };
        Self {
            exchange: Arc::new(exchange),
            credentials: None,
        }
    }

    pub(crate) fn with_credentials(self, credentials: Option<Credentials>) -> Self {
        Self {
            credentials,
            ..self
        }
    }

    /// Sends one request. `path` begins with the project. Its parts were checked when they were parsed.
    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: String,
        query: &[(&str, Option<String>)],
        body: Option<String>,
    ) -> Result<Response<T>> {
        let given = query
            .iter()
            .filter_map(|(name, value)| Some((*name, value.as_deref()?)));
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(given.chain([("$alt", "json"), ("$apiVersion", API_VERSION)]))
            .finish();
        let body = body.or_else(|| (method == Method::POST).then(|| "{}".into()));
        let mut request = http::Request::builder()
            .method(method)
            .uri(format!("/compute/v1/projects/{path}?{query}"));
        if body.is_some() {
            request = request.header(CONTENT_TYPE, "application/json");
        }
        let mut request = request
            .body(body.unwrap_or_default())
            .map_err(Error::binding)?;
        if let Some(credentials) = &self.credentials {
            let headers = credentials.headers(Extensions::new()).await;
            if let CacheableResource::New { data, .. } = headers.map_err(Error::authentication)? {
                request.headers_mut().extend(data);
            }
        }
        let (reply, body) = (self.exchange)(request).await?.into_parts();
        if reply.status.is_success() {
            return serde_json::from_slice(&body)
                .map(Response::from)
                .map_err(Error::deser);
        }
        let code = reply.status.as_u16();
        Err(match Status::try_from(&body) {
            Ok(status) => {
                Error::service_with_http_metadata(status, Some(code), Some(reply.headers))
            }
            Err(_) => Error::http(code, reply.headers, body),
        })
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}
