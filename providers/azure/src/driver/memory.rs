//! What is remembered about a scale set between reads, and how that corrects a read.
//!
//! Azure accepts a write before it carries it out, and its reads may lag. Until a read shows the
//! write or its operation fails, the group is reported as the write will leave it, and as busy.

use std::{sync::Arc, time::Duration};

use nodelab_provider_api::{Error, InstanceState};
use tokio::time::Instant;

use super::State;
use crate::arm::{
    Operation, Pages,
    model::{ScaleSet, Vm},
};

#[derive(Default)]
pub(super) struct Memory {
    pub(super) vms: Pages<Vm>,
    pub(super) last_write: Option<Write>,
    /// An ETag that a write found out of date, and when.
    pub(super) refused_etag: Option<(String, Instant)>,
    /// When the scale set began to have places with no VM.
    filling_since: Option<Instant>,
    /// The latest version of the scale set, and when a read last showed it.
    newest: Option<(Arc<ScaleSet>, Instant)>,
}

/// A write that Azure accepted.
#[derive(Clone)]
pub(super) struct Write {
    effect: Effect,
    etag_before: Option<String>,
    capacity_before: u32,
    pub(super) accepted_at: Instant,
    /// When there was last reason to expect the effect.
    pub(super) expected_at: Instant,
    /// The write's operation, or `None` once that has ended or if it cannot be followed.
    pub(super) operation: Option<Operation>,
    pub(super) failure: Option<Error>,
}

#[derive(Clone)]
pub(super) enum Effect {
    Resize(u32),
    Delete(Vec<String>),
    Revive(String),
}

impl Memory {
    /// The scale set as read, unless its ETag shows that the reply is older than an earlier one.
    pub(super) fn newest(&mut self, read: ScaleSet, read_lag: Duration) -> Arc<ScaleSet> {
        // Another scale set has taken the name, and its ETags count from the start.
        if (self.newest.as_ref()).is_some_and(|(known, _)| known.created != read.created) {
            *self = Self::default();
        }
        if let Some((known, seen_at)) = &self.newest
            && read.is_older_than(known)
            && seen_at.elapsed() < read_lag
        {
            return known.clone();
        }
        let (set, _) = self.newest.insert((Arc::new(read), Instant::now()));
        set.clone()
    }

    /// Marks a read as unsafe to build on, for no longer than reads may lag.
    pub(super) fn doubt(&mut self, state: &mut State, read_lag: Duration) {
        let set = &state.detail.set;
        // The VMs of the empty places may be about to appear, or missing only from a list that lags.
        let is_filling = state.unfilled() > 0;
        self.filling_since = is_filling.then(|| self.filling_since.unwrap_or_else(Instant::now));
        let refused_at = (self.refused_etag.as_ref())
            .filter(|(etag, _)| set.etag.as_ref() == Some(etag))
            .map(|(_, at)| *at);
        let mut doubts = self.filling_since.into_iter().chain(refused_at);
        state.busy = doubts.any(|since| since.elapsed() < read_lag);
    }
}

impl Write {
    pub(super) fn new(before: &State, effect: Effect, operation: Option<Operation>) -> Self {
        Self {
            effect,
            etag_before: before.detail.set.etag.clone(),
            capacity_before: before.detail.capacity,
            accepted_at: Instant::now(),
            expected_at: Instant::now(),
            operation,
            failure: None,
        }
    }

    /// Whether this is a resize that is still open, and would now undo someone else's increase.
    pub(super) fn is_outgrown(&self, capacity: u32) -> bool {
        let is_below = |own: u32| own.max(self.capacity_before) < capacity;
        self.operation.is_some() && matches!(self.effect, Effect::Resize(own) if is_below(own))
    }

    /// Corrects a read so that it shows this write. The read must have begun after the write was last
    /// updated.
    pub(super) fn correct(&self, state: &mut State, read_lag: Duration) {
        if let Some(failure) = &self.failure {
            // Any later change cancels an operation, even one that has had its effect.
            let was_only_overtaken = failure.code() == Some("OperationPreempted")
                && matches!(self.effect, Effect::Resize(capacity) if state.target >= capacity);
            state.write_failure = (!was_only_overtaken).then(|| failure.clone());
            return;
        }
        if self.expected_at.elapsed() >= read_lag {
            return;
        }
        let is_running = self.operation.is_some();
        let is_untouched =
            state.target == self.capacity_before && state.detail.set.etag == self.etag_before;
        match &self.effect {
            Effect::Resize(capacity)
                if is_untouched && (is_running || *capacity != state.target) =>
            {
                let is_stuck = is_running && self.accepted_at.elapsed() >= read_lag;
                state.target = *capacity;
                state.busy = !is_stuck;
                state.detail.has_stuck_resize = is_stuck;
            }
            Effect::Resize(_) => {}
            Effect::Delete(names) => {
                let lingering = set_state(state, names, InstanceState::Deleting);
                if lingering || is_untouched {
                    let still_counted = state.unfilled().min(names.len() as u32);
                    state.target -= still_counted;
                    state.busy |= lingering || still_counted > 0;
                }
            }
            Effect::Revive(name) if is_running => {
                set_state(state, std::slice::from_ref(name), InstanceState::Creating);
            }
            Effect::Revive(_) => state.write_finished = true,
        }
    }
}

/// Sets the state of the named VMs, except those being deleted. Returns whether it set any.
fn set_state(group: &mut State, names: &[String], state: InstanceState) -> bool {
    let mut changed = false;
    for instance in &mut group.instances {
        let is_named = instance
            .cloud_name
            .as_ref()
            .is_some_and(|name| names.contains(name));
        if is_named && instance.state != InstanceState::Deleting {
            instance.state = state.clone();
            changed = true;
        }
    }
    changed
}
