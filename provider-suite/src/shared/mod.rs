//! The checks that run both in the lab, on virtual time, and against a live provider.
//!
//! Each has one script, written against [`Bench`] and [`Subject`]. A live run has one group, may add
//! only a few machines, and hears no more of an error than the standard gRPC protocol can say. What
//! a script asks beyond that, it asks through [`Subject::in_lab`].

pub(crate) mod finding;
mod in_lab;
pub(crate) mod sizing;

use nodelab_mock_cloud::{Fault, GroupSpec};
use nodelab_provider_api::{Bounds, Deletion, Discovery, Error, InstanceId, Removed};

use crate::{
    group::Group,
    lab::{Injected, Reply, Step},
};

/// Where a script runs.
pub(crate) trait Bench<'a> {
    type Subject: Subject<'a>;

    /// The group under test and its neighbours. The lab creates them from the specs. A live run
    /// gives the group that it was pointed at, and no neighbours.
    async fn set_up(
        self,
        subject: GroupSpec,
        neighbours: Vec<GroupSpec>,
    ) -> Step<(Self::Subject, Vec<Group<'a>>)>;
}

/// The instances that a script may delete, and the group's target while it has them.
pub(crate) struct Spares {
    pub(crate) ids: Vec<InstanceId>,
    pub(crate) target: u32,
}

/// The group under test, and its provider.
pub(crate) trait Subject<'a> {
    /// The group with the cloud's whole truth beside it, unless the run is live.
    fn in_lab(&self) -> Option<&Group<'a>>;

    /// Chooses how far a script goes. The lab's machines cost nothing.
    fn lab_or_live<T>(&self, in_lab: T, live: T) -> T {
        if self.in_lab().is_some() {
            in_lab
        } else {
            live
        }
    }

    fn id(&self) -> &str;

    /// What messages call it.
    fn name(&self) -> &str;

    /// The target at the start of the check.
    fn size(&self) -> u32;

    /// How far the target was below the maximum at the start of the check.
    fn room(&self) -> u32;

    // The guards skip a check that would be unsafe on a real cloud.

    /// Skips a check that adds this many instances, if the group has no room for them.
    fn needs_room(&self, count: u32) -> Step;

    /// Guards a check in which a faulty provider would end a machine of the cloud's choosing.
    fn needs_nothing_to_lose(&self) -> Step;

    /// Guards a check in which a faulty provider would fill the group.
    fn needs_little_room(&self) -> Step;

    // The provider's calls.

    async fn discover(&self) -> Reply<Discovery>;

    /// The id of the group that the provider gives an instance.
    async fn owner(&self, id: &InstanceId) -> Reply<Option<String>>;

    async fn bounds(&self) -> Reply<Bounds>;

    async fn increase(&self, count: u32) -> Reply;

    async fn decrease(&self, count: u32) -> Reply<u32>;

    /// Deletes one of the [`spares`](Self::spares). The outer error is the harness's refusal to.
    async fn delete(&self, id: &InstanceId) -> Step<Reply<Removed>>;

    /// Deletes several of the [`spares`](Self::spares).
    async fn delete_all(&self, ids: &[InstanceId]) -> Step<Vec<Deletion>>;

    /// Asks for an increase that the cloud will not deliver, and returns the failures whose kinds
    /// can be judged. It fails if the provider shows none at all.
    async fn doomed_increase(&self, count: u32) -> Step<Vec<Error>>;

    // The cloud.

    /// Starts a fault that must strike.
    async fn inject(&self, fault: Fault) -> Step<Injected>;

    /// Returns the group's real bounds, or `None` if only the provider can report them.
    async fn true_bounds(&self) -> Step<Option<Bounds>>;

    /// At least one instance that runs in the group. A live run launches one if it must.
    async fn members(&self) -> Step<Vec<InstanceId>>;

    /// At least `count` instances that may be deleted. A live run launches them.
    async fn spares(&self, count: u32) -> Step<Spares>;

    /// The instances that may be deleted, once the script has itself added `added`. In the lab those
    /// are the originals, and in a live run only the new ones, which it waits for.
    async fn spares_after(&self, added: u32) -> Step<Vec<InstanceId>>;

    // Expectations.

    /// The provider shows this target, with no refresh since the write that set it.
    async fn expect_shown(&self, target: u32) -> Step;

    /// The cloud comes to rest at this target with the spares in `kept` still running, and the
    /// provider agrees.
    async fn rests_at(&self, target: u32, kept: &[InstanceId]) -> Step;
}

/// Takes out an instance that a cloud would not pick by itself, as it might the oldest or the newest.
fn take_middle(spares: &mut Vec<InstanceId>) -> InstanceId {
    spares.remove((spares.len() - 1) / 2)
}
