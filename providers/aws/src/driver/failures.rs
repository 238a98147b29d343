//! Which failed launch, if any, explains the instances that a group lacks now.
//!
//! AWS keeps weeks of activities and does not tie them to a resize. So the attempts that were
//! already there when a shortfall began are marked off, and only later ones count.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
};

use nodelab_provider_api::{Error, ErrorKind, Result};
use tokio::time::Instant;

use crate::{
    api::{Api, Asg, LaunchAttempt},
    lock,
};

#[derive(Default)]
pub(super) struct Failures(Mutex<BTreeMap<String, History>>);

/// A position in a group's launch attempts: the latest start time, and every attempt that started then.
#[derive(Clone, Default)]
struct Mark {
    started: i128,
    ids: BTreeSet<String>,
}

impl Mark {
    fn covers(&self, attempt: &LaunchAttempt) -> bool {
        attempt.started < self.started || self.ids.contains(&attempt.id)
    }

    fn advance(&mut self, attempts: &[LaunchAttempt]) {
        for attempt in attempts {
            if attempt.started > self.started {
                *self = Self {
                    started: attempt.started,
                    ids: BTreeSet::new(),
                };
            }
            if attempt.started == self.started {
                self.ids.insert(attempt.id.clone());
            }
        }
    }
}

#[derive(Default)]
struct History {
    /// Covers every attempt that has been read.
    seen: Mark,
    /// Covers every attempt that came before the present shortfall, as far as is known.
    old: Mark,
    /// Whether `old` was set just before a write of ours, so that all later attempts are its own.
    is_exact: bool,
    desired: Option<u32>,
    was_short: bool,
    /// When the attempts were last read for a write that is still to come.
    read_for_write: Option<Instant>,
    failure: Option<Error>,
}

impl History {
    fn start_afresh(&mut self) {
        self.old = self.seen.clone();
        self.failure = None;
        self.read_for_write = None;
    }

    fn judge(&mut self, asg: &Asg, attempts: Option<&[LaunchAttempt]>) {
        if self
            .desired
            .replace(asg.desired)
            .is_some_and(|before| before < asg.desired)
        {
            self.start_afresh();
        }
        self.seen.advance(attempts.unwrap_or_default());
        self.was_short = asg.is_short();
        if !self.was_short {
            self.old = self.seen.clone();
            self.failure = None;
            self.is_exact = false;
        } else if let Some(attempts) = attempts {
            // Launches run side by side, so a success may be later than a failure of the same
            // resize. Where the resize is not known, only the very latest attempt is believed.
            // Ties go by AWS's order, which among finished attempts is newest first.
            let counts = |attempt: &&LaunchAttempt| {
                !self.old.covers(attempt) && (attempt.failure.is_some() || !self.is_exact)
            };
            if let Some(latest) = attempts
                .iter()
                .rev()
                .filter(counts)
                .max_by_key(|attempt| (attempt.started, attempt.is_finished))
            {
                self.failure = latest.failure.clone();
            }
        }
    }
}

impl Failures {
    fn with<T>(&self, group: &str, work: impl FnOnce(&mut History) -> T) -> T {
        work(lock(&self.0).entry(group.to_owned()).or_default())
    }

    pub(super) fn retain(&self, exists: impl Fn(&str) -> bool) {
        lock(&self.0).retain(|name, _| exists(name));
    }

    pub(super) fn current(&self, group: &str) -> Option<Error> {
        self.with(group, |history| history.failure.clone())
    }

    /// Updates a group's failure during a refresh. This reads the attempts while the group lacks
    /// instances, and once more when a failing group no longer does. If they cannot be read, the last
    /// result stands.
    pub(super) async fn follow(&self, api: &Api, asg: &Asg) {
        let mut attempts = None;
        if asg.is_short() || self.current(&asg.name).is_some() {
            let read = api.autoscaling.launch_attempts(&asg.name).await;
            attempts = read.inspect_err(|error| tracing::warn!(group = asg.name, %error, "cannot read the scaling activities")).ok();
        }
        self.judge(asg, attempts.as_deref());
    }

    /// Reads the attempts that a coming increase must not be blamed for. A write that is tried
    /// again under a throttle does not pay for this twice.
    pub(super) async fn look_before_write(
        &self,
        api: &Api,
        group: &str,
    ) -> Result<Option<Vec<LaunchAttempt>>> {
        let recently = api.session.calls.tuning().max_backoff;
        if self.with(group, |history| {
            !history.was_short
                && history
                    .read_for_write
                    .is_some_and(|at| at.elapsed() < recently)
        }) {
            return Ok(None);
        }
        match api.autoscaling.launch_attempts(group).await {
            Ok(attempts) => {
                self.with(group, |history| {
                    history.read_for_write = Some(Instant::now());
                    if !history.was_short {
                        history.seen.advance(&attempts);
                    }
                });
                Ok(Some(attempts))
            }
            // Without the permission there will be no failures to tell apart.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) fn judge(&self, asg: &Asg, attempts: Option<&[LaunchAttempt]>) {
        self.with(&asg.name, |history| history.judge(asg, attempts));
    }

    /// Records that we have just asked for instances, so that no attempt seen so far is blamed for them.
    pub(super) fn start_afresh(&self, group: &str, desired: u32) {
        self.with(group, |history| {
            history.start_afresh();
            history.desired = Some(desired);
            history.is_exact = true;
            history.was_short = true;
        });
    }
}
