//! What the core has put on Nodes, as its own requests show.

use std::{collections::BTreeMap, fmt, time::Duration};

use k8s_openapi::api::core::v1::Node;
use nodelab_scheduling::{Effect, NodeShape, Taint};

use crate::stream::Part;

/// A label, annotation, finalizer, taint or cordon.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark {
    pub(crate) part: Part,
    pub(crate) key: String,
}

impl Mark {
    pub(super) fn of_taint(taint: &Taint) -> Self {
        let part = match taint.effect {
            Effect::PreferNoSchedule => Part::SoftTaint,
            Effect::NoExecute => Part::EvictingTaint,
            _ => Part::Taint,
        };
        let key = taint.key.clone();
        Self { part, key }
    }

    pub(super) fn cordon() -> Self {
        let part = Part::Cordon;
        let key = String::new();
        Self { part, key }
    }

    pub(super) fn keeps_pods_off(&self) -> bool {
        matches!(self.part, Part::Cordon | Part::Taint | Part::EvictingTaint)
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.part.describe(&self.key))
    }
}

pub(super) fn marks_on<'a>(
    node: &'a Node,
    shape: &'a NodeShape,
) -> impl Iterator<Item = Mark> + 'a {
    let metadata = &node.metadata;
    let labels = shape.labels.keys().map(|key| (Part::Label, key));
    let annotations = metadata.annotations.iter().flat_map(BTreeMap::keys);
    let finalizers = metadata.finalizers.iter().flatten();
    let named = labels
        .chain(annotations.map(|key| (Part::Annotation, key)))
        .chain(finalizers.map(|key| (Part::Finalizer, key)));
    named
        .map(|(part, key)| Mark {
            part,
            key: key.clone(),
        })
        .chain(shape.taints.iter().map(Mark::of_taint))
        .chain(shape.unschedulable.then(Mark::cordon))
}

/// The core's own marks, by the name of the Node.
#[derive(Default)]
pub struct Marks(BTreeMap<String, BTreeMap<Mark, Own>>);

pub(super) struct Own {
    pub(super) since: Duration,
    /// False for what does not keep pods off, and for a taint that all nodes of its pool have.
    pub(super) closes: bool,
    /// When the watch showed it gone, which can be before the request that took it off is seen.
    pub(super) lost_at: Option<Duration>,
}

impl Marks {
    pub(super) fn add(&mut self, node: &str, mark: Mark, own: Own) {
        self.0.entry(node.into()).or_default().insert(mark, own);
    }

    /// Whether the mark was the core's when a request was sent.
    pub(super) fn had(&self, node: &str, mark: &Mark, sent_at: Duration) -> bool {
        let own = self.0.get(node).and_then(|own| own.get(mark));
        own.is_some_and(|own| own.lost_at.is_none_or(|at| at > sent_at))
    }

    /// Records that the watch shows a mark gone. A mark that the core set within the last `lag` stays, since
    /// the watch may be behind.
    pub(super) fn lose(&mut self, node: &str, mark: &Mark, now: Duration, lag: Duration) {
        let own = self.0.get_mut(node).and_then(|own| own.get_mut(mark));
        if let Some(own) = own.filter(|own| own.since + lag <= now) {
            own.lost_at.get_or_insert(now);
        }
    }

    pub(super) fn forget(&mut self, node: &str, mark: &Mark) {
        if let Some(marks) = self.0.get_mut(node) {
            marks.remove(mark);
        }
    }

    /// Records that a Node's marks are gone. They are kept, since the request that took off its last
    /// finalizer may be yet to be seen.
    pub(super) fn lose_node(&mut self, node: &str, now: Duration) {
        for own in self
            .0
            .get_mut(node)
            .into_iter()
            .flat_map(BTreeMap::values_mut)
        {
            own.lost_at.get_or_insert(now);
        }
    }

    /// The oldest mark with which the core keeps pods off a Node, and since when.
    pub(crate) fn closing(&self, node: &str) -> Option<(Duration, &Mark)> {
        let closing = self
            .0
            .get(node)?
            .iter()
            .filter(|(_, own)| own.closes && own.lost_at.is_none());
        closing.map(|(mark, own)| (own.since, mark)).min()
    }

    /// Returns since when the core has kept pods off a Node, if it does.
    pub fn closed_at(&self, node: &str) -> Option<Duration> {
        self.closing(node).map(|(since, _)| since)
    }
}
