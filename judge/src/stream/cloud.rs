//! Observations of the cloud. A `seq` is a place in the cloud's ledger.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::Node;
use serde::{Deserialize, Serialize};

use super::{Object, is_default, millis};

/// A group as its owner has set it up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Group {
    /// The group's name.
    pub name: String,
    /// Whether the group belongs to another cluster.
    pub foreign: bool,
    /// Whether the group is deleted, or set up to launch nothing.
    pub cannot_launch: bool,
    /// Whether the group is deleted, set up to end nothing, or in the middle of a rollout.
    pub cannot_end: bool,
    /// The group's minimum size.
    pub min: u32,
    /// The group's maximum size.
    pub max: u32,
    /// The kind of machine that the group launches.
    pub offering: Offering,
    /// The Node that a launch in each zone would become.
    pub nodes: Vec<Object<Node>>,
    /// Labels of those Nodes that the group does not advertise.
    pub hidden_labels: Vec<String>,
}

/// A machine as it is bought.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Offering {
    /// The name of the machine type.
    pub machine: String,
    /// The machine's zone, unless a group chooses the zone.
    pub zone: String,
    /// Whether the machine is a Spot instance.
    pub spot: bool,
    /// The price of an hour, where known.
    pub price: Option<f64>,
    /// The machine's number of CPUs.
    pub cpu: u32,
    /// The machine's nominal memory, in MiB.
    pub memory_mib: u32,
}

/// What an offering becomes when it is launched without a group.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    /// The machine that is bought.
    pub offering: Offering,
    /// The Node that the machine becomes, with the labels by which a NodePool can ask for it.
    pub node: Object<Node>,
    /// Whether a core would have to bring its own image for this machine. A core may launch such a machine,
    /// but need not.
    #[serde(default, rename = "needsImage", skip_serializing_if = "is_default")]
    pub needs_image: bool,
}

/// A call of the core to the cloud.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Call {
    /// The call's position in the ledger.
    pub seq: u64,
    /// The replica of the core that made the call.
    pub caller: String,
    /// The cloud's name for the operation.
    pub operation: String,
    /// Whether the call is meant to change something.
    #[serde(skip_serializing_if = "is_default")]
    pub writes: bool,
    /// The group that the call names.
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<String>,
    /// The call's parameters. With `size`, the call sets an absolute target.
    #[serde(skip_serializing_if = "is_default")]
    pub parameters: BTreeMap<String, String>,
    /// Why the call failed, if it did.
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<String>,
    /// The wait that the reply asked for.
    #[serde(with = "millis", skip_serializing_if = "is_default")]
    pub retry_after: Duration,
}

/// A race that the cloud's API gives no way to close.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Race {
    /// The group in which the race happened.
    pub group: String,
    /// The `seq` of the write.
    pub call: u64,
    /// The first `seq` that the write's sender could not have seen.
    pub since: u64,
    /// The kind of race.
    pub name: String,
}

/// Who brought a change about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum By {
    /// The state was there from the start of the run.
    Setup,
    /// The core made the change, by the call with this `seq`.
    Core(u64),
    /// A fault, the cloud or another client made the change.
    Other,
}

/// A change of a group's target.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    /// The change's position in the ledger.
    pub seq: u64,
    /// The group whose target changed.
    pub group: String,
    /// The target before the change.
    pub from: u32,
    /// The target after the change.
    pub to: u32,
    /// Who changed the target.
    pub by: By,
}

/// Where an instance is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// The instance is being created.
    Creating,
    /// The instance could not be created.
    Failed,
    /// The instance is powered on.
    Running,
    /// The instance is powered off, and still counts toward the target.
    Stopped,
    /// The instance is kept outside the target, in a warm pool or on standby.
    Aside,
    /// The instance is being terminated.
    Terminating,
    /// The instance is gone.
    Terminated,
}

impl Phase {
    /// Whether an instance in this phase takes a place in the target.
    pub fn counts_toward_target(self) -> bool {
        !matches!(self, Self::Aside | Self::Terminating | Self::Terminated)
    }
}

/// A change of an instance's phase.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    /// The change's position in the ledger.
    pub seq: u64,
    /// The instance's group, or the id of its pool.
    pub group: String,
    /// The instance's providerID.
    pub provider_id: String,
    /// The name that the instance's Node has or would have.
    pub node: String,
    /// Whether the instance is created here, either for the first time or again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_new: bool,
    /// The instance's phase from now on.
    pub phase: Phase,
    /// The machine that was bought, if the instance is new and has no group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub offering: Option<Offering>,
    /// Whether the instance is new, has no group, and is not tagged as this cluster's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub foreign: bool,
    /// Who changed the phase.
    pub by: By,
}

/// A change by the core to how a group is set up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setting {
    /// The group whose setting changed.
    pub group: String,
    /// The setting's name, such as `max`. `protected NODE` is about one instance, and `exists` about the
    /// whole group.
    pub name: String,
    /// The value before the change.
    pub from: Option<String>,
    /// The value after the change.
    pub to: Option<String>,
}
