//! Reads one metric of a workload, and hands it to the arithmetic in `propose`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use nodelab_cluster::LabelQuery;

use super::propose::{self, PerPod, Standing, Tolerance};
use super::rules::{Goal, Metric, Source};
use crate::load::Loads;
use crate::pace::since;
use crate::{Pace, pod};

/// A workload as its scale subresource and the pod cache show it.
pub(super) struct Subject<'a> {
    pub(super) loads: &'a Loads,
    pub(super) pace: Pace,
    pub(super) namespace: &'a str,
    pub(super) selector: LabelQuery,
    pub(super) pods: Vec<Arc<Pod>>,
    pub(super) current: i32,
    pub(super) existing: i32,
    pub(super) tolerance: Tolerance,
}

impl Subject<'_> {
    /// Returns the replicas that the metric asks for, and the measure to compare with the goal.
    pub(super) fn propose(&self, metric: &Metric) -> Result<(i32, i64), String> {
        let Self {
            namespace,
            selector,
            current,
            existing,
            tolerance,
            ..
        } = self;
        let (name, container, values) = match &metric.source {
            Source::Resource { name, container } => (
                name,
                container.as_deref(),
                self.usage(name, container.as_deref()),
            ),
            Source::Pods(named) => (
                &named.name,
                None,
                self.loads
                    .pod_metric(namespace, selector, &named.name, &named.selector),
            ),
            Source::Total(named, object) => {
                let total =
                    self.loads
                        .total(namespace, object.as_deref(), &named.name, &named.selector);
                let total = total.ok_or_else(|| {
                    format!("no load has the metric {} with these labels", named.name)
                })?;
                return match metric.goal {
                    Goal::Average(target) => {
                        let average = (total as f64 / f64::from(*existing.max(&1))).ceil() as i64;
                        Ok((
                            propose::from_average(total, target, *existing, *tolerance),
                            average,
                        ))
                    }
                    _ if self.pods.is_empty() => Err("the target has no pods".into()),
                    Goal::Value(target) | Goal::Utilization(target) => {
                        let ready = self.pods.iter().filter(|pod| pod::is_ready(pod)).count();
                        Ok((
                            propose::from_value(total, target, *current, ready, *tolerance),
                            total,
                        ))
                    }
                };
            }
        };
        let goal = match metric.goal {
            Goal::Utilization(percent) => PerPod::Utilization(percent),
            Goal::Average(target) | Goal::Value(target) => PerPod::Average(target),
        };
        let is_cpu = name == "cpu" && matches!(metric.source, Source::Resource { .. });
        let mut members = Vec::new();
        for pod in &self.pods {
            let request = match goal {
                PerPod::Utilization(_) => request(pod, name, container).ok_or_else(|| {
                    format!("a container of {} requests no {name}", pod.name_any())
                })?,
                PerPod::Average(_) => 0,
            };
            let standing = match (pod::phase(pod), values.get(&pod.name_any())) {
                (phase, _) if phase == "Failed" || pod::is_leaving(pod) => continue,
                ("Pending", _) => Standing::Unready,
                (_, None) => Standing::Missing,
                _ if is_cpu && self.is_starting(pod) => Standing::Unready,
                (_, Some(value)) => Standing::Reports(*value),
            };
            members.push((standing, request));
        }
        propose::from_pods(&members, goal, *current, *tolerance)
            .ok_or_else(|| format!("no ready pod reports {name}"))
    }

    fn usage(&self, resource: &str, container: Option<&str>) -> BTreeMap<String, i64> {
        let readings = self.loads.readings(Some(self.namespace), &self.selector);
        let used = readings.iter().filter_map(|reading| {
            let used = match resource {
                "cpu" => reading.cpu,
                "memory" => reading.memory,
                _ => return None,
            };
            let name = container.unwrap_or(&reading.container);
            pod::containers(&reading.pod).find(|each| each.name == name)?;
            Some((
                reading.pod.name_any(),
                if name == reading.container { used } else { 0 },
            ))
        });
        used.collect()
    }

    /// Whether a pod's CPU reading is due to its start: the pod is unready, and is either young or
    /// has never been ready.
    fn is_starting(&self, pod: &Pod) -> bool {
        let (Some(ready), Some(started)) = (pod::readiness(pod), pod::started_at(pod)) else {
            return true;
        };
        let changed_after = ready
            .last_transition_time
            .as_ref()
            .map_or(Duration::ZERO, |changed| since(started, changed.0));
        let is_young = since(started, self.loads.clock.now()) < self.pace.cpu_initialization();
        ready.status == "False" && (is_young || changed_after < self.pace.readiness_delay())
    }
}

fn request(pod: &Pod, resource: &str, container: Option<&str>) -> Option<i64> {
    let spec = pod.spec.as_ref()?;
    if container.is_none()
        && let Some(whole) = &spec.resources
        && let Some(amount) = pod::amount(whole.requests.as_ref(), resource)
    {
        return Some(amount);
    }
    let mut counted =
        pod::containers(pod).filter(|each| container.is_none_or(|name| name == each.name));
    counted.try_fold(0, |sum, each| {
        Some(pod::request(each, resource)?.saturating_add(sum))
    })
}
