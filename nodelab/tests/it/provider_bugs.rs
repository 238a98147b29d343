//! One of our providers with one realistic bug.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use axum::{
    body::{Body, Bytes, to_bytes},
    http::Request,
};
use nodelab::connect::to_mock;
use nodelab_mock_cloud::MockCloud;
use nodelab_provider_api::{
    Bounds, CloudProvider, Deletion, Discovery, Error, ErrorKind, Instance, InstanceId,
    InstanceState, NodeGroup, NodeInfo, Removed, Result, driver::Tuning,
};
use tower::ServiceExt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Bug {
    None,
    OutageIsAnEmptyList,
    IdsCompareWithCase,
    TargetIsCachedUntilRefresh,
    MinimumIsCheckedOncePerBatch,
    IncreaseBuildsOnCachedSize,
    IncreaseIsRetriedAfterAnyError,
    DeleteLowersTheSize,
    DecreaseIsUnchecked,
    FailedLaunchesLookPending,
    StoppedLooksRunning,
    NothingIsReserved,
    NoBackoff,
    NoDeadlines,
    ErrorsQuoteTheRequest,
    LogsUserData,
}

#[derive(Clone)]
struct Broken {
    bug: Bug,
    sound: Arc<dyn CloudProvider>,
    mock: MockCloud,
    cached_targets: Arc<Mutex<BTreeMap<String, u32>>>,
}

struct BrokenGroup {
    provider: Broken,
    sound: Arc<dyn NodeGroup>,
}

pub(crate) async fn with_bug(
    bug: Bug,
    mock: MockCloud,
    mut tuning: Tuning,
) -> anyhow::Result<Arc<dyn CloudProvider>> {
    let year = Duration::from_secs(365 * 86_400);
    match bug {
        Bug::NoBackoff => tuning.backoff = Duration::ZERO,
        Bug::NoDeadlines => (tuning.request_timeout, tuning.call_timeout) = (year, year),
        _ => {}
    }
    let sound = to_mock(&mock, tuning).await?;
    Ok(Arc::new(Broken {
        bug,
        sound,
        mock,
        cached_targets: Arc::default(),
    }))
}

impl Broken {
    fn wrap(&self, sound: Arc<dyn NodeGroup>) -> Arc<dyn NodeGroup> {
        Arc::new(BrokenGroup {
            provider: self.clone(),
            sound,
        })
    }
}

#[async_trait]
impl CloudProvider for Broken {
    fn name(&self) -> &str {
        "broken"
    }

    async fn refresh(&self) -> Result<()> {
        self.sound.refresh().await?;
        for group in self.sound.node_groups().await?.groups {
            let target = group.target_size().await?;
            self.cached_targets
                .lock()
                .expect("no panic")
                .insert(group.id().into(), target);
        }
        Ok(())
    }

    async fn node_groups(&self) -> Result<Discovery> {
        let mut found = match self.sound.node_groups().await {
            Err(_) if self.bug == Bug::OutageIsAnEmptyList => Discovery::default(),
            found => found?,
        };
        found.groups = found
            .groups
            .into_iter()
            .map(|group| self.wrap(group))
            .collect();
        Ok(found)
    }

    async fn node_group_for_instance(&self, id: &InstanceId) -> Result<Option<Arc<dyn NodeGroup>>> {
        let Some(group) = self.sound.node_group_for_instance(id).await? else {
            return Ok(None);
        };
        let mut ids = group
            .instances()
            .await?
            .into_iter()
            .filter_map(|instance| instance.id);
        let is_found =
            self.bug != Bug::IdsCompareWithCase || ids.any(|own| own.as_str() == id.as_str());
        Ok(is_found.then(|| self.wrap(group)))
    }
}

impl BrokenGroup {
    /// Calls AWS behind the sound provider's back.
    async fn send(&self, action: &str) -> Result<Bytes> {
        let request =
            Request::post("/").header("content-type", "application/x-www-form-urlencoded");
        let request = request.body(Body::from(format!("Version=2011-01-01&Action={action}")));
        let Ok(reply) = self
            .provider
            .mock
            .router()
            .oneshot(request.expect("a request"))
            .await;
        if reply.status().is_success() {
            return Ok(to_bytes(reply.into_body(), usize::MAX)
                .await
                .expect("a body"));
        }
        Err(Error::new(
            ErrorKind::Unavailable,
            reply.status().to_string(),
        ))
    }

    async fn set_size(&self, size: u32) -> Result<()> {
        self.send(&format!(
            "SetDesiredCapacity&AutoScalingGroupName={}&DesiredCapacity={size}",
            self.id()
        ))
        .await
        .map(drop)
    }

    async fn fresh_size(&self) -> Result<u32> {
        self.provider.refresh().await?;
        self.sound.target_size().await
    }
}

#[async_trait]
impl NodeGroup for BrokenGroup {
    fn id(&self) -> &str {
        self.sound.id()
    }

    fn bounds(&self) -> Bounds {
        self.sound.bounds()
    }

    async fn target_size(&self) -> Result<u32> {
        match self.provider.bug {
            Bug::TargetIsCachedUntilRefresh => {
                Ok(self.provider.cached_targets.lock().expect("no panic")[self.id()])
            }
            _ => self.sound.target_size().await,
        }
    }

    async fn instances(&self) -> Result<Vec<Instance>> {
        let mut instances = self.sound.instances().await?;
        for instance in &mut instances {
            instance.state = match (self.provider.bug, instance.state.clone()) {
                (Bug::FailedLaunchesLookPending, InstanceState::Failed(_)) => {
                    InstanceState::Requested
                }
                (Bug::StoppedLooksRunning, InstanceState::Stopped) => InstanceState::Running,
                (_, state) => state,
            };
        }
        Ok(instances)
    }

    async fn template(&self) -> Result<NodeInfo> {
        let mut template = self.sound.template().await?;
        match (self.provider.bug, &mut template.node.status) {
            (Bug::NothingIsReserved, Some(status)) => status.allocatable = status.capacity.clone(),
            (Bug::LogsUserData, _) => {
                let body = self.send("DescribeAutoScalingGroups").await?;
                tracing::debug!(?body, "the cloud's reply");
            }
            _ => {}
        }
        Ok(template)
    }

    async fn increase(&self, count: u32) -> Result<()> {
        match self.provider.bug {
            Bug::IncreaseBuildsOnCachedSize => {
                self.set_size(self.sound.target_size().await? + count).await
            }
            Bug::IncreaseIsRetriedAfterAnyError => {
                match self.set_size(self.fresh_size().await? + count).await {
                    Err(_) => self.set_size(self.fresh_size().await? + count).await,
                    done => done,
                }
            }
            Bug::ErrorsQuoteTheRequest => self.sound.increase(count).await.map_err(|error| {
                let request = "POST / Authorization: AWS4-HMAC-SHA256 Credential=nodelab/20260101";
                Error::new(error.kind(), format!("{request}: {}", error.message()))
            }),
            _ => self.sound.increase(count).await,
        }
    }

    async fn decrease_target(&self, count: u32) -> Result<u32> {
        match self.provider.bug {
            Bug::DecreaseIsUnchecked => self
                .set_size(self.fresh_size().await?.saturating_sub(count))
                .await
                .map(|()| count),
            _ => self.sound.decrease_target(count).await,
        }
    }

    async fn delete(&self, ids: &[InstanceId]) -> Result<Vec<Deletion>> {
        match self.provider.bug {
            Bug::MinimumIsCheckedOncePerBatch if self.fresh_size().await? > self.bounds().min => {
                self.sound.force_delete(ids).await
            }
            Bug::DeleteLowersTheSize => {
                self.set_size(self.fresh_size().await?.saturating_sub(ids.len() as u32))
                    .await?;
                Ok(ids
                    .iter()
                    .map(|id| Deletion::new(id.clone(), Ok(Removed::Now)))
                    .collect())
            }
            _ => self.sound.delete(ids).await,
        }
    }

    async fn replace(&self, id: &InstanceId) -> Result<()> {
        self.sound.replace(id).await
    }

    async fn increase_failure(&self) -> Result<Option<Error>> {
        self.sound.increase_failure().await
    }
}
