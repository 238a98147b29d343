//! Ids for the places in a target that have no machine, which Cluster Autoscaler insists on.
//!
//! An id lasts as long as its place, because the provisioning timeout runs per id. It is never
//! given out again, because only a new id makes a failed launch count.

use std::{
    collections::BTreeSet,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::{SystemTime, UNIX_EPOCH},
};

use nodelab_provider_api::{Applied, Error, ErrorKind, Instance, InstanceState, NodeGroup, Result};

use crate::{
    lock,
    wire::{self, PLACEHOLDER_PREFIX, pb},
};

/// Returns the group id inside a placeholder id, so that a placeholder that is long gone still resolves.
pub(super) fn group_of(provider_id: &str) -> Option<&str> {
    parse(provider_id).map(|(_, group)| group)
}

fn parse(provider_id: &str) -> Option<(u64, &str)> {
    let (serial, group) = provider_id
        .strip_prefix(PLACEHOLDER_PREFIX)?
        .split_once('/')?;
    Some((u64::from_str_radix(serial, 16).ok()?, group))
}

/// Serials only rise, and follow the wall clock so that they also differ after a restart.
fn next_serial() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    LAST.fetch_max(
        now.as_micros().try_into().unwrap_or_default(),
        Ordering::Relaxed,
    );
    LAST.fetch_add(1, Ordering::Relaxed)
}

#[derive(Default)]
struct Serials {
    requested: BTreeSet<u64>,
    failed: BTreeSet<u64>,
}

impl Serials {
    fn keep_up_with(&mut self, instances: &[Instance]) {
        let unnamed = || instances.iter().filter(|instance| instance.id.is_none());
        let failed = unnamed().filter(|instance| is_failed(instance)).count();
        let requested = unnamed().count() - failed;
        for (serials, count) in [(&mut self.requested, requested), (&mut self.failed, failed)] {
            // The oldest request is taken to be filled first, so no place times out early.
            while serials.len() > count {
                serials.pop_first();
            }
            while serials.len() < count {
                serials.insert(next_serial());
            }
        }
    }
}

fn is_failed(instance: &Instance) -> bool {
    matches!(instance.state, InstanceState::Failed(_))
}

pub(super) struct Placeholders {
    group: String,
    serials: Mutex<Serials>,
    /// Held while cancelling, so that two requests for one place cannot cancel two.
    cancelling: tokio::sync::Mutex<()>,
}

impl Placeholders {
    pub(super) fn new(group: &str) -> Self {
        Self {
            group: group.into(),
            serials: Mutex::default(),
            cancelling: tokio::sync::Mutex::default(),
        }
    }

    /// Retires the ids of places that have gone, and invents ids for new ones.
    pub(super) fn keep_up_with(&self, instances: &[Instance]) {
        lock(&self.serials).keep_up_with(instances);
    }

    /// The instances as Cluster Autoscaler is told them, each with an id.
    pub(super) fn list(&self, instances: &[Instance]) -> Vec<pb::Instance> {
        let mut serials = lock(&self.serials);
        serials.keep_up_with(instances);
        let mut requested = serials.requested.iter();
        let mut failed = serials.failed.iter();
        let encode = |instance: &Instance| {
            let id = match &instance.id {
                Some(id) => id.as_str().into(),
                None => {
                    let serials = if is_failed(instance) {
                        &mut failed
                    } else {
                        &mut requested
                    };
                    format!("{PLACEHOLDER_PREFIX}{:x}/{}", serials.next()?, self.group)
                }
            };
            wire::instance::encode(id, &instance.state)
        };
        instances.iter().filter_map(encode).collect()
    }

    /// Lowers the target by as many of these places as still exist, and returns how many.
    pub(super) async fn cancel(&self, group: &dyn NodeGroup, ids: &[&str]) -> Result<u32> {
        let _alone = self.cancelling.lock().await;
        self.keep_up_with(&group.instances().await?);
        let live = self.live_among(ids);
        let wanted = u32::try_from(live.len()).unwrap_or(u32::MAX);
        if wanted == 0 {
            return Ok(0);
        }
        let outcome = group.decrease_target(wanted).await;
        let retired = match &outcome {
            Ok(cancelled) => *cancelled,
            Err(error) if error.applied() == Applied::No => 0,
            // A place that turns out to have stayed gets a new id.
            Err(_) => wanted,
        };
        let mut serials = lock(&self.serials);
        for serial in live.iter().take(retired as usize) {
            serials.requested.remove(serial);
            serials.failed.remove(serial);
        }
        if outcome? < wanted {
            let why = format!(
                "group {}: only {retired} of {wanted} places could be cancelled; \
                 the rest are delivered or within the minimum",
                group.name()
            );
            return Err(Error::new(ErrorKind::Refused, why).with_applied(Applied::Yes));
        }
        Ok(wanted)
    }

    fn live_among(&self, ids: &[&str]) -> BTreeSet<u64> {
        let serials = lock(&self.serials);
        let named = ids
            .iter()
            .filter_map(|id| parse(id))
            .map(|(serial, _)| serial);
        named
            .filter(|serial| serials.requested.contains(serial) || serials.failed.contains(serial))
            .collect()
    }
}
