//! Nodes that register after their instance was asked to end.

use std::sync::{Arc, atomic::Ordering};

use tokio::time::Instant;

use super::{Done, Term};
use crate::{
    act,
    decide::{Edit, Removal},
    observe::{
        census::may_be,
        cluster::Store,
        memory::{Condemned, NodeMemory},
    },
};

impl Term {
    /// Records the instances of a removal, since a delayed delete ends whichever instance has that name by then.
    pub(super) fn record_condemned(&mut self, removal: &Removal) {
        let group = self.cloud.groups.get(&removal.group);
        let (Some(reading), Some(memory), true) = (
            group.and_then(|it| it.reading.as_ref()),
            self.memory.groups.get_mut(&removal.group),
            removal.lowers_target,
        ) else {
            return;
        };
        for doomed in &removal.nodes {
            let mut instances = reading.instances.iter();
            let instance = instances.find(|it| it.id.as_ref() == Some(&doomed.instance));
            let condemned = Condemned {
                is_sent: Arc::new(true.into()),
                shown_by: None,
                drained: Some(doomed.node.uid.to_string()),
            };
            (memory.condemned).extend(instance.and_then(Condemned::key).zip(Some(condemned)));
        }
    }

    /// Closes each such Node at once, as the scheduler will not wait for the next loop.
    pub(super) fn close_latecomers(&mut self, cluster: &Store) {
        if self.context.settings.dry_run {
            return;
        }
        let memory = &mut self.memory;
        let now = Instant::now();
        let groups = memory.groups.iter();
        for (id, group) in groups.filter(|(_, group)| !group.condemned.is_empty()) {
            let reading = self.cloud.groups.get(id).and_then(|it| it.reading.as_ref());
            for instance in reading.into_iter().flat_map(|reading| &reading.instances) {
                let condemned = Condemned::key(instance).and_then(|it| group.condemned.get(&it));
                let Some(condemned) = condemned.filter(|it| it.is_sent.load(Ordering::Relaxed))
                else {
                    continue;
                };
                let open = cluster.nodes.values().filter(|node| !node.is_ending);
                let is_new = |uid: &str| condemned.drained.as_deref() != Some(uid);
                for node in open.filter(|node| may_be(instance, node) && is_new(&node.uid)) {
                    let known = (memory.nodes.entry(node.name().clone()))
                        .or_insert_with(|| NodeMemory::newborn(&node.uid, now));
                    if std::mem::replace(&mut known.is_being_edited, true) {
                        continue;
                    }
                    known.end_shown_by = condemned.shown_by;
                    let context = self.context.clone();
                    let node = node.clone();
                    self.jobs.push(Box::pin(async move {
                        let outcome = act::drain::evacuate(&context, &node).await;
                        Done::Edited(node, Edit::Condemn, outcome)
                    }));
                }
            }
        }
    }
}
