//! Storage: objects by kind and key under one revision counter. It applies no rules.

mod catalog;
mod collection;
mod index;
mod object;
mod selector;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;
use tokio::sync::mpsc;

#[cfg(test)]
pub(crate) use self::catalog::built_in_kinds;
pub(crate) use self::catalog::{Kind, Resource};
use self::collection::Collection;
pub(crate) use self::collection::{Change, Event};
use self::index::Index;
pub(crate) use self::index::Tally;
pub(crate) use self::object::{Key, Object, Owner, Phase, encode};
pub(crate) use self::selector::{Filter, Selector};
use super::clock::Clock;
use super::failure::{Failure, Result};
use super::json::Json;
use crate::extend::PodHook;

/// The most bytes in a request or an object, as on the real server.
pub(crate) const MAX_BYTES: usize = 3 << 20;

pub(crate) struct Store {
    pub clock: Clock,
    pub rng: fastrand::Rng,
    /// Writes that the controllers have not seen yet.
    pub changes: VecDeque<Change>,
    /// What each field manager last applied, by object uid.
    pub applied: HashMap<Arc<str>, BTreeMap<String, Bytes>>,
    /// While set, writes give their result and change nothing.
    pub dry_run: bool,
    /// What answers for each `apiVersion` that is not stored here.
    pub added_apis: BTreeMap<String, axum::Router>,
    pub pod_hooks: Vec<PodHook>,
    /// The revision at which this store starts. Any earlier revision is of another cluster.
    first_revision: u64,
    revision: u64,
    collections: Vec<Collection>,
    /// The served resources, by `apiVersion`, then by plural.
    served: BTreeMap<String, BTreeMap<String, Arc<Resource>>>,
    /// The collection behind each CustomResourceDefinition, by name.
    defined: HashMap<Arc<str>, Kind>,
    index: Index,
}

impl Store {
    pub(crate) fn new(clock: Clock, first_revision: u64) -> Self {
        let mut store = Self {
            clock,
            rng: fastrand::Rng::with_seed(1),
            changes: VecDeque::new(),
            applied: HashMap::new(),
            dry_run: false,
            added_apis: super::api::review_apis().into(),
            pod_hooks: Vec::new(),
            first_revision,
            revision: first_revision,
            collections: Vec::new(),
            served: BTreeMap::new(),
            defined: HashMap::new(),
            index: Index::default(),
        };
        for resource in catalog::built_in().flatten().map(Arc::new) {
            if resource.api_version == resource.stored_as {
                store
                    .collections
                    .push(Collection::new(resource.clone(), first_revision));
            }
            store.serve(resource);
        }
        store
    }

    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    pub(crate) fn served(&self) -> &BTreeMap<String, BTreeMap<String, Arc<Resource>>> {
        &self.served
    }

    pub(crate) fn resource(&self, kind: Kind) -> Arc<Resource> {
        self.collections[kind.0].resource.clone()
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = Kind> + use<> {
        (0..self.collections.len()).map(Kind)
    }

    /// The collections whose objects have this `kind` field.
    pub(crate) fn kinds_named(&self, name: &str) -> impl Iterator<Item = Kind> {
        self.kinds()
            .filter(move |kind| self.collections[kind.0].resource.kind == name)
    }

    pub(crate) fn get(&self, kind: Kind, key: &Key) -> Option<Arc<Object>> {
        self.collections[kind.0].objects.get(key).cloned()
    }

    pub(crate) fn require(&self, kind: Kind, key: &Key) -> Result<Arc<Object>> {
        self.get(kind, key)
            .ok_or_else(|| Failure::not_found(&self.resource(kind), &key.name))
    }

    pub(crate) fn count(&self, kind: Kind) -> usize {
        self.collections[kind.0].objects.len()
    }

    pub(crate) fn all<'a>(
        &'a self,
        kind: Kind,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.collections[kind.0].range(namespace, None)
    }

    pub(crate) fn pods_on<'a>(
        &'a self,
        node: &str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let keys = self.index.pods_by_node.get(node).into_iter().flatten();
        keys.filter_map(|key| self.collections[Kind::POD.0].objects.get(key))
    }

    pub(crate) fn dependents<'a>(
        &'a self,
        uid: &str,
    ) -> impl Iterator<Item = (Kind, &'a Arc<Object>)> + use<'a> {
        let entries = self.index.dependents.get(uid).into_iter().flatten();
        entries.filter_map(|(kind, key)| Some((*kind, self.collections[kind.0].objects.get(key)?)))
    }

    /// The objects of one kind whose controller is `owner`.
    pub(crate) fn controlled_by(&self, owner: &Object, kind: Kind) -> Vec<Arc<Object>> {
        let controlled = |object: &Object| object.controller().is_some_and(|c| c.uid == owner.uid);
        let dependents = self
            .dependents(&owner.uid)
            .filter(|(k, object)| *k == kind && controlled(object));
        dependents.map(|(_, object)| object.clone()).collect()
    }

    pub(crate) fn tally(&self, owner: &Object) -> Tally {
        self.index
            .tallies
            .get(&owner.uid)
            .copied()
            .unwrap_or_default()
    }

    pub(crate) fn has_uid(&self, uid: &str) -> bool {
        self.index.uids.contains(uid)
    }

    /// Up to `limit` selected objects after the key `after`, as they stood at `revision`.
    pub(crate) fn page(
        &self,
        kind: Kind,
        filter: &Filter,
        revision: u64,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<Vec<Arc<Object>>> {
        let collection = &self.collections[kind.0];
        if let Some(node) = filter.node() {
            let pods = self
                .pods_on(node)
                .filter(|pod| after.is_none_or(|after| pod.key > *after));
            return collection.page(pods, filter, revision, after, limit);
        }
        let current = collection.range(filter.namespace.as_deref(), after);
        collection.page(current, filter, revision, after, limit)
    }

    pub(crate) fn select(&self, kind: Kind, filter: &Filter) -> Result<Vec<Arc<Object>>> {
        self.page(kind, filter, self.revision, None, usize::MAX)
    }

    pub(crate) fn events_since(
        &self,
        kind: Kind,
        revision: u64,
        filter: &Filter,
    ) -> Result<Vec<Event>> {
        self.collections[kind.0].events_since(revision, filter)
    }

    pub(crate) fn subscribe(&mut self, kind: Kind, filter: Filter) -> mpsc::Receiver<Event> {
        self.collections[kind.0].subscribe(filter)
    }

    pub(crate) fn end_watches(&mut self) {
        for collection in &mut self.collections {
            collection.end_watches();
        }
    }

    /// Writes `value` in place of `before`, at a new revision.
    pub(crate) fn put(
        &mut self,
        kind: Kind,
        before: Option<&Arc<Object>>,
        value: Value,
    ) -> Result<Arc<Object>> {
        let object = Object::new(kind, value, self.revision + 1, before.map(Arc::as_ref));
        if object.json.len() > MAX_BYTES {
            return Err(Failure::too_large(format_args!(
                "an object's limit is {MAX_BYTES} bytes"
            )));
        }
        Ok(self.commit(Change {
            kind,
            before: before.cloned(),
            object: Arc::new(object),
            deleted: false,
        }))
    }

    /// Removes `before`; watchers are told that its last state was `value`.
    pub(crate) fn remove(&mut self, kind: Kind, before: &Arc<Object>, value: Value) -> Arc<Object> {
        let object = Arc::new(Object::new(kind, value, self.revision + 1, Some(before)));
        self.commit(Change {
            kind,
            before: Some(before.clone()),
            object,
            deleted: true,
        })
    }

    fn commit(&mut self, change: Change) -> Arc<Object> {
        let object = change.object.clone();
        if self.dry_run {
            return object;
        }
        self.revision += 1;
        self.collections[change.kind.0].record(&change);
        self.index.record(&change);
        let kind = change.kind;
        let deleted = change.deleted;
        self.changes.push_back(change);
        if deleted {
            self.applied.remove(&object.uid);
        }
        if kind == Kind::DEFINITION {
            self.redefine(&object, deleted);
        }
        object
    }

    fn serve(&mut self, resource: Arc<Resource>) {
        let version = self.served.entry(resource.api_version.clone()).or_default();
        version.insert(resource.plural.clone(), resource);
    }

    /// Makes what is served follow a CustomResourceDefinition.
    fn redefine(&mut self, definition: &Object, deleted: bool) {
        let next = Kind(self.collections.len());
        let kind = *self
            .defined
            .entry(definition.key.name.clone())
            .or_insert(next);
        self.served.retain(|_, resources| {
            resources.retain(|_, resource| resource.id != kind);
            !resources.is_empty()
        });
        if deleted {
            for object in self.all(kind, None).cloned().collect::<Vec<_>>() {
                self.remove(kind, &object, object.value());
            }
            self.collections[kind.0].end_watches();
            self.defined.remove(&definition.key.name);
            return;
        }
        let definition = definition.value();
        let spec = &definition["spec"];
        let stored = spec
            .items("versions")
            .iter()
            .find(|version| version["storage"] == true);
        let stored = stored.unwrap_or(&Value::Null);
        if kind == next {
            let stored_as = format!("{}/{}", spec.text("group"), stored.text("name"));
            let resource = Arc::new(catalog::custom(kind, spec, stored, &stored_as));
            (self.collections).push(Collection::new(resource, self.first_revision));
        }
        let stored_as = self.resource(kind).stored_as.clone();
        for version in spec
            .items("versions")
            .iter()
            .filter(|version| version["served"] == true)
        {
            self.serve(Arc::new(catalog::custom(kind, spec, version, &stored_as)));
        }
    }
}
