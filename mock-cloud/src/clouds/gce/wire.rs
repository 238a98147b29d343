//! What all of the API shares: requests, pages, filters and errors.

use std::collections::BTreeMap;

use axum::{
    Json,
    body::Bytes,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use regex::Regex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    PROJECT,
    names::{self, Scope},
};
use crate::{
    CallClass, MockCloud,
    world::{Call, Fleet, Group, LaunchFailure, Refusal, World},
};

pub(super) const API_VERSION: &str = "$apiVersion";
const LARGEST_PAGE: usize = 500;

pub(super) type Reply = Result<Value, Refusal>;

/// A call to the API, past its project and location.
pub(super) struct Request<'a> {
    pub(super) mock: &'a MockCloud,
    pub(super) scope: Scope<'a>,
    pub(super) query: &'a BTreeMap<String, String>,
    pub(super) body: &'a Bytes,
    pub(super) call: Call,
}

/// Names a call by the permission that it needs, then its method.
pub(super) fn call(class: CallClass, permission: &str, method: &str, scope: Scope<'_>) -> Call {
    let call = Call::new(class, format!("compute.{permission}:{method}"));
    match scope {
        Scope::Zone(zone) => call.zone(zone),
        _ => call,
    }
}

/// Tells the ledger what a write asks for. Only what is named here gets in.
pub(super) fn with_parameters(call: Call, query: &BTreeMap<String, String>, body: &[u8]) -> Call {
    if call.class == CallClass::Read {
        return call;
    }
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let instances = (body["instances"].as_array().into_iter().flatten())
        .filter_map(|instance| instance.as_str().or(instance["name"].as_str()));
    let in_version = body["versions"][0]["instanceTemplate"].as_str();
    let template = in_version.or(body["instanceTemplate"].as_str());
    call.parameter_list("size", query.get("size"))
        .parameter_list("size", body["targetSize"].as_i64())
        .parameter_list("count", body["resizeBy"].as_i64())
        .parameter_list("instances", instances.map(names::last_segment))
        .parameter_list("template", template.map(names::last_segment))
        .parameter_list("types", body["properties"]["machineType"].as_str())
}

impl Request<'_> {
    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        let value = self.query.get(name).map(String::as_str);
        value.filter(|value| !value.is_empty())
    }

    /// The error gives only the place, since the body may hold user-data.
    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        serde_json::from_slice(self.body).map_err(|error| {
            let line = error.line();
            let column = error.column();
            let message = format!("Invalid JSON payload received at line {line}, column {column}.");
            Refusal::native(400, "parseError", message)
        })
    }

    pub(super) async fn read(&self, view: impl FnOnce(&Fleet, &World) -> Reply) -> Reply {
        self.mock.read(self.call.clone(), view).await
    }

    pub(super) fn group<'f>(&self, fleet: &'f Fleet, name: &str) -> Result<&'f Group, Refusal> {
        let group = fleet
            .group(name)
            .filter(|group| Scope::of(group) == self.scope);
        group.ok_or_else(|| not_found(&self.scope.path("instanceGroupManagers", name)))
    }

    /// A list reply. Only what is on the page is rendered.
    pub(super) fn list<K: AsRef<str>, T>(
        &self,
        kind: &str,
        items: impl IntoIterator<Item = (K, T)>,
        render: impl Fn(T) -> Value,
    ) -> Reply {
        self.list_filtered(kind, self.named(items)?, render)
    }

    /// Like [`list`](Self::list), for items that have been through the filter.
    pub(super) fn list_filtered<K: AsRef<str>, T>(
        &self,
        kind: &str,
        items: impl IntoIterator<Item = (K, T)>,
        render: impl Fn(T) -> Value,
    ) -> Reply {
        let (items, next) = self.cut(items, true)?;
        let mut reply = json!({ "kind": format!("compute#{kind}") });
        if !items.is_empty() {
            reply["items"] = items.into_iter().map(render).collect();
        }
        Ok(with_token(reply, next))
    }

    /// The request's filter as a test of the one field that it may name.
    pub(super) fn filter(&self, field: &str) -> Result<impl Fn(&str) -> bool + use<>, Refusal> {
        let term = self.parameter("filter").map(|text| term_on(field, text));
        let term = term.transpose()?;
        Ok(move |value: &str| {
            (term.as_ref()).is_none_or(|(pattern, wanted)| pattern.is_match(value) == *wanted)
        })
    }

    fn named<K: AsRef<str>, T>(
        &self,
        items: impl IntoIterator<Item = (K, T)>,
    ) -> Result<Vec<(K, T)>, Refusal> {
        let passes = self.filter("name")?;
        let items = items.into_iter();
        Ok(items.filter(|(name, _)| passes(name.as_ref())).collect())
    }

    /// The items that pass the filter, in order of name, and the token of the next page.
    pub(super) fn page<K: AsRef<str>, T>(
        &self,
        items: impl IntoIterator<Item = (K, T)>,
        is_paged: bool,
    ) -> Result<(Vec<T>, Option<String>), Refusal> {
        self.cut(self.named(items)?, is_paged)
    }

    /// A token holds the last name, so that a change between pages neither repeats nor skips the rest.
    fn cut<K: AsRef<str>, T>(
        &self,
        items: impl IntoIterator<Item = (K, T)>,
        is_paged: bool,
    ) -> Result<(Vec<T>, Option<String>), Refusal> {
        let mut size = usize::MAX;
        let mut after = "";
        if is_paged {
            size = match self
                .parameter("maxResults")
                .map(|text| (text, text.parse()))
            {
                None | Some((_, Ok(0))) => LARGEST_PAGE,
                Some((_, Ok(size @ 1..=LARGEST_PAGE))) => size,
                Some((text, _)) => {
                    return Err(invalid("maxResults", text, "Must be between 0 and 500"));
                }
            };
            if let Some(token) = self.parameter("pageToken") {
                let bad = || invalid("pageToken", token, "Supplied restart token is invalid");
                after = token.strip_prefix("after.").ok_or_else(bad)?;
            }
        }
        let mut items: Vec<_> = (items.into_iter())
            .filter(|(key, _)| key.as_ref() > after)
            .collect();
        items.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
        let next = (items.len() > size).then(|| format!("after.{}", items[size - 1].0.as_ref()));
        Ok((
            items.into_iter().take(size).map(|(_, item)| item).collect(),
            next,
        ))
    }
}

pub(super) fn with_token(mut reply: Value, next: Option<String>) -> Value {
    if let Some(token) = next {
        reply["nextPageToken"] = token.into();
    }
    reply
}

/// A pattern for the whole value, and whether it must match.
fn term_on(field: &str, filter: &str) -> Result<(Regex, bool), Refusal> {
    let parse = || {
        let term = filter.trim();
        let term = (term
            .strip_prefix('(')
            .and_then(|term| term.strip_suffix(')')))
        .unwrap_or(term);
        let rest = term.strip_prefix(field)?.trim_start();
        let (operator, value) = ["eq ", "ne ", "!=", "="]
            .into_iter()
            .find_map(|operator| Some((operator, rest.strip_prefix(operator)?)))?;
        let value = value.trim().trim_matches(['"', '\'']);
        let pattern = match operator {
            _ if value.contains(' ') => return None,
            "eq " | "ne " => value.to_owned(),
            _ => regex::escape(value).replace(r"\*", ".*"),
        };
        let pattern = Regex::new(&format!("^(?:{pattern})$")).ok()?;
        Some((pattern, matches!(operator, "eq " | "=")))
    };
    parse().ok_or_else(|| {
        invalid(
            "filter",
            filter,
            &format!("The nodelab mock filters by one term on {field}"),
        )
    })
}

pub(super) fn invalid(field: &str, value: &str, why: &str) -> Refusal {
    let message = format!("Invalid value for field '{field}': '{value}'. {why}.");
    Refusal::native(400, "invalid", message)
}

pub(super) fn check_name(field: &str, name: &str) -> Result<(), Refusal> {
    let why = "Must be a match of regex '(?:[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?)'";
    if !names::is_name(name) {
        return Err(invalid(field, name, why));
    }
    Ok(())
}

pub(super) fn not_found(path: &str) -> Refusal {
    Refusal::native(
        404,
        "notFound",
        format!("The resource '{path}' was not found"),
    )
}

pub(super) fn already_exists(path: &str) -> Refusal {
    Refusal::native(
        409,
        "alreadyExists",
        format!("The resource '{path}' already exists"),
    )
}

/// Why a VM could not be created, as an instance or a resize request reports it.
pub(super) fn launch_errors(failure: LaunchFailure, name: &str, zone: &str) -> Value {
    let region = names::region_of(zone);
    let (code, why) = match failure {
        LaunchFailure::Quota => (
            "QUOTA_EXCEEDED",
            format!("Quota 'CPUS' exceeded in region {region}."),
        ),
        LaunchFailure::Stockout => (
            "ZONE_RESOURCE_POOL_EXHAUSTED",
            format!(
                "The zone 'projects/{PROJECT}/zones/{zone}' does not have enough resources available to fulfill the request."
            ),
        ),
        LaunchFailure::Addresses => (
            "IP_SPACE_EXHAUSTED",
            format!(
                "IP space of 'projects/{PROJECT}/regions/{region}/subnetworks/default' is exhausted."
            ),
        ),
        LaunchFailure::BadTemplate => (
            "RESOURCE_NOT_FOUND",
            format!("The resource 'projects/{PROJECT}/global/images/node' was not found"),
        ),
        LaunchFailure::Internal => ("INTERNAL_ERROR", "Internal error.".into()),
    };
    let message = format!("Instance '{name}' creation failed: {why}");
    json!({ "errors": [{ "code": code, "message": message }] })
}

pub(super) fn error_response(refusal: Refusal, operation: &str) -> Response {
    let permission = operation.split(':').next().unwrap_or(operation);
    let (status, reason, message) = match refusal {
        Refusal::Throttled { .. } => (403, "rateLimitExceeded", "Rate Limit Exceeded".into()),
        Refusal::ServerError | Refusal::CannotGrow(_) => (
            503,
            "backendError",
            "Internal error. Please try again.".into(),
        ),
        // A gateway knows nothing of the API's envelope.
        Refusal::LostReply => {
            let page = "<html><title>Error 504 (Gateway Timeout)</title></html>";
            let html = [(header::CONTENT_TYPE, "text/html")];
            return (StatusCode::GATEWAY_TIMEOUT, html, page).into_response();
        }
        Refusal::AccessDenied => (
            403,
            "forbidden",
            format!("Required '{permission}' permission for 'projects/{PROJECT}'"),
        ),
        Refusal::ExpiredCredentials => (
            401,
            "authError",
            "Request had invalid authentication credentials.".into(),
        ),
        Refusal::Native {
            status,
            code,
            message,
        } => (status, code, message),
    };
    let domain = if reason == "rateLimitExceeded" {
        "usageLimits"
    } else {
        "global"
    };
    let errors = json!([{ "message": message, "domain": domain, "reason": reason }]);
    let body = json!({ "error": { "code": status, "message": message, "errors": errors } });
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, Json(body)).into_response()
}
