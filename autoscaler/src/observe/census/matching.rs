//! Which Node is which instance.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    net::IpAddr,
    sync::Arc,
};

use nodelab_provider_api::{Instance, InstanceId};

use crate::observe::{
    cloud::Cloud,
    cluster::{NodeRecord, Readiness, Store},
    template::Blueprint,
};

/// The end of an id tells instances apart only if it is more than an index.
const SHORTEST_DISTINCT_NAME: usize = 8;

#[derive(Clone, Debug)]
pub(crate) struct Match {
    pub(crate) node: Arc<NodeRecord>,
    pub(crate) basis: Basis,
}

/// What ties a Node to an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Basis {
    /// The providerID, or the end of it where only the rest is wrong.
    Id,
    /// The name, with no address against it and no other candidate on either side. Another
    /// cluster's machine can have the same name, so this is certain only in a group of ours.
    Name,
    /// Enough to spare an instance, never to end one.
    Guess,
}

pub(super) struct Matches {
    /// For each group, in order, one entry for each instance.
    pub(super) groups: Vec<Vec<Option<Match>>>,
    pub(super) ungrouped_nodes: Vec<Arc<NodeRecord>>,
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
    let is_stale = node.provider_id.is_some() && node.readiness == Readiness::Unreachable;
    let names = [host(node.name())]
        .into_iter()
        .chain(node.provider_id.as_ref().and_then(tail));
    names
        .chain(node.addresses.iter().copied().map(Clue::Address))
        .filter(move |_| !is_stale)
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
        && looks_like(node, template)
}

/// Whether a Node could have come from a group with this template.
pub(super) fn looks_like(node: &NodeRecord, template: Option<&Blueprint>) -> bool {
    node.shape
        .label("node-role.kubernetes.io/control-plane")
        .is_none()
        && template.is_none_or(|template| {
            template.shape.capacity.cpu_millis() == node.shape.capacity.cpu_millis()
        })
}

fn basis_of_sole_match(instance: &Instance, node: &NodeRecord) -> Basis {
    let own_tail = instance.id.as_ref().and_then(tail);
    let is_named = (instance.node_name.as_deref()).is_some_and(|it| host(it) == host(node.name()));
    let addresses_agree = instance.addresses.is_empty()
        || (instance.addresses.iter()).any(|address| node.addresses.contains(address));
    // An id that ends in the machine's name is no better than the name.
    let has_distinct_id = own_tail.as_ref().is_some_and(|it| *it != host(node.name()))
        && own_tail == node.provider_id.as_ref().and_then(tail);
    if has_distinct_id {
        Basis::Id
    } else if is_named && addresses_agree {
        Basis::Name
    } else {
        Basis::Guess
    }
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
            basis: Basis::Id,
        });
        if !Arc::ptr_eq(&found.node, node) && is_live(node) {
            *found = Match {
                node: node.clone(),
                basis: match is_live(&found.node) {
                    true => Basis::Guess,
                    false => Basis::Id,
                },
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
    let mut ungrouped_nodes: Vec<_> = unmatched.cloned().map(Some).collect();
    if groups.iter().flatten().any(Option::is_none) {
        let mut by_clue = HashMap::<_, BTreeSet<_>>::new();
        for (index, node) in ungrouped_nodes.iter().flatten().enumerate() {
            for clue in node_clues(node) {
                by_clue.entry(clue).or_default().insert(index);
            }
        }
        let slots = instances().flatten().zip(groups.iter_mut().flatten());
        let open: Vec<_> = (slots.filter(|(_, slot)| slot.is_none()))
            .map(|(instance, slot)| {
                let found = instance_clues(instance).filter_map(|clue| by_clue.get(&clue));
                let mut candidates: Vec<usize> = found.flatten().copied().collect();
                candidates.dedup();
                (instance, slot, candidates)
            })
            .collect();
        let mut contenders = vec![0; ungrouped_nodes.len()];
        for index in open.iter().flat_map(|(.., candidates)| candidates) {
            contenders[*index] += 1;
        }
        for (instance, slot, candidates) in open {
            let is_sole = matches!(candidates[..], [only] if contenders[only] == 1);
            let node = candidates
                .iter()
                .find_map(|index| ungrouped_nodes[*index].take());
            *slot = node.map(|node| Match {
                basis: match is_sole {
                    true => basis_of_sole_match(instance, &node),
                    false => Basis::Guess,
                },
                node,
            });
        }
    }
    Matches {
        groups,
        ungrouped_nodes: ungrouped_nodes.into_iter().flatten().collect(),
    }
}
