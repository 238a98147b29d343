//! One error type for every cloud.

use std::{fmt, time::Duration};

use serde::Serialize;

/// The result of a provider call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of a failure, in terms that are the same on every cloud.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The account's quota is used up.
    Quota,
    /// The cloud has run out of such machines.
    Stockout,
    /// The subnet has no free address.
    AddressesExhausted,
    /// The group, its template or the provider is set up wrongly.
    Configuration,
    /// The credentials lack a permission.
    PermissionDenied,
    /// The credentials are missing, wrong or expired.
    Unauthenticated,
    /// The cloud asked for fewer calls.
    Throttled,
    /// The cloud could not be reached, or answered with a fault of its own.
    Unavailable,
    /// The deadline passed.
    Timeout,
    /// The group changed during the call, or is still changing.
    Conflict,
    /// The group does not exist, or has no such instance.
    NotFound,
    /// The call would take the target outside the group's bounds.
    OutOfBounds,
    /// The call makes no sense, or could harm a machine that it did not name.
    Refused,
    /// The provider lacks the capability.
    Unsupported,
    /// The failure fits no other kind.
    Other,
}

impl ErrorKind {
    /// Returns the kind's stable name, which is suitable as a metric label.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Quota => "quota",
            Self::Stockout => "stockout",
            Self::AddressesExhausted => "addresses-exhausted",
            Self::Configuration => "configuration",
            Self::PermissionDenied => "permission-denied",
            Self::Unauthenticated => "unauthenticated",
            Self::Throttled => "throttled",
            Self::Unavailable => "unavailable",
            Self::Timeout => "timeout",
            Self::Conflict => "conflict",
            Self::NotFound => "not-found",
            Self::OutOfBounds => "out-of-bounds",
            Self::Refused => "refused",
            Self::Unsupported => "unsupported",
            Self::Other => "other",
        }
    }

    /// Returns whether the same call may well succeed in a moment.
    pub fn is_transient(self) -> bool {
        matches!(
            self,
            Self::Throttled | Self::Unavailable | Self::Timeout | Self::Conflict
        )
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Whether a write that returned an error took effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Applied {
    /// Nothing changed.
    No,
    /// The change was made, and something after it failed.
    Yes,
    /// The reply was lost. Read the group before asking again.
    Unknown,
}

/// A failed call or launch. It holds text only, never a request, so it is safe to log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    code: Option<String>,
    retry_after: Option<Duration>,
    applied: Applied,
}

impl Error {
    /// Creates an error for a call that changed nothing.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            code: None,
            retry_after: None,
            applied: Applied::No,
        }
    }

    /// Creates the error for a capability that a provider lacks.
    pub fn unsupported(capability: &str) -> Self {
        Self::new(
            ErrorKind::Unsupported,
            format!("this provider has no {capability}"),
        )
    }

    /// Sets the cloud's own error code.
    #[must_use]
    pub fn with_code(mut self, code: impl Into<String>) -> Self {
        self.code = Some(code.into());
        self
    }

    /// Sets how long to wait before the next attempt.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }

    /// Sets whether the write took effect.
    #[must_use]
    pub fn with_applied(mut self, applied: Applied) -> Self {
        self.applied = applied;
        self
    }

    /// Returns the kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Returns the explanation, without the kind and code.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Returns the cloud's own code, such as `VcpuLimitExceeded`.
    pub fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }

    /// Returns how long to wait before the next attempt, where that is known.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Returns whether the write took effect.
    pub fn applied(&self) -> Applied {
        self.applied
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        if let Some(code) = &self.code {
            write!(f, " ({code})")?;
        }
        write!(f, ": {}", self.message)?;
        match self.applied {
            Applied::No => Ok(()),
            Applied::Yes => f.write_str("; the change was applied"),
            Applied::Unknown => f.write_str("; the change may have been applied"),
        }
    }
}

impl std::error::Error for Error {}
