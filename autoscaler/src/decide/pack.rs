//! Placing pods on simulated nodes: largest first, each on the first node that admits it.

use std::{cmp::Reverse, collections::HashMap};

use nodelab_scheduling::{NodeShape, PodClass, PodShape, Prepared, Resources, Snapshot};

use super::{shortlist::Shortlists, supply::Supply};
use crate::observe::{cluster::Key, template};

/// Unbound pods that are all alike.
pub(super) type Batch = Vec<PodShape>;

pub(super) fn key(pod: &PodShape) -> Key {
    format!("{}/{}", pod.namespace(), pod.name()).into()
}

/// One figure for CPU and memory together, in cores. 4 GiB a core is the usual shape of a machine.
pub(super) fn size(resources: &Resources) -> f64 {
    resources.cpu_millis() as f64 / 1000.0 + resources.memory() as f64 / (4u64 << 30) as f64
}

pub(super) fn batches<'a>(pods: impl IntoIterator<Item = &'a PodShape>) -> Vec<Batch> {
    let mut batches: Vec<Batch> = Vec::new();
    let mut places = HashMap::new();
    for pod in pods {
        let place = *places.entry(pod.class()).or_insert_with(|| {
            batches.push(Vec::new());
            batches.len() - 1
        });
        batches[place].push(pod.unbound());
    }
    batches.sort_by_key(|batch| Reverse((size(batch[0].requests()) * 1e6) as u64));
    batches
}

/// Where pods may go.
pub(super) struct Packer<'a> {
    /// Only nodes whose names start with this are tried, and new nodes are named after it.
    prefix: &'a str,
    allows: &'a dyn Fn(&str) -> bool,
    supply: Option<(&'a mut Supply, u32)>,
    /// Nodes that could be made, whose zones count for pods that spread.
    expected: &'a [&'a NodeShape],
    /// By class, the pods as prepared for nodes that are not in the snapshot being packed.
    elsewhere: Option<&'a HashMap<PodClass, Prepared>>,
    shortlists: Shortlists,
    pub(super) nodes_added: u32,
    /// Each pod that found a place, with its node.
    pub(super) placed: Vec<(PodShape, Key)>,
}

impl<'a> Packer<'a> {
    pub(super) fn anywhere() -> Self {
        Self::within("")
    }

    pub(super) fn within(prefix: &'a str) -> Self {
        Self {
            prefix,
            allows: &|_| true,
            supply: None,
            expected: &[],
            elsewhere: None,
            shortlists: Shortlists::default(),
            nodes_added: 0,
            placed: Vec::new(),
        }
    }

    pub(super) fn only(self, allows: &'a dyn Fn(&str) -> bool) -> Self {
        Self { allows, ..self }
    }

    /// Lets the packer add up to `limit` nodes.
    pub(super) fn adding(self, supply: &'a mut Supply, limit: u32) -> Self {
        Self {
            supply: Some((supply, limit)),
            ..self
        }
    }

    /// Makes pods spread over the domains of these nodes too, as if they were there and full.
    pub(super) fn expecting(self, expected: &'a [&'a NodeShape]) -> Self {
        Self { expected, ..self }
    }

    /// Takes account of the rest of the cluster through these, so that it need not be copied.
    pub(super) fn beside(self, prepared: &'a HashMap<PodClass, Prepared>) -> Self {
        Self {
            elsewhere: Some(prepared),
            ..self
        }
    }

    /// Moves what it can from `batches` into `cluster`.
    pub(super) fn pack(mut self, cluster: &mut Snapshot, batches: &mut Vec<Batch>) -> Self {
        if self.prefix.is_empty() && self.supply.is_none() {
            self.shortlists = Shortlists::new(cluster, batches);
        }
        let mut is_retry = false;
        loop {
            let before = self.placed.len();
            for batch in batches
                .iter_mut()
                .filter(|batch| !is_retry || batch[0].depends_on_other_pods())
            {
                self.pack_batch(cluster, batch);
            }
            batches.retain(|batch| !batch.is_empty());
            // A pod with pod affinity or a spread constraint may fit now that others are placed.
            if self.placed.len() == before {
                return self;
            }
            is_retry = true;
        }
    }

    fn pack_batch(&mut self, cluster: &mut Snapshot, batch: &mut Batch) {
        let mut prepared = match self.elsewhere.and_then(|all| all.get(batch[0].class())) {
            Some(prepared) => {
                let mut prepared = prepared.clone();
                cluster.report_to(&mut prepared);
                prepared
            }
            None => cluster.prepare(&batch[0]),
        };
        for node in self.expected.iter() {
            prepared.expect_domains_of(node);
        }
        let may_go_back = batch[0].depends_on_other_pods();
        let mut resume = Key::from(self.prefix);
        let mut count = 0;
        for pod in batch.iter() {
            let mut found = self.search(cluster, pod, &prepared, &resume);
            if found.is_none() && may_go_back && count > 0 {
                found = self.search(cluster, pod, &prepared, self.prefix);
            }
            let Some(name) = found.or_else(|| self.add_node(cluster, &mut prepared)) else {
                break;
            };
            cluster.add_pod(pod.clone(), &name);
            if let Some(node) = cluster.node(&name) {
                prepared.observe_pod(pod, node.shape());
            }
            self.placed.push((pod.clone(), name.clone()));
            resume = name;
            count += 1;
        }
        batch.drain(..count);
    }

    fn search(
        &self,
        cluster: &Snapshot,
        pod: &PodShape,
        prepared: &Prepared,
        from: &str,
    ) -> Option<Key> {
        let mut nodes = self
            .shortlists
            .nodes_for(pod, cluster, from)
            .take_while(|node| node.name().starts_with(self.prefix));
        nodes
            .find(|node| prepared.admits(node) && (self.allows)(node.name()))
            .map(|node| node.shape().name.clone())
    }

    fn add_node(&mut self, cluster: &mut Snapshot, prepared: &mut Prepared) -> Option<Key> {
        let (supply, _) = self
            .supply
            .as_mut()
            .filter(|(_, limit)| self.nodes_added < *limit)?;
        let node = template::copy(
            supply.take(Some(prepared))?,
            &format!("{}{:06}", self.prefix, self.nodes_added),
        );
        let name = node.shape().name.clone();
        self.nodes_added += 1;
        prepared.observe_node(&node);
        cluster.insert(node);
        Some(name)
    }
}
