//! Work to do now, and work to do later.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::Instant;

use crate::embedded::store::{Key, Kind};

/// A piece of work. Earlier variants run first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Task {
    /// Make a node's taints follow its conditions.
    Node(Arc<str>),
    /// Evict a pod that does not, or no longer does, tolerate its node's NoExecute taints.
    Tolerations(Key),
    /// Remove the pods of a node that does not exist.
    Stranded(Arc<str>),
    /// Delete an object whose owners are gone, or release an owner whose dependents are.
    Collect(Kind, Key),
    Expire(Kind, Key),
    Namespace(Arc<str>),
    NamespaceEmptied(Arc<str>),
    Budget(Key),
    /// Give one node the pod of one DaemonSet, or take it away.
    Daemon(Key, Arc<str>),
    /// Bind a claim, or ask for its volume.
    Claim(Key),
    /// Say whether a volume is free, bound or released.
    Volume(Key),
    /// Make the claims of a pod's ephemeral volumes.
    Ephemeral(Key),
    Schedule,
    Workload(Kind, Key),
}

#[derive(Default)]
pub(super) struct Agenda {
    due: BTreeSet<Task>,
    later: BTreeSet<(Instant, Task)>,
}

impl Agenda {
    pub(super) fn add(&mut self, task: Task) {
        self.due.insert(task);
    }

    pub(super) fn add_at(&mut self, time: Instant, task: Task) {
        self.later.insert((time, task));
    }

    pub(super) fn pop(&mut self) -> Option<Task> {
        self.due.pop_first()
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.later.first().map(|(time, _)| *time)
    }

    pub(super) fn wake(&mut self, now: Instant) {
        while self.next_deadline().is_some_and(|time| time <= now) {
            self.due
                .extend(self.later.pop_first().map(|(_, task)| task));
        }
    }
}
