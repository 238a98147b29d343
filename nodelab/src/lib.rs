//! Find out what a Kubernetes node autoscaler does when the cloud misbehaves.
//!
//! This crate gathers the others, each behind a feature, and ties them together: [`connect`] gives
//! the real provider for a mock, and [`cores`] has the autoscalers that the suite can run. All
//! features are on by default. Your program chooses the version of Kubernetes, as a feature of
//! `k8s-openapi`.
//!
//! ```
//! use nodelab::{conformance::Suite, cores::Reference};
//!
//! Suite::new(Reference::default()).only("grow-and-shrink")?.run().assert_passed();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod connect;
#[cfg(feature = "cores")]
pub mod cores;

#[cfg(feature = "autoscaler")]
pub use nodelab_autoscaler as autoscaler;
#[cfg(feature = "aws")]
pub use nodelab_aws as aws;
#[cfg(feature = "azure")]
pub use nodelab_azure as azure;
#[cfg(feature = "clusterapi")]
pub use nodelab_clusterapi as clusterapi;
#[cfg(feature = "core-suite")]
pub use nodelab_conformance as conformance;
#[cfg(feature = "externalgrpc")]
pub use nodelab_externalgrpc as externalgrpc;
#[cfg(feature = "gce")]
pub use nodelab_gce as gce;
#[cfg(feature = "mock")]
pub use nodelab_mock_cloud as mock;
pub use nodelab_provider_api as api;
#[cfg(feature = "provider-suite")]
pub use nodelab_provider_suite as provider_suite;
#[cfg(feature = "report")]
pub use nodelab_report as report;
