//! Invariants of calling the cloud: one-writer and call-budget.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use k8s_openapi::api::coordination::v1::Lease;
use nodelab_input::format_duration;
use nodelab_mock_cloud::{
    CallClass, FaultKind,
    ledger::{Entry, Event},
};

use super::{Monitor, USURPER};
use crate::{Invariant, timeline::Lane};

const THROTTLED_RATE_FACTOR: f64 = 3.0;
/// Calls that a short throttle may see whatever the rate, since one loop makes several.
const BURST: f64 = 12.0;

#[derive(Default)]
pub(super) struct CallLog {
    times: Vec<Duration>,
    /// By the id of the rule.
    spells: BTreeMap<String, Spell>,
    /// By caller, operation and group: when it was told to wait, and for how long.
    told_to_wait: BTreeMap<(String, String, Option<String>), (Duration, Duration)>,
    term: Term,
}

/// A throttle or a slow API, from its first strike to its end.
struct Spell {
    is_throttle: bool,
    from: Duration,
    to: Option<Duration>,
    /// Some may share the millisecond of that strike.
    calls_before: usize,
}

impl Spell {
    fn span(&self, now: Duration) -> RangeInclusive<Duration> {
        self.from..=self.to.unwrap_or(now)
    }
}

/// One holder's time with the Lease. Without a Lease the whole run is one term.
#[derive(Default)]
struct Term {
    holder: Option<String>,
    /// Until then the last leader may still believe that it leads.
    handover_ends: Duration,
    writer: Option<(String, Duration)>,
}

impl CallLog {
    /// The call that was struck is already in the log.
    pub(super) fn hindered(&mut self, at: Duration, id: &str, kind: FaultKind) {
        self.spells.entry(id.to_owned()).or_insert(Spell {
            is_throttle: kind == FaultKind::Throttle,
            from: at,
            to: None,
            calls_before: self.times.len().saturating_sub(1),
        });
    }

    pub(super) fn rule_ended(&mut self, at: Duration, id: &str) {
        if let Some(spell) = self.spells.get_mut(id) {
            spell.to = Some(at);
        }
    }
}

impl Monitor {
    pub(super) fn take_lease(&mut self, lease: &Lease, exists: bool) {
        let spec = lease.spec.as_ref().filter(|_| exists);
        let holder = spec
            .and_then(|spec| spec.holder_identity.clone())
            .filter(|holder| !holder.is_empty());
        if holder != self.calls.term.holder {
            let seconds = spec
                .and_then(|spec| spec.lease_duration_seconds)
                .unwrap_or(15)
                .unsigned_abs();
            let is_usurped = holder.as_deref() == Some(USURPER);
            let handover = if is_usurped {
                Duration::from_secs(seconds.into()) + self.terms.lag
            } else {
                Duration::ZERO
            };
            self.recorder.moment(
                self.now(),
                Lane::Decisions,
                holder.as_deref().unwrap_or("no one"),
                "holds the Lease",
            );
            self.calls.term = Term {
                holder,
                handover_ends: self.now() + handover,
                writer: None,
            };
        }
    }

    pub(super) fn take_call(&mut self, entry: &Entry) {
        let Event::Request {
            caller,
            operation,
            class,
            group,
            retry_after_ms,
            ..
        } = &entry.event
        else {
            return;
        };
        let at = entry.at();
        self.calls.times.push(at);
        let key = (caller.clone(), operation.clone(), group.clone());
        // A call that was already on its way could not have heard.
        let is_early = |(told, wait): &&(Duration, Duration)| {
            at > *told + self.terms.lag && at < *told + *wait
        };
        if let Some((told, wait)) = self.calls.told_to_wait.get(&key).filter(is_early) {
            let (after, wait) = (format_duration(at - *told), format_duration(*wait));
            self.violated(
                Invariant::CallBudget,
                at,
                format!("the core called {operation} again {after} into a Retry-After of {wait}"),
            );
        }
        if let Some(wait) = retry_after_ms {
            self.calls
                .told_to_wait
                .insert(key, (at, Duration::from_millis(*wait)));
        }
        if *class != CallClass::Read {
            self.judge_writer(at, caller, operation);
        }
    }

    fn judge_writer(&mut self, at: Duration, caller: &str, operation: &str) {
        let term = &mut self.calls.term;
        let earlier = term.writer.replace((caller.to_owned(), at));
        let was_replaced = |wrote_at| self.restarted_at.is_some_and(|restart| restart >= wrote_at);
        if term.holder.as_deref() == Some(USURPER) {
            if at > term.handover_ends {
                self.violated(
                    Invariant::OneWriter,
                    at,
                    format!("{caller} called {operation} after it had lost the Lease"),
                );
            }
        } else if let Some((other, _)) =
            earlier.filter(|(other, wrote_at)| other != caller && !was_replaced(*wrote_at))
        {
            self.violated(
                Invariant::OneWriter,
                at,
                format!("{other} and {caller} both wrote to the cloud in one term"),
            );
        }
    }

    /// Compares the rate of calls under each throttle with that in the rest of the run.
    pub(super) fn judge_call_rate(&mut self) {
        let (log, now, scan) = (&self.calls, self.now(), self.terms.timers.scan);
        let scans = |time: Duration| time.div_duration_f64(scan);
        let rate_outside = |spells: Vec<&Spell>| {
            let mut spans: Vec<_> = spells.iter().map(|spell| spell.span(now)).collect();
            spans.sort_by_key(|span| *span.start());
            let (mut covered, mut covered_to) = (Duration::ZERO, Duration::ZERO);
            for span in &spans {
                covered += span.end().saturating_sub(covered_to.max(*span.start()));
                covered_to = covered_to.max(*span.end());
            }
            let is_outside = |at: &&Duration| spans.iter().all(|span| !span.contains(*at));
            let calls = log.times.iter().filter(is_outside).count();
            calls as f64 / scans(now.saturating_sub(covered)).max(1.0)
        };
        let throttles = || log.spells.values().filter(|spell| spell.is_throttle);
        // A slow cloud holds a core's calls down, so the time under one can only understate them.
        let usual = rate_outside(throttles().collect())
            .max(rate_outside(log.spells.values().collect()))
            .max(1.0);
        let excess = |spell: &Spell| {
            let span = spell.span(now);
            let later = log.times[spell.calls_before..].iter();
            let calls = later.filter(|at| span.contains(*at)).count() as f64;
            let length = scans(*span.end() - *span.start());
            (calls > THROTTLED_RATE_FACTOR * usual * length + BURST)
                .then(|| (spell.from, calls / length.max(1.0)))
        };
        if let Some((at, rate)) = throttles().filter_map(excess).min_by_key(|(at, _)| *at) {
            let message = format!(
                "under a throttle the core made {rate:.1} calls a scan, against {usual:.1} without"
            );
            self.violated(Invariant::CallBudget, at, message);
        }
    }
}
