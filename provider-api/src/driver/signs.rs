//! Signs that a read of a group is false: it contradicts itself, or the one before it.

use std::{collections::HashSet, time::Duration};

use tokio::time::Instant;

use super::GroupState;

#[derive(Default)]
pub(super) struct Signs {
    /// The size in the latest read, if that fell below the machines which the same read listed.
    pub(super) impossible_size: Option<u32>,
    /// Whether the latest read is the first to show a lower target that this provider did not set.
    pub(super) has_just_fallen: bool,
    /// When a machine last left the list with no sign of ending.
    lost_machines_at: Option<Instant>,
    /// When the size last fell to 0 and took several machines along, with no sign of ending.
    emptied_at: Option<Instant>,
    /// When the group began to have machines beyond a size that it was seen to keep.
    surging_since: Option<Instant>,
}

impl Signs {
    /// Compares a read with the one before it, and replaces an impossible size in `read` with the
    /// `expected` one, or with the number of machines if that is larger.
    pub(super) fn review<D>(
        &mut self,
        before: &GroupState<D>,
        expected: u32,
        read: &mut GroupState<D>,
    ) {
        let has_fallen = read.target < before.target.min(expected);
        self.impossible_size = (has_fallen && read.surplus() > 0).then_some(read.target);
        self.has_just_fallen = has_fallen;
        if self.impossible_size.is_some() {
            read.target = expected.max(read.filled());
        }
        if read.surplus() == 0 {
            self.surging_since = None;
        } else if before.surplus() == 0 {
            self.surging_since = Some(Instant::now());
        }
        if has_fallen && read.instances.is_empty() && before.filled() > 1 {
            self.emptied_at = Some(Instant::now());
        } else if !read.instances.is_empty() {
            self.emptied_at = None;
        }
        if read.unfilled() > 0 {
            let listed: HashSet<_> = (read.instances.iter())
                .map(|instance| (&instance.cloud_name, &instance.id))
                .collect();
            let mut machines = (before.instances.iter())
                .filter(|i| i.state.counts_toward_target() && !i.state.is_undelivered());
            if machines.any(|machine| !listed.contains(&(&machine.cloud_name, &machine.id))) {
                self.lost_machines_at = Some(Instant::now());
            }
        }
    }

    pub(super) fn has_lost_machines(&self, read_lag: Duration) -> bool {
        (self.lost_machines_at).is_some_and(|at| at.elapsed() < read_lag)
    }

    pub(super) fn was_just_emptied(&self, read_lag: Duration) -> bool {
        (self.emptied_at).is_some_and(|at| at.elapsed() < read_lag)
    }

    /// Whether the surplus has lasted too long to come from a size that lags behind the list.
    pub(super) fn has_lasting_surge(&self, read_lag: Duration) -> bool {
        (self.surging_since).is_some_and(|since| since.elapsed() >= read_lag)
    }
}
