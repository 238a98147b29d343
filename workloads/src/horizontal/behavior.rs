//! How far an autoscaler goes towards a proposal: stabilization windows, rates and bounds.

use std::time::Duration;

use super::rules::{Direction, Policy, Rules, Select};

/// What an autoscaler remembers between two syncs.
pub(super) struct Memory {
    proposals: Vec<(Duration, i32)>,
    /// Replicas added, then replicas removed.
    changes: [Vec<(Duration, i32)>; 2],
}

#[derive(Debug, PartialEq)]
pub(super) struct Decision {
    pub(super) replicas: i32,
    /// What limited the change, in the words of the `ScalingLimited` condition.
    pub(super) limit: Option<&'static str>,
}

impl Memory {
    /// The current replicas count as a proposal, so a new autoscaler waits out its windows.
    pub(super) fn new(now: Duration, current: i32) -> Self {
        Self {
            proposals: vec![(now, current)],
            changes: Default::default(),
        }
    }

    /// Decides how far to go towards `proposal`. `window` is the controller's default stabilization
    /// window for scaling down.
    pub(super) fn decide(
        &mut self,
        rules: &Rules,
        window: Duration,
        now: Duration,
        current: i32,
        proposal: i32,
    ) -> Decision {
        let (wanted, least, most) = match &rules.behavior {
            None => {
                self.proposals.retain(|(at, _)| *at + window >= now);
                let highest = self
                    .proposals
                    .iter()
                    .map(|(_, replicas)| *replicas)
                    .fold(proposal, i32::max);
                (highest, 0, current.saturating_mul(2).max(4))
            }
            Some([up, down]) => {
                let up_window = up.window.unwrap_or_default();
                let down_window = down.window.unwrap_or(Duration::from_secs(window.as_secs()));
                self.proposals
                    .retain(|(at, _)| *at + up_window.max(down_window) > now);
                let floor = within(&self.proposals, up_window, now).fold(proposal, i32::min);
                let ceiling = within(&self.proposals, down_window, now).fold(proposal, i32::max);
                (
                    current.clamp(floor, ceiling),
                    self.reach(down, -1, now, current),
                    self.reach(up, 1, now, current),
                )
            }
        };
        self.proposals.push((now, proposal));
        let (replicas, limit) = if wanted > most.min(rules.max) {
            (
                most.min(rules.max),
                Some(if most < rules.max {
                    "ScaleUpLimit"
                } else {
                    "TooManyReplicas"
                }),
            )
        } else if wanted < least.max(rules.min) {
            (
                least.max(rules.min),
                Some(if least > rules.min {
                    "ScaleDownLimit"
                } else {
                    "TooFewReplicas"
                }),
            )
        } else {
            (wanted, None)
        };
        Decision { replicas, limit }
    }

    /// Returns the furthest replica count that the policies allow. `sign` is 1 for up and -1 for
    /// down.
    fn reach(&self, direction: &Direction, sign: i32, now: Duration, current: i32) -> i32 {
        let allowed = |policy: &Policy| {
            let [added, removed] = self.changes.each_ref().map(|changes| {
                within(changes, policy.period, now)
                    .map(f64::from)
                    .sum::<f64>()
            });
            let start = f64::from(current) - added + removed;
            let step = f64::from(sign * policy.value);
            let end = if policy.is_percent {
                start * (1.0 + step / 100.0)
            } else {
                start + step
            };
            let end = if sign > 0 { end.ceil() } else { end.trunc() };
            ((end - f64::from(current)) * f64::from(sign)).max(0.0) as i32
        };
        let changes = direction.policies.iter().map(allowed);
        let change = match direction.select {
            Select::Max => changes.max(),
            Select::Min => changes.min(),
            Select::Disabled => None,
        };
        current.saturating_add(sign * change.unwrap_or(0))
    }

    pub(super) fn scaled(&mut self, rules: &Rules, now: Duration, from: i32, to: i32) {
        let Some(behavior) = &rules.behavior else {
            return;
        };
        let index = usize::from(to < from);
        let longest = behavior[index]
            .policies
            .iter()
            .map(|policy| policy.period)
            .max()
            .unwrap_or_default();
        // Kubernetes forgets one old change for each new one. The rest still count against the
        // other direction's longer periods.
        let changes = &mut self.changes[index];
        let change = (now, (to - from).abs());
        match changes.iter_mut().rfind(|(at, _)| *at + longest < now) {
            Some(old) => *old = change,
            None => changes.push(change),
        }
    }
}

fn within(entries: &[(Duration, i32)], span: Duration, now: Duration) -> impl Iterator<Item = i32> {
    entries
        .iter()
        .filter(move |(at, _)| *at + span > now)
        .map(|(_, value)| *value)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The seconds at which replicas change, and to what, when it looks every 15 s.
    fn steps(behavior: Value, mut current: i32, proposal: impl Fn(u64) -> i32) -> Vec<(u64, i32)> {
        let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "a"}, "maxReplicas": 100, "behavior": behavior});
        let rules = Rules::read(&serde_json::from_value(spec).unwrap()).unwrap();
        let mut memory = Memory::new(Duration::ZERO, current);
        let mut steps = Vec::new();
        for second in (0..900).step_by(15) {
            let now = Duration::from_secs(second);
            let next = memory
                .decide(
                    &rules,
                    Duration::from_secs(300),
                    now,
                    current,
                    proposal(second),
                )
                .replicas;
            if next != current {
                memory.scaled(&rules, now, current, next);
                steps.push((second, next));
                current = next;
            }
        }
        steps
    }

    #[test]
    fn growth_is_the_larger_of_double_and_four_pods() {
        assert_eq!(
            steps(json!({}), 1, |_| 30),
            [(0, 5), (15, 10), (30, 20), (45, 30)]
        );
    }

    #[test]
    fn without_behavior_growth_is_to_the_larger_of_double_and_four() {
        assert_eq!(
            steps(Value::Null, 1, |_| 30),
            [(0, 4), (15, 8), (30, 16), (45, 30)]
        );
    }

    #[test]
    fn shrinking_waits_five_minutes_and_then_goes_all_the_way() {
        let proposal = |second| if second <= 60 { 60 } else { 2 };
        assert_eq!(steps(json!({}), 60, proposal), [(360, 2)]);
        assert_eq!(steps(Value::Null, 60, proposal), [(375, 2)]);
        assert_eq!(
            steps(json!({}), 60, |second| if second % 240 == 0 {
                60
            } else {
                2
            }),
            []
        );
    }

    #[test]
    fn policies_are_chosen_by_select_policy() {
        let down = |select| {
            json!({"scaleDown": {"stabilizationWindowSeconds": 0, "selectPolicy": select, "policies": [
                {"type": "Pods", "value": 4, "periodSeconds": 60}, {"type": "Percent", "value": 10, "periodSeconds": 60},
            ]}})
        };
        assert_eq!(
            steps(down("Max"), 80, |_| 60),
            [(0, 72), (60, 64), (120, 60)]
        );
        assert_eq!(
            steps(down("Min"), 80, |_| 70),
            [(0, 76), (60, 72), (120, 70)]
        );
        assert_eq!(steps(down("Disabled"), 80, |_| 70), []);
    }

    #[test]
    fn a_window_for_growth_outlasts_a_short_spike() {
        let behavior = json!({"scaleUp": {"stabilizationWindowSeconds": 60}});
        assert_eq!(
            steps(behavior, 4, |second| if second == 90 || second > 300 {
                6
            } else {
                4
            }),
            [(360, 6)]
        );
    }
}
