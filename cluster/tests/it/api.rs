//! What the API server answers. See `parity`.

use futures::StreamExt;
use serde_json::{Value, json};

use crate::lab::{
    Lab, MANUAL, MERGE, STRATEGIC, condition, expect, merged, name, names, text, version,
};

fn map(name: &str, labels: Value) -> Value {
    json!({"metadata": {"name": name, "labels": labels}, "data": {"a": "1"}})
}

/// A pod that no scheduler or kubelet touches.
fn still_pod(lab: &Lab, name: &str) -> Value {
    merged(
        lab.pod(name, "1"),
        json!({"metadata": {"labels": {MANUAL: ""}}, "spec": {"schedulerName": "none"}}),
    )
}

pub(crate) async fn versions_guard_updates(lab: Lab) {
    let first = lab.create("configmaps", map("a", json!({}))).await;
    let again = expect(
        409,
        lab.send("POST", "configmaps", map("a", json!({}))).await,
    );
    assert_eq!(
        (text(&again["reason"]), text(&again["message"])),
        ("AlreadyExists", r#"configmaps "a" already exists"#)
    );

    let same = expect(200, lab.send("PUT", "configmaps/a", first.clone()).await);
    assert_eq!(version(&same), version(&first));
    let changed = merged(first.clone(), json!({"data": {"a": "2"}}));
    let second = expect(200, lab.send("PUT", "configmaps/a", changed.clone()).await);
    assert_ne!(version(&second), version(&first));
    assert_eq!(
        expect(409, lab.send("PUT", "configmaps/a", changed).await)["reason"],
        "Conflict"
    );
    let stale = json!({"metadata": {"resourceVersion": version(&first)}, "data": {"a": "3"}});
    expect(409, lab.try_patch("configmaps/a", MERGE, stale).await);
    expect(
        409,
        lab.send(
            "DELETE",
            "configmaps/a",
            json!({"preconditions": {"uid": "other"}}),
        )
        .await,
    );
    assert_eq!(lab.delete("configmaps/a").await["status"], "Success");
    assert_eq!(
        lab.get("configmaps/a").await["message"],
        r#"configmaps "a" not found"#
    );

    let generated = lab
        .create("configmaps", json!({"metadata": {"generateName": "x-"}}))
        .await;
    assert_eq!(name(&generated).len(), 7);
}

pub(crate) async fn lists_select_and_page(lab: Lab) {
    for (name, tier) in [("a", "web"), ("b", "db"), ("c", "web"), ("d", "cache")] {
        lab.create("configmaps", map(name, json!({"tier": tier, name: "5"})))
            .await;
    }
    for (query, wanted) in [
        ("labelSelector=tier=web", "ac"),
        ("labelSelector=tier,tier!=web", "bd"),
        ("labelSelector=tier in (db, cache),!d", "b"),
        ("labelSelector=tier, tier notin (web)", "bd"),
        ("labelSelector=c%3E4", "c"),
        (
            "labelSelector=tier&fieldSelector=metadata.name!=a,metadata.name!=b",
            "cd",
        ),
        ("fieldSelector=metadata.name==d", "d"),
    ] {
        assert_eq!(
            names(&lab.get(&format!("configmaps?{query}")).await).concat(),
            wanted,
            "{query}"
        );
    }
    for query in [
        "labelSelector=a in b",
        "labelSelector=a=b=c",
        "fieldSelector=data.a=1",
        "continue=nonsense",
    ] {
        assert_eq!(
            lab.get(&format!("configmaps?{query}")).await["code"],
            400,
            "{query}"
        );
    }

    let first = lab.get("configmaps?labelSelector=tier&limit=2").await;
    assert_eq!(names(&first), ["a", "b"]);
    lab.delete("configmaps/c").await;
    lab.patch("configmaps/d", MERGE, json!({"data": {"a": "2"}}))
        .await;
    lab.create("configmaps", map("e", json!({"tier": "web"})))
        .await;
    let second = lab
        .get(&format!(
            "configmaps?labelSelector=tier&limit=3&continue={}",
            text(&first["metadata"]["continue"])
        ))
        .await;
    assert_eq!(
        (names(&second), version(&second)),
        (vec!["c", "d"], version(&first))
    );
    assert_eq!(
        (
            text(&second["items"][1]["data"]["a"]),
            text(&second["metadata"]["continue"])
        ),
        ("1", "")
    );

    lab.delete("configmaps?labelSelector=tier=web").await;
    assert_eq!(
        names(&lab.get("configmaps?labelSelector=tier").await),
        ["b", "d"]
    );
}

pub(crate) async fn watches_resume_and_follow_selectors(lab: Lab) {
    let start = lab
        .create("configmaps", map("a", json!({"on": "no"})))
        .await;
    lab.patch(
        "configmaps/a",
        MERGE,
        json!({"metadata": {"labels": {"on": "yes"}}}),
    )
    .await;
    let events = lab
        .watch(&format!(
            "configmaps?watch=1&labelSelector=on=yes&resourceVersion={}",
            version(&start)
        ))
        .await;
    lab.patch("configmaps/a", MERGE, json!({"data": {"a": "2"}}))
        .await;
    let left = lab
        .patch(
            "configmaps/a",
            MERGE,
            json!({"metadata": {"labels": {"on": "no"}}}),
        )
        .await;
    lab.create("configmaps", map("b", json!({"on": "yes"})))
        .await;
    lab.delete("configmaps/b").await;

    let events: Vec<_> = events.take(5).collect().await;
    let seen: Vec<_> = events
        .iter()
        .map(|event| (text(&event["type"]), name(&event["object"])))
        .collect();
    assert_eq!(
        seen,
        [
            ("ADDED", "a"),
            ("MODIFIED", "a"),
            ("DELETED", "a"),
            ("ADDED", "b"),
            ("DELETED", "b")
        ]
    );
    assert_eq!(events[2]["object"]["metadata"]["labels"]["on"], "yes");
    assert_eq!(version(&events[2]["object"]), version(&left));

    let fresh: Vec<_> = lab
        .watch("configmaps?watch=true&labelSelector=on&timeoutSeconds=2")
        .await
        .collect()
        .await;
    assert_eq!((fresh.len(), text(&fresh[0]["type"])), (1, "ADDED"));
}

pub(crate) async fn pods_get_defaults(lab: Lab) {
    let resources = json!({"limits": {"cpu": 2, "memory": "1Gi"}, "requests": {"cpu": "1"}});
    let spec = json!({"priorityClassName": "system-cluster-critical", "containers": [{"name": "a", "image": "a", "resources": resources}]});
    let pod = lab.create("pods", json!({"metadata": {"name": "a"}, "spec": merged(spec, json!({"nodeSelector": {"lab": "none"}}))})).await;
    let spec = &pod["spec"];
    assert_eq!(
        spec["containers"][0]["resources"],
        json!({"limits": {"cpu": "2", "memory": "1Gi"}, "requests": {"cpu": "1", "memory": "1Gi"}})
    );
    assert_eq!(
        (&spec["priority"], text(&spec["schedulerName"])),
        (&json!(2_000_000_000), "default-scheduler")
    );
    let toleration = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    assert_eq!(
        spec["tolerations"],
        json!([
            toleration("node.kubernetes.io/not-ready"),
            toleration("node.kubernetes.io/unreachable")
        ])
    );
    assert_eq!(pod["status"]["phase"], "Pending");
}

pub(crate) async fn bad_objects_are_refused(lab: Lab) {
    let container = |resources| json!({"spec": {"containers": [{"name": "a", "image": "a", "resources": resources}]}});
    for (code, hint, patch) in [
        (
            400,
            "quantit",
            container(json!({"requests": {"cpu": "lots"}})),
        ),
        (
            422,
            "resources.requests",
            container(json!({"requests": {"cpu": "-1"}})),
        ),
        (
            422,
            "cpu limit",
            container(json!({"requests": {"cpu": "2"}, "limits": {"cpu": "1"}})),
        ),
        (
            400,
            "spec.containers",
            json!({"spec": {"containers": "none"}}),
        ),
        (
            422,
            "spec.containers: Required",
            json!({"spec": {"containers": []}}),
        ),
        (
            422,
            "metadata.name",
            json!({"metadata": {"name": "Not_A_Name"}}),
        ),
        (
            422,
            "metadata.labels",
            json!({"metadata": {"labels": {"a": "has space"}}}),
        ),
        (
            400,
            "namespace",
            json!({"metadata": {"namespace": "elsewhere"}}),
        ),
        (
            403,
            "no PriorityClass",
            json!({"spec": {"priorityClassName": "none-such"}}),
        ),
        (
            400,
            "unknown field \"spec.typo\"",
            json!({"spec": {"typo": 1}}),
        ),
    ] {
        let status = expect(
            code,
            lab.send(
                "POST",
                "pods?fieldValidation=Strict",
                merged(lab.pod("a", "1"), patch),
            )
            .await,
        );
        assert!(text(&status["message"]).contains(hint), "{hint}: {status}");
    }
    expect(
        400,
        lab.send_bytes("POST", "pods", "application/json", b"{".into())
            .await,
    );
    expect(
        404,
        lab.send(
            "POST",
            "/api/v1/namespaces/none-such/configmaps",
            map("a", json!({})),
        )
        .await,
    );
    let mismatch = lab.workload(
        "web",
        "1",
        json!({"selector": {"matchLabels": {"app": "other"}}}),
    );
    expect(422, lab.send("POST", "deployments", mismatch).await);
    assert_eq!(names(&lab.get("pods").await), [""; 0]);

    let lenient = lab
        .create(
            "pods",
            merged(still_pod(&lab, "a"), json!({"spec": {"typo": 1}})),
        )
        .await;
    assert!(lenient["spec"]["typo"].is_null());
    expect(
        422,
        lab.try_patch("pods/a", MERGE, json!({"spec": {"nodeName": "a"}}))
            .await,
    );
    lab.node("a", json!({"spec": {"providerID": "one"}})).await;
    expect(
        422,
        lab.try_patch(
            &lab.node_path("a"),
            MERGE,
            json!({"spec": {"providerID": "two"}}),
        )
        .await,
    );
    let taint = json!({"key": "a", "effect": "NoSchedule"});
    expect(
        422,
        lab.try_patch(
            &lab.node_path("a"),
            MERGE,
            json!({"spec": {"taints": [taint, taint]}}),
        )
        .await,
    );
}

pub(crate) async fn deletion_waits(lab: Lab) {
    lab.node("a", json!({})).await;
    for name in ["unbound", "bound", "finished"] {
        lab.create("pods", still_pod(&lab, name)).await;
    }
    let binding = |name| json!({"metadata": {"name": name}, "target": {"kind": "Node", "name": format!("{}-a", lab.name)}});
    lab.create("pods/bound/binding", binding("bound")).await;
    lab.create("pods/finished/binding", binding("finished"))
        .await;
    expect(
        409,
        lab.send("POST", "pods/bound/binding", binding("bound"))
            .await,
    );
    lab.patch(
        "pods/finished/status",
        MERGE,
        json!({"status": {"phase": "Succeeded"}}),
    )
    .await;
    lab.delete("pods").await;
    let left = lab.get("pods").await;
    assert_eq!(names(&left), ["bound"]);
    assert_eq!(
        left["items"][0]["metadata"]["deletionGracePeriodSeconds"],
        30
    );
    assert_eq!(
        condition(&left["items"][0], "PodScheduled")["status"],
        "True"
    );
    lab.delete("pods/bound?gracePeriodSeconds=0").await;
    assert_eq!(lab.get("pods/bound").await["code"], 404);

    lab.create(
        "configmaps",
        json!({"metadata": {"name": "held", "finalizers": ["example.com/hold"]}}),
    )
    .await;
    assert!(lab.delete("configmaps/held").await["metadata"]["deletionTimestamp"].is_string());
    let release =
        json!({"metadata": {"$deleteFromPrimitiveList/finalizers": ["example.com/hold"]}});
    lab.patch("configmaps/held", STRATEGIC, release).await;
    assert_eq!(lab.get("configmaps/held").await["code"], 404);
}

pub(crate) async fn status_and_spec_are_apart(lab: Lab) {
    lab.create(
        "pods",
        merged(
            still_pod(&lab, "a"),
            json!({"status": {"phase": "Running"}}),
        ),
    )
    .await;
    let both = json!({"spec": {"activeDeadlineSeconds": 5}, "status": {"message": "hello"}});
    let pod = lab.patch("pods/a/status", MERGE, both).await;
    assert_eq!(
        json!([
            pod["spec"]["activeDeadlineSeconds"],
            pod["status"]["message"],
            pod["status"]["phase"]
        ]),
        json!([null, "hello", "Pending"])
    );
    assert_eq!(pod["metadata"]["generation"], 1);
    let pod = lab
        .patch(
            "pods/a",
            MERGE,
            json!({"spec": {"activeDeadlineSeconds": 5}, "status": {"message": "bye"}}),
        )
        .await;
    assert_eq!(
        json!([
            pod["spec"]["activeDeadlineSeconds"],
            pod["status"]["message"],
            pod["metadata"]["generation"]
        ]),
        json!([5, "hello", 2])
    );
}

pub(crate) async fn custom_resources_are_served(lab: Lab) {
    const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let scale = json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"});
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let served = |name, storage| json!({"name": name, "served": true, "storage": storage, "schema": schema, "subresources": {"status": {}, "scale": scale}});
    let spec = json!({
        "group": "example.com", "scope": "Namespaced", "names": {"plural": "pools", "kind": "Pool"},
        "versions": [served("v1beta1", true), served("v1", false)],
    });
    lab.create(
        DEFINITIONS,
        json!({"metadata": {"name": "pools.example.com"}, "spec": spec}),
    )
    .await;
    lab.until(&format!("{DEFINITIONS}/pools.example.com"), |crd| {
        condition(crd, "Established")["status"] == "True"
    })
    .await;
    lab.until("/apis/example.com", |group| {
        group["preferredVersion"]["version"] == "v1"
    })
    .await;
    lab.until("/apis/example.com/v1", |list| {
        list["resources"].to_string().contains("pools/scale")
    })
    .await;

    let path = |version, rest| {
        format!(
            "/apis/example.com/{version}/namespaces/{}/pools{rest}",
            lab.name
        )
    };
    let pool = json!({"apiVersion": "example.com/v1", "kind": "Pool", "metadata": {"name": "a"}, "spec": {"size": 1}, "status": {"size": 9}});
    let created = lab.create(&path("v1", ""), pool.clone()).await;
    assert_eq!(
        json!([created["apiVersion"], created["status"]]),
        json!(["example.com/v1", null])
    );
    assert_eq!(
        lab.get(&path("v1beta1", "")).await["items"][0]["apiVersion"],
        "example.com/v1beta1"
    );
    expect(422, lab.send("PUT", &path("v1", "/a"), pool).await);
    expect(
        415,
        lab.try_patch(&path("v1", "/a"), STRATEGIC, json!({})).await,
    );

    lab.patch(
        &path("v1", "/a/status"),
        MERGE,
        json!({"status": {"size": 1}}),
    )
    .await;
    let scale = merged(
        lab.get(&path("v1", "/a/scale")).await,
        json!({"spec": {"replicas": 3}}),
    );
    assert_eq!(
        expect(
            200,
            lab.send("PUT", &path("v1", "/a/scale"), scale.clone())
                .await
        )["status"]["replicas"],
        1
    );
    expect(409, lab.send("PUT", &path("v1", "/a/scale"), scale).await);
    let pool = lab.get(&path("v1", "/a")).await;
    assert_eq!(
        json!([pool["spec"]["size"], pool["metadata"]["generation"]]),
        json!([3, 2])
    );

    lab.delete(&format!("{DEFINITIONS}/pools.example.com"))
        .await;
    lab.until(&path("v1", "/a"), |pool| pool["kind"] != "Pool")
        .await;
}

pub(crate) async fn dry_runs_change_nothing(lab: Lab) {
    lab.create("pods?dryRun=All", still_pod(&lab, "a")).await;
    assert_eq!(lab.get("pods/a").await["code"], 404);
    let pod = lab.create("pods", still_pod(&lab, "a")).await;
    let patched = lab
        .patch(
            "pods/a?dryRun=All",
            MERGE,
            json!({"metadata": {"labels": {"x": "y"}}}),
        )
        .await;
    assert_eq!(patched["metadata"]["labels"]["x"], "y");
    let eviction = json!({"apiVersion": "policy/v1beta1", "kind": "Eviction", "metadata": {"name": "a"}, "deleteOptions": {"dryRun": ["All"]}});
    lab.create("pods/a/eviction", eviction).await;
    assert_eq!(lab.get("pods/a").await, pod);
}

pub(crate) async fn protobuf_bodies_are_read(lab: Lab) {
    const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
    let field = |number: u8, bytes: &[u8]| {
        [
            &[number << 3 | 2, u8::try_from(bytes.len()).unwrap()],
            bytes,
        ]
        .concat()
    };
    let envelope = |api_version: &str, kind: &str, message: &[u8]| {
        let names = [field(1, api_version.as_bytes()), field(2, kind.as_bytes())].concat();
        [b"k8s\0".to_vec(), field(1, &names), field(2, message)].concat()
    };
    let named_a = field(1, &field(1, b"a"));
    let spec = [
        field(1, b"me"),
        vec![2 << 3, 15],
        field(4, &[1 << 3, 60, 2 << 3, 0xe8, 7]),
    ]
    .concat();
    let lease = envelope(
        "coordination.k8s.io/v1",
        "Lease",
        &[named_a.clone(), field(2, &spec)].concat(),
    );
    let lease = expect(201, lab.send_bytes("POST", "leases", PROTOBUF, lease).await);
    assert_eq!(
        lease["spec"],
        json!({"holderIdentity": "me", "leaseDurationSeconds": 15, "renewTime": "1970-01-01T00:01:00.000001Z"})
    );
    let wrong_uid = envelope(
        "coordination.k8s.io/v1",
        "DeleteOptions",
        &field(2, &field(1, b"other")),
    );
    expect(
        409,
        lab.send_bytes("DELETE", "leases/a", PROTOBUF, wrong_uid)
            .await,
    );
    expect(
        400,
        lab.send_bytes("POST", "leases", PROTOBUF, b"k8s\0\x0a\x7f".into())
            .await,
    );

    lab.create("pods", still_pod(&lab, "a")).await;
    expect(
        201,
        lab.send_bytes(
            "POST",
            "pods/a/eviction",
            PROTOBUF,
            envelope("policy/v1", "Eviction", &named_a),
        )
        .await,
    );
    assert_eq!(lab.get("pods/a").await["code"], 404);
}

pub(crate) async fn definitions_give_defaults(lab: Lab) {
    let object = |properties| json!({"type": "object", "properties": properties});
    let share = json!({"type": "string", "default": "10%"});
    let mut limits = object(json!({"share": share, "wait": {"type": "string"}}));
    limits["default"] = json!({"wait": "0s"});
    let schema = object(json!({"spec": object(json!({
        "limits": limits,
        "absent": object(json!({"share": share})),
        "list": {"type": "array", "items": object(json!({"share": share}))},
        "map": {"type": "object", "additionalProperties": object(json!({"share": share}))},
    }))}));
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let spec = json!({
        "group": "defaults.example.com", "scope": "Cluster", "versions": [version],
        "names": {"plural": "plans", "kind": "Plan"},
    });
    let definition = json!({"metadata": {"name": "plans.defaults.example.com"}, "spec": spec});
    lab.create(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        definition,
    )
    .await;
    const PLANS: &str = "/apis/defaults.example.com/v1/plans";
    lab.until(PLANS, |list| list["items"].is_array()).await;

    let given = json!({"list": [{}, {"share": "1"}, {"share": null}], "map": {"a": {}}});
    let plan = json!({"apiVersion": "defaults.example.com/v1", "kind": "Plan", "metadata": {"name": "a"}, "spec": given});
    let filled = json!({
        "limits": {"wait": "0s", "share": "10%"},
        "list": [{"share": "10%"}, {"share": "1"}, {"share": "10%"}],
        "map": {"a": {"share": "10%"}},
    });
    assert_eq!(lab.create(PLANS, plan).await["spec"], filled);
    let path = format!("{PLANS}/a");
    lab.patch(&path, MERGE, json!({"spec": {"limits": null}}))
        .await;
    assert_eq!(lab.get(&path).await["spec"], filled);
}
