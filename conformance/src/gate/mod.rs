//! One replica's way to Kubernetes. Every request that comes through it is known to be that
//! replica's, is observed with what it changed, and can be struck by a fault.

mod edits;
mod faults;
mod parse;

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{
    Router,
    body::{Body, Bytes, to_bytes},
    extract::State,
    http::{
        HeaderValue, Method, StatusCode,
        header::{ACCEPT, RETRY_AFTER, TRANSFER_ENCODING},
        request::Parts,
    },
    response::{IntoResponse, Response},
};
pub(crate) use edits::between as edits_between;
use nodelab_cluster::{Cluster, Relay};
use nodelab_judge::stream::{Request, Verb};
use nodelab_mock_cloud::{MockCloud, world::Refusal};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::observer::{Shared, whole_millis};

/// The largest body, in bytes: more than Kubernetes takes or stores.
const LARGEST_BODY: usize = 8 << 20;
/// The resources whose changes are worked out from the object before and after.
const COMPARED: [&str; 4] = ["nodes", "pods", "nodepools", "ec2nodeclasses"];

pub(crate) struct Gate {
    passage: Arc<Passage>,
    client: kube::Client,
    relay: OnceCell<Relay>,
}

struct Passage {
    cluster: Arc<Cluster>,
    mock: MockCloud,
    observer: Shared,
    /// Once the replica is gone, what comes through is the work of its stop command.
    has_ended: AtomicBool,
}

impl Gate {
    /// Creates the gate of the replica that `mock` has as its caller.
    pub(crate) fn new(cluster: Arc<Cluster>, mock: MockCloud, observer: Shared) -> Self {
        let passage = Arc::new(Passage {
            cluster,
            mock,
            observer,
            has_ended: AtomicBool::new(false),
        });
        Self {
            client: kube::Client::new(router(&passage), "default"),
            passage,
            relay: OnceCell::new(),
        }
    }

    pub(crate) fn client(&self) -> kube::Client {
        self.client.clone()
    }

    pub(crate) async fn kubeconfig(&self) -> Result<PathBuf, nodelab_cluster::Error> {
        let listen = || self.passage.cluster.relay(router(&self.passage));
        Ok(self
            .relay
            .get_or_try_init(listen)
            .await?
            .kubeconfig()
            .into())
    }

    pub(crate) fn stop_observing(&self) {
        self.passage.has_ended.store(true, Ordering::Relaxed);
    }
}

fn router(passage: &Arc<Passage>) -> Router {
    Router::new().fallback(pass).with_state(passage.clone())
}

async fn pass(State(passage): State<Arc<Passage>>, request: axum::extract::Request) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, LARGEST_BODY).await else {
        return StatusCode::PAYLOAD_TOO_LARGE.into_response();
    };
    if passage.has_ended.load(Ordering::Relaxed) {
        return passage.cluster.pass_on(&head, body).await;
    }
    if passage.cluster.is_embedded() {
        return passage.observed(head, body).await;
    }
    // A real server carries out a request whose sender has gone, so it must still be observed.
    let observed = tokio::spawn(async move { passage.observed(head, body).await });
    (observed.await).unwrap_or_else(|_| StatusCode::BAD_GATEWAY.into_response())
}

impl Passage {
    async fn observed(&self, head: Parts, body: Bytes) -> Response {
        let sent_at = whole_millis(self.mock.elapsed());
        let mut request = parse::request(&head);
        request.caller = self.mock.caller().into();
        let resource = request.resource.clone();
        let verb = request.verb;
        let is_listing = parse::is_set(&head, "sendInitialEvents");
        let is_write = !matches!(verb, Verb::Read | Verb::Watch);
        let strike = self.mock.strike_kubernetes_request(&resource, is_write);
        let mut response = match &strike.refusal {
            None if !is_write => self.cluster.pass_on(&head, body).await,
            None => self.write(head, body, &mut request).await,
            Some(refusal) => {
                if *refusal == Refusal::LostReply {
                    self.write(head, body, &mut request).await;
                }
                faults::refuse(refusal)
            }
        };
        if verb == Verb::Watch && response.status().is_success() {
            let mock = self.mock.clone();
            let starts = self.observer.lock().rule_starts();
            response =
                response.map(|events| faults::watch(events, mock, (resource, is_listing), starts));
        }
        request.code = response.status().as_u16();
        let wait = response.headers().get(RETRY_AFTER);
        let seconds = wait.and_then(|it| it.to_str().ok()?.parse::<u32>().ok());
        request.retry_after = Duration::from_secs(seconds.unwrap_or(0).into());
        self.observer.requested(request, sent_at);
        if !strike.latency.is_zero() {
            tokio::time::sleep(strike.latency).await;
        }
        response
    }

    /// Passes a write on, and fills in what it did.
    async fn write(&self, mut head: Parts, body: Bytes, request: &mut Request) -> Response {
        let resource = request.resource.split('/').next().unwrap_or_default();
        let is_compared = request.verb == Verb::Change && COMPARED.contains(&resource);
        let is_removal = request.resource == "pods/eviction"
            || (request.resource == "pods" && request.verb == Verb::Delete);
        let is_unnamed = request.verb == Verb::Create && request.name.is_empty();
        let sent = match is_compared || is_removal || is_unnamed || request.verb == Verb::Delete {
            true => Relay::document(&head, &body),
            false => Value::Null,
        };
        let before = match is_compared || is_removal {
            true => self.read(&head, request).await,
            false => Value::Null,
        };
        let wants_metadata = |it: &HeaderValue| it.to_str().is_ok_and(|it| it.contains("as="));
        let is_partial = head.headers.get(ACCEPT).is_some_and(wants_metadata);
        let is_read = (is_compared || is_unnamed) && !is_partial;
        if is_read {
            // Every client reads JSON, whatever it would rather have.
            (head.headers).insert(ACCEPT, HeaderValue::from_static("application/json"));
        }
        let (mut reply, body) = self.cluster.pass_on(&head, body).await.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
        // A real server sends a long reply in chunks. This one gets a length, and cannot have both.
        reply.headers.remove(TRANSFER_ENCODING);
        request.took_effect = reply.status.is_success() && !parse::is_dry_run(&head, &sent);
        let after = match (request.took_effect, is_read) {
            (true, true) => serde_json::from_slice(&body).unwrap_or_default(),
            (true, false) if is_compared => self.read(&head, request).await,
            _ => Value::Null,
        };
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        if is_removal {
            request.uid = text(&before["metadata"]["uid"]);
            request.grace_seconds = parse::grace_seconds(&head, &sent);
        } else if is_unnamed && request.took_effect {
            request.name = text(&after["metadata"]["name"]);
        } else if before.is_object() && after.is_object() {
            let is_status = request.resource.ends_with("/status");
            request.edits = edits::between(&before, &after, is_status);
            if head.method == Method::PATCH && !self.cluster.is_embedded() {
                edits::keep_those_of(&mut request.edits, &sent);
            }
        }
        Response::from_parts(reply, Body::from(body))
    }

    /// The object that a request is about, or null.
    async fn read(&self, about: &Parts, request: &Request) -> Value {
        let mut path = about.uri.path().trim_end_matches('/');
        if request.resource.contains('/') {
            path = path.rsplit_once('/').map_or(path, |(object, _)| object);
        }
        let Ok(get) = axum::http::Request::get(path).body(()) else {
            return Value::Null;
        };
        let reply = self
            .cluster
            .pass_on(&get.into_parts().0, Bytes::new())
            .await;
        let is_found = reply.status().is_success() && !request.name.is_empty();
        let body = to_bytes(reply.into_body(), LARGEST_BODY).await;
        match body {
            Ok(body) if is_found => serde_json::from_slice(&body).unwrap_or_default(),
            _ => Value::Null,
        }
    }
}
