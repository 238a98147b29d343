//! The writes of the contract: read, check, write, and find out what happened.

use std::sync::Arc;

use tokio::time::{Instant, timeout, timeout_at};

use super::{
    Driver, GroupState,
    group::Group,
    settle::Intent,
    view::{Write, has_left},
};
use crate::{
    Applied, Condition, Deletion, Error, ErrorKind, Instance, InstanceId, InstanceState, Removed,
    Result,
};

/// The most attempts at a write whose failures certainly changed nothing.
const ATTEMPTS: u32 = 4;
/// How many reads look for a write whose reply was lost before the caller is told so.
const LOOKS: u32 = 3;

pub(super) type State<D> = Arc<GroupState<<D as Driver>::Detail>>;

fn is_worth_repeating(error: &Error) -> bool {
    error.applied() == Applied::No
        && matches!(
            error.kind(),
            ErrorKind::Conflict | ErrorKind::Throttled | ErrorKind::Unauthenticated
        )
}

async fn repeating<T, F: Future<Output = Result<T>>>(mut attempt: impl FnMut() -> F) -> Result<T> {
    let mut outcome = attempt().await;
    for _ in 1..ATTEMPTS {
        if !outcome.as_ref().is_err_and(is_worth_repeating) {
            break;
        }
        outcome = attempt().await;
    }
    outcome
}

impl<D: Driver> Group<D> {
    pub(super) async fn increase(&self, count: u32, atomically: bool) -> Result<()> {
        if count == 0 {
            return Err(self.error(ErrorKind::Refused, "an increase must be at least 1"));
        }
        let doubted = self.view().doubted_growth();
        // The caller could not see that increase, so this call may well be its retry.
        let settled = || self.settled_state(Intent::Grow(count));
        if doubted.is_some() && doubted == Some(repeating(settled).await?.target) {
            let why =
                "an earlier increase whose reply was lost did take effect; read the target again";
            return Err(self.error(ErrorKind::Conflict, why));
        }
        repeating(|| async {
            let state = settled().await?;
            let Some(target) = state
                .target
                .checked_add(count)
                .filter(|target| *target <= state.bounds.max)
            else {
                let why = format!(
                    "{} + {count} is above the maximum of {}",
                    state.target, state.bounds.max
                );
                return Err(self.error(ErrorKind::OutOfBounds, &why));
            };
            let driver = &self.backend.driver;
            let sent = if atomically {
                driver.increase_atomically(&state, count)
            } else {
                driver.increase(&state, count)
            };
            self.send(&state, target, Vec::new(), sent).await
        })
        .await
    }

    pub(super) async fn decrease_target(&self, count: u32) -> Result<u32> {
        if count == 0 {
            return Err(self.error(ErrorKind::Refused, "a decrease must be at least 1"));
        }
        let (mut cancelled, mut unnamed) = repeating(|| self.cancel_some(count)).await?;
        // Places without an instance and failed instances take different requests.
        while unnamed && cancelled < count {
            match repeating(|| self.cancel_some(count - cancelled)).await {
                Ok((more, again)) => (cancelled, unnamed) = (cancelled + more, again),
                Err(error) if error.applied() == Applied::Unknown => return Err(error),
                Err(_) => break,
            }
        }
        Ok(cancelled)
    }

    /// Returns how many it cancelled, and whether they were places without an instance while
    /// failed instances remain.
    async fn cancel_some(&self, count: u32) -> Result<(u32, bool)> {
        let state = self.settled_state(Intent::Cancel).await?;
        let failed: Vec<_> = state
            .instances
            .iter()
            .filter(|i| i.state.is_undelivered())
            .cloned()
            .collect();
        if state.unfilled() == 0 && failed.is_empty() {
            let why = "every instance in the target was delivered; delete one by its id";
            return Err(self.error(ErrorKind::Refused, why));
        }
        let count = count.min(state.target.saturating_sub(state.bounds.min));
        if count == 0 {
            return Err(self.at_minimum(&state));
        }
        if state.unfilled() > 0 {
            let count = count.min(state.unfilled());
            self.send(
                &state,
                state.target - count,
                Vec::new(),
                self.backend.driver.cancel(&state, count),
            )
            .await?;
            return Ok((count, !failed.is_empty()));
        }
        let outcomes = self
            .send_delete(&state, &failed[..failed.len().min(count as usize)])
            .await;
        let cancelled = outcomes
            .iter()
            .map(|outcome| u32::from(outcome.is_ok()))
            .sum();
        match outcomes.into_iter().find_map(Result::err) {
            Some(error) if cancelled == 0 || error.applied() == Applied::Unknown => Err(error),
            _ => Ok((cancelled, false)),
        }
    }

    /// Deletes instances, and retries those whose failure changed nothing and may pass. `seen` is the
    /// group as the caller saw it.
    pub(super) async fn delete(
        &self,
        ids: Vec<InstanceId>,
        seen: &State<D>,
        force: bool,
    ) -> Result<Vec<Deletion>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let mut outcomes = self.delete_once(&ids, seen, force).await?;
        let mut attempts = 1;
        let deadline = self.backend.calls.write_deadline();
        while attempts < ATTEMPTS && Instant::now() < deadline {
            let again: Vec<_> = (0..ids.len())
                .filter(|&i| outcomes[i].as_ref().is_err_and(is_worth_repeating))
                .collect();
            if again.is_empty() {
                break;
            }
            let batch: Vec<_> = again.iter().map(|&i| ids[i].clone()).collect();
            let Ok(retried) = self.delete_once(&batch, seen, force).await else {
                break;
            };
            // A throttle may let a long batch through a few at a time.
            attempts = if retried.iter().any(Result::is_ok) {
                0
            } else {
                attempts + 1
            };
            for (i, outcome) in again.into_iter().zip(retried) {
                outcomes[i] = outcome;
            }
        }
        Ok(ids
            .into_iter()
            .zip(outcomes)
            .map(|(id, outcome)| Deletion::new(id, outcome))
            .collect())
    }

    async fn delete_once(
        &self,
        ids: &[InstanceId],
        seen: &State<D>,
        force: bool,
    ) -> Result<Vec<Result<Removed>>> {
        let state = self.settled_state(Intent::End).await?;
        let room = state
            .target
            .saturating_sub(if force { 0 } else { state.bounds.min }) as usize;
        let mut batch: Vec<Instance> = Vec::new();
        // For each id, its place in the batch and whether it is the first to name that instance.
        let mut place = |id| {
            let Some(instance) = self.member(&state, seen, id)? else {
                return Ok(None);
            };
            if let Some(index) = batch.iter().position(|chosen| chosen == instance) {
                return Ok(Some((index, Removed::Already)));
            }
            if batch.len() >= room {
                return Err(self.at_minimum(&state));
            }
            batch.push(instance.clone());
            Ok(Some((batch.len() - 1, Removed::Now)))
        };
        let places: Vec<Result<_>> = ids.iter().map(&mut place).collect();
        let sent = if batch.is_empty() {
            Vec::new()
        } else {
            self.send_delete(&state, &batch).await
        };
        let outcome = |place: Result<Option<(usize, Removed)>>| match place? {
            Some((index, removed)) => sent[index].clone().map(|()| removed),
            None => Ok(Removed::Already),
        };
        Ok(places.into_iter().map(outcome).collect())
    }

    pub(super) async fn replace(&self, id: &InstanceId, seen: &State<D>) -> Result<()> {
        repeating(|| async {
            let state = self.settled_state(Intent::End).await?;
            let Some(instance) = self.member(&state, seen, id)? else {
                return Ok(());
            };
            let sent = self.backend.driver.replace(&state, instance);
            self.send(&state, state.target, vec![instance.clone()], sent)
                .await
        })
        .await
    }

    /// The instance to end, or `None` if it is already going or gone.
    fn member<'a>(
        &self,
        state: &'a State<D>,
        seen: &State<D>,
        id: &InstanceId,
    ) -> Result<Option<&'a Instance>> {
        let was_undelivered = seen.find(id).is_some_and(|was| was.state.is_undelivered());
        match state.find(id) {
            Some(instance) if instance.state == InstanceState::Deleting => Ok(None),
            Some(instance) if instance.state == InstanceState::Standby => Err(self.error(
                ErrorKind::Refused,
                &format!("{id} is on standby, outside the target"),
            )),
            // The caller chose a launch that had failed, and this is a machine that may hold pods.
            Some(instance) if was_undelivered && !instance.state.is_undelivered() => {
                let why = format!("group {}: {id} has come up since it was read", state.name);
                Err(Condition::unmet(why))
            }
            Some(instance) => Ok(Some(instance)),
            None if self.view().has_departed(id) => Ok(None),
            None => Err(self.error(
                ErrorKind::NotFound,
                &format!("{id} is not one of its instances"),
            )),
        }
    }

    async fn send(
        &self,
        state: &State<D>,
        target_after: u32,
        removed: Vec<Instance>,
        request: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        self.backend.calls.check_condition().await?;
        let limit = self.backend.calls.tuning().call_timeout;
        let outcome = timeout(limit, request)
            .await
            .unwrap_or_else(|_| Err(self.overdue()));
        let applied = outcome
            .as_ref()
            .map_or_else(Error::applied, |()| Applied::Yes);
        if applied == Applied::No {
            return outcome;
        }
        let write = Write {
            target_before: state.target,
            target_after,
            removed,
            maybe_removed: Vec::new(),
            accepted: applied == Applied::Yes,
        };
        self.view().record(write.clone(), self.backend.next_order());
        let is_done = |state: &State<D>| state.target == target_after && write.shows_in(state);
        if applied == Applied::Unknown && self.look_for(is_done).await {
            return Ok(());
        }
        outcome
    }

    async fn send_delete(&self, state: &State<D>, batch: &[Instance]) -> Vec<Result<()>> {
        if let Err(unmet) = self.backend.calls.check_condition().await {
            return vec![Err(unmet); batch.len()];
        }
        let limit = self.backend.calls.tuning().call_timeout;
        let mut outcomes = timeout(limit, self.backend.driver.delete(state, batch))
            .await
            .unwrap_or_default();
        outcomes.resize(batch.len(), Err(self.overdue()));
        let applied = |outcome: &Result<()>| {
            outcome
                .as_ref()
                .map_or_else(Error::applied, |()| Applied::Yes)
        };
        let with = |wanted| {
            batch
                .iter()
                .zip(&outcomes)
                .filter(move |(_, outcome)| applied(outcome) == wanted)
        };
        let accepted: Vec<_> = with(Applied::Yes)
            .map(|(instance, _)| instance.clone())
            .collect();
        let unknown: Vec<_> = with(Applied::Unknown)
            .map(|(instance, _)| instance.clone())
            .collect();
        let removed = if accepted.is_empty() {
            &unknown
        } else {
            &accepted
        };
        if !removed.is_empty() {
            let write = Write {
                target_before: state.target,
                target_after: state
                    .target
                    .saturating_sub(u32::try_from(removed.len()).unwrap_or(u32::MAX)),
                removed: removed.clone(),
                maybe_removed: unknown.clone(),
                accepted: !accepted.is_empty(),
            };
            self.view().record(write, self.backend.next_order());
        }
        if !unknown.is_empty() {
            self.look_for(|state| unknown.iter().all(|instance| has_left(instance, state)))
                .await;
            let now = self.state();
            for (instance, outcome) in batch.iter().zip(&mut outcomes) {
                if applied(outcome) == Applied::Unknown && has_left(instance, &now) {
                    *outcome = Ok(());
                }
            }
        }
        outcomes
    }

    /// Whether a read soon shows a write whose reply was lost.
    async fn look_for(&self, is_done: impl Fn(&State<D>) -> bool) -> bool {
        let look = async {
            for looks in 0..LOOKS {
                if looks > 0 {
                    self.backend.calls.back_off(looks - 1).await;
                }
                if is_done(&self.read().await?) {
                    return Ok(true);
                }
            }
            Ok::<_, Error>(false)
        };
        let calls = &self.backend.calls;
        let deadline = calls
            .write_deadline()
            .max(Instant::now() + calls.tuning().request_timeout);
        timeout_at(deadline, look).await == Ok(Ok(true))
    }

    fn overdue(&self) -> Error {
        self.error(
            ErrorKind::Timeout,
            "the cloud did not answer the write in time",
        )
        .with_applied(Applied::Unknown)
    }

    fn at_minimum(&self, state: &State<D>) -> Error {
        self.error(
            ErrorKind::OutOfBounds,
            &format!(
                "the target would fall below the minimum of {}",
                state.bounds.min
            ),
        )
    }

    pub(super) fn error(&self, kind: ErrorKind, why: &str) -> Error {
        Error::new(kind, format!("group {}: {why}", self.state().name))
    }
}
