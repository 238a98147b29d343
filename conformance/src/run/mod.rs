//! One scenario, one cloud, one core: set up, play, settle, judge.

mod clean;
mod load;
mod node_pools;
mod objects;
mod replicas;
mod steps;

use std::{
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

pub use clean::clean_up;
pub use node_pools::define_node_pools;
use nodelab_cluster::Cluster;
use nodelab_mock_cloud::{
    Cloud, Heartbeats, MockCloud,
    ledger::{Entry, Event},
};
use nodelab_report::millis;
use nodelab_runner::FaultTally;
pub(crate) use objects::{OWNED, Objects, WORKLOAD};
use replicas::Replicas;
use steps::Player;
use tokio_util::sync::CancellationToken;

use crate::{
    Clock, Core, CoreContext, Finding, Outcome, Scenario, Verdict,
    monitor::{CORE_PREFIX, Shared, Terms},
};

/// Where virtual time starts: 2026-01-01.
const VIRTUAL_EPOCH: jiff::Timestamp = jiff::Timestamp::constant(1_767_225_600, 0);
const SILENCE: &str = "the core never called the cloud, so it hangs or looks elsewhere";
const LOG_LINES_SHOWN: usize = 20;
/// How long the steps wait for a process to start.
const START_UP_SLACKS: u32 = 3;

/// The cluster that scenarios run in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClusterChoice {
    /// A small API server in this process, new for each scenario.
    #[default]
    Embedded,
    /// A real control plane on loopback, new for each scenario.
    Local,
    /// A cluster that is already there, such as kind. Scenarios take turns in it.
    #[non_exhaustive]
    Kubeconfig {
        /// The file. Default: as for kubectl.
        path: Option<PathBuf>,
        /// The context, which must be named unless the cluster is on loopback.
        context: Option<String>,
    },
}

impl ClusterChoice {
    /// The cluster of a kubeconfig; see [`Kubeconfig`](Self::Kubeconfig) for the defaults.
    pub fn kubeconfig(path: Option<PathBuf>, context: Option<String>) -> Self {
        Self::Kubeconfig { path, context }
    }

    pub(crate) fn clock_for(&self, core: &dyn Core) -> Clock {
        if *self == Self::Embedded {
            core.clock()
        } else {
            Clock::Wall
        }
    }

    /// Starts the cluster, or connects to it.
    pub async fn open(&self) -> Result<Cluster, nodelab_cluster::Error> {
        match self {
            Self::Embedded => Ok(Cluster::embedded()),
            Self::Local => Cluster::local().await,
            Self::Kubeconfig { path, context } => {
                Cluster::connect(path.as_deref(), context.as_deref()).await
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Verdict,
    /// As in chaos and sweeps: only the invariants can fail.
    Measurement,
}

pub(crate) struct Run {
    pub(crate) core: Arc<dyn Core>,
    pub(crate) scenario: Scenario,
    pub(crate) cloud: Cloud,
    pub(crate) cluster: ClusterChoice,
    pub(crate) seed: u64,
    /// Where the core may write its log.
    pub(crate) log: PathBuf,
    pub(crate) purpose: Purpose,
    pub(crate) interrupt: CancellationToken,
}

type Trouble = Box<dyn std::error::Error + Send + Sync>;

impl Run {
    /// Blocks the thread, on a runtime of its own. Returns the mock's ledger too.
    pub(crate) fn execute(&self) -> (Outcome, Vec<Entry>) {
        let began = std::time::Instant::now();
        let ended = |verdict, rule, message: String| {
            (
                self.outcome(vec![Finding::new(verdict, rule, Duration::ZERO, message)]),
                Vec::new(),
            )
        };
        let (mut outcome, ledger) = match self.reason_to_skip() {
            Some(reason) => ended(Verdict::Skip, "feature", reason),
            None => {
                let mut runtime = tokio::runtime::Builder::new_current_thread();
                let runtime = runtime
                    .enable_all()
                    .start_paused(self.clock() == Clock::Virtual)
                    .build();
                (runtime
                    .map_err(Trouble::from)
                    .and_then(|runtime| runtime.block_on(self.in_a_cluster())))
                .unwrap_or_else(|trouble| ended(Verdict::Error, "harness", trouble.to_string()))
            }
        };
        outcome.wall_ms = millis(began.elapsed());
        (outcome, ledger)
    }

    pub(crate) fn clock(&self) -> Clock {
        self.cluster.clock_for(&*self.core)
    }

    fn is_shared(&self) -> bool {
        matches!(self.cluster, ClusterChoice::Kubeconfig { .. })
    }

    fn reason_to_skip(&self) -> Option<String> {
        let mut features = self.scenario.features().into_iter();
        if !self.scenario.runs_on(self.cloud) {
            Some(format!("this cannot happen on {}", self.cloud))
        } else if !self.core.runs_on(self.cloud) {
            Some(format!("the core does not run on {}", self.cloud))
        } else if !self.core.has_groups() && !self.scenario.settings().node_pools {
            Some("the core has no groups".into())
        } else if self.is_shared() && self.scenario.settings().node_pools {
            // A Karpenter of the cluster's own would answer them with real machines.
            Some("NodePools need an embedded or a local cluster".into())
        } else if self.is_shared() && self.extends_the_cluster() {
            Some("load and vertical scaling need an embedded or a local cluster".into())
        } else {
            features
                .find(|feature| !self.core.supports(*feature))
                .map(|feature| format!("the core does not declare {feature}"))
                .or_else(|| self.core.declines(&self.scenario, self.cloud))
        }
    }

    fn outcome(&self, findings: Vec<Finding>) -> Outcome {
        let scenario = &self.scenario;
        let mut outcome = Outcome::new(
            scenario.name(),
            self.cloud.as_str(),
            scenario.description(),
            findings,
        );
        outcome.seed = self.seed;
        outcome
    }

    /// The profile's reason, if it is about this very failure, or is stale.
    fn known_deviation(&self, outcome: &Outcome) -> Option<String> {
        let (name, cloud) = (self.scenario.name(), self.cloud);
        let listed = self.core.deviation_rule(name, cloud);
        let is_listed = |finding: &Finding| match &listed {
            Some(rule) => finding.rule == *rule,
            None => finding.rule != "core",
        };
        let mut failures = (outcome.findings.iter()).filter(|it| it.verdict == Verdict::Fail);
        let applies = match outcome.verdict {
            Verdict::Pass => !self.core.is_intermittent(name, cloud),
            Verdict::Fail => failures.all(is_listed),
            Verdict::Skip | Verdict::Error => false,
        };
        self.core.known_deviation(name, cloud).filter(|_| applies)
    }

    async fn in_a_cluster(&self) -> Result<(Outcome, Vec<Entry>), Trouble> {
        let cluster = Arc::new(match self.clock() {
            Clock::Virtual => Cluster::embedded_at(VIRTUAL_EPOCH),
            Clock::Wall => self.open_cluster().await?,
        });
        if !self.is_shared() {
            return self.play(&cluster).await;
        }
        clean_up(&cluster.client()).await?;
        let played = self.play(&cluster).await;
        clean_up(&cluster.client()).await?;
        played
    }

    fn start_mock(&self) -> Result<MockCloud, Trouble> {
        let scenario = &self.scenario;
        let mut world = scenario.world(
            self.cloud,
            self.core.timers_for(scenario, self.clock(), self.cloud),
        )?;
        if self.is_shared() {
            world = world.reserve_nodes(OWNED);
        }
        let world = world
            .seed(self.seed)
            .node_label(OWNED, "true")
            .ledger_limit(usize::MAX);
        Ok(if self.clock() == Clock::Virtual {
            world.epoch(VIRTUAL_EPOCH)
        } else {
            world
        }
        .start()?)
    }

    async fn play(&self, cluster: &Arc<Cluster>) -> Result<(Outcome, Vec<Entry>), Trouble> {
        let (file, clock) = (&self.scenario.file, self.clock());
        let slack = self.core.slack(clock, self.cloud);
        let mock = self.start_mock()?;
        let _agent = mock
            .join(
                cluster.client(),
                if cluster.is_embedded() {
                    Heartbeats::Off
                } else {
                    Heartbeats::On
                },
            )
            .await?;
        if file.core.node_pools {
            define_node_pools(&cluster.client()).await?;
        }
        let terms = Terms::new(&*self.core, clock, slack, &mock, &self.scenario);
        let (monitor, _watching) = Shared::start(cluster.client(), mock.clone(), terms).await?;
        let workloads = self.start_workloads(cluster, &monitor).await?;
        let objects = Objects::new(cluster.client(), self.is_shared());
        let player = Player {
            is_lenient: self.purpose == Purpose::Measurement,
            mock: mock.clone(),
            objects,
            monitor: monitor.clone(),
            workloads,
            slack,
        };

        let context = CoreContext {
            cluster: cluster.clone(),
            mock: mock.clone(),
            clock,
            settings: monitor.lock().settings_beside_real_nodes(),
            identity: String::new(),
            seed: self.seed,
            log: self.log.clone(),
        };
        let mut replicas = None;
        let story = async {
            if !cluster.is_embedded() {
                // A real server taints a new Node until a controller has seen it. Pods made
                // before then would crowd onto whichever Node was cleared first.
                let usable =
                    monitor.wait_for(|monitor| monitor.first_nodes_are_usable().then_some(()));
                drop(tokio::time::timeout(slack * START_UP_SLACKS, usable).await);
                tokio::time::sleep(mock.timers().scan).await;
            }
            // The core has no part in the setup.
            (player.play("setup step", &file.setup).await).map_err(|mut finding| {
                finding.verdict = Verdict::Error;
                finding
            })?;
            let replicas =
                replicas.insert(Replicas::start(self.core.clone(), context, monitor.clone()));
            tokio::select! {
                biased;
                stopped = replicas.supervise() => Err(stopped),
                played = async {
                    if clock == Clock::Wall {
                        drop(tokio::time::timeout(slack * START_UP_SLACKS, first_call(&mock)).await);
                    }
                    player.play("step", &file.steps).await?;
                    player.workloads.hold_loads();
                    self.settle(&mock, &monitor).await;
                    if clock == Clock::Virtual {
                        // Steps that take no time are over before the core has begun.
                        drop(tokio::time::timeout(mock.timers().provision, first_call(&mock)).await);
                    }
                    Ok(())
                } => played,
            }
        };
        let ending = tokio::select! {
            biased;
            () = self.interrupt.cancelled() => Err(Finding::new(Verdict::Error, "harness", mock.elapsed(), "interrupted")),
            () = monitor.wait_for(|monitor| monitor.has_findings().then_some(())) => Ok(false),
            ending = story => ending.map(|()| true),
        };
        let stopped = match &mut replicas {
            Some(replicas) => replicas.stop().await,
            None => Ok(()),
        };
        let mut ending = ending.and_then(|played| stopped.map(|()| played));
        let is_silent = replicas.is_some() && !has_called(&mock);
        match &mut ending {
            Err(missed) if is_silent && missed.rule == "expect" => {
                missed.message += &format!("; {SILENCE}");
            }
            Ok(true) if is_silent => {
                ending = Err(Finding::new(
                    Verdict::Error,
                    "core",
                    mock.elapsed(),
                    SILENCE,
                ));
            }
            _ => {}
        }
        let mut outcome = self.judge(&mock, &monitor, replicas.as_ref(), ending).await;
        outcome.known_deviation = self.known_deviation(&outcome).filter(|_| !is_silent);
        Ok((outcome, mock.ledger()))
    }

    /// Lifts every rule and gives the core time to put things right.
    async fn settle(&self, mock: &MockCloud, monitor: &Shared) {
        for rule in mock.faults() {
            drop(mock.lift_fault(&rule.id));
        }
        monitor.settle().await;
    }

    /// `ending` is whether the steps were played to their end, or what cut them short.
    async fn judge(
        &self,
        mock: &MockCloud,
        monitor: &Shared,
        replicas: Option<&Replicas>,
        ending: Result<bool, Finding>,
    ) -> Outcome {
        let elapsed = mock.elapsed();
        let (mut findings, windows, pods_lost, timeline) = monitor.finish().await;
        let must_fire = self.purpose == Purpose::Verdict && !self.scenario.file.faults_may_miss;
        let mut tally = FaultTally::new(must_fire && ending == Ok(true), elapsed);
        for rule in mock.faults() {
            let complaint = format!("the rule {} never fired, so it tested nothing", rule.id);
            tally.require(rule.rule.kind, rule.fired.into(), complaint);
        }
        if let Some(miss) = replicas.and_then(Replicas::missed_lease) {
            tally.missed(format!("{miss}, so it tested nothing"));
        }
        let (fired, misses) = tally.finish();
        findings.extend(misses);
        findings.extend(ending.err());
        let mut outcome = self.outcome(findings);
        outcome.faults_fired = fired;
        (outcome.windows, outcome.timeline, outcome.elapsed_ms) =
            (windows, Some(timeline), millis(elapsed));
        outcome.pods_lost = Some(pods_lost);
        outcome.crashes = replicas.map_or(0, Replicas::crashes_excused);
        outcome.log_tail = tail(&self.log).filter(|_| outcome.verdict > Verdict::Pass);
        outcome
    }
}

fn has_called(mock: &MockCloud) -> bool {
    mock.ledger().iter().any(
        |entry| matches!(&entry.event, Event::Request { caller, .. } if caller.starts_with(CORE_PREFIX)),
    )
}

async fn first_call(mock: &MockCloud) {
    let mut changes = mock.changes();
    while !has_called(mock) && changes.changed().await.is_ok() {}
}

fn tail(log: &Path) -> Option<String> {
    let (mut file, mut bytes) = (std::fs::File::open(log).ok()?, Vec::new());
    file.seek(SeekFrom::Start(
        file.metadata().ok()?.len().saturating_sub(16_384),
    ))
    .ok()?;
    file.read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().collect();
    Some(lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n"))
        .filter(|tail| !tail.is_empty())
}
