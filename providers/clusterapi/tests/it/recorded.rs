//! The provider against the templates that Cluster API's own providers publish, and the mock's
//! objects against the real definitions.

use std::time::Duration;

use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use nodelab_cluster::Cluster;
use nodelab_clusterapi::{Builder, Connection};
use nodelab_mock_cloud::{Fault, FaultKind, clouds::clusterapi::Version};
use nodelab_testing::Recordings;
use serde_json::{Value, json};

use crate::lab::{Lab, variants, wait};

const GROUP_KINDS: [&str; 3] = ["MachineDeployment", "MachineSet", "MachinePool"];

fn documents(recordings: &Recordings, name: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(&recordings.text(name)).unwrap()
}

fn api_of(client: &Client, version: &str, kind: &str) -> Api<DynamicObject> {
    let (group, version) = version.split_once('/').unwrap();
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    match kind {
        "CustomResourceDefinition" => Api::all_with(client.clone(), &resource),
        _ => Api::namespaced_with(client.clone(), "default", &resource),
    }
}

async fn apply(client: &Client, object: &Value, params: PatchParams) -> kube::Result<()> {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap();
    let api = api_of(client, text("/apiVersion"), text("/kind"));
    api.patch(text("/metadata/name"), &params, &Patch::Apply(object))
        .await
        .map(drop)
}

async fn store(client: &Client, object: &Value) {
    apply(client, object, PatchParams::apply("test"))
        .await
        .unwrap();
}

/// A definition that takes anything of this object's kind.
fn definition_of(object: &Value) -> Value {
    let (group, version) = object["apiVersion"]
        .as_str()
        .unwrap()
        .split_once('/')
        .unwrap();
    let plural = object["kind"].as_str().unwrap().to_lowercase() + "s";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": object["kind"], "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    })
}

#[tokio::test(start_paused = true)]
async fn every_published_group_is_found_and_none_gets_a_guessed_template() {
    let Some(recordings) = Recordings::of("clusterapi") else {
        return;
    };
    for name in recordings.names(&["manifests/"]) {
        let cluster = Cluster::embedded();
        let client = cluster.client();
        let mut replicas = Vec::new();
        for mut object in documents(&recordings, &name) {
            if GROUP_KINDS.contains(&object["kind"].as_str().unwrap()) {
                let annotations = &mut object["metadata"]["annotations"];
                annotations["cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"] =
                    "0".into();
                annotations["cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size"] =
                    "9".into();
                replicas.push(object["spec"]["replicas"].clone());
                for kind in GROUP_KINDS.into_iter().chain(["Machine"]) {
                    store(
                        &client,
                        &definition_of(&json!({"apiVersion": object["apiVersion"], "kind": kind})),
                    )
                    .await;
                }
            }
            object["metadata"]["namespace"] = "default".into();
            store(&client, &definition_of(&object)).await;
            store(&client, &object).await;
        }
        let provider = Builder::new()
            .management(Connection::client(client))
            .build()
            .await
            .unwrap();
        let found = provider.node_groups().await.unwrap();
        assert!(found.broken.is_empty(), "{name}: {:?}", found.broken);
        let mut targets = Vec::new();
        for group in found.groups {
            targets.push(json!(group.target_size().await.unwrap()));
            // The manifests name a machine type, and only a controller would publish its size.
            assert!(group.template().await.is_err(), "{name}");
        }
        for sizes in [&mut targets, &mut replicas] {
            sizes.sort_by_key(Value::as_u64);
        }
        assert!(
            !targets.is_empty() && targets == replicas,
            "{name}: {targets:?}"
        );
    }
}

/// The objects of every kind of group in both versions, with machines that run, start and fail.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn objects_of_the_mock() -> Vec<Value> {
    let mut objects = Vec::new();
    for spec in variants(1) {
        let version = if spec.clusterapi.version == Version::V1Beta1 {
            "v1beta1"
        } else {
            "v1beta2"
        };
        let lab = Lab::start([spec]).await;
        for fault in [None, Some(FaultKind::Stockout)] {
            fault.map(|kind| lab.fault(Fault::new(kind)));
            lab.group().await.increase(1).await.unwrap();
            wait(20).await;
            for kind in GROUP_KINDS.into_iter().chain(["Machine"]) {
                let api = api_of(
                    &lab.cluster.client(),
                    &format!("cluster.x-k8s.io/{version}"),
                    kind,
                );
                let listed = api.list(&Default::default()).await.unwrap();
                objects.extend(
                    listed
                        .iter()
                        .map(|object| serde_json::to_value(object).unwrap()),
                );
            }
        }
    }
    objects
}

#[tokio::test]
async fn a_real_server_with_the_real_definitions_takes_the_objects_of_the_mock() {
    let (Some(recordings), Some(_)) = (
        Recordings::of("clusterapi"),
        nodelab_testing::outside_program("NODELAB_CONTROL_PLANE"),
    ) else {
        return;
    };
    let objects = tokio::task::spawn_blocking(objects_of_the_mock)
        .await
        .unwrap();
    let cluster = Cluster::local().await.unwrap();
    let client = cluster.client();
    for name in recordings.names(&["crds/"]) {
        let mut definition = documents(&recordings, &name).remove(0);
        // Without the subresource, the status is checked with the rest.
        for version in definition["spec"]["versions"].as_array_mut().unwrap() {
            version.as_object_mut().unwrap().remove("subresources");
        }
        store(&client, &definition).await;
    }
    for kind in GROUP_KINDS.into_iter().chain(["Machine"]) {
        while api_of(&client, "cluster.x-k8s.io/v1beta2", kind)
            .list(&Default::default())
            .await
            .is_err()
        {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    assert!(objects.len() > 40);
    for mut object in objects {
        object["metadata"] =
            json!({"name": object["metadata"]["name"], "labels": object["metadata"]["labels"]});
        let outcome = apply(
            &client,
            &object,
            PatchParams::apply("test").dry_run().validation_strict(),
        )
        .await;
        assert!(outcome.is_ok(), "{outcome:?}: {object}");
    }
}
