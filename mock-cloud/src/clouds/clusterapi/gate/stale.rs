//! `stale-read` as a lagging watch cache shows it: old lists and late events. Reads of one object
//! by name go to etcd on a real server, and stay fresh here.

use std::{collections::VecDeque, time::Duration};

use axum::body::Body;
use futures::{StreamExt, stream};
use http::Uri;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use super::request::Target;
use crate::{CallClass, MockCloud, world::Call};

/// How many pieces of a watch may wait for their time.
const HELD_BACK: usize = 16_384;

/// The changes that stale lists do not show yet: until when, and the version just before each.
#[derive(Default)]
pub(in crate::clouds::clusterapi) struct History(VecDeque<(Duration, u64)>);

impl History {
    /// Notes that an object has just reached this resourceVersion.
    pub(in crate::clouds::clusterapi) fn note(
        &mut self,
        mock: &MockCloud,
        group: Option<&str>,
        version: &str,
    ) {
        let mut call = Call::new(CallClass::Read, "");
        call.group = group.map(str::to_owned);
        let (now, lag) = mock.with_world(|world| (world.now(), world.read_lag(&call)));
        while self.0.pop_front_if(|(until, _)| *until <= now).is_some() {}
        if let (Some(lag), Ok(version @ 2..)) = (lag, version.parse::<u64>()) {
            self.0.push_back((now + lag, version - 1));
        }
    }

    /// The request that gives a list as it was, if a rule strikes it.
    pub(super) fn stale_uri(
        &self,
        mock: &MockCloud,
        call: &Call,
        target: &Target,
        uri: &Uri,
    ) -> Option<String> {
        let is_pinned = target.param("continue").is_some()
            || target
                .param("resourceVersion")
                .is_some_and(|version| version != "0");
        if target.verb != "list" || is_pinned {
            return None;
        }
        let version = mock.with_world(|world| {
            let hidden = self.0.iter().filter(|(until, _)| *until > world.now());
            let version = hidden.map(|(_, version)| *version).min()?;
            world.strike_stale_read(call).then_some(version)
        })?;
        let kept = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
            .filter(|(key, _)| !key.starts_with("resourceVersion"));
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(kept)
            .append_pair("resourceVersion", &version.to_string())
            .append_pair("resourceVersionMatch", "Exact")
            .finish();
        Some(format!("{}?{query}", uri.path()))
    }
}

/// Passes on a watch, each piece as late as the rules in force at its arrival say.
pub(super) fn delay(mock: MockCloud, call: Call, events: Body) -> Body {
    let (sender, receiver) = mpsc::channel(HELD_BACK);
    let reader = AbortOnDropHandle::new(tokio::spawn(async move {
        let mut pieces = events.into_data_stream();
        while let Some(piece) = pieces.next().await {
            let lag = mock.with_world(|world| {
                let lag = world.read_lag(&call)?;
                world.strike_stale_read(&call).then_some(lag)
            });
            let due = lag.map(|lag| Instant::now() + lag);
            if sender.send((due, piece)).await.is_err() {
                return;
            }
        }
    }));
    Body::from_stream(stream::unfold(
        (receiver, reader),
        |(mut receiver, reader)| async {
            let (due, piece) = receiver.recv().await?;
            if let Some(due) = due {
                sleep_until(due).await;
            }
            Some((piece, (receiver, reader)))
        },
    ))
}
