//! Percentiles, and whether two samples differ by more than chance.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Student's t that chance exceeds once in a hundred times, for 1 to 10 degrees of freedom.
const CRITICAL_T: [f64; 10] = [63.66, 9.92, 5.84, 4.60, 4.03, 3.71, 3.50, 3.36, 3.25, 3.17];

/// Three points of a distribution, each of them a value that occurred.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Percentiles<T> {
    /// The median: half of the values are no larger.
    pub p50: T,
    /// The 95th percentile: 95% of the values are no larger.
    pub p95: T,
    /// The largest value.
    pub max: T,
}

impl<T: Copy + Default> Percentiles<T> {
    /// Computes the percentiles of ascending values, each with how often it occurred. With none, all three
    /// are zero.
    fn of_rising(counts: impl Iterator<Item = (T, u64)> + Clone) -> Self {
        let total: u64 = counts.clone().map(|(_, count)| count).sum();
        let at = |percent: u64| {
            let rank = (total * percent).div_ceil(100);
            let mut seen = 0;
            let reached = counts.clone().find(|(_, count)| {
                seen += count;
                seen >= rank
            });
            reached.map_or_else(T::default, |(value, _)| value)
        };
        Self {
            p50: at(50),
            p95: at(95),
            max: at(100),
        }
    }
}

impl Percentiles<u64> {
    /// Computes the percentiles of values, each with how often it occurred.
    pub fn of_counts(counts: &BTreeMap<u64, u32>) -> Self {
        Self::of_rising(
            counts
                .iter()
                .map(|(value, count)| (*value, u64::from(*count))),
        )
    }
}

impl Percentiles<f64> {
    pub(crate) fn of(values: &[f64]) -> Self {
        let mut values = values.to_vec();
        values.sort_by(f64::total_cmp);
        Self::of_rising(values.iter().map(|value| (*value, 1)))
    }
}

/// One figure of several runs, by seed.
pub(crate) type Sample = BTreeMap<u64, f64>;

pub(crate) fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len().max(1) as f64;
    values.sum::<f64>() / count
}

/// The mean, and the square of its standard error.
fn mean_and_doubt(values: &[f64]) -> (f64, f64) {
    let middle = mean(values.iter().copied());
    let count = values.len() as f64;
    let squares: f64 = values.iter().map(|value| (value - middle).powi(2)).sum();
    (middle, squares / (count - 1.0) / count)
}

/// Whether seeds alone could well have put the means this far apart; `None` if a side has only one
/// run. Runs of the same seeds are compared in pairs, since those share their luck.
pub(crate) fn is_noise(before: &Sample, after: &Sample) -> Option<bool> {
    let freedom = before
        .len()
        .min(after.len())
        .checked_sub(1)
        .filter(|it| *it > 0)?;
    let (gap, doubt) = if before.keys().eq(after.keys()) {
        let gaps = after.values().zip(before.values()).map(|(a, b)| a - b);
        mean_and_doubt(&Vec::from_iter(gaps))
    } else {
        let [before, after] =
            [before, after].map(|it| mean_and_doubt(&Vec::from_iter(it.values().copied())));
        (after.0 - before.0, after.1 + before.1)
    };
    // Beyond the table, this is within a hundredth of the true value.
    let critical = CRITICAL_T
        .get(freedom - 1)
        .copied()
        .unwrap_or(2.576 + 5.6 / freedom as f64);
    Some(gap.abs() <= critical * doubt.sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_values_that_occurred() {
        let found = Percentiles::of_counts(&[(60, 10), (120, 9), (700, 1)].into());
        assert_eq!([found.p50, found.p95, found.max], [60, 120, 700]);
        assert_eq!(Percentiles::of(&[]), Percentiles::default());
    }

    #[test]
    fn a_shift_is_told_from_scatter() {
        let sample =
            |first_seed: u64, values: &[f64]| (first_seed..).zip(values.iter().copied()).collect();
        let before = sample(0, &[10.0, 30.0, 20.0, 40.0]);
        for (after, expected) in [
            (sample(4, &[35.0, 15.0, 45.0, 25.0]), Some(true)),
            (sample(4, &[110.0, 130.0, 120.0, 140.0]), Some(false)),
            (sample(0, &[15.0, 35.1, 25.0, 44.9]), Some(false)),
            (sample(0, &[99.0]), None),
        ] {
            assert_eq!(is_noise(&before, &after), expected, "{after:?}");
        }
    }
}
