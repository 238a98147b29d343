//! The node that a group would add.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Node, Pod, Taint},
    apimachinery::pkg::api::resource::Quantity as WireQuantity,
};
use nodelab_quantity::Quantity;

type Resources = BTreeMap<String, WireQuantity>;

const BETA_NAMES: [(&str, &str); 5] = [
    ("kubernetes.io/os", "beta.kubernetes.io/os"),
    ("kubernetes.io/arch", "beta.kubernetes.io/arch"),
    (
        "node.kubernetes.io/instance-type",
        "beta.kubernetes.io/instance-type",
    ),
    (
        "topology.kubernetes.io/region",
        "failure-domain.beta.kubernetes.io/region",
    ),
    (
        "topology.kubernetes.io/zone",
        "failure-domain.beta.kubernetes.io/zone",
    ),
];

/// A Node that does not exist yet, with the pods that it starts by itself.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct NodeInfo {
    /// The Node's labels, taints, capacity and allocatable resources. With several
    /// [`kinds`](Self::kinds), the resources are those that every kind has.
    pub node: Node,
    /// Static pods, such as kube-proxy on GCE. DaemonSet pods are for the autoscaler to add.
    pub static_pods: Vec<Pod>,
    /// Each Node that the cloud may choose to make, if the group has several zones or machine types.
    /// Empty if it is always `node`.
    pub kinds: Vec<Node>,
}

impl NodeInfo {
    /// Creates a template with no static pods.
    pub fn new(node: Node) -> Self {
        Self {
            node,
            static_pods: Vec::new(),
            kinds: Vec::new(),
        }
    }

    /// Creates an empty template for a group, to be filled with the setters.
    pub fn for_group(name: &str) -> Self {
        let name = format!("{name}-template");
        let mut info = Self::default();
        info.set_label("kubernetes.io/hostname", &name);
        info.node.metadata.name = Some(name);
        info
    }

    /// Returns the template of a group that may make any of `kinds`, or `None` if there are none. It
    /// has the first kind's zone and type, the taints of every kind, and the least of each resource. It
    /// has an architecture or operating system only if all kinds agree on it.
    pub fn any_of(kinds: Vec<Self>) -> Option<Self> {
        let mut common = kinds.first()?.clone();
        if kinds.len() == 1 {
            return Some(common);
        }
        for Self { node, .. } in &kinds {
            let label = |key: &str| node.metadata.labels.as_ref()?.get(key);
            let is_settled = |key: &str| {
                !key.ends_with("kubernetes.io/arch") && !key.ends_with("kubernetes.io/os")
            };
            let labels = common.node.metadata.labels.get_or_insert_default();
            labels
                .retain(|key, value| label(key).is_some_and(|own| own == value || is_settled(key)));
            for taint in node.spec.iter().flat_map(|it| it.taints.iter().flatten()) {
                common.set_taint(
                    &taint.key,
                    taint.value.as_deref().unwrap_or_default(),
                    &taint.effect,
                );
            }
            let least = common.node.status.get_or_insert_default();
            let own = node.status.as_ref();
            keep_least(&mut least.capacity, own.and_then(|it| it.capacity.as_ref()));
            keep_least(
                &mut least.allocatable,
                own.and_then(|it| it.allocatable.as_ref()),
            );
        }
        common.kinds = kinds.into_iter().map(|kind| kind.node).collect();
        Some(common)
    }

    /// Adds the beta name of each standard label that the template has, because real Nodes still carry those.
    pub fn add_beta_labels(&mut self) {
        let labels = self.node.metadata.labels.get_or_insert_default();
        for (stable, beta) in BETA_NAMES {
            if let Some(value) = labels.get(stable).cloned() {
                labels.insert(beta.into(), value);
            }
        }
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

fn keep_least(least: &mut Option<Resources>, other: Option<&Resources>) {
    let amount = |it: &WireQuantity| it.0.parse::<Quantity>().ok();
    least.get_or_insert_default().retain(|name, own| {
        let theirs = other.and_then(|it| it.get(name));
        if let Some(less) = theirs.filter(|it| amount(it) < amount(own)) {
            own.clone_from(less);
        }
        theirs.is_some()
    });
}
