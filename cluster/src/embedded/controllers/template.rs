//! What the workload controllers share: making pods from a template, and choosing pods to remove.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Agenda, Task};
use crate::embedded::failure::Result;
use crate::embedded::json::Json;
use crate::embedded::rules::Deletion;
use crate::embedded::store::{Change, Kind, Object, Store, encode};

/// The most pods made in one go. Their arrival puts the owner on the agenda again.
const BURST: i64 = 500;

pub(super) const REVISION_LABEL: &str = "controller-revision-hash";

pub(super) fn workload_kind(name: &str) -> Option<Kind> {
    Some(match name {
        "Deployment" => Kind::DEPLOYMENT,
        "ReplicaSet" => Kind::REPLICA_SET,
        "DaemonSet" => Kind::DAEMON_SET,
        "StatefulSet" => Kind::STATEFUL_SET,
        "Job" => Kind::JOB,
        "CronJob" => Kind::CRON_JOB,
        _ => return None,
    })
}

/// Puts a workload on the agenda when its spec changes, or the state of something it controls.
pub(super) fn observe(change: &Change, agenda: &mut Agenda) {
    let key = &change.object.key;
    let is_workload = matches!(
        change.kind,
        Kind::DEPLOYMENT
            | Kind::REPLICA_SET
            | Kind::DAEMON_SET
            | Kind::STATEFUL_SET
            | Kind::JOB
            | Kind::CRON_JOB
    );
    if is_workload && change.alters(|object| object.generation) {
        agenda.add(Task::Workload(change.kind, key.clone()));
    }
    let pod_changed = change.kind == Kind::POD
        && change.alters(|pod| (pod.deleting, pod.phase, pod.ready, &pod.owners));
    if pod_changed || matches!(change.kind, Kind::REPLICA_SET | Kind::JOB) {
        for owner in change
            .before
            .iter()
            .chain(change.after())
            .filter_map(|object| object.controller())
        {
            if let Some(kind) = workload_kind(&owner.kind) {
                agenda.add(Task::Workload(kind, key.sibling(&owner.name)));
            }
        }
    }
}

/// A short name for one version of a workload's template.
pub(super) fn hash(workload: &Value) -> String {
    let fnv = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    let hash = encode(workload.at("spec.template"))
        .iter()
        .fold(0xcbf2_9ce4_8422_2325, fnv);
    format!("{:010x}", hash >> 24)
}

pub(super) fn owner_references(owner: &Value) -> Value {
    json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"],
        "name": owner.at("metadata.name"), "uid": owner.at("metadata.uid"),
        "controller": true, "blockOwnerDeletion": true,
    }])
}

pub(super) fn pod_of(workload: &Value) -> Value {
    let template = workload.at("spec.template");
    let mut pod = json!({
        "metadata": {
            "generateName": format!("{}-", workload.text("metadata.name")),
            "namespace": workload.at("metadata.namespace"),
            "ownerReferences": owner_references(workload),
        },
        "spec": template["spec"],
    });
    for path in [
        "metadata.labels",
        "metadata.annotations",
        "metadata.finalizers",
    ] {
        pod.set(path, template.at(path).clone());
    }
    pod
}

/// Moves the number of a workload's active pods towards `wanted`.
pub(super) fn resize(
    store: &mut Store,
    owner: &Object,
    workload: &Value,
    wanted: i64,
) -> Result<()> {
    let missing = wanted - store.tally(owner).active;
    for _ in 0..missing.min(BURST) {
        store.create_own(Kind::POD, pod_of(workload))?;
    }
    let Ok(surplus @ 1..) = usize::try_from(-missing) else {
        return Ok(());
    };
    let mut pods = store.controlled_by(owner, Kind::POD);
    pods.retain(|pod| pod.is_active());
    let mut crowds = HashMap::<_, usize>::new();
    for pod in &pods {
        *crowds.entry(pod.node.clone()).or_default() += 1;
    }
    // The real controller's order: least progress, lowest cost, most crowded node, newest.
    pods.sort_by_cached_key(|pod| {
        let progress = (pod.node.is_some(), pod.phase, pod.ready);
        (
            progress,
            pod.deletion_cost,
            Reverse(crowds.get(&pod.node)),
            Reverse(pod.born),
        )
    });
    pods.iter()
        .take(surplus)
        .try_for_each(|pod| remove(store, pod))
}

pub(super) fn remove(store: &mut Store, pod: &Object) -> Result<()> {
    store
        .delete(Kind::POD, &pod.key, &Deletion::default())
        .map(drop)
}
