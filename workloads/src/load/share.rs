//! The loads in force, shared among pods, and the metrics that follow from them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use k8s_openapi::api::core::v1::{Container, Pod};
use kube::ResourceExt;
use nodelab_cluster::LabelQuery;
use nodelab_input::{Problem, Timers};
use tokio::sync::watch;

use super::curve::Curve;
use super::history::{Capacities, Log};
use super::{History, LOAD_METRIC, Load};
use crate::cache::{Key, in_namespace};
use crate::pace::Clock;
use crate::pod;
use crate::pod_index::PodIndex;

/// A pod with this annotation set to `false` takes its share and reports no metrics.
const METRICS_ANNOTATION: &str = "nodelab.dev/metrics";

pub(crate) struct Loads {
    pub(crate) pods: watch::Receiver<PodIndex>,
    pub(crate) clock: Clock,
    workloads: Mutex<BTreeMap<Key, Workload>>,
}

#[derive(Default)]
struct Workload {
    selector: LabelQuery,
    model: Model,
    log: Log,
}

/// What a unit of load does to a pod. Amounts are CPU and memory, in thousandths.
struct Model {
    per_unit: [f64; 2],
    idle: [f64; 2],
    capacity: Option<f64>,
    container: Option<String>,
    metrics: BTreeMap<String, f64>,
    labels: BTreeMap<String, String>,
}

/// What a running pod uses, all of it in one container.
pub(crate) struct Reading {
    pub(crate) pod: Arc<Pod>,
    pub(crate) container: String,
    pub(crate) cpu: i64,
    pub(crate) memory: i64,
}

/// One workload's total of a metric.
pub(crate) struct Series {
    pub(crate) workload: String,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) value: i64,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            per_unit: [1000.0, 0.0],
            idle: [0.0; 2],
            capacity: None,
            container: None,
            metrics: BTreeMap::new(),
            labels: BTreeMap::new(),
        }
    }
}

impl Model {
    fn update(&mut self, load: &Load) {
        if let Some(usage) = load.usage {
            self.per_unit = usage
                .millis()
                .map(|amount| amount / load.per.unwrap_or(1.0));
        }
        self.idle = load.idle.map_or(self.idle, |idle| idle.millis());
        self.capacity = load.capacity.or(self.capacity);
        self.container = load.container.clone().or(self.container.take());
        self.metrics = load
            .metrics
            .clone()
            .unwrap_or(std::mem::take(&mut self.metrics));
        self.labels = load
            .labels
            .clone()
            .unwrap_or(std::mem::take(&mut self.labels));
    }

    fn worker<'a>(&self, pod: &'a Pod) -> Option<&'a Container> {
        pod::containers(pod).find(|container| {
            self.container
                .as_ref()
                .is_none_or(|name| *name == container.name)
        })
    }

    fn capacity_of(&self, pod: &Pod) -> f64 {
        let Some(worker) = self.worker(pod) else {
            return 0.0;
        };
        let cpu = if self.per_unit[0] > 0.0 {
            pod::limit(worker, "cpu").or(pod::request(worker, "cpu"))
        } else {
            None
        };
        let by_cpu = cpu.map(|cpu| (cpu as f64 - self.idle[0]).max(0.0) / self.per_unit[0]);
        self.capacity.or(by_cpu).unwrap_or(f64::INFINITY)
    }

    fn reading(&self, pod: Arc<Pod>, share: f64) -> Option<Reading> {
        let worker = self.worker(&pod)?;
        let used = |index: usize, resource| {
            let wanted = (self.idle[index] + self.per_unit[index] * share).round() as i64;
            wanted.min(pod::limit(worker, resource).unwrap_or(i64::MAX))
        };
        Some(Reading {
            container: worker.name.clone(),
            cpu: used(0, "cpu"),
            memory: used(1, "memory") / 1000 * 1000,
            pod,
        })
    }

    /// The metric's value for one unit of load, in thousandths.
    fn factor(&self, metric: &str, selector: &LabelQuery) -> Option<f64> {
        let factor = self
            .metrics
            .get(metric)
            .copied()
            .or((metric == LOAD_METRIC).then_some(1.0))?;
        selector.matches(&self.labels).then_some(factor * 1000.0)
    }
}

fn takes_load(pod: &Pod) -> bool {
    pod::is_ready(pod) && !pod::is_leaving(pod)
}

impl Loads {
    pub(crate) fn new(pods: watch::Receiver<PodIndex>, clock: Clock) -> Self {
        Self {
            pods,
            clock,
            workloads: Mutex::default(),
        }
    }

    fn workloads(&self) -> MutexGuard<'_, BTreeMap<Key, Workload>> {
        self.workloads
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn set(
        &self,
        load: &Load,
        selector: LabelQuery,
        timers: &Timers,
    ) -> Result<(), Problem> {
        load.check()?;
        if load.csv.is_some() {
            return Err(Problem::at("csv", "this table has not been read in"));
        }
        let namespace = load.namespace.as_deref().unwrap_or("default");
        let mut workloads = self.workloads();
        let workload = workloads
            .entry((namespace.to_owned(), load.workload.clone()))
            .or_default();
        let now = self.clock.elapsed();
        workload.selector = selector;
        workload.model.update(load);
        workload
            .log
            .set_curve(now, Curve::of(load, workload.log.level(now), timers));
        workload
            .log
            .set_capacities(now, self.capacities(namespace, workload));
        Ok(())
    }

    pub(crate) fn remove(&self, key: &Key) {
        self.workloads().remove(key);
    }

    pub(crate) fn hold(&self) {
        for Workload { log, .. } in self.workloads().values_mut() {
            let now = self.clock.elapsed();
            log.set_curve(now, Curve::steady(log.level(now)));
        }
    }

    pub(crate) fn histories(&self) -> Vec<History> {
        let workloads = self.workloads();
        workloads
            .iter()
            .map(|(key, workload)| workload.log.history(key, self.clock.elapsed()))
            .collect()
    }

    /// Notes every change in what the ready pods can serve.
    pub(crate) async fn follow_pods(self: Arc<Self>) {
        let mut pods = self.pods.clone();
        while pods.changed().await.is_ok() {
            let changes = pods.borrow().take_changes();
            let changed: BTreeSet<_> = changes
                .iter()
                .map(|pod| (pod.metadata.namespace.as_deref(), pod.labels()))
                .collect();
            for ((namespace, _), workload) in self.workloads().iter_mut() {
                let mut changed = changed.iter();
                if changed.any(|(place, labels)| {
                    *place == Some(namespace) && workload.selector.matches(labels)
                }) {
                    let capacities = self.capacities(namespace, workload);
                    workload
                        .log
                        .set_capacities(self.clock.elapsed(), capacities);
                }
            }
        }
    }

    fn capacities(&self, namespace: &str, workload: &Workload) -> Capacities {
        let pods = self.pods.borrow().select(namespace, &workload.selector);
        let mut each: Vec<_> = pods
            .iter()
            .filter(|pod| takes_load(pod))
            .map(|pod| workload.model.capacity_of(pod))
            .collect();
        each.sort_by(f64::total_cmp);
        each.chunk_by(|a, b| a == b)
            .map(|alike| (alike[0], alike.len() as u32))
            .collect()
    }

    /// The running pods that report metrics, with their shares.
    fn shares(
        &self,
        namespace: &str,
        workload: &Workload,
    ) -> impl Iterator<Item = (Arc<Pod>, f64)> + use<> {
        let pods = self.pods.borrow().select(namespace, &workload.selector);
        let ready = pods.iter().filter(|pod| takes_load(pod)).count();
        let share = workload.log.level(self.clock.elapsed()) / ready as f64;
        let reports = |pod: &Arc<Pod>| {
            pod::phase(pod) == "Running"
                && pod
                    .annotations()
                    .get(METRICS_ANNOTATION)
                    .is_none_or(|value| value != "false")
        };
        pods.into_iter().filter(reports).map(move |pod| {
            let share = if takes_load(&pod) { share } else { 0.0 };
            (pod, share)
        })
    }

    /// What the selected pods use, in one namespace or in all. Pods without a load have no reading.
    pub(crate) fn readings(&self, namespace: Option<&str>, pods: &LabelQuery) -> Vec<Reading> {
        let mut readings = Vec::new();
        let is_asked_about = self.overlap_with(namespace, pods);

        for (key, workload) in self
            .workloads()
            .iter()
            .filter(|(key, workload)| is_asked_about(key, workload))
        {
            let shares = self
                .shares(&key.0, workload)
                .filter(|(pod, _)| pods.matches(pod.labels()));
            readings.extend(shares.filter_map(|(pod, share)| workload.model.reading(pod, share)));
        }
        readings
    }

    /// Returns a test of whether a workload has any of the selected pods. An autoscaler asks about one
    /// workload, and the loads of the others are not worth sharing out.
    fn overlap_with<'a>(
        &self,
        namespace: Option<&'a str>,
        pods: &LabelQuery,
    ) -> impl Fn(&Key, &Workload) -> bool + use<'a> {
        let mut asked = Vec::new();
        if let Some(namespace) = namespace {
            asked.extend(
                self.pods
                    .borrow()
                    .label_sets(namespace, pods)
                    .map(|(labels, _)| labels.clone()),
            );
        }
        move |key, workload| match namespace {
            Some(namespace) => {
                key.0 == namespace && asked.iter().any(|labels| workload.selector.matches(labels))
            }
            None => true,
        }
    }

    /// Each selected pod's share of a metric, by its name.
    pub(crate) fn pod_metric(
        &self,
        namespace: &str,
        pods: &LabelQuery,
        metric: &str,
        selector: &LabelQuery,
    ) -> BTreeMap<String, i64> {
        let mut values = BTreeMap::new();
        let is_asked_about = self.overlap_with(Some(namespace), pods);
        for (key, workload) in in_namespace(&self.workloads(), namespace) {
            if !is_asked_about(key, workload) {
                continue;
            }

            let Some(factor) = workload.model.factor(metric, selector) else {
                continue;
            };
            let shares = self
                .shares(namespace, workload)
                .filter(|(pod, _)| pods.matches(pod.labels()));
            values.extend(
                shares.map(|(pod, share)| (pod.name_any(), (share * factor).round() as i64)),
            );
        }
        values
    }

    pub(crate) fn series(
        &self,
        namespace: &str,
        metric: &str,
        selector: &LabelQuery,
    ) -> Vec<Series> {
        let total = |(key, workload): (&Key, &Workload)| {
            let value =
                workload.model.factor(metric, selector)? * workload.log.level(self.clock.elapsed());
            Some(Series {
                workload: key.1.clone(),
                labels: workload.model.labels.clone(),
                value: value.round() as i64,
            })
        };
        in_namespace(&self.workloads(), namespace)
            .filter_map(total)
            .collect()
    }

    /// Returns a metric's total for the workload named `object` if there is one, or else for all
    /// workloads.
    pub(crate) fn total(
        &self,
        namespace: &str,
        object: Option<&str>,
        metric: &str,
        selector: &LabelQuery,
    ) -> Option<i64> {
        let series = self.series(namespace, metric, selector);
        let named = series
            .iter()
            .find(|series| Some(series.workload.as_str()) == object);
        named.map(|named| named.value).or(series
            .iter()
            .map(|series| series.value)
            .reduce(i64::saturating_add))
    }

    pub(crate) fn metric_names(&self) -> BTreeSet<String> {
        let workloads = self.workloads();
        let names = workloads
            .values()
            .flat_map(|workload| workload.model.metrics.keys().cloned());
        names.chain([LOAD_METRIC.to_owned()]).collect()
    }
}
