//! The provider against what real Azure has answered, and the mock's replies against the same.

use axum::body::{Body, to_bytes};
use http::Request;
use k8s_openapi::api::core::v1::Node;
use nodelab_mock_cloud::{
    GroupSpec, MockCloud,
    clouds::azure::{RESOURCE_GROUP, SUBSCRIPTION},
};
use nodelab_provider_api::{CloudProvider, ErrorKind, InstanceState};
use nodelab_quantity::Quantity;
use nodelab_testing::{Recordings, fields_lacking};
use serde_json::{Value, json};
use tower::ServiceExt;
use wiremock::{MockServer, ResponseTemplate};

use crate::{
    replies::{answer, count, ok, provider},
    support::{Lab, start},
};

/// Every object of a resource type, wherever a reply has it.
fn all(recordings: &Recordings, kind: &str) -> Vec<Value> {
    fn gather(value: &Value, kind: &str, found: &mut Vec<Value>) {
        match value {
            Value::Object(_) if value["type"].as_str().is_some_and(|it| it.ends_with(kind)) => {
                found.push(value.clone())
            }
            Value::Object(fields) => ["body", "value"]
                .iter()
                .filter_map(|key| fields.get(*key))
                .for_each(|it| gather(it, kind, found)),
            Value::Array(items) => items.iter().for_each(|it| gather(it, kind, found)),
            _ => {}
        }
    }
    let mut found = Vec::new();
    for name in recordings.names(&["scale-set", "exchanges-", "vm-lists"]) {
        gather(&recordings.json(&name), kind, &mut found);
    }
    assert!(found.len() > 30, "{kind}");
    found
}

fn skus(recordings: &Recordings) -> Vec<Value> {
    let lists = recordings
        .names(&["skus-"])
        .into_iter()
        .map(|name| recordings.json(&name));
    lists
        .flat_map(|list| list["value"].as_array().unwrap().clone())
        .collect()
}

fn amount(node: &Node, resource: &str) -> Quantity {
    let amounts = node.status.as_ref().unwrap().allocatable.as_ref().unwrap();
    amounts
        .get(resource)
        .map_or("0", |it| &it.0)
        .parse()
        .unwrap()
}

/// Serves a scale set as `web`, with the tag that makes it ours.
async fn serve(mut set: Value, vms: &[Value], skus: &[Value]) -> MockServer {
    set["name"] = "web".into();
    set["tags"]["cluster"] = "prod".into();
    let server = MockServer::start().await;
    for (path, reply) in [
        ("/virtualMachineScaleSets$", json!({"value": [set]})),
        ("/virtualMachineScaleSets/web$", set),
        ("/virtualMachines$", json!({"value": vms})),
        ("/skus$", json!({"value": skus})),
    ] {
        answer(&server, "GET", path, ok(reply)).await;
    }
    server
}

async fn get(mock: &MockCloud, path: &str) -> Value {
    let url = format!("/subscriptions/{SUBSCRIPTION}/{path}api-version=2025-04-01");
    let request = Request::get(url)
        .header("authorization", "Bearer nodelab")
        .body(Body::empty());
    let reply = mock.router().oneshot(request.unwrap()).await.unwrap();
    serde_json::from_slice(&to_bytes(reply.into_body(), usize::MAX).await.unwrap()).unwrap()
}

#[tokio::test]
async fn every_recorded_scale_set_and_vm_is_read() {
    let Some(recordings) = Recordings::of("azure") else {
        return;
    };
    for set in all(&recordings, "/virtualMachineScaleSets") {
        let server = serve(set.clone(), &[], &[]).await;
        let found = provider(&server).node_groups().await.unwrap();
        // Only a set with a size has a capacity to write.
        match set["sku"]["capacity"].as_u64() {
            Some(capacity) => assert_eq!(
                u64::from(found.groups[0].target_size().await.unwrap()),
                capacity
            ),
            None => assert_eq!((found.groups.len(), found.broken.len()), (0, 1)),
        }
    }
    for vm in all(&recordings, "/virtualMachines") {
        let set = json!({"location": "westus", "sku": {"name": "Standard_DS1_v2", "capacity": 1}});
        let server = serve(set, std::slice::from_ref(&vm), &[]).await;
        let instances = provider(&server)
            .node_group("web")
            .await
            .unwrap()
            .instances()
            .await
            .unwrap();
        let id = instances[0].id.as_ref().unwrap().as_str();
        assert!(
            id.eq_ignore_ascii_case(&format!("azure://{}", vm["id"].as_str().unwrap())),
            "{id}"
        );
        let state = &instances[0].state;
        let is_right = match vm["properties"]["provisioningState"].as_str().unwrap() {
            "Deleting" => *state == InstanceState::Deleting,
            "Creating" => *state == InstanceState::Creating,
            _ => matches!(state, InstanceState::Running | InstanceState::Stopped),
        };
        assert!(is_right, "{state:?}: {vm}");
    }
}

#[tokio::test]
async fn every_recorded_error_operation_and_instance_view_is_read() {
    let Some(recordings) = Recordings::of("azure") else {
        return;
    };
    let files = recordings.names(&["exchanges-"]).into_iter();
    let exchanges = files.flat_map(|name| recordings.json(&name).as_array().unwrap().clone());
    let set = |capacity: u32| json!({"location": "westus", "sku": {"name": "Standard_DS1_v2", "capacity": capacity}});
    let mut read = [0; 3];
    for exchange in exchanges {
        let url = exchange["url"].as_str().unwrap();
        let body = &exchange["body"];
        let status = u16::try_from(exchange["status"].as_u64().unwrap()).unwrap();
        if status >= 400 {
            let server = serve(set(0), &[], &[]).await;
            answer(
                &server,
                "PATCH",
                "/web$",
                ResponseTemplate::new(status).set_body_json(body),
            )
            .await;
            let error = provider(&server)
                .node_group("web")
                .await
                .unwrap()
                .increase(1)
                .await
                .unwrap_err();
            let kind = match status {
                404 if body["error"]["code"] != "ResourceGroupNotFound" => ErrorKind::NotFound,
                412 => ErrorKind::Conflict,
                _ => ErrorKind::Configuration,
            };
            assert_eq!(error.kind(), kind, "{body}");
            read[0] += 1;
        } else if url.contains("/operations/") {
            let server = serve(set(0), &[], &[]).await;
            let accepted = ResponseTemplate::new(202).insert_header(
                "azure-asyncoperation",
                format!("{}/operation", server.uri()),
            );
            answer(&server, "PATCH", "/web$", accepted).await;
            answer(&server, "GET", "/operation$", ok(body.clone())).await;
            let azure = provider(&server);
            let group = azure.node_group("web").await.unwrap();
            group.increase(1).await.unwrap();
            azure.refresh().await.unwrap();
            assert_eq!(
                (
                    count(&server, "PATCH").await,
                    group.increase_failure().await
                ),
                (1, Ok(None)),
                "{body}"
            );
            let requests = server.received_requests().await.unwrap();
            assert!(
                requests
                    .iter()
                    .any(|request| request.url.path() == "/operation")
            );
            read[1] += 1;
        } else if url.contains("/instanceView") && body["virtualMachine"].is_null() {
            let id = "/subscriptions/sub/resourceGroups/rg/providers/Microsoft.Compute/virtualMachineScaleSets/web/virtualMachines/0";
            let server = serve(
                set(1),
                &[json!({"id": id, "properties": {"instanceView": body}})],
                &[],
            )
            .await;
            let instances = provider(&server)
                .node_group("web")
                .await
                .unwrap()
                .instances()
                .await
                .unwrap();
            let is_on = body["statuses"][1]["code"] == "PowerState/running";
            assert_eq!(
                instances[0].state,
                if is_on {
                    InstanceState::Running
                } else {
                    InstanceState::Stopped
                }
            );
            read[2] += 1;
        }
    }
    assert!(!read.contains(&0), "{read:?}");
}

#[tokio::test]
async fn every_recorded_size_has_the_same_template_from_azure_and_from_the_mock() {
    let Some(recordings) = Recordings::of("azure") else {
        return;
    };
    let skus = skus(&recordings);
    // Azure has retired the A0.
    for sku in skus.iter().filter(|sku| sku["name"] != "Standard_A0") {
        let set =
            json!({"location": sku["locations"][0], "sku": {"name": sku["name"], "capacity": 0}});
        let server = serve(set, &[], std::slice::from_ref(sku)).await;
        let real = provider(&server)
            .node_group("web")
            .await
            .unwrap()
            .template()
            .await
            .unwrap()
            .node;
        let spec = json!({"name": "web", "machine": sku["name"], "max": 1});
        let lab = Lab::new(serde_json::from_value(spec).unwrap()).await;
        let mocked = lab.group.template().await.unwrap().node;
        for resource in ["cpu", "memory", "nvidia.com/gpu"] {
            assert_eq!(
                amount(&mocked, resource),
                amount(&real, resource),
                "{resource} of {}",
                sku["name"]
            );
        }
    }
}

#[tokio::test]
async fn a_template_has_no_more_than_a_recorded_aks_node() {
    let Some(recordings) = Recordings::of("azure") else {
        return;
    };
    let dump = recordings.json("aks-node-and-daemons-2021.json");
    let node = dump["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["kind"] == "Node")
        .unwrap();
    let node: Node = serde_json::from_value(node.clone()).unwrap();
    let disk = json!({"diskSizeGB": 128, "managedDisk": {"storageAccountType": "Premium_LRS"}});
    let set = json!({
        "location": "eastus2", "zones": ["2"], "tags": {"aks-managed-poolName": "agentpool"},
        "sku": {"name": "Standard_DS2_v2", "capacity": 1},
        "properties": {"virtualMachineProfile": {"storageProfile": {"osDisk": disk}}},
    });
    let server = serve(set, &[], &skus(&recordings)).await;
    let cluster = "/subscriptions/sub/resourceGroups/own/providers/Microsoft.ContainerService/managedClusters/prod";
    answer(&server, "GET", "/rg$", ok(json!({"managedBy": cluster}))).await;
    let pool = json!({"mode": "System", "osSKU": "Ubuntu", "nodeImageVersion": "any", "currentOrchestratorVersion": "1.21.2"});
    answer(
        &server,
        "GET",
        "/agentPools/agentpool$",
        ok(json!({"properties": pool})),
    )
    .await;
    let template = provider(&server)
        .node_group("web")
        .await
        .unwrap()
        .template()
        .await
        .unwrap()
        .node;
    for resource in ["cpu", "memory", "ephemeral-storage", "pods"] {
        let [predicted, real] = [&template, &node].map(|node| amount(node, resource).millis());
        assert!(
            (real / 100 * 90..=real).contains(&predicted),
            "{resource}: {predicted} of {real}"
        );
    }
    let own = template.metadata.labels.unwrap();
    let real = node.metadata.labels.unwrap();
    let lacking = Vec::from_iter(real.keys().filter(|key| !own.contains_key(*key)));
    // A kubelet may no longer give itself these.
    assert_eq!(
        lacking,
        ["kubernetes.io/role", "node-role.kubernetes.io/agent"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_mock_answers_with_the_fields_that_azure_usually_has() {
    let Some(recordings) = Recordings::of("azure") else {
        return;
    };
    let mock = start([GroupSpec::new("web").size(1)]);
    let set = format!(
        "resourceGroups/{RESOURCE_GROUP}/providers/Microsoft.Compute/virtualMachineScaleSets/web"
    );
    let vms = get(&mock, &format!("{set}/virtualMachines?")).await;
    let sizes = get(&mock, "providers/Microsoft.Compute/skus?").await;
    let mut lacking = fields_lacking(
        &get(&mock, &format!("{set}?")).await,
        &all(&recordings, "/virtualMachineScaleSets"),
    );
    lacking.extend(fields_lacking(
        &vms["value"],
        &all(&recordings, "/virtualMachines"),
    ));
    lacking.extend(fields_lacking(&sizes["value"], &skus(&recordings)));
    // The mock has no load balancers.
    lacking.retain(|path| !path.contains("loadBalancer"));
    assert_eq!(lacking, [""; 0]);
    assert!(vms["value"][0]["etag"].is_string());
}
