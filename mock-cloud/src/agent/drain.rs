//! Evicts the pods of Nodes that the cloud is upgrading.

use k8s_openapi::api::core::v1::Pod;
use kube::{
    ResourceExt,
    api::{EvictParams, ListParams},
};
use nodelab_objects::{Api, annotations};

use super::{Agent, NodeKey};

impl Agent {
    /// Tries once to evict each pod. An eviction that a disruption budget refuses is retried at the next call.
    pub(super) async fn drain_nodes(&self) -> kube::Result<()> {
        for key in &self.draining {
            let (NodeKey::Instance(serial), Some(node)) = (key, self.nodes.get(key)) else {
                continue;
            };
            let on_node = ListParams::default().fields(&format!("spec.nodeName={}", node.name));
            let mut pods = Api::<Pod>::all(self.cluster.clone())
                .list(&on_node)
                .await?
                .items;
            pods.retain(has_to_leave);
            for pod in pods
                .iter()
                .filter(|it| it.metadata.deletion_timestamp.is_none())
            {
                let api = kube::Api::<Pod>::namespaced(
                    self.cluster.clone(),
                    &pod.namespace().unwrap_or_default(),
                );
                if let Err(error) = api.evict(&pod.name_any(), &EvictParams::default()).await {
                    tracing::debug!(%error, "an upgrade could not evict a pod");
                }
            }
            self.mock.with_world(|world| {
                if let Some(instance) = world.fleet.instance_mut(*serial) {
                    instance.is_drained = pods.is_empty();
                }
            });
        }
        Ok(())
    }
}

fn has_to_leave(pod: &Pod) -> bool {
    !pod.annotations().contains_key(annotations::MIRROR_POD)
        && pod
            .owner_references()
            .iter()
            .all(|owner| owner.kind != "DaemonSet")
}
