//! Azure Virtual Machine Scale Sets.

mod front;
mod kubelet;
mod names;
mod tags;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use nodelab_input::Problem;

use super::table::Table;
pub use crate::options::azure::{EvictionPolicy, Options, Orchestration};
use crate::{
    FaultKind, GroupSpec, MachineType, MockCloud,
    plugin::{
        Behaviour, FailedLaunch, Front, Identity, Kubelet, Launch, Policies, Recovery, ScaleIn,
        Visitor,
    },
    world::{Fleet, Group, Kept, LaunchFailure, Settings},
};

/// The subscription that the mock serves.
pub const SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000000";
/// The resource group that holds every scale set. Replies spell it like this or in upper case,
/// and providerIDs in lower case.
pub const RESOURCE_GROUP: &str = "MC_Nodelab_eastus";
/// The region, unless the mock is given another.
pub const LOCATION: &str = "eastus";
/// The discovery spec that finds the groups of [`MockCloud::CLUSTER`].
pub const DISCOVERY: &str = "label:cluster-autoscaler-enabled=true,cluster-autoscaler-name=nodelab";

static SIZES: LazyLock<Table> = LazyLock::new(|| {
    Table::read(
        include_str!("../../../tables/azure.csv"),
        include_str!("../../../tables/azure-regions.csv"),
    )
});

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
struct Resources {
    /// Scale sets whose tags were written through the API, and so get none added.
    self_tagged: BTreeSet<String>,
    /// Operations whose scale-out failed and left nothing behind.
    rolled_back: BTreeMap<u64, LaunchFailure>,
    /// The `properties` that callers gave each scale set.
    models: BTreeMap<String, Kept>,
}

pub(crate) struct Azure;

impl Behaviour for Azure {
    fn name(&self) -> &'static str {
        "azure"
    }

    fn can_have(&self, fault: FaultKind) -> bool {
        fault != FaultKind::Rollout && !fault.gives_notice()
    }

    fn policies(&self) -> Policies {
        Policies {
            meets_target: true,
            has_operations: true,
            sends_retry_after: true,
            has_warm_pools: false,
            rebalances: false,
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

    fn machine_types(&self) -> Vec<MachineType> {
        self.machine_types_in(LOCATION)
    }

    fn machine_types_in(&self, region: &str) -> Vec<MachineType> {
        SIZES.in_region(region)
    }

    fn region_of<'a>(&self, zone: &'a str) -> Option<&'a str> {
        names::region_of(zone)
    }

    fn zones_in(&self, region: &str) -> Vec<String> {
        let zones = (1..=3).map(|number| format!("{region}-{number}"));
        zones
            .filter(|zone| names::region_of(zone).is_some())
            .collect()
    }

    fn check_group(&self, spec: &GroupSpec, _machines: &[MachineType]) -> Result<(), Problem> {
        names::check(&spec.name)?;
        spec.azure.check().map_err(|p| p.within("azure"))?;
        tags::check(spec)
    }

    fn identify(&self, launch: &Launch<'_>) -> Identity {
        names::identify(launch)
    }

    fn kubelet(&self, group: &Group, machine: &MachineType, zone: &str) -> Kubelet {
        kubelet::report(&group.spec, machine, zone)
    }

    fn tags(&self, fleet: &Fleet, group: &Group) -> BTreeMap<String, String> {
        tags::of(fleet, group)
    }

    fn add_settings(&self, _fleet: &Fleet, group: &Group, settings: &mut Settings) {
        let options = &group.spec.azure;
        let deallocates = options.eviction_policy == EvictionPolicy::Deallocate;
        settings.flag("deallocates-evicted", group.spec.spot && deallocates);
        settings.set("disk", options.os_disk_gb());
    }

    fn preempted(&self, group: &Group) -> Option<Recovery> {
        (group.spec.azure.eviction_policy == EvictionPolicy::Deallocate).then_some(Recovery::Leave)
    }

    fn front(&self) -> Option<&'static dyn Front> {
        Some(&Self)
    }
}

impl Front for Azure {
    fn router(&self, mock: MockCloud) -> axum::Router {
        front::router(mock)
    }

    fn turn_away(&self, visitor: &Visitor<'_>) -> Option<axum::response::Response> {
        front::turn_away(visitor)
    }

    fn instructions(&self, _mock: &MockCloud, url: &str, secret: &str) -> Vec<String> {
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

impl Fleet {
    fn azure(&self) -> &Resources {
        static NONE: LazyLock<Resources> = LazyLock::new(Resources::default);
        self.own.get().unwrap_or(&NONE)
    }

    fn azure_mut(&mut self) -> &mut Resources {
        self.own.get_or_insert_default()
    }
}
