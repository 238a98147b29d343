//! What a scenario asks of a core, in words that belong to no core.

use std::fmt;

use nodelab_input::{Problem, Time, Timers};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

macro_rules! features {
    ($($(#[doc = $doc:literal])* $feature:ident = $name:literal,)*) => {
        /// Something beyond the base that a core may declare.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[non_exhaustive]
        pub enum Feature {
            $($(#[doc = $doc])* #[serde(rename = $name)] $feature,)*
        }

        impl Feature {
            /// Every feature.
            pub const ALL: &[Self] = &[$(Self::$feature,)*];

            /// Returns the feature's name in files.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$feature => $name,)* }
            }

            /// Returns what a core promises by declaring the feature.
            pub fn description(self) -> &'static str {
                match self { $(Self::$feature => concat!($($doc),*).trim_ascii(),)* }
            }
        }
    };
}

features! {
    /// Prefers groups in the order of `core.priorities`.
    Priorities = "priorities",
    /// Chooses among groups by `core.expanders`.
    Expanders = "expanders",
    /// Knows what machines cost, and in a pool launches the cheapest that will do.
    Pricing = "pricing",
    /// Lowers a group's target again when a launch fails or is overdue, and leaves that group alone for the `backoff` timer.
    GiveBack = "give-back",
    /// Turns to other capacity as soon as the cloud reports a failed launch, without waiting out the provisioning timeout.
    EarlyFallback = "early-fallback",
    /// Spreads growth over similar groups.
    Balancing = "balancing",
    /// Keeps to cluster-wide limits on nodes, CPUs and memory.
    Limits = "limits",
    /// Raises a group that is below its minimum.
    EnforceMinimum = "enforce-minimum",
    /// Waits for the taints in `core.startupTaints` to go.
    StartupTaints = "startup-taints",
    /// Grows for GPU pods and waits for a node's GPUs.
    Gpus = "gpus",
    /// Simulates host ports, pod affinity, topology spread and volume topology.
    Placement = "placement",
    /// Leaves room for DaemonSet pods on a new node.
    DaemonSets = "daemon-sets",
    /// Ignores pods below `core.expendableBelow`.
    ExpendablePods = "expendable-pods",
    /// Removes a node that is less than half requested, by evicting its pods, if they fit elsewhere.
    Drain = "drain",
    /// Keeps the nodes that Cluster Autoscaler keeps: by its annotations and utilization threshold, and for local storage, system pods and custom controllers.
    UpstreamBlockers = "upstream-blockers",
    /// Stops while too many Nodes are unready, and removes Nodes that stay unready.
    Health = "health",
    /// Can be killed and started again by the harness.
    Restart = "restart",
    /// Runs as several replicas under one Lease.
    LeaderElection = "leader-election",
    /// Can be told to decide and not act.
    DryRun = "dry-run",
    /// Launches machines without groups, as Karpenter's `NodePool` objects allow.
    NodePools = "node-pools",
    /// In a pool, buys one machine for pods that arrive a moment apart, and swaps nodes for cheaper ones.
    Repacking = "repacking",
    /// Drains a node, and launches its successor, when the cloud gives notice that it will go.
    Interruptions = "interruptions",
    /// Replaces the nodes of a NodePool or node class that has changed, within the pool's budgets.
    Drift = "drift",
    /// Replaces nodes that are older than their NodePool's `expireAfter`.
    Expiry = "expiry",
    /// Launches as a NodePool's `EC2NodeClass` says, and nothing while that selects nothing.
    NodeClasses = "node-classes",
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A way to choose among the groups that could help.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Expander {
    /// Chooses the group that leaves the least CPU and memory idle.
    LeastWaste,
    /// Chooses the group that helps the most pods.
    MostPods,
    /// Chooses the group that needs the fewest new nodes.
    LeastNodes,
    /// Chooses the group with the lowest price.
    Price,
    /// Chooses a group at random.
    Random,
}

impl Expander {
    /// Returns the expander's name in files.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::LeastWaste => "least-waste",
            Self::MostPods => "most-pods",
            Self::LeastNodes => "least-nodes",
            Self::Price => "price",
            Self::Random => "random",
        }
    }
}

/// The `core` section of a scenario. What is not set is up to the core.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[non_exhaustive]
pub struct CoreSettings {
    /// Group names, the most preferred first.
    #[serde(skip_serializing_if = "is_default")]
    pub priorities: Vec<String>,
    /// The expanders, which are applied in order, after the priorities.
    #[serde(skip_serializing_if = "is_default")]
    pub expanders: Vec<Expander>,
    /// Whether to spread growth over similar groups.
    #[serde(skip_serializing_if = "is_default")]
    pub balance: bool,
    /// The most nodes in the cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub max_nodes: Option<u32>,
    /// The most CPUs in the cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub max_cpus: Option<u32>,
    /// The most memory in the cluster, in GiB.
    #[serde(skip_serializing_if = "is_default")]
    pub max_memory_gib: Option<u32>,
    /// The most GPUs in the cluster, of all types together. Only a core's own flags set it, since
    /// they limit each type by a name that differs between clouds.
    #[serde(skip)]
    pub max_gpus: Option<u32>,
    /// Whether to raise a group that is below its minimum.
    #[serde(skip_serializing_if = "is_default")]
    pub enforce_minimum: bool,
    /// Keys of taints that a new node loses by itself.
    #[serde(skip_serializing_if = "is_default")]
    pub startup_taints: Vec<String>,
    /// Pods with a priority below this neither cause growth nor block removal. Default: -10.
    #[serde(skip_serializing_if = "is_default")]
    pub expendable_below: Option<i32>,
    /// How many replicas run. Default: 1.
    #[serde(skip_serializing_if = "is_default")]
    pub replicas: Option<u32>,
    /// How long the core waits for its provider to answer, where it has such a setting.
    #[serde(skip_serializing_if = "is_default")]
    pub call_deadline: Option<Time>,
    /// Whether to decide and not act.
    #[serde(skip_serializing_if = "is_default")]
    pub dry_run: bool,
    /// Flags of Cluster Autoscaler, for the cores that take those. The user's own outrank them.
    #[serde(skip_serializing_if = "is_default")]
    pub flags: Vec<String>,
    /// Whether to follow NodePools in place of groups. It is so when the world has a `catalogue`.
    #[serde(skip)]
    pub node_pools: bool,
}

impl CoreSettings {
    /// Returns how many replicas of the core run.
    pub fn replica_count(&self) -> u32 {
        self.replicas.unwrap_or(1)
    }

    pub(super) fn features(&self) -> impl Iterator<Item = Feature> {
        let needs = [
            (!self.priorities.is_empty(), Feature::Priorities),
            (!self.expanders.is_empty(), Feature::Expanders),
            (self.expanders.contains(&Expander::Price), Feature::Pricing),
            (self.balance, Feature::Balancing),
            (
                self.max_nodes
                    .or(self.max_cpus)
                    .or(self.max_memory_gib)
                    .or(self.max_gpus)
                    .is_some(),
                Feature::Limits,
            ),
            (self.enforce_minimum, Feature::EnforceMinimum),
            (!self.startup_taints.is_empty(), Feature::StartupTaints),
            (self.expendable_below.is_some(), Feature::ExpendablePods),
            (self.replica_count() > 1, Feature::LeaderElection),
            (self.dry_run, Feature::DryRun),
            (self.node_pools, Feature::NodePools),
        ];
        needs
            .into_iter()
            .filter_map(|(needed, feature)| needed.then_some(feature))
    }
}

/// The `timers` section. A value may refer to the default timers: `provision: 2 provision` doubles the
/// default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct TimerOverrides {
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) scan: Option<Time>,
    /// The boot time. It may be drawn for each instance, as `1m..3m` or `median 2m p95 8m`.
    #[serde(
        deserialize_with = "Time::deserialize_drawn",
        skip_serializing_if = "is_default"
    )]
    pub(crate) boot: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) provision: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) backoff: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) unneeded: Option<Time>,
}

impl TimerOverrides {
    pub(crate) fn apply(&self, base: Timers) -> Timers {
        let mut timers = base;
        for (timer, time) in [
            (&mut timers.scan, self.scan),
            (&mut timers.boot, self.boot),
            (&mut timers.provision, self.provision),
            (&mut timers.backoff, self.backoff),
            (&mut timers.unneeded, self.unneeded),
        ] {
            *timer = time.map_or(*timer, |time| time.resolve(&base));
        }
        timers.boot_spread = self.boot.map_or(base.boot_spread, |boot| boot.spread());
        timers
    }

    pub(super) fn check(&self) -> Result<(), Problem> {
        self.apply(Timers::default()).check()
    }
}
