//! What a core tells the suite about itself before a run.

use std::{collections::BTreeSet, fmt, time::Duration};

use nodelab_input::Timers;
use nodelab_judge::stream::CoreSetup;
use nodelab_mock_cloud::Cloud;
use nodelab_report::masked_flag;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Clock, CoreSettings, Feature, Scenario, observer::whole_millis};

/// The beginning of the note that says why a run is on the wall clock.
pub const WALL_CLOCK_NOTE: &str = "on the wall clock, because ";

/// The run that a core is asked to [plan](crate::Core::plan).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PlanRequest<'a> {
    /// The scenario, or `None` when the suite asks what holds for every run on the cloud.
    pub scenario: Option<&'a Scenario>,
    /// The cloud that the run is on.
    pub cloud: Cloud,
    /// The clock on offer: `Virtual` if the cluster allows it. The core may still choose the wall clock.
    pub clock: Clock,
    /// Whether the user chose that clock, so that a core should try it even when in doubt.
    pub is_clock_chosen: bool,
}

impl<'a> PlanRequest<'a> {
    /// Creates a request with no scenario.
    pub fn new(cloud: Cloud, clock: Clock) -> Self {
        Self {
            scenario: None,
            cloud,
            clock,
            is_clock_chosen: false,
        }
    }

    /// Returns the same request for one scenario.
    #[must_use]
    pub fn for_scenario(mut self, scenario: &'a Scenario) -> Self {
        self.scenario = Some(scenario);
        self
    }

    /// Returns the same request on the wall clock, for a core that cannot run on virtual time.
    #[must_use]
    pub fn on_wall_clock(mut self) -> Self {
        self.clock = Clock::Wall;
        self
    }
}

/// How a core will run, and what it may be held to.
///
/// The suite takes `clock`, `runs_alone`, `features` and `has_groups` from the plan for a request
/// with no scenario, so they must not depend on the scenario.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// The clock to run on. `Virtual` promises that the core waits only on tokio's clock, or is a Go program
    /// that it starts on the [stepped clock](crate::CoreContext::stepped_clock).
    pub clock: Clock,
    /// Why the run is on the wall clock, where the user did not ask for that. Reports give the reason.
    pub why_wall_clock: Option<String>,
    /// Whether the core is a process of its own. Such runs spend time waiting, so more go at once.
    pub is_process: bool,
    /// Whether scenarios must take turns, as when the core needs a fixed address.
    pub runs_alone: bool,
    /// What the core can do beyond the base. Scenarios that need anything else are skipped.
    pub features: BTreeSet<Feature>,
    /// Whether the core works with groups. It is false for a core that has only [`Feature::NodePools`] to
    /// launch with. A scenario's groups are then presented to it as pools, and one that is about groups as
    /// such is skipped.
    pub has_groups: bool,
    /// The timers to run with. A scenario may override some, so obey
    /// [`CoreContext::timers`](crate::CoreContext::timers).
    pub timers: Timers,
    /// The core's timers in production. On the wall clock, a scenario's times shrink by the ratio of the two
    /// provisioning timeouts, and the report's are stretched by it.
    pub production_timers: Timers,
    /// The extra time that is added to every deadline, for start-up and for waits that the timers do not
    /// cover.
    pub slack: Duration,
    /// The settings that the invariants hold the core to: the scenario's, unless its own outrank them.
    pub settings: CoreSettings,
    /// The longest wait that the core is set up with besides the timers, such as a cap on its backoff. It
    /// gets that much longer to converge.
    pub longest_wait: Duration,
    /// How long a node must be unneeded before it goes, if that is less than the `unneeded` timer.
    pub least_unneeded: Option<Duration>,
    /// How many nodes the core may launch beyond what pods need, such as to replace one.
    pub surge: u32,
    /// A further surge in each pool, only for nodes that are to replace more expensive ones.
    pub swap_surge: u32,
    /// The namespace and name of the Lease that the core's replicas compete for.
    pub lease: (String, String),
    /// The flags that the user gave the core, for the report, which masks values that may be secrets.
    pub flags: Vec<String>,
    /// Whether the core removes empty nodes. It is false if the user's flags turn removal off, or set a floor
    /// that can keep an empty node.
    pub removes_empty_nodes: bool,
    /// Whether the core may reach Kubernetes without the client or kubeconfig that it is given. Scenarios
    /// with a fault on the Kubernetes API are then skipped.
    pub has_own_credentials: bool,
    /// The timers that the core has no setting for. A scenario that shortens one runs with the plan's.
    pub fixed_timers: Vec<Timer>,
    /// CustomResourceDefinitions that the cluster gets first, in place of nodelab's of those names.
    pub definitions: Vec<serde_json::Value>,
    /// Objects that are created before the setup, unless the scenario begins with one of that kind and name.
    pub objects: Vec<serde_json::Value>,
    /// The conditions that show that the core is ready. The steps begin once all of them hold.
    pub ready: Vec<Readiness>,
    /// What the report is to say about how the core was run.
    pub notes: Vec<String>,
    /// The core's version, for the report.
    pub version: Option<String>,
    /// The text that comes just before the version in the core's log, if only the log tells the version.
    pub version_after: Option<String>,
}

/// A condition in the status of an object, which is true once the core is ready.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Readiness {
    /// The object's apiVersion.
    pub api_version: String,
    /// The object's kind.
    pub kind: String,
    /// The object's namespace, if it has one.
    pub namespace: Option<String>,
    /// The object's name.
    pub name: String,
    /// The type of the condition, such as `Ready`.
    pub condition: String,
}

/// A timer that the core keeps. `boot` is the cloud's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Timer {
    /// The time between two looks at the cluster.
    Scan,
    /// How long a new node may take.
    Provision,
    /// How long capacity that has failed is left alone.
    Backoff,
    /// How long a node is kept that is not needed.
    Unneeded,
}

impl Timer {
    /// All timers that a core keeps.
    pub const ALL: [Self; 4] = [Self::Scan, Self::Provision, Self::Backoff, Self::Unneeded];

    /// Returns this timer's field in `timers`.
    pub fn place(self, timers: &mut Timers) -> &mut Duration {
        match self {
            Self::Scan => &mut timers.scan,
            Self::Provision => &mut timers.provision,
            Self::Backoff => &mut timers.backoff,
            Self::Unneeded => &mut timers.unneeded,
        }
    }

    /// Returns this timer's length in `timers`.
    pub fn of(self, mut timers: Timers) -> Duration {
        *self.place(&mut timers)
    }
}

impl Plan {
    /// Creates the plan of a core that has groups and no other feature, and takes the request's clock with
    /// its [default timers](Clock::default_timers).
    pub fn new(request: &PlanRequest<'_>) -> Self {
        let clock = request.clock;
        Self {
            clock,
            why_wall_clock: None,
            is_process: false,
            runs_alone: false,
            features: BTreeSet::new(),
            has_groups: true,
            timers: clock.default_timers(),
            production_timers: Clock::Virtual.default_timers(),
            slack: Duration::from_secs(if clock == Clock::Wall { 8 } else { 0 }),
            settings: request
                .scenario
                .map(Scenario::settings)
                .cloned()
                .unwrap_or_default(),
            longest_wait: Duration::ZERO,
            least_unneeded: None,
            surge: 0,
            swap_surge: 0,
            lease: ("kube-system".into(), "cluster-autoscaler".into()),
            flags: Vec::new(),
            removes_empty_nodes: true,
            has_own_credentials: false,
            fixed_timers: Vec::new(),
            definitions: Vec::new(),
            objects: Vec::new(),
            ready: Vec::new(),
            notes: Vec::new(),
            version: None,
            version_after: None,
        }
    }

    /// Whether the core declares this feature.
    pub fn supports(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    /// What the judge holds the core to, when a scenario has made these timers of the plan's.
    pub(crate) fn terms(&self, timers: Timers) -> CoreSetup {
        let settings = &self.settings;
        let usual = self.timers.unneeded;
        let share = match self.least_unneeded {
            Some(least) if least < usual => least.div_duration_f64(usual),
            _ => 1.0,
        };
        CoreSetup {
            wall_clock: self.clock == Clock::Wall,
            time_scale: Some(self.time_scale()).filter(|scale| *scale > 1.0),
            scan: whole_millis(timers.scan).max(Duration::from_millis(1)),
            boot: whole_millis(timers.boot),
            provision: whole_millis(timers.provision),
            backoff: whole_millis(timers.backoff),
            unneeded: whole_millis(timers.unneeded),
            least_unneeded: whole_millis(timers.unneeded.mul_f64(share)),
            slack: whole_millis(self.slack),
            longest_wait: whole_millis(self.longest_wait),
            surge: self.surge,
            swap_surge: self.swap_surge,
            max_nodes: settings.max_nodes,
            max_cpus: settings.max_cpus,
            max_memory_gib: settings.max_memory_gib,
            max_gpus: settings.max_gpus,
            expendable_below: settings.expendable_below,
            dry_run: settings.dry_run,
            node_pools: settings.node_pools,
            may_keep_empty_nodes: !self.removes_empty_nodes,
            flags: self.flags.iter().map(|flag| masked_flag(flag)).collect(),
        }
    }

    /// How many times longer the run would take with production's timers.
    fn time_scale(&self) -> f64 {
        if self.clock == Clock::Virtual {
            return 1.0;
        }
        let provision = self.timers.provision.max(Duration::from_millis(1));
        (self.production_timers.provision.div_duration_f64(provision)).max(1.0)
    }

    /// Returns a note if the scenario changes a timer that the core has no setting for.
    pub(crate) fn fixed_timer_set_by(&self, scenario: &Scenario) -> Option<String> {
        let wanted = scenario.timers(self.timers_for_scenario());
        let timer = (self.fixed_timers.iter()).find(|it| it.of(wanted) != it.of(self.timers))?;
        let name = format!("{timer:?}").to_lowercase();
        let length = timer.of(self.timers);
        Some(format!(
            "the core cannot be told the timer `{name}`, and keeps its {}",
            nodelab_input::format_duration(length)
        ))
    }

    pub(crate) fn no_shorter_than_fixed(&self, mut timers: Timers) -> Timers {
        for timer in &self.fixed_timers {
            *timer.place(&mut timers) = timer.of(timers).max(timer.of(self.timers));
        }
        timers
    }

    /// The timers in which a scenario's times are read.
    pub(crate) fn timers_for_scenario(&self) -> Timers {
        let mut timers = self.timers;
        timers.minute = Duration::from_secs(60).div_f64(self.time_scale());
        timers
    }
}

/// Why a run is not made. The report gives it as a skip, which is never a pass.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Skip(String);

impl Skip {
    /// Creates a skip for this reason.
    pub fn new(reason: impl fmt::Display) -> Self {
        Self(reason.to_string())
    }

    /// Creates a skip which says that the core cannot be run against this cloud.
    pub fn cloud(cloud: Cloud) -> Self {
        Self(format!("the core does not run on {cloud}"))
    }
}
