//! The ways in which clouds differ as they meet a target.

use crate::world::LaunchFailure;

/// The ways in which clouds behave differently. Start from the default and set what differs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Policies {
    /// Whether the world launches and ends instances to meet the target. Set it to false if the cloud's own
    /// controllers do that. Default: true.
    pub meets_target: bool,
    /// Whether writes go through [`World::start_operation`](crate::world::World::start_operation).
    /// If not, which is the default, operation faults strike the instances' starts and ends.
    pub has_operations: bool,
    /// Whether a throttled call is told how long to wait. Default: true.
    pub sends_retry_after: bool,
    /// Whether a group can keep stopped instances outside its target. Default: false.
    pub has_warm_pools: bool,
    /// Whether the cloud evens out a group's zones by itself, by replacing instances. Default: false.
    pub rebalances: bool,
    /// What a failed launch leaves behind. Default: [`FailedLaunch::Abandoned`].
    pub failed_launch: FailedLaunch,
    /// Failures for which [`World::refusal_to_grow`](crate::world::World::refusal_to_grow) refuses
    /// a whole resize at once. Default: none.
    pub refuses_up_front: &'static [LaunchFailure],
    /// Which instance is ended when the target falls. Default: [`ScaleIn::Newest`].
    pub scale_in: ScaleIn,
    /// What becomes of a preempted instance. Default: [`Recovery::Replace`].
    pub preempted: Recovery,
    /// What becomes of an instance that was powered off. Default: [`Recovery::Leave`].
    pub stopped: Recovery,
}

impl Default for Policies {
    fn default() -> Self {
        Self {
            meets_target: true,
            has_operations: false,
            sends_retry_after: true,
            has_warm_pools: false,
            rebalances: false,
            failed_launch: FailedLaunch::Abandoned,
            refuses_up_front: &[],
            scale_in: ScaleIn::Newest,
            preempted: Recovery::Replace,
            stopped: Recovery::Leave,
        }
    }
}

/// What a launch that fails leaves behind.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum FailedLaunch {
    /// The launch leaves only an activity. The cloud tries the other zones, and tries again later.
    Nothing,
    /// The launch leaves an instance that the cloud goes on trying to create.
    Retried,
    /// The launch leaves an instance that stays failed until it is deleted.
    Abandoned,
}

/// Which instance of the fullest zone goes when the target falls.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum ScaleIn {
    /// The instance that was launched first.
    Oldest,
    /// The instance that was launched last.
    Newest,
    /// An instance that is not running, or else a random one.
    IdleThenRandom,
}

/// What the cloud does about an instance that it lost.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Recovery {
    /// The cloud ends the instance and launches another.
    Replace,
    /// The cloud creates the instance again under the same name.
    Recreate,
    /// The cloud ends the instance and lowers the target.
    Shrink,
    /// The cloud leaves the instance stopped.
    Leave,
}

/// The place of a launch in a batch that the cloud creates whole or not at all.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum BatchPlace {
    /// The launch is the first of its batch, and needs room for this many instances.
    Leads(u32),
    /// The launch has the same result as the first of its batch: this failure, or none.
    Follows(Option<LaunchFailure>),
}
