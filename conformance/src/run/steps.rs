//! Carries out the steps of a scenario.

use std::time::Duration;

use nodelab_input::Time;
use nodelab_mock_cloud::MockCloud;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::{Stage, Trouble, objects::reference};
use crate::{
    Finding, Verdict,
    observer::Shared,
    scenario::{
        conditions::Conditions,
        steps::{Deploy, Patch, Step},
    },
};

/// A binding that was under way when a node was closed lands a tenth of a scan later.
const BINDING_PARTS: u32 = 10;
/// A core must wait a quarter of a scan for such a binding.
const PAUSE_PARTS: u32 = 4;
/// A core that calls no API for this many scans, and at least this long, is standing still.
const SILENT_SCANS: u32 = 4;
const SHORTEST_SILENCE: Duration = Duration::from_secs(3);
const NO_CALL: &str = "the core made no call for";

pub(super) struct Player {
    pub(super) mock: MockCloud,
    pub(super) stage: Stage,
    pub(super) observer: Shared,

    pub(super) slack: Duration,
    /// Whether conditions only pace the run.
    pub(super) is_lenient: bool,
    /// Whether the core could stand still while time passes, as another process can.
    pub(super) can_stall: bool,
}

impl Player {
    pub(super) async fn play(&self, section: &str, steps: &[Step]) -> Result<(), Finding> {
        let mut are_pods_due = false;
        for (index, step) in steps.iter().enumerate() {
            // Until the controllers have made a workload's pods, none is pending, and an expectation
            // could be met by the cluster as it was before.
            if let Step::Expect(conditions) = step
                && are_pods_due
                && self.are_met(conditions)
            {
                self.observer.catch_up().await;
            }
            are_pods_due = match step {
                Step::Apply(_) | Step::Deploy(_) | Step::Scale(_) => true,
                Step::Wait(_) | Step::Expect(_) | Step::Hold(_) => false,
                _ => are_pods_due,
            };
            let place = format!("{section} {}", index + 1);
            let finding = |verdict, rule, message| {
                Finding::new(
                    verdict,
                    rule,
                    self.mock.elapsed(),
                    format!("{place}: {message}"),
                )
            };
            match step {
                Step::Expect(conditions) if self.is_lenient => {
                    let _ = self.expect(conditions).await;
                }
                Step::Hold(conditions) if self.is_lenient => {
                    sleep(self.length(conditions.lasting.unwrap_or_default())).await
                }
                Step::Expect(conditions) => self
                    .expect(conditions)
                    .await
                    .map_err(|why| finding(Verdict::Fail, "expect", why))?,
                Step::Hold(conditions) => {
                    self.hold(conditions).await.map_err(|(verdict, why)| {
                        finding(
                            verdict,
                            if verdict == Verdict::Fail {
                                "hold"
                            } else {
                                "core"
                            },
                            why,
                        )
                    })?
                }
                action => self
                    .act(action)
                    .await
                    .map_err(|why| finding(Verdict::Error, "harness", why.to_string()))?,
            }
        }
        Ok(())
    }

    fn are_met(&self, conditions: &Conditions) -> bool {
        conditions.unmet(&self.observer.lock().census()).is_empty()
    }

    async fn expect(&self, conditions: &Conditions) -> Result<(), String> {
        let within = conditions.within.unwrap_or_default();
        let began = self.mock.elapsed();
        let decided = self.observer.wait_for(|observer| {
            let census = observer.census();
            let is_hopeless = !self.is_lenient && conditions.are_hopeless(&census);
            (is_hopeless || conditions.unmet(&census).is_empty()).then_some(is_hopeless)
        });
        let decided = timeout(self.length(within) + self.slack, decided).await;
        let unmet = conditions.unmet(&self.observer.lock().census()).join("; ");
        let waited = self.show(self.mock.elapsed() - began);
        let within = self.describe(within);
        match decided {
            Ok(true) => Err(format!(
                "{waited} into a wait of {within}, {unmet}, which cannot come true now"
            )),
            Err(_) if !unmet.is_empty() && self.slack.is_zero() => {
                Err(format!("after {within}, {unmet}"))
            }
            Err(_) if !unmet.is_empty() => Err(format!(
                "after {waited}, which is {within} and the slack, {unmet}"
            )),
            _ => Ok(()),
        }
    }

    /// A core that stands still breaks no condition. So only time in which it shows signs of life
    /// counts.
    async fn hold(&self, conditions: &Conditions) -> Result<(), (Verdict, String)> {
        let lasting = conditions.lasting.unwrap_or_default();
        let began = self.mock.elapsed();
        let broken = self.observer.wait_for(|observer| {
            Some(conditions.unmet(&observer.census())).filter(|unmet| !unmet.is_empty())
        });
        let length = self.length(lasting);
        let described = self.describe(lasting);
        let unmet = tokio::select! {
            biased;
            unmet = broken => unmet.join("; "),
            lived = self.live_through(length) => {
                lived.map_err(|silence| {
                    let silence = self.show(silence);
                    (Verdict::Error, format!("{NO_CALL} {silence} of a hold of {described}"))
                })?;
                // A cost or a wait grows while nothing changes.
                let unmet = conditions.unmet(&self.observer.lock().census());
                if unmet.is_empty() {
                    return Ok(());
                }
                unmet.join("; ")
            }
        };
        let held = self.mock.elapsed() - began;
        let why = format!("{} into a hold of {described}, {unmet}", self.show(held));
        let lag = self.observer.lock().facts().terms.lag();
        Err(match held > length + lag {
            true => (
                Verdict::Error,
                format!("the core stood still for a while, and {why}"),
            ),
            false => (Verdict::Fail, why),
        })
    }

    /// Waits until the core has been alive for this long. Fails with how long it was not.
    async fn live_through(&self, length: Duration) -> Result<(), Duration> {
        let timers = self.mock.timers();
        let began = self.mock.elapsed();
        if !self.can_stall {
            sleep(length).await;
            return Ok(());
        }
        let usual_pause = (timers.scan * SILENT_SCANS).max(SHORTEST_SILENCE);
        let mut missed = Duration::ZERO;
        let mut looked_at = began;
        let mut was_silent = false;
        while self.mock.elapsed() < began + length + missed {
            let left = (began + length + missed).saturating_sub(self.mock.elapsed());
            sleep(left.min(timers.scan)).await;
            let now = self.mock.elapsed();
            let is_silent = self.observer.lock().core_is_silent_for(usual_pause);
            missed += match (was_silent, is_silent) {
                (false, true) => usual_pause.min(now - began),
                (true, _) => now - looked_at,
                (false, false) => Duration::ZERO,
            };
            looked_at = now;
            was_silent = is_silent;
            if missed > timers.provision + self.slack {
                return Err(missed);
            }
        }
        Ok(())
    }

    /// Binds a pod to the node that the core closed last, as a scheduler might that had chosen the
    /// node just before.
    async fn squat(&self, pod: &Deploy) -> Result<(), Trouble> {
        let closed = self.observer.lock().last_closed();
        let scan = self.mock.timers().scan;
        let is_fresh = |at: Duration| self.mock.elapsed() < at + scan / PAUSE_PARTS;
        let (node, closed_at) = match closed {
            Some((node, at)) if !self.is_lenient || is_fresh(at) => (node, at),
            _ if self.is_lenient => return Ok(()),
            _ => return Err("the core has tainted no node".into()),
        };
        sleep((closed_at + scan / BINDING_PARTS).saturating_sub(self.mock.elapsed())).await;
        let has_ended = {
            let observer = self.observer.lock();
            let instance = observer.facts().cloud.instances.get(&node);
            instance.is_none_or(|it| !it.phase.counts_toward_target())
        };
        if has_ended && !is_fresh(closed_at) {
            return Err(format!("{node} was ended before a pod could be bound to it").into());
        }
        let pod = crate::scenario::kinds::tidied(pod.pod_on(&node));
        Ok(self.stage.objects.apply(&pod).await?)
    }

    async fn act(&self, step: &Step) -> Result<(), Trouble> {
        if !matches!(step, Step::Wait(_)) {
            self.observer.lock().begin_step();
        }
        match step {
            Step::Apply(_) | Step::Delete(_) | Step::Deploy(_) | Step::Scale(_) | Step::Load(_) => {
                self.stage.act(step).await?
            }
            Step::Patch(patch) => self.patch(patch).await?,
            Step::Squat(pod) => self.squat(pod).await?,
            Step::Group(change) => {
                self.mock.update_group(&change.name, |group| {
                    group
                        .hidden_labels
                        .retain(|key, _| !change.labels.contains_key(key));
                    group.labels.extend(change.labels.clone());
                    if let Some(machine) = &change.machine {
                        group.machine = machine.clone();
                    }
                    group.min = change.min.unwrap_or(group.min);
                    group.max = change.max.unwrap_or(group.max);
                })?;
                self.observer
                    .lock()
                    .describe_group(&change.name, |key| change.labels.contains_key(key));
            }
            Step::Fault(fault) => {
                self.mock.add_fault((**fault).clone())?;
            }
            Step::Lift(id) => self.mock.lift_fault(id)?,
            Step::Wait(time) => sleep(self.length(*time)).await,
            Step::Expect(_) | Step::Hold(_) => {}
        }
        Ok(())
    }

    async fn patch(&self, patch: &Patch) -> Result<(), Trouble> {
        let merge = Value::Object(patch.merge.clone());
        let count = patch.count.map_or(usize::MAX, |count| count as usize);
        let chosen = self.observer.wait_for(|observer| {
            let chosen: Vec<_> = match &patch.workload {
                Some(workload) => (observer.pods_of(workload).into_iter().take(count))
                    .map(|(namespace, name)| reference("v1", "Pod", Some(&namespace), &name))
                    .collect(),
                None => {
                    let nodes = observer.nodes_of(patch.group.as_deref(), patch.node.as_deref());
                    let node = |name: &String| {
                        if merge.get("spec").is_some() {
                            observer.will_patch_spec_of(name);
                        }
                        reference("v1", "Node", None, name)
                    };
                    nodes.iter().take(count).map(node).collect()
                }
            };
            (!chosen.is_empty()).then_some(chosen)
        });
        let patience = self.mock.timers().scan + self.slack;
        for object in timeout(patience, chosen)
            .await
            .map_err(|_| "there is nothing to patch")?
        {
            self.stage.objects.patch(&object, &merge).await?;
        }
        Ok(())
    }

    fn length(&self, time: Time) -> Duration {
        time.resolve(&self.mock.timers())
    }

    fn show(&self, time: Duration) -> String {
        self.observer.lock().facts().terms.show(time)
    }

    fn describe(&self, time: Time) -> String {
        let written = time.to_string();
        let length = self.show(self.length(time));
        if written == length {
            length
        } else {
            format!("{written} ({length})")
        }
    }
}

/// Whether a step ended for want of anything from the core.
pub(super) fn waited_in_vain(finding: &Finding) -> bool {
    finding.rule == "expect" || finding.message.contains(NO_CALL)
}
