//! How a scale set's tags advertise its cluster, bounds, labels and taints.

use std::collections::BTreeMap;

use nodelab_input::Problem;
use nodelab_quantity::Quantity;

use crate::{
    GroupSpec, MockCloud, Taint,
    spec::PRICE_TAG,
    world::{Fleet, Group},
};

pub(super) type Tags = BTreeMap<String, String>;

pub(super) const AKS_POOL: &str = "aks-managed-poolName";
pub(super) const PRIORITY: &str = "kubernetes.azure.com/scalesetpriority";
const CLUSTER_NAME: &str = "cluster-autoscaler-name";
const LABEL: &str = "k8s.io_cluster-autoscaler_node-template_label_";
const TAINT: &str = "k8s.io_cluster-autoscaler_node-template_taint_";
const RESOURCE: &str = "k8s.io_cluster-autoscaler_node-template_resources_";
const MOST_TAGS: usize = 50;

/// Every tag of a scale set.
pub(super) fn of(fleet: &Fleet, set: &Group) -> Tags {
    if fleet.azure().self_tagged.contains(set.name()) {
        set.spec.tags.clone()
    } else {
        let mut tags = advertised(&set.spec);
        if let Some(price) = set.price() {
            tags.entry(PRICE_TAG.into()).or_insert(price.to_string());
        }
        tags
    }
}

/// Returns the tags of a group that a file or a test described. Raw tags override the others.
pub(super) fn advertised(spec: &GroupSpec) -> Tags {
    let cluster = spec.tagged_cluster();
    let mut tags = Tags::from([
        ("cluster-autoscaler-enabled".into(), "true".into()),
        (CLUSTER_NAME.into(), cluster.into()),
        ("min".into(), spec.min.to_string()),
        ("max".into(), spec.max.to_string()),
    ]);
    // AKS keeps the labels and taints of its pools to itself.
    if !spec.tags.contains_key(AKS_POOL) {
        for (key, value) in &spec.labels {
            tags.insert(format!("{LABEL}{}", escape(key)), value.clone());
        }
        for Taint { key, value, effect } in &spec.taints {
            tags.insert(
                format!("{TAINT}{}", escape(key)),
                format!("{value}:{effect}"),
            );
        }
    }
    tags.extend(spec.tags.clone());
    tags
}

/// Makes a group what tags written through the API say it is.
pub(super) fn adopt(spec: &mut GroupSpec, tags: Tags, most: u32) {
    let bound = |key| tags.get(key).and_then(|text| text.parse::<u32>().ok());
    spec.max = bound("max").unwrap_or(most).min(most);
    spec.min = bound("min").unwrap_or(0).min(spec.max);
    spec.foreign = (tags.get(CLUSTER_NAME)).is_some_and(|name| name != MockCloud::CLUSTER);
    if !spec.tags.contains_key(AKS_POOL) {
        spec.labels = labels(&tags).collect();
        spec.taints = taints(&tags).collect();
    }
    spec.tags = tags;
}

pub(super) fn labels(tags: &Tags) -> impl Iterator<Item = (String, String)> {
    under(tags, LABEL).map(|(key, value)| (unescape(key), value.to_owned()))
}

fn taints(tags: &Tags) -> impl Iterator<Item = Taint> {
    under(tags, TAINT).filter_map(|(key, text)| {
        let (value, effect) = text.split_once(':')?;
        ["NoSchedule", "PreferNoSchedule", "NoExecute"]
            .contains(&effect)
            .then(|| Taint {
                key: unescape(key),
                value: value.into(),
                effect: effect.into(),
            })
    })
}

pub(super) fn resources(tags: &Tags) -> impl Iterator<Item = (String, Quantity)> {
    under(tags, RESOURCE)
        .filter_map(|(name, amount)| Some((unescape(name).replace('_', "/"), amount.parse().ok()?)))
}

pub(super) fn check(spec: &GroupSpec) -> Result<(), Problem> {
    for (name, value) in &spec.tags {
        let cause = if name.is_empty() || name.len() > 512 || value.len() > 256 {
            "a tag on Azure has a name of 1 to 512 characters and a value of up to 256"
        } else if name.contains(['<', '>', '%', '&', '\\', '?', '/']) {
            "a tag's name on Azure cannot hold < > % & \\ ? or /"
        } else {
            continue;
        };
        return Err(Problem::at(name, cause).within("tags"));
    }
    if spec.tags.len() > MOST_TAGS {
        let cause = format!("a scale set has at most {MOST_TAGS} tags");
        return Err(Problem::at("tags", cause));
    }
    // Nodes take their taints from the spec alone, so a tag that promises more would lie.
    let mut promised: Vec<_> = taints(&spec.tags).collect();
    if spec.spot && spec.tags.contains_key(AKS_POOL) {
        promised.push(Taint {
            key: PRIORITY.into(),
            value: "spot".into(),
            effect: "NoSchedule".into(),
        });
    }
    match promised.iter().find(|taint| !spec.taints.contains(taint)) {
        Some(Taint { key, value, effect }) => Err(Problem::at(
            "taints",
            format!("the tags imply the taint {key}={value}:{effect}; list it here too"),
        )),
        None => Ok(()),
    }
}

fn under<'a>(tags: &'a Tags, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    tags.iter()
        .filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value.as_str())))
}

fn escape(key: &str) -> String {
    key.replace('_', "~2").replace('/', "_")
}

fn unescape(name: &str) -> String {
    name.replace('_', "/").replace("~2", "_")
}
