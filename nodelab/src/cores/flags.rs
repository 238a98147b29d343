//! The flags that a user gives a core, and how much faster than production it runs.

use std::time::Duration;

use nodelab_conformance::Clock;
use nodelab_input::{Problem, parse_go_duration};

/// At this scale production's scan interval is a millisecond.
const FASTEST: f64 = 10_000.0;

#[derive(Clone, Debug, Default)]
pub(super) struct UserFlags {
    words: Vec<String>,
    pub(super) time_scale: Option<f64>,
}

/// The name of a flag, without dashes or value. A word that is no flag has none.
pub(super) fn name(word: &str) -> Option<&str> {
    let name = word.strip_prefix('-')?.trim_start_matches('-');
    name.split('=').next().filter(|name| !name.is_empty())
}

pub(super) fn same_flag(one: &str, other: &str) -> bool {
    name(one).is_some() && name(one) == name(other)
}

/// The flag and its value, if that is a time as Go writes it.
pub(super) fn time(word: &str) -> Option<(&str, Duration)> {
    let (flag, value) = word.split_once('=').filter(|_| name(word).is_some())?;
    Some((flag, parse_go_duration(value)?))
}

/// Multiplies to the millisecond. Only zero becomes zero.
pub(super) fn times(time: Duration, factor: f64) -> Duration {
    Duration::from_millis(
        ((time.as_secs_f64() * factor * 1000.0).round() as u64)
            .max(u64::from(!time.is_zero() && factor > 0.0)),
    )
}

impl UserFlags {
    /// A value that comes as a word of its own is joined to its flag.
    pub(super) fn push(&mut self, word: String) {
        match self.words.last_mut() {
            Some(flag) if name(flag).is_some() && !flag.contains('=') && name(&word).is_none() => {
                *flag = format!("{flag}={word}");
            }
            _ => self.words.push(word),
        }
    }

    pub(super) fn words(&self) -> &[String] {
        &self.words
    }

    /// The last word that sets this flag.
    pub(super) fn get(&self, flag: &str) -> Option<&str> {
        let found = self.words.iter().rfind(|word| same_flag(word, flag));
        found.map(String::as_str)
    }

    /// What the user's times are multiplied by. Virtual time needs no shrinking.
    pub(super) fn shrink(&self, clock: Clock) -> Option<f64> {
        (self.time_scale.filter(|_| clock == Clock::Wall)).map(f64::recip)
    }

    pub(super) fn check_scale(&self) -> Result<(), Problem> {
        match self.time_scale {
            Some(scale) if !(1.0..=FASTEST).contains(&scale) => Err(Problem::new(format!(
                "the time scale must be from 1 to {FASTEST}, not {scale}"
            ))),
            _ => Ok(()),
        }
    }
}
