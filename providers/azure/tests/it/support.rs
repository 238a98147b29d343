//! A mock and a provider joined in this process.

use std::{sync::Arc, time::Duration};

use nodelab_azure::{AzureProvider, Builder, Credentials};
use nodelab_mock_cloud::{
    Cloud, Fault, GroupSpec, GroupStatus, MockCloud, Timers,
    clouds::azure::{DISCOVERY, Orchestration, RESOURCE_GROUP, SUBSCRIPTION},
    ledger::Event,
};
use nodelab_provider_api::{CloudProvider, InstanceId, NodeGroup, driver::Tuning};

pub(crate) const MODES: [Orchestration; 2] = [Orchestration::Uniform, Orchestration::Flexible];

pub(crate) fn workers(mode: Orchestration, min: u32, size: u32, max: u32) -> GroupSpec {
    let mut spec = GroupSpec::new("workers").bounds(min, max).size(size);
    spec.azure.orchestration = mode;
    spec
}

pub(crate) fn builder() -> Builder {
    AzureProvider::builder(SUBSCRIPTION, RESOURCE_GROUP)
        .credentials(Credentials::token("nodelab"))
        .tuning(Tuning::default().with_seed(1))
}

pub(crate) fn start(groups: impl IntoIterator<Item = GroupSpec>) -> MockCloud {
    let mock = MockCloud::builder(Cloud::Azure).timers(Timers::default());
    groups
        .into_iter()
        .fold(mock, |mock, group| mock.group(group))
        .start()
        .unwrap()
}

pub(crate) fn provider(mock: &MockCloud) -> AzureProvider {
    builder()
        .discovery(DISCOVERY)
        .transport(mock.router())
        .build()
        .unwrap()
}

/// One group, seen from both sides.
pub(crate) struct Lab {
    pub(crate) mock: MockCloud,
    pub(crate) azure: AzureProvider,
    pub(crate) group: Arc<dyn NodeGroup>,
}

impl Lab {
    pub(crate) async fn new(spec: GroupSpec) -> Self {
        let name = spec.name.clone();
        let mock = start([spec]);
        let azure = provider(&mock);
        let group = azure.node_group(&name).await.unwrap();
        Self { mock, azure, group }
    }

    pub(crate) fn fault(&self, fault: Fault) -> String {
        self.mock.add_fault(fault).unwrap()
    }

    pub(crate) async fn refresh_after(&self, seconds: u64) {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        self.azure.refresh().await.unwrap();
    }

    pub(crate) fn truth(&self) -> GroupStatus {
        self.mock.state().groups.remove(0)
    }

    pub(crate) fn ids(&self) -> Vec<InstanceId> {
        self.truth()
            .instances
            .into_iter()
            .map(|i| i.provider_id.into())
            .collect()
    }

    pub(crate) async fn states(&self) -> Vec<&'static str> {
        let instances = self.group.instances().await.unwrap();
        instances
            .iter()
            .map(|instance| instance.state.as_str())
            .collect()
    }

    /// Every capacity that the scale set has had.
    pub(crate) fn capacities(&self) -> Vec<u32> {
        let capacity = |event| match event {
            Event::Target { to, .. } => Some(to),
            _ => None,
        };
        self.mock
            .ledger()
            .into_iter()
            .filter_map(|entry| capacity(entry.event))
            .collect()
    }
}

pub(crate) fn operations(mock: &MockCloud) -> Vec<String> {
    let operation = |event| match event {
        Event::Request { operation, .. } => Some(operation),
        _ => None,
    };
    mock.ledger()
        .into_iter()
        .filter_map(|entry| operation(entry.event))
        .collect()
}
