//! Observations of the cloud. A `seq` is a place in the cloud's ledger.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::Node;
use serde::{Deserialize, Serialize};

use super::{Object, is_default, millis};

/// A group as its owner has set it up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Group {
    /// Its name.
    pub name: String,
    /// Whether it belongs to another cluster.
    pub foreign: bool,
    /// Whether it is deleted, or set up to launch nothing.
    pub cannot_launch: bool,
    /// Whether it is deleted, set up to end nothing, or in the middle of a rollout.
    pub cannot_end: bool,
    /// The least target.
    pub min: u32,
    /// The greatest target.
    pub max: u32,
    /// What it launches.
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
    /// The name of its type.
    pub machine: String,
    /// Its zone, unless a group chooses that.
    pub zone: String,
    /// Whether it is Spot.
    pub spot: bool,
    /// The price of an hour, where known.
    pub price: Option<f64>,
    /// Its CPUs.
    pub cpu: u32,
    /// Its nominal memory.
    pub memory_mib: u32,
}

/// What an offering becomes when it is launched without a group.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    /// What is bought.
    pub offering: Offering,
    /// Its Node, with the labels by which a NodePool can ask for it.
    pub node: Object<Node>,
    /// Whether a core would have to bring an image for it. It may launch it then, and need not.
    #[serde(default, rename = "needsImage", skip_serializing_if = "is_default")]
    pub needs_image: bool,
}

/// A call of the core to the cloud.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Call {
    /// Its place in the ledger.
    pub seq: u64,
    /// The replica.
    pub caller: String,
    /// The cloud's name for it.
    pub operation: String,
    /// Whether it is meant to change something.
    #[serde(skip_serializing_if = "is_default")]
    pub writes: bool,
    /// The group that it names.
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<String>,
    /// What it asks for. With `size`, it sets a target whatever that was.
    #[serde(skip_serializing_if = "is_default")]
    pub parameters: BTreeMap<String, String>,
    /// Why it failed, if it did.
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<String>,
    /// The wait that the reply asked for.
    #[serde(with = "millis", skip_serializing_if = "is_default")]
    pub retry_after: Duration,
}

/// A race that the cloud's API gives no way to close.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Race {
    /// The group.
    pub group: String,
    /// The `seq` of the write.
    pub call: u64,
    /// The first `seq` that its sender could not have seen.
    pub since: u64,
    /// The kind of race.
    pub name: String,
}

/// Who brought a change about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum By {
    /// It was so from the start.
    Setup,
    /// The core, by the call with this `seq`.
    Core(u64),
    /// A fault, the cloud or another client.
    Other,
}

/// A change of a group's target.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    /// Its place in the ledger.
    pub seq: u64,
    /// The group.
    pub group: String,
    /// The target before.
    pub from: u32,
    /// The target after.
    pub to: u32,
    /// Who changed it.
    pub by: By,
}

/// Where an instance is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Being created.
    Creating,
    /// Could not be created.
    Failed,
    /// Powered on.
    Running,
    /// Powered off, and still in the target.
    Stopped,
    /// Kept outside the target, in a warm pool or on standby.
    Aside,
    /// On its way out.
    Terminating,
    /// Gone.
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
    /// Its place in the ledger.
    pub seq: u64,
    /// Its group, or the id of its pool.
    pub group: String,
    /// Its providerID.
    pub provider_id: String,
    /// The name that its Node has or would have.
    pub node: String,
    /// Whether a life begins here, as a new instance or an old one that is created again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_new: bool,
    /// Its phase from now on.
    pub phase: Phase,
    /// What was bought, if it is new and has no group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub offering: Option<Offering>,
    /// Whether it is new, has no group, and is not tagged as this cluster's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub foreign: bool,
    /// Who changed it.
    pub by: By,
}

/// A change by the core to how a group is set up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setting {
    /// The group.
    pub group: String,
    /// Such as `max`. `protected NODE` is about one instance, and `exists` about the whole group.
    pub name: String,
    /// The value before.
    pub from: Option<String>,
    /// The value after.
    pub to: Option<String>,
}
