//! The part of a provider that is the same on every cloud.
//!
//! A [`Driver`] translates a handful of calls into one cloud's API. [`Provider`] turns it into a
//! [`CloudProvider`](crate::CloudProvider) that caches, checks bounds, serializes writes, hides
//! lagging reads and finds out what became of a lost reply. The driver sends each request
//! through [`Calls`], which adds deadlines, backoff, tracing and metrics.
//!
//! [`CatalogueDriver`] and [`Launcher`] are the same pair for machines without groups.

mod calls;
mod cluster;
mod group;
mod launcher;
mod provider;
mod settle;
mod signs;
mod state;
mod static_group;
mod tuning;
mod view;
mod writes;

use async_trait::async_trait;
pub use calls::Calls;
pub use cluster::{ClusterMark, SEVERAL_CLUSTERS};
pub use launcher::{CatalogueDriver, Launcher, MachineListing};
pub use provider::Provider;
pub use state::{GroupState, Listing, PRICE_TAG, tagged_price};
pub use static_group::StaticGroup;
pub use tuning::Tuning;

use crate::{Error, Instance, NodeInfo, Result};

/// One cloud's API, as [`Provider`] needs it.
///
/// Writes to one group never overlap, run to their end even if the caller goes away, and are
/// given the state that was read just before, with bounds and membership already checked. Make
/// them conditional on that state where the API allows: after an
/// [`ErrorKind::Conflict`](crate::ErrorKind::Conflict) that was not applied, the group is read
/// again and the write repeated. [`Calls`] checks the caller's [`Condition`](crate::Condition)
/// before each request of a write, so [waive](crate::Condition::waived) it for those that only
/// finish or undo what has begun.
#[async_trait]
pub trait Driver: Send + Sync + 'static {
    /// What the driver wants to remember about a group, such as its ETag.
    type Detail: Clone + Send + Sync + 'static;

    /// Returns the provider's name. See [`CloudProvider::name`](crate::CloudProvider::name).
    fn name(&self) -> &str;

    /// Returns the label that marks a node as having GPUs. See
    /// [`CloudProvider::gpu_label`](crate::CloudProvider::gpu_label).
    fn gpu_label(&self) -> Option<&str> {
        None
    }

    /// Lists the disks and addresses that are attached to nothing. See
    /// [`CloudProvider::leftovers`](crate::CloudProvider::leftovers).
    async fn leftovers(&self) -> Result<Vec<crate::Leftover>> {
        Err(Error::unsupported("list of disks and addresses"))
    }

    /// Lists every matching group with its instances.
    async fn list(&self) -> Result<Listing<Self::Detail>>;

    /// Reads one group from the cloud again.
    async fn read(&self, group: &GroupState<Self::Detail>) -> Result<GroupState<Self::Detail>>;

    /// Returns the node that a new instance would become.
    async fn template(&self, group: &GroupState<Self::Detail>) -> Result<NodeInfo>;

    /// Raises the target by `count`.
    async fn increase(&self, group: &GroupState<Self::Detail>, count: u32) -> Result<()>;

    /// Lowers the target by `count` places that have no instance, harming no machine.
    async fn cancel(&self, group: &GroupState<Self::Detail>, count: u32) -> Result<()>;

    /// Ends these instances and lowers the target by as many. Gives one outcome for each.
    async fn delete(
        &self,
        group: &GroupState<Self::Detail>,
        instances: &[Instance],
    ) -> Vec<Result<()>>;

    /// Ends an instance and keeps the target.
    async fn replace(&self, group: &GroupState<Self::Detail>, instance: &Instance) -> Result<()>;

    /// Raises the target by all of `count` or none. This is called only if the group's capabilities
    /// include it.
    async fn increase_atomically(
        &self,
        _group: &GroupState<Self::Detail>,
        _count: u32,
    ) -> Result<()> {
        Err(Error::unsupported("atomic increase"))
    }
}
