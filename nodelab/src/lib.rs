//! Find out what a Kubernetes node autoscaler does when the cloud misbehaves.
//!
//! This example runs one scenario against nodelab's own autoscaler, on a simulated cloud:
//!
//! ```
//! use nodelab::{conformance::Suite, cores::Reference};
//!
//! Suite::new(Reference::default()).only("grow-and-shrink")?.run().assert_passed();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! This crate re-exports nodelab's other crates, and ties them together. [`connect`] makes the real provider for a
//! mock cloud, and [`cores`] has the autoscalers ("cores") that the suite can run. Cargo features choose the crates,
//! and all are on by default. Your program chooses the version of Kubernetes, as a feature of `k8s-openapi`.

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
