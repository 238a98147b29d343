//! A gate in front of the management cluster's API. Requests for Cluster API's resources are
//! recorded and struck by faults; discovery passes untouched, and the rest is refused.

mod request;
mod scope;
mod stale;

use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::any,
};
use bytes::Bytes;
use http::{
    HeaderName, Method, StatusCode,
    header::{ACCEPT, CONNECTION, CONTENT_TYPE, RETRY_AFTER, TRANSFER_ENCODING, USER_AGENT},
    request::Parts,
};
pub(crate) use scope::API_GROUPS;
use serde_json::{Value, json};
pub(super) use stale::History;
use tokio::sync::Mutex;

use self::request::Target;
use super::{
    api::{Kind, Object},
    controller::Controller,
};
use crate::{
    CallClass, MockCloud,
    ledger::Cause,
    spec::MAX_GROUP_SIZE,
    world::{Call, Refusal},
};

/// The API server's own limit.
const LARGEST_BODY: usize = 3 << 20;
/// The headers that are forwarded. Credentials are not: the gate acts as the client that the mock was given.
const FORWARDED: [HeaderName; 3] = [ACCEPT, CONTENT_TYPE, USER_AGENT];

pub(super) fn router(mock: MockCloud) -> Router {
    let mut router = Router::new();
    for root in ["/api", "/apis", "/version", "/openapi"] {
        for rest in ["", "/", "/{*rest}"] {
            router = router.route(&format!("{root}{rest}"), any(serve));
        }
    }
    let unknown = |request: Request| async move {
        let message = format!(
            "the mock does not serve {} {}",
            request.method(),
            request.uri().path()
        );
        failure(404, "NotFound", &message, None)
    };
    router.fallback(unknown).with_state(mock)
}

fn unauthorized() -> Response {
    failure(401, "Unauthorized", "Unauthorized", None)
}

async fn serve(State(mock): State<MockCloud>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    if !scope::admits(&mock, &head) {
        let message = format!(
            "the mock forwards only Cluster API's resources, not {} {}; use the cluster's own kubeconfig",
            head.method,
            head.uri.path()
        );
        return failure(403, "Forbidden", &message, None);
    }
    let Ok(body) = to_bytes(body, LARGEST_BODY).await else {
        let message = format!("Request entity too large: limit is {LARGEST_BODY}");
        return failure(413, "RequestEntityTooLarge", &message, None);
    };
    // In a task of its own, so that a write reaches the world even if its caller hangs up.
    let served = tokio::spawn(async move {
        let link = mock.extension::<super::Link>();
        let (Some(client), Some(controller)) = (link.management.get(), link.controller.get())
        else {
            return failure(
                503,
                "ServiceUnavailable",
                "the mock has not joined a cluster",
                None,
            );
        };
        let passage = Passage {
            mock: &mock,
            client,
            head,
            body,
        };
        match Target::of(&passage.head) {
            Some(target) => passage.guard(controller, &target).await,
            None => passage.forward(&passage.head.uri.to_string()).await,
        }
    });
    (served.await)
        .unwrap_or_else(|stopped| failure(500, "InternalError", &stopped.to_string(), None))
}

/// One request on its way through.
struct Passage<'a> {
    mock: &'a MockCloud,
    client: &'a kube::Client,
    head: Parts,
    body: Bytes,
}

impl Passage<'_> {
    async fn guard(&self, controller: &Mutex<Controller>, target: &Target) -> Response {
        let mock = self.mock;
        let mut controller = controller.lock().await;
        let (call, admitted) = mock.with_world(|world| {
            let call = target.call(world, &self.body);
            let admitted = world.admit(&call, mock.caller());
            (call, admitted)
        });
        let cause = match admitted {
            Ok(cause) => cause,
            Err(refusal) => return render(&refusal, target),
        };
        // A rule that waited for this call has just changed the world, and the call must see that change.
        controller.publish(mock).await;
        let response = match call.class {
            CallClass::Read => {
                let stale = controller
                    .history
                    .stale_uri(mock, &call, target, &self.head.uri);
                drop(controller);
                self.read(&call, target, stale).await
            }
            _ => {
                let response = self.write(&mut controller, &call, target, &cause).await;
                drop(controller);
                response
            }
        };
        let outcome = match response.status() {
            status if status.is_success() => Ok(()),
            status => Err(Refusal::native(status.as_u16(), reason(status), "")),
        };
        let (outcome, latency) = mock.with_world(|world| world.finish(&call, &cause, outcome));
        if !latency.is_zero() {
            tokio::time::sleep(latency).await;
        }
        match outcome {
            Err(lost @ Refusal::LostReply) => render(&lost, target),
            _ => response,
        }
    }

    async fn read(&self, call: &Call, target: &Target, stale: Option<String>) -> Response {
        self.mock.with_world(|world| {
            // For `note_window`: the caller has now seen the present sizes.
            if target.verb != "watch" && world.read_lag(call).is_none() {
                world.fleet_for(call, self.mock.caller());
            }
        });
        if let Some(uri) = stale {
            let response = self.forward(&uri).await;
            // Unless the cluster has compacted that version away.
            if response.status().is_success() {
                return response;
            }
        }
        let response = self.forward(&self.head.uri.to_string()).await;
        if target.verb == "watch" && response.status().is_success() {
            return response.map(|events| stale::delay(self.mock.clone(), call.clone(), events));
        }
        response
    }

    async fn write(
        &self,
        controller: &mut Controller,
        call: &Call,
        target: &Target,
        cause: &Cause,
    ) -> Response {
        let mock = self.mock;
        let group = call.group.as_deref();
        if request::replicas(&self.body) > Some(MAX_GROUP_SIZE.into()) {
            let message = format!("The nodelab mock holds up to {MAX_GROUP_SIZE} instances");
            return failure(422, "Invalid", &message, None);
        }
        if let Some(group) = group {
            // A write that bypassed the gate must not be attributed to this request.
            controller.agree(mock, group, None).await;
        }
        let (head, body) = self.forward(&self.head.uri.to_string()).await.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
        if head.status.is_success() && target.param("dryRun").is_none() {
            let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
            let name = target.name.as_deref().unwrap_or(reply.name());
            if let Some(group) = group {
                self.note_window(call, group, &reply, cause);
            }
            (controller.history).note(mock, group, reply.text("/metadata/resourceVersion"));
            if target.kind.as_group().is_some() && !name.is_empty() {
                let address = (target.kind, target.namespace.clone(), name.to_owned());
                controller.written(mock, &address, cause).await;
            } else if let (Kind::Machine, &Method::DELETE, Some(group)) =
                (target.kind, &self.head.method, group)
            {
                controller.machine_deleted(group, name, cause);
            }
        }
        Response::from_parts(head, body.into())
    }

    /// A resize that names no resourceVersion overwrites whatever came since its caller's read.
    fn note_window(&self, call: &Call, group: &str, reply: &Value, cause: &Cause) {
        if call.class == CallClass::Resize && !request::mentions(&self.body, "resourceVersion") {
            let replicas = reply.replicas().unwrap_or_default();
            self.mock
                .with_world(|world| world.note_window(group, replicas, cause));
        }
    }

    async fn forward(&self, uri: &str) -> Response {
        // Over HTTP/2, and from a client in this process, the address includes the host.
        let path = uri.parse::<http::Uri>().ok();
        let path = path.as_ref().and_then(http::Uri::path_and_query);
        let mut request = http::Request::builder()
            .method(self.head.method.clone())
            .uri(path.map_or("/", |path| path.as_str()));
        for (name, value) in &self.head.headers {
            if FORWARDED.contains(name) {
                request = request.header(name, value);
            }
        }
        let reply = match request.body(self.body.clone().into()) {
            Ok(request) => self.client.send(request).await,
            Err(error) => return failure(400, "BadRequest", &error.to_string(), None),
        };
        match reply {
            Ok(mut reply) => {
                for hop_by_hop in [CONNECTION, TRANSFER_ENCODING] {
                    reply.headers_mut().remove(hop_by_hop);
                }
                *reply.version_mut() = self.head.version;
                reply.map(Body::new)
            }
            Err(error) => {
                let message = format!("the management cluster did not answer: {error}");
                failure(503, "ServiceUnavailable", &message, None)
            }
        }
    }
}

fn render(refusal: &Refusal, target: &Target) -> Response {
    match refusal {
        Refusal::Throttled { retry_after } => {
            let wait = retry_after.map(|wait| wait.as_secs());
            failure(
                429,
                "TooManyRequests",
                "Too many requests, please try again later.",
                wait,
            )
        }
        Refusal::LostReply => {
            let message = "Timeout: request did not complete within the allotted timeout";
            failure(504, "Timeout", message, None)
        }
        Refusal::AccessDenied => failure(403, "Forbidden", &target.forbidden(), None),
        Refusal::ExpiredCredentials => unauthorized(),
        _ => {
            let message = "Internal error occurred: etcdserver: leader changed";
            failure(500, "InternalError", message, None)
        }
    }
}

/// The ledger's word for an error of the management cluster's own.
fn reason(status: StatusCode) -> &'static str {
    match status.as_u16() {
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        422 => "Invalid",
        _ => status.canonical_reason().unwrap_or("Unknown"),
    }
}

fn failure(code: u16, reason: &str, message: &str, retry_after: Option<u64>) -> Response {
    let mut status = json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {},
        "status": "Failure", "message": message, "reason": reason, "code": code,
    });
    if let Some(seconds) = retry_after {
        status["details"]["retryAfterSeconds"] = seconds.into();
    }
    let code = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut response = (code, Json(status)).into_response();
    if let Some(seconds) = retry_after {
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    response
}
