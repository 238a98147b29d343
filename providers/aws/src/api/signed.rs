//! A signed request to a service whose SDK this crate does without.

use std::time::SystemTime;

use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use bytes::Bytes;
use http::{Method, Request, Response};
use nodelab_provider_api::{Error, ErrorKind, Result};
use tower::BoxError;

use super::{Session, errors::unanswered};

pub(super) struct Signed<'a> {
    pub(super) method: Method,
    pub(super) url: &'a str,
    pub(super) service: &'a str,
    pub(super) region: &'a str,
    pub(super) headers: &'a [(&'a str, &'a str)],
}

impl Signed<'_> {
    /// Sends the request once, and returns the reply whatever its status.
    pub(super) async fn send(
        &self,
        session: &Session,
        action: &str,
        body: String,
    ) -> Result<Response<Bytes>> {
        let keys = session.credentials.current().await?;
        let request = self.signed(body, keys).map_err(|error| {
            Error::new(
                ErrorKind::Configuration,
                format!("{action} could not be signed: {error}"),
            )
        })?;
        let response = session.transport.send(request).await;
        response.map_err(|error| unanswered(action, &*error))
    }

    fn signed(&self, body: String, keys: crate::Credentials) -> Result<Request<Bytes>, BoxError> {
        let identity = keys.into();
        let params = SigningParams::builder()
            .identity(&identity)
            .region(self.region)
            .name(self.service)
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let signable = SignableRequest::new(
            self.method.as_str(),
            self.url,
            self.headers.iter().copied(),
            SignableBody::Bytes(body.as_bytes()),
        )?;
        let (signature, _) = sign(signable, &params.into())?.into_parts();
        let mut request = Request::builder().method(self.method.clone()).uri(self.url);
        for (name, value) in self.headers {
            request = request.header(*name, *value);
        }
        let mut request = request.body(Bytes::from(body))?;
        signature.apply_to_request_http1x(&mut request);
        Ok(request)
    }
}

pub(super) fn regional_endpoint(service: &str, region: &str) -> String {
    const PARTITIONS: [(&str, &str); 6] = [
        ("cn-", "amazonaws.com.cn"),
        ("eusc-", "amazonaws.eu"),
        ("us-iso-", "c2s.ic.gov"),
        ("us-isob-", "sc2s.sgov.gov"),
        ("us-isof-", "csp.hci.ic.gov"),
        ("eu-isoe-", "cloud.adc-e.uk"),
    ];
    let partition = PARTITIONS
        .iter()
        .find(|(prefix, _)| region.starts_with(prefix));
    format!(
        "https://{service}.{region}.{}",
        partition.map_or("amazonaws.com", |(_, domain)| domain)
    )
}
