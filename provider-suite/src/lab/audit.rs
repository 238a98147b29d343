//! The audit that follows every script.

use nodelab_report::{Outcome, Verdict, millis};
use nodelab_runner::FaultTally;
use tokio::time::{Instant, sleep};

use super::{Lab, SETTLE, Step, never_fired};
use crate::{Event, Record};

impl Lab<'_> {
    /// Waits for late effects, and judges everything that the provider did.
    pub(crate) async fn conclude(&self, ending: Step) -> Outcome {
        let ran_through = ending.is_ok();
        if let Err(stop) = ending {
            self.findings
                .borrow_mut()
                .push(stop.finding(self.check.law, self.began.elapsed()));
        }
        sleep(SETTLE).await;
        let windows = self.audit();
        let mut tally = FaultTally::new(ran_through, self.began.elapsed());
        for (faults, must_strike) in self.injected.borrow().iter() {
            let strikes = self.strikes(faults);
            let kind = faults.0[0].1;
            if *must_strike {
                tally.require(kind, strikes, never_fired(kind));
            } else {
                tally.count(kind, strikes);
            }
        }
        let (fired, misses) = tally.finish();
        self.findings.borrow_mut().extend(misses);
        let mut outcome = Outcome::new(
            self.check.id,
            self.backend.name(),
            self.check.description,
            self.findings.take(),
        );
        outcome.windows = windows;
        outcome.faults_fired = fired;
        outcome.elapsed_ms = millis(self.began.elapsed());
        outcome
    }

    /// Records a finding for each event that no script allows, and returns the race windows that were hit.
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
                    let min = if self.forced.get() { 0 } else { spec.min };
                    let max = spec.max;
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
