//! The cluster as last seen, in compact form.

mod budgets;
mod kinds;
mod node;
mod pod;
mod pool;
mod pool_budget;
mod priorities;
mod requirement;
pub(crate) mod watch;

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    io,
    sync::Arc,
    time::Duration,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use nodelab_scheduling::{NodeState, PodClasses, PodShape, Snapshot};

pub(crate) use budgets::Budget;
pub(crate) use kinds::Kind;
pub(crate) use node::{NodeRecord, Readiness};
pub(crate) use pod::{Consent, Owner, PodRecord, Stage};
pub use pool::unheeded_pool_fields;
pub(crate) use pool::{NodePool, Pool};
pub(crate) use priorities::Priorities;
pub(crate) use requirement::Requirement;

use crate::settings::Settings;

/// `namespace/name`, or the bare name of an object that has no namespace.
pub(crate) type Key = Arc<str>;

const REQUEST_DEADLINE: Duration = Duration::from_secs(60);

pub(crate) fn key_of(metadata: &ObjectMeta) -> Key {
    key(
        metadata.namespace.as_deref(),
        metadata.name.as_deref().unwrap_or_default(),
    )
}

fn key(namespace: Option<&str>, name: &str) -> Key {
    match namespace {
        Some(namespace) => format!("{namespace}/{name}").into(),
        None => name.into(),
    }
}

/// Gives a request to the API server a deadline, which not every client has.
pub(crate) async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    let late = |_| {
        Err(kube::Error::Service(Box::new(io::Error::from(
            io::ErrorKind::TimedOut,
        ))))
    };
    tokio::time::timeout(REQUEST_DEADLINE, request)
        .await
        .unwrap_or_else(late)
}

pub(crate) fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

#[derive(Debug, Default)]
pub(crate) struct Store {
    /// Rises with every change that could alter a decision; heartbeats do not.
    pub(crate) version: u64,
    pub(crate) snapshot: Snapshot,
    pub(crate) nodes: BTreeMap<Key, Arc<NodeRecord>>,
    /// The pods that have no node.
    pub(crate) waiting: BTreeMap<Key, Arc<PodRecord>>,
    pub(crate) daemons: BTreeMap<Key, PodShape>,
    pub(crate) priorities: Priorities,
    pub(crate) pools: BTreeMap<Key, Arc<Pool>>,
    pods: HashMap<Key, Arc<PodRecord>>,
    /// By node name. A pod can be seen before its Node is.
    bound: HashMap<Key, Vec<Arc<PodRecord>>>,
    /// By namespace.
    budgets: BTreeMap<String, budgets::Budgets>,
    classes: PodClasses,
}

impl Store {
    pub(crate) fn pod(&self, key: &str) -> Option<&Arc<PodRecord>> {
        self.pods.get(key)
    }

    /// How many pods and Nodes it holds.
    fn size(&self) -> usize {
        self.pods.len() + self.nodes.len()
    }

    pub(crate) fn pods_on(&self, node: &str) -> &[Arc<PodRecord>] {
        self.bound.get(node).map_or(&[], Vec::as_slice)
    }

    /// The pods that would need another node if this one went.
    pub(crate) fn workload_on<'a>(
        &'a self,
        node: &str,
        settings: &'a Settings,
    ) -> impl Iterator<Item = &'a Arc<PodRecord>> + use<'a> {
        self.pods_on(node)
            .iter()
            .filter(|pod| pod.is_workload(settings) && !pod.shape.is_terminating())
    }

    pub(crate) fn budgets_over<'a>(
        &'a self,
        pod: &'a PodShape,
    ) -> impl Iterator<Item = &'a Budget> {
        let budgets = self.budgets.get(pod.namespace()).into_iter();
        budgets.flat_map(|budgets| budgets.over(pod.labels()))
    }

    /// Returns the settings with the pools' startup taints added, except any that some pool also has as a
    /// lasting taint.
    pub(crate) fn with_startup_taints<'a>(&self, settings: &'a Settings) -> Cow<'a, Settings> {
        let mut settings = Cow::Borrowed(settings);
        let pools = || self.pools.values();
        for taint in pools().flat_map(|pool| &pool.startup_taints) {
            if pools()
                .flat_map(|pool| &pool.taints)
                .all(|lasting| lasting.key != taint.key)
            {
                settings.to_mut().taints.startup.push(taint.key.clone());
            }
        }
        settings
    }

    fn put_node(&mut self, node: NodeRecord) {
        let name = node.name().clone();
        match self.nodes.get(&name) {
            Some(known) if **known == node => return,
            Some(_) => self.snapshot.add_node(node.shape.clone()),
            None => {
                let pods = self.pods_on(&name).iter().map(|pod| pod.shape.clone());
                self.snapshot
                    .insert(NodeState::new(node.shape.clone(), pods));
            }
        }
        self.nodes.insert(name, Arc::new(node));
        self.version += 1;
    }

    fn put_pod(&mut self, mut pod: PodRecord) {
        if let Some(known) = self.pods.get(&pod.key) {
            if known.uid == pod.uid && known.shape.is_terminating() == pod.shape.is_terminating() {
                pod.since = known.since;
            }
            if **known == pod {
                return;
            }
        }
        self.remove_pod(&pod.key);
        pod.shape = self.classes.share(pod.shape);
        let pod = Arc::new(pod);
        match pod.shape.node_name() {
            Some(node) => {
                self.snapshot.add_pod(pod.shape.clone(), node);
                self.bound.entry(node.into()).or_default().push(pod.clone());
            }
            None => {
                self.waiting.insert(pod.key.clone(), pod.clone());
            }
        }
        self.pods.insert(pod.key.clone(), pod);
        self.version += 1;
    }

    fn remove_pod(&mut self, key: &str) {
        let Some(pod) = self.pods.remove(key) else {
            return;
        };
        self.version += 1;
        let Some(node) = pod.shape.node_name() else {
            self.waiting.remove(key);
            return;
        };
        self.snapshot
            .remove_pod(pod.shape.namespace(), pod.shape.name(), node);
        if let Some(pods) = self.bound.get_mut(node) {
            pods.retain(|other| !Arc::ptr_eq(other, &pod));
            if pods.is_empty() {
                self.bound.remove(node);
            }
        }
    }
}
