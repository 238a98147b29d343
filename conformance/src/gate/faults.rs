//! Faults on the Kubernetes API, as a real server would show them.

use std::collections::VecDeque;

use axum::{
    body::{Body, BodyDataStream, Bytes},
    http::{
        StatusCode,
        header::{CONTENT_TYPE, RETRY_AFTER},
    },
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use nodelab_mock_cloud::{FaultKind, MockCloud, world::Refusal};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

const END_OF_LIST: &str = "k8s.io/initial-events-end";

fn status(code: StatusCode, reason: &str, message: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code.as_u16(), "reason": reason, "message": message,
    })
}

pub(super) fn refuse(refusal: &Refusal) -> Response {
    let (code, reason, message) = match refusal {
        Refusal::Throttled { .. } => (
            StatusCode::TOO_MANY_REQUESTS,
            "TooManyRequests",
            "Too many requests, please try again later.",
        ),
        Refusal::AccessDenied => (
            StatusCode::FORBIDDEN,
            "Forbidden",
            "the request is forbidden",
        ),
        Refusal::ExpiredCredentials => (StatusCode::UNAUTHORIZED, "Unauthorized", "Unauthorized"),
        Refusal::LostReply => (
            StatusCode::GATEWAY_TIMEOUT,
            "Timeout",
            "Timeout: request did not complete within the allotted timeout",
        ),
        _ => (
            StatusCode::INTERNAL_SERVER_ERROR,
            "InternalError",
            "Internal error occurred: etcdserver: request timed out",
        ),
    };
    let body = status(code, reason, message).to_string();
    let mut response = (code, [(CONTENT_TYPE, "application/json")], body).into_response();
    if let Refusal::Throttled {
        retry_after: Some(wait),
    } = refusal
    {
        (response.headers_mut()).insert(RETRY_AFTER, wait.as_secs().into());
    }
    response
}

/// A watch whose events a rule can hold back, and which a rule can end.
struct Watch {
    mock: MockCloud,
    resource: String,
    /// The server's events, or `None` once it has ended the watch.
    events: Option<BodyDataStream>,
    /// The chunks that are held back, in order, each with the time when it is due.
    held: VecDeque<(Instant, Bytes)>,
    rule_starts: watch::Receiver<()>,
    /// Rules are asked when the watch opens, and whenever one starts.
    must_ask: bool,
    /// Whether the watch is still sending its initial list. No server lets a watch expire during that.
    is_listing: bool,
    /// Whether an error can follow what has been sent: whole lines of JSON, or nothing.
    is_between_lines: bool,
}

pub(super) fn watch(
    events: Body,
    mock: MockCloud,
    (resource, is_listing): (String, bool),
    rule_starts: watch::Receiver<()>,
) -> Body {
    let watch = Watch {
        rule_starts,
        mock,
        resource,
        events: Some(events.into_data_stream()),
        held: VecDeque::new(),
        must_ask: true,
        is_listing,
        is_between_lines: true,
    };
    let chunks = futures::stream::unfold(Some(watch), |watch| async { watch?.next().await });
    Body::from_stream(chunks.map(Ok::<_, std::convert::Infallible>))
}

impl Watch {
    async fn next(mut self) -> Option<(Bytes, Option<Self>)> {
        loop {
            if !self.is_listing
                && std::mem::take(&mut self.must_ask)
                && let Some(kind) = self.mock.strike_kubernetes_watch(&self.resource)
            {
                let expired = status(StatusCode::GONE, "Expired", "too old resource version");
                let line = format!("{}\n", json!({"type": "ERROR", "object": expired}));
                let must_list = kind == FaultKind::BrokenWatch && self.is_between_lines;
                return must_list.then(|| (line.into(), None));
            }
            if let Some((_, chunk)) = self.held.pop_front_if(|(due, _)| *due <= Instant::now()) {
                self.is_between_lines = chunk.ends_with(b"\n");
                self.is_listing =
                    self.is_listing && !String::from_utf8_lossy(&chunk).contains(END_OF_LIST);
                return Some((chunk, Some(self)));
            }
            let due = self.held.front().map(|(due, _)| *due);
            let Some(events) = &mut self.events else {
                sleep_until(due?).await;
                continue;
            };
            tokio::select! {
                biased;
                Ok(()) = self.rule_starts.changed() => self.must_ask = true,
                chunk = events.next() => match chunk {
                    Some(Ok(chunk)) => {
                        let lag = self.mock.strike_kubernetes_event(&self.resource);
                        self.held.push_back((Instant::now() + lag, chunk));
                    }
                    _ => self.events = None,
                },
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            }
        }
    }
}
