//! Replacing nodes with one that costs less.
//!
//! The new node is launched first. Once it is ready the old ones are unneeded like any other, and
//! go by the ordinary rules.

use std::collections::BTreeMap;

use nodelab_scheduling::{Resources, Snapshot};

use super::{Order, Purpose, bins::Bins, disruption, market::Market};
use crate::{
    decide::{
        Plan, Situation, blockers,
        pack::{self, Packer},
        shrink::future_cluster,
    },
    observe::{
        census::{Group, Status},
        cloud::Menu,
        cluster::NodeRecord,
        memory::Swap,
    },
};

/// How many nodes one swap may replace.
const MOST_NODES: usize = 10;
/// Less than this an hour is rounding, and no saving.
const LEAST_SAVING: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SwapEnd {
    Over,
    /// The new node came, and took no other's place.
    InVain,
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    group: &'a Group,
    node: &'a NodeRecord,
    price: f64,
}

pub(crate) fn plan(situation: Situation<'_>, menu: &Menu, plan: &mut Plan) {
    if let Some(swap) = &situation.memory.pools.swap {
        plan.swap_end = end(situation, swap, plan);
        return;
    }
    if !is_at_rest(situation, plan) {
        return;
    }
    let pools = candidates(situation);
    if pools.is_empty() {
        return;
    }
    let market = Market::new(situation, menu);
    let future = future_cluster(situation);
    let order = pools.values().find_map(|nodes| {
        let allowed = disruption::allowance(situation, nodes[0].group, false, plan);
        if allowed == 0 {
            return None;
        }
        let together = (2..=allowed.min(nodes.len()).min(MOST_NODES)).rev();
        let singly = nodes.chunks(1);
        let mut sets = together.map(|count| &nodes[..count]).chain(singly);
        sets.find_map(|old| replacement(&market, &future, old))
    });
    plan.orders.extend(order);
}

fn end(situation: Situation<'_>, swap: &Swap, plan: &Plan) -> Option<SwapEnd> {
    let Situation { census, memory, .. } = situation;
    let mut members = census.groups.iter().flat_map(|group| &group.members);
    let new = members.find(|member| member.id.is_some() && member.id == swap.replacement);
    let is_going = |name| {
        memory.removals.contains_key(name) || plan.unneeded.iter().any(|(_, other)| other == name)
    };
    let is_staying = |name| {
        let mut nodes = census.groups.iter().flat_map(Group::nodes);
        nodes.any(|(member, node)| node.name() == name && member.status != Status::Leaving)
    };
    match new.map(|member| &member.status) {
        None if memory.pools.launches.contains_key(&swap.token) => None,
        None => Some(SwapEnd::Over),
        Some(Status::Provisioning | Status::Starting) => None,
        Some(Status::Ready) if swap.old.iter().any(is_going) => None,
        Some(_) if swap.old.iter().all(is_staying) => Some(SwapEnd::InVain),
        Some(_) => Some(SwapEnd::Over),
    }
}

/// A swap is judged against a cluster that nothing else is about to change.
fn is_at_rest(situation: Situation<'_>, plan: &Plan) -> bool {
    let Situation {
        cluster,
        census,
        memory,
        settings,
    } = situation;
    let waiting = cluster
        .waiting
        .values()
        .filter(|pod| pod.is_workload(settings));
    let stranded: usize = plan.unhelped.iter().map(|(pods, _)| pods.len()).sum();
    // An idle node, such as a useless swap leaves, is about to be removed, so no other swap may count on it.
    let has_idle_node = |group| {
        Group::nodes(group).any(|(_, node)| {
            disruption::is_settling(situation, group, node)
                && cluster.workload_on(node.name(), settings).next().is_none()
        })
    };
    !census.is_blind
        && !census.groups.iter().any(has_idle_node)
        && plan.is_idle()
        && plan.unneeded.is_empty()
        && memory.removals.is_empty()
        && !memory.pools.useless_swaps.holds(census.now)
        && waiting.count() <= stranded
        && (census.groups.iter()).all(|group| group.is_settled && !group.is_growing())
}

/// Returns the nodes that could be replaced, by pool, with the fewest pods to move first.
fn candidates(situation: Situation<'_>) -> BTreeMap<&str, Vec<Candidate<'_>>> {
    let Situation {
        cluster, settings, ..
    } = situation;
    let mut pools: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for group in &situation.census.groups {
        let (Some(pool), Some(price)) = (group.pool(), group.price) else {
            continue;
        };
        for (member, node) in group.nodes() {
            if member.status == Status::Ready
                && !disruption::is_settling(situation, group, node)
                && blockers::of_node(situation, group, member, node)
                    .next()
                    .is_none()
            {
                let candidate = Candidate { group, node, price };
                pools.entry(&**pool).or_default().push(candidate);
            }
        }
    }
    for nodes in pools.values_mut() {
        nodes.sort_by_cached_key(|one| cluster.workload_on(one.node.name(), settings).count());
    }
    pools
}

/// The one node that would take the pods of `old` which fit nowhere else, if it costs less.
fn replacement(market: &Market<'_>, future: &Snapshot, old: &[Candidate<'_>]) -> Option<Order> {
    let Situation {
        cluster, settings, ..
    } = market.situation;
    let mut future = future.clone();
    let names: Vec<_> = old.iter().map(|one| one.node.name().clone()).collect();
    for name in &names {
        future.remove_node(name);
    }
    let pods = names
        .iter()
        .flat_map(|name| cluster.workload_on(name, settings));
    let mut batches = pack::batches(pods.map(|pod| &pod.shape));
    let remade = Vec::from_iter(old.iter().map(|one| &one.node.shape));
    Packer::anywhere()
        .expecting(&remade)
        .pack(&mut future, &mut batches);

    // Most nodes are the right size already, and this says so without packing.
    let ceiling = old.iter().map(|one| one.price).sum::<f64>() - LEAST_SAVING;
    let mut requested = Resources::default();
    for pod in batches.iter().flatten() {
        requested += pod.requests();
    }
    let mut cheaper = (market.variant_choices.iter()).flat_map(|entry| {
        entry
            .pool_variant
            .items
            .iter()
            .take_while(|item| item.price < ceiling)
    });
    cheaper.find(|item| {
        let allocatable = &item.blueprint.shape.allocatable;
        requested
            .iter()
            .all(|(name, amount)| amount <= allocatable.get(name))
    })?;

    let mut bins = Bins::new(market, future, 1);
    bins.pack(&mut batches);
    let order = bins.orders(&Purpose::Swap(names), ceiling).pop();
    if batches.is_empty() { order } else { None }
}
