//! Azure's errors as the contract's kinds.

use nodelab_provider_api::{Error, ErrorKind};
use serde_json::Value;

const LONGEST_MESSAGE: usize = 600;

/// Converts a reply with an error status. A body that is not Azure's, such as a proxy's page, is left out.
pub(crate) fn of_reply(status: u16, body: &str) -> Error {
    let body: Value = serde_json::from_str(body).unwrap_or_default();
    let error = body.get("error").unwrap_or(&body);
    let kind = match (status, cause(error)) {
        (429, _) => ErrorKind::Throttled,
        (401, _) => ErrorKind::Unauthenticated,
        (_, Some(kind)) if kind != ErrorKind::Unavailable => kind,
        (403, _) => ErrorKind::PermissionDenied,
        (404, _) => ErrorKind::NotFound,
        (408, _) => ErrorKind::Unavailable,
        (409 | 412, _) => ErrorKind::Conflict,
        (400..500, _) => ErrorKind::Configuration,
        _ => ErrorKind::Unavailable,
    };
    let fallback = format!("HTTP status {status}");
    new(
        kind,
        text(error, "code"),
        error["message"].as_str().unwrap_or(&fallback),
    )
}

/// The `error` of an operation that failed or was cancelled.
pub(crate) fn of_operation(error: &Value) -> Error {
    let message = error["message"].as_str().unwrap_or("the operation failed");
    new(
        cause(error).unwrap_or(ErrorKind::Other),
        text(error, "code"),
        message,
    )
}

/// The status of a VM that could not be provisioned.
pub(crate) fn of_launch(code: &str, message: &str) -> Error {
    let message = if message.is_empty() {
        "provisioning failed"
    } else {
        message
    };
    new(
        kind_of(code, message).unwrap_or(ErrorKind::Other),
        code,
        message,
    )
}

fn new(kind: ErrorKind, code: &str, message: &str) -> Error {
    // An extension's message carries its script's output, which may hold bootstrap secrets.
    let message = match code.starts_with("VMExtension") {
        true => "a VM extension failed; its output is in the instance view".into(),
        false => message.chars().take(LONGEST_MESSAGE).collect::<String>(),
    };
    match code {
        "" => Error::new(kind, message),
        code => Error::new(kind, message).with_code(code),
    }
}

fn text<'a>(error: &'a Value, key: &str) -> &'a str {
    error[key].as_str().unwrap_or_default()
}

/// Returns the kind of an error's cause. The cause may be in the details of a general error, so those
/// come first.
fn cause(error: &Value) -> Option<ErrorKind> {
    let mut details = error["details"].as_array().into_iter().flatten();
    (details.find_map(cause)).or_else(|| kind_of(text(error, "code"), text(error, "message")))
}

fn kind_of(code: &str, message: &str) -> Option<ErrorKind> {
    let says = |words| message.to_ascii_lowercase().contains(words);
    Some(match code {
        "TooManyRequests" => ErrorKind::Throttled,
        // Only the message tells a quota from the other things that are not allowed.
        "OperationNotAllowed" if says("quota") => ErrorKind::Quota,
        "OperationNotAllowed" if says("marked for deletion") => ErrorKind::Conflict,
        "OperationNotAllowed" | "ScopeLocked" | "RequestDisallowedByPolicy" => {
            ErrorKind::Configuration
        }
        "PublicIPCountLimitReached" => ErrorKind::Quota,
        "SkuNotAvailable"
        | "OverconstrainedAllocationRequest"
        | "OverconstrainedZonalAllocationRequest" => ErrorKind::Stockout,
        "SubnetIsFull" | "InsufficientSubnetSize" => ErrorKind::AddressesExhausted,
        "AuthorizationFailed" | "LinkedAuthorizationFailed" => ErrorKind::PermissionDenied,
        // A VM went between the read and the delete.
        "InvalidParameter" if says("not an active virtual machine") => ErrorKind::Conflict,
        "OperationPreempted" => ErrorKind::Conflict,
        "InvalidParameter"
        | "InvalidResourceReference"
        | "ResourceGroupNotFound"
        | "SubscriptionNotFound" => ErrorKind::Configuration,
        "InternalExecutionError" | "InternalOperationError" | "InternalServerError" => {
            ErrorKind::Unavailable
        }
        _ if code.contains("QuotaExceeded") => ErrorKind::Quota,
        _ if code.ends_with("AllocationFailed") => ErrorKind::Stockout,
        _ if code.ends_with("ImageNotFound") => ErrorKind::Configuration,
        _ => return None,
    })
}
