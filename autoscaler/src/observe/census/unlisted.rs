//! Ready Nodes whose machines a group's list lacks, which shows the list to be false.

use std::collections::HashMap;

use super::{Census, matching};
use crate::observe::{
    cloud::{CloudGroup, GroupId},
    cluster::{Key, Readiness},
    memory::{GroupMemory, NodeMemory},
};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Unlisted {
    /// How many of the places that look empty may have a machine.
    pub(crate) places: usize,
    /// Whether the list is empty though Nodes that it used to have are ready.
    pub(crate) is_everything: bool,
}

impl Unlisted {
    pub(super) fn count(
        (id, cloud): (&GroupId, &CloudGroup),
        census: &Census,
        memory: &mut GroupMemory,
        nodes: &HashMap<Key, NodeMemory>,
    ) -> Self {
        if cloud.origin.is_some() {
            return Self::default();
        }
        let Some(reading) = &cloud.reading else {
            return Self::default();
        };
        let ready = || {
            let ungrouped_nodes = census.ungrouped_nodes.iter();
            let ready = ungrouped_nodes.filter(|node| node.readiness == Readiness::Ready);
            ready.filter_map(|node| Some((node, nodes.get(node.name())?)))
        };
        let was_member = |known: &NodeMemory| known.host.as_ref().is_some_and(|it| it.group == *id);
        let members = ready().filter(|(_, known)| was_member(known)).count();
        let lists_none = reading.instances.iter().all(|it| it.id.is_none());
        if reading.target == 0 && members == 0 {
            memory.empty_at = Some(census.now);
        }
        // With no machine listed, a like Node may be one that we never saw in the list, unless it
        // was there already when the group was empty.
        let lookalikes = ready().filter(|(node, known)| {
            lists_none
                && known.host.is_none()
                && memory.empty_at < Some(known.first_seen)
                && matching::looks_like(node, cloud.advertised.as_ref())
        });
        Self {
            places: members + lookalikes.count(),
            is_everything: lists_none && members > 0,
        }
    }
}
