//! The flags that a user gives a core, and how much faster than production it runs.

use std::{fmt, time::Duration};

use nodelab_conformance::Clock;
use nodelab_input::{Problem, parse_go_duration};
use nodelab_report::masked_flag;

/// At this scale production's scan interval is a millisecond.
const FASTEST: f64 = 10_000.0;

#[derive(Clone, Default)]
pub(super) struct UserFlags {
    words: Vec<String>,
    pub(super) time_scale: Option<f64>,
}

/// Returns a core's flags as reports show them. Each flag is joined to its value, and a value that may be a secret
/// becomes `***`.
pub fn shown_flags(words: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    let mut flags = UserFlags::default();
    for word in words.into_iter() {
        flags.push(word.into());
    }
    flags.shown()
}

/// The name of a flag, without its dashes or value. A word that is no flag, such as `-5`, has
/// none. Kubernetes's programs take an underscore for a dash.
fn name(word: &str) -> Option<String> {
    let name = word.strip_prefix('-')?.trim_start_matches('-');
    let name = name.split('=').next()?;
    let is_name = name.starts_with(char::is_alphabetic);
    is_name.then(|| name.replace('_', "-"))
}

pub(super) fn same_flag(one: &str, other: &str) -> bool {
    name(one).is_some_and(|one| Some(one) == name(other))
}

/// The flag and its value, if that is a time as Go writes it.
pub(super) fn time(word: &str) -> Option<(&str, Duration)> {
    name(word)?;
    let (flag, value) = word.split_once('=')?;
    Some((flag, parse_go_duration(value)?))
}

/// Multiplies a time, and rounds it to the millisecond. The result is zero only if the time or the factor is.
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

    /// Returns the flags of `beneath` that these flags do not replace, followed by these flags.
    pub(super) fn over(&self, beneath: &[String]) -> Self {
        let mut all = Self {
            words: Vec::new(),
            time_scale: self.time_scale,
        };
        for word in beneath.iter() {
            all.push(word.clone());
        }
        all.words.retain(|word| self.get(word).is_none());
        all.words.extend(self.words.iter().cloned());
        all
    }

    /// Removes the words that `is_meant` selects, and returns the names of the flags among them.
    pub(super) fn remove(&mut self, is_meant: impl Fn(&str) -> bool) -> Vec<String> {
        let removed = self.words.extract_if(.., |word| is_meant(word));
        let mut names: Vec<_> = removed
            .filter_map(|word| Some(format!("--{}", name(&word)?)))
            .collect();
        names.dedup();
        names
    }

    pub(super) fn words(&self) -> &[String] {
        &self.words
    }

    pub(super) fn shown(&self) -> Vec<String> {
        self.words.iter().map(|word| masked_flag(word)).collect()
    }

    /// The value of each word that sets this flag. A bare flag has none.
    pub(super) fn values<'a>(&'a self, flag: &str) -> impl Iterator<Item = Option<&'a str>> {
        let words = self.words.iter().filter(move |word| same_flag(word, flag));
        words.map(|word| Some(word.split_once('=')?.1))
    }

    /// The last word that sets this flag.
    pub(super) fn get(&self, flag: &str) -> Option<&str> {
        let found = self.words.iter().rfind(|word| same_flag(word, flag));
        found.map(String::as_str)
    }

    /// What the user's times are multiplied by. Virtual time needs no shrinking.
    pub(super) fn shrink(&self, clock: Clock) -> Option<f64> {
        if clock == Clock::Wall {
            self.time_scale.map(f64::recip)
        } else {
            None
        }
    }

    pub(super) fn check(&self) -> Result<(), Problem> {
        // Some parsers stop at such a word, and the invariants would go by flags that the core ignores.
        let mut rest = self.words.iter().skip_while(|word| name(word).is_some());
        if let Some(flag) = rest.find_map(|word| name(word)) {
            return Err(Problem::new(format!(
                "--{flag} follows a word that is no flag, so the core may not read it; put it first"
            )));
        }
        match self.time_scale {
            Some(scale) if !(1.0..=FASTEST).contains(&scale) => Err(Problem::new(format!(
                "the time scale must be from 1 to {FASTEST}, not {scale}"
            ))),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for UserFlags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UserFlags")
            .field("words", &self.shown())
            .field("time_scale", &self.time_scale)
            .finish()
    }
}
