//! One scenario, one cloud, one core: set up, play, settle, judge.

mod clean;
mod log;
mod node_pools;
mod objects;
mod operator;
mod placement;
mod readiness;
mod replicas;
mod showing;
mod stage;
mod stand_ins;
mod steps;

use std::{path::PathBuf, sync::Arc, time::Duration};

pub use clean::clean_up;
use futures::future::BoxFuture;
use log::{tail, version_in};
pub use node_pools::define_node_pools;
use nodelab_clock::SteppedClock;
use nodelab_cluster::Cluster;
use nodelab_input::Timers;
use nodelab_judge::stream::{self, Header};
use nodelab_mock_cloud::{
    Cloud, Heartbeats, MockCloud,
    ledger::{Entry, Event},
};
use nodelab_runner::FaultTally;
use nodelab_workloads::{Needs, Options, Pace};
pub(crate) use objects::{OWNED, Objects, WORKLOAD, workload_label};
use replicas::Replicas;
pub use showing::{Host, Scene, Showing};
pub use stage::Stage;
use steps::Player;
use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;

use crate::{
    Clock, Core, CoreContext, Finding, Outcome, Plan, Report, Scenario, Verdict,
    gate::Gate,
    observer::{CORE_PREFIX, Observer, Shared},
};

/// Where virtual time starts: 2026-01-01.
const VIRTUAL_EPOCH: jiff::Timestamp = jiff::Timestamp::constant(1_767_225_600, 0);
const SILENCE: &str = "the core never called the cloud, so it hangs or looks elsewhere";

/// How long the steps wait for a process to start, as a multiple of the plan's slack.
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
        /// The kubeconfig file. Default: as for kubectl.
        path: Option<PathBuf>,
        /// The context, which must be named unless the cluster is on loopback.
        context: Option<String>,
    },
}

impl ClusterChoice {
    /// Chooses the cluster of a kubeconfig; see [`Kubeconfig`](Self::Kubeconfig) for the defaults.
    pub fn kubeconfig(path: Option<PathBuf>, context: Option<String>) -> Self {
        Self::Kubeconfig { path, context }
    }

    pub(crate) fn is_shared(&self) -> bool {
        matches!(self, Self::Kubeconfig { .. })
    }

    /// Starts the cluster, or connects to it.
    pub fn open(&self) -> BoxFuture<'_, Result<Cluster, nodelab_cluster::Error>> {
        Box::pin(async move {
            match self {
                Self::Embedded => Ok(Cluster::embedded()),
                Self::Local => Cluster::local().await,
                Self::Kubeconfig { path, context } => {
                    Cluster::connect(path.as_deref(), context.as_deref()).await
                }
            }
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Verdict,
    /// As in chaos: only the invariants can fail.
    Measurement,
    /// As in a sweep: the run also goes on past a broken invariant, so that its figures are whole.
    WholeMeasurement,
}

pub(crate) struct Run {
    pub(crate) core: Arc<dyn Core>,
    pub(crate) plan: Plan,
    pub(crate) scenario: Scenario,
    pub(crate) cloud: Cloud,
    pub(crate) cluster: ClusterChoice,
    pub(crate) seed: u64,
    /// Where the core may write its log.
    pub(crate) log: PathBuf,
    /// Where to keep the observations.
    pub(crate) observations: Option<PathBuf>,
    pub(crate) purpose: Purpose,
    pub(crate) interrupt: CancellationToken,
    /// The timers that the scenario's times are counted in, if not the run's own.
    pub(crate) units: Option<Timers>,
    pub(crate) host: Option<(Showing, Arc<dyn Host>)>,
}

/// An error in the harness, which is the part of nodelab that sets up and drives a run.
pub type Trouble = Box<dyn std::error::Error + Send + Sync>;

/// What a run leaves behind.
pub(crate) struct Played {
    pub(crate) outcome: Outcome,
    pub(crate) ledger: Vec<Entry>,
    /// The core was started, and never called the cloud.
    pub(crate) is_silent: bool,
}

impl Played {
    /// A run that was skipped, or that the harness could not make.
    pub(crate) fn not_at_all(scenario: &Scenario, cloud: Cloud, seed: u64, why: Finding) -> Self {
        let name = scenario.name();
        let about = scenario.description();
        let mut outcome = Outcome::new(name, cloud.as_str(), about, vec![why]);
        outcome.seed = seed;
        Self {
            outcome,
            ledger: Vec::new(),
            is_silent: false,
        }
    }
}

impl Run {
    /// Blocks the thread, on a runtime of its own.
    pub(crate) fn execute(&self) -> Played {
        let played = (self.runtime().map_err(Trouble::from))
            .and_then(|(clock, runtime)| runtime.block_on(self.in_a_cluster(clock)));
        played.unwrap_or_else(|trouble| {
            let why = Finding::new(Verdict::Error, "harness", Duration::ZERO, trouble);
            Played::not_at_all(&self.scenario, self.cloud, self.seed, why)
        })
    }

    fn runtime(&self) -> std::io::Result<(Option<SteppedClock>, Runtime)> {
        if self.plan.clock == Clock::Wall {
            return Ok((None, Builder::new_current_thread().enable_all().build()?));
        }
        let (clock, runtime) = SteppedClock::with_runtime(VIRTUAL_EPOCH.into())?;
        Ok((Some(clock), runtime))
    }

    async fn in_a_cluster(&self, clock: Option<SteppedClock>) -> Result<Played, Trouble> {
        let cluster = Arc::new(match self.plan.clock {
            Clock::Virtual => Cluster::embedded_at(VIRTUAL_EPOCH),
            Clock::Wall => self.open_cluster().await?,
        });
        if !self.cluster.is_shared() {
            return self.play(&cluster, clock).await;
        }
        clean_up(&cluster.client()).await?;
        let played = self.play(&cluster, clock).await;
        clean_up(&cluster.client()).await?;
        played
    }

    /// A scenario's own `timers` are left out: they are the core's.
    fn pace(&self) -> Pace {
        Pace::of(&self.plan.timers)
    }

    async fn open_cluster(&self) -> Result<Cluster, nodelab_cluster::Error> {
        if self.cluster == ClusterChoice::Local
            && self.scenario.file.needs().any_of(Needs::HORIZONTAL)
        {
            self.pace().local_cluster("").await
        } else {
            self.cluster.open().await
        }
    }

    fn start_mock(&self) -> Result<MockCloud, Trouble> {
        let scenario = &self.scenario;
        let usual = self.plan.timers_for_scenario();
        let world = scenario.world(self.cloud, usual)?;
        let timers = self.plan.no_shorter_than_fixed(scenario.timers(usual));
        let mut world = world.timers(timers.counting_in(self.units.as_ref()));
        if self.cluster.is_shared() {
            world = world.reserve_nodes(OWNED);
        }
        let world = world
            .seed(self.seed)
            .node_label(OWNED, "true")
            .ledger_limit(usize::MAX);
        Ok(if self.plan.clock == Clock::Virtual {
            world.epoch(VIRTUAL_EPOCH)
        } else {
            world
        }
        .start()?)
    }

    fn header(&self, mock: &MockCloud) -> Header {
        Header {
            version: Header::VERSION,
            core: self.core.name().into(),
            scenario: self.scenario.name().into(),
            description: self.scenario.description().into(),
            cloud: self.cloud.as_str().into(),
            seed: self.seed,
            terms: self.plan.terms(mock.timers()),
        }
    }

    async fn play(
        &self,
        cluster: &Arc<Cluster>,
        stepped_clock: Option<SteppedClock>,
    ) -> Result<Played, Trouble> {
        let file = &self.scenario.file;
        let clock = self.plan.clock;
        let slack = self.plan.slack;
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
        self.define_kinds(&cluster.client()).await?;
        let about = (&self.plan, &self.scenario);
        let kept = self.observations.as_ref().map(std::fs::File::create_new);
        let observer = Observer::new(mock.clone(), self.header(&mock), about, kept.transpose()?);
        let (observer, _watching) = Shared::start(&cluster.client(), observer, about).await?;
        let mut options = Options::default();
        options.pace = self.pace();
        let stage = Stage::open(cluster, &mock, &self.scenario, (file.needs(), options)).await?;
        if let Some(demand) = &stage.demand {
            observer.lock().follow_demand(demand.clone());
        }
        let player = Player {
            is_lenient: self.purpose != Purpose::Verdict,
            can_stall: clock == Clock::Wall || self.plan.is_process,
            mock: mock.clone(),
            stage,
            observer: observer.clone(),
            slack,
        };
        self.apply_objects_of_core(&player).await?;

        let context = CoreContext {
            cluster: cluster.clone(),
            gate: Arc::new(Gate::new(cluster.clone(), mock.clone(), observer.clone())),
            mock: mock.clone(),
            stepped_clock,
            settings: observer
                .lock()
                .beside_real_nodes(self.plan.settings.clone()),
            identity: String::new(),
            seed: self.seed,
            log: self.log.clone(),
            secrets: node_pools::user_data(self.plan.objects.iter().chain(file.applied()))
                .collect(),
        };
        let is_live = matches!(self.host, Some((Showing::Live, _)));
        let watched = observer.clone();
        let name = self.core.name().to_owned();
        let scene = Scene {
            mock: mock.clone(),
            cluster: cluster.clone(),
            report: Arc::new(move || Report::new(&name, vec![watched.lock().outcome_so_far()])),
        };
        let mut replicas = None;
        let story = async {
            if !cluster.is_embedded() {
                // A real server taints a new Node until a controller has seen it. Pods made
                // before then would crowd onto whichever Node was cleared first.
                let usable =
                    observer.wait_for(|observer| observer.first_nodes_are_usable().then_some(()));
                drop(tokio::time::timeout(slack * START_UP_SLACKS, usable).await);
                tokio::time::sleep(mock.timers().scan).await;
            }
            if file.stand_ins.is_none() {
                self.set_up(&player).await?;
            }
            let replicas = replicas.insert(Replicas::start(
                self.core.clone(),
                self.plan.lease.clone(),
                context,
                observer.clone(),
            ));
            tokio::select! {
                biased;
                stopped = replicas.supervise() => Err(stopped),
                trouble = self.show(Showing::Live, scene.clone()) => Err(Finding::new(Verdict::Error, "harness", mock.elapsed(), trouble)),
                refused = player.keep_minima(file.stand_ins.as_ref()) => Err(refused),
                played = async {
                    if clock == Clock::Wall {
                        drop(tokio::time::timeout(slack * START_UP_SLACKS, first_call(&mock)).await);
                    }
                    self.wait_until_ready(&player).await?;
                    self.open_with_stand_ins(&player).await?;
                    observer.lock().begin_figures();
                    player.play("step", &file.steps).await?;
                    if is_live {
                        return std::future::pending().await;
                    }
                    player.stage.hold_loads();
                    self.settle(&mock, &observer).await;
                    if clock == Clock::Virtual {
                        // Steps that take no time are over before the core has begun.
                        drop(tokio::time::timeout(mock.timers().provision, first_call(&mock)).await);
                    }
                    Ok(())
                } => played,
            }
        };
        let stops_early = !is_live && self.purpose != Purpose::WholeMeasurement;
        let ending = tokio::select! {
            biased;
            () = self.interrupt.cancelled() => match is_live {
                true => Ok(false),
                false => Err(Finding::new(Verdict::Error, "harness", mock.elapsed(), "interrupted")),
            },
            () = observer.wait_for(|observer| observer.has_findings().then_some(())), if stops_early => Ok(false),
            ending = story => ending.map(|()| true),
        };
        let stopped = match &mut replicas {
            Some(replicas) => replicas.stop().await,
            None => Ok(()),
        };
        let mut ending = ending.and_then(|played| stopped.map(|()| played));
        let is_silent = replicas.is_some() && !has_called(&mock);
        match &mut ending {
            Err(missed) if is_silent && steps::waited_in_vain(missed) => {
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
        let mut outcome = self
            .judge(&mock, &observer, replicas.as_ref(), ending)
            .await?;
        let ledger = mock.ledger();
        if outcome.verdict > Verdict::Pass && matches!(self.host, Some((Showing::AfterFailure, _)))
        {
            let report = Report::new(self.core.name(), vec![outcome.clone()]);
            let scene = Scene {
                report: Arc::new(move || report.clone()),
                ..scene
            };
            tokio::select! {
                biased;
                () = self.interrupt.cancelled() => {}
                trouble = self.show(Showing::AfterFailure, scene) => outcome.notes.push(format!("the run could not be kept up: {trouble}")),
            }
        }
        Ok(Played {
            outcome,
            ledger,
            is_silent,
        })
    }

    /// Has the host show the run, if this is when it is to. Returns only if it cannot.
    async fn show(&self, now: Showing, scene: Scene) -> Trouble {
        match &self.host {
            Some((when, host)) if *when == now => host.show(scene).await,
            _ => std::future::pending().await,
        }
    }

    /// The core has no part in the setup, so what goes wrong in it is an error.
    async fn set_up(&self, player: &Player) -> Result<(), Finding> {
        let played = player.play("setup step", &self.scenario.file.setup).await;
        if played.is_ok() && self.scenario.file.lists_nodes() {
            // In the cluster that was imported, these pods were running already.
            player.observer.catch_up().await;
            let ready = (player.observer)
                .wait_for(|observer| observer.bound_pods_are_ready().then_some(()));
            drop(
                tokio::time::timeout(player.mock.timers().minute * 5 + self.plan.slack, ready)
                    .await,
            );
        }
        played.map_err(|mut finding| {
            finding.verdict = Verdict::Error;
            finding
        })
    }

    /// Lifts every rule and gives the core time to put things right.
    async fn settle(&self, mock: &MockCloud, observer: &Shared) {
        for rule in mock.faults() {
            let _ = mock.lift_fault(&rule.id);
        }
        observer.settle().await;
    }

    /// `ending` is whether the steps were played to their end, or what cut them short.
    async fn judge(
        &self,
        mock: &MockCloud,
        observer: &Shared,
        replicas: Option<&Replicas>,
        ending: Result<bool, Finding>,
    ) -> std::io::Result<Outcome> {
        let elapsed = mock.elapsed();
        observer.catch_up().await;
        let must_fire = self.purpose == Purpose::Verdict && !self.scenario.file.faults_may_miss;
        let mut tally = FaultTally::new(must_fire && ending == Ok(true), elapsed);
        for rule in mock.faults() {
            let complaint = format!(
                "the rule {} never fired, so it tested nothing; aim it at something that the core does, or set `faultsMayMiss: true`",
                rule.id
            );
            tally.require(rule.rule.kind, rule.fired.into(), complaint);
        }
        if let Some(miss) = replicas.and_then(Replicas::missed_lease) {
            tally.missed(format!("{miss}, so it tested nothing"));
        }
        let (fired, misses) = tally.finish();
        let mut observer = observer.lock();
        for finding in misses.into_iter().chain(ending.err()) {
            observer.see(stream::Event::Finding(finding));
        }
        let mut outcome = observer.finish()?;
        outcome.faults_fired = fired;
        let idle = mock.faults().into_iter().filter(|rule| rule.fired == 0);
        outcome.faults_never_fired = idle.map(|rule| rule.id).collect();
        let version = (self.plan.version.clone())
            .or_else(|| version_in(&self.log, self.plan.version_after.as_ref()?));
        outcome.core = Some(format!(
            "{}, version {}",
            self.core.name(),
            version.as_deref().unwrap_or("unknown")
        ));
        outcome.crashes = replicas.map_or(0, Replicas::crashes_excused);
        if outcome.verdict > Verdict::Pass {
            outcome.log_tail = tail(&self.log);
        }
        Ok(outcome)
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
