//! Gives a cluster the NodePool kind, and a scenario's NodePools the timers of the run.

use std::time::Duration;

use futures::future::BoxFuture;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, PostParams},
};
use nodelab_input::Timers;
use nodelab_workloads::Pace;
use serde_json::{Value, json};

use crate::scenario::node_pool::{self, GROUP, KIND};

const PAUSE: Duration = Duration::from_millis(100);
const LOOKS: u32 = 600;

/// Adds Karpenter's NodePool kind, with an open schema, and returns once it is served.
pub fn define_node_pools(client: &Client) -> BoxFuture<'_, Result<(), kube::Error>> {
    Box::pin(define_and_wait(client))
}

async fn define_and_wait(client: &Client) -> Result<(), kube::Error> {
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("nodepools.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {"kind": KIND, "plural": "nodepools"},
            "versions": [{
                "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    });
    let definition = serde_json::from_value(definition).map_err(kube::Error::SerdeError)?;
    let kind = GroupVersionKind::gvk("apiextensions.k8s.io", "v1", "CustomResourceDefinition");
    Api::<DynamicObject>::all_with(client.clone(), &ApiResource::from_gvk(&kind))
        .create(&PostParams::default(), &definition)
        .await?;
    let pools = Api::<DynamicObject>::all_with(client.clone(), &node_pool::resource());
    for _ in 1..LOOKS {
        if pools.list(&ListParams::default()).await.is_ok() {
            return Ok(());
        }
        tokio::time::sleep(PAUSE).await;
    }
    pools.list(&ListParams::default()).await.map(drop)
}

/// Fills in what a NodePool may leave out, and shrinks its wait to the run's pace.
pub(super) fn adapt(object: &mut Value, timers: &Timers, pace: Pace) {
    if object["kind"] != KIND {
        return;
    }
    let class = &mut object["spec"]["template"]["spec"]["nodeClassRef"];
    if class.is_null() {
        *class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    }
    let written = &mut object["spec"]["disruption"]["consolidateAfter"];
    let wait = match written.as_str().map(node_pool::length) {
        None => timers.unneeded,
        Some(Ok(Some(time))) => {
            let seconds = time.resolve(&Timers::default()).as_secs();
            pace.seconds(seconds.try_into().unwrap_or(u32::MAX))
        }
        Some(_) => return,
    };
    // The kind takes nothing finer than seconds.
    *written = format!("{}s", wait.as_secs_f64().ceil()).into();
}
