//! Takes whatever runs have left in a cluster out again.

use std::{collections::BTreeSet, time::Duration};

use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams},
    discovery::{self, Scope, verbs},
};
use serde_json::json;

use super::OWNED;

/// Removes everything that nodelab has created in a cluster, and the pods on its Nodes. Returns how many of
/// nodelab's own objects it removed.
pub fn clean_up(client: &Client) -> BoxFuture<'_, Result<usize, kube::Error>> {
    Box::pin(remove_owned(client))
}

async fn remove_owned(client: &Client) -> Result<usize, kube::Error> {
    let mut kinds = Vec::new();
    let groups = client
        .list_api_groups()
        .await?
        .groups
        .into_iter()
        .map(|group| group.name);
    for name in groups.chain([String::new()]) {
        // An aggregated API that is down holds nothing of ours.
        let Ok(group) = discovery::group(client, &name).await else {
            continue;
        };
        let can_delete = |(_, capabilities): &(_, discovery::ApiCapabilities)| {
            capabilities.supports_operation(verbs::LIST)
                && capabilities.supports_operation(verbs::DELETE)
        };
        kinds.extend(group.recommended_resources().into_iter().filter(can_delete));
    }
    // Owners go before what they would make again, and definitions last.
    kinds.sort_by_key(|(resource, _)| {
        [
            "ReplicaSet",
            "Pod",
            "Node",
            "Namespace",
            "CustomResourceDefinition",
        ]
        .iter()
        .position(|kind| *kind == resource.kind)
    });
    let mut removed = BTreeSet::new();
    let mut nodes = BTreeSet::new();
    for _ in 0..60 {
        let mut found = false;
        for (resource, capabilities) in &kinds {
            let ours = Api::<DynamicObject>::all_with(client.clone(), resource)
                .list(&ListParams::default().labels(OWNED))
                .await;
            for object in unless_gone(ours)?.into_iter().flatten() {
                let api = match object.namespace() {
                    Some(namespace) if capabilities.scope == Scope::Namespaced => {
                        Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, resource)
                    }
                    _ => Api::all_with(client.clone(), resource),
                };
                remove(&api, &object, &resource.kind).await?;
                removed.insert(object.uid());
                if resource.kind == "Node" {
                    nodes.insert(object.name_any());
                }
                found = true;
            }
        }
        for node in &nodes {
            found |= remove_pods_on(client, node).await?;
        }
        if !found {
            return Ok(removed.len());
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    Err(kube::Error::Service(
        "objects labelled nodelab.dev/owned keep coming back; is a run still going?".into(),
    ))
}

/// The cluster's own DaemonSets put pods on the mock's Nodes. They would stay for a minute after
/// the Node, and be found on the next run's Node of that name. Returns whether there were any.
async fn remove_pods_on(client: &Client, node: &str) -> kube::Result<bool> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
    let pods = nodelab_objects::Api::<Pod>::all(client.clone())
        .list(&on_node)
        .await?;
    for pod in &pods {
        let api = nodelab_objects::Api::<Pod>::namespaced(
            client.clone(),
            &pod.namespace().unwrap_or_default(),
        );
        let at_once = DeleteParams::background().grace_period(0);
        unless_gone(api.delete(&pod.name_any(), &at_once).await)?;
    }
    Ok(!pods.items.is_empty())
}

async fn remove(api: &Api<DynamicObject>, object: &DynamicObject, kind: &str) -> kube::Result<()> {
    let name = object.name_any();
    if !object.finalizers().is_empty() && kind != "CustomResourceDefinition" {
        let release = Patch::Merge(json!({"metadata": {"finalizers": null}}));
        unless_gone(api.patch(&name, &PatchParams::default(), &release).await)?;
    }
    unless_gone(
        api.delete(&name, &DeleteParams::background().grace_period(0))
            .await,
    )
    .map(drop)
}

/// A namespace that is already being deleted answers 409.
fn unless_gone<T>(outcome: kube::Result<T>) -> kube::Result<Option<T>> {
    match outcome {
        Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => Ok(None),
        outcome => outcome.map(Some),
    }
}
