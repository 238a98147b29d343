//! The record of every request and change, with its cause.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{CallClass, FaultKind, Offering, Phase, spec::is_default};

/// One entry of the ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Entry {
    /// The entry's position in the ledger, counted from 0.
    pub seq: u64,
    /// Milliseconds since the mock started.
    pub at_ms: u64,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

impl Entry {
    /// Returns the entry's time, measured from the start of the mock.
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
        /// The caller's name; see [`MockCloud::as_caller`](crate::MockCloud::as_caller).
        caller: String,
        /// The name of the operation, as the cloud's permissions spell it.
        operation: String,
        /// The kind of call, such as a read or a resize.
        class: CallClass,
        /// The group that the call names.
        group: Option<String>,
        /// What the call asked for, such as `size` or `instances`; see
        /// [`Call::parameter`](crate::world::Call::parameter).
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        parameters: BTreeMap<String, String>,
        /// The call's result: `ok`, the kind of fault that struck it, or the cloud's error code.
        outcome: String,
        /// The wait that the reply asked for.
        retry_after_ms: Option<u64>,
    },
    /// A group's target changed.
    #[non_exhaustive]
    Target {
        /// The group's name.
        group: String,
        /// The target before the change.
        from: u32,
        /// The target after the change.
        to: u32,
        /// The cause of the change.
        cause: Cause,
    },
    /// A request changed how a group is set up. A value that may be secret or long is a short hash.
    #[non_exhaustive]
    Setting {
        /// The group's name.
        group: String,
        /// The setting's name, such as `max`, `tag KEY`, `suspended Launch` or, for one instance, `protected
        /// NODE`. Creating or deleting a group changes only `exists`.
        name: String,
        /// The value before; `None` if it was not set.
        from: Option<String>,
        /// The value after; `None` if it is no longer set.
        to: Option<String>,
        /// The request that changed the setting.
        cause: Cause,
    },
    /// An instance changed phase.
    #[non_exhaustive]
    Instance {
        /// The name of the instance's group, or the id of its pool.
        group: String,
        /// The instance's true providerID.
        provider_id: String,
        /// The name that the instance's Node has or would have.
        node_name: String,
        /// The phase before the change, or `None` for a new instance.
        from: Option<Phase>,
        /// The phase after the change.
        to: Phase,
        /// The offering that was bought. It is set only for a new instance without a group.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        offering: Option<Box<Offering>>,
        /// The instance's hourly price. It is set only for a new instance whose price is known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        price: Option<f64>,
        /// The cause of the change.
        cause: Cause,
    },
    /// The cloud gave notice about an instance.
    #[non_exhaustive]
    Notice {
        /// The name of the instance's group, or the id of its pool.
        group: String,
        /// The name of the instance's Node.
        node_name: String,
        /// When the instance is to be taken back or powered off. Rebalance advice has no such time.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        due_ms: Option<u64>,
    },
    /// A launch failed.
    #[non_exhaustive]
    LaunchFailed {
        /// The name of the group, or the id of the pool, in which the launch failed.
        group: String,
        /// The kind of fault that made the launch fail.
        fault: FaultKind,
    },
    /// A rule came into force.
    #[non_exhaustive]
    FaultStarted {
        /// The rule's id.
        id: String,
        /// The rule's kind of fault.
        kind: FaultKind,
    },
    /// A rule struck.
    #[non_exhaustive]
    FaultFired {
        /// The rule's id.
        id: String,
        /// The rule's kind of fault.
        kind: FaultKind,
        /// The group that the rule struck.
        group: Option<String>,
        /// Whether the rule struck the Kubernetes API rather than the cloud.
        #[serde(default, skip_serializing_if = "is_default")]
        kubernetes: bool,
    },
    /// A rule was lifted, ran out or was used up.
    #[non_exhaustive]
    FaultEnded {
        /// The rule's id.
        id: String,
        /// The rule's kind of fault.
        kind: FaultKind,
    },
    /// A write met a race that the cloud's API gives no way to avoid: the caller read the group just before,
    /// and the group changed too late for that read to show it.
    #[non_exhaustive]
    Window {
        /// The group's name.
        group: String,
        /// The `seq` of the write.
        request: u64,
        /// The name of the race: `resized-since-read`, `launched-since-read`, `operation-outlived-its-caller`
        /// or `resized-while-queued`.
        name: String,
        /// The first `seq` that the sender could not have seen.
        #[serde(default)]
        since: u64,
    },
}

impl Event {
    /// The name of the race in which someone else resizes a group while an accepted operation is stuck. This
    /// race explains a size outside the group's bounds, and nothing else.
    pub const RESIZED_WHILE_QUEUED: &str = "resized-while-queued";
}

/// Why something changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "by", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// The change is part of the mock's initial setup.
    Setup,
    /// The change is the direct effect of a call.
    #[non_exhaustive]
    Request {
        /// The `seq` of the call.
        seq: u64,
        /// The caller's name.
        caller: String,
    },
    /// A fault rule made the change.
    #[non_exhaustive]
    Fault {
        /// The rule's id.
        id: String,
    },
    /// The cloud made the change by itself, for example to replace a lost instance.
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

    /// Fills in a request's outcome. The request itself is recorded before its effects, when that is not yet known.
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
            *outcome = result.to_owned();
            *retry_after_ms = wait.map(millis);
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
