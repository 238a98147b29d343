//! The `clusterapi:` section of a group.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::is_default;

/// What matters about a group only on this cloud.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(rename = "ClusterApiOptions")]
#[non_exhaustive]
pub struct Options {
    /// The resource that the group is.
    #[serde(skip_serializing_if = "is_default")]
    pub kind: GroupKind,
    /// The API version. A management cluster serves one: v1beta1 if any group asks for it.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Version,
    /// The namespace of its objects. Default: `default`.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    /// Where it says how large its machines are.
    #[serde(skip_serializing_if = "is_default")]
    pub capacity: Capacity,
    /// Which of its healthy, unmarked Machines goes first.
    #[serde(skip_serializing_if = "is_default")]
    pub delete_order: DeleteOrder,
    /// Whether it has the `cluster.x-k8s.io/paused` annotation, which stops its controller.
    #[serde(skip_serializing_if = "is_default")]
    pub paused: bool,
}

impl Options {
    /// The namespace of its objects.
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }
}

/// A resource that can be a node group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ClusterApiGroupKind")]
#[non_exhaustive]
pub enum GroupKind {
    /// Owns MachineSets and rolls from one to the next.
    #[default]
    MachineDeployment,
    /// Owns Machines and never rolls.
    MachineSet,
    /// Leaves scaling to its infrastructure, which has a Machine for each instance.
    MachinePool,
}

/// A version of the `cluster.x-k8s.io` API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "ClusterApiVersion")]
#[non_exhaustive]
pub enum Version {
    /// Up to Cluster API 1.10.
    V1Beta1,
    /// From Cluster API 1.11.
    #[default]
    V1Beta2,
}

impl Version {
    /// Its name in an `apiVersion`.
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
    /// In annotations, which give what a Node can allocate.
    #[default]
    Annotations,
    /// In the status of its infrastructure template, which gives the type's nominal size.
    Template,
    /// Nowhere, so it cannot grow from zero.
    Unstated,
}

/// The order in which a MachineSet gives up Machines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ClusterApiDeleteOrder")]
#[non_exhaustive]
pub enum DeleteOrder {
    /// By name, which has a random suffix.
    #[default]
    Random,
    /// The newest first.
    Newest,
    /// The oldest first.
    Oldest,
}
