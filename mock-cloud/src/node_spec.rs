//! A Node that is there from the start, as the user describes it.

use std::collections::BTreeMap;

use nodelab_input::Problem;
use nodelab_quantity::Quantity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Taint,
    spec::{check_label, is_default},
};

/// Amounts of resources, by name.
pub type Resources = BTreeMap<String, Quantity>;

/// One of a group's first Nodes, and how it differs from the others of its group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct NodeSpec {
    /// The Node's name.
    pub name: String,
    /// The Node's zone. Default: the group's first zone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub zone: Option<String>,
    /// The name of the Node's machine type. Default: the group's type.
    #[serde(default, skip_serializing_if = "is_default")]
    pub machine: Option<String>,
    /// Labels that the Node has besides the group's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// The Node's annotations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
    /// Taints that the Node has besides the group's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
    /// Whether the Node is cordoned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cordoned: bool,
    /// The Node's capacity, where that differs from the group's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub capacity: Resources,
    /// The Node's allocatable resources, where they differ from the group's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub allocatable: Resources,
}

impl NodeSpec {
    pub(crate) fn check(&self) -> Result<(), Problem> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        let is_edge = |c: char| c.is_ascii_alphanumeric();
        let name = &self.name;
        if name.len() > 253
            || !name.chars().all(is_plain)
            || !name.starts_with(is_edge)
            || !name.ends_with(is_edge)
        {
            return Err(Problem::at(
                "name",
                format!("Kubernetes does not accept {name:?} as the name of a Node"),
            ));
        }
        for (key, value) in &self.labels {
            check_label(key, value).map_err(|problem| problem.within(key).within("labels"))?;
        }
        for key in self.annotations.keys() {
            check_label(key, "").map_err(|problem| problem.within(key).within("annotations"))?;
        }
        for (index, taint) in self.taints.iter().enumerate() {
            taint
                .check()
                .map_err(|problem| problem.within(index).within("taints"))?;
        }
        check_resources(&self.capacity, &self.allocatable)
    }
}

pub(crate) fn check_resources(
    capacity: &Resources,
    allocatable: &Resources,
) -> Result<(), Problem> {
    for (field, amounts) in [("capacity", capacity), ("allocatable", allocatable)] {
        for (name, amount) in amounts {
            let checked = match *amount < Quantity::default() {
                true => Err(Problem::new("an amount cannot be negative")),
                false => check_label(name, ""),
            };
            checked.map_err(|problem| problem.within(name).within(field))?;
        }
    }
    Ok(())
}
