//! What loads and the workload autoscalers do, for conditions and for the timeline.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use nodelab_judge::facts::Instance;
use nodelab_report::millis;
use nodelab_workloads::{Demand, History, Sample};

use super::{PodState, recorder::Arrival};
use crate::{
    observer::Observer,
    run::OWNED,
    timeline::{Lane, LoadHistory, LoadSample, Spike},
};

/// A longer series is thinned to about this many.
const SAMPLES_KEPT: usize = 2000;

#[derive(Default)]
pub(in crate::observer) struct DemandFacts {
    /// The running loads and autoscalers, with the time of the run at which they started.
    running: Option<(Arc<Demand>, Duration)>,
    /// By namespace and name.
    workloads: BTreeMap<(String, String), Workload>,
}

#[derive(Default)]
struct Workload {
    /// The number of replicas, at every change.
    replicas: Vec<(Duration, u32)>,
    resized: u32,
    /// When each pod started, and how its node came to be there.
    starts: Vec<(Duration, Arrival)>,
}

impl Observer {
    pub(crate) fn follow_demand(&mut self, demand: Arc<Demand>) {
        let since = self.now().saturating_sub(demand.elapsed());
        self.story.demand.running = Some((demand, since));
    }

    /// Records a workload's replicas, which are `None` for a workload that has been deleted.
    pub(in crate::observer) fn take_workload(
        &mut self,
        metadata: &ObjectMeta,
        replicas: Option<i32>,
    ) {
        let is_ours = metadata
            .labels
            .as_ref()
            .is_some_and(|labels| labels.contains_key(OWNED));
        if !is_ours || metadata.owner_references.iter().flatten().next().is_some() {
            return;
        }
        let now = self.now();
        let replicas = replicas.unwrap_or(0).unsigned_abs();
        let name = metadata.name.clone().unwrap_or_default();
        let key = (metadata.namespace.clone().unwrap_or_default(), name.clone());
        let series = &mut self.story.demand.workloads.entry(key).or_default().replicas;
        match series.last() {
            Some((_, last)) if *last == replicas => return,
            Some(_) => self.story.recorder.in_workload(
                Some(&name),
                now,
                Lane::Pods,
                &name,
                &format!("is scaled to {replicas}"),
            ),
            None => {}
        }
        series.push((now, replicas));
    }
}

impl DemandFacts {
    fn workload_of(&mut self, pod: &PodState) -> Option<&mut Workload> {
        self.running.as_ref()?;
        let key = (pod.namespace.clone(), pod.workload.clone()?);
        Some(self.workloads.entry(key).or_default())
    }

    pub(in crate::observer) fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Whether vertical scaling evicted this pod.
    pub(in crate::observer) fn has_evicted(&self, uid: &str) -> bool {
        (self.running.as_ref()).is_some_and(|(demand, _)| demand.evictions().contains(uid))
    }

    /// Whether vertical scaling evicted this pod. If it did, the pod is counted as resized.
    pub(super) fn claims_departure(&mut self, uid: &str, pod: &PodState) -> bool {
        let is_resized = self.has_evicted(uid);
        if is_resized && let Some(workload) = self.workload_of(pod) {
            workload.resized += 1;
        }
        is_resized
    }

    pub(super) fn started(&mut self, pod: &PodState, instance: &Instance, now: Duration) {
        if let Some(workload) = self.workload_of(pod) {
            workload
                .starts
                .push((now, Arrival::of(instance, now).unwrap_or_default()));
        }
    }

    fn sum(&self, name: Option<&str>, count: impl Fn(&Workload) -> u32) -> u32 {
        let chosen = self
            .workloads
            .iter()
            .filter(|(key, _)| name.is_none_or(|name| name == key.1));
        chosen.map(|(_, workload)| count(workload)).sum()
    }

    pub(super) fn resized(&self, name: Option<&str>) -> u32 {
        self.sum(name, |workload| workload.resized)
    }

    pub(super) fn replicas(&self, name: Option<&str>) -> u32 {
        self.sum(name, |workload| {
            workload.replicas.last().map_or(0, |(_, last)| *last)
        })
    }

    pub(super) fn reversals(&self, name: Option<&str>) -> u32 {
        let turns = |three: &[(Duration, u32)]| {
            u32::from((three[0].1 < three[1].1) != (three[1].1 < three[2].1))
        };
        self.sum(name, |workload| {
            workload.replicas.windows(3).map(turns).sum()
        })
    }

    /// Returns each workload's unserved share of its load, by the same names as
    /// [`histories`](Self::histories).
    pub(super) fn unserved_percent(&self) -> BTreeMap<String, f64> {
        let mut shares = BTreeMap::new();
        for history in self
            .running
            .iter()
            .flat_map(|(demand, _)| demand.histories())
        {
            let name = match shares.contains_key(&history.workload) {
                true => format!("{}/{}", history.namespace, history.workload),
                false => history.workload,
            };
            shares.insert(
                name,
                100.0 * history.unserved / history.offered.max(f64::MIN_POSITIVE),
            );
        }
        shares
    }

    /// Returns each workload's load history. `lag` is how far apart two watches may see the same thing.
    pub(super) fn histories(&self, lag: Duration) -> BTreeMap<String, LoadHistory> {
        let Some((demand, since)) = &self.running else {
            return BTreeMap::new();
        };
        let mut histories = BTreeMap::new();
        let unknown = Workload::default();
        for history in demand.histories() {
            let History {
                namespace,
                workload: mut name,
                mut samples,
                offered,
                unserved,
                ..
            } = history;
            for sample in samples.iter_mut() {
                sample.at += *since;
            }
            let workload = self
                .workloads
                .get(&(namespace.clone(), name.clone()))
                .unwrap_or(&unknown);
            if histories.contains_key(&name) {
                name = format!("{namespace}/{name}");
            }
            let mut history = LoadHistory::default();
            history.samples = thinned(workload.merged_with(&samples));
            history.spike = workload.longest_spike(&samples, lag);
            history.offered = offered;
            history.unserved = unserved;
            histories.insert(name, history);
        }
        histories
    }
}

impl Workload {
    fn merged_with(&self, samples: &[Sample]) -> Vec<LoadSample> {
        let times = samples
            .iter()
            .map(|sample| sample.at)
            .chain(self.replicas.iter().map(|(at, _)| *at));
        let mut merged = BTreeMap::new();
        for at in times.collect::<std::collections::BTreeSet<_>>() {
            let Some(sample) = samples[..samples.partition_point(|sample| sample.at <= at)].last()
            else {
                continue;
            };
            let replicas =
                self.replicas[..self.replicas.partition_point(|(from, _)| *from <= at)].last();
            let mut point = LoadSample::default();
            point.at_ms = millis(at);
            point.load = sample.load;
            point.served = sample.served;
            point.replicas = replicas.map_or(sample.ready, |(_, replicas)| *replicas);
            point.ready = sample.ready;
            merged.insert(point.at_ms, point);
        }
        merged.into_values().collect()
    }

    /// Returns the longest of the shortages that began with more load and ended with a new pod.
    fn longest_spike(&self, samples: &[Sample], lag: Duration) -> Option<Spike> {
        let is_short = |sample: &Sample| sample.served < sample.load;
        let mut began = None;
        let mut spikes = Vec::new();
        for (index, sample) in samples.iter().enumerate() {
            let before = index.checked_sub(1).map(|index| &samples[index]);
            if is_short(sample) {
                // A first load is a rise too, unless it came before its pods.
                let has_risen = before.map_or(sample.ready > 0, |before| {
                    !is_short(before) && sample.load > before.load
                });
                began = began.or(has_risen.then_some(sample.at));
            } else if let Some(began) = began.take() {
                spikes.extend(self.spike(began, sample.at, lag));
            }
        }
        spikes.into_iter().max_by_key(Spike::total_ms)
    }

    fn spike(&self, began: Duration, ended: Duration, lag: Duration) -> Option<Spike> {
        let nearest = self.starts.iter().min_by_key(|(at, _)| at.abs_diff(ended));
        let (_, arrival) = nearest.filter(|(at, _)| at.abs_diff(ended) <= lag)?;
        let mut rises = self
            .replicas
            .windows(2)
            .filter(|pair| pair[1].1 > pair[0].1)
            .map(|pair| pair[1].0);
        let raised = rises
            .find(|at| (began..=ended + lag).contains(at))
            .map_or(began, |at| at.min(ended));
        let mut spike = Spike::default();
        spike.at_ms = millis(began);
        spike.reaction_ms = millis(raised - began);
        spike.stages = arrival.stages(raised, ended);
        Some(spike)
    }
}

/// Keeps the ends, and the worst moment of each stretch between.
fn thinned(samples: Vec<LoadSample>) -> Vec<LoadSample> {
    if samples.len() <= SAMPLES_KEPT {
        return samples;
    }
    let [first, between @ .., last] = &samples[..] else {
        return samples;
    };
    let badness = |sample: &LoadSample| (sample.load - sample.served, sample.load);
    let worst = between
        .chunks(samples.len().div_ceil(SAMPLES_KEPT))
        .filter_map(|stretch| {
            stretch.iter().reduce(|worst, sample| {
                if badness(sample) > badness(worst) {
                    sample
                } else {
                    worst
                }
            })
        });
    [first]
        .into_iter()
        .chain(worst)
        .chain([last])
        .copied()
        .collect()
}
