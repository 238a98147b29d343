//! Answers questions about who a client is and what it may do. Every client may do everything.

use axum::Router;
use axum::extract::Path;
use axum::response::Response;
use axum::routing::{get, post};
use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};

use super::{decode_body, reply};
use crate::embedded::failure::{Failure, Result};
use crate::embedded::json::Json;

const AUTHORIZATION: &str = "authorization.k8s.io/v1";
const AUTHENTICATION: &str = "authentication.k8s.io/v1";
const REVIEWS: [(&str, &str); 4] = [
    (AUTHORIZATION, "SelfSubjectAccessReview"),
    (AUTHORIZATION, "SelfSubjectRulesReview"),
    (AUTHORIZATION, "SubjectAccessReview"),
    (AUTHENTICATION, "SelfSubjectReview"),
];

/// Each API version with what serves it.
pub(crate) fn review_apis() -> [(String, Router); 2] {
    [AUTHORIZATION, AUTHENTICATION].map(|version| {
        let create = move |Path(name): Path<String>, headers: HeaderMap, body: Bytes| async move {
            review(version, &name, &headers, &body)
                .unwrap_or_else(|failure| reply(failure.code, &failure.to_status()))
        };
        let router = Router::new()
            .route(
                &format!("/apis/{version}"),
                get(move || async move { reply(200, &listing(version)) }),
            )
            .route(&format!("/apis/{version}/{{resource}}"), post(create));
        (version.to_owned(), router)
    })
}

fn kinds(version: &str) -> impl Iterator<Item = (&'static str, String)> {
    let own = REVIEWS.iter().filter(move |(of, _)| *of == version);
    own.map(|(_, kind)| (*kind, kind.to_lowercase() + "s"))
}

fn listing(version: &str) -> Value {
    let describe = |(kind, name): (&str, String)| json!({"name": name, "singularName": kind.to_lowercase(), "namespaced": false, "kind": kind, "verbs": ["create"]});
    let resources: Vec<_> = kinds(version).map(describe).collect();
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": version, "resources": resources})
}

fn review(version: &str, resource: &str, headers: &HeaderMap, body: &[u8]) -> Result<Response> {
    let (kind, _) = kinds(version)
        .find(|(_, name)| name == resource)
        .ok_or_else(Failure::no_such_path)?;
    let media_type = headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok()?.split(';').next());
    let asked = decode_body(media_type.unwrap_or_default(), body)?;
    let status = match kind {
        "SelfSubjectReview" => {
            json!({"userInfo": {"username": "nodelab", "groups": ["system:masters", "system:authenticated"]}})
        }
        "SelfSubjectRulesReview" => json!({
            "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]}],
            "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}],
            "incomplete": false,
        }),
        _ => json!({"allowed": true, "reason": "the embedded cluster has no authorization"}),
    };
    let mut answer = json!({"apiVersion": version, "kind": kind, "metadata": {}, "status": status});
    answer.set("spec", asked["spec"].clone());
    Ok(reply(201, &answer))
}
