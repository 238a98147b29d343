//! What happened in a run, for people to read. No verdict depends on it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The story of one run. Times are milliseconds from its start, in production's time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Timeline {
    /// What happened, in order.
    pub moments: Vec<Moment>,
    /// When each rule was in force.
    pub faults: Vec<FaultSpan>,
    /// Each group's size, at every change.
    pub sizes: BTreeMap<String, Vec<Size>>,
    /// How many pods of each workload had no node, at every change.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pending: BTreeMap<String, Series>,
    /// What each group cost an hour, at every change.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub hourly_costs: BTreeMap<String, Series>,
    /// The core's latest requests that were to change the cloud, or to remove a pod or a Node.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<Request>,
    /// The history of each workload that was given a load, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub loads: BTreeMap<String, LoadHistory>,
    /// Where the time went for the pod that waited longest for a new node.
    pub time_to_capacity: Option<Stages>,
    /// Pods of the scenario that were still pending at the end.
    pub pods_pending: u32,
    /// Instances that were launched and never ran a workload pod.
    pub instances_wasted: u32,
    /// What the instances cost over the run in production time, if all their prices are known.
    pub cost: Option<f64>,
    /// What the instances that were left at the end cost an hour.
    pub final_hourly_cost: f64,
    /// The factor that converts the timeline's times to production's. It is 1 in a new report.
    pub time_scale: f64,
}

/// Times in rising order, each with a value that holds until the next.
pub type Series = Vec<(u64, f64)>;

impl Timeline {
    /// Turns the times of a run whose timers were `scale` times shorter into production's.
    pub fn stretch(&mut self, scale: f64) {
        let stretch = |millis: &mut u64| *millis = (*millis as f64 * scale).round() as u64;
        for moment in self.moments.iter_mut() {
            stretch(&mut moment.at_ms);
        }
        for span in &mut self.faults {
            stretch(&mut span.from_ms);
            if let Some(to_ms) = &mut span.to_ms {
                stretch(to_ms);
            }
        }
        for size in self.sizes.values_mut().flatten() {
            stretch(&mut size.at_ms);
        }
        if let Some(stages) = &mut self.time_to_capacity {
            for time in stages.times() {
                stretch(time);
            }
        }
        let series = self
            .pending
            .values_mut()
            .chain(self.hourly_costs.values_mut());
        for (at_ms, _) in series.flatten() {
            stretch(at_ms);
        }
        for request in self.requests.iter_mut() {
            stretch(&mut request.at_ms);
        }
        for load in self.loads.values_mut() {
            for sample in load.samples.iter_mut() {
                stretch(&mut sample.at_ms);
            }
            if let Some(spike) = &mut load.spike {
                stretch(&mut spike.at_ms);
                stretch(&mut spike.reaction_ms);
                for time in spike.stages.times() {
                    stretch(time);
                }
            }
            load.offered *= scale;
            load.unserved *= scale;
        }
        self.cost = self.cost.map(|cost| cost * scale);
        self.time_scale = 1.0;
    }

    /// Returns the whole time to capacity, as it would be with production's timers.
    pub fn production_time_to_capacity(&self) -> Option<std::time::Duration> {
        let millis = self.time_to_capacity?.total_ms() as f64 * self.time_scale.max(1.0);
        Some(std::time::Duration::from_millis(millis as u64))
    }
}

/// The five layers that an operator watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Lane {
    /// Pods wait, are evicted or are lost.
    Pods,
    /// The core resizes, deletes, taints or restarts.
    Decisions,
    /// Instances start, fail and end.
    Cloud,
    /// Nodes register, turn Ready and go.
    Nodes,
    /// Pods are bound.
    Scheduling,
}

/// One thing that happened, or several of a kind in quick succession.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Moment {
    /// When the event happened.
    pub at_ms: u64,
    /// The layer in which the event happened.
    pub lane: Lane,
    /// What happened, such as `is Ready`.
    pub what: String,
    /// The pod, node or group to which it happened, or the first if there were several.
    pub subject: String,
    /// How many subjects the event happened to.
    pub count: u32,
    /// The group or pool that the event concerns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The workload that the event concerns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
}

/// Something that the core asked of the cloud or of Kubernetes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Request {
    /// When the core made the request.
    pub at_ms: u64,
    /// The operation, what it names and its parameters.
    pub what: String,
    /// How the request was refused, if it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

impl Moment {
    /// Creates a moment that has one subject.
    pub fn new(at_ms: u64, lane: Lane, subject: &str, what: &str) -> Self {
        Self {
            at_ms,
            lane,
            what: what.into(),
            subject: subject.into(),
            count: 1,
            group: None,
            workload: None,
        }
    }
}

/// The period in which a fault rule was in force.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FaultSpan {
    /// The rule's id.
    pub id: String,
    /// The rule's kind of fault.
    pub kind: String,
    /// When the rule came into force.
    pub from_ms: u64,
    /// When the rule ended, if it did.
    pub to_ms: Option<u64>,
}

impl FaultSpan {
    /// Creates the span of a rule that has not ended yet.
    pub fn new(id: &str, kind: impl ToString, from_ms: u64) -> Self {
        Self {
            id: id.into(),
            kind: kind.to_string(),
            from_ms,
            to_ms: None,
        }
    }
}

/// A group's size from some time on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Size {
    /// The time from which this size holds.
    pub at_ms: u64,
    /// The group's target.
    pub target: u32,
    /// The number of the group's Ready Nodes.
    pub ready: u32,
}

impl Size {
    /// Creates a size from a target and a number of Ready Nodes.
    pub fn new(at_ms: u64, target: u32, ready: u32) -> Self {
        Self {
            at_ms,
            target,
            ready,
        }
    }
}

/// The time from a pending pod to a running one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Stages {
    /// The time until the request that in the end gave the pod a node, failed attempts included.
    pub decision_ms: u64,
    /// The time from that request until the instance ran.
    pub launch_ms: u64,
    /// The time from when the instance ran until its Node could take pods.
    pub boot_ms: u64,
    /// The time from when the Node could take pods until the pod ran.
    pub start_ms: u64,
}

impl Stages {
    fn times(&mut self) -> [&mut u64; 4] {
        [
            &mut self.decision_ms,
            &mut self.launch_ms,
            &mut self.boot_ms,
            &mut self.start_ms,
        ]
    }

    /// Returns the sum of all stages.
    pub fn total_ms(&self) -> u64 {
        let stages = [
            self.decision_ms,
            self.launch_ms,
            self.boot_ms,
            self.start_ms,
        ];
        stages.into_iter().fold(0, u64::saturating_add)
    }
}

/// How a workload fared under its load. Load is in the scenario's own unit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct LoadHistory {
    /// The samples, in order of time; each holds until the next. The last is at the end of the run.
    pub samples: Vec<LoadSample>,
    /// The rise in load that took longest to serve, of those that were served in the end.
    pub spike: Option<Spike>,
    /// The load over the whole run, in units times seconds.
    pub offered: f64,
    /// The part of the offered load for which the ready pods had no room.
    pub unserved: f64,
}

/// A workload's load and pods from some time on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LoadSample {
    /// The time from which this sample holds.
    pub at_ms: u64,
    /// The load on the workload.
    pub load: f64,
    /// The part of the load that the ready pods had room for.
    pub served: f64,
    /// The replicas that the workload was set to.
    pub replicas: u32,
    /// The number of the workload's ready pods.
    pub ready: u32,
}

/// The time from more load than the ready pods can serve until they can.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Spike {
    /// When the spike began.
    pub at_ms: u64,
    /// The time until the workload's replicas were first raised.
    pub reaction_ms: u64,
    /// The stages after the reaction, for the pod that closed the gap.
    pub stages: Stages,
}

impl Spike {
    /// Returns the sum of the reaction time and all stages.
    pub fn total_ms(&self) -> u64 {
        self.reaction_ms + self.stages.total_ms()
    }
}
