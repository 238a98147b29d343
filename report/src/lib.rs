//! The results of nodelab's suites.
//!
//! A [`Report`] holds one [`Outcome`] for each check and cloud, and is what `report.json` contains.
//! The default feature `folder` adds `Report::write`, which also renders JUnit and an HTML page.
//!
//! ```no_run
//! use nodelab_report::Report;
//!
//! let before = Report::read("before".as_ref())?;
//! for difference in before.compare(&Report::read("after".as_ref())?) {
//!     println!("{}: {}", difference.id, difference.detail);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod breakdown;
mod compare;
mod figures;
#[cfg(feature = "folder")]
#[doc(hidden)]
pub mod files;
#[cfg(feature = "folder")]
mod folder;
mod rows;
mod statistics;
mod terms;
pub mod timeline;

use std::{collections::BTreeMap, fmt, path::Path};

pub use breakdown::{Part, SkipCause};
pub use compare::{Change, Difference};
pub use figures::{Figures, Stuck};
use nodelab_input::{Problem, Source};
pub use rows::{Row, answers};
use serde::{Deserialize, Serialize};
pub use statistics::Percentiles;
pub use terms::{CoreDeclarations, masked_flag};

/// How a check ended, in order from `Skip` to `Fail`: of several, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The check was not run: the subject does not declare a feature, or the cloud lacks it. Never a pass.
    Skip,
    /// Everything held.
    Pass,
    /// The harness broke, or a fault never fired.
    Error,
    /// An expectation, invariant or law was broken.
    Fail,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Skip => "skip",
            Self::Pass => "pass",
            Self::Error => "error",
            Self::Fail => "fail",
        })
    }
}

/// One reason why a check did not pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Finding {
    /// The verdict that this finding alone would give the check.
    pub verdict: Verdict,
    /// The invariant or law, or `expect`, `hold`, `fault`, `core`, `harness` or `feature`.
    pub rule: String,
    /// What was expected and what happened.
    pub message: String,
    /// The time of the finding, from the start of the run.
    pub at_ms: u64,
}

impl Finding {
    /// Creates a finding made `at` this time from the start of the run.
    pub fn new(
        verdict: Verdict,
        rule: &str,
        at: std::time::Duration,
        message: impl fmt::Display,
    ) -> Self {
        Self {
            verdict,
            rule: rule.into(),
            message: message.to_string(),
            at_ms: millis(at),
        }
    }
}

/// Converts a time to whole milliseconds, as reports give it.
pub fn millis(duration: std::time::Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

/// The result of one scenario or check on one cloud.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Outcome {
    /// The name of the scenario or check.
    pub id: String,
    /// The cloud that the scenario or check ran on.
    pub cloud: String,
    /// The worst of the findings, or a pass if there are none.
    pub verdict: Verdict,
    /// What the scenario or check tests.
    #[serde(default)]
    pub description: String,
    /// The reasons why the run did not pass, in order of time.
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// How many workload pods died undrained as a consequence of the core's requests, whether or
    /// not that broke a rule. `None` in a report from a release that did not count them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pods_lost: Option<u32>,
    /// What the run cost and how its pods fared, for a scenario that was run.
    #[serde(rename = "outcome", default, skip_serializing_if = "Option::is_none")]
    pub figures: Option<Figures>,
    /// Races that the cloud's API leaves open and that were hit. They are not violations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub windows: Vec<String>,
    /// How often each of the judge's excuses was used, by name.
    #[serde(default)]
    pub excuses: BTreeMap<String, u32>,
    /// What was assumed or passed over.
    #[serde(default)]
    pub notes: Vec<String>,
    /// The clock, `virtual` or `wall`, for a scenario that was run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock: Option<String>,
    /// What the core declared or was given, for a scenario that was run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terms: Option<CoreDeclarations>,
    /// The core and its version, as far as it tells that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub core: Option<String>,
    /// The features that a scenario needs. With an empty list it belongs to the base.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub features: Option<Vec<String>>,
    /// Why a scenario was skipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skip_cause: Option<SkipCause>,
    /// How often each kind of fault struck.
    #[serde(default)]
    pub faults_fired: BTreeMap<String, u64>,
    /// The ids of the rules that never struck.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults_never_fired: Vec<String>,
    /// How often the core stopped by itself once a fault had struck, and was started again.
    #[serde(default)]
    pub crashes: u32,
    /// The run's seed.
    #[serde(default)]
    pub seed: u64,
    /// How long the run would take in production.
    #[serde(default)]
    pub elapsed_ms: u64,
    /// How long the run took on the wall clock.
    #[serde(default)]
    pub wall_ms: u64,
    /// The command that repeats the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeat: Option<String>,
    /// Why the subject's profile expects this to fail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known_deviation: Option<String>,
    /// The end of the core's log, if the run did not pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_tail: Option<String>,
    /// The timeline of the run, for a scenario.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeline: Option<crate::timeline::Timeline>,
}

impl Outcome {
    /// Creates a result from its findings. With no findings, the verdict is a pass.
    pub fn new(id: &str, cloud: &str, description: &str, mut findings: Vec<Finding>) -> Self {
        findings.sort_by_key(|finding| finding.at_ms);
        Self {
            id: id.into(),
            cloud: cloud.into(),
            verdict: findings
                .iter()
                .map(|finding| finding.verdict)
                .max()
                .unwrap_or(Verdict::Pass),
            description: description.into(),
            findings,
            pods_lost: Some(0),
            figures: None,
            core: None,
            faults_never_fired: Vec::new(),
            windows: Vec::new(),
            excuses: BTreeMap::new(),
            notes: Vec::new(),
            clock: None,
            terms: None,
            features: None,
            skip_cause: None,
            faults_fired: BTreeMap::new(),
            crashes: 0,
            seed: 0,
            elapsed_ms: 0,
            wall_ms: 0,
            repeat: None,
            known_deviation: None,
            log_tail: None,
            timeline: None,
        }
    }
}

/// The results of a run of either suite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Report {
    /// The version of this format.
    pub version: u32,
    /// The version of nodelab that wrote the report.
    #[serde(default)]
    pub nodelab: String,
    /// The core or provider that was tested.
    #[serde(default)]
    pub subject: String,
    /// The settings that were varied, if this is the report of a sweep.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub varied: Vec<String>,
    /// One result for each scenario or check, cloud and seed.
    pub results: Vec<Outcome>,
}

impl Report {
    /// Creates a report of these results.
    pub fn new(subject: impl Into<String>, results: Vec<Outcome>) -> Self {
        Self {
            version: 1,
            nodelab: env!("CARGO_PKG_VERSION").into(),
            subject: subject.into(),
            varied: Vec::new(),
            results,
        }
    }

    /// Reads a `report.json`, or the one in a directory.
    pub fn read(path: &Path) -> Result<Self, nodelab_input::Error> {
        let source = Source::read(&if path.is_dir() {
            path.join("report.json")
        } else {
            path.to_owned()
        })?;
        /// Read first, as another version may have another shape.
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let placed = |error: serde_json::Error| {
            let line = error.line();
            let column = error.column();
            let cause = error.to_string();
            let cause = cause.trim_end_matches(&format!(" at line {line} column {column}"));
            nodelab_input::Error::at(source.name(), line as u64, column.max(1) as u64, cause)
        };
        let Versioned { version } = serde_json::from_str(source.text()).map_err(placed)?;
        if version != 1 {
            let cause = format!("this nodelab reads reports of version 1, not {version}");
            return Err(source.error(&Problem::at("version", cause)));
        }
        serde_json::from_str(source.text()).map_err(placed)
    }

    /// Returns how many results have this verdict.
    pub fn count(&self, verdict: Verdict) -> usize {
        self.results
            .iter()
            .filter(|result| result.verdict == verdict)
            .count()
    }

    /// Returns the worst verdict, which is `Skip` when nothing was checked.
    pub fn verdict(&self) -> Verdict {
        self.results
            .iter()
            .map(|result| result.verdict)
            .max()
            .unwrap_or(Verdict::Skip)
    }

    /// Returns the pods lost in all results, unless none of them has a count.
    pub fn pods_lost(&self) -> Option<u32> {
        let counts = self.results.iter().filter_map(|result| result.pods_lost);
        counts.reduce(u32::saturating_add)
    }

    /// Returns the totals, in one line.
    pub fn summary(&self) -> String {
        let [pass, fail, error, skip] =
            [Verdict::Pass, Verdict::Fail, Verdict::Error, Verdict::Skip].map(|v| self.count(v));
        let lost = self
            .pods_lost()
            .map(|count| format!("; pods lost: {count}"));
        format!(
            "{}: {pass} passed, {fail} failed, {error} errors, {skip} skipped{}",
            self.subject,
            lost.unwrap_or_default()
        )
    }

    /// For tests: panics with every finding unless something passed and nothing went wrong.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.verdict() == Verdict::Pass, "{self}");
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<5} {:<10} {}", self.verdict, self.cloud, self.id)?;
        for finding in &self.findings {
            if finding.verdict == Verdict::Skip {
                write!(f, " ({})", finding.message)?;
                continue;
            }
            let at =
                nodelab_input::format_duration(std::time::Duration::from_millis(finding.at_ms));
            write!(
                f,
                "\n      at {at}, {}: {}",
                finding.rule,
                finding.message.replace('\n', "\n        ")
            )?;
        }
        if let Some(count @ 1..) = self.pods_lost {
            write!(f, "\n      pods lost: {count}")?;
        }
        for [heading, value, detail] in self.figures.iter().flat_map(Figures::lines) {
            write!(f, "\n      {heading}: {value}")?;
            if !detail.is_empty() {
                write!(f, " ({detail})")?;
            }
        }
        for window in &self.windows {
            write!(f, "\n      open window hit: {window}")?;
        }
        for remark in self.remarks() {
            write!(f, "\n      {remark}")?;
        }
        if self.crashes > 0 {
            write!(f, "\n      crashes after a fault: {}", self.crashes)?;
        }
        if let Some(reason) = &self.known_deviation {
            let state = if self.verdict == Verdict::Pass {
                "stale known deviation"
            } else {
                "known deviation"
            };
            write!(f, "\n      {state}: {reason}")?;
        }
        if let Some(tail) = &self.log_tail
            && self.known_deviation.is_none()
        {
            write!(f, "\n      the end of the core's log:")?;
            for line in tail.lines() {
                write!(f, "\n        | {line}")?;
            }
        }
        match &self.repeat {
            Some(command) if self.verdict > Verdict::Pass => {
                write!(f, "\n      repeat with: {command}")
            }
            _ => Ok(()),
        }
    }
}

/// Every result that went wrong, then the totals.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for result in self
            .results
            .iter()
            .filter(|result| result.verdict > Verdict::Pass)
        {
            writeln!(f, "{result}")?;
        }
        write!(f, "{}{}", self.breakdown(), self.summary())
    }
}
