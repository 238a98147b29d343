//! What AKS says about its pools. A scale set with AKS's tag is the pool that the tag names.

use axum::{Json, response::IntoResponse};
use serde_json::json;

use super::{
    super::{RESOURCE_GROUP, SUBSCRIPTION, kubelet, tags::AKS_POOL},
    Reply, Request,
};
use crate::{
    CallClass, MockCloud, Taint,
    world::{Call, Group, Refusal},
};

const POOL_TYPE: &str = "Microsoft.ContainerService/managedClusters/agentPools";

fn cluster_id() -> String {
    let cluster = MockCloud::CLUSTER;
    format!(
        "/subscriptions/{SUBSCRIPTION}/resourceGroups/{cluster}/providers/Microsoft.ContainerService/managedClusters/{cluster}"
    )
}

/// The resource group of the nodes, which names the cluster that manages it.
pub(super) async fn resource_group(request: &Request) -> Reply {
    let call = Call::new(
        CallClass::Read,
        "Microsoft.Resources/subscriptions/resourceGroups/read",
    );
    let read = request.mock.read(call, |fleet, _| {
        let group = json!({
            "id": format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/{RESOURCE_GROUP}"),
            "name": RESOURCE_GROUP,
            "type": "Microsoft.Resources/resourceGroups",
            "location": fleet.region,
            "managedBy": cluster_id(),
            "properties": {"provisioningState": "Succeeded"},
        });
        Ok(Json(group).into_response())
    });
    read.await
}

pub(super) async fn pool(request: &Request, name: &str) -> Reply {
    let call = Call::new(CallClass::Read, format!("{POOL_TYPE}/read"));
    let read = request.mock.read(call, |fleet, _| {
        let is_it = |set: &&Group| {
            (set.spec.tags.get(AKS_POOL)).is_some_and(|it| it.eq_ignore_ascii_case(name))
        };
        let missing = || Refusal::native(404, "NotFound", "The agent pool was not found.");
        let set = fleet.groups().find(is_it).ok_or_else(missing)?;
        let spec = &set.spec;
        let taints = (spec.taints.iter())
            .map(|Taint { key, value, effect }| format!("{key}={value}:{effect}"));
        let pool = json!({
            "id": format!("{}/agentPools/{name}", cluster_id()),
            "name": name,
            "type": POOL_TYPE,
            "properties": {
                "count": set.target,
                "vmSize": set.machine.name,
                "osDiskSizeGB": spec.azure.os_disk_gb(),
                "maxPods": kubelet::max_pods(spec),
                "type": "VirtualMachineScaleSets",
                "mode": "User",
                "osType": if spec.azure.windows { "Windows" } else { "Linux" },
                "osSKU": kubelet::os_sku(spec),
                "scaleSetPriority": if spec.spot { "Spot" } else { "Regular" },
                "currentOrchestratorVersion": "1.34.0",
                "nodeLabels": spec.labels,
                "nodeTaints": Vec::from_iter(taints),
                "provisioningState": "Succeeded",
            },
        });
        Ok(Json(pool).into_response())
    });
    read.await
}
