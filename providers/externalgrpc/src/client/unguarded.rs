//! The standard protocol with nothing in between, so that a test sees the server's own conduct.

use std::sync::Arc;

use async_trait::async_trait;
use nodelab_provider_api::{
    Bounds, CloudProvider, Deletion, Discovery, Error, Instance, InstanceId, NodeGroup, NodeInfo,
    Removed, Result,
};

use super::{
    NAME,
    link::{Link, node_for},
    standard::Standard,
};
use crate::wire::pb;

#[derive(Clone)]
pub(super) struct Unguarded {
    pub(super) link: Link,
    pub(super) reader: Arc<Standard>,
}

struct Group {
    server: Unguarded,
    wire: pb::NodeGroup,
}

impl Unguarded {
    fn group(&self, wire: pb::NodeGroup) -> Arc<dyn NodeGroup> {
        Arc::new(Group {
            server: self.clone(),
            wire,
        })
    }
}

#[async_trait]
impl CloudProvider for Unguarded {
    fn name(&self) -> &str {
        NAME
    }

    async fn refresh(&self) -> Result<()> {
        self.link.refresh().await
    }

    async fn node_groups(&self) -> Result<Discovery> {
        let reply = self.link.groups(pb::NodeGroupsRequest::default()).await?;
        let groups = reply.node_groups.into_iter().map(|wire| self.group(wire));
        Ok(Discovery::new(groups.collect(), Vec::new()))
    }

    async fn node_group_for_instance(&self, id: &InstanceId) -> Result<Option<Arc<dyn NodeGroup>>> {
        let request = pb::NodeGroupForNodeRequest {
            node: Some(node_for(id.as_str())),
        };
        let reply = self
            .link
            .read(|mut rpc| async move { rpc.node_group_for_node(request).await });
        let group = reply.await?.node_group.filter(|wire| !wire.id.is_empty());
        Ok(group.map(|wire| self.group(wire)))
    }
}

#[async_trait]
impl NodeGroup for Group {
    fn id(&self) -> &str {
        &self.wire.id
    }

    /// Bounds that make no sense fail every read of the group.
    fn bounds(&self) -> Bounds {
        let [min, max] =
            [self.wire.min_size, self.wire.max_size].map(|size| size.try_into().unwrap_or(0));
        Bounds { min, max }
    }

    async fn target_size(&self) -> Result<u32> {
        Ok(self.server.reader.sizes(&self.wire).await?.target)
    }

    async fn instances(&self) -> Result<Vec<Instance>> {
        Ok(self.server.reader.sizes(&self.wire).await?.instances)
    }

    async fn template(&self) -> Result<NodeInfo> {
        self.server.reader.template_of(self.id()).await
    }

    async fn increase(&self, count: u32) -> Result<()> {
        self.server.link.increase(self.id(), count, false).await
    }

    async fn decrease_target(&self, count: u32) -> Result<u32> {
        self.server
            .link
            .decrease(self.id(), count)
            .await
            .map(|_| count)
    }

    async fn delete(&self, ids: &[InstanceId]) -> Result<Vec<Deletion>> {
        let nodes = ids.iter().map(|id| node_for(id.as_str())).collect();
        let reply = self
            .server
            .link
            .delete(self.id(), nodes, pb::ExtDeleteMode::Standard)
            .await;
        let outcome = reply.map(|_| Removed::Now);
        Ok(ids
            .iter()
            .map(|id| Deletion::new(id.clone(), outcome.clone()))
            .collect())
    }

    async fn replace(&self, _id: &InstanceId) -> Result<()> {
        Err(Error::unsupported("replace in the standard protocol"))
    }
}
