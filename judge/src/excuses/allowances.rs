//! Allowances, which excuse ("pay for") a node that no pending pod accounts for. Each is spent by its use.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Excuse, Excuses, View};
use crate::{
    deed::{Growth, Resize},
    facts::{Facts, Instance, Supply, Write, fits_any, snapshot_of},
    stream::Phase,
};

#[derive(Default)]
pub(super) struct Allowances {
    /// The serials of the instances that have paid for a replacement.
    replaced: BTreeSet<u64>,
    /// By group and time, how many launches were paid for as replacements or swaps.
    spent: BTreeMap<(String, Duration), usize>,
    /// The entry that the current deed will add to `spent`.
    spending: Option<((String, Duration), usize)>,
    /// The Node names of the swaps, and the writes that they were granted to.
    swaps: BTreeMap<String, Write>,
    /// The Node names of the launches in pools that the surge has paid for.
    spares: BTreeSet<String>,
}

impl Allowances {
    pub(super) fn close_deed(&mut self) {
        if let Some((launch, count)) = self.spending.take() {
            *self.spent.entry(launch).or_default() += count;
        }
    }

    fn spend(&mut self, resize: &Resize, count: usize) {
        let launch = (resize.group.clone(), resize.write.at);
        self.spending.get_or_insert((launch, 0)).1 += count;
    }

    /// The nodes that a growth asks for, without those that have been paid for.
    fn own(&self, supply: &Supply<'_>) -> usize {
        let paid = self.spending.as_ref().map_or(0, |(_, count)| *count);
        supply.asked.saturating_sub(paid)
    }

    /// The nodes on their way, without the earlier ones that have been paid for.
    fn unpaid(&self, facts: &Facts, supply: &Supply<'_>) -> usize {
        let unpaid = supply.earlier.iter().map(|(name, count)| {
            let spent = self
                .spent
                .iter()
                .filter(|((group, at), _)| group == name && !facts.is_nearly_overdue(*at));
            let paid = spent.map(|((_, at), count)| {
                let since = facts
                    .cloud
                    .members(name)
                    .filter(|(_, it)| it.asked_at >= *at);
                count.saturating_sub(since.filter(|(_, it)| !facts.is_starting(it)).count())
            });
            count.saturating_sub(paid.sum())
        });
        self.own(supply) + unpaid.sum::<usize>()
    }
}

impl Excuses {
    /// Returns a growth's supply and the number of nodes on their way, if in every view that is more than its
    /// pods `need` and no allowance pays for the rest. `need` returns `None` to skip a growth.
    pub(crate) fn unpaid_growth<'a>(
        &mut self,
        facts: &'a Facts,
        growth: &'a Growth,
        need: impl Fn(&Supply<'a>, usize) -> Option<usize>,
    ) -> Option<(Supply<'a>, usize)> {
        let allowances = std::mem::take(&mut self.allowances);
        let found = self.in_every_view(facts, growth.resize.write.at, |view| {
            let supply = facts.supply(growth, view)?;
            let coming = allowances.unpaid(facts, &supply);
            let beyond = coming.saturating_sub(need(&supply, coming)?);
            let own = allowances.own(&supply);
            (beyond.min(own) > 0).then_some((supply, *view, coming, beyond, own))
        });
        self.allowances = allowances;
        let (supply, view, coming, beyond, own) = found?;
        let replaced = self.replace(facts, &supply, &view, beyond.min(own));
        let is_paid = replaced == beyond.min(own)
            || self.surge(facts, &supply, beyond - replaced)
            || self.swap(facts, &supply, &view);
        (!is_paid).then_some((supply, coming))
    }

    /// Lets up to `wanted` unusable instances of the group each pay for a replacement. Returns how many did.
    fn replace(&mut self, facts: &Facts, supply: &Supply<'_>, view: &View, wanted: usize) -> usize {
        let name = &supply.resize.group;
        let allowances = &mut self.allowances;
        let is_unusable = |node: &str, it: &Instance| match (&it.ended, it.phase) {
            (Some(ended), _) => ended.was_unusable && ended.ending.at >= view.since,
            (None, Phase::Stopped | Phase::Failed) => true,
            (None, Phase::Creating | Phase::Running) => match it.usable_at {
                Some(_) => {
                    !facts.node(node).is_some_and(|node| node.is_ready())
                        || needs_a_successor(facts, node)
                }
                None => facts.is_nearly_overdue(it.asked_at),
            },
            _ => false,
        };
        let unusable = (facts.cloud.members(name)).filter(|(node, it)| is_unusable(node, it));
        let fresh = unusable.filter(|(_, it)| allowances.replaced.insert(it.serial));
        let count = fresh.take(wanted).count();
        allowances.spend(supply.resize, count);
        self.grant(Excuse::Replacement, count > 0);
        count
    }

    fn swap(&mut self, facts: &Facts, supply: &Supply<'_>, view: &View) -> bool {
        let resize = supply.resize;
        let swaps = &mut self.allowances.swaps;
        let Some((launched, _)) = &resize.launch else {
            return false;
        };
        // With pods pending, the swap may be an earlier launch that they seemed to account for.
        let earlier: &[&String] = if supply.helped.is_empty() {
            &[]
        } else {
            &supply.starting
        };
        let mut suspects = [launched].into_iter().chain(earlier.iter().copied());
        let swap =
            suspects.find(|node| !swaps.contains_key(*node) && is_cheaper(facts, node, view));
        let open = open_swaps(facts, resize, swaps, view);
        let swap = if open < facts.terms.swap_surge as usize {
            swap
        } else {
            None
        };
        if let Some(node) = swap {
            swaps.insert(node.clone(), resize.write.clone());
            self.allowances.spend(resize, 1);
        }
        self.grant(Excuse::Swap, swap.is_some())
    }

    /// Whether `more` spare nodes stay within the surge, beside those that the group has.
    fn surge(&mut self, facts: &Facts, supply: &Supply<'_>, more: usize) -> bool {
        let resize = supply.resize;
        let granted = &mut self.allowances.spares;
        let spares = facts.cloud.members(&resize.group).filter(|(node, it)| {
            let is_of_another_kind = granted.contains(*node) && !supply.starting.contains(node);
            let is_there = it.usable_at.is_some() || is_of_another_kind;
            is_there && it.left.is_none() && !it.original && !it.ran_workload
        });
        // The nodes that make up a minimum are not the core's to spare.
        let min = supply.group.rules().map_or(0, |rules| rules.min);
        let above_min = resize.from.saturating_sub(min) as usize;
        let is_within = spares.count().min(above_min) + more <= facts.terms.surge as usize;
        if is_within && let Some((node, _)) = &resize.launch {
            granted.insert(node.clone());
        }
        self.grant(Excuse::Surge, is_within)
    }
}

/// Whether a node has to go, and has pods that will need another.
fn needs_a_successor(facts: &Facts, node: &str) -> bool {
    facts.cloud.behind(node).is_some_and(|(instance, group)| {
        let mut pods = facts.pods.ever_on(node);
        facts.may_be_replaced(instance, group)
            && pods.any(|(_, pod)| pod.is_workload && pod.gone_at.is_none())
    })
}

/// Whether an instance costs less than the nodes from which it could take a pod.
fn is_cheaper(facts: &Facts, node: &str, view: &View) -> bool {
    let Some((instance, group)) = facts.cloud.behind(node) else {
        return false;
    };
    let rules = group.rules.iter();
    let models: Vec<_> = rules
        .flat_map(|it| it.models_of(&instance.offering))
        .collect();
    let best = snapshot_of(models.iter().map(|model| model.at_best()));
    let is_vague = models.iter().any(|model| !model.is_certain);
    // No core can know that a pod will be deleted while its launch is on the way. The pods that it
    // removed itself, and those of a machine that has left, give no reason for a swap.
    let just_deleted = facts.pods.leaving_since(view.since).filter(|pod| {
        let host = pod
            .shape
            .node_name()
            .and_then(|host| facts.cloud.behind(host));
        !pod.is_removed_by_core && host.is_some_and(|(host, _)| host.left.is_none())
    });
    let movable = facts.pods.staying().chain(just_deleted).filter(|pod| {
        pod.is_workload && pod.protection.is_none() && (is_vague || fits_any(&pod.alone, &best))
    });
    let hosts: BTreeSet<_> = movable.filter_map(|pod| pod.shape.node_name()).collect();
    let prices =
        (hosts.into_iter()).filter_map(|host| facts.cloud.instances.get(host)?.offering.price);
    (instance.offering.price).is_some_and(|price| price < prices.sum::<f64>())
}

/// The swaps of a pool that have neither taken a pod nor been followed by a removal.
fn open_swaps(
    facts: &Facts,
    resize: &Resize,
    swaps: &BTreeMap<String, Write>,
    view: &View,
) -> usize {
    let pool = resize.group.as_str();
    let removals = (facts.cloud.members(pool)).filter_map(|(_, it)| it.ended.as_ref());
    let last_removal = removals
        .filter(|it| !it.was_unusable)
        .map(|it| it.ending.at)
        .max();
    let is_open = |(node, write): &(&String, &Write)| {
        let is_hidden = write.caller != resize.write.caller
            && view.others_hidden_from.is_some_and(|from| write.at >= from);
        facts.cloud.instances.get(*node).is_some_and(|it| {
            it.group == pool
                && it.left.is_none()
                && !it.ran_workload
                && !facts.is_nearly_overdue(it.asked_at)
                && last_removal.is_none_or(|removal| removal <= write.at)
                && !is_hidden
        })
    };
    swaps.iter().filter(is_open).count()
}
