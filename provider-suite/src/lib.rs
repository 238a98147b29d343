//! Tests a provider, the code that carries out an autoscaler's decisions on one cloud. There are checks for every law
//! of the provider contract, and for incidents from public reports.
//!
//! For a provider that speaks to one of the mock's clouds, use [`MockBackend`]:
//!
//! ```no_run
//! # use std::sync::Arc;
//! use nodelab_mock_cloud::{Cloud, MockCloud};
//! use nodelab_provider_api::{CloudProvider, Result, driver::Tuning};
//! use nodelab_provider_suite::{MockBackend, Suite};
//!
//! async fn connect(mock: MockCloud, tuning: Tuning) -> Result<Arc<dyn CloudProvider>> {
//!     // Point your provider at `mock.router()`.
//! #   Err(nodelab_provider_api::Error::unsupported("connection"))
//! }
//!
//! Suite::new().run(&MockBackend::new(Cloud::Aws, connect)).assert_passed();
//! ```
//!
//! Each check makes the calls that an autoscaler would, and its verdict comes from what the cloud says happened.
//!
//! For any other cloud, implement [`Backend`] and [`Testbed`], as the `provider` example of
//! `nodelab-conformance` does.
//! For a provider that is already running, perhaps against a real cloud, use [`Live`].

mod backend;
mod catalogue;
mod group;
mod incidents;
mod lab;
mod laws;
#[cfg(any(feature = "live", feature = "mock-backend"))]
mod ledger;
#[cfg(feature = "live")]
mod live;
#[cfg(feature = "mock-backend")]
mod mock;
mod shared;
mod suite;
mod template;

pub use backend::{
    Backend, BoxError, Event, Record, Testbed, TrueGroup, TrueInstance, TrueMachine,
};
#[cfg(feature = "live")]
pub use live::{Live, LiveError};
#[cfg(feature = "mock-backend")]
pub use mock::MockBackend;
pub use nodelab_mock_cloud::{CallClass, Cloud, Fault, FaultKind, GroupSpec, Phase};
pub use nodelab_report::{Finding, Outcome, Report, Verdict};
pub use nodelab_runner::BadPattern;
pub use suite::{CheckInfo, Suite};
