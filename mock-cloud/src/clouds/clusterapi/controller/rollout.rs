//! How a MachineDeployment shares its replicas among its MachineSets. Pure.

use serde_json::Value;

use crate::clouds::clusterapi::api::Object;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Set {
    pub(super) replicas: u32,
    /// The number of Machines, including those being deleted.
    pub(super) machines: u32,
    pub(super) deleting: u32,
    pub(super) available: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Strategy {
    replicas: u32,
    surge: u32,
    unavailable: u32,
    on_delete: bool,
}

impl Strategy {
    pub(super) fn of(deployment: &Value) -> Self {
        let spec = &deployment["spec"];
        let replicas = deployment.replicas().unwrap_or(0);
        let strategy = spec
            .pointer("/rollout/strategy")
            .unwrap_or(&spec["strategy"]);
        let amount = |field: &str, round: fn(f64) -> f64| {
            let value = &strategy["rollingUpdate"][field];
            let percent = || value.as_str()?.strip_suffix('%')?.parse::<f64>().ok();
            let share = || Some(round(percent()? * f64::from(replicas) / 100.0));
            value.as_f64().or_else(share).map(|amount| amount as u32)
        };
        let surge = amount("maxSurge", f64::ceil).unwrap_or(1);
        let unavailable = amount("maxUnavailable", f64::floor).unwrap_or(0);
        Self {
            replicas,
            surge: surge.min(replicas),
            // With neither, a rollout could never take a step.
            unavailable: unavailable.max(u32::from(surge == 0)),
            on_delete: strategy["type"] == "OnDelete",
        }
    }

    /// Takes one step towards having only the new set. `old` is oldest first.
    pub(super) fn roll(&self, old: &mut [Set], new: &mut Set) {
        let occupied = |set: &Set| set.replicas.max(set.machines);
        if self.on_delete {
            for set in &mut *old {
                set.replicas = set.replicas.min(set.machines - set.deleting);
            }
        }
        let surge = if self.on_delete { 0 } else { self.surge };
        let taken = old.iter().map(occupied).sum::<u32>() + occupied(new);
        let room = (self.replicas + surge).saturating_sub(taken);
        new.replicas = (new.replicas + room).min(self.replicas);

        let total = old.iter().map(|set| set.replicas).sum::<u32>() + new.replicas;
        let mut spare = total.saturating_sub(self.replicas);
        if !self.on_delete {
            let leaving = |set: &Set| set.machines.saturating_sub(set.replicas);
            let held = self.replicas.saturating_sub(self.unavailable)
                + old.iter().map(leaving).sum::<u32>()
                + leaving(new)
                + new.replicas.saturating_sub(new.available);
            spare = total.saturating_sub(held);
        }
        for only_unavailable in [true, false] {
            for set in &mut *old {
                let kept = if only_unavailable { set.available } else { 0 };
                let step = set.replicas.saturating_sub(kept).min(spare);
                set.replicas -= step;
                spare -= step;
            }
        }
    }

    /// Resizes a rollout that `spec.paused` has stopped: each set keeps its share.
    pub(super) fn share(&self, sets: &mut [Set]) {
        let total: u32 = sets.iter().map(|set| set.replicas).sum();
        let wanted = match sets.iter().filter(|set| set.replicas > 0).count() {
            0 | 1 => self.replicas,
            _ => self.replicas + self.surge,
        };
        let largest = (0..sets.len()).max_by_key(|&index| sets[index].replicas);
        for set in &mut *sets {
            let share = u64::from(set.replicas) * u64::from(wanted) / u64::from(total.max(1));
            set.replicas = share as u32;
        }
        let given: u32 = sets.iter().map(|set| set.replicas).sum();
        if let Some(largest) = largest {
            sets[largest].replicas += wanted - given;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn set(replicas: u32, available: u32) -> Set {
        Set {
            replicas,
            machines: replicas,
            deleting: 0,
            available,
        }
    }

    fn roll(spec: Value, old: Set, mut new: Set) -> (u32, u32) {
        let mut old = [old];
        Strategy::of(&json!({"spec": spec})).roll(&mut old, &mut new);
        (old[0].replicas, new.replicas)
    }

    #[test]
    fn an_old_machine_goes_only_once_a_new_one_is_available() {
        let spec = || json!({"replicas": 3});
        assert_eq!(roll(spec(), set(3, 3), set(0, 0)), (3, 1));
        assert_eq!(roll(spec(), set(3, 3), set(1, 0)), (3, 1));
        assert_eq!(roll(spec(), set(3, 3), set(1, 1)), (2, 1));
    }

    #[test]
    fn a_decrease_is_taken_from_the_new_set_only_when_it_alone_is_too_large() {
        assert_eq!(roll(json!({"replicas": 2}), set(3, 3), set(1, 0)), (2, 1));
        assert_eq!(roll(json!({"replicas": 2}), set(1, 1), set(3, 3)), (1, 2));
    }

    #[test]
    fn percentages_and_on_delete_are_read_from_either_version() {
        let rolling = json!({"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}});
        let spec = json!({"replicas": 10, "strategy": rolling});
        assert_eq!(roll(spec, set(10, 10), set(0, 0)), (8, 3));
        let spec = || json!({"replicas": 3, "rollout": {"strategy": {"type": "OnDelete"}}});
        assert_eq!(roll(spec(), set(3, 3), set(0, 0)), (3, 0));
        assert_eq!(roll(spec(), set(2, 2), set(0, 0)), (2, 1));
    }

    #[test]
    fn a_stopped_rollout_grows_in_proportion() {
        let mut sets = [set(3, 3), set(1, 1)];
        Strategy::of(&json!({"spec": {"replicas": 7}})).share(&mut sets);
        assert_eq!(sets.map(|set| set.replicas), [6, 2]);
    }
}
