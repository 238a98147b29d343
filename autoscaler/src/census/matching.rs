//! Which Node is which instance.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
    sync::Arc,
};

use nodelab_provider_api::{Instance, InstanceId};

use crate::{
    cloud::Cloud,
    cluster::{NodeRecord, Readiness, Store},
    template::Blueprint,
};

/// The end of an id tells instances apart only if it is more than an index.
const SHORTEST_DISTINCT_NAME: usize = 8;

#[derive(Clone, Debug)]
pub(crate) struct Match {
    pub(crate) node: Arc<NodeRecord>,
    /// Whether the providerID says so. A guess is enough to spare an instance, never to end one.
    pub(crate) is_certain: bool,
}

pub(super) struct Matches {
    /// For each group, in order, one entry for each instance.
    pub(super) groups: Vec<Vec<Option<Match>>>,
    pub(super) strangers: Vec<Arc<NodeRecord>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Clue {
    Name(String),
    Address(IpAddr),
}

/// A kubelet registers under either the short or the full host name.
fn host(name: &str) -> Clue {
    match name.parse() {
        Ok(address) => Clue::Address(address),
        Err(_) => Clue::Name(name.split('.').next().unwrap_or(name).to_ascii_lowercase()),
    }
}

fn tail(id: &InstanceId) -> Option<Clue> {
    let tail = id.as_str().trim_end_matches('/').rsplit('/').next()?;
    (tail.len() >= SHORTEST_DISTINCT_NAME).then(|| host(tail))
}

fn instance_clues(instance: &Instance) -> impl Iterator<Item = Clue> {
    let names = instance
        .node_name
        .as_deref()
        .map(host)
        .into_iter()
        .chain(instance.id.as_ref().and_then(tail));
    names.chain(instance.addresses.iter().copied().map(Clue::Address))
}

fn node_clues(node: &NodeRecord) -> impl Iterator<Item = Clue> {
    // The Node of a machine that is gone may linger while its name and address are reused.
    let is_relic = node.provider_id.is_some() && node.readiness == Readiness::Unreachable;
    let names = [host(node.name())]
        .into_iter()
        .chain(node.provider_id.as_ref().and_then(tail));
    names
        .chain(node.addresses.iter().copied().map(Clue::Address))
        .filter(move |_| !is_relic)
}

pub(crate) fn may_be(instance: &Instance, node: &NodeRecord) -> bool {
    (instance.id.is_some() && instance.id == node.provider_id)
        || node_clues(node).any(|clue| instance_clues(instance).any(|other| other == clue))
}

/// Whether a Node that matched nothing could be an instance of which only the id is known.
pub(super) fn could_be_anonymous(
    instance: &Instance,
    node: &NodeRecord,
    template: Option<&Blueprint>,
) -> bool {
    let scheme = |id: &InstanceId| {
        id.as_str()
            .split_once("://")
            .map(|(scheme, _)| scheme.to_ascii_lowercase())
    };
    let theirs = node.provider_id.as_ref().and_then(scheme);
    instance.node_name.is_none()
        && instance.addresses.is_empty()
        && theirs.is_none_or(|theirs| Some(theirs) == instance.id.as_ref().and_then(scheme))
        && node
            .shape
            .label("node-role.kubernetes.io/control-plane")
            .is_none()
        && template.is_none_or(|template| {
            template.shape.capacity.cpu_millis() == node.shape.capacity.cpu_millis()
        })
}

pub(super) fn pair(cluster: &Store, cloud: &Cloud) -> Matches {
    let mut by_id: HashMap<&InstanceId, Match> = HashMap::with_capacity(cluster.nodes.len());
    for node in cluster.nodes.values() {
        let Some(id) = &node.provider_id else {
            continue;
        };
        let is_live = |node: &NodeRecord| node.readiness != Readiness::Unreachable;
        let found = by_id.entry(id).or_insert_with(|| Match {
            node: node.clone(),
            is_certain: true,
        });
        if !Arc::ptr_eq(&found.node, node) && is_live(node) {
            *found = Match {
                node: node.clone(),
                is_certain: !is_live(&found.node),
            };
        }
    }
    let instances = || {
        cloud
            .groups
            .values()
            .map(|group| group.reading.iter().flat_map(|reading| &reading.instances))
    };
    let mut groups: Vec<Vec<_>> = instances()
        .map(|group| {
            group
                .map(|instance| by_id.remove(instance.id.as_ref()?))
                .collect()
        })
        .collect();

    let taken: HashSet<_> = groups
        .iter()
        .flatten()
        .flatten()
        .map(|found| Arc::as_ptr(&found.node))
        .collect();
    let unmatched = cluster
        .nodes
        .values()
        .filter(|node| !taken.contains(&Arc::as_ptr(node)));
    let mut strangers: Vec<_> = unmatched.cloned().map(Some).collect();
    if groups.iter().flatten().any(Option::is_none) {
        let mut by_clue = HashMap::new();
        for (index, node) in strangers.iter().flatten().enumerate() {
            by_clue.extend(node_clues(node).map(|clue| (clue, index)));
        }
        for (instance, slot) in instances().flatten().zip(groups.iter_mut().flatten()) {
            if slot.is_none() {
                let node = instance_clues(instance)
                    .find_map(|clue| strangers[*by_clue.get(&clue)?].take());
                *slot = node.map(|node| Match {
                    node,
                    is_certain: false,
                });
            }
        }
    }
    Matches {
        groups,
        strangers: strangers.into_iter().flatten().collect(),
    }
}
