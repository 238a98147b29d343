//! Nodes, as the watch shows them.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1 as core;
use nodelab_scheduling::{Effect, NodeShape};

use super::{
    Facts, Model,
    marks::{Mark, marks_on},
    names::{DO_NOT_DISRUPT, SCALE_DOWN_DISABLED},
    pods::is_set,
};
use crate::stream::Seen;

/// A Node, and as much of its past as a core may be going by.
pub struct Node {
    /// The Node as the scheduler sees it.
    pub shape: NodeShape,
    /// Until when it was Ready: for ever if it is, and `None` if it never was.
    pub(crate) ready_until: Option<Duration>,
    pub(crate) gone_at: Option<Duration>,
    /// Since when it has been annotated against removal.
    pub(crate) protected_at: Option<Duration>,
    /// Since when it has had each of its labels, annotations, finalizers and taints, and its cordon.
    pub(super) marks: BTreeMap<Mark, Duration>,
    /// When it last lost a cordon or a taint that keeps pods off.
    pub(crate) opened_at: Option<Duration>,
}

impl Node {
    /// Whether the Node exists and is Ready.
    pub fn is_ready(&self) -> bool {
        self.ready_until == Some(Duration::MAX)
    }

    /// Its cordon and the taints that keep pods off, with the time since which it has had each.
    pub(crate) fn barriers(&self) -> impl Iterator<Item = (&Mark, Duration)> {
        let barriers = self.marks.iter().filter(|(mark, _)| mark.keeps_pods_off());
        barriers.map(|(mark, since)| (mark, *since))
    }
}

/// Whether a Node has lost the taints, and gained the devices, that set a new one apart.
fn has_become(node: &NodeShape, model: &Model) -> bool {
    let mut taints = node.taints.iter();
    let mut resources = model.node.allocatable.iter();
    taints.all(|it| it.effect == Effect::PreferNoSchedule || model.node.taints.contains(it))
        && resources.all(|(name, _)| node.allocatable.get(name) > 0)
}

impl Facts {
    /// Returns the Node with this name, unless it is gone.
    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.get(name).filter(|node| node.gone_at.is_none())
    }

    /// Returns the Nodes that exist.
    pub fn live_nodes(&self) -> impl Iterator<Item = (&String, &Node)> {
        (self.nodes.iter()).filter(|(_, node)| node.gone_at.is_none())
    }

    /// Whether a Node is Ready, and has no cordon and no taint beyond those of its group.
    pub(crate) fn is_open(&self, name: &str) -> bool {
        let rules = self.cloud.behind(name).map_or(&[][..], |(_, it)| &it.rules);
        let is_usual = |key: &str| rules.iter().any(|rules| rules.has_taint(key));
        self.marks.closed_at(name).is_none()
            && self.node(name).is_some_and(|node| {
                node.is_ready() && node.barriers().all(|(mark, _)| is_usual(&mark.key))
            })
    }

    pub(super) fn take_node(&mut self, seen: &Seen<core::Node>) {
        let object = &*seen.object;
        let now = self.now;
        let shape = NodeShape::from_node(object);
        let name = shape.name.to_string();
        let before = self.nodes.remove(&name).filter(|it| it.gone_at.is_none());
        let conditions = object.status.iter().flat_map(|it| &it.conditions);
        let mut conditions = conditions.flatten();
        let is_ready =
            !seen.gone && conditions.any(|it| it.type_ == "Ready" && it.status == "True");
        let is_protected = is_set(&object.metadata, SCALE_DOWN_DISABLED)
            || (self.terms.node_pools && is_set(&object.metadata, DO_NOT_DISRUPT));
        let mut node = Node {
            ready_until: is_ready.then_some(Duration::MAX),
            gone_at: seen.gone.then_some(now),
            protected_at: is_protected.then_some(now),
            marks: marks_on(object, &shape).map(|mark| (mark, now)).collect(),
            opened_at: None,
            shape,
        };
        let has_lapsed = before.as_ref().is_some_and(Node::is_ready) && !is_ready;
        if let Some(before) = before {
            node.ready_until = (node.ready_until).or(before.ready_until.map(|it| it.min(now)));
            node.protected_at = (node.protected_at).map(|at| before.protected_at.unwrap_or(at));
            node.opened_at = before.opened_at;
            for (mark, since) in before.marks {
                if let Some(kept) = node.marks.get_mut(&mark) {
                    *kept = since;
                    continue;
                }
                if mark.keeps_pods_off() {
                    node.opened_at = Some(now);
                }
                self.marks.lose(&name, &mark, now, self.terms.lag());
            }
        }
        if seen.gone {
            self.marks.lose_node(&name, now);
        }
        self.tell_instance(&node, has_lapsed);
        self.nodes.insert(name, node);
    }

    fn tell_instance(&mut self, node: &Node, has_lapsed: bool) {
        let cloud = &mut self.cloud;
        let Some(instance) = cloud.instances.get_mut(&*node.shape.name) else {
            return;
        };
        instance.has_lapsed |= has_lapsed;
        if node.gone_at.is_some() {
            return;
        }
        instance.registered_at.get_or_insert(self.now);
        for (least, of) in [
            (&mut cloud.least_memory, &node.shape.allocatable),
            (&mut cloud.least_capacity, &node.shape.capacity),
        ] {
            let least = least.entry(instance.family.clone()).or_insert(i64::MAX);
            *least = of.memory().min(*least);
        }
        let group = cloud.groups.get(&instance.group);
        let rules = group.into_iter().flat_map(|group| &group.rules);
        let mut models = rules.flat_map(|rules| rules.models_of(&instance.offering));
        if node.is_ready() && models.any(|model| has_become(&node.shape, model)) {
            instance.usable_at.get_or_insert(self.now);
        }
    }
}
