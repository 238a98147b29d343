//! Cluster API's MachineDeployments, MachineSets and MachinePools as a
//! [`CloudProvider`](nodelab_provider_api::CloudProvider), in v1beta1 and v1beta2.
//!
//! ```no_run
//! # async fn example() -> nodelab_provider_api::Result<()> {
//! let provider = nodelab_clusterapi::Builder::new()
//!     .discovery("clusterapi:namespace=fleet,clusterName=production")
//!     .build()
//!     .await?;
//! provider.node_group("workers").await?.increase(2).await?;
//! # Ok(())
//! # }
//! ```

mod api;
mod builder;
mod connection;
mod driver;
mod group;
mod machine;
mod model;
mod selection;
mod template;
mod writes;

pub use builder::Builder;
pub use connection::Connection;
pub use kube;
