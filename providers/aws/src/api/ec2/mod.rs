//! A small client for EC2's query API. EC2's SDK needs gigabytes to compile, for a handful of calls.
//!
//! To add a call, build a [`Query`], pass it to [`Ec2::read_all`] or to [`Ec2::send`] under one
//! of the session's `calls`, and pick the reply apart through [`Element`].

mod instances;
mod leftovers;
mod query;
mod templates;
mod types;
mod xml;

use std::time::SystemTime;

use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use bytes::Bytes;
use http::{Request, header::CONTENT_TYPE};
pub(crate) use instances::Machine;
use nodelab_provider_api::{Error, ErrorKind, Result};
pub(super) use query::Query;
pub(crate) use templates::LaunchData;
use tower::BoxError;
pub(crate) use types::InstanceType;
pub(super) use xml::Element;

use super::{
    Session,
    errors::{Refusal, incomplete, unanswered},
};

const FORM: &str = "application/x-www-form-urlencoded";

pub(crate) struct Ec2 {
    session: Session,
    url: String,
}

impl Ec2 {
    pub(super) fn new(session: Session) -> Self {
        let url = session
            .endpoint
            .clone()
            .unwrap_or_else(|| regional_endpoint(&session.region))
            + "/";
        Self { session, url }
    }

    /// The items of the list called `set`, from every page.
    async fn read_all(
        &self,
        action: &'static str,
        query: Query,
        set: &str,
    ) -> Result<Vec<Element>> {
        let page = |token| {
            let query = query.clone().optional("NextToken", token);
            async move {
                let reply = self.send(action, &query).await?;
                let next = reply.text("nextToken").map(str::to_owned);
                Ok((reply.into_items(set), next))
            }
        };
        self.session.read_pages(action, page).await
    }

    /// Sends one request, once.
    async fn send(&self, action: &'static str, query: &Query) -> Result<Element> {
        let keys = self.session.credentials.current().await?;
        let request = (self.signed_request(query.encode(action), keys)).map_err(|error| {
            Error::new(
                ErrorKind::Configuration,
                format!("{action} could not be signed: {error}"),
            )
        })?;
        let response = self
            .session
            .transport
            .send(request)
            .await
            .map_err(|error| unanswered(action, &*error))?;
        let reply = Element::parse(response.body());
        if response.status().is_success() {
            // Anything else that parses would read as an empty list.
            return reply
                .filter(|reply| reply.child("requestId").is_some())
                .ok_or_else(|| incomplete(action, "requestId"));
        }
        let detail = |path| reply.as_ref()?.text(path);
        let refusal = Refusal {
            status: response.status().as_u16(),
            code: detail("Errors/Error/Code"),
            message: detail("Errors/Error/Message"),
            retry_after: response
                .headers()
                .get("retry-after")
                .and_then(|value| value.to_str().ok()),
        };
        Err(refusal.into_error(action))
    }

    fn signed_request(
        &self,
        body: String,
        keys: crate::Credentials,
    ) -> Result<Request<Bytes>, BoxError> {
        let identity = keys.into();
        let params = SigningParams::builder()
            .identity(&identity)
            .region(&self.session.region)
            .name("ec2")
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let headers = [("content-type", FORM)].into_iter();
        let signable = SignableRequest::new(
            "POST",
            &self.url,
            headers,
            SignableBody::Bytes(body.as_bytes()),
        )?;
        let (signature, _) = sign(signable, &params.into())?.into_parts();
        let mut request = Request::post(&self.url)
            .header(CONTENT_TYPE, FORM)
            .body(Bytes::from(body))?;
        signature.apply_to_request_http1x(&mut request);
        Ok(request)
    }
}

fn regional_endpoint(region: &str) -> String {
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
        "https://ec2.{region}.{}",
        partition.map_or("amazonaws.com", |(_, domain)| domain)
    )
}
