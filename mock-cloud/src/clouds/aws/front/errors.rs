//! Each service's envelopes, and its way of saying each refusal.

use axum::{
    Json,
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{Form, Outcome, Xml};
use crate::{
    CallClass,
    clouds::aws::ACCOUNT,
    world::{Call, Refusal},
};

const REQUEST_ID: &str = "6e0d31ab-0000-4000-8000-000000000000";
const GATEWAY_TIMEOUT: &str = "<html><body><h1>504 Gateway Time-out</h1></body></html>";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Service {
    AutoScaling,
    Ec2,
    Eks,
    Iam,
    Pricing,
    Sqs,
    Ssm,
    Sts,
}

/// Shortens text that came from a client, since the ledger keeps it.
pub(super) fn brief(word: &str) -> &str {
    &word[..word.floor_char_boundary(255)]
}

pub(super) fn unserved(action: &str) -> Refusal {
    match brief(action) {
        "" => Refusal::native(
            400,
            "MissingAction",
            "The request must contain the parameter Action",
        ),
        action => Refusal::native(
            400,
            "InvalidAction",
            format!("The action {action} is not served by the nodelab mock"),
        ),
    }
}

impl Service {
    /// The query API that a request is for.
    pub(super) fn of(form: &Form) -> Self {
        match form.value("Version") {
            Some("2016-11-15") => Self::Ec2,
            Some("2011-06-15") => Self::Sts,
            Some("2010-05-08") => Self::Iam,
            _ => Self::AutoScaling,
        }
    }

    /// The JSON API that a request is for, and the action.
    pub(super) fn targeted(headers: &HeaderMap) -> Option<(Self, &str)> {
        let target = headers.get("x-amz-target")?.to_str().ok()?;
        match target.split_once('.')? {
            ("AWSPriceListService", action) => Some((Self::Pricing, action)),
            ("AmazonSQS", action) => Some((Self::Sqs, action)),
            ("AmazonSSM", action) => Some((Self::Ssm, action)),
            _ => None,
        }
    }

    pub(super) fn call(self, class: CallClass, action: &str) -> Call {
        Call::new(class, format!("{}:{}", self.prefix(), brief(action)))
    }

    /// Reads the body of a JSON request.
    pub(super) fn parse<T: DeserializeOwned>(self, body: &[u8]) -> Outcome<T> {
        serde_json::from_slice(body).map_err(|error| self.invalid(brief(&error.to_string())))
    }

    /// Returns the prefix of the service's actions in a policy.
    fn prefix(self) -> &'static str {
        match self {
            Self::AutoScaling => "autoscaling",
            Self::Ec2 => "ec2",
            Self::Eks => "eks",
            Self::Iam => "iam",
            Self::Pricing => "pricing",
            Self::Sqs => "sqs",
            Self::Ssm => "ssm",
            Self::Sts => "sts",
        }
    }

    /// Returns the service's error for an invalid parameter.
    pub(super) fn invalid(self, message: impl Into<String>) -> Refusal {
        let code = match self {
            Self::AutoScaling | Self::Iam | Self::Sts => "ValidationError",
            Self::Ssm => "ValidationException",
            Self::Ec2 | Self::Sqs => "InvalidParameterValue",
            Self::Eks | Self::Pricing => "InvalidParameterException",
        };
        Refusal::native(400, code, message)
    }

    fn namespace(self) -> &'static str {
        match self {
            Self::Ec2 => "http://ec2.amazonaws.com/doc/2016-11-15/",
            Self::Iam => "https://iam.amazonaws.com/doc/2010-05-08/",
            Self::Sts => "https://sts.amazonaws.com/doc/2011-06-15/",
            _ => "http://autoscaling.amazonaws.com/doc/2011-01-01/",
        }
    }

    /// Wraps the result of a query action.
    pub(super) fn reply(self, action: &str, outcome: Outcome<Xml>) -> Response {
        let mut body = match outcome {
            Ok(xml) => xml.finish(),
            Err(refusal) => return self.refuse(action, refusal),
        };
        let (before, after) = match self {
            Self::Ec2 => (
                format!("<requestId>{REQUEST_ID}</requestId>"),
                String::new(),
            ),
            _ => (
                format!("<{action}Result>"),
                format!(
                    "</{action}Result>\
                     <ResponseMetadata><RequestId>{REQUEST_ID}</RequestId></ResponseMetadata>"
                ),
            ),
        };
        // In place, since a result can have many megabytes.
        let namespace = self.namespace();
        body.insert_str(
            0,
            &format!("<{action}Response xmlns=\"{namespace}\">{before}"),
        );
        body.push_str(&format!("{after}</{action}Response>"));
        xml_response(StatusCode::OK, body)
    }

    pub(super) fn refuse(self, action: &str, refusal: Refusal) -> Response {
        let Some((status, code, message)) = self.words(action, refusal) else {
            return (
                StatusCode::GATEWAY_TIMEOUT,
                [(CONTENT_TYPE, "text/html")],
                GATEWAY_TIMEOUT,
            )
                .into_response();
        };
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST);
        let mut error = Xml::new(self);
        error.text("Code", code).text("Message", &message);
        let error = error.finish();
        let blame = if status.is_server_error() {
            "Receiver"
        } else {
            "Sender"
        };
        let body = match self {
            Self::Eks => {
                return (
                    status,
                    [("x-amzn-errortype", code)],
                    Json(json!({ "message": message })),
                )
                    .into_response();
            }
            Self::Pricing | Self::Sqs | Self::Ssm => {
                return self.json(status, &json!({"__type": code, "Message": message}));
            }
            Self::Ec2 => format!(
                "<Response><Errors><Error>{error}</Error></Errors><RequestID>{REQUEST_ID}</RequestID></Response>"
            ),
            _ => format!(
                "<ErrorResponse xmlns=\"{}\"><Error><Type>{blame}</Type>{error}</Error>\
                 <RequestId>{REQUEST_ID}</RequestId></ErrorResponse>",
                self.namespace()
            ),
        };
        xml_response(status, body)
    }

    pub(super) fn json(self, status: StatusCode, body: &serde_json::Value) -> Response {
        let content_type = match self {
            Self::Sqs => "application/x-amz-json-1.0",
            _ => "application/x-amz-json-1.1",
        };
        let headers = [
            ("content-type", content_type),
            ("x-amzn-requestid", REQUEST_ID),
        ];
        (status, headers, body.to_string()).into_response()
    }

    /// The status, code and message; `None` where a gateway answers in the service's place.
    fn words(self, action: &str, refusal: Refusal) -> Option<(u16, &'static str, String)> {
        let choose = |[query, ec2, eks]: [(u16, &'static str, &str); 3]| {
            let (status, code, message) = match self {
                Self::AutoScaling | Self::Iam | Self::Sts => query,
                Self::Ec2 => ec2,
                Self::Eks => eks,
                Self::Pricing if eks.0 == 500 => (500, "InternalErrorException", eks.2),
                Self::Sqs if eks.0 == 500 => query,
                Self::Ssm if eks.0 == 500 => (500, "InternalServerError", eks.2),
                Self::Pricing | Self::Sqs | Self::Ssm => (400, eks.1, eks.2),
            };
            Some((status, code, message.to_owned()))
        };
        match refusal {
            Refusal::LostReply => None,
            Refusal::Native {
                status,
                code,
                message,
            } => Some((status, code, message)),
            Refusal::Throttled { .. } => choose([
                (400, "Throttling", "Rate exceeded"),
                (503, "RequestLimitExceeded", "Request limit exceeded."),
                (429, "ThrottlingException", "Too Many Requests"),
            ]),
            // AWS's policies never refuse growth up front.
            Refusal::ServerError | Refusal::CannotGrow(_) => choose([
                (500, "InternalFailure", "An internal error has occurred."),
                (500, "InternalError", "An internal error has occurred."),
                (500, "ServerException", "An internal error has occurred."),
            ]),
            Refusal::AccessDenied => {
                let action = format!("{}:{}", self.prefix(), brief(action));
                let denied = format!(
                    "User: arn:aws:iam::{ACCOUNT}:user/nodelab is not authorized to perform: {action} \
                     because no identity-based policy allows the {action} action"
                );
                choose([
                    (403, "AccessDenied", &denied),
                    (
                        403,
                        "UnauthorizedOperation",
                        &format!("You are not authorized to perform this operation. {denied}"),
                    ),
                    (403, "AccessDeniedException", &denied),
                ])
            }
            Refusal::ExpiredCredentials => {
                let expired = "The security token included in the request is expired";
                choose([
                    (403, "ExpiredToken", expired),
                    (400, "RequestExpired", "Request has expired."),
                    (403, "ExpiredTokenException", expired),
                ])
            }
        }
    }
}

fn xml_response(status: StatusCode, body: String) -> Response {
    (
        status,
        [
            ("content-type", "text/xml"),
            ("x-amzn-requestid", REQUEST_ID),
        ],
        body,
    )
        .into_response()
}
