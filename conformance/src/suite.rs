//! Runs scenarios side by side and gathers a report.

use std::{
    num::{NonZeroU64, NonZeroUsize},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use nodelab_input::{Error, Problem, Timers};
use nodelab_mock_cloud::Cloud;
use nodelab_report::{SkipCause, millis};
use nodelab_runner::Choice;
use nodelab_workloads::Needs;
use tokio_util::sync::CancellationToken;

use crate::{
    Clock, ClusterChoice, Core, Finding, KnownDeviation, Outcome, Plan, PlanRequest, Report,
    Scenario, Skip, Verdict, deviation,
    evidence::Evidence,
    run::{Host, Played, Purpose, Run, Showing},
};

/// Runs on the wall clock mostly wait, so more of them than CPUs can share a machine.
const WAITING_RUNS_PER_CPU: usize = 3;
/// On the stepped clock, the harness naps between its looks at the process.
const STEPPED_RUNS_PER_CPU: usize = 2;

/// Scenarios to run against a core. By default: the built-in ones, on AWS, in embedded clusters.
#[derive(Clone)]
#[must_use]
pub struct Suite {
    pub(crate) core: Arc<dyn Core>,
    scenarios: Option<Vec<Scenario>>,
    pub(crate) clouds: Vec<Cloud>,
    pub(crate) cluster: ClusterChoice,
    clock: Option<Clock>,
    pub(crate) seed: Option<u64>,
    /// How many seeds each scenario gets.
    seeds: NonZeroU64,
    /// The core and the scenario whose timers all times are counted in.
    baseline: Option<(Arc<dyn Core>, Scenario)>,
    host: Option<(Showing, Arc<dyn Host>)>,
    /// The only runs to make, by scenario, cloud and seed.
    repeats: Option<Vec<(String, Cloud, u64)>>,
    jobs: Option<NonZeroUsize>,
    known_deviations: Vec<KnownDeviation>,
    pub(crate) purpose: Purpose,
    pub(crate) evidence: Option<PathBuf>,
    pub(crate) interrupt: CancellationToken,
}

impl Suite {
    /// Creates the suite of built-in scenarios for this core.
    pub fn new(core: impl Core) -> Self {
        Self::for_shared(Arc::new(core))
    }

    /// Like [`new`](Self::new), for a core that is already behind an `Arc`.
    pub fn for_shared(core: Arc<dyn Core>) -> Self {
        Self {
            core,
            scenarios: None,
            clouds: vec![Cloud::Aws],
            cluster: ClusterChoice::Embedded,
            clock: None,
            seed: None,
            seeds: NonZeroU64::MIN,
            baseline: None,
            host: None,
            repeats: None,
            jobs: None,
            known_deviations: Vec::new(),
            purpose: Purpose::Verdict,
            evidence: None,
            interrupt: CancellationToken::new(),
        }
    }

    /// Runs these scenarios in place of the built-in ones.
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

    /// Runs only what failed or ended in an error in an earlier report, each on the same cloud and
    /// with the same seed. Choose the scenarios first: a failure of any other is left out.
    pub fn only_failed(mut self, earlier: &Report) -> Result<Self, Problem> {
        let scenarios = self.chosen();
        let failed = earlier.results.iter().filter(|result| {
            result.verdict > Verdict::Pass && scenarios.iter().any(|it| it.name() == result.id)
        });
        let mut repeats = Vec::new();
        let mut clouds = Vec::new();
        for result in failed {
            let mut known = self.clouds.iter().chain(Cloud::ALL).copied();
            let cloud = known.find(|cloud| cloud.as_str() == result.cloud);
            let unknown = || Problem::new(format!("there is no cloud {:?}", result.cloud));
            let cloud = cloud.ok_or_else(unknown)?;
            repeats.push((result.id.clone(), cloud, result.seed));
            if !clouds.contains(&cloud) {
                clouds.push(cloud);
            }
        }
        if repeats.is_empty() {
            return Err(Problem::new("none of these scenarios failed in it"));
        }
        self.repeats = Some(repeats);
        Ok(self.clouds(clouds))
    }

    /// Runs each scenario on each of these clouds.
    pub fn clouds(mut self, clouds: impl IntoIterator<Item = Cloud>) -> Self {
        self.clouds = clouds.into_iter().collect();
        self
    }

    /// Replaces the core under test, and keeps all other settings.
    pub fn core(mut self, core: Arc<dyn Core>) -> Self {
        self.core = core;
        self
    }

    /// Marks each result that one of these deviations explains, and each pass that makes one stale. No
    /// deviation covers a core that never called the cloud.
    pub fn known_deviations(mut self, known: impl IntoIterator<Item = KnownDeviation>) -> Self {
        self.known_deviations = known.into_iter().collect();
        self
    }

    /// Runs to measure cost and waits: expectations only pace a run, and rules need not fire. The invariants
    /// still apply.
    pub fn measuring(mut self) -> Self {
        self.purpose = Purpose::Measurement;
        self
    }

    /// Like [`measuring`](Self::measuring), but a run that breaks an invariant is played to its end,
    /// so that its figures can be set beside the others.
    pub fn measuring_to_the_end(mut self) -> Self {
        self.purpose = Purpose::WholeMeasurement;
        self
    }

    /// Chooses the cluster.
    pub fn cluster(mut self, cluster: ClusterChoice) -> Self {
        self.cluster = cluster;
        self
    }

    /// Chooses the clock. Default: virtual time wherever the cluster and the core allow it. A run
    /// that cannot have the chosen clock is an error.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = Some(clock);
        self
    }

    /// Fails if virtual time has been chosen, and the cluster or the core is known to rule it out.
    pub fn check_clock(&self) -> Result<(), Problem> {
        let mut plans = self.clouds.iter().flat_map(|cloud| self.ask(*cloud, None));
        plans.try_for_each(|plan| self.check_clock_of(&plan))
    }

    fn check_clock_of(&self, plan: &Plan) -> Result<(), Problem> {
        if self.clock == Some(Clock::Virtual) && plan.clock == Clock::Wall {
            let why = plan.why_wall_clock.as_deref().unwrap_or_default();
            return Err(Problem::new(format!(
                "the run cannot be on virtual time, because {why}"
            )));
        }
        Ok(())
    }

    /// Seeds the mock and the core, in place of each scenario's own seed.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Runs each scenario with this many seeds, counting up from its first. Of the later ones, only
    /// those that go wrong keep their timelines.
    pub fn seeds(mut self, count: NonZeroU64) -> Self {
        self.seeds = count;
        self
    }

    /// Counts times such as `0.8 provision` in the timers that `scenario` has under `core`, whatever
    /// those of a run are. The faults and steps of a sweep then stay where they are.
    pub fn baseline(mut self, core: Arc<dyn Core>, scenario: Scenario) -> Self {
        self.baseline = Some((core, scenario));
        self
    }

    /// Has `host` show each run, which takes the wall clock and lasts until the suite is interrupted.
    pub fn show(mut self, when: Showing, host: Arc<dyn Host>) -> Self {
        self.host = Some((when, host));
        self.clock(Clock::Wall)
    }

    /// Sets how many runs go at once. Default: what suits the machine and the cluster.
    pub fn jobs(mut self, jobs: NonZeroUsize) -> Self {
        self.jobs = Some(jobs);
        self
    }

    /// Keeps each run's ledger, observations and core log in this folder, as
    /// `CLOUD/SCENARIO.ledger.jsonl`, `.observations.jsonl` and `.log`.
    pub fn keep_evidence_in(mut self, folder: impl Into<PathBuf>) -> Self {
        self.evidence = Some(folder.into());
        self
    }

    /// Sets a token that interrupts the suite. Once it is cancelled, runs end as errors and clean up, and no
    /// more begin.
    pub fn interrupt_on(mut self, token: CancellationToken) -> Self {
        self.interrupt = token;
        self
    }

    /// Checks each scenario against each cloud, and that its evidence can be kept. Returns how many
    /// results a run will give.
    pub fn check(&self) -> Result<usize, Error> {
        let scenarios = self.chosen();
        let runs = self.runs(&scenarios);
        let mut checked = None;
        for &(scenario, cloud, seed) in &runs {
            let is_new =
                checked.replace((scenario.name(), cloud)) != Some((scenario.name(), cloud));
            if is_new && scenario.runs_on(cloud) {
                drop(scenario.world(cloud, Default::default())?);
            }
            if let Some(root) = &self.evidence {
                let checked = self.evidence_of(root, scenario, cloud, seed).check();
                checked.map_err(|error| Error::in_file(root.display(), error))?;
            }
        }
        Ok(runs.len())
    }

    /// Runs everything. It blocks, and uses threads and runtimes of its own.
    pub fn run(&self) -> Report {
        self.run_with_progress(|_| {})
    }

    /// Like [`run`](Self::run), but calls `progress` with each result as it comes.
    pub fn run_with_progress(&self, progress: impl Fn(&mut Outcome) + Sync) -> Report {
        Self::run_together(std::slice::from_ref(self), progress)
    }

    /// Runs several suites side by side, as one.
    pub fn run_together(suites: &[Self], progress: impl Fn(&mut Outcome) + Sync) -> Report {
        let scenarios: Vec<_> = suites.iter().map(Self::chosen).collect();
        let runs = (suites.iter().zip(&scenarios)).flat_map(|(suite, scenarios)| {
            suite
                .runs(scenarios)
                .into_iter()
                .map(move |run| (suite, run))
        });
        let runs: Vec<_> = runs.collect();
        let threads = suites.iter().map(Self::threads).min().unwrap_or(1);
        let is_interrupted = || suites.iter().any(|suite| suite.interrupt.is_cancelled());
        let results = nodelab_runner::side_by_side(runs.len(), threads, is_interrupted, |index| {
            let (suite, (scenario, cloud, seed)) = runs[index];
            let mut outcome = suite.run_one(scenario, cloud, seed);
            let is_later = suite.repeats.is_none() && seed != suite.first_seed(scenario);
            if is_later && outcome.verdict == Verdict::Pass {
                outcome.timeline = None;
            }
            progress(&mut outcome);
            outcome
        });
        let mut cores: Vec<_> = suites.iter().map(|suite| suite.core.name()).collect();
        cores.dedup();
        Report::new(cores.join(", "), results)
    }

    fn first_seed(&self, scenario: &Scenario) -> u64 {
        self.seed.unwrap_or(scenario.file.seed)
    }

    /// The name has the seed in it if the scenario is run with several.
    fn evidence_of(&self, root: &Path, scenario: &Scenario, cloud: Cloud, seed: u64) -> Evidence {
        let name = scenario.name();
        let mut repeats = self.repeats.iter().flatten();
        let has_other_seeds =
            self.seeds.get() > 1 || repeats.any(|it| it.0 == name && it.1 == cloud && it.2 != seed);
        match has_other_seeds {
            true => Evidence::of(root, cloud, &format!("{name}-seed-{seed}")),
            false => Evidence::of(root, cloud, name),
        }
    }

    /// The timers of the baseline, for a run on this clock.
    fn units(&self, cloud: Cloud, clock: Clock) -> Option<Timers> {
        let (core, scenario) = self.baseline.as_ref()?;
        let mut plans = [core, &self.core].into_iter().filter_map(|core| {
            self.clone()
                .core(core.clone())
                .ask(cloud, Some(scenario))
                .ok()
        });
        Some(
            scenario.timers(
                plans
                    .find(|plan| plan.clock == clock)?
                    .timers_for_scenario(),
            ),
        )
    }

    /// The scenario, cloud and seed of each run.
    fn runs<'a>(&self, scenarios: &'a [Scenario]) -> Vec<(&'a Scenario, Cloud, u64)> {
        let Some(repeats) = &self.repeats else {
            let on = |cloud: Cloud| {
                scenarios.iter().flat_map(move |it| {
                    (0..self.seeds.get())
                        .map(move |n| (it, cloud, self.first_seed(it).wrapping_add(n)))
                })
            };
            return self.clouds.iter().copied().flat_map(on).collect();
        };
        let run = |(name, cloud, seed): &(String, Cloud, u64)| {
            let scenario = scenarios.iter().find(|it| it.name() == name)?;
            Some((scenario, *cloud, *seed))
        };
        repeats.iter().filter_map(run).collect()
    }

    /// Asks the core for a plan, which is on the wall clock whenever the cluster is.
    pub(crate) fn ask(&self, cloud: Cloud, scenario: Option<&Scenario>) -> Result<Plan, Skip> {
        let is_embedded = self.cluster == ClusterChoice::Embedded;
        let mut request = PlanRequest::new(cloud, self.clock.unwrap_or(Clock::Virtual));
        request.scenario = scenario;
        request.is_clock_chosen = self.clock.is_some();
        if !is_embedded {
            request = request.on_wall_clock();
        }
        let mut plan = self.core.plan(&request)?;
        if request.clock == Clock::Wall {
            plan.clock = Clock::Wall;
        }
        plan.why_wall_clock = if plan.clock == Clock::Virtual || self.clock == Some(Clock::Wall) {
            None
        } else if is_embedded {
            (plan.why_wall_clock.take()).or(Some("the core asks for it".into()))
        } else {
            Some("the cluster is a real one".into())
        };
        Ok(plan)
    }

    /// Returns the plan for a run and the scenario as the core is to see it, unless the cloud, the cluster or
    /// the core rules it out.
    fn plan(
        &self,
        scenario: &Scenario,
        cloud: Cloud,
    ) -> Result<(Plan, Scenario), (SkipCause, Skip)> {
        let skip = |cause, why: &str| Err((cause, Skip::new(why)));
        let declined = |skip| (SkipCause::Core, skip);
        if !scenario.runs_on(cloud) {
            return skip(SkipCause::Cloud, &format!("this cannot happen on {cloud}"));
        }
        let general = self.ask(cloud, None).map_err(declined)?;
        let scenario = match general.has_groups || scenario.settings().node_pools {
            true => scenario.clone(),
            false if !cloud.has_catalogue() => {
                return skip(SkipCause::Cloud, &format!("there are no pools on {cloud}"));
            }
            false => match scenario.as_pools(cloud) {
                Ok(with_pools) => with_pools,
                Err(what) => {
                    return skip(
                        SkipCause::Feature,
                        &format!("the core has no groups, and {what}"),
                    );
                }
            },
        };
        let has_pools = scenario.settings().node_pools;
        if self.cluster.is_shared() && has_pools {
            // A Karpenter of the cluster's own would answer them with real machines.
            let why = "NodePools need an embedded or a local cluster";
            return skip(SkipCause::Cluster, why);
        }
        let extends_the_cluster = scenario
            .file
            .needs()
            .any_of(Needs::METRICS | Needs::VERTICAL);
        if self.cluster.is_shared() && extends_the_cluster {
            let why = "load and vertical scaling need an embedded or a local cluster";
            return skip(SkipCause::Cluster, why);
        }
        if let Some(feature) = scenario.features().difference(&general.features).next() {
            let why = format!("the core does not declare {feature}");
            return skip(SkipCause::Feature, &why);
        }
        let mut plan = self.ask(cloud, Some(&scenario)).map_err(declined)?;
        if let Some(why) = plan.fixed_timer_set_by(&scenario) {
            // A figure for a timer that the core did not have would mislead.
            if self.purpose != Purpose::Verdict {
                return skip(SkipCause::Core, &why);
            }
            plan.notes.push(why);
        }
        if self.cluster.is_shared() && scenario.file.lists_nodes() {
            plan.notes
                .push("in an existing cluster, its scheduler places the pods anew".into());
        }
        let strikes_kubernetes = (scenario.file.all_faults()).any(|it| it.strikes_kubernetes());
        if plan.has_own_credentials && strikes_kubernetes {
            let why = "a fault on the Kubernetes API cannot reach a core with its own credentials";
            return skip(SkipCause::Core, why);
        }
        Ok((plan, scenario))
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
        nodelab_runner::side_by_side(count, self.threads(), || self.interrupt.is_cancelled(), job)
    }

    fn threads(&self) -> usize {
        let cpus = nodelab_runner::cpus();
        let plans = self.clouds.iter().flat_map(|cloud| self.ask(*cloud, None));
        let plans: Vec<_> = plans.collect();
        match (&self.cluster, self.jobs) {
            (ClusterChoice::Kubeconfig { .. }, _) => 1,
            _ if plans.iter().any(|plan| plan.runs_alone) => 1,
            (_, Some(jobs)) => jobs.get(),
            (ClusterChoice::Embedded, None)
                if plans.iter().any(|plan| plan.clock == Clock::Wall) =>
            {
                cpus * WAITING_RUNS_PER_CPU
            }
            (ClusterChoice::Embedded, None) if plans.iter().any(|plan| plan.is_process) => {
                cpus * STEPPED_RUNS_PER_CPU
            }
            _ => cpus,
        }
    }

    pub(crate) fn run_one(&self, scenario: &Scenario, cloud: Cloud, seed: u64) -> Outcome {
        let mut tried = self.try_run_one(scenario, cloud, seed);
        // A core may learn only by starting that it cannot be held on virtual time.
        let has_fallen_back = |outcome: &Outcome| {
            (outcome.verdict, outcome.clock.as_deref())
                == (Verdict::Error, Some(Clock::Virtual.as_str()))
                && (self.ask(cloud, None)).is_ok_and(|plan| plan.clock == Clock::Wall)
        };
        if tried.as_ref().is_ok_and(has_fallen_back) {
            tried = self.try_run_one(scenario, cloud, seed);
        }
        let mut outcome = tried.unwrap_or_else(|error| {
            let why = format!("cannot keep the evidence: {error}");
            let finding = Finding::new(Verdict::Error, "harness", Duration::ZERO, why);
            Played::not_at_all(scenario, cloud, seed, finding).outcome
        });
        let features = scenario.features();
        outcome.features = Some(features.iter().map(ToString::to_string).collect());
        outcome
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
        let evidence = self.evidence_of(root.unwrap_or(Path::new("")), scenario, cloud, seed);
        evidence.begin()?;
        let began = Instant::now();
        let Played {
            mut outcome,
            ledger,
            is_silent,
        } = match self.plan(scenario, cloud) {
            Ok((plan, _)) if let Err(refusal) = self.check_clock_of(&plan) => {
                let why = Finding::new(Verdict::Error, "harness", Duration::ZERO, refusal);
                Played::not_at_all(scenario, cloud, seed, why)
            }
            Ok((plan, scenario)) => {
                let run = Run {
                    core: self.core.clone(),
                    units: self.units(cloud, plan.clock),
                    host: self.host.clone(),
                    plan,
                    scenario,
                    cloud,
                    cluster: self.cluster.clone(),
                    seed,
                    log: evidence.log.clone(),
                    observations: (self.evidence.is_some()).then(|| evidence.observations.clone()),
                    purpose: self.purpose,
                    interrupt: self.interrupt.clone(),
                };
                run.execute()
            }
            Err((cause, skip)) => {
                let why = Finding::new(Verdict::Skip, "feature", Duration::ZERO, skip);
                let mut played = Played::not_at_all(scenario, cloud, seed, why);
                played.outcome.skip_cause = Some(cause);
                played
            }
        };
        outcome.wall_ms = millis(began.elapsed());
        if !is_silent {
            outcome.known_deviation = deviation::reason_for(&self.known_deviations, &outcome);
        }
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
