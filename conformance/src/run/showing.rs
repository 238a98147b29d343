//! Lets a person look at a run on the wall clock: while it goes on, or once it has failed.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use nodelab_cluster::Cluster;
use nodelab_mock_cloud::MockCloud;

use super::Trouble;
use crate::Report;

/// When a run is shown. It then lasts until the suite is interrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Showing {
    /// From the start of its core. Nothing that the core does ends it but stopping for good.
    Live,
    /// After a failure or an error, with the core stopped.
    AfterFailure,
}

/// What there is to see of a run.
#[derive(Clone)]
#[non_exhaustive]
pub struct Scene {
    /// Its cloud.
    pub mock: MockCloud,
    /// Its cluster.
    pub cluster: Arc<Cluster>,
    pub(super) report: Arc<dyn Fn() -> Report + Send + Sync>,
}

impl Scene {
    /// Its report as things stand.
    pub fn report(&self) -> Report {
        (self.report)()
    }
}

impl fmt::Debug for Scene {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scene").finish_non_exhaustive()
    }
}

/// Whatever puts a run before a person, such as a server.
#[async_trait]
pub trait Host: Send + Sync {
    /// Shows the run until the future is dropped. It returns only if it cannot.
    async fn show(&self, scene: Scene) -> Trouble;
}
