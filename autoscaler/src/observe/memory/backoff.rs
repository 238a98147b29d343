//! Leaving a failing group alone.

use std::time::Duration;

use nodelab_provider_api::Error;
use tokio::time::Instant;

use super::is_within;
use crate::settings::{self, Settings};

/// Why a group did not grow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    /// Few enough in kind to label a metric.
    pub(crate) kind: &'static str,
    pub(crate) code: String,
    pub(crate) message: String,
}

impl Failure {
    pub(crate) const TIMEOUT: &str = "timeout";

    pub(crate) fn timeout(message: String) -> Self {
        Self {
            kind: Self::TIMEOUT,
            code: Self::TIMEOUT.to_owned(),
            message,
        }
    }
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        let kind = error.kind().as_str();
        Self {
            kind,
            code: error.code().unwrap_or(kind).to_owned(),
            message: error.to_string(),
        }
    }
}

/// The long wait after a group failed to deliver.
#[derive(Debug, Default)]
pub(crate) struct Backoff {
    began: Option<Instant>,
    length: Duration,
    cause: Option<Failure>,
    pub(crate) failed_at: Option<Instant>,
    /// How many backoffs have begun since the group last delivered a node.
    pub(crate) streak: u32,
}

impl Backoff {
    /// More failures of the same attempt neither lengthen nor restart the wait.
    pub(crate) fn fail(&mut self, cause: Failure, settings: &settings::Backoff, now: Instant) {
        if self.cause(now).is_none() {
            self.length = if is_within(self.failed_at, settings.reset_after, now) {
                self.length
                    .saturating_mul(2)
                    .min(settings.max)
                    .max(self.length)
            } else {
                settings.initial
            };
            self.began = Some(now);
            self.streak += 1;
        }
        self.cause = Some(cause);
        self.failed_at = Some(now);
    }

    /// Why the group is backed off, if it is.
    pub(crate) fn cause(&self, now: Instant) -> Option<&Failure> {
        if is_within(self.began, self.length, now) {
            self.cause.as_ref()
        } else {
            None
        }
    }
}

/// The short wait after a call that may well succeed next time.
#[derive(Debug, Default)]
pub(crate) struct Pause {
    began: Option<Instant>,
    length: Duration,
    cause: Option<Failure>,
    pub(crate) strikes: u32,
}

impl Pause {
    pub(crate) fn strike(
        &mut self,
        error: &Error,
        at_least: Duration,
        settings: &Settings,
        now: Instant,
    ) {
        let doubled = settings
            .scan_interval
            .saturating_mul(1 << self.strikes.min(16));
        let own = doubled
            .min(settings.backoff.initial)
            .saturating_add(at_least);
        *self = Self {
            began: Some(now),
            length: own.max(error.retry_after().unwrap_or_default()),
            cause: Some(error.into()),
            strikes: self.strikes + 1,
        };
    }

    pub(crate) fn cause(&self, now: Instant) -> Option<&Failure> {
        if is_within(self.began, self.length, now) {
            self.cause.as_ref()
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backoff_doubles_to_its_limit_and_is_forgotten_in_time() {
        let settings = Settings::default();
        let start = Instant::now();
        let at = |minutes: u64| start + Duration::from_secs(60 * minutes);
        let mut backoff = Backoff::default();
        for (fails, ends) in [
            (0, 5),
            (2, 5),
            (6, 16),
            (20, 40),
            (50, 80),
            (90, 120),
            (300, 305),
        ] {
            backoff.fail(
                Failure::timeout(String::new()),
                &settings.backoff,
                at(fails),
            );
            assert!(backoff.cause(at(ends - 1)).is_some(), "failure at {fails}");
            assert!(backoff.cause(at(ends)).is_none(), "failure at {fails}");
        }
    }
}
