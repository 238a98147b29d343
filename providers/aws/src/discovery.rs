//! Which groups are ours.

use std::collections::BTreeMap;

use nodelab_provider_api::{
    Bounds, Error, ErrorKind, Result,
    driver::{ClusterMark, StaticGroup},
};

/// A tag's key, and its value unless any will do.
pub(crate) type WantedTag = (String, Option<String>);

pub(crate) struct Selection {
    /// The tags that a group must all have to be ours. If there are none, only the named groups are.
    pub(crate) tags: Vec<WantedTag>,
    pub(crate) named: BTreeMap<String, Bounds>,
}

impl Selection {
    pub(crate) fn new(specs: &[String], groups: Vec<StaticGroup>) -> Result<Self> {
        let tags = specs
            .iter()
            .map(|spec| parse(spec))
            .collect::<Result<Vec<_>>>()?;
        let mut named = BTreeMap::new();
        for group in groups {
            if named.insert(group.name.clone(), group.bounds).is_some() {
                return Err(Error::new(
                    ErrorKind::Configuration,
                    format!("the group {:?} is named twice", group.name),
                ));
            }
        }
        Ok(Self {
            tags: tags.concat(),
            named,
        })
    }

    pub(crate) fn includes(&self, name: &str, tags: &BTreeMap<String, String>) -> bool {
        let has = |(key, wanted): &WantedTag| {
            tags.get(key)
                .is_some_and(|value| wanted.as_ref().is_none_or(|wanted| wanted == value))
        };
        self.named.contains_key(name) || (!self.tags.is_empty() && self.tags.iter().all(has))
    }
}

/// Returns the tags that say which cluster a group belongs to. Cluster Autoscaler's tag comes last, as
/// the name in it is only a convention.
pub(crate) fn cluster_marks(tags: &BTreeMap<String, String>) -> Vec<ClusterMark> {
    let in_value = |kind, key: &str| {
        let name = tags.get(key).filter(|name| !name.is_empty())?;
        Some(ClusterMark::new(
            kind,
            name,
            format!("asg:tag={key}={name}"),
        ))
    };
    let in_key = |kind, prefix: &'static str| {
        tags.keys().filter_map(move |key| {
            let name = key.strip_prefix(prefix)?;
            let is_name = !matches!(name, "" | "enabled" | "disabled") && !name.contains('/');
            is_name.then(|| ClusterMark::new(kind, name, format!("asg:tag={key}")))
        })
    };
    (in_value("eks", "eks:cluster-name").into_iter())
        .chain(in_key("owner", "kubernetes.io/cluster/"))
        .chain(in_key(
            "owner",
            "sigs.k8s.io/cluster-api-provider-aws/cluster/",
        ))
        .chain(in_value("owner", "alpha.eksctl.io/cluster-name"))
        .chain(in_value("owner", "KubernetesCluster"))
        .chain(in_key("autoscaler", "k8s.io/cluster-autoscaler/"))
        .collect()
}

fn parse(spec: &str) -> Result<Vec<WantedTag>> {
    let refuse = |why: &str| {
        Error::new(
            ErrorKind::Configuration,
            format!("{spec:?} is not asg:tag=KEY[=VALUE],...: {why}"),
        )
    };
    let list = spec
        .strip_prefix("asg:tag=")
        .ok_or_else(|| refuse("it must begin with asg:tag="))?;
    let tag = |entry: &str| match entry.split_once('=').unwrap_or((entry, "")) {
        ("", _) => Err(refuse("a key is empty")),
        (key, value) => Ok((
            key.to_owned(),
            (!value.is_empty()).then(|| value.to_owned()),
        )),
    };
    list.split(',').map(tag).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_written_spec_reads_back(tags in prop::collection::vec(("[^,=]+", prop::option::of("[^,]+")), 1..5)) {
            let write = |(key, value): &WantedTag| value.as_ref().map_or(key.clone(), |value| format!("{key}={value}"));
            let spec = format!("asg:tag={}", Vec::from_iter(tags.iter().map(write)).join(","));
            prop_assert_eq!(parse(&spec), Ok(tags));
        }

        #[test]
        fn no_spec_selects_a_group_without_tags(spec in "(asg:tag=)?[a=,:]{0,5}") {
            let selection = Selection::new(&[spec], Vec::new());
            prop_assert!(!selection.is_ok_and(|selection| selection.includes("bare", &BTreeMap::new())));
        }
    }
}
