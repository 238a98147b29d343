//! The provider against what real Compute Engine has answered, and the mock's replies against the same.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use http::Request;
use k8s_openapi::api::core::v1::Node;
use nodelab_gce::Builder;
use nodelab_mock_cloud::{GroupSpec, MockCloud, clouds::gce::PROJECT};
use nodelab_provider_api::{InstanceState, NodeGroup, driver::Tuning};
use nodelab_quantity::Quantity;
use nodelab_testing::{Recordings, fields_lacking};
use serde_json::{Value, json};
use tower::ServiceExt;
use wiremock::MockServer;

use crate::{
    replies::{ok, serve},
    support::Lab,
};

/// The items of plain and of aggregated lists.
fn all(recordings: &Recordings, name: &str) -> Vec<Value> {
    let items = |name: String| match recordings.json(&name)["items"].take() {
        Value::Object(scopes) => scopes
            .values()
            .filter_map(|it| it["instanceGroupManagers"].as_array())
            .flatten()
            .cloned()
            .collect(),
        items => items.as_array().unwrap().clone(),
    };
    recordings
        .names(&[name])
        .into_iter()
        .flat_map(items)
        .collect()
}

fn amount(node: &Node, resource: &str) -> i64 {
    let amounts = node.status.as_ref().unwrap().allocatable.as_ref().unwrap();
    amounts[resource].0.parse::<Quantity>().unwrap().millis()
}

fn label<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    node.metadata.labels.as_ref()?.get(key).map(String::as_str)
}

/// Serves one group with these members and this template, and every recorded operation and type.
async fn group(
    recordings: &Recordings,
    manager: &Value,
    members: &Value,
    template: &Value,
) -> (MockServer, Arc<dyn NodeGroup>) {
    let server = MockServer::start().await;
    let link = manager["selfLink"].as_str().unwrap();
    let [project, scope, place, _, name] = link
        .split("/projects/")
        .nth(1)
        .unwrap()
        .split('/')
        .collect::<Vec<_>>()[..]
    else {
        panic!("{link}")
    };
    let listing =
        json!({"items": {format!("{scope}/{place}"): {"instanceGroupManagers": [manager]}}});
    serve(&server, "aggregated/instanceGroupManagers", ok(listing)).await;
    serve(
        &server,
        &format!("instanceGroupManagers/{name}"),
        ok(manager.clone()),
    )
    .await;
    serve(&server, "listManagedInstances", ok(members.clone())).await;
    serve(
        &server,
        "/operations",
        ok(recordings.json("operations.json")),
    )
    .await;
    serve(&server, "instanceTemplates/[^/]*", ok(template.clone())).await;
    for machine in all(recordings, "machine-types") {
        serve(
            &server,
            &format!("machineTypes/{}", machine["name"].as_str().unwrap()),
            ok(machine),
        )
        .await;
    }
    serve(
        &server,
        "machineTypes/[^/]*",
        ok(json!({"guestCpus": 2, "memoryMb": 4096})),
    )
    .await;
    let builder = Builder::new()
        .project(project)
        .discovery("mig:namePrefix=.,min=0,max=99".parse().unwrap());
    let builder = builder
        .endpoint(server.uri())
        .access_token("token")
        .tuning(Tuning::default().faster(1000));
    let mut found = builder.build().await.unwrap().node_groups().await.unwrap();
    assert!(found.broken.is_empty(), "{:?}", found.broken);
    (server, found.groups.remove(0))
}

async fn template_of(recordings: &Recordings, template: &Value) -> Node {
    let manager = &all(recordings, "gke2-migs")[0];
    let (_server, group) = group(recordings, manager, &json!({}), template).await;
    group.template().await.unwrap().node
}

async fn call(mock: &MockCloud, method: &str, path: &str) -> Value {
    let request = Request::builder()
        .method(method)
        .uri(format!("/compute/v1/projects/{PROJECT}/{path}"));
    let request = request
        .header("authorization", "Bearer nodelab")
        .body(Body::empty());
    let reply = mock.router().oneshot(request.unwrap()).await.unwrap();
    serde_json::from_slice(&to_bytes(reply.into_body(), usize::MAX).await.unwrap()).unwrap()
}

#[tokio::test]
async fn every_recorded_group_template_and_member_is_read() {
    let Some(recordings) = Recordings::of("gce") else {
        return;
    };
    // Their recorder blanked each kube-env.
    let unredacted = json!(all(&recordings, "-templates"))
        .to_string()
        .replace(r#""value":"REDACTED""#, r#""value":"A: b""#);
    let templates = serde_json::from_str::<Vec<Value>>(&unredacted).unwrap();
    let members = recordings.json("libcloud-managed-instances.json");
    for mut manager in all(&recordings, "-migs") {
        // A group that Google's own autoscaler sizes is refused.
        manager["status"]["autoscaler"] = Value::Null;
        let (_server, group) = group(&recordings, &manager, &members, &templates[0]).await;
        assert_eq!(
            json!(group.target_size().await.unwrap()),
            manager["targetSize"]
        );
        let instances = group.instances().await.unwrap();
        let running = instances
            .iter()
            .filter(|it| it.state == InstanceState::Running);
        assert_eq!(
            running.count(),
            members["managedInstances"].as_array().unwrap().len()
        );
    }
    for template in &templates {
        let node = template_of(&recordings, template).await;
        assert_eq!(
            label(&node, "node.kubernetes.io/instance-type"),
            template["properties"]["machineType"].as_str()
        );
    }
}

#[tokio::test]
async fn a_recorded_kube_env_gives_its_labels_and_reservations() {
    let Some(recordings) = Recordings::of("gce") else {
        return;
    };
    let instance = recordings.json("gke-instance-with-kube-env-2025.json");
    let disk = json!({"boot": true, "initializeParams": {"diskSizeGb": instance["disks"][0]["diskSizeGb"]}});
    let properties =
        json!({"machineType": "e2-medium", "metadata": instance["metadata"], "disks": [disk]});
    let node = template_of(&recordings, &json!({"properties": properties})).await;
    assert_eq!(
        label(&node, "cloud.google.com/gke-nodepool"),
        Some("default-pool")
    );
    assert_eq!(
        (amount(&node, "cpu"), amount(&node, "pods")),
        (940, 110_000)
    );
}

#[tokio::test]
async fn a_template_has_no_more_than_a_recorded_gke_node() {
    let Some(recordings) = Recordings::of("gce") else {
        return;
    };
    let nodes = all(&recordings, "gke-nodes-and-daemons")
        .into_iter()
        .filter(|it| it["kind"] == "Node");
    // What GKE reserved on a g1-small with a disk of 32 GB.
    let kube_env = "AUTOSCALER_ENV_VARS: kube_reserved=cpu=60m,memory=435Mi,ephemeral-storage=16Gi;os=linux;os_distribution=cos";
    let metadata = json!({"items": [{"key": "kube-env", "value": kube_env}]});
    let disk = json!({"boot": true, "initializeParams": {"diskSizeGb": "32"}});
    let properties = json!({"machineType": "g1-small", "metadata": metadata, "disks": [disk]});
    let template = template_of(&recordings, &json!({"properties": properties})).await;
    for node in nodes.map(|it| serde_json::from_value::<Node>(it).unwrap()) {
        for resource in ["cpu", "memory", "ephemeral-storage", "pods"] {
            let [predicted, real] = [&template, &node].map(|node| amount(node, resource));
            assert!(
                (real / 100 * 90..=real).contains(&predicted),
                "{resource}: {predicted} of {real}"
            );
        }
        // GKE's own labels are in the kube-env, which was not recorded with these Nodes.
        let mut lacking = node.metadata.labels.unwrap();
        lacking.retain(|key, _| {
            !key.starts_with("cloud.google.com/") && label(&template, key).is_none()
        });
        assert!(lacking.is_empty(), "{lacking:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_mock_answers_with_the_fields_and_sizes_that_google_has() {
    let Some(recordings) = Recordings::of("gce") else {
        return;
    };
    let Lab { mock, .. } = Lab::new(GroupSpec::new("lab").size(1)).await;
    let zone = "zones/us-central1-a";
    let machines = all(&recordings, "machine-types");
    let manager = call(&mock, "GET", &format!("{zone}/instanceGroupManagers/lab")).await;
    let template = manager["instanceTemplate"]
        .as_str()
        .unwrap()
        .split_once(&format!("/projects/{PROJECT}/"))
        .unwrap()
        .1;
    let members = call(
        &mock,
        "POST",
        &format!("{zone}/instanceGroupManagers/lab/listManagedInstances"),
    )
    .await;
    let operation = call(
        &mock,
        "POST",
        &format!("{zone}/instanceGroupManagers/lab/resize?size=2"),
    )
    .await;
    let operation = call(
        &mock,
        "POST",
        &format!(
            "{zone}/operations/{}/wait",
            operation["name"].as_str().unwrap()
        ),
    )
    .await;
    let mut lacking = fields_lacking(&manager, &all(&recordings, "-migs"));
    lacking.extend(fields_lacking(
        &call(&mock, "GET", template).await,
        &all(&recordings, "-templates"),
    ));
    lacking.extend(fields_lacking(
        &members,
        &[recordings.json("libcloud-managed-instances.json")],
    ));
    lacking.extend(fields_lacking(&operation, &all(&recordings, "operations")));
    for real in &machines {
        let ours = call(
            &mock,
            "GET",
            &format!("{zone}/machineTypes/{}", real["name"].as_str().unwrap()),
        )
        .await;
        // Google has renamed its largest types since.
        if ours["error"].is_null() {
            assert_eq!(
                [&ours["guestCpus"], &ours["memoryMb"]],
                [&real["guestCpus"], &real["memoryMb"]],
                "{}",
                real["name"]
            );
            lacking.extend(fields_lacking(&ours, &machines));
        } else {
            assert!(
                real["name"].as_str().unwrap().contains("amem-"),
                "{}",
                real["name"]
            );
        }
    }
    // The mock's instances have no public address.
    lacking.retain(|path| !path.ends_with("accessConfigs"));
    lacking.dedup();
    assert_eq!(lacking, [""; 0]);
}
