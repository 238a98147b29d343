//! A request for a resource, taken apart.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::request::Parts;
use serde_json::{Value, json};

use super::{protobuf, table};
use crate::embedded::clock::Clock;
use crate::embedded::failure::{Failure, Result};
use crate::embedded::store::{Filter, Key, Object, Resource, Store, encode};

pub(super) const APPLY: &str = "application/apply-patch+yaml";

/// How the client wants objects shown.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Whole,
    Metadata,
    Table { whole_objects: bool },
}

#[derive(Clone)]
pub(super) struct View {
    pub resource: Arc<Resource>,
    pub form: Form,
    pub clock: Clock,
}

impl View {
    pub(super) fn show(&self, object: &Arc<Object>) -> Bytes {
        match self.form {
            Form::Whole => object.json_as(&self.resource),
            Form::Metadata => encode(&metadata_only(&object.value())),
            Form::Table { .. } => {
                let meta = json!({"resourceVersion": object.revision.to_string()});
                encode(&table::render(self, std::slice::from_ref(object), meta))
            }
        }
    }

    /// The `apiVersion` and `kind` of one shown object.
    pub(super) fn type_names(&self) -> (&str, &str) {
        match self.form {
            Form::Whole => (&self.resource.api_version, &self.resource.kind),
            Form::Metadata => ("meta.k8s.io/v1", "PartialObjectMetadata"),
            Form::Table { .. } => ("meta.k8s.io/v1", "Table"),
        }
    }
}

pub(super) fn metadata_only(object: &Value) -> Value {
    json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": object["metadata"]})
}

pub(super) struct Call<'a> {
    pub view: View,
    pub namespace: Option<&'a str>,
    pub name: Option<String>,
    pub subresource: Option<&'a str>,
    pub media_type: &'a str,
    query: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    body: Bytes,
}

impl<'a> Call<'a> {
    /// Parses a request. `path` is what follows the group and version.
    pub(super) fn parse(
        store: &Store,
        head: &'a Parts,
        api_version: &str,
        path: &[&'a str],
        body: Bytes,
    ) -> Result<Self> {
        let (namespace, path) = match path {
            ["namespaces", _, "status" | "finalize"] => (None, path),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(*namespace), rest),
            _ => (None, path),
        };
        let resource = path
            .first()
            .and_then(|plural| store.served().get(api_version)?.get(*plural));
        let resource = resource.filter(|resource| match namespace {
            Some(_) => resource.namespaced && path.len() <= 3,
            None => path.len() <= if resource.namespaced { 1 } else { 3 },
        });
        let resource = resource.ok_or_else(Failure::no_such_path)?.clone();
        let header = |name| {
            head.headers
                .get(name)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
        };
        let query: Vec<_> =
            form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).collect();
        let whole_objects = query
            .iter()
            .any(|(key, value)| key == "includeObject" && value == "Object");
        let unescape = |name: &&str| {
            form_urlencoded::parse(name.as_bytes())
                .next()
                .unwrap_or_default()
                .0
                .into_owned()
        };
        Ok(Self {
            view: View {
                resource,
                form: negotiate(header(ACCEPT), whole_objects)?,
                clock: store.clock,
            },
            namespace,
            name: path.get(1).map(unescape),
            subresource: path.get(2).copied(),
            media_type: header(CONTENT_TYPE)
                .split(';')
                .next()
                .unwrap_or_default()
                .trim(),
            query,
            body,
        })
    }

    pub(super) fn resource(&self) -> &Resource {
        &self.view.resource
    }

    pub(super) fn key(&self) -> Option<Key> {
        Some(Key::new(
            self.namespace.unwrap_or_default(),
            self.name.as_ref()?,
        ))
    }

    /// A query parameter; empty when absent.
    pub(super) fn param(&self, name: &str) -> &str {
        self.query
            .iter()
            .find(|(key, _)| key == name)
            .map_or("", |(_, value)| value)
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        !matches!(self.param(name), "" | "0" | "false" | "False")
    }

    pub(super) fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let text = self.param(name);
        let refuse = |_| Failure::bad_request(format!("{name}: {text:?} is not a valid number"));
        if text.is_empty() {
            return Ok(None);
        }
        text.parse().map(Some).map_err(refuse)
    }

    /// The `resourceVersion` parameter, unless it is absent or zero.
    pub(super) fn revision(&self, store: &Store) -> Result<Option<u64>> {
        match self.number("resourceVersion")? {
            Some(asked) if asked > store.revision() => {
                let message = format!(
                    "Too large resource version: {asked}, current: {}",
                    store.revision()
                );
                let mut failure = Failure::new(504, "Timeout", message);
                let cause = json!({"reason": "ResourceVersionTooLarge", "message": "Too large resource version"});
                failure.details = json!({"causes": [cause], "retryAfterSeconds": 1});
                Err(failure)
            }
            asked => Ok(asked.filter(|asked| *asked > 0)),
        }
    }

    pub(super) fn filter(&self) -> Result<Filter> {
        let labels = self.param("labelSelector");
        let fields = self.param("fieldSelector");
        let filter = Filter::parse(self.resource().id, self.namespace, labels, fields)
            .map_err(Failure::bad_request)?;
        Ok(match &self.name {
            Some(name) => filter.named(name),
            None => filter,
        })
    }

    /// The request's body; null if it has none.
    pub(super) fn document(&self) -> Result<Value> {
        decode_body(self.media_type, &self.body)
    }
}

pub(crate) fn decode_body(media_type: &str, body: &[u8]) -> Result<Value> {
    let json = || serde_json::from_slice(body);
    match media_type {
        _ if body.is_empty() => Ok(Value::Null),
        "application/vnd.kubernetes.protobuf" => protobuf::decode(body),
        // The parser's own message would quote the document, which may be a Secret.
        APPLY | "application/yaml" => json()
            .or_else(|_| serde_saphyr::from_slice(body))
            .map_err(|_| Failure::bad_request("the body is not valid YAML")),
        other if other.is_empty() || other.ends_with("json") => json()
            .map_err(|error| Failure::bad_request(format!("the body is not valid JSON: {error}"))),
        other => Err(Failure::unsupported_media(format!(
            "the body must be JSON or YAML, not {other}"
        ))),
    }
}

fn negotiate(accept: &str, whole_objects: bool) -> Result<Form> {
    let mut offers = accept.split(',').filter_map(|offer| {
        let mut parts = offer.split(';').map(str::trim);
        if !matches!(
            parts.next()?,
            "" | "*/*" | "application/*" | "application/json"
        ) {
            return None;
        }
        match parts.find_map(|part| part.strip_prefix("as=")) {
            None => Some(Form::Whole),
            Some("Table") => Some(Form::Table { whole_objects }),
            Some("PartialObjectMetadata" | "PartialObjectMetadataList") => Some(Form::Metadata),
            Some(_) => None,
        }
    });
    let refusal = || {
        Failure::new(
            406,
            "NotAcceptable",
            "the embedded cluster answers only in application/json",
        )
    };
    offers.next().ok_or_else(refusal)
}
