//! What a bug acts with: the replica's own client and provider, and a little memory. A request
//! that fails gives `None`, so that no fault crashes the core.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    body::{Body, to_bytes},
    http::{
        Request,
        header::{CONTENT_TYPE, RETRY_AFTER},
    },
};
use nodelab::connect;
use nodelab_conformance::{CoreContext, Timers};
use nodelab_provider_api::{CloudProvider, NodeGroup, Result};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::objects::{instance_of, name, workload_on};

pub(super) struct Hands {
    pub(super) context: CoreContext,
    pub(super) timers: Timers,
    /// The core refreshes it, so reading it costs no call.
    pub(super) provider: Arc<dyn CloudProvider>,
    client: kube::Client,
    clocks: Mutex<BTreeMap<String, Instant>>,
}

impl Hands {
    pub(super) fn new(context: &CoreContext, provider: Arc<dyn CloudProvider>) -> Self {
        Self {
            context: context.clone(),
            timers: context.timers(),
            provider,
            client: context.client(),
            clocks: Mutex::default(),
        }
    }

    /// The time since this key was first asked about.
    pub(super) fn age(&self, key: &str) -> Duration {
        let mut clocks = self.clocks.lock().unwrap();
        let began = clocks.entry(key.to_owned()).or_insert_with(Instant::now);
        began.elapsed()
    }

    pub(super) fn remembers(&self, key: &str) -> bool {
        self.clocks.lock().unwrap().contains_key(key)
    }

    pub(super) fn forget(&self, key: &str) {
        self.clocks.lock().unwrap().remove(key);
    }

    /// For how long `is_so` has been true at every asking.
    pub(super) fn lasted(&self, key: &str, is_so: bool) -> Duration {
        if !is_so {
            self.forget(key);
            return Duration::ZERO;
        }
        self.age(key)
    }

    pub(super) async fn send(&self, method: &str, path: &str, body: Value) -> Option<Value> {
        let kind = match method {
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        let body = match body {
            Value::Null => Vec::new(),
            body => body.to_string().into_bytes(),
        };
        let request = Request::builder().method(method).uri(path);
        let request = request.header(CONTENT_TYPE, kind).body(body.into()).ok()?;
        let (head, body) = self.client.send(request).await.ok()?.into_parts();
        let body = to_bytes(Body::new(body), usize::MAX).await.ok()?;
        // To ignore it would be a second bug, for which the core might be caught instead.
        if let Some(seconds) = head.headers.get(RETRY_AFTER) {
            sleep(Duration::from_secs(seconds.to_str().ok()?.parse().ok()?)).await;
        }
        let reply = serde_json::from_slice(&body).ok();
        reply.filter(|_| head.status.is_success())
    }

    /// The objects of a resource, such as `pods`, in all namespaces.
    pub(super) async fn list(&self, resource: &str) -> Option<Vec<Value>> {
        let path = format!("{}/{resource}", api_of(resource));
        match self.send("GET", &path, Value::Null).await?["items"].take() {
            Value::Array(items) => Some(items),
            _ => Some(Vec::new()),
        }
    }

    pub(super) async fn any(&self, resource: &str, is_so: fn(&Value) -> bool) -> Option<bool> {
        Some(self.list(resource).await?.iter().any(is_so))
    }

    pub(super) async fn patch(&self, resource: &str, object: &Value, merge: Value) -> Option<()> {
        let path = path_of(resource, object);
        self.send("PATCH", &path, merge).await.map(drop)
    }

    /// Patches each object of a resource for which `merge` has a patch.
    pub(super) async fn amend(
        &self,
        resource: &str,
        merge: fn(&Value) -> Option<Value>,
    ) -> Option<()> {
        for object in self.list(resource).await? {
            if let Some(merge) = merge(&object) {
                self.patch(resource, &object, merge).await?;
            }
        }
        Some(())
    }

    pub(super) async fn delete(&self, resource: &str, object: &Value) -> Option<()> {
        let path = path_of(resource, object);
        self.send("DELETE", &path, json!({})).await.map(drop)
    }

    pub(super) async fn evict(&self, pod: &Value) -> Option<()> {
        let metadata = json!({"name": name(pod), "namespace": pod["metadata"]["namespace"]});
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata});
        let path = path_of("pods", pod) + "/eviction";
        self.send("POST", &path, eviction).await.map(drop)
    }

    pub(super) async fn cordon(&self, node: &Value, closed: bool) -> Option<()> {
        let merge = json!({"spec": {"unschedulable": closed.then_some(true)}});
        self.patch("nodes", node, merge).await
    }

    pub(super) async fn groups(&self) -> Option<Vec<Arc<dyn NodeGroup>>> {
        Some(self.provider.node_groups().await.ok()?.groups)
    }

    pub(super) async fn group_of(&self, node: &Value) -> Option<Arc<dyn NodeGroup>> {
        let id = instance_of(node)?;
        self.provider.node_group_for_instance(&id).await.ok()?
    }

    /// The Node's group, if the Node is open and the group can spare it.
    pub(super) async fn group_that_can_spare(&self, node: &Value) -> Option<Arc<dyn NodeGroup>> {
        let group = self.group_of(node).await?;
        let is_above_minimum = group.target_size().await.ok()? > group.bounds().min;
        (is_above_minimum && node["spec"]["unschedulable"] != true).then_some(group)
    }

    /// Grows the first group that has room.
    pub(super) async fn grow(&self, count: u32) -> Option<()> {
        for group in self.groups().await? {
            if group.target_size().await.ok()? + count <= group.bounds().max {
                return group.increase(count).await.ok();
            }
        }
        None
    }

    /// Removes a node with all due care, if it is empty. Only the choice of the moment is left
    /// to get wrong.
    pub(super) async fn remove_if_empty(&self, node: &Value) -> Option<()> {
        let group = self.group_that_can_spare(node).await?;
        self.cordon(node, true).await?;
        sleep(self.timers.scan / 2).await;
        let pods = self.list("pods").await;
        if pods.is_some_and(|pods| workload_on(&pods, node).is_empty()) {
            let ended = group.delete(&[instance_of(node)?]).await;
            if ended.is_ok_and(|all| all.iter().all(|it| it.outcome.is_ok())) {
                return Some(());
            }
        }
        self.cordon(node, false).await
    }

    /// A provider that knows nothing of earlier calls, and so of no backoff.
    pub(super) async fn new_provider(&self) -> Result<Arc<dyn CloudProvider>> {
        connect::to_mock(self.context.mock(), self.context.tuning()).await
    }

    /// Reads the cloud with a new provider.
    pub(super) async fn probe(&self) -> Result<()> {
        self.new_provider().await?.refresh().await
    }
}

fn api_of(resource: &str) -> &'static str {
    match resource {
        "deployments" => "/apis/apps/v1",
        "poddisruptionbudgets" => "/apis/policy/v1",
        _ => "/api/v1",
    }
}

pub(super) fn path_of(resource: &str, object: &Value) -> String {
    let scope = match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/namespaces/{namespace}"),
        None => String::new(),
    };
    format!("{}{scope}/{resource}/{}", api_of(resource), name(object))
}
