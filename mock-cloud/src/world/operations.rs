//! Writes that are accepted now and succeed, fail or hang later.

use std::time::Duration;

use super::{LaunchFailure, Serial, Task, World, rules::Subject};
use crate::{
    CallClass, Phase,
    fault::Effect,
    ledger::{Cause, Event},
};

const OPERATIONS_KEPT: usize = 2000;

/// What an operation does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Change {
    /// Sets the target.
    Resize(u32),
    /// Raises the target by instances whose names the caller chose.
    Create(Vec<String>),
    /// Ends instances and lowers the target.
    Delete(Vec<Serial>),
    /// Creates instances anew under their old names.
    Recreate(Vec<Serial>),
    /// Powers on stopped instances.
    Start(Vec<Serial>),
}

/// A write that the cloud has accepted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Operation {
    /// The name of the operation's group.
    pub group: String,
    /// What the operation does.
    pub change: Change,
    /// When the operation was accepted.
    pub started_at: Duration,
    /// When the operation ended, if it has.
    pub ended_at: Option<Duration>,
    /// How far the operation has come.
    pub progress: Progress,
    /// The instances that the operation launched or is ending.
    pub instances: Vec<Serial>,
    cause: Cause,
    /// The group's target when it was accepted.
    target_then: u32,
}

/// How far an operation has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Progress {
    /// The operation is accepted, and has had no effect yet.
    Queued,
    /// The operation is accepted, has had no effect, and will fail.
    Doomed,
    /// The operation has taken effect, and instances are still starting or ending.
    Applied,
    /// The operation is complete.
    Succeeded,
    /// The operation took effect, but some instance could not be created.
    LaunchFailed(LaunchFailure),
    /// The operation failed without taking effect.
    Failed,
    /// A newer resize replaced the operation before it took effect.
    Superseded,
}

impl Change {
    fn class(&self) -> CallClass {
        match self {
            Self::Resize(_) | Self::Create(_) | Self::Start(_) => CallClass::Resize,
            Self::Delete(_) | Self::Recreate(_) => CallClass::Delete,
        }
    }
}

impl World {
    /// Accepts a write, and unless a rule strikes applies it at once. Returns the operation's id.
    pub fn start_operation(&mut self, group: &str, change: Change, cause: &Cause) -> u64 {
        let id = self
            .fleet
            .operations
            .last_key_value()
            .map_or(1, |(id, _)| id + 1);
        if matches!(change, Change::Resize(_)) {
            let is_overtaken = |older: &&mut Operation| {
                older.group == group
                    && older.progress == Progress::Queued
                    && matches!(older.change, Change::Resize(_))
            };
            for older in self.fleet.operations.values_mut().filter(is_overtaken) {
                older.progress = Progress::Superseded;
                older.ended_at = Some(self.now);
            }
        }
        let operation = Operation {
            group: group.to_owned(),
            change,
            started_at: self.now,
            ended_at: None,
            progress: Progress::Queued,
            instances: Vec::new(),
            cause: cause.clone(),
            target_then: self.fleet.group(group).map_or(0, |group| group.target),
        };
        let zone = self.fleet.group(group).map(|group| group.zones[0].clone());
        let doomed = self
            .strike(
                Effect::OperationFails,
                &subject(&operation, zone.as_deref()),
            )
            .is_some();
        let progress = if doomed {
            Progress::Doomed
        } else {
            Progress::Queued
        };
        self.fleet.operations.insert(
            id,
            Operation {
                progress,
                ..operation
            },
        );
        if self.fleet.operations.len() > OPERATIONS_KEPT {
            self.fleet.operations.pop_first();
        }
        if doomed {
            self.schedule(self.beat() * 3, Task::CheckOperation(id))
        } else {
            self.check_operation(id)
        }
        id
    }

    pub(super) fn check_operation(&mut self, id: u64) {
        let Some(mut operation) = self
            .fleet
            .operations
            .get(&id)
            .filter(|op| op.ended_at.is_none())
            .cloned()
        else {
            return;
        };
        let zone = self
            .fleet
            .group(&operation.group)
            .map(|group| group.zones[0].clone());
        operation.progress = match operation.progress {
            Progress::Doomed => Progress::Failed,
            Progress::Queued
                if self.is_hung(&subject(&operation, zone.as_deref()), operation.started_at) =>
            {
                return self.schedule(self.retry_interval() / 6, Task::CheckOperation(id));
            }
            Progress::Queued => {
                if operation.started_at < self.now {
                    self.note_if_orphaned(&operation.group, &operation.cause);
                    self.note_if_overtaken(&operation);
                }
                operation.instances = self.apply(&operation);
                Progress::Applied
            }
            _ => {
                let instances = || {
                    operation
                        .instances
                        .iter()
                        .filter_map(|serial| self.fleet.instance(*serial))
                };
                let waits_for = if matches!(operation.change, Change::Delete(_)) {
                    Phase::Terminating
                } else {
                    Phase::Creating
                };
                match instances().find_map(|instance| {
                    if instance.phase == Phase::Failed {
                        instance.failure
                    } else {
                        None
                    }
                }) {
                    _ if instances().any(|instance| instance.phase == waits_for) => {
                        Progress::Applied
                    }
                    Some(failure) => Progress::LaunchFailed(failure),
                    None => Progress::Succeeded,
                }
            }
        };
        if operation.progress == Progress::Applied {
            self.schedule(self.beat(), Task::CheckOperation(id));
        } else {
            operation.ended_at = Some(self.now);
        }
        self.fleet.operations.insert(id, operation);
    }

    /// Records a race if someone else has resized the group since a stuck create or delete was accepted, and
    /// the change was within bounds then. The caller cannot withdraw such a change.
    fn note_if_overtaken(&mut self, operation: &Operation) {
        let (Some(group), Cause::Request { seq, .. }) =
            (self.fleet.group(&operation.group), &operation.cause)
        else {
            return;
        };
        let then = operation.target_then as usize;
        let was_within = match &operation.change {
            Change::Create(names) => then + names.len() <= group.spec.max as usize,
            Change::Delete(serials) => then >= group.spec.min as usize + serials.len(),
            _ => false,
        };
        let by_another = matches!(group.target_cause, Cause::Fault { .. });
        if was_within && by_another && group.resized_seq > *seq {
            self.record(Event::Window {
                group: operation.group.clone(),
                request: *seq,
                name: Event::RESIZED_WHILE_QUEUED.into(),
                since: *seq,
            });
        }
    }

    /// Returns the instances that the operation now waits for.
    fn apply(&mut self, operation: &Operation) -> Vec<Serial> {
        let name = &operation.group;
        let cause = &operation.cause;
        let first_new = self.next_serial;
        match &operation.change {
            Change::Resize(target) => {
                self.set_target(name, *target, cause);
                self.reconcile_now(name);
            }
            Change::Create(names) => {
                let Some(group) = self.fleet.group(name) else {
                    return Vec::new();
                };
                let mut zones: Vec<_> = self
                    .by_zone(group)
                    .iter()
                    .map(|(zone, i)| (i.len(), (*zone).to_owned()))
                    .collect();
                let added = u32::try_from(names.len()).unwrap_or(u32::MAX);
                self.set_target(name, group.target.saturating_add(added), cause);
                for instance_name in names {
                    zones.sort();
                    self.launch(name, &zones[0].1, Some(instance_name), cause);
                    zones[0].0 += 1;
                }
                self.forget_met_claims(name);
            }
            Change::Delete(serials) => self.delete_instances(serials, true, cause),
            Change::Recreate(serials) => {
                for serial in serials {
                    self.recreate(*serial, cause);
                }
            }
            Change::Start(serials) => {
                for serial in serials {
                    self.restart(*serial, cause);
                }
            }
        }
        match &operation.change {
            Change::Resize(_) | Change::Create(_) => (first_new..self.next_serial).collect(),
            Change::Delete(serials) | Change::Recreate(serials) | Change::Start(serials) => {
                serials.clone()
            }
        }
    }
}

fn subject<'a>(operation: &'a Operation, zone: Option<&'a str>) -> Subject<'a> {
    Subject {
        group: Some(&operation.group),
        zone,
        call: Some(operation.change.class()),
        ..Subject::default()
    }
}
