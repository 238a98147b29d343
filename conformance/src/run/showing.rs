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
    /// The run is shown from when its core starts. The core can end the run only by stopping for good.
    Live,
    /// The run is shown after a failure or an error, with the core stopped.
    AfterFailure,
}

/// The parts of a run that a [`Host`] can show.
#[derive(Clone)]
#[non_exhaustive]
pub struct Scene {
    /// The run's mock cloud.
    pub mock: MockCloud,
    /// The run's cluster.
    pub cluster: Arc<Cluster>,
    pub(super) report: Arc<dyn Fn() -> Report + Send + Sync>,
}

impl Scene {
    /// Returns the run's report so far.
    pub fn report(&self) -> Report {
        (self.report)()
    }
}

impl fmt::Debug for Scene {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scene").finish_non_exhaustive()
    }
}

/// Something that shows a run to a person, such as a web server.
#[async_trait]
pub trait Host: Send + Sync {
    /// Shows the run until the future is dropped. It returns only if it cannot.
    async fn show(&self, scene: Scene) -> Trouble;
}
