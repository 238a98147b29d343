//! Gives every eligible node one pod of each DaemonSet.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use nodelab_objects::Decode;
use nodelab_scheduling::{Effect, NodeShape, PodShape, Snapshot, daemon_tolerations, runs_on};
use serde_json::{Value, json};

use super::scheduler::{NODE_TERMS, pinned_node};
use super::template::{self, REVISION_LABEL};
use super::{Agenda, Task};
use crate::embedded::failure::Result;
use crate::embedded::json::Json;
use crate::embedded::store::{Change, Key, Kind, Object, Store};

struct Daemon {
    uid: Arc<str>,
    shape: PodShape,
    /// The pod to create, without the affinity that ties it to a node.
    pod: Value,
    revision: String,
    replaces_outdated: bool,
    eligible: BTreeSet<Arc<str>>,
    /// The DaemonSet's pod for each node, bound or not.
    pods: BTreeMap<Arc<str>, Key>,
    outdated: BTreeSet<Arc<str>>,
}

#[derive(Default)]
pub(super) struct DaemonSets(BTreeMap<Key, Daemon>);

impl DaemonSets {
    pub(super) fn observe(&mut self, store: &Store, change: &Change, agenda: &mut Agenda) {
        let key = &change.object.key;
        match change.kind {
            Kind::DAEMON_SET if change.alters(|set| set.generation) => {
                let previous = self.0.remove(key);
                if let Some(set) = change.after().filter(|set| !set.deleting) {
                    let mut daemon = Daemon::read(set);
                    daemon.pods = previous.map(|previous| previous.pods).unwrap_or_default();
                    self.0.insert(key.clone(), daemon);
                    for node in store.all(Kind::NODE, None) {
                        agenda.add(Task::Daemon(key.clone(), node.key.name.clone()));
                    }
                }
            }
            Kind::NODE => {
                for set in self.0.keys() {
                    agenda.add(Task::Daemon(set.clone(), key.name.clone()));
                }
            }
            Kind::POD if change.alters(|pod| (pod.phase.is_finished(), pod.ready)) => {
                let pod = &change.object;
                if let Some(owner) = pod.controller().filter(|owner| &*owner.kind == "DaemonSet")
                    && let Some(node) = pod.node.clone().or_else(|| pinned_node(&pod.value()))
                    && let set = key.sibling(&owner.name)
                    && let Some(daemon) = self
                        .0
                        .get_mut(&set)
                        .filter(|daemon| daemon.uid == owner.uid)
                {
                    if !change.deleted {
                        daemon.pods.insert(node.clone(), key.clone());
                    }
                    agenda.add(Task::Daemon(set, node));
                }
            }
            _ => {}
        }
    }

    pub(super) fn sync_node(
        &mut self,
        store: &mut Store,
        key: &Key,
        name: &Arc<str>,
        cluster: &Snapshot,
        agenda: &mut Agenda,
    ) -> Result<()> {
        let Some(daemon) = self.0.get_mut(key) else {
            return Ok(());
        };
        let node = cluster.node(name).map(|node| node.shape());
        let eligible = node.is_some_and(|node| runs_on(&daemon.shape, node));
        let pod = daemon
            .pods
            .get(name)
            .and_then(|pod| store.get(Kind::POD, pod));
        let outdated = pod
            .as_ref()
            .is_some_and(|pod| pod.label(REVISION_LABEL) != Some(&daemon.revision));
        if include(&mut daemon.eligible, name, eligible)
            | include(&mut daemon.outdated, name, outdated)
        {
            agenda.add(Task::Workload(Kind::DAEMON_SET, key.clone()));
        }
        let Some(pod) = pod else {
            daemon.pods.remove(name);
            return if eligible {
                daemon.create(store, name)
            } else {
                Ok(())
            };
        };
        let stays = node.is_some_and(|node| eligible || daemon.may_stay_on(node));
        let useless =
            pod.phase.is_finished() || (outdated && daemon.replaces_outdated && !pod.ready);
        if useless || !stays {
            template::remove(store, &pod)
        } else {
            Ok(())
        }
    }

    /// Reports progress, and replaces one outdated pod whenever all are ready.
    pub(super) fn sync_status(&self, store: &mut Store, object: &Object) -> Result<()> {
        let Some(daemon) = self.0.get(&object.key) else {
            return Ok(());
        };
        let desired = daemon.eligible.len() as i64;
        let pods = store.tally(object);
        if daemon.replaces_outdated
            && pods.ready >= desired
            && let Some(node) = daemon.outdated.first()
            && let Some(pod) = daemon
                .pods
                .get(node)
                .and_then(|pod| store.get(Kind::POD, pod))
        {
            template::remove(store, &pod)?;
        }
        store.edit(Kind::DAEMON_SET, &object.key, |set, _| {
            set.set("status.observedGeneration", object.generation);
            set.set("status.desiredNumberScheduled", desired);
            set.set("status.currentNumberScheduled", pods.active.min(desired));
            set.set("status.numberMisscheduled", (pods.active - desired).max(0));
            set.set("status.numberReady", pods.ready.min(desired));
            set.set_count("status.numberAvailable", pods.ready.min(desired));
            set.set_count("status.numberUnavailable", (desired - pods.ready).max(0));
            set.set_count(
                "status.updatedNumberScheduled",
                (pods.active - daemon.outdated.len() as i64).max(0),
            );
        })?;
        Ok(())
    }
}

/// Puts `name` in or out of a set, and says whether that changed it.
fn include(set: &mut BTreeSet<Arc<str>>, name: &Arc<str>, member: bool) -> bool {
    if member {
        set.insert(name.clone())
    } else {
        set.remove(name)
    }
}

impl Daemon {
    fn read(object: &Object) -> Self {
        let set = object.value();
        let revision = template::hash(&set);
        let mut pod = template::pod_of(&set);
        pod.set_key("metadata.labels", REVISION_LABEL, revision.as_str());
        for toleration in daemon_tolerations(pod.at("spec.hostNetwork") == true) {
            let toleration = json!(toleration);
            if !pod.items("spec.tolerations").contains(&toleration) {
                pod.push("spec.tolerations", toleration);
            }
        }
        let template = PodTemplateSpec::from_value(set.at("spec.template")).unwrap_or_default();
        Self {
            uid: object.uid.clone(),
            shape: PodShape::from_template(&object.key.namespace, &object.key.name, &template),
            pod,
            revision,
            replaces_outdated: set.text("spec.updateStrategy.type") == "RollingUpdate",
            eligible: BTreeSet::new(),
            pods: BTreeMap::new(),
            outdated: BTreeSet::new(),
        }
    }

    /// A NoSchedule taint keeps a new pod away but does not remove one.
    fn may_stay_on(&self, node: &NodeShape) -> bool {
        let mut node = node.clone();
        node.taints
            .retain(|taint| taint.effect == Effect::NoExecute);
        runs_on(&self.shape, &node)
    }

    /// The pod goes through the scheduler, tied to its node by affinity.
    fn create(&self, store: &mut Store, node: &str) -> Result<()> {
        let mut pod = self.pod.clone();
        pod.set(NODE_TERMS, json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]));
        store.create_own(Kind::POD, pod).map(drop)
    }
}
