//! Following a write until its operation is done.

use google_cloud_compute_v1::model::{Operation, operation::Status};
use nodelab_provider_api::{Applied, Error, ErrorKind, Result};
use tokio::time::sleep;

use super::{
    Gce,
    members::{ResizeRequest, Stage},
};
use crate::{
    api::Change,
    errors,
    links::{self, GroupRef},
};

/// The pauses between looks at an operation, in backoffs. After them, reads take over.
const PAUSES: [u32; 4] = [1, 2, 4, 8];

/// What is still open, or went wrong, in the latest write to a group.
#[derive(Default)]
pub(super) struct LastWrite {
    operations: Vec<String>,
    resize_request: Option<String>,
    failure: Option<Error>,
}

/// Returns an operation's outcome, or `None` until it is done. Done means that the change is scheduled,
/// not that VMs exist.
fn outcome(operation: &Operation) -> Option<Result<()>> {
    if operation.status != Some(Status::Done) {
        return None;
    }
    match errors::from_operation(operation) {
        Some(error) => Some(Err(error)),
        None => Some(Ok(())),
    }
}

impl Gce {
    pub(super) fn begin_write(&self, group: &GroupRef) {
        self.memory().last_writes.remove(group);
    }

    /// Sends a change and waits a little for its operation. One that takes longer counts as
    /// accepted, and keeps the group busy.
    pub(super) async fn apply(&self, group: &GroupRef, change: Change<'_>) -> Result<()> {
        let operation = Box::new(self.api.write(group, change).await?);
        if let Some(outcome) = outcome(&operation) {
            return outcome;
        }
        let Some(name) = operation.name.filter(|name| links::is_segment(name)) else {
            let error = Error::new(
                ErrorKind::Unavailable,
                "the reply to a write names no operation",
            );
            return Err(error.with_applied(Applied::Unknown));
        };
        // Noted first, since the deadline of the call may cut the wait short.
        self.note(group, |last| last.operations.push(name.clone()));
        let mut pauses = PAUSES.into_iter();
        while let Ok(done) = self
            .api
            .operation(group, &name)
            .await
            .map(|operation| outcome(&operation))
        {
            match (done, pauses.next()) {
                (Some(outcome), _) => {
                    self.note(group, |last| last.operations.retain(|open| *open != name));
                    return outcome;
                }
                (None, Some(backoffs)) => sleep(self.api.calls.tuning().backoff * backoffs).await,
                (None, None) => break,
            }
        }
        Ok(())
    }

    /// Looks again at the operations that were left open. One that cannot be read stays so.
    pub(super) async fn follow_up(&self, group: &GroupRef) {
        let open = self
            .memory()
            .last_writes
            .get(group)
            .map(|last| last.operations.clone());
        for name in open.unwrap_or_default() {
            let failure = match self
                .api
                .operation(group, &name)
                .await
                .map(|operation| outcome(&operation))
            {
                Ok(Some(outcome)) => outcome.err(),
                // Operations expire some time after they are done.
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                Ok(None) => continue,
                Err(error) => {
                    tracing::warn!(group = group.name, %error, "writes wait for an operation that cannot be read");
                    continue;
                }
            };
            self.note(group, |last| {
                if let Some(index) = last.operations.iter().position(|open| *open == name) {
                    last.operations.remove(index);
                    last.failure = failure.or(last.failure.take());
                }
            });
        }
    }

    pub(super) fn await_request(&self, group: &GroupRef, name: String) {
        self.note(group, |last| last.resize_request = Some(name));
    }

    pub(super) fn awaits_request(&self, group: &GroupRef) -> bool {
        self.memory()
            .last_writes
            .get(group)
            .is_some_and(|last| last.resize_request.is_some())
    }

    /// A request that fails takes its instances with it, so only the request can say why.
    pub(super) fn follow_up_request(&self, group: &GroupRef, requests: &[ResizeRequest]) {
        self.note(group, |last| {
            let ours = requests
                .iter()
                .find(|request| Some(&request.name) == last.resize_request.as_ref());
            match ours {
                Some(request) if request.stage == Stage::Failed => {
                    last.resize_request = None;
                    last.failure = request.error.clone();
                }
                Some(request) if request.stage == Stage::Over => last.resize_request = None,
                _ => {}
            }
        });
    }

    /// Whether the latest write is still open, and why it failed after it was accepted.
    pub(super) fn last_write(&self, group: &GroupRef) -> (bool, Option<Error>) {
        let memory = self.memory();
        let last = memory.last_writes.get(group);
        last.map_or((false, None), |last| {
            (!last.operations.is_empty(), last.failure.clone())
        })
    }

    fn note(&self, group: &GroupRef, change: impl FnOnce(&mut LastWrite)) {
        change(self.memory().last_writes.entry(group.clone()).or_default());
    }
}
