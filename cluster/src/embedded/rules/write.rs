//! Creating and updating objects.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{defaults, validate};
use crate::embedded::failure::{Failure, Flaw, Result};
use crate::embedded::json::Json;
use crate::embedded::store::{Key, Kind, Object, Resource, Store};

/// Stops a mistyped replica count from taking all memory.
const MAX_OBJECTS_PER_KIND: usize = 500_000;

/// Metadata that only the server writes.
const SERVER_FIELDS: [&str; 7] = [
    "metadata.uid",
    "metadata.resourceVersion",
    "metadata.generation",
    "metadata.creationTimestamp",
    "metadata.deletionTimestamp",
    "metadata.deletionGracePeriodSeconds",
    "metadata.managedFields",
];

/// The part of an object that an update is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Main,
    Status,
}

impl Store {
    /// Creates a decoded object.
    pub(crate) fn create(&mut self, resource: &Resource, mut value: Value) -> Result<Arc<Object>> {
        let kind = resource.id;
        if !value.text("metadata.resourceVersion").is_empty() {
            return Err(Failure::new(
                500,
                "InternalError",
                "resourceVersion should not be set on objects to be created",
            ));
        }
        self.generate_name(kind, &mut value);
        let key = Key::of(&value);
        self.check_room(resource, &key)?;
        for field in SERVER_FIELDS {
            value.set(field, Value::Null);
        }
        let uid = uuid::Builder::from_random_bytes(self.rng.u128(..).to_le_bytes());
        value.set("metadata.uid", uid.into_uuid().to_string());
        value.set("metadata.creationTimestamp", self.clock.stamp());
        value.set("metadata.generation", resource.has_generation.then_some(1));
        if resource.has_status && kind != Kind::NODE {
            value.set("status", (!resource.custom).then(|| json!({})));
        }
        defaults::fill(resource, &mut value, || self.clock.stamp());
        defaults::admit(self, kind, &mut value)?;
        validate::object(self, resource, &value)
            .map_err(|flaw| Failure::invalid(resource, &key.name, flaw))?;
        if self.get(kind, &key).is_some() {
            return Err(Failure::already_exists(resource, &key.name));
        }
        self.put(kind, None, value)
    }

    /// Creates an object that the server made up itself.
    pub(crate) fn create_own(&mut self, kind: Kind, mut value: Value) -> Result<Arc<Object>> {
        let resource = self.resource(kind);
        value.set("apiVersion", resource.stored_as.as_str());
        value.set("kind", resource.kind.as_str());
        self.create(&resource, value)
    }

    fn generate_name(&mut self, kind: Kind, value: &mut Value) {
        const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        let prefix: String = value
            .text("metadata.generateName")
            .chars()
            .take(58)
            .collect();
        if prefix.is_empty() || !value.text("metadata.name").is_empty() {
            return;
        }
        loop {
            let mut name = prefix.clone();
            name.extend(
                (0..5)
                    .map(|_| char::from(LETTERS[usize::from(self.rng.u8(..LETTERS.len() as u8))])),
            );
            value.set("metadata.name", name);
            if self.get(kind, &Key::of(value)).is_none() {
                return;
            }
        }
    }

    fn check_room(&self, resource: &Resource, key: &Key) -> Result<()> {
        if resource.namespaced
            && self
                .require(Kind::NAMESPACE, &Key::global(&key.namespace))?
                .deleting
        {
            let why = format!(
                "unable to create new content in namespace {} because it is being terminated",
                key.namespace
            );
            return Err(Failure::forbidden(resource, &key.name, why));
        }
        if self.count(resource.id) >= MAX_OBJECTS_PER_KIND {
            let why = format!(
                "the embedded cluster holds at most {MAX_OBJECTS_PER_KIND} objects of a kind"
            );
            return Err(Failure::forbidden(resource, &key.name, why));
        }
        Ok(())
    }

    /// Replaces one part of `current`, whose JSON is `old`, with that part of the decoded `new`.
    pub(crate) fn update(
        &mut self,
        resource: &Resource,
        current: &Arc<Object>,
        old: &Value,
        mut new: Value,
        part: Part,
    ) -> Result<Arc<Object>> {
        let kind = resource.id;
        let name = &*current.key.name;
        let given = |field| Some(new.text(field)).filter(|text| !text.is_empty());
        if given("metadata.resourceVersion")
            .is_some_and(|version| version != old.text("metadata.resourceVersion"))
        {
            let why = "the object has been modified; please apply your changes to the latest version and try again";
            return Err(Failure::conflict(resource, name, why));
        }
        if let Some(uid) = given("metadata.uid").filter(|uid| *uid != &*current.uid) {
            return Err(Failure::invalid(
                resource,
                name,
                Flaw::invalid("metadata.uid", uid, "field is immutable"),
            ));
        }
        match part {
            Part::Main if resource.has_status => new.set("status", old["status"].clone()),
            Part::Main => {}
            Part::Status if resource.custom => {
                let status = new.slot("status").take();
                new = old.clone();
                new.set("status", status);
            }
            Part::Status => new.set("spec", old["spec"].clone()),
        }
        for field in SERVER_FIELDS {
            new.set(field, old.at(field).clone());
        }
        defaults::fill(resource, &mut new, || self.clock.stamp());
        let checked =
            validate::object(self, resource, &new).and_then(|()| validate::change(kind, old, &new));
        checked.map_err(|flaw| Failure::invalid(resource, name, flaw))?;
        self.replace(resource, current, old, new)
    }

    /// Changes an object without checks, for the server's own use. `change` is also given the time.
    pub(crate) fn edit(
        &mut self,
        kind: Kind,
        key: &Key,
        change: impl FnOnce(&mut Value, &str),
    ) -> Result<Arc<Object>> {
        let current = self.require(kind, key)?;
        let old = current.value();
        let mut new = old.clone();
        change(&mut new, &self.clock.stamp());
        self.replace(&self.resource(kind), &current, &old, new)
    }

    fn replace(
        &mut self,
        resource: &Resource,
        current: &Arc<Object>,
        old: &Value,
        mut new: Value,
    ) -> Result<Arc<Object>> {
        if new == *old {
            return Ok(current.clone());
        }
        if resource.has_generation && intent_differs(resource, old, &new) {
            new.set("metadata.generation", current.generation + 1);
        }
        if current.deleting && super::delete::nothing_holds(resource.id, &new) {
            return Ok(self.remove(resource.id, current, new));
        }
        self.put(resource.id, Some(current), new)
    }
}

/// Whether anything but metadata and reported status changed.
fn intent_differs(resource: &Resource, old: &Value, new: &Value) -> bool {
    let fields = [old, new]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(|map| map.keys());
    let mut intent =
        fields.filter(|key| *key != "metadata" && (*key != "status" || !resource.has_status));
    intent.any(|key| old[key] != new[key])
}
