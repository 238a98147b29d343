//! Times written in the timers of a run, such as `boot + 5 scan`.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{
    Problem, Spread,
    duration::{format_duration, plain_seconds, split_number},
};

const TIMER_NAMES: [&str; 5] = ["scan", "boot", "provision", "backoff", "unneeded"];
const LONGEST_SECONDS: f64 = 366.0 * 86400.0;
const MOST_MULTIPLES: f64 = 1e6;
const MINUTE: Duration = Duration::from_secs(60);

/// The timers of a run. The default is Cluster Autoscaler's, with a one-minute boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timers {
    /// The time between two loops of the core.
    pub scan: Duration,
    /// The time from the launch of an instance until its Node is Ready.
    pub boot: Duration,
    /// How long the core waits for a node.
    pub provision: Duration,
    /// How long the core first avoids a group that failed.
    pub backoff: Duration,
    /// How long a node must be unneeded before the core removes it, including any delay after a
    /// scale-up.
    pub unneeded: Duration,
    /// How long one minute of production time takes in the run. A time such as `12m` is counted in
    /// such minutes.
    pub minute: Duration,
    /// The distribution of boot times around `boot`, if they vary.
    pub boot_spread: Option<Spread>,
    /// The lengths that a time such as `3 boot` is counted in, if they are not the timers above.
    units: Option<[Duration; 5]>,
}

impl Timers {
    /// Returns the same timers, but with times such as `3 boot` counted in the timers of `units`. A
    /// sweep uses this to change a timer without moving the faults and waits that are written as
    /// multiples of it.
    #[must_use]
    pub fn counting_in(self, units: Option<&Self>) -> Self {
        Self {
            units: units.map(Self::lengths),
            ..self
        }
    }

    /// Returns the timers that times such as `3 boot` are counted in: the ones given to
    /// [`counting_in`](Self::counting_in), or else these timers.
    #[must_use]
    pub fn units(&self) -> Self {
        let [scan, boot, provision, backoff, unneeded] = self.units.unwrap_or(self.lengths());
        Self {
            scan,
            boot,
            provision,
            backoff,
            unneeded,
            units: None,
            ..*self
        }
    }

    fn lengths(&self) -> [Duration; 5] {
        [
            self.scan,
            self.boot,
            self.provision,
            self.backoff,
            self.unneeded,
        ]
    }

    /// Refuses a `scan`, `provision` or `backoff` of 0, on which no core can run.
    pub fn check(&self) -> Result<(), Problem> {
        let needed = [
            ("scan", self.scan),
            ("provision", self.provision),
            ("backoff", self.backoff),
        ];
        match needed.iter().find(|(_, timer)| timer.is_zero()) {
            Some((name, _)) => Err(Problem::at(name, format!("{name} must be longer than 0"))),
            None => Ok(()),
        }
    }
}

impl Default for Timers {
    fn default() -> Self {
        Self {
            scan: Duration::from_secs(10),
            boot: Duration::from_secs(60),
            provision: Duration::from_secs(900),
            backoff: Duration::from_secs(300),
            unneeded: Duration::from_secs(600),
            minute: MINUTE,
            boot_spread: None,
            units: None,
        }
    }
}

/// A length of time: a fixed part in production time, plus multiples of the [`Timers`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Time {
    fixed: Duration,
    multiples: [f64; 5],
    /// The distribution that the time is drawn from, if any. `fixed` is then its median.
    spread: Option<Spread>,
}

impl Time {
    /// Returns the length of this time under the given timers. For a distribution, returns the
    /// median.
    pub fn resolve(&self, timers: &Timers) -> Duration {
        let shrunk = self.fixed.as_secs_f64() * timers.minute.div_duration_f64(MINUTE);
        let fixed = whole_millis(shrunk).max(self.fixed.min(Duration::from_millis(1)));
        let seconds: f64 = (timers.units().lengths())
            .iter()
            .zip(self.multiples)
            .map(|(timer, n)| timer.as_secs_f64() * n)
            .sum();
        fixed + whole_millis(seconds)
    }

    /// Draws a length for this time. `random` returns numbers from 0 up to 1, and is used only if
    /// the time varies.
    pub fn draw(&self, timers: &Timers, random: impl FnMut() -> f64) -> Duration {
        let median = self.resolve(timers);
        self.spread
            .map_or(median, |spread| spread.draw(median, random))
    }

    /// Returns the distribution that this time is drawn from, if any.
    pub fn spread(&self) -> Option<Spread> {
        self.spread
    }

    /// Reads a time, or a distribution such as `1m..5m` or `median 2m p95 8m`.
    pub fn parse_drawn(text: &str) -> Result<Self, Problem> {
        if !Spread::is_meant(text) {
            return text.parse();
        }
        let spread = Spread::parse(text).ok_or_else(|| {
            Problem::new(format!(
                "{text:?} is not a distribution of up to 30 days: write 1m..5m or \"median 2m p95 8m\", the shorter time first"
            ))
        })?;
        Ok(Self {
            spread: Some(spread),
            ..spread.median().into()
        })
    }

    /// Deserializes an optional time that may be a distribution. Use it with serde's
    /// `deserialize_with`.
    pub fn deserialize_drawn<'de, D: Deserializer<'de>>(
        field: D,
    ) -> Result<Option<Self>, D::Error> {
        let text = Option::<String>::deserialize(field)?;
        (text.as_deref().map(Self::parse_drawn).transpose()).map_err(de::Error::custom)
    }

    fn add_term(&mut self, term: &str) -> Option<()> {
        let (number, rest) = split_number(term);
        let timer = rest.trim_start_matches([' ', '*']);
        if let Some(index) = TIMER_NAMES.iter().position(|name| *name == timer) {
            self.multiples[index] += if number.is_empty() {
                1.0
            } else {
                number.parse().ok()?
            };
            return (self.multiples[index] <= MOST_MULTIPLES).then_some(());
        }
        let seconds = self.fixed.as_secs_f64()
            + if term == "0" {
                0.0
            } else {
                plain_seconds(term)?
            };
        self.fixed = whole_millis(seconds);
        (seconds <= LONGEST_SECONDS).then_some(())
    }
}

fn whole_millis(seconds: f64) -> Duration {
    Duration::from_millis((seconds.min(LONGEST_SECONDS) * 1000.0).round() as u64)
}

impl From<Duration> for Time {
    fn from(fixed: Duration) -> Self {
        Self {
            fixed: whole_millis(fixed.as_secs_f64()),
            ..Self::default()
        }
    }
}

impl FromStr for Time {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        if Spread::parse(text).is_some() {
            return Err(Problem::new(format!(
                "{text:?} is a distribution, which only the timer `boot` and a fault's `after`, `for` and `delay` take"
            )));
        }
        let mut time = Self::default();
        for term in text.split('+') {
            if time.add_term(term.trim()).is_none() {
                return Err(Problem::new(format!(
                    "{text:?} is not a time of up to a year: write 90s, 1h30m or a sum such as \"boot + 5 scan\" over {}",
                    TIMER_NAMES.join(", ")
                )));
            }
        }
        Ok(time)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(spread) = self.spread {
            return spread.fmt(f);
        }
        let used = TIMER_NAMES
            .iter()
            .zip(self.multiples)
            .rev()
            .filter(|(_, n)| *n > 0.0);
        let mut terms: Vec<_> = used
            .map(|(name, n)| {
                if n == 1.0 {
                    (*name).to_owned()
                } else {
                    format!("{n} {name}")
                }
            })
            .collect();
        if terms.is_empty() || !self.fixed.is_zero() {
            terms.push(format_duration(self.fixed));
        }
        f.write_str(&terms.join(" + "))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(de::Error::custom)
    }
}

impl schemars::JsonSchema for Time {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "type": "string",
            "description": "90s, 1h30m, or a sum over scan, boot, provision, backoff and unneeded",
            "examples": ["90s", "boot + 5 scan"],
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn sums_resolve_against_the_timers() {
        for (text, millis) in [
            ("90s", 90_000),
            ("1h30m", 5_400_000),
            ("250ms", 250),
            ("0", 0),
            ("boot + 5 scan", 110_000),
            ("0.5 provision", 450_000),
            ("2*backoff+unneeded + 1.5s", 1_201_500),
        ] {
            assert_eq!(
                text.parse::<Time>()
                    .unwrap()
                    .resolve(&Timers::default())
                    .as_millis(),
                millis,
                "{text}"
            );
        }
    }

    #[test]
    fn a_fixed_time_shrinks_with_the_minute_but_never_to_nothing() {
        let timers = Timers {
            minute: Duration::from_secs(1),
            ..Timers::default()
        };
        for (text, millis) in [
            ("12m", 12_000),
            ("scan + 30s", 10_500),
            ("5ms", 1),
            ("0", 0),
        ] {
            let time = text.parse::<Time>().unwrap().resolve(&timers);
            assert_eq!(time.as_millis(), millis, "{text}");
        }
    }

    #[test]
    fn a_time_stays_in_its_units_when_a_timer_changes() {
        let mut timers = Timers::default().counting_in(Some(&Timers::default()));
        timers.provision *= 2;
        assert_eq!(
            "0.8 provision"
                .parse::<Time>()
                .unwrap()
                .resolve(&timers)
                .as_secs(),
            720
        );
    }

    #[test]
    fn refuses_what_is_not_a_time() {
        for text in [
            "", "90", "-5s", "boot +", "5 scans", "1.2.3s", "9999d", "1e9 scan", "1m..5m",
        ] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn whatever_parses_prints_to_the_same_time(text in "([0-9.]{0,9} ?(ms|s|m|h|d|scan|boot|é)?[+ ]{0,2}){1,4}") {
            if let Ok(time) = text.parse::<Time>() {
                prop_assert_eq!(time.to_string().parse::<Time>(), Ok(time));
            }
        }
    }
}
