//! The HTTP API of the embedded cluster.

mod call;
mod discovery;
mod protobuf;
mod read;
mod reviews;
mod table;
mod watch;
mod write;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Method, StatusCode};
use serde_json::Value;
use tower::ServiceExt;

use self::call::Call;
pub(crate) use self::call::decode_body;
pub(super) use self::reviews::review_apis;
use super::Shared;
use super::failure::{Failure, Result};
use super::store::{MAX_BYTES, encode};

const JSON: &str = "application/json";

pub(super) async fn handle(State(shared): State<Arc<Shared>>, mut request: Request) -> Response {
    if let Some(api) = added_api(&shared, request.uri().path()) {
        // A router in front of this one has left its own path parameters there.
        request.extensions_mut().clear();
        let Ok(response) = api.oneshot(request).await;
        return response;
    }
    answer(&shared, request).await.unwrap_or_else(|failure| {
        let mut response = reply(failure.code, &failure.to_status());
        if let Some(seconds) = failure.details["retryAfterSeconds"].as_u64() {
            response.headers_mut().insert(RETRY_AFTER, seconds.into());
        }
        response
    })
}

fn added_api(shared: &Shared, path: &str) -> Option<axum::Router> {
    let path = path.strip_prefix("/apis/")?;
    let end = path
        .match_indices('/')
        .nth(1)
        .map_or(path.len(), |(end, _)| end);
    shared.store().added_apis.get(&path[..end]).cloned()
}

async fn answer(shared: &Arc<Shared>, request: Request) -> Result<Response> {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, MAX_BYTES).await;
    let body = body.map_err(|_| Failure::too_large(format_args!("limit is {MAX_BYTES}")))?;
    let mut store = shared.store();
    if shared.stopped.is_cancelled() {
        return Err(Failure::new(
            503,
            "ServiceUnavailable",
            "the embedded cluster has been dropped",
        ));
    }
    let path: Vec<_> = head
        .uri
        .path()
        .split('/')
        .filter(|part| !part.is_empty())
        .collect();
    let (api_version, rest) = match path.as_slice() {
        ["api", version, rest @ ..] if !rest.is_empty() => ((*version).to_owned(), rest),
        ["apis", group, version, rest @ ..] if !rest.is_empty() => {
            (format!("{group}/{version}"), rest)
        }
        _ if head.method == Method::GET => return discovery::answer(&store, &path),
        _ => return Err(Failure::no_such_path()),
    };
    let call = Call::parse(&store, &head, &api_version, rest, body)?;
    if head.method == Method::GET {
        return match call.flag("watch") {
            true => watch::start(shared, &mut store, call),
            false => read::answer(&store, &call),
        };
    }
    let response = write::answer(&mut store, &head.method, &call);
    store.dry_run = false;
    // Leases are most of a quiet cluster's writes, and no controller needs to wake for their renewal.
    if store.changes.iter().all(super::controllers::ignores) {
        store.changes.clear();
    } else {
        shared.written.notify_one();
    }
    response
}

fn respond(code: u16, media_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() =
        StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

fn reply(code: u16, value: &Value) -> Response {
    respond(code, JSON, encode(value))
}
