//! What pending pods can expect without further growth.

use std::collections::BTreeMap;

use nodelab_scheduling::{NodeState, PodShape, Prepared, Snapshot};

use super::{
    Obstacle, Plan, Situation,
    limits::Totals,
    pack::{self, Batch, Packer},
    shortlist::Shortlists,
    supply::Supply,
};
use crate::observe::{
    census::{Claim, Group, Status},
    cluster::{Key, PodRecord, Stage},
    memory::GroupMemory,
    template,
};

/// The cluster as it will be once the requested nodes have arrived. Groups are indexed as in the census.
pub(crate) struct Prospects<'a> {
    pub(super) situation: Situation<'a>,
    pub(crate) cluster: Snapshot,
    pub(super) supplies: Vec<Option<Supply>>,
    pub(super) totals: Totals,
    pub(super) added: Vec<u32>,
    pub(super) pods: Vec<Vec<Key>>,
    /// Nodes on their way of which nothing is known. Each is taken to serve one pod.
    unknown_nodes: usize,
    pub(super) rounds: usize,
}

/// Simulated nodes sort after real ones, and by group.
pub(super) fn prefix(group: usize) -> String {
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
            cluster: situation.cluster_after_departures(),
            supplies: groups
                .iter()
                .map(|group| {
                    Some(Supply::of(
                        group,
                        group.expected.as_ref()?,
                        situation.cluster,
                    ))
                })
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
        let members: &[_] = if is_futile { &[] } else { &group.members };
        for member in members {
            match (&member.status, member.node()) {
                (Status::Starting, Some(node)) => {
                    self.cluster.insert(template::once_started(
                        node,
                        group.expected.as_ref(),
                        cluster,
                        &settings.taints,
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
        match &mut self.supplies[index] {
            Some(supply) => {
                // Until a node shows its zone, the pods that it was asked for count on it.
                let mut hopeful = pending(self.situation)
                    .filter(|pod| self.situation.memory.intended.get(&pod.key) == Some(&group.id));
                for number in 0..count {
                    let pod = (supply.templates().len() > 1)
                        .then(|| hopeful.next())
                        .flatten();
                    let pod = pod
                        .map(|pod| self.cluster.prepare(&pod.shape))
                        .filter(|pod| supply.may_suit(pod));
                    let name = format!("{}000~{number:06}", prefix(index));
                    if let Some(template) = supply.take(pod.as_ref()) {
                        self.cluster.insert(template::copy(template, &name));
                    }
                }
            }
            None => self.unknown_nodes += count,
        }
    }

    /// How many nodes like `template` a group can still add; at least one.
    pub(super) fn room(&self, index: usize, template: &NodeState) -> Result<u32, Obstacle> {
        let group = &self.situation.census.groups[index];
        let settings = self.situation.settings;
        if let Some(problem) = &group.problem {
            return Err(Obstacle::Unreadable(problem.to_string()));
        }
        if group.unlisted.is_everything {
            let why = "the cloud lists none of its machines, though their Nodes are ready";
            return Err(Obstacle::Unreadable(why.into()));
        }
        if group.claim == Claim::Foreign {
            return Err(Obstacle::Foreign);
        }
        if let Some(failure) = &group.backoff {
            return Err(Obstacle::BackedOff(failure.message.clone()));
        }
        if !group.is_healthy(&settings.unready) {
            return Err(Obstacle::Unhealthy);
        }
        let own = group
            .bounds
            .max
            .saturating_sub(group.target)
            .saturating_sub(self.added[index]);
        let per_loop = match settings.growth.max_nodes_per_loop {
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

    /// Whether a pod fits only some of a group's zones, and was waiting already when the group last
    /// grew. The cloud then chose another zone, and may well do so again, unless the unused node
    /// still stands there and gives the other zones their turn.
    pub(super) fn has_missed_its_zone(
        &self,
        index: usize,
        supply: &Supply,
        pod: &PodShape,
    ) -> bool {
        let Situation {
            cluster,
            census,
            settings,
            ..
        } = self.situation;
        let group = &census.groups[index];
        let GroupMemory {
            grown_at,
            shrunk_at,
            ..
        } = *self.situation.of_group(group);
        let is_its_turn = || {
            supply.is_amid_a_round()
                && !group.is_growing()
                && shrunk_at < grown_at
                && group
                    .nodes()
                    .any(|(_, node)| cluster.workload_on(node.name(), settings).next().is_none())
        };
        let has_waited = || {
            let since = cluster.pod(&pack::key(pod)).map(|pod| pod.since);
            since
                .zip(grown_at)
                .is_some_and(|(since, grown_at)| since <= grown_at)
        };
        supply.templates().len() > 1 && has_waited() && !is_its_turn() && {
            let prepared = self.cluster.prepare(pod);
            !supply
                .templates()
                .all(|template| prepared.admits_new(template))
        }
    }

    fn fits_new(
        &self,
        index: usize,
        supply: &Supply,
        pod: &PodShape,
        prepared: &Prepared,
    ) -> Result<(), Obstacle> {
        let is_in_reach =
            supply.may_suit(prepared) && !self.has_missed_its_zone(index, supply, pod);
        let misfit = supply
            .templates()
            .find_map(|template| prepared.fits_new(template).err());
        match misfit {
            Some(misfit) if !is_in_reach => Err(Obstacle::Misfit(misfit)),
            _ => Ok(()),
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
                let verdict = match &self.supplies[index] {
                    Some(supply) => self
                        .fits_new(index, supply, pod, &prepared)
                        .and_then(|()| self.room(index, supply.template()).map(drop)),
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
    pub(super) fn settle(&mut self, pods: &[&PodRecord], plan: &mut Plan) -> Vec<Batch> {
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
            let shortlists = Shortlists::new(&self.cluster, &batches);
            // A pod with few choices goes first, so that one with many does not take its only place.
            batches.sort_by_cached_key(|batch| {
                let prepared = self.cluster.prepare(&batch[0]);
                shortlists
                    .nodes_for(&batch[0], &self.cluster, "")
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

    pub(super) fn note(&self, placed: &[(PodShape, Key)], plan: &mut Plan) {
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
}

/// The pods that may cause growth.
pub(super) fn pending(situation: Situation<'_>) -> impl Iterator<Item = &PodRecord> {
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
                && census.now - pod.since >= settings.growth.new_pod_delay.max(pod.scale_up_delay)
        })
}
