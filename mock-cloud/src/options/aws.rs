//! The `aws:` section of a group.

use std::collections::BTreeSet;

use nodelab_input::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::is_default;

/// A group's settings that apply only on AWS.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(rename = "AwsOptions")]
#[non_exhaustive]
pub struct Options {
    /// Where the group's instance type is written down.
    #[serde(skip_serializing_if = "is_default")]
    pub launch_from: LaunchFrom,
    /// Types that take turns with the group's `machine`, under a mixed instances policy.
    #[serde(skip_serializing_if = "is_default")]
    pub instance_types: Vec<String>,
    /// Whether a mixed instances policy gives the machine's attributes in place of its type.
    #[serde(skip_serializing_if = "is_default")]
    pub attribute_based: bool,
    /// Whether the group is an EKS managed node group, whose labels and taints only EKS knows.
    #[serde(skip_serializing_if = "is_default")]
    pub managed: bool,
    /// How long a lifecycle hook holds an instance in `Pending:Wait`.
    #[serde(skip_serializing_if = "is_default")]
    pub launch_hook: Option<Time>,
    /// How long a lifecycle hook holds an instance in `Terminating:Wait`.
    #[serde(skip_serializing_if = "is_default")]
    pub terminate_hook: Option<Time>,
    /// How many instances are on standby at the start, besides `size`.
    #[serde(skip_serializing_if = "is_default")]
    pub standby: u32,
    /// Whether new instances, and the first ones, are protected from scale-in.
    #[serde(skip_serializing_if = "is_default")]
    pub protected: bool,
    /// The processes that are suspended.
    #[serde(skip_serializing_if = "is_default")]
    pub suspended: BTreeSet<Process>,
    /// The family of the group's image.
    #[serde(skip_serializing_if = "is_default")]
    pub image: ImageFamily,
    /// Gives the instances fewer cores or threads than the machine type has.
    #[serde(skip_serializing_if = "is_default")]
    pub cpu_options: Option<CpuOptions>,
    /// The size in GiB of the volume that pods write to. Default: 20, or 50 on Windows.
    #[serde(skip_serializing_if = "is_default")]
    pub disk_gib: Option<u32>,
    /// Whether terminating an instance that is already terminating lowers the target again. AWS
    /// does not document which it does.
    #[serde(skip_serializing_if = "is_default")]
    pub decrements_twice: bool,
    #[cfg(feature = "aws")]
    #[serde(skip)]
    pub(crate) edits: crate::clouds::aws::Edits,
}

/// A family of EKS-optimized images.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ImageFamily {
    /// Amazon Linux 2023.
    #[default]
    Al2023,
    /// Bottlerocket, whose pods write to a second volume.
    Bottlerocket,
    /// Windows Server 2022.
    Windows,
}

/// The CPUs that an instance is launched with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct CpuOptions {
    /// The number of CPU cores.
    pub cores: u32,
    /// The number of threads per CPU core: 1 or 2.
    pub threads_per_core: u32,
}

/// Where a group's instance type is written down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LaunchFrom {
    /// A numbered version of a launch template.
    #[default]
    Template,
    /// The `$Latest` version of a launch template whose default version has another type.
    LatestVersion,
    /// The `$Default` version of a launch template whose latest version has another type.
    DefaultVersion,
    /// A launch configuration.
    Configuration,
}

/// Something that Auto Scaling does by itself, under the name that AWS gives it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[non_exhaustive]
pub enum Process {
    /// Launching instances to meet the target.
    Launch,
    /// Ending instances to meet the target.
    Terminate,
    /// Marking stopped instances as unhealthy.
    HealthCheck,
    /// Replacing unhealthy instances.
    ReplaceUnhealthy,
    /// Evening out the zones.
    #[serde(rename = "AZRebalance")]
    AzRebalance,
    /// The process that reacts to alarms. Suspending it has no effect in the mock.
    AlarmNotification,
    /// The process that runs scheduled actions. Suspending it has no effect in the mock.
    ScheduledActions,
    /// The process that adds instances to load balancers. Suspending it has no effect in the mock.
    AddToLoadBalancer,
    /// Replacing instances in an instance refresh.
    InstanceRefresh,
}
