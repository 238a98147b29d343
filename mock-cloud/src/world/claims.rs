//! Finds the cause of each instance that the cloud launches or ends to meet a target. A resize is the cause
//! of as many as it asked for, oldest resize first. The cloud is the cause of the rest.

use std::collections::VecDeque;

use super::{Group, World};
use crate::ledger::Cause;

/// Resizes that are not yet met, oldest first, each with how many instances it still asks for.
#[derive(Clone, Debug, Default)]
pub(super) struct Claims(VecDeque<(Cause, u32)>);

impl Claims {
    /// Returns the cause of the next launch or termination.
    pub(super) fn next_cause(&self) -> Cause {
        (self.0.front()).map_or(Cause::Cloud, |(cause, _)| cause.clone())
    }

    /// Counts the next instance as launched or ended, and returns the cause.
    pub(super) fn meet_one(&mut self) -> Cause {
        let cause = self.next_cause();
        if let Some((_, count)) = self.0.front_mut() {
            *count -= 1;
            if *count == 0 {
                self.0.pop_front();
            }
        }
        cause
    }

    /// A resize has changed how many instances are to come, or to go.
    fn follow(&mut self, before: u32, after: u32, cause: &Cause) {
        self.keep_at_most(before);
        if after > before {
            self.0.push_back((cause.clone(), after - before));
        } else {
            self.cancel_latest(before - after);
        }
    }

    fn keep_at_most(&mut self, most: u32) {
        let claimed: u32 = self.0.iter().map(|(_, count)| count).sum();
        self.cancel_latest(claimed.saturating_sub(most));
    }

    fn cancel_latest(&mut self, mut unwanted: u32) {
        while let Some((_, count)) = self.0.back_mut() {
            if *count > unwanted {
                *count -= unwanted;
                return;
            }
            unwanted -= *count;
            self.0.pop_back();
        }
    }
}

impl World {
    /// Call this before a target moves. A lowering that only gives up a missing instance has no victim.
    pub(super) fn claim(&mut self, name: &str, to: u32, cause: &Cause) {
        if let Some((group, filled)) = self.with_filled(name) {
            let from = group.target;
            let [missing, will_miss] = [from, to].map(|target| target.saturating_sub(filled));
            let [excess, will_exceed] = [from, to].map(|target| filled.saturating_sub(target));
            group.launch_claims.follow(missing, will_miss, cause);
            group.end_claims.follow(excess, will_exceed, cause);
        }
    }

    /// Drops the claims that something else has met, such as a preemption after a lowering.
    pub(super) fn forget_met_claims(&mut self, name: &str) {
        if let Some((group, filled)) = self.with_filled(name) {
            (group.launch_claims).keep_at_most(group.target.saturating_sub(filled));
            (group.end_claims).keep_at_most(filled.saturating_sub(group.target));
        }
    }

    /// A group whose target the world meets, and how many instances fill that target.
    fn with_filled(&mut self, name: &str) -> Option<(&mut Group, u32)> {
        if !self.policies.meets_target {
            return None;
        }
        let group = self.fleet.group(name)?;
        let members = self.fleet.members(group);
        let filled = members.map(|i| u32::from(i.fills_target())).sum();
        Some((self.fleet.groups.get_mut(name)?, filled))
    }
}
