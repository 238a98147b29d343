//! Karpenter's `NodePool` as a kind of object. The judge knows what its spec means.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{ApiResource, GroupVersionKind};
use nodelab_judge::node_pool::Spec;
pub(crate) use nodelab_judge::node_pool::{check, length};
use serde::{Deserialize, Serialize};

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
