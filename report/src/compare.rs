//! What changed between two reports.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Outcome, Report, Verdict};

/// Smaller changes in time to capacity are within the noise of a scan or a busy machine.
const NOTABLE_RATIO: f64 = 1.5;
const NOTABLE_MS: f64 = 30_000.0;

/// A scenario or check that went differently.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Difference {
    /// The scenario or check.
    pub id: String,
    /// The cloud.
    pub cloud: String,
    /// Its verdict before, if it was run.
    pub before: Option<Verdict>,
    /// Its verdict after, if it was run.
    pub after: Option<Verdict>,
    /// Whether it passed and no longer does, has a new `fail` or `error`, or loses more pods.
    pub is_regression: bool,
    /// What it breaks now, or how its lost pods or its time to capacity moved.
    pub detail: String,
}

impl Report {
    /// What differs in a later report, regressions first.
    pub fn compare(&self, later: &Self) -> Vec<Difference> {
        let (before, after) = (self.by_key(), later.by_key());
        let keys: BTreeSet<_> = before.keys().chain(after.keys()).copied().collect();
        let difference = |key @ (id, cloud): (&str, &str)| {
            let (old, new) = (before.get(&key).copied(), after.get(&key).copied());
            let (was, is) = (old.map(|old| old.verdict), new.map(|new| new.verdict));
            let lost = old.and_then(|old| old.pods_lost.zip(new?.pods_lost));
            let lost = lost.filter(|(before, after)| before != after);
            let detail = match old.zip(new) {
                _ if let Some((before, after)) = lost.filter(|_| was == is) => {
                    format!("pods lost went from {before} to {after}")
                }
                Some((old, new)) if was == is && broken_rules(old) == broken_rules(new) => {
                    change_in_speed(old, new)?
                }
                _ => new
                    .and_then(|new| new.findings.first())
                    .map(|f| format!("{}: {}", f.rule, f.message))
                    .unwrap_or_default(),
            };
            let is_regression = (was != is
                && (was == Some(Verdict::Pass) || is > Some(Verdict::Pass)))
                || lost.is_some_and(|(before, after)| after > before);
            Some(Difference {
                id: id.into(),
                cloud: cloud.into(),
                before: was,
                after: is,
                is_regression,
                detail,
            })
        };
        let mut differences: Vec<_> = keys.into_iter().filter_map(difference).collect();
        differences.sort_by_key(|difference| !difference.is_regression);
        differences
    }

    fn by_key(&self) -> BTreeMap<(&str, &str), &Outcome> {
        self.results
            .iter()
            .map(|result| ((result.id.as_str(), result.cloud.as_str()), result))
            .collect()
    }
}

fn broken_rules(result: &Outcome) -> BTreeSet<&str> {
    result
        .findings
        .iter()
        .map(|finding| finding.rule.as_str())
        .collect()
}

fn change_in_speed(old: &Outcome, new: &Outcome) -> Option<String> {
    let [old, new] =
        [old, new].map(|result| result.timeline.as_ref()?.production_time_to_capacity());
    let (old, new) = (old?, new?);
    let (short, long) = (
        old.min(new).as_millis() as f64,
        old.max(new).as_millis() as f64,
    );
    let [old, new] = [old, new].map(nodelab_input::format_duration);
    (long > short * NOTABLE_RATIO && long - short > NOTABLE_MS)
        .then(|| format!("time to capacity went from {old} to {new}"))
}
