//! Looks at every autoscaler once a period, scales its target and reports why.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use nodelab_cluster::LabelQuery;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::behavior::Memory;
use super::measure::Subject;
use super::rules::{Goal, Metric, Rules, Source};
use crate::cache::{self, Cache};
use crate::load::Loads;
use crate::manifest::decode;
use crate::{Pace, pod};

const ABLE: &str = "AbleToScale";
const ACTIVE: &str = "ScalingActive";

pub(crate) struct Controller {
    client: Client,
    loads: Arc<Loads>,
    pace: Pace,
    /// What each autoscaler remembers, by its uid.
    memories: BTreeMap<Option<String>, Memory>,
}

struct Status {
    value: Value,
    now: Value,
}

impl Status {
    fn set(&mut self, type_: &str, holds: bool, reason: &str, message: &str) {
        let mut conditions = match self.value["conditions"].take() {
            Value::Array(conditions) => conditions,
            _ => Vec::new(),
        };
        let status = if holds { "True" } else { "False" };
        let new = |since: &Value| json!({"type": type_, "status": status, "reason": reason, "message": message, "lastTransitionTime": since});
        match conditions.iter_mut().find(|old| old["type"] == type_) {
            Some(old) if old["status"] != status => *old = new(&self.now),
            Some(old) if old["reason"] == reason && old["message"] == message => {}
            Some(old) => *old = new(&old["lastTransitionTime"]),
            None => conditions.push(new(&self.now)),
        }
        self.value["conditions"] = conditions.into();
    }
}

impl Controller {
    pub(crate) fn new(client: Client, loads: Arc<Loads>, pace: Pace) -> Self {
        Self {
            client,
            loads,
            pace,
            memories: BTreeMap::new(),
        }
    }

    /// The objects are untyped, so that one malformed autoscaler does not hide the rest.
    pub(crate) fn api(client: &Client, namespace: Option<&str>) -> Api<DynamicObject> {
        let resource = ApiResource::erase::<HorizontalPodAutoscaler>(&());
        match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        }
    }

    pub(crate) async fn run(mut self, mut autoscalers: Cache<DynamicObject>) {
        while cache::until_any(&mut autoscalers).await {
            sleep(self.pace.sync_period()).await;
            let autoscalers = cache::snapshot(&autoscalers);
            self.memories.retain(|uid, _| {
                autoscalers
                    .iter()
                    .any(|autoscaler| autoscaler.metadata.uid == *uid)
            });
            for autoscaler in autoscalers {
                self.sync(&autoscaler).await;
            }
        }
    }

    async fn sync(&mut self, autoscaler: &DynamicObject) {
        let old = &autoscaler.data["status"];
        let value = if old.is_object() {
            old.clone()
        } else {
            json!({})
        };
        let mut status = Status {
            value,
            now: self.loads.clock.stamp().into(),
        };
        match decode(&autoscaler.data["spec"]).and_then(|spec| Rules::read(&spec)) {
            Ok(rules) => self.reconcile(autoscaler, &rules, &mut status).await,
            Err(problem) => status.set(ACTIVE, false, "InvalidSpec", &problem.to_string()),
        }
        if status.value != *old {
            let api = Self::api(&self.client, autoscaler.metadata.namespace.as_deref());
            let patch = Patch::Merge(json!({"status": status.value}));
            if let Err(error) = api
                .patch_status(&autoscaler.name_any(), &PatchParams::default(), &patch)
                .await
            {
                tracing::debug!(%error, "an autoscaler's status was refused");
            }
        }
    }

    async fn reconcile(&mut self, autoscaler: &DynamicObject, rules: &Rules, status: &mut Status) {
        let namespace = &autoscaler.namespace().unwrap_or_default();
        let scale = match rules
            .target
            .api(&self.client, namespace)
            .get_scale(&rules.target.name)
            .await
        {
            Ok(scale) => scale,
            Err(error) => return status.set(ABLE, false, "FailedGetScale", &error.to_string()),
        };
        status.set(
            ABLE,
            true,
            "ReadyForNewScale",
            "the target's scale can be read",
        );
        let current = scale.spec.and_then(|spec| spec.replicas).unwrap_or(0);
        let seen = scale.status.unwrap_or_default();
        let now = self.loads.clock.elapsed();
        status.value["currentReplicas"] = current.into();
        status.value["desiredReplicas"] = current.into();
        let uid = autoscaler.uid();
        let mut memory = self
            .memories
            .remove(&uid)
            .unwrap_or_else(|| Memory::new(now, current));
        let selector = seen
            .selector
            .filter(|text| !text.is_empty())
            .and_then(|text| text.parse::<LabelQuery>().ok());
        let wanted = if current == 0 {
            status.set(
                ACTIVE,
                false,
                "ScalingDisabled",
                "the target has no replicas",
            );
            current
        } else if !(rules.min..=rules.max).contains(&current) {
            current.clamp(rules.min, rules.max)
        } else if let Some(selector) = selector {
            let pods = self.loads.pods.borrow().select(namespace, &selector);
            let subject = Subject {
                loads: &self.loads,
                pace: self.pace,
                namespace,
                selector,
                pods,
                current,
                existing: seen.replicas,
                tolerance: rules.tolerance(),
            };
            self.largest_proposal(rules, &subject, status)
                .map_or(current, |proposal| {
                    let decision =
                        memory.decide(rules, self.pace.stabilization(), now, current, proposal);
                    let reason = decision.limit.unwrap_or("DesiredWithinRange");
                    status.set(
                        "ScalingLimited",
                        decision.limit.is_some(),
                        reason,
                        &format!("the metrics ask for {proposal} replicas"),
                    );
                    decision.replicas
                })
        } else {
            status.set(
                ACTIVE,
                false,
                "InvalidSelector",
                "the target's scale has no selector",
            );
            current
        };
        if wanted != current {
            match rules.target.scale(&self.client, namespace, wanted).await {
                Ok(()) => {
                    memory.scaled(rules, now, current, wanted);
                    status.value["desiredReplicas"] = wanted.into();
                    status.value["lastScaleTime"] = status.now.clone();
                }
                Err(error) => status.set(ABLE, false, "FailedUpdateScale", &error.to_string()),
            }
        }
        self.memories.insert(uid, memory);
    }

    /// Returns the most replicas that any metric asks for. A metric that cannot be read stops
    /// shrinking, but not growth.
    fn largest_proposal(
        &self,
        rules: &Rules,
        subject: &Subject<'_>,
        status: &mut Status,
    ) -> Option<i32> {
        let mut largest = None;
        let mut failure = None;
        let mut shown = Vec::new();
        for metric in &rules.metrics {
            match subject.propose(metric) {
                Ok((replicas, measure)) => {
                    largest = largest.max(Some(replicas));
                    shown.push(show(metric, measure));
                }
                Err(why) => {
                    failure.get_or_insert((format!("FailedGet{}Metric", metric.kind), why));
                    shown.push(json!({"type": ""}));
                }
            }
        }
        status.value["currentMetrics"] = shown.into();
        if let Some((reason, why)) = failure
            && largest < Some(subject.current)
        {
            status.set(ACTIVE, false, &reason, &why);
            return None;
        }
        status.set(
            ACTIVE,
            true,
            "ValidMetricFound",
            "the metrics give a number of replicas",
        );
        largest
    }
}

/// An entry of `currentMetrics`.
fn show(metric: &Metric, measure: i64) -> Value {
    let (key, mut shown) = match &metric.source {
        Source::Resource {
            name,
            container: None,
        } => ("resource", json!({"name": name})),
        Source::Resource { name, container } => (
            "containerResource",
            json!({"name": name, "container": container}),
        ),
        Source::Pods(named) => ("pods", json!({"metric": {"name": named.name}})),
        Source::Total(named, None) => ("external", json!({"metric": {"name": named.name}})),
        Source::Total(named, object) => (
            "object",
            json!({"metric": {"name": named.name}, "describedObject": {"name": object}}),
        ),
    };
    let amount = pod::written(shown["name"].as_str().unwrap_or_default(), measure);
    shown["current"] = match metric.goal {
        Goal::Utilization(_) => json!({"averageUtilization": measure.min(i32::MAX.into())}),
        Goal::Average(_) => json!({"averageValue": amount}),
        Goal::Value(_) => json!({"value": amount}),
    };
    json!({"type": metric.kind, key: shown})
}
