//! Sharing growth among groups whose nodes are alike.

use nodelab_objects::labels;
use nodelab_scheduling::{NodeState, Resources};

use crate::settings::Balancing;

/// Labels that place or name a node or its group, and say nothing of its kind.
const IGNORED: [&str; 22] = [
    labels::HOSTNAME,
    labels::ZONE,
    labels::REGION,
    labels::BETA_ZONE,
    labels::BETA_REGION,
    "beta.kubernetes.io/fluentd-ds-ready",
    "kops.k8s.io/instancegroup",
    "alpha.eksctl.io/instance-id",
    "alpha.eksctl.io/nodegroup-name",
    "eks.amazonaws.com/nodegroup",
    "k8s.amazonaws.com/eniConfig",
    "topology.k8s.aws/zone-id",
    "agentpool",
    "kubernetes.azure.com/agentpool",
    "aksEngineVersion",
    "creationSource",
    "poolName",
    "resourceNameSuffix",
    "kubernetes.azure.com/node-image-version",
    "kubernetes.azure.com/consolidated-additional-properties",
    "cloud.google.com/gke-nodepool",
    "topology.gke.io/zone",
];

pub(super) fn are_similar(one: &NodeState, other: &NodeState, balancing: &Balancing) -> bool {
    let a = one.shape();
    let b = other.shape();
    if !balancing.labels.is_empty() {
        return balancing
            .labels
            .iter()
            .all(|key| a.label(key).is_some() && a.label(key) == b.label(key));
    }
    let is_ignored = |key: &String| {
        IGNORED.contains(&key.as_str())
            || (key.starts_with("topology.") && key.contains(".csi."))
            || balancing.ignored_labels.contains(key)
    };
    let memory_only = |name: &str| {
        if name == "memory" {
            balancing.memory_ratio
        } else {
            0.0
        }
    };
    a.labels
        .keys()
        .chain(b.labels.keys())
        .all(|key| is_ignored(key) || a.label(key) == b.label(key))
        && are_close(&a.capacity, &b.capacity, memory_only)
        && are_close(&a.allocatable, &b.allocatable, |_| {
            balancing.allocatable_ratio
        })
        && are_close(&one.free(), &other.free(), |_| balancing.free_ratio)
}

/// One of the two may come from a template and the other from a real node, so a resource that
/// only one of them lists is no difference, unless it is a GPU.
fn are_close(a: &Resources, b: &Resources, tolerance: impl Fn(&str) -> f64) -> bool {
    crate::names::gpus(a) == crate::names::gpus(b)
        && a.iter().all(|(name, mine)| {
            let mine = mine as f64;
            let theirs = b.get(name) as f64;
            let is_unlisted = theirs == 0.0 && !matches!(name, "cpu" | "memory");
            is_unlisted || (mine - theirs).abs() <= tolerance(name) * mine.max(theirs).abs()
        })
}

/// Hands out `count` nodes one by one, each to the smallest group with room. `groups` holds each group's size
/// and room. The first group wins a tie.
pub(super) fn share(groups: &[(u32, u32)], count: u32) -> Vec<u32> {
    let mut shares = vec![0; groups.len()];
    for _ in 0..count {
        let open = (0..groups.len()).filter(|&index| shares[index] < groups[index].1);
        match open.min_by_key(|&index| groups[index].0.saturating_add(shares[index])) {
            Some(smallest) => shares[smallest] += 1,
            None => break,
        }
    }
    shares
}
