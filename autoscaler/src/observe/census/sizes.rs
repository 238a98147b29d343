//! How much smaller than predicted the nodes of the catalogue have turned out.
//!
//! A catalogue has hundreds of offerings that are nearly alike, so a lesson about one also serves
//! for those that have taught none: first of the same type, then of the same capacity.

use nodelab_scheduling::{NodeShape, Resources};

use super::Group;
use crate::observe::{
    cloud::{Cloud, GroupId, Origin},
    memory::Memory,
};

#[derive(Debug, Default)]
pub(crate) struct Sizes(Vec<Sighting>);

#[derive(Debug)]
struct Sighting {
    group: GroupId,
    origin: Origin,
    capacity: Resources,
    shortfall: Resources,
    is_due_a_trial: bool,
}

impl Sizes {
    /// Collects the shortfalls, and makes each group expect the size that a launch would expect. Otherwise
    /// pods would not fit the very nodes that were launched for them.
    pub(super) fn learn(groups: &mut [Group], cloud: &Cloud, memory: &Memory) -> Self {
        let advertised = |group: &Group| {
            let known = cloud.groups.get(&group.id)?;
            known.origin.as_ref().zip(known.advertised.as_ref())
        };
        let sighting = |group: &Group| {
            let (origin, predicted) = advertised(group)?;
            let has_lesson = memory.groups.get(&group.id)?.learning.has_lesson();
            if !has_lesson {
                return None;
            }
            let real = &group.expected.as_ref()?.shape;
            let mut shortfall = Resources::default();
            shortfall.raise_to(&predicted.shape.allocatable.minus(&real.allocatable));
            Some(Sighting {
                group: group.id.clone(),
                origin: origin.clone(),
                capacity: predicted.shape.capacity.clone(),
                is_due_a_trial: group.on_trial.is_some() && shortfall != Resources::default(),
                shortfall,
            })
        };
        let sizes = Self(groups.iter().filter_map(sighting).collect());
        for group in groups {
            if let Some((origin, predicted)) = advertised(group) {
                let mut expected = predicted.clone();
                expected.shape.allocatable = sizes.allocatable(origin, &predicted.shape, false);
                group.expected = Some(expected);
            }
        }
        sizes
    }

    /// Returns the predicted allocatable resources, less the shortfall seen on the most similar nodes. With
    /// `is_trial`, shortfalls that are due to be tested again are ignored.
    pub(crate) fn allocatable(
        &self,
        origin: &Origin,
        predicted: &NodeShape,
        is_trial: bool,
    ) -> Resources {
        let distance = |seen: &Sighting| match &seen.origin {
            _ if is_trial && seen.is_due_a_trial => None,
            same if same == origin => Some(0),
            other if other.offering.machine_type == origin.offering.machine_type => Some(1),
            _ => (seen.capacity == predicted.capacity).then_some(2),
        };
        let Some(nearest) = self.0.iter().filter_map(distance).min() else {
            return predicted.allocatable.clone();
        };
        let mut shortfall = Resources::default();
        for seen in self.0.iter().filter(|seen| distance(seen) == Some(nearest)) {
            shortfall.raise_to(&seen.shortfall);
        }
        predicted.allocatable.minus(&shortfall)
    }

    /// The groups whose shortfall may have gone away unseen.
    pub(crate) fn due_a_trial(&self) -> impl Iterator<Item = &GroupId> {
        let due = self.0.iter().filter(|seen| seen.is_due_a_trial);
        due.map(|seen| &seen.group)
    }
}
