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

    /// Takes the next node. Where the cloud has a choice, it is assumed to choose against `pod`.
    pub(super) fn take(&mut self, pod: Option<&Prepared>) -> &NodeState {
        let has_choice = self.0.len() > 1;
        let suits = |template| has_choice && pod.is_some_and(|pod| pod.admits_new(template));
        let place =
            (0..self.0.len()).min_by_key(|place| (self.0[*place].1, suits(&self.0[*place].0)));
        let (template, count) = &mut self.0[place.unwrap_or(0)];
        *count += 1;
        template
    }

    /// How many nodes it takes until one is sure to suit a pod. More than one for each zone is
    /// too many.
    pub(super) fn count_for(&self, pod: &Prepared) -> Option<u32> {
        if let [(only, _)] = &self.0[..] {
            return pod.admits_new(only).then_some(1);
        }
        let (mut rest, mut pod) = (self.clone(), pod.clone());
        (1..).take(self.0.len()).find(|_| {
            let next = rest.take(Some(&pod));
            let suits = pod.admits_new(next);
            pod.observe_node(next);
            suits
        })
    }
}
