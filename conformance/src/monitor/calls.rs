//! Invariants of calling the cloud: one-writer and call-budget.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::coordination::v1::Lease;
use nodelab_input::format_duration;
use nodelab_mock_cloud::{
    CallClass,
    ledger::{Entry, Event},
};

use super::{Monitor, USURPER};
use crate::timeline::Lane;

const THROTTLED_RATE_FACTOR: f64 = 3.0;
/// Calls that a short throttle may see whatever the rate, since one loop makes several.
const BURST: f64 = 12.0;

#[derive(Default)]
pub(super) struct CallLog {
    times: Vec<Duration>,
    /// For each throttle, from its first refusal to its end.
    throttles: BTreeMap<String, (Duration, Option<Duration>)>,
    /// By caller, operation and group: when it was told to wait, and for how long.
    told_to_wait: BTreeMap<(String, String, Option<String>), (Duration, Duration)>,
    term: Term,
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
    pub(super) fn throttled(&mut self, at: Duration, id: &str) {
        self.throttles.entry(id.to_owned()).or_insert((at, None));
    }

    pub(super) fn rule_ended(&mut self, at: Duration, id: &str) {
        if let Some((_, end)) = self.throttles.get_mut(id) {
            *end = Some(at);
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
                "call-budget",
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
                    "one-writer",
                    at,
                    format!("{caller} called {operation} after it had lost the Lease"),
                );
            }
        } else if let Some((other, _)) =
            earlier.filter(|(other, wrote_at)| other != caller && !was_replaced(*wrote_at))
        {
            self.violated(
                "one-writer",
                at,
                format!("{other} and {caller} both wrote to the cloud in one term"),
            );
        }
    }

    /// Compares the rate of calls under each throttle with that in the rest of the run.
    pub(super) fn judge_call_rate(&mut self) {
        let now = self.now();
        let mut spans: Vec<_> = self
            .calls
            .throttles
            .values()
            .map(|(from, to)| *from..=to.unwrap_or(now))
            .collect();
        spans.sort_by_key(|span| *span.start());
        let (mut throttled_time, mut covered_to) = (Duration::ZERO, Duration::ZERO);
        for span in &spans {
            throttled_time += span.end().saturating_sub(covered_to.max(*span.start()));
            covered_to = covered_to.max(*span.end());
        }
        let scan = self.terms.timers.scan;
        let scans = |time: Duration| time.div_duration_f64(scan);
        let free_calls = self
            .calls
            .times
            .iter()
            .filter(|at| spans.iter().all(|span| !span.contains(*at)))
            .count();
        let usual =
            (free_calls as f64 / scans(now.saturating_sub(throttled_time)).max(1.0)).max(1.0);
        for span in spans {
            let calls = self
                .calls
                .times
                .iter()
                .filter(|at| span.contains(*at))
                .count() as f64;
            let length = scans(*span.end() - *span.start());
            if calls > THROTTLED_RATE_FACTOR * usual * length + BURST {
                let rate = calls / length.max(1.0);
                let message = format!(
                    "under a throttle the core made {rate:.1} calls a scan, against {usual:.1} without"
                );
                self.violated("call-budget", *span.start(), message);
            }
        }
    }
}
