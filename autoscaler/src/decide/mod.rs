//! From a census to a plan. Nothing here waits, reads a clock or changes anything.

mod balance;
mod bids;
mod blockers;
mod expander;
mod grow;
mod limits;
mod obstacle;
mod pack;
mod pools;
mod prospects;
mod removal;
mod repair;
mod shortlist;
mod shrink;
mod supply;
#[cfg(test)]
#[cfg(feature = "flags")]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use k8s_openapi::jiff::Timestamp;
use nodelab_scheduling::{Resources, Snapshot};

pub use blockers::Blocker;
pub(crate) use blockers::against_eviction;
pub(crate) use grow::Increase;
pub use obstacle::Obstacle;
pub(crate) use pools::{Enrolment, Market, Order, Purpose, SwapEnd};
pub(crate) use prospects::Prospects;
pub(crate) use removal::{Doomed, Removal};
pub(crate) use repair::Repair;
pub(crate) use shrink::obstacles_to_removal;

use crate::{
    names,
    observe::{
        census::{Census, Group, Status},
        cloud::GroupId,
        cluster::{Key, NodeRecord, Readiness, Stage, Store},
        memory::{GroupMemory, Memory, NodeMemory},
    },
    settings::Settings,
};

/// All that a decision may depend on.
#[derive(Clone, Copy)]
pub(crate) struct Situation<'a> {
    pub(crate) cluster: &'a Store,
    pub(crate) census: &'a Census,
    pub(crate) memory: &'a Memory,
    pub(crate) settings: &'a Settings,
}

#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(crate) repairs: Vec<Repair>,
    pub(crate) increases: Vec<Increase>,
    pub(crate) orders: Vec<Order>,
    pub(crate) swap_end: Option<SwapEnd>,
    pub(crate) removals: Vec<Removal>,
    pub(crate) edits: Vec<(Arc<NodeRecord>, Edit)>,
    /// Nodes that could all go together.
    pub(crate) unneeded: Vec<(GroupId, Key)>,
    /// Nodes whose pods were found to fit nowhere else.
    pub(crate) cramped: Vec<Key>,
    /// Whether some nodes were left for a later loop to simulate.
    pub(crate) is_partial: bool,
    pub(crate) intended: HashMap<Key, GroupId>,
    /// Pods that no group helps, by what keeps each group from helping.
    pub(crate) unhelped: Vec<(Vec<Key>, String)>,
    pub(crate) starved: Vec<GroupId>,
}

/// A change to a Node that stays.
#[derive(Debug, PartialEq)]
pub(crate) enum Edit {
    Register(Enrolment),
    /// Undoes a removal that nobody is carrying out.
    Release,
    /// Closes a node whose instance is about to end, or may be.
    Condemn,
    Mark,
    Unmark,
}

impl Plan {
    pub(crate) fn is_idle(&self) -> bool {
        !self.changes_machines() && self.edits.is_empty()
    }

    pub(crate) fn changes_machines(&self) -> bool {
        !(self.repairs.is_empty()
            && self.increases.is_empty()
            && self.orders.is_empty()
            && self.removals.is_empty())
    }

    fn removes(&self, node: &str) -> bool {
        self.removals
            .iter()
            .flat_map(|removal| &removal.nodes)
            .any(|doomed| &**doomed.node.name() == node)
    }
}

pub(crate) fn decide(situation: Situation<'_>, random: &mut fastrand::Rng) -> Plan {
    let mut plan = Plan::default();
    repair::plan(situation, &mut plan);
    if situation.census.is_healthy(&situation.settings.unready) {
        let menu = situation.census.menu.as_deref();
        match menu {
            Some(menu) => pools::grow(situation, menu, &mut plan),
            None => grow::plan(situation, &mut plan, random),
        }
        if situation.settings.shrinking.enabled {
            pools::expire(situation, &mut plan);
            shrink::plan(situation, &mut plan);
            if let Some(menu) = menu {
                pools::swap(situation, menu, &mut plan);
            }
        }
    }
    plan.edits = edits(situation, &plan);
    plan
}

fn edits(situation: Situation<'_>, plan: &Plan) -> Vec<(Arc<NodeRecord>, Edit)> {
    let unneeded: HashSet<_> = plan.unneeded.iter().map(|(_, name)| name).collect();
    let limit = situation.settings.shrinking.max_soft_taints_per_loop;
    let mut soft = 0;
    let mut edits = Vec::new();
    let groups = situation.census.groups.iter();
    for (group, (member, node)) in
        groups.flat_map(|group| group.nodes().map(move |node| (group, node)))
    {
        let edit = match (
            pools::enrolment(situation, group, member),
            node.has_taint(names::CANDIDATE_TAINT),
            limit > 0 && unneeded.contains(node.name()),
        ) {
            _ if node.has_taint(names::DELETION_TAINT) || node.has_own_cordon => Edit::Release,
            (Some(enrolment), ..) => Edit::Register(enrolment),
            (_, false, true) => Edit::Mark,
            (_, true, false) => Edit::Unmark,
            _ => continue,
        };
        let is_busy = situation.is_being_removed(node)
            || plan.removes(node.name())
            || situation
                .of_node(node)
                .is_some_and(|known| known.is_being_edited);
        if member.status == Status::Leaving || is_busy {
            continue;
        }
        let is_soft = matches!(edit, Edit::Mark | Edit::Unmark);
        soft += u32::from(is_soft);
        if !is_soft || limit == 0 || soft <= limit {
            edits.push((node.clone(), edit));
        }
    }
    edits
}

impl<'a> Situation<'a> {
    fn of_group(&self, group: &Group) -> &'a GroupMemory {
        // The census made an entry for each of its groups.
        &self.memory.groups[&group.id]
    }

    fn groups_of(&self, pool: &'a Key) -> impl Iterator<Item = &'a Group> + use<'a> {
        let groups = self.census.groups.iter();
        groups.filter(move |group| group.pool() == Some(pool))
    }

    /// Whether time alone will change what the pools do.
    pub(crate) fn awaits_pools(&self) -> bool {
        let is_settling = |group| {
            Group::nodes(group).any(|(_, node)| pools::disruption::is_settling(*self, group, node))
        };
        self.census.menu.is_some()
            && (self.memory.pools.is_waiting(self.census.now)
                || self.census.groups.iter().any(is_settling))
    }

    /// Returns the next date at which a node expires or a pool's budget changes. The date is in the past
    /// while an expired node remains.
    pub(crate) fn next_date_of_pools(&self) -> Option<Timestamp> {
        let expiries = self.census.groups.iter().flat_map(|group| {
            group
                .nodes()
                .filter_map(|(_, node)| pools::expiry_of(*self, group, node))
        });
        let windows = self
            .cluster
            .pools
            .values()
            .filter_map(|pool| pool.next_budget_change(self.census.date));
        expiries.chain(windows).min()
    }

    fn of_node(&self, node: &NodeRecord) -> Option<&'a NodeMemory> {
        self.memory.nodes.get(node.name())
    }

    fn is_being_removed(&self, node: &NodeRecord) -> bool {
        self.memory.removals.contains_key(node.name())
    }

    /// Returns whether a Node is expected to disappear soon: we have recently ended its machine, or the
    /// machine is being deleted and has no workload.
    fn is_vanishing(&self, node: &NodeRecord, status: Option<&Status>) -> bool {
        let is_recent = |known: &NodeMemory| {
            let since = known.end_shown_by.unwrap_or(known.first_seen);
            self.census.now - since < self.settings.new_nodes.provision_time
        };
        match status {
            Some(Status::Leaving) => {
                let mut workload = self.cluster.workload_on(node.name(), self.settings);
                workload.next().is_none()
            }
            Some(_) => false,
            None => node.is_ending && self.of_node(node).is_some_and(is_recent),
        }
    }

    /// How far the target can fall, after the removals that are under way or planned.
    fn room_to_shrink(&self, group: &Group, plan: &Plan) -> usize {
        let under_way = group.nodes().filter(|(member, node)| {
            let removal = self.memory.removals.get(node.name());
            member.status != Status::Leaving && removal.is_some_and(|removal| removal.lowers_target)
        });
        let removals = plan
            .removals
            .iter()
            .filter(|removal| removal.group == group.id && removal.lowers_target);
        let repairs = plan
            .repairs
            .iter()
            .filter(|repair| repair.group == group.id);
        let taken = under_way.count()
            + removals.map(|removal| removal.nodes.len()).sum::<usize>()
            + repairs
                .map(|repair| repair.delete.len() + repair.cancel as usize)
                .sum::<usize>();
        (group.target.saturating_sub(group.bounds.min) as usize).saturating_sub(taken)
    }

    /// Returns the cluster without the nodes that are being removed. Other nodes that pods cannot count on
    /// stay in, with no allocatable resources, as their pods and zones still matter to affinity and spread.
    fn dependable_cluster(&self) -> Snapshot {
        let mut cluster = self.cluster.snapshot.clone();
        let ours = self.census.groups.iter().flat_map(Group::nodes);
        let ours = ours.map(|(member, node)| (node, Some(&member.status)));
        let others = self.census.ungrouped_nodes.iter().map(|node| (node, None));
        for (node, status) in ours.chain(others) {
            let is_dependable = match status {
                Some(status) => *status == Status::Ready,
                None => node.readiness == Readiness::Ready,
            };
            if self.is_being_removed(node) || self.is_vanishing(node, status) {
                cluster.remove_node(node.name());
            } else if !is_dependable {
                let mut closed = node.shape.clone();
                closed.allocatable = Resources::default();
                cluster.add_node(closed);
            } else if status.is_some() && node.has_taint(names::DELETION_TAINT) {
                let mut released = node.shape.clone();
                released.unschedulable &= !node.has_own_cordon;
                let is_cordoned = released.unschedulable;
                released.taints.retain(|taint| {
                    taint.key != names::DELETION_TAINT
                        && (is_cordoned || !taint.key.ends_with("/unschedulable"))
                });
                cluster.add_node(released);
            }
        }
        for pod in self.cluster.waiting.values() {
            if let Stage::Nominated(node) = &pod.stage {
                cluster.add_pod(pod.shape.clone(), node);
            }
        }
        cluster
    }

    /// Returns the dependable cluster without the pods that are stopping. Pending pods wait for a stopping
    /// pod no longer than they would for a new node.
    fn cluster_after_departures(&self) -> Snapshot {
        let mut cluster = self.dependable_cluster();
        let now = self.census.now;
        for node in self.cluster.nodes.keys() {
            for pod in self.cluster.pods_on(node) {
                if pod.is_stopping(self.settings, now)
                    && now - pod.since < self.settings.new_nodes.provision_time
                {
                    cluster.remove_pod(pod.shape.namespace(), pod.shape.name(), node);
                }
            }
        }
        cluster
    }
}
