//! The `clusterapi:` section of a group.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::is_default;

/// A group's settings that apply only on Cluster API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(rename = "ClusterApiOptions")]
#[non_exhaustive]
pub struct Options {
    /// The kind of resource that represents the group.
    #[serde(skip_serializing_if = "is_default")]
    pub kind: GroupKind,
    /// The API version. A management cluster serves one: v1beta1 if any group asks for it.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Version,
    /// The namespace of the group's objects. Default: `default`.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    /// Where the group states the size of its machines.
    #[serde(skip_serializing_if = "is_default")]
    pub capacity: Capacity,
    /// Which of the group's healthy, unmarked Machines is deleted first.
    #[serde(skip_serializing_if = "is_default")]
    pub delete_order: DeleteOrder,
    /// Whether the group has the `cluster.x-k8s.io/paused` annotation, which stops its controller.
    #[serde(skip_serializing_if = "is_default")]
    pub paused: bool,
}

impl Options {
    /// Returns the namespace of the group's objects.
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }
}

/// A resource that can be a node group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ClusterApiGroupKind")]
#[non_exhaustive]
pub enum GroupKind {
    /// A MachineDeployment, which owns MachineSets and rolls from one to the next.
    #[default]
    MachineDeployment,
    /// A MachineSet, which owns Machines and never rolls.
    MachineSet,
    /// A MachinePool, which leaves scaling to its infrastructure. That has a Machine for each instance.
    MachinePool,
}

/// A version of the `cluster.x-k8s.io` API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "ClusterApiVersion")]
#[non_exhaustive]
pub enum Version {
    /// The version up to Cluster API 1.10.
    V1Beta1,
    /// The version from Cluster API 1.11 on.
    #[default]
    V1Beta2,
}

impl Version {
    /// Returns the version's name in an `apiVersion`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::V1Beta1 => "v1beta1",
            Self::V1Beta2 => "v1beta2",
        }
    }
}

/// Where a group says how large its machines are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "ClusterApiCapacity")]
#[non_exhaustive]
pub enum Capacity {
    /// The size is in annotations, which give what a Node can allocate.
    #[default]
    Annotations,
    /// The size is in the status of the infrastructure template, which gives the type's nominal size.
    Template,
    /// The size is not stated, so the group cannot grow from zero.
    Unstated,
}

/// The order in which a MachineSet gives up Machines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ClusterApiDeleteOrder")]
#[non_exhaustive]
pub enum DeleteOrder {
    /// Machines are deleted in order of name, and names have a random suffix.
    #[default]
    Random,
    /// The newest Machine is deleted first.
    Newest,
    /// The oldest Machine is deleted first.
    Oldest,
}
