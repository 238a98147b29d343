//! Refusals and failed launches in Azure's words.

use axum::{
    Json,
    http::{HeaderMap, HeaderValue, StatusCode, header::RETRY_AFTER},
    response::IntoResponse,
};
use serde_json::json;

use super::{super::RESOURCE_GROUP, Request};
use crate::world::{LaunchFailure, Refusal};

/// The status with which a failure is refused, its code and its message.
pub(super) fn describe(failure: LaunchFailure) -> (u16, &'static str, &'static str) {
    match failure {
        LaunchFailure::Quota => (
            409,
            "OperationNotAllowed",
            "The operation would exceed the approved Total Regional Cores quota.",
        ),
        LaunchFailure::Stockout => (
            409,
            "ZonalAllocationFailed",
            "Allocation failed. This zone lacks capacity for the requested VM size.",
        ),
        LaunchFailure::Addresses => (
            400,
            "SubnetIsFull",
            "Subnet nodes with address prefix 10.0.0.0/8 has too few free IP addresses.",
        ),
        LaunchFailure::BadTemplate => (
            404,
            "GalleryImageNotFound",
            "The gallery image of the scale set is not available in this region.",
        ),
        LaunchFailure::Internal => (
            500,
            "InternalExecutionError",
            "An internal execution error occurred. Retry later.",
        ),
    }
}

pub(super) fn not_found(resource: &str) -> Refusal {
    let message = format!(
        "The Resource 'Microsoft.Compute/{resource}' under resource group '{RESOURCE_GROUP}' was not found."
    );
    Refusal::native(404, "ResourceNotFound", message)
}

pub(super) fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::native(400, "InvalidParameter", message)
}

pub(super) fn render(request: &Request, refusal: Refusal) -> impl IntoResponse + use<> {
    let mut headers = HeaderMap::new();
    let mut details = None;
    let (status, code, message) = match refusal {
        Refusal::Throttled { retry_after } => {
            let wait = retry_after.unwrap_or_default();
            headers.insert(RETRY_AFTER, wait.as_secs().into());
            let now = request.mock.elapsed();
            let window = json!({
                "operationGroup": "VMScaleSet",
                "startTime": request.mock.timestamp(now),
                "endTime": request.mock.timestamp(now.saturating_add(wait)),
                "allowedRequestCount": 0,
                "measuredRequestCount": 1,
            });
            details = Some(json!([
                {"code": "TooManyRequests", "target": "VMScaleSet", "message": window.to_string()}
            ]));
            let message = "Too many requests have been received for this subscription.";
            (429, "OperationNotAllowed", message.into())
        }
        Refusal::ServerError => (
            500,
            "InternalServerError",
            "The server met an internal error. Retry the request.".into(),
        ),
        Refusal::LostReply => (
            504,
            "GatewayTimeout",
            "The gateway got no response from 'Microsoft.Compute' in time.".into(),
        ),
        Refusal::AccessDenied => {
            let method = request.method();
            let scope = request.path();
            let message =
                format!("The client does not have authorization to {method} over scope '{scope}'.");
            (403, "AuthorizationFailed", message)
        }
        Refusal::ExpiredCredentials => {
            let challenge = HeaderValue::from_static(r#"Bearer error="invalid_token""#);
            headers.insert("www-authenticate", challenge);
            let message = "The access token has expired.";
            (401, "ExpiredAuthenticationToken", message.into())
        }
        Refusal::CannotGrow(failure) => {
            let (status, code, message) = describe(failure);
            (status, code, message.into())
        }
        Refusal::Native {
            status,
            code,
            message,
        } => (status, code, message),
    };
    let mut error = json!({"code": code, "message": message});
    if let Some(details) = details {
        error["details"] = details;
    }
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, headers, Json(json!({"error": error})))
}
