//! Launching machines one by one from a catalogue, with no group.

use std::{fmt, sync::Arc};

use async_trait::async_trait;

use crate::{Deletion, Error, Instance, InstanceId, NodeInfo, Result};

/// The machines that a cloud sells, and those that one cluster has bought outside any group.
///
/// Nothing replaces such a machine when it ends, and it has no bounds but the caller's own.
/// Every call has a deadline.
#[async_trait]
pub trait Catalogue: Send + Sync {
    /// Returns everything that can be launched, cheapest first. A listed offering may still be out of
    /// stock. The answer is cached, and is the same `Arc` for as long as it has not changed.
    async fn offerings(&self) -> Result<Arc<[Offering]>>;

    /// Returns every machine of this cluster's pools, and never another's, in order of id. It asks the
    /// cloud each time, and shows every write of this catalogue that ended before it did, even when the
    /// cloud's reads lag. An outage is an error, never an empty list.
    async fn machines(&self) -> Result<Vec<Machine>>;

    /// Launches up to [`LaunchRequest::count`] machines. Delivering some or none is no error:
    /// [`Launch::failures`] says why. Repeating a request, from any process, launches nothing
    /// more and names the same machines, so it is the answer to
    /// [`Applied::Unknown`](crate::Applied::Unknown).
    async fn launch(&self, request: &LaunchRequest) -> Result<Launch>;

    /// Ends exactly these machines. One that [`machines`](Self::machines) would never list is
    /// left alone, with [`ErrorKind::NotFound`](crate::ErrorKind::NotFound). The outcomes are in
    /// the order of `ids`; an outer error means that none was attempted.
    async fn terminate(&self, ids: &[InstanceId]) -> Result<Vec<Deletion>>;
}

impl fmt::Debug for dyn Catalogue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Catalogue")
    }
}

/// The terms on which a machine is bought.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum CapacityType {
    /// The machine runs until its owner ends it.
    OnDemand,
    /// The machine is cheaper, and the cloud may take it back.
    Spot,
}

impl CapacityType {
    /// The Node label that holds [`as_str`](Self::as_str).
    pub const LABEL: &str = "karpenter.sh/capacity-type";

    /// Returns `on-demand` or `spot`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::OnDemand => "on-demand",
            Self::Spot => "spot",
        }
    }
}

/// Identifies an offering by its machine type, zone and capacity type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct OfferingId {
    /// The cloud's name for the type, such as `c5a.large`.
    pub machine_type: String,
    /// The zone, as in `topology.kubernetes.io/zone`.
    pub zone: String,
    /// Whether the machine is bought as Spot or on demand.
    pub capacity_type: CapacityType,
}

impl OfferingId {
    /// Creates the id of a machine type in a zone, bought as this capacity type.
    pub fn new(
        machine_type: impl Into<String>,
        zone: impl Into<String>,
        capacity_type: CapacityType,
    ) -> Self {
        Self {
            machine_type: machine_type.into(),
            zone: zone.into(),
            capacity_type,
        }
    }
}

impl fmt::Display for OfferingId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.capacity_type.as_str();
        write!(f, "{} {terms} in {}", self.machine_type, self.zone)
    }
}

/// A kind of machine that can be launched, with its price and the Node that it would become.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Offering {
    /// The offering's machine type, zone and capacity type.
    pub id: OfferingId,
    /// What one machine costs an hour, in one currency for all offerings.
    pub hourly_price: f64,
    /// The Node that the machine would become. Its labels include some that describe the machine and
    /// that no kubelet sets, such as [`CapacityType::LABEL`]; the autoscaler puts those on the Node.
    pub template: NodeInfo,
}

impl Offering {
    /// Creates an offering from its id, its price and its Node template.
    pub fn new(id: OfferingId, hourly_price: f64, template: NodeInfo) -> Self {
        Self {
            id,
            hourly_price,
            template,
        }
    }
}

/// A machine that was launched from the catalogue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Machine {
    /// The machine's id, state, Node name and addresses. The id is always set.
    pub instance: Instance,
    /// The pool that the machine was launched for.
    pub pool: String,
    /// The offering that the machine was launched from. The catalogue may no longer list it.
    pub offering: OfferingId,
    /// The token of the request that launched the machine, or `None` if another program launched it.
    pub token: Option<String>,
}

impl Machine {
    /// Creates a machine that has no token.
    pub fn new(instance: Instance, pool: impl Into<String>, offering: OfferingId) -> Self {
        Self {
            instance,
            pool: pool.into(),
            offering,
            token: None,
        }
    }

    /// Sets the token of the request that launched the machine.
    #[must_use]
    pub fn with_token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into());
        self
    }
}

/// A request to launch machines from the catalogue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaunchRequest {
    /// The request's unique token: 1 to 64 ASCII letters, digits and hyphens.
    pub token: String,
    /// The pool that the machines are recorded under.
    pub pool: String,
    /// The offerings that will do, best first, all of one capacity type. Among Spot offerings a
    /// cloud may pass over one that it expects to take back soon.
    pub choices: Vec<OfferingId>,
    /// How many machines to launch.
    pub count: u32,
}

impl LaunchRequest {
    /// Creates a request for one machine.
    pub fn new(
        token: impl Into<String>,
        pool: impl Into<String>,
        choices: impl IntoIterator<Item = OfferingId>,
    ) -> Self {
        Self {
            token: token.into(),
            pool: pool.into(),
            choices: choices.into_iter().collect(),
            count: 1,
        }
    }

    /// Sets how many machines to launch.
    #[must_use]
    pub fn with_count(mut self, count: u32) -> Self {
        self.count = count;
        self
    }
}

/// The result of a [`LaunchRequest`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The machines that were launched, which may be fewer than were asked for.
    pub machines: Vec<Machine>,
    /// What the cloud tried and could not deliver. There is at least one if machines are
    /// missing, and there may be some even if none is.
    pub failures: Vec<LaunchFailure>,
}

impl Launch {
    /// Creates a result from the machines that were launched and the failures.
    pub fn new(machines: Vec<Machine>, failures: Vec<LaunchFailure>) -> Self {
        Self { machines, failures }
    }
}

/// Why the cloud did not deliver an offering.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaunchFailure {
    /// The offering that failed, or `None` if the cloud did not say which one it meant.
    pub offering: Option<OfferingId>,
    /// The cause, such as a stockout or a quota.
    pub error: Error,
}

impl LaunchFailure {
    /// Creates a failure from an offering and the reason that it was not delivered.
    pub fn new(offering: Option<OfferingId>, error: Error) -> Self {
        Self { offering, error }
    }
}
