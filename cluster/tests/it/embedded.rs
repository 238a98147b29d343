//! What only the embedded cluster does: virtual time, repeatability and its own limits.

use std::time::Duration;

use futures::StreamExt;
use nodelab_cluster::Cluster;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::lab::{Lab, MERGE, STRATEGIC, condition, expect, merged, text, version};

async fn start() -> (Cluster, Lab) {
    let cluster = Cluster::embedded_at("2030-01-01T00:00:00Z".parse().unwrap());
    let lab = Lab::new(cluster.client(), "lab").await;
    (cluster, lab)
}

#[test]
fn a_run_repeats_exactly() {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build();
        runtime.unwrap().block_on(async {
            let (_cluster, lab) = start().await;
            let _kubelet = lab.kubelet();
            let events = tokio::spawn(
                lab.watch("pods?watch=1&timeoutSeconds=600")
                    .await
                    .collect::<Vec<_>>(),
            );
            lab.create("daemonsets", lab.workload("agent", "100m", json!({})))
                .await;
            lab.create(
                "deployments",
                lab.workload("web", "400m", json!({"replicas": 20})),
            )
            .await;
            for node in ["a", "b", "c", "d", "e", "f"] {
                lab.node(node, json!({})).await;
                sleep(Duration::from_secs(10)).await;
            }
            lab.delete(&lab.node_path("b")).await;
            lab.patch(
                "deployments/web",
                MERGE,
                json!({"spec": {"template": {"metadata": {"labels": {"v": "2"}}}}}),
            )
            .await;
            events.await.unwrap()
        })
    };
    let events = run();
    assert!(events.len() > 150, "{}", events.len());
    assert_eq!(events, run());
}

#[tokio::test(start_paused = true)]
async fn pods_outlast_an_unreachable_node_by_five_minutes() {
    let (_cluster, lab) = start().await;
    lab.node("a", json!({})).await;
    lab.create("pods", lab.pod("a", "1")).await;
    lab.node_of("a").await;
    lab.report_running("a").await;
    let report = async |status: &str, seconds| {
        let patch = json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
        lab.patch(&format!("{}/status", lab.node_path("a")), STRATEGIC, patch)
            .await;
        sleep(Duration::from_secs(seconds)).await;
        lab.get("pods/a").await
    };
    assert_eq!(
        condition(&report("Unknown", 200).await, "Ready")["status"],
        "False"
    );
    // A recovery starts the count again.
    report("True", 200).await;
    assert!(report("Unknown", 299).await["metadata"]["deletionTimestamp"].is_null());
    let evicted = report("Unknown", 2).await;
    assert_eq!(
        condition(&evicted, "DisruptionTarget")["lastTransitionTime"],
        "2030-01-01T00:11:40Z"
    );
}

#[tokio::test(start_paused = true)]
async fn an_old_version_expires_and_a_bookmark_keeps_a_quiet_watch_current() {
    let (_cluster, lab) = start().await;
    let old = lab
        .create("leases", json!({"metadata": {"name": "a"}}))
        .await;
    let quiet = lab
        .watch("pods?watch=1&allowWatchBookmarks=true&timeoutSeconds=290")
        .await;
    for count in 0..5001 {
        lab.patch(
            "leases/a",
            MERGE,
            json!({"spec": {"leaseTransitions": count}}),
        )
        .await;
    }
    let events: Vec<_> = lab
        .watch(&format!("leases?watch=1&resourceVersion={}", version(&old)))
        .await
        .collect()
        .await;
    assert_eq!(
        json!([events.len(), events[0]["type"], events[0]["object"]["code"]]),
        json!([1, "ERROR", 410])
    );

    let start = Instant::now();
    let events: Vec<_> = quiet.collect().await;
    assert_eq!(
        json!([events.len(), events[0]["type"], start.elapsed().as_secs()]),
        json!([1, "BOOKMARK", 290])
    );
    assert_eq!(
        version(&events[0]["object"]),
        version(&lab.get("leases/a").await)
    );
    assert_eq!(lab.get("pods?resourceVersion=99999999").await["code"], 504);
}

#[tokio::test(start_paused = true)]
async fn a_streaming_list_ends_with_a_marked_bookmark() {
    let (_cluster, lab) = start().await;
    let query =
        "watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
    let events: Vec<_> = lab
        .watch(&format!("serviceaccounts?{query}"))
        .await
        .take(2)
        .collect()
        .await;
    assert_eq!(
        json!([events[0]["type"], events[1]["type"]]),
        json!(["ADDED", "BOOKMARK"])
    );
    assert_eq!(
        events[1]["object"]["metadata"]["annotations"]["k8s.io/initial-events-end"],
        "true"
    );
}

#[tokio::test(start_paused = true)]
async fn oversized_requests_are_refused() {
    let (_cluster, lab) = start().await;
    let map = |key: &str, mebibytes: usize| json!({"metadata": {"name": "a"}, "data": {key: "x".repeat(mebibytes << 20)}});
    expect(413, lab.send("POST", "configmaps", map("a", 4)).await);
    let stored = lab.create("configmaps", map("a", 2)).await;
    expect(413, lab.try_patch("configmaps/a", MERGE, map("b", 2)).await);
    let doubling: Value = (0..60)
        .map(|n| json!({"op": "copy", "from": "/metadata", "path": format!("/metadata/{n}")}))
        .collect();
    expect(
        413,
        lab.try_patch("configmaps/a", "application/json-patch+json", doubling)
            .await,
    );
    let deep = (0..110).fold(json!({}), |inner, _| json!({"a": inner}));
    expect(
        400,
        lab.send(
            "POST",
            "services",
            json!({"metadata": {"name": "a"}, "spec": deep}),
        )
        .await,
    );
    assert_eq!(version(&lab.get("configmaps/a").await), version(&stored));

    let unknown = b"k8s\0\x0a\x09\x0a\x02v1\x12\x03Cat".to_vec();
    let refusal = expect(
        415,
        lab.send_bytes(
            "POST",
            "pods",
            "application/vnd.kubernetes.protobuf",
            unknown,
        )
        .await,
    );
    assert!(text(&refusal["message"]).contains("application/json"));
}

#[tokio::test(start_paused = true)]
async fn a_workload_waits_for_its_priority_class() {
    let (_cluster, lab) = start().await;
    let late = json!({"template": {"spec": {"priorityClassName": "late"}}});
    lab.create("replicasets", lab.workload("web", "1", late))
        .await;
    lab.until("replicasets/web", |set| {
        condition(set, "ReplicaFailure")["reason"] == "FailedCreate"
    })
    .await;
    let class = json!({"metadata": {"name": "late"}, "value": 7, "globalDefault": true});
    lab.create("/apis/scheduling.k8s.io/v1/priorityclasses", class)
        .await;
    assert_eq!(lab.until_count("pods", 1).await[0]["spec"]["priority"], 7);
    assert_eq!(
        lab.create("pods", lab.pod("plain", "1")).await["spec"]["priority"],
        7
    );
}

#[tokio::test(start_paused = true)]
async fn a_pod_goes_where_its_volume_is() {
    let (_cluster, lab) = start().await;
    lab.node("a", json!({})).await;
    lab.node("b", json!({"metadata": {"labels": {"disk": "here"}}}))
        .await;
    let volumes = json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}});
    lab.create("pods", merged(lab.pod("a", "1"), volumes)).await;
    assert!(lab.why_pending("a").await.contains("claim data"));
    let terms = json!([{"matchExpressions": [{"key": "disk", "operator": "Exists"}]}]);
    let spec = json!({"capacity": {"storage": "1Gi"}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}});
    lab.create(
        "/api/v1/persistentvolumes",
        json!({"metadata": {"name": "disk"}, "spec": spec}),
    )
    .await;
    lab.create(
        "persistentvolumeclaims",
        json!({"metadata": {"name": "data"}, "spec": {"volumeName": "disk"}}),
    )
    .await;
    assert_eq!(lab.node_of("a").await, "b");
}

#[tokio::test]
async fn dropping_the_cluster_ends_watches_and_removes_its_kubeconfig() {
    use std::os::unix::fs::PermissionsExt;

    let (cluster, lab) = start().await;
    let path = cluster.kubeconfig().await.unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let remote = Cluster::connect(Some(&path), None).await.unwrap();
    let events = Lab {
        client: remote.client(),
        ..lab.clone()
    }
    .watch("pods?watch=1")
    .await;
    drop(cluster);
    assert_eq!(events.count().await, 0);
    assert_eq!(lab.get("pods").await["code"], 503);
    assert!(!path.exists());
}

#[tokio::test(start_paused = true)]
async fn more_pods_than_it_could_hold_are_refused() {
    let (_cluster, lab) = start().await;
    let never = json!({"template": {"spec": {"restartPolicy": "Never"}}});
    for (plural, spec) in [
        ("deployments", json!({"replicas": 2_000_000_000})),
        ("replicasets", json!({"replicas": 200_001})),
        ("statefulsets", json!({"replicas": 2_000_000_000})),
        ("jobs", merged(never, json!({"parallelism": 2_000_000_000}))),
    ] {
        let workload = lab.workload("huge", "1", spec);
        let refusal = expect(422, lab.send("POST", plural, workload).await);
        assert!(text(&refusal["message"]).contains("at most 200000"));
    }
    lab.create("deployments", lab.workload("web", "1", json!({})))
        .await;
    let huge = json!({"spec": {"replicas": 2_000_000_000}});
    for path in ["deployments/web", "deployments/web/scale"] {
        expect(422, lab.try_patch(path, MERGE, huge.clone()).await);
    }
}

#[tokio::test]
async fn a_watch_from_an_earlier_cluster_is_told_to_start_again() {
    let earlier = Cluster::embedded();
    let seen = Lab::new(earlier.client(), "lab").await.get("pods").await;
    let cluster = Cluster::embedded();
    let lab = Lab::new(cluster.client(), "lab").await;
    lab.create("pods", lab.pod("a", "1")).await;
    let resumed = format!("pods?watch=1&resourceVersion={}", version(&seen));
    let first = lab.watch(&resumed).await.next().await.unwrap();
    assert_eq!(first["object"]["code"], 410, "{first}");
}
