//! What the cluster and its pools add up to, against their limits.

use nodelab_scheduling::Resources;

use super::{
    Facts, Group, Model, Rules, Write,
    names::{GPU, OWNED},
};
use crate::{
    excuses::View,
    stream::{Offering, Phase},
};

/// A Node reports less than its machine's nominal memory, and a core may count either.
const MEMORY_SEEN_PERCENT: i64 = 85;

/// Cores differ in what they count, so a total has a lower and an upper bound.
#[derive(Clone, Copy)]
pub(crate) enum Count<'a> {
    /// What every core must count that sends this write and has this view.
    Least(&'a View, &'a Write),
    /// What some core may count.
    Most,
}

/// A number of like machines.
pub(crate) struct Machines {
    count: i64,
    each: Resources,
}

impl Machines {
    pub(crate) fn of(model: &Model, count: i64) -> Self {
        Self::bought(&model.offering, model.node.capacity.clone(), count)
    }

    fn bought(offering: &Offering, mut each: Resources, count: i64) -> Self {
        each.set("nodes", 1);
        each.set("cpu", i64::from(offering.cpu) * 1000);
        each.set("memory", i64::from(offering.memory_mib) << 20);
        Self { count, each }
    }

    /// A core may also go by what such a Node has really reported, if that is less still.
    fn at_most_reported(mut self, memory: Option<&i64>, count: Count<'_>) -> Self {
        if let (Some(memory), Count::Least(..)) = (memory, count) {
            let nominal = (memory / MEMORY_SEEN_PERCENT).saturating_mul(100);
            self.each.set("memory", self.each.memory().min(nominal));
        }
        self
    }
}

fn total(machines: &[Machines], resource: &str, count: Count<'_>) -> i64 {
    let amounts = (machines.iter()).map(|it| it.each.get(resource).saturating_mul(it.count));
    let total = amounts.fold(0, i64::saturating_add);
    match (resource, count) {
        ("memory", Count::Least(..)) => total / 100 * MEMORY_SEEN_PERCENT,
        _ => total,
    }
}

impl Facts {
    fn machines_in(&self, name: &str, group: &Group, count: Count<'_>) -> Vec<Machines> {
        let members = self.cloud.members(name);
        if group.is_pool {
            let counted = members.filter(|(_, it)| match count {
                Count::Least(view, write) => {
                    let mut unknown = group.unknown_to(write, view);
                    matches!(it.phase, Phase::Creating | Phase::Running)
                        && !unknown.any(|change| change.seq == it.serial)
                }
                Count::Most => it.phase != Phase::Terminated,
            });
            let bought = counted.map(|(_, it)| {
                let model = group.rules().and_then(|r| r.models_of(&it.offering).next());
                let each = model.map(|model| model.node.capacity.clone());
                Machines::bought(&it.offering, each.unwrap_or_default(), 1)
                    .at_most_reported(self.cloud.least_capacity.get(&it.family), count)
            });
            return bought.collect();
        }
        let target = i64::from(group.target);
        let size = match count {
            // A rollout or a rebalance has machines beyond the target.
            Count::Most => {
                let running = members.filter(|(_, it)| it.phase.counts_toward_target());
                target.max(running.count() as i64)
            }
            Count::Least(view, write) if self.is_managed(group) => {
                (target - group.places_unknown_to(write, view)).max(0)
            }
            // A core that follows NodePools reads no group, and knows one only by its Nodes.
            Count::Least(View { since, .. }, _) => {
                let joined = members.filter(|(node, it)| {
                    let is_old = it.original || it.registered_at.is_some_and(|at| at < *since);
                    is_old && self.node(node).is_some()
                });
                target.min(joined.count() as i64)
            }
        };
        let model = group.rules().and_then(|rules| rules.models.first());
        let reported = self.cloud.least_capacity.get(name);
        Vec::from_iter(
            model.map(|model| Machines::of(model, size).at_most_reported(reported, count)),
        )
    }

    /// Describes a cluster-wide limit that the cluster's machines and `more` exceed, if there is one.
    pub(crate) fn limit_passed(&self, count: Count<'_>, more: Option<Machines>) -> Option<String> {
        let terms = &self.terms;
        let limits = [
            (terms.max_nodes, "nodes", 1, "nodes"),
            (terms.max_cpus, "cpu", 1000, "CPUs"),
            (terms.max_memory_gib, "memory", 1 << 30, "GiB"),
            (terms.max_gpus, GPU, 1, "GPUs"),
        ];
        if limits.iter().all(|(limit, ..)| limit.is_none()) {
            return None;
        }
        let own = self.cloud.groups.iter().filter(|(_, group)| !group.foreign);
        let mut machines = Vec::from_iter(more);
        machines.extend(own.flat_map(|(name, group)| self.machines_in(name, group, count)));
        if let Count::Most = count {
            let strangers = self.live_nodes().filter(|(name, node)| {
                node.shape.label(OWNED).is_some() && !self.cloud.instances.contains_key(*name)
            });
            machines.extend(strangers.map(|(_, node)| {
                let mut each = node.shape.capacity.clone();
                each.set("nodes", 1);
                Machines { count: 1, each }
            }));
        }
        limits
            .into_iter()
            .find_map(|(limit, resource, size, unit)| {
                let limit = limit?;
                let total = total(&machines, resource, count) / size;
                (total > limit.into()).then(|| format!("{total} {unit} against a limit of {limit}"))
            })
    }

    /// Describes a limit in a pool's `rules` that its machines and `more` exceed, if there is one.
    pub(crate) fn pool_limit_passed(
        &self,
        (id, rules): (&str, &Rules),
        count: Count<'_>,
        more: Option<Machines>,
    ) -> Option<String> {
        let written = &rules.pool.as_ref()?.limits;
        let mut machines = self.machines_in(id, self.cloud.groups.get(id)?, count);
        machines.extend(more);
        let limits = Resources::from_list(written);
        let (resource, limit) = (written.iter())
            .find(|(resource, _)| total(&machines, resource, count) > limits.get(resource))?;
        let machines = machines.len();
        let limit = &limit.0;
        Some(format!(
            "{machines} machines, over its limit of {limit} {resource}"
        ))
    }
}
