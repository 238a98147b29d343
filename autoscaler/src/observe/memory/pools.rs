//! What one loop hands to the next about launches from the catalogue.

use std::collections::BTreeMap;

use nodelab_provider_api::{InstanceId, Machine, OfferingId};
use nodelab_scheduling::Resources;
use tokio::time::Instant;

use super::{Backoff, Failure, Outcome, Pause, Restraint};
use crate::{
    observe::{cloud::Origin, cluster::Key},
    settings::Settings,
};

#[derive(Debug, Default)]
pub(crate) struct PoolsMemory {
    pub(crate) setbacks: BTreeMap<Key, Setbacks>,
    /// By token, for as long as a successor's reads might not show them.
    pub(crate) launches: BTreeMap<String, Launching>,
    pub(crate) swap: Option<Swap>,
    /// The wait after a swap whose new node replaced no other.
    pub(crate) useless_swaps: Restraint,
}

/// What the cloud has refused one pool.
#[derive(Debug, Default)]
pub(crate) struct Setbacks {
    pub(crate) backoff: Backoff,
    pub(crate) pause: Pause,
    pub(crate) offerings: BTreeMap<OfferingId, Backoff>,
}

#[derive(Debug)]
pub(crate) struct Launching {
    /// The origin of the launch's first choice.
    pub(crate) origin: Origin,
    pub(crate) count: u32,
    /// The most capacity that any of its choices has, which is what the limits must allow for.
    pub(crate) largest: Resources,
    pub(crate) outcome: Outcome,
    pub(crate) since: Instant,
    /// How many of its machines may exist unseen.
    pub(crate) missing: u32,
}

/// A cheaper node that is to take the place of others. A successor need not know: it finds an
/// empty node, and consolidates as usual.
#[derive(Debug)]
pub(crate) struct Swap {
    pub(crate) token: String,
    pub(crate) replacement: Option<InstanceId>,
    pub(crate) old: Vec<Key>,
}

impl Setbacks {
    /// Why the pool may launch nothing now.
    pub(crate) fn cause(&self, now: Instant) -> Option<&Failure> {
        self.backoff.cause(now).or(self.pause.cause(now))
    }
}

impl PoolsMemory {
    /// Finds each launch's machines by its token. No launch is given up on a list that is not fresh.
    pub(crate) fn follow(
        &mut self,
        machines: &[Machine],
        is_fresh: bool,
        settings: &Settings,
        now: Instant,
    ) {
        let launched_by = |token: String| {
            machines
                .iter()
                .filter(move |machine| machine.token.as_ref() == Some(&token))
        };
        self.launches.retain(|token, launch| {
            let seen = launched_by(token.clone()).count();
            let unseen = launch
                .count
                .saturating_sub(seen.try_into().unwrap_or(u32::MAX));
            if launch.outcome == Outcome::Unknown && unseen == 0 {
                launch.outcome = Outcome::Confirmed;
            }
            let is_confirmed = launch.outcome == Outcome::Confirmed;
            launch.missing = if is_confirmed { 0 } else { unseen };
            let has_lapsed = now - launch.since >= settings.benefit_of_doubt();
            let is_over = has_lapsed || (is_confirmed && unseen > 0);
            launch.outcome == Outcome::Awaited || !is_fresh || !is_over
        });
        if let Some(swap) = &mut self.swap {
            let mut machines = launched_by(swap.token.clone());
            swap.replacement = machines.find_map(|machine| machine.instance.id.clone());
        }
    }

    /// Whether something will change here with time alone.
    pub(crate) fn is_waiting(&self, now: Instant) -> bool {
        let is_running = |backoff: &Backoff| backoff.cause(now).is_some();
        !self.launches.is_empty()
            || self.swap.is_some()
            || self.useless_swaps.holds(now)
            || (self.setbacks.values())
                .any(|pool| pool.cause(now).is_some() || pool.offerings.values().any(is_running))
    }
}
