//! Machines that are launched one by one, outside any group.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::is_default;

/// What is on offer to a cluster that launches its machines without groups.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[non_exhaustive]
pub struct CatalogueSpec {
    /// The names of the types on offer. Default: all.
    #[serde(skip_serializing_if = "is_default")]
    pub machines: Vec<String>,
    /// The zones that the types are offered in. Default: `a`, `b` and `c`.
    #[serde(skip_serializing_if = "is_default")]
    pub zones: Vec<String>,
    /// Instances that run from the start. No core has set up their Nodes yet.
    #[serde(skip_serializing_if = "is_default")]
    pub instances: Vec<InstanceSpec>,
}

/// An instance without a group that runs from the start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct InstanceSpec {
    /// The pool that the instance is tagged with.
    pub pool: String,
    /// The name of the instance's machine type.
    pub machine: String,
    /// The instance's zone. Default: the catalogue's first zone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub zone: Option<String>,
    /// Whether the instance is Spot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spot: bool,
    /// Whether the instance belongs to another cluster, and so does not join.
    #[serde(default, skip_serializing_if = "is_default")]
    pub foreign: bool,
}

impl CatalogueSpec {
    /// Offers only these types.
    #[must_use]
    pub fn machines(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.machines = names.into_iter().map(Into::into).collect();
        self
    }

    /// Offers the types only in these zones.
    #[must_use]
    pub fn zones(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.zones = names.into_iter().map(Into::into).collect();
        self
    }

    /// Adds an instance that runs from the start.
    #[must_use]
    pub fn instance(mut self, instance: InstanceSpec) -> Self {
        self.instances.push(instance);
        self
    }
}

impl InstanceSpec {
    /// Creates an on-demand instance of this cluster.
    pub fn new(pool: impl Into<String>, machine: impl Into<String>) -> Self {
        Self {
            pool: pool.into(),
            machine: machine.into(),
            zone: None,
            spot: false,
            foreign: false,
        }
    }

    /// Makes the instance belong to another cluster.
    #[must_use]
    pub fn foreign(mut self) -> Self {
        self.foreign = true;
        self
    }
}

/// One way to buy a machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Offering {
    /// The name of the machine type.
    pub machine: String,
    /// The zone, by the cloud's own name.
    pub zone: String,
    /// Whether the machine is Spot.
    pub spot: bool,
    /// The hourly price, where known.
    pub price: Option<f64>,
    /// The number of CPUs of the machine type.
    pub cpu: u32,
    /// The nominal memory of the machine type, in MiB.
    pub memory_mib: i64,
}

/// What an offering becomes if no fault strikes it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Model {
    /// The offering that is bought.
    pub offering: Offering,
    /// The machine's Node, as it registers.
    pub node: Node,
    /// The labels by which Karpenter describes such a machine, which are the core's to add.
    pub labels: BTreeMap<String, String>,
    /// Whether the cluster's launch template cannot boot the machine, so that a core must bring an image.
    pub needs_another_image: bool,
}
