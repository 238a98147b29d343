//! Replacing a VM. Azure lowers the capacity with every delete, so this takes a delete and a
//! resize. At the minimum the VM is renewed in place: growing first could pass a cluster's limits.

use nodelab_provider_api::{Applied, Condition, Error, ErrorKind, Instance, InstanceState, Result};
use tokio::time::{Instant, sleep, timeout_at};

use super::{ScaleSets, State, writes::check_not_stuck};

/// The most attempts at the second step. Giving up leaves the capacity one too low.
const ATTEMPTS: u32 = 4;

#[derive(Clone, Copy)]
enum Step<'a> {
    Delete(&'a Instance),
    GrowTo(u32),
}

impl Step<'_> {
    fn is_done(self, state: &State) -> bool {
        match self {
            Self::Delete(instance) => {
                let is_going =
                    listed(state, instance).is_none_or(|i| i.state == InstanceState::Deleting);
                is_going && !state.busy
            }
            Self::GrowTo(capacity) => state.detail.capacity >= capacity,
        }
    }
}

fn listed<'a>(state: &'a State, instance: &Instance) -> Option<&'a Instance> {
    state
        .instances
        .iter()
        .find(|listed| listed.id == instance.id)
}

fn is_out_of_room(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::Quota | ErrorKind::AddressesExhausted
    )
}

impl ScaleSets {
    pub(super) async fn replace_vm(&self, group: &State, instance: &Instance) -> Result<()> {
        check_not_stuck(group)?;
        if group.target <= group.bounds.min {
            return self.revive(group, instance).await;
        }
        // Ends before the caller's deadline does, so that the error can say how far it got.
        let deadline = Instant::now() + self.client.calls.tuning().call_timeout.mul_f64(0.9);
        let late = |_| {
            Err(
                Error::new(ErrorKind::Timeout, "Azure is slow to carry out the change")
                    .with_applied(Applied::Unknown),
            )
        };
        let deleted = timeout_at(deadline, self.take(Step::Delete(instance), group)).await;
        let state = deleted.unwrap_or_else(late)?;
        let finished = timeout_at(
            deadline,
            Condition::waived(self.retry_step(Step::GrowTo(group.target), state, instance)),
        )
        .await;
        finished
            .unwrap_or_else(|overdue| late(overdue).map(drop))
            .map_err(|error| {
                let message = format!(
                    "scale set {}: the VM is deleted and not replaced: {}",
                    group.id,
                    error.message()
                );
                let told = Error::new(error.kind(), message).with_applied(Applied::Yes);
                match error.code() {
                    Some(code) => told.with_code(code),
                    None => told,
                }
            })
    }

    /// Takes a step, and returns the first read that shows it.
    async fn take(&self, step: Step<'_>, group: &State) -> Result<State> {
        let sent = match step {
            Step::GrowTo(capacity) => self.resize(group, capacity).await,
            Step::Delete(instance) => self.delete_vms(group, std::slice::from_ref(instance)).await,
        };
        let lost = match sent {
            Err(error) if error.applied() == Applied::No => return Err(error),
            sent => sent.err(),
        };
        let give_up = Instant::now() + self.client.calls.tuning().read_lag;
        let has_news = |state: &State| {
            step.is_done(state)
                || state.write_failure.is_some()
                || (lost.is_some() && Instant::now() >= give_up)
        };
        let state = self.read_until(&group.id, has_news).await;
        let state = state.map_err(|error| error.with_applied(Applied::Unknown))?;
        match state.write_failure.clone().or(lost) {
            Some(error) if !step.is_done(&state) => Err(error),
            _ => Ok(state),
        }
    }

    async fn retry_step(&self, step: Step<'_>, mut state: State, old: &Instance) -> Result<()> {
        let mut attempt = 1;
        while !step.is_done(&state) {
            let error = match self.take(step, &state).await {
                Ok(_) => break,
                Err(error) if attempt == ATTEMPTS => return Err(error),
                Err(error) => error,
            };
            self.pause(attempt).await;
            attempt += 1;
            // The old VM holds its quota and its address until it has gone.
            let may_retry = |state: &State| {
                !state.busy && (!is_out_of_room(&error) || listed(state, old).is_none())
            };
            state = self.read_until(&state.id, may_retry).await?;
        }
        Ok(())
    }

    async fn read_until(&self, name: &str, is_wanted: impl Fn(&State) -> bool) -> Result<State> {
        let mut looks = 0;
        loop {
            match self.read_one(name).await {
                Ok(state) if state.surplus() == 0 && is_wanted(&state) => return Ok(state),
                Err(error) if !error.kind().is_transient() => return Err(error),
                _ => self.pause(looks).await,
            }
            looks += 1;
        }
    }

    async fn pause(&self, times: u32) {
        sleep(self.client.calls.tuning().backoff * (1 << times.min(3))).await;
    }
}
