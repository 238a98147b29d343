//! Claims, volumes and attach limits. See `parity`.

use serde_json::{Value, json};

use crate::lab::{Lab, merged};

const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";
const VOLUMES: &str = "/api/v1/persistentvolumes";
const DRIVER: &str = "disks.example.com";

fn class(lab: &Lab, provisioner: &str) -> Value {
    json!({"metadata": {"name": lab.name}, "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"})
}

fn claim(name: &str, class: Option<&str>) -> Value {
    let requests = json!({"requests": {"storage": "1Gi"}});
    json!({"metadata": {"name": name}, "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": requests}})
}

fn volume(lab: &Lab, suffix: &str, size: &str) -> Value {
    let name = format!("{}-{suffix}", lab.name);
    json!({"metadata": {"name": name}, "spec": {
        "accessModes": ["ReadWriteOnce"], "storageClassName": lab.name, "capacity": {"storage": size},
        "csi": {"driver": DRIVER, "volumeHandle": name},
    }})
}

fn pod_with(lab: &Lab, name: &str, claim: &str) -> Value {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
    merged(lab.pod(name, "100m"), json!({"spec": {"volumes": volumes}}))
}

pub(crate) async fn claims_wait_for_their_pod_and_hold_it_to_a_zone(lab: Lab) {
    for zone in ["a", "b"] {
        lab.node(zone, json!({"metadata": {"labels": {"zone": zone}}}))
            .await;
    }
    lab.create(CLASSES, class(&lab, "kubernetes.io/no-provisioner"))
        .await;
    let in_b = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]});
    let affinity = json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [in_b]}}}});
    for (name, size) in [("tiny", "100Mi"), ("snug", "2Gi"), ("large", "9Gi")] {
        lab.create(VOLUMES, merged(volume(&lab, name, size), affinity.clone()))
            .await;
        lab.until(&format!("{VOLUMES}/{}-{name}", lab.name), |it| {
            it["status"]["phase"] == "Available"
        })
        .await;
    }
    lab.create("persistentvolumeclaims", claim("data", Some(&lab.name)))
        .await;
    lab.create("pods", pod_with(&lab, "db", "data")).await;
    assert_eq!(lab.node_of("db").await, "b");
    let bound = lab
        .until("persistentvolumeclaims/data", |it| {
            it["status"]["phase"] == "Bound"
        })
        .await;
    assert_eq!(bound["spec"]["volumeName"], format!("{}-snug", lab.name));

    lab.delete("pods/db").await;
    lab.until_gone("pods/db").await;
    lab.delete("persistentvolumeclaims/data").await;
    lab.until(&format!("{VOLUMES}/{}-snug", lab.name), |it| {
        it["status"]["phase"] == "Released"
    })
    .await;
}

pub(crate) async fn a_driver_is_asked_for_a_volume_of_the_default_class(lab: Lab) {
    lab.node("a", json!({})).await;
    lab.create("persistentvolumeclaims", claim("data", None))
        .await;
    let mark = json!({"metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}});
    lab.create(CLASSES, merged(class(&lab, DRIVER), mark)).await;
    lab.create("pods", pod_with(&lab, "db", "data")).await;
    let is_asked = |it: &Value| {
        it["metadata"]["annotations"]["volume.kubernetes.io/storage-provisioner"] == DRIVER
    };
    let asked = lab.until("persistentvolumeclaims/data", is_asked).await;
    assert_eq!(
        asked["metadata"]["annotations"]["volume.kubernetes.io/selected-node"],
        format!("{}-a", lab.name)
    );

    let owner = json!({"namespace": lab.name, "name": "data", "uid": asked["metadata"]["uid"]});
    lab.create(
        VOLUMES,
        merged(
            volume(&lab, "made", "1Gi"),
            json!({"spec": {"claimRef": owner}}),
        ),
    )
    .await;
    lab.until("persistentvolumeclaims/data", |it| {
        it["status"]["phase"] == "Bound"
    })
    .await;
    assert_eq!(lab.node_of("db").await, "a");
}

pub(crate) async fn attach_limits_hold(lab: Lab) {
    let driver = json!({"name": DRIVER, "nodeID": "a", "allocatable": {"count": 1}});
    let limits =
        json!({"metadata": {"name": format!("{}-a", lab.name)}, "spec": {"drivers": [driver]}});
    lab.create("/apis/storage.k8s.io/v1/csinodes", limits).await;
    lab.node("a", json!({})).await;
    for name in ["one", "two"] {
        lab.create(VOLUMES, volume(&lab, name, "1Gi")).await;
        lab.create("persistentvolumeclaims", claim(name, Some(&lab.name)))
            .await;
        lab.until(&format!("persistentvolumeclaims/{name}"), |it| {
            it["status"]["phase"] == "Bound"
        })
        .await;
    }
    for name in ["first", "sharing"] {
        lab.create("pods", pod_with(&lab, name, "one")).await;
        assert_eq!(lab.node_of(name).await, "a");
    }
    lab.create("pods", pod_with(&lab, "second", "two")).await;
    lab.until("pods/second", |pod| {
        pod["status"]
            .to_string()
            .contains("exceed max volume count")
    })
    .await;
}
