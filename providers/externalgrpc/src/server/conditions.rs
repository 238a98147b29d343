//! Asking a client whether the condition of its write still holds.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use async_trait::async_trait;
use futures::{SinkExt, StreamExt, channel::mpsc, stream::BoxStream};
use nodelab_provider_api::Condition;
use tonic::{Request, Response, Status, Streaming};

use crate::{
    lock,
    wire::{extension::CONDITION_ENTRY, pb},
};

const GONE: &str = "the caller no longer answers for its condition";

/// The streams that clients have open, by number.
#[derive(Default)]
pub(super) struct Conditions(Mutex<HashMap<u64, Weak<Line>>>);

type Line = tokio::sync::Mutex<(mpsc::Sender<pb::ExtQuestion>, Streaming<pb::ExtAnswer>)>;

impl Conditions {
    /// The condition that a write names, if any.
    pub(super) fn of<T>(&self, write: &Request<T>) -> Option<Condition> {
        let entry = write.metadata().get(CONDITION_ENTRY)?;
        let number = entry.to_str().ok().and_then(|text| text.parse().ok());
        let line = number.and_then(|number| lock(&self.0).get(&number).cloned());
        Some(Condition::new(move || {
            ask(line.clone().unwrap_or_default())
        }))
    }
}

async fn ask(line: Weak<Line>) -> Result<(), String> {
    let line = line.upgrade().ok_or(GONE)?;
    let (questions, answers) = &mut *line.lock().await;
    (questions.send(pb::ExtQuestion::default()).await).map_err(|_| GONE)?;
    let answer = answers.message().await.ok().flatten().ok_or(GONE)?;
    match answer.objection {
        Some(objection) => Err(objection),
        None => Ok(()),
    }
}

#[async_trait]
impl pb::ext_conditions_server::ExtConditions for Conditions {
    type OpenStream = BoxStream<'static, Result<pb::ExtQuestion, Status>>;

    async fn open(
        &self,
        answers: Request<Streaming<pb::ExtAnswer>>,
    ) -> Result<Response<Self::OpenStream>, Status> {
        let (sender, questions) = mpsc::channel(1);
        let line = Arc::new(Line::new((sender, answers.into_inner())));
        // A random number cannot be mistaken for one that an earlier server gave out.
        let condition = fastrand::u64(..);
        let mut lines = lock(&self.0);
        lines.retain(|_, line| line.strong_count() > 0);
        lines.insert(condition, Arc::downgrade(&line));
        let first = futures::stream::iter([pb::ExtQuestion { condition }]);
        // The line lives as long as the client listens.
        let all = first.chain(questions).map(move |question| {
            let _held = &line;
            Ok(question)
        });
        Ok(Response::new(all.boxed()))
    }
}
