//! The runs of one scenario on one cloud, summed up over their seeds: a row of a sweep.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::{
    Figures, Outcome, Report, Verdict,
    figures::{dollars, percent, seconds},
    statistics::{Percentiles, Sample, is_noise, mean},
};

/// The results that differ only in their seed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Row {
    /// The scenario's name or, in a sweep, the values of the varied settings.
    pub id: String,
    /// The cloud.
    pub cloud: String,
    /// The worst verdict.
    pub verdict: Verdict,
    /// How many runs there were.
    pub runs: usize,
    /// How many runs failed or ended in an error.
    pub bad_runs: usize,
    /// The waits of all pods of all runs together.
    pub wait_seconds: Percentiles<u64>,
    /// The median over the runs of the longest wait for a new node, if every pod ran in the end.
    pub time_to_capacity_seconds: Option<u64>,
    /// The mean cost, for the length of the report's longest run.
    pub cost: Option<f64>,
    /// The percentiles of [`cost`](Self::cost) over the runs.
    pub cost_percentiles: Option<Percentiles<f64>>,
    /// The mean over the runs of the largest share of its load that a workload left unserved.
    pub unserved_percent: Option<f64>,
    /// The median number of evictions.
    pub evictions: u32,
    /// The median number of instances that never ran a workload pod.
    pub instances_wasted: u32,
    /// The most pods that a run left pending.
    pub pods_pending: u32,
    /// The most pods that died undrained through the core's requests in a run.
    pub pods_lost: Option<u32>,
    /// The most pods that went down with their node in a run, whoever ended it.
    pub pods_lost_with_nodes: u32,
    /// For each fault rule that did not fire in some runs, the number of those runs.
    pub faults_never_fired: BTreeMap<String, usize>,
    /// The first finding of the worst run.
    pub finding: Option<String>,
    #[serde(skip)]
    costs: Sample,
    #[serde(skip)]
    longest_waits: Sample,
}

impl Row {
    /// The headings of [`cells`](Self::cells).
    pub const HEADINGS: [&str; 12] = [
        "values",
        "cloud",
        "verdict",
        "time to capacity",
        "wait p50",
        "p95",
        "max",
        "cost",
        "unserved",
        "evictions",
        "wasted",
        "pods lost",
    ];

    fn of(runs: &[&Outcome], length_ms: u64) -> Option<Self> {
        let worst = runs.iter().rev().max_by_key(|run| run.verdict)?;
        let figures: Vec<_> = (runs.iter())
            .filter_map(|run| Some((run.seed, run.known_figures()?)))
            .collect();
        let sample = |figure: &dyn Fn(&Figures) -> Option<f64>| -> Sample {
            (figures.iter())
                .filter_map(|(seed, it)| Some((*seed, figure(it)?)))
                .collect()
        };
        let spread = |sample: &Sample| {
            (!sample.is_empty()).then(|| Percentiles::of(&Vec::from_iter(sample.values().copied())))
        };
        let average =
            |sample: &Sample| (!sample.is_empty()).then(|| mean(sample.values().copied()));
        let counts = |figure: fn(&Figures) -> u32| {
            spread(&sample(&|it| Some(figure(it).into()))).unwrap_or_default()
        };

        let mut waits = BTreeMap::<u64, u32>::new();
        for (seconds, pods) in figures.iter().flat_map(|(_, it)| &it.waits) {
            let total = waits.entry(*seconds).or_default();
            *total = total.saturating_add(*pods);
        }
        let mut faults_never_fired = BTreeMap::new();
        for rule in runs.iter().flat_map(|run| &run.faults_never_fired) {
            *faults_never_fired.entry(rule.clone()).or_default() += 1;
        }
        let costs = sample(&|it| it.cost_over(length_ms));
        let pods_pending = counts(|it| it.pods_pending).max as u32;
        let to_capacity = spread(&sample(&|it| Some(it.time_to_capacity_seconds? as f64)));
        Some(Self {
            id: worst.id.clone(),
            cloud: worst.cloud.clone(),
            verdict: worst.verdict,
            runs: runs.len(),
            bad_runs: runs
                .iter()
                .filter(|run| run.verdict > Verdict::Pass)
                .count(),
            wait_seconds: Percentiles::of_counts(&waits),
            time_to_capacity_seconds: if pods_pending == 0 {
                to_capacity.map(|it| it.p50 as u64)
            } else {
                None
            },
            cost: average(&costs),
            cost_percentiles: spread(&costs),
            unserved_percent: average(&sample(&Figures::worst_unserved_percent)),
            evictions: counts(|it| it.evictions).p50 as u32,
            instances_wasted: counts(|it| it.instances_wasted).p50 as u32,
            pods_pending,
            pods_lost: runs.iter().filter_map(|run| run.pods_lost).max(),
            pods_lost_with_nodes: counts(|it| it.pods_lost).max as u32,
            faults_never_fired,
            finding: (worst.findings.first()).map(|it| format!("{}: {}", it.rule, it.message)),
            longest_waits: sample(&|it| Some(it.wait_seconds.max as f64)),
            costs,
        })
    }

    /// Returns the row's figures as text, with `-` for one that it lacks.
    pub fn cells(&self) -> [String; 12] {
        let verdict = match self.bad_runs {
            0 => self.verdict.to_string(),
            _ if self.runs == 1 => self.verdict.to_string().to_uppercase(),
            bad => format!(
                "{} {bad}/{}",
                self.verdict.to_string().to_uppercase(),
                self.runs
            ),
        };
        let to_capacity = match self.time_to_capacity_seconds {
            Some(time) => Some(seconds(time as f64)),
            None => (self.pods_pending > 0).then(|| "never".into()),
        };
        let has_run = !self.longest_waits.is_empty();
        let wait = |time: u64| has_run.then(|| seconds(time as f64));
        let count = |count: u32| has_run.then(|| count.to_string());
        let cells = [
            Some(self.id.clone()),
            Some(self.cloud.clone()),
            Some(verdict),
            to_capacity,
            wait(self.wait_seconds.p50),
            wait(self.wait_seconds.p95),
            wait(self.wait_seconds.max),
            self.cost.map(dollars),
            self.unserved_percent.map(percent),
            count(self.evictions),
            count(self.instances_wasted),
            count(self.pods_lost_with_nodes.max(self.pods_lost.unwrap_or(0))),
        ];
        cells.map(|cell| cell.unwrap_or_else(|| "-".into()))
    }

    /// Returns the reasons why the row's figures may mislead.
    pub fn warnings(&self) -> Vec<String> {
        let runs = self.runs;
        let finding = self.finding.iter().map(|finding| match self.verdict {
            Verdict::Skip => format!("was skipped: {finding}"),
            // A crash ends a run, and a broken invariant does not.
            Verdict::Fail if !finding.starts_with("core: ") => format!(
                "broke an invariant in {} of {runs} runs: {finding}",
                self.bad_runs
            ),
            _ => format!(
                "stopped early in {} of {runs} runs, so its figures are partial: {finding}",
                self.bad_runs
            ),
        });
        let pending = (self.pods_pending > 0 && self.bad_runs == 0)
            .then(|| format!("left up to {} pods pending", self.pods_pending));
        let idle = (self.faults_never_fired.iter())
            .map(|(rule, count)| format!("the fault {rule} never fired in {count} of {runs} runs"));
        let warnings = finding.chain(pending).chain(idle);
        warnings
            .map(|warning| format!("{}: {warning}", self.id))
            .collect()
    }
}

impl Report {
    /// The results of each scenario and cloud, in the order in which they first occur.
    pub(crate) fn runs_by_row(&self) -> Vec<Vec<&Outcome>> {
        let mut places = BTreeMap::new();
        let mut rows = Vec::<Vec<_>>::new();
        for result in &self.results {
            let place = *places
                .entry((&result.id, &result.cloud))
                .or_insert(rows.len());
            rows.resize_with(rows.len().max(place + 1), Vec::new);
            rows[place].push(result);
        }
        rows
    }

    /// Returns one row for each scenario and cloud.
    pub fn rows(&self) -> Vec<Row> {
        let figures = self.results.iter().filter_map(Outcome::known_figures);
        let length_ms = figures.map(|it| it.length_ms).max().unwrap_or(0);
        let rows = self.runs_by_row();
        rows.iter()
            .filter_map(|runs| Row::of(runs, length_ms))
            .collect()
    }
}

/// Returns sentences that say which row is cheapest, which has the shortest waits, and whether the lead is
/// within the noise between seeds. Only rows that passed and left no pod pending count.
pub fn answers(rows: &[Row]) -> Vec<String> {
    let best = |title: &str, sample: fn(&Row) -> &Sample, show: fn(f64) -> String| {
        let sound = (rows.iter()).filter(|row| {
            row.verdict == Verdict::Pass && row.pods_pending == 0 && !sample(row).is_empty()
        });
        let mut ranked: Vec<_> = sound
            .map(|row| (mean(sample(row).values().copied()), row))
            .collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (least, first) = *ranked.first()?;
        let equals = ranked
            .iter()
            .take_while(|(value, _)| show(*value) == show(least))
            .count();
        let Some(&(next, second)) = ranked.get(equals) else {
            return (equals > 1).then(|| {
                format!(
                    "{title}: the same in every row that passed, {}",
                    show(least)
                )
            });
        };
        let names: BTreeSet<_> = ranked[..equals]
            .iter()
            .map(|(_, row)| row.id.as_str())
            .collect();
        let doubt = match is_noise(sample(first), sample(second)) {
            Some(true) => ", which is within the noise between seeds",
            Some(false) => "",
            None => ", in one run each",
        };
        Some(format!(
            "{title}: {} at {}, against {} for {}{doubt}",
            Vec::from_iter(names).join(" and "),
            show(least),
            show(next),
            second.id
        ))
    };
    let cheapest = best("Cheapest", |row| &row.costs, dollars);
    let quickest = best(
        "Quickest, by a run's longest wait",
        |row| &row.longest_waits,
        seconds,
    );
    cheapest.into_iter().chain(quickest).collect()
}
