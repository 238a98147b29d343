//! A live session as a bench. Every increase and delete goes through the [`Session`], which keeps
//! track of the instances that are ours.

use nodelab_mock_cloud::{Fault, GroupSpec};
use nodelab_provider_api::{
    Bounds, Deletion, Discovery, Error, InstanceId, InstanceState, Removed,
};

use super::session::Session;
use crate::{
    group::Group,
    lab::{Injected, Refusal, Reply, Step, Stop, ensure},
    shared::{Bench, Spares, Subject},
};

pub(crate) struct LiveGroup<'a>(&'a Session<'a>);

impl<'a> Bench<'a> for &'a Session<'a> {
    type Subject = LiveGroup<'a>;

    async fn set_up(
        self,
        _subject: GroupSpec,
        _neighbours: Vec<GroupSpec>,
    ) -> Step<(LiveGroup<'a>, Vec<Group<'a>>)> {
        Ok((LiveGroup(self), Vec::new()))
    }
}

impl<'a> Subject<'a> for LiveGroup<'a> {
    fn in_lab(&self) -> Option<&Group<'a>> {
        None
    }

    fn id(&self) -> &str {
        self.0.group.id()
    }

    fn name(&self) -> &str {
        self.id()
    }

    fn size(&self) -> u32 {
        self.0.size
    }

    fn room(&self) -> u32 {
        self.0.room()
    }

    fn needs_room(&self, count: u32) -> Step {
        self.0.needs_room(count)
    }

    fn needs_nothing_to_lose(&self) -> Step {
        if self.0.has_mock() || self.0.originals.is_empty() {
            return Ok(());
        }
        Err(Stop::Skip(
            "it could cost a machine, so it needs an empty group or a mock".into(),
        ))
    }

    fn needs_little_room(&self) -> Step {
        if self.0.has_mock() || self.room() <= 1 {
            return Ok(());
        }
        Err(Stop::Skip(
            "it could launch many machines, so it needs a nearly full group or a mock".into(),
        ))
    }

    async fn discover(&self) -> Reply<Discovery> {
        Ok(self.0.provider.node_groups().await?)
    }

    async fn owner(&self, id: &InstanceId) -> Reply<Option<String>> {
        let reply = self.0.provider.node_group_for_instance(id).await;
        let group = reply.map_err(|error| Refusal {
            call: format!("node_group_for_instance({:?})", id.as_str()),
            error,
        })?;
        Ok(group.map(|group| group.id().to_owned()))
    }

    async fn bounds(&self) -> Reply<Bounds> {
        Ok(self.0.group.bounds())
    }

    async fn increase(&self, count: u32) -> Reply {
        Ok(self.0.increase(count).await?)
    }

    async fn decrease(&self, count: u32) -> Reply<u32> {
        Ok(self.0.group.decrease_target(count).await?)
    }

    /// The protocol does not say whether an instance had gone already.
    async fn delete(&self, id: &InstanceId) -> Step<Reply<Removed>> {
        let reply = self.0.delete(id).await?;
        Ok(reply.map(|()| Removed::Now).map_err(Refusal::from))
    }

    async fn delete_all(&self, ids: &[InstanceId]) -> Step<Vec<Deletion>> {
        let mut deletions = Vec::new();
        for id in ids {
            deletions.push(Deletion::new(id.clone(), Ok(self.delete(id).await??)));
        }
        Ok(deletions)
    }

    async fn doomed_increase(&self, count: u32) -> Step<Vec<Error>> {
        // The protocol has no kind for a call that is refused at once, so that counts as surfacing.
        if self.increase(count).await.is_err() {
            return Ok(Vec::new());
        }
        let failure = self.0.eventually(async || {
            let mut instances = self.0.look().await?.instances.into_iter();
            let failure = instances.find_map(|instance| match instance.state {
                InstanceState::Failed(error) => Some(error),
                _ => None,
            });
            let failure = failure.or(self.0.group.increase_failure().await?);
            failure.ok_or_else(|| {
                Stop::Fail("the launch failed, and the provider shows no failure".into())
            })
        });
        Ok(vec![failure.await?])
    }

    async fn inject(&self, fault: Fault) -> Step<Injected> {
        self.0.inject(fault).await
    }

    async fn true_bounds(&self) -> Step<Option<Bounds>> {
        let truth = self.0.truth().await?;
        Ok(truth.map(|truth| Bounds {
            min: truth.min,
            max: truth.max,
        }))
    }

    async fn members(&self) -> Step<Vec<InstanceId>> {
        match self.0.originals.first() {
            Some(id) => Ok(vec![id.clone()]),
            None => self.0.grow(1).await,
        }
    }

    async fn spares(&self, count: u32) -> Step<Spares> {
        Ok(Spares {
            ids: self.0.grow(count).await?,
            target: self.size() + count,
        })
    }

    async fn spares_after(&self, added: u32) -> Step<Vec<InstanceId>> {
        self.0.await_newcomers(added).await
    }

    /// Checks that the target shows at once, and still shows after a refresh.
    async fn expect_shown(&self, target: u32) -> Step {
        let at_once = self.0.group.target_size().await?;
        let refreshed = self.0.look().await?.target;
        ensure!(
            at_once == target,
            "after a write to {target}, the target shows as {at_once}"
        );
        ensure!(
            refreshed == target,
            "after a write to {target} and a refresh, the target shows as {refreshed}"
        );
        Ok(())
    }

    async fn rests_at(&self, target: u32, kept: &[InstanceId]) -> Step {
        self.0.expect_rest(target, kept).await
    }
}
