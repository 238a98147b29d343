//! Timestamps that follow tokio's clock, paused or not.

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

/// Ten years, which any platform can add to an instant.
const FAR_OFF: std::time::Duration = std::time::Duration::from_secs(3650 * 86_400);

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

    /// When the clock shows this time.
    pub(crate) fn instant_of(&self, time: Timestamp) -> Instant {
        let since_start = time
            .duration_since(self.epoch)
            .try_into()
            .unwrap_or_default();
        self.start + std::cmp::min(since_start, FAR_OFF)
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
