//! Instances, their ids and their states.

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    net::IpAddr,
    sync::Arc,
};

use k8s_openapi::api::core::v1::Node;

use crate::{Error, Result};

/// Names an instance: the providerID that its Node has or will have. It keeps its spelling and
/// compares without regard to case.
#[derive(Clone, Debug)]
pub struct InstanceId(Arc<str>);

impl InstanceId {
    /// Returns the providerID of a Node, or `None` if it is missing or empty.
    pub fn of_node(node: &Node) -> Option<Self> {
        let id = node.spec.as_ref()?.provider_id.as_deref()?;
        (!id.is_empty()).then(|| id.into())
    }

    /// Returns the id in its original spelling.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn folded(&self) -> impl Iterator<Item = u8> {
        self.0.bytes().map(|byte| byte.to_ascii_lowercase())
    }
}

impl From<&str> for InstanceId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

impl From<String> for InstanceId {
    fn from(id: String) -> Self {
        Self(id.into())
    }
}

impl PartialEq for InstanceId {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl Eq for InstanceId {}

impl Ord for InstanceId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.folded().cmp(other.folded())
    }
}

impl PartialOrd for InstanceId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for InstanceId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_ascii_lowercase().hash(state);
    }
}

impl fmt::Display for InstanceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Where an instance is in its life.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InstanceState {
    /// The instance has been asked for, and the cloud has not begun to create it.
    Requested,
    /// The cloud is creating the instance.
    Creating,
    /// The cloud could not create the instance. It stays in the target until it is cancelled or deleted.
    Failed(Error),
    /// The instance is powered on, whether or not it has a Node.
    Running,
    /// The instance is powered off. It counts toward the target but provides no capacity.
    Stopped,
    /// The instance is in a warm pool or on standby. It is outside the target and provides no capacity.
    Standby,
    /// The instance is being deleted, and is outside the target.
    Deleting,
}

impl InstanceState {
    /// Returns whether the instance takes a place in the group's target.
    pub fn counts_toward_target(&self) -> bool {
        !matches!(self, Self::Standby | Self::Deleting)
    }

    /// Returns whether [`decrease_target`](crate::NodeGroup::decrease_target) may cancel the instance.
    pub fn is_undelivered(&self) -> bool {
        matches!(self, Self::Requested | Self::Failed(_))
    }

    /// Returns the state's stable, lower-case name.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Requested => "requested",
            Self::Creating => "creating",
            Self::Failed(_) => "failed",
            Self::Running => "running",
            Self::Stopped => "stopped",
            Self::Standby => "standby",
            Self::Deleting => "deleting",
        }
    }
}

/// A machine, or a place in the target that has none yet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Instance {
    /// The instance's id, or `None` while the cloud has no machine to name. Cancel such an entry by
    /// lowering the target. A machine that has no providerID yet uses its
    /// [`cloud_name`](Self::cloud_name) as its id.
    pub id: Option<InstanceId>,
    /// The instance's lifecycle state.
    pub state: InstanceState,
    /// The instance's name within its group in the cloud's API, such as `i-0abc`. It never changes, and
    /// the group's writes accept it in place of the id.
    pub cloud_name: Option<String>,
    /// The name that the instance's Node is expected to have.
    pub node_name: Option<String>,
    /// The instance's IP addresses, if the cloud gives them.
    pub addresses: Vec<IpAddr>,
    /// A number that differs each time the machine is created anew under the same id, on clouds that do
    /// so. A change shows that a replacement has happened, whoever asked for it. Where the cloud has no
    /// such number, a driver sets [`write_finished`](crate::driver::GroupState::write_finished).
    pub incarnation: Option<u64>,
    /// Whether the cloud knows that the instance became a Node of some cluster. Such an instance did
    /// not fail to join, even if the caller sees no Node for it.
    pub has_joined: bool,
}

impl Instance {
    /// Creates an instance that the cloud has named.
    pub fn new(id: impl Into<InstanceId>, state: InstanceState) -> Self {
        Self {
            id: Some(id.into()),
            ..Self::unnamed(state)
        }
    }

    /// Creates an entry for a place in the target for which the cloud has no machine.
    pub fn unnamed(state: InstanceState) -> Self {
        Self {
            id: None,
            state,
            cloud_name: None,
            node_name: None,
            addresses: Vec::new(),
            incarnation: None,
            has_joined: false,
        }
    }

    /// Sets the instance's name in the cloud's API.
    #[must_use]
    pub fn with_cloud_name(mut self, name: impl Into<String>) -> Self {
        self.cloud_name = Some(name.into());
        self
    }

    /// Sets the name that the instance's Node is expected to have.
    #[must_use]
    pub fn with_node_name(mut self, name: impl Into<String>) -> Self {
        self.node_name = Some(name.into());
        self
    }

    /// Adds an address.
    #[must_use]
    pub fn with_address(mut self, address: IpAddr) -> Self {
        self.addresses.push(address);
        self
    }

    /// Returns whether a Node may be this instance, by providerID, name or address. Call this before
    /// ending an instance that seems never to have joined: its Node may only lack a providerID.
    pub fn may_be(&self, node: &Node) -> bool {
        let same_id = self.id.is_some() && self.id == InstanceId::of_node(node);
        let same_name = (self.node_name.as_deref().zip(node.metadata.name.as_deref()))
            .is_some_and(|(expected, actual)| host(expected).eq_ignore_ascii_case(host(actual)));
        let mut addresses = node
            .status
            .iter()
            .flat_map(|status| status.addresses.iter().flatten());
        same_id
            || same_name
            || addresses.any(|entry| {
                entry
                    .address
                    .parse()
                    .is_ok_and(|ip| self.addresses.contains(&ip))
            })
    }
}

/// Returns the short host name. A kubelet registers under either the short or the full host name.
fn host(name: &str) -> &str {
    match name.split_once('.') {
        Some((host, _)) if name.parse::<IpAddr>().is_err() => host,
        _ => name,
    }
}

/// The outcome of a delete for one instance.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Deletion {
    /// The id, as the caller gave it.
    pub id: InstanceId,
    /// Whether the instance was removed now or earlier, or the error that the delete met.
    pub outcome: Result<Removed>,
}

impl Deletion {
    /// Creates the outcome of a delete for one instance.
    pub fn new(id: InstanceId, outcome: Result<Removed>) -> Self {
        Self { id, outcome }
    }
}

/// When an instance was removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removed {
    /// This call removed the instance.
    Now,
    /// The instance was already being deleted or gone, so nothing changed.
    Already,
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use k8s_openapi::api::core::v1::{NodeAddress, NodeStatus};

    use super::*;

    fn node(name: &str, address: &str) -> Node {
        let address = NodeAddress {
            address: address.into(),
            type_: "InternalIP".into(),
        };
        let mut node = Node::default();
        node.metadata.name = Some(name.into());
        node.status = Some(NodeStatus {
            addresses: Some(vec![address]),
            ..NodeStatus::default()
        });
        node
    }

    #[test]
    fn ids_ignore_case_and_keep_their_spelling() {
        let ids = HashSet::from([InstanceId::from("azure:///RG/vm")]);
        assert_eq!(
            ids.get(&"azure:///rg/VM".into()).unwrap().as_str(),
            "azure:///RG/vm"
        );
    }

    #[test]
    fn a_node_without_a_provider_id_is_known_by_name_or_address() {
        let instance = Instance::new("x://1", InstanceState::Running)
            .with_node_name("web-1.internal")
            .with_address([10, 0, 0, 1].into());
        assert!(instance.may_be(&node("WEB-1", "10.0.0.9")));
        assert!(instance.may_be(&node("other", "10.0.0.1")));
        assert!(!instance.may_be(&node("web-10", "10.0.0.10")));
        assert!(!Instance::unnamed(InstanceState::Requested).may_be(&Node::default()));
    }
}
