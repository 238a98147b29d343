//! Azure Virtual Machine Scale Sets.

mod catalogue;
mod front;
mod kubelet;
mod names;
mod tags;

use std::collections::{BTreeMap, BTreeSet};

use nodelab_input::Problem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    GroupSpec, MachineType, MockCloud,
    access::Visitor,
    cloud::{Dialect, FailedLaunch, Habits, Identity, Kubelet, Launch, Recovery, ScaleIn},
    spec::is_default,
    world::{Group, LaunchFailure},
};

/// The subscription that the mock serves.
pub const SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000000";
/// The resource group that holds every scale set. Replies spell it like this or in upper case,
/// and providerIDs in lower case.
pub const RESOURCE_GROUP: &str = "MC_Nodelab_eastus";
/// The region.
pub const LOCATION: &str = "eastus";
/// The discovery spec that finds the groups of [`MockCloud::CLUSTER`].
pub const DISCOVERY: &str = "label:cluster-autoscaler-enabled=true,cluster-autoscaler-name=nodelab";

/// What matters about a group only on this cloud.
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
    /// Pods per node, each with an address on the VM's network interface. Default: 110, on an overlay.
    #[serde(skip_serializing_if = "is_default")]
    pub max_pods: Option<u32>,
    /// The size of the OS disk in GiB. Default: 128.
    #[serde(skip_serializing_if = "is_default")]
    pub os_disk_gb: Option<u32>,
}

/// How a scale set holds its VMs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Orchestration {
    /// As numbered children of the scale set.
    #[default]
    Uniform,
    /// As ordinary VMs that refer to the scale set.
    Flexible,
}

/// What becomes of an evicted Spot VM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EvictionPolicy {
    /// It goes, and the capacity falls.
    #[default]
    Delete,
    /// It stays in the scale set, powered off.
    Deallocate,
}

impl Options {
    fn is_flexible(&self) -> bool {
        self.orchestration == Orchestration::Flexible
    }

    fn os_disk_gb(&self) -> u32 {
        self.os_disk_gb.unwrap_or(128)
    }

    fn check(&self) -> Result<(), Problem> {
        let limits = [
            ("maxPods", self.max_pods, 10, 250),
            ("osDiskGb", self.os_disk_gb, 30, 4095),
        ];
        for (key, value, least, most) in limits {
            if value.is_some_and(|value| !(least..=most).contains(&value)) {
                let cause = format!("{key} must be between {least} and {most}");
                return Err(Problem::at(key, cause));
            }
        }
        Ok(())
    }
}

/// What exists on this cloud besides groups and instances.
#[derive(Clone, Debug, Default)]
pub(crate) struct Resources {
    /// Scale sets whose tags were written through the API, and so get none added.
    self_tagged: BTreeSet<String>,
    /// Operations whose scale-out failed and left nothing behind.
    rolled_back: BTreeMap<u64, LaunchFailure>,
}

pub(crate) struct Azure;

impl Dialect for Azure {
    fn habits(&self) -> Habits {
        Habits {
            meets_target: true,
            has_operations: true,
            sends_retry_after: true,
            failed_launch: FailedLaunch::Abandoned,
            refuses_up_front: &[LaunchFailure::Quota, LaunchFailure::Addresses],
            scale_in: ScaleIn::Newest,
            preempted: Recovery::Shrink,
            stopped: Recovery::Leave,
        }
    }

    fn zones(&self) -> [&'static str; 3] {
        ["eastus-1", "eastus-2", "eastus-3"]
    }

    fn machine_types(&self) -> &'static [MachineType] {
        &catalogue::TYPES
    }

    fn gpu_label(&self) -> &'static str {
        kubelet::GPU_LABEL
    }

    fn check_group(&self, spec: &GroupSpec, _machines: &[MachineType]) -> Result<(), Problem> {
        names::check(&spec.name)?;
        spec.azure.check().map_err(|p| p.within("azure"))?;
        tags::check(spec)
    }

    fn group_id(&self, group: &Group) -> String {
        group.name().to_owned()
    }

    fn identify(&self, launch: &Launch<'_>) -> Identity {
        names::identify(launch)
    }

    fn kubelet(&self, group: &Group, machine: &MachineType, zone: &str) -> Kubelet {
        kubelet::report(&group.spec, machine, zone)
    }

    fn preempted(&self, group: &Group) -> Option<Recovery> {
        (group.spec.azure.eviction_policy == EvictionPolicy::Deallocate).then_some(Recovery::Leave)
    }

    fn front(&self, mock: MockCloud) -> axum::Router {
        front::router(mock)
    }

    fn turn_away(&self, visitor: &Visitor<'_>) -> Option<axum::response::Response> {
        front::turn_away(visitor)
    }

    fn instructions(&self, url: &str, secret: &str) -> Vec<String> {
        vec![
            format!(
                "export ARM_SUBSCRIPTION_ID={SUBSCRIPTION} ARM_RESOURCE_GROUP={RESOURCE_GROUP}"
            ),
            format!("export HOSTED_RESOURCE_PROXY_URL={url}"),
            format!("export IDENTITY_ENDPOINT={url}/msi/token IDENTITY_HEADER=\"{secret}\""),
            format!(
                "curl --oauth2-bearer \"{secret}\" '{url}{}/virtualMachineScaleSets?api-version=2024-11-01'",
                names::compute(RESOURCE_GROUP)
            ),
            format!(
                "# Python sends a token over TLS only: base_url=\"{}\", and the authority as connection_verify",
                url.replacen("http:", "https:", 1)
            ),
        ]
    }
}
