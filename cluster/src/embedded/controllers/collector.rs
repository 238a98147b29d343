//! Clears away what has lost its owner or its namespace, and old events.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Agenda, Task};
use crate::embedded::failure::Result;
use crate::embedded::json::Json;
use crate::embedded::rules::{Deletion, FOREGROUND};
use crate::embedded::store::{Change, Key, Kind, Object, Owner, Store};

const EVENT_LIFETIME: Duration = Duration::from_secs(3600);

pub(super) fn observe(store: &Store, change: &Change, agenda: &mut Agenda) {
    let kind = change.kind;
    let object = &change.object;
    let collect = |kind, object: &Object| Task::Collect(kind, object.key.clone());
    if change.alters(|object| object.deleting) {
        if kind == Kind::NAMESPACE {
            agenda.add(Task::Namespace(object.key.name.clone()));
        }
        if change.deleted || waits_for_dependents(object) {
            for (kind, dependent) in store.dependents(&object.uid) {
                agenda.add(collect(kind, dependent));
            }
            agenda.add(collect(kind, object));
        }
    }
    if change.alters(|object| &object.owners) {
        if !change.deleted && object.owners.iter().any(|owner| !store.has_uid(&owner.uid)) {
            agenda.add(collect(kind, object));
        }
        let former = change.before.iter().flat_map(|before| &before.owners);
        for (kind, owner) in former.filter_map(|owner| find_owner(store, &object.key, owner)) {
            if owner.deleting {
                agenda.add(collect(kind, &owner));
            }
        }
    }
    let namespace = &object.key.namespace;
    if change.deleted
        && store
            .get(Kind::NAMESPACE, &Key::global(namespace))
            .is_some_and(|namespace| namespace.deleting)
    {
        agenda.add(Task::NamespaceEmptied(namespace.clone()));
    }
    if change.before.is_none() && matches!(kind, Kind::EVENT | Kind::NEW_EVENT) {
        agenda.add_at(
            Instant::now() + EVENT_LIFETIME,
            Task::Expire(kind, object.key.clone()),
        );
    }
}

fn waits_for_dependents(object: &Object) -> bool {
    object.deleting
        && object
            .value()
            .items("metadata.finalizers")
            .iter()
            .any(|finalizer| finalizer == FOREGROUND)
}

fn find_owner(store: &Store, dependent: &Key, owner: &Owner) -> Option<(Kind, Arc<Object>)> {
    store.kinds_named(&owner.kind).find_map(|kind| {
        let namespace = if store.resource(kind).namespaced {
            &dependent.namespace
        } else {
            ""
        };
        let found = store.get(kind, &Key::new(namespace, &owner.name))?;
        (found.uid == owner.uid).then_some((kind, found))
    })
}

pub(super) fn collect(store: &mut Store, kind: Kind, key: &Key) -> Result<()> {
    let Some(object) = store.get(kind, key) else {
        return Ok(());
    };
    let has_dependents = store.dependents(&object.uid).next().is_some();
    if object.deleting {
        if !has_dependents {
            let path = "metadata.finalizers";
            store.edit(kind, key, |value, _| {
                value.set_list(
                    path,
                    value
                        .items(path)
                        .iter()
                        .filter(|f| *f != FOREGROUND)
                        .cloned()
                        .collect(),
                )
            })?;
        }
        return Ok(());
    }
    let waits = |owner: &Owner| {
        find_owner(store, key, owner).is_some_and(|(_, owner)| waits_for_dependents(&owner))
    };
    // As on the real cluster, an owner of an unknown kind cannot be shown to be gone.
    let gone = |owner: &Owner| {
        !store.has_uid(&owner.uid) && store.kinds_named(&owner.kind).next().is_some()
    };
    let lost: Vec<_> = object
        .owners
        .iter()
        .filter(|owner| gone(owner) || waits(owner))
        .map(|owner| &*owner.uid)
        .collect();
    if lost.is_empty() {
        return Ok(());
    }
    if lost.len() < object.owners.len() {
        return store.disown(kind, key, |uid| lost.contains(&uid));
    }
    let in_foreground = has_dependents && object.owners.iter().any(waits);
    let how = if in_foreground {
        Deletion::foreground()
    } else {
        Deletion::default()
    };
    store.delete(kind, key, &how).map(drop)
}

pub(super) fn expire(store: &mut Store, kind: Kind, key: &Key) -> Result<()> {
    if store.get(kind, key).is_some() {
        store.delete(kind, key, &Deletion::default())?;
    }
    Ok(())
}

/// Gives a new namespace its default ServiceAccount, or empties a namespace that is being deleted.
pub(super) fn sync_namespace(store: &mut Store, name: &str) -> Result<()> {
    let Some(namespace) = store.get(Kind::NAMESPACE, &Key::global(name)) else {
        return Ok(());
    };
    if !namespace.deleting {
        let account = json!({"metadata": {"name": "default", "namespace": name}});
        return store.create_own(Kind::SERVICE_ACCOUNT, account).map(drop);
    }
    for kind in store.kinds() {
        for key in store
            .all(kind, Some(name))
            .map(|object| object.key.clone())
            .collect::<Vec<_>>()
        {
            store.delete(kind, &key, &Deletion::default())?;
        }
    }
    finish_namespace(store, name)
}

pub(super) fn finish_namespace(store: &mut Store, name: &str) -> Result<()> {
    let key = Key::global(name);
    if store
        .get(Kind::NAMESPACE, &key)
        .is_some_and(|namespace| namespace.deleting)
        && store
            .kinds()
            .all(|kind| store.all(kind, Some(name)).next().is_none())
    {
        store.edit(Kind::NAMESPACE, &key, |namespace, _| {
            namespace.set("spec.finalizers", Value::Null)
        })?;
    }
    Ok(())
}
