//! What is kept of a `karpenter.sh/v1` NodePool.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::{
    ClusterResourceScope, Metadata, Resource, api::core::v1::Taint,
    apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp,
};
use nodelab_objects::Fetch;
use nodelab_quantity::Quantity;
use nodelab_scheduling::{Labels, NodeShape};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    Key, Requirement, key_of,
    pool_budget::{Budget, WrittenBudget},
};
use crate::settings;

/// The fields that are acted on, by their parent. Any other is named as unheeded.
const HEEDED: [(&str, &[&str]); 7] = [
    ("", &["template", "disruption", "limits", "weight"]),
    ("template", &["metadata", "spec"]),
    ("template.metadata", &["labels", "annotations"]),
    (
        "template.spec",
        &["requirements", "taints", "startupTaints", "expireAfter"],
    ),
    (
        "template.spec.requirements",
        &["key", "operator", "values", "minValues"],
    ),
    (
        "disruption",
        &["consolidationPolicy", "consolidateAfter", "budgets"],
    ),
    (
        "disruption.budgets",
        &["nodes", "reasons", "schedule", "duration"],
    ),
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
    /// The pool's `consolidateAfter`, or `None` for never.
    pub(crate) consolidate_after: Option<Duration>,
    /// The pool's `expireAfter`, or `None` for never.
    pub(crate) expire_after: Option<Duration>,
    /// For some labels, how many values a launch must have to choose among.
    pub(crate) min_values: Vec<(String, usize)>,
    budgets: Vec<Budget>,
    /// The paths of the fields that it sets and that nothing acts on.
    pub(crate) unheeded: Vec<String>,
    /// Why it can neither launch nor consolidate.
    pub(crate) problem: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WrittenRequirement {
    min_values: Option<usize>,
    key: String,
    operator: String,
    values: Option<Vec<String>>,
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
        self.expire_after = time_or_never(spec, "template.spec.expireAfter", "Never")?;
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
            self.min_values
                .extend(one.min_values.map(|least| (one.key.clone(), least)));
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
        self.consolidate_after = time_or_never(spec, "disruption.consolidateAfter", "0s")?;
        let written: Option<Vec<WrittenBudget>> = field(spec, "disruption.budgets")?;
        for (index, budget) in written
            .unwrap_or(vec![WrittenBudget::default()])
            .into_iter()
            .enumerate()
        {
            self.budgets.push(
                Budget::read(budget)
                    .map_err(|why| format!("spec.disruption.budgets[{index}].{why}"))?,
            );
        }
        Ok(())
    }

    /// How many of `total` nodes may be out of service when one more is consolidated.
    pub(crate) fn budget(&self, total: usize, is_empty: bool, date: Timestamp) -> usize {
        let reason = if is_empty { "Empty" } else { "Underutilized" };
        let applying = self
            .budgets
            .iter()
            .filter(|budget| budget.applies(reason, date));
        applying
            .map(|budget| budget.allowance(total))
            .min()
            .unwrap_or(usize::MAX)
    }

    pub(crate) fn next_budget_change(&self, date: Timestamp) -> Option<Timestamp> {
        self.budgets
            .iter()
            .filter_map(|budget| budget.next_change(date))
            .min()
    }

    /// The first label of which these nodes have fewer values than `minValues` asks for.
    pub(crate) fn lacks_variety<'a>(
        &self,
        nodes: impl Iterator<Item = &'a NodeShape> + Clone,
    ) -> Option<&(String, usize)> {
        self.min_values.iter().find(|(key, least)| {
            BTreeSet::from_iter(nodes.clone().filter_map(|node| node.label(key))).len() < *least
        })
    }
}

fn time_or_never(spec: &Value, path: &str, usual: &str) -> Result<Option<Duration>, String> {
    match field::<Option<String>>(spec, path)?
        .as_deref()
        .unwrap_or(usual)
    {
        "Never" => Ok(None),
        time => settings::duration(time)
            .map(Some)
            .map_err(|why| format!("spec.{path}: {why}, or Never")),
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
pub(super) fn text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

/// Returns what the autoscaler cannot honour in a NodePool's `spec`: the paths of fields that it does not act
/// on, and any value that makes the pool unusable.
pub fn unheeded_pool_fields(spec: &Value) -> Vec<String> {
    let mut paths = unheeded(spec);
    paths.extend(Pool::default().read(spec).err());
    paths
}

fn unheeded(spec: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    for (parent, heeded) in HEEDED {
        let objects = match at(spec, parent) {
            Some(Value::Array(items)) => items.iter().collect(),
            other => Vec::from_iter(other),
        };
        for (name, value) in objects.into_iter().filter_map(Value::as_object).flatten() {
            if !heeded.contains(&name.as_str()) && !value.is_null() {
                paths.push(format!("spec.{parent}.{name}").replace("..", "."));
            }
        }
    }
    paths.sort();
    paths.dedup();
    paths
}
