//! A thin client for Azure Resource Manager: requests, pages and links.

mod aks;
mod compute;
pub(crate) mod errors;
mod leftovers;
pub(crate) mod model;

use std::{collections::HashSet, error::Error as _, sync::Arc, time::Duration};

pub(crate) use aks::Pool;
use azure_core::http::{
    HttpClient, Method, Request,
    headers::{HeaderName, Headers},
};
use bytes::Bytes;
pub(crate) use compute::{Operation, Progress, Revival};
use nodelab_provider_api::{Error, ErrorKind, Result, driver::Calls};
use serde::de::DeserializeOwned;
use url::Url;

use self::model::Page;
use crate::credentials::Tokens;

pub(crate) struct Client {
    pub(crate) http: Arc<dyn HttpClient>,
    pub(crate) tokens: Tokens,
    pub(crate) endpoint: Url,
    pub(crate) subscription: String,
    pub(crate) resource_group: String,
    pub(crate) calls: Calls,
}

struct Reply {
    status: u16,
    headers: Headers,
    body: Bytes,
}

impl Reply {
    fn header(&self, name: &'static str) -> Option<&str> {
        self.headers
            .get_optional_str(&HeaderName::from_static(name))
    }

    fn json<T: DeserializeOwned>(&self) -> Result<T> {
        // The parser's own message may quote the body.
        serde_json::from_slice(&self.body).map_err(|error| {
            let line = error.line();
            let column = error.column();
            let message = format!("the reply is not Azure's JSON (line {line}, column {column})");
            Error::new(ErrorKind::Unavailable, message)
        })
    }

    fn retry_after(&self) -> Option<Duration> {
        let number = |name| self.header(name)?.trim().parse::<u64>().ok();
        // A date is measured against the reply's own, since our clock may differ.
        let until_date = || {
            let date = |name| azure_core::time::parse_rfc7231(self.header(name)?).ok();
            Duration::try_from(date("retry-after")? - date("date")?).ok()
        };
        (number("retry-after-ms").or_else(|| number("x-ms-retry-after-ms")))
            .map(Duration::from_millis)
            .or_else(|| number("retry-after").map(Duration::from_secs))
            .or_else(until_date)
    }
}

/// A whole list. It keeps each page's text, so that the next read need not parse what is unchanged.
pub(crate) struct Pages<T>(Vec<(Bytes, Arc<Page<T>>)>);

impl<T> Pages<T> {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flat_map(|(_, page)| &page.value)
    }
}

impl<T> Default for Pages<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Clone for Pages<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl Client {
    /// Sends a request once, and turns an error status into an error.
    async fn send(&self, request: &Request) -> Result<Reply> {
        let token = self.tokens.get().await?;
        let mut request = request.clone();
        request.insert_header("authorization", format!("Bearer {}", token.secret()));
        request.insert_header("user-agent", concat!("nodelab/", env!("CARGO_PKG_VERSION")));
        let response = self
            .http
            .execute_request(&request)
            .await
            .map_err(unreachable)?;
        let (status, headers, body) = response.deconstruct();
        let reply = Reply {
            status: status.into(),
            headers,
            body: body.collect().await.map_err(unreachable)?,
        };
        if (200..300).contains(&reply.status) {
            // A proxy's own page says nothing of what became of a write.
            if reply.body.trim_ascii_start().starts_with(b"<") {
                let message = "something other than Azure answered, with a web page";
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
            return Ok(reply);
        }
        if reply.status == 401 {
            self.tokens.discard().await;
        }
        let mut body = String::from_utf8_lossy(&reply.body).into_owned();
        // A gateway may quote the request. A very short token is a mock's, and a common word.
        if token.secret().len() > 8 {
            body = body.replace(token.secret(), "[token]");
        }
        let error = errors::of_reply(reply.status, &body);
        Err(match reply.retry_after() {
            Some(wait) => error.with_retry_after(wait),
            None => error,
        })
    }

    async fn list<T: DeserializeOwned>(
        &self,
        operation: &'static str,
        mut url: Url,
        earlier: &Pages<T>,
    ) -> Result<Pages<T>> {
        let mut pages = Vec::new();
        let mut followed = HashSet::new();
        loop {
            let request = Request::new(url, Method::Get);
            let known = earlier.0.get(pages.len());
            let fetch = || async {
                let reply = self.send(&request).await?;
                match known.filter(|(text, _)| *text == reply.body) {
                    Some(known) => Ok(known.clone()),
                    None => Ok((reply.body.clone(), Arc::new(reply.json::<Page<T>>()?))),
                }
            };
            let (text, page) = self.calls.read(operation, fetch).await?;
            let link = page.next_link.clone().filter(|link| !link.is_empty());
            pages.push((text, page));
            let Some(link) = link else {
                return Ok(Pages(pages));
            };
            url = self.own_link(&link)?;
            if !followed.insert(link) {
                let message = format!("the pages of {operation} lead in a circle");
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
        }
    }

    /// Resolves a link from a reply. It fails if following the link would send the token anywhere but
    /// the endpoint.
    fn own_link(&self, link: &str) -> Result<Url> {
        let is_ours = |url: &Url| {
            url.origin() == self.endpoint.origin()
                && url.username().is_empty()
                && url.password().is_none()
        };
        self.endpoint
            .join(link)
            .ok()
            .filter(is_ours)
            .ok_or_else(|| {
                let origin = self.endpoint.origin().ascii_serialization();
                Error::new(
                    ErrorKind::Refused,
                    format!("a reply links to a place outside {origin}"),
                )
            })
    }
}

fn unreachable(error: azure_core::Error) -> Error {
    // The outer errors repeat the URL, whose query may be signed; the innermost has the reason.
    let reason = std::iter::successors(error.source(), |&cause| cause.source()).last();
    let reason = reason.map_or_else(|| error.to_string(), ToString::to_string);
    Error::new(
        ErrorKind::Unavailable,
        format!("cannot reach Azure: {reason}"),
    )
}
