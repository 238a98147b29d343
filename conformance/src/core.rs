//! How an autoscaler plugs into the suite.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use futures::future::BoxFuture;
use nodelab_clock::SteppedClock;
use nodelab_cluster::Cluster;
use nodelab_input::Timers;
use nodelab_mock_cloud::MockCloud;
use nodelab_provider_api::driver::Tuning;

use crate::{CoreSettings, Feature, Plan, PlanRequest, Skip, gate::Gate};

/// The clock that a run uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clock {
    /// Tokio's paused clock, which jumps whenever everyone waits. With a core in this process, a
    /// seed repeats the run exactly.
    Virtual,
    /// Real time, for a real cluster or a process that cannot be held on virtual time.
    Wall,
}

impl Clock {
    /// Returns the clock's name in flags and reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Virtual => "virtual",
            Self::Wall => "wall",
        }
    }

    /// Returns production's timers on virtual time, and about a sixtieth of them on the wall clock.
    pub fn default_timers(self) -> Timers {
        let mut timers = Timers::default();
        if self == Self::Wall {
            timers.scan = Duration::from_millis(250);
            timers.boot = Duration::from_secs(1);
            timers.provision = Duration::from_secs(15);
            timers.backoff = Duration::from_secs(5);
            timers.unneeded = Duration::from_secs(5);
        }
        timers
    }
}

/// An autoscaler under test. The suite learns what it does from the cloud and the cluster alone.
#[async_trait]
pub trait Core: Send + Sync + 'static {
    /// Returns the core's name for reports.
    fn name(&self) -> &str;

    /// Runs one replica until the future is dropped, which stands for a kill: leave nothing running.
    async fn run(&self, context: CoreContext) -> Result<(), CoreError>;

    /// Called after each replica's [`run`](Self::run), for what dropping a future cannot undo.
    async fn stop(&self, _context: &CoreContext) -> Result<(), CoreError> {
        Ok(())
    }

    /// Whether the core has a feature beyond the base. Only the default [`plan`](Self::plan) asks this.
    fn supports(&self, _feature: Feature) -> bool {
        false
    }

    /// Whether the core works with groups. It is false for a core that has only [`Feature::NodePools`] to
    /// launch with. Only the default [`plan`](Self::plan) asks this.
    fn has_groups(&self) -> bool {
        true
    }

    /// Says how the core will run, or why it cannot. This is all that the suite asks of a core before a run,
    /// so a wrapper passes on this one method besides those that act.
    ///
    /// The suite first asks with no scenario, where a [`Skip`] rules out the whole cloud. It then
    /// asks for each scenario that the first plan has the features for.
    fn plan(&self, request: &PlanRequest<'_>) -> Result<Plan, Skip> {
        let mut plan = Plan::new(request);
        let features = Feature::ALL.iter().copied();
        plan.features = features.filter(|it| self.supports(*it)).collect();
        plan.has_groups = self.has_groups();
        Ok(plan)
    }
}

/// What one replica of a core is given.
#[derive(Clone)]
pub struct CoreContext {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) gate: Arc<Gate>,
    pub(crate) mock: MockCloud,
    /// `None` on the wall clock.
    pub(crate) stepped_clock: Option<SteppedClock>,
    pub(crate) settings: CoreSettings,
    pub(crate) identity: String,
    pub(crate) seed: u64,
    pub(crate) log: PathBuf,
    pub(crate) secrets: Arc<[String]>,
}

impl CoreContext {
    /// Returns this replica's own client of the cluster. Its requests are observed, and faults strike them.
    pub fn client(&self) -> kube::Client {
        self.gate.client()
    }

    /// Returns the path of a kubeconfig that gives another process the same access as
    /// [`client`](Self::client).
    pub fn kubeconfig(&self) -> BoxFuture<'_, Result<PathBuf, CoreError>> {
        Box::pin(async { (self.gate.kubeconfig().await).map_err(CoreError::cannot_start) })
    }

    /// Returns the path of the administrator's kubeconfig, for whatever installs or removes the core. The
    /// core itself is not to use it.
    pub fn admin_kubeconfig(&self) -> BoxFuture<'_, Result<PathBuf, CoreError>> {
        Box::pin(async {
            self.cluster
                .kubeconfig()
                .await
                .map_err(CoreError::cannot_start)
        })
    }

    /// Returns the mock cloud. Point a provider at this very handle: it marks the calls as this replica's.
    pub fn mock(&self) -> &MockCloud {
        &self.mock
    }

    /// Returns provider timers that suit the run and its `callDeadline`, seeded for this replica.
    pub fn tuning(&self) -> Tuning {
        let factor = Timers::default()
            .scan
            .div_duration_f64(self.timers().scan.max(Duration::from_millis(1)));
        let mut tuning = Tuning::default().with_seed(self.seed).faster(factor as u32);
        if let Some(deadline) = self.settings.call_deadline {
            tuning.request_timeout = deadline.resolve(&self.timers());
            tuning.call_timeout = tuning.request_timeout;
        }
        tuning
    }

    /// Returns the timers that the core must run with.
    pub fn timers(&self) -> Timers {
        self.mock.timers()
    }

    /// Returns the clock of the run.
    pub fn clock(&self) -> Clock {
        match self.stepped_clock {
            Some(_) => Clock::Virtual,
            None => Clock::Wall,
        }
    }

    /// Returns the clock that a Go program must be started with to share virtual time, or `None` on the wall
    /// clock.
    pub fn stepped_clock(&self) -> Option<&SteppedClock> {
        self.stepped_clock.as_ref()
    }

    /// Returns the settings that the scenario asks for.
    pub fn settings(&self) -> &CoreSettings {
        &self.settings
    }

    /// Returns the replica's name, which differs between replicas and after a restart, as a pod's name does.
    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// Returns a seed for any randomness that the core needs.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Returns a file to append a log to. Its end is shown with a failure and has no part in the verdict.
    pub fn log(&self) -> &Path {
        &self.log
    }

    /// Returns the texts that the core is given and that are to be kept out of its log, such as user data.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().map(String::as_str)
    }

    /// Creates or updates an object that configures the core. It is removed with the scenario's.
    pub fn apply(&self, object: serde_json::Value) -> BoxFuture<'_, Result<(), CoreError>> {
        Box::pin(async move {
            let objects = crate::run::Objects::new(self.cluster.client(), false);
            objects
                .apply(&object)
                .await
                .map_err(CoreError::cannot_start)
        })
    }
}

impl fmt::Debug for CoreContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CoreContext")
            .field("identity", &self.identity)
            .finish_non_exhaustive()
    }
}

/// Why a core stopped. Any error converts to one with `?`, as a crash.
#[derive(Debug)]
pub struct CoreError {
    pub(crate) message: String,
    pub(crate) cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    Crash,
    NoStart,
    NoVerdict,
}

impl CoreError {
    /// Reports that the core stopped by itself. Once a fault has struck it is started again, as a Deployment
    /// would do; otherwise, or if it goes on stopping, the scenario fails.
    pub fn crashed(why: impl fmt::Display) -> Self {
        Self::new(Cause::Crash, why)
    }

    /// Reports that the core could not be started, which makes the verdict an error.
    pub fn cannot_start(why: impl fmt::Display) -> Self {
        Self::new(Cause::NoStart, why)
    }

    /// Reports that the core had to be stopped, as the run could not go on with it. The verdict is an error.
    pub fn cannot_judge(why: impl fmt::Display) -> Self {
        Self::new(Cause::NoVerdict, why)
    }

    fn new(cause: Cause, why: impl fmt::Display) -> Self {
        Self {
            message: format!("{why:#}"),
            cause,
        }
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for CoreError {
    fn from(error: E) -> Self {
        Self::crashed(error.into())
    }
}

impl fmt::Display for CoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
