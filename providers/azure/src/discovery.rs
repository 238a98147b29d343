//! Which scale sets are ours, and their bounds.

use nodelab_provider_api::{
    Bounds, Result,
    driver::{ClusterMark, StaticGroup},
};

use crate::{arm::model::ScaleSet, builder::misconfigured};

#[derive(Debug, Default)]
pub(crate) struct Selector {
    pub(crate) named: Vec<StaticGroup>,
    /// The tags that a scale set must all have. If there are none, only the named sets are ours.
    tags: Vec<(String, String)>,
    min: Option<u32>,
    max: Option<u32>,
}

impl Selector {
    pub(crate) fn new(specs: &[String], named: Vec<StaticGroup>) -> Result<Self> {
        if specs.is_empty() && named.is_empty() {
            return Err(misconfigured(
                "name a scale set, or give a discovery spec such as label:cluster-autoscaler-name=CLUSTER",
            ));
        }
        let mut selector = Self {
            named,
            ..Self::default()
        };
        for spec in specs {
            selector.add(spec).map_err(|why| {
                misconfigured(format!(
                    "{spec:?} is not label:KEY=VALUE[,KEY=VALUE]: {why}"
                ))
            })?;
        }
        Ok(selector)
    }

    fn add(&mut self, spec: &str) -> Result<(), &'static str> {
        let pairs = spec
            .strip_prefix("label:")
            .ok_or("it must begin with label:")?;
        let tags_before = self.tags.len();
        for pair in pairs.split(',') {
            let (key, value) = (pair.split_once('='))
                .filter(|(key, value)| !key.is_empty() && !value.is_empty())
                .ok_or("every part needs a key and a value")?;
            let number = || {
                value
                    .parse()
                    .map_err(|_| "min and max must be whole numbers")
            };
            match key {
                "min" => self.min = Some(number()?),
                "max" => self.max = Some(number()?),
                _ => self.tags.push((key.into(), value.into())),
            }
        }
        if self.tags.len() == tags_before {
            return Err("it names no tag, and would match every cluster's scale sets");
        }
        match self.min.zip(self.max) {
            Some((min, max)) if min > max => Err("min is above max"),
            _ => Ok(()),
        }
    }

    /// Returns a scale set's bounds, or `None` if the set is not ours.
    pub(crate) fn bounds(&self, set: &ScaleSet) -> Option<Result<Bounds>> {
        if let Some(named) = self.named.iter().find(|named| set.is_called(&named.name)) {
            return Some(Ok(named.bounds));
        }
        let has = |(key, value): &(String, String)| set.tag(key) == Some(value);
        (!self.tags.is_empty() && self.tags.iter().all(has)).then(|| self.tagged_bounds(set))
    }

    fn tagged_bounds(&self, set: &ScaleSet) -> Result<Bounds> {
        let wrong = |why: String| misconfigured(format!("scale set {}: {why}", set.name));
        let bound = |key, default: Option<u32>| match set.tag(key) {
            Some(text) => (text.parse())
                .map_err(|_| wrong(format!("the tag {key}={text:?} is not a whole number"))),
            None => default.ok_or_else(|| wrong(format!("it has no tag called {key}"))),
        };
        let min = bound("min", self.min)?;
        let max = bound("max", self.max)?;
        if min > max {
            return Err(wrong(format!("min {min} is above max {max}")));
        }
        Ok(Bounds { min, max })
    }
}

/// Returns the tags that say which cluster a scale set belongs to.
pub(crate) fn cluster_marks(set: &ScaleSet) -> Vec<ClusterMark> {
    const OWNER_PREFIXES: [&str; 2] = [
        "kubernetes.io_cluster_",
        "sigs.k8s.io_cluster-api-provider-azure_cluster_",
    ];
    let owners = set.tags.iter().filter_map(|(key, value)| {
        let name = OWNER_PREFIXES.iter().find_map(|it| key.strip_prefix(it))?;
        Some(ClusterMark::new(
            "owner",
            name,
            format!("label:{key}={value}"),
        ))
    });
    let named = ["aks-managed-resourceNameSuffix", "cluster-autoscaler-name"].map(|key| {
        let name = set.tag(key).filter(|name| !name.is_empty())?;
        Some(ClusterMark::new(key, name, format!("label:{key}={name}")))
    });
    owners.chain(named.into_iter().flatten()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn set(tags: serde_json::Value) -> ScaleSet {
        ScaleSet::from(json!({"name": "workers", "tags": tags}))
    }

    #[test]
    fn specs_are_anded_and_tags_override_their_bounds() {
        let specs = ["label:a=1,min=1,max=5".into(), "label:b=2".into()];
        let selector = Selector::new(&specs, Vec::new()).unwrap();
        assert!(selector.bounds(&set(json!({"a": "1"}))).is_none());
        let bounds = selector.bounds(&set(json!({"a": "1", "b": "2", "max": "9"})));
        assert_eq!(bounds, Some(Ok(Bounds { min: 1, max: 9 })));
    }

    #[test]
    fn bad_specs_are_refused() {
        for spec in [
            "",
            "label:",
            "asg:tag=a",
            "label:a",
            "label:a=",
            "label:min=1,max=2",
            "label:a=1,min=x",
            "label:a=1,min=2,max=1",
        ] {
            assert!(Selector::new(&[spec.into()], Vec::new()).is_err(), "{spec}");
        }
    }

    proptest! {
        #[test]
        fn a_spec_matches_its_own_value_and_no_longer_one(key in "[a-l][a-z_.-]{0,9}", value in "[^,]{1,9}") {
            let selector = Selector::new(&[format!("label:{key}={value},min=0,max=1")], Vec::new()).unwrap();
            let [same, longer] = [value.clone(), value + "-other"].map(|value| set(json!({&key: value})));
            prop_assert!(selector.bounds(&same).is_some());
            prop_assert!(selector.bounds(&longer).is_none());
        }

        #[test]
        fn no_spec_matches_a_set_without_tags(spec in "(label:)?(min|max|[a-b=,:0-9]){0,12}") {
            if let Ok(selector) = Selector::new(&[spec], Vec::new()) {
                prop_assert!(selector.bounds(&set(serde_json::Value::Null)).is_none());
            }
        }
    }
}
