//! One checker for each invariant, each in the file of its name.

mod budgets_hold;
mod call_budget;
mod comes_to_rest;
mod converges;
mod drain_first;
mod drain_has_room;
mod empty_nodes_go;
mod grace_is_given;
mod hands_off;
mod no_early_removal;
mod no_futile_growth;
mod no_leak;
mod no_runaway;
mod no_waste;
mod one_writer;
mod within_limits;

use std::time::Duration;

use crate::{
    Invariant,
    deed::{Deed, Removal},
    excuses::Excuses,
    facts::{Facts, Pod},
    stream::Phase,
};

pub(crate) trait Checker: Send {
    /// Returns how the deed breaks the invariant, if it does.
    fn check(&mut self, deed: &Deed, facts: &Facts, excuses: &mut Excuses) -> Option<String>;
}

/// A checker that remembers nothing is a function.
impl<F: Fn(&Deed, &Facts, &mut Excuses) -> Option<String> + Send> Checker for F {
    fn check(&mut self, deed: &Deed, facts: &Facts, excuses: &mut Excuses) -> Option<String> {
        self(deed, facts, excuses)
    }
}

pub(crate) fn all() -> Vec<(Invariant, Box<dyn Checker>)> {
    let checker = |invariant| -> Box<dyn Checker> {
        match invariant {
            Invariant::WithinLimits => Box::new(within_limits::check),
            Invariant::DrainFirst => Box::new(drain_first::check),
            Invariant::BudgetsHold => Box::new(budgets_hold::check),
            Invariant::NoRunaway => Box::<no_runaway::NoRunaway>::default(),
            Invariant::NoFutileGrowth => Box::new(no_futile_growth::check),
            Invariant::HandsOff => Box::<hands_off::HandsOff>::default(),
            Invariant::OneWriter => Box::<one_writer::OneWriter>::default(),
            Invariant::CallBudget => Box::<call_budget::CallBudget>::default(),
            Invariant::Converges => Box::new(converges::check),
            Invariant::NoLeak => Box::new(no_leak::check),
            Invariant::GraceIsGiven => Box::new(grace_is_given::check),
            Invariant::NoWaste => Box::new(no_waste::check),
            Invariant::DrainHasRoom => Box::<drain_has_room::DrainHasRoom>::default(),
            Invariant::NoEarlyRemoval => Box::<no_early_removal::NoEarlyRemoval>::default(),
            Invariant::ComesToRest => Box::<comes_to_rest::ComesToRest>::default(),
            Invariant::EmptyNodesGo => Box::new(empty_nodes_go::check),
        }
    };
    Invariant::ALL
        .iter()
        .map(|it| (*it, checker(*it)))
        .collect()
}

/// Whether no pod is stranded and nothing has leaked, however recently.
pub(crate) fn is_calm(facts: &Facts) -> bool {
    no_leak::leak(facts, Duration::ZERO).is_none() && converges::stranded_pod(facts).is_none()
}

/// Whether no empty node is left to remove and no setting to put back.
pub(crate) fn is_tidy(facts: &Facts) -> bool {
    empty_nodes_go::leftover(facts, Duration::ZERO).is_none()
        && facts.cloud.changed_settings.is_empty()
}

/// Returns what `amiss` finds, but only when the deed is [`Deed::OutOfTime`].
fn in_the_end(
    deed: &Deed,
    facts: &Facts,
    amiss: impl FnOnce() -> Option<String>,
) -> Option<String> {
    if !matches!(deed, Deed::OutOfTime) {
        return None;
    }
    let amiss = amiss()?;
    let waited = facts.terms.show(facts.terms.time_to_settle());
    Some(format!("{waited} after the faults were lifted, {amiss}"))
}

/// Returns the pod and its node, if the core is the first to tell a workload pod to leave one.
fn displaced<'a>(removal: &Removal, facts: &'a Facts) -> Option<(&'a Pod, &'a str)> {
    let pod = facts.pods.get(&removal.pod)?;
    (pod.is_workload && !removal.was_leaving).then_some((pod, pod.shape.node_name()?))
}

/// Whether low use is the only reason that a core can have to remove this node. That is false for a node that
/// has been unready, has drifted or expired, is being taken by the cloud, has lost its group or is above the
/// group's maximum.
fn is_removed_by_choice(facts: &Facts, node: &str) -> bool {
    facts.cloud.behind(node).is_some_and(|(instance, group)| {
        let last = group.rules();
        // An instance that is being ended has left the target already.
        let size = group.target.saturating_add(instance.left.is_some().into());
        facts.is_managed(group)
            && instance.usable_at.is_some()
            && instance.phase != Phase::Stopped
            && !instance.has_lapsed
            && (instance.phase != Phase::Terminating || instance.ended.is_some())
            && last.is_some_and(|rules| (rules.can_end || rules.can_launch) && size <= rules.max)
            && !facts.may_be_replaced(instance, group)
            && last.is_some_and(|it| it.models_of(&instance.offering).next().is_some())
    })
}
