//! Binds claims to volumes. Making a volume is the work of a driver, which is told by an annotation.

use nodelab_objects::annotations::{SELECTED_NODE, STORAGE_PROVISIONER};
use nodelab_scheduling::{NodeShape, PodShape, Volumes};
use serde_json::{Value, json};

use super::{Agenda, Task, template};
use crate::embedded::failure::Result;
use crate::embedded::json::Json;
use crate::embedded::store::{Change, Key, Kind, Object, Store};

const ANNOTATIONS: &str = "metadata.annotations";

pub(super) fn observe(store: &Store, change: &Change, agenda: &mut Agenda) {
    let key = &change.object.key;
    match change.kind {
        Kind::POD if change.before.is_none() => {
            // Few pods have such a volume, and the rest are not worth decoding.
            let text = str::from_utf8(&change.object.json).unwrap_or_default();
            if text.contains(r#""volumeClaimTemplate":"#) {
                agenda.add(Task::Ephemeral(key.clone()));
            }
        }
        Kind::CLAIM => {
            agenda.add(Task::Claim(key.clone()));
            agenda.add(Task::Volume(Key::global(
                change.object.value().text("spec.volumeName"),
            )));
        }
        Kind::VOLUME | Kind::STORAGE_CLASS => {
            if change.kind == Kind::VOLUME {
                agenda.add(Task::Volume(key.clone()));
            }
            match holder(&change.object.value()) {
                Some(claim) => agenda.add(Task::Claim(claim)),
                None => {
                    for claim in store.all(Kind::CLAIM, None) {
                        agenda.add(Task::Claim(claim.key.clone()));
                    }
                }
            }
        }
        _ => {}
    }
}

/// The claim that a volume is kept for.
fn holder(volume: &Value) -> Option<Key> {
    let claim = volume.at("spec.claimRef");
    claim
        .is_object()
        .then(|| Key::new(claim.text("namespace"), claim.text("name")))
}

/// Whether a volume is reserved for this claim. A later claim of the same name has no right to the
/// old one's data.
fn is_kept_for(volume: &Value, claim: &Object) -> bool {
    holder(volume).as_ref() == Some(&claim.key)
        && ["", &*claim.uid].contains(&volume.text("spec.claimRef.uid"))
}

pub(super) fn sync_claim(store: &mut Store, key: &Key, volumes: &Volumes) -> Result<()> {
    let Some(object) = store.get(Kind::CLAIM, key) else {
        return Ok(());
    };
    let claim = object.value();
    if claim.text("status.phase") == "Bound" {
        return Ok(());
    }
    if let Some(named) = claim.at("spec.volumeName").as_str() {
        return bind(store, &object, named).map(drop);
    }
    if !claim.has("spec.storageClassName")
        && let Some(class) = store.default_storage_class()
    {
        return store
            .edit(Kind::CLAIM, key, |claim, _| {
                claim.set("spec.storageClassName", class)
            })
            .map(drop);
    }
    let class = store.get(
        Kind::STORAGE_CLASS,
        &Key::global(claim.text("spec.storageClassName")),
    );
    let class = class.map(|class| class.value()).unwrap_or_default();
    let waits_for_pod = class["volumeBindingMode"] == "WaitForFirstConsumer";
    if let Some(name) = volumes.volume_for(&key.namespace, &key.name, None) {
        let volume = store.require(Kind::VOLUME, &Key::global(name))?.value();
        if (!waits_for_pod || holder(&volume).is_some()) && bind(store, &object, name)? {
            return Ok(());
        }
    }
    let driver = class["provisioner"].as_str().and_then(Volumes::driver_of);
    if driver.is_some() && (!waits_for_pod || claim.at(ANNOTATIONS).get(SELECTED_NODE).is_some()) {
        store.edit(Kind::CLAIM, key, |claim, _| {
            claim.set_key(ANNOTATIONS, STORAGE_PROVISIONER, driver)
        })?;
    }
    Ok(())
}

/// Binds a claim to the named volume. Returns false if the volume is missing or reserved for
/// another claim.
fn bind(store: &mut Store, claim: &Object, name: &str) -> Result<bool> {
    let key = Key::global(name);
    let volume = store.get(Kind::VOLUME, &key).map(|volume| volume.value());
    let Some(volume) =
        volume.filter(|volume| holder(volume).is_none() || is_kept_for(volume, claim))
    else {
        return Ok(false);
    };
    let reference = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "namespace": claim.key.namespace, "name": claim.key.name, "uid": claim.uid,
    });
    store.edit(Kind::VOLUME, &key, |volume, _| {
        volume.set("spec.claimRef", reference);
        volume.set("status.phase", "Bound");
    })?;
    store.edit(Kind::CLAIM, &claim.key, |claim, _| {
        claim.set("spec.volumeName", name);
        claim.set_key(ANNOTATIONS, "pv.kubernetes.io/bind-completed", "yes");
        claim.set("status.phase", "Bound");
        claim.set("status.capacity", volume.at("spec.capacity").clone());
        claim.set("status.accessModes", volume.at("spec.accessModes").clone());
    })?;
    Ok(true)
}

pub(super) fn sync_volume(store: &mut Store, key: &Key) -> Result<()> {
    let Some(volume) = store.get(Kind::VOLUME, key) else {
        return Ok(());
    };
    let phase = match volume.value().text("spec.claimRef.uid") {
        "" => "Available",
        uid if store.has_uid(uid) => return Ok(()),
        _ => "Released",
    };
    store
        .edit(Kind::VOLUME, key, |volume, _| {
            volume.set("status.phase", phase)
        })
        .map(drop)
}

/// Binds each of a pod's unbound claims to a volume that the node can reach, or asks for such a
/// volume.
pub(super) fn settle_claims(
    store: &mut Store,
    pod: &PodShape,
    node: &NodeShape,
    volumes: &Volumes,
) -> Result<()> {
    for name in pod.claims() {
        let key = Key::new(pod.namespace(), name);
        let claim = store.require(Kind::CLAIM, &key)?;
        if claim.value().has("spec.volumeName") {
            continue;
        }
        let is_bound = match volumes.volume_for(pod.namespace(), name, Some(node)) {
            Some(volume) => bind(store, &claim, volume)?,
            None => false,
        };
        if !is_bound {
            store.edit(Kind::CLAIM, &key, |claim, _| {
                claim.set_key(ANNOTATIONS, SELECTED_NODE, &*node.name)
            })?;
        }
    }
    Ok(())
}

pub(super) fn make_ephemeral_claims(store: &mut Store, key: &Key) -> Result<()> {
    let pod = store.require(Kind::POD, key)?.value();
    for volume in pod
        .items("spec.volumes")
        .iter()
        .filter(|it| it.has("ephemeral.volumeClaimTemplate"))
    {
        let mut claim = volume.at("ephemeral.volumeClaimTemplate").clone();
        claim.set(
            "metadata.name",
            format!("{}-{}", key.name, volume.text("name")),
        );
        claim.set("metadata.namespace", &*key.namespace);
        claim.set("metadata.ownerReferences", template::owner_references(&pod));
        store.create_own(Kind::CLAIM, claim)?;
    }
    Ok(())
}
