//! A provider joined to a mock in the same process.

use std::{sync::Arc, time::Duration};

use axum::body::Body;
use http::{Request, StatusCode};
use nodelab_aws::{AwsProvider, Builder, Credentials, Fleet};
use nodelab_mock_cloud::{Cloud, Fault, GroupSpec, GroupStatus, MockCloud, Timers, ledger::Event};
use nodelab_provider_api::{CloudProvider, InstanceId, InstanceState, NodeGroup, driver::Tuning};
use tower::ServiceExt;

pub(crate) const DISCOVERY: &str = "asg:tag=k8s.io/cluster-autoscaler/nodelab";

pub(crate) fn builder() -> Builder {
    let credentials = Credentials::new(
        "AKIDEXAMPLE",
        "very-secret",
        Some("session-secret".into()),
        None,
        "test",
    );
    AwsProvider::builder()
        .region("us-east-1")
        .credentials(credentials)
        .tuning(Tuning::default().with_seed(1))
}

/// A group called `lab` with some options, written as in a scenario file.
pub(crate) fn spec(size: u32, options: serde_json::Value) -> GroupSpec {
    let mut spec = GroupSpec::new("lab").size(size);
    spec.aws = serde_json::from_value(options).unwrap();
    spec
}

pub(crate) async fn wait(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

pub(crate) struct Lab {
    pub(crate) mock: MockCloud,
    pub(crate) provider: AwsProvider,
}

impl Lab {
    /// The cloud notices a resize in 2 s, starts an instance 4 s later and retries each minute.
    pub(crate) async fn new(groups: impl IntoIterator<Item = GroupSpec>) -> Self {
        let mut timers = Timers::default();
        timers.boot = Duration::from_secs(60);
        let mock = MockCloud::builder(Cloud::Aws).timers(timers);
        Self::on(
            groups
                .into_iter()
                .fold(mock, |mock, group| mock.group(group))
                .start()
                .unwrap(),
        )
        .await
    }

    /// A new provider, as after a restart.
    pub(crate) async fn on(mock: MockCloud) -> Self {
        let builder = builder()
            .discovery(DISCOVERY)
            .catalogue(Fleet::new(MockCloud::CLUSTER, MockCloud::LAUNCH_TEMPLATE))
            .transport(mock.as_caller("provider").router());
        Self {
            provider: builder.build().await.unwrap(),
            mock,
        }
    }

    pub(crate) async fn group(&self) -> Arc<dyn NodeGroup> {
        self.provider.refresh().await.unwrap();
        self.provider.node_group("lab").await.unwrap()
    }

    pub(crate) async fn states(&self) -> Vec<InstanceState> {
        let instances = self.group().await.instances().await.unwrap();
        instances
            .into_iter()
            .map(|instance| instance.state)
            .collect()
    }

    pub(crate) fn truth(&self) -> GroupStatus {
        self.mock.state().group("lab").unwrap().clone()
    }

    pub(crate) fn id(&self, index: usize) -> InstanceId {
        self.truth().instances[index].provider_id.as_str().into()
    }

    pub(crate) fn protections(&self) -> Vec<bool> {
        self.truth()
            .instances
            .iter()
            .map(|instance| instance.protected)
            .collect()
    }

    pub(crate) fn fault(&self, fault: Fault) -> String {
        self.mock.add_fault(fault).unwrap()
    }

    /// An Auto Scaling call about the group, by someone else.
    pub(crate) async fn owner_calls(&self, action: &str, params: &str) {
        let body = format!("Action={action}&Version=2011-01-01&AutoScalingGroupName=lab&{params}");
        let response = self
            .mock
            .router()
            .oneshot(Request::post("/").body(Body::from(body)).unwrap())
            .await;
        assert_eq!(response.unwrap().status(), StatusCode::OK);
    }

    /// Every call that the provider has made.
    pub(crate) fn operations(&self) -> Vec<String> {
        let operation = |event| match event {
            Event::Request {
                operation, caller, ..
            } if caller == "provider" => Some(operation),
            _ => None,
        };
        self.mock
            .ledger()
            .into_iter()
            .filter_map(|entry| operation(entry.event))
            .collect()
    }
}
