//! Growing and shrinking a group.

use std::collections::BTreeSet;

use nodelab_provider_api::{Applied, Condition, Error, ErrorKind, Instance, Result};
use tokio::time::sleep;

use super::{
    Gce, State,
    members::{ResizeRequest, Stage},
};
use crate::{api::Change, links};

const LARGEST_BATCH: usize = 1000;
/// Marks the resize requests that are this provider's to tidy away.
const REQUEST_PREFIX: &str = "nodelab-";
const TIDIED_AT_ONCE: usize = 2;

fn refused(state: &State, kind: ErrorKind, why: &str) -> Error {
    Error::new(kind, format!("group {}: {why}", state.name))
}

fn url_of(state: &State, instance: &Instance) -> Result<String> {
    let url = instance
        .id
        .as_ref()
        .and_then(|id| links::instance_url(id.as_str()));
    url.ok_or_else(|| refused(state, ErrorKind::Refused, "the instance has no URL yet"))
}

impl Gce {
    /// Creating named instances is relative, so it cannot undo what another has added. Only a
    /// group that forbids it is given an absolute size.
    pub(super) async fn grow(&self, state: &State, count: u32) -> Result<()> {
        let group = &state.detail.group;
        self.begin_write(group);
        let Some(base) = &state.detail.base_name else {
            return self
                .apply(group, Change::Resize(state.target + count))
                .await;
        };
        for (index, batch) in self
            .new_names(state, base, count)
            .chunks(LARGEST_BATCH)
            .enumerate()
        {
            let outcome = self.apply(group, Change::Create(batch)).await;
            outcome.map_err(|error| {
                if index > 0 {
                    error.with_applied(Applied::Unknown)
                } else {
                    error
                }
            })?;
        }
        Ok(())
    }

    pub(super) async fn request_resize(&self, state: &State, count: u32) -> Result<()> {
        let group = &state.detail.group;
        if count as usize > LARGEST_BATCH {
            return Err(refused(
                state,
                ErrorKind::Refused,
                "an atomic increase can add up to 1000 instances",
            ));
        }
        self.begin_write(group);
        let names = self.new_names(
            state,
            state.detail.base_name.as_ref().unwrap_or(&group.name),
            count,
        );
        let name = format!("{REQUEST_PREFIX}{:016x}", self.api.calls.random_id() as u64);
        let outcome = self.apply(group, Change::Request(&name, &names)).await;
        if outcome
            .as_ref()
            .is_err_and(|error| error.applied() == Applied::No)
        {
            return outcome;
        }
        self.await_request(group, name.clone());
        Condition::waived(self.tidy_requests(state, &name)).await;
        outcome
    }

    /// Deletes a few of our finished resize requests, which would otherwise stay. Any that are missed
    /// go next time.
    async fn tidy_requests(&self, state: &State, newest: &str) {
        let group = &state.detail.group;
        let Ok(requests) = self.api.resize_requests(group).await else {
            return;
        };
        let finished: Vec<_> = (requests.iter().filter_map(ResizeRequest::new))
            .filter(|request| request.name.starts_with(REQUEST_PREFIX))
            .filter(|request| {
                matches!(request.stage, Stage::Over | Stage::Failed) && request.name != newest
            })
            .take(TIDIED_AT_ONCE)
            .collect();
        for request in finished {
            if let Err(error) = self
                .api
                .write(group, Change::DeleteRequest(&request.name))
                .await
            {
                tracing::debug!(request = request.name, %error, "a finished resize request stays");
            }
        }
    }

    /// Returns new instance names like those the group would pick. The suffix is longer where four
    /// characters would be too few.
    fn new_names(&self, state: &State, base: &str, count: u32) -> Vec<String> {
        let taken: BTreeSet<_> = state
            .instances
            .iter()
            .filter_map(|i| i.cloud_name.as_deref())
            .collect();
        let length = if taken.len() + count as usize > 100_000 {
            8
        } else {
            4
        };
        let base: String = base.chars().take(62 - length).collect();
        let mut names = BTreeSet::new();
        while names.len() < count as usize {
            let bytes = self.api.calls.random_id().to_le_bytes();
            let suffix = bytes
                .iter()
                .filter_map(|byte| char::from_digit(u32::from(*byte) % 36, 36));
            let name = format!("{base}-{}", suffix.take(length).collect::<String>());
            if !taken.contains(name.as_str()) {
                names.insert(name);
            }
        }
        names.into_iter().collect()
    }

    /// Cancels empty places. A lower size lets the group choose which instances to end. The group names
    /// new places within moments, and then they can be deleted by name. So this waits, and resizes only
    /// if the group still counts the places as empty.
    pub(super) async fn give_back(&self, state: &State, count: u32) -> Result<()> {
        let group = &state.detail.group;
        sleep(self.api.calls.tuning().backoff * 2).await;
        let now = self.read_group(group).await?;
        if now.target != state.target || now.detail.unnamed < count {
            return Err(refused(
                state,
                ErrorKind::Conflict,
                "it is naming the instances that were to be cancelled",
            ));
        }
        self.begin_write(group);
        self.apply(group, Change::Resize(state.target - count))
            .await
    }

    pub(super) async fn remove(&self, state: &State, instances: &[Instance]) -> Vec<Result<()>> {
        let group = &state.detail.group;
        self.begin_write(group);
        let mut outcomes = vec![Ok(()); instances.len()];
        let mut single = Vec::new();
        for (index, instance) in instances.iter().enumerate() {
            match url_of(state, instance) {
                Ok(_)
                    if state
                        .detail
                        .requests
                        .iter()
                        .any(|request| request.holds(instance)) => {}
                Ok(url) => single.push((index, url)),
                Err(error) => outcomes[index] = Err(error),
            }
        }
        for batch in single.chunks(LARGEST_BATCH) {
            let (indices, urls): (Vec<usize>, Vec<_>) = batch.iter().cloned().unzip();
            let outcome = self.apply(group, Change::Delete(&urls)).await;
            for index in indices {
                outcomes[index] = outcome.clone();
            }
        }
        for request in &state.detail.requests {
            let indices: Vec<_> = (0..instances.len())
                .filter(|&index| request.holds(&instances[index]))
                .collect();
            let outcome = match (indices.len(), request.instances.len()) {
                (0, _) => continue,
                (named, all) if named == all => {
                    self.apply(group, Change::CancelRequest(&request.name))
                        .await
                }
                (_, all) => {
                    let why = format!(
                        "the {all} instances of a queued atomic increase can only be cancelled together"
                    );
                    Err(refused(state, ErrorKind::Refused, &why))
                }
            };
            for index in indices {
                outcomes[index] = outcome.clone();
            }
        }
        outcomes
    }

    pub(super) async fn recreate(&self, state: &State, instance: &Instance) -> Result<()> {
        if state
            .detail
            .requests
            .iter()
            .any(|request| request.holds(instance))
        {
            return Err(refused(
                state,
                ErrorKind::Refused,
                "the instance is still queued in an atomic increase",
            ));
        }
        let group = &state.detail.group;
        let url = url_of(state, instance)?;
        self.begin_write(group);
        self.apply(group, Change::Recreate(&url)).await
    }
}
