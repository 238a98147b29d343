//! Replacing a group's instances a few at a time, as an upgrade of its nodes does.

use std::{collections::VecDeque, time::Duration};

use super::{Group, Instance, Kept, Serial, Task, World};
use crate::{Phase, ledger::Cause};

const TURNOVERS_KEPT: usize = 100;
/// A turnover that gets no further for this many minutes has failed.
const PATIENCE_MINUTES: u32 = 60;
const DRAIN_MINUTES: u32 = 15;

/// The settings for how a turnover replaces instances.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Pace {
    /// How many instances are replaced together. At least one is.
    pub at_once: usize,
    /// Whether the successors are launched before the old instances end.
    pub launches_first: bool,
    /// How long a successor must have run before the turnover goes on.
    pub warmup: Duration,
    /// Whether the turnover waits for an instance that is protected from scale-in.
    pub waits_for_protected: bool,
    /// Whether the turnover waits for an instance on standby.
    pub waits_for_standby: bool,
    /// What becomes of the old instances' pods.
    pub drain: Drain,
}

/// What a turnover does about the pods of an instance before it ends it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Drain {
    /// The turnover evicts no pods.
    #[default]
    Never,
    /// The turnover evicts the pods, and fails if some are left after fifteen minutes.
    OrFail,
    /// The turnover evicts the pods, and ends the instance after fifteen minutes even if some are left.
    OrForce,
}

/// How a turnover came to its end.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Ending {
    /// Every instance has been replaced.
    Done,
    /// Someone cancelled the turnover.
    Cancelled,
    /// Successors did not come, or an instance stayed protected.
    Stuck,
    /// A Node's pods could not be evicted.
    Undrained,
}

/// One replacement of a group's instances.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Turnover {
    /// The turnover's id, which is unique in the world.
    pub id: u64,
    /// When the turnover was asked for.
    pub began_at: Duration,
    /// How and when the turnover ended, if it has.
    pub ended: Option<(Ending, Duration)>,
    /// How many instances the turnover set out to replace.
    pub total: usize,
    /// Any other details that the cloud's API reports about the turnover.
    pub details: Kept,
    pace: Pace,
    cause: Cause,
    waiting: VecDeque<Serial>,
    /// The old instances whose successors have been asked for.
    leaving: Vec<Serial>,
    is_draining: bool,
    stepped_at: Duration,
}

impl Turnover {
    /// Returns how many instances the turnover has yet to end.
    pub fn left(&self) -> usize {
        self.waiting.len() + self.leaving.len()
    }
}

impl Group {
    /// The turnover that is under way.
    pub fn turnover(&self) -> Option<&Turnover> {
        self.turnovers.back().filter(|it| it.ended.is_none())
    }
}

impl World {
    /// Begins to replace the `old` instances, and returns the turnover's id. The group must have no turnover under way.
    pub fn begin_turnover(
        &mut self,
        name: &str,
        old: Vec<Serial>,
        pace: Pace,
        details: Kept,
        cause: &Cause,
    ) -> u64 {
        let id = self.ledger.next_seq();
        let now = self.now;
        if let Some(group) = self.fleet.groups.get_mut(name) {
            if group.turnovers.len() == TURNOVERS_KEPT {
                group.turnovers.pop_front();
            }
            group.turnovers.push_back(Turnover {
                id,
                began_at: now,
                ended: None,
                total: old.len(),
                details,
                pace,
                cause: cause.clone(),
                waiting: old.into(),
                leaving: Vec::new(),
                is_draining: false,
                stepped_at: now,
            });
            self.schedule(self.beat(), Task::TurnOver(name.into()));
        }
        id
    }

    /// Ends the turnover under way. Instances that were about to go count toward the target again.
    pub fn end_turnover(&mut self, name: &str, ending: Ending) {
        let group = self.fleet.groups.get_mut(name);
        let open = group.and_then(|group| group.turnovers.back_mut());
        let Some(turnover) = open.filter(|it| it.ended.is_none()) else {
            return;
        };
        turnover.ended = Some((ending, self.now));
        for serial in turnover.leaving.clone() {
            self.change_instance(serial, |it| {
                it.outgoing = false;
                it.is_draining = false;
                it.is_drained = false;
            });
        }
        self.behaviour.group_changed(self, name);
        self.reconcile_soon(name);
    }

    pub(super) fn turn_over(&mut self, name: &str) {
        let Some((group, open)) =
            (self.fleet.group(name)).and_then(|it| Some((it, it.turnover()?)))
        else {
            return;
        };
        let mut turnover = open.clone();
        let is_paused = !self.behaviour.may_turn_over(group);
        let is_warm = |it: &&Instance| {
            let has_warmed = it.original || it.changed_at + open.pace.warmup <= self.now;
            it.fills_target() && it.phase != Phase::Creating && has_warmed
        };
        let is_whole = self.fleet.members(group).filter(is_warm).count() >= group.target as usize;
        let is_there = |serial: &Serial| {
            (self.fleet.instance(*serial))
                .is_some_and(|it| it.group == name && it.phase != Phase::Terminating)
        };
        turnover.waiting.retain(is_there);
        turnover.leaving.retain(is_there);

        let mut ending = None;
        if is_paused {
            turnover.stepped_at = self.now;
        } else if turnover.is_draining || (is_whole && !turnover.leaving.is_empty()) {
            ending = self.drain_and_end(&mut turnover);
        } else if is_whole && turnover.waiting.is_empty() {
            ending = Some(Ending::Done);
        } else if is_whole {
            self.take_batch(name, &mut turnover);
        }
        if self.now >= turnover.stepped_at + self.timers.minute * PATIENCE_MINUTES {
            ending = ending.or(Some(Ending::Stuck));
        }

        if let Some(stored) =
            (self.fleet.groups.get_mut(name)).and_then(|it| it.turnovers.back_mut())
        {
            *stored = turnover;
        }
        match ending {
            Some(ending) => self.end_turnover(name, ending),
            None => self.schedule(self.beat() * 5, Task::TurnOver(name.into())),
        }
    }

    fn take_batch(&mut self, name: &str, turnover: &mut Turnover) {
        let pace = turnover.pace;
        let may_go = |serial: &Serial| {
            self.fleet.instance(*serial).is_some_and(|it| {
                !(pace.waits_for_protected && it.protected
                    || pace.waits_for_standby && it.phase == Phase::Standby)
            })
        };
        let batch: Vec<_> = (turnover.waiting.iter().copied().filter(may_go))
            .take(pace.at_once.max(1))
            .collect();
        turnover.waiting.retain(|serial| !batch.contains(serial));
        for serial in batch {
            turnover.stepped_at = self.now;
            if pace.launches_first {
                self.change_instance(serial, |it| it.outgoing = true);
                turnover.leaving.push(serial);
            } else {
                self.end_instance(serial, &turnover.cause);
            }
        }
        self.reconcile_soon(name);
    }

    /// Drains and ends the instances whose successors are there.
    fn drain_and_end(&mut self, turnover: &mut Turnover) -> Option<Ending> {
        let drain = turnover.pace.drain;
        if !turnover.is_draining {
            turnover.is_draining = true;
            turnover.stepped_at = self.now;
        }
        let is_late = self.now >= turnover.stepped_at + self.timers.minute * DRAIN_MINUTES;
        for serial in std::mem::take(&mut turnover.leaving) {
            let has_node = self.changed_nodes.is_some() && self.node_facts(serial).is_some();
            let is_empty = !has_node || self.fleet.instance(serial).is_some_and(|it| it.is_drained);
            if drain == Drain::Never || is_empty || (is_late && drain == Drain::OrForce) {
                self.end_instance(serial, &turnover.cause);
            } else {
                self.change_instance(serial, |it| it.is_draining = true);
                turnover.leaving.push(serial);
            }
        }
        turnover.is_draining = !turnover.leaving.is_empty();
        (is_late && turnover.is_draining).then_some(Ending::Undrained)
    }

    fn change_instance(&mut self, serial: Serial, change: impl FnOnce(&mut Instance)) {
        if let Some(instance) = self.fleet.instance_mut(serial) {
            change(instance);
            self.touch_node(serial);
        }
    }
}
