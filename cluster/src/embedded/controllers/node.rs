//! What a node's state means for its taints and its pods.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use nodelab_objects::taints;
use nodelab_scheduling::{Effect, Snapshot, Taint};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Agenda, Task};
use crate::embedded::failure::Result;
use crate::embedded::json::Json;
use crate::embedded::rules::Deletion;
use crate::embedded::store::{Change, Key, Kind, Store};

/// How long the real pod collector waits before it believes that a node is gone.
const QUARANTINE: Duration = Duration::from_secs(40);

/// A condition, its status, and the taint that follows from it.
#[rustfmt::skip]
const CONDITION_TAINTS: [(&str, &str, &str, &str); 8] = [
    ("Ready", "False", taints::NOT_READY, "NoSchedule"),
    ("Ready", "False", taints::NOT_READY, "NoExecute"),
    ("Ready", "Unknown", taints::UNREACHABLE, "NoSchedule"),
    ("Ready", "Unknown", taints::UNREACHABLE, "NoExecute"),
    ("MemoryPressure", "True", taints::MEMORY_PRESSURE, "NoSchedule"),
    ("DiskPressure", "True", taints::DISK_PRESSURE, "NoSchedule"),
    ("PIDPressure", "True", taints::PID_PRESSURE, "NoSchedule"),
    ("NetworkUnavailable", "True", taints::NETWORK_UNAVAILABLE, "NoSchedule"),
];

#[derive(Default)]
pub(super) struct Nodes {
    /// Since when each pod has been under a NoExecute taint.
    tolerating: HashMap<Key, Instant>,
    /// When the pods of each missing node are due to go.
    missing: HashMap<Arc<str>, Instant>,
}

impl Nodes {
    pub(super) fn observe(
        &mut self,
        store: &Store,
        change: &Change,
        cluster: &Snapshot,
        agenda: &mut Agenda,
    ) {
        let key = &change.object.key;
        match (change.kind, &change.object.node) {
            (Kind::NODE, _) if change.deleted => self.quarantine(&key.name, agenda),
            (Kind::NODE, _) => {
                self.missing.remove(&key.name);
                agenda.add(Task::Node(key.name.clone()));
                let tainted = evicting_taints(cluster, &key.name).next().is_some();
                for pod in store
                    .pods_on(&key.name)
                    .filter(|pod| tainted || self.tolerating.contains_key(&pod.key))
                {
                    agenda.add(Task::Tolerations(pod.key.clone()));
                }
            }
            (Kind::POD, _) if change.deleted => {
                self.tolerating.remove(key);
            }
            (Kind::POD, Some(node)) if change.alters(|pod| (&pod.node, pod.generation)) => {
                if cluster.node(node).is_none() {
                    self.quarantine(node, agenda);
                } else if evicting_taints(cluster, node).next().is_some() {
                    agenda.add(Task::Tolerations(key.clone()));
                }
            }
            _ => {}
        }
    }

    fn quarantine(&mut self, node: &Arc<str>, agenda: &mut Agenda) {
        let due = self
            .missing
            .entry(node.clone())
            .or_insert_with(|| Instant::now() + QUARANTINE);
        agenda.add_at(*due, Task::Stranded(node.clone()));
    }

    pub(super) fn collect_pods(&mut self, store: &mut Store, node: &str) -> Result<()> {
        if self
            .missing
            .get(node)
            .is_none_or(|due| *due > Instant::now())
        {
            return Ok(());
        }
        self.missing.remove(node);
        for pod in store.pods_on(node).cloned().collect::<Vec<_>>() {
            if pod.phase.is_finished() {
                store.delete(Kind::POD, &pod.key, &Deletion::at_once())?;
                continue;
            }
            store.edit(Kind::POD, &pod.key, |pod, _| {
                pod.set("status.phase", "Failed")
            })?;
            store.disrupt(
                &pod.key,
                "DeletionByPodGC",
                "PodGC: node no longer exists",
                &Deletion::at_once(),
            )?;
        }
        Ok(())
    }

    pub(super) fn enforce_taints(
        &mut self,
        store: &mut Store,
        key: &Key,
        cluster: &Snapshot,
        agenda: &mut Agenda,
    ) -> Result<()> {
        let tolerated = store
            .get(Kind::POD, key)
            .filter(|pod| !pod.deleting)
            .and_then(|pod| {
                let value = pod.value();
                evicting_taints(cluster, pod.node.as_ref()?)
                    .filter_map(|taint| tolerated_for(&value, taint))
                    .min()
            });
        let Some(tolerated) = tolerated else {
            self.tolerating.remove(key);
            return Ok(());
        };
        let now = Instant::now();
        let due = *self.tolerating.entry(key.clone()).or_insert(now) + tolerated;
        if due > now {
            agenda.add_at(due, Task::Tolerations(key.clone()));
            return Ok(());
        }
        let message = "Taint manager: deleting due to NoExecute taint";
        store.disrupt(key, "DeletionByTaintManager", message, &Deletion::default())
    }
}

fn evicting_taints<'a>(
    cluster: &'a Snapshot,
    node: &str,
) -> impl Iterator<Item = &'a Taint> + use<'a> {
    let taints = cluster
        .node(node)
        .into_iter()
        .flat_map(|node| &node.shape().taints);
    taints.filter(|taint| taint.effect == Effect::NoExecute)
}

/// How long a pod may stay under a NoExecute taint; none means for ever.
fn tolerated_for(pod: &Value, taint: &Taint) -> Option<Duration> {
    let covers = |toleration: &&Value| {
        ["", "NoExecute"].contains(&toleration.text("effect"))
            && ["", &taint.key].contains(&toleration.text("key"))
            && (toleration["operator"] == "Exists" || toleration.text("value") == taint.value)
    };
    let seconds = match pod.items("spec.tolerations").iter().find(covers) {
        Some(toleration) => toleration["tolerationSeconds"].as_i64()?,
        None => 0,
    };
    Some(Duration::from_secs(
        seconds.clamp(0, i32::MAX.into()).unsigned_abs(),
    ))
}

/// Makes a node's taints follow its conditions and its cordon, and its pods' readiness follow its own.
pub(super) fn sync_taints(store: &mut Store, name: &str) -> Result<()> {
    let key = Key::global(name);
    if store.get(Kind::NODE, &key).is_none() {
        return Ok(());
    }
    let mut down = false;
    store.edit(Kind::NODE, &key, |node, now| {
        down = matches!(node.condition("Ready").text("status"), "False" | "Unknown");
        let cordon = (
            taints::UNSCHEDULABLE,
            "NoSchedule",
            node.at("spec.unschedulable") == true,
        );
        let rules = CONDITION_TAINTS.map(|(kind, status, key, effect)| {
            (key, effect, node.condition(kind)["status"] == status)
        });
        let mut taints = node.items("spec.taints").to_vec();
        for (key, effect, wanted) in rules.into_iter().chain([cordon]) {
            match taints
                .iter()
                .position(|taint| taint["key"] == key && taint["effect"] == effect)
            {
                None if wanted => {
                    taints.push(json!({"key": key, "effect": effect, "timeAdded": now}))
                }
                Some(index) if !wanted => {
                    taints.remove(index);
                }
                _ => {}
            }
        }
        node.set_list("spec.taints", taints);
    })?;
    for pod in store
        .pods_on(name)
        .filter(|pod| down && pod.ready)
        .cloned()
        .collect::<Vec<_>>()
    {
        store.edit(Kind::POD, &pod.key, |pod, now| {
            pod.set_condition("Ready", false, "", "", now)
        })?;
    }
    Ok(())
}
