//! A deed is one action of the core, in the form in which the checkers are asked about it.

use std::time::Duration;

use crate::{
    facts::{Coming, Write},
    stream::{Call, Edit, Offering, Request, Setting},
};

#[derive(Clone, Debug)]
pub(crate) enum Deed {
    Call(Call),
    Request(Request),
    Resize(Resize),
    /// A resize upward, once the watches have caught up with it.
    Growth(Growth),
    /// The core ended or stopped an instance.
    Ending(Ending),
    /// A workload pod was on a node that the core ended, once the watches have caught up with that.
    Loss(Loss),
    /// The core put its first cordon or taint on the Node with this name.
    Closing(String),
    Removal(Removal),
    NodeEdit(NodeEdit),
    Setting(Setting),
    /// A replica took the Lease when it had this long to run.
    Takeover(Duration),
    /// The time to settle is up.
    OutOfTime,
}

impl Deed {
    /// Returns when the core asked for the deed, if that may be earlier than its effect.
    pub(crate) fn asked_at(&self) -> Option<Duration> {
        match self {
            Self::Resize(resize) | Self::Growth(Growth { resize, .. }) => Some(resize.write.at),
            Self::Ending(ending) | Self::Loss(Loss { ending, .. }) => Some(ending.asked_at),
            _ => None,
        }
    }
}

/// A change of a group's target. In a pool, each launch is a rise by one.
#[derive(Clone, Debug)]
pub(crate) struct Resize {
    pub(crate) write: Write,
    pub(crate) group: String,
    pub(crate) from: u32,
    pub(crate) to: u32,
    /// In a pool, the name of the new Node and what was bought.
    pub(crate) launch: Option<(String, Offering)>,
}

impl Resize {
    pub(crate) fn describe(&self) -> String {
        let Self {
            group, from, to, ..
        } = self;
        match &self.launch {
            Some((_, offering)) => {
                let terms = if offering.spot { "Spot" } else { "on demand" };
                let Offering { machine, zone, .. } = offering;
                format!("the core launched {machine} {terms} in {zone} for {group}")
            }
            None => format!("the core took {group} from {from} to {to}"),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Growth {
    pub(crate) resize: Resize,
    /// What was on its way when the resize took effect.
    pub(crate) coming: Vec<Coming>,
}

#[derive(Clone, Debug)]
pub(crate) struct Ending {
    pub(crate) node: String,
    pub(crate) asked_at: Duration,
    pub(crate) at: Duration,
    /// Since when the core had kept pods off the node.
    pub(crate) closed_at: Option<Duration>,
    /// Whether pods could run on the node until it was ended.
    pub(crate) was_running: bool,
    /// Whether the request, to the group as its sender saw it, would have ended nothing.
    pub(crate) is_raced: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Loss {
    pub(crate) ending: Ending,
    /// The pod's uid.
    pub(crate) pod: String,
}

/// The core told a pod to stop.
#[derive(Clone, Debug)]
pub(crate) struct Removal {
    /// The pod's uid.
    pub(crate) pod: String,
    pub(crate) how: How,
    /// The grace period that the core gave in place of the pod's own.
    pub(crate) grace: Option<Duration>,
    /// Whether the pod had already been told to stop.
    pub(crate) was_leaving: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum How {
    Evicted,
    Deleted,
    /// The pod was removed by a NoExecute taint.
    ThrownOff,
}

impl How {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Evicted => "evicted",
            Self::Deleted => "deleted",
            Self::ThrownOff => "used a NoExecute taint on",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct NodeEdit {
    pub(crate) node: String,
    pub(crate) edit: Edit,
    /// Whether the core had put there what it now alters or removes.
    pub(crate) was_own: bool,
}
