//! What the provider believes about one group: the last read, corrected by its own last write.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::{GroupState, signs::Signs};
use crate::{Error, Instance, InstanceId, InstanceState, Result};

/// How many departed instances are remembered, so that deleting one again is no error.
const REMEMBERED: usize = 1024;

/// The effect that a write should have.
#[derive(Clone, Debug)]
pub(super) struct Write {
    pub(super) target_before: u32,
    pub(super) target_after: u32,
    pub(super) removed: Vec<Instance>,
    /// Instances of the same batch whose reply was lost.
    pub(super) maybe_removed: Vec<Instance>,
    /// False when the reply was lost.
    pub(super) accepted: bool,
}

impl Write {
    /// Whether a read includes this write, or at least is newer than it.
    pub(super) fn shows_in<D>(&self, state: &GroupState<D>) -> bool {
        let keeps_target = self.target_before == self.target_after;
        // A replacement under the old name may be running again before any read sees it start.
        let is_reborn = |instance: &Instance| {
            let mut listed = state.instances.iter();
            listed.any(|now| is_same(now, instance) && now.incarnation != instance.incarnation)
        };
        let mut named = self.removed.iter().chain(&self.maybe_removed);
        (keeps_target || state.target != self.target_before)
            && named.all(|i| has_left(i, state) || (keeps_target && is_reborn(i)))
    }
}

/// Whether an instance has left the group. A replacement may keep the name, so an instance that was
/// running or stopped and is now being created also counts as having left.
pub(super) fn has_left<D>(instance: &Instance, state: &GroupState<D>) -> bool {
    state
        .instances
        .iter()
        .find(|listed| is_same(listed, instance))
        .is_none_or(|listed| match listed.state {
            InstanceState::Deleting => true,
            InstanceState::Requested | InstanceState::Creating => {
                matches!(
                    instance.state,
                    InstanceState::Running | InstanceState::Stopped
                )
            }
            _ => false,
        })
}

fn is_same(a: &Instance, b: &Instance) -> bool {
    (a.id.is_some() && a.id == b.id) || (a.cloud_name.is_some() && a.cloud_name == b.cloud_name)
}

pub(super) struct View<D> {
    read: Arc<GroupState<D>>,
    /// The place in the provider's order of events at which that read began.
    read_order: u64,
    /// A write that no read has shown yet. There is never a second: the next write waits.
    unseen: Option<(Write, Instant)>,
    last_write_was_growth: bool,
    wrote_at: Option<Instant>,
    /// Targets that the group has left and machines that we deleted, while a read may still show them.
    past_targets: Vec<(u32, Instant)>,
    deleted: Vec<(Instance, Instant)>,
    /// Whether the latest read was set aside as older than the one before it.
    behind: bool,
    departed: VecDeque<InstanceId>,
    pub(super) signs: Signs,
    /// Set while the group is broken or gone.
    pub(super) problem: Option<Error>,
    /// Set once discovery has stopped matching the group. It may be someone else's now.
    pub(super) disowned: bool,
}

impl<D> View<D> {
    pub(super) fn new(state: GroupState<D>, order: u64) -> Self {
        Self {
            read: Arc::new(state),
            read_order: order,
            unseen: None,
            last_write_was_growth: false,
            wrote_at: None,
            past_targets: Vec::new(),
            deleted: Vec::new(),
            behind: false,
            departed: VecDeque::new(),
            signs: Signs::default(),
            problem: None,
            disowned: false,
        }
    }

    /// The last read, uncorrected.
    pub(super) fn state(&self) -> &Arc<GroupState<D>> {
        &self.read
    }

    /// Takes in a read, unless a later read or write has overtaken it.
    pub(super) fn observe(&mut self, mut state: GroupState<D>, order: u64, read_lag: Duration) {
        if order < self.read_order {
            return;
        }
        if (state.created.as_ref().zip(self.read.created.as_ref())).is_some_and(|(a, b)| a != b) {
            *self = Self::new(state, order);
            return;
        }
        let was_behind = self.behind;
        self.past_targets.retain(|(_, at)| at.elapsed() < read_lag);
        self.deleted.retain(|(_, at)| at.elapsed() < read_lag);
        self.behind = self.wrote_at.is_some_and(|at| at.elapsed() < read_lag)
            && state.write_failure.is_none()
            && self.shows_the_past(&state)
            && !self.shows_outside_resize(&state);
        if self.behind {
            if !was_behind {
                let group = &state.name;
                let size = state.target;
                tracing::info!(
                    group,
                    size,
                    "reads show the group as it was before our last write; they are set aside for up to {read_lag:?}"
                );
            }
            self.problem = None;
            return;
        }
        let expected = match &self.unseen {
            Some((write, _)) if write.accepted || write.target_after == state.target => {
                write.target_after
            }
            _ => self.read.target,
        };
        self.signs.review(&self.read, expected, &mut state);
        if state.target != self.read.target {
            self.past_targets.push((self.read.target, Instant::now()));
        }
        if let Some((write, at)) = self.unseen.take_if(|(write, _)| write.shows_in(&state))
            && write.target_after < write.target_before
        {
            // Some providers reuse the ids of places that were never filled.
            let machines = write
                .removed
                .into_iter()
                .filter(|i| !i.state.is_undelivered());
            self.deleted.extend(machines.map(|machine| (machine, at)));
        }
        // An operation that is still open may land at any time, so reads have yet to start lagging.
        if let Some((_, at)) =
            (self.unseen.as_mut()).filter(|(write, _)| write.accepted && state.busy)
        {
            *at = Instant::now();
        }
        self.unseen.take_if(|(_, at)| {
            state.write_failure.is_some() || state.write_finished || at.elapsed() >= read_lag
        });
        if state.write_failure.is_some() {
            self.deleted.clear();
        }
        let listed: HashSet<_> = state
            .instances
            .iter()
            .filter_map(|i| i.id.as_ref())
            .collect();
        let before = self
            .read
            .instances
            .iter()
            .filter_map(|instance| instance.id.as_ref());
        self.departed
            .extend(before.filter(|id| !listed.contains(id)).cloned());
        self.departed
            .drain(..self.departed.len().saturating_sub(REMEMBERED));
        self.read = Arc::new(state);
        self.read_order = order;
        self.problem = None;
    }

    /// Whether a read shows the group as it was before our writes. Reads go to replicas that lag by
    /// different amounts, so one that shows a write can be followed by one that does not.
    fn shows_the_past(&self, state: &GroupState<D>) -> bool {
        let is_expected = state.target == self.read.target
            || (self.unseen.as_ref()).is_some_and(|(write, _)| write.target_after == state.target);
        let had_target = self
            .past_targets
            .iter()
            .any(|(target, _)| *target == state.target);
        (had_target && !is_expected)
            || self.deleted.iter().any(|(machine, _)| {
                let mut listed = state.instances.iter();
                listed.any(|i| i.state.counts_toward_target() && is_same(i, machine))
            })
    }

    /// Whether the instances confirm a resize by someone else: there is a new one beyond the target
    /// that we expect, or a new deletion that is not ours. The target and the instances may come from
    /// different requests, so the effects of our own writes prove nothing.
    fn shows_outside_resize(&self, state: &GroupState<D>) -> bool {
        let write = self.unseen.as_ref().map(|(write, _)| write);
        let expected = write.map_or(self.read.target, |write| write.target_after);
        let known: HashMap<_, _> = self
            .read
            .instances
            .iter()
            .map(|i| (&i.id, &i.state))
            .collect();
        let mut listed = state.instances.iter();
        if state.target > expected {
            let is_new = |i: &Instance| {
                !known.contains_key(&i.id) && i.id.as_ref().is_some_and(|id| !self.has_departed(id))
            };
            return state.target - state.unfilled() > expected && listed.any(is_new);
        }
        let is_ours = |listed: &Instance| {
            let unseen = write
                .into_iter()
                .flat_map(|write| write.removed.iter().chain(&write.maybe_removed));
            let mut ours = unseen.chain(self.deleted.iter().map(|(machine, _)| machine));
            ours.any(|instance| is_same(instance, listed))
        };
        state.target < expected
            && listed.any(|i| {
                i.state == InstanceState::Deleting
                    && known.get(&i.id).is_some_and(|before| **before != i.state)
                    && !is_ours(i)
            })
    }

    /// The target that an increase whose reply was lost would give, until a read settles it.
    pub(super) fn doubted_growth(&self) -> Option<u32> {
        let (write, _) = self.unseen.as_ref()?;
        (!write.accepted && self.last_write_was_growth).then_some(write.target_after)
    }

    pub(super) fn record(&mut self, write: Write, order: u64) {
        self.wrote_at = Some(Instant::now());
        self.last_write_was_growth = write.target_after > write.target_before;
        self.unseen = Some((write, Instant::now()));
        self.read_order = order;
    }

    /// Whether the last read shows all that has been asked of the cloud.
    pub(super) fn is_settled(&self) -> bool {
        self.unseen.is_none() && !self.behind && !self.read.busy
    }

    pub(super) fn has_departed(&self, id: &InstanceId) -> bool {
        self.departed.contains(id)
    }

    pub(super) fn target(&self) -> Result<u32> {
        self.check()?;
        Ok(self
            .accepted_write()
            .map_or(self.read.target, |write| write.target_after))
    }

    pub(super) fn instances(&self) -> Result<Vec<Instance>> {
        let target = self.target()? as usize;
        let write = self.accepted_write();
        let mut instances = self.read.instances.clone();
        for instance in &mut instances {
            if write.is_some_and(|write| {
                write
                    .removed
                    .iter()
                    .any(|removed| is_same(removed, instance))
            }) {
                instance.state = InstanceState::Deleting;
            }
        }
        let filled = instances
            .iter()
            .filter(|instance| instance.state.counts_toward_target())
            .count();
        let unfilled = target.saturating_sub(filled);
        // A failure that the cloud reported before our increase says nothing about the new places.
        let failed = if self.read.launch_failure.is_some() {
            unfilled.min(self.read.unfilled() as usize)
        } else {
            0
        };
        instances.extend((0..unfilled).map(|place| {
            Instance::unnamed(match &self.read.launch_failure {
                Some(error) if place < failed => InstanceState::Failed(error.clone()),
                _ => InstanceState::Requested,
            })
        }));
        Ok(instances)
    }

    pub(super) fn increase_failure(&self) -> Option<Error> {
        let shows_on_an_instance = (self.read.launch_failure.is_some() && self.read.unfilled() > 0)
            || self
                .read
                .instances
                .iter()
                .any(|instance| matches!(instance.state, InstanceState::Failed(_)));
        let is_current = self.last_write_was_growth && self.unseen.is_none();
        if is_current && !shows_on_an_instance {
            self.read.write_failure.clone()
        } else {
            None
        }
    }

    fn accepted_write(&self) -> Option<&Write> {
        self.unseen
            .as_ref()
            .map(|(write, _)| write)
            .filter(|write| write.accepted)
    }

    fn check(&self) -> Result<()> {
        match &self.problem {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }
}
