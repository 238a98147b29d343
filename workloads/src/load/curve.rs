//! A load's level as a function of time.

use std::f64::consts::TAU;
use std::time::Duration;

use nodelab_input::Timers;

use super::Load;

const DAY: Duration = Duration::from_secs(86_400);
/// How many straight pieces stand for a ramp or for one period of a wave in a history.
const PIECES: u32 = 96;
const MOST_PIECES: u32 = 100_000;

#[derive(Debug)]
pub(super) enum Curve {
    /// Levels in order of time, the first at zero.
    Steps(Vec<(Duration, f64)>),
    Ramp {
        from: f64,
        to: f64,
        over: Duration,
    },
    Wave {
        low: f64,
        high: f64,
        period: Duration,
    },
}

impl Curve {
    pub(super) fn steady(level: f64) -> Self {
        Self::Steps(vec![(Duration::ZERO, level)])
    }

    /// Builds the curve of a checked load that takes over from the level `before`.
    pub(super) fn of(load: &Load, before: f64, timers: &Timers) -> Self {
        if let Some(ramp) = load.ramp {
            return Self::Ramp {
                from: ramp.from.unwrap_or(before),
                to: ramp.to,
                over: ramp.over.resolve(timers),
            };
        }
        if let Some(wave) = load.wave {
            let period = wave.period.map_or(DAY, |period| period.resolve(timers));
            return Self::Wave {
                low: wave.low,
                high: wave.high,
                period: period.max(Duration::from_millis(1)),
            };
        }
        let mut steps = vec![(Duration::ZERO, load.level.unwrap_or(before))];
        // Times that mix timers and seconds can be out of order under other timers.
        let mut end = Duration::ZERO;
        for step in load.steps.iter().flatten() {
            end = end.max(step.at.resolve(timers));
            steps.push((end, step.level));
        }
        if let Some(over) = load.over
            && !end.is_zero()
        {
            for (at, _) in &mut steps {
                *at = over.resolve(timers).mul_f64(at.div_duration_f64(end));
            }
        }
        Self::Steps(steps)
    }

    pub(super) fn level(&self, after: Duration) -> f64 {
        match *self {
            Self::Steps(ref steps) => steps[steps.partition_point(|(at, _)| *at <= after) - 1].1,
            Self::Ramp { to, over, .. } if after >= over => to,
            Self::Ramp { from, to, over } => from + (to - from) * after.div_duration_f64(over),
            Self::Wave { low, high, period } => {
                low + (high - low) * (1.0 - (TAU * after.div_duration_f64(period)).cos()) / 2.0
            }
        }
    }

    /// Returns times before `end` between which the curve is straight, or nearly.
    pub(super) fn corners(&self, end: Duration) -> Vec<Duration> {
        let mut corners: Vec<_> = match self {
            Self::Steps(steps) => steps.iter().map(|(at, _)| *at).collect(),
            Self::Ramp { over, .. } => (0..=PIECES).map(|index| *over * index / PIECES).collect(),
            Self::Wave { period, .. } => {
                let piece = (*period / PIECES).max(end / MOST_PIECES);
                (0..=MOST_PIECES)
                    .map(|index| piece * index)
                    .take_while(|at| *at < end)
                    .collect()
            }
        };
        corners.retain(|at| *at < end);
        corners
    }
}

#[cfg(test)]
mod tests {
    use nodelab_input::Source;

    use super::*;

    fn levels<const N: usize>(shape: &str, seconds: [u64; N]) -> [f64; N] {
        let load = Source::new("f", format!("workload: a\n{shape}"))
            .parse()
            .unwrap();
        let curve = Curve::of(&load, 7.0, &Timers::default());
        seconds.map(|at| (curve.level(Duration::from_secs(at)) * 1e6).round() / 1e6)
    }

    #[test]
    fn each_shape_has_its_levels() {
        let steps = "steps: [{at: 1 scan, level: 1}, {at: 40s, level: 3}]";
        assert_eq!(levels("level: 2", [0, 999]), [2.0, 2.0]);
        assert_eq!(
            levels(steps, [0, 10, 39, 40, 999]),
            [7.0, 1.0, 1.0, 3.0, 3.0]
        );
        assert_eq!(
            levels(&format!("{steps}\nover: 4s"), [0, 1, 3, 4]),
            [7.0, 1.0, 1.0, 3.0]
        );
        assert_eq!(
            levels("ramp: {to: 11, over: 4 scan}", [0, 10, 40, 99]),
            [7.0, 8.0, 11.0, 11.0]
        );
        assert_eq!(levels("ramp: {from: 1, to: 2, over: 0s}", [0]), [2.0]);
        assert_eq!(
            levels("wave: {low: 2, high: 6}", [0, 21_600, 43_200, 86_400]),
            [2.0, 4.0, 6.0, 2.0]
        );
    }
}
