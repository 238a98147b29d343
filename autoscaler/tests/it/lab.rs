//! An embedded cluster, the fake cloud and an autoscaler between them.

use std::{fmt::Debug, sync::Arc, time::Duration};

use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::Deployment,
        core::v1::{ConfigMap, Event, Node, Pod},
    },
};
use kube::{
    Api, Client, Resource,
    api::{Patch, PatchParams},
};
use nodelab_autoscaler::{Autoscaler, Settings};
use nodelab_cluster::Cluster;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, from_value, json};
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep},
};

use crate::fake::{Cloud, Fault, Group};

pub(crate) async fn seconds(count: u64) {
    sleep(Duration::from_secs(count)).await;
}

pub(crate) async fn minutes(count: u64) {
    seconds(60 * count).await;
}

/// For a real control plane: whether something comes true within a generous wait.
pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) -> bool {
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(60) {
        sleep(Duration::from_millis(30) + began.elapsed() / 4).await;
        if holds().await {
            return true;
        }
    }
    false
}

/// The spec of a pod that asks for `requests`.
pub(crate) fn asking(requests: Value) -> Value {
    json!({"containers": [{"name": "main", "image": "pause", "resources": {"requests": requests, "limits": requests}}]})
}

/// The spec of a pod that needs a node of its own.
pub(crate) fn large() -> Value {
    asking(json!({"cpu": "1500m"}))
}

pub(crate) struct Lab {
    pub(crate) cluster: Cluster,
    pub(crate) cloud: Arc<Cloud>,
    kubelets: JoinHandle<()>,
}

/// Dropping it is a crash.
pub(crate) struct Replica(JoinHandle<()>);

impl Drop for Replica {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Lab {
    /// Each group is a name with its minimum, size and maximum.
    pub(crate) fn new(groups: &[(&str, (u32, u32, u32))]) -> Self {
        Self::on(Cluster::embedded(), groups, Duration::from_secs(60))
    }

    pub(crate) fn on(cluster: Cluster, groups: &[(&str, (u32, u32, u32))], boot: Duration) -> Self {
        let groups = groups
            .iter()
            .map(|(name, sizes)| Group::new(cluster.client(), name, *sizes, boot));
        let cloud = Arc::new(Cloud(groups.collect()));
        let kubelets = tokio::spawn(cloud.clone().run_kubelets(
            cluster.client(),
            boot * 7 / 60,
            !cluster.is_embedded(),
        ));
        Self {
            cluster,
            cloud,
            kubelets,
        }
    }

    pub(crate) fn group(&self, index: usize) -> &Group {
        &self.cloud.0[index]
    }

    pub(crate) fn fault(&self, index: usize, fault: Fault) {
        self.group(index).state().fault = fault;
    }

    /// From now on no terminating pod ends.
    pub(crate) fn stop_kubelets(&self) {
        self.kubelets.abort();
    }

    pub(crate) fn sizes(&self) -> Vec<usize> {
        self.cloud.0.iter().map(|group| group.size()).collect()
    }

    /// How many machines each group has ever had.
    pub(crate) fn launched(&self) -> Vec<usize> {
        self.cloud
            .0
            .iter()
            .map(|group| group.state().launched)
            .collect()
    }

    pub(crate) fn start(&self, flags: &[&str]) -> Replica {
        self.start_as("one", flags)
    }

    pub(crate) fn start_as(&self, identity: &str, flags: &[&str]) -> Replica {
        self.start_with(self.cluster.client(), identity, flags)
    }

    pub(crate) fn start_with(&self, client: Client, identity: &str, flags: &[&str]) -> Replica {
        let settings = Settings::from_flags(flags.iter().copied()).unwrap();
        let autoscaler = Autoscaler::new(client, self.cloud.clone(), settings);
        let run = autoscaler.with_identity(identity).with_seed(7).run();
        Replica(tokio::spawn(async { run.await.unwrap() }))
    }

    pub(crate) fn api<K>(&self, namespace: &str) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Api::namespaced(self.cluster.client(), namespace)
    }

    pub(crate) async fn create<K>(&self, object: Value)
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
            + Clone
            + Debug
            + Serialize
            + DeserializeOwned,
    {
        let api = self.api::<K>(
            object["metadata"]["namespace"]
                .as_str()
                .unwrap_or("default"),
        );
        api.create(&Default::default(), &from_value(object).unwrap())
            .await
            .unwrap();
    }

    pub(crate) async fn deploy(&self, name: &str, replicas: u32, spec: Value) {
        let labels = json!({"app": name});
        let template = json!({"metadata": {"labels": labels}, "spec": spec});
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
        self.create::<Deployment>(json!({"metadata": {"name": name}, "spec": spec}))
            .await;
    }

    pub(crate) async fn scale(&self, name: &str, replicas: u32) {
        let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        self.api::<Deployment>("default")
            .patch(name, &PatchParams::default(), &patch)
            .await
            .unwrap();
    }

    /// Ranks groups for the priority expander, the first highest.
    pub(crate) async fn prefer(&self, names: &[&str]) {
        let ranks = names
            .iter()
            .rev()
            .enumerate()
            .map(|(rank, name)| format!("{rank}: ['^{name}$']\n"));
        self.create::<ConfigMap>(json!({
            "metadata": {"name": "cluster-autoscaler-priority-expander", "namespace": "kube-system"},
            "data": {"priorities": ranks.collect::<String>()},
        }))
        .await;
    }

    /// How many pods in `default` have no node.
    pub(crate) async fn pending(&self) -> usize {
        let pods = self
            .api::<Pod>("default")
            .list(&Default::default())
            .await
            .unwrap();
        pods.iter()
            .filter(|pod| pod.spec.as_ref().unwrap().node_name.is_none())
            .count()
    }

    pub(crate) async fn patch_node(&self, name: &str, patch: Value) {
        Api::<Node>::all(self.cluster.client())
            .patch(name, &PatchParams::default(), &Patch::Merge(patch))
            .await
            .unwrap();
    }

    /// The Nodes that are cordoned or have the deletion taint.
    pub(crate) async fn closed_nodes(&self) -> Vec<String> {
        let nodes = Api::<Node>::all(self.cluster.client())
            .list(&Default::default())
            .await
            .unwrap();
        let is_closed = |node: &Node| {
            let spec = node.spec.as_ref().unwrap();
            spec.unschedulable == Some(true)
                || spec
                    .taints
                    .iter()
                    .flatten()
                    .any(|taint| taint.key == "ToBeDeletedByClusterAutoscaler")
        };
        nodes
            .into_iter()
            .filter(is_closed)
            .filter_map(|node| node.metadata.name)
            .collect()
    }

    /// Returns as soon as a removal has begun, with the node's name.
    pub(crate) async fn until_tainted(&self) -> String {
        for _ in 0..3600 {
            if let Some(name) = self.closed_nodes().await.pop() {
                return name;
            }
            seconds(1).await;
        }
        panic!("no node was tainted in an hour");
    }

    /// The messages of all events with this reason.
    pub(crate) async fn events(&self, reason: &str) -> Vec<String> {
        let events = Api::<Event>::all(self.cluster.client())
            .list(&Default::default())
            .await
            .unwrap();
        let wanted = events
            .into_iter()
            .filter(|event| event.reason.as_deref() == Some(reason));
        wanted.filter_map(|event| event.message).collect()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.kubelets.abort();
        for group in self.cloud.0.iter().filter(|_| !std::thread::panicking()) {
            assert_eq!(
                group.state().casualties,
                [""; 0],
                "machines were ended under these pods"
            );
        }
    }
}
