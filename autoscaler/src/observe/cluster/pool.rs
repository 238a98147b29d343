//! What is kept of a `karpenter.sh/v1` NodePool.

use std::time::Duration;

use k8s_openapi::{
    ClusterResourceScope, Metadata, Resource, api::core::v1::Taint,
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use nodelab_objects::Fetch;
use nodelab_quantity::Quantity;
use nodelab_scheduling::Labels;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Key, Requirement, key_of};
use crate::settings;

/// The fields that are acted on, by their parent. Any other is named as unheeded.
const HEEDED: [(&str, &[&str]); 7] = [
    ("", &["template", "disruption", "limits", "weight"]),
    ("template", &["metadata", "spec"]),
    ("template.metadata", &["labels", "annotations"]),
    (
        "template.spec",
        &["requirements", "taints", "startupTaints"],
    ),
    ("template.spec.requirements", &["key", "operator", "values"]),
    (
        "disruption",
        &["consolidationPolicy", "consolidateAfter", "budgets"],
    ),
    ("disruption.budgets", &["nodes", "reasons"]),
];

/// The object itself. Its spec stays untyped, so that one bad pool cannot fail the list of all.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct NodePool {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
}

impl Resource for NodePool {
    const API_VERSION: &str = "karpenter.sh/v1";
    const GROUP: &str = "karpenter.sh";
    const KIND: &str = "NodePool";
    const VERSION: &str = "v1";
    const URL_PATH_SEGMENT: &str = "nodepools";
    type Scope = ClusterResourceScope;
}

impl Fetch for NodePool {}

impl Metadata for NodePool {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Pool {
    pub(crate) name: Key,
    pub(crate) uid: String,
    pub(crate) weight: i32,
    pub(crate) labels: Labels,
    pub(crate) annotations: Labels,
    pub(crate) taints: Vec<Taint>,
    pub(crate) startup_taints: Vec<Taint>,
    pub(crate) requirements: Vec<Requirement>,
    /// By resource, or `nodes`, in the units of `Resources`.
    pub(crate) limits: Vec<(String, i64)>,
    pub(crate) consolidates_occupied: bool,
    /// `None` for never.
    pub(crate) consolidate_after: Option<Duration>,
    budgets: Vec<Budget>,
    /// The paths of the fields that it sets and that nothing acts on.
    pub(crate) unheeded: Vec<String>,
    /// Why it can neither launch nor consolidate.
    pub(crate) problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
struct Budget {
    amount: usize,
    is_percentage: bool,
    /// Empty for all.
    reasons: Vec<String>,
}

#[derive(Deserialize)]
struct WrittenRequirement {
    key: String,
    operator: String,
    values: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct WrittenBudget {
    nodes: Option<Value>,
    reasons: Option<Vec<String>>,
}

impl Pool {
    pub(crate) fn parse(object: &NodePool) -> Self {
        let mut pool = Self {
            name: key_of(&object.metadata),
            uid: object.metadata.uid.clone().unwrap_or_default(),
            unheeded: unheeded(&object.spec),
            ..Self::default()
        };
        pool.problem = pool.read(&object.spec).err();
        if object.metadata.deletion_timestamp.is_some() {
            pool.problem = Some("it is being deleted".into());
        }
        pool
    }

    fn read(&mut self, spec: &Value) -> Result<(), String> {
        self.labels = field(spec, "template.metadata.labels")?;
        self.annotations = field(spec, "template.metadata.annotations")?;
        self.taints = field(spec, "template.spec.taints")?;
        self.startup_taints = field(spec, "template.spec.startupTaints")?;
        self.weight = field(spec, "weight")?;
        if at(spec, "replicas").is_some() {
            return Err("spec.replicas: a pool of fixed size is not supported".into());
        }
        self.read_requirements(spec)?;
        for (name, written) in field::<serde_json::Map<_, _>>(spec, "limits")? {
            let quantity: Quantity = (text(&written).parse())
                .map_err(|_| format!("spec.limits.{name}: {written} is not a quantity"))?;
            let amount = match name.as_str() {
                "cpu" => quantity.millis(),
                _ => quantity.units(),
            };
            self.limits.push((name, amount));
        }
        self.read_disruption(spec)
    }

    fn read_requirements(&mut self, spec: &Value) -> Result<(), String> {
        const PATH: &str = "template.spec.requirements";
        let written: Vec<WrittenRequirement> = field(spec, PATH)?;
        for (index, one) in written.into_iter().enumerate() {
            let parsed = Requirement::new(&one.key, &one.operator, &one.values.unwrap_or_default());
            self.requirements
                .push(parsed.map_err(|why| format!("spec.{PATH}[{index}]: {why}"))?);
        }
        // A label that the machine decides, such as its zone, can only be chosen.
        for (key, value) in &self.labels {
            let equals = Requirement::new(key, "In", std::slice::from_ref(value))?;
            self.requirements.push(equals);
        }
        Ok(())
    }

    fn read_disruption(&mut self, spec: &Value) -> Result<(), String> {
        let policy: Option<String> = field(spec, "disruption.consolidationPolicy")?;
        self.consolidates_occupied = match policy.as_deref() {
            None | Some("WhenEmptyOrUnderutilized") => true,
            Some("WhenEmpty") => false,
            Some(other) => {
                return Err(format!(
                    "spec.disruption.consolidationPolicy: {other:?} is neither WhenEmpty nor WhenEmptyOrUnderutilized"
                ));
            }
        };
        let after: Option<String> = field(spec, "disruption.consolidateAfter")?;
        self.consolidate_after = match after.as_deref().unwrap_or("0s") {
            "Never" => None,
            time => Some(
                settings::duration(time)
                    .map_err(|why| format!("spec.disruption.consolidateAfter: {why}, or Never"))?,
            ),
        };
        let written: Option<Vec<WrittenBudget>> = field(spec, "disruption.budgets")?;
        let usual = WrittenBudget {
            nodes: None,
            reasons: None,
        };
        for (index, budget) in written.unwrap_or(vec![usual]).into_iter().enumerate() {
            let nodes = budget.nodes.as_ref().map_or("10%".into(), text);
            let percentage = nodes.strip_suffix('%');
            self.budgets.push(Budget {
                amount: percentage.unwrap_or(&nodes).parse().map_err(|_| {
                    format!("spec.disruption.budgets[{index}].nodes: {nodes:?} is neither a number nor a percentage")
                })?,
                is_percentage: percentage.is_some(),
                reasons: budget.reasons.unwrap_or_default(),
            });
        }
        Ok(())
    }

    /// How many of `total` nodes may be out of service when one more is consolidated.
    pub(crate) fn budget(&self, total: usize, is_empty: bool) -> usize {
        let reason = if is_empty { "Empty" } else { "Underutilized" };
        let applies = |budget: &&Budget| {
            budget.reasons.is_empty() || budget.reasons.iter().any(|given| given == reason)
        };
        let allowance = |budget: &Budget| match budget.is_percentage {
            true => total.saturating_mul(budget.amount).div_ceil(100),
            false => budget.amount,
        };
        let allowances = self.budgets.iter().filter(applies).map(allowance);
        allowances.min().unwrap_or(usize::MAX)
    }
}

fn at<'a>(spec: &'a Value, path: &str) -> Option<&'a Value> {
    let found = (path.split_terminator('.')).try_fold(spec, |parent, step| parent.get(step));
    found.filter(|value| !value.is_null())
}

fn field<T: DeserializeOwned + Default>(spec: &Value, path: &str) -> Result<T, String> {
    at(spec, path).map_or_else(
        || Ok(T::default()),
        |value| T::deserialize(value).map_err(|error| format!("spec.{path}: {error}")),
    )
}

/// A value that may be written as a string or a number.
fn text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

fn unheeded(spec: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    for (parent, heeded) in HEEDED {
        let objects = match at(spec, parent) {
            Some(Value::Array(items)) => items.iter().collect(),
            other => Vec::from_iter(other),
        };
        for (name, value) in objects.into_iter().filter_map(Value::as_object).flatten() {
            let asks_nothing = value.is_null() || (name == "expireAfter" && value == "Never");
            if !heeded.contains(&name.as_str()) && !asks_nothing {
                paths.push(format!("spec.{parent}.{name}").replace("..", "."));
            }
        }
    }
    paths.sort();
    paths.dedup();
    paths
}
