//! The `azure:` section of a group.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::is_default;

/// A group's settings that apply only on Azure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(rename = "AzureOptions")]
#[non_exhaustive]
pub struct Options {
    /// How the scale set holds its VMs.
    #[serde(skip_serializing_if = "is_default")]
    pub orchestration: Orchestration,
    /// What becomes of an evicted Spot VM.
    #[serde(skip_serializing_if = "is_default")]
    pub eviction_policy: EvictionPolicy,
    /// Whether a scale-out that fails leaves no VM and no capacity behind, so that only its
    /// operation tells of it.
    #[serde(skip_serializing_if = "is_default")]
    pub roll_back_failures: bool,
    /// Pods per node, each with an address on the VM's network interface. Default: 250 on
    /// AKS's overlay, 30 on Windows, and otherwise 110.
    #[serde(skip_serializing_if = "is_default")]
    pub max_pods: Option<u32>,
    /// Whether the scale set's VMs run Windows.
    #[serde(skip_serializing_if = "is_default")]
    pub windows: bool,
    /// The size of the OS disk in GiB. Default: 128.
    #[serde(skip_serializing_if = "is_default")]
    pub os_disk_gb: Option<u32>,
}

/// How a scale set holds its VMs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Orchestration {
    /// The VMs are numbered children of the scale set.
    #[default]
    Uniform,
    /// The VMs are ordinary VMs that refer to the scale set.
    Flexible,
}

/// What becomes of an evicted Spot VM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EvictionPolicy {
    /// The VM is deleted, and the capacity falls.
    #[default]
    Delete,
    /// The VM stays in the scale set, powered off.
    Deallocate,
}
