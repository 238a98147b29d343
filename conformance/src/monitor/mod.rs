//! Watches a run from outside, through the mock's ledger and the cluster's objects, and holds
//! the core to the invariants.
//!
//! `cloud`, `cluster` and `pools` keep the facts. The invariants are in `growth`, `launches`,
//! `removal`, `calls` and `settled`. A core is judged by what it could see, so a verdict waits a
//! moment for the watches to catch up and looks back as far as the core's view may have lagged.

mod calls;
mod census;
mod cloud;
mod cluster;
mod demand;
mod growth;
mod launches;
mod pools;
mod recorder;
mod removal;
mod settled;
mod tally;
mod watch;

use std::{collections::VecDeque, time::Duration};

use nodelab_input::Timers;
use nodelab_mock_cloud::{GroupSpec, MockCloud};
pub(crate) use watch::Shared;

use crate::{Clock, CoreSettings, Finding, Invariant, Plan, Scenario, Verdict, timeline::Lane};

/// How the callers that are replicas of the core begin in the ledger.
pub(crate) const CORE_PREFIX: &str = "core-";
/// Who holds the Lease during `lose-lease`.
pub(crate) const USURPER: &str = "nodelab-usurper";

/// What the core has promised and been told.
pub(crate) struct Terms {
    timers: Timers,
    slack: Duration,
    longest_wait: Duration,
    /// How far the monitor's watches may be behind the core's.
    lag: Duration,
    surge: u32,
    swap_surge: u32,
    lease: (String, String),
    settings: CoreSettings,
    groups: Vec<GroupSpec>,
    time_scale: f64,
    follows_replicas: bool,
}

impl Terms {
    pub(crate) fn new(plan: &Plan, mock: &MockCloud, scenario: &Scenario) -> Self {
        let file = &scenario.file;
        Self {
            timers: mock.timers(),
            slack: plan.slack,
            longest_wait: plan.longest_wait,
            lag: Duration::from_millis(if plan.clock == Clock::Virtual { 2 } else { 500 }),
            surge: plan.surge,
            swap_surge: plan.swap_surge,
            lease: plan.lease.clone(),
            settings: plan.settings.clone(),
            groups: file.groups.clone(),
            follows_replicas: file.follows_replicas(),
            time_scale: plan.time_scale(),
        }
    }

    fn expendable_below(&self) -> i32 {
        self.settings.expendable_below.unwrap_or(-10)
    }
}

/// A judgement that waits for the watches.
enum Pending {
    Growth(growth::Raise),
    Launch(launches::Launch),
    Departure(removal::Departure),
}

pub(crate) struct Monitor {
    terms: Terms,
    mock: MockCloud,
    cloud: cloud::CloudFacts,
    cluster: cluster::ClusterFacts,
    pools: pools::PoolFacts,
    calls: calls::CallLog,
    demand: demand::DemandFacts,
    recorder: recorder::Recorder,
    pending: VecDeque<(Duration, Pending)>,
    findings: Vec<Finding>,
    /// Counted whether or not the loss is a violation.
    pods_lost: u32,
    /// When pods were last told to go by the scenario or their controller.
    deletions_expected_at: Option<Duration>,
    restarted_at: Option<Duration>,
}

impl Monitor {
    fn new(mock: MockCloud, terms: Terms) -> Self {
        Self {
            cloud: cloud::CloudFacts::new(&mock, &terms.groups),
            cluster: cluster::ClusterFacts::default(),
            pools: pools::PoolFacts::new(&mock),
            calls: calls::CallLog::default(),
            demand: demand::DemandFacts::default(),
            recorder: recorder::Recorder::default(),
            pending: VecDeque::new(),
            findings: Vec::new(),
            pods_lost: 0,
            deletions_expected_at: None,
            restarted_at: None,
            terms,
            mock,
        }
    }

    pub(crate) fn has_findings(&self) -> bool {
        !self.findings.is_empty()
    }

    pub(crate) fn expect_deletions(&mut self) {
        self.deletions_expected_at = Some(self.now());
    }

    pub(crate) fn note_restart(&mut self, what: &str) {
        self.restarted_at = Some(self.now());
        self.recorder
            .moment(self.now(), Lane::Decisions, "the core", what);
    }

    fn now(&self) -> Duration {
        self.mock.elapsed()
    }

    /// How old the core's view may have been when it acted at `at`. A call can be held up for
    /// minutes while the cloud's API is in trouble.
    fn lookback(&self, at: Duration) -> Duration {
        let timers = &self.terms.timers;
        let troubled = self
            .cloud
            .api_trouble_at
            .is_some_and(|trouble| trouble + timers.provision / 2 >= at);
        self.terms.slack
            + if troubled {
                timers.provision / 2
            } else {
                timers.scan * 3
            }
    }

    fn judge_later(&mut self, what: Pending) {
        self.pending.push_back((self.now() + self.terms.lag, what));
    }

    fn judge_what_is_due(&mut self) {
        let now = self.now();
        while let Some((_, what)) = self.pending.pop_front_if(|(due, _)| *due <= now) {
            match what {
                Pending::Growth(raise) => self.judge_growth(&raise),
                Pending::Launch(launch) => self.judge_launch(&launch),
                Pending::Departure(departure) => self.judge_departure(&departure),
            }
        }
    }

    /// One finding an invariant is enough; the rest would be its echoes.
    fn violated(&mut self, invariant: Invariant, at: Duration, message: String) {
        let invariant = invariant.as_str();
        if self
            .findings
            .iter()
            .all(|finding| finding.rule != invariant)
        {
            self.findings
                .push(Finding::new(Verdict::Fail, invariant, at, message));
        }
    }
}
