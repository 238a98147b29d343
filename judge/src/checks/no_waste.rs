//! Growth stays near what a simple packing needs.

use std::{cmp::Reverse, collections::BTreeMap};

use nodelab_scheduling::{Resources, Snapshot};

use crate::{
    deed::Deed,
    excuses::Excuses,
    facts::{Facts, Model, Pod, Supply, cached_by_class, fits_any},
};

pub(super) fn check(deed: &Deed, facts: &Facts, excuses: &mut Excuses) -> Option<String> {
    let Deed::Growth(growth) = deed else {
        return None;
    };
    // More nodes than the pods and the surge are a runaway, and two nodes are within every bound.
    let (supply, coming) = excuses.unpaid_growth(facts, growth, |supply, coming| {
        let most = supply.claimants.len() + facts.terms.surge as usize;
        let is_in_doubt = !supply.helped.is_empty() && (3..=most).contains(&coming);
        is_in_doubt
            .then(|| packed(supply, facts))
            .map(|it| it + (it / 2).max(1))
    })?;
    let pods = supply.claimants.len();
    let enough = packed(&supply, facts);
    Some(format!(
        "{}, which makes {coming} nodes on their way for {pods} pending pods that fit on {enough}",
        growth.resize.describe()
    ))
}

/// Returns how many nodes the pods need, on whichever kind of incoming node needs the most.
fn packed(supply: &Supply<'_>, facts: &Facts) -> usize {
    let runs = supply
        .claimants
        .chunk_by(|a, b| a.alone.class() == b.alone.class() && a.has_ties == b.has_ties);
    let replicas: Vec<_> = runs.map(|run| (run[0], run.len())).collect();
    let on = |model: &&Model| first_fit_decreasing(&replicas, model, facts);
    supply.all_models.iter().map(on).max().unwrap_or(0)
}

/// Returns how many nodes of this model the pods need. A pod that is tied to other pods, volumes or a host
/// port, or that may not fit such a node, gets a node to itself.
fn first_fit_decreasing(replicas: &[(&Pod, usize)], model: &Model, facts: &Facts) -> usize {
    let node = facts.at_least(model);
    let mut least = Snapshot::new();
    let room = node.free();
    least.insert(node);
    let mut fits = cached_by_class(|pod| fits_any(pod, &least));
    let mut sizes = BTreeMap::new();
    let mut solitary = 0;
    for (pod, count) in replicas {
        if pod.has_ties || !fits(&pod.alone) {
            solitary += count;
            continue;
        }
        let requests = pod.alone.requests();
        let order = (
            copies(requests, &room),
            Reverse(Vec::from_iter(requests.iter())),
        );
        sizes.entry(order).or_insert((requests, 0)).1 += count;
    }
    let mut nodes: Vec<Resources> = Vec::new();
    for (requests, mut left) in sizes.into_values() {
        let mut next = 0;
        while left > 0 {
            let is_new = next == nodes.len();
            if is_new {
                nodes.push(room.clone());
            }
            let fitting = copies(requests, &nodes[next]).max(is_new.into());
            for _ in 0..usize::try_from(fitting).unwrap_or(usize::MAX).min(left) {
                nodes[next] = nodes[next].minus(requests);
                left -= 1;
            }
            next += 1;
        }
    }
    nodes.len() + solitary
}

/// How many such pods fit in the room.
fn copies(requests: &Resources, room: &Resources) -> i64 {
    let each = (requests.iter()).map(|(resource, amount)| room.get(resource) / amount.max(1));
    each.min().unwrap_or(i64::MAX)
}
