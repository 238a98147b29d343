//! The periods in which a fault on an API kept the core from seeing the current state.

use std::time::Duration;

/// Periods of time, sorted and not overlapping.
#[derive(Clone, Default)]
pub(crate) struct Periods(Vec<(Duration, Duration)>);

impl Periods {
    pub(super) fn add(&mut self, mut from: Duration, mut until: Duration) {
        let first = self.0.partition_point(|(_, end)| *end < from);
        let beyond = self.0.partition_point(|(start, _)| *start <= until);
        for (start, end) in self.0.drain(first..beyond) {
            from = from.min(start);
            until = until.max(end);
        }
        self.0.insert(first, (from, until));
    }

    /// Returns the periods that are in either list.
    pub(crate) fn union(&self, other: &Self) -> Self {
        let mut both = self.clone();
        for (from, until) in other.0.iter() {
            both.add(*from, *until);
        }
        both
    }

    /// Goes back from `at` until `clear` time has passed outside the periods.
    pub(crate) fn go_back(&self, mut at: Duration, mut clear: Duration) -> Duration {
        for (from, until) in self.0.iter().rev() {
            let Some(left) = clear.checked_sub(at.saturating_sub(*until)) else {
                break;
            };
            at = at.min(*from);
            clear = left;
        }
        at.saturating_sub(clear)
    }

    /// Returns the start of the first period that lasted until `since` or longer.
    pub(crate) fn first_reaching(&self, since: Duration) -> Option<Duration> {
        let reaching = self.0.iter().find(|(_, until)| *until >= since);
        reaching.map(|(from, _)| *from)
    }
}
