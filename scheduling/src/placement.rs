//! A pod's demands on a single node: its labels, its taints and its ports.

use k8s_openapi::api::core::v1 as core;

use crate::misfit::Reason;
use crate::selector::Requirement;
use crate::{Effect, Misfit, NodeShape, requests};

/// Alternatives, of which a node must meet one in full.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeTerms(Vec<NodeTerm>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct NodeTerm {
    labels: Vec<Requirement>,
    fields: Vec<Requirement>,
}

impl NodeTerms {
    pub(crate) fn new(selector: &core::NodeSelector) -> Self {
        let parse = |written: &Option<Vec<core::NodeSelectorRequirement>>| -> Vec<_> {
            let written = written.iter().flatten();
            written
                .map(|r| Requirement::new(&r.key, &r.operator, r.values.as_deref()))
                .collect()
        };
        let terms = selector.node_selector_terms.iter().map(|term| NodeTerm {
            labels: parse(&term.match_expressions),
            fields: parse(&term.match_fields),
        });
        // An empty term matches no node.
        Self(
            terms
                .filter(|term| !term.labels.is_empty() || !term.fields.is_empty())
                .collect(),
        )
    }

    pub(crate) fn of_labels(terms: impl Iterator<Item = Vec<Requirement>>) -> Self {
        let terms = terms.filter(|labels| !labels.is_empty());
        Self(
            terms
                .map(|labels| NodeTerm {
                    labels,
                    fields: Vec::new(),
                })
                .collect(),
        )
    }

    pub(crate) fn matches(&self, node: &NodeShape) -> bool {
        self.0.iter().any(|term| term.unmet(node).is_none())
    }

    /// The first unmet requirement of each alternative.
    pub(crate) fn unmet(&self, node: &NodeShape) -> String {
        let unmet = self.0.iter().filter_map(|term| term.unmet(node));
        let unmet: Vec<_> = unmet.map(Requirement::to_string).collect();
        if unmet.is_empty() {
            "a term that is not empty".to_owned()
        } else {
            unmet.join(" or ")
        }
    }
}

impl NodeTerm {
    fn unmet(&self, node: &NodeShape) -> Option<&Requirement> {
        let field = |key: &str| (key == "metadata.name").then_some(&*node.name);
        let label = self.labels.iter().find(|one| !one.matches(&node.labels));
        label.or_else(|| self.fields.iter().find(|one| !one.accepts(field(&one.key))))
    }
}

/// `nodeSelector` and required node affinity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeChoice {
    pub(crate) selector: Vec<(String, String)>,
    affinity: Option<NodeTerms>,
}

impl NodeChoice {
    pub(crate) fn new(spec: &core::PodSpec) -> Self {
        let affinity = spec
            .affinity
            .as_ref()
            .and_then(|all| all.node_affinity.as_ref());
        Self {
            selector: spec.node_selector.clone().into_iter().flatten().collect(),
            affinity: affinity
                .and_then(|node| {
                    node.required_during_scheduling_ignored_during_execution
                        .as_ref()
                })
                .map(NodeTerms::new),
        }
    }

    pub(crate) fn allows_any_node(&self) -> bool {
        self.selector.is_empty() && self.affinity.is_none()
    }

    pub(crate) fn check<R: Reason>(&self, node: &NodeShape) -> Result<(), R> {
        for (key, wanted) in &self.selector {
            let found = node.label(key);
            if found != Some(wanted) {
                return R::fail(|| Misfit::NodeSelector {
                    key: key.clone(),
                    wanted: wanted.clone(),
                    found: found.map(str::to_owned),
                });
            }
        }
        match &self.affinity {
            Some(terms) if !terms.matches(node) => R::fail(|| Misfit::NodeAffinity {
                unmet: terms.unmet(node),
            }),
            _ => Ok(()),
        }
    }
}

/// A toleration; `None` stands for any key, value or effect.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Toleration {
    key: Option<String>,
    value: Option<String>,
    effect: Option<String>,
}

impl Toleration {
    pub(crate) fn parse(written: &core::Toleration) -> Option<Self> {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let value = match written.operator.as_deref().unwrap_or_default() {
            "" | "Equal" => Some(written.value.clone().unwrap_or_default()),
            "Exists" => None,
            _ => return None,
        };
        Some(Self {
            key: given(&written.key),
            value,
            effect: given(&written.effect),
        })
    }

    pub(crate) fn tolerates(&self, key: &str, value: &str, effect: Effect) -> bool {
        let allows =
            |mine: &Option<String>, theirs: &str| mine.as_ref().is_none_or(|m| m == theirs);
        allows(&self.key, key)
            && allows(&self.value, value)
            && allows(&self.effect, effect.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HostPort {
    pub(crate) port: i32,
    pub(crate) protocol: String,
    /// `None` is every address.
    address: Option<String>,
}

impl HostPort {
    pub(crate) fn all_of(spec: &core::PodSpec) -> Vec<Self> {
        let sidecars = spec
            .init_containers
            .iter()
            .flatten()
            .filter(|c| requests::is_sidecar(c));
        let host_network = spec.host_network.unwrap_or(false);
        let ports = sidecars
            .chain(&spec.containers)
            .flat_map(|c| c.ports.iter().flatten());
        ports
            .filter_map(|port| {
                let named = port.host_port.filter(|number| *number > 0);
                Some(Self {
                    port: named.or(host_network.then_some(port.container_port))?,
                    protocol: port.protocol.clone().unwrap_or_else(|| "TCP".to_owned()),
                    address: port
                        .host_ip
                        .clone()
                        .filter(|ip| !ip.is_empty() && ip != "0.0.0.0"),
                })
            })
            .collect()
    }

    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        self.port == other.port
            && self.protocol == other.protocol
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}
