//! Keeps a StatefulSet's numbered pods, and their claims, in existence.

use serde_json::{Value, json};

use super::template::{self, REVISION_LABEL};
use crate::embedded::failure::Result;
use crate::embedded::json::Json;
use crate::embedded::store::{Key, Kind, Object, Store};

pub(super) fn sync(store: &mut Store, object: &Object) -> Result<()> {
    let set = object.value();
    let revision = format!("{}-{}", object.key.name, template::hash(&set));
    let stepped = step(store, object, &set, &revision);
    let pods = store.controlled_by(object, Kind::POD);
    let updated = pods
        .iter()
        .filter(|pod| pod.is_active() && pod.label(REVISION_LABEL) == Some(&revision))
        .count();
    let ready = store.tally(object).ready;
    store.edit(Kind::STATEFUL_SET, &object.key, |set, _| {
        set.set("status.observedGeneration", object.generation);
        set.set("status.replicas", pods.len());
        set.set_count("status.readyReplicas", ready);
        set.set("status.availableReplicas", ready);
        set.set("status.updatedReplicas", updated);
        set.set("status.updateRevision", revision.as_str());
        if updated == pods.len() {
            set.set("status.currentRevision", revision.as_str());
        }
    })?;
    stepped
}

fn step(store: &mut Store, object: &Object, set: &Value, revision: &str) -> Result<()> {
    let replicas = set.int("spec.replicas");
    let in_order = set.text("spec.podManagementPolicy") != "Parallel";
    let mut all_ready = true;
    for ordinal in 0..replicas {
        let key = object
            .key
            .sibling(&format!("{}-{ordinal}", object.key.name));
        match store.get(Kind::POD, &key) {
            Some(pod) if pod.is_active() && pod.ready => continue,
            Some(pod) if pod.phase.is_finished() => template::remove(store, &pod)?,
            Some(_) => {}
            None => create(store, set, &key, ordinal, revision)?,
        }
        all_ready = false;
        if in_order {
            return Ok(());
        }
    }
    let ordinal = |pod: &Object| {
        pod.key
            .name
            .rsplit('-')
            .next()
            .and_then(|n| n.parse().ok())
            .unwrap_or(i64::MAX)
    };
    let mut pods = store.controlled_by(object, Kind::POD);
    pods.sort_by_cached_key(|pod| std::cmp::Reverse(ordinal(pod)));
    for pod in pods.iter().take_while(|pod| ordinal(pod) >= replicas) {
        template::remove(store, pod)?;
        if in_order {
            return Ok(());
        }
    }
    let partition = set.int("spec.updateStrategy.rollingUpdate.partition");
    let outdated = pods.iter().find(|pod| {
        (partition..replicas).contains(&ordinal(pod)) && pod.label(REVISION_LABEL) != Some(revision)
    });
    match outdated {
        Some(pod) if all_ready && set.text("spec.updateStrategy.type") == "RollingUpdate" => {
            template::remove(store, pod)
        }
        _ => Ok(()),
    }
}

fn create(store: &mut Store, set: &Value, key: &Key, ordinal: i64, revision: &str) -> Result<()> {
    let mut pod = template::pod_of(set);
    pod.set("metadata.name", &*key.name);
    pod.set_key("metadata.labels", REVISION_LABEL, revision);
    pod.set_key(
        "metadata.labels",
        "statefulset.kubernetes.io/pod-name",
        &*key.name,
    );
    pod.set_key(
        "metadata.labels",
        "apps.kubernetes.io/pod-index",
        ordinal.to_string(),
    );
    for claim in set.items("spec.volumeClaimTemplates") {
        let volume = claim.text("metadata.name");
        let name = format!("{volume}-{}", key.name);
        if store.get(Kind::CLAIM, &key.sibling(&name)).is_none() {
            let mut claim = json!({"metadata": {"name": name, "namespace": key.namespace}, "spec": claim["spec"]});
            claim.set(
                "metadata.labels",
                set.at("spec.selector.matchLabels").clone(),
            );
            store.create_own(Kind::CLAIM, claim)?;
        }
        pod.push(
            "spec.volumes",
            json!({"name": volume, "persistentVolumeClaim": {"claimName": name}}),
        );
    }
    store.create_own(Kind::POD, pod).map(drop)
}
