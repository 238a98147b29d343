//! EC2 Auto Scaling, and the parts of EC2 and EKS that go with it.

use std::sync::LazyLock;

use nodelab_quantity::Quantity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{MachineType, MockCloud, cloud::*, world::*};

/// What matters about a group only on this cloud.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(rename = "AwsOptions")]
#[non_exhaustive]
pub struct Options {}

/// What exists on this cloud besides groups and instances.
#[derive(Clone, Debug, Default)]
pub(crate) struct Resources {}

pub(crate) struct Aws;

impl Dialect for Aws {
    fn habits(&self) -> Habits {
        Habits {
            meets_target: true,
            has_operations: false,
            sends_retry_after: false,
            failed_launch: FailedLaunch::Nothing,
            refuses_up_front: &[],
            scale_in: ScaleIn::Oldest,
            preempted: Recovery::Replace,
            stopped: Recovery::Replace,
        }
    }

    fn zones(&self) -> [&'static str; 3] {
        ["zone-a", "zone-b", "zone-c"]
    }

    fn machine_types(&self) -> &'static [MachineType] {
        static TYPES: LazyLock<Vec<MachineType>> = LazyLock::new(|| {
            [2, 4, 8]
                .map(|cpu| MachineType::new(format!("general-{cpu}"), cpu, cpu * 4096))
                .into()
        });
        &TYPES
    }

    fn gpu_label(&self) -> &'static str {
        "accelerator"
    }

    fn group_id(&self, group: &Group) -> String {
        group.name().to_owned()
    }

    fn identify(&self, launch: &Launch<'_>) -> Identity {
        let name = format!("{}-{}", launch.group.name(), launch.ordinal);
        Identity {
            provider_id: format!("aws://{}/{name}", launch.zone),
            node_name: name.clone(),
            name,
        }
    }

    fn kubelet(&self, _group: &Group, machine: &MachineType, zone: &str) -> Kubelet {
        let mut kubelet = Kubelet::standard(machine, "region", zone);
        for (resource, units) in [
            ("cpu", machine.cpu.into()),
            ("memory", machine.memory.units()),
            ("pods", 110),
        ] {
            kubelet.set(
                resource,
                Quantity::from_units(units),
                Quantity::from_units(units),
            );
        }
        kubelet
    }

    fn front(&self, _mock: MockCloud) -> axum::Router {
        axum::Router::new()
    }

    fn instructions(&self, _url: &str) -> Vec<String> {
        Vec::new()
    }
}
