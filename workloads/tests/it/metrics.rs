//! The metrics APIs as a client sees them.

use serde_json::{Value, json};

use crate::lab::{self, Lab, PODS, eventually};

const RESOURCE: &str = "/apis/metrics.k8s.io/v1beta1";
const CUSTOM: &str = "/apis/custom.metrics.k8s.io/v1beta2/namespaces/default";
const EXTERNAL: &str = "/apis/external.metrics.k8s.io/v1beta1/namespaces/default";

async fn column(lab: &Lab, path: &str, pointer: &str) -> Vec<Value> {
    let list = lab.get(path).await;
    list["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item.pointer(pointer).unwrap().clone())
        .collect()
}

pub(crate) async fn all_three_apis_answer(lab: &Lab) {
    lab.post("/api/v1/nodes", json!({"metadata": {"name": "n"}}))
        .await;
    for (name, is_ready, limit) in [("a", true, "9"), ("b", true, "1"), ("c", false, "9")] {
        let mut pod = lab::pod("shop");
        pod["metadata"]["name"] = name.into();
        pod["spec"]["nodeName"] = json!((name == "c").then_some("n"));
        pod["spec"]["containers"][0]["resources"]["limits"]["cpu"] = limit.into();
        lab.run(&lab.post(PODS, pod).await, is_ready).await;
    }
    let usage = json!({"cpu": 1, "memory": "100Mi"});
    let idle = json!({"cpu": "10m", "memory": "50Mi"});
    lab.load("shop", json!({"level": 1, "usage": usage, "per": 100, "idle": idle, "metrics": {"queue": 0.5}, "labels": {"team": "x"}}));
    lab.load("shop", json!({"level": 300}));

    let pods = &format!("{RESOURCE}/namespaces/default/pods?labelSelector=app%3Dshop");
    eventually(async || (column(lab, pods, "").await.len() == 3).then_some(())).await;
    assert_eq!(
        column(lab, pods, "/containers/0/usage/cpu").await,
        ["1510m", "1", "10m"]
    );
    assert_eq!(
        lab.get(&format!("{RESOURCE}/namespaces/default/pods/a"))
            .await["containers"][0]["usage"]["memory"],
        "200Mi"
    );
    assert_eq!(
        column(lab, &format!("{CUSTOM}/pods/*/queue"), "/value").await,
        ["75", "75", "0"]
    );
    assert_eq!(
        column(lab, &format!("{CUSTOM}/services/shop/load"), "/value").await,
        ["300"]
    );
    assert_eq!(
        column(
            lab,
            &format!("{EXTERNAL}/queue?labelSelector=team%3Dx"),
            "/value"
        )
        .await,
        ["150"]
    );
    assert!(
        column(
            lab,
            &format!("{EXTERNAL}/queue?labelSelector=team%3Dy"),
            "/value"
        )
        .await
        .is_empty()
    );
    assert_eq!(
        column(lab, &format!("{RESOURCE}/nodes"), "/usage/cpu").await,
        ["10m"]
    );
    for (path, code) in [
        (format!("{CUSTOM}/pods/*/other"), 404),
        (format!("{RESOURCE}/pods?labelSelector=a%20b"), 400),
    ] {
        let refusal = lab.call("GET", &path, Value::Null).await.unwrap_err();
        assert!(
            matches!(&refusal, kube::Error::Api(status) if status.code == code),
            "{path}: {refusal}"
        );
    }
    // The pod with a limit of 1 CPU has room for 99 of its 150.
    let now = *lab.demand.histories()[0].samples.last().unwrap();
    assert_eq!((now.load, now.served, now.ready), (300.0, 249.0, 2));
}

#[tokio::test]
async fn the_embedded_cluster_serves_them_to_kubectl_too() {
    let lab = Lab::embedded().await;
    all_three_apis_answer(&lab).await;
    let Some(programs) = nodelab_testing::outside_program("NODELAB_CONTROL_PLANE") else {
        return;
    };
    let kubeconfig = lab.cluster.kubeconfig().await.unwrap();
    let cache = tempfile::tempdir().unwrap();
    for (command, shown) in [
        (format!("get --raw {EXTERNAL}/queue"), r#""value":"150""#),
        ("top pods".into(), "1510m"),
    ] {
        let mut kubectl =
            tokio::process::Command::new(std::path::Path::new(&programs).join("kubectl"));
        kubectl
            .args(command.split(' '))
            .env("KUBECONFIG", &kubeconfig)
            .env("KUBECACHEDIR", cache.path());
        let output = kubectl.output().await.unwrap();
        assert!(
            String::from_utf8_lossy(&output.stdout).contains(shown),
            "{output:?}"
        );
    }
}
