//! A namespace and some nodes of its own in any cluster, a stand-in kubelet, and plain JSON requests.

use std::path::PathBuf;
use std::time::Duration;

use futures::{AsyncBufReadExt, Stream, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

pub(crate) const MERGE: &str = "application/merge-patch+json";
pub(crate) const STRATEGIC: &str = "application/strategic-merge-patch+json";

/// A pod with this label is left alone by the stand-in kubelet.
pub(crate) const MANUAL: &str = "manual";

pub(crate) fn control_plane() -> Option<PathBuf> {
    nodelab_testing::outside_program("NODELAB_CONTROL_PLANE")
}

#[derive(Clone)]
pub(crate) struct Lab {
    pub client: kube::Client,
    pub name: String,
}

impl Lab {
    pub(crate) async fn new(client: kube::Client, name: &str) -> Self {
        let lab = Self {
            client,
            name: name.replace(['_', ':'], "-"),
        };
        lab.create(
            "/api/v1/namespaces",
            json!({"metadata": {"name": lab.name}}),
        )
        .await;
        lab.until("serviceaccounts/default", |account| {
            account["kind"] == "ServiceAccount"
        })
        .await;
        lab
    }

    /// A path that does not start with a slash is a built-in resource in the lab's namespace.
    fn request(
        &self,
        method: &str,
        path: &str,
        media_type: &str,
        body: Vec<u8>,
    ) -> http::Request<Vec<u8>> {
        let root = match path.split(['/', '?']).next().unwrap() {
            "" => None,
            "deployments" | "replicasets" | "daemonsets" | "statefulsets" => Some("apis/apps/v1"),
            "jobs" => Some("apis/batch/v1"),
            "leases" => Some("apis/coordination.k8s.io/v1"),
            "poddisruptionbudgets" => Some("apis/policy/v1"),
            _ => Some("api/v1"),
        };
        let uri = root.map_or(path.to_owned(), |root| {
            format!("/{root}/namespaces/{}/{path}", self.name)
        });
        let request = http::Request::builder()
            .method(method)
            .uri(uri.replace(' ', "%20"));
        request
            .header("content-type", media_type)
            .body(body)
            .unwrap()
    }

    pub(crate) async fn send_bytes(
        &self,
        method: &str,
        path: &str,
        media_type: &str,
        body: Vec<u8>,
    ) -> (u16, Value) {
        let request = self
            .request(method, path, media_type, body)
            .map(kube::client::Body::from);
        let (head, body) = self.client.send(request).await.unwrap().into_parts();
        (
            head.status.as_u16(),
            serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default(),
        )
    }

    pub(crate) async fn send(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into_bytes()
        };
        self.send_bytes(method, path, "application/json", body)
            .await
    }

    pub(crate) async fn try_patch(
        &self,
        path: &str,
        media_type: &str,
        patch: Value,
    ) -> (u16, Value) {
        self.send_bytes("PATCH", path, media_type, patch.to_string().into_bytes())
            .await
    }

    pub(crate) async fn patch(&self, path: &str, media_type: &str, patch: Value) -> Value {
        expect(200, self.try_patch(path, media_type, patch).await)
    }

    pub(crate) async fn create(&self, path: &str, object: Value) -> Value {
        expect(201, self.send("POST", path, object).await)
    }

    pub(crate) async fn get(&self, path: &str) -> Value {
        self.send("GET", path, Value::Null).await.1
    }

    pub(crate) async fn delete(&self, path: &str) -> Value {
        expect(200, self.send("DELETE", path, Value::Null).await)
    }

    pub(crate) async fn evict(&self, pod: &str) -> (u16, Value) {
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        self.send("POST", &format!("pods/{pod}/eviction"), eviction)
            .await
    }

    pub(crate) async fn watch(&self, path: &str) -> impl Stream<Item = Value> + Unpin + use<> {
        let body = self
            .client
            .request_stream(self.request("GET", path, "application/json", Vec::new()))
            .await;
        Box::pin(
            body.unwrap()
                .lines()
                .map(|line| serde_json::from_str(&line.unwrap()).unwrap()),
        )
    }

    pub(crate) async fn until(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let deadline = Instant::now() + Duration::from_secs(150);
        loop {
            let value = self.get(path).await;
            if holds(&value) {
                return value;
            }
            assert!(
                Instant::now() < deadline,
                "{}: gave up on {path}: {value}",
                self.name
            );
            sleep(Duration::from_millis(250)).await;
        }
    }

    pub(crate) async fn until_gone(&self, path: &str) {
        self.until(path, |status| status["code"] == 404).await;
    }

    pub(crate) async fn until_count(&self, path: &str, count: usize) -> Vec<Value> {
        items(&self.until(path, |list| items(list).len() == count).await).to_vec()
    }

    /// Waits for a pod to be bound, and gives the node's short name.
    pub(crate) async fn node_of(&self, pod: &str) -> String {
        let pod = self
            .until(&format!("pods/{pod}"), |pod| {
                pod["spec"]["nodeName"].is_string()
            })
            .await;
        text(&pod["spec"]["nodeName"])
            .rsplit('-')
            .next()
            .unwrap()
            .to_owned()
    }

    /// Waits for a pod to be marked unschedulable, and gives the message.
    pub(crate) async fn why_pending(&self, pod: &str) -> String {
        let marked = |pod: &Value| condition(pod, "PodScheduled")["reason"] == "Unschedulable";
        text(
            &condition(
                &self.until(&format!("pods/{pod}"), marked).await,
                "PodScheduled",
            )["message"],
        )
        .to_owned()
    }

    pub(crate) fn node_path(&self, name: &str) -> String {
        format!("/api/v1/nodes/{}-{name}", self.name)
    }

    /// Adds a Ready node with two CPUs, changed by `patch`, and waits until it takes pods.
    pub(crate) async fn node(&self, name: &str, patch: Value) {
        let full = format!("{}-{name}", self.name);
        let node = json!({
            "metadata": {"name": full, "labels": {"lab": self.name, "kubernetes.io/hostname": full}},
            "status": {
                "capacity": {"cpu": "2", "memory": "8Gi", "pods": "110"},
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        });
        self.create("/api/v1/nodes", merged(node, patch)).await;
        self.until(&self.node_path(name), |node| {
            !node["spec"].to_string().contains("not-ready")
        })
        .await;
    }

    /// A pod for this lab's nodes.
    pub(crate) fn pod(&self, name: &str, cpu: &str) -> Value {
        json!({
            "metadata": {"name": name, "labels": {"app": name}},
            "spec": {
                "nodeSelector": {"lab": self.name},
                "containers": [{"name": "main", "image": "pause", "resources": {"requests": {"cpu": cpu}}}],
            },
        })
    }

    /// A Deployment or the like, with `spec` added.
    pub(crate) fn workload(&self, name: &str, cpu: &str, spec: Value) -> Value {
        let template = merged(self.pod(name, cpu), json!({"metadata": {"name": null}}));
        let base = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
        json!({"metadata": {"name": name}, "spec": merged(base, spec)})
    }

    pub(crate) async fn report_running(&self, pod: &str) {
        let status = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        self.try_patch(&format!("pods/{pod}/status"), STRATEGIC, status)
            .await;
    }

    /// Starts bound pods and finishes the deletion of terminating ones.
    pub(crate) fn kubelet(&self) -> AbortOnDropHandle<()> {
        let lab = self.clone();
        let config = watcher::Config::default()
            .fields("spec.nodeName!=")
            .labels(&format!("!{MANUAL}"));
        let pods = watcher(
            kube::Api::<Pod>::namespaced(lab.client.clone(), &lab.name),
            config,
        );
        AbortOnDropHandle::new(tokio::spawn(async move {
            let mut pods = pods.default_backoff().applied_objects().boxed();
            while let Some(pod) = pods.next().await {
                let pod = json!(pod.ok());
                let name = text(&pod["metadata"]["name"]);
                let uid = &pod["metadata"]["uid"];
                if pod["metadata"]["deletionTimestamp"].is_string() {
                    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                    lab.send("DELETE", &format!("pods/{name}"), options).await;
                } else if pod["status"]["phase"] == "Pending" {
                    lab.report_running(name).await;
                }
            }
        }))
    }
}

#[track_caller]
pub(crate) fn expect(wanted: u16, (code, body): (u16, Value)) -> Value {
    assert_eq!(code, wanted, "{body}");
    body
}

pub(crate) fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list["items"].as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(crate) fn names(list: &Value) -> Vec<&str> {
    items(list).iter().map(name).collect()
}

pub(crate) fn version(object: &Value) -> &str {
    text(&object["metadata"]["resourceVersion"])
}

pub(crate) fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}
