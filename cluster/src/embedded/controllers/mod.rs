//! The controllers. One task feeds them every write, and runs the work that they put on the agenda.
//!
//! Every pending write is observed before each piece of work, so no controller acts on a stale view.

mod agenda;
mod budget;
mod collector;
mod cron_job;
mod daemon_set;
mod deployment;
mod job;
mod node;
mod replica_set;
mod scheduler;
mod stateful_set;
mod template;
mod volumes;

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::{Instant, sleep_until};

use self::agenda::{Agenda, Task};
use super::Shared;
use super::failure::Result;
use super::store::{Change, Kind, Store};

/// How many writes and tasks are handled before clients get a turn.
const BATCH: usize = 512;

pub(super) async fn run(shared: Arc<Shared>) {
    let mut controllers = Controllers::default();
    while !shared.stopped.is_cancelled() {
        if controllers.work(&mut shared.store()) {
            tokio::task::yield_now().await;
            continue;
        }
        let next = controllers.agenda.next_deadline();
        tokio::select! {
            biased;
            () = shared.stopped.cancelled() => {}
            () = shared.written.notified() => {}
            () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
        }
    }
}

/// Whether a write is of no interest to any controller.
pub(super) fn ignores(change: &Change) -> bool {
    change.kind == Kind::LEASE && !change.alters(|lease| (&lease.owners, lease.deleting))
}

#[derive(Default)]
struct Controllers {
    agenda: Agenda,
    /// Tasks that the rules refused, to be tried again when a PriorityClass appears.
    refused: BTreeSet<Task>,
    budgets: budget::Budgets,
    daemon_sets: daemon_set::DaemonSets,
    jobs: job::Jobs,
    nodes: node::Nodes,
    scheduler: scheduler::Scheduler,
}

impl Controllers {
    /// Does one batch of work, and says whether there may be more.
    fn work(&mut self, store: &mut Store) -> bool {
        self.agenda.wake(Instant::now());
        let mut done = 0;
        while done < BATCH {
            while let Some(change) = store.changes.pop_front() {
                self.observe(store, &change);
                done += 1;
            }
            let Some(task) = self.agenda.pop() else {
                return false;
            };
            if let Err(failure) = self.perform(store, &task) {
                tracing::debug!(?task, failure.message, "a controller's write was refused");
                if failure.code == 403 && matches!(task, Task::Workload(..) | Task::Daemon(..)) {
                    self.refused.insert(task);
                }
            }
            done += 1;
        }
        true
    }

    fn observe(&mut self, store: &Store, change: &Change) {
        let agenda = &mut self.agenda;
        if change.kind == Kind::PRIORITY_CLASS {
            for task in std::mem::take(&mut self.refused).into_iter() {
                agenda.add(task);
            }
        }
        self.scheduler.observe(store, change, agenda);
        self.nodes
            .observe(store, change, self.scheduler.snapshot(), agenda);
        self.budgets.observe(store, change, agenda);
        self.daemon_sets.observe(store, change, agenda);
        self.jobs.observe(store, change);
        collector::observe(store, change, agenda);
        template::observe(change, agenda);
        volumes::observe(store, change, agenda);
    }

    fn perform(&mut self, store: &mut Store, task: &Task) -> Result<()> {
        let agenda = &mut self.agenda;
        match task {
            Task::Budget(key) => self.budgets.sync(store, key),
            Task::Node(name) => node::sync_taints(store, name),
            Task::Tolerations(key) => {
                self.nodes
                    .enforce_taints(store, key, self.scheduler.snapshot(), agenda)
            }
            Task::Stranded(name) => self.nodes.collect_pods(store, name),
            Task::Collect(kind, key) => collector::collect(store, *kind, key),
            Task::Expire(kind, key) => collector::expire(store, *kind, key),
            Task::Namespace(name) => collector::sync_namespace(store, name),
            Task::NamespaceEmptied(name) => collector::finish_namespace(store, name),
            Task::Daemon(key, node) => {
                self.daemon_sets
                    .sync_node(store, key, node, self.scheduler.snapshot(), agenda)
            }
            Task::Claim(key) => {
                volumes::sync_claim(store, key, self.scheduler.snapshot().volumes())
            }
            Task::Volume(key) => volumes::sync_volume(store, key),
            Task::Ephemeral(key) => volumes::make_ephemeral_claims(store, key),
            Task::Schedule => self.scheduler.step(store, agenda),
            Task::Workload(kind, key) => {
                let Some(object) = store.get(*kind, key).filter(|object| !object.deleting) else {
                    return Ok(());
                };
                match *kind {
                    Kind::DEPLOYMENT => deployment::sync(store, &object),
                    Kind::REPLICA_SET => replica_set::sync(store, &object),
                    Kind::DAEMON_SET => self.daemon_sets.sync_status(store, &object),
                    Kind::STATEFUL_SET => stateful_set::sync(store, &object),
                    Kind::CRON_JOB => cron_job::sync(store, &object, agenda),
                    _ => self.jobs.sync(store, &object, agenda),
                }
            }
        }
    }
}
