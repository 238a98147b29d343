//! How each kind of object enters and leaves the store.

use std::sync::Arc;

use k8s_openapi::api::{
    apps::v1::{DaemonSet, DaemonSetSpec},
    core::v1::{ConfigMap, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod},
    policy::v1::PodDisruptionBudget,
    storage::v1::{CSINode, StorageClass},
};
use kube::{Resource, ResourceExt};
use nodelab_objects::{Fetch, optional};
use nodelab_scheduling::{PodShape, Selector};
use tokio::time::Instant;

use super::{Budget, NodePool, NodeRecord, PodRecord, Pool, Priorities, Store, key_of};

pub(crate) trait Kind: Fetch + Resource<DynamicType = ()> {
    fn put(&self, store: &mut Store, now: Instant);
    fn remove(store: &mut Store, key: &str);
}

fn split(key: &str) -> (&str, &str) {
    key.split_once('/').unwrap_or(("default", key))
}

impl Kind for Node {
    fn put(&self, store: &mut Store, _: Instant) {
        store.put_node(NodeRecord::parse(self));
    }

    fn remove(store: &mut Store, key: &str) {
        store.nodes.remove(key);
        store.snapshot.remove_node(key);
        store.version += 1;
    }
}

impl Kind for Pod {
    fn put(&self, store: &mut Store, now: Instant) {
        match PodRecord::parse(self, now) {
            Some(pod) => store.put_pod(pod),
            None => store.remove_pod(&key_of(&self.metadata)),
        }
    }

    fn remove(store: &mut Store, key: &str) {
        store.remove_pod(key);
    }
}

impl Kind for DaemonSet {
    fn put(&self, store: &mut Store, _: Instant) {
        let key = key_of(&self.metadata);
        let (namespace, name) = split(&key);
        let Some(spec) = optional::<DaemonSetSpec>(&self.spec) else {
            return;
        };
        let pod = PodShape::from_template(namespace, name, &spec.template);
        store.version += u64::from(store.daemons.get(&key) != Some(&pod));
        store.daemons.insert(key, pod);
    }

    fn remove(store: &mut Store, key: &str) {
        store.daemons.remove(key);
        store.version += 1;
    }
}

impl Kind for PodDisruptionBudget {
    fn put(&self, store: &mut Store, _: Instant) {
        let key = key_of(&self.metadata);
        let (namespace, name) = split(&key);
        store.version += 1;
        let policy =
            (self.spec.as_ref()).and_then(|spec| spec.unhealthy_pod_eviction_policy.as_deref());
        let allowed = self
            .status
            .as_ref()
            .and_then(|status| optional::<i32>(&status.disruptions_allowed));
        store
            .budgets
            .entry(namespace.to_owned())
            .or_default()
            .insert(Budget {
                name: name.to_owned(),
                selector: Selector::optional(
                    self.spec.as_ref().and_then(|spec| spec.selector.as_ref()),
                ),
                allows_disruption: allowed.is_some_and(|allowed| *allowed > 0),
                lets_unready_pods_go: policy == Some("AlwaysAllow"),
            });
    }

    fn remove(store: &mut Store, key: &str) {
        let (namespace, name) = split(key);
        if let Some(budgets) = store.budgets.get_mut(namespace) {
            budgets.remove(name);
            if budgets.is_empty() {
                store.budgets.remove(namespace);
            }
        }
        store.version += 1;
    }
}

impl Kind for Namespace {
    fn put(&self, store: &mut Store, _: Instant) {
        store
            .snapshot
            .set_namespace(&self.name_any(), self.labels().clone());
        store.version += 1;
    }

    fn remove(store: &mut Store, key: &str) {
        store.snapshot.remove_namespace(key);
        store.version += 1;
    }
}

impl Kind for PersistentVolumeClaim {
    fn put(&self, store: &mut Store, _: Instant) {
        store.snapshot.volumes_mut().add_claim(self);
        store.version += 1;
    }

    fn remove(store: &mut Store, key: &str) {
        let (namespace, name) = split(key);
        store.snapshot.volumes_mut().remove_claim(namespace, name);
        store.version += 1;
    }
}

impl Kind for PersistentVolume {
    fn put(&self, store: &mut Store, _: Instant) {
        store.snapshot.volumes_mut().add_volume(self);
        store.version += 1;
    }

    fn remove(store: &mut Store, key: &str) {
        store.snapshot.volumes_mut().remove_volume(key);
        store.version += 1;
    }
}

impl Kind for StorageClass {
    fn put(&self, store: &mut Store, _: Instant) {
        store.snapshot.volumes_mut().add_class(self);
        store.version += 1;
    }

    fn remove(store: &mut Store, key: &str) {
        store.snapshot.volumes_mut().remove_class(key);
        store.version += 1;
    }
}

impl Kind for CSINode {
    fn put(&self, store: &mut Store, _: Instant) {
        store.snapshot.volumes_mut().add_limits(self);
        store.version += 1;
    }

    fn remove(store: &mut Store, key: &str) {
        store.snapshot.volumes_mut().remove_limits(key);
        store.version += 1;
    }
}

impl Kind for NodePool {
    fn put(&self, store: &mut Store, _: Instant) {
        let pool = Pool::parse(self);
        store.pools.insert(pool.name.clone(), Arc::new(pool));
        store.version += 1;
    }

    fn remove(store: &mut Store, key: &str) {
        store.pools.remove(key);
        store.version += 1;
    }
}

/// The only ConfigMap watched is the priority expander's.
impl Kind for ConfigMap {
    fn put(&self, store: &mut Store, _: Instant) {
        let written = self.data.as_ref().and_then(|data| data.get("priorities"));
        store.priorities = Priorities::parse(written.map_or("", String::as_str));
        store.version += 1;
    }

    fn remove(store: &mut Store, _: &str) {
        store.priorities = Priorities::default();
        store.version += 1;
    }
}
