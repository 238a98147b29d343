//! Disruptions that gained nothing, and must not be repeated for ever.

use std::{collections::HashMap, time::Duration};

use nodelab_scheduling::PodClass;
use tokio::time::Instant;

use crate::{observe::cluster::PodRecord, settings::Settings};

/// Each wait is this many times the one before.
const STEEPNESS: u32 = 8;
/// The longest wait, as a multiple of the initial backoff.
const LONGEST: u32 = 256;

/// A wait that grows steeply, since each attempt disturbs pods or pays for a machine.
#[derive(Debug, Default)]
pub(crate) struct Restraint {
    strikes: u32,
    until: Option<Instant>,
}

impl Restraint {
    /// Notes an attempt in vain. The first may be chance, and brings a wait of only `first`.
    pub(crate) fn strike(&mut self, first: Duration, settings: &Settings, now: Instant) {
        if self.is_forgotten(settings, now) {
            self.strikes = 0;
        }
        let wait = match self.strikes {
            0 => first,
            strikes => (settings.backoff.initial)
                .saturating_mul(STEEPNESS.saturating_pow(strikes).min(LONGEST)),
        };
        self.strikes = self.strikes.saturating_add(1);
        self.until = now.checked_add(wait);
    }

    pub(crate) fn holds(&self, now: Instant) -> bool {
        self.until > Some(now)
    }

    fn is_forgotten(&self, settings: &Settings, now: Instant) -> bool {
        (self.until).is_none_or(|until| now - until > settings.backoff.reset_after)
    }
}

/// The kinds of pod that were drained. The scheduler need not place them as the simulation did,
/// and then a node is launched for each that is ended.
#[derive(Debug, Default)]
pub(crate) struct Moves(HashMap<PodClass, Move>);

#[derive(Debug)]
struct Move {
    /// When the latest drain began. `None` once it has been held against the pods.
    began: Option<Instant>,
    ended: Option<Instant>,
    restraint: Restraint,
}

impl Moves {
    pub(crate) fn begin(&mut self, pod: &PodRecord, now: Instant) {
        let known = self.0.entry(pod.shape.class().clone()).or_insert(Move {
            began: None,
            ended: None,
            restraint: Restraint::default(),
        });
        known.began = Some(now);
        known.ended = None;
    }

    pub(crate) fn end(&mut self, pod: &PodRecord, now: Instant) {
        if let Some(known) = self.0.get_mut(pod.shape.class()) {
            known.ended = Some(now);
        }
    }

    /// Notes that a node is launched for `pod`, which counts if a drain brought the pod about.
    pub(crate) fn note_growth(&mut self, pod: &PodRecord, settings: &Settings, now: Instant) {
        let Some(known) = self.0.get_mut(pod.shape.class()) else {
            return;
        };
        let is_later = (known.ended).is_some_and(|end| pod.since - end > settings.scan_interval);
        let is_successor = |began: &mut Instant| *began <= pod.since && !is_later;
        if known.began.take_if(is_successor).is_some() {
            known.restraint.strike(Duration::ZERO, settings, now);
        }
    }

    pub(crate) fn holds(&self, pod: &PodRecord, now: Instant) -> bool {
        (self.0.get(pod.shape.class())).is_some_and(|known| known.restraint.holds(now))
    }

    pub(crate) fn holds_any(&self, now: Instant) -> bool {
        self.0.values().any(|known| known.restraint.holds(now))
    }

    pub(crate) fn forget_old(&mut self, settings: &Settings, now: Instant) {
        self.0.retain(|_, known| {
            (known.ended).is_none_or(|end| now - end < settings.backoff.reset_after)
                || !known.restraint.is_forgotten(settings, now)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restraint_grows_steeply_and_is_forgotten_in_time() {
        let settings = Settings::default();
        let start = Instant::now();
        let at = |minutes: u64| start + Duration::from_mins(minutes);
        let mut restraint = Restraint::default();
        for (fails, ends) in [(0, 1), (10, 50), (60, 380), (400, 1680), (2000, 2001)] {
            restraint.strike(Duration::from_mins(1), &settings, at(fails));
            assert!(restraint.holds(at(ends - 1)), "failure at {fails}");
            assert!(!restraint.holds(at(ends)), "failure at {fails}");
        }
    }
}
