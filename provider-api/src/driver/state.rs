//! What a driver reports about the cloud.

use super::ClusterMark;
use crate::{Bounds, BrokenGroup, Capabilities, Error, GroupOptions, Instance, InstanceId};

/// The tag, annotation or metadata item in which a group's owner states what one instance costs
/// an hour. Every cloud accepts this spelling.
pub const PRICE_TAG: &str = "nodelab-hourly-price";

/// Parses the value of [`PRICE_TAG`]. A value that is not a price is logged and gives `None`.
///
/// ```
/// use nodelab_provider_api::driver::tagged_price;
///
/// assert_eq!(tagged_price(Some("0.096")), Some(0.096));
/// for bad in ["$1", "-1", "NaN", "inf", ""] {
///     assert_eq!(tagged_price(Some(bad)), None);
/// }
/// ```
pub fn tagged_price(value: Option<impl AsRef<str>>) -> Option<f64> {
    let value = value?;
    let price = value.as_ref().trim().parse().ok();
    let price = price.filter(|price| (0.0..f64::INFINITY).contains(price));
    if price.is_none() {
        tracing::debug!(value = value.as_ref(), "ignoring a {PRICE_TAG}");
    }
    price
}

/// One group as the cloud showed it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GroupState<Detail> {
    /// The group's unique id. See [`NodeGroup::id`](crate::NodeGroup::id).
    pub id: String,
    /// The group's human-readable name. See [`NodeGroup::name`](crate::NodeGroup::name).
    pub name: String,
    /// The group's smallest and largest target. See [`NodeGroup::bounds`](crate::NodeGroup::bounds).
    pub bounds: Bounds,
    /// The target size, not counting instances that are being deleted.
    pub target: u32,
    /// The instances that the cloud has named. [`Provider`](super::Provider) adds an unnamed entry for
    /// each remaining place in the target.
    pub instances: Vec<Instance>,
    /// Why the rest of the target has no instances, if the cloud has said.
    pub launch_failure: Option<Error>,
    /// Why the driver's latest write to this group failed after it was accepted. Keep reporting
    /// it until the next write.
    pub write_failure: Option<Error>,
    /// Whether the driver knows that its latest write is complete and included in this read. This is
    /// needed only for a write that may leave no trace, such as a replacement under the same name with
    /// no [`Instance::incarnation`] to tell the machines apart. Setting it ends the wait for that
    /// write, whatever the read shows.
    pub write_finished: bool,
    /// Whether an unfinished operation makes `target` unsafe to build on. Writes wait for it, and
    /// reads go on showing our own accepted write for as long.
    pub busy: bool,
    /// Whether the cloud says that it is still carrying out some write, whoever sent it. Unlike
    /// `busy`, it holds up no write; see [`NodeGroup::is_at_rest`](crate::NodeGroup::is_at_rest).
    pub is_changing: bool,
    /// Whether the driver ensures that no machine is harmed when the group has more machines than its
    /// target. If not, a read with such a surplus is taken to be false or temporary, and writes wait
    /// for another.
    pub surplus_is_harmless: bool,
    /// When the group was created, in any format. A change shows that a new group has taken the name,
    /// so that a smaller size is not mistaken for a lagging read of the old group.
    pub created: Option<String>,
    /// The marks that say which cluster the group belongs to, the most reliable first.
    pub cluster_marks: Vec<ClusterMark>,
    /// A value that changes when the template does, such as a launch template's id and version.
    pub template_revision: String,
    /// The group's overrides of the autoscaler's settings. See
    /// [`NodeGroup::options`](crate::NodeGroup::options).
    pub options: GroupOptions,
    /// Which optional methods work. Pricing follows from `hourly_price`.
    pub capabilities: Capabilities,
    /// What one instance costs an hour.
    pub hourly_price: Option<f64>,
    /// The driver's own notes.
    pub detail: Detail,
}

impl<Detail> GroupState<Detail> {
    /// Creates a group with no instances, whose name is its id. Set the other fields afterwards.
    pub fn new(id: impl Into<String>, bounds: Bounds, target: u32, detail: Detail) -> Self {
        let id = id.into();
        Self {
            name: id.clone(),
            id,
            bounds,
            target,
            instances: Vec::new(),
            launch_failure: None,
            write_failure: None,
            write_finished: false,
            busy: false,
            is_changing: false,
            surplus_is_harmless: false,
            created: None,
            cluster_marks: Vec::new(),
            template_revision: String::new(),
            options: GroupOptions::default(),
            capabilities: Capabilities::default(),
            hourly_price: None,
            detail,
        }
    }

    pub(super) fn find(&self, id: &InstanceId) -> Option<&Instance> {
        self.instances.iter().find(|instance| {
            instance.id.as_ref() == Some(id) || instance.cloud_name.as_deref() == Some(id.as_str())
        })
    }

    /// How many instances take a place in the target.
    pub(super) fn filled(&self) -> u32 {
        let counts = |instance: &Instance| u32::from(instance.state.counts_toward_target());
        self.instances.iter().map(counts).sum()
    }

    /// Returns how many places in the target have no instance.
    pub fn unfilled(&self) -> u32 {
        self.target.saturating_sub(self.filled())
    }

    /// Returns how many machines the cloud may end, by its own choice, to meet the target.
    pub fn surplus(&self) -> u32 {
        match self.surplus_is_harmless {
            true => 0,
            false => self.filled().saturating_sub(self.target),
        }
    }
}

/// Everything that discovery matched.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing<Detail> {
    /// The groups that could be read.
    pub groups: Vec<GroupState<Detail>>,
    /// The groups that could not be read. A group that is listed here under its id keeps its last known
    /// instances. A group that is in neither list is taken to be deleted.
    pub broken: Vec<BrokenGroup>,
}

impl<Detail> Default for Listing<Detail> {
    fn default() -> Self {
        Self {
            groups: Vec::new(),
            broken: Vec::new(),
        }
    }
}
