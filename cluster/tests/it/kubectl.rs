//! The real kubectl against the embedded cluster.

use nodelab_cluster::Cluster;
use serde_json::json;

use crate::lab::{Lab, control_plane, merged};

#[tokio::test]
async fn kubectl_gets_applies_scales_and_drains() {
    let Some(bin) = control_plane() else { return };
    let cluster = Cluster::embedded();
    let kubeconfig = cluster.kubeconfig().await.unwrap();
    let home = tempfile::tempdir().unwrap();
    let lab = Lab::new(cluster.client(), "lab").await;
    let _kubelet = lab.kubelet();
    let attempt = async |args: &str| {
        let mut command = tokio::process::Command::new(bin.join("kubectl"));
        command
            .env_clear()
            .env("HOME", home.path())
            .env("KUBECONFIG", &kubeconfig)
            .current_dir(&home);
        let output = command
            .args(["-n", "lab"])
            .args(args.split(' '))
            .kill_on_drop(true)
            .output()
            .await
            .unwrap();
        let words = |bytes| {
            String::from_utf8(bytes)
                .unwrap()
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
        };
        (
            output.status.success(),
            words(output.stdout),
            words(output.stderr),
        )
    };
    let kubectl = async |args: &str| {
        let (succeeded, output, complaints) = attempt(args).await;
        assert!(
            succeeded && complaints.is_empty(),
            "kubectl {args}: {complaints}"
        );
        output
    };
    let write = |manifest: &serde_json::Value| {
        std::fs::write(home.path().join("web.json"), manifest.to_string()).unwrap()
    };

    lab.node("a", json!({})).await;
    assert!(
        kubectl("get nodes")
            .await
            .starts_with("NAME STATUS ROLES AGE VERSION lab-a Ready <none>")
    );
    assert_eq!(kubectl("auth can-i delete pods").await, "yes");
    assert!(kubectl("auth can-i --list").await.contains("*.*"));
    assert!(kubectl("auth whoami").await.contains("nodelab"));

    let web = merged(
        lab.workload("web", "500m", json!({})),
        json!({"apiVersion": "apps/v1", "kind": "Deployment"}),
    );
    write(&web);
    assert_eq!(
        kubectl("apply -f web.json").await,
        "deployment.apps/web created"
    );
    assert_eq!(
        kubectl("apply -f web.json").await,
        "deployment.apps/web unchanged"
    );
    write(&merged(web.clone(), json!({"spec": {"replcas": 2}})));
    assert!(
        attempt("apply -f web.json")
            .await
            .2
            .contains(r#"unknown field "spec.replcas""#)
    );
    let web = merged(
        web,
        json!({"spec": {"template": {"spec": {"containers": [{"name": "next", "image": "next"}]}}}}),
    );
    write(&json!({"apiVersion": "v1", "kind": "List", "items": [web]}));
    assert_eq!(
        kubectl("apply -f web.json").await,
        "deployment.apps/web configured"
    );
    assert_eq!(
        kubectl("get deploy web -o jsonpath={..containers[*].name}").await,
        "next"
    );
    kubectl("apply --server-side -f web.json").await;

    kubectl("scale deployment web --replicas=2").await;
    kubectl("rollout status deployment web --timeout=100s").await;
    let pods = kubectl("get pods -o wide").await;
    assert!(
        pods.starts_with("NAME READY STATUS RESTARTS AGE IP NODE")
            && pods.contains("1/1 Running 0"),
        "{pods}"
    );
    assert!(
        kubectl("get all")
            .await
            .contains("deployment.apps/web 2/2 2 2")
    );
    assert!(
        kubectl("describe node lab-a")
            .await
            .contains("Non-terminated Pods: (2 in total)")
    );

    lab.node("b", json!({})).await;
    assert!(
        kubectl("drain lab-a --timeout=100s")
            .await
            .ends_with("node/lab-a drained")
    );
    assert!(
        kubectl("get node lab-a")
            .await
            .contains("Ready,SchedulingDisabled")
    );
    lab.until_count("pods?fieldSelector=spec.nodeName=lab-b", 2)
        .await;
    // These go as protobuf, and must arrive as the JSON that kubectl would print.
    for words in [
        "namespace other",
        "configmap notes --from-literal=a=b --from-literal=empty=",
        "secret generic key --from-literal=a=b",
        "deployment none --image=pause --port=80 --replicas=0",
        "cronjob nightly --image=pause --schedule=@daily -- sleep 1",
        "poddisruptionbudget half --selector=a=b --min-available=50%",
        "service clusterip door --tcp=80:8080",
        "quota small --hard=cpu=500m,pods=2",
        "priorityclass low --value=-5",
        "ingress gate --rule=example.com/*=door:80",
    ] {
        let json = async |flags| {
            let printed =
                kubectl(&format!("create -o json {}", words.replacen(' ', flags, 1))).await;
            serde_json::from_str::<serde_json::Value>(&printed).unwrap()
        };
        let meant = json(" --dry-run=client ").await;
        let stored = json(" ").await;
        assert_eq!(merged(stored.clone(), meant), stored, "{words}");
    }
    kubectl("delete -f web.json").await;
    lab.until_count("pods", 0).await;
}
