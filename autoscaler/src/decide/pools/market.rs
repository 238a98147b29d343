//! What each pool could launch now.

use std::cell::OnceCell;

use nodelab_scheduling::{Misfit, NodeState, PodShape, Prepared, Snapshot};

use super::room::Room;
use crate::{
    decide::{Obstacle, Situation},
    names,
    observe::{
        census::Claim,
        cloud::{Item, Menu, Shelf},
        memory::Failure,
        template,
    },
};

pub(crate) struct Market<'a> {
    pub(super) situation: Situation<'a>,
    is_trial: bool,
    /// In the order in which they are tried.
    pub(super) stalls: Vec<Stall<'a>>,
}

pub(super) struct Stall<'a> {
    pub(super) shelf: &'a Shelf,
    choices: OnceCell<Vec<Choice<'a>>>,
}

pub(crate) struct Choice<'a> {
    pub(crate) item: &'a Item,
    /// As large as it is expected to be, with its DaemonSet pods.
    pub(crate) node: NodeState,
    /// Why it is left alone for now.
    avoided: Option<&'a Failure>,
}

impl<'a> Market<'a> {
    pub(crate) fn new(situation: Situation<'a>, menu: &'a Menu) -> Self {
        let stall = |shelf| Stall {
            shelf,
            choices: OnceCell::new(),
        };
        let mut stalls: Vec<_> = menu.shelves.iter().map(stall).collect();
        // Trying a broken pool's offerings one timeout at a time would never reach the next pool.
        stalls.sort_by_cached_key(|stall| {
            let mut groups = situation.groups_of(&stall.shelf.pool.name);
            groups.any(|group| group.backoff.is_some())
        });
        Self {
            situation,
            is_trial: false,
            stalls,
        }
    }

    /// Takes the catalogue's word where a lesson is due a trial.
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
    ) -> Vec<(&'a Shelf, Result<Vec<&Choice<'a>>, Obstacle>)> {
        self.verdicts_within(&Room::new(self.situation), &cluster.prepare(pod))
    }

    pub(super) fn verdicts_within(
        &self,
        room: &Room,
        pod: &Prepared,
    ) -> Vec<(&'a Shelf, Result<Vec<&Choice<'a>>, Obstacle>)> {
        // Of a pool's variants, the first of those that come nearest to helping speaks for it.
        let variants = self
            .stalls
            .chunk_by(|a, b| a.shelf.pool.name == b.shelf.pool.name);
        let verdicts = variants.filter_map(|stalls| {
            let all = stalls
                .iter()
                .map(|stall| (stall.shelf, self.options(stall, room, pod)));
            all.min_by_key(|(_, verdict)| match verdict {
                Ok(_) => 0,
                Err(Obstacle::Misfit(misfit)) => 2 + u8::from(is_about_kind(misfit)),
                Err(_) => 1,
            })
        });
        verdicts.collect()
    }

    /// The offerings of a stall that a pod could have now, cheapest first; at least one.
    pub(super) fn options<'m>(
        &self,
        stall: &'m Stall<'a>,
        room: &Room,
        pod: &Prepared,
    ) -> Result<Vec<&'m Choice<'a>>, Obstacle> {
        let pool = &stall.shelf.pool;
        let now = self.situation.census.now;
        if let Some(problem) = &pool.problem {
            return Err(Obstacle::Unusable(problem.clone()));
        }
        if (self.situation.census.groups.iter()).any(|group| group.claim == Claim::Foreign) {
            return Err(Obstacle::Foreign);
        }
        let all = stall.choices.get_or_init(|| self.choices(stall.shelf));
        let mut options: Vec<_> = all.iter().filter(|one| pod.admits_new(&one.node)).collect();
        let Some(cheapest) = options.first().copied() else {
            let misfit = nearest_misfit(all, pod).map(Obstacle::Misfit);
            return Err(misfit.unwrap_or_else(|| Obstacle::NoOffering(stall.shelf.unmet.clone())));
        };
        if let Some((key, least)) = pool.lacks_variety(options.iter().map(|one| one.node.shape())) {
            let why = format!(
                "fewer than {least} values of {key} suit the pod, and minValues asks for that many"
            );
            return Err(Obstacle::NoOffering(vec![why]));
        }
        // Or a large batch of plain pods could end up on a machine with GPUs.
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
        if let Some(failure) = failure.or(cheapest.avoided.filter(|_| options.is_empty())) {
            return Err(Obstacle::BackedOff(failure.message.clone()));
        }
        let allowed = |one: &Choice<'_>| room.allows(pool, one.node.shape(), 1);
        let refusal = options.first().and_then(|first| allowed(first).err());
        options.retain(|one| allowed(one).is_ok());
        refusal
            .filter(|_| options.is_empty())
            .map_or(Ok(options), Err)
    }

    fn choices(&self, shelf: &'a Shelf) -> Vec<Choice<'a>> {
        let Situation {
            cluster,
            census,
            memory,
            ..
        } = self.situation;
        let setbacks = memory.pools.setbacks.get(&shelf.pool.name);
        let choice = |item: &'a Item| {
            let mut shape = item.blueprint.shape.clone();
            shape.allocatable = census
                .sizes
                .allocatable(&item.origin, &shape, self.is_trial);
            let refused = setbacks.and_then(|known| known.offerings.get(&item.origin.offering));
            let stillborn = || census.group(&item.group)?.backoff.as_ref();
            Choice {
                item,
                node: template::with_daemons(shape, item.blueprint.static_pods.clone(), cluster),
                avoided: refused
                    .and_then(|backoff| backoff.cause(census.now))
                    .or_else(stillborn),
            }
        };
        let mut choices: Vec<_> = shelf.items.iter().map(choice).collect();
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
        for stall in self
            .stalls
            .iter()
            .filter(|stall| stall.shelf.pool.problem.is_none())
        {
            let choices = stall.choices.get_or_init(|| self.choices(stall.shelf));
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

/// The most telling reason: of the offerings whose labels and taints suit the pod, the dearest's.
fn nearest_misfit(choices: &[Choice<'_>], pod: &Prepared) -> Option<Misfit> {
    let mut misfits = choices
        .iter()
        .rev()
        .filter_map(|one| pod.fits_new(&one.node).err());
    let first = misfits.clone().next();
    misfits.find(|misfit| !is_about_kind(misfit)).or(first)
}
