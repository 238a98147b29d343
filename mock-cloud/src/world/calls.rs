//! Calls to the cloud: the faults that strike them, and their place in the ledger.

use std::time::Duration;

use super::{
    Call, Fleet, Group, Refusal, World,
    rules::{Subject, TrackedFault},
};
use crate::{
    CallClass, Fault, Hidden, Phase,
    fault::Effect,
    ledger::{Cause, Event},
};

/// Which fleet a read shows.
#[derive(Debug)]
pub enum Shown {
    /// The true, present fleet.
    Present,
    /// An earlier fleet, by its index in the history.
    Past(usize),
    /// A copy of the fleet from which a `false-read` rule has removed something.
    False(Box<Fleet>),
}

impl World {
    /// Records a call and lets the rules refuse it. If they do not, [`World::finish`] must follow.
    pub fn admit(&mut self, call: &Call, caller: &str) -> Result<Cause, Refusal> {
        if self.disconnected.contains(caller) {
            return Err(Refusal::ServerError);
        }
        if !call.is_dry_run {
            self.before_call(call);
        }
        let seq = self.record(Event::Request {
            caller: caller.to_owned(),
            operation: call.operation.clone(),
            class: match call.is_dry_run {
                true => CallClass::Read,
                false => call.class,
            },
            group: call.group.clone(),
            parameters: call.parameters.clone(),
            outcome: "ok".into(),
            retry_after_ms: None,
        });
        let zone = self.zone_of(call);
        let subject = subject(call, zone.as_deref());
        let refusal = match call.is_dry_run {
            true => self.would_deny(&subject),
            false => self.refuse(&subject, self.policies.sends_retry_after),
        };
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
            && !call.is_dry_run
            && call.class != CallClass::Read
            && self.strike(Effect::LostReply, &subject).is_some()
        {
            outcome = Err(Refusal::LostReply);
        }
        if let (Err(refusal), Cause::Request { seq, .. }) = (&outcome, cause) {
            self.settle(*seq, refusal);
        }
        if call.is_dry_run {
            return (outcome, Duration::ZERO);
        }
        let latency = self.latency(&subject);
        self.after_call(call);
        (outcome, latency)
    }

    /// The fleet that a read should show: the present one, unless it is stale or false.
    pub fn fleet_for(&mut self, call: &Call, caller: &str) -> Shown {
        if call.is_dry_run {
            return Shown::Present;
        }
        let stale = self.read_lag(call).and_then(|lag| {
            let index = self
                .history
                .iter()
                .position(|(until, _, _)| *until + lag > self.now)?;
            self.strike_stale_read(call).then_some(index)
        });
        if call.shows_sizes {
            let as_of = stale.map_or(self.ledger.next_seq(), |index| self.history[index].1);
            self.note_size_read(caller, call.group.as_deref(), as_of);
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
        let strikes = |rule: &&TrackedFault| rule.is(Effect::FalseRead) && rule.selects(&subject);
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

    /// Whether an `api-error` rule for this zone strikes that zone's part of a read that spans zones.
    pub fn strike_zone(&mut self, call: &Call, zone: &str) -> bool {
        let subject = subject(call, Some(zone));
        let keys = self.keys(|rule| {
            rule.is(Effect::ApiError) && rule.fault.zone.is_some() && rule.selects(&subject)
        });
        keys.into_iter().any(|key| self.fire(key, None).is_some())
    }

    /// Returns how far a `stale-read` rule would make this call lag, if one selects it.
    pub fn read_lag(&self, call: &Call) -> Option<Duration> {
        let zone = self.zone_of(call);
        let subject = subject(call, zone.as_deref());
        let rule = self
            .rules
            .iter()
            .find(|rule| rule.is(Effect::StaleRead) && rule.selects(&subject))?;
        Some(self.lag_of(&rule.fault))
    }

    pub(super) fn lag_of(&self, stale_read: &Fault) -> Duration {
        self.delay_of(stale_read)
            .unwrap_or(self.timers.units().scan * 3)
    }

    /// Counts a read that is served stale. False if the rule's probability spares it.
    pub fn strike_stale_read(&mut self, call: &Call) -> bool {
        let zone = self.zone_of(call);
        self.strike(Effect::StaleRead, &subject(call, zone.as_deref()))
            .is_some()
    }

    /// Keeps a copy of the fleet before it changes, while reads may lag.
    pub(crate) fn remember(&mut self) {
        let lags =
            |rule: &&TrackedFault| rule.is(Effect::StaleRead) && !rule.fault.strikes_kubernetes();
        let lags = self.rules.iter().filter(lags);
        let Some(lag) = lags.map(|rule| self.lag_of(&rule.fault)).max() else {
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

    /// Fires the first rule that keeps a call from taking effect.
    pub(super) fn refuse(&mut self, subject: &Subject<'_>, tells_wait: bool) -> Option<Refusal> {
        if self.strike(Effect::ExpiredCredentials, subject).is_some() {
            return Some(Refusal::ExpiredCredentials);
        }
        if let Some(wait) = self.throttle(subject) {
            let retry_after = tells_wait.then_some(wait);
            return Some(Refusal::Throttled { retry_after });
        }
        if self.strike(Effect::AccessDenied, subject).is_some() {
            return Some(Refusal::AccessDenied);
        }
        (self.strike(Effect::ApiError, subject)).map(|_| Refusal::ServerError)
    }

    /// Returns the refusal for a dry run. Rules that strike only some calls are ignored, since they say
    /// nothing about the permission to make one.
    fn would_deny(&self, subject: &Subject<'_>) -> Option<Refusal> {
        let denies = |effect| {
            self.rules.iter().any(|rule| {
                let is_steady = rule.fault.count.is_none() && rule.fault.probability.is_none();
                is_steady && rule.is(effect) && rule.selects(subject)
            })
        };
        if denies(Effect::ExpiredCredentials) {
            return Some(Refusal::ExpiredCredentials);
        }
        denies(Effect::AccessDenied).then_some(Refusal::AccessDenied)
    }

    /// How late a call is answered.
    pub(super) fn latency(&mut self, subject: &Subject<'_>) -> Duration {
        let rule = self.strike(Effect::ApiLatency, subject);
        rule.map(|rule| self.delay_of(&rule).unwrap_or(self.timers.units().scan))
            .unwrap_or_default()
    }

    /// The wait that a throttle asks for, if one refuses the call.
    fn throttle(&mut self, subject: &Subject<'_>) -> Option<Duration> {
        for key in self.keys(|rule| rule.is(Effect::Throttle) && rule.selects(subject)) {
            let rule = self.rules.iter_mut().find(|rule| rule.key == key)?;
            let mut wait = self.timers.units().scan * 2;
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
                return Some(wait);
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
        call: Some(call.class),
        ..Subject::default()
    }
}
