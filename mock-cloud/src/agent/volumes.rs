//! Stands in for the CSI drivers: a Node says how many disks it attaches, and a claim gets its volume.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim},
    storage::v1::{CSINode, StorageClass},
};
use kube::{
    Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
    runtime::watcher::{self, Event},
};
use nodelab_objects::{Api, Decode, annotations, labels};
use serde_json::{Value, json};

use super::{Agent, RETRY_AFTER, unless_gone, unless_there};
use crate::world::NodeFacts;

const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// The drivers whose volumes are file shares, which every zone reaches.
const SHARE_DRIVERS: [&str; 4] = [
    "efs.csi.aws.com",
    "file.csi.azure.com",
    "filestore.csi.storage.gke.io",
    "nfs.csi.k8s.io",
];
const ATTEMPTS: u32 = 5;

fn object<K: Decode>(value: &Value) -> K {
    K::from_value(value).expect("the objects of this file are well formed")
}

impl Agent {
    /// Whether the agent stands in for the CSI drivers. It does not in a shared cluster, where a real driver
    /// would make real disks for a mock's Node.
    pub(super) fn runs_drivers(&self) -> bool {
        self.mock.reservation().is_none()
    }

    pub(super) async fn register_driver(&self, facts: &NodeFacts) -> kube::Result<()> {
        if !self.runs_drivers() {
            return Ok(());
        }
        let Some((driver, limit)) = facts.kubelet.volumes else {
            return Ok(());
        };
        let driver = json!({"name": driver, "nodeID": facts.name, "topologyKeys": [labels::ZONE], "allocatable": {"count": limit}});
        let node =
            object(&json!({"metadata": {"name": facts.name}, "spec": {"drivers": [driver]}}));
        unless_there(
            Api::<CSINode>::all(self.cluster.clone())
                .create(&PostParams::default(), &node)
                .await,
        )
    }

    pub(super) async fn remove_driver(&self, facts: &NodeFacts) -> kube::Result<()> {
        if facts.kubelet.volumes.is_none() || !self.runs_drivers() {
            return Ok(());
        }
        unless_gone(
            Api::<CSINode>::all(self.cluster.clone())
                .delete(&facts.name, &DeleteParams::default())
                .await,
        )
    }
}

/// Makes and deletes the volumes of every class, whatever driver it names.
pub(super) async fn provision(cluster: Client, usual_zone: Option<String>) {
    let mut events =
        Api::<PersistentVolumeClaim>::all(cluster.clone()).follow(watcher::Config::default());
    while let Some(event) = events.next().await {
        for attempt in 1..=ATTEMPTS {
            let outcome = match &event {
                Ok(Event::Apply(claim) | Event::InitApply(claim)) => {
                    make_volume(&cluster, claim, usual_zone.as_deref()).await
                }
                Ok(Event::Delete(claim)) => delete_volume(&cluster, claim).await,
                Ok(_) => break,
                Err(_) => {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    break;
                }
            };
            let Err(error) = outcome else { break };
            tracing::debug!(%error, attempt, "a volume could not be made or deleted");
            tokio::time::sleep(RETRY_AFTER * attempt).await;
        }
    }
}

fn volume_name(claim: &PersistentVolumeClaim) -> String {
    format!("pvc-{}", claim.uid().unwrap_or_default())
}

async fn make_volume(
    cluster: &Client,
    claim: &PersistentVolumeClaim,
    usual_zone: Option<&str>,
) -> kube::Result<()> {
    let spec = claim
        .spec
        .as_ref()
        .filter(|spec| spec.volume_name.is_none());
    let Some((spec, driver)) = spec.zip(claim.annotations().get(annotations::STORAGE_PROVISIONER))
    else {
        return Ok(());
    };
    let classes = Api::<StorageClass>::all(cluster.clone());
    let nodes = Api::<Node>::all(cluster.clone());
    let class = classes
        .get(spec.storage_class_name.as_deref().unwrap_or_default())
        .await?;
    let zone_of = |node: &Node| node.labels().get(labels::ZONE).cloned();
    let zone = match claim.annotations().get(annotations::SELECTED_NODE) {
        Some(name) => match nodes.get_opt(name).await? {
            Some(node) => zone_of(&node),
            None => return ask_for_another_node(cluster, claim).await,
        },
        None if class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer") => {
            return Ok(());
        }
        None => {
            let in_use = nodes
                .list(&ListParams::default())
                .await?
                .iter()
                .filter_map(zone_of)
                .min();
            allowed_zone(&class)
                .or(in_use)
                .or(usual_zone.map(str::to_owned))
        }
    };
    let is_share = SHARE_DRIVERS.contains(&driver.as_str())
        || spec
            .access_modes
            .iter()
            .flatten()
            .any(|mode| mode == "ReadWriteMany");
    let zone = if is_share { None } else { zone };
    let affinity = zone.map(|zone| {
        let in_zone = json!({"key": labels::ZONE, "operator": "In", "values": [zone]});
        json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [in_zone]}]}})
    });
    let name = volume_name(claim);
    let volume = object(&json!({
        "metadata": {"name": name, "annotations": {PROVISIONED_BY: driver}},
        "spec": {
            "capacity": spec.resources.as_ref().map(|it| &it.requests),
            "accessModes": spec.access_modes, "volumeMode": spec.volume_mode,
            "storageClassName": spec.storage_class_name,
            "persistentVolumeReclaimPolicy": class.reclaim_policy,
            "csi": {"driver": driver, "volumeHandle": name},
            "nodeAffinity": affinity,
            "claimRef": {
                "apiVersion": "v1", "kind": "PersistentVolumeClaim",
                "namespace": claim.namespace(), "name": claim.name_any(), "uid": claim.uid(),
            },
        },
    }));
    unless_there(
        Api::<PersistentVolume>::all(cluster.clone())
            .create(&PostParams::default(), &volume)
            .await,
    )
}

fn allowed_zone(class: &StorageClass) -> Option<String> {
    let terms = class.allowed_topologies.iter().flatten();
    let mut requirements = terms.flat_map(|term| term.match_label_expressions.iter().flatten());
    requirements
        .find(|it| it.key.ends_with("/zone"))?
        .values
        .first()
        .cloned()
}

/// The scheduler chooses again once the claim names no node.
async fn ask_for_another_node(cluster: &Client, claim: &PersistentVolumeClaim) -> kube::Result<()> {
    let claims = Api::<PersistentVolumeClaim>::namespaced(
        cluster.clone(),
        &claim.namespace().unwrap_or_default(),
    );
    let patch =
        Patch::Merge(json!({"metadata": {"annotations": {annotations::SELECTED_NODE: null}}}));
    unless_gone(
        claims
            .patch(&claim.name_any(), &PatchParams::default(), &patch)
            .await,
    )
}

async fn delete_volume(cluster: &Client, claim: &PersistentVolumeClaim) -> kube::Result<()> {
    let volumes = Api::<PersistentVolume>::all(cluster.clone());
    let name = volume_name(claim);
    let policy = volumes
        .get_opt(&name)
        .await?
        .and_then(|volume| volume.spec?.persistent_volume_reclaim_policy);
    if policy.as_deref() != Some("Delete") {
        return Ok(());
    }
    unless_gone(volumes.delete(&name, &DeleteParams::default()).await)
}
