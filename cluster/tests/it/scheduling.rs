//! Where pods go. See `parity`.

use serde_json::{Value, json};

use crate::lab::{Lab, MANUAL, MERGE, condition, merged, name, text};

async fn priority_class(lab: &Lab, policy: &str) -> Value {
    let class = json!({"metadata": {"name": lab.name}, "value": 1000, "preemptionPolicy": policy});
    lab.create("/apis/scheduling.k8s.io/v1/priorityclasses", class)
        .await;
    // The real server's admission hears of a class a moment after it is stored.
    let spec = json!({"spec": {"priorityClassName": lab.name}});
    while lab
        .send(
            "POST",
            "pods?dryRun=All",
            merged(lab.pod("probe", "1"), spec.clone()),
        )
        .await
        .0
        == 403
    {}
    spec
}

pub(crate) async fn pods_wait_for_room(lab: Lab) {
    lab.node("a", json!({})).await;
    lab.create("pods", lab.pod("first", "1500m")).await;
    assert_eq!(lab.node_of("first").await, "a");
    lab.create("pods", lab.pod("second", "1500m")).await;
    let why = lab.why_pending("second").await;
    assert!(
        why.starts_with("0/") && why.contains("1 Insufficient cpu"),
        "{why}"
    );
    lab.delete("pods/first").await;
    assert_eq!(lab.node_of("second").await, "a");

    lab.node(
        "b",
        json!({"spec": {"taints": [{"key": "wait", "effect": "NoSchedule"}]}}),
    )
    .await;
    lab.create("pods", lab.pod("third", "1500m")).await;
    lab.why_pending("third").await;
    lab.patch(
        &lab.node_path("b"),
        MERGE,
        json!({"spec": {"taints": null}}),
    )
    .await;
    assert_eq!(lab.node_of("third").await, "b");
    lab.create("pods", lab.pod("fourth", "1500m")).await;
    lab.why_pending("fourth").await;
    lab.until("pods/third", |pod| pod["status"]["phase"] == "Running")
        .await;
    lab.patch(
        "pods/third/status",
        MERGE,
        json!({"status": {"phase": "Succeeded"}}),
    )
    .await;
    assert_eq!(lab.node_of("fourth").await, "b");
}

pub(crate) async fn emptier_nodes_win(lab: Lab) {
    lab.node(
        "a",
        json!({"spec": {"taints": [{"key": "leaving", "effect": "PreferNoSchedule"}]}}),
    )
    .await;
    lab.node("b", json!({})).await;
    lab.create("pods", lab.pod("first", "1")).await;
    assert_eq!(lab.node_of("first").await, "b");
    lab.node("c", json!({})).await;
    for (pod, cpu, node) in [
        ("second", "500m", "c"),
        ("third", "1200m", "c"),
        ("fourth", "1", "b"),
        ("fifth", "1", "a"),
    ] {
        lab.create("pods", lab.pod(pod, cpu)).await;
        assert_eq!(lab.node_of(pod).await, node, "{pod}");
    }
}

pub(crate) async fn priority_goes_first(lab: Lab) {
    let high = priority_class(&lab, "Never").await;
    lab.node("a", json!({})).await;
    lab.create("pods", lab.pod("first", "1500m")).await;
    lab.node_of("first").await;
    lab.create("pods", lab.pod("low", "1500m")).await;
    lab.create("pods", merged(lab.pod("high", "1500m"), high))
        .await;
    lab.why_pending("low").await;
    lab.why_pending("high").await;
    // Lets the real scheduler's back-off pass, so that both pods are tried at once.
    tokio::time::sleep(std::time::Duration::from_secs(11)).await;
    lab.delete("pods/first?gracePeriodSeconds=0").await;
    assert_eq!(lab.node_of("high").await, "a");
}

pub(crate) async fn priority_preempts(lab: Lab) {
    let high = priority_class(&lab, "PreemptLowerPriority").await;
    lab.node("a", json!({})).await;
    for (name, cpu) in [("one", "900m"), ("two", "900m"), ("small", "100m")] {
        lab.create(
            "pods",
            merged(
                lab.pod(name, cpu),
                json!({"metadata": {"labels": {MANUAL: ""}}}),
            ),
        )
        .await;
        lab.node_of(name).await;
    }
    lab.create("pods", merged(lab.pod("high", "1500m"), high))
        .await;
    lab.until("pods/high", |pod| {
        pod["status"]["nominatedNodeName"].is_string()
    })
    .await;
    for victim in ["pods/one", "pods/two"] {
        let pod = lab
            .until(victim, |pod| {
                pod["metadata"]["deletionTimestamp"].is_string()
            })
            .await;
        assert_eq!(
            condition(&pod, "DisruptionTarget")["reason"],
            "PreemptionByScheduler"
        );
    }
    // The room that the first victim leaves is kept for the pod that made it.
    lab.delete("pods/one?gracePeriodSeconds=0").await;
    lab.create("pods", lab.pod("thief", "900m")).await;
    lab.why_pending("thief").await;
    lab.delete("pods/two?gracePeriodSeconds=0").await;
    assert_eq!(lab.node_of("high").await, "a");
    assert!(lab.get("pods/small").await["metadata"]["deletionTimestamp"].is_null());
}

pub(crate) async fn pods_spread_and_repel(lab: Lab) {
    for (node, zone) in [("a", "x"), ("b", "x"), ("c", "x"), ("d", "y")] {
        lab.node(node, json!({"metadata": {"labels": {"zone": zone}}}))
            .await;
    }
    let term = |app| json!({"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": app}}});
    let spread = merged(
        term("even"),
        json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}),
    );
    let spec =
        json!({"replicas": 6, "template": {"spec": {"topologySpreadConstraints": [spread]}}});
    lab.create("deployments", lab.workload("even", "100m", spec))
        .await;
    let pods = lab
        .until_count("pods?fieldSelector=spec.nodeName!=", 6)
        .await;
    assert_eq!(
        pods.iter()
            .filter(|pod| text(&pod["spec"]["nodeName"]).ends_with('d'))
            .count(),
        3
    );

    let rule = |kind: &str, app| json!({"spec": {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term(app)]}}}});
    lab.create(
        "pods",
        merged(lab.pod("follower", "100m"), rule("podAffinity", "apart")),
    )
    .await;
    lab.why_pending("follower").await;
    lab.create(
        "deployments",
        lab.workload(
            "apart",
            "100m",
            json!({"replicas": 3, "template": rule("podAntiAffinity", "apart")}),
        ),
    )
    .await;
    lab.node_of("follower").await;
    lab.until_count(
        "pods?labelSelector=app=apart&fieldSelector=spec.nodeName!=",
        2,
    )
    .await;
    let stuck = lab
        .until_count("pods?fieldSelector=spec.nodeName=", 1)
        .await
        .remove(0);
    assert!(
        lab.why_pending(name(&stuck))
            .await
            .contains("anti-affinity rules")
    );
}

pub(crate) async fn gates_hold_pods_back(lab: Lab) {
    lab.node("a", json!({})).await;
    lab.create(
        "pods",
        merged(
            lab.pod("gated", "1"),
            json!({"spec": {"schedulingGates": [{"name": "wait"}]}}),
        ),
    )
    .await;
    lab.create("pods", lab.pod("free", "1")).await;
    lab.node_of("free").await;
    assert_eq!(
        condition(&lab.get("pods/gated").await, "PodScheduled")["reason"],
        "SchedulingGated"
    );
    lab.patch(
        "pods/gated",
        MERGE,
        json!({"spec": {"schedulingGates": null}}),
    )
    .await;
    assert_eq!(lab.node_of("gated").await, "a");
}

pub(crate) async fn soft_rules_outweigh_free_room(lab: Lab) {
    let zone = format!("zone-{}", lab.name);
    for (node, cpu) in [("a", "32"), ("b", "2")] {
        let patch =
            json!({"metadata": {"labels": {&zone: node}}, "status": {"capacity": {"cpu": cpu}}});
        lab.node(node, patch).await;
    }
    let selector = json!({"matchLabels": {"app": "web"}});
    let spread = json!({"topologyKey": zone, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector});
    let more = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"topologySpreadConstraints": [spread]}});
    for (pod, node) in [("one", "a"), ("two", "b")] {
        lab.create("pods", merged(lab.pod(pod, "500m"), more.clone()))
            .await;
        assert_eq!(lab.node_of(pod).await, node);
    }
    let in_b = json!({"weight": 1, "preference": {"matchExpressions": [{"key": zone, "operator": "In", "values": ["b"]}]}});
    let affinity =
        json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [in_b]}});
    lab.create(
        "pods",
        merged(
            lab.pod("three", "500m"),
            json!({"spec": {"affinity": affinity}}),
        ),
    )
    .await;
    assert_eq!(lab.node_of("three").await, "b");
}

pub(crate) async fn the_scheduler_writes_events(lab: Lab) {
    lab.create("pods", lab.pod("web", "1")).await;
    lab.why_pending("web").await;
    lab.node("a", json!({})).await;
    for (reason, kind) in [("FailedScheduling", "Warning"), ("Scheduled", "Normal")] {
        let path = format!("events?fieldSelector=involvedObject.name=web,reason={reason}");
        lab.until(&path, |events| events["items"][0]["type"] == kind)
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_with_resource_claims_is_refused_by_name() {
    let cluster = nodelab_cluster::Cluster::embedded();
    let lab = Lab::new(cluster.client(), "lab").await;
    let claims = json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "one"}]}});
    let (code, status) = lab
        .send("POST", "pods", merged(lab.pod("web", "1"), claims))
        .await;
    assert!(
        code == 422 && text(&status["message"]).contains("spec.resourceClaims"),
        "{status}"
    );
}
