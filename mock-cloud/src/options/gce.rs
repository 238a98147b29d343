//! The `gce:` section of a group.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::is_default;

/// What matters about a group only on GCE.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(rename = "GceOptions")]
#[non_exhaustive]
pub struct Options {
    /// Makes a group in one zone regional. A group in several always is.
    #[serde(skip_serializing_if = "is_default")]
    pub regional: bool,
    /// Leaves `kube-env` out of the template: nothing is advertised, and nothing reserved.
    #[serde(skip_serializing_if = "is_default")]
    pub omit_kube_env: bool,
    /// GPUs attached to the machine type.
    #[serde(skip_serializing_if = "is_default")]
    pub accelerator: Option<Accelerator>,
    /// Uses the flex-start provisioning model, which a zonal group needs for resize requests.
    #[serde(skip_serializing_if = "is_default")]
    pub flex_start: bool,
    /// Has a proactive update policy, under which callers cannot name new instances.
    #[serde(skip_serializing_if = "is_default")]
    pub proactive: bool,
    /// Lists its instances in pages.
    #[serde(skip_serializing_if = "is_default")]
    pub paginated: bool,
    /// The size of the boot disk. Default: 100.
    #[serde(skip_serializing_if = "is_default")]
    pub disk_size_gb: Option<u32>,
    /// How many pods a Node takes. Default: 110.
    #[serde(skip_serializing_if = "is_default")]
    pub max_pods: Option<u32>,
    /// What the names of its instances begin with. Default: the group's name.
    #[serde(skip_serializing_if = "is_default")]
    pub base_instance_name: Option<String>,
}

/// GPUs of one model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "GceAccelerator")]
#[non_exhaustive]
pub struct Accelerator {
    /// The model, such as `nvidia-tesla-t4`.
    #[serde(rename = "type")]
    pub kind: String,
    /// How many each instance has.
    pub count: u32,
}

impl Accelerator {
    /// `count` GPUs of a model.
    pub fn new(kind: impl Into<String>, count: u32) -> Self {
        let kind = kind.into();
        Self { kind, count }
    }
}
