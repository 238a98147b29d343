//! What each NodePool would launch for a pod.

use futures::future::BoxFuture;
use kube::api::ListParams;
use nodelab_objects::Api;
use nodelab_provider_api::OfferingId;
use nodelab_scheduling::{NodeState, PodShape, Snapshot};

use super::Obstacle;
use crate::{
    decide::{Market, Situation},
    error::Error,
    observe::{
        cloud::PoolVariant,
        cluster::{NodePool, has_code, in_time},
    },
};

/// Returns whether the cluster has any Karpenter NodePool.
pub fn has_node_pools(client: &kube::Client) -> BoxFuture<'_, Result<bool, Error>> {
    Box::pin(async move {
        let pools = Api::<NodePool>::all(client.clone());
        match in_time(pools.list(&ListParams::default().limit(1))).await {
            Ok(page) => Ok(!page.items.is_empty()),
            Err(error) if has_code(&error, 404) => Ok(false),
            Err(error) => Err(error.into()),
        }
    })
}

/// A report on whether one NodePool would launch a node for a pod.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PoolReport {
    /// The pool's name.
    pub name: String,
    /// The reason why the pool would not launch a node for the pod, or `None` if it would.
    pub obstacle: Option<Obstacle>,
    /// A hint that names the right prefix, if the pod asks for a label that offerings have only under another prefix.
    pub hint: Option<String>,
    /// The offerings that the pool would choose among if the pod had a node to itself, cheapest first.
    pub candidates: Vec<Candidate>,
}

/// An offering that a pod fits.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    /// The offering's machine type, zone and capacity type.
    pub offering: OfferingId,
    /// The offering's price per hour.
    pub hourly_price: f64,
    /// The resource that more pods like this one would use up first.
    pub binding_resource: String,
    /// The share of the binding resource that the pod and the DaemonSets request.
    pub requested_share: f64,
    /// How many pods like this one the node has room for.
    pub pods_that_fit: i64,
}

/// The problems of a NodePool that do not depend on any pod.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PoolCheck {
    /// The pool's name.
    pub name: String,
    /// The number of offerings that meet the pool's requirements.
    pub offerings: usize,
    /// The reasons why the pool can launch nothing.
    pub problems: Vec<String>,
    /// The pool's settings that this autoscaler does not act on.
    pub not_acted_on: Vec<String>,
}

impl PoolCheck {
    pub(super) fn of(pool_variant: &PoolVariant) -> Self {
        Self {
            name: pool_variant.pool.name.to_string(),
            offerings: pool_variant.items.len(),
            problems: pool_variant
                .pool
                .problem
                .iter()
                .chain(&pool_variant.unmet)
                .cloned()
                .collect(),
            not_acted_on: pool_variant.unheeded.clone(),
        }
    }
}

pub(super) fn reports(
    situation: Situation<'_>,
    cluster: &Snapshot,
    pod: &PodShape,
) -> Vec<PoolReport> {
    let Some(menu) = &situation.census.menu else {
        return Vec::new();
    };
    let halted = !situation.census.is_healthy(&situation.settings.unready);
    let market = Market::new(situation, menu);
    let verdicts = market.verdicts(cluster, pod).into_iter();
    verdicts
        .map(|(pool_variant, verdict)| {
            let choices = verdict.iter().flatten();
            let candidates = choices
                .map(|one| candidate(&one.item.origin.offering, one.item.price, &one.node, pod))
                .collect();
            let obstacle = verdict
                .err()
                .or(halted.then_some(Obstacle::ClusterUnhealthy));
            PoolReport {
                name: pool_variant.pool.name.to_string(),
                hint: match &obstacle {
                    Some(Obstacle::Misfit(misfit)) => menu.prefix_hint(&misfit.to_string()),
                    _ => None,
                },
                obstacle,
                candidates,
            }
        })
        .collect()
}

fn candidate(offering: &OfferingId, price: f64, node: &NodeState, pod: &PodShape) -> Candidate {
    let free = node.free();
    let times = |(name, each): &(&str, i64)| free.get(name) as f64 / *each as f64;
    let tightest = pod
        .requests()
        .iter()
        .min_by(|a, b| times(a).total_cmp(&times(b)));
    let (name, each) = tightest.unwrap_or(("pods", 1));
    let requested = node.requested().get(name).saturating_add(each);
    Candidate {
        offering: offering.clone(),
        hourly_price: price,
        binding_resource: name.to_owned(),
        requested_share: requested as f64 / node.shape().allocatable.get(name).max(1) as f64,
        pods_that_fit: free.get(name) / each.max(1),
    }
}
