//! What the controllers do. See `parity`.

use futures::StreamExt;
use serde_json::{Value, json};

use crate::lab::{
    Lab, MANUAL, MERGE, STRATEGIC, condition, expect, items, merged, name, names, text, version,
};

async fn until_status(lab: &Lab, path: &str, wanted: Value) -> Value {
    let has = |object: &Value| merged(object["status"].clone(), wanted.clone()) == object["status"];
    lab.until(path, |object| {
        has(object) && object["status"]["observedGeneration"] == object["metadata"]["generation"]
    })
    .await
}

fn image(image: &str) -> Value {
    json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": image}]}}}})
}

fn manual(pod: Value) -> Value {
    merged(pod, json!({"metadata": {"labels": {MANUAL: ""}}}))
}

pub(crate) async fn deployments_scale_and_roll(lab: Lab) {
    lab.node("a", json!({})).await;
    lab.create(
        "deployments",
        lab.workload("web", "600m", json!({"replicas": 5})),
    )
    .await;
    until_status(
        &lab,
        "deployments/web",
        json!({"replicas": 5, "readyReplicas": 3, "unavailableReplicas": 2}),
    )
    .await;
    let set = lab.until_count("replicasets", 1).await.remove(0);
    assert_eq!(set["metadata"]["ownerReferences"][0]["name"], "web");
    let running = lab.get("pods?fieldSelector=status.phase=Running").await;
    assert_eq!(
        running["items"][0]["metadata"]["ownerReferences"][0]["uid"],
        set["metadata"]["uid"]
    );

    let scale = lab
        .patch(
            "deployments/web/scale",
            MERGE,
            json!({"spec": {"replicas": 3}}),
        )
        .await;
    assert_eq!(scale["status"]["selector"], "app=web");
    lab.until("pods", |pods| names(pods) == names(&running))
        .await;
    lab.delete(&format!("pods/{}", names(&running)[0])).await;
    lab.until("pods", |pods| {
        items(pods).len() == 3 && names(pods) != names(&running)
    })
    .await;

    // With no room for the surge pod, the rollout must not take a ready one down.
    lab.patch("deployments/web", STRATEGIC, image("next")).await;
    until_status(
        &lab,
        "deployments/web",
        json!({"replicas": 4, "updatedReplicas": 1, "readyReplicas": 3}),
    )
    .await;
    lab.node("b", json!({})).await;
    until_status(
        &lab,
        "deployments/web",
        json!({"replicas": 3, "updatedReplicas": 3, "readyReplicas": 3}),
    )
    .await;
    assert!(
        lab.until_count("pods", 3)
            .await
            .iter()
            .all(|pod| pod["spec"]["containers"][0]["image"] == "next")
    );

    lab.patch(
        "deployments/web",
        STRATEGIC,
        merged(
            image("pause"),
            json!({"spec": {"strategy": {"type": "Recreate", "$retainKeys": ["type"]}}}),
        ),
    )
    .await;
    let revived = until_status(
        &lab,
        &format!("replicasets/{}", name(&set)),
        json!({"readyReplicas": 3}),
    )
    .await;
    assert_eq!(
        revived["metadata"]["annotations"]["deployment.kubernetes.io/revision"],
        "3"
    );
    lab.delete("deployments/web").await;
    lab.until_count("pods", 0).await;
}

pub(crate) async fn daemon_sets_follow_nodes(lab: Lab) {
    lab.node("a", json!({})).await;
    lab.node(
        "b",
        json!({"spec": {"taints": [{"key": "special", "effect": "NoSchedule"}]}}),
    )
    .await;
    lab.create("daemonsets", lab.workload("agent", "100m", json!({})))
        .await;
    until_status(
        &lab,
        "daemonsets/agent",
        json!({"desiredNumberScheduled": 1, "numberReady": 1}),
    )
    .await;
    lab.node("c", json!({"spec": {"unschedulable": true}}))
        .await;
    until_status(
        &lab,
        "daemonsets/agent",
        json!({"desiredNumberScheduled": 2, "numberReady": 2}),
    )
    .await;

    lab.patch("daemonsets/agent", STRATEGIC, image("next"))
        .await;
    until_status(
        &lab,
        "daemonsets/agent",
        json!({"updatedNumberScheduled": 2, "numberReady": 2}),
    )
    .await;
    lab.patch(
        &lab.node_path("a"),
        MERGE,
        json!({"metadata": {"labels": {"lab": null}}}),
    )
    .await;
    let pod = lab.until_count("pods", 1).await.remove(0);
    assert_eq!(
        (
            lab.node_of(name(&pod)).await.as_str(),
            text(&pod["spec"]["containers"][0]["image"])
        ),
        ("c", "next")
    );
    lab.delete(&format!("pods/{}", name(&pod))).await;
    lab.until("pods", |pods| {
        items(pods).len() == 1 && names(pods) != [name(&pod)]
    })
    .await;
}

pub(crate) async fn stateful_sets_keep_order(lab: Lab) {
    lab.create(
        "statefulsets",
        lab.workload("db", "100m", json!({"replicas": 3})),
    )
    .await;
    lab.why_pending("db-0").await;
    assert_eq!(names(&lab.get("pods").await), ["db-0"]);
    lab.node("a", json!({})).await;
    until_status(&lab, "statefulsets/db", json!({"readyReplicas": 3})).await;
    let old = lab.delete("pods/db-1").await;
    lab.until("pods/db-1", |pod| {
        pod["kind"] == "Pod" && pod["metadata"]["uid"] != old["metadata"]["uid"]
    })
    .await;
    lab.patch(
        "statefulsets/db",
        STRATEGIC,
        merged(image("next"), json!({"spec": {"replicas": 2}})),
    )
    .await;
    until_status(
        &lab,
        "statefulsets/db",
        json!({"replicas": 2, "readyReplicas": 2, "updatedReplicas": 2}),
    )
    .await;
    assert_eq!(names(&lab.get("pods").await), ["db-0", "db-1"]);
}

pub(crate) async fn jobs_run_to_completion(lab: Lab) {
    lab.node("a", json!({})).await;
    let spec = json!({"selector": null, "completions": 3, "parallelism": 2, "template": {"spec": {"restartPolicy": "Never"}}});
    lab.create("jobs", lab.workload("batch", "100m", spec))
        .await;
    for round in [2, 1] {
        for pod in lab
            .until_count("pods?fieldSelector=status.phase=Running", round)
            .await
        {
            lab.patch(
                &format!("pods/{}/status", name(&pod)),
                MERGE,
                json!({"status": {"phase": "Succeeded"}}),
            )
            .await;
        }
    }
    let job = lab
        .until("jobs/batch", |job| {
            condition(job, "Complete")["status"] == "True"
        })
        .await;
    assert_eq!(
        (
            &job["status"]["succeeded"],
            items(&lab.get("pods").await).len()
        ),
        (&json!(3), 3)
    );
}

pub(crate) async fn budgets_guard_evictions(lab: Lab) {
    lab.node("a", json!({})).await;
    lab.create(
        "deployments",
        lab.workload(
            "web",
            "1",
            json!({"replicas": 2, "template": manual(json!({}))}),
        ),
    )
    .await;
    let pods = lab
        .until_count("pods?fieldSelector=spec.nodeName!=", 2)
        .await;
    let first = name(&pods[0]);
    let second = name(&pods[1]);
    lab.report_running(first).await;
    lab.report_running(second).await;
    let spec = json!({"maxUnavailable": "50%", "selector": {"matchLabels": {"app": "web"}}});
    lab.create(
        "poddisruptionbudgets",
        json!({"metadata": {"name": "web"}, "spec": spec}),
    )
    .await;
    let status = |healthy, allowed| json!({"expectedPods": 2, "desiredHealthy": 1, "currentHealthy": healthy, "disruptionsAllowed": allowed});
    until_status(&lab, "poddisruptionbudgets/web", status(2, 1)).await;

    expect(201, lab.evict(first).await);
    let refusal = expect(429, lab.evict(second).await);
    assert_eq!(
        refusal["message"],
        "Cannot evict pod as it would violate the pod's disruption budget."
    );
    assert_eq!(
        refusal["details"]["causes"][0]["reason"],
        "DisruptionBudget"
    );
    let evicted = lab.get(&format!("pods/{first}")).await;
    assert_eq!(
        condition(&evicted, "DisruptionTarget")["reason"],
        "EvictionByEvictionAPI"
    );
    assert!(evicted["metadata"]["deletionTimestamp"].is_string());
    assert!(
        condition(
            &lab.get(&format!("pods/{second}")).await,
            "DisruptionTarget"
        )
        .is_null()
    );
    until_status(&lab, "poddisruptionbudgets/web", status(1, 0)).await;

    // Neither a pod that is already going nor a pending one is protected.
    expect(201, lab.evict(first).await);
    expect(
        201,
        lab.evict(name(
            &lab.until_count("pods?fieldSelector=status.phase=Pending", 1)
                .await[0],
        ))
        .await,
    );
    expect(404, lab.evict("none-such").await);
    lab.patch(
        "poddisruptionbudgets/web",
        MERGE,
        json!({"spec": {"maxUnavailable": null, "minAvailable": 0}}),
    )
    .await;
    until_status(
        &lab,
        "poddisruptionbudgets/web",
        json!({"desiredHealthy": 0, "disruptionsAllowed": 1}),
    )
    .await;
    expect(201, lab.evict(second).await);
}

pub(crate) async fn owners_take_dependents_along(lab: Lab) {
    let create = async |name: &str, owners: &[&Value], finalizers: Value| {
        let reference = |owner: &&Value| {
            let meta = &owner["metadata"];
            json!({"apiVersion": "v1", "kind": "ConfigMap", "name": meta["name"], "uid": meta["uid"], "blockOwnerDeletion": true})
        };
        let owners: Vec<_> = owners.iter().map(reference).collect();
        lab.create("configmaps", json!({"metadata": {"name": name, "ownerReferences": owners, "finalizers": finalizers}})).await
    };
    let a = create("a", &[], json!([])).await;
    let b = create("b", &[], json!([])).await;
    let c = create("c", &[], json!([])).await;
    create("of-a", &[&a], json!([])).await;
    create("of-a-and-b", &[&a, &b], json!([])).await;
    create("of-c", &[&c], json!(["example.com/hold"])).await;

    lab.delete("configmaps/a").await;
    lab.until_gone("configmaps/of-a").await;
    lab.until("configmaps/of-a-and-b", |map| {
        map["metadata"]["ownerReferences"][0]["name"] == "b"
    })
    .await;
    create("late", &[&a], json!([])).await;
    lab.until_gone("configmaps/late").await;
    lab.delete("configmaps/b?propagationPolicy=Orphan").await;
    lab.until_gone("configmaps/b").await;
    let orphan = lab.get("configmaps/of-a-and-b").await;
    assert_eq!(
        json!([orphan["kind"], orphan["metadata"]["ownerReferences"]]),
        json!(["ConfigMap", null])
    );

    lab.delete("configmaps/c?propagationPolicy=Foreground")
        .await;
    lab.until("configmaps/of-c", |map| {
        map["metadata"]["deletionTimestamp"].is_string()
    })
    .await;
    assert_eq!(lab.get("configmaps/c").await["kind"], "ConfigMap");
    lab.patch(
        "configmaps/of-c",
        MERGE,
        json!({"metadata": {"finalizers": null}}),
    )
    .await;
    lab.until_gone("configmaps/c").await;
}

pub(crate) async fn namespaces_take_their_contents_along(lab: Lab) {
    lab.node("a", json!({})).await;
    lab.create("deployments", lab.workload("web", "1", json!({})))
        .await;
    until_status(&lab, "deployments/web", json!({"readyReplicas": 1})).await;
    lab.create(
        "configmaps",
        json!({"metadata": {"name": "held", "finalizers": ["example.com/hold"]}}),
    )
    .await;
    let path = format!("/api/v1/namespaces/{}", lab.name);
    assert_eq!(lab.delete(&path).await["status"]["phase"], "Terminating");
    lab.until_count("pods", 0).await;
    expect(
        403,
        lab.send("POST", "configmaps", json!({"metadata": {"name": "late"}}))
            .await,
    );
    lab.patch(
        "configmaps/held",
        MERGE,
        json!({"metadata": {"finalizers": null}}),
    )
    .await;
    lab.until_gone(&path).await;
    expect(
        403,
        lab.send("DELETE", "/api/v1/namespaces/default", Value::Null)
            .await,
    );
}

pub(crate) async fn conditions_become_taints(lab: Lab) {
    // The real controller holds back when every node is down.
    lab.node("healthy", json!({"metadata": {"labels": {"lab": null}}}))
        .await;
    lab.node("a", json!({})).await;
    lab.create("pods", lab.pod("a", "1")).await;
    lab.until("pods/a", |pod| condition(pod, "Ready")["status"] == "True")
        .await;
    let path = lab.node_path("a");
    let report = async |ready: &str, wanted: &[&str]| {
        lab.patch(
            &format!("{path}/status"),
            STRATEGIC,
            json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}}),
        )
        .await;
        let taints = |node: &Value| {
            let taints = node["spec"]["taints"].as_array().into_iter().flatten();
            let mut taints: Vec<_> = taints
                .map(|t| {
                    format!("{}:{}", text(&t["key"]), text(&t["effect"]))
                        .replace("node.kubernetes.io/", "")
                })
                .collect();
            taints.sort();
            taints
        };
        lab.until(&path, |node| taints(node) == wanted).await;
    };
    report("False", &["not-ready:NoExecute", "not-ready:NoSchedule"]).await;
    report(
        "Unknown",
        &["unreachable:NoExecute", "unreachable:NoSchedule"],
    )
    .await;
    lab.patch(&path, MERGE, json!({"spec": {"unschedulable": true}}))
        .await;
    report("True", &["unschedulable:NoSchedule"]).await;
}

pub(crate) async fn no_execute_taints_evict(lab: Lab) {
    lab.node("a", json!({})).await;
    for (name, seconds) in [("brief", json!(2)), ("lasting", Value::Null)] {
        let toleration = json!({"key": "leave", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds});
        lab.create(
            "pods",
            merged(
                manual(lab.pod(name, "100m")),
                json!({"spec": {"tolerations": [toleration]}}),
            ),
        )
        .await;
    }
    lab.create("pods", manual(lab.pod("plain", "100m"))).await;
    lab.until_count("pods?fieldSelector=spec.nodeName!=", 3)
        .await;
    lab.patch(
        &lab.node_path("a"),
        MERGE,
        json!({"spec": {"taints": [{"key": "leave", "effect": "NoExecute"}]}}),
    )
    .await;
    for name in ["plain", "brief"] {
        let pod = lab
            .until(&format!("pods/{name}"), |pod| {
                pod["metadata"]["deletionTimestamp"].is_string()
            })
            .await;
        assert_eq!(
            condition(&pod, "DisruptionTarget")["reason"],
            "DeletionByTaintManager"
        );
    }
    assert!(lab.get("pods/lasting").await["metadata"]["deletionTimestamp"].is_null());
}

pub(crate) async fn pods_of_a_deleted_node_are_collected(lab: Lab) {
    lab.node("a", json!({})).await;
    lab.create("pods", lab.pod("a", "1")).await;
    let pod = lab
        .until("pods/a", |pod| pod["status"]["phase"] == "Running")
        .await;
    let events = lab
        .watch(&format!(
            "pods?watch=1&timeoutSeconds=200&resourceVersion={}",
            version(&pod)
        ))
        .await;
    lab.delete(&lab.node_path("a")).await;
    let last = events
        .filter(|event| std::future::ready(event["type"] == "DELETED"))
        .next()
        .await
        .unwrap();
    assert_eq!(
        condition(&last["object"], "DisruptionTarget")["reason"],
        "DeletionByPodGC"
    );
    assert_eq!(last["object"]["status"]["phase"], "Failed");
}

pub(crate) async fn jobs_end_at_their_deadline(lab: Lab) {
    let pods = json!({"spec": {"restartPolicy": "Never"}});
    let spec = json!({"selector": null, "activeDeadlineSeconds": 2, "ttlSecondsAfterFinished": 8, "template": pods});
    lab.create("jobs", lab.workload("slow", "100m", spec)).await;
    let job = lab
        .until("jobs/slow", |job| {
            condition(job, "Failed")["status"] == "True"
        })
        .await;
    assert_eq!(condition(&job, "Failed")["reason"], "DeadlineExceeded");
    lab.until_count("pods", 0).await;
    lab.until_gone("jobs/slow").await;
}

#[tokio::test(start_paused = true)]
async fn a_cron_job_keeps_to_its_concurrency_policy() {
    for (policy, jobs, is_first_kept) in [
        ("Allow", 3, true),
        ("Forbid", 1, true),
        ("Replace", 1, false),
    ] {
        let cluster = nodelab_cluster::Cluster::embedded();
        let lab = Lab::new(cluster.client(), "lab").await;
        let job = lab.workload(
            "etl",
            "1",
            json!({"selector": null, "template": {"spec": {"restartPolicy": "Never"}}}),
        );
        let spec = json!({"schedule": "* * * * *", "concurrencyPolicy": policy, "jobTemplate": {"spec": job["spec"]}});
        let cron_jobs = "/apis/batch/v1/namespaces/lab/cronjobs";
        let mut cron = json!({"metadata": {"name": "etl"}, "spec": spec});
        lab.create(cron_jobs, cron.clone()).await;
        let first = lab.until_count("jobs", 1).await.remove(0);
        tokio::time::sleep(std::time::Duration::from_secs(130)).await;
        let later = lab.get("jobs").await;
        assert_eq!(
            (items(&later).len(), name(&items(&later)[0]) == name(&first)),
            (jobs, is_first_kept),
            "{policy}"
        );
        assert_eq!(items(&lab.get("pods").await).len(), jobs, "{policy}");

        cron["spec"]["schedule"] = "every minute".into();
        assert_eq!(lab.send("POST", cron_jobs, cron).await.0, 422);
    }
}
