//! Indexes that keep the controllers' work in proportion to what changed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::{Change, Key, Kind, Object};

/// How many pods one controller has in each state.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Tally {
    pub active: i64,
    pub ready: i64,
    pub terminating: i64,
}

#[derive(Default)]
pub(super) struct Index {
    pub uids: HashSet<Arc<str>>,
    pub dependents: HashMap<Arc<str>, BTreeSet<(Kind, Key)>>,
    pub pods_by_node: HashMap<Arc<str>, BTreeSet<Key>>,
    pub tallies: HashMap<Arc<str>, Tally>,
}

impl Index {
    pub(super) fn record(&mut self, change: &Change) {
        let before = change.before.as_deref();
        let after = change.after().map(Arc::as_ref);
        let key = &change.object.key;
        if change.deleted {
            self.uids.remove(&change.object.uid);
        } else if before.is_none() {
            self.uids.insert(change.object.uid.clone());
        }
        if change.alters(|object| &object.owners) {
            let entry = (change.kind, key.clone());
            for owner in before.iter().flat_map(|object| &object.owners) {
                unlink(&mut self.dependents, &owner.uid, &entry);
            }
            for owner in after.iter().flat_map(|object| &object.owners) {
                self.dependents
                    .entry(owner.uid.clone())
                    .or_default()
                    .insert(entry.clone());
            }
        }
        if change.kind != Kind::POD {
            return;
        }
        if change.alters(|pod| &pod.node) {
            if let Some(node) = before.and_then(|pod| pod.node.as_ref()) {
                unlink(&mut self.pods_by_node, node, key);
            }
            if let Some(node) = after.and_then(|pod| pod.node.clone()) {
                self.pods_by_node
                    .entry(node)
                    .or_default()
                    .insert(key.clone());
            }
        }
        self.count(before, -1);
        self.count(after, 1);
    }

    fn count(&mut self, pod: Option<&Object>, step: i64) {
        let Some((pod, owner)) = pod.and_then(|pod| Some((pod, pod.controller()?))) else {
            return;
        };
        let tally = self.tallies.entry(owner.uid.clone()).or_default();
        tally.active += step * i64::from(pod.is_active());
        tally.ready += step * i64::from(pod.is_active() && pod.ready);
        tally.terminating += step * i64::from(pod.deleting && !pod.phase.is_finished());
        if *tally == Tally::default() {
            self.tallies.remove(&owner.uid);
        }
    }
}

fn unlink<T: Ord>(sets: &mut HashMap<Arc<str>, BTreeSet<T>>, name: &str, member: &T) {
    if let Some(set) = sets.get_mut(name) {
        set.remove(member);
        if set.is_empty() {
            sets.remove(name);
        }
    }
}
