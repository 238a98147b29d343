//! Calls to the cloud: the faults that strike them, and their place in the ledger.

use std::time::Duration;

use super::{
    Fleet, Group, LaunchFailure, World,
    rules::{Rule, Subject},
};
use crate::{
    CallClass, FaultKind, Hidden, Phase,
    fault::Effect,
    ledger::{Cause, Event},
};

/// A call, as a front describes it.
#[derive(Clone, Debug)]
pub struct Call {
    /// The cloud's name for it.
    pub operation: String,
    /// What it does.
    pub class: CallClass,
    /// The group that it is about.
    pub group: Option<String>,
    zone: Option<String>,
    shows_sizes: bool,
    shows_members: bool,
}

impl Call {
    /// Name the operation as the cloud's permissions do, such as `autoscaling:SetDesiredCapacity`.
    pub fn new(class: CallClass, operation: impl Into<String>) -> Self {
        Self {
            operation: operation.into(),
            class,
            group: None,
            zone: None,
            shows_sizes: false,
            shows_members: false,
        }
    }

    /// Says which group it is about, so that faults for that group strike it.
    pub fn group(mut self, name: impl Into<String>) -> Self {
        self.group = Some(name.into());
        self
    }

    /// Without this, a call about a group in a single zone is in that zone.
    pub fn zone(mut self, zone: impl Into<String>) -> Self {
        self.zone = Some(zone.into());
        self
    }

    /// Marks a read whose reply has the target of its group, or of all groups.
    pub fn showing_sizes(mut self) -> Self {
        self.shows_sizes = true;
        self
    }

    /// Marks a read whose reply lists the instances of its group, or of all groups.
    pub fn showing_members(mut self) -> Self {
        self.shows_members = true;
        self
    }

    /// Whether a rule's name for a call, a class or an operation, means this one.
    pub(super) fn is(&self, name: &Option<String>) -> bool {
        name.as_deref().is_some_and(|name| {
            name == self.class.as_str()
                || name == self.operation
                || self.operation.rsplit(':').next() == Some(name)
        })
    }
}

/// Why a call is not answered with success. Each front renders these as its cloud would.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the call was refused: {}", self.outcome())]
#[non_exhaustive]
pub enum Refusal {
    /// There have been too many calls.
    Throttled {
        /// In whole seconds, and given only if this cloud sends one.
        retry_after: Option<Duration>,
    },
    /// The call failed, and changed nothing.
    ServerError,
    /// The call took effect; answer as a gateway that timed out.
    LostReply,
    /// The caller lacks a permission.
    AccessDenied,
    /// The caller's credentials have expired.
    ExpiredCredentials,
    /// The whole of a resize is refused.
    CannotGrow(LaunchFailure),
    /// The front's own error.
    Native {
        /// The HTTP status.
        status: u16,
        /// The cloud's name for it.
        code: &'static str,
        /// Its text.
        message: String,
    },
}

impl Refusal {
    /// An error that no fault caused, such as for a group that does not exist.
    pub fn native(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        Self::Native {
            status,
            code,
            message: message.into(),
        }
    }

    /// What the ledger gives as the outcome: the kind of fault, or the front's own code.
    pub fn outcome(&self) -> &'static str {
        match self {
            Self::Throttled { .. } => FaultKind::Throttle.as_str(),
            Self::ServerError => FaultKind::ApiError.as_str(),
            Self::LostReply => FaultKind::LostReply.as_str(),
            Self::AccessDenied => FaultKind::AccessDenied.as_str(),
            Self::ExpiredCredentials => FaultKind::ExpiredCredentials.as_str(),
            Self::CannotGrow(failure) => failure.fault().as_str(),
            Self::Native { code, .. } => code,
        }
    }
}

/// Which fleet a read shows.
#[derive(Debug)]
pub enum Shown {
    /// The truth.
    Present,
    /// Its place in the history.
    Past(usize),
    /// A copy with something left out.
    False(Box<Fleet>),
}

/// A caller's latest look at the sizes.
#[derive(Debug)]
pub(super) struct SizeRead {
    at: Duration,
    /// It showed everything before this `seq`.
    as_of: u64,
}

impl World {
    /// Records a call and lets the rules refuse it. If they do not, [`World::finish`] must follow.
    pub fn admit(&mut self, call: &Call, caller: &str) -> Result<Cause, Refusal> {
        if self.disconnected.contains(caller) {
            return Err(Refusal::ServerError);
        }
        self.before_call(call);
        let seq = self.record(Event::Request {
            caller: caller.to_owned(),
            operation: call.operation.clone(),
            class: call.class,
            group: call.group.clone(),
            outcome: "ok".into(),
            retry_after_ms: None,
        });
        let zone = self.zone_of(call);
        let subject = subject(call, zone.as_deref());
        let refusal = (self
            .strike(Effect::ExpiredCredentials, &subject)
            .map(|_| Refusal::ExpiredCredentials))
        .or_else(|| self.throttle(&subject))
        .or_else(|| {
            self.strike(Effect::AccessDenied, &subject)
                .map(|_| Refusal::AccessDenied)
        })
        .or_else(|| {
            self.strike(Effect::ApiError, &subject)
                .map(|_| Refusal::ServerError)
        });
        if let Some(refusal) = refusal {
            self.settle(seq, &refusal);
            return Err(refusal);
        }
        if call.class != CallClass::Read {
            self.remember();
        }
        Ok(Cause::Request {
            seq,
            caller: caller.to_owned(),
        })
    }

    /// Records the outcome of a call that was admitted. Returns what to answer, and after how long.
    pub fn finish<T>(
        &mut self,
        call: &Call,
        cause: &Cause,
        mut outcome: Result<T, Refusal>,
    ) -> (Result<T, Refusal>, Duration) {
        let zone = self.zone_of(call);
        let subject = subject(call, zone.as_deref());
        if outcome.is_ok()
            && call.class != CallClass::Read
            && self.strike(Effect::LostReply, &subject).is_some()
        {
            outcome = Err(Refusal::LostReply);
        }
        if let (Err(refusal), Cause::Request { seq, .. }) = (&outcome, cause) {
            self.settle(*seq, refusal);
        }
        let latency = self.strike(Effect::ApiLatency, &subject);
        let latency = latency
            .map(|rule| self.delay_of(&rule).unwrap_or(self.timers.scan))
            .unwrap_or_default();
        self.after_call(call);
        (outcome, latency)
    }

    /// The fleet that a read should show: the present one, unless it is stale or false.
    pub fn fleet_for(&mut self, call: &Call, caller: &str) -> Shown {
        let stale = self.read_lag(call).and_then(|lag| {
            let index = self
                .history
                .iter()
                .position(|(until, _, _)| *until + lag > self.now)?;
            self.strike_stale_read(call).then_some(index)
        });
        if call.shows_sizes {
            let as_of = stale.map_or(self.ledger.next_seq(), |index| self.history[index].1);
            self.last_size_reads.insert(
                caller.to_owned(),
                SizeRead {
                    at: self.now,
                    as_of,
                },
            );
        }
        let shown = stale.map_or(Shown::Present, Shown::Past);
        self.falsify(call, &shown).map_or(shown, Shown::False)
    }

    /// The fleet that [`World::fleet_for`] chose.
    pub fn fleet_at<'a>(&'a self, shown: &'a Shown) -> &'a Fleet {
        match shown {
            Shown::Present => &self.fleet,
            Shown::Past(index) => &self.history[*index].2,
            Shown::False(fleet) => fleet,
        }
    }

    /// A copy of the fleet with what a `false-read` rule hides, if one strikes this call.
    fn falsify(&mut self, call: &Call, shown: &Shown) -> Option<Box<Fleet>> {
        let zone = self.zone_of(call);
        let subject = subject(call, zone.as_deref());
        let strikes = |rule: &&Rule| rule.is(Effect::FalseRead) && rule.selects(&subject);
        let lies: Vec<_> = self
            .rules
            .iter()
            .filter(strikes)
            .filter_map(|rule| {
                let hidden = rule.fault.hides.unwrap_or_default();
                let would_show = match hidden {
                    Hidden::Size => call.shows_sizes,
                    Hidden::Instances => call.shows_members,
                };
                would_show.then_some((rule.key, hidden))
            })
            .collect();
        if lies.is_empty() {
            return None;
        }
        let mut fleet = Box::new(self.fleet_at(shown).clone());
        let is_struck = |group: &&Group| {
            call.group.as_ref().is_none_or(|name| name == group.name())
                && fleet.members(group).any(|i| i.phase == Phase::Running)
        };
        let struck: Vec<_> = (fleet.groups().filter(is_struck))
            .map(|group| group.name().to_owned())
            .collect();
        let mut is_false = false;
        for (key, hidden) in lies {
            if struck.is_empty() || self.fire(key, subject.group).is_none() {
                continue;
            }
            is_false = true;
            for (_, group) in (fleet.groups.iter_mut()).filter(|(name, _)| struck.contains(name)) {
                match hidden {
                    Hidden::Size => group.target = 0,
                    Hidden::Instances => group.members.clear(),
                }
            }
        }
        is_false.then_some(fleet)
    }

    /// Whether an `api-error` rule for this zone strikes its share of a read that spans zones.
    pub fn strike_zone(&mut self, call: &Call, zone: &str) -> bool {
        let subject = subject(call, Some(zone));
        let keys = self.keys(|rule| {
            rule.is(Effect::ApiError) && rule.fault.zone.is_some() && rule.selects(&subject)
        });
        keys.into_iter().any(|key| self.fire(key, None).is_some())
    }

    /// How far `stale-read` would put this call behind.
    pub fn read_lag(&self, call: &Call) -> Option<Duration> {
        let zone = self.zone_of(call);
        let subject = subject(call, zone.as_deref());
        let rule = self
            .rules
            .iter()
            .find(|rule| rule.is(Effect::StaleRead) && rule.selects(&subject))?;
        Some(self.delay_of(&rule.fault).unwrap_or(self.timers.scan * 3))
    }

    /// Counts a read that is served stale. False if the rule's probability spares it.
    pub fn strike_stale_read(&mut self, call: &Call) -> bool {
        let zone = self.zone_of(call);
        self.strike(Effect::StaleRead, &subject(call, zone.as_deref()))
            .is_some()
    }

    /// Keeps a copy of the fleet before it changes, while reads may lag.
    pub(crate) fn remember(&mut self) {
        let lags = self.rules.iter().filter(|rule| rule.is(Effect::StaleRead));
        let Some(lag) = lags
            .map(|rule| self.delay_of(&rule.fault).unwrap_or(self.timers.scan * 3))
            .max()
        else {
            return self.history.clear();
        };
        self.history.retain(|(until, _, _)| *until + lag > self.now);
        if self
            .history
            .back()
            .is_none_or(|(until, _, _)| *until < self.now)
        {
            self.history
                .push_back((self.now, self.ledger.next_seq(), self.fleet.clone()));
        }
    }

    /// Call this before a resize that has no precondition. If the group changed after what the
    /// caller's read, just before, could show, the ledger says so: no care would have helped.
    pub fn note_window(&mut self, name: &str, target: u32, cause: &Cause) {
        let Cause::Request { seq, caller } = cause else {
            return;
        };
        let (Some(group), Some(read)) = (self.fleet.group(name), self.last_size_reads.get(caller))
        else {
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
            });
        }
    }

    /// Call this before a stuck operation takes effect. If another caller has taken over from the one
    /// that started it, the ledger says so: no cloud shows what a queued operation will do.
    pub(super) fn note_if_orphaned(&mut self, name: &str, cause: &Cause) {
        let Cause::Request { seq, caller } = cause else {
            return;
        };
        let own = self.last_size_reads.get(caller).map(|read| read.at);
        if self
            .last_size_reads
            .values()
            .any(|read| Some(read.at) > own)
        {
            self.record(Event::Window {
                group: name.to_owned(),
                request: *seq,
                name: "operation-outlived-its-caller".into(),
            });
        }
    }

    fn throttle(&mut self, subject: &Subject<'_>) -> Option<Refusal> {
        for key in self.keys(|rule| rule.is(Effect::Throttle) && rule.selects(subject)) {
            let rule = self.rules.iter_mut().find(|rule| rule.key == key)?;
            let mut wait = self.timers.scan * 2;
            if let Some(rate) = rule.fault.rate {
                let gained = (self.now - rule.bucket.1).as_secs_f64() * rate;
                let tokens = (rule.bucket.0 + gained).min(rule.fault.burst.unwrap_or(1).into());
                rule.bucket = (if tokens >= 1.0 { tokens - 1.0 } else { tokens }, self.now);
                if tokens >= 1.0 {
                    continue;
                }
                wait = Duration::from_secs_f64((1.0 - tokens) / rate);
            }
            if let Some(fault) = self.fire(key, subject.group) {
                let wait = fault
                    .retry_after
                    .map_or(wait, |wait| wait.resolve(&self.timers));
                let wait = Duration::from_secs(wait.as_secs_f64().ceil().max(1.0) as u64);
                return Some(Refusal::Throttled {
                    retry_after: self.policies.sends_retry_after.then_some(wait),
                });
            }
        }
        None
    }

    fn settle(&mut self, seq: u64, refusal: &Refusal) {
        let wait = if let Refusal::Throttled { retry_after } = refusal {
            *retry_after
        } else {
            None
        };
        self.ledger.settle(seq, refusal.outcome(), wait);
    }

    fn zone_of(&self, call: &Call) -> Option<String> {
        call.zone.clone().or_else(
            || match &self.fleet.group(call.group.as_ref()?)?.zones[..] {
                [only] => Some(only.clone()),
                _ => None,
            },
        )
    }
}

fn subject<'a>(call: &'a Call, zone: Option<&'a str>) -> Subject<'a> {
    Subject {
        group: call.group.as_deref(),
        zone,
        machine: None,
        spot: None,
        call: Some(call.class),
    }
}
