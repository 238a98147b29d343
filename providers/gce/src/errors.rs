//! Compute Engine's errors as the contract's. No reply body is quoted but for the API's own
//! message: a template holds keys, and a proxy may echo a token.

use std::time::Duration;

use google_cloud_compute_v1::model::Operation;
use google_cloud_gax::error::{CredentialsError, Error as SdkError, rpc::StatusDetails};
use nodelab_provider_api::{Error, ErrorKind};

pub(crate) fn misconfigured(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Configuration, message)
}

pub(crate) fn from_sdk(operation: &str, error: &SdkError) -> Error {
    let new = |kind, why: &str| Error::new(kind, format!("{operation}: {why}"));
    let Some(http_status) = error.http_status_code() else {
        let cause = std::error::Error::source(error);
        return match cause.and_then(|cause| cause.downcast_ref::<CredentialsError>()) {
            Some(cause) if cause.is_transient() => new(
                ErrorKind::Unauthenticated,
                "the token service cannot be reached",
            ),
            Some(_) => new(
                ErrorKind::Unauthenticated,
                "the credentials yield no access token",
            ),
            None if error.is_timeout() => new(ErrorKind::Timeout, "no reply in time"),
            None if error.is_connect() => {
                new(ErrorKind::Unavailable, "cannot connect to the endpoint")
            }
            None if error.is_deserialization() => new(
                ErrorKind::Unavailable,
                "the reply is not the JSON that was expected",
            ),
            None if error.is_binding() || error.is_serialization() => {
                new(ErrorKind::Configuration, "the request is not valid")
            }
            None => new(ErrorKind::Unavailable, "the connection failed"),
        };
    };
    let mut details = error
        .status()
        .into_iter()
        .flat_map(|status| &status.details);
    let reason = details.find_map(|detail| match detail {
        StatusDetails::ErrorInfo(info) if !info.reason.is_empty() => Some(info.reason.as_str()),
        _ => None,
    });
    let kind = match reason
        .and_then(kind_of_code)
        .unwrap_or_else(|| kind_of_status(http_status))
    {
        // Only the API can say that a group is gone; a proxy's 404 says nothing about it.
        ErrorKind::NotFound if error.status().is_none() => ErrorKind::Unavailable,
        kind => kind,
    };
    let fallback = format!("HTTP status {http_status}");
    let converted = new(
        kind,
        error.status().map_or(&fallback, |status| &status.message),
    )
    .with_code(reason.map_or_else(|| http_status.to_string(), str::to_owned));
    let wait = (error
        .http_headers()
        .and_then(|headers| headers.get(http::header::RETRY_AFTER)))
    .and_then(|value| value.to_str().ok()?.trim().parse().ok());
    match wait {
        Some(seconds) => converted.with_retry_after(Duration::from_secs(seconds)),
        None => converted,
    }
}

/// The error of an operation that is done.
pub(crate) fn from_operation(operation: &Operation) -> Option<Error> {
    let status = (operation
        .http_error_status_code
        .and_then(|status| u16::try_from(status).ok()))
    .filter(|status| *status >= 400);
    if operation.error.is_none() && status.is_none() {
        return None;
    }
    let kind = status.map_or(ErrorKind::Other, kind_of_status);
    let errors = operation.error.iter().flat_map(|error| &error.errors);
    let listed = most_telling(errors.map(|error| (&error.code, &error.message)), |_| kind);
    let message = operation
        .http_error_message
        .as_deref()
        .unwrap_or("the operation failed");
    Some(listed.unwrap_or_else(|| Error::new(kind, message)))
}

/// Why a VM could not be created, from the codes and messages of its last attempt.
pub(crate) fn from_launch<'a>(
    errors: impl Iterator<Item = (&'a Option<String>, &'a Option<String>)>,
) -> Option<Error> {
    most_telling(errors, |code| {
        let faults_of_set_up = [
            "NOT_FOUND",
            "INVALID",
            "UNSUPPORTED",
            "CONDITION_NOT_MET",
            "BAD_REQUEST",
        ];
        if faults_of_set_up.iter().any(|part| code.contains(part)) {
            ErrorKind::Configuration
        } else {
            ErrorKind::Other
        }
    })
}

fn most_telling<'a>(
    errors: impl Iterator<Item = (&'a Option<String>, &'a Option<String>)>,
    otherwise: impl Fn(&str) -> ErrorKind,
) -> Option<Error> {
    let convert = |(code, message): (&Option<String>, &Option<String>)| {
        let code = code.as_deref().unwrap_or("UNKNOWN");
        let message = message.as_deref().unwrap_or("no reason was given");
        let kind = kind_of_code(code).unwrap_or_else(|| otherwise(code));
        Error::new(kind, message).with_code(code)
    };
    errors
        .map(convert)
        .max_by_key(|error| error.kind() != ErrorKind::Other)
}

/// Returns the kind of an error code. Replies spell a code in camel case, and operations and instances
/// in capitals.
fn kind_of_code(code: &str) -> Option<ErrorKind> {
    const KINDS: [(&str, ErrorKind); 10] = [
        ("RATELIMITEXCEEDED", ErrorKind::Throttled),
        ("OPERATIONRATEEXCEEDED", ErrorKind::Throttled),
        ("CONCURRENTOPERATIONS", ErrorKind::Throttled),
        ("QUOTA", ErrorKind::Quota),
        ("RESOURCEPOOLEXHAUSTED", ErrorKind::Stockout),
        ("INSUFFICIENTCAPACITY", ErrorKind::Stockout),
        ("IPSPACEEXHAUSTED", ErrorKind::AddressesExhausted),
        ("PERMISSIONSERROR", ErrorKind::PermissionDenied),
        ("SERVICEACCOUNTACCESSDENIED", ErrorKind::PermissionDenied),
        ("RESOURCENOTREADY", ErrorKind::Conflict),
    ];
    let code = code.replace('_', "").to_ascii_uppercase();
    KINDS
        .iter()
        .find(|(part, _)| code.contains(part))
        .map(|(_, kind)| *kind)
}

fn kind_of_status(status: u16) -> ErrorKind {
    match status {
        400 => ErrorKind::Configuration,
        401 => ErrorKind::Unauthenticated,
        403 => ErrorKind::PermissionDenied,
        404 => ErrorKind::NotFound,
        408 => ErrorKind::Timeout,
        409 | 412 => ErrorKind::Conflict,
        429 => ErrorKind::Throttled,
        500.. => ErrorKind::Unavailable,
        _ => ErrorKind::Other,
    }
}
