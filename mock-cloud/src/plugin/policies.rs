//! The ways in which clouds differ as they meet a target.

use crate::world::LaunchFailure;

/// The ways in which clouds behave differently. Start from the default and set what differs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Policies {
    /// False if the cloud's own controllers launch and end instances to meet the target.
    /// Default: true.
    pub meets_target: bool,
    /// Whether writes go through [`World::start_operation`](crate::world::World::start_operation).
    /// If not, which is the default, operation faults strike the instances' starts and ends.
    pub has_operations: bool,
    /// Whether a throttled call is told how long to wait. Default: true.
    pub sends_retry_after: bool,
    /// Whether a group can keep stopped instances outside its target. Default: false.
    pub has_warm_pools: bool,
    /// Whether it evens out a group's zones unasked, by replacing instances. Default: false.
    pub rebalances: bool,
    /// Default: [`FailedLaunch::Abandoned`].
    pub failed_launch: FailedLaunch,
    /// Failures for which [`World::refusal_to_grow`](crate::world::World::refusal_to_grow) refuses
    /// a whole resize at once. Default: none.
    pub refuses_up_front: &'static [LaunchFailure],
    /// Default: [`ScaleIn::Newest`].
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
    /// Only an activity. The cloud tries the other zones, and again later.
    Nothing,
    /// An instance that the cloud goes on trying to create.
    Retried,
    /// An instance that stays failed until it is deleted.
    Abandoned,
}

/// Which instance of the fullest zone goes when the target falls.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum ScaleIn {
    /// The one launched first.
    Oldest,
    /// The one launched last.
    Newest,
    /// One that is not running, else any.
    IdleThenRandom,
}

/// What the cloud does about an instance that it lost.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Recovery {
    /// Ends it and launches another.
    Replace,
    /// Creates it again under the same name.
    Recreate,
    /// Ends it and lowers the target.
    Shrink,
    /// Leaves it stopped.
    Leave,
}

/// The place of a launch in a batch that the cloud creates whole or not at all.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum BatchPlace {
    /// It goes first, and needs room for this many.
    Leads(u32),
    /// It fares as the first did.
    Follows(Option<LaunchFailure>),
}
