use std::{sync::Arc, time::Duration};

use nodelab_gce::Builder;
use nodelab_mock_cloud::{
    Cloud, GroupSpec, GroupStatus, MockCloud,
    clouds::gce::{Options, PROJECT},
    ledger::Event,
};
use nodelab_provider_api::{CloudProvider, InstanceId, InstanceState, NodeGroup, driver::Tuning};

pub(crate) fn lab(options: impl FnOnce(&mut Options)) -> GroupSpec {
    let mut spec = GroupSpec::new("lab");
    options(&mut spec.gce);
    spec
}

pub(crate) fn in_zones(mut spec: GroupSpec, zones: &[&str]) -> GroupSpec {
    spec.zones = zones.iter().map(|zone| (*zone).into()).collect();
    spec
}

pub(crate) fn start(groups: impl IntoIterator<Item = GroupSpec>) -> MockCloud {
    let builder = MockCloud::builder(Cloud::Gce);
    groups
        .into_iter()
        .fold(builder, |builder, group| builder.group(group))
        .start()
        .unwrap()
}

pub(crate) fn builder(spec: &str) -> Builder {
    let builder = Builder::new()
        .project(PROJECT)
        .discovery(spec.parse().unwrap());
    builder.tuning(Tuning::default().with_seed(1))
}

pub(crate) async fn provider(mock: &MockCloud) -> Arc<dyn CloudProvider> {
    builder("mig:cluster=nodelab")
        .transport(mock.router())
        .build()
        .await
        .unwrap()
}

/// One group, from both sides.
pub(crate) struct Lab {
    pub(crate) mock: MockCloud,
    pub(crate) provider: Arc<dyn CloudProvider>,
    pub(crate) group: Arc<dyn NodeGroup>,
}

impl Lab {
    pub(crate) async fn new(spec: GroupSpec) -> Self {
        let mock = start([spec]);
        let provider = provider(&mock).await;
        let group = provider.node_group("lab").await.unwrap();
        Self {
            mock,
            provider,
            group,
        }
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

    /// The states after the cloud has had time to act.
    pub(crate) async fn settle(&self) -> Vec<InstanceState> {
        tokio::time::sleep(Duration::from_secs(5)).await;
        self.provider.refresh().await.unwrap();
        self.group
            .instances()
            .await
            .unwrap()
            .into_iter()
            .map(|i| i.state)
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

pub(crate) fn count(mock: &MockCloud, method: &str) -> usize {
    operations(mock)
        .iter()
        .filter(|operation| operation.ends_with(&format!(":{method}")))
        .count()
}
