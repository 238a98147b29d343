//! The `CloudProvider` and `NodeGroup` contract for Kubernetes node autoscalers.
//!
//! Code written against the two traits runs on every cloud:
//!
//! ```
//! use nodelab_provider_api::{CloudProvider, InstanceState, Result};
//!
//! /// Gives back whatever the cloud could not deliver.
//! async fn cancel_failed_launches(provider: &dyn CloudProvider) -> Result<()> {
//!     provider.refresh().await?;
//!     for group in provider.node_groups().await?.groups {
//!         for instance in group.instances().await? {
//!             if let InstanceState::Failed(error) = instance.state {
//!                 println!("{}: {error}", group.name());
//!                 group.decrease_target(1).await?;
//!             }
//!         }
//!     }
//!     Ok(())
//! }
//! ```
//!
//! To write a provider, either implement the traits yourself or implement the smaller
//! [`driver::Driver`] and let [`driver::Provider`] enforce the contract's rules for you.

mod catalogue;
mod condition;
mod contract;
pub mod driver;
mod error;
mod group;
mod instance;
mod leftover;
mod template;

pub use async_trait::async_trait;
pub use catalogue::{
    CapacityType, Catalogue, Launch, LaunchFailure, LaunchRequest, Machine, Offering, OfferingId,
};
pub use condition::Condition;
pub use contract::{BrokenGroup, CloudProvider, Discovery, NodeGroup};
pub use error::{Applied, Error, ErrorKind, Result};
pub use group::{Bounds, Capabilities, GroupOptions};
pub use instance::{Deletion, Instance, InstanceId, InstanceState, Removed};
pub use k8s_openapi;
pub use leftover::{Leftover, LeftoverKind};
pub use nodelab_quantity::Quantity;
pub use template::NodeInfo;
