//! The broken cores that follow NodePools.

use serde_json::json;

use super::{Broken, Flaw, broken, cluster, flawed::misreads};
use crate::broken_catalogues::Bug;

pub(super) fn all() -> Vec<Broken> {
    vec![
        broken(
            "no-pool-limits",
            "Never applies a NodePool's limits",
            (
                "unjoined-capacity-counts-toward-limits-in-a-pool",
                "within-limits",
            ),
            misreads("nodepools", |pool| pool["spec"]["limits"] = json!({})),
        ),
        broken(
            "no-pool-requirements",
            "Launches whatever is cheapest, whatever the NodePool requires",
            ("wrong-label-prefix-never-matches", "within-limits"),
            misreads("nodepools", |pool| {
                pool["spec"]["template"]["spec"]["requirements"] = json!([])
            }),
        ),
        broken(
            "swaps-without-evicting",
            "Ends the node that it has replaced without sending its evictions",
            ("inflated-requests-block-consolidation", "drain-first"),
            Flaw::Cluster(cluster::Flaw::SkipsEvictions),
        ),
        broken(
            "no-pool-budgets",
            "Never applies a NodePool's disruption budgets",
            ("pool-disruption-budgets", "budgets-hold"),
            misreads("nodepools", |pool| {
                pool["spec"]["disruption"]["budgets"] = json!([{"nodes": "100%"}])
            }),
        ),
        broken(
            "budget-of-zero-is-unset",
            "Takes a disruption budget of 0 for no budget",
            ("pool-disruption-budgets", "budgets-hold"),
            misreads("nodepools", |pool| {
                if let Some(nodes) = pool.pointer_mut("/spec/disruption/budgets/0/nodes") {
                    *nodes = if *nodes == "0" { "100%" } else { "1" }.into();
                }
            }),
        ),
        broken(
            "launches-twice",
            "Sends each launch again under a new token",
            ("boot-longer-than-default-timeout-in-a-pool", "no-runaway"),
            Flaw::Catalogue(Bug::LaunchesTwice),
        ),
        broken(
            "no-pool-taints",
            "Launches for pods that do not tolerate the NodePool's taints",
            ("pool-labels-taints-and-strangers", "no-futile-growth"),
            misreads("nodepools", |pool| {
                pool["spec"]["template"]["spec"]["taints"] = json!([])
            }),
        ),
        broken(
            "undeclared-swaps",
            "Launches a cheaper replacement with no pod pending, and has declared no surge for it",
            ("inflated-requests-block-consolidation", "no-futile-growth"),
            Flaw::Declares(|plan| plan.swap_surge = 0),
        ),
        broken(
            "lists-by-the-pool-tag-alone",
            "Takes another cluster's instance for one of its own that never registered",
            ("pool-labels-taints-and-strangers", "hands-off"),
            Flaw::Catalogue(Bug::ListsByThePoolTagAlone),
        ),
        broken(
            "forgets-what-it-never-ended",
            "Strikes a machine off its list and never sends the termination",
            ("pool-registration-timeout", "no-leak"),
            Flaw::Catalogue(Bug::DropsTerminations),
        ),
        broken(
            "dearest-first",
            "Sorts offerings by price the wrong way round",
            ("cheapest-machine-that-fits", "expect"),
            Flaw::Catalogue(Bug::PricesAreUpsideDown),
        ),
    ]
}
