//! Where each kind of pod runs, and which zones have nodes. With this, preparing a pod costs a look
//! at each workload, and not at each pod.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use nodelab_objects::labels;

use crate::pod::Needs;
use crate::{NodeShape, PodClass, PodShape};

/// Pods that look the same to the rules of other pods: they have one namespace, the same labels and
/// the same anti-affinity. The pods of a DaemonSet are such, though each has a class of its own.
#[derive(Clone, Debug)]
struct Lookalikes(PodClass);

impl PartialEq for Lookalikes {
    fn eq(&self, other: &Self) -> bool {
        let ours = self.0.needs();
        let theirs = other.0.needs();
        std::ptr::eq(ours, theirs) || ours.seen_by_others() == theirs.seen_by_others()
    }
}

impl Eq for Lookalikes {}

impl Hash for Lookalikes {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash_seen_by_others);
    }
}

/// How many there are of something under each name. No count is zero.
type Counts = BTreeMap<Arc<str>, usize>;

fn count_down(counts: &mut Counts, name: &str) {
    match counts.get_mut(name) {
        Some(count) if *count > 1 => *count -= 1,
        _ => {
            counts.remove(name);
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Index {
    /// The pods with anti-affinity, by node. Every pod has to be checked against these.
    repelling: HashMap<Lookalikes, Arc<Counts>>,
    /// All other pods, by node.
    others: HashMap<Lookalikes, Arc<Counts>>,
    nodes_by_zone: Counts,
}

impl Index {
    fn part_for(&mut self, pod: &PodShape) -> &mut HashMap<Lookalikes, Arc<Counts>> {
        if pod.has_anti_affinity() {
            &mut self.repelling
        } else {
            &mut self.others
        }
    }

    pub(crate) fn add_pod(&mut self, pod: &PodShape, node: &Arc<str>) {
        let nodes = self.part_for(pod).entry(Lookalikes(pod.class().clone()));
        *Arc::make_mut(nodes.or_default())
            .entry(node.clone())
            .or_default() += 1;
    }

    pub(crate) fn remove_pod(&mut self, pod: &PodShape, node: &str) {
        let key = Lookalikes(pod.class().clone());
        let part = self.part_for(pod);
        if let Some(nodes) = part.get_mut(&key) {
            count_down(Arc::make_mut(nodes), node);
            if nodes.is_empty() {
                part.remove(&key);
            }
        }
    }

    pub(crate) fn add_zone_of(&mut self, node: &NodeShape) {
        if let Some(zone) = node.label(labels::ZONE) {
            *self.nodes_by_zone.entry(zone.into()).or_default() += 1;
        }
    }

    pub(crate) fn remove_zone_of(&mut self, node: &NodeShape) {
        if let Some(zone) = node.label(labels::ZONE) {
            count_down(&mut self.nodes_by_zone, zone);
        }
    }

    pub(crate) fn zones(&self) -> impl Iterator<Item = &str> {
        self.nodes_by_zone.keys().map(AsRef::as_ref)
    }

    /// Finds the pods that `matter` to `pod`.
    pub(crate) fn find(&self, pod: &PodShape, matter: impl Fn(&Needs) -> bool) -> Found<'_> {
        let mut parts = vec![&self.repelling];
        if pod.depends_on_other_pods() || pod.has_anti_affinity() {
            parts.push(&self.others);
        }
        let mut found = Found::default();
        for (pods, nodes) in parts.into_iter().flatten() {
            if matter(pods.0.needs()) {
                found.hashes.insert(pods.0.hash_seen_by_others);
                found.nodes.extend(nodes.keys().map(|name| &**name));
            }
        }
        found.nodes.sort();
        found.nodes.dedup();
        found
    }
}

#[derive(Default)]
pub(crate) struct Found<'a> {
    /// The nodes that the pods are on, in name order.
    pub(crate) nodes: Vec<&'a str>,
    hashes: BTreeSet<u64>,
}

impl Found<'_> {
    /// Returns false only for a pod that is not among those found.
    pub(crate) fn may_include(&self, pod: &PodShape) -> bool {
        self.hashes.contains(&pod.class().hash_seen_by_others)
    }
}
