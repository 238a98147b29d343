//! An autoscaler's spec, and how its policies bound a recommendation.

use std::collections::BTreeMap;

use nodelab_input::Problem;
use nodelab_quantity::Quantity;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::recommender::Range;
use crate::manifest::decode;
use crate::target::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Resource {
    Cpu,
    Memory,
}

impl Resource {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
        }
    }
}

/// The recommended ranges for each container, by name.
pub(super) type Recommendation = BTreeMap<String, BTreeMap<Resource, Range>>;

/// Fields with a leading underscore are upstream's and have no effect here.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Spec {
    pub(super) target_ref: Target,
    #[serde(default)]
    pub(super) update_policy: UpdatePolicy,
    #[serde(default)]
    resource_policy: ResourcePolicy,
    #[serde(rename = "recommenders")]
    _recommenders: Option<IgnoredAny>,
    #[serde(rename = "startupBoost")]
    _startup_boost: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct UpdatePolicy {
    pub(super) update_mode: Mode,
    pub(super) min_replicas: Option<std::num::NonZeroU32>,
    pub(super) eviction_requirements: Vec<Requirement>,
    #[serde(rename = "evictAfterOOMSeconds")]
    _evict_after_oom: Option<IgnoredAny>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(super) enum Mode {
    Off,
    Initial,
    /// Nothing here resizes a pod in place, so `InPlaceOrRecreate` always falls back.
    #[default]
    #[serde(alias = "Auto", alias = "InPlaceOrRecreate")]
    Recreate,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Requirement {
    pub(super) resources: Vec<Resource>,
    pub(super) change_requirement: Change,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub(super) enum Change {
    TargetHigherThanRequests,
    TargetLowerThanRequests,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct ResourcePolicy {
    container_policies: Vec<ContainerPolicy>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct ContainerPolicy {
    container_name: String,
    mode: Option<ContainerMode>,
    min_allowed: BTreeMap<Resource, Quantity>,
    max_allowed: BTreeMap<Resource, Quantity>,
    controlled_resources: Option<Vec<Resource>>,
    controlled_values: Option<Values>,
    #[serde(rename = "oomBumpUpRatio")]
    _oom_ratio: Option<IgnoredAny>,
    #[serde(rename = "oomMinBumpUp")]
    _oom_least: Option<IgnoredAny>,
    #[serde(rename = "memoryAggregationIntervalSeconds")]
    _interval: Option<IgnoredAny>,
    #[serde(rename = "memoryAggregationIntervalCount")]
    _intervals: Option<IgnoredAny>,
    #[serde(rename = "startupBoost")]
    _startup_boost: Option<IgnoredAny>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
enum ContainerMode {
    Auto,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
enum Values {
    RequestsAndLimits,
    RequestsOnly,
}

impl ContainerPolicy {
    fn check(&self) -> Result<(), Problem> {
        if self.container_name.is_empty() {
            return Err(Problem::new(
                "a policy needs a containerName, or \"*\" for all",
            ));
        }
        for (key, amounts) in [
            ("minAllowed", &self.min_allowed),
            ("maxAllowed", &self.max_allowed),
        ] {
            if amounts.values().any(|amount| amount.millis() < 0) {
                return Err(Problem::at(key, "an amount cannot be negative"));
            }
        }
        match self
            .max_allowed
            .iter()
            .find(|&(resource, most)| self.min_allowed.get(resource) > Some(most))
        {
            Some((resource, _)) => Err(Problem::at(
                resource.name(),
                "maxAllowed is below minAllowed",
            )
            .within("maxAllowed")),
            None => Ok(()),
        }
    }

    fn bound(&self, resource: Resource, range: Range) -> Option<Range> {
        let is_controlled = self
            .controlled_resources
            .as_ref()
            .is_none_or(|controlled| controlled.contains(&resource));
        let least = self
            .min_allowed
            .get(&resource)
            .map_or(0, |least| least.millis());
        let most = self
            .max_allowed
            .get(&resource)
            .map(|most| most.millis())
            .filter(|most| *most > 0);
        (is_controlled && self.mode != Some(ContainerMode::Off))
            .then(|| range.map(|amount| amount.max(least).min(most.unwrap_or(i64::MAX))))
    }
}

impl Spec {
    pub(crate) fn read(spec: &Value) -> Result<Self, Problem> {
        let spec: Self = decode(spec)?;
        for (index, policy) in spec.resource_policy.container_policies.iter().enumerate() {
            policy.check().map_err(|problem| {
                problem
                    .within(index)
                    .within("containerPolicies")
                    .within("resourcePolicy")
            })?;
        }
        Ok(spec)
    }

    fn policy(&self, container: &str) -> Option<&ContainerPolicy> {
        let named = |name: &str| {
            self.resource_policy
                .container_policies
                .iter()
                .find(|policy| policy.container_name == name)
        };
        named(container).or_else(|| named("*"))
    }

    /// Applies the container policies to a recommendation.
    pub(super) fn bound(&self, uncapped: &Recommendation) -> Recommendation {
        let mut bounded = Recommendation::new();
        for (container, ranges) in uncapped {
            for (resource, range) in ranges {
                if let Some(range) = self
                    .policy(container)
                    .map_or(Some(*range), |policy| policy.bound(*resource, *range))
                {
                    bounded
                        .entry(container.clone())
                        .or_default()
                        .insert(*resource, range);
                }
            }
        }
        bounded
    }

    /// Whether a container's limits stay as they are, and so cap its requests.
    pub(super) fn keeps_limits(&self, container: &str) -> bool {
        self.policy(container)
            .is_some_and(|policy| policy.controlled_values == Some(Values::RequestsOnly))
    }
}
