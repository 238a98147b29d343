//! The nodes that a group would add, in the order in which the cloud makes them.

use std::sync::Arc;

use nodelab_objects::labels;
use nodelab_scheduling::{NodeState, Prepared};

use crate::observe::{
    census::{Group, Status},
    cluster::Store,
    template::Blueprint,
};

/// A template for each of a group's zones, with how many nodes the group has there. Every cloud
/// puts the next node in a zone that has the fewest.
#[derive(Clone)]
pub(super) struct Supply(Vec<(NodeState, usize)>);

impl Supply {
    pub(super) fn of(group: &Group, expected: &Blueprint, cluster: &Store) -> Self {
        let zones = expected.variety.iter().flat_map(|variety| &variety.zones);
        let in_zone = zones.map(|(zone, labels)| {
            let mut blueprint = expected.clone();
            Arc::make_mut(&mut blueprint.shape.labels).extend(labels.clone());
            let staying = group
                .nodes()
                .filter(|(member, _)| member.status != Status::Leaving);
            let there = staying.filter(|(_, node)| node.shape.label(labels::ZONE) == Some(zone));
            (blueprint.build(cluster), there.count())
        });
        let all: Vec<_> = in_zone.collect();
        Self(if all.is_empty() {
            vec![(expected.build(cluster), 0)]
        } else {
            all
        })
    }

    /// The template of the first zone, for all that does not depend on zones.
    pub(super) fn template(&self) -> &NodeState {
        &self.0[0].0
    }

    pub(super) fn templates(&self) -> impl ExactSizeIterator<Item = &NodeState> {
        self.0.iter().map(|(template, _)| template)
    }

    /// The place of a zone that the cloud may choose next, and whose node suits the pod.
    fn place_for(&self, pod: Option<&Prepared>) -> Option<usize> {
        let fewest = self.0.iter().map(|(_, count)| *count).min()?;
        self.0.iter().position(|(template, count)| {
            *count == fewest && pod.is_none_or(|pod| pod.admits_new(template))
        })
    }

    pub(super) fn may_suit(&self, pod: &Prepared) -> bool {
        self.place_for(Some(pod)).is_some()
    }

    /// Takes the next node, unless it cannot suit the pod.
    pub(super) fn take(&mut self, pod: Option<&Prepared>) -> Option<&NodeState> {
        let place = self.place_for(pod)?;
        let (template, count) = &mut self.0[place];
        *count += 1;
        Some(template)
    }

    /// Whether some zones have had their turn in this round, and the others come next.
    pub(super) fn is_amid_a_round(&self) -> bool {
        let counts = || self.0.iter().map(|(_, count)| *count);
        counts().max() == counts().min().map(|fewest| fewest + 1)
    }
}
