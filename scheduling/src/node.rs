//! A Node, reduced to what scheduling looks at.

use std::fmt;
use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use nodelab_objects::labels;

use crate::{Labels, Resources};

/// What scheduling needs to know about a node. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeShape {
    /// The Node's name.
    pub name: Arc<str>,
    /// The node's labels.
    pub labels: Arc<Labels>,
    /// The node's taints.
    pub taints: Vec<Taint>,
    /// Whether the node is cordoned.
    pub unschedulable: bool,
    /// The resources of the whole machine.
    pub capacity: Resources,
    /// The resources that pods may request.
    pub allocatable: Resources,
}

impl NodeShape {
    /// Parses a Node. Without an allocatable list, its capacity is allocatable.
    pub fn from_node(node: &core::Node) -> Self {
        let spec = node.spec.as_ref();
        let capacity = node
            .status
            .as_ref()
            .and_then(|status| status.capacity.as_ref());
        let allocatable = node
            .status
            .as_ref()
            .and_then(|status| status.allocatable.as_ref());
        let taints = spec.and_then(|spec| spec.taints.as_ref());
        Self {
            name: node.metadata.name.as_deref().unwrap_or_default().into(),
            labels: Arc::new(node.metadata.labels.clone().unwrap_or_default()),
            taints: taints
                .into_iter()
                .flatten()
                .filter_map(Taint::parse)
                .collect(),
            unschedulable: spec.and_then(|spec| spec.unschedulable).unwrap_or(false),
            capacity: capacity
                .or(allocatable)
                .map(Resources::from_list)
                .unwrap_or_default(),
            allocatable: allocatable
                .or(capacity)
                .map(Resources::from_list)
                .unwrap_or_default(),
        }
    }

    /// Returns a copy of the node with another name and hostname label.
    #[must_use]
    pub fn named(&self, name: &str) -> Self {
        let mut copy = self.clone();
        copy.name = name.into();
        Arc::make_mut(&mut copy.labels).insert(labels::HOSTNAME.to_owned(), name.to_owned());
        copy
    }

    /// Returns the value of the node's label `key`.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }
}

/// A taint on a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Taint {
    /// The taint's key.
    pub key: String,
    /// The taint's value, which may be empty.
    pub value: String,
    /// What the taint does to pods that do not tolerate it.
    pub effect: Effect,
}

impl Taint {
    fn parse(taint: &core::Taint) -> Option<Self> {
        Some(Self {
            key: taint.key.clone(),
            value: taint.value.clone().unwrap_or_default(),
            effect: [
                Effect::NoSchedule,
                Effect::PreferNoSchedule,
                Effect::NoExecute,
            ]
            .into_iter()
            .find(|effect| effect.as_str() == taint.effect)?,
        })
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(
            f,
            "{}{equals}{}:{}",
            self.key,
            self.value,
            self.effect.as_str()
        )
    }
}

/// What a taint does to pods that do not tolerate it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Effect {
    /// New pods stay away.
    NoSchedule,
    /// New pods go elsewhere if they can.
    PreferNoSchedule,
    /// New pods stay away and running ones are evicted.
    NoExecute,
}

impl Effect {
    /// Returns the effect's name in Kubernetes.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }
}
