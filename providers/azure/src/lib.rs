//! Azure Virtual Machine Scale Sets as a nodelab [`CloudProvider`](nodelab_provider_api::CloudProvider).
//!
//! ```no_run
//! use nodelab_azure::AzureProvider;
//! use nodelab_provider_api::CloudProvider;
//!
//! # async fn example() -> nodelab_provider_api::Result<()> {
//! let azure = AzureProvider::builder("00000000-0000-0000-0000-000000000000", "MC_shop_prod_eastus")
//!     .discovery("label:cluster-autoscaler-name=prod")
//!     .build()?;
//! let workers = azure.node_group("workers").await?;
//! workers.increase(2).await?;
//! # Ok(())
//! # }
//! ```
//!
//! Uniform and Flexible scale sets both work, with the tags that Cluster Autoscaler reads.

mod arm;
mod builder;
mod credentials;
mod discovery;
mod driver;
mod instances;
mod tags;
mod template;
mod transport;

pub use azure_core;
pub use builder::{AzureProvider, Builder};
pub use credentials::Credentials;
pub use http_body_util;
