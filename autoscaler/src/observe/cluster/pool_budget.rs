//! One of a NodePool's limits on how many nodes are disrupted at once.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use nodelab_objects::Schedule;
use serde::Deserialize;
use serde_json::Value;

use super::pool::text;
use crate::settings;

#[derive(Default, Deserialize)]
pub(super) struct WrittenBudget {
    nodes: Option<Value>,
    reasons: Option<Vec<String>>,
    schedule: Option<String>,
    duration: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Budget {
    amount: usize,
    is_percentage: bool,
    /// Empty for all.
    reasons: Vec<String>,
    /// When it begins to apply, and for how long. `None` for always.
    window: Option<(Schedule, Duration)>,
}

impl Budget {
    /// The error begins with the name of the field.
    pub(super) fn read(written: WrittenBudget) -> Result<Self, String> {
        let nodes = written.nodes.as_ref().map_or("10%".into(), text);
        let percentage = nodes.strip_suffix('%');
        let window = match (&written.schedule, &written.duration) {
            (None, None) => None,
            (Some(schedule), Some(duration)) => Some((
                Schedule::parse(schedule, None).map_err(|why| format!("schedule: {why}"))?,
                settings::duration(duration).map_err(|why| format!("duration: {why}"))?,
            )),
            _ => return Err("schedule: it and duration go together".into()),
        };
        Ok(Self {
            amount: (percentage.unwrap_or(&nodes).parse())
                .map_err(|_| format!("nodes: {nodes:?} is neither a number nor a percentage"))?,
            is_percentage: percentage.is_some(),
            reasons: written.reasons.unwrap_or_default(),
            window,
        })
    }

    pub(super) fn applies(&self, reason: &str, date: Timestamp) -> bool {
        (self.reasons.is_empty() || self.reasons.iter().any(|given| given == reason))
            && (self.window.is_none()
                || self
                    .first_open_window(date)
                    .is_some_and(|(start, _)| start <= date))
    }

    pub(super) fn allowance(&self, total: usize) -> usize {
        match self.is_percentage {
            true => total.saturating_mul(self.amount).div_ceil(100),
            false => self.amount,
        }
    }

    pub(super) fn next_change(&self, date: Timestamp) -> Option<Timestamp> {
        let (start, end) = self.first_open_window(date)?;
        Some(if start <= date { end } else { start })
    }

    /// The start and end of the first window that has not ended by this date.
    fn first_open_window(&self, date: Timestamp) -> Option<(Timestamp, Timestamp)> {
        let (schedule, length) = self.window.as_ref()?;
        let start = schedule.next_after(date.checked_sub(*length).ok()?)?;
        Some((start, start.checked_add(*length).ok()?))
    }
}
