//! Cluster Autoscaler's template tags. A tag's name cannot hold `/`, so `_` stands for it and
//! `~2` for `_`.

use nodelab_provider_api::GroupOptions;
use nodelab_quantity::Quantity;

use crate::arm::model::ScaleSet;

const PREFIX: &str = "k8s.io_cluster-autoscaler_node-template_";

pub(crate) fn labels(set: &ScaleSet) -> impl Iterator<Item = (String, &str)> {
    hints(set, "label_").map(|(key, value)| (unescape(key), value))
}

/// Returns the key, value and effect of each taint tag.
pub(crate) fn taints(set: &ScaleSet) -> impl Iterator<Item = (String, &str, &str)> {
    hints(set, "taint_").filter_map(|(key, text)| {
        let (value, effect) = text.split_once(':')?;
        matches!(effect, "NoSchedule" | "PreferNoSchedule" | "NoExecute")
            .then(|| (unescape(key), value, effect))
    })
}

/// Returns the resource tags. In these, Cluster Autoscaler reads both `_` and `~2` as `/`.
pub(crate) fn resources(set: &ScaleSet) -> impl Iterator<Item = (String, Quantity)> {
    hints(set, "resources_").filter_map(|(name, amount)| {
        Some((
            name.replace("~2", "/").replace('_', "/"),
            amount.parse().ok()?,
        ))
    })
}

pub(crate) fn options(set: &ScaleSet) -> GroupOptions {
    GroupOptions::from_tags(hints(set, "autoscaling-options_"))
}

fn hints<'a>(set: &'a ScaleSet, kind: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    set.tags.iter().filter_map(move |(name, value)| {
        let key = name.strip_prefix(PREFIX)?.strip_prefix(kind)?;
        (!key.is_empty()).then_some((key, value.as_str()))
    })
}

fn unescape(name: &str) -> String {
    name.replace('_', "/").replace("~2", "_")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #[test]
        fn every_key_survives_escaping(key in "([a-z2.]{1,6}/)?[a-zA-Z2_.-]{1,9}", value in "[a-z]{0,4}") {
            let escaped: String = key.chars().map(|c| match c {
                '/' => "_".into(),
                '_' => "~2".into(),
                c => c.to_string(),
            }).collect();
            let set = ScaleSet::from(json!({"tags": {
                format!("{PREFIX}label_{escaped}"): value,
                format!("{PREFIX}taint_{escaped}"): format!("{value}:NoExecute"),
                format!("{PREFIX}taint_other"): "x:Sometimes",
            }}));
            prop_assert_eq!(labels(&set).collect::<Vec<_>>(), [(key.clone(), value.as_str())]);
            prop_assert_eq!(taints(&set).collect::<Vec<_>>(), [(key, value.as_str(), "NoExecute")]);
        }
    }
}
