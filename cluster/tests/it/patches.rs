//! What patches do. See `parity`.

use serde_json::{Value, json};

use crate::lab::{Lab, MERGE, STRATEGIC, expect, text};

pub(crate) async fn patches_merge(lab: Lab) {
    lab.create(
        "deployments",
        lab.workload("web", "1", json!({"replicas": 0})),
    )
    .await;
    let containers = |list| json!({"spec": {"template": {"spec": list}}});
    let shown = |deployment: &Value| {
        let list = deployment["spec"]["template"]["spec"]["containers"]
            .as_array()
            .unwrap();
        list.iter()
            .map(|c| format!("{}:{}", text(&c["name"]), text(&c["image"])))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let order = json!([{"name": "main"}, {"name": "side"}]);
    for (patch, wanted) in [
        (
            json!({"containers": [{"name": "side", "image": "1"}]}),
            "side:1 main:pause",
        ),
        (
            json!({"$setElementOrder/containers": order, "containers": [{"name": "main", "image": "2"}]}),
            "main:2 side:1",
        ),
        (
            json!({"containers": [{"name": "main", "$patch": "delete"}]}),
            "side:1",
        ),
        (
            json!({"containers": [{"name": "new", "image": "3"}, {"$patch": "replace"}]}),
            "new:3",
        ),
    ] {
        assert_eq!(
            shown(
                &lab.patch("deployments/web", STRATEGIC, containers(patch))
                    .await
            ),
            wanted
        );
    }
    let replaced = lab
        .patch(
            "deployments/web",
            MERGE,
            containers(json!({"containers": [{"name": "x", "image": "4"}]})),
        )
        .await;
    assert_eq!(shown(&replaced), "x:4");
    let recreate = json!({"spec": {"strategy": {"$retainKeys": ["type"], "type": "Recreate"}}});
    assert_eq!(
        lab.patch("deployments/web", STRATEGIC, recreate).await["spec"]["strategy"],
        json!({"type": "Recreate"})
    );

    let guarded = |was| json!([{"op": "test", "path": "/spec/replicas", "value": was}, {"op": "add", "path": "/spec/paused", "value": true}]);
    expect(
        422,
        lab.try_patch("deployments/web", "application/json-patch+json", guarded(1))
            .await,
    );
    assert_eq!(
        lab.patch("deployments/web", "application/json-patch+json", guarded(0))
            .await["spec"]["paused"],
        true
    );
    expect(
        415,
        lab.try_patch("deployments/web", "application/json", json!({}))
            .await,
    );
}

pub(crate) async fn apply_removes_what_it_set(lab: Lab) {
    const APPLY: &str = "application/apply-patch+yaml";
    let yaml = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, labels: {mine: x}}\ndata: {a: one, b: two}\n";
    expect(
        201,
        lab.send_bytes("PATCH", "configmaps/a?fieldManager=me", APPLY, yaml.into())
            .await,
    );
    lab.patch(
        "configmaps/a",
        MERGE,
        json!({"metadata": {"labels": {"theirs": "y"}}}),
    )
    .await;
    let next = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": "three"}});
    let applied = lab
        .patch("configmaps/a?fieldManager=me", APPLY, next.clone())
        .await;
    assert_eq!(
        (&applied["data"], &applied["metadata"]["labels"]),
        (&json!({"a": "three"}), &json!({"theirs": "y"}))
    );
    expect(422, lab.try_patch("configmaps/a", APPLY, next).await);
}
