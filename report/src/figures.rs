//! What a run came to for the cluster's owner: cost, waits, unserved load and disruption.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Outcome, statistics::Percentiles};

const MILLIS_AN_HOUR: f64 = 3.6e6;
/// How many groups or workloads a line names.
const MOST_NAMED: usize = 8;

/// The figures of one run, from its first step until the cluster was calm after its last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Figures {
    /// The length of the period that the figures cover.
    pub length_ms: u64,
    /// What all instances cost, unless one has no price.
    pub cost: Option<f64>,
    /// What the instances that have a price cost, by group or pool.
    pub cost_by_group: BTreeMap<String, f64>,
    /// What each group or pool cost an hour at the end.
    pub final_hourly_cost_by_group: BTreeMap<String, f64>,
    /// How long the pods that found no node waited until they ran, or until the end.
    pub wait_seconds: Percentiles<u64>,
    /// The workload of the pod that waited longest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub longest_waiting: Option<String>,
    /// How many pods waited for each number of seconds.
    pub waits: BTreeMap<u64, u32>,
    /// The longest wait for a new node, if every pod ran in the end.
    pub time_to_capacity_seconds: Option<u64>,
    /// For each workload with a load, the share of it that its ready pods had no room for.
    pub unserved_percent: BTreeMap<String, f64>,
    /// How many pods were evicted.
    pub evictions: u32,
    /// How many pods went down with their node, whoever ended it.
    pub pods_lost: u32,
    /// How many pods were still pending at the end.
    pub pods_pending: u32,
    /// How many instances were launched and never ran a workload pod.
    pub instances_wasted: u32,
    /// The workloads that had pods pending at the end.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stuck: Vec<Stuck>,
}

/// A workload that had pods pending at the end of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Stuck {
    /// The workload's namespace and name.
    pub workload: String,
    /// Whether none of the workload's pods ever ran.
    pub never_ran: bool,
    /// How many of the workload's pods were pending.
    pub pending: u32,
    /// The name of one pending pod.
    pub pod: String,
    /// What the scheduler said of that pod.
    pub reason: String,
    /// For each group or pool, why a new node would not take that pod, or that it would.
    pub groups: BTreeMap<String, String>,
}

impl Stuck {
    /// How each of the notes about a stuck workload begins.
    pub const NOTE: &str = "the workload ";

    /// Returns a note that describes the stuck workload. Groups with the same reason are listed together.
    pub fn note(&self) -> String {
        let state = match self.never_ran {
            true => "never ran".to_owned(),
            false => format!("ends with {} pending", self.pending),
        };
        let mut by_reason = BTreeMap::<&str, Vec<String>>::new();
        for (group, reason) in &self.groups {
            by_reason.entry(reason).or_default().push(group.clone());
        }
        let groups = (by_reason.into_iter().take(MOST_NAMED))
            .map(|(reason, groups)| format!("; {}: {reason}", first_few(groups)));
        format!(
            "{}{} {state}. Of {} the scheduler says: {}{}",
            Self::NOTE,
            self.workload,
            self.pod,
            self.reason.trim_end_matches('.'),
            groups.collect::<String>()
        )
    }
}

impl Figures {
    /// Returns the cost over `length_ms`, as if the instances left at the end of the run went on running.
    pub fn cost_over(&self, length_ms: u64) -> Option<f64> {
        let hourly: f64 = self.final_hourly_cost_by_group.values().sum();
        Some(self.cost? + hourly * self.hours_until(length_ms))
    }

    /// Returns one group's share of [`cost_over`](Self::cost_over).
    pub(crate) fn cost_of_group_over(&self, group: &str, length_ms: u64) -> f64 {
        let hourly = self.final_hourly_cost_by_group.get(group).unwrap_or(&0.0);
        self.cost_by_group.get(group).unwrap_or(&0.0) + hourly * self.hours_until(length_ms)
    }

    fn hours_until(&self, length_ms: u64) -> f64 {
        length_ms.saturating_sub(self.length_ms) as f64 / MILLIS_AN_HOUR
    }

    /// Returns the largest share of its load that any workload left unserved, if one has a load.
    pub fn worst_unserved_percent(&self) -> Option<f64> {
        self.unserved_percent.values().copied().reduce(f64::max)
    }

    /// Each figure as a heading, its value and what is behind that.
    pub(crate) fn lines(&self) -> Vec<[String; 3]> {
        let line = |heading: &str, value: String, detail: String| [heading.into(), value, detail];
        let length = seconds(self.length_ms as f64 / 1000.0);
        let groups = largest(&self.cost_by_group, dollars);
        let mut lines = vec![match self.cost {
            Some(cost) => line("cost", format!("{} in {length}", dollars(cost)), groups),
            None => line(
                "cost",
                "unknown".into(),
                "a machine type has no price".into(),
            ),
        }];
        let Percentiles { p50, p95, max } = self.wait_seconds;
        let [p50, p95, max] = [p50, p95, max].map(|it| seconds(it as f64));
        let whose = self
            .longest_waiting
            .as_ref()
            .map(|it| format!("in {it}; "))
            .unwrap_or_default();
        lines.push(match self.waits.values().map(|it| u64::from(*it)).sum() {
            0u64 => line("longest wait", "none".into(), String::new()),
            pods => line(
                "longest wait",
                max,
                format!("{whose}pods that waited: {pods}, p50 {p50}, p95 {p95}"),
            ),
        });
        if let Some(worst) = self.worst_unserved_percent() {
            let workloads = largest(&self.unserved_percent, percent);
            lines.push(line(
                "load unserved",
                format!("up to {}", percent(worst)),
                workloads,
            ));
        }
        lines.push(line("evictions", self.evictions.to_string(), String::new()));
        lines.push(line(
            "pods lost with their node",
            self.pods_lost.to_string(),
            String::new(),
        ));
        if self.pods_pending > 0 {
            let workloads = self
                .stuck
                .iter()
                .map(|it| format!("{} {}", it.workload, it.pending));
            lines.push(line(
                "pods still pending",
                self.pods_pending.to_string(),
                first_few(workloads.collect()),
            ));
        }
        lines
    }
}

impl Outcome {
    /// Returns the run's figures. A report of an earlier release has only those that its timeline gives.
    pub(crate) fn known_figures(&self) -> Option<Figures> {
        self.figures.clone().or_else(|| {
            let timeline = self.timeline.as_ref()?;
            let waited = timeline.production_time_to_capacity();
            Some(Figures {
                length_ms: self.elapsed_ms,
                cost: timeline.cost,
                time_to_capacity_seconds: waited.map(|time| time.as_secs()),
                pods_pending: timeline.pods_pending,
                instances_wasted: timeline.instances_wasted,
                ..Figures::default()
            })
        })
    }
}

fn largest(amounts: &BTreeMap<String, f64>, show: fn(f64) -> String) -> String {
    let mut amounts: Vec<_> = amounts
        .iter()
        .filter(|(_, it)| show(**it) != show(0.0))
        .collect();
    amounts.sort_by(|a, b| b.1.total_cmp(a.1));
    first_few(
        amounts
            .iter()
            .map(|(name, it)| format!("{name} {}", show(**it)))
            .collect(),
    )
}

fn first_few(mut items: Vec<String>) -> String {
    let more = items.len().saturating_sub(MOST_NAMED);
    items.truncate(MOST_NAMED);
    if more > 0 {
        items.push(format!("and {more} more"));
    }
    items.join(", ")
}

pub(crate) fn dollars(amount: f64) -> String {
    format!("${amount:.2}")
}

pub(crate) fn percent(share: f64) -> String {
    format!("{share:.2}%")
}

pub(crate) fn seconds(length: f64) -> String {
    nodelab_input::format_duration(Duration::from_secs(length.round() as u64))
}
