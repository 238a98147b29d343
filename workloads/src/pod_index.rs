//! The cluster's pods, kept by their labels. A selector is then tried once for each workload, and
//! not once for each pod.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use nodelab_cluster::LabelQuery;

use crate::cache::{Key, Objects, Store, key_of};

pub(crate) type Labels = BTreeMap<String, String>;

/// The pods of one namespace that have the same labels, by name.
type Replicas = BTreeMap<String, Arc<Pod>>;

#[derive(Default)]
pub(crate) struct PodIndex {
    all: Objects<Pod>,
    by_namespace: BTreeMap<String, BTreeMap<Labels, Replicas>>,
    /// The pods that came, went or changed since `take_changes`.
    changes: Mutex<Vec<Arc<Pod>>>,
}

impl Store<Pod> for PodIndex {
    fn put(&mut self, pod: Pod) {
        let key = key_of(&pod);
        self.remove(&key);
        let pod = Arc::new(pod);
        let sets = self.by_namespace.entry(key.0.clone()).or_default();
        sets.entry(pod.labels().clone())
            .or_default()
            .insert(key.1.clone(), pod.clone());
        self.changes().push(pod.clone());
        self.all.insert(key, pod);
    }

    fn remove(&mut self, key: &Key) {
        let Some(pod) = self.all.remove(key) else {
            return;
        };
        if let Some(sets) = self.by_namespace.get_mut(&key.0)
            && let Some(replicas) = sets.get_mut(pod.labels())
        {
            replicas.remove(&key.1);
            if replicas.is_empty() {
                sets.remove(pod.labels());
            }
        }
        self.changes().push(pod);
    }

    fn replace(&mut self, listed: Self) {
        let old = std::mem::replace(self, listed);
        self.changes().extend(old.take_changes());
        self.changes().extend(old.all.into_values());
    }
}

impl PodIndex {
    fn changes(&self) -> MutexGuard<'_, Vec<Arc<Pod>>> {
        self.changes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns every state of a pod that has come or gone since the last call.
    pub(crate) fn take_changes(&self) -> Vec<Arc<Pod>> {
        std::mem::take(&mut self.changes())
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.all.values()
    }

    /// Returns each set of labels that the selector matches, with the pods that have it.
    pub(crate) fn label_sets<'a>(
        &'a self,
        namespace: &str,
        selector: &'a LabelQuery,
    ) -> impl Iterator<Item = (&'a Labels, &'a Replicas)> + use<'a> {
        let sets = self.by_namespace.get(namespace).into_iter().flatten();
        sets.filter(|(labels, _)| selector.matches(labels))
    }

    /// Returns the selected pods in name order.
    pub(crate) fn select(&self, namespace: &str, selector: &LabelQuery) -> Vec<Arc<Pod>> {
        let mut pods: Vec<_> = self
            .label_sets(namespace, selector)
            .flat_map(|(_, replicas)| replicas)
            .collect();
        pods.sort_by_key(|(name, _)| *name);
        pods.into_iter().map(|(_, pod)| pod.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn pod(name: &str, app: &str, version: &str) -> Pod {
        let labels = json!({"app": app, "version": version});
        from_value(json!({"metadata": {"namespace": "shop", "name": name, "labels": labels}}))
            .unwrap()
    }

    fn names(pods: Vec<Arc<Pod>>) -> Vec<String> {
        pods.iter().map(|pod| pod.name_any()).collect()
    }

    #[test]
    fn a_pod_is_selected_by_its_present_labels() {
        let web = "app=web".parse().unwrap();
        let mut index = PodIndex::default();
        for pod in [
            pod("b", "web", "1"),
            pod("a", "web", "2"),
            pod("c", "web", "1"),
            pod("c", "db", "1"),
        ] {
            index.put(pod);
        }
        assert_eq!(names(index.select("shop", &web)), ["a", "b"]);
        assert!(index.select("other", &web).is_empty());
    }

    #[test]
    fn pods_that_a_new_list_lacks_count_as_changed() {
        let mut index = PodIndex::default();
        index.put(pod("gone", "web", "1"));
        index.take_changes();
        let mut listed = PodIndex::default();
        listed.put(pod("new", "db", "1"));
        index.replace(listed);
        assert_eq!(names(index.take_changes()), ["new", "gone"]);
    }
}
