//! What each group would achieve if it grew. A round of growth changes few groups' bids, so the
//! others are kept from round to round.

use std::collections::HashMap;

use nodelab_scheduling::{PodClass, PodShape, Prepared, Resources};

use super::{
    expander::{Bid, Estimate},
    pack::{self, Batch, Packer},
    prospects::Prospects,
    supply::Supply,
};

/// An estimate, with all that it was made from.
struct Kept {
    estimate: Estimate,
    /// The class and the size of each batch, in order.
    batches: Vec<(PodClass, usize)>,
    added: u32,
    room: u32,
}

pub(super) struct Bids {
    /// By group: the classes of pods that its labels and taints allow.
    suited: Vec<Vec<PodClass>>,
    kept: Vec<Option<Kept>>,
    /// By class, the pods as prepared for the cluster of this round. All groups share them.
    prepared: HashMap<PodClass, Prepared>,
    /// Whether a pod on one group's new node can keep pods off another group's.
    pods_repel_across_nodes: bool,
}

impl Bids {
    pub(super) fn new(prospects: &Prospects<'_>, batches: &[Batch]) -> Self {
        let pods = || batches.iter().map(|batch| &batch[0]);
        let suited_to = |supply: &Option<Supply>| {
            let templates = || supply.iter().flat_map(Supply::templates);
            pods()
                .filter(|pod| templates().any(|node| pod.accepts_kind_of(node.shape())))
                .map(|pod| pod.class().clone())
                .collect()
        };
        let templates = prospects
            .supplies
            .iter()
            .flatten()
            .flat_map(Supply::templates);
        let daemons = templates.flat_map(|node| node.pods());
        Self {
            suited: prospects.supplies.iter().map(suited_to).collect(),
            kept: prospects.supplies.iter().map(|_| None).collect(),
            prepared: HashMap::new(),
            pods_repel_across_nodes: pods().chain(daemons).any(PodShape::repels_beyond_its_node),
        }
    }

    /// Returns the bid of every group that would add a node for `batches`.
    pub(super) fn collect<'a>(
        &mut self,
        prospects: &'a Prospects<'_>,
        batches: &[Batch],
    ) -> Vec<Bid<'a>> {
        let places: HashMap<_, _> = batches
            .iter()
            .map(|batch| batch[0].class())
            .zip(0..)
            .collect();
        self.prepared.clear();
        let mut bids = Vec::new();
        for (index, supply) in prospects.supplies.iter().enumerate() {
            let mut suited: Vec<usize> = self.suited[index]
                .iter()
                .filter_map(|class| places.get(class).copied())
                .collect();
            if let Some(supply) = supply
                && !suited.is_empty()
                && let Ok(room) = prospects.room(index, supply.template())
            {
                suited.sort_unstable();
                let suited: Vec<_> = suited.into_iter().map(|place| &batches[place]).collect();
                let estimate = self.estimate(prospects, (index, supply), &suited, room);
                if estimate.nodes > 0 {
                    bids.push(Bid {
                        index,
                        group: &prospects.situation.census.groups[index],
                        template: supply.template(),
                        estimate,
                    });
                }
            }
        }
        bids
    }

    fn estimate(
        &mut self,
        prospects: &Prospects<'_>,
        (index, supply): (usize, &Supply),
        batches: &[&Batch],
        room: u32,
    ) -> Estimate {
        let sizes: Vec<_> = batches
            .iter()
            .map(|batch| (batch[0].class().clone(), batch.len()))
            .collect();
        let added = prospects.added[index];
        let depends_on_other_nodes = self.pods_repel_across_nodes
            || batches.iter().any(|batch| batch[0].depends_on_other_pods());
        if let Some(kept) = &self.kept[index]
            && !depends_on_other_nodes
            && kept.batches == sizes
            && kept.added == added
            && (kept.room == room || kept.estimate.nodes < kept.room.min(room))
        {
            return kept.estimate.clone();
        }
        for pod in batches.iter().map(|batch| &batch[0]) {
            self.prepared
                .entry(pod.class().clone())
                .or_insert_with(|| prospects.cluster.prepare(pod));
        }
        let estimate = pack_on_new_nodes(prospects, (index, supply), batches, &self.prepared, room);
        self.kept[index] = Some(Kept {
            estimate: estimate.clone(),
            batches: sizes,
            added,
            room,
        });
        estimate
    }
}

fn pack_on_new_nodes(
    prospects: &Prospects<'_>,
    (index, supply): (usize, &Supply),
    batches: &[&Batch],
    prepared: &HashMap<PodClass, Prepared>,
    room: u32,
) -> Estimate {
    let situation = prospects.situation;
    let mut batches = batches
        .iter()
        .filter(|batch| !prospects.has_missed_its_zone(index, supply, &batch[0]))
        .map(|batch| batch.to_vec())
        .collect();
    let mut supply = supply.clone();
    let packed = Packer::within("~~")
        .adding(&mut supply, room)
        .beside(prepared)
        .pack(&mut prospects.cluster.without_nodes(), &mut batches);
    let mut requests = Resources::default();
    for (pod, _) in &packed.placed {
        requests += pod.requests();
    }
    let failed_at = situation
        .of_group(&situation.census.groups[index])
        .backoff
        .failed_at;
    let has_failed_these_pods = failed_at.is_some_and(|failed_at| {
        let mut pods = packed
            .placed
            .iter()
            .filter_map(|(pod, _)| situation.cluster.pod(&pack::key(pod)));
        pods.any(|pod| pod.since <= failed_at)
    });
    Estimate {
        nodes: packed.nodes_added,
        pods: packed.placed.len(),
        requests,
        has_failed_these_pods,
    }
}
