//! Bugs between a core and the Kubernetes API.

use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    body::{Body, Bytes, to_bytes},
    extract::{Request, State},
    http::{Method, request::Parts},
    response::{IntoResponse, Response},
};
use futures::TryStreamExt;
use kube::Client;
use serde_json::{Deserializer, Value, json};

#[derive(Clone, Copy)]
pub(super) enum Flaw {
    /// Changes every object that is read from this resource, such as `pods`.
    Misreads(&'static str, fn(&mut Value)),
    SkipsEvictions,
    DeletesPods,
    /// Finds no pod when it asks for those of one node.
    TrustsItsCache,
    KeepsCordons,
    /// Once it has led, sees its own last Lease whatever the server says.
    CachesTheLease,
}

struct Proxy {
    inner: Client,
    flaw: Flaw,
    own_lease: Mutex<Option<Value>>,
}

pub(super) fn wrap(inner: Client, flaw: Flaw) -> Client {
    let own_lease = Mutex::default();
    let proxy = Arc::new(Proxy {
        inner,
        flaw,
        own_lease,
    });
    Client::new(Router::new().fallback(answer).with_state(proxy), "default")
}

async fn answer(State(proxy): State<Arc<Proxy>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let mut body = to_bytes(body, usize::MAX).await.unwrap().to_vec();
    let path = head.uri.path().to_owned();
    let is_for_one_node = head
        .uri
        .query()
        .is_some_and(|query| query.contains("spec.nodeName"));
    match (proxy.flaw, path.strip_suffix("/eviction")) {
        (Flaw::Misreads(resource, change), _) if path.split('/').any(|part| part == resource) => {
            let response = proxy.forward(head, body).await;
            return response.map(|body| {
                let chunks = body.into_data_stream();
                Body::from_stream(chunks.map_ok(move |chunk| misread(&chunk, change)))
            });
        }
        (Flaw::SkipsEvictions, Some(_)) => return success(),
        (Flaw::DeletesPods, Some(pod)) => {
            (head.method, head.uri) = (Method::DELETE, pod.parse().unwrap());
            proxy.forward(head, b"{}".to_vec()).await;
            return success();
        }
        (Flaw::TrustsItsCache, _) if is_for_one_node => {
            return Json(json!({"metadata": {}, "items": []})).into_response();
        }
        (Flaw::KeepsCordons, _) if head.method == Method::PATCH => {
            let mut patch: Value = serde_json::from_slice(&body).unwrap();
            if let Some(spec) = patch.get_mut("spec").and_then(Value::as_object_mut) {
                spec.retain(|key, value| key != "unschedulable" || *value == true);
            }
            body = patch.to_string().into_bytes();
        }
        (Flaw::CachesTheLease, _) if path.contains("/leases") => {
            return proxy.cached_lease(head, body).await;
        }
        _ => {}
    }
    proxy.forward(head, body).await
}

impl Proxy {
    async fn forward(&self, head: Parts, body: Vec<u8>) -> Response {
        let request = Request::from_parts(head, kube::client::Body::from(body));
        self.inner.send(request).await.unwrap().map(Body::new)
    }

    async fn cached_lease(&self, head: Parts, body: Vec<u8>) -> Response {
        let is_write = head.method != Method::GET;
        let (reply, body) = self.forward(head, body).await.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap();
        let mut own = self.own_lease.lock().unwrap();
        if is_write && reply.status.is_success() {
            *own = Some(serde_json::from_slice(&body).unwrap());
        }
        match &*own {
            Some(lease) => Json(lease).into_response(),
            None => Response::from_parts(reply, body.into()),
        }
    }
}

fn success() -> Response {
    Json(json!({"apiVersion": "v1", "kind": "Status", "status": "Success"})).into_response()
}

/// The embedded cluster sends whole objects, lists or watch events in each chunk.
fn misread(chunk: &[u8], change: fn(&mut Value)) -> Bytes {
    let mut lines = String::new();
    for document in Deserializer::from_slice(chunk).into_iter::<Value>() {
        let mut document = document.unwrap();
        let objects = if document["items"].is_array() {
            document["items"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .collect()
        } else if document["object"].is_object() {
            vec![&mut document["object"]]
        } else {
            vec![&mut document]
        };
        let is_whole = |object: &&mut Value| object["metadata"]["uid"].is_string();
        objects.into_iter().filter(is_whole).for_each(change);
        lines += &format!("{document}\n");
    }
    lines.into()
}
