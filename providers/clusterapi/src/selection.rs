//! Which objects are our groups: Cluster Autoscaler's discovery grammar, and groups named outright.

use std::{
    collections::{BTreeMap, BTreeSet},
    str::FromStr,
};

use nodelab_provider_api::{Bounds, Error, ErrorKind, Result, driver::StaticGroup};

use crate::model::{Kind, Labels, Object};

#[derive(Debug)]
pub(crate) struct Selection {
    specs: Vec<Spec>,
    /// The bounds of the groups that are named explicitly, by id.
    pub(crate) named: BTreeMap<String, Bounds>,
}

#[derive(Debug, Default, PartialEq)]
struct Spec {
    namespace: Option<String>,
    cluster: Option<String>,
    labels: Vec<(String, String)>,
}

pub(crate) fn is_object_name(name: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.starts_with(is_edge) && name.chars().all(|c| is_edge(c) || "-.".contains(c))
}

impl FromStr for Spec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = |why: &str| {
            Error::new(
                ErrorKind::Configuration,
                format!("discovery spec {text:?}: {why}"),
            )
        };
        let terms = text.strip_prefix("clusterapi:");
        let terms = terms.ok_or_else(|| refuse("it must begin with `clusterapi:`"))?;
        let mut spec = Self::default();
        for term in terms.split(',').filter(|term| !term.is_empty()) {
            let is_word = |word: &str, extra: &str| {
                (word.chars()).all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
            };
            let pair = term.split_once('=');
            let (key, value) = pair
                .filter(|(key, value)| {
                    !key.is_empty() && is_word(key, "-_./") && is_word(value, "-_.")
                })
                .ok_or_else(|| refuse(&format!("{term:?} is not KEY=VALUE")))?;
            match key {
                // An unset shell variable must not widen discovery to other clusters.
                "namespace" | "clusterName" if !is_object_name(value) => {
                    return Err(refuse(&format!("{value:?} is not a valid {key}")));
                }
                "namespace" => spec.namespace = Some(value.into()),
                "clusterName" => spec.cluster = Some(value.into()),
                _ => spec.labels.push((key.into(), value.into())),
            }
        }
        Ok(spec)
    }
}

impl Spec {
    fn matches(&self, object: &Object, cluster: &str) -> bool {
        let metadata = &object.metadata;
        (self.namespace.as_ref()).is_none_or(|namespace| *namespace == metadata.namespace)
            && self.cluster.as_ref().is_none_or(|wanted| wanted == cluster)
            && (self.labels.iter()).all(|(key, value)| metadata.labels.get(key) == Some(value))
    }
}

impl Selection {
    pub(crate) fn new(specs: &[String], groups: &[StaticGroup]) -> Result<Self> {
        let mut specs = (specs.iter().map(|spec| spec.parse())).collect::<Result<Vec<Spec>>>()?;
        if specs.is_empty() && groups.is_empty() {
            specs.push(Spec::default());
        }
        let mut named = BTreeMap::new();
        for group in groups {
            let is_id = matches!(group.name.split('/').collect::<Vec<_>>()[..], [kind, namespace, name]
                if Kind::ALL.map(Kind::name).contains(&kind) && is_object_name(namespace) && is_object_name(name));
            if !is_id {
                let why = format!(
                    "{:?} is not an id such as MachineDeployment/default/workers",
                    group.name
                );
                return Err(Error::new(ErrorKind::Configuration, why));
            }
            named.insert(group.name.clone(), group.bounds);
        }
        Ok(Self { specs, named })
    }

    /// The namespaces to list; `None` is all of them.
    pub(crate) fn scopes(&self) -> BTreeSet<Option<&str>> {
        let scopes: BTreeSet<_> = (self.specs.iter().map(|spec| spec.namespace.as_deref()))
            .chain(self.named.keys().map(|id| id.split('/').nth(1)))
            .collect();
        match scopes.contains(&None) {
            true => [None].into(),
            false => scopes,
        }
    }

    pub(crate) fn discovers(&self, object: &Object, cluster: &str) -> bool {
        self.specs.iter().any(|spec| spec.matches(object, cluster))
    }
}

/// A label selector for the Machines of these clusters, as narrow as equality allows.
pub(crate) fn of_clusters<'a>(label: &str, clusters: impl Iterator<Item = &'a str>) -> Labels {
    match clusters
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect::<Vec<_>>()[..]
    {
        [only] if !only.is_empty() => [(label.into(), only.into())].into(),
        _ => Labels::new(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_spec_gives_back_its_terms(
            namespace in proptest::option::of("[a-z][a-z0-9-]{0,8}"),
            cluster in proptest::option::of("[a-z][a-z0-9.-]{0,8}"),
            labels in proptest::collection::vec(("[a-z.]{1,6}/[a-zA-Z_]{1,6}", "[a-zA-Z0-9._-]{0,6}"), 0..3),
        ) {
            let terms: Vec<_> = (namespace.iter().map(|value| format!("namespace={value}")))
                .chain(labels.iter().map(|(key, value)| format!("{key}={value}")))
                .chain(cluster.iter().map(|value| format!("clusterName={value}")))
                .collect();
            let parsed: Spec = format!("clusterapi:{}", terms.join(",")).parse().unwrap();
            prop_assert_eq!(parsed, Spec { namespace, cluster, labels });
        }

        #[test]
        fn any_text_is_read_or_refused_by_name(terms in "(namespace=|[a-z=,:/ é?]){0,12}") {
            match format!("clusterapi:{terms}").parse::<Spec>() {
                Ok(spec) => prop_assert!(spec.namespace.is_none_or(|name| !name.contains(['/', '?', ' ']))),
                Err(error) => prop_assert!(error.message().contains(&terms)),
            }
        }
    }

    #[test]
    fn a_spec_that_would_match_too_much_is_refused() {
        for bad in [
            "clusterapi",
            "asg:tag=a",
            "clusterapi:clusterName=",
            "clusterapi:a",
            "clusterapi:a=b=c",
        ] {
            assert!(bad.parse::<Spec>().is_err(), "{bad}");
        }
    }
}
