//! The `CloudProvider` and `NodeGroup` traits, which every provider implements.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Node;

use crate::{
    Bounds, Capabilities, Deletion, Error, ErrorKind, GroupOptions, Instance, InstanceId, NodeInfo,
    Result,
};

/// The node groups of one cluster on one cloud.
///
/// Reads answer from the last [`refresh`](Self::refresh) plus this provider's own writes, so a
/// caller may repeat them freely. Every call has a deadline.
#[async_trait]
pub trait CloudProvider: Send + Sync {
    /// Returns the provider's short, constant name, such as `aws`.
    fn name(&self) -> &str;

    /// Reads the cloud again. After an error, reads go on answering from the last good refresh.
    /// A selection that has groups of more than one cluster is an error.
    async fn refresh(&self) -> Result<()>;

    /// Returns the groups that discovery matches. If there has been no refresh yet, this performs one,
    /// so an outage is an error and never an empty list.
    async fn node_groups(&self) -> Result<Discovery>;

    /// Returns the group that holds the instance with this id, ignoring case. An unknown or empty id
    /// gives `None`, not an error.
    async fn node_group_for_instance(&self, id: &InstanceId) -> Result<Option<Arc<dyn NodeGroup>>>;

    /// Returns the group of a Node, by its providerID. See [`Instance::may_be`] for a Node without one.
    async fn node_group_for_node(&self, node: &Node) -> Result<Option<Arc<dyn NodeGroup>>> {
        match InstanceId::of_node(node) {
            Some(id) => self.node_group_for_instance(&id).await,
            None => Ok(None),
        }
    }

    /// Returns the group with this id, or the only one with this name.
    async fn node_group(&self, id_or_name: &str) -> Result<Arc<dyn NodeGroup>> {
        self.node_groups().await?.find(id_or_name)
    }

    /// Returns the disks and addresses that are attached to nothing, in the region or resource group of
    /// the node groups, whoever made them. It asks the cloud each time, and is meant for audits.
    async fn leftovers(&self) -> Result<Vec<crate::Leftover>> {
        Err(Error::unsupported("list of disks and addresses"))
    }

    /// Returns the catalogue, which launches machines without a group, if this provider has one and was
    /// set up for it.
    fn catalogue(&self) -> Option<Arc<dyn crate::Catalogue>> {
        None
    }

    /// Returns the label that marks a node as having GPUs, before its device plugin reports them.
    fn gpu_label(&self) -> Option<&str> {
        None
    }
}

/// A set of similar machines with a target size.
///
/// A write returns once the cloud has accepted it, and every later read shows it. Dropping the
/// future of a write never makes it happen twice or by half; after an error,
/// [`Error::applied`] says whether it happened. A write may wait before it is sent, so put what
/// it depends on in a [`Condition`](crate::Condition).
#[async_trait]
pub trait NodeGroup: Send + Sync {
    /// Returns the group's id. It is unique and stable, and has the form that Cluster Autoscaler uses
    /// on that cloud.
    fn id(&self) -> &str;

    /// Returns the group's human-readable name.
    fn name(&self) -> &str {
        self.id()
    }

    /// Returns the range within which writes keep the target. Another program may have set the target
    /// outside it.
    fn bounds(&self) -> Bounds;

    /// Returns which of the optional methods work.
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// Returns the settings that override the autoscaler's own for this group.
    fn options(&self) -> GroupOptions {
        GroupOptions::default()
    }

    /// Returns the cloud's name for the cluster that the group belongs to, if the group records one.
    fn cluster(&self) -> Option<String> {
        None
    }

    /// Returns how many instances the cloud has been asked for.
    async fn target_size(&self) -> Result<u32>;

    /// Returns every instance, and one entry for each that was asked for and does not exist yet.
    async fn instances(&self) -> Result<Vec<Instance>>;

    /// Returns the node that a new instance would become.
    async fn template(&self) -> Result<NodeInfo>;

    /// Raises the target by `count`. Launches that fail later show as
    /// [`InstanceState::Failed`](crate::InstanceState::Failed).
    async fn increase(&self, count: u32) -> Result<()>;

    /// Cancels up to `count` instances that were never delivered, and returns how many. It never
    /// ends a machine that started; with nothing to cancel it fails with [`ErrorKind::Refused`].
    async fn decrease_target(&self, count: u32) -> Result<u32>;

    /// Ends exactly these instances and lowers the target by as many, stopping at the minimum.
    /// The outcomes are in the order of `ids`; an outer error means that none was attempted.
    async fn delete(&self, ids: &[InstanceId]) -> Result<Vec<Deletion>>;

    /// Ends an instance and keeps the target, so that the cloud launches another.
    async fn replace(&self, id: &InstanceId) -> Result<()>;

    /// Returns the error if the cloud accepted the latest increase, then undid it and left no failed
    /// instance to show for it. The next increase clears the error.
    async fn increase_failure(&self) -> Result<Option<Error>> {
        Ok(None)
    }

    /// Returns whether the cloud has carried out or given up every write that it accepted, from any
    /// process. It asks the cloud each time. While this is false, a delete or an increase that no read
    /// shows may still land.
    async fn is_at_rest(&self) -> Result<bool> {
        Ok(true)
    }

    /// Raises the target as [`increase`](Self::increase) does, but the cloud delivers all of `count` or
    /// none. This needs [`Capabilities::atomic_increase`].
    async fn increase_atomically(&self, _count: u32) -> Result<()> {
        Err(Error::unsupported("atomic increase"))
    }

    /// Ends instances as [`delete`](Self::delete) does, but may take the target below the minimum. This
    /// needs [`Capabilities::force_delete`].
    async fn force_delete(&self, _ids: &[InstanceId]) -> Result<Vec<Deletion>> {
        Err(Error::unsupported("forced delete"))
    }

    /// Returns what one instance costs an hour, in one currency for all groups. Needs
    /// [`Capabilities::pricing`].
    async fn hourly_price(&self) -> Result<f64> {
        Err(Error::unsupported("pricing"))
    }
}

impl fmt::Debug for dyn NodeGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NodeGroup").field(&self.id()).finish()
    }
}

/// The groups that discovery found, both usable and broken.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Discovery {
    /// The usable groups, in order of id.
    pub groups: Vec<Arc<dyn NodeGroup>>,
    /// Groups that match but cannot be used now. They do not affect the others.
    pub broken: Vec<BrokenGroup>,
}

impl Discovery {
    /// Creates a result from the usable groups and the broken ones.
    pub fn new(groups: Vec<Arc<dyn NodeGroup>>, broken: Vec<BrokenGroup>) -> Self {
        Self { groups, broken }
    }

    fn find(&self, wanted: &str) -> Result<Arc<dyn NodeGroup>> {
        if let Some(group) = self.groups.iter().find(|group| group.id() == wanted) {
            return Ok(group.clone());
        }
        let named: Vec<_> = self
            .groups
            .iter()
            .filter(|group| group.name() == wanted)
            .collect();
        let is_wanted = |id: &str| id == wanted || id.rsplit('/').next() == Some(wanted);
        match (
            &named[..],
            self.broken.iter().find(|broken| is_wanted(&broken.id)),
        ) {
            ([only], _) => Ok(Arc::clone(only)),
            ([], Some(broken)) => Err(broken.error.clone()),
            ([], None) => Err(Error::new(
                ErrorKind::NotFound,
                format!("no group is called {wanted:?}"),
            )),
            (several, _) => Err(Error::new(
                ErrorKind::Refused,
                format!(
                    "{} groups are called {wanted:?}; give the id",
                    several.len()
                ),
            )),
        }
    }
}

/// A group that could not be read, or whose settings are invalid.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BrokenGroup {
    /// The group's id, or the zone or other scope that could not be listed.
    pub id: String,
    /// The reason that the group cannot be used.
    pub error: Error,
}

impl BrokenGroup {
    /// Creates a broken group from its id and its error.
    pub fn new(id: impl Into<String>, error: Error) -> Self {
        Self {
            id: id.into(),
            error,
        }
    }
}
