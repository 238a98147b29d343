//! The stream that a run records: a [`Header`], and then one [`Observation`] for each line, as JSON.
//!
//! Times are whole milliseconds from the start of the run.

mod cloud;
mod file;
mod header;
mod millis;
mod object;
mod request;

use std::time::Duration;

pub use cloud::{By, Call, Group, Instance, Offer, Offering, Phase, Race, Setting, Target};
pub(crate) use file::Reader;
pub use file::{is_stream, write_line};
pub use header::{CoreSetup, Header};
use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod},
    policy::v1::PodDisruptionBudget,
    storage::v1::{CSINode, StorageClass},
};
use nodelab_report::Finding;
pub use object::Object;
pub use request::{Change, Edit, Part, Request, Verb};
use serde::{Deserialize, Serialize};

use crate::node_pool::Spec;

/// One thing that was seen, and when.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Observation {
    /// The time since the start of the run.
    #[serde(with = "millis")]
    pub at: Duration,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

/// Something that can be observed in a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Event {
    /// A group's description, given at the start and whenever its owner changes it.
    Group(Group),
    /// Something that can be launched without a group.
    Offer(Box<Offer>),
    /// The core called the cloud.
    Call(Call),
    /// One of the core's writes fell into a race.
    Race(Race),
    /// A group's target changed.
    Target(Target),
    /// An instance changed phase.
    Instance(Instance),
    /// The core changed how a group is set up.
    Setting(Setting),
    /// A launch failed.
    LaunchFailed {
        /// The group or pool of the launch.
        group: String,
    },
    /// The cloud gave notice that it will take an instance away, or is likely to.
    Notice {
        /// The name of the instance's Node.
        node: String,
        /// Whether the instance is only at risk, and may stay.
        #[serde(default, skip_serializing_if = "is_default")]
        is_advice: bool,
    },
    /// The spec of a node class changed, so the nodes that were made from it have drifted.
    NodeClass {
        /// The node class's name.
        name: String,
    },
    /// A fault struck.
    Strike {
        /// How the fault hinders the core, if it strikes an API.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        hinders: Option<Hindrance>,
        /// How long the fault hinders the core.
        #[serde(default, with = "millis")]
        lasts: Duration,
    },
    /// The core sent a request to Kubernetes.
    Request(Request),
    /// A Node changed.
    Node(Seen<Node>),
    /// A pod changed.
    Pod {
        /// The pod.
        #[serde(flatten)]
        seen: Seen<Pod>,
        /// How long the pod needs once it is told to stop.
        #[serde(default, with = "millis")]
        stops_in: Duration,
    },
    /// A disruption budget changed.
    Budget(Seen<PodDisruptionBudget>),
    /// A DaemonSet changed.
    DaemonSet(Seen<DaemonSet>),
    /// A volume claim changed.
    Claim(Seen<PersistentVolumeClaim>),
    /// A volume changed.
    Volume(Seen<PersistentVolume>),
    /// A storage class changed.
    Class(Seen<StorageClass>),
    /// The number of volumes that a node attaches changed.
    AttachLimits(Seen<CSINode>),
    /// A NodePool changed.
    NodePool {
        /// The id that the pool's instances give as their group.
        id: String,
        /// The NodePool's name.
        name: String,
        /// The NodePool's spec, or `None` once it is deleted.
        spec: Option<Box<Spec>>,
    },
    /// The Lease of the core's replicas changed hands.
    Lease {
        /// The Lease's new holder.
        holder: Option<String>,
        /// Whether the new holder is the harness.
        #[serde(default)]
        is_usurped: bool,
        /// How long the Lease had to run when it changed hands.
        #[serde(default, with = "millis")]
        had_left: Duration,
        /// How long the Lease lasts without a renewal.
        #[serde(default, with = "millis")]
        lasts: Duration,
    },
    /// The harness began a step that changes the cluster or the cloud.
    Step {},
    /// A replica of the core was killed, or stopped by itself.
    Stopped {
        /// The replica that stopped.
        caller: String,
    },
    /// The harness stood still until now, so what it sees from here on proves nothing.
    Stall {
        /// How long the harness stood still.
        #[serde(with = "millis")]
        lasted: Duration,
    },
    /// What the harness found by itself, such as a step that did not hold.
    Finding(Finding),
    /// Something that was assumed or passed over.
    Note(String),
    /// The faults have been lifted for [`CoreSetup::time_to_settle`], and something is still amiss.
    OutOfTime {},
    /// Only time has passed.
    Tick {},
    /// The run is over. A stream without this has been cut short.
    End {},
}

/// An object of the cluster as a watch showed it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(serialize = "Object<K>: Serialize"))]
#[serde(bound(deserialize = "Object<K>: Deserialize<'de>"))]
pub struct Seen<K> {
    /// The object's last state.
    pub object: Object<K>,
    /// Whether the object has been deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gone: bool,
}

/// How a fault keeps a core from knowing the present.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hindrance {
    /// A call to the cloud is refused or held up, from now on.
    SlowCloud,
    /// A read of the cloud hides what happened before now.
    StaleCloud,
    /// A request to Kubernetes is refused, or an answer or event held up, from now on.
    Cluster,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
