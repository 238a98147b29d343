//! What to launch for the pods that nothing on its way will take.

use super::{Purpose, bins::Bins, market::Market};
use crate::{
    decide::{
        Obstacle, Plan, Situation,
        pack::{self, Batch},
        prospects::{Prospects, pending},
    },
    observe::cloud::Menu,
};

pub(crate) fn plan(situation: Situation<'_>, menu: &Menu, plan: &mut Plan) {
    let pods: Vec<_> = pending(situation).collect();
    if pods.is_empty() {
        return;
    }
    let mut prospects = Prospects::new(situation, plan);
    let mut batches = prospects.settle(&pods, plan);
    if batches.is_empty() || situation.census.is_blind || is_gathering(situation, &batches) {
        return;
    }
    let most = match situation.settings.growth.max_nodes_per_loop {
        0 => usize::MAX,
        most => most as usize,
    };
    let market = Market::new(situation, menu);
    let mut bins = Bins::new(&market, prospects.cluster, most);
    bins.pack(&mut batches);
    bins.pack_in_known_domains(&mut batches);
    for batch in &batches {
        explain(&market, &bins, batch, plan);
    }
    plan.orders = bins.orders(&Purpose::Growth, f64::INFINITY);

    let census = situation.census;
    let is_calm = plan.orders.is_empty() && !census.groups.iter().any(|group| group.is_growing());
    if is_calm && census.sizes.due_a_trial().next().is_some() {
        let market = Market::new(situation, menu).on_trial();
        let mut trial = Bins::new(&market, bins.cluster, 1);
        trial.pack(&mut batches);
        plan.orders = trial.orders(&Purpose::Trial, f64::INFINITY);
    }
    for order in &plan.orders {
        let group = order.origin.group();
        (plan.intended).extend(order.pods.iter().map(|pod| (pod.clone(), group.clone())));
    }
}

/// Pods that come together should share nodes, so a launch waits for a lull, though not for long.
/// With the usual scan interval the two times are Karpenter's, 1 s and 10 s.
fn is_gathering(situation: Situation<'_>, batches: &[Batch]) -> bool {
    let Situation {
        cluster,
        census,
        settings,
        ..
    } = situation;
    let lull = settings.scan_interval / 10;
    let longest = settings.scan_interval;
    let mut arrivals = cluster
        .waiting
        .values()
        .filter(|pod| pod.is_workload(settings));
    let unserved = batches.iter().flatten();
    let mut unserved = unserved.filter_map(|pod| cluster.pod(&pack::key(pod)));
    arrivals.any(|pod| census.now - pod.since < lull)
        && unserved.all(|pod| census.now - pod.since < longest)
}

fn explain(market: &Market<'_>, bins: &Bins<'_, '_>, batch: &Batch, plan: &mut Plan) {
    let mut reasons = Vec::new();
    let groups = &market.situation.census.groups;
    for (pool_variant, verdict) in
        market.verdicts_within(&bins.room, &bins.cluster.prepare(&batch[0]))
    {
        // A pool that could help was only left for the next loop.
        let Err(obstacle) = verdict else { return };
        let name = &pool_variant.pool.name;
        let in_the_way = groups.iter().filter(|group| match obstacle {
            Obstacle::PoolLimit(_) => group.pool() == Some(name),
            _ => matches!(obstacle, Obstacle::Limit(_)),
        });
        plan.starved
            .extend(in_the_way.map(|group| group.id.clone()));
        reasons.push(format!("{name}: {obstacle}"));
    }
    if reasons.is_empty() {
        reasons.push("there is no NodePool".into());
    }
    let pods = batch.iter().map(pack::key).collect();
    plan.unhelped.push((pods, reasons.join("; ")));
}
