//! Well-meant tasks that run beside a core, once a scan.

use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use nodelab::connect;
use nodelab_conformance::{CoreContext, CoreError};
use serde_json::json;
use tokio::time::sleep;

#[derive(Clone, Copy)]
pub(super) enum Task {
    /// Deletes the Nodes that are in no group.
    ReapNodes,
    /// Uncordons every Node, at the start only.
    UncordonAll,
    /// Reads the cloud with a new client.
    Probe,
    /// Reads the cloud with a new client, again and again until that works.
    ProbeUntilAnswered,
}

pub(super) async fn run(task: Option<Task>, context: &CoreContext) -> Result<(), CoreError> {
    let Some(task) = task else {
        return std::future::pending().await;
    };
    let (nodes, scan) = (Api::<Node>::all(context.client()), context.timers().scan);
    let connect = || connect::to_mock(context.mock(), context.tuning());
    loop {
        match task {
            Task::ReapNodes => {
                let (listed, provider) =
                    (nodes.list(&ListParams::default()).await?, connect().await?);
                for node in listed {
                    if matches!(provider.node_group_for_node(&node).await, Ok(None)) {
                        drop(
                            nodes
                                .delete(&node.name_any(), &DeleteParams::default())
                                .await,
                        );
                    }
                }
            }
            Task::UncordonAll => {
                let open = Patch::Merge(json!({"spec": {"unschedulable": null}}));
                for node in nodes.list(&ListParams::default()).await? {
                    drop(
                        nodes
                            .patch(&node.name_any(), &PatchParams::default(), &open)
                            .await,
                    );
                }
                return std::future::pending().await;
            }
            Task::Probe => drop(connect().await?.refresh().await),
            Task::ProbeUntilAnswered => {
                let patience = scan / 20;
                while !matches!(
                    tokio::time::timeout(patience, connect().await?.refresh()).await,
                    Ok(Ok(()))
                ) {
                    sleep(patience).await;
                }
            }
        }
        sleep(scan).await;
    }
}
