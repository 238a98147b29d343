//! The control API under `/_nodelab`: the true state, the ledger and the rules.

use axum::{
    Json, Router,
    body::Bytes,
    extract::{Path, Query, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{delete, get},
};
use serde::Deserialize;
use serde_json::json;

use crate::{Fault, MockCloud};

pub(crate) fn router(mock: MockCloud) -> Router {
    Router::new()
        .route(
            "/_nodelab/state",
            get(|State(mock): State<MockCloud>| async move { Json(mock.state()) }),
        )
        .route("/_nodelab/ledger", get(ledger))
        .route(
            "/_nodelab/faults",
            get(|State(mock): State<MockCloud>| async move { Json(mock.faults()) }).post(add),
        )
        .route("/_nodelab/faults/{id}", delete(lift))
        .with_state(mock)
}

#[derive(Deserialize)]
struct Since {
    #[serde(default)]
    since: u64,
}

async fn ledger(State(mock): State<MockCloud>, Query(from): Query<Since>) -> Response {
    Json(mock.ledger_since(from.since)).into_response()
}

/// Takes JSON under any content type, since `curl -d` sends it as a form.
async fn add(State(mock): State<MockCloud>, body: Bytes) -> Response {
    let fault = serde_json::from_slice::<Fault>(&body).map_err(|error| error.to_string());
    let add = |fault: Fault| {
        (fault.check_without_core()).map_err(|problem| problem.to_string())?;
        mock.add_fault(fault).map_err(|error| error.to_string())
    };
    match fault.and_then(add) {
        Ok(id) => Json(json!({ "id": id })).into_response(),
        Err(error) => (StatusCode::BAD_REQUEST, Json(json!({ "error": error }))).into_response(),
    }
}

async fn lift(State(mock): State<MockCloud>, Path(id): Path<String>) -> Response {
    match mock.lift_fault(&id) {
        Ok(()) => Json(json!({ "id": id })).into_response(),
        Err(error) => (
            StatusCode::NOT_FOUND,
            Json(json!({ "error": error.to_string() })),
        )
            .into_response(),
    }
}
