//! Refuses requests that lack the token, in the format of the API that they called.

use axum::{
    Json, Router,
    body::to_bytes,
    extract::{Request, State},
    http::{StatusCode, header::WWW_AUTHENTICATE},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
};
use serde_json::json;

use crate::{MockCloud, Token, plugin::Visitor};

/// The first segments of the Kubernetes API's paths, which no cloud's API uses.
pub(crate) const KUBERNETES_ROOTS: [&str; 7] = [
    "api", "apis", "version", "openapi", "healthz", "readyz", "livez",
];

impl MockCloud {
    /// Returns a handle to this mock whose servers require `token`. The token is the cloud's credential:
    /// the secret access key on AWS, and the bearer token everywhere else.
    #[must_use]
    pub fn with_token(&self, token: Token) -> Self {
        let mut mock = self.clone();
        mock.token = Some(token);
        mock
    }

    pub(crate) fn guard(&self, routes: Router) -> Router {
        match self.token.clone() {
            Some(token) => routes.layer(from_fn_with_state((self.clone(), token), admit)),
            None => routes,
        }
    }
}

/// Checks the token. A refused call never reaches the world, so it uses up no rule and is not in the ledger.
async fn admit(
    State((mock, token)): State<(MockCloud, Token)>,
    request: Request,
    next: Next,
) -> Response {
    let (head, body) = request.into_parts();
    // The server has read it whole, within its limit.
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let visitor = Visitor {
        mock: &mock,
        token: &token,
        head: &head,
        body: &body,
    };
    let answer = match head.uri.path().split('/').nth(1).unwrap_or_default() {
        "_nodelab" => (!token.is_in(&head.headers)).then(control_refusal),
        root if KUBERNETES_ROOTS.contains(&root) => kubernetes_refusal(&visitor),
        _ => match mock.behaviour().front() {
            Some(front) => front.turn_away(&visitor),
            None => visitor.unless_bearer(),
        },
    };
    match answer {
        Some(answer) => answer,
        None => next.run(Request::from_parts(head, body.into())).await,
    }
}

pub(crate) fn kubernetes_refusal(visitor: &Visitor<'_>) -> Option<Response> {
    let status = json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {},
        "status": "Failure", "message": "Unauthorized", "reason": "Unauthorized", "code": 401,
    });
    let refusal = (StatusCode::UNAUTHORIZED, Json(status));
    (!visitor.token.is_in(&visitor.head.headers)).then(|| refusal.into_response())
}

fn control_refusal() -> Response {
    let error = "this mock requires its token; give --mock-token or set NODELAB_TOKEN";
    let challenge = [(WWW_AUTHENTICATE, "Bearer")];
    let body = Json(json!({ "error": error }));
    (StatusCode::UNAUTHORIZED, challenge, body).into_response()
}
