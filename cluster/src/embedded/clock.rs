//! Timestamps that follow tokio's clock, paused or not.

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

#[derive(Clone, Copy)]
pub(crate) struct Clock {
    epoch: Timestamp,
    start: Instant,
}

impl Clock {
    pub(crate) fn starting_at(epoch: Timestamp) -> Self {
        Self {
            epoch,
            start: Instant::now(),
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.epoch
            .checked_add(self.start.elapsed())
            .unwrap_or(Timestamp::MAX)
    }

    /// The time as Kubernetes writes it, in whole seconds.
    pub(crate) fn stamp(&self) -> String {
        self.stamp_in(0)
    }

    pub(crate) fn stamp_in(&self, seconds: i64) -> String {
        let time = self.now().checked_add(SignedDuration::from_secs(seconds));
        format!("{:.0}", time.unwrap_or(Timestamp::MAX))
    }
}
