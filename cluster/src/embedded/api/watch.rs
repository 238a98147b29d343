//! Watch streams.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::sync::mpsc::{Receiver, error::TryRecvError};
use tokio::time::Sleep;

use super::call::{Call, View};
use super::{JSON, respond};
use crate::embedded::Shared;
use crate::embedded::failure::Result;
use crate::embedded::json::Json;
use crate::embedded::store::{Event, Store, encode};

const DEFAULT_TIMEOUT: u32 = 1800;
const EVENTS_PER_CHUNK: usize = 128;

pub(super) fn start(shared: &Arc<Shared>, store: &mut Store, call: Call<'_>) -> Result<Response> {
    let kind = call.resource().id;
    let filter = call.filter()?;
    let timeout = call
        .number("timeoutSeconds")?
        .filter(|seconds| *seconds > 0)
        .unwrap_or(DEFAULT_TIMEOUT);
    let streaming_list = call.flag("sendInitialEvents");
    let past = match call.revision(store)? {
        Some(revision) if !streaming_list => store.events_since(kind, revision, &filter),
        None if call.param("sendInitialEvents") == "false" => Ok(Vec::new()),
        _ => store
            .select(kind, &filter)
            .map(|all| all.into_iter().map(|object| ("ADDED", object)).collect()),
    };
    let past = match past {
        Ok(past) => past,
        Err(expired) => {
            let mut body = Vec::new();
            write_line(&mut body, "ERROR", &encode(&expired.to_status()));
            return Ok(respond(200, JSON, body));
        }
    };
    let live = Live {
        shared: shared.clone(),
        events: store.subscribe(kind, filter),
        timeout: Box::pin(tokio::time::sleep(Duration::from_secs(timeout.into()))),
        bookmarks: call.flag("allowWatchBookmarks"),
        view: call.view.clone(),
    };
    let end_of_list = streaming_list.then(|| bookmark(&call.view, store.revision(), true));
    let view = call.view;
    let past = stream::iter(past)
        .chunks(EVENTS_PER_CHUNK)
        .map(move |events| lines(&view, &events));
    let chunks = past
        .chain(stream::iter(end_of_list))
        .chain(stream::unfold(Some(live), Live::next_chunk));
    Ok(respond(
        200,
        JSON,
        Body::from_stream(chunks.map(Ok::<_, Infallible>)),
    ))
}

struct Live {
    shared: Arc<Shared>,
    view: View,
    events: Receiver<Event>,
    timeout: Pin<Box<Sleep>>,
    bookmarks: bool,
}

impl Live {
    async fn next_chunk(watch: Option<Self>) -> Option<(Vec<u8>, Option<Self>)> {
        let mut watch = watch?;
        let mut events = Vec::new();
        tokio::select! {
            biased;
            () = &mut watch.timeout => Some((watch.last_chunk(), None)),
            count = watch.events.recv_many(&mut events, EVENTS_PER_CHUNK) => {
                (count > 0).then(|| (lines(&watch.view, &events), Some(watch)))
            }
        }
    }

    /// One bookmark at the end lets the client resume, and costs no tick while the watch is idle.
    fn last_chunk(mut self) -> Vec<u8> {
        let revision = self.shared.store().revision();
        match self.events.try_recv() {
            Err(TryRecvError::Empty) if self.bookmarks => bookmark(&self.view, revision, false),
            // The client has not seen everything, and resumes from the last event that it did see.
            Ok(event) => lines(&self.view, &[event]),
            Err(_) => Vec::new(),
        }
    }
}

fn lines(view: &View, events: &[Event]) -> Vec<u8> {
    let mut chunk = Vec::with_capacity(
        events
            .iter()
            .map(|(_, object)| object.json.len() + 32)
            .sum(),
    );
    for (kind, object) in events {
        write_line(&mut chunk, kind, &view.show(object));
    }
    chunk
}

fn bookmark(view: &View, revision: u64, ends_list: bool) -> Vec<u8> {
    let (api_version, kind) = view.type_names();
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"resourceVersion": revision.to_string()}});
    if ends_list {
        object.set_key("metadata.annotations", "k8s.io/initial-events-end", "true");
    }
    let mut chunk = Vec::new();
    write_line(&mut chunk, "BOOKMARK", &encode(&object));
    chunk
}

fn write_line(chunk: &mut Vec<u8>, kind: &str, object: &[u8]) {
    for part in [
        br#"{"type":""#,
        kind.as_bytes(),
        br#"","object":"#,
        object,
        b"}\n",
    ] {
        chunk.extend_from_slice(part);
    }
}
