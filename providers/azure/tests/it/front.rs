//! What the mock's front does with requests that the provider never sends.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use nodelab_mock_cloud::{
    Cloud, Fault, FaultKind, GroupSpec, MockCloud,
    clouds::azure::{Orchestration, RESOURCE_GROUP, SUBSCRIPTION},
    ledger::Event,
};
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::support::{Lab, start, workers};

const SET: &str = "Compute/virtualMachineScaleSets/workers";

/// `path` begins after `providers/Microsoft.`.
async fn send(mock: &MockCloud, verb: &str, path: &str, body: Value) -> (u16, Value) {
    let scope = format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/{RESOURCE_GROUP}");
    let request = http::Request::builder()
        .method(verb)
        .uri(format!(
            "{scope}/providers/Microsoft.{path}?api-version=2024-11-01"
        ))
        .body(Full::new(Bytes::from(body.to_string())));
    let (parts, body) = mock
        .router()
        .oneshot(request.unwrap())
        .await
        .unwrap()
        .into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    (
        parts.status.as_u16(),
        serde_json::from_slice(&body).unwrap_or_default(),
    )
}

#[tokio::test(start_paused = true)]
async fn bad_requests_get_azures_errors_and_change_nothing() {
    let mock = start([workers(Orchestration::Uniform, 0, 2, 5)]);
    let before = mock.state();
    let delete = format!("{SET}/delete");
    let new = "Compute/virtualMachineScaleSets/new";
    for (verb, path, body, status, code) in [
        (
            "PATCH",
            SET,
            json!({"sku": {"capacity": 1001}}),
            400,
            "InvalidParameter",
        ),
        (
            "PATCH",
            SET,
            json!({"sku": {"capacity": -1}}),
            400,
            "InvalidParameter",
        ),
        (
            "PATCH",
            SET,
            json!({"sku": {"capacity": 3, "name": "Huge"}}),
            400,
            "InvalidParameter",
        ),
        (
            "PATCH",
            SET,
            json!({"sku": {"capacity": 3}, "tags": {"a/b": ""}}),
            400,
            "InvalidParameter",
        ),
        (
            "PATCH",
            SET,
            json!({"sku": "user-data"}),
            400,
            "InvalidRequestContent",
        ),
        (
            "PUT",
            SET,
            json!({"properties": {"orchestrationMode": "Flexible"}}),
            409,
            "PropertyChangeNotAllowed",
        ),
        (
            "PATCH",
            new,
            json!({"sku": {"capacity": 1}}),
            404,
            "ResourceNotFound",
        ),
        (
            "PUT",
            new,
            json!({"sku": {"name": "Standard_B2s"}}),
            400,
            "LocationRequired",
        ),
        (
            "POST",
            &delete,
            json!({"instanceIds": ["0", "9"]}),
            400,
            "InvalidParameter",
        ),
        ("POST", &delete, json!({}), 400, "InvalidParameter"),
        (
            "GET",
            "Compute/galleries",
            json!({}),
            400,
            "InvalidResourceType",
        ),
    ] {
        let (got, reply) = send(&mock, verb, path, body.clone()).await;
        assert_eq!(
            (got, &reply["error"]["code"]),
            (status, &json!(code)),
            "{body}"
        );
        assert!(!reply.to_string().contains("user-data"));
    }
    assert_eq!(mock.state(), before);
}

#[test]
fn groups_that_azure_could_not_have_are_refused() {
    let mut aks_spot = GroupSpec::new("a").tag("aks-managed-poolName", "a");
    aks_spot.spot = true;
    let mut crowded = GroupSpec::new("a");
    crowded.azure.max_pods = Some(251);
    for (spec, place) in [
        (GroupSpec::new("a b"), "name"),
        (GroupSpec::new("a").tag("k8s.io/x", ""), "tags"),
        (aks_spot, "taints"),
        (crowded, "maxPods"),
    ] {
        let problem = MockCloud::builder(Cloud::Azure)
            .group(spec)
            .check()
            .unwrap_err();
        assert!(problem.to_string().contains(place), "{problem}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lower_capacity_ends_the_newest_vm_that_is_not_protected() {
    let lab = Lab::new(workers(Orchestration::Uniform, 0, 3, 5)).await;
    let ids = lab.ids();
    let protection = json!({"properties": {"protectionPolicy": {"protectFromScaleIn": true}}});
    send(
        &lab.mock,
        "PUT",
        &format!("{SET}/virtualMachines/2"),
        protection,
    )
    .await;
    send(&lab.mock, "PUT", SET, json!({"sku": {"capacity": 2}})).await;
    lab.refresh_after(60).await;
    assert_eq!(lab.ids(), [ids[0].clone(), ids[2].clone()]);
}

#[tokio::test(start_paused = true)]
async fn a_resize_without_an_etag_can_fall_into_a_window() {
    let lab = Lab::new(workers(Orchestration::Uniform, 0, 1, 9)).await;
    lab.fault(
        Fault::new(FaultKind::ExternalResize)
            .by(4)
            .before_call("resize"),
    );
    send(&lab.mock, "PATCH", SET, json!({"sku": {"capacity": 2}})).await;
    assert_eq!(lab.capacities(), [1, 5, 2]);
    assert!(
        lab.mock
            .ledger()
            .iter()
            .any(|entry| matches!(entry.event, Event::Window { .. }))
    );
}

#[tokio::test(start_paused = true)]
async fn leaked_attachments_are_listed() {
    let lab = Lab::new(workers(Orchestration::Uniform, 0, 2, 5)).await;
    lab.fault(Fault::new(FaultKind::LeakAttachments));
    send(
        &lab.mock,
        "DELETE",
        &format!("{SET}/virtualMachines/1"),
        json!({}),
    )
    .await;
    tokio::time::sleep(Duration::from_secs(60)).await;
    let (_, disks) = send(&lab.mock, "GET", "Compute/disks", json!({})).await;
    assert_eq!(disks["value"][0]["name"], "workers_1_OsDisk_1");
    let (_, cards) = send(&lab.mock, "GET", "Network/networkInterfaces", json!({})).await;
    let address = &cards["value"][0]["properties"]["ipConfigurations"][0]["properties"];
    assert_eq!(
        address["privateIPAddress"],
        json!(lab.mock.state().leftovers[0].address)
    );
}
