//! A mock, its cluster and a provider.

use std::{sync::Arc, time::Duration};

use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams},
};
use nodelab_cluster::Cluster;
use nodelab_clusterapi::{Builder, Connection};
use nodelab_mock_cloud::{
    Cloud, Fault, GroupSpec, GroupStatus, Heartbeats, MockCloud, NodeAgent, Phase, Timers,
    clouds::clusterapi::{GroupKind, POOL_INFRASTRUCTURE, Version},
    ledger::{Cause, Event},
};
use nodelab_provider_api::{CloudProvider, InstanceId, NodeGroup, driver::Tuning};
use serde_json::Value;

pub(crate) const MARK: &str = "cluster.x-k8s.io/delete-machine";
pub(crate) const KINDS: [GroupKind; 3] = [
    GroupKind::MachineDeployment,
    GroupKind::MachineSet,
    GroupKind::MachinePool,
];

pub(crate) struct Lab {
    pub(crate) mock: MockCloud,
    pub(crate) provider: Arc<dyn CloudProvider>,
    pub(crate) cluster: Cluster,
    _agent: NodeAgent,
}

/// The group `web`, of 0..10.
pub(crate) fn web(size: u32) -> GroupSpec {
    GroupSpec::new("web").size(size)
}

/// `web` as every kind in every version.
pub(crate) fn variants(size: u32) -> impl Iterator<Item = GroupSpec> {
    let versions = [Version::V1Beta2, Version::V1Beta1];
    versions.into_iter().flat_map(move |version| {
        KINDS.map(|kind| {
            let mut spec = web(size);
            spec.clusterapi.kind = kind;
            spec.clusterapi.version = version;
            spec
        })
    })
}

pub(crate) fn mock(groups: impl IntoIterator<Item = GroupSpec>) -> MockCloud {
    let builder = MockCloud::builder(Cloud::ClusterApi).timers(Timers::default());
    let builder = builder.node_label("nodelab.dev/run", "test");
    groups
        .into_iter()
        .fold(builder, |builder, group| builder.group(group))
        .start()
        .unwrap()
}

pub(crate) fn gate(mock: &MockCloud) -> Client {
    Client::new(mock.router(), "default")
}

pub(crate) fn builder(mock: &MockCloud) -> Builder {
    Builder::new()
        .management(Connection::client(gate(mock)))
        .pool_honours_marks(POOL_INFRASTRUCTURE)
        .tuning(Tuning::default().with_seed(1))
}

pub(crate) fn api(client: Client, kind: &str) -> Api<DynamicObject> {
    let kind = GroupVersionKind::gvk("cluster.x-k8s.io", "v1beta2", kind);
    Api::namespaced_with(client, "default", &ApiResource::from_gvk(&kind))
}

pub(crate) async fn wait(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

impl Lab {
    pub(crate) async fn start(groups: impl IntoIterator<Item = GroupSpec>) -> Self {
        Self::join(mock(groups), Cluster::embedded()).await
    }

    pub(crate) async fn join(mock: MockCloud, cluster: Cluster) -> Self {
        let heartbeats = if cluster.is_embedded() {
            Heartbeats::Off
        } else {
            Heartbeats::On
        };
        let agent = mock.join(cluster.client(), heartbeats).await.unwrap();
        let provider = builder(&mock).discovery("clusterapi:clusterName=nodelab");
        Self {
            provider: provider.build().await.unwrap(),
            mock,
            cluster,
            _agent: agent,
        }
    }

    /// Stops the controllers and the node agent.
    pub(crate) fn leave(self) -> Cluster {
        self.cluster
    }

    /// `web`, after a refresh.
    pub(crate) async fn group(&self) -> Arc<dyn NodeGroup> {
        self.provider.refresh().await.unwrap();
        self.provider.node_group("web").await.unwrap()
    }

    pub(crate) fn truth(&self) -> GroupStatus {
        self.mock.state().group("web").unwrap().clone()
    }

    /// The running instances of `web`, oldest first.
    pub(crate) fn running(&self) -> Vec<InstanceId> {
        let instances = self.truth().instances.into_iter();
        instances
            .filter(|i| i.state == Phase::Running)
            .map(|i| i.provider_id.into())
            .collect()
    }

    pub(crate) fn fault(&self, fault: Fault) -> String {
        self.mock.add_fault(fault).unwrap()
    }

    /// Objects as they are, past the gate.
    pub(crate) async fn objects(&self, kind: &str) -> Vec<Value> {
        let list = api(self.cluster.client(), kind)
            .list(&ListParams::default())
            .await
            .unwrap();
        list.iter()
            .map(|object| serde_json::to_value(object).unwrap())
            .collect()
    }

    /// Patches an object through the gate, as its owner.
    pub(crate) async fn patch(&self, kind: &str, name: &str, change: Value) {
        let api = api(gate(&self.mock.as_caller("owner")), kind);
        api.patch(name, &PatchParams::default(), &Patch::Merge(change))
            .await
            .unwrap();
    }

    pub(crate) async fn machine_name(&self, id: &InstanceId) -> String {
        let machines = self.objects("Machine").await;
        let machine = machines
            .iter()
            .find(|machine| machine["spec"]["providerID"] == id.as_str());
        machine.unwrap()["metadata"]["name"]
            .as_str()
            .unwrap()
            .into()
    }

    pub(crate) async fn marks(&self) -> usize {
        let machines = self.objects("Machine").await;
        machines
            .iter()
            .filter(|machine| machine["metadata"]["annotations"][MARK].is_string())
            .count()
    }

    /// Who caused each instance to enter a phase: `caller operation`, a rule's id, or `cloud`.
    pub(crate) fn causes(&self, phase: Phase) -> Vec<String> {
        let ledger = self.mock.ledger();
        let describe = |cause: &Cause| match cause {
            Cause::Request { seq, .. } => match &ledger[*seq as usize].event {
                Event::Request {
                    caller, operation, ..
                } => format!("{caller} {operation}"),
                other => panic!("{other:?} is no request"),
            },
            Cause::Fault { id, .. } => id.clone(),
            _ => "cloud".into(),
        };
        let causes = ledger.iter().filter_map(|entry| match &entry.event {
            Event::Instance { to, cause, .. } if *to == phase => Some(describe(cause)),
            _ => None,
        });
        causes.collect()
    }
}
