//! Stands in for the operators of custom resources: a pod of theirs that goes is made again.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, ResourceExt, runtime::watcher};
use nodelab_objects::Api;
use serde_json::Value;

use super::{OWNED, Objects, objects::namespace_of};
use crate::scenario::dumps::text;

/// The pods to keep in existence, by namespace and name.
#[derive(Clone, Default)]
pub(super) struct Operator(Arc<Mutex<BTreeMap<[String; 2], Value>>>);

fn key_of(pod: &Value) -> [String; 2] {
    [namespace_of(pod), text(&pod["metadata"]["name"])]
}

impl Operator {
    fn pods(&self) -> MutexGuard<'_, BTreeMap<[String; 2], Value>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn adopt(&self, pod: &Value) {
        self.pods().insert(key_of(pod), pod.clone());
    }

    pub(super) fn release(&self, pod: &Value) {
        self.pods().remove(&key_of(pod));
    }

    /// Runs until it is dropped.
    pub(super) async fn run(self, client: Client, objects: Arc<Objects>) {
        let mut events = Api::<Pod>::all(client).follow(watcher::Config::default().labels(OWNED));
        while let Some(event) = events.next().await {
            let Ok(watcher::Event::Delete(gone)) = event else {
                continue;
            };
            let key = [gone.namespace().unwrap_or_default(), gone.name_any()];
            let pod = self.pods().get(&key).cloned();
            if let Some(pod) = pod {
                // The cluster took it before, and if it does not now the pod is missed like any other.
                drop(objects.apply(&pod).await);
            }
        }
    }
}
