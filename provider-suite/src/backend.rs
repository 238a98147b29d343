//! What the suite needs of the cloud behind a provider.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Node;
use nodelab_mock_cloud::{CallClass, Cloud, Fault, GroupSpec, Phase};
use nodelab_provider_api::{CloudProvider, InstanceId, OfferingId, driver::Tuning};
use tokio::time::Instant;

/// Any error of a back end.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Makes a fresh cloud for each check.
///
/// Each check has its own thread and a runtime with a paused clock, so the cloud must live in
/// that runtime and take its time from `tokio::time`.
#[async_trait(?Send)]
pub trait Backend: Sync {
    /// Returns the name that the report gives the cloud.
    fn name(&self) -> &str;

    /// Returns which of the mock's clouds this is, if any. A few checks need that cloud's own tags and options.
    fn cloud(&self) -> Option<Cloud> {
        None
    }

    /// Creates these groups, with their first instances running and registered. An instance that
    /// is launched later should be registered within two minutes.
    async fn start(&self, groups: &[GroupSpec], seed: u64) -> Result<Box<dyn Testbed>, BoxError>;

    /// Creates these groups as [`start`](Self::start) does, in a cloud that also has a catalogue. The cloud must offer
    /// at least two types in two zones outside groups, and another cluster must have a running machine in a pool called
    /// `default`. Return `None` to skip the checks of the catalogue.
    async fn start_with_catalogue(
        &self,
        _groups: &[GroupSpec],
        _seed: u64,
    ) -> Result<Option<Box<dyn Testbed>>, BoxError> {
        Ok(None)
    }
}

/// One running cloud. The checks read its true state through this trait, and inject faults into it.
#[async_trait(?Send)]
pub trait Testbed {
    /// Makes a new provider that discovers every group except those of other clusters. It shares no memory with earlier
    /// providers, as after a restart.
    async fn connect(&self, tuning: Tuning) -> Result<Arc<dyn CloudProvider>, BoxError>;

    /// Returns every group that exists, including those of other clusters, whatever the cloud's API reports.
    fn groups(&self) -> Vec<TrueGroup>;

    /// Returns every machine that exists outside the groups, including those of other clusters.
    fn machines(&self) -> Vec<TrueMachine> {
        Vec::new()
    }

    /// Returns every offering that this cluster can launch outside groups, with its hourly price.
    fn offerings(&self) -> Vec<(OfferingId, f64)> {
        Vec::new()
    }

    /// Returns the Nodes that have registered.
    async fn nodes(&self) -> Result<Vec<Node>, BoxError>;

    /// Returns everything that providers have done, oldest first.
    fn history(&self) -> Vec<Record>;

    /// Starts a fault, whose `id` is always set. Return `false` if this cloud cannot do it with
    /// every selector that it has, and the check is skipped.
    fn inject(&self, _fault: &Fault) -> Result<bool, BoxError> {
        Ok(false)
    }

    /// Ends a fault.
    fn lift(&self, _id: &str) -> Result<(), BoxError> {
        Ok(())
    }

    /// Returns how often the fault with this id has struck.
    fn strikes(&self, _id: &str) -> u64 {
        0
    }

    /// Returns the credentials that the provider holds, which no error or log may show.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }
}

/// A group as it really is.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TrueGroup {
    /// The name in the group's [`GroupSpec`].
    pub name: String,
    /// The id that the provider should give the group.
    pub id: String,
    /// The group's target.
    pub target: u32,
    /// The group's instances, oldest first.
    pub instances: Vec<TrueInstance>,
}

impl TrueGroup {
    /// Makes a group. `instances` must be in order, oldest first.
    pub fn new(name: &str, id: &str, target: u32, instances: Vec<TrueInstance>) -> Self {
        Self {
            name: name.into(),
            id: id.into(),
            target,
            instances,
        }
    }

    pub(super) fn running(&self) -> Vec<InstanceId> {
        let running = self.instances.iter().filter(|i| i.phase == Phase::Running);
        running.map(|instance| instance.id.clone()).collect()
    }
}

/// An instance as it really is.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TrueInstance {
    /// The instance's providerID.
    pub id: InstanceId,
    /// The name that the instance's Node has or would have.
    pub node_name: String,
    /// The instance's phase in its life cycle.
    pub phase: Phase,
}

impl TrueInstance {
    /// Makes an instance from its providerID, its Node's name and its phase.
    pub fn new(provider_id: &str, node_name: &str, phase: Phase) -> Self {
        Self {
            id: provider_id.into(),
            node_name: node_name.into(),
            phase,
        }
    }
}

/// A machine without a group, as it really is.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TrueMachine {
    /// The machine's providerID, Node name and phase.
    pub instance: TrueInstance,
    /// The machine's pool in this cluster, or `None` if the machine is not this cluster's.
    pub pool: Option<String>,
    /// The machine's type, zone and capacity type.
    pub offering: OfferingId,
}

impl TrueMachine {
    /// Makes a machine in a pool of this cluster. If `pool` is `None`, the machine belongs to another cluster.
    pub fn new(instance: TrueInstance, pool: Option<&str>, offering: OfferingId) -> Self {
        Self {
            instance,
            pool: pool.map(str::to_owned),
            offering,
        }
    }
}

/// Something that a provider did, and when.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// The time of the event.
    pub at: Instant,
    /// The request or its effect.
    pub event: Event,
}

impl Record {
    /// Records an event at the current time.
    pub fn now(event: Event) -> Self {
        Self {
            at: Instant::now(),
            event,
        }
    }
}

/// A request, or its effect. Leave out what the cloud or a fault did by itself.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A request arrived, whether or not it succeeded.
    #[non_exhaustive]
    Request {
        /// The cloud's name for the operation.
        operation: String,
        /// The class of the call, such as a read or a resize.
        class: CallClass,
        /// The wait that the reply asked for.
        retry_after: Option<Duration>,
    },
    /// A request changed a target.
    #[non_exhaustive]
    Resized {
        /// The group's name.
        group: String,
        /// The target before.
        from: u32,
        /// The target after.
        to: u32,
    },
    /// A request ended a machine that had started, by name or by lowering the target.
    #[non_exhaustive]
    Ended {
        /// The group's name.
        group: String,
        /// The instance's providerID.
        id: InstanceId,
    },
    /// A request fell into a race that the API gives no way to close. Record this in place of
    /// its effects.
    #[non_exhaustive]
    Window {
        /// The group's name.
        group: String,
        /// The name of the race.
        name: String,
    },
}

impl Event {
    /// Makes the event for a request whose reply asked for no wait.
    pub fn request(operation: impl Into<String>, class: CallClass) -> Self {
        Self::Request {
            operation: operation.into(),
            class,
            retry_after: None,
        }
    }

    /// Makes the event for a request whose reply asked for a wait before the next request.
    pub fn request_told_to_wait(
        operation: impl Into<String>,
        class: CallClass,
        wait: Duration,
    ) -> Self {
        Self::Request {
            operation: operation.into(),
            class,
            retry_after: Some(wait),
        }
    }

    /// Makes the event for a change of the named group's target.
    pub fn resized(group: impl Into<String>, from: u32, to: u32) -> Self {
        Self::Resized {
            group: group.into(),
            from,
            to,
        }
    }

    /// Makes the event for a request that ended a machine which had started.
    pub fn ended(group: impl Into<String>, id: impl Into<InstanceId>) -> Self {
        Self::Ended {
            group: group.into(),
            id: id.into(),
        }
    }

    /// Makes the event for a request that fell into the named race.
    pub fn window(group: impl Into<String>, name: impl Into<String>) -> Self {
        Self::Window {
            group: group.into(),
            name: name.into(),
        }
    }
}
