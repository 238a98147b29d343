//! The `gce:` section of a group.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::is_default;

/// A group's settings that apply only on GCE.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(rename = "GceOptions")]
#[non_exhaustive]
pub struct Options {
    /// Whether a group in one zone is regional. A group in several zones always is.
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
    /// Whether the group has a proactive update policy, under which callers cannot name new instances.
    #[serde(skip_serializing_if = "is_default")]
    pub proactive: bool,
    /// Whether the group lists its instances in pages.
    #[serde(skip_serializing_if = "is_default")]
    pub paginated: bool,
    /// The size of the boot disk in GB. Default: 100.
    #[serde(skip_serializing_if = "is_default")]
    pub disk_size_gb: Option<u32>,
    /// How many pods a Node takes. Default: 110.
    #[serde(skip_serializing_if = "is_default")]
    pub max_pods: Option<u32>,
    /// The prefix of the instances' names. Default: the group's name.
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
    /// How many GPUs each instance has.
    pub count: u32,
}

impl Accelerator {
    /// Creates an accelerator of `count` GPUs of one model.
    pub fn new(kind: impl Into<String>, count: u32) -> Self {
        let kind = kind.into();
        Self { kind, count }
    }
}
