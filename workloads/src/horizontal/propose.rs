//! The replicas that one metric asks for. The arithmetic rounds where Kubernetes's does.

/// How far a ratio may be from 1 without a change.
#[derive(Clone, Copy)]
pub(super) struct Tolerance {
    pub(super) up: f64,
    pub(super) down: f64,
}

impl Tolerance {
    pub(super) const DEFAULT: Self = Self { up: 0.1, down: 0.1 };

    fn covers(self, ratio: f64) -> bool {
        (1.0 - self.down..=1.0 + self.up).contains(&ratio)
    }
}

/// What is known of a pod that counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Standing {
    Reports(i64),
    /// The pod runs, and has no metric.
    Missing,
    /// The pod is pending, or its CPU reading is from before it was ready.
    Unready,
}

/// What is averaged over pods.
#[derive(Clone, Copy)]
pub(super) enum PerPod {
    /// The target is this percentage of the pods' requests.
    Utilization(i64),
    Average(i64),
}

/// A pod's standing, and its request if the goal is a utilization.
pub(super) type Member = (Standing, i64);

/// Totals over a set of pods.
#[derive(Clone, Copy, Default)]
struct Sum {
    pods: i128,
    used: i128,
    requested: i128,
}

impl Sum {
    fn of(pods: impl Iterator<Item = (i128, i64)>) -> Self {
        pods.fold(Self::default(), |sum, (used, request)| Self {
            pods: sum.pods + 1,
            used: sum.used + used,
            requested: sum.requested + i128::from(request),
        })
    }

    /// The percentage or the average, rounded down.
    fn measure(self, goal: PerPod) -> Option<i64> {
        let measure = match goal {
            PerPod::Utilization(_) => (self.used * 100).checked_div(self.requested),
            PerPod::Average(_) => self.used.checked_div(self.pods),
        };
        measure.map(|measure| measure.try_into().unwrap_or(i64::MAX))
    }
}

/// Returns the replicas to have, and the percentage or average over the pods that report. Returns
/// `None` if no pod reports.
pub(super) fn from_pods(
    pods: &[Member],
    goal: PerPod,
    current: i32,
    tolerance: Tolerance,
) -> Option<(i32, i64)> {
    let (PerPod::Utilization(target) | PerPod::Average(target)) = goal;
    let reporting = Sum::of(
        pods.iter()
            .filter_map(|(standing, request)| match standing {
                Standing::Reports(used) => Some((i128::from(*used), *request)),
                _ => None,
            }),
    );
    let measure = reporting.measure(goal)?;
    let ratio = measure as f64 / target as f64;

    // A pod without a reading is assumed to have the usage that argues against the change.
    let cautious = Sum::of(pods.iter().filter_map(|&(standing, request)| {
        let used = match (standing, goal) {
            (Standing::Reports(used), _) => used.into(),
            _ if ratio > 1.0 => 0,
            (Standing::Missing, PerPod::Utilization(_)) if ratio < 1.0 => {
                i128::from(request) * i128::from(target.max(100)) / 100
            }
            (Standing::Missing, PerPod::Average(_)) if ratio < 1.0 => target.into(),
            _ => return None,
        };
        Some((used, request))
    }));
    let new_ratio = cautious.measure(goal)? as f64 / target as f64;
    let replicas = (new_ratio * cautious.pods as f64).ceil() as i32;
    let is_reversed = (ratio > 1.0) != (new_ratio > 1.0)
        || if new_ratio > 1.0 {
            replicas < current
        } else {
            replicas > current
        };
    let holds = tolerance.covers(new_ratio) || (cautious.pods > reporting.pods && is_reversed);
    Some((if holds { current } else { replicas }, measure))
}

/// Returns the replicas for a total with a `Value` target.
pub(super) fn from_value(
    total: i64,
    target: i64,
    current: i32,
    ready: usize,
    tolerance: Tolerance,
) -> i32 {
    let ratio = total as f64 / target as f64;
    if tolerance.covers(ratio) {
        current
    } else {
        (ratio * ready as f64).ceil() as i32
    }
}

/// Returns the replicas for a total with an `AverageValue` target. `existing` is the replicas in
/// the workload's status.
pub(super) fn from_average(total: i64, target: i64, existing: i32, tolerance: Tolerance) -> i32 {
    if tolerance.covers(total as f64 / (target as f64 * f64::from(existing))) {
        existing
    } else {
        (total as f64 / target as f64).ceil() as i32
    }
}

#[cfg(test)]
mod tests {
    use super::Standing::*;
    use super::*;

    /// Pods request 1000 each.
    fn replicas(goal: PerPod, groups: &[(usize, Standing)]) -> Option<i32> {
        let pods: Vec<_> = groups
            .iter()
            .flat_map(|(count, standing)| vec![(*standing, 1000); *count])
            .collect();
        from_pods(&pods, goal, pods.len() as i32, Tolerance::DEFAULT).map(|(replicas, _)| replicas)
    }

    const HALF: PerPod = PerPod::Utilization(50);

    #[test]
    fn replicas_follow_the_ratio_rounded_up() {
        assert_eq!(replicas(HALF, &[(20, Reports(1500))]), Some(60));
        assert_eq!(replicas(HALF, &[(3, Reports(600))]), Some(4));
        assert_eq!(replicas(PerPod::Average(100), &[(4, Reports(50))]), Some(2));
        assert_eq!(from_value(300, 100, 4, 3, Tolerance::DEFAULT), 9);
        assert_eq!(from_average(450, 100, 2, Tolerance::DEFAULT), 5);
    }

    #[test]
    fn a_tenth_either_way_changes_nothing() {
        let at = |used| replicas(HALF, &[(100, Reports(used))]).unwrap();
        assert_eq!([at(440), at(450), at(559), at(560)], [88, 100, 100, 113]);
    }

    #[test]
    fn missing_pods_damp_both_ways() {
        assert_eq!(
            replicas(HALF, &[(8, Reports(1000)), (2, Missing)]),
            Some(16)
        );
        // As their whole request for a utilization, and as the target for an average.
        assert_eq!(replicas(HALF, &[(8, Reports(100)), (2, Missing)]), Some(6));
        assert_eq!(
            replicas(PerPod::Average(500), &[(8, Reports(100)), (2, Missing)]),
            Some(4)
        );
        assert_eq!(replicas(HALF, &[(2, Missing)]), None);
    }

    #[test]
    fn unready_pods_count_only_against_growth() {
        assert_eq!(
            replicas(HALF, &[(20, Reports(1500)), (20, Unready)]),
            Some(60)
        );
        assert_eq!(replicas(HALF, &[(4, Reports(250)), (4, Unready)]), Some(2));
    }

    #[test]
    fn caution_that_reverses_or_lands_in_tolerance_changes_nothing() {
        assert_eq!(replicas(HALF, &[(2, Reports(700)), (4, Unready)]), Some(6));
        assert_eq!(replicas(HALF, &[(2, Reports(300)), (4, Missing)]), Some(6));
        assert_eq!(
            replicas(HALF, &[(10, Reports(1080)), (10, Missing)]),
            Some(20)
        );
    }
}
