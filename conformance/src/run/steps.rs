//! Carries out the steps of a scenario.

use std::time::Duration;

use nodelab_input::{Time, format_duration};
use nodelab_mock_cloud::MockCloud;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{Objects, load::Workloads};
use crate::{
    Finding, Verdict,
    monitor::Shared,
    scenario::{
        conditions::Conditions,
        steps::{Patch, Step},
    },
};

pub(super) struct Player {
    pub(super) mock: MockCloud,
    pub(super) objects: Objects,
    pub(super) monitor: Shared,
    pub(super) workloads: Workloads,
    pub(super) slack: Duration,
    /// Whether conditions only pace the run.
    pub(super) is_lenient: bool,
}

type Trouble = Box<dyn std::error::Error + Send + Sync>;

impl Player {
    pub(super) async fn play(&self, section: &str, steps: &[Step]) -> Result<(), Finding> {
        for (index, step) in steps.iter().enumerate() {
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
                Step::Expect(conditions) if self.is_lenient => drop(self.expect(conditions).await),
                Step::Hold(conditions) if self.is_lenient => {
                    sleep(self.length(conditions.lasting.unwrap_or_default())).await
                }
                Step::Expect(conditions) => self
                    .expect(conditions)
                    .await
                    .map_err(|why| finding(Verdict::Fail, "expect", why))?,
                Step::Hold(conditions) => self
                    .hold(conditions)
                    .await
                    .map_err(|why| finding(Verdict::Fail, "hold", why))?,
                action => self
                    .act(action)
                    .await
                    .map_err(|why| finding(Verdict::Error, "harness", why.to_string()))?,
            }
        }
        Ok(())
    }

    async fn expect(&self, conditions: &Conditions) -> Result<(), String> {
        let within = conditions.within.unwrap_or_default();
        let met = self
            .monitor
            .wait_for(|monitor| conditions.unmet(&monitor.census()).is_empty().then_some(()));
        if timeout(self.length(within) + self.slack, met).await.is_ok() {
            return Ok(());
        }
        let unmet = conditions.unmet(&self.monitor.lock().census());
        if unmet.is_empty() {
            Ok(())
        } else {
            Err(format!(
                "after {}, {}",
                self.describe(within),
                unmet.join("; ")
            ))
        }
    }

    async fn hold(&self, conditions: &Conditions) -> Result<(), String> {
        let (lasting, began) = (conditions.lasting.unwrap_or_default(), self.mock.elapsed());
        let broken = self.monitor.wait_for(|monitor| {
            Some(conditions.unmet(&monitor.census())).filter(|unmet| !unmet.is_empty())
        });
        let Ok(unmet) = timeout(self.length(lasting), broken).await else {
            return Ok(());
        };
        let held = format_duration(self.mock.elapsed() - began);
        Err(format!(
            "{held} into a hold of {}, {}",
            self.describe(lasting),
            unmet.join("; ")
        ))
    }

    async fn act(&self, step: &Step) -> Result<(), Trouble> {
        if matches!(
            step,
            Step::Apply(_) | Step::Delete(_) | Step::Deploy(_) | Step::Scale(_)
        ) {
            self.monitor.lock().expect_deletions();
        }
        match step {
            Step::Apply(objects) => {
                for object in objects.as_array().into_iter().flatten() {
                    self.objects
                        .apply(&self.workloads.paced(object, &self.mock.timers()))
                        .await?;
                }
            }
            Step::Delete(objects) => {
                for object in objects.as_array().into_iter().flatten() {
                    self.objects.delete(object).await?;
                }
            }
            Step::Deploy(deploy) => {
                self.objects
                    .apply(&crate::scenario::kinds::tidied(deploy.deployment()))
                    .await?
            }
            Step::Scale(scale) => {
                let (kind, name) = scale.subject().unwrap_or_default();
                let workload = reference("apps/v1", kind, scale.namespace.as_deref(), name);
                self.objects
                    .patch(&workload, &json!({"spec": {"replicas": scale.replicas}}))
                    .await?;
            }
            Step::Load(load) => self.workloads.set_load(load, &self.mock.timers())?,
            Step::Patch(patch) => self.patch(patch).await?,
            Step::Squat(pod) => {
                let node = self
                    .monitor
                    .lock()
                    .tainted_node()
                    .ok_or("the core has tainted no node")?;
                self.objects
                    .apply(&crate::scenario::kinds::tidied(pod.pod_on(&node)))
                    .await?;
            }
            Step::Group(change) => {
                self.mock.update_group(&change.name, |group| {
                    group
                        .hidden_labels
                        .retain(|key, _| !change.labels.contains_key(key));
                    group.labels.extend(change.labels.clone());
                    (group.min, group.max) = (
                        change.min.unwrap_or(group.min),
                        change.max.unwrap_or(group.max),
                    );
                })?;
                self.monitor
                    .lock()
                    .reread_group(&change.name, change.labels.keys());
            }
            Step::Fault(fault) => drop(self.mock.add_fault((**fault).clone())?),
            Step::Lift(id) => self.mock.lift_fault(id)?,
            Step::Wait(time) => sleep(self.length(*time)).await,
            Step::Expect(_) | Step::Hold(_) => {}
        }
        Ok(())
    }

    async fn patch(&self, patch: &Patch) -> Result<(), Trouble> {
        let merge = Value::Object(patch.merge.clone());
        let count = patch.count.map_or(usize::MAX, |count| count as usize);
        let chosen = self.monitor.wait_for(|monitor| {
            let chosen: Vec<_> = match &patch.workload {
                Some(workload) => (monitor.pods_of(workload).into_iter().take(count))
                    .map(|(namespace, name)| reference("v1", "Pod", Some(&namespace), &name))
                    .collect(),
                None => (monitor
                    .claim_nodes(patch.node.as_deref(), patch.group.as_deref(), count, &merge)
                    .iter())
                .map(|name| reference("v1", "Node", None, name))
                .collect(),
            };
            (!chosen.is_empty()).then_some(chosen)
        });
        let patience = self.mock.timers().scan + self.slack;
        for object in timeout(patience, chosen)
            .await
            .map_err(|_| "there is nothing to patch")?
        {
            self.objects.patch(&object, &merge).await?;
        }
        Ok(())
    }

    fn length(&self, time: Time) -> Duration {
        time.resolve(&self.mock.timers())
    }

    fn describe(&self, time: Time) -> String {
        let (written, length) = (time.to_string(), format_duration(self.length(time)));
        if written == length {
            length
        } else {
            format!("{written} ({length})")
        }
    }
}

fn reference(api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}})
}
