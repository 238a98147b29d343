//! Cluster Autoscaler's `node-template` tags.

use std::collections::BTreeMap;

use nodelab_provider_api::{GroupOptions, NodeInfo};
use nodelab_quantity::Quantity;

type Tags = BTreeMap<String, String>;

fn of_kind<'a>(tags: &'a Tags, kind: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    tags.iter().filter_map(move |(key, value)| {
        let name = key
            .strip_prefix("k8s.io/cluster-autoscaler/node-template/")?
            .strip_prefix(kind)?
            .strip_prefix('/')?;
        (!name.is_empty()).then_some((name, value.as_str()))
    })
}

pub(crate) fn options(tags: &Tags) -> GroupOptions {
    GroupOptions::from_tags(of_kind(tags, "autoscaling-options"))
}

/// Applies the label, taint and resource tags to a template. An invalid tag is logged and left out.
pub(super) fn apply(info: &mut NodeInfo, tags: &Tags) {
    for (key, value) in of_kind(tags, "label") {
        info.set_label(key, value);
    }
    for (key, text) in of_kind(tags, "taint") {
        match text.split_once(':') {
            Some((value, effect @ ("NoSchedule" | "PreferNoSchedule" | "NoExecute"))) => {
                info.set_taint(key, value, effect)
            }
            _ => tracing::warn!(key, text, "ignoring a taint tag that is not VALUE:EFFECT"),
        }
    }
    for (name, text) in of_kind(tags, "resources") {
        match text.parse::<Quantity>() {
            Ok(amount) if amount >= Quantity::default() => info.set_resource(name, amount, amount),
            _ => tracing::warn!(name, text, "ignoring a resource tag that is not an amount"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_taint_tag_gives_a_taint_only_with_a_real_effect(
            key in "[a-z./]{1,12}",
            value in "[a-z]{0,3}",
            effect in "NoSchedule|NoExecute|noschedule|NoSchedule:|",
        ) {
            let tag = (format!("k8s.io/cluster-autoscaler/node-template/taint/{key}"), format!("{value}:{effect}"));
            let (mut read, mut expected) = (NodeInfo::default(), NodeInfo::default());
            apply(&mut read, &Tags::from([tag]));
            if effect == "NoSchedule" || effect == "NoExecute" {
                expected.set_taint(&key, &value, &effect);
            }
            prop_assert_eq!(read, expected);
        }
    }
}
