//! What changed between two reports.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::{
    Figures, Outcome, Report, Verdict,
    figures::{dollars, percent, seconds},
    statistics::{Sample, is_noise, mean},
};

/// A scenario or check that went differently.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Difference {
    /// The scenario or check.
    pub id: String,
    /// The cloud.
    pub cloud: String,
    /// The worst verdict in the earlier report, if it was run there.
    pub before: Option<Verdict>,
    /// The worst verdict in the later report, if it was run there.
    pub after: Option<Verdict>,
    /// Whether the scenario passed and no longer does, has a new `fail` or `error`, or loses more pods.
    pub is_regression: bool,
    /// What the scenario breaks now, or how its figures moved.
    pub detail: String,
    /// The figures that moved.
    pub changes: Vec<Change>,
}

/// A figure that moved by enough to matter.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Change {
    /// The figure's name, such as `cost` or `cost of web`.
    pub figure: String,
    /// The figure's mean over the seeds in the earlier report.
    pub before: f64,
    /// The figure's mean over the seeds in the later report.
    pub after: f64,
    /// Whether the seeds alone could explain the change. `None` if a side has only one run.
    pub is_noise: Option<bool>,
    /// The change in words.
    pub text: String,
}

/// How a figure is written, and the least change in it that matters: an amount and a share.
#[derive(Clone, Copy)]
struct Unit(fn(f64) -> String, f64, f64);

const DOLLARS: Unit = Unit(dollars, 0.01, 0.02);
/// Smaller changes are those of a scan, or of a busy machine.
const SECONDS: Unit = Unit(seconds, 30.0, 0.1);
const PERCENT: Unit = Unit(percent, 0.05, 0.1);
const COUNT: Unit = Unit(
    |count| format!("{}", (count * 10.0).round() / 10.0),
    0.0,
    0.0,
);
const PODS_LOST: &str = "pods lost";

/// The runs of one scenario and cloud in each report.
struct Pair<'a> {
    runs: [&'a [&'a Outcome]; 2],
    changes: Vec<Change>,
}

impl Pair<'_> {
    fn measure(
        &mut self,
        figure: &str,
        Unit(show, amount, share): Unit,
        of: impl Fn(&Outcome) -> Option<f64>,
    ) {
        let samples = self.runs.map(|runs| -> Sample {
            runs.iter()
                .filter_map(|run| Some((run.seed, of(run)?)))
                .collect()
        });
        let [before, after] = samples.each_ref().map(|it| mean(it.values().copied()));
        if samples.iter().any(Sample::is_empty)
            || (after - before).abs() <= amount.max(share * before.min(after))
        {
            return;
        }
        self.changes.push(Change {
            figure: figure.into(),
            before,
            after,
            is_noise: is_noise(&samples[0], &samples[1]),
            text: format!("{figure} went from {} to {}", show(before), show(after)),
        });
    }

    fn measure_all(&mut self) {
        self.measure(PODS_LOST, COUNT, |run| run.pods_lost.map(f64::from));
        let all: Vec<_> = (self.runs.iter().copied().flatten())
            .filter_map(|run| run.known_figures())
            .collect();
        // A report of an earlier release does not say what its instances cost at the end.
        let can_extend = (self.runs.iter().copied().flatten()).all(|run| run.figures.is_some());
        let length_ms = if can_extend {
            all.iter().map(|it| it.length_ms).max().unwrap_or(0)
        } else {
            0
        };
        self.measure("cost", DOLLARS, |run| {
            run.known_figures()?.cost_over(length_ms)
        });
        self.measure("time to capacity", SECONDS, |run| {
            Some(run.known_figures()?.time_to_capacity_seconds? as f64)
        });
        self.measure("pods pending at the end", COUNT, |run| {
            Some(run.known_figures()?.pods_pending.into())
        });
        self.measure("instances wasted", COUNT, |run| {
            Some(run.known_figures()?.instances_wasted.into())
        });

        let mut newer = |figure: &str, unit, of: &dyn Fn(&Figures) -> Option<f64>| {
            self.measure(figure, unit, |run| of(run.figures.as_ref()?));
        };
        newer("the median wait", SECONDS, &|it| {
            Some(it.wait_seconds.p50 as f64)
        });
        newer("the p95 wait", SECONDS, &|it| {
            Some(it.wait_seconds.p95 as f64)
        });
        newer("the longest wait", SECONDS, &|it| {
            Some(it.wait_seconds.max as f64)
        });
        newer("evictions", COUNT, &|it| Some(it.evictions.into()));
        newer("pods lost with their node", COUNT, &|it| {
            Some(it.pods_lost.into())
        });
        for workload in BTreeSet::from_iter(all.iter().flat_map(|it| it.unserved_percent.keys())) {
            newer(&format!("unserved load of {workload}"), PERCENT, &|it| {
                it.unserved_percent.get(workload).copied()
            });
        }
        let groups = BTreeSet::from_iter(all.iter().flat_map(|it| it.cost_by_group.keys()));
        if groups.len() > 1 {
            for group in &groups {
                newer(&format!("cost of {group}"), DOLLARS, &|it| {
                    Some(it.cost_of_group_over(group, length_ms))
                });
            }
        }
    }
}

impl Report {
    /// Returns what differs in a later report, regressions first. A figure that moved by no more than the
    /// noise between seeds is no difference; see [`noise`](Self::noise).
    pub fn compare(&self, later: &Self) -> Vec<Difference> {
        let mut differences = self.differences(later, false);
        differences.sort_by_key(|difference| !difference.is_regression);
        differences
    }

    /// Returns the figures that moved in a later report by no more than the seeds could explain.
    pub fn noise(&self, later: &Self) -> Vec<Difference> {
        self.differences(later, true)
    }

    fn differences(&self, later: &Self, of_noise: bool) -> Vec<Difference> {
        let before = self.by_key();
        let after = later.by_key();
        let keys: BTreeSet<_> = before.keys().chain(after.keys()).copied().collect();
        let difference = |key @ (id, cloud): (&str, &str)| {
            let runs = [&before, &after].map(|side| side.get(&key).map_or(&[][..], Vec::as_slice));
            let [was, is] = runs.map(|runs| runs.iter().map(|run| run.verdict).max());
            let mut pair = Pair {
                runs,
                changes: Vec::new(),
            };
            pair.measure_all();
            // A lost pod is harm, however seldom it happens.
            let is_noise = |it: &Change| it.is_noise == Some(true) && it.figure != PODS_LOST;
            let mut changes = pair.changes;
            changes.retain(|change| is_noise(change) == of_noise);

            let is_other_verdict =
                !of_noise && (was != is || broken_rules(runs[0]) != broken_rules(runs[1]));
            let detail = match runs[1].iter().find_map(|run| run.findings.first()) {
                Some(finding) if is_other_verdict => {
                    format!("{}: {}", finding.rule, finding.message)
                }
                _ if changes.is_empty() && !is_other_verdict => return None,
                _ => Vec::from_iter(changes.iter().map(|it| it.text.as_str())).join("; "),
            };
            let is_worse = was != is && (was == Some(Verdict::Pass) || is > Some(Verdict::Pass));
            let loses_more =
                (changes.iter()).any(|it| it.figure == PODS_LOST && it.after > it.before);
            Some(Difference {
                id: id.into(),
                cloud: cloud.into(),
                before: was,
                after: is,
                is_regression: !of_noise && (is_worse || loses_more),
                detail,
                changes,
            })
        };
        keys.into_iter().filter_map(difference).collect()
    }

    fn by_key(&self) -> BTreeMap<(&str, &str), Vec<&Outcome>> {
        let rows = self.runs_by_row().into_iter();
        rows.map(|runs| ((runs[0].id.as_str(), runs[0].cloud.as_str()), runs))
            .collect()
    }
}

fn broken_rules<'a>(runs: &[&'a Outcome]) -> BTreeSet<&'a str> {
    let findings = runs.iter().flat_map(|run| &run.findings);
    findings.map(|finding| finding.rule.as_str()).collect()
}
