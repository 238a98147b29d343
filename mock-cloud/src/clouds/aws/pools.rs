//! Instances outside Auto Scaling groups, tagged as Karpenter tags them.

use std::{collections::BTreeMap, net::Ipv4Addr, sync::Arc};

use super::{
    Aws, identity, node,
    options::USUAL_DISK_GIB,
    resources::{AMD64_IMAGE, LaunchData, LaunchTemplate},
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

/// The mock keeps no user-data, so the tags say which cluster an instance joins.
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
        let mut template = LaunchTemplate::new(MockCloud::LAUNCH_TEMPLATE);
        let data = LaunchData {
            image: Some(AMD64_IMAGE.into()),
            disk_gib: Some(USUAL_DISK_GIB),
            ..LaunchData::default()
        };
        template.versions.push((data, world.now()));
        Arc::make_mut(&mut world.fleet.aws_mut().templates).insert(template.name.clone(), template);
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
        machine.arch == "amd64"
    }

    fn identify(&self, zone: &str, address: Ipv4Addr, random: u128) -> Identity {
        identity(zone, address, random)
    }

    fn kubelet(&self, machine: &MachineType, zone: &str, disk_gib: Option<u32>) -> Kubelet {
        let mut kubelet = node::of_image(machine, zone, disk_gib.unwrap_or(USUAL_DISK_GIB), false);
        kubelet.taints.push(Taint {
            key: "karpenter.sh/unregistered".into(),
            value: String::new(),
            effect: "NoExecute".into(),
        });
        kubelet
    }

    fn describe(&self, machine: &MachineType, spot: bool) -> BTreeMap<String, String> {
        let mut facts = vec![
            ("cpu", machine.cpu.to_string()),
            ("memory", machine.memory_mib().to_string()),
        ];
        if let Some((family, size)) = machine.name.split_once('.') {
            let is_digit = |c: char| c.is_ascii_digit();
            let (category, rest) = family.split_at(family.find(is_digit).unwrap_or(family.len()));
            let generation = rest.split(|c| !is_digit(c)).next().unwrap_or_default();
            let parts = [
                ("family", family),
                ("size", size),
                ("category", category),
                ("generation", generation),
            ];
            facts.extend(parts.map(|(key, value)| (key, value.to_owned())));
        }
        facts.extend((machine.gpus > 0).then(|| ("gpu-count", machine.gpus.to_string())));
        let capacity_type = ("karpenter.sh/capacity-type".into(), lifecycle(spot).into());
        (facts.into_iter())
            .map(|(key, value)| (format!("karpenter.k8s.aws/instance-{key}"), value))
            .chain([capacity_type])
            .collect()
    }
}

pub(super) fn lifecycle(spot: bool) -> &'static str {
    if spot { "spot" } else { "on-demand" }
}
