//! Turns the core's requests to Kubernetes into deeds.

use std::time::Duration;

use nodelab_objects::taints;
use nodelab_scheduling::{Effect, Taint};

use super::{
    Ended, Facts,
    marks::{Mark, Own},
    names::UNREGISTERED,
};
use crate::{
    deed::{Deed, Ending, How, NodeEdit, Removal},
    stream::{Change, Edit, Part, Phase, Request, Verb},
};

/// The taints that belong to no one: Kubernetes restores its own, and a new node's is there for the core to
/// remove.
const UNOWNED_TAINTS: [&str; 8] = [
    taints::NOT_READY,
    taints::UNREACHABLE,
    taints::UNSCHEDULABLE,
    taints::NETWORK_UNAVAILABLE,
    taints::MEMORY_PRESSURE,
    taints::DISK_PRESSURE,
    taints::PID_PRESSURE,
    UNREGISTERED,
];

impl Facts {
    pub(super) fn take_request(&mut self, request: &Request) -> Vec<Deed> {
        let mut deeds = vec![Deed::Request(request.clone())];
        if !request.took_effect || !request.api_group.is_empty() {
            return deeds;
        }
        let sent_at = self.now.saturating_sub(request.took);
        let grace = (request.grace_seconds).map(|it| Duration::from_secs(it.into()));
        let uid = &request.uid;
        let name = &request.name;
        match (request.resource.as_str(), request.verb) {
            ("pods/eviction", _) => deeds.extend(self.remove(uid, How::Evicted, grace, sent_at)),
            ("pods", Verb::Delete) => deeds.extend(self.remove(uid, How::Deleted, grace, sent_at)),
            ("nodes", Verb::Delete) => deeds.extend(self.delete_node(name, &[], sent_at)),
            ("nodes" | "nodes/status", _) => {
                let was_closed = self.marks.closed_at(name).is_some();
                for edit in &request.edits {
                    deeds.extend(self.edit_node(name, edit, sent_at));
                }
                if !was_closed && self.marks.closed_at(name).is_some() {
                    deeds.push(Deed::Closing(name.clone()));
                }
                let is_waiting =
                    (self.cloud.instances.get(name)).is_some_and(|it| it.is_node_deleted);
                if is_waiting {
                    deeds.extend(self.delete_node(name, &request.edits, sent_at));
                }
            }
            _ => {}
        }
        deeds
    }

    fn remove(
        &mut self,
        uid: &str,
        how: How,
        grace: Option<Duration>,
        sent_at: Duration,
    ) -> Option<Deed> {
        let is_news = self.pods.begin_to_leave(uid, self.now).is_some();
        let pod = self.pods.get_mut(uid)?;
        // On the wall clock, the watch can show a request's effect before the request is seen.
        let is_its_effect = !pod.is_removed_by_core && pod.leaving_at > Some(sent_at);
        let was_leaving = !(is_news || is_its_effect);
        if !was_leaving {
            pod.told_at = Some(sent_at);
            pod.is_removed_by_core = true;
        }
        Some(Deed::Removal(Removal {
            pod: uid.into(),
            how,
            grace,
            was_leaving,
        }))
    }

    /// Kubernetes removes the pods of a Node that is deleted, whatever becomes of its machine.
    /// That happens once `edits` have taken off its last finalizer.
    fn delete_node(&mut self, name: &str, edits: &[Edit], sent_at: Duration) -> Vec<Deed> {
        let instance = self.cloud.instances.get_mut(name);
        let Some(instance) = instance.filter(|it| it.phase == Phase::Running) else {
            return Vec::new();
        };
        let ending = Ending {
            node: name.into(),
            asked_at: sent_at,
            at: self.now,
            closed_at: self.marks.closed_at(name),
            was_running: true,
            is_raced: false,
        };
        // A finalizer keeps the Node, and its pods, while the core drains it.
        let node = self.nodes.get(name);
        let mut marks = node.into_iter().flat_map(|node| node.marks.keys());
        let is_lifted = |mark: &Mark| {
            (edits.iter())
                .any(|it| (it.part, &it.key, it.change) == (mark.part, &mark.key, Change::Removed))
        };
        instance.is_node_deleted = marks.any(|it| it.part == Part::Finalizer && !is_lifted(it));
        if instance.is_node_deleted {
            return Vec::new();
        }
        instance.ended = Some(Ended {
            ending: ending.clone(),
            was_unusable: instance.usable_at.is_none() || instance.has_lapsed,
        });
        let mut deeds = self.losses(&ending);
        deeds.push(Deed::Ending(ending));
        deeds
    }

    fn edit_node(&mut self, node: &str, edit: &Edit, sent_at: Duration) -> Vec<Deed> {
        let Edit { part, key, .. } = edit.clone();
        let mark = Mark { part, key };
        if mark.keeps_pods_off() && UNOWNED_TAINTS.contains(&mark.key.as_str()) {
            return Vec::new();
        }
        let mut deeds = vec![Deed::NodeEdit(NodeEdit {
            node: node.into(),
            edit: edit.clone(),
            was_own: self.marks.had(node, &mark, sent_at),
        })];
        match edit.change {
            Change::Altered => {}
            Change::Removed => self.marks.forget(node, &mark),
            Change::Added => {
                let group = self.cloud.behind(node).map(|(_, group)| group);
                let mut rules = group.into_iter().flat_map(|group| &group.rules);
                let closes = mark.keeps_pods_off() && !rules.any(|it| it.has_taint(&mark.key));
                let since = sent_at;
                self.marks.add(
                    node,
                    mark,
                    Own {
                        since,
                        closes,
                        lost_at: None,
                    },
                );
                if closes && part == Part::EvictingTaint {
                    deeds.extend(self.throw_off(node, edit, sent_at));
                }
            }
        }
        deeds
    }

    fn throw_off(&mut self, node: &str, edit: &Edit, sent_at: Duration) -> Vec<Deed> {
        let taint = Taint {
            key: edit.key.clone(),
            value: edit.value.clone(),
            effect: Effect::NoExecute,
        };
        let thrown = (self.pods.ever_on(node))
            .filter(|(_, pod)| pod.done_at.is_none() && !pod.shape.tolerates(&taint));
        let thrown: Vec<_> = thrown.map(|(uid, _)| uid.clone()).collect();
        let removals = (thrown.iter()).map(|uid| self.remove(uid, How::ThrownOff, None, sent_at));
        removals.flatten().collect()
    }
}
