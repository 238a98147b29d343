//! The lab as a bench. Its cloud is made for the check, so no guard holds anything back.

use nodelab_mock_cloud::{Fault, GroupSpec};
use nodelab_provider_api::{Bounds, Deletion, Discovery, Error, InstanceId, Removed};

use super::{Bench, Spares, Subject};
use crate::{
    group::Group,
    lab::{Injected, Lab, Reply, Step, Stop},
};

impl<'a> Bench<'a> for &'a Lab<'a> {
    type Subject = Group<'a>;

    async fn set_up(
        self,
        subject: GroupSpec,
        mut neighbours: Vec<GroupSpec>,
    ) -> Step<(Group<'a>, Vec<Group<'a>>)> {
        neighbours.insert(0, subject);
        let mut groups = self.create_many(neighbours).await?;
        self.restart().await?;
        Ok((groups.remove(0), groups))
    }
}

impl<'a> Subject<'a> for Group<'a> {
    fn in_lab(&self) -> Option<&Self> {
        Some(self)
    }

    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> &str {
        self.name
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn room(&self) -> u32 {
        self.spec.max.saturating_sub(self.size)
    }

    fn needs_room(&self, _count: u32) -> Step {
        Ok(())
    }

    fn needs_nothing_to_lose(&self) -> Step {
        Ok(())
    }

    fn needs_little_room(&self) -> Step {
        Ok(())
    }

    async fn discover(&self) -> Reply<Discovery> {
        self.lab.discover().await
    }

    async fn owner(&self, id: &InstanceId) -> Reply<Option<String>> {
        self.lab.owner(id).await
    }

    async fn bounds(&self) -> Reply<Bounds> {
        self.call("bounds", async |group| Ok(group.bounds())).await
    }

    async fn increase(&self, count: u32) -> Reply {
        Group::increase(self, count).await
    }

    async fn decrease(&self, count: u32) -> Reply<u32> {
        Group::decrease(self, count).await
    }

    async fn delete(&self, id: &InstanceId) -> Step<Reply<Removed>> {
        Ok(Group::delete(self, id).await)
    }

    async fn delete_all(&self, ids: &[InstanceId]) -> Step<Vec<Deletion>> {
        Ok(self.try_delete(ids).await?)
    }

    async fn doomed_increase(&self, count: u32) -> Step<Vec<Error>> {
        Group::doomed_increase(self, count).await
    }

    async fn inject(&self, fault: Fault) -> Step<Injected> {
        self.lab.inject(fault)
    }

    async fn true_bounds(&self) -> Step<Option<Bounds>> {
        Ok(Some(Bounds {
            min: self.spec.min,
            max: self.spec.max,
        }))
    }

    async fn members(&self) -> Step<Vec<InstanceId>> {
        Ok(self.truth().running())
    }

    async fn spares(&self, count: u32) -> Step<Spares> {
        Ok(Spares {
            ids: self.enough_originals(count)?,
            target: self.size,
        })
    }

    async fn spares_after(&self, _added: u32) -> Step<Vec<InstanceId>> {
        self.enough_originals(1)
    }

    async fn expect_shown(&self, target: u32) -> Step {
        Group::expect_shown(self, target).await
    }

    async fn rests_at(&self, target: u32, kept: &[InstanceId]) -> Step {
        self.settles_at(target).await?;
        self.expect_running(kept)
    }
}

impl Group<'_> {
    fn enough_originals(&self, count: u32) -> Step<Vec<InstanceId>> {
        if self.originals.len() < count as usize {
            let why = format!("the back end started too few instances in {}", self.name);
            return Err(Stop::Harness(why));
        }
        Ok(self.originals.clone())
    }
}
