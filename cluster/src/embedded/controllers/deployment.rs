//! Gives a Deployment a ReplicaSet for each template, and moves its replicas to the newest.

use std::sync::Arc;

use serde_json::{Value, json};

use super::template;
use crate::embedded::failure::Result;
use crate::embedded::json::{Json, share};
use crate::embedded::rules::Deletion;
use crate::embedded::store::{Kind, Object, Store, Tally};

const HASH_LABEL: &str = "pod-template-hash";
const REVISION: &str = "deployment.kubernetes.io/revision";

struct Set {
    object: Arc<Object>,
    /// `spec.replicas` as it is, and as it should be.
    size: i64,
    wanted: i64,
    revision: i64,
    pods: Tally,
}

impl Set {
    fn read(store: &Store, object: Arc<Object>) -> Self {
        let value = object.value();
        let revision = value.at("metadata.annotations")[REVISION]
            .as_str()
            .and_then(|text| text.parse::<i32>().ok());
        let size = value.int("spec.replicas");
        Self {
            size,
            wanted: size,
            revision: revision.unwrap_or(0).into(),
            pods: store.tally(&object),
            object,
        }
    }

    fn available(&self) -> i64 {
        self.pods.ready.min(self.wanted)
    }
}

pub(super) fn sync(store: &mut Store, object: &Object) -> Result<()> {
    let deployment = object.value();
    let replicas = deployment.int("spec.replicas");
    let hash = template::hash(&deployment);
    let sets = store
        .controlled_by(object, Kind::REPLICA_SET)
        .into_iter()
        .filter(|set| !set.deleting);
    let mut old: Vec<_> = sets.map(|set| Set::read(store, set)).collect();
    old.sort_by_key(|set| set.revision);
    let next_revision = old.last().map_or(1, |set| set.revision + 1);
    let paused = deployment.at("spec.paused") == true;
    let current = match paused {
        true => old.len().checked_sub(1),
        false => old
            .iter()
            .position(|set| set.object.label(HASH_LABEL) == Some(&hash)),
    };
    let mut new = match current {
        Some(index) => old.remove(index),
        None if paused => return Ok(()),
        None => {
            return store
                .create_own(
                    Kind::REPLICA_SET,
                    replica_set(&deployment, &hash, next_revision),
                )
                .map(drop);
        }
    };

    let limit = |field, up| {
        share(
            deployment.at("spec.strategy.rollingUpdate").at(field),
            replicas,
            up,
        )
        .unwrap_or(0)
    };
    let surge = limit("maxSurge", true);
    let rolling = deployment.text("spec.strategy.type") == "RollingUpdate";
    let least_available =
        replicas - limit("maxUnavailable", false).max((rolling && surge == 0).into());
    if paused {
        new.wanted = (replicas - old.iter().map(|set| set.size).sum::<i64>()).max(0);
    } else if rolling {
        roll(&mut new, &mut old, replicas, surge, least_available);
    } else {
        for set in old.iter_mut() {
            set.wanted = 0;
        }
        if old.iter().all(|set| set.pods == Tally::default()) {
            new.wanted = replicas;
        }
    }

    // Going back to an earlier template makes its set the newest again.
    let revision = if new.revision + 1 == next_revision {
        new.revision
    } else {
        next_revision
    };
    if revision != new.revision {
        let annotate = |set: &mut Value, _: &str| {
            set.set_key("metadata.annotations", REVISION, revision.to_string())
        };
        store.edit(Kind::REPLICA_SET, &new.object.key, annotate)?;
    }
    for set in old
        .iter()
        .chain([&new])
        .filter(|set| set.wanted != set.size)
    {
        store.edit(Kind::REPLICA_SET, &set.object.key, |value, _| {
            value.set("spec.replicas", set.wanted)
        })?;
    }
    let retired = old
        .iter()
        .rev()
        .filter(|set| set.size == 0 && set.pods == Tally::default());
    for set in retired.skip(
        deployment
            .int("spec.revisionHistoryLimit")
            .try_into()
            .unwrap_or(0),
    ) {
        store.delete(Kind::REPLICA_SET, &set.object.key, &Deletion::default())?;
    }

    let total = |count: fn(&Set) -> i64| old.iter().map(count).sum::<i64>() + count(&new);
    let active = total(|set| set.pods.active);
    let ready = total(|set| set.pods.ready);
    store.edit(Kind::DEPLOYMENT, &object.key, |value, now| {
        value.set_key("metadata.annotations", REVISION, revision.to_string());
        value.set("status.observedGeneration", object.generation);
        value.set_count("status.replicas", active);
        value.set_count("status.updatedReplicas", new.pods.active);
        value.set_count("status.readyReplicas", ready);
        value.set_count("status.availableReplicas", ready);
        value.set_count(
            "status.unavailableReplicas",
            (total(|set| set.wanted) - ready).max(0),
        );
        let available = ready >= least_available;
        let reason = if available {
            "MinimumReplicasAvailable"
        } else {
            "MinimumReplicasUnavailable"
        };
        value.set_condition("Available", available, reason, "", now);
        let complete = active == replicas && new.pods.ready == replicas;
        let reason = if complete {
            "NewReplicaSetAvailable"
        } else {
            "ReplicaSetUpdated"
        };
        value.set_condition("Progressing", true, reason, "", now);
    })?;
    Ok(())
}

/// One step of a rolling update.
fn roll(new: &mut Set, old: &mut [Set], replicas: i64, surge: i64, least_available: i64) {
    let old_size: i64 = old.iter().map(|set| set.size).sum();
    new.wanted = replicas.min(new.size.max(replicas.saturating_add(surge) - old_size));
    // Old pods that serve nothing go first, as far as the new ones' progress allows.
    let mut spare = old_size + new.available() - least_available;
    for set in old.iter_mut() {
        let idle = (set.wanted - set.available()).min(spare).max(0);
        set.wanted -= idle;
        spare -= idle;
    }
    let mut spare = old.iter().map(Set::available).sum::<i64>() + new.available() - least_available;
    for set in old {
        let step = set.wanted.min(spare).max(0);
        set.wanted -= step;
        spare -= step;
    }
}

fn replica_set(deployment: &Value, hash: &str, revision: i64) -> Value {
    let mut set = json!({
        "metadata": {
            "name": format!("{}-{hash}", deployment.text("metadata.name")),
            "namespace": deployment.at("metadata.namespace"),
            "labels": deployment.at("spec.template.metadata.labels"),
            "annotations": {REVISION: revision.to_string()},
            "ownerReferences": template::owner_references(deployment),
        },
        "spec": {"replicas": 0, "selector": deployment.at("spec.selector"), "template": deployment.at("spec.template")},
    });
    for labels in [
        "metadata.labels",
        "spec.selector.matchLabels",
        "spec.template.metadata.labels",
    ] {
        set.set_key(labels, HASH_LABEL, hash);
    }
    set
}
