//! Derives requests from a container's usage, given once a minute.

use std::collections::BTreeMap;

use super::spec::Resource;

const MINUTES_A_DAY: u64 = 1440;
/// Each bucket is this much wider than the one before.
const GROWTH: f64 = 1.05;
const MARGIN: f64 = 0.15;

/// A recommended amount, and the requests that are near enough to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Range {
    pub(super) lower: i64,
    pub(super) target: i64,
    pub(super) upper: i64,
}

impl Range {
    pub(super) fn map(self, change: impl Fn(i64) -> i64) -> Self {
        Self {
            lower: change(self.lower),
            target: change(self.target),
            upper: change(self.upper),
        }
    }
}

/// How a resource is counted: in millicores or bytes.
struct Scale {
    first_bucket: f64,
    least: f64,
    most: f64,
    /// The number of thousandths in one of these units.
    thousandths: i64,
}

const CPU: Scale = Scale {
    first_bucket: 10.0,
    least: 25.0,
    most: 1e14,
    thousandths: 1,
};
const MEMORY: Scale = Scale {
    first_bucket: 1e7,
    least: 250.0 * 1024.0 * 1024.0,
    most: 1e14,
    thousandths: 1000,
};

/// Weights by bucket.
#[derive(Clone, Default)]
struct Histogram(BTreeMap<i32, f64>);

impl Histogram {
    fn add(&mut self, scale: &Scale, amount: i64) {
        let widths = (amount / scale.thousandths) as f64 / scale.first_bucket;
        *self
            .0
            .entry((widths * (GROWTH - 1.0) + 1.0).log(GROWTH) as i32)
            .or_default() += 1.0;
    }

    /// Weights halve in a day.
    fn age_a_minute(&mut self) {
        let factor = 0.5_f64.powf(1.0 / MINUTES_A_DAY as f64);
        for weight in self.0.values_mut() {
            *weight *= factor;
        }
    }

    /// The end of the bucket that holds this fraction of the weight, with the margin.
    fn estimate(&self, scale: &Scale, fraction: f64) -> f64 {
        let mut left = self.0.values().sum::<f64>() * fraction;
        let reached = self.0.iter().find(|(_, weight)| {
            left -= **weight;
            left <= 0.0
        });
        let end = reached.map_or(0.0, |(bucket, _)| {
            scale.first_bucket * (GROWTH.powi(bucket + 1) - 1.0) / (GROWTH - 1.0)
        });
        end.trunc() + (end.trunc() * MARGIN).trunc()
    }

    /// The range narrows as `days` of history grow.
    fn range(&self, scale: &Scale, days: f64) -> Range {
        let amount = |amount: f64| {
            (amount.max(scale.least).min(scale.most) as i64).saturating_mul(scale.thousandths)
        };
        Range {
            lower: amount(self.estimate(scale, 0.5) * (1.0 + 0.001 / days).powi(-2)),
            target: amount(self.estimate(scale, 0.9)),
            upper: amount(self.estimate(scale, 0.95) * (1.0 + 1.0 / days)),
        }
    }
}

/// The usage of one container in all of a workload's pods.
#[derive(Default)]
pub(super) struct Usage {
    cpu: Histogram,
    /// Each pod's daily peaks.
    memory: Histogram,
    /// By pod: the minute at which its day began, and its peak since.
    peaks: BTreeMap<String, (u64, i64)>,
    minutes: u64,
}

impl Usage {
    /// Records one minute of usage. Each sample is a pod's uid, CPU and memory.
    pub(super) fn add_minute(&mut self, samples: &[(String, i64, i64)]) {
        self.cpu.age_a_minute();
        self.memory.age_a_minute();
        let mut before = std::mem::take(&mut self.peaks);
        for (pod, cpu, memory) in samples {
            self.cpu.add(&CPU, *cpu);
            let is_today = before
                .get(pod)
                .is_some_and(|(began, _)| self.minutes < began + MINUTES_A_DAY);
            let (began, peak) = if is_today && let Some(today) = before.remove(pod) {
                today
            } else {
                (self.minutes, 0)
            };
            self.peaks.insert(pod.clone(), (began, peak.max(*memory)));
        }
        for (_, peak) in before.values() {
            self.memory.add(&MEMORY, *peak);
        }
        self.minutes += 1;
    }

    pub(super) fn recommend(&self) -> BTreeMap<Resource, Range> {
        let days = self.minutes.saturating_sub(1) as f64 / MINUTES_A_DAY as f64;
        let mut memory = self.memory.clone();
        for (_, peak) in self.peaks.values() {
            memory.add(&MEMORY, *peak);
        }
        [
            (Resource::Cpu, self.cpu.range(&CPU, days)),
            (Resource::Memory, memory.range(&MEMORY, days)),
        ]
        .into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: i64 = 1000 << 20;

    fn after(minutes: u64, used: impl Fn(u64) -> (i64, i64)) -> [Range; 2] {
        let mut usage = Usage::default();
        for (cpu, memory) in (0..minutes).map(used) {
            usage.add_minute(&[("a".into(), cpu, memory)]);
        }
        [Resource::Cpu, Resource::Memory].map(|resource| usage.recommend()[&resource])
    }

    #[test]
    fn targets_are_upstreams_bucket_ends_with_its_margin_and_floors() {
        assert_eq!(
            [500, 1000].map(|cpu| after(5, |_| (cpu, 0))[0].target),
            [587, 1168]
        );
        assert_eq!(
            after(5, |_| (1, MIB)).map(|range| range.target),
            [25, 250 * MIB]
        );
    }

    #[test]
    fn a_short_burst_sets_memory_and_not_cpu() {
        let [cpu, memory] = after(100, |minute| {
            if minute == 7 {
                (4000, 1024 * MIB)
            } else {
                (500, MIB)
            }
        });
        assert_eq!(cpu.target, 587);
        assert!(
            (1177 * MIB..1250 * MIB).contains(&memory.target),
            "{memory:?}"
        );
    }

    #[test]
    fn the_range_narrows_with_history() {
        let range = |minutes| after(minutes, |_| (1000, 0))[0];
        assert_eq!((range(1).lower, range(1).upper), (25, 100_000_000_000_000));
        assert_eq!(
            range(MINUTES_A_DAY + 1),
            Range {
                lower: 1165,
                target: 1168,
                upper: 2336
            }
        );
    }

    #[test]
    fn old_usage_fades() {
        let target = |days| {
            after(days * MINUTES_A_DAY, |minute| {
                (if minute < MINUTES_A_DAY { 1000 } else { 500 }, 0)
            })[0]
                .target
        };
        assert_eq!([target(3), target(4)], [1168, 587]);
    }
}
