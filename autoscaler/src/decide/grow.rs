//! Which groups to grow, and by how much.

use std::collections::BTreeMap;

use nodelab_scheduling::{NodeState, PodShape, Resources, Snapshot};

use super::{
    Obstacle, Plan, Situation, balance,
    expander::{self, Bid},
    limits::Totals,
    pack::{self, Batch, Packer},
};
use crate::{
    census::{Group, Status},
    cloud::GroupId,
    cluster::{Key, PodRecord, Stage},
    template,
};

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

/// The cluster as it will be once what was asked for has arrived. Groups go by their place in the
/// census.
pub(crate) struct Prospects<'a> {
    situation: Situation<'a>,
    cluster: Snapshot,
    templates: Vec<Option<NodeState>>,
    totals: Totals,
    added: Vec<u32>,
    pods: Vec<Vec<Key>>,
    /// Nodes on their way of which nothing is known. Each is taken to serve one pod.
    unknown_nodes: usize,
    rounds: usize,
}

/// Simulated nodes sort after real ones, and by group.
fn prefix(group: usize) -> String {
    format!("~{group:05}~")
}

fn group_of(node: &str) -> Option<usize> {
    node.strip_prefix('~')?.split('~').next()?.parse().ok()
}

impl<'a> Prospects<'a> {
    pub(crate) fn new(situation: Situation<'a>, plan: &Plan) -> Self {
        let groups = &situation.census.groups;
        let mut prospects = Self {
            situation,
            cluster: situation.dependable_cluster(),
            templates: groups
                .iter()
                .map(|group| Some(group.expected.as_ref()?.build(situation.cluster)))
                .collect(),
            totals: Totals::new(situation),
            added: vec![0; groups.len()],
            pods: vec![Vec::new(); groups.len()],
            unknown_nodes: 0,
            rounds: 0,
        };
        for (index, group) in groups.iter().enumerate() {
            prospects.add_upcoming(index, group, plan);
        }
        prospects
    }

    fn add_upcoming(&mut self, index: usize, group: &Group, plan: &Plan) {
        let Situation {
            cluster, settings, ..
        } = self.situation;
        let memory = self.situation.of_group(group);
        // The cloud refills a group at its minimum for ever. Pods stop waiting for that.
        let is_futile = memory.backoff.streak > 1
            && group.backoff.is_some()
            && group.target <= group.bounds.min;
        // Dead capacity is handed back before its substitute is asked for, so that the two never
        // add up. If handing it back fails, pods do not wait for a second attempt.
        let is_clearing = memory.repair_pause.strikes == 0
            && (memory.repair.is_some()
                || plan.repairs.iter().any(|repair| repair.group == group.id));
        let mut count = 0;
        for member in group.members.iter().filter(|_| !is_futile) {
            match (&member.status, member.node()) {
                (Status::Starting, Some(node)) => {
                    self.cluster.insert(template::once_started(
                        node,
                        group.expected.as_ref(),
                        cluster,
                        settings,
                    ));
                }
                (Status::Provisioning, _) => count += 1,
                (Status::Overdue | Status::Failed(_), _) if is_clearing => count += 1,
                (Status::NeverReady, Some(node))
                    if plan.removes(node.name()) || self.situation.is_being_removed(node) =>
                {
                    count += 1;
                }
                _ => {}
            }
        }
        match &self.templates[index] {
            Some(template) => {
                for number in 0..count {
                    self.cluster.insert(template::copy(
                        template,
                        &format!("{}000~{number:06}", prefix(index)),
                    ));
                }
            }
            None => self.unknown_nodes += count,
        }
    }

    /// How many nodes like `template` a group can still add; at least one.
    fn room(&self, index: usize, template: &NodeState) -> Result<u32, Obstacle> {
        let (group, settings) = (
            &self.situation.census.groups[index],
            self.situation.settings,
        );
        if let Some(problem) = &group.problem {
            return Err(Obstacle::Unreadable(problem.to_string()));
        }
        if let Some(failure) = &group.backoff {
            return Err(Obstacle::BackedOff(failure.message.clone()));
        }
        if !group.is_healthy(settings) {
            return Err(Obstacle::Unhealthy);
        }
        let own = group
            .bounds
            .max
            .saturating_sub(group.target)
            .saturating_sub(self.added[index]);
        let per_loop = match settings.max_nodes_per_scaleup {
            0 => u32::MAX,
            most => most.saturating_sub(self.added.iter().sum()),
        };
        match self
            .totals
            .room_for(template.shape())
            .min((per_loop, "--max-nodes-per-scaleup"))
        {
            _ if own == 0 => Err(Obstacle::AtMaximum(group.bounds.max)),
            (0, flag) => Err(Obstacle::Limit(flag)),
            (shared, _) => Ok(shared.min(own)),
        }
    }

    /// For each group, whether it would grow for `pod`.
    pub(crate) fn verdicts(
        &self,
        pod: &PodShape,
    ) -> impl Iterator<Item = (&'a Group, Result<(), Obstacle>)> {
        let prepared = self.cluster.prepare(pod);
        self.situation
            .census
            .groups
            .iter()
            .enumerate()
            .map(move |(index, group)| {
                let verdict = match &self.templates[index] {
                    Some(template) => prepared
                        .fits(template)
                        .map_err(Obstacle::Misfit)
                        .and_then(|()| self.room(index, template).map(drop)),
                    None => Err(Obstacle::NoTemplate(
                        group
                            .template_problem
                            .as_ref()
                            .map_or_else(|| "it has not been read yet".into(), ToString::to_string),
                    )),
                };
                (group, verdict)
            })
    }

    /// Places `pods` on the nodes that exist or are on their way, and returns the rest.
    fn settle(&mut self, pods: &[&PodRecord], plan: &mut Plan) -> Vec<Batch> {
        let Situation { census, memory, .. } = self.situation;
        let mut by_group: BTreeMap<Option<usize>, Vec<&PodShape>> = BTreeMap::new();
        for pod in pods {
            let group = memory.intended.get(&pod.key);
            let index = group.and_then(|id| {
                census
                    .groups
                    .binary_search_by(|group| group.id.cmp(id))
                    .ok()
            });
            by_group.entry(index).or_default().push(&pod.shape);
        }
        let mut rest = Vec::new();
        for (index, pods) in by_group {
            let mut batches = pack::batches(pods);
            if let Some(index) = index {
                let placed = Packer::within(&prefix(index))
                    .pack(&mut self.cluster, &mut batches)
                    .placed;
                self.note(&placed, plan);
            }
            rest.extend(batches.into_iter().flatten());
        }
        let mut batches = pack::batches(&rest);
        if batches.len() > 1 {
            // A pod with few choices goes first, lest one with many takes its only place.
            batches.sort_by_cached_key(|batch| {
                let prepared = self.cluster.prepare(&batch[0]);
                self.cluster
                    .nodes()
                    .filter(|node| prepared.admits(node))
                    .count()
            });
        }
        let placed = Packer::anywhere()
            .pack(&mut self.cluster, &mut batches)
            .placed;
        self.note(&placed, plan);
        pack::batches(batches.iter().flatten().skip(self.unknown_nodes))
    }

    fn note(&self, placed: &[(PodShape, Key)], plan: &mut Plan) {
        let group = |node: &str| {
            Some(
                self.situation
                    .census
                    .groups
                    .get(group_of(node)?)?
                    .id
                    .clone(),
            )
        };
        plan.intended.extend(
            placed
                .iter()
                .filter_map(|(pod, node)| Some((pack::key(pod), group(node)?))),
        );
    }

    /// Where `pod` would go with no further growth: a Node's name, or else a group.
    pub(crate) fn home_for(&mut self, pod: &PodRecord) -> Option<Result<Key, &'a Group>> {
        let ahead: Vec<_> = pending(self.situation)
            .filter(|other| other.key < pod.key)
            .collect();
        self.settle(&ahead, &mut Plan::default());
        let prepared = self.cluster.prepare(&pod.shape.unbound());
        let name = self
            .cluster
            .nodes()
            .find(|node| prepared.admits(node))?
            .shape()
            .name
            .clone();
        Some(
            group_of(&name)
                .and_then(|index| self.situation.census.groups.get(index))
                .map_or(Ok(name), Err),
        )
    }

    fn bid(&self, index: usize, batches: &[Batch]) -> Option<Bid<'_>> {
        let (group, template) = (
            &self.situation.census.groups[index],
            self.templates[index].as_ref()?,
        );
        let room = self.room(index, template).ok()?;
        let packed = Packer::within("~~")
            .adding(template, room)
            .pack(&mut self.cluster.clone(), &mut batches.to_vec());
        let mut requests = Resources::default();
        packed
            .placed
            .iter()
            .for_each(|(pod, _)| requests += pod.requests());
        let has_let_down = self
            .situation
            .of_group(group)
            .backoff
            .failed_at
            .is_some_and(|failed_at| {
                let mut pods = packed
                    .placed
                    .iter()
                    .filter_map(|(pod, _)| self.situation.cluster.pod(&pack::key(pod)));
                pods.any(|pod| pod.since <= failed_at)
            });
        let (nodes, pods) = (packed.nodes_added, packed.placed.len());
        (nodes > 0).then_some(Bid {
            index,
            group,
            template,
            nodes,
            pods,
            requests,
            has_let_down,
        })
    }

    /// The groups to grow next, each with the most nodes that it should add.
    fn next_round(&self, batches: &[Batch], random: &mut fastrand::Rng) -> Vec<(usize, u32)> {
        let Situation {
            cluster,
            settings,
            census,
            ..
        } = self.situation;
        let bids: Vec<_> = (0..self.templates.len())
            .filter_map(|index| self.bid(index, batches))
            .collect();
        let bidders: Vec<_> = bids
            .iter()
            .map(|bid| (bid.index, bid.template, bid.has_let_down))
            .collect();
        let Some(winner) = expander::choose(bids, &settings.expander, &cluster.priorities, random)
        else {
            return Vec::new();
        };
        let mut peers = vec![(winner.index, winner.template)];
        if settings.balance_similar_node_groups {
            let mut served: Vec<_> = batches
                .iter()
                .map(|batch| self.cluster.prepare(&batch[0]))
                .collect();
            served.retain(|prepared| prepared.admits(winner.template));
            let similar = bidders
                .into_iter()
                .filter(|(index, template, has_let_down)| {
                    *index != winner.index
                        && *has_let_down <= winner.has_let_down
                        && balance::are_similar(winner.template, template, settings)
                        && served.iter().all(|prepared| prepared.admits(template))
                });
            peers.extend(similar.map(|(index, template, _)| (index, template)));
        }
        let size = |&(index, template): &(usize, &NodeState)| {
            (
                census.groups[index].target + self.added[index],
                self.room(index, template).unwrap_or(0),
            )
        };
        let shares = balance::share(&peers.iter().map(size).collect::<Vec<_>>(), winner.nodes);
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
        template: &NodeState,
        limit: u32,
        batches: &mut Vec<Batch>,
        plan: &mut Plan,
    ) -> bool {
        let limit = limit.min(self.room(index, template).unwrap_or(0));
        self.rounds += 1;
        let prefix = format!("{}{:03}~", prefix(index), self.rounds);
        let packed = Packer::within(&prefix)
            .adding(template, limit)
            .pack(&mut self.cluster, batches);
        self.added[index] += packed.nodes_added;
        self.totals.add(template.shape(), packed.nodes_added);
        self.pods[index].extend(packed.placed.iter().map(|(pod, _)| pack::key(pod)));
        self.note(&packed.placed, plan);
        // Pods in a new place can make an old one acceptable to those that follow or spread.
        if batches.iter().any(|batch| batch[0].depends_on_other_pods()) {
            let placed = Packer::anywhere().pack(&mut self.cluster, batches).placed;
            self.note(&placed, plan);
        }
        packed.nodes_added > 0
    }

    /// Launches one node of a group whose template promises what its real nodes lacked.
    fn try_templates(&mut self, batches: &mut Vec<Batch>, plan: &mut Plan) -> Vec<usize> {
        let situation = self.situation;
        let mut tried = Vec::new();
        for (index, group) in situation.census.groups.iter().enumerate() {
            let Some(advertised) = group.on_trial.as_ref().filter(|_| !batches.is_empty()) else {
                continue;
            };
            let has_spare = group.nodes().any(|(_, node)| {
                situation.is_being_removed(node)
                    || situation
                        .of_node(node)
                        .is_some_and(|known| known.unneeded_since.is_some())
            });
            let is_calm = !has_spare && !group.is_growing() && self.added[index] == 0;
            if is_calm
                && self.grow(
                    index,
                    &advertised.build(situation.cluster),
                    1,
                    batches,
                    plan,
                )
            {
                tried.push(index);
            }
        }
        tried
    }

    fn reach_minimums(&mut self) {
        for (index, group) in self.situation.census.groups.iter().enumerate() {
            let Some(template) = &self.templates[index] else {
                continue;
            };
            let short = group
                .bounds
                .min
                .saturating_sub(group.target + self.added[index]);
            let count = short.min(self.room(index, template).unwrap_or(0));
            self.added[index] += count;
            self.totals.add(template.shape(), count);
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

/// The pods that may cause growth.
fn pending(situation: Situation<'_>) -> impl Iterator<Item = &PodRecord> {
    let Situation {
        cluster,
        settings,
        census,
        ..
    } = situation;
    cluster
        .waiting
        .values()
        .map(AsRef::as_ref)
        .filter(move |pod: &&PodRecord| {
            pod.stage == Stage::Unschedulable
                && pod.is_workload(settings)
                && census.now - pod.since >= settings.new_pod_scale_up_delay.max(pod.scale_up_delay)
        })
}

pub(super) fn plan(situation: Situation<'_>, plan: &mut Plan, random: &mut fastrand::Rng) {
    let groups = &situation.census.groups;
    let pods: Vec<_> = pending(situation).collect();
    let enforces_minimum = situation.settings.enforce_node_group_min_size
        && groups.iter().any(|group| group.target < group.bounds.min);
    if pods.is_empty() && !enforces_minimum {
        return;
    }
    let mut prospects = Prospects::new(situation, plan);
    let mut batches = prospects.settle(&pods, plan);
    while !batches.is_empty() && prospects.rounds < MOST_ROUNDS {
        let mut has_grown = false;
        for (index, limit) in prospects.next_round(&batches, random) {
            if let Some(template) = prospects.templates[index].clone() {
                has_grown |= prospects.grow(index, &template, limit, &mut batches, plan);
            }
        }
        if !has_grown {
            break;
        }
    }
    let trials = prospects.try_templates(&mut batches, plan);
    if enforces_minimum {
        prospects.reach_minimums();
    }
    batches
        .iter()
        .for_each(|batch| prospects.explain(batch, plan));

    for (index, (group, pods)) in groups.iter().zip(prospects.pods).enumerate() {
        // A group with a write under way keeps its pods, and is asked in a later loop.
        let is_free =
            group.is_settled && plan.repairs.iter().all(|repair| repair.group != group.id);
        if prospects.added[index] > 0 && is_free {
            let (count, is_trial) = (prospects.added[index], trials.contains(&index));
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
