//! Checks the mock's token, which a client gives as a bearer token or as the secret that it exchanges for one.

use axum::{
    Json,
    http::{StatusCode, header::WWW_AUTHENTICATE},
    response::{IntoResponse, Response},
};
use nodelab_listen::bearer;
use serde_json::json;

use super::{Request, errors, identity, segments};
use crate::{plugin::Visitor, world::Refusal};

pub(crate) fn turn_away(visitor: &Visitor<'_>) -> Option<Response> {
    let Visitor { token, head, .. } = visitor;
    if token.is_in(&head.headers) {
        return None;
    }
    let request = Request::new(visitor.mock.clone(), (*head).clone(), visitor.body.clone());
    let lower = request.path().to_ascii_lowercase();
    let path = segments(&lower);
    if let Some(answer) = identity::serve(&request, &path) {
        // The other answers only say where to sign in.
        let is_due = path.last() != Some(&"token")
            || identity::secret(&request).is_some_and(|secret| token.is(&secret));
        return Some(if is_due { answer } else { invalid_client() });
    }
    let (code, message) = match bearer(&head.headers) {
        Some(_) => ("InvalidAuthenticationToken", "The access token is invalid."),
        None => (
            "AuthenticationFailed",
            "Authentication failed. The 'Authorization' header is missing.",
        ),
    };
    let challenge = [(WWW_AUTHENTICATE, r#"Bearer error="invalid_token""#)];
    let refusal = errors::render(&request, Refusal::native(401, code, message));
    Some((challenge, refusal).into_response())
}

fn invalid_client() -> Response {
    let error = json!({
        "error": "invalid_client",
        "error_description": "AADSTS7000215: Invalid client secret provided.",
        "error_codes": [7_000_215],
    });
    (StatusCode::UNAUTHORIZED, Json(error)).into_response()
}
