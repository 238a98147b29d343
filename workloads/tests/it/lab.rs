//! A cluster with demand in it. Pods are never bound; a test says how they are doing.

use std::time::Duration;

use nodelab_cluster::Cluster;
use nodelab_input::Timers;
use nodelab_workloads::{Demand, Load, Needs, Options, Pace};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

pub(crate) const PODS: &str = "/api/v1/namespaces/default/pods";
pub(crate) const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";

pub(crate) struct Lab {
    pub(crate) demand: Demand,
    pub(crate) cluster: Cluster,
}

/// A fortieth of production's timers.
pub(crate) fn pace() -> Pace {
    let mut timers = Timers::default();
    timers.scan /= 40;
    Pace::of(&timers)
}

/// With a container `app` that requests 100m and 100Mi.
pub(crate) fn pod(app: &str) -> Value {
    let container = json!({"name": "app", "image": "pause", "resources": {"requests": {"cpu": "100m", "memory": "100Mi"}}});
    json!({"metadata": {"labels": {"app": app}}, "spec": {"schedulerName": "none", "containers": [container]}})
}

/// The first answer, or `None` after a time that only a failure takes.
pub(crate) async fn eventually<T>(mut ask: impl AsyncFnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + Duration::from_secs(90);
    while Instant::now() < deadline {
        if let Some(answer) = ask().await {
            return Some(answer);
        }
        sleep(Duration::from_millis(500)).await;
    }
    None
}

impl Lab {
    pub(crate) async fn embedded() -> Self {
        Self::start(Cluster::embedded()).await
    }

    /// As in the embedded cluster, ReplicationControllers make no pods.
    pub(crate) async fn local() -> Option<Self> {
        nodelab_testing::outside_program("NODELAB_CONTROL_PLANE")?;
        let cluster = pace()
            .local_cluster("--controllers=*,-replicationcontroller-controller")
            .await;
        Some(Self::start(cluster.unwrap()).await)
    }

    async fn start(cluster: Cluster) -> Self {
        let mut options = Options::default();
        options.pace = pace();
        Self {
            demand: Demand::start(&cluster, Needs::ALL, options).await.unwrap(),
            cluster,
        }
    }

    pub(crate) async fn call(&self, method: &str, path: &str, body: Value) -> kube::Result<Value> {
        let media_type = if method == "PATCH" {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", media_type);
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into_bytes()
        };
        self.cluster
            .client()
            .request(request.body(body).unwrap())
            .await
    }

    pub(crate) async fn get(&self, path: &str) -> Value {
        self.call("GET", path, Value::Null).await.unwrap()
    }

    pub(crate) async fn post(&self, path: &str, object: Value) -> Value {
        self.call("POST", path, object).await.unwrap()
    }

    pub(crate) async fn patch(&self, path: &str, merge: Value) {
        self.call("PATCH", path, merge).await.unwrap();
    }

    pub(crate) async fn delete(&self, path: &str) {
        self.call("DELETE", path, Value::Null).await.unwrap();
    }

    pub(crate) async fn deploy(&self, name: &str, replicas: u32) {
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": pod(name)});
        self.post(
            DEPLOYMENTS,
            json!({"metadata": {"name": name}, "spec": spec}),
        )
        .await;
    }

    pub(crate) async fn pods(&self, app: &str) -> Vec<Value> {
        let list = self.get(&format!("{PODS}?labelSelector=app%3D{app}")).await;
        list["items"].as_array().cloned().unwrap_or_default()
    }

    /// Reports a pod running, unless it has gone.
    pub(crate) async fn run(&self, pod: &Value, is_ready: bool) {
        let now = format!("{:.0}", self.cluster.now());
        let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": now});
        let path = format!(
            "{PODS}/{}/status",
            pod["metadata"]["name"].as_str().unwrap()
        );
        let status =
            json!({"status": {"phase": "Running", "startTime": now, "conditions": [ready]}});
        match self.call("PATCH", &path, status).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            outcome => drop(outcome.unwrap()),
        }
    }

    pub(crate) fn load(&self, app: &str, mut load: Value) {
        load["workload"] = app.into();
        let load: Load = serde_json::from_value(load).unwrap();
        self.demand
            .set_load(
                &load,
                format!("app={app}").parse().unwrap(),
                &Timers::default(),
            )
            .unwrap();
    }
}
