//! Where clients get their tokens: the OAuth endpoint of a key file, and the metadata server.

use axum::{
    Json,
    body::Bytes,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use nodelab_listen::bearer;
use serde_json::{Value, json};

use super::{PROJECT, names, wire};
use crate::{MockCloud, plugin::Visitor, world::Refusal};

const FLAVOR: [(&str, &str); 1] = [("metadata-flavor", "Google")];
const DEFAULT_TOKEN: &str = "nodelab";

fn token(value: &str) -> Json<Value> {
    Json(json!({ "access_token": value, "token_type": "Bearer", "expires_in": 3599 }))
}

/// Takes a form, or the JSON that some clients send.
fn client_secret(body: &[u8]) -> Option<String> {
    let in_json = serde_json::from_slice::<Value>(body).ok();
    let in_json = in_json.and_then(|json| Some(json["client_secret"].as_str()?.to_owned()));
    let in_form = || form_urlencoded::parse(body).find(|(key, _)| key == "client_secret");
    in_json.or_else(|| Some(in_form()?.1.into_owned()))
}

pub(super) async fn oauth(body: Bytes) -> Json<Value> {
    token(client_secret(&body).as_deref().unwrap_or(DEFAULT_TOKEN))
}

/// Refuses a request without the token. The metadata server asks for no secret, so it needs the token too.
pub(super) fn turn_away(visitor: &Visitor<'_>) -> Option<Response> {
    let Visitor { token, head, .. } = visitor;
    if head.uri.path() == "/token" {
        let is_known = client_secret(visitor.body).is_some_and(|secret| token.is(&secret));
        let error = json!({"error": "invalid_client", "error_description": "Unauthorized"});
        return (!is_known).then(|| (StatusCode::UNAUTHORIZED, Json(error)).into_response());
    }
    let refusal = match bearer(&head.headers) {
        Some(offered) if token.is(offered) => return None,
        // Google has the same words for a wrong token as for an expired one.
        Some(_) => Refusal::ExpiredCredentials,
        None => Refusal::native(401, "required", "Login Required."),
    };
    Some(wire::error_response(refusal, ""))
}

/// How clients find out that there is a metadata server.
pub(super) async fn ping() -> impl IntoResponse {
    (FLAVOR, "computeMetadata/\n")
}

pub(super) async fn metadata(
    State(mock): State<MockCloud>,
    Path(path): Path<String>,
    headers: HeaderMap,
) -> Response {
    if headers
        .get(FLAVOR[0].0)
        .is_none_or(|value| value != FLAVOR[0].1)
    {
        return (
            StatusCode::FORBIDDEN,
            FLAVOR,
            "Missing Metadata-Flavor:Google header.\n",
        )
            .into_response();
    }
    let number = names::PROJECT_NUMBER;
    let zone = format!("{}-a", mock.region());
    let email = format!("autoscaler@{PROJECT}.iam.gserviceaccount.com");
    let reply = match path.trim_end_matches('/').split('/').collect::<Vec<_>>()[..] {
        ["project", "project-id"] => PROJECT.into_response(),
        ["project", "numeric-project-id"] => number.to_string().into_response(),
        ["instance", "zone"] => format!("projects/{number}/zones/{zone}").into_response(),
        ["instance", "service-accounts", _, "token"] => token(DEFAULT_TOKEN).into_response(),
        ["instance", "service-accounts", _, "email"] => email.into_response(),
        ["instance", "service-accounts", _] => {
            let scopes = ["https://www.googleapis.com/auth/cloud-platform"];
            Json(json!({ "aliases": ["default"], "email": email, "scopes": scopes }))
                .into_response()
        }
        _ => StatusCode::NOT_FOUND.into_response(),
    };
    (FLAVOR, reply).into_response()
}
