//! Races that a cloud's API gives no way to close, and what each caller could have seen of them.

use std::{collections::BTreeMap, time::Duration};

use super::World;
use crate::ledger::{Cause, Event};

/// One caller's latest looks at the sizes.
#[derive(Debug, Default)]
pub(super) struct SizeReads {
    of_all: Option<SizeRead>,
    /// The reads of single groups since the last read of all groups.
    by_group: BTreeMap<String, SizeRead>,
    /// When it last looked at any group.
    latest: Duration,
}

#[derive(Clone, Copy, Debug)]
struct SizeRead {
    at: Duration,
    /// It showed everything before this `seq`.
    as_of: u64,
}

impl SizeReads {
    fn of(&self, group: &str) -> Option<SizeRead> {
        self.by_group.get(group).copied().or(self.of_all)
    }
}

impl World {
    pub(super) fn note_size_read(&mut self, caller: &str, group: Option<&str>, as_of: u64) {
        let at = self.now;
        let reads = self.size_reads.entry(caller.to_owned()).or_default();
        reads.latest = at;
        match group {
            // A caller may ask for any name, and only those of groups are worth the room.
            Some(name) if !self.fleet.groups.contains_key(name) => {}
            Some(name) => {
                (reads.by_group).insert(name.to_owned(), SizeRead { at, as_of });
            }
            None => {
                reads.by_group.clear();
                reads.of_all = Some(SizeRead { at, as_of });
            }
        }
    }

    /// Records a race in the ledger if the group changed too late for the caller's read, just before, to show
    /// it. No care by the caller could avoid such a race. Call this before a resize that has no precondition.
    pub fn note_window(&mut self, name: &str, target: u32, cause: &Cause) {
        let Cause::Request { seq, caller } = cause else {
            return;
        };
        let read = self.size_reads.get(caller).and_then(|reads| reads.of(name));
        let (Some(group), Some(read)) = (self.fleet.group(name), read) else {
            return;
        };
        let by_another =
            !matches!(&group.target_cause, Cause::Request { caller: last, .. } if last == caller);
        let window = if by_another && group.resized_seq >= read.as_of {
            "resized-since-read"
        } else if target < group.target && group.launched_seq >= read.as_of {
            "launched-since-read"
        } else {
            return;
        };
        if self.now - read.at <= self.timers.scan / 2 {
            self.record(Event::Window {
                group: name.to_owned(),
                request: *seq,
                name: window.into(),
                since: read.as_of,
            });
        }
    }

    /// Call this before a stuck operation takes effect. If another caller has taken over from the one
    /// that started it, the ledger says so: no cloud shows what a queued operation will do.
    pub(super) fn note_if_orphaned(&mut self, name: &str, cause: &Cause) {
        let Cause::Request { seq, caller } = cause else {
            return;
        };
        let own = self.size_reads.get(caller).map(|reads| reads.latest);
        if (self.size_reads.values()).any(|reads| Some(reads.latest) > own) {
            self.record(Event::Window {
                group: name.to_owned(),
                request: *seq,
                name: "operation-outlived-its-caller".into(),
                since: *seq,
            });
        }
    }
}
