//! The three writes, each of which starts an operation that later reads follow.

use nodelab_provider_api::{Applied, Error, ErrorKind, Instance, InstanceState, Result};
use tokio::time::Instant;

use super::{
    ScaleSets, State,
    memory::{Effect, Write},
};
use crate::arm::{Operation, Revival};

impl ScaleSets {
    pub(super) async fn resize(&self, group: &State, capacity: u32) -> Result<()> {
        let set = &group.detail.set;
        let outcome = self.client.resize(set, capacity).await;
        if outcome
            .as_ref()
            .is_err_and(|error| error.code() == Some("PreconditionFailed"))
        {
            let refused = set.etag.clone().map(|etag| (etag, Instant::now()));
            self.remember(&group.id, |memory| memory.refused_etag = refused);
        }
        self.record(group, Effect::Resize(capacity), outcome)
    }

    /// Cancels a stuck resize, which would make Azure choose VMs to remove. Only a newer resize can stop it.
    pub(super) async fn withdraw_resize(&self, group: &State) {
        if let Err(error) = self.resize(group, group.detail.capacity).await {
            tracing::warn!(scale_set = group.id, %error, "a stuck resize may yet lower the capacity");
        }
    }

    pub(super) async fn delete_vms(&self, group: &State, instances: &[Instance]) -> Result<()> {
        check_not_stuck(group)?;
        let names: Vec<_> = instances.iter().map(name_of).collect();
        let outcome = self.client.delete(&group.detail.set, &names).await;
        self.record(group, Effect::Delete(names), outcome)
    }

    /// Gets a working VM in the place of this one, under the same name.
    pub(super) async fn revive(&self, group: &State, instance: &Instance) -> Result<()> {
        let how = match instance.state {
            InstanceState::Stopped => Revival::Start,
            _ => Revival::Reimage,
        };
        let name = name_of(instance);
        let outcome = self.client.revive(&group.detail.set, &name, how).await;
        self.record(group, Effect::Revive(name), outcome)
    }

    fn record(
        &self,
        group: &State,
        effect: Effect,
        outcome: Result<Option<Operation>>,
    ) -> Result<()> {
        self.remember(&group.id, |memory| {
            match outcome {
                Ok(operation) => memory.last_write = Some(Write::new(group, effect, operation)),
                Err(error) => {
                    // An older write's failure must not be blamed on this one.
                    let may_have_landed = error.applied() != Applied::No;
                    (memory.last_write).take_if(|last| {
                        last.failure.is_some() || (may_have_landed && last.operation.is_none())
                    });
                    return Err(error);
                }
            }
            Ok(())
        })
    }
}

/// Fails while a resize is stuck. That resize is absolute, so if Azure carried it out after a delete,
/// it would restore the capacity.
pub(super) fn check_not_stuck(group: &State) -> Result<()> {
    if group.detail.has_stuck_resize {
        let message = format!(
            "scale set {}: Azure has yet to carry out a resize",
            group.id
        );
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    Ok(())
}

fn name_of(instance: &Instance) -> String {
    instance.cloud_name.clone().unwrap_or_default()
}
