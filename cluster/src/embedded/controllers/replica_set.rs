//! Keeps a ReplicaSet's pods at the wanted number.

use super::template;
use crate::embedded::failure::Result;
use crate::embedded::json::Json;
use crate::embedded::store::{Kind, Object, Store};

pub(super) fn sync(store: &mut Store, object: &Object) -> Result<()> {
    let set = object.value();
    let resized = template::resize(store, object, &set, set.int("spec.replicas"));
    let pods = store.tally(object);
    store.edit(Kind::REPLICA_SET, &object.key, |set, now| {
        set.set("status.observedGeneration", object.generation);
        set.set("status.replicas", pods.active);
        set.set_count("status.fullyLabeledReplicas", pods.active);
        set.set_count("status.readyReplicas", pods.ready);
        set.set_count("status.availableReplicas", pods.ready);
        // This is also what wakes a Deployment that waits for its old pods to be gone.
        set.set_count("status.terminatingReplicas", pods.terminating);
        match &resized {
            Ok(()) => set.set("status.conditions", ()),
            Err(failure) => set.set_condition(
                "ReplicaFailure",
                true,
                "FailedCreate",
                &failure.message,
                now,
            ),
        }
    })?;
    resized
}
