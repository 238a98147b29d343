//! A request's body is read whole, in time and within bounds, before a handler sees it.

use std::sync::Arc;

use axum::{
    Router,
    body::{Body, HttpBody},
    extract::{Request, State},
    http::StatusCode,
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use tokio::{sync::Semaphore, time::timeout};

use crate::PATIENCE;

/// The largest body in bytes. It is above what the Kubernetes API takes, and what gRPC takes by
/// default.
const LARGEST: usize = 4 << 20;
/// The bytes that are shared by all bodies that are still arriving.
const SHARED_ROOM: usize = 256 << 20;
/// This much of a body does not count against `SHARED_ROOM`, so large requests cannot starve usual
/// ones.
const OWN_ROOM: usize = 64 << 10;

type Refusal = (StatusCode, &'static str);

const TOO_LARGE: Refusal = (StatusCode::PAYLOAD_TOO_LARGE, "the limit is 4 MiB\n");
const TOO_SLOW: Refusal = (StatusCode::REQUEST_TIMEOUT, "the body came too slowly\n");
const BROKEN: Refusal = (StatusCode::BAD_REQUEST, "the body broke off\n");
const NO_ROOM: Refusal = (
    StatusCode::SERVICE_UNAVAILABLE,
    "too many large requests are arriving\n",
);

/// Refuses a body that is over 4 MiB or takes longer than [`PATIENCE`]. [`serve`](crate::serve)
/// does this by itself.
pub fn limit_bodies(routes: Router) -> Router {
    let room = Arc::new(Semaphore::new(SHARED_ROOM));
    routes.layer(from_fn_with_state(room, receive))
}

async fn receive(State(room): State<Arc<Semaphore>>, request: Request, next: Next) -> Response {
    if request.body().is_end_stream() {
        return next.run(request).await;
    }
    let (head, body) = request.into_parts();
    let whole = timeout(PATIENCE, read(body, &room)).await;
    match whole.unwrap_or(Err(TOO_SLOW)) {
        Ok(bytes) => next.run(Request::from_parts(head, bytes.into())).await,
        Err(refusal) => refusal.into_response(),
    }
}

async fn read(body: Body, room: &Semaphore) -> Result<Vec<u8>, Refusal> {
    if body.size_hint().lower() > LARGEST as u64 {
        return Err(TOO_LARGE);
    }
    let take = |bytes: usize| room.try_acquire_many(bytes as u32).map_err(|_| NO_ROOM);
    let mut chunks = body.into_data_stream();
    let mut whole = Vec::new();
    let mut taken = take(0)?;
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| BROKEN)?;
        let size = whole.len() + chunk.len();
        if size > LARGEST {
            return Err(TOO_LARGE);
        }
        if size > OWN_ROOM {
            taken.merge(take(chunk.len())?);
        }
        whole.extend_from_slice(&chunk);
    }
    Ok(whole)
}

#[tokio::test]
async fn large_bodies_share_their_room_and_small_ones_need_none() {
    let body = |size| Body::from(vec![0; size]);
    let room = Semaphore::new(2 * OWN_ROOM);
    for _ in 0..2 {
        assert!(read(body(2 * OWN_ROOM), &room).await.is_ok());
    }
    let _others = room.acquire_many(2 * OWN_ROOM as u32).await;
    assert_eq!(read(body(OWN_ROOM + 1), &room).await, Err(NO_ROOM));
    assert!(read(body(OWN_ROOM), &room).await.is_ok());
}
