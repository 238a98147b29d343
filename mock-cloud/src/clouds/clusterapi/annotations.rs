//! The annotations by which a group describes itself to an autoscaler.

use std::collections::BTreeMap;

use nodelab_input::Problem;
use nodelab_objects::labels;
use nodelab_quantity::Quantity;

use super::Capacity;
use crate::{
    GroupSpec, Taint,
    plugin::{GPU_RESOURCE, Kubelet},
    spec::{PRICE_TAG, check_label},
    world::{Group, World},
};

pub(super) const MIN: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
pub(super) const MAX: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
pub(super) const PAUSED: &str = "cluster.x-k8s.io/paused";
pub(super) const DELETE_MARK: &str = "cluster.x-k8s.io/delete-machine";
pub(super) const REVISION: &str = "machinedeployment.clusters.x-k8s.io/revision";
/// Each hint and the resource that it sizes.
const SIZES: [(&str, &str); 4] = [
    ("cpu", "cpu"),
    ("memory", "memory"),
    ("ephemeral-disk", "ephemeral-storage"),
    ("maxPods", "pods"),
];

pub(super) type Annotations = BTreeMap<String, String>;

pub(super) fn hint(name: &str) -> String {
    format!("capacity.cluster-autoscaler.kubernetes.io/{name}")
}

/// What a group's object says about it. Raw tags win, or are merged in where they are lists.
pub(super) fn of_group(world: &World, group: &Group) -> Annotations {
    let spec = &group.spec;
    let node = world.healthy_node(group, &group.machine, &group.zones[0], "");
    let mut kubelet = node.kubelet;
    let mut all = Annotations::from([
        (MIN.into(), spec.min.to_string()),
        (MAX.into(), spec.max.to_string()),
    ]);
    if spec.clusterapi.paused {
        all.insert(PAUSED.into(), "true".into());
    }
    if spec.clusterapi.capacity == Capacity::Annotations {
        for (name, resource) in SIZES {
            let amount = kubelet.allocatable.get(resource);
            all.extend(amount.map(|amount| (hint(name), amount.to_string())));
        }
        if group.machine.gpus > 0 {
            all.insert(hint("gpu-count"), group.machine.gpus.to_string());
            all.insert(hint("gpu-type"), GPU_RESOURCE.into());
        }
    }
    all.extend(
        group
            .price()
            .map(|price| (PRICE_TAG.into(), price.to_string())),
    );
    all.extend(spec.tags.clone());

    kubelet
        .labels
        .retain(|key, _| key != labels::HOSTNAME && !spec.hidden_labels.contains_key(key));
    let labels: Vec<_> = (kubelet.labels.iter())
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    all.insert(hint("labels"), labels.join(","));
    let taints: Vec<_> = (node.taints.iter())
        .map(|taint| format!("{}={}:{}", taint.key, taint.value, taint.effect))
        .collect();
    if !taints.is_empty() {
        all.insert(hint("taints"), taints.join(","));
    }
    all
}

/// Gives a Node the sizes, labels and taints that raw tags promise.
pub(super) fn make_true(spec: &GroupSpec, kubelet: &mut Kubelet) {
    let tags = &spec.tags;
    let gpu = tags.get(&hint("gpu-type"));
    let gpus = gpu.map(|resource| ("gpu-count", resource.as_str()));
    for (name, resource) in SIZES.into_iter().chain(gpus) {
        if let Some(amount) = tags.get(&hint(name)).and_then(|text| text.parse().ok()) {
            let capacity = kubelet.capacity.get(resource).copied();
            let capacity: Quantity = if name == "memory" {
                capacity.unwrap_or(amount)
            } else {
                amount
            };
            kubelet.set(resource, capacity.max(amount), amount);
        }
    }
    kubelet.labels.extend(labels(tags));
    let is_new = |new: &Taint| {
        !spec
            .taints
            .iter()
            .any(|own| (&own.key, &own.effect) == (&new.key, &new.effect))
    };
    kubelet.taints.extend(taints(tags).filter(is_new));
}

fn labels(all: &Annotations) -> impl Iterator<Item = (String, String)> {
    entries(all, "labels")
        .filter_map(|entry| entry.split_once('='))
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
}

fn taints(all: &Annotations) -> impl Iterator<Item = Taint> {
    entries(all, "taints").filter_map(|entry| {
        let (pair, effect) = entry.rsplit_once(':')?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Some(Taint {
            key: key.into(),
            value: value.into(),
            effect: effect.into(),
        })
    })
}

fn entries<'a>(all: &'a Annotations, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let list = all.get(&hint(name)).map_or("", String::as_str);
    list.split(',').map(str::trim)
}

/// The smallest and largest size, if both are given and make sense.
pub(super) fn bounds(all: &Annotations) -> Option<(u32, u32)> {
    let min = all.get(MIN)?.parse().ok()?;
    let max = all.get(MAX)?.parse().ok()?;
    (min <= max).then_some((min, max))
}

pub(super) fn check(spec: &GroupSpec) -> Result<(), Problem> {
    for key in spec.tags.keys() {
        check_label(key, "").map_err(|problem| problem.within(key))?;
    }
    for (key, value) in labels(&spec.tags) {
        check_label(&key, &value).map_err(|problem| problem.within(hint("labels")))?;
    }
    for taint in taints(&spec.tags) {
        taint
            .check()
            .map_err(|problem| Problem::new(problem.to_string()).within(hint("taints")))?;
    }
    Ok(())
}
