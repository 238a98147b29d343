//! What a scenario can expect of its outcome so far.

use std::{collections::BTreeMap, fmt, time::Duration};

use nodelab_input::{Problem, Time, format_duration};
use nodelab_mock_cloud::PoolStatus;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{
    conditions::{Census, Range},
    is_default,
    pool_conditions::Amount,
};

/// Conditions on the figures of the run, from its first step until now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(crate) struct OutcomeLimits {
    /// What all instances have cost.
    #[serde(skip_serializing_if = "is_default")]
    cost: Option<Amount>,
    /// What the instances of each named group or pool have cost.
    #[serde(skip_serializing_if = "is_default")]
    cost_by_group: BTreeMap<String, Amount>,
    /// The longest that a pod may have waited, such as `..5m`.
    #[serde(skip_serializing_if = "is_default")]
    longest_wait: Option<AtMost>,
    /// The limit on the 95th percentile of the waits, among the pods that waited.
    #[serde(skip_serializing_if = "is_default")]
    p95_wait: Option<AtMost>,
    /// The largest share of its load that a workload has left unserved.
    #[serde(skip_serializing_if = "is_default")]
    unserved_percent: Option<Amount>,
    /// Pods that were evicted.
    #[serde(skip_serializing_if = "is_default")]
    evictions: Option<Range>,
    /// Pods that went down with their node, whoever ended it.
    #[serde(skip_serializing_if = "is_default")]
    pods_lost: Option<Range>,
}

/// An upper limit on a time.
#[derive(Clone, Copy, Debug, PartialEq, JsonSchema)]
struct AtMost(#[schemars(with = "String")] Time);

impl Serialize for AtMost {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("..{}", self.0))
    }
}

impl<'de> Deserialize<'de> for AtMost {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let limit = text
            .strip_prefix("..")
            .ok_or_else(|| Problem::new(format!("{text:?} is not an upper limit such as ..5m")));
        limit
            .and_then(str::parse)
            .map(Self)
            .map_err(de::Error::custom)
    }
}

impl OutcomeLimits {
    /// Describes each unmet condition, as in "cost is 47.39, expected 0..5".
    pub(super) fn unmet(&self, census: &impl Census) -> Vec<String> {
        if is_default(self) {
            return Vec::new();
        }
        let figures = census.figures();
        let mut unmet = Vec::new();
        let mut miss = |what: &str, actual: &dyn fmt::Display, wanted: &dyn fmt::Display| {
            unmet.push(format!("{what} is {actual}, expected {wanted}"));
        };
        let of_groups = self.cost_by_group.iter().map(|(name, wanted)| {
            let cost = [name.clone(), PoolStatus::id_of(name)]
                .into_iter()
                .find_map(|id| figures.cost_by_group.get(&id));
            // A group that has no cost had no instances, unless some machine has no price.
            (
                format!("the cost of {name}"),
                Some(*wanted),
                cost.copied().or(figures.cost.and(Some(0.0))),
            )
        });
        let amounts = [
            ("cost".into(), self.cost, figures.cost),
            (
                "unservedPercent".into(),
                self.unserved_percent,
                figures.worst_unserved_percent(),
            ),
        ];
        for (what, wanted, actual) in amounts.into_iter().chain(of_groups) {
            match (wanted, actual) {
                (Some(wanted), Some(actual)) if !wanted.contains(actual) => {
                    miss(&what, &format!("{actual:.4}"), &wanted)
                }
                (Some(wanted), None) => {
                    miss(&what, &"unknown, for want of a price or a load", &wanted)
                }
                _ => {}
            }
        }
        let waits = figures.wait_seconds;
        for (what, limit, seconds) in [
            ("longestWait", self.longest_wait, waits.max),
            ("p95Wait", self.p95_wait, waits.p95),
        ] {
            let actual = Duration::from_secs(seconds);
            if let Some(AtMost(limit)) = limit.filter(|it| actual > census.in_production(it.0)) {
                miss(what, &format_duration(actual), &format_args!("..{limit}"));
            }
        }
        for (what, wanted, actual) in [
            ("evictions", self.evictions, figures.evictions),
            ("podsLost", self.pods_lost, figures.pods_lost),
        ] {
            if let Some(wanted) = wanted.filter(|it| !it.contains(actual)) {
                miss(what, &actual, &wanted);
            }
        }
        unmet
    }

    pub(super) fn check(&self, is_known: impl Fn(&str) -> bool) -> Result<(), Problem> {
        match self.cost_by_group.keys().find(|name| !is_known(name)) {
            Some(name) => Err(
                Problem::at(name, format!("no group or pool is called {name:?}"))
                    .within("costByGroup"),
            ),
            None => Ok(()),
        }
    }
}
