//! Failures that are already traced to a core. They annotate a finished result and never change
//! its verdict.

use nodelab_mock_cloud::Cloud;

use crate::{Clock, Invariant, Outcome, Verdict};

/// The rule of a finding that the core crashed.
const CRASH: &str = "core";

/// A scenario that a core is expected to fail. It still fails, with the reason beside it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KnownDeviation {
    /// The scenario's name.
    pub scenario: String,
    /// Why the scenario fails.
    pub reason: String,
    /// The only cloud that the scenario fails on. `None` stands for every cloud.
    pub cloud: Option<Cloud>,
    /// The only clock that the scenario fails on. `None` stands for either.
    pub clock: Option<Clock>,
    /// The only one of the [`rules`](Self::rules) that the core breaks. `None` stands for any but `core`,
    /// which is a crash.
    pub rule: Option<String>,
    /// Whether the failure depends on a race in the core, so that a pass does not make it stale.
    pub is_intermittent: bool,
}

impl KnownDeviation {
    /// Creates a deviation for a failure of this scenario on every cloud.
    pub fn new(scenario: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            scenario: scenario.into(),
            reason: reason.into(),
            cloud: None,
            clock: None,
            rule: None,
            is_intermittent: false,
        }
    }

    /// Returns everything that a core can be failed for: the invariants, a scenario's steps and a crash.
    pub fn rules() -> impl Iterator<Item = &'static str> {
        let invariants = Invariant::ALL.iter().map(|invariant| invariant.as_str());
        invariants.chain(["expect", "hold", CRASH])
    }

    fn is_about(&self, outcome: &Outcome) -> bool {
        self.scenario == outcome.id
            && self.cloud.is_none_or(|only| only.as_str() == outcome.cloud)
            && (self.clock).is_none_or(|only| outcome.clock.as_deref() == Some(only.as_str()))
    }

    fn covers(&self, broken: &str) -> bool {
        match &self.rule {
            Some(rule) => broken == rule,
            None => broken != CRASH,
        }
    }
}

/// Returns the reason of the deviation that explains this failure, or of one that is listed although
/// the scenario now passes. Of several for one scenario and cloud, the last counts.
pub(crate) fn reason_for(known: &[KnownDeviation], outcome: &Outcome) -> Option<String> {
    let deviation = known.iter().rfind(|known| known.is_about(outcome))?;
    let mut failures = (outcome.findings.iter()).filter(|it| it.verdict == Verdict::Fail);
    let applies = match outcome.verdict {
        Verdict::Pass => !deviation.is_intermittent,
        Verdict::Fail => failures.all(|finding| deviation.covers(&finding.rule)),
        Verdict::Skip | Verdict::Error => false,
    };
    applies.then(|| deviation.reason.clone())
}
