//! Refusals, in the words and `Status` shape of the real API server.

use std::fmt::Display;

use serde_json::{Value, json};

use super::json::Json;
use super::store::Resource;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) struct Failure {
    pub code: u16,
    reason: &'static str,
    pub message: String,
    pub details: Value,
}

impl Failure {
    pub(crate) fn new(code: u16, reason: &'static str, message: impl Display) -> Self {
        Self {
            code,
            reason,
            message: message.to_string(),
            details: Value::Null,
        }
    }

    pub(crate) fn bad_request(message: impl Display) -> Self {
        Self::new(400, "BadRequest", message)
    }

    pub(crate) fn no_such_path() -> Self {
        Self::new(
            404,
            "NotFound",
            "the server could not find the requested resource",
        )
    }

    pub(crate) fn method_not_allowed() -> Self {
        let message = "the server does not allow this method on the requested resource";
        Self::new(405, "MethodNotAllowed", message)
    }

    pub(crate) fn unsupported_media(message: impl Display) -> Self {
        Self::new(415, "UnsupportedMediaType", message)
    }

    pub(crate) fn too_large(what: impl Display) -> Self {
        Self::new(
            413,
            "RequestEntityTooLarge",
            format!("Request entity too large: {what}"),
        )
    }

    pub(crate) fn expired(asked: u64, oldest: u64) -> Self {
        Self::new(
            410,
            "Expired",
            format!("too old resource version: {asked} ({oldest})"),
        )
    }

    pub(crate) fn not_found(resource: &Resource, name: &str) -> Self {
        Self::new(404, "NotFound", format!("{resource} {name:?} not found")).about(resource, name)
    }

    pub(crate) fn already_exists(resource: &Resource, name: &str) -> Self {
        let message = format!("{resource} {name:?} already exists");
        Self::new(409, "AlreadyExists", message).about(resource, name)
    }

    pub(crate) fn conflict(resource: &Resource, name: &str, why: impl Display) -> Self {
        let message = format!("Operation cannot be fulfilled on {resource} {name:?}: {why}");
        Self::new(409, "Conflict", message).about(resource, name)
    }

    pub(crate) fn forbidden(resource: &Resource, name: &str, why: impl Display) -> Self {
        let message = format!("{resource} {name:?} is forbidden: {why}");
        Self::new(403, "Forbidden", message).about(resource, name)
    }

    pub(crate) fn invalid(resource: &Resource, name: &str, flaw: Flaw) -> Self {
        let Flaw {
            field,
            reason,
            message,
        } = flaw;
        let dot = if resource.group.is_empty() { "" } else { "." };
        let kind = &resource.kind;
        let group = &resource.group;
        let text = format!("{kind}{dot}{group} {name:?} is invalid: {field}: {message}");
        let mut failure = Self::new(422, "Invalid", text).about(resource, name);
        failure.details.set("kind", kind.as_str());
        let cause = json!({"reason": reason, "message": message, "field": field});
        failure.details.push("causes", cause);
        failure
    }

    fn about(mut self, resource: &Resource, name: &str) -> Self {
        self.details = resource.details(name);
        self
    }

    pub(crate) fn to_status(&self) -> Value {
        let mut status = json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": self.code, "reason": self.reason, "message": self.message,
        });
        status.set("details", self.details.clone());
        status
    }
}

/// What is wrong with one field of an object.
#[derive(Debug)]
pub(crate) struct Flaw {
    field: String,
    reason: &'static str,
    message: String,
}

impl Flaw {
    pub(crate) fn required(field: impl Display) -> Self {
        let message = "Required value".into();
        Self {
            field: field.to_string(),
            reason: "FieldValueRequired",
            message,
        }
    }

    pub(crate) fn invalid(field: impl Display, value: impl Into<Value>, why: impl Display) -> Self {
        let message = format!("Invalid value: {}: {why}", value.into());
        Self {
            field: field.to_string(),
            reason: "FieldValueInvalid",
            message,
        }
    }

    pub(crate) fn forbidden(field: impl Display, why: impl Display) -> Self {
        let message = format!("Forbidden: {why}");
        Self {
            field: field.to_string(),
            reason: "FieldValueForbidden",
            message,
        }
    }
}
