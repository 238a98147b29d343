//! How much of a load was served. Only changes are recorded, so time alone costs nothing.

use std::collections::BTreeSet;
use std::time::Duration;

use super::curve::Curve;
use crate::cache::Key;

/// How a workload's load has been served.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct History {
    /// The workload's namespace.
    pub namespace: String,
    /// The workload's name.
    pub workload: String,
    /// The samples: one at every change, several along a ramp or a wave, and one for the present.
    pub samples: Vec<Sample>,
    /// All the load so far, in units times seconds.
    pub offered: f64,
    /// The part of `offered` for which the ready pods had no room.
    pub unserved: f64,
}

/// A load and its pods at one time.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sample {
    /// The time since [`Demand`](crate::Demand) started.
    pub at: Duration,
    /// The level of the load.
    pub load: f64,
    /// The part of the load that the ready pods had room for. It equals `load` if they had room for
    /// all of it.
    pub served: f64,
    /// The number of ready pods.
    pub ready: u32,
}

/// Pairs of the load that one ready pod can serve, and the number of pods with that capacity.
pub(super) type Capacities = Vec<(f64, u32)>;

#[derive(Default)]
pub(super) struct Log {
    curves: Vec<(Duration, Curve)>,
    capacities: Vec<(Duration, Capacities)>,
}

fn in_force<T>(changes: &[(Duration, T)], at: Duration) -> Option<&(Duration, T)> {
    changes[..changes.partition_point(|(from, _)| *from <= at)].last()
}

impl Log {
    pub(super) fn set_curve(&mut self, now: Duration, curve: Curve) {
        self.curves.push((now, curve));
    }

    pub(super) fn set_capacities(&mut self, now: Duration, capacities: Capacities) {
        self.capacities.pop_if(|(at, _)| *at == now);
        if self
            .capacities
            .last()
            .is_none_or(|(_, last)| *last != capacities)
        {
            self.capacities.push((now, capacities));
        }
    }

    pub(super) fn level(&self, at: Duration) -> f64 {
        in_force(&self.curves, at).map_or(0.0, |(from, curve)| curve.level(at - *from))
    }

    fn sample(&self, at: Duration) -> Sample {
        let pods = in_force(&self.capacities, at).map_or(&[][..], |(_, pods)| pods);
        let load = self.level(at);
        let ready = pods.iter().map(|(_, count)| count).sum::<u32>();
        let share = load / f64::from(ready);
        let excess: f64 = pods
            .iter()
            .map(|(capacity, count)| (share - capacity).max(0.0) * f64::from(*count))
            .sum();
        let served = match ready {
            0 => 0.0,
            // A rounding error does not count as a shortage.
            _ if excess <= load * 1e-9 => load,
            _ => (load - excess).max(0.0),
        };
        Sample {
            at,
            load,
            served,
            ready,
        }
    }

    pub(super) fn history(&self, (namespace, workload): &Key, now: Duration) -> History {
        let mut times: BTreeSet<_> = self
            .capacities
            .iter()
            .map(|(at, _)| *at)
            .chain([now])
            .collect();
        let ends = self
            .curves
            .iter()
            .skip(1)
            .map(|(from, _)| *from)
            .chain([now]);
        for ((from, curve), end) in self.curves.iter().zip(ends) {
            times.extend(
                curve
                    .corners(end - *from)
                    .into_iter()
                    .map(|after| *from + after),
            );
        }
        let samples: Vec<_> = times.into_iter().map(|at| self.sample(at)).collect();
        let mut offered = 0.0;
        let mut unserved = 0.0;
        for pair in samples.windows(2) {
            let length = pair[1].at - pair[0].at;
            let middle = self.sample(pair[0].at + length / 2);
            offered += middle.load * length.as_secs_f64();
            unserved += (middle.load - middle.served) * length.as_secs_f64();
        }
        History {
            namespace: namespace.clone(),
            workload: workload.clone(),
            samples,
            offered,
            unserved,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn load_beyond_each_pods_capacity_goes_unserved() {
        let mut log = Log::default();
        let seconds = Duration::from_secs;
        log.set_curve(seconds(0), Curve::steady(6.0));
        log.set_capacities(seconds(0), vec![]);
        // Shares are even, so the large pod does not make up for the small one.
        log.set_capacities(seconds(10), vec![(1.0, 1), (9.0, 1)]);
        log.set_capacities(seconds(20), vec![(2.0, 3)]);
        log.set_curve(
            seconds(30),
            Curve::Ramp {
                from: 0.0,
                to: 12.0,
                over: seconds(96),
            },
        );
        let history = log.history(&Key::default(), seconds(126));
        let served: Vec<_> = history.samples.iter().map(|sample| sample.served).collect();
        assert_eq!(served[..4], [0.0, 4.0, 6.0, 0.0]);
        assert_eq!(
            (history.offered.round(), history.unserved.round()),
            (180.0 + 576.0, 60.0 + 20.0 + 144.0)
        );
    }
}
