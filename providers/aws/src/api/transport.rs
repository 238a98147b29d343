//! Carries the requests of all three clients, over the network or to a service in the process.

use std::{fmt, sync::Arc};

use aws_smithy_runtime_api::client::{
    http::{
        HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpConnector,
    },
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
    runtime_components::RuntimeComponents,
};
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use nodelab_provider_api::{Error, ErrorKind, Result};
use tower::{BoxError, Service, ServiceExt};

type Reply = std::pin::Pin<Box<dyn Future<Output = Result<Response<Bytes>, BoxError>> + Send>>;

#[derive(Clone)]
pub(crate) struct Transport(Arc<dyn Fn(Request<Bytes>) -> Reply + Send + Sync>);

impl Transport {
    /// Creates a transport over the network. With `proxied`, `HTTPS_PROXY` and `NO_PROXY` apply.
    pub(crate) fn network(proxied: bool) -> Result<Self> {
        let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let client = if proxied { builder } else { builder.no_proxy() }
            .build()
            .map_err(|error| {
                Error::new(
                    ErrorKind::Configuration,
                    format!("cannot set up HTTP: {}", super::errors::root_cause(&error)),
                )
            })?;
        Ok(Self(Arc::new(move |request| {
            let client = client.clone();
            Box::pin(async move {
                collect::<reqwest::Body>(client.execute(request.try_into()?).await?.into()).await
            })
        })))
    }

    pub(crate) fn in_process<S, B>(service: S) -> Self
    where
        S: Service<Request<Full<Bytes>>, Response = Response<B>> + Clone + Send + Sync + 'static,
        S::Future: Send,
        S::Error: Into<BoxError>,
        B: BodyExt<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        Self(Arc::new(move |request| {
            let reply = service.clone().oneshot(request.map(Full::new));
            Box::pin(async move {
                let response = reply.await.map_err(Into::into)?;
                collect(response).await
            })
        }))
    }

    pub(super) async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, BoxError> {
        let mut response = (self.0)(request).await?;
        // The SDK would take a proxy's page for the success of a write, and a listing that was
        // cut short for a shorter list.
        if response.status().is_success() && !is_whole_reply(response.body()) {
            *response.status_mut() = StatusCode::BAD_GATEWAY;
        }
        Ok(response)
    }

    async fn send_for_sdk(self, request: HttpRequest) -> Result<HttpResponse, BoxError> {
        let request = request
            .try_into_http1x()?
            .map(|body| Bytes::copy_from_slice(body.bytes().unwrap_or_default()));
        Ok(self.send(request).await?.map(SdkBody::from).try_into()?)
    }
}

async fn collect<B: BodyExt<Error: Into<BoxError>>>(
    response: Response<B>,
) -> Result<Response<Bytes>, BoxError> {
    let (head, body) = response.into_parts();
    Ok(Response::from_parts(
        head,
        body.collect().await.map_err(Into::into)?.to_bytes(),
    ))
}

/// Whether a reply is complete: Auto Scaling and EC2 close an `<ActionResponse>`, and EKS closes a JSON
/// object.
fn is_whole_reply(body: &[u8]) -> bool {
    let body = body.trim_ascii();
    body.ends_with(b"Response>") || (body.starts_with(b"{") && body.ends_with(b"}"))
}

impl HttpConnector for Transport {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let reply = self.clone().send_for_sdk(request);
        HttpConnectorFuture::new(async { reply.await.map_err(ConnectorError::io) })
    }
}

impl HttpClient for Transport {
    fn http_connector(
        &self,
        _: &HttpConnectorSettings,
        _: &RuntimeComponents,
    ) -> SharedHttpConnector {
        SharedHttpConnector::new(self.clone())
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transport")
    }
}
