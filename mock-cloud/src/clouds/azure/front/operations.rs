//! Long-running operations: the headers that point at one, and its status.

use axum::{
    Json,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::json;

use super::{super::SUBSCRIPTION, Reply, Request, call, errors};
use crate::{
    CallClass,
    ledger::Cause,
    world::{Change, LaunchFailure, Progress, Refusal, World},
};

const ID_PREFIX: &str = "00000000-0000-4000-8000-";
/// Without this the vendors' clients wait 30 seconds between polls.
const POLL_AGAIN: (header::HeaderName, &str) = (header::RETRY_AFTER, "1");

/// An operation for a write that has no instance to wait for.
pub(super) fn start_empty(world: &mut World, set: &str, cause: &Cause) -> u64 {
    world.start_operation(set, Change::Start(Vec::new()), cause)
}

/// The reply to a PUT or PATCH: the resource, and where to poll.
pub(super) fn updating(request: &Request, id: u64, resource: impl IntoResponse) -> Response {
    let links = links([("azure-asyncoperation", url(request, id))]);
    (links, [POLL_AGAIN], resource).into_response()
}

/// The reply to a POST or DELETE.
pub(super) fn accepted(request: &Request, id: u64) -> Response {
    let url = url(request, id);
    let links = links([
        ("location", format!("{url}&monitor=true")),
        ("azure-asyncoperation", url),
    ]);
    (StatusCode::ACCEPTED, links, [POLL_AGAIN]).into_response()
}

fn links<const N: usize>(links: [(&'static str, String); N]) -> HeaderMap {
    let header = |(name, url)| {
        let value = HeaderValue::try_from(url).ok()?;
        Some((header::HeaderName::from_static(name), value))
    };
    links.into_iter().filter_map(header).collect()
}

fn url(request: &Request, id: u64) -> String {
    let version = request.query("api-version").unwrap_or_default();
    let version: String = form_urlencoded::byte_serialize(version.as_bytes()).collect();
    format!(
        "{}/subscriptions/{SUBSCRIPTION}/providers/Microsoft.Compute/locations/{}/operations/{ID_PREFIX}{id:012x}?api-version={version}",
        request.origin(),
        request.region
    )
}

pub(super) async fn get(request: &Request, name: &str) -> Reply {
    let id = (name.strip_prefix(ID_PREFIX))
        .and_then(|hex| u64::from_str_radix(hex, 16).ok())
        .unwrap_or(0);
    let mock = &request.mock;
    let mut call = call(CallClass::Read, "locations/operations/read");
    if let Some(set) = mock.with_world(|w| Some(w.fleet.operations.get(&id)?.group.clone())) {
        call = call.group(set);
    }
    let read = mock.read(call, |fleet, world| {
        let unknown =
            || Refusal::native(404, "NotFound", format!("No operation is called {name}."));
        let started_at = world
            .fleet
            .operations
            .get(&id)
            .ok_or_else(unknown)?
            .started_at;
        // To a stale read, an operation that it has not heard of is still running.
        let ended = (fleet.operations.get(&id)).and_then(|op| Some((op.ended_at?, op.progress)));
        let outcome =
            ended.map(|(_, progress)| ending(progress, fleet.azure().rolled_back.get(&id)));
        if request.query("monitor").is_some() {
            return match outcome {
                None => Ok(accepted(request, id)),
                Some((_, None)) => Ok(StatusCode::OK.into_response()),
                Some((_, Some((status, code, why)))) => Err(Refusal::native(status, code, why)),
            };
        }
        let mut body = json!({
            "name": name,
            "startTime": mock.timestamp(started_at),
            "status": outcome.map_or("InProgress", |(status, _)| status),
        });
        if let Some((_, Some((_, code, message)))) = outcome {
            body["error"] = json!({"code": code, "message": message});
        }
        let Some((ended_at, _)) = ended else {
            return Ok(([POLL_AGAIN], Json(body)).into_response());
        };
        body["endTime"] = json!(mock.timestamp(ended_at));
        Ok(Json(body).into_response())
    });
    read.await
}

/// The final status of an operation, and its error.
fn ending(
    progress: Progress,
    rolled_back: Option<&LaunchFailure>,
) -> (&'static str, Option<(u16, &'static str, &'static str)>) {
    match (progress, rolled_back) {
        (Progress::Superseded, _) => {
            let message = "A more recent operation has preempted this one.";
            ("Canceled", Some((409, "OperationPreempted", message)))
        }
        (Progress::Failed, _) => ("Failed", Some(errors::describe(LaunchFailure::Internal))),
        (Progress::LaunchFailed(failure), _) | (_, Some(&failure)) => {
            ("Failed", Some(errors::describe(failure)))
        }
        _ => ("Succeeded", None),
    }
}
