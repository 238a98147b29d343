//! The conformance suite for Kubernetes node autoscalers. With the default feature `provider`, it
//! also re-exports the suite for their cloud providers under that name.
//!
//! Implement [`Core`] for an autoscaler, which nodelab calls a *core*, and hand it to a [`Suite`]. This core
//! does nothing, so it fails:
//!
//! ```no_run
//! use nodelab_conformance::{Core, CoreContext, CoreError, Suite, Verdict, async_trait};
//!
//! struct Idle;
//!
//! #[async_trait]
//! impl Core for Idle {
//!     fn name(&self) -> &str {
//!         "idle"
//!     }
//!
//!     async fn run(&self, _context: CoreContext) -> Result<(), CoreError> {
//!         std::future::pending().await
//!     }
//! }
//!
//! let report = Suite::new(Idle).only("grow-and-shrink")?.run();
//! assert_eq!(report.verdict(), Verdict::Fail);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod chaos;
mod core;
mod deviation;
mod evidence;
mod gate;
mod observer;
mod plan;
mod run;
mod scenario;
mod suite;

pub use async_trait::async_trait;
pub use deviation::KnownDeviation;
pub use k8s_openapi;
pub use kube;
pub use nodelab_clock as stepped;
pub use nodelab_input::Timers;
pub use nodelab_judge::{Excuse, Invariant, judge_stream};
pub use nodelab_mock_cloud::Cloud;
#[cfg(feature = "provider")]
pub use nodelab_provider_suite as provider;
pub use nodelab_report::{Difference, Figures, Finding, Outcome, Report, Row, Verdict, timeline};
pub use plan::{Plan, PlanRequest, Readiness, Skip, Timer, WALL_CLOCK_NOTE};
pub use run::{ClusterChoice, Host, Scene, Showing, Stage, Trouble, clean_up, define_node_pools};
pub use scenario::{
    CoreSettings, Expander, Feature, ManifestPods, Scenario, Snapshot, manifest_files, pods_in,
    strip_server_fields,
};
pub use suite::Suite;
pub use tokio_util::sync::CancellationToken;

/// The label on everything that a run creates in a cluster, which [`clean_up`] goes by.
pub const OWNED_LABEL: &str = run::OWNED;

pub use crate::core::{Clock, Core, CoreContext, CoreError};
