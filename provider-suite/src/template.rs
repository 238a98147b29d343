//! Compares a template with the Nodes that register.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Node;
use nodelab_objects::labels;
use nodelab_quantity::Quantity;

use super::{
    group::Group,
    lab::{Step, Stop, ensure},
};

/// How far below the real memory a template may be.
const MARGIN_PERCENT: i64 = 5;

/// Takes the template of an empty group, launches two instances, and returns the template if it was true.
pub(super) async fn predict_and_launch(group: &Group<'_>) -> Step<Node> {
    let template = group.template().await?;
    group.increase(2).await?;
    group.settles_at(2).await?;
    expect_true_template(&template, &group.nodes().await?)?;
    Ok(template)
}

pub(super) fn expect_true_template(template: &Node, nodes: &[Node]) -> Step {
    let node = nodes
        .first()
        .ok_or_else(|| Stop::harness("no Node registered"))?;
    let mut differences = label_differences(template, nodes);
    let predicted = taints(template);
    let real = taints(node);
    if predicted != real {
        differences.push(format!(
            "its taints are {predicted:?}, and the Node's {real:?}"
        ));
    }
    differences.extend(size_differences(template, node));
    ensure!(
        differences.is_empty(),
        "the template is not the Node: {}",
        differences.join("; ")
    );
    Ok(())
}

/// An offering has labels that the core is to add, and lacks the taint that the core is to lift.
pub(super) fn differences_from_offering(template: &Node, node: &Node) -> Vec<String> {
    let predicted = labels(template);
    let mispredicted = labels(node)
        .into_iter()
        .filter(|(key, value)| predicted.get(key) != Some(value));
    mispredicted
        .map(|(key, value)| format!("it lacks the label {key}={value}"))
        .chain(size_differences(template, node))
        .collect()
}

fn size_differences(template: &Node, node: &Node) -> Vec<String> {
    let mut differences = Vec::new();
    for part in [Part::Capacity, Part::Allocatable] {
        for resource in ["cpu", "pods", "nvidia.com/gpu", "memory"] {
            let predicted = part.amount(template, resource);
            let real = part.amount(node, resource);
            let is_true = if resource == "memory" {
                predicted <= real
                    && predicted.units() >= real.units() / 100 * (100 - MARGIN_PERCENT)
            } else {
                predicted == real
            };
            if !is_true {
                differences.push(format!(
                    "its {} {resource} is {predicted}, and the Node's {real}",
                    part.name()
                ));
            }
        }
    }
    differences
}

/// A label that differs from Node to Node need not be predicted, and may have the value of any.
fn label_differences(template: &Node, nodes: &[Node]) -> Vec<String> {
    let predicted = labels(template);
    let real: Vec<_> = nodes.iter().map(labels).collect();
    let mut differences = Vec::new();
    for (key, value) in &predicted {
        if !real.iter().any(|labels| labels.get(key) == Some(value)) {
            differences.push(format!("it has the label {key}={value}, and no Node does"));
        }
    }
    for (key, value) in real.first().into_iter().flatten() {
        if !predicted.contains_key(key) && real.iter().all(|labels| labels.get(key) == Some(value))
        {
            differences.push(format!("it lacks the label {key}={value}"));
        }
    }
    differences
}

pub(super) fn labels(node: &Node) -> BTreeMap<&str, &str> {
    let labels = node.metadata.labels.iter().flatten();
    labels
        .filter(|(key, _)| *key != labels::HOSTNAME)
        .map(|(key, value)| (key.as_str(), value.as_str()))
        .collect()
}

pub(super) fn taints(node: &Node) -> BTreeSet<String> {
    let taints = node
        .spec
        .iter()
        .flat_map(|spec| spec.taints.iter().flatten());
    taints
        .map(|t| {
            format!(
                "{}={}:{}",
                t.key,
                t.value.as_deref().unwrap_or_default(),
                t.effect
            )
        })
        .collect()
}

#[derive(Clone, Copy)]
pub(super) enum Part {
    Capacity,
    Allocatable,
}

impl Part {
    fn name(self) -> &'static str {
        match self {
            Self::Capacity => "capacity of",
            Self::Allocatable => "allocatable",
        }
    }

    /// Zero if the Node does not say.
    pub(super) fn amount(self, node: &Node, resource: &str) -> Quantity {
        let amounts = node.status.as_ref().and_then(|status| match self {
            Self::Capacity => status.capacity.as_ref(),
            Self::Allocatable => status.allocatable.as_ref(),
        });
        amounts
            .and_then(|amounts| amounts.get(resource)?.0.parse().ok())
            .unwrap_or_default()
    }
}
