//! Which groups to grow, and by how much.

use nodelab_scheduling::NodeState;

use super::{
    Obstacle, Plan, Situation, balance,
    bids::Bids,
    expander,
    pack::{self, Batch, Packer},
    prospects::{Prospects, pending, prefix},
    supply::Supply,
};
use crate::observe::{cloud::GroupId, cluster::Key};

/// Bounds the work of one loop. Pods that spread over zones can take a round for each node.
const MOST_ROUNDS: usize = 100;

#[derive(Debug)]
pub(crate) struct Increase {
    pub(crate) group: GroupId,
    pub(crate) from: u32,
    pub(crate) count: u32,
    pub(crate) pods: Vec<Key>,
    /// Whether it tests a template that real nodes have contradicted.
    pub(crate) is_trial: bool,
}

impl Prospects<'_> {
    /// The groups to grow next, each with the most nodes that it should add.
    fn next_round(
        &self,
        bids: &mut Bids,
        batches: &[Batch],
        random: &mut fastrand::Rng,
    ) -> Vec<(usize, u32)> {
        let Situation {
            cluster,
            settings,
            census,
            ..
        } = self.situation;
        let bids = bids.collect(self, batches);
        let bidders: Vec<_> = bids
            .iter()
            .map(|bid| (bid.index, bid.template, bid.estimate.has_failed_these_pods))
            .collect();
        let Some(winner) = expander::choose(
            bids,
            &settings.growth.expanders,
            &cluster.priorities,
            random,
        ) else {
            return Vec::new();
        };
        let mut peers = vec![(winner.index, winner.template)];
        if settings.balancing.enabled {
            let mut served: Vec<_> = batches
                .iter()
                .map(|batch| self.cluster.prepare(&batch[0]))
                .collect();
            served.retain(|prepared| prepared.admits_new(winner.template));
            let similar = bidders
                .into_iter()
                .filter(|(index, template, has_failed_these_pods)| {
                    *index != winner.index
                        && *has_failed_these_pods <= winner.estimate.has_failed_these_pods
                        && balance::are_similar(winner.template, template, &settings.balancing)
                        && served.iter().all(|prepared| prepared.admits_new(template))
                });
            peers.extend(similar.map(|(index, template, _)| (index, template)));
        }
        let size = |&(index, template): &(usize, &NodeState)| {
            (
                census.groups[index].target + self.added[index],
                self.room(index, template).unwrap_or(0),
            )
        };
        let shares = balance::share(
            &peers.iter().map(size).collect::<Vec<_>>(),
            winner.estimate.nodes,
        );
        peers
            .iter()
            .map(|(index, _)| *index)
            .zip(shares)
            .filter(|(_, count)| *count > 0)
            .collect()
    }

    /// Adds as many nodes as `batches` can use, up to `limit`, and says whether it added any.
    fn grow(
        &mut self,
        index: usize,
        supply: &mut Supply,
        limit: u32,
        batches: &mut Vec<Batch>,
        plan: &mut Plan,
    ) -> bool {
        let template = &supply.template().clone();
        let limit = limit.min(self.room(index, template).unwrap_or(0));
        self.rounds += 1;
        let prefix = format!("{}{:03}~", prefix(index), self.rounds);
        let packed = Packer::within(&prefix)
            .adding(supply, limit)
            .pack(&mut self.cluster, batches);
        self.added[index] += packed.nodes_added;
        self.totals.add(template.shape(), packed.nodes_added.into());
        self.pods[index].extend(packed.placed.iter().map(|(pod, _)| pack::key(pod)));
        self.note(&packed.placed, plan);
        // Pods in a new place can make an old one acceptable to those that follow or spread.
        if batches.iter().any(|batch| batch[0].depends_on_other_pods()) {
            let placed = Packer::anywhere().pack(&mut self.cluster, batches).placed;
            self.note(&placed, plan);
        }
        packed.nodes_added > 0
    }

    /// Launches one node of a group whose template promises what its real nodes lacked, or a zone
    /// that the cloud has passed over before.
    fn try_templates(&mut self, batches: &mut Vec<Batch>, plan: &mut Plan) -> Vec<usize> {
        let situation = self.situation;
        let mut tried = Vec::new();
        for (index, group) in situation.census.groups.iter().enumerate() {
            if batches.is_empty() {
                break;
            }
            let Some(advertised) = &group.on_trial else {
                continue;
            };
            let has_spare = group.nodes().any(|(_, node)| {
                situation.is_being_removed(node)
                    || situation
                        .of_node(node)
                        .is_some_and(|known| known.unneeded_since.is_some())
            });
            let is_calm = !has_spare && !group.is_growing() && self.added[index] == 0;
            if !is_calm {
                continue;
            }
            let mut supply = Supply::of(group, advertised, situation.cluster);
            if self.grow(index, &mut supply, 1, batches, plan) {
                tried.push(index);
            }
        }
        tried
    }

    fn reach_minimums(&mut self) {
        for (index, group) in self.situation.census.groups.iter().enumerate() {
            let Some(template) = self.supplies[index].as_ref().map(Supply::template) else {
                continue;
            };
            let short = group
                .bounds
                .min
                .saturating_sub(group.target + self.added[index]);
            let count = short.min(self.room(index, template).unwrap_or(0));
            self.added[index] += count;
            self.totals.add(template.shape(), count.into());
        }
    }

    fn explain(&self, batch: &Batch, plan: &mut Plan) {
        let mut reasons = Vec::new();
        for (group, verdict) in self.verdicts(&batch[0]) {
            // A group that could help was only left for the next loop.
            let Err(obstacle) = verdict else { return };
            let groups = &self.situation.census.groups;
            match obstacle {
                Obstacle::AtMaximum(_) => plan.starved.push(group.id.clone()),
                Obstacle::Limit(_) => plan
                    .starved
                    .extend(groups.iter().map(|group| group.id.clone())),
                _ => {}
            }
            reasons.push(format!("{}: {obstacle}", group.name));
        }
        plan.starved.sort();
        plan.starved.dedup();
        plan.unhelped
            .push((batch.iter().map(pack::key).collect(), reasons.join("; ")));
    }
}

pub(super) fn plan(situation: Situation<'_>, plan: &mut Plan, random: &mut fastrand::Rng) {
    let groups = &situation.census.groups;
    let pods: Vec<_> = pending(situation).collect();
    let enforces_minimum = situation.settings.growth.enforce_min_size
        && groups.iter().any(|group| group.target < group.bounds.min);
    if pods.is_empty() && !enforces_minimum {
        return;
    }
    let mut prospects = Prospects::new(situation, plan);
    let mut batches = prospects.settle(&pods, plan);
    let mut bids = Bids::new(&prospects, &batches);
    while !batches.is_empty() && prospects.rounds < MOST_ROUNDS {
        let mut has_grown = false;
        for (index, limit) in prospects.next_round(&mut bids, &batches, random) {
            let Some(mut supply) = prospects.supplies[index].take() else {
                continue;
            };
            let let_down = batches.extract_if(.., |batch| {
                prospects.has_missed_its_zone(index, &supply, &batch[0])
            });
            let let_down: Vec<_> = let_down.collect();
            has_grown |= prospects.grow(index, &mut supply, limit, &mut batches, plan);
            batches.extend(let_down);
            prospects.supplies[index] = Some(supply);
        }
        if !has_grown {
            break;
        }
    }
    let trials = prospects.try_templates(&mut batches, plan);
    if enforces_minimum {
        prospects.reach_minimums();
    }
    for batch in batches.iter() {
        prospects.explain(batch, plan);
    }

    for (index, (group, pods)) in groups.iter().zip(prospects.pods).enumerate() {
        // A group with a write under way keeps its pods, and is asked in a later loop.
        let is_free =
            group.is_settled && plan.repairs.iter().all(|repair| repair.group != group.id);
        if prospects.added[index] > 0 && is_free {
            let count = prospects.added[index];
            let is_trial = trials.contains(&index);
            plan.increases.push(Increase {
                group: group.id.clone(),
                from: group.target,
                count,
                pods,
                is_trial,
            });
        }
    }
}
