//! Runs scenarios side by side and gathers a report.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
};

use nodelab_input::{Error, Problem};
use nodelab_mock_cloud::Cloud;
use nodelab_runner::Choice;
use tokio_util::sync::CancellationToken;

use crate::{
    Clock, ClusterChoice, Core, Finding, Outcome, Report, Scenario, Verdict,
    evidence::Evidence,
    run::{Purpose, Run},
};

/// Runs on the wall clock mostly wait, so more of them than cores can share a machine.
const WAITING_RUNS_PER_CPU: usize = 3;

/// Scenarios to run against a core. By default: the built-in ones, on AWS, in embedded clusters.
#[derive(Clone)]
#[must_use]
pub struct Suite {
    pub(crate) core: Arc<dyn Core>,
    scenarios: Option<Vec<Scenario>>,
    pub(crate) clouds: Vec<Cloud>,
    pub(crate) cluster: ClusterChoice,
    pub(crate) seed: Option<u64>,
    jobs: Option<NonZeroUsize>,
    pub(crate) purpose: Purpose,
    pub(crate) evidence: Option<PathBuf>,
    pub(crate) interrupt: CancellationToken,
}

impl Suite {
    /// The core suite for this core.
    pub fn new(core: impl Core) -> Self {
        Self::for_shared(Arc::new(core))
    }

    /// The same, for a core that is already behind an `Arc`.
    pub fn for_shared(core: Arc<dyn Core>) -> Self {
        Self {
            core,
            scenarios: None,
            clouds: vec![Cloud::Aws],
            cluster: ClusterChoice::Embedded,
            seed: None,
            jobs: None,
            purpose: Purpose::Verdict,
            evidence: None,
            interrupt: CancellationToken::new(),
        }
    }

    /// Runs these in place of the built-in ones.
    pub fn scenarios(mut self, scenarios: impl IntoIterator<Item = Scenario>) -> Self {
        self.scenarios = Some(scenarios.into_iter().collect());
        self
    }

    /// Keeps the scenarios whose names match a pattern, such as `spot-*` or `{a,b}`.
    pub fn only(self, pattern: &str) -> Result<Self, Problem> {
        let mut scenarios = self.chosen();
        let mut choice = Choice::default();
        let added = choice.add(pattern, scenarios.iter().map(Scenario::name));
        added.map_err(|bad| match bad.syntax_error() {
            Some(error) => Problem::new(error),
            None => Problem::new(format!("no scenario matches {pattern:?}")),
        })?;
        scenarios.retain(|scenario| choice.includes(scenario.name()));
        Ok(self.scenarios(scenarios))
    }

    /// Runs each scenario on each of these.
    pub fn clouds(mut self, clouds: impl IntoIterator<Item = Cloud>) -> Self {
        self.clouds = clouds.into_iter().collect();
        self
    }

    /// Tests another core in the same way.
    pub fn core(mut self, core: Arc<dyn Core>) -> Self {
        self.core = core;
        self
    }

    /// Runs for the figures: expectations only pace a run, and rules need not fire. The
    /// invariants still apply.
    pub fn measuring(mut self) -> Self {
        self.purpose = Purpose::Measurement;
        self
    }

    /// Chooses the cluster.
    pub fn cluster(mut self, cluster: ClusterChoice) -> Self {
        self.cluster = cluster;
        self
    }

    /// Seeds the mock and the core, in place of each scenario's own seed.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// How many runs go at once. Default: what suits the machine and the cluster.
    pub fn jobs(mut self, jobs: NonZeroUsize) -> Self {
        self.jobs = Some(jobs);
        self
    }

    /// Keeps each run's ledger and core log in this folder, as `CLOUD/SCENARIO.ledger.jsonl` and `.log`.
    pub fn keep_evidence_in(mut self, folder: impl Into<PathBuf>) -> Self {
        self.evidence = Some(folder.into());
        self
    }

    /// Once this is cancelled, runs end as errors and clean up, and no more begin.
    pub fn interrupt_on(mut self, token: CancellationToken) -> Self {
        self.interrupt = token;
        self
    }

    /// Checks each scenario against each cloud, and that its evidence can be kept. Returns how many
    /// results a run will give.
    pub fn check(&self) -> Result<usize, Error> {
        let scenarios = self.chosen();
        for (scenario, cloud) in scenarios
            .iter()
            .flat_map(|s| self.clouds.iter().map(move |cloud| (s, *cloud)))
        {
            if scenario.runs_on(cloud) {
                drop(scenario.world(cloud, Default::default())?);
            }
            if let Some(root) = &self.evidence {
                let checked = Evidence::of(root, cloud, scenario.name()).check();
                checked.map_err(|error| Error::in_file(root.display(), error))?;
            }
        }
        Ok(scenarios.len() * self.clouds.len())
    }

    /// Runs everything. It blocks, and uses threads and runtimes of its own.
    pub fn run(&self) -> Report {
        self.run_with_progress(|_| {})
    }

    /// Like [`run`](Self::run), telling of each result as it comes.
    pub fn run_with_progress(&self, progress: impl Fn(&mut Outcome) + Sync) -> Report {
        let scenarios = self.chosen();
        let runs: Vec<_> = self
            .clouds
            .iter()
            .flat_map(|cloud| scenarios.iter().map(move |s| (s, *cloud)))
            .collect();
        let results = self.side_by_side(runs.len(), |index| {
            let (scenario, cloud) = runs[index];
            let mut outcome =
                self.run_one(scenario, cloud, self.seed.unwrap_or(scenario.file.seed));
            progress(&mut outcome);
            outcome
        });
        Report::new(self.core.name(), results)
    }

    pub(crate) fn clock(&self) -> Clock {
        self.cluster.clock_for(&*self.core)
    }

    fn chosen(&self) -> Vec<Scenario> {
        self.scenarios.clone().unwrap_or_else(Scenario::built_in)
    }

    /// Does jobs `0..count` on as many threads as suit, and returns their results in order.
    pub(crate) fn side_by_side<T: Send>(
        &self,
        count: usize,
        job: impl Fn(usize) -> T + Sync,
    ) -> Vec<T> {
        let cpus = nodelab_runner::cpus();
        let threads = match (&self.cluster, self.jobs) {
            (ClusterChoice::Kubeconfig { .. }, _) => 1,
            _ if self.core.runs_alone() => 1,
            (_, Some(jobs)) => jobs.get(),
            (ClusterChoice::Embedded, None) if self.core.clock() == Clock::Wall => {
                cpus * WAITING_RUNS_PER_CPU
            }
            _ => cpus,
        };
        nodelab_runner::side_by_side(count, threads, || self.interrupt.is_cancelled(), job)
    }

    pub(crate) fn run_one(&self, scenario: &Scenario, cloud: Cloud, seed: u64) -> Outcome {
        self.try_run_one(scenario, cloud, seed)
            .unwrap_or_else(|error| {
                let finding = Finding::new(
                    Verdict::Error,
                    "harness",
                    Default::default(),
                    format!("cannot keep the evidence: {error}"),
                );
                Outcome::new(
                    scenario.name(),
                    cloud.as_str(),
                    scenario.description(),
                    vec![finding],
                )
            })
    }

    fn try_run_one(
        &self,
        scenario: &Scenario,
        cloud: Cloud,
        seed: u64,
    ) -> std::io::Result<Outcome> {
        let scratch = self
            .evidence
            .is_none()
            .then(tempfile::tempdir)
            .transpose()?;
        let root = self
            .evidence
            .as_deref()
            .or(scratch.as_ref().map(tempfile::TempDir::path));
        let evidence = Evidence::of(root.unwrap_or(Path::new("")), cloud, scenario.name());
        evidence.begin()?;
        let run = Run {
            core: self.core.clone(),
            scenario: scenario.clone(),
            cloud,
            cluster: self.cluster.clone(),
            seed,
            log: evidence.log.clone(),
            purpose: self.purpose,
            interrupt: self.interrupt.clone(),
        };
        let (outcome, ledger) = run.execute();
        if self.evidence.is_some() {
            evidence.keep(&ledger)?;
        }
        Ok(outcome)
    }
}

impl std::fmt::Debug for Suite {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Suite")
            .field("core", &self.core.name())
            .field("clouds", &self.clouds)
            .finish_non_exhaustive()
    }
}
