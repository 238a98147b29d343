//! How the nodes of one group differ, when the cloud chooses their zone or their type.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::Node;
use nodelab_objects::labels;
use nodelab_scheduling::{Labels, NodeShape, Resources};

use crate::names;

#[derive(Debug, PartialEq)]
pub(crate) struct Variety {
    /// The labels that set each zone apart, by its name. Empty if there is one zone.
    pub(crate) zones: BTreeMap<String, Labels>,
    /// The labels for which the types of one zone have different values.
    uncertain_labels: Vec<String>,
    is_mixed: bool,
}

impl Variety {
    pub(crate) fn of(kinds: &[Node]) -> Option<Self> {
        let shapes: Vec<_> = kinds.iter().map(NodeShape::from_node).collect();
        let first = shapes.first()?;
        let varies = |key: &str| {
            shapes
                .iter()
                .any(|other| other.label(key) != first.label(key))
        };
        let mut zones = BTreeMap::<String, Labels>::new();
        let mut uncertain_labels = Vec::new();
        for shape in &shapes {
            let zone = shape.label(labels::ZONE).unwrap_or_default();
            let shared = zones
                .entry(zone.to_owned())
                .or_insert_with(|| Labels::clone(&shape.labels));
            let disputed = shared.extract_if(.., |key, value| shape.label(key) != Some(value));
            uncertain_labels.extend(disputed.map(|(key, _)| key));
        }
        for labels in zones.values_mut() {
            labels.retain(|key, _| varies(key));
        }
        if zones.len() == 1 {
            zones.clear();
        }
        Some(Self {
            zones,
            uncertain_labels,
            is_mixed: varies(labels::INSTANCE_TYPE),
        })
    }

    /// Limits an observed node to what all of the group's types promise, since one node says nothing of the
    /// other types.
    pub(crate) fn narrow(&self, observed: &mut NodeShape, advertised: &NodeShape) {
        if !self.is_mixed {
            return;
        }
        let labels = Arc::make_mut(&mut observed.labels);
        labels.retain(|key, _| {
            !self.uncertain_labels.contains(key) || advertised.label(key).is_some()
        });
        let mut least = Resources::default();
        for (name, amount) in observed.allocatable.iter() {
            let promised = advertised.allocatable.get(name);
            let is_known = promised > 0 || names::is_gpu(name);
            least.set(
                name,
                if is_known {
                    amount.min(promised)
                } else {
                    amount
                },
            );
        }
        observed.allocatable = least;
    }
}
