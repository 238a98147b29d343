//! Reading and checking flags.

use std::{borrow::Cow, str::FromStr, sync::Arc, time::Duration};

use clap::{Args, FromArgMatches};
use nodelab_provider_api::{Catalogue, CloudProvider};

use super::{Settings, upstream};
use crate::cluster::Store;

/// Longer than any setting needs, and short enough to add to a clock.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Why flags were refused.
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

/// Where nodes come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Strategy {
    /// The provider's node groups, as with Cluster Autoscaler.
    Groups,
    /// The provider's catalogue, as the cluster's Karpenter NodePools allow.
    NodePools,
}

/// A way to choose among groups that would all help.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Expander {
    /// The least unrequested CPU and memory.
    LeastWaste,
    /// The most pods helped.
    MostPods,
    /// The fewest nodes.
    LeastNodes,
    /// The lowest price for the requests served.
    Price,
    /// The highest rank in the priority ConfigMap.
    Priority,
    /// Any one.
    Random,
}

/// A cluster-wide range, written `MIN:MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    /// Nodes are not removed below this.
    pub min: u32,
    /// Nodes are not added above this.
    pub max: u32,
}

impl FromStr for Limit {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        let parsed = text
            .split_once(':')
            .and_then(|(min, max)| Some((min.parse().ok()?, max.parse().ok()?)));
        match parsed {
            Some((min, max)) if min <= max => Ok(Self { min, max }),
            Some(_) => Err(invalid("the minimum is above the maximum")),
            None => Err(invalid("expected two whole numbers, such as 0:100")),
        }
    }
}

/// A range for one type of GPU, written `TYPE:MIN:MAX`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuLimit {
    /// The value of the provider's GPU label.
    pub kind: String,
    /// How many the cluster may have.
    pub limit: Limit,
}

impl GpuLimit {
    /// A range for the nodes whose GPU label has this value.
    pub fn new(kind: impl Into<String>, limit: Limit) -> Self {
        Self {
            kind: kind.into(),
            limit,
        }
    }
}

impl FromStr for GpuLimit {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        let (kind, limit) = text
            .split_once(':')
            .ok_or_else(|| invalid("expected TYPE:MIN:MAX"))?;
        Ok(Self::new(kind, limit.parse()?))
    }
}

fn invalid(why: &str) -> SettingsError {
    SettingsError::Invalid(why.to_owned())
}

/// Reads a duration as Go writes it.
pub(crate) fn duration(text: &str) -> Result<Duration, SettingsError> {
    let parsed = text
        .parse::<kube::core::Duration>()
        .ok()
        .filter(|parsed| !parsed.is_negative());
    parsed
        .map(Duration::from)
        .filter(|parsed| *parsed <= LONGEST)
        .ok_or_else(|| invalid("expected a time such as 250ms, 90s or 1h30m"))
}

pub(super) fn share(text: &str) -> Result<f64, SettingsError> {
    let share = text
        .parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share));
    share.ok_or_else(|| invalid("expected a number from 0 to 1"))
}

pub(super) fn percentage(text: &str) -> Result<f64, SettingsError> {
    let percentage = text
        .parse()
        .ok()
        .filter(|percentage| (0.0..=100.0).contains(percentage));
    percentage.ok_or_else(|| invalid("expected a number from 0 to 100"))
}

impl Default for Settings {
    fn default() -> Self {
        Self::from_flags(Vec::<String>::new()).expect("the defaults are valid flag values")
    }
}

impl Settings {
    /// Reads flags such as `--scan-interval=5s`, without a program name. Of a repeated flag the
    /// last counts, unless it is repeatable.
    pub fn from_flags(
        flags: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, SettingsError> {
        let flags: Vec<String> = flags.into_iter().map(Into::into).collect();
        let names = flags
            .iter()
            .filter(|flag| flag.starts_with('-'))
            .filter_map(|flag| flag.split('=').next());
        let lacking = names.filter(|name| upstream::is_lacking(name.trim_start_matches('-')));
        let lacking: Vec<_> = lacking.map(str::to_owned).collect();
        if !lacking.is_empty() {
            return Err(SettingsError::Unsupported(lacking));
        }
        let command = clap::Command::new("autoscaler")
            .no_binary_name(true)
            .disable_help_flag(true);
        let settings = Self::augment_args(command.args_override_self(true))
            .mut_arg("expander", |chain| chain.action(clap::ArgAction::Set))
            .try_get_matches_from(flags)
            .and_then(|matches| Self::from_arg_matches(&matches))
            .map_err(|error| {
                let text = error.to_string();
                let lines = text
                    .trim_start_matches("error: ")
                    .lines()
                    .take_while(|line| !line.is_empty());
                SettingsError::Invalid(lines.map(str::trim).collect::<Vec<_>>().join(" "))
            })?;
        settings.validate()?;
        Ok(settings)
    }

    /// Checks the settings against each other, as [`Autoscaler::run`](crate::Autoscaler::run) does.
    pub fn validate(&self) -> Result<(), SettingsError> {
        let chain = &self.expander;
        let (lease, renew) = (
            self.leader_elect_lease_duration,
            self.leader_elect_renew_deadline,
        );
        let retry = self.leader_elect_retry_period;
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
                !self.balancing_label.is_empty() && !self.balancing_ignore_label.is_empty(),
                "--balancing-label cannot be used with --balancing-ignore-label",
            ),
            (
                self.leader_elect && lease <= renew,
                "--leader-elect-lease-duration must be above --leader-elect-renew-deadline",
            ),
            (
                self.leader_elect && (renew <= retry || retry.is_zero()),
                "--leader-elect-retry-period must be above zero and below --leader-elect-renew-deadline",
            ),
        ];
        problems
            .into_iter()
            .find(|(applies, _)| *applies)
            .map_or(Ok(()), |(_, why)| Err(invalid(why)))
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

    /// Adds the pools' startup taints, but for any that some pool means to last.
    pub(crate) fn with_pools_of(&self, cluster: &Store) -> Cow<'_, Self> {
        let mut settings = Cow::Borrowed(self);
        let pools = || cluster.pools.values();
        for taint in pools().flat_map(|pool| &pool.startup_taints) {
            if pools()
                .flat_map(|pool| &pool.taints)
                .all(|lasting| lasting.key != taint.key)
            {
                settings.to_mut().startup_taint.push(taint.key.clone());
            }
        }
        settings
    }

    /// How long a write whose outcome is unknown is assumed to have happened: long enough for a
    /// cloud's lagging reads to show it.
    pub(crate) fn benefit_of_doubt(&self) -> Duration {
        let lag = self
            .scan_interval
            .saturating_mul(12)
            .max(self.initial_node_group_backoff_duration / 2);
        lag.min(self.max_node_provision_time)
    }

    pub(crate) fn is_startup_taint(&self, key: &str) -> bool {
        key == "node.cloudprovider.kubernetes.io/uninitialized"
            || key == "node.cluster.x-k8s.io/uninitialized"
            || key.starts_with("startup-taint.cluster-autoscaler.kubernetes.io/")
            || key.starts_with("ignore-taint.cluster-autoscaler.kubernetes.io/")
            || self.startup_taint.iter().any(|taint| taint == key)
            || self
                .startup_taint_prefix
                .iter()
                .any(|prefix| key.starts_with(prefix))
    }

    pub(crate) fn is_status_taint(&self, key: &str) -> bool {
        key.starts_with("status-taint.cluster-autoscaler.kubernetes.io/")
            || self.status_taint.iter().any(|taint| taint == key)
    }

    /// Whether `unready` nodes out of `total` are too many to go on scaling.
    pub(crate) fn is_too_unready(&self, unready: usize, total: usize) -> bool {
        unready > self.ok_total_unready_count as usize
            && unready as f64 * 100.0 > self.max_total_unready_percentage * total as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_read_as_go_writes_them() {
        let settings = Settings::from_flags([
            "--scan-interval=1h",
            "--scan-interval=1m0.25s",
            "--scale-down-delay-after-add=0",
            "--scale-down-enabled=false",
            "--balance-similar-node-groups",
            "--expander=random",
            "--expander=priority,least-waste",
            "--expendable-pods-priority-cutoff",
            "-5",
            "--ignore-taint=a",
            "--startup-taint=b",
        ])
        .unwrap();
        assert_eq!(settings.scan_interval, Duration::from_millis(60_250));
        assert_eq!(settings.scale_down_delay_after_add, Duration::ZERO);
        assert!(!settings.scale_down_enabled && settings.balance_similar_node_groups);
        assert_eq!(
            settings.expander,
            [Expander::Priority, Expander::LeastWaste]
        );
        assert_eq!(settings.expendable_pods_priority_cutoff, -5);
        assert_eq!(settings.startup_taint, ["a", "b"]);
    }

    #[test]
    fn a_refusal_names_the_flag_and_the_cause() {
        for (flag, expected) in [
            (
                "--min-replica-count=2",
                "this autoscaler lacks Cluster Autoscaler's --min-replica-count",
            ),
            ("--no-such-flag", "unexpected argument '--no-such-flag'"),
            (
                "--scan-interval=10",
                "'--scan-interval <TIME>': expected a time",
            ),
            ("--scan-interval=-1s", "expected a time"),
            (
                "--scan-interval=99999999999999999999999h",
                "expected a time",
            ),
            ("--scan-interval=0s", "must be above zero"),
            ("--cores-total=9:3", "the minimum is above the maximum"),
            ("--scale-down-utilization-threshold=NaN", "from 0 to 1"),
            ("--expander=grpc", "possible values: least-waste"),
            ("--expander=random,price", "must come last"),
            (
                "--leader-elect-lease-duration=5s",
                "must be above --leader-elect-renew-deadline",
            ),
        ] {
            let error = Settings::from_flags([flag]).unwrap_err().to_string();
            assert!(error.contains(expected), "{flag}: {error}");
        }
    }
}
