//! What a group or a NodePool allows, and what its nodes are like.

use std::{sync::Arc, time::Duration};

use nodelab_scheduling::{Labels, NodeShape, NodeState, runs_on};

use super::{
    Facts,
    names::{OWNED, POOL_LABEL},
};
use crate::{
    node_pool::{Operator, Requirement, Spec},
    stream::{self, Offer, Offering},
};

/// Labels in these domains say what a machine is. A pool can make up any other.
const DESCRIPTIVE_DOMAINS: [&str; 5] = [
    "kubernetes.io",
    "k8s.io",
    "karpenter.sh",
    "k8s.aws",
    "amazonaws.com",
];
/// A core may know labels in these domains that the offers do not have, or make them up.
const OF_THE_CLOUD: [&str; 2] = ["k8s.aws/", "amazonaws.com/"];
/// A core may keep this margin on the memory of a node that it has yet to see.
const MEMORY_TRUSTED_PERCENT: i64 = 94;

pub(crate) struct Rules {
    pub(crate) since: Duration,
    pub(crate) can_launch: bool,
    pub(crate) can_end: bool,
    pub(crate) min: u32,
    pub(crate) max: u32,
    /// For a group one for each zone, and for a pool one for each offering that it may allow.
    pub(crate) models: Vec<Arc<Model>>,
    pub(crate) pool: Option<Spec>,
}

/// The node that a launch would produce.
#[derive(Debug)]
pub(crate) struct Model {
    pub(crate) offering: Offering,
    pub(crate) node: NodeShape,
    family: String,
    /// Labels that a core cannot know of before it has seen such a node.
    pub(super) hidden_labels: Vec<String>,
    /// False if the model depends on labels that the core chooses or that the offers do not have.
    pub(crate) is_certain: bool,
    /// Whether only a core that brings its own image can launch it.
    pub(crate) needs_image: bool,
}

fn is_descriptive(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    (DESCRIPTIVE_DOMAINS.iter()).any(|known| domain.ends_with(known))
}

/// Returns whether the labels surely meet a requirement, or `None` if they cannot. Adds the label if the
/// requirement dictates its value.
fn meet(requirement: &Requirement, labels: &mut Labels) -> Option<bool> {
    let key = &requirement.key;
    let value = labels.get(key).map(String::as_str);
    let is_of_the_cloud = OF_THE_CLOUD.iter().any(|domain| key.contains(domain));
    if value.is_some() || (is_descriptive(key) && !is_of_the_cloud) {
        let is_certain = requirement.min_values.is_none();
        return requirement.accepts(value).then_some(is_certain);
    }
    match (requirement.operator, &requirement.values[..]) {
        (Operator::In, [only]) if !is_descriptive(key) => {
            labels.insert(key.clone(), only.clone());
            Some(true)
        }
        _ => Some(false),
    }
}

impl Model {
    fn in_pool(offer: &Offer, name: &str, spec: &Spec) -> Option<Self> {
        let mut node = (*offer.node).clone();
        let template = &spec.template;
        let labels = node.metadata.labels.get_or_insert_default();
        labels.extend(template.metadata.labels.clone());
        labels.insert(POOL_LABEL.into(), name.into());
        // Nothing in a run lifts a pool's startup taints.
        let mut is_certain = template.spec.startup_taints.is_empty();
        for requirement in &template.spec.requirements {
            is_certain &= meet(requirement, labels)?;
        }
        node.spec.get_or_insert_default().taints = Some(template.spec.taints.clone());
        Some(Self {
            offering: offer.offering.clone(),
            node: NodeShape::from_node(&node),
            family: offer.offering.machine.clone(),
            hidden_labels: vec![OWNED.into()],
            is_certain,
            needs_image: offer.needs_image,
        })
    }

    /// Returns the largest node that any core could expect: the whole machine, with nothing reserved.
    pub(crate) fn at_best(&self) -> NodeShape {
        let mut node = self.node.clone();
        node.allocatable = node.capacity.clone();
        let memory = i64::from(self.offering.memory_mib) << 20;
        node.allocatable.set("memory", memory);
        node
    }
}

impl Rules {
    /// What a launch of this offering may become. A group decides that by itself.
    pub(crate) fn models_of(&self, offering: &Offering) -> impl Iterator<Item = &Arc<Model>> {
        (self.models.iter()).filter(move |it| self.pool.is_none() || it.offering == *offering)
    }

    /// Whether its nodes have this taint as a matter of course.
    pub(crate) fn has_taint(&self, key: &str) -> bool {
        let mut of_models = self.models.iter().flat_map(|model| &model.node.taints);
        let of_pool = self.pool.iter().map(|pool| &pool.template.spec);
        of_models.any(|taint| taint.key == key)
            || (of_pool.flat_map(|it| &it.startup_taints)).any(|taint| taint.key == key)
    }
}

impl Facts {
    pub(super) fn take_group(&mut self, seen: &stream::Group) {
        let models = seen.nodes.iter().map(|node| Model {
            offering: seen.offering.clone(),
            node: NodeShape::from_node(node),
            family: seen.name.clone(),
            hidden_labels: seen.hidden_labels.clone(),
            is_certain: true,
            needs_image: false,
        });
        let group = self.cloud.groups.entry(seen.name.clone()).or_default();
        group.foreign = seen.foreign;
        group.rules.push(Rules {
            since: self.now,
            can_launch: !seen.cannot_launch,
            can_end: !seen.cannot_end,
            min: seen.min,
            max: seen.max,
            models: models.map(Arc::new).collect(),
            pool: None,
        });
    }

    pub(super) fn take_node_pool(&mut self, id: &str, name: &str, spec: Option<&Spec>) {
        let offers = self.cloud.offers.iter();
        let models = offers.filter_map(|offer| Model::in_pool(offer, name, spec?));
        let rules = Rules {
            since: self.now,
            can_launch: spec.is_some(),
            can_end: spec.is_some(),
            min: 0,
            max: u32::MAX,
            models: models.map(Arc::new).collect(),
            pool: Some(spec.cloned().unwrap_or_default()),
        };
        let group = self.cloud.groups.entry(id.into()).or_default();
        let is_known = |last: &Rules| last.pool == rules.pool && last.can_end == rules.can_end;
        group.is_pool = true;
        if !group.rules().is_some_and(is_known) {
            group.rules.push(rules);
        }
    }

    /// Returns the least that any core must expect of a new node: only advertised labels, a margin on memory,
    /// and the pods that DaemonSets would put on it.
    pub(crate) fn at_least(&self, model: &Model) -> NodeState {
        let mut node = model.node.clone();
        let seen = self.cloud.least_memory.get(&model.family).copied();
        let memory = node.allocatable.memory().min(seen.unwrap_or(i64::MAX));
        (node.allocatable).set("memory", memory / 100 * MEMORY_TRUSTED_PERCENT);
        node.allocatable.set("ephemeral-storage", 0);
        let daemons = self.daemons.values().filter(|pod| runs_on(pod, &node));
        let daemons: Vec<_> = daemons.cloned().collect();
        Arc::make_mut(&mut node.labels).retain(|key, _| !model.hidden_labels.contains(key));
        NodeState::new(node, daemons)
    }
}
