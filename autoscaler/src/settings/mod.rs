//! The settings, by the part of the autoscaler that they govern.
//!
//! ```
//! use std::time::Duration;
//!
//! let mut settings = nodelab_autoscaler::Settings::default();
//! settings.limits.max_nodes = 50;
//! settings.shrinking.unneeded_time = Duration::from_secs(120);
//! assert!(settings.validate().is_ok());
//! ```

mod growth;
mod limits;
mod nodes;
mod operation;
mod shrinking;

use std::{sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use nodelab_provider_api::{Catalogue, CloudProvider};
use tokio::time::Instant;

pub use growth::{Backoff, Balancing, Expander, Growth};
pub use limits::{GpuLimit, Limit, Limits};
pub use nodes::{NewNodes, Taints, Unready};
pub use operation::{Leader, Liveness, Reporting};
pub use shrinking::{BlockingPods, Draining, Shrinking};

/// Longer than any setting needs, and short enough to add to a clock.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// The autoscaler's settings. The defaults are Cluster Autoscaler's.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// The source of new nodes: groups or NodePools.
    pub strategy: Strategy,
    /// With node-pools, also manage the pools' machines that another program launched.
    pub adopt_machines: bool,
    /// The time between two loops.
    pub scan_interval: Duration,
    /// The namespace of the lease, the status ConfigMap and the priority ConfigMap.
    pub namespace: String,
    /// Log each decision and write nothing, to the cloud or the cluster.
    pub dry_run: bool,
    /// Pods below this priority neither cause growth nor keep a node.
    pub expendable_pods_priority_cutoff: i32,
    /// The settings for when groups grow, and which ones.
    pub growth: Growth,
    /// The limits on the size of the whole cluster.
    pub limits: Limits,
    /// The settings for sharing growth among similar groups.
    pub balancing: Balancing,
    /// The time limits that apply to new nodes.
    pub new_nodes: NewNodes,
    /// The taints that a real node has and its group's template should not.
    pub taints: Taints,
    /// The settings for how long a group that failed is left alone.
    pub backoff: Backoff,
    /// How many nodes may be unready before scaling stops.
    pub unready: Unready,
    /// The settings for which nodes are unneeded, and when they are removed.
    pub shrinking: Shrinking,
    /// The pods that keep their node from being removed.
    pub keep_nodes_with: BlockingPods,
    /// The settings for draining a node.
    pub draining: Draining,
    /// The settings for leader election.
    pub leader: Leader,
    /// The settings for the status ConfigMap and the metrics.
    pub reporting: Reporting,
    /// The time limits after which the autoscaler reports itself unhealthy.
    pub liveness: Liveness,
    /// A date, and the instant at which it was true.
    pub(crate) simulated_date: Option<(Timestamp, Instant)>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            strategy: Strategy::Groups,
            adopt_machines: false,
            scan_interval: Duration::from_secs(10),
            namespace: "kube-system".to_owned(),
            dry_run: false,
            expendable_pods_priority_cutoff: -10,
            growth: Growth::default(),
            limits: Limits::default(),
            balancing: Balancing::default(),
            new_nodes: NewNodes::default(),
            taints: Taints::default(),
            backoff: Backoff::default(),
            unready: Unready::default(),
            shrinking: Shrinking::default(),
            keep_nodes_with: BlockingPods::default(),
            draining: Draining::default(),
            leader: Leader::default(),
            reporting: Reporting::default(),
            liveness: Liveness::default(),
            simulated_date: None,
        }
    }
}

impl Settings {
    /// Sets the current date to `now`, for a run on tokio's paused clock. The date then follows that clock
    /// and not the system's. It decides when nodes expire, and when budgets begin and end.
    pub fn simulate_date(&mut self, now: Timestamp) {
        self.simulated_date = Some((now, Instant::now()));
    }

    pub(crate) fn date(&self, now: Instant) -> Timestamp {
        match self.simulated_date {
            Some((date, then)) => date.checked_add(now - then).unwrap_or(Timestamp::MAX),
            None => Timestamp::now(),
        }
    }

    /// Checks the settings against each other, as [`Autoscaler::run`](crate::Autoscaler::run) does.
    pub fn validate(&self) -> Result<(), SettingsError> {
        let chain = &self.growth.expanders;
        let lease = self.leader.lease_duration;
        let renew = self.leader.renew_deadline;
        let retry = self.leader.retry_period;
        let problems = [
            (
                self.scan_interval.is_zero(),
                "--scan-interval must be above zero",
            ),
            (
                (1..chain.len()).any(|index| chain[..index].contains(&chain[index])),
                "--expander names one expander twice",
            ),
            (
                chain
                    .iter()
                    .rev()
                    .skip(1)
                    .any(|expander| *expander == Expander::Random),
                "--expander: random leaves no choice, so it must come last",
            ),
            (
                !self.balancing.labels.is_empty() && !self.balancing.ignored_labels.is_empty(),
                "--balancing-label cannot be used with --balancing-ignore-label",
            ),
            (
                self.leader.elect && lease <= renew,
                "--leader-elect-lease-duration must be above --leader-elect-renew-deadline",
            ),
            (
                self.leader.elect && (renew <= retry || retry.is_zero()),
                "--leader-elect-retry-period must be above zero and below --leader-elect-renew-deadline",
            ),
        ];
        for (applies, why) in problems {
            if applies {
                return Err(invalid(why));
            }
        }
        Ok(())
    }

    /// The catalogue that the strategy needs, if it needs one.
    pub(crate) fn catalogue_of(
        &self,
        provider: &dyn CloudProvider,
    ) -> Result<Option<Arc<dyn Catalogue>>, SettingsError> {
        if self.strategy == Strategy::Groups {
            return Ok(None);
        }
        provider.catalogue().map(Some).ok_or_else(|| {
            SettingsError::Invalid(format!(
                "--strategy=node-pools needs a provider with a catalogue, and {} has none or was not set up for it",
                provider.name()
            ))
        })
    }

    /// How long a write whose outcome is unknown is assumed to have happened: long enough for a
    /// cloud's lagging reads to show it.
    pub(crate) fn benefit_of_doubt(&self) -> Duration {
        let lag = self
            .scan_interval
            .saturating_mul(12)
            .max(self.backoff.initial / 2);
        lag.min(self.new_nodes.provision_time)
    }
}

/// The source of new nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// Grows the provider's node groups, as Cluster Autoscaler does.
    Groups,
    /// Launches machines from the provider's catalogue, as the cluster's Karpenter NodePools allow.
    NodePools,
}

/// Why settings or flags were refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SettingsError {
    /// These are flags of Cluster Autoscaler that this autoscaler lacks.
    #[error("this autoscaler lacks Cluster Autoscaler's {}", .0.join(", "))]
    Unsupported(Vec<String>),
    /// A flag is unknown, or its value is wrong.
    #[error("{0}")]
    Invalid(String),
}

pub(crate) fn invalid(why: &str) -> SettingsError {
    SettingsError::Invalid(why.to_owned())
}

/// Reads a duration as Go writes it.
pub(crate) fn duration(text: &str) -> Result<Duration, SettingsError> {
    nodelab_input::parse_go_duration(text)
        .filter(|parsed| *parsed <= LONGEST)
        .ok_or_else(|| invalid("expected a time such as 250ms, 90s or 1h30m"))
}
