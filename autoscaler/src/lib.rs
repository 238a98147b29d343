//! nodelab's reference node autoscaler, which adds and removes a Kubernetes cluster's nodes through a cloud provider.
//!
//! ```
//! use std::sync::Arc;
//!
//! use nodelab_autoscaler::{Autoscaler, Error, Settings};
//! use nodelab_provider_api::CloudProvider;
//!
//! async fn autoscale(client: kube::Client, cloud: Arc<dyn CloudProvider>) -> Result<(), Error> {
//!     let settings = Settings::from_flags(["--expander=priority,least-waste", "--scan-interval=5s"])?;
//!     Autoscaler::new(client, cloud, settings).run().await
//! }
//! ```
//!
//! The autoscaler grows and shrinks the groups of any [`CloudProvider`] with Cluster Autoscaler's flags,
//! annotations, taints, events and status ConfigMap. With [`Strategy::NodePools`] it launches
//! machines from the provider's catalogue instead, for Karpenter's NodePools.
//!
//! Each loop takes a census, which joins the cloud's instances with the cluster's Nodes. A pure
//! function turns the census into a plan, and the plan is carried out in the background, so that
//! one slow group holds up no other. [`explain`] gives the same reasoning without acting on it.
//!
//! The default feature `flags` reads [`Settings`] from command-line flags, with clap.

mod act;
mod decide;
mod error;
pub mod explain;
#[cfg(feature = "flags")]
pub mod flags;
mod health;
mod leader;
mod names;
mod observe;
mod pacing;
mod replica;
mod report;
pub mod settings;
mod term;

#[cfg(feature = "flags")]
pub use clap;
pub use error::Error;
pub use health::Health;
pub use k8s_openapi;
pub use kube;
pub use observe::cluster::unheeded_pool_fields;
pub use replica::Autoscaler;
pub use settings::{Expander, GpuLimit, Limit, Settings, SettingsError, Strategy};
