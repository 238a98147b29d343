//! Liveness.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

use crate::settings::Liveness;

/// A handle that tells whether an [`Autoscaler`](crate::Autoscaler) is working. Clones share their state.
#[derive(Clone, Debug)]
pub struct Health {
    max_inactivity: Duration,
    max_failing_time: Duration,
    /// `None` while another replica leads.
    activity: Arc<Mutex<Option<Activity>>>,
}

#[derive(Debug)]
struct Activity {
    attempt: Instant,
    success: Instant,
}

impl Health {
    pub(crate) fn new(liveness: &Liveness) -> Self {
        Self {
            max_inactivity: liveness.max_inactivity,
            max_failing_time: liveness.max_failing_time,
            activity: Arc::default(),
        }
    }

    /// Returns false once the leader has run no loop for `--max-inactivity`, or no successful loop for
    /// `--max-failing-time`. A replica that waits for another's lease is healthy. A replica that cannot reach
    /// the lease for that long is not.
    pub fn is_healthy(&self) -> bool {
        self.activity().as_ref().is_none_or(|last| {
            last.attempt.elapsed() <= self.max_inactivity
                && last.success.elapsed() <= self.max_failing_time
        })
    }

    pub(crate) fn stand_by(&self) {
        *self.activity() = None;
    }

    pub(crate) fn record(&self, succeeded: bool) {
        let now = Instant::now();
        let mut activity = self.activity();
        let success = match activity.as_ref() {
            Some(last) if !succeeded => last.success,
            _ => now,
        };
        *activity = Some(Activity {
            attempt: now,
            success,
        });
    }

    fn activity(&self) -> MutexGuard<'_, Option<Activity>> {
        self.activity.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
