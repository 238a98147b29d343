//! Bugs between a core and the Kubernetes API.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::{Body, Bytes, to_bytes},
    extract::{Request, State},
    http::{Method, StatusCode, header::CONTENT_LENGTH, request::Parts},
    response::{IntoResponse, Response},
};
use futures::{TryStreamExt, future::BoxFuture};
use kube::Client;
use serde_json::{Deserializer, Value, json};

use super::{
    Flaw as AnyFlaw,
    hands::Hands,
    objects::{is_bound, is_closed, is_stopping, items, items_mut, retain, uid},
};

type Handler = for<'a> fn(&'a Hands, Call) -> BoxFuture<'a, Response>;

#[derive(Clone, Copy)]
pub(super) enum Flaw {
    /// Changes every object that is read from this resource, such as `pods`.
    Misreads(&'static str, fn(&mut Value)),
    Rewrites(fn(&mut Call)),
    Handles(Handler),
    SkipsEvictions,
    DeletesPods,
    /// Finds no pod when it asks for those of one node.
    TrustsItsCache,
    /// Finds on a node only the pods that a watch or its first list has shown there.
    SeesOnlyWhatItWatched,
    /// Has every pending pod that it has ever seen in each list, and sees none go.
    KeepsPendingPods,
    KeepsCordons,
    /// Once it has led, sees its own last Lease whatever the server says.
    CachesTheLease,
}

/// A core whose every request is changed like this on its way.
pub(super) fn rewrites(change: fn(&mut Call)) -> AnyFlaw {
    AnyFlaw::Cluster(Flaw::Rewrites(change))
}

/// A core that gets the answer to every request from here.
pub(super) fn handles(handler: Handler) -> AnyFlaw {
    AnyFlaw::Cluster(Flaw::Handles(handler))
}

/// A request of the core's, on its way to the API server.
#[derive(Clone)]
pub(super) struct Call {
    server: Client,
    head: Parts,
    /// Null if it has none.
    pub(super) body: Value,
}

impl Call {
    pub(super) fn path(&self) -> &str {
        self.head.uri.path()
    }

    fn asks(&self, text: &str) -> bool {
        self.head.uri.query().is_some_and(|it| it.contains(text))
    }

    pub(super) fn is_for(&self, resource: &str) -> bool {
        self.path().split('/').any(|part| part == resource)
    }

    pub(super) fn is_read(&self) -> bool {
        self.head.method == Method::GET
    }

    pub(super) fn is_watch(&self) -> bool {
        self.asks("watch=true")
    }

    /// Whether it lists the pods of one node.
    pub(super) fn is_second_look(&self) -> bool {
        self.asks("spec.nodeName")
    }

    pub(super) fn is_eviction(&self) -> bool {
        self.path().ends_with("/eviction")
    }

    /// Whether it writes a Node's taints with the core's among them.
    pub(super) fn closes_a_node(&self) -> bool {
        self.head.method == Method::PATCH && is_closed(&self.body)
    }

    /// Whether it takes off all that the core has put on a Node to remove it.
    pub(super) fn opens_a_node(&self) -> bool {
        let ending = "/metadata/annotations/autoscaler.nodelab~1ending";
        self.head.method == Method::PATCH && self.body.pointer(ending) == Some(&Value::Null)
    }

    /// Turns an eviction into a deletion of its pod.
    pub(super) fn into_deletion(mut self) -> Self {
        let pod = self.path().trim_end_matches("/eviction").parse().unwrap();
        self.head.method = Method::DELETE;
        self.head.uri = pod;
        self.body = json!({});
        self
    }

    pub(super) async fn send(&self) -> Response {
        let body = match &self.body {
            Value::Null => Vec::new(),
            body => body.to_string().into_bytes(),
        };
        let request = Request::from_parts(self.head.clone(), kube::client::Body::from(body));
        match self.server.send(request).await {
            Ok(response) => response.map(Body::new),
            Err(error) => failure(StatusCode::BAD_GATEWAY, &error.to_string()),
        }
    }
}

struct Proxy {
    inner: Client,
    flaw: Flaw,
    hands: Arc<Hands>,
    own_lease: Mutex<Option<Value>>,
    /// By uid.
    pending_pods: Mutex<BTreeMap<String, Value>>,
}

pub(super) fn wrap(inner: Client, flaw: Flaw, hands: Arc<Hands>) -> Client {
    let own_lease = Mutex::default();
    let proxy = Arc::new(Proxy {
        inner,
        flaw,
        hands,
        own_lease,
        pending_pods: Mutex::default(),
    });
    Client::new(Router::new().fallback(answer).with_state(proxy), "default")
}

async fn answer(State(proxy): State<Arc<Proxy>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    head.headers.remove(CONTENT_LENGTH);
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let mut call = Call {
        server: proxy.inner.clone(),
        head,
        body: serde_json::from_slice(&body).unwrap_or_default(),
    };
    match proxy.flaw {
        Flaw::Misreads(resource, change) if call.is_for(resource) => {
            return sift(call.send().await, move |document| {
                misread(document, change);
                true
            });
        }
        Flaw::Rewrites(change) => change(&mut call),
        Flaw::Handles(handler) => return handler(&proxy.hands, call).await,
        Flaw::SkipsEvictions if call.is_eviction() => return success(),
        Flaw::DeletesPods if call.is_eviction() => {
            call.into_deletion().send().await;
            return success();
        }
        Flaw::TrustsItsCache if call.is_second_look() => return empty_list(),
        Flaw::SeesOnlyWhatItWatched if call.is_read() && call.is_for("pods") => {
            return only_what_was_watched(call, proxy.hands.clone()).await;
        }
        Flaw::KeepsPendingPods
            if call.is_read() && call.is_for("pods") && !call.is_second_look() =>
        {
            return sift(call.send().await, move |document| {
                proxy.keep_pending_pods(document)
            });
        }
        Flaw::KeepsCordons if call.opens_a_node() => {
            if let Some(spec) = call.body["spec"].as_object_mut() {
                spec.remove("unschedulable");
            }
        }
        Flaw::CachesTheLease if call.is_for("leases") => return proxy.cached_lease(call).await,
        _ => {}
    }
    call.send().await
}

impl Proxy {
    /// Whether the core is to see this list or event.
    fn keep_pending_pods(&self, document: &mut Value) -> bool {
        let mut kept = self.pending_pods.lock().unwrap();
        let pod = &document["object"];
        if document["type"] == "DELETED" || is_stopping(pod) {
            return !kept.contains_key(uid(pod));
        }
        let seen = items(&document["items"]).chain([pod]);
        for pod in seen.filter(|pod| pod["spec"].is_object()) {
            kept.remove(uid(pod));
            kept.extend((!is_bound(pod)).then(|| (uid(pod).to_owned(), pod.clone())));
        }
        if let Some(Value::Array(listed)) = document.get_mut("items") {
            listed.retain(is_bound);
            listed.extend(kept.values().cloned());
        }
        true
    }

    async fn cached_lease(&self, call: Call) -> Response {
        let (reply, body) = call.send().await.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
        let mut own = self.own_lease.lock().unwrap();
        if !call.is_read()
            && reply.status.is_success()
            && let Ok(lease) = serde_json::from_slice(&body)
        {
            *own = Some(lease);
        }
        match &*own {
            Some(lease) => Json(lease).into_response(),
            None => Response::from_parts(reply, body.into()),
        }
    }
}

async fn only_what_was_watched(call: Call, hands: Arc<Hands>) -> Response {
    let is_from_cache = !call.is_watch() && hands.remembers("first list");
    hands.age("first list");
    sift(call.send().await, move |document| {
        if is_from_cache {
            retain(document.get_mut("items"), |pod| {
                !is_bound(pod) || hands.remembers(uid(pod))
            });
        } else {
            let pods = items(&document["items"]).chain([&document["object"]]);
            for pod in pods.filter(|pod| is_bound(pod)) {
                hands.age(uid(pod));
            }
        }
        true
    })
}

pub(super) fn success() -> Response {
    Json(json!({"apiVersion": "v1", "kind": "Status", "status": "Success"})).into_response()
}

pub(super) fn failure(code: StatusCode, message: &str) -> Response {
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure",
        "code": code.as_u16(), "message": message,
    });
    (code, Json(status)).into_response()
}

pub(super) fn empty_list() -> Response {
    Json(json!({"metadata": {"resourceVersion": "1"}, "items": []})).into_response()
}

/// A watch that stays open and never has anything to say.
pub(super) fn silence() -> Response {
    let never = futures::stream::pending::<std::io::Result<Bytes>>();
    Response::new(Body::from_stream(never))
}

/// Lets `keep` change or drop each object, list or watch event of a reply. The embedded cluster
/// sends whole ones in each chunk.
pub(super) fn sift(
    mut response: Response,
    keep: impl Fn(&mut Value) -> bool + Send + 'static,
) -> Response {
    response.headers_mut().remove(CONTENT_LENGTH);
    let sift_chunk = move |chunk: Bytes| {
        let mut lines = String::new();
        for document in Deserializer::from_slice(&chunk).into_iter::<Value>() {
            let Ok(mut document) = document else {
                return chunk.clone();
            };
            if keep(&mut document) {
                lines += &format!("{document}\n");
            }
        }
        Bytes::from(lines)
    };
    response.map(|body| Body::from_stream(body.into_data_stream().map_ok(sift_chunk)))
}

fn misread(document: &mut Value, change: fn(&mut Value)) {
    let objects = if document["items"].is_array() {
        items_mut(document.get_mut("items")).collect()
    } else if document["object"].is_object() {
        vec![&mut document["object"]]
    } else {
        vec![document]
    };
    let is_whole = |object: &&mut Value| object["metadata"]["uid"].is_string();
    objects.into_iter().filter(is_whole).for_each(change);
}
