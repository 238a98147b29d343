//! A check whose fault never fired has tested nothing, so it is an error and not a pass.

use std::{collections::BTreeMap, time::Duration};

use nodelab_report::{Finding, Verdict};

/// How often the faults of one check struck.
#[derive(Debug)]
pub struct FaultTally {
    ran_through: bool,
    at: Duration,
    fired: BTreeMap<String, u64>,
    findings: Vec<Finding>,
}

impl FaultTally {
    /// Creates the tally of a check that ended `at` this time. Unless it `ran_through` to its last step, its
    /// faults may have had no chance, and are not required to fire.
    pub fn new(ran_through: bool, at: Duration) -> Self {
        Self {
            ran_through,
            at,
            fired: BTreeMap::new(),
            findings: Vec::new(),
        }
    }

    /// Counts the strikes of one fault.
    pub fn count(&mut self, kind: impl ToString, strikes: u64) {
        *self.fired.entry(kind.to_string()).or_default() += strikes;
    }

    /// Counts the strikes of a fault that must fire. `complaint` is the message if it did not.
    pub fn require(&mut self, kind: impl ToString, strikes: u64, complaint: String) {
        self.count(kind, strikes);
        if strikes == 0 {
            self.missed(complaint);
        }
    }

    /// Notes that something which the check was to provoke did not happen.
    pub fn missed(&mut self, complaint: String) {
        if self.ran_through {
            self.findings
                .push(Finding::new(Verdict::Error, "fault", self.at, complaint));
        }
    }

    /// Returns the strikes by kind of fault, and a finding for each miss.
    pub fn finish(self) -> (BTreeMap<String, u64>, Vec<Finding>) {
        (self.fired, self.findings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_required_fault_in_a_whole_check_must_fire() {
        for (ran_through, expected) in [(true, &["idle"][..]), (false, &[])] {
            let mut tally = FaultTally::new(ran_through, Duration::ZERO);
            tally.count("quota", 0);
            tally.require("stockout", 2, "struck".into());
            tally.require("stockout", 0, "idle".into());
            let (fired, findings) = tally.finish();
            assert_eq!((fired["quota"], fired["stockout"]), (0, 2));
            assert_eq!(
                Vec::from_iter(findings.iter().map(|it| &it.message)),
                expected
            );
        }
    }
}
