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
    /// What the report calls the cloud.
    fn name(&self) -> &str;

    /// Which of the mock's clouds this is, if any. A few checks need that cloud's own tags and options.
    fn cloud(&self) -> Option<Cloud> {
        None
    }

    /// Creates these groups, with their first instances running and registered. An instance that
    /// is launched later should be registered within two minutes.
    async fn start(&self, groups: &[GroupSpec], seed: u64) -> Result<Box<dyn Testbed>, BoxError>;

    /// The same, in a cloud that also offers at least two types in two zones outside groups, and
    /// where another cluster has a running machine in a pool called `default`. With `None`, the
    /// checks of the catalogue are skipped.
    async fn start_with_catalogue(
        &self,
        _groups: &[GroupSpec],
        _seed: u64,
    ) -> Result<Option<Box<dyn Testbed>>, BoxError> {
        Ok(None)
    }
}

/// One running cloud, and the truth about it.
#[async_trait(?Send)]
pub trait Testbed {
    /// A new provider that discovers every group but the foreign ones. It shares no memory with
    /// earlier ones, as after a restart.
    async fn connect(&self, tuning: Tuning) -> Result<Arc<dyn CloudProvider>, BoxError>;

    /// Every group that exists, foreign or not, whatever the API is saying.
    fn groups(&self) -> Vec<TrueGroup>;

    /// Every machine that exists outside the groups, foreign or not.
    fn machines(&self) -> Vec<TrueMachine> {
        Vec::new()
    }

    /// All that this cluster can launch outside groups, with the price of an hour.
    fn offerings(&self) -> Vec<(OfferingId, f64)> {
        Vec::new()
    }

    /// The Nodes that have registered.
    async fn nodes(&self) -> Result<Vec<Node>, BoxError>;

    /// Everything that providers have done, oldest first.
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

    /// How often a fault has struck.
    fn strikes(&self, _id: &str) -> u64 {
        0
    }

    /// Credentials that the provider holds, which no error or log may show.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }
}

/// A group as it really is.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TrueGroup {
    /// The name in its [`GroupSpec`].
    pub name: String,
    /// The id that the provider should give it.
    pub id: String,
    /// Its target.
    pub target: u32,
    /// Its instances, oldest first.
    pub instances: Vec<TrueInstance>,
}

impl TrueGroup {
    /// A group with its instances, oldest first.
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
    /// Its providerID.
    pub id: InstanceId,
    /// The name that its Node has or would have.
    pub node_name: String,
    /// Where it is in its life.
    pub phase: Phase,
}

impl TrueInstance {
    /// An instance in a phase.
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
    /// Its names and phase.
    pub instance: TrueInstance,
    /// Its pool in this cluster; `None` if it is not this cluster's.
    pub pool: Option<String>,
    /// What it is.
    pub offering: OfferingId,
}

impl TrueMachine {
    /// A machine in a pool of this cluster, or with `None` one of another cluster.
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
    /// When.
    pub at: Instant,
    /// What.
    pub event: Event,
}

impl Record {
    /// An event that happens now.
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
        /// The cloud's name for it.
        operation: String,
        /// What it does.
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
        /// Its providerID.
        id: InstanceId,
    },
    /// A request fell into a race that the API gives no way to close. Record this in place of
    /// its effects.
    #[non_exhaustive]
    Window {
        /// The group's name.
        group: String,
        /// What the race is called.
        name: String,
    },
}

impl Event {
    /// A request whose reply asked for no wait.
    pub fn request(operation: impl Into<String>, class: CallClass) -> Self {
        Self::Request {
            operation: operation.into(),
            class,
            retry_after: None,
        }
    }

    /// A request whose reply asked for a wait before the next.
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

    /// A change of the target of the group with this name.
    pub fn resized(group: impl Into<String>, from: u32, to: u32) -> Self {
        Self::Resized {
            group: group.into(),
            from,
            to,
        }
    }

    /// The end of a machine that had started.
    pub fn ended(group: impl Into<String>, id: impl Into<InstanceId>) -> Self {
        Self::Ended {
            group: group.into(),
            id: id.into(),
        }
    }

    /// A hit on the race with this name.
    pub fn window(group: impl Into<String>, name: impl Into<String>) -> Self {
        Self::Window {
            group: group.into(),
            name: name.into(),
        }
    }
}
