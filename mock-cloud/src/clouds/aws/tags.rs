//! The tags by which a group is found and says what its Nodes will be.

use std::collections::BTreeMap;

use nodelab_input::Problem;

use super::GPU_LABEL;
use crate::{
    GroupSpec, Taint,
    plugin::Kubelet,
    spec::{PRICE_TAG, check_label},
    world::Group,
};

pub(super) type Tags = BTreeMap<String, String>;

pub(super) const GROUP_NAME: &str = "aws:autoscaling:groupName";
const HINT: &str = "k8s.io/cluster-autoscaler/node-template/";
const SPOT_LABEL: &str = "node.kubernetes.io/lifecycle";

pub(super) fn cluster(spec: &GroupSpec) -> &str {
    let usual = spec.tagged_cluster();
    spec.aws.edits.cluster.as_deref().unwrap_or(usual)
}

fn discovery_tags(spec: &GroupSpec) -> [(String, String); 3] {
    [
        ("k8s.io/cluster-autoscaler/enabled".into(), "true".into()),
        (
            format!("k8s.io/cluster-autoscaler/{}", cluster(spec)),
            "owned".into(),
        ),
        (
            format!("kubernetes.io/cluster/{}", cluster(spec)),
            "owned".into(),
        ),
    ]
}

/// The tags that a group made through the API has only if it is given them.
pub(super) fn customary_keys(spec: &GroupSpec) -> impl Iterator<Item = String> + use<> {
    let discovery = discovery_tags(spec).map(|(key, _)| key);
    discovery
        .into_iter()
        .chain([GPU_LABEL, SPOT_LABEL].map(label_tag))
        .chain([PRICE_TAG.into()])
}

fn label_tag(key: &str) -> String {
    format!("{HINT}label/{key}")
}

/// The group's own labels, and those that owners give GPU and Spot nodes, as AWS gives none.
pub(super) fn node_labels(group: &Group) -> BTreeMap<String, String> {
    let mut labels = BTreeMap::new();
    if group.machine.gpus > 0 {
        let model = group.machine.gpu_type.as_deref().unwrap_or("gpu");
        labels.insert(
            GPU_LABEL.into(),
            format!("nvidia-{}", model.to_ascii_lowercase()),
        );
    }
    if group.spec.spot && !group.spec.aws.managed {
        labels.insert(SPOT_LABEL.into(), "spot".into());
    }
    labels.extend(group.spec.labels.clone());
    labels
}

/// Every tag of the group.
pub(super) fn of(group: &Group) -> BTreeMap<String, String> {
    let spec = &group.spec;
    let mut tags = BTreeMap::from(discovery_tags(spec));
    if spec.aws.managed {
        tags.insert("eks:cluster-name".into(), cluster(spec).into());
        tags.insert("eks:nodegroup-name".into(), spec.name.clone());
    } else {
        tags.extend(
            node_labels(group)
                .into_iter()
                .map(|(key, value)| (label_tag(&key), value)),
        );
        for Taint { key, value, effect } in &spec.taints {
            tags.insert(format!("{HINT}taint/{key}"), format!("{value}:{effect}"));
        }
    }
    tags.extend(
        group
            .price()
            .map(|price| (PRICE_TAG.into(), price.to_string())),
    );
    tags.retain(|key, _| !spec.aws.edits.removed_tags.contains(key));
    tags.extend(spec.tags.clone());
    tags
}

/// Makes a Node what the tags promise. A hint that Kubernetes would refuse is passed over.
pub(super) fn honour_hints(group: &Group, kubelet: &mut Kubelet) {
    for (tag, text) in of(group) {
        match tag.strip_prefix(HINT).and_then(|hint| hint.split_once('/')) {
            Some(("label", key)) if check_label(key, &text).is_ok() => {
                kubelet.labels.insert(key.into(), text);
            }
            Some(("taint", key)) => {
                let Some((value, effect @ ("NoSchedule" | "PreferNoSchedule" | "NoExecute"))) =
                    text.split_once(':')
                else {
                    continue;
                };
                let is_own =
                    (group.spec.taints.iter()).any(|own| own.key == key && own.effect == effect);
                if !is_own && check_label(key, value).is_ok() {
                    kubelet.taints.push(Taint {
                        key: key.into(),
                        value: value.into(),
                        effect: effect.into(),
                    });
                }
            }
            Some(("resources", name)) if check_label(name, "").is_ok() => {
                if let Some(amount) = text
                    .parse()
                    .ok()
                    .filter(|amount| *amount >= Default::default())
                {
                    kubelet.set(name, amount, amount);
                }
            }
            _ => {}
        }
    }
}

/// Sets a tag, which takes the place of any label or taint that it was advertising.
pub(super) fn set(spec: &mut GroupSpec, key: &str, value: &str) {
    match key.strip_prefix(HINT).and_then(|hint| hint.split_once('/')) {
        Some(("label", label)) => {
            spec.labels.remove(label);
        }
        Some(("taint", taint)) => spec.taints.retain(|own| own.key != taint),
        _ => {}
    }
    spec.tags.insert(key.into(), value.into());
}

pub(super) fn remove(spec: &mut GroupSpec, key: &str) {
    spec.tags.remove(key);
    spec.aws.edits.removed_tags.insert(key.into());
}

pub(super) fn check(spec: &GroupSpec) -> Result<(), Problem> {
    if spec.tags.len() > 50 {
        return Err(Problem::at(
            "tags",
            "an Auto Scaling group has at most 50 tags",
        ));
    }
    for (key, value) in &spec.tags {
        if !(1..=128).contains(&key.chars().count()) || value.chars().count() > 256 {
            let cause = "a tag has a key of 1 to 128 characters and a value of at most 256";
            return Err(Problem::at(key, cause).within("tags"));
        }
    }
    Ok(())
}
