//! The record of every request and change, with its cause.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{CallClass, FaultKind, Offering, Phase, spec::is_default};

/// One line of the ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Entry {
    /// Its place in the ledger, from 0.
    pub seq: u64,
    /// Milliseconds since the mock started.
    pub at_ms: u64,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

impl Entry {
    /// The time since the mock started.
    pub fn at(&self) -> Duration {
        Duration::from_millis(self.at_ms)
    }
}

/// Something that happened. Match with `..`: variants may gain fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "event",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
#[non_exhaustive]
pub enum Event {
    /// A call arrived.
    #[non_exhaustive]
    Request {
        /// Who made it; see [`MockCloud::as_caller`](crate::MockCloud::as_caller).
        caller: String,
        /// The cloud's name for it, as a permission would have it.
        operation: String,
        /// What it does.
        class: CallClass,
        /// The group that it names.
        group: Option<String>,
        /// What it asked for, such as `size` or `instances`; see
        /// [`Call::parameter`](crate::world::Call::parameter).
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        parameters: BTreeMap<String, String>,
        /// `ok`, the kind of fault that struck it, or the cloud's error code.
        outcome: String,
        /// The wait that the reply asked for.
        retry_after_ms: Option<u64>,
    },
    /// A group's target changed.
    #[non_exhaustive]
    Target {
        /// The group.
        group: String,
        /// The target before.
        from: u32,
        /// The target after.
        to: u32,
        /// Why.
        cause: Cause,
    },
    /// A request changed how a group is set up. A value that may be secret or long is a short hash.
    #[non_exhaustive]
    Setting {
        /// The group.
        group: String,
        /// Such as `max`, `tag KEY`, `suspended Launch` or, for one instance, `protected NODE`.
        /// A group that is created or deleted changes only `exists`.
        name: String,
        /// The value before; `None` if it was not set.
        from: Option<String>,
        /// The value after; `None` if it is no longer set.
        to: Option<String>,
        /// The request.
        cause: Cause,
    },
    /// An instance changed phase.
    #[non_exhaustive]
    Instance {
        /// Its group, or the id of its pool.
        group: String,
        /// Its true providerID.
        provider_id: String,
        /// The name that its Node has or would have.
        node_name: String,
        /// Its phase before; `None` if it is new.
        from: Option<Phase>,
        /// Its phase after.
        to: Phase,
        /// What was bought, if it is new and has no group.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        offering: Option<Box<Offering>>,
        /// What it costs an hour, if it is new and that is known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        price: Option<f64>,
        /// Why.
        cause: Cause,
    },
    /// The cloud gave notice about an instance.
    #[non_exhaustive]
    Notice {
        /// Its group, or the id of its pool.
        group: String,
        /// The name of its Node.
        node_name: String,
        /// When it is taken back or powered off. Mere advice has no such time.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        due_ms: Option<u64>,
    },
    /// A launch failed.
    #[non_exhaustive]
    LaunchFailed {
        /// The group.
        group: String,
        /// The kind of rule that made it fail.
        fault: FaultKind,
    },
    /// A rule came into force.
    #[non_exhaustive]
    FaultStarted {
        /// The rule.
        id: String,
        /// Its kind.
        kind: FaultKind,
    },
    /// A rule struck.
    #[non_exhaustive]
    FaultFired {
        /// The rule.
        id: String,
        /// Its kind.
        kind: FaultKind,
        /// The group that it struck.
        group: Option<String>,
        /// Whether it struck the Kubernetes API, and not the cloud.
        #[serde(default, skip_serializing_if = "is_default")]
        kubernetes: bool,
    },
    /// A rule was lifted, ran out or was used up.
    #[non_exhaustive]
    FaultEnded {
        /// The rule.
        id: String,
        /// Its kind.
        kind: FaultKind,
    },
    /// A write fell into a race that the cloud's API gives no way to close: the group changed
    /// after what the caller's read, just before, could show.
    #[non_exhaustive]
    Window {
        /// The group.
        group: String,
        /// The `seq` of the write.
        request: u64,
        /// `resized-since-read`, `launched-since-read`, `operation-outlived-its-caller` or
        /// `resized-while-queued`.
        name: String,
        /// The first `seq` that the sender could not have seen.
        #[serde(default)]
        since: u64,
    },
}

impl Event {
    /// The window in which someone else resizes a group while an accepted operation is stuck. It
    /// explains a size outside the group's bounds, and nothing else.
    pub const RESIZED_WHILE_QUEUED: &str = "resized-while-queued";
}

/// Why something changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "by", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// It was so from the start.
    Setup,
    /// The direct effect of a call.
    #[non_exhaustive]
    Request {
        /// The `seq` of the call.
        seq: u64,
        /// Who made it.
        caller: String,
    },
    /// A rule.
    #[non_exhaustive]
    Fault {
        /// The rule.
        id: String,
    },
    /// The cloud going about its business, such as replacing a lost instance.
    Cloud,
}

/// Keeps the newest entries, up to a limit.
#[derive(Debug)]
pub(crate) struct Ledger {
    entries: VecDeque<Entry>,
    next_seq: u64,
    limit: usize,
}

impl Ledger {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            entries: VecDeque::new(),
            next_seq: 0,
            limit: limit.max(1),
        }
    }

    pub(crate) fn next_seq(&self) -> u64 {
        self.next_seq
    }

    pub(crate) fn record(&mut self, at: Duration, event: Event) -> u64 {
        if self.entries.len() == self.limit {
            self.entries.pop_front();
        }
        self.entries.push_back(Entry {
            seq: self.next_seq,
            at_ms: millis(at),
            event,
        });
        self.next_seq += 1;
        self.next_seq - 1
    }

    /// A request is recorded before its effects, and so before its outcome is known.
    pub(crate) fn settle(&mut self, seq: u64, result: &str, wait: Option<Duration>) {
        let entry = seq
            .checked_sub(self.first_seq())
            .and_then(|index| self.entries.get_mut(index as usize));
        if let Some(Entry {
            event:
                Event::Request {
                    outcome,
                    retry_after_ms,
                    ..
                },
            ..
        }) = entry
        {
            (*outcome, *retry_after_ms) = (result.to_owned(), wait.map(millis));
        }
    }

    pub(crate) fn since(&self, seq: u64) -> Vec<Entry> {
        self.entries
            .iter()
            .skip(seq.saturating_sub(self.first_seq()) as usize)
            .cloned()
            .collect()
    }

    fn first_seq(&self) -> u64 {
        self.next_seq - self.entries.len() as u64
    }
}

fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
