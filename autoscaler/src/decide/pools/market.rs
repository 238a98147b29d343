//! What each pool could launch now.

use std::cell::OnceCell;

use nodelab_scheduling::{Misfit, NodeState, PodShape, Prepared, Snapshot};

use super::room::Room;
use crate::{
    decide::{Obstacle, Situation},
    names,
    observe::{
        census::Claim,
        cloud::{Item, Menu, PoolVariant},
        memory::Failure,
        template,
    },
};

pub(crate) struct Market<'a> {
    pub(super) situation: Situation<'a>,
    is_trial: bool,
    /// In the order in which they are tried.
    pub(super) variant_choices: Vec<VariantChoices<'a>>,
}

pub(super) struct VariantChoices<'a> {
    pub(super) pool_variant: &'a PoolVariant,
    choices: OnceCell<Vec<Choice<'a>>>,
}

pub(crate) struct Choice<'a> {
    pub(crate) item: &'a Item,
    /// The expected node, with its DaemonSet pods.
    pub(crate) node: NodeState,
    /// The failure for which the offering is backed off, if it is.
    avoided: Option<&'a Failure>,
}

impl<'a> Market<'a> {
    pub(crate) fn new(situation: Situation<'a>, menu: &'a Menu) -> Self {
        let entry = |pool_variant| VariantChoices {
            pool_variant,
            choices: OnceCell::new(),
        };
        let mut variant_choices: Vec<_> = menu.pool_variants.iter().map(entry).collect();
        // Trying a broken pool's offerings one timeout at a time would never reach the next pool.
        variant_choices.sort_by_cached_key(|entry| {
            let mut groups = situation.groups_of(&entry.pool_variant.pool.name);
            groups.any(|group| group.backoff.is_some())
        });
        Self {
            situation,
            is_trial: false,
            variant_choices,
        }
    }

    /// Uses the catalogue's sizes for the offerings whose learnt sizes are due to be tested again.
    pub(super) fn on_trial(self) -> Self {
        Self {
            is_trial: true,
            ..self
        }
    }

    /// For each pool, what it would choose among for a pod that had a node to itself.
    pub(crate) fn verdicts(
        &self,
        cluster: &Snapshot,
        pod: &PodShape,
    ) -> Vec<(&'a PoolVariant, Result<Vec<&Choice<'a>>, Obstacle>)> {
        self.verdicts_within(&Room::new(self.situation), &cluster.prepare(pod))
    }

    pub(super) fn verdicts_within(
        &self,
        room: &Room,
        pod: &Prepared,
    ) -> Vec<(&'a PoolVariant, Result<Vec<&Choice<'a>>, Obstacle>)> {
        // A pool's verdict is that of the first of its variants that comes nearest to helping.
        let variants = self
            .variant_choices
            .chunk_by(|a, b| a.pool_variant.pool.name == b.pool_variant.pool.name);
        let verdicts = variants.filter_map(|variant_choices| {
            let all = variant_choices
                .iter()
                .map(|entry| (entry.pool_variant, self.options(entry, room, pod)));
            all.min_by_key(|(_, verdict)| match verdict {
                Ok(_) => 0,
                Err(Obstacle::Misfit(misfit)) => 2 + u8::from(is_about_kind(misfit)),
                Err(_) => 1,
            })
        });
        verdicts.collect()
    }

    /// Returns the offerings of a pool variant that a pod could have now, cheapest first. The list is never empty.
    pub(super) fn options<'m>(
        &self,
        entry: &'m VariantChoices<'a>,
        room: &Room,
        pod: &Prepared,
    ) -> Result<Vec<&'m Choice<'a>>, Obstacle> {
        let pool = &entry.pool_variant.pool;
        let now = self.situation.census.now;
        if let Some(problem) = &pool.problem {
            return Err(Obstacle::Unusable(problem.clone()));
        }
        if (self.situation.census.groups.iter()).any(|group| group.claim == Claim::Foreign) {
            return Err(Obstacle::Foreign);
        }
        let all = entry
            .choices
            .get_or_init(|| self.choices(entry.pool_variant));
        let mut options: Vec<_> = all.iter().filter(|one| pod.admits_new(&one.node)).collect();
        let Some(cheapest) = options.first().copied() else {
            let misfit = nearest_misfit(all, pod).map(Obstacle::Misfit);
            return Err(
                misfit.unwrap_or_else(|| Obstacle::NoOffering(entry.pool_variant.unmet.clone()))
            );
        };
        if let Some((key, least)) = pool.lacks_variety(options.iter().map(|one| one.node.shape())) {
            let why = format!(
                "fewer than {least} values of {key} suit the pod, and minValues asks for that many"
            );
            return Err(Obstacle::NoOffering(vec![why]));
        }
        // Without this, a large batch of pods that need no GPU could end up on a machine with GPUs.
        let is_plain = |one: &&Choice<'_>| names::gpus(&one.node.shape().capacity) == 0;
        let plain = options
            .iter()
            .filter(|one| is_plain(one))
            .map(|one| one.node.shape());
        if is_plain(&cheapest) && pool.lacks_variety(plain).is_none() {
            options.retain(is_plain);
        }
        options.retain(|one| one.avoided.is_none());
        let setbacks = self.situation.memory.pools.setbacks.get(&pool.name);
        let failure = setbacks.and_then(|setbacks| setbacks.cause(now));
        if let Some(failure) = failure {
            return Err(Obstacle::BackedOff(failure.message.clone()));
        }
        if options.is_empty()
            && let Some(failure) = cheapest.avoided
        {
            return Err(Obstacle::BackedOff(failure.message.clone()));
        }
        let allowed = |one: &Choice<'_>| room.allows(pool, one.node.shape(), 1);
        let refusal = options.first().and_then(|first| allowed(first).err());
        options.retain(|one| allowed(one).is_ok());
        match refusal {
            Some(obstacle) if options.is_empty() => Err(obstacle),
            _ => Ok(options),
        }
    }

    fn choices(&self, pool_variant: &'a PoolVariant) -> Vec<Choice<'a>> {
        let Situation {
            cluster,
            census,
            memory,
            ..
        } = self.situation;
        let setbacks = memory.pools.setbacks.get(&pool_variant.pool.name);
        let choice = |item: &'a Item| {
            let mut shape = item.blueprint.shape.clone();
            shape.allocatable = census
                .sizes
                .allocatable(&item.origin, &shape, self.is_trial);
            let refused = setbacks.and_then(|known| known.offerings.get(&item.origin.offering));
            let group_backoff = || census.group(&item.group)?.backoff.as_ref();
            Choice {
                item,
                node: template::with_daemons(shape, item.blueprint.static_pods.clone(), cluster),
                avoided: refused
                    .and_then(|backoff| backoff.cause(census.now))
                    .or_else(group_backoff),
            }
        };
        let mut choices: Vec<_> = pool_variant.items.iter().map(choice).collect();
        // A type that is too small for a DaemonSet's pod is a last resort.
        if choices
            .iter()
            .any(|one| template::has_every_daemon(&one.node, cluster))
        {
            choices.retain(|one| template::has_every_daemon(&one.node, cluster));
        }
        choices
    }

    /// Makes a pod spread over the domains, such as zones, of the nodes that could be launched for it.
    pub(super) fn expect_domains(&self, pod: &PodShape, prepared: &mut Prepared) {
        for entry in self
            .variant_choices
            .iter()
            .filter(|entry| entry.pool_variant.pool.problem.is_none())
        {
            let choices = entry
                .choices
                .get_or_init(|| self.choices(entry.pool_variant));
            let has_room = |node: &NodeState| {
                let free = node.free();
                pod.requests()
                    .iter()
                    .all(|(name, amount)| amount <= free.get(name))
            };
            for one in choices
                .iter()
                .filter(|one| one.avoided.is_none() && has_room(&one.node))
            {
                prepared.expect_domains_of(one.node.shape());
            }
        }
    }
}

fn is_about_kind(misfit: &Misfit) -> bool {
    matches!(
        misfit,
        Misfit::Taint(_) | Misfit::NodeSelector { .. } | Misfit::NodeAffinity { .. }
    )
}

/// Returns the most useful misfit: that of the costliest offering whose labels and taints suit the pod.
fn nearest_misfit(choices: &[Choice<'_>], pod: &Prepared) -> Option<Misfit> {
    let mut misfits = choices
        .iter()
        .rev()
        .filter_map(|one| pod.fits_new(&one.node).err());
    let first = misfits.clone().next();
    misfits.find(|misfit| !is_about_kind(misfit)).or(first)
}
