//! Karpenter's `NodePool`, as far as the judge has to understand it.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use k8s_openapi::{api::core::v1::Taint, apimachinery::pkg::api::resource::Quantity};
use nodelab_input::{Problem, Time, Timers};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const NEVER: &str = "Never";

/// The `spec` of a NodePool. Fields that nothing reads are here so that a misspelt one is found.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    pub(crate) template: Template,
    pub(crate) limits: BTreeMap<String, Quantity>,
    pub(crate) disruption: Disruption,
    weight: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Template {
    pub(crate) metadata: TemplateMetadata,
    pub(crate) spec: NodeSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct TemplateMetadata {
    pub(crate) labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct NodeSpec {
    pub(crate) requirements: Vec<Requirement>,
    pub(crate) taints: Vec<Taint>,
    pub(crate) startup_taints: Vec<Taint>,
    pub(crate) expire_after: Option<String>,
    pub(crate) node_class_ref: Value,
    termination_grace_period: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Requirement {
    pub(crate) key: String,
    pub(crate) operator: Operator,
    #[serde(default)]
    pub(crate) values: Vec<String>,
    pub(crate) min_values: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Gte,
    Lt,
    Lte,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Disruption {
    consolidation_policy: Option<Policy>,
    consolidate_after: Option<String>,
    budgets: Option<Vec<Budget>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
enum Policy {
    WhenEmpty,
    WhenEmptyOrUnderutilized,
    Balanced,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
struct Budget {
    nodes: String,
    reasons: Option<Vec<Reason>>,
    schedule: Option<String>,
    duration: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) enum Reason {
    Empty,
    Underutilized,
    Drifted,
}

impl Requirement {
    /// Whether a Node with this value for the key, or without the label, meets it.
    pub(crate) fn accepts(&self, value: Option<&str>) -> bool {
        let is_listed = self.values.iter().any(|own| Some(own.as_str()) == value);
        let numbers = value
            .and_then(|value| value.parse::<i64>().ok())
            .zip(self.bound());
        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers.is_some_and(|(value, bound)| value > bound),
            Operator::Gte => numbers.is_some_and(|(value, bound)| value >= bound),
            Operator::Lte => numbers.is_some_and(|(value, bound)| value <= bound),
            Operator::Lt => numbers.is_some_and(|(value, bound)| value < bound),
        }
    }

    fn bound(&self) -> Option<i64> {
        match &self.values[..] {
            [only] => only.parse().ok(),
            _ => None,
        }
    }

    fn check(&self) -> Result<(), Problem> {
        let wanted = match self.operator {
            Operator::In if self.values.is_empty() => "at least one value",
            Operator::Gt | Operator::Gte | Operator::Lt | Operator::Lte
                if self.bound().is_none() =>
            {
                "one whole number"
            }
            _ => return Ok(()),
        };
        Err(Problem::at(
            "operator",
            format!("{:?} needs {wanted}", self.operator),
        ))
    }
}

impl Budget {
    /// `None` if `nodes` is neither a count nor a percentage.
    fn allows(&self, of: usize) -> Option<usize> {
        match self.nodes.strip_suffix('%') {
            Some(percent) => {
                let percent = percent
                    .parse()
                    .ok()
                    .filter(|percent: &usize| *percent <= 100)?;
                Some((of * percent).div_ceil(100))
            }
            None => self.nodes.parse().ok(),
        }
    }
}

impl Spec {
    /// Whether a node of this age is to go whatever the budgets say.
    pub(crate) fn expires(&self, age: Duration) -> bool {
        resolved(&self.template.spec.expire_after).is_some_and(|life| age >= life)
    }

    /// Returns the spec with a hash in place of each annotation value, which could be a secret. A changed
    /// value still shows, as it makes the pool's nodes drift.
    #[must_use]
    pub fn concealed(mut self) -> Self {
        for value in self.template.metadata.annotations.values_mut() {
            let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&*value);
            *value = format!("#{:08x}", hash as u32);
        }
        self
    }
}

impl Disruption {
    /// How long a node is left alone after its pods have changed.
    pub(crate) fn wait(&self) -> Duration {
        match &self.consolidate_after {
            None => Duration::ZERO,
            written => resolved(written).unwrap_or(Duration::MAX),
        }
    }

    /// How many of a pool's nodes may be disrupted at once, by the budgets that have no schedule.
    pub(crate) fn allows(&self, reason: Reason, of: usize) -> usize {
        self.least(reason, of, |budget| budget.schedule.is_none())
    }

    /// Whether at least one node may be disrupted, whatever the time of day.
    pub(crate) fn surely_allows(&self, reason: Reason, of: usize) -> bool {
        self.least(reason, of, |_| true) > 0
    }

    fn least(&self, reason: Reason, of: usize, counts: fn(&Budget) -> bool) -> usize {
        let Some(budgets) = &self.budgets else {
            return of.div_ceil(10);
        };
        let applies = |budget: &&Budget| {
            counts(budget) && (budget.reasons.as_ref()).is_none_or(|all| all.contains(&reason))
        };
        let allowed = budgets
            .iter()
            .filter(applies)
            .filter_map(|it| it.allows(of));
        allowed.min().unwrap_or(of)
    }
}

fn resolved(text: &Option<String>) -> Option<Duration> {
    Some(length(text.as_deref()?).ok()??.resolve(&Timers::default()))
}

/// Parses a duration as a NodePool writes it. Returns `None` for `Never`.
pub fn length(text: &str) -> Result<Option<Time>, Problem> {
    (text != NEVER).then(|| text.parse()).transpose()
}

/// Checks a NodePool's requirements, budgets and `consolidateAfter`, which decoding alone does not.
pub fn check(object: &Value) -> Result<(), Problem> {
    let spec = Spec::deserialize(&object["spec"]).map_err(|error| Problem::at("spec", error))?;
    let placed = |path: &[&str], problem| {
        path.iter()
            .rev()
            .fold(problem, Problem::within)
            .within("spec")
    };
    for (index, requirement) in spec.template.spec.requirements.iter().enumerate() {
        requirement.check().map_err(|problem| {
            placed(&["template", "spec", "requirements"], problem.within(index))
        })?;
    }
    let mut budgets = spec.disruption.budgets.iter().flatten();
    if let Some(index) = budgets.position(|budget| budget.allows(0).is_none()) {
        let problem = Problem::at(
            "nodes",
            "nodes must be a count or a percentage, such as \"10%\"",
        );
        return Err(placed(&["disruption", "budgets"], problem.within(index)));
    }
    let wait = spec
        .disruption
        .consolidate_after
        .as_deref()
        .unwrap_or(NEVER);
    length(wait)
        .map(drop)
        .map_err(|problem| placed(&["disruption", "consolidateAfter"], problem))
}
