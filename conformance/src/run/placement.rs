//! Starts the pods of an imported cluster on the Nodes that they were on.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use nodelab_cluster::Cluster;
use serde_json::Value;

use super::{
    WORKLOAD,
    objects::{namespace_of, workload_label},
};
use crate::scenario::{
    File,
    dumps::{STARTS_ON, text},
};

/// The namespace, the label and the kind of controller of a workload's pods.
type Workload = [String; 3];
/// A Node, and the name of the pod that is to get it if only one may.
type Place = (Option<String>, String);

/// The places that await their pods.
#[derive(Clone)]
pub(super) struct Placement {
    /// The names of the Nodes that the world begins with.
    nodes: Arc<BTreeSet<String>>,
    open: Arc<Mutex<BTreeMap<Workload, Vec<Place>>>>,
}

impl Placement {
    /// From now on the cluster binds a pod that has a place as it is created.
    pub(super) async fn start(
        cluster: &Cluster,
        file: &File,
    ) -> Result<Self, nodelab_cluster::Error> {
        let nodes = file.groups.iter().flat_map(|group| &group.nodes);
        let placement = Self {
            nodes: Arc::new(nodes.map(|node| node.name.clone()).collect()),
            open: Arc::default(),
        };
        let admitting = placement.clone();
        cluster.admit_pods(move |pod| admitting.bind(pod)).await?;
        Ok(placement)
    }

    fn open(&self) -> MutexGuard<'_, BTreeMap<Workload, Vec<Place>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps places for a workload's pods, and says how many replicas will fill them.
    pub(super) fn reserve(&self, object: &Value) -> usize {
        let written = text(&object["metadata"]["annotations"][STARTS_ON]);
        let place = |entry: &str| match entry.split_once('=') {
            Some((pod, node)) => (Some(pod.to_owned()), node.to_owned()),
            None => (None, entry.to_owned()),
        };
        let mut places: Vec<_> = written
            .split_whitespace()
            .map(place)
            .filter(|(_, node)| self.nodes.contains(node))
            .collect();
        let replicas = object["spec"]["replicas"]
            .as_u64()
            .map_or(usize::MAX, |it| it as usize);
        let ordinal = |(pod, _): &Place| pod.as_ref()?.rsplit('-').next()?.parse::<usize>().ok();
        places.retain(|place| ordinal(place).is_none_or(|ordinal| ordinal < replicas));
        places.truncate(replicas);
        let needed = places
            .iter()
            .filter_map(ordinal)
            .max()
            .map_or(places.len(), |last| last + 1);

        let controller = match object["kind"].as_str() {
            Some("Deployment") => "ReplicaSet".into(),
            Some("Pod") => String::new(),
            _ => text(&object["kind"]),
        };
        let label = workload_label(&text(&object["metadata"]["name"]));
        self.open()
            .entry([namespace_of(object), label, controller])
            .or_default()
            .extend(places);
        needed
    }

    fn bind(&self, pod: &mut Value) {
        let metadata = &pod["metadata"];
        let controller = match text(&metadata["ownerReferences"][0]["kind"]) {
            kind if ["ReplicaSet", "StatefulSet", "Job", "DaemonSet"].contains(&kind.as_str()) => {
                kind
            }
            _ => String::new(),
        };
        let workload = [
            namespace_of(pod),
            text(&metadata["labels"][WORKLOAD]),
            controller,
        ];
        let name = text(&metadata["name"]);
        let mut open = self.open();
        let Some(places) = open.get_mut(&workload) else {
            return;
        };
        if let Some(index) =
            (places.iter()).position(|(only, _)| only.as_ref().is_none_or(|only| *only == name))
        {
            pod["spec"]["nodeName"] = places.remove(index).1.into();
        }
    }

    /// How many places await their pods.
    pub(super) fn unfilled(&self) -> usize {
        self.open().values().map(Vec::len).sum()
    }

    /// Any pod that comes after this is the scheduler's.
    pub(super) fn close(&self) {
        self.open().clear();
    }
}
