//! Instances outside Auto Scaling groups, tagged as Karpenter tags them.

use std::{collections::BTreeMap, net::Ipv4Addr, sync::Arc};

use super::{
    Aws, ImageFamily, catalogue, identity,
    images::{IMAGES, Image},
    node::{self, Build},
    resources::{self, LaunchData, LaunchTemplate},
};
use crate::{
    MachineType, MockCloud, Taint,
    plugin::{Groupless, Identity, Kubelet},
    world::{Order, World},
};

const POOL_TAG: &str = "karpenter.sh/nodepool";

pub(super) fn cluster_tag(cluster: &str) -> String {
    format!("kubernetes.io/cluster/{cluster}")
}

/// The mock runs no user-data, so the tags say which cluster an instance joins.
pub(super) fn order(tags: BTreeMap<String, String>) -> Order {
    Order {
        pool: tags.get(POOL_TAG).cloned().unwrap_or_default(),
        foreign: !tags.contains_key(&cluster_tag(MockCloud::CLUSTER)),
        tags,
        ..Order::default()
    }
}

impl Groupless for Aws {
    fn furnish(&self, world: &mut World) {
        for (name, image) in [
            (MockCloud::LAUNCH_TEMPLATE, IMAGES[0]),
            (MockCloud::ARM_LAUNCH_TEMPLATE, IMAGES[1]),
        ] {
            let mut template = LaunchTemplate::new(name);
            let data = LaunchData {
                image: Some(image.id.into()),
                ..LaunchData::default()
            };
            template.versions.push((data, world.now()));
            Arc::make_mut(&mut world.fleet.aws_mut().templates).insert(name.into(), template);
        }
    }

    fn furnish_for(&self, world: &mut World, node_class: &serde_json::Value) {
        super::network::furnish_for(world, node_class);
    }

    fn order(&self, pool: &str, foreign: bool) -> Order {
        let cluster = if foreign {
            MockCloud::OTHER_CLUSTER
        } else {
            MockCloud::CLUSTER
        };
        let tags = [
            (POOL_TAG.into(), pool.into()),
            (cluster_tag(cluster), "owned".into()),
            // A scenario's instances stand for ones that the core launched before the run.
            ("nodelab-launch-token".into(), "before-the-run".into()),
        ];
        order(tags.into())
    }

    fn boots(&self, machine: &MachineType) -> bool {
        catalogue::architecture(machine)
            == Image::for_machine(ImageFamily::Al2023, machine).architecture
    }

    fn identify(&self, zone: &str, address: Ipv4Addr, random: u128) -> Identity {
        identity(zone, address, random)
    }

    fn kubelet(&self, order: &Order, machine: &MachineType, zone: &str) -> Kubelet {
        let family = Image::find(order.image.as_deref().unwrap_or_default()).family;
        let build = Build {
            family,
            disk_gib: order.disk_gib.unwrap_or(family.pod_volume().1),
            cpu_options: resources::cpu_options(&order.details),
            is_managed: false,
        };
        let mut kubelet = node::of_image(machine, zone, &build);
        kubelet.taints.push(Taint {
            key: "karpenter.sh/unregistered".into(),
            value: String::new(),
            effect: "NoExecute".into(),
        });
        kubelet
    }

    fn describe(&self, machine: &MachineType, spot: bool) -> BTreeMap<String, String> {
        let mut labels = catalogue::karpenter_labels(machine);
        labels.insert("karpenter.sh/capacity-type".into(), lifecycle(spot).into());
        labels
    }
}

pub(super) fn lifecycle(spot: bool) -> &'static str {
    if spot { "spot" } else { "on-demand" }
}
