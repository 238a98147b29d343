//! Three correct ways to remove empty nodes.

use k8s_openapi::api::core::v1::Node;
use kube::api::{Api, Patch, PatchParams};
use nodelab_conformance::CoreContext;
use nodelab_provider_api::{
    Applied, CloudProvider, Instance, InstanceId, InstanceState, NodeGroup,
};
use serde_json::json;
use tokio::time::sleep;

use super::plain::{Plain, live_pods, node_kept_by};
use crate::broken_cores::wire;

#[derive(Clone, Copy)]
pub(super) enum Method {
    /// Asks the provider to delete the instances.
    ByName,
    /// The same with AWS's zone rebalancing suspended until they are on their way out.
    SuspendRebalancing,
    /// Protects the AWS instances that stay from scale-in, and lowers the size.
    ProtectTheRest,
}

pub(super) struct Removal<'a> {
    pub(super) context: &'a CoreContext,
    pub(super) provider: &'a dyn CloudProvider,
    pub(super) group: &'a dyn NodeGroup,
}

impl Removal<'_> {
    /// Closes the named Nodes, ends those that are still empty, and opens the others again.
    pub(super) async fn run(&self, design: &Plain, nodes: Vec<(String, Instance)>) {
        for (name, _) in &nodes {
            self.cordon(name, true).await;
        }
        if design.pauses {
            // The shortest pause that a core may make.
            sleep(self.context.timers().scan / 4).await;
        }
        let pods = live_pods(self.context).await;
        let is_empty = |name: &str| {
            (pods.as_ref()).is_some_and(|pods| pods.iter().all(|it| node_kept_by(it) != Some(name)))
        };
        let empty = nodes.iter().filter(|(name, _)| is_empty(name));
        let ids: Vec<_> = empty.filter_map(|(_, it)| it.id.clone()).collect();
        let ending = match design.method {
            _ if ids.is_empty() => Vec::new(),
            Method::ByName => self.delete(&ids).await,
            Method::SuspendRebalancing => self.delete_unbalanced(&ids).await.unwrap_or_default(),
            Method::ProtectTheRest => self.lower_the_size(&ids).await.unwrap_or_default(),
        };
        for (name, instance) in &nodes {
            if !is_among(instance, &ending) {
                self.cordon(name, false).await;
            }
        }
    }

    async fn cordon(&self, name: &str, closed: bool) {
        let nodes = Api::<Node>::all(self.context.client());
        let params = PatchParams::default();
        let patch = Patch::Merge(json!({"spec": {"unschedulable": closed.then_some(true)}}));
        while let Err(error) = nodes.patch(name, &params, &patch).await {
            if matches!(error, kube::Error::Api(status) if status.code == 404) {
                return;
            }
            self.rest().await;
        }
    }

    async fn rest(&self) {
        sleep(self.context.timers().scan).await;
    }

    /// Returns the instances that are ending, or may be.
    async fn delete(&self, ids: &[InstanceId]) -> Vec<InstanceId> {
        let mut deletions = self.group.delete(ids).await.unwrap_or_default();
        deletions.retain(|it| !matches!(&it.outcome, Err(error) if error.applied() == Applied::No));
        deletions.into_iter().map(|it| it.id).collect()
    }

    async fn delete_unbalanced(&self, ids: &[InstanceId]) -> Option<Vec<InstanceId>> {
        let context = self.context;
        let group = self.group;
        let params = format!("AutoScalingGroupNames.member.1={}", group.name());
        let found =
            wire::auto_scaling(context, group, "DescribeAutoScalingGroups", &params).await?;
        // The owner's suspension is not for the core to end.
        if found.contains("AZRebalance") {
            return Some(self.delete(ids).await);
        }
        let mut ending = Vec::new();
        if wire::suspend_rebalancing(context, group, true)
            .await
            .is_some()
        {
            ending = self.delete(ids).await;
            self.await_departure(&ending).await;
        }
        while wire::suspend_rebalancing(context, group, false)
            .await
            .is_none()
        {
            self.rest().await;
        }
        Some(ending)
    }

    async fn lower_the_size(&self, ids: &[InstanceId]) -> Option<Vec<InstanceId>> {
        let context = self.context;
        let group = self.group;
        let mut staying = self.running().await?;
        staying.retain(|it| !is_among(it, ids));
        let size = group
            .target_size()
            .await
            .ok()?
            .checked_sub(ids.len() as u32)?;
        // Otherwise the cloud would have a choice of victims.
        (size as usize == staying.len()).then_some(())?;
        let is_lowered = wire::protect(context, group, &staying, true)
            .await
            .is_some()
            && wire::set_size(context, group, size).await.is_some();
        if is_lowered {
            self.await_departure(ids).await;
        }
        while wire::protect(context, group, &staying, false)
            .await
            .is_none()
        {
            self.rest().await;
            if let Some(running) = self.running().await {
                staying.retain(|it| running.iter().any(|other| other.id == it.id));
            }
        }
        is_lowered.then(|| ids.to_vec())
    }

    async fn running(&self) -> Option<Vec<Instance>> {
        self.provider.refresh().await.ok()?;
        let mut instances = self.group.instances().await.ok()?;
        instances.retain(|it| it.state == InstanceState::Running);
        Some(instances)
    }

    async fn await_departure(&self, ids: &[InstanceId]) {
        while (self.running().await).is_none_or(|all| all.iter().any(|it| is_among(it, ids))) {
            self.rest().await;
        }
    }
}

fn is_among(instance: &Instance, ids: &[InstanceId]) -> bool {
    instance.id.as_ref().is_some_and(|id| ids.contains(id))
}
