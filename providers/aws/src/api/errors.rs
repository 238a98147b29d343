//! AWS's errors and launch failures as the contract's kinds.

use std::time::Duration;

use aws_smithy_runtime_api::client::{orchestrator::HttpResponse, result::SdkError};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use nodelab_provider_api::{Error, ErrorKind, ErrorKind::*};

/// The phrases that give the kind of an error. Auto Scaling says `ValidationError` for all of them.
const VALIDATION_PHRASES: [(&str, ErrorKind); 8] = [
    ("name not found", NotFound),
    ("instance id not found", NotFound),
    ("above max value", OutOfBounds),
    ("below min value", OutOfBounds),
    ("min size constraint", OutOfBounds),
    ("must be between the specified min size", OutOfBounds),
    ("is not in inservice", Conflict),
    ("is not part of auto scaling group", Conflict),
];

/// For launch failures that come without a code: a phrase, and the code that it stands for.
const LAUNCH_PHRASES: [(&str, &str); 28] = [
    (
        "does not have sufficient compatible",
        "ReservationCapacityExceeded",
    ),
    ("instance(s) are already running", "InstanceLimitExceeded"),
    ("do not have sufficient", "InsufficientInstanceCapacity"),
    ("no spot capacity available", "InsufficientInstanceCapacity"),
    ("insufficient capacity", "InsufficientInstanceCapacity"),
    ("unable to fulfill capacity", "UnfulfillableCapacity"),
    (
        "lower than the minimum required spot request",
        "SpotMaxPriceTooLow",
    ),
    ("vcpu limit", "VcpuLimitExceeded"),
    (
        "max spot instance count exceeded",
        "MaxSpotInstanceCountExceeded",
    ),
    ("your current instance limit", "InstanceLimitExceeded"),
    ("your quota allows for", "InstanceLimitExceeded"),
    ("volumelimitexceeded", "VolumeLimitExceeded"),
    (
        "not enough free addresses",
        "InsufficientFreeAddressesInSubnet",
    ),
    ("not authorized", "UnauthorizedOperation"),
    ("the image id", "InvalidAMIID.NotFound"),
    ("does not exist", "InvalidParameterValue"),
    ("invalid", "InvalidParameterValue"),
    ("not supported", "Unsupported"),
    ("no longer supported", "Unsupported"),
    ("unsupported", "Unsupported"),
    ("may not be used", "InvalidParameterCombination"),
    ("cannot be used", "InvalidParameterCombination"),
    ("does not match", "InvalidParameterCombination"),
    ("cannot be run", "InvalidAMIID.Unavailable"),
    ("is not active", "InvalidCapacityReservationState"),
    ("is not valid", "InvalidParameterValue"),
    ("client error on launch", "Client.InternalError"),
    ("internal error", "InternalError"),
];

fn kind_of_code(code: &str) -> Option<ErrorKind> {
    Some(match code {
        "Throttling"
        | "ThrottlingException"
        | "RequestLimitExceeded"
        | "RequestThrottled"
        | "TooManyRequestsException" => Throttled,
        "AccessDenied"
        | "AccessDeniedException"
        | "UnauthorizedOperation"
        | "OptInRequired"
        | "Blocked"
        | "PendingVerification"
        | "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => PermissionDenied,
        "AuthFailure"
        | "ExpiredToken"
        | "ExpiredTokenException"
        | "RequestExpired"
        | "InvalidClientTokenId"
        | "IncompleteSignature"
        | "SignatureDoesNotMatch"
        | "InvalidSignatureException"
        | "MissingAuthenticationToken"
        | "UnrecognizedClientException" => Unauthenticated,
        "ScalingActivityInProgress"
        | "ResourceContention"
        | "InvalidNextToken"
        | "InvalidPaginationToken" => Conflict,
        "InternalError" | "InternalFailure" | "ServiceUnavailable" | "Unavailable" => Unavailable,
        "InsufficientFreeAddressesInSubnet" | "InsufficientCidrBlocks" => AddressesExhausted,
        "UnfulfillableCapacity" | "ReservationCapacityExceeded" | "SpotMaxPriceTooLow" => Stockout,
        "IdempotentParameterMismatch" => Refused,
        "InvalidInstanceID.NotFound" => NotFound,
        "Unsupported" | "Client.InternalError" | "ResourceNotFoundException" => Configuration,
        _ if code.starts_with("Insufficient") && code.ends_with("Capacity") => Stockout,
        _ if code.ends_with("LimitExceeded") || code.ends_with("CountExceeded") => Quota,
        _ if code.starts_with("Invalid") => Configuration,
        _ => return None,
    })
}

fn find_phrase<T: Copy>(phrases: &[(&str, T)], message: &str) -> Option<T> {
    let message = message.to_ascii_lowercase();
    phrases
        .iter()
        .find(|(phrase, _)| message.contains(phrase))
        .map(|(_, meaning)| *meaning)
}

/// A reply that is not a success. Without a code it came from a proxy, not from AWS.
pub(super) struct Refusal<'a> {
    pub(super) status: u16,
    pub(super) code: Option<&'a str>,
    pub(super) message: Option<&'a str>,
    pub(super) retry_after: Option<&'a str>,
}

impl<'a> Refusal<'a> {
    pub(super) fn of<B>(
        response: &'a http::Response<B>,
        code: Option<&'a str>,
        message: Option<&'a str>,
    ) -> Self {
        let retry_after = response.headers().get("retry-after");
        Self {
            status: response.status().as_u16(),
            code,
            message,
            retry_after: retry_after.and_then(|value| value.to_str().ok()),
        }
    }

    pub(super) fn into_error(self, operation: &str) -> Error {
        let message = self.message.unwrap_or("no reason was given");
        let by_code = self.code.and_then(|code| match code {
            "ValidationError" => find_phrase(&VALIDATION_PHRASES, message),
            code => kind_of_code(code),
        });
        let kind = by_code.unwrap_or(match self.status {
            401 => Unauthenticated,
            403 | 407 => PermissionDenied,
            408 => Timeout,
            429 => Throttled,
            300..500 => Other,
            _ => Unavailable,
        });
        let mut error = match self.code {
            None => Error::new(
                kind,
                format!(
                    "{operation} got a reply that is not from AWS (HTTP {})",
                    self.status
                ),
            ),
            // AWS quotes the signed request in these, session token and all.
            Some(code) if kind == Unauthenticated => Error::new(
                kind,
                format!("{operation}: the credentials were not accepted"),
            )
            .with_code(code),
            Some(code) => Error::new(kind, format!("{operation}: {message}")).with_code(code),
        };
        if let Some(seconds) = self.retry_after.and_then(|text| text.trim().parse().ok()) {
            error = error.with_retry_after(Duration::from_secs(seconds));
        }
        error
    }
}

/// The error in a reply of a JSON API, which names it in a header or in the body.
pub(super) fn json_refusal(operation: &str, response: &http::Response<bytes::Bytes>) -> Error {
    let reply: serde_json::Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let header = response.headers().get("x-amzn-errortype");
    let name = (header.and_then(|name| name.to_str().ok()))
        .or(reply["code"].as_str())
        .or(reply["__type"].as_str());
    // It may be written `namespace#Code:URL`.
    let code = name.and_then(|name| name.split(':').next()?.rsplit('#').next());
    let message = reply["message"].as_str().or(reply["Message"].as_str());
    Refusal::of(response, code, message).into_error(operation)
}

pub(super) fn from_sdk<E>(operation: &str, error: &SdkError<E, HttpResponse>) -> Error
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    match (error, error.raw_response()) {
        (_, Some(response)) => {
            let status = response.status().as_u16();
            let retry_after = response.headers().get("retry-after");
            Refusal {
                status,
                code: error.code(),
                message: error.message(),
                retry_after,
            }
            .into_error(operation)
        }
        (SdkError::ConstructionFailure(_), _) => Error::new(
            Configuration,
            format!("{operation} could not be sent: {}", root_cause(error)),
        ),
        _ => unanswered(operation, error),
    }
}

pub(super) fn unanswered(operation: &str, error: &dyn std::error::Error) -> Error {
    Error::new(
        Unavailable,
        format!("{operation} got no reply: {}", root_cause(error)),
    )
}

pub(super) fn incomplete(operation: &str, field: &str) -> Error {
    Error::new(
        Unavailable,
        format!("the reply to {operation} has no usable {field}"),
    )
}

pub(super) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// Reads the status message of a failed launch, with or without the prefix
/// `Could not launch Spot Instances. CODE - `.
pub(super) fn launch_failure(message: &str) -> Error {
    let given = (message.strip_prefix("Could not launch "))
        .and_then(|rest| rest.split_once(" Instances. ")?.1.split_once(" - "))
        .map(|(code, _)| code)
        .filter(|code| !code.contains(' '));
    let implied = find_phrase(&LAUNCH_PHRASES, message);
    let kind = given
        .and_then(kind_of_code)
        .or(implied.and_then(kind_of_code));
    let error = Error::new(kind.unwrap_or(Other), message);
    match given.or(implied) {
        Some(code) => error.with_code(code),
        None => error,
    }
}

/// Reads one entry of the errors that `CreateFleet` gives beside its instances.
pub(super) fn fleet_failure(code: Option<&str>, message: Option<&str>) -> Error {
    let error = launch_failure(message.unwrap_or("no reason was given"));
    match code {
        Some(code) => {
            Error::new(kind_of_code(code).unwrap_or(error.kind()), error.message()).with_code(code)
        }
        None => error,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn both_forms_of_a_launch_failure_have_one_kind() {
        #[rustfmt::skip]
        let cases = [
            ("InsufficientInstanceCapacity", "We currently do not have sufficient p3.2xlarge capacity in the Availability Zone you requested (us-east-1a).", Stockout),
            ("UnfulfillableCapacity", "Unable to fulfill capacity due to your request configuration.", Stockout),
            ("VcpuLimitExceeded", "You have requested more vCPU capacity than your current vCPU limit of 32 allows", Quota),
            ("MaxSpotInstanceCountExceeded", "Max spot instance count exceeded.", Quota),
            ("InsufficientFreeAddressesInSubnet", "There are not enough free addresses in subnet 'subnet-1'", AddressesExhausted),
            ("InvalidFleetConfiguration", "Your requested instance type (m7i.large) is not supported in your requested Availability Zone (us-east-1e).", Configuration),
            ("InvalidKeyPair.NotFound", "The key pair ops does not exist.", Configuration),
            ("UnauthorizedOperation", "You are not authorized to perform this operation.", PermissionDenied),
            ("BrandNew", "Something happened.", Other),
        ];
        for (code, text, kind) in cases {
            let bare = launch_failure(&format!("{text} Launching EC2 instance failed."));
            let prefixed = launch_failure(&format!(
                "Could not launch Spot Instances. {code} - {text} Launching EC2 instance failed."
            ));
            assert_eq!(
                (bare.kind(), prefixed.kind(), prefixed.code()),
                (kind, kind, Some(code)),
                "{text}"
            );
        }
    }

    #[test]
    fn a_json_api_names_its_error_in_any_of_three_places() {
        let url = "ThrottlingException:http://internal.example/validate/";
        for (header, body) in [
            (Some(url), r#"{"message": "slow"}"#),
            (
                None,
                r#"{"code": "ThrottlingException", "message": "slow"}"#,
            ),
            (
                None,
                r#"{"__type": "aws.eks#ThrottlingException", "Message": "slow"}"#,
            ),
        ] {
            let mut response = http::Response::builder().status(400);
            if let Some(name) = header {
                response = response.header("x-amzn-errortype", name);
            }
            let error = json_refusal("Get", &response.body(body.into()).unwrap());
            assert_eq!((error.kind(), error.message()), (Throttled, "Get: slow"));
        }
    }

    proptest! {
        #[test]
        fn a_known_code_outranks_any_text(text in ".*") {
            let message = format!("Could not launch On-Demand Instances. VcpuLimitExceeded - {text}");
            let error = launch_failure(&message);
            prop_assert_eq!((error.kind(), error.message()), (Quota, message.as_str()));
        }
    }
}
