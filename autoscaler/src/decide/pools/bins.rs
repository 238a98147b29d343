//! Packing pods on nodes whose type is not chosen yet.
//!
//! A new node starts as every offering that its first pod could have. Each further pod narrows
//! that down, and the node is launched as the cheapest that is left.

use std::collections::BTreeSet;

use nodelab_scheduling::{Misfit, NodeState, PodShape, Prepared, Resources, Snapshot};

use super::{
    Order, Purpose,
    market::{Choice, Market},
    room::Room,
};
use crate::{
    decide::pack::{self, Batch},
    observe::cluster::Pool,
};

/// As in Karpenter: enough to find stock, and few enough for one request.
const MOST_TYPES: usize = 60;
const PREFIX: &str = "~new~";

struct Bin<'m> {
    pool: &'m Pool,
    name: String,
    /// Cheapest first, and never empty.
    options: Vec<&'m Choice<'m>>,
    pods: Vec<PodShape>,
    requested: Resources,
}

impl Bin<'_> {
    fn as_node(&self, choice: &Choice<'_>) -> NodeState {
        let pods = choice.node.pods().iter().chain(&self.pods).cloned();
        NodeState::new(choice.node.shape().named(&self.name), pods)
    }
}

pub(super) struct Bins<'m, 'a> {
    market: &'m Market<'a>,
    pub(super) cluster: Snapshot,
    pub(super) room: Room,
    bins: Vec<Bin<'m>>,
    most: usize,
    /// Whether pods care where other pods are, so that a node's zone must be settled at once.
    pins_zones: bool,
    /// Whether pods spread over zones that have no node yet.
    expects_domains: bool,
}

impl<'m, 'a> Bins<'m, 'a> {
    /// Adds up to `most` nodes to `cluster`.
    pub(super) fn new(market: &'m Market<'a>, cluster: Snapshot, most: usize) -> Self {
        Self {
            room: Room::new(market.situation),
            market,
            cluster,
            bins: Vec::new(),
            most,
            pins_zones: false,
            expects_domains: true,
        }
    }

    /// Packs like [`pack`](Self::pack), but spreads pods only over the zones that have nodes. The scheduler
    /// asks no more than that, and it is better than leaving the pods pending.
    pub(super) fn pack_in_known_domains(&mut self, batches: &mut Vec<Batch>) {
        self.expects_domains = false;
        if batches.iter().any(|batch| batch[0].must_spread()) {
            self.pack(batches);
        }
    }

    /// Moves what it can out of `batches`.
    pub(super) fn pack(&mut self, batches: &mut Vec<Batch>) {
        let has_ties = |pod: &PodShape| pod.depends_on_other_pods() || pod.has_anti_affinity();
        self.pins_zones = batches.iter().any(|batch| has_ties(&batch[0]));
        let mut is_retry = false;
        loop {
            let mut has_placed = false;
            for batch in batches.iter_mut() {
                if !is_retry || batch[0].depends_on_other_pods() {
                    let placed = self.pack_batch(batch);
                    has_placed |= batch.drain(..placed).count() > 0;
                }
            }
            batches.retain(|batch| !batch.is_empty());
            // A pod with pod affinity or a spread constraint may fit now that others are placed.
            if !has_placed {
                return;
            }
            is_retry = true;
        }
    }

    fn pack_batch(&mut self, batch: &Batch) -> usize {
        let mut prepared = self.cluster.prepare(&batch[0]);
        if self.expects_domains && batch[0].must_spread() {
            self.market.expect_domains(&batch[0], &mut prepared);
        }
        let may_go_back = batch[0].depends_on_other_pods();
        let mut resume = 0;
        for (placed, pod) in batch.iter().enumerate() {
            if may_go_back {
                resume = 0;
                if self.place_on_existing(pod, &mut prepared) {
                    continue;
                }
            }
            let joined = (resume..self.bins.len()).find(|index| self.join(*index, pod, &prepared));
            let Some(index) = joined.or_else(|| self.open(&mut prepared)) else {
                return placed;
            };
            let bin = &mut self.bins[index];
            bin.requested += pod.requests();
            bin.pods.push(pod.clone());
            let name = bin.name.clone();
            self.place(pod, &name, &mut prepared);
            resume = index;
        }
        batch.len()
    }

    /// Pods in a new zone can make an old node acceptable to those that spread.
    fn place_on_existing(&mut self, pod: &PodShape, prepared: &mut Prepared) -> bool {
        let is_open = |node: &&NodeState| !node.name().starts_with(PREFIX) && prepared.admits(node);
        let found = self.cluster.nodes().find(is_open);
        let name = found.map(|node| node.shape().name.clone());
        let Some(name) = name else {
            return false;
        };
        self.place(pod, &name, prepared);
        true
    }

    fn place(&mut self, pod: &PodShape, node: &str, prepared: &mut Prepared) {
        self.cluster.add_pod(pod.clone(), node);
        if let Some(node) = self.cluster.node(node) {
            prepared.observe_pod(pod, node.shape());
        }
    }

    /// Narrows a bin to what would also take `pod`, unless nothing would.
    fn join(&mut self, index: usize, pod: &PodShape, prepared: &Prepared) -> bool {
        let bin = &mut self.bins[index];
        let mut requested = bin.requested.clone();
        requested += pod.requests();
        let is_like_last = bin
            .pods
            .last()
            .is_some_and(|last| last.class() == pod.class());
        let has_space = |node: &NodeState| {
            let free = node.free();
            requested
                .iter()
                .all(|(name, amount)| amount <= free.get(name))
        };
        // What a pod needs of its neighbours is tested on the node with its pods, below.
        let suits = |node: &NodeState| match pod.depends_on_other_pods() {
            true => prepared
                .fits(node)
                .err()
                .as_ref()
                .is_none_or(is_about_neighbours),
            false => prepared.admits(node),
        };
        let was = bin.options[0];
        self.room.add(&bin.pool.name, was.node.shape(), -1);
        let options: Vec<_> = (bin.options.iter().copied())
            .filter(|one| has_space(&one.node) && (is_like_last || suits(&one.node)))
            .skip_while(|one| self.room.allows(bin.pool, one.node.shape(), 1).is_err())
            .collect();
        let joins = match options.first() {
            None => false,
            _ if bin
                .pool
                .lacks_variety(options.iter().map(|one| one.node.shape()))
                .is_some() =>
            {
                false
            }
            Some(best) if std::ptr::eq(*best, was) => {
                (self.cluster.node(&bin.name)).is_some_and(|node| prepared.admits(node))
            }
            Some(best) => {
                let node = bin.as_node(best);
                let joins = prepared.admits(&node);
                if joins {
                    self.cluster.insert(node);
                }
                joins
            }
        };
        if joins {
            bin.options = options;
        }
        self.room
            .add(&bin.pool.name, bin.options[0].node.shape(), 1);
        joins
    }

    /// Starts a bin in the first pool that can take the pod.
    fn open(&mut self, prepared: &mut Prepared) -> Option<usize> {
        let market = self.market;
        let index = self.bins.len();
        if index >= self.most {
            return None;
        }
        let (pool, mut options) = market.variant_choices.iter().find_map(|entry| {
            let options = market.options(entry, &self.room, prepared).ok()?;
            Some((&*entry.pool_variant.pool, options))
        })?;
        let best = *options.first()?;
        if self.pins_zones {
            let place = |one: &Choice<'m>| {
                let offering = &one.item.origin.offering;
                (&offering.zone, offering.capacity_type)
            };
            options.retain(|one| place(one) == place(best));
        }
        let bin = Bin {
            pool,
            name: format!("{PREFIX}{index:06}"),
            options,
            pods: Vec::new(),
            requested: Resources::default(),
        };
        let node = bin.as_node(best);
        prepared.observe_node(&node);
        self.cluster.insert(node);
        self.room.add(&pool.name, best.node.shape(), 1);
        self.bins.push(bin);
        Some(index)
    }

    /// Returns one order for each run of bins with the same options. Only offerings that cost less than
    /// `ceiling` count.
    pub(super) fn orders(&mut self, purpose: &Purpose, ceiling: f64) -> Vec<Order> {
        let mut bins = std::mem::take(&mut self.bins);
        bins.retain_mut(|bin| {
            bin.options.retain(|one| one.item.price < ceiling);
            let shapes = bin.options.iter().map(|one| one.node.shape());
            !bin.options.is_empty()
                && (ceiling.is_infinite() || bin.pool.lacks_variety(shapes).is_none())
        });
        let are_alike = |a: &Bin<'m>, b: &Bin<'m>| {
            let addresses =
                |bin: &Bin<'m>| Vec::from_iter(bin.options.iter().map(|one| &raw const **one));
            addresses(a) == addresses(b)
        };
        let runs = bins.chunk_by(are_alike);
        runs.map(|run| self.order(run, purpose)).collect()
    }

    /// Builds the order for a run of bins. The costlier options become fallbacks, in order, as far as the limits allow.
    fn order(&mut self, run: &[Bin<'m>], purpose: &Purpose) -> Order {
        let Bin { pool, options, .. } = &run[0];
        let best = options[0];
        let count = run.len().try_into().unwrap_or(u32::MAX);
        let mut choices = Vec::new();
        let mut types = BTreeSet::new();
        let mut shapes = Vec::new();
        let mut largest = best.node.shape().clone();
        self.room.add(&pool.name, &largest, -i64::from(count));
        for option in options {
            let offering = &option.item.origin.offering;
            let mut larger = largest.clone();
            larger.capacity.raise_to(&option.node.shape().capacity);
            types.insert(&offering.machine_type);
            let is_wanted = offering.capacity_type == best.item.origin.offering.capacity_type
                && (choices.is_empty() || self.room.allows(pool, &larger, count).is_ok());
            if !is_wanted || types.len() > MOST_TYPES {
                if pool.lacks_variety(shapes.iter().copied()).is_none() {
                    break;
                }
                if !is_wanted {
                    continue;
                }
            }
            shapes.push(option.node.shape());
            largest = larger;
            choices.push(offering.clone());
        }
        self.room.add(&pool.name, &largest, count.into());
        Order {
            origin: best.item.origin.clone(),
            choices,
            largest: largest.capacity,
            count,
            pods: run
                .iter()
                .flat_map(|bin| &bin.pods)
                .map(pack::key)
                .collect(),
            purpose: purpose.clone(),
        }
    }
}

/// Returns whether a misfit is about other pods. These predicates come last, so all the others have passed.
fn is_about_neighbours(misfit: &Misfit) -> bool {
    matches!(
        misfit,
        Misfit::TopologySpread { .. }
            | Misfit::PodAffinity { .. }
            | Misfit::PodAntiAffinity { .. }
            | Misfit::Repelled { .. }
    )
}
