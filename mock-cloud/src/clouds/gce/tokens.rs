//! Where clients get their tokens: the OAuth endpoint of a key file, and the metadata server.

use axum::{
    Json,
    body::Bytes,
    extract::Path,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{PROJECT, names};

const FLAVOR: [(&str, &str); 1] = [("metadata-flavor", "Google")];
const DEFAULT_TOKEN: &str = "nodelab";

fn token(value: &str) -> Json<Value> {
    Json(json!({ "access_token": value, "token_type": "Bearer", "expires_in": 3599 }))
}

/// Takes a form, or the JSON that some clients send.
pub(super) async fn oauth(body: Bytes) -> Json<Value> {
    let in_json = serde_json::from_slice::<Value>(&body).ok();
    let in_json = in_json
        .as_ref()
        .and_then(|json| json["client_secret"].as_str());
    let in_form = form_urlencoded::parse(&body).find(|(key, _)| key == "client_secret");
    let in_form = in_form.as_ref().map(|(_, secret)| secret.as_ref());
    token(in_json.or(in_form).unwrap_or(DEFAULT_TOKEN))
}

/// How clients find out that there is a metadata server.
pub(super) async fn ping() -> impl IntoResponse {
    (FLAVOR, "computeMetadata/\n")
}

pub(super) async fn metadata(Path(path): Path<String>, headers: HeaderMap) -> Response {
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
    let (number, zone) = (names::PROJECT_NUMBER, names::ZONES[0]);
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
