//! Karpenter's `NodePool` as a kind of object. The judge knows what its spec means.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{ApiResource, GroupVersionKind};
use nodelab_judge::node_pool::Spec;
pub(crate) use nodelab_judge::node_pool::{check, length};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const GROUP: &str = "karpenter.sh";
pub(crate) const KIND: &str = "NodePool";

pub(crate) const CLASS_GROUP: &str = "karpenter.k8s.aws";
pub(crate) const CLASS_KIND: &str = "EC2NodeClass";

pub(crate) fn class_resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(CLASS_GROUP, "v1", CLASS_KIND))
}

pub(crate) fn resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1", KIND))
}

/// A note for each part of a node class that the mock does not follow.
pub(super) fn unsimulated(object: &Value) -> Vec<String> {
    const NOTHING: &str = "its pools may launch nothing";
    let spec = &object["spec"];
    let has = |key| !spec[key].is_null();
    let images = format!("{} {}", spec["amiFamily"], spec["amiSelectorTerms"]);
    let parts = [
        (
            has("kubelet"),
            "`kubelet`",
            "its Nodes report what the stock image does",
        ),
        (has("instanceStorePolicy"), "local disks", NOTHING),
        (
            has("capacityReservationSelectorTerms"),
            "capacity reservations",
            NOTHING,
        ),
        (has("placementGroupSelector"), "placement groups", NOTHING),
        (
            images.to_lowercase().contains("windows"),
            "Windows",
            NOTHING,
        ),
    ];
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    (parts.into_iter())
        .filter(|(is_used, ..)| *is_used && object["kind"] == CLASS_KIND)
        .map(|(_, part, effect)| {
            format!(
                "the {CLASS_KIND} {name} uses {part}, which nodelab does not simulate, so {effect}"
            )
        })
        .collect()
}

/// Static pools, which have `replicas`, are refused: the invariants would call their nodes futile.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodePool {
    api_version: String,
    kind: String,
    metadata: ObjectMeta,
    spec: Spec,
}

impl nodelab_objects::Decode for NodePool {}

#[cfg(test)]
mod tests {
    use crate::Scenario;

    #[test]
    fn a_world_needs_groups_or_a_catalogue_of_bounded_size() {
        let long = format!("catalogue: {{zones: [{}]}}", "a, ".repeat(5001));
        for (rest, cause) in [
            ("", "needs `groups` or a `catalogue`"),
            (&long, "5000 entries"),
        ] {
            let error = Scenario::parse("s", &format!("version: 1\n{rest}")).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }

    #[test]
    fn what_the_mock_lacks_of_a_node_class_is_noted() {
        let notes = |spec: &str| {
            let class = "apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: a}";
            let text =
                format!("version: 1\ncatalogue: {{}}\nsetup: [apply: {{{class}, spec: {spec}}}]");
            Scenario::parse("s", &text).unwrap().notes().join("\n")
        };
        assert_eq!(notes("{amiSelectorTerms: [{alias: al2023@latest}]}"), "");
        assert!(
            notes("{amiSelectorTerms: [{alias: windows2022@latest}]}").contains("a uses Windows")
        );
        assert!(notes("{kubelet: {maxPods: 20}}").contains("uses `kubelet`"));
    }

    #[test]
    fn mistakes_about_pools_are_refused_at_their_line() {
        let pool = |spec: &str| {
            format!(
                "- apply: {{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {{name: a}},\n    spec: {spec}}}\n"
            )
        };
        let then = |step: &str| format!("{}- {step}", pool("{}"));
        for (steps, line, cause) in [
            (pool("{limit: {cpu: 1}}"), 5, "no field `limit`"),
            (pool("{limits: {cpu: lots}}"), 5, "lots"),
            (
                pool("{disruption: {budgets: [{nodes: 120%}]}}"),
                5,
                "a count or a percentage",
            ),
            (pool("{disruption: {consolidateAfter: soon}}"), 5, "soon"),
            (
                pool("{template: {spec: {requirements: [{key: a, operator: Gt}]}}}"),
                5,
                "Gt needs one whole number",
            ),
            (
                then("fault: {kind: stockout, pool: b}"),
                6,
                "no NodePool is called \"b\"",
            ),
            (
                then("expect: {pools: {b: {ready: 1}}, within: 1s}"),
                6,
                "no NodePool is called \"b\"",
            ),
            (
                then("expect: {pools: {a: {}}, within: 1s}"),
                6,
                "could never fail",
            ),
            (
                then("expect: {pools: {a: {cost: 2..1}}, within: 1s}"),
                6,
                "is not a price",
            ),
        ] {
            let text = format!("version: 1\ncatalogue: {{}}\nsteps:\n{steps}");
            let message = Scenario::parse("s", &text).unwrap_err().to_string();
            assert!(
                message.starts_with(&format!("s:{line}:")) && message.contains(cause),
                "{message}"
            );
        }
    }
}
