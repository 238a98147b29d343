//! Distributions that a time can be drawn from.

use std::{f64::consts::TAU, fmt, time::Duration};

use crate::duration::{format_duration, plain_seconds};

/// How many standard deviations lie between the median and the 95th percentile.
const DEVIATIONS_TO_P95: f64 = 1.6449;
const LONGEST_SECONDS: f64 = 30.0 * 86_400.0;

/// How a time varies from one draw to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spread {
    /// `1m..5m`: every time between the two is as likely as another.
    Uniform(Duration, Duration),
    /// `median 2m p95 8m`: a log-normal distribution, which has the long tail of real boots.
    LogNormal(Duration, Duration),
}

impl Spread {
    /// Whether the text is meant as a distribution, however badly it is written.
    pub(crate) fn is_meant(text: &str) -> bool {
        text.contains("..") || text.trim_start().starts_with("median")
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let ends = |(low, high): (&str, &str)| {
            let length = |text: &str| {
                let seconds = plain_seconds(text.trim().trim_end_matches(','))?;
                (seconds <= LONGEST_SECONDS).then(|| Duration::from_millis((seconds * 1e3) as u64))
            };
            Some((length(low)?, length(high)?)).filter(|(low, high)| low < high)
        };
        match text.trim_start().strip_prefix("median") {
            Some(rest) => {
                let (median, p95) = ends(rest.split_once("p95")?)?;
                (!median.is_zero()).then_some(Self::LogNormal(median, p95))
            }
            None => ends(text.split_once("..")?).map(|(low, high)| Self::Uniform(low, high)),
        }
    }

    pub(crate) fn median(self) -> Duration {
        match self {
            Self::Uniform(low, high) => (low + high) / 2,
            Self::LogNormal(median, _) => median,
        }
    }

    /// Draws a time around `median`, which is the spread's own median scaled to the run's timers.
    /// `random` returns numbers from 0 up to 1.
    pub fn draw(self, median: Duration, mut random: impl FnMut() -> f64) -> Duration {
        let factor = match self {
            Self::Uniform(low, high) => {
                (low + (high - low).mul_f64(random())).div_duration_f64(self.median())
            }
            Self::LogNormal(median, p95) => {
                // The Box-Muller transform turns two uniform numbers into a normally distributed
                // one.
                let normal = (-2.0 * (1.0 - random()).ln()).sqrt() * (TAU * random()).cos();
                (normal * p95.div_duration_f64(median).ln() / DEVIATIONS_TO_P95).exp()
            }
        };
        let seconds = (median.as_secs_f64() * factor).min(LONGEST_SECONDS);
        Duration::from_millis((seconds * 1e3).round() as u64)
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Uniform(low, high) => {
                write!(f, "{}..{}", format_duration(low), format_duration(high))
            }
            Self::LogNormal(median, p95) => {
                let [median, p95] = [median, p95].map(format_duration);
                write!(f, "median {median} p95 {p95}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The 5th, 50th and 95th percentiles in seconds, of draws from an even grid.
    fn percentiles(text: &str) -> [u64; 3] {
        let spread = Spread::parse(text).unwrap();
        assert_eq!(spread.to_string(), text);
        let draw = |index: u32| {
            let mut grid = [index / 400, index % 400].into_iter();
            spread.draw(spread.median(), || {
                (f64::from(grid.next().unwrap()) + 0.5) / 400.0
            })
        };
        let mut draws: Vec<_> = (0..160_000).map(draw).collect();
        draws.sort();
        [8_000, 80_000, 152_000].map(|rank| (draws[rank].as_secs_f64() / 10.0).round() as u64 * 10)
    }

    #[test]
    fn draws_have_the_percentiles_that_were_written() {
        assert_eq!(percentiles("1m40s..5m"), [110, 200, 290]);
        assert_eq!(percentiles("median 2m p95 8m"), [30, 120, 480]);
    }

    #[test]
    fn ends_must_rise() {
        for text in [
            "5m..1m",
            "1m..",
            "median 2m",
            "median 0s p95 1m",
            "boot..2m",
            "1m..99d",
        ] {
            assert_eq!(Spread::parse(text), None, "{text}");
        }
    }
}
