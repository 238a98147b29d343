//! What stands behind a report's totals: the base and each feature, skips, excuses and terms.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use crate::{Outcome, Report, Verdict};

/// Why a scenario was not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SkipCause {
    /// The core does not declare a feature that the scenario needs.
    Feature,
    /// The scenario cannot happen on the cloud.
    Cloud,
    /// The scenario needs another kind of cluster.
    Cluster,
    /// The core cannot be run as the scenario needs.
    Core,
    /// A cause that a later release has added.
    #[serde(other)]
    Other,
}

impl fmt::Display for SkipCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Feature => "feature not declared",
            Self::Cloud => "cannot happen on the cloud",
            Self::Cluster => "needs another kind of cluster",
            Self::Core => "the core declined",
            Self::Other => "another cause",
        })
    }
}

/// The verdict counts of the base scenarios, which need no feature, or of those that need one feature.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Part {
    /// The feature's name, or `base`.
    pub name: String,
    /// How many scenarios passed.
    pub passed: usize,
    /// How many scenarios failed.
    pub failed: usize,
    /// How many scenarios ended in an error.
    pub errors: usize,
    /// How many scenarios were skipped.
    pub skipped: usize,
}

impl Report {
    /// Returns the verdict counts of the base, then of each feature. A scenario counts under every feature
    /// that it needs.
    pub fn parts(&self) -> Vec<Part> {
        let mut verdicts = BTreeMap::<Option<&str>, Vec<Verdict>>::new();
        for result in &self.results {
            let Some(features) = &result.features else {
                continue;
            };
            let named = features.iter().map(|feature| Some(feature.as_str()));
            for part in named.chain(features.is_empty().then_some(None)) {
                verdicts.entry(part).or_default().push(result.verdict);
            }
        }
        let part = |(name, verdicts): (Option<&str>, Vec<Verdict>)| {
            let count = |verdict| verdicts.iter().filter(|it| **it == verdict).count();
            Part {
                name: name.unwrap_or("base").to_owned(),
                passed: count(Verdict::Pass),
                failed: count(Verdict::Fail),
                errors: count(Verdict::Error),
                skipped: count(Verdict::Skip),
            }
        };
        verdicts.into_iter().map(part).collect()
    }

    /// Returns how many scenarios were skipped for each cause.
    pub fn skips(&self) -> BTreeMap<SkipCause, usize> {
        let mut totals = BTreeMap::new();
        for cause in self.results.iter().filter_map(|result| result.skip_cause) {
            *totals.entry(cause).or_default() += 1;
        }
        totals
    }

    /// Returns how often each excuse was used in all results.
    pub fn excuses(&self) -> BTreeMap<String, u32> {
        let mut totals = BTreeMap::<String, u32>::new();
        for (name, count) in self.results.iter().flat_map(|result| &result.excuses) {
            let total = totals.entry(name.clone()).or_default();
            *total = total.saturating_add(*count);
        }
        totals
    }

    /// Returns the lines that go above the [`summary`](Self::summary). A provider's report has none.
    pub fn breakdown(&self) -> String {
        let parts = self.parts();
        let width = parts.iter().map(|part| part.name.len()).max().unwrap_or(0);
        let rows = parts.iter().map(|part| {
            format!(
                "{:<width$}  {:>4} pass {:>4} fail {:>4} error {:>4} skip",
                part.name, part.passed, part.failed, part.errors, part.skipped
            )
        });
        rows.chain(self.remarks()).map(|line| line + "\n").collect()
    }

    /// A line each for the skips, the excuses, and every set of terms that a run had.
    pub(crate) fn remarks(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let skips = self.skips();
        if !skips.is_empty() {
            lines.push(format!("skips: {}", counted(&skips)));
        }
        let excuses = self.excuses();
        if !excuses.is_empty() {
            lines.push(format!("excuses used: {}", counted(&excuses)));
        } else if self.results.iter().any(|result| result.terms.is_some()) {
            lines.push("excuses used: none".into());
        }
        let cores = BTreeSet::from_iter(self.results.iter().filter_map(|it| it.core.as_deref()));
        if !cores.is_empty() {
            lines.push(format!("core: {}", Vec::from_iter(cores).join(", ")));
        }
        for terms in self.results.iter().filter_map(|it| it.terms.as_ref()) {
            let line = format!("judged with {terms}");
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        lines
    }
}

impl Outcome {
    /// A line for its excuses, and one for each note.
    pub(crate) fn remarks(&self) -> Vec<String> {
        let excuses = (!self.excuses.is_empty()).then(|| counted(&self.excuses));
        let excuses = excuses.map(|list| format!("excuses used: {list}"));
        let notes = self.notes.iter().map(|note| format!("note: {note}"));
        excuses.into_iter().chain(notes).collect()
    }
}

fn counted(counts: &BTreeMap<impl fmt::Display, impl fmt::Display>) -> String {
    let items = counts.iter().map(|(name, n)| format!("{name} ({n})"));
    items.collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn report() -> Report {
        let terms = json!({"slackMs": 8000, "surge": 1, "flags": ["--v=<2>"]});
        let results = json!([
            {"id": "a", "cloud": "aws", "verdict": "pass", "features": [], "terms": terms,
                "excuses": {"race": 2}, "notes": ["web never ran"]},
            {"id": "b", "cloud": "aws", "verdict": "fail", "features": ["drain", "gpus"],
                "terms": terms, "excuses": {"race": 1, "lag": 1}},
            {"id": "c", "cloud": "aws", "verdict": "skip", "features": ["gpus"], "skipCause": "cloud"},
            {"id": "d", "cloud": "aws", "verdict": "skip", "features": [], "skipCause": "novel"},
        ]);
        Report::new("core", serde_json::from_value(results).unwrap())
    }

    #[test]
    fn the_breakdown_parts_features_and_skips_and_adds_up_excuses() {
        let expected = "\
base      1 pass    0 fail    0 error    1 skip
drain     0 pass    1 fail    0 error    0 skip
gpus      0 pass    1 fail    0 error    1 skip
skips: cannot happen on the cloud (1), another cause (1)
excuses used: lag (1), race (3)
judged with slack 8s, surge 1, swapSurge 0, flags --v=<2>
";
        assert_eq!(report().breakdown(), expected);
        let check = Outcome::new("bounds", "aws", "", Vec::new());
        assert_eq!(Report::new("provider", vec![check]).breakdown(), "");
    }

    #[cfg(feature = "folder")]
    #[test]
    fn a_pass_shows_its_excuses_and_notes_in_every_form() {
        let report = report();
        let folder = tempfile::tempdir().unwrap();
        report.write(folder.path()).unwrap();
        let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
        let page = read("index.html");
        let junit = read("junit.xml");
        for form in [&report.results[0].to_string(), &page, &junit] {
            assert!(form.contains("excuses used: race (2)"), "{form}");
            assert!(form.contains("note: web never ran"), "{form}");
        }
        for form in [&page, &junit] {
            assert!(form.contains("surge 1, swapSurge 0, flags --v=&lt;2&gt;"));
        }
        assert_eq!(Report::read(folder.path()).unwrap(), report);
    }
}
