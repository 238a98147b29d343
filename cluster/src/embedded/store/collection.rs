//! The objects of one kind, their recent history and their watchers.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;
use std::sync::Arc;

use tokio::sync::mpsc;

use super::{Filter, Key, Kind, Object, Resource};
use crate::embedded::failure::{Failure, Result};

/// History holds this many changes, or one for each object if that is more.
const MIN_HISTORY: usize = 5_000;

/// A watcher that falls this far behind is cut off, and has to start again.
const MAX_BACKLOG: usize = 200_000;

/// One write.
#[derive(Clone)]
pub(crate) struct Change {
    pub kind: Kind,
    pub before: Option<Arc<Object>>,
    /// The object as written; for a deletion, its last state.
    pub object: Arc<Object>,
    pub deleted: bool,
}

impl Change {
    pub(crate) fn after(&self) -> Option<&Arc<Object>> {
        (!self.deleted).then_some(&self.object)
    }

    /// Whether the object came, went, or differs in `fact`.
    pub(crate) fn alters<'a, T: PartialEq>(&'a self, fact: impl Fn(&'a Object) -> T) -> bool {
        self.deleted || self.before.as_deref().map(&fact) != Some(fact(&self.object))
    }

    /// The change as a watcher sees it: entering a selection is an addition, leaving it a deletion.
    fn seen_through(&self, filter: &Filter) -> Option<Event> {
        let selected =
            |object: Option<&Arc<Object>>| object.is_some_and(|o| filter.selects(self.kind, o));
        match (selected(self.before.as_ref()), selected(self.after())) {
            (false, false) => None,
            (false, true) => Some(("ADDED", self.object.clone())),
            (true, true) => Some(("MODIFIED", self.object.clone())),
            (true, false) if self.deleted => Some(("DELETED", self.object.clone())),
            (true, false) => {
                let before = self.before.as_deref()?;
                let last = Object::new(
                    self.kind,
                    before.value(),
                    self.object.revision,
                    Some(before),
                );
                Some(("DELETED", Arc::new(last)))
            }
        }
    }
}

/// A watch event's type and object.
pub(crate) type Event = (&'static str, Arc<Object>);

pub(super) struct Collection {
    pub resource: Arc<Resource>,
    pub objects: BTreeMap<Key, Arc<Object>>,
    history: VecDeque<Change>,
    /// The newest revision that has left the history.
    forgotten: u64,
    watchers: Vec<(Filter, mpsc::Sender<Event>)>,
}

impl Collection {
    pub(super) fn new(resource: Arc<Resource>, first_revision: u64) -> Self {
        Self {
            resource,
            objects: BTreeMap::new(),
            history: VecDeque::new(),
            forgotten: first_revision,
            watchers: Vec::new(),
        }
    }

    pub(super) fn record(&mut self, change: &Change) {
        match change.after() {
            Some(object) => self.objects.insert(object.key.clone(), object.clone()),
            None => self.objects.remove(&change.object.key),
        };
        self.watchers
            .retain(|(filter, sender)| match change.seen_through(filter) {
                Some(event) => sender.try_send(event).is_ok(),
                None => !sender.is_closed(),
            });
        self.history.push_back(change.clone());
        while self.history.len() > MIN_HISTORY.max(self.objects.len())
            && let Some(oldest) = self.history.pop_front()
        {
            self.forgotten = oldest.object.revision;
        }
    }

    fn changes_since(&self, revision: u64) -> Result<impl Iterator<Item = &Change>> {
        if revision < self.forgotten {
            return Err(Failure::expired(revision, self.forgotten));
        }
        let start = self
            .history
            .partition_point(|change| change.object.revision <= revision);
        Ok(self.history.range(start..))
    }

    pub(super) fn events_since(&self, revision: u64, filter: &Filter) -> Result<Vec<Event>> {
        Ok(self
            .changes_since(revision)?
            .filter_map(|change| change.seen_through(filter))
            .collect())
    }

    pub(super) fn subscribe(&mut self, filter: Filter) -> mpsc::Receiver<Event> {
        let (sender, receiver) = mpsc::channel(MAX_BACKLOG);
        self.watchers.retain(|(_, sender)| !sender.is_closed());
        self.watchers.push((filter, sender));
        receiver
    }

    pub(super) fn end_watches(&mut self) {
        self.watchers.clear();
    }

    pub(super) fn range<'a>(
        &'a self,
        namespace: Option<&str>,
        after: Option<&Key>,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let first = Key::new(namespace.unwrap_or_default(), "");
        let only = namespace.map(|_| first.namespace.clone());
        let start = after.filter(|after| **after > first).unwrap_or(&first);
        let objects = self
            .objects
            .range((Bound::Excluded(start), Bound::Unbounded))
            .map(|(_, object)| object);
        objects.take_while(move |object| {
            only.as_ref()
                .is_none_or(|only| *only == object.key.namespace)
        })
    }

    /// Returns up to `limit` selected objects as they stood at `revision`, so that the pages of a
    /// list agree. `current` yields the present candidates after the key `after`, in order.
    pub(super) fn page<'a>(
        &self,
        current: impl Iterator<Item = &'a Arc<Object>>,
        filter: &Filter,
        revision: u64,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<Vec<Arc<Object>>> {
        let selected = |object: &&Arc<Object>| filter.selects(self.resource.id, object);
        let unchanged = current.filter(|object| object.revision <= revision);
        let mut page: Vec<_> = unchanged.filter(selected).take(limit).cloned().collect();
        let last = if page.len() == limit {
            page.last().map(|object| object.key.clone())
        } else {
            None
        };
        let replaced = self
            .changes_since(revision)?
            .filter_map(|change| change.before.as_ref());
        let replaced = replaced.filter(|old| {
            old.revision <= revision
                && after.is_none_or(|after| old.key > *after)
                && last.as_ref().is_none_or(|last| old.key < *last)
        });
        page.extend(replaced.filter(selected).cloned());
        page.sort_by(|a, b| a.key.cmp(&b.key));
        page.truncate(limit);
        Ok(page)
    }
}
