//! Karpenter's `NodePool`, as far as the harness has to understand it.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::Taint,
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta},
};
use kube::api::{ApiResource, GroupVersionKind};
use nodelab_input::{Problem, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const GROUP: &str = "karpenter.sh";
pub(crate) const KIND: &str = "NodePool";
const NEVER: &str = "Never";

pub(crate) fn resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1", KIND))
}

/// Fields that the harness does not read are here so that a misspelt one is found. Static pools,
/// which have `replicas`, are refused: the invariants would call their nodes futile.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodePool {
    api_version: String,
    kind: String,
    metadata: ObjectMeta,
    spec: Spec,
}

impl nodelab_objects::Decode for NodePool {}

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Spec {
    pub(crate) template: Template,
    pub(crate) limits: BTreeMap<String, Quantity>,
    pub(crate) disruption: Disruption,
    weight: Option<u32>,
}

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Template {
    pub(crate) metadata: TemplateMetadata,
    pub(crate) spec: NodeSpec,
}

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct TemplateMetadata {
    pub(crate) labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct NodeSpec {
    pub(crate) requirements: Vec<Requirement>,
    pub(crate) taints: Vec<Taint>,
    pub(crate) startup_taints: Vec<Taint>,
    pub(crate) expire_after: Option<String>,
    node_class_ref: Value,
    termination_grace_period: Option<String>,
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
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
    Lt,
}

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Disruption {
    consolidation_policy: Option<Policy>,
    consolidate_after: Option<String>,
    budgets: Option<Vec<Budget>>,
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
enum Policy {
    WhenEmpty,
    WhenEmptyOrUnderutilized,
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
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
            Operator::Gt | Operator::Lt if self.bound().is_none() => "one whole number",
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

impl Disruption {
    /// How many of a pool's nodes may be disrupted at once, by the budgets that have no schedule.
    pub(crate) fn allows(&self, reason: Reason, of: usize) -> usize {
        let Some(budgets) = &self.budgets else {
            return of.div_ceil(10);
        };
        let applies = |budget: &&Budget| {
            budget.schedule.is_none()
                && budget
                    .reasons
                    .as_ref()
                    .is_none_or(|all| all.contains(&reason))
        };
        let allowed = budgets
            .iter()
            .filter(applies)
            .filter_map(|budget| budget.allows(of));
        allowed.min().unwrap_or(of)
    }
}

/// A length as a NodePool has it; `None` for `Never`.
pub(crate) fn length(text: &str) -> Result<Option<Time>, Problem> {
    (text != NEVER).then(|| text.parse()).transpose()
}

/// Checks what decoding does not.
pub(super) fn check(object: &Value) -> Result<(), Problem> {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Scenario;

    #[test]
    fn the_strictest_budget_for_the_reason_applies() {
        let allows = |disruption: Value| {
            let disruption = Disruption::deserialize(disruption).unwrap();
            [Reason::Empty, Reason::Underutilized].map(|reason| disruption.allows(reason, 11))
        };
        assert_eq!(allows(json!({})), [2, 2]);
        let budgets = json!([
            {"nodes": "50%"},
            {"nodes": "1", "reasons": ["Underutilized"]},
            {"nodes": "0", "schedule": "@daily", "duration": "1h"},
        ]);
        assert_eq!(allows(json!({"budgets": budgets})), [6, 1]);
    }

    #[test]
    fn a_world_needs_groups_or_a_catalogue_of_bounded_size() {
        let long = format!("catalogue: {{zones: [{}]}}", "a, ".repeat(5001));
        for (rest, cause) in [
            ("", "needs `groups` or a `catalogue`"),
            (&long, "5000 entries"),
        ] {
            let error = Scenario::parse("s", &format!("version: 1\n{rest}")).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }

    #[test]
    fn mistakes_about_pools_are_refused_at_their_line() {
        let pool = |spec: &str| {
            format!(
                "- apply: {{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {{name: a}},\n    spec: {spec}}}\n"
            )
        };
        let then = |step: &str| format!("{}- {step}", pool("{}"));
        for (steps, line, cause) in [
            (pool("{limit: {cpu: 1}}"), 5, "no field `limit`"),
            (pool("{limits: {cpu: lots}}"), 5, "lots"),
            (
                pool("{disruption: {budgets: [{nodes: 120%}]}}"),
                5,
                "a count or a percentage",
            ),
            (pool("{disruption: {consolidateAfter: soon}}"), 5, "soon"),
            (
                pool("{template: {spec: {requirements: [{key: a, operator: Gt}]}}}"),
                5,
                "Gt needs one whole number",
            ),
            (
                then("fault: {kind: stockout, pool: b}"),
                6,
                "no NodePool is called \"b\"",
            ),
            (
                then("expect: {pools: {b: {ready: 1}}, within: 1s}"),
                6,
                "no NodePool is called \"b\"",
            ),
            (
                then("expect: {pools: {a: {}}, within: 1s}"),
                6,
                "could never fail",
            ),
            (
                then("expect: {pools: {a: {cost: 2..1}}, within: 1s}"),
                6,
                "is not a price",
            ),
        ] {
            let text = format!("version: 1\ncatalogue: {{}}\nsteps:\n{steps}");
            let message = Scenario::parse("s", &text).unwrap_err().to_string();
            assert!(
                message.starts_with(&format!("s:{line}:")) && message.contains(cause),
                "{message}"
            );
        }
    }
}
