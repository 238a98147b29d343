//! The node that a group would add.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Node, Pod, Taint},
    apimachinery::pkg::api::resource::Quantity as WireQuantity,
};
use nodelab_quantity::Quantity;

/// A Node that does not exist yet, with the pods that it starts by itself.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct NodeInfo {
    /// Its labels, taints, capacity and allocatable.
    pub node: Node,
    /// Static pods, such as kube-proxy on GCE. DaemonSet pods are for the autoscaler to add.
    pub static_pods: Vec<Pod>,
}

impl NodeInfo {
    /// A template with no static pods.
    pub fn new(node: Node) -> Self {
        Self {
            node,
            static_pods: Vec::new(),
        }
    }

    /// An empty template for a group, to be filled with the setters.
    pub fn for_group(name: &str) -> Self {
        let name = format!("{name}-template");
        let mut info = Self::default();
        info.set_label("kubernetes.io/hostname", &name);
        info.node.metadata.name = Some(name);
        info
    }

    /// Sets a label.
    pub fn set_label(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.node
            .metadata
            .labels
            .get_or_insert_default()
            .insert(key.into(), value.into());
    }

    /// Sets a taint, in place of any with the same key and effect. The value may be empty.
    pub fn set_taint(&mut self, key: &str, value: &str, effect: &str) {
        let taints = self
            .node
            .spec
            .get_or_insert_default()
            .taints
            .get_or_insert_default();
        taints.retain(|taint| taint.key != key || taint.effect != effect);
        taints.push(Taint {
            key: key.into(),
            value: (!value.is_empty()).then(|| value.into()),
            effect: effect.into(),
            time_added: None,
        });
    }

    /// Sets how much of a resource the machine has, and how much of that pods can use.
    pub fn set_resource(&mut self, name: &str, capacity: Quantity, allocatable: Quantity) {
        let set = |resources: &mut Option<BTreeMap<_, _>>, amount: Quantity| {
            let amount = WireQuantity(amount.max(Quantity::default()).to_string());
            resources
                .get_or_insert_default()
                .insert(name.to_owned(), amount);
        };
        let status = self.node.status.get_or_insert_default();
        set(&mut status.capacity, capacity);
        set(&mut status.allocatable, allocatable);
    }
}
