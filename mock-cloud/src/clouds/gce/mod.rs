//! Compute Engine managed instance groups.

mod catalogue;
mod front;
mod groups;
mod inventory;
mod kube_env;
mod kubelet;
mod members;
mod names;
mod operations;
mod options;
mod resize_requests;
mod setup;
mod templates;
mod tokens;
mod wire;

use std::{collections::BTreeMap, sync::Arc, sync::LazyLock};

use nodelab_input::Problem;

use self::names::Scope;
pub use crate::options::gce::{Accelerator, Options};
use crate::{
    GroupSpec, MachineType, MockCloud,
    plugin::{
        BatchPlace, Behaviour, FailedLaunch, Front, Identity, Kubelet, Launch, Policies, Recovery,
        ScaleIn, Visitor,
    },
    world::{Fleet, Group, Settings},
};

/// The one project that the mock serves.
pub const PROJECT: &str = "nodelab";

const GPU_LABEL: &str = "cloud.google.com/gke-accelerator";

/// What exists on this cloud besides groups and instances.
#[derive(Clone, Debug, Default)]
struct Resources {
    /// The templates that callers made, by URL. A scenario's groups derive theirs.
    templates: BTreeMap<String, Arc<templates::Stored>>,
    /// The URL of such a template, by the name of a group that uses it.
    template_of: BTreeMap<String, String>,
    operations: BTreeMap<u64, Arc<operations::Record>>,
    /// The resize requests, by group and then by name.
    resize_requests: BTreeMap<String, BTreeMap<String, Arc<resize_requests::ResizeRequest>>>,
}

pub(crate) struct Gce;

impl Behaviour for Gce {
    fn name(&self) -> &'static str {
        "gce"
    }

    fn policies(&self) -> Policies {
        Policies {
            meets_target: true,
            has_operations: true,
            sends_retry_after: false,
            has_warm_pools: false,
            rebalances: false,
            failed_launch: FailedLaunch::Retried,
            refuses_up_front: &[],
            scale_in: ScaleIn::IdleThenRandom,
            preempted: Recovery::Recreate,
            stopped: Recovery::Recreate,
        }
    }

    fn zones(&self) -> [&'static str; 3] {
        names::ZONES
    }

    fn is_zone(&self, name: &str) -> bool {
        names::is_zone(name)
    }

    fn machine_types(&self) -> Vec<MachineType> {
        self.machine_types_in(names::region_of(names::ZONES[0]))
    }

    fn machine_types_in(&self, region: &str) -> Vec<MachineType> {
        catalogue::TYPES.in_region(region)
    }

    fn region_of<'a>(&self, zone: &'a str) -> Option<&'a str> {
        names::is_zone(zone).then(|| names::region_of(zone))
    }

    fn zones_in(&self, region: &str) -> Vec<String> {
        let zones = ['a', 'b', 'c'].map(|letter| format!("{region}-{letter}"));
        zones
            .into_iter()
            .filter(|zone| names::is_zone(zone))
            .collect()
    }

    fn custom_machine(&self, spec: &GroupSpec, machines: &[MachineType]) -> Option<MachineType> {
        let listed = spec.machine.pick(machines).ok().cloned();
        let mut machine = listed.or_else(|| catalogue::custom(spec.machine.name()?, machines))?;
        if let Some(attached) = &spec.gce.accelerator {
            machine.gpus = attached.count;
            machine.gpu_type = Some(attached.kind.clone());
        }
        Some(machine)
    }

    fn check_group(&self, spec: &GroupSpec, _machines: &[MachineType]) -> Result<(), Problem> {
        options::check(spec)
    }

    fn group_id(&self, group: &Group) -> String {
        let zone = &group.zones[0];
        let scope = if group.spec.gce.regional || group.zones.len() > 1 {
            Scope::Region(names::region_of(zone))
        } else {
            Scope::Zone(zone)
        };
        scope.link("instanceGroups", group.name())
    }

    fn identify(&self, launch: &Launch<'_>) -> Identity {
        let name = launch.name.map_or_else(
            || names::generated(launch.group, launch.ordinal),
            str::to_owned,
        );
        Identity {
            provider_id: format!("gce://{PROJECT}/{}/{name}", launch.zone),
            node_name: name.clone(),
            name,
        }
    }

    fn kubelet(&self, group: &Group, machine: &MachineType, zone: &str) -> Kubelet {
        kubelet::report(&group.spec, machine, zone)
    }

    fn tags(&self, fleet: &Fleet, group: &Group) -> BTreeMap<String, String> {
        templates::metadata_of(fleet, group)
    }

    fn add_settings(&self, fleet: &Fleet, group: &Group, settings: &mut Settings) {
        let options = &group.spec.gce;
        // The name of a derived template changes with any setting, so it tells nothing.
        if let Some(link) = fleet.gce().template_of.get(group.name()) {
            settings.set("template", names::last_segment(link));
        }
        let base = options.base_instance_name.as_deref();
        settings.set("base-instance-name", base.unwrap_or(group.name()));
        settings.flag("proactive", options.proactive);
        settings.flag("paginated", options.paginated);
    }

    fn batch_place(&self, fleet: &Fleet, group: &str, name: &str) -> BatchPlace {
        resize_requests::batch_place(fleet, group, name).unwrap_or(BatchPlace::Leads(1))
    }

    fn front(&self) -> Option<&'static dyn Front> {
        Some(&Self)
    }
}

impl Front for Gce {
    fn router(&self, mock: MockCloud) -> axum::Router {
        front::router(mock)
    }

    fn turn_away(&self, visitor: &Visitor<'_>) -> Option<axum::response::Response> {
        tokens::turn_away(visitor)
    }

    fn instructions(&self, mock: &MockCloud, url: &str, secret: &str) -> Vec<String> {
        let host = url.split_once("://").map_or(url, |(_, host)| host);
        vec![
            format!("export CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE={url}/compute/v1/"),
            format!("export CLOUDSDK_CORE_PROJECT={PROJECT} GOOGLE_CLOUD_PROJECT={PROJECT}"),
            format!("export CLOUDSDK_COMPUTE_ZONE={}-a", mock.region()),
            format!("export CLOUDSDK_AUTH_ACCESS_TOKEN=\"{secret}\""),
            format!("export GCE_METADATA_HOST={host} GCE_METADATA_IP={host}"),
            format!("# Python: client_options={{\"api_endpoint\": \"{url}\"}}"),
            "# Its operation.result() ignores that and calls Google; wait with a ZoneOperationsClient".into(),
        ]
    }
}

impl Fleet {
    fn gce(&self) -> &Resources {
        static NONE: LazyLock<Resources> = LazyLock::new(Resources::default);
        self.own.get().unwrap_or(&NONE)
    }

    fn gce_mut(&mut self) -> &mut Resources {
        self.own.get_or_insert_default()
    }
}
