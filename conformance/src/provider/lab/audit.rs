//! The audit that follows every script.

use tokio::time::{Instant, sleep};

use super::{Lab, SETTLE, Step};
use crate::{
    Outcome, Verdict,
    provider::{Event, Record},
    report::millis,
};

impl Lab<'_> {
    /// Waits for late effects, and judges everything that the provider did.
    pub(in crate::provider) async fn conclude(&self, ending: Step) -> Outcome {
        let ran_through = ending.is_ok();
        if let Err(stop) = ending {
            self.findings
                .borrow_mut()
                .push(stop.finding(self.check.law, self.began.elapsed()));
        }
        sleep(SETTLE).await;
        let windows = self.audit();
        let mut fired = std::collections::BTreeMap::new();
        for (faults, must_strike) in self.injected.borrow().iter() {
            let (strikes, kind) = (self.strikes(faults), faults.0[0].1);
            *fired.entry(kind.to_string()).or_default() += strikes;
            if strikes == 0 && *must_strike && ran_through {
                self.find(
                    Verdict::Error,
                    "fault",
                    self.began.elapsed(),
                    format!("the {kind} fault never fired"),
                );
            }
        }
        let mut outcome = Outcome::new(
            self.check.id,
            self.backend.name(),
            self.check.description,
            self.findings.take(),
        );
        (outcome.windows, outcome.faults_fired) = (windows, fired);
        outcome.elapsed_ms = millis(self.began.elapsed());
        outcome
    }

    /// Finds what no script allows, and returns the windows that were hit.
    fn audit(&self) -> Vec<String> {
        let specs = self.world.get().map_or(&[][..], |(_, specs)| specs);
        let mut windows = Vec::new();
        let mut waits: Vec<(String, Instant, Instant)> = Vec::new();
        for Record { at, event } in self.history() {
            let fail = |law, why| self.find(Verdict::Fail, law, at - self.began, why);
            match event {
                Event::Resized { group, from, to } => {
                    let Some(spec) = specs.iter().find(|spec| spec.name == group) else {
                        continue;
                    };
                    let (min, max) = (if self.forced.get() { 0 } else { spec.min }, spec.max);
                    if spec.foreign {
                        fail(
                            "discovery",
                            format!("{group}, of another cluster, was resized"),
                        );
                    } else if to > max.max(from) || to < min.min(from) {
                        fail(
                            "bounds",
                            format!("{group} went from {from} to {to}, outside {min}..{max}"),
                        );
                    }
                }
                Event::Ended { group, id } if !self.named.borrow().contains(&id) => {
                    fail(
                        self.check.law,
                        format!("{id} of {group} was ended, and no call named it"),
                    );
                }
                Event::Request {
                    operation,
                    retry_after,
                    ..
                } => {
                    let is_early = |(asked_of, from, until): &(String, Instant, Instant)| {
                        *asked_of == operation && *from < at && at < *until
                    };
                    if let Some((_, _, until)) = waits.iter().find(|wait| is_early(wait)) {
                        fail(
                            "polite",
                            format!(
                                "{operation} was sent {:?} before a Retry-After was over",
                                *until - at
                            ),
                        );
                        waits.clear();
                    } else if let Some(wait) = retry_after {
                        waits.push((operation, at, at + wait));
                    }
                }
                Event::Window { group, name } => windows.push(format!("{name} on {group}")),
                Event::Ended { .. } => {}
            }
        }
        windows
    }
}
