//! One request, and the links and pages that depend on where it was sent.

use axum::{
    Json,
    body::Bytes,
    http::{request::Parts, uri::Scheme},
    response::IntoResponse,
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Reply;
use crate::{MockCloud, world::Refusal};

const SKIP_TOKEN: &str = "$skiptoken";

pub(super) struct Request {
    pub(super) mock: MockCloud,
    pub(super) region: String,
    parts: Parts,
    query: Vec<(String, String)>,
    body: Bytes,
}

impl Request {
    pub(super) fn new(mock: MockCloud, parts: Parts, body: Bytes) -> Self {
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        Self {
            region: mock.region(),
            mock,
            query: query.into_owned().collect(),
            parts,
            body,
        }
    }

    pub(super) fn method(&self) -> &str {
        self.parts.method.as_str()
    }

    pub(super) fn path(&self) -> &str {
        self.parts.uri.path()
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.parts.headers.get(name)?.to_str().ok()
    }

    pub(super) fn query(&self, name: &str) -> Option<&str> {
        let pair = (self.query.iter()).find(|(key, _)| key.eq_ignore_ascii_case(name));
        pair.map(|(_, value)| value.as_str())
    }

    pub(super) fn form(&self, name: &str) -> Option<String> {
        let pair = form_urlencoded::parse(&self.body).find(|(key, _)| key == name);
        pair.map(|(_, value)| value.into_owned())
    }

    /// The body; none at all reads as `{}`.
    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        let body: &[u8] = if self.body.is_empty() {
            b"{}"
        } else {
            &self.body
        };
        // The parser's own message may quote the body, which can hold user-data.
        serde_json::from_slice(body).map_err(|error| {
            let line = error.line();
            let column = error.column();
            let message =
                format!("The request content is invalid at line {line}, column {column}.");
            Refusal::native(400, "InvalidRequestContent", message)
        })
    }

    pub(super) fn expands_instance_view(&self) -> bool {
        self.query("$expand")
            .is_some_and(|what| what.eq_ignore_ascii_case("instanceView"))
    }

    /// The scheme and authority by which the client reached us.
    pub(super) fn origin(&self) -> String {
        let uri = &self.parts.uri;
        let scheme = uri
            .scheme()
            .or_else(|| self.parts.extensions.get::<Scheme>());
        let host = (uri.authority().map(|authority| authority.as_str()))
            .or_else(|| self.header("host"))
            .unwrap_or("localhost");
        format!("{}://{host}", scheme.unwrap_or(&Scheme::HTTP))
    }

    /// A scale set's name as it was created, or else as this request spells it.
    pub(super) fn set_name(&self, lower: &str) -> String {
        self.mock.with_world(|world| {
            let known = world.fleet.groups().map(|group| group.name());
            let mut spellings = known.chain(self.path().rsplit('/'));
            let name = spellings.find(|name| name.eq_ignore_ascii_case(lower));
            name.unwrap_or(lower).to_owned()
        })
    }

    /// One page of items that come in the order of their keys. The token is the last key served,
    /// so an item that goes between two pages makes no other go missing.
    pub(super) fn page<K: Ord + ToString + std::str::FromStr, T>(
        &self,
        size: usize,
        items: impl Iterator<Item = (K, T)>,
        render: impl Fn(T) -> Value,
    ) -> Reply {
        let after = self.query(SKIP_TOKEN).map(str::parse::<K>).transpose();
        let after = after
            .map_err(|_| Refusal::native(400, "InvalidParameter", "The $skiptoken is invalid."))?;
        let mut items = items.filter(|(key, _)| after.as_ref().is_none_or(|after| key > after));
        let (keys, values): (Vec<_>, Vec<_>) = (items.by_ref().take(size))
            .map(|(key, item)| (key, render(item)))
            .unzip();
        let mut page = Map::from_iter([("value".to_owned(), Value::Array(values))]);
        if let (Some(last), Some(_)) = (keys.last(), items.next()) {
            let kept = (self.query.iter()).filter(|(key, _)| !key.eq_ignore_ascii_case(SKIP_TOKEN));
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(kept)
                .append_pair(SKIP_TOKEN, &last.to_string())
                .finish();
            let link = format!("{}{}?{query}", self.origin(), self.path());
            page.insert("nextLink".into(), link.into());
        }
        Ok(Json(page).into_response())
    }
}
