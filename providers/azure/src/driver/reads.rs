//! Reading scale sets, their VMs, the operations under way, and VM sizes.

use std::{collections::BTreeMap, time::Duration};

use nodelab_provider_api::{
    Bounds, BrokenGroup, Error, ErrorKind, Result,
    driver::{GroupState, Listing, PRICE_TAG, tagged_price},
};
use tokio::time::Instant;

use super::{Detail, ScaleSets, Sizes, State, lock, memory::Write};
use crate::{
    arm::{Progress, model::ScaleSet},
    builder::misconfigured,
    discovery, instances, tags,
    template::Size,
};

/// How long an operation that cannot be read is still asked about.
const LONGEST_FOLLOW_UP: Duration = Duration::from_secs(1800);

impl ScaleSets {
    pub(super) async fn read_all(&self) -> Result<Listing<Detail>> {
        let known: Vec<_> = lock(&self.memories).keys().cloned().collect();
        let mut writes = BTreeMap::new();
        for name in &known {
            writes.extend(self.last_write(name).await.map(|write| (name, write)));
        }
        let earlier = lock(&self.listed).clone();
        let sets = self.client.scale_sets(&earlier).await?;
        *lock(&self.listed) = sets.clone();
        let exists = |name: &str| sets.iter().any(|set| set.is_called(name));
        lock(&self.memories).retain(|name, _| exists(name));

        let mut listing = Listing::default();
        for set in sets.iter() {
            let Some(bounds) = self.selector.bounds(set) else {
                continue;
            };
            let write = writes.get(&set.name);
            match async { self.state_of(set.clone(), bounds?, write).await }.await {
                Ok(state) => {
                    if write.is_some_and(|write| write.is_outgrown(state.detail.capacity)) {
                        self.withdraw_resize(&state).await;
                    }
                    listing.groups.push(state);
                }
                Err(error) => match error.kind() {
                    // It was deleted after the list was read.
                    ErrorKind::NotFound if error.code().is_some() => {}
                    // These errors would affect every other group too.
                    ErrorKind::Throttled | ErrorKind::Unauthenticated => return Err(error),
                    _ => listing.broken.push(BrokenGroup::new(&set.name, error)),
                },
            }
        }
        for named in self
            .selector
            .named
            .iter()
            .filter(|named| !exists(&named.name))
        {
            let group = &self.client.resource_group;
            let name = &named.name;
            let message = format!("resource group {group} has no scale set called {name}");
            let error = Error::new(ErrorKind::NotFound, message);
            listing.broken.push(BrokenGroup::new(name, error));
        }
        Ok(listing)
    }

    pub(super) async fn read_one(&self, name: &str) -> Result<State> {
        let write = self.last_write(name).await;
        let set = self.client.scale_set(name).await?;
        let bounds = self.selector.bounds(&set).unwrap_or_else(|| {
            let message =
                format!("scale set {name} no longer has the tags that discovery asks for");
            Err(Error::new(ErrorKind::NotFound, message))
        })?;
        self.state_of(set, bounds, write.as_ref()).await
    }

    async fn state_of(
        &self,
        set: ScaleSet,
        bounds: Bounds,
        write: Option<&Write>,
    ) -> Result<State> {
        let read_lag = self.client.calls.tuning().read_lag;
        let name = set.name.clone();
        let set = self.remember(&name, |memory| memory.newest(set, read_lag));
        let capacity = match set.capacity {
            Some(capacity) if !set.name.is_empty() => capacity,
            _ => {
                return Err(misconfigured(format!(
                    "scale set {:?} has no sku.capacity to scale",
                    set.name
                )));
            }
        };
        let earlier = self.remember(&set.name, |memory| memory.vms.clone());
        let vms = self.client.vms(&set, &earlier).await?;

        let detail = Detail {
            set: set.clone(),
            capacity,
            has_stuck_resize: false,
        };
        let mut state = GroupState::new(&set.name, bounds, capacity, detail);
        state.instances = vms.iter().map(instances::instance).collect();
        state.is_changing = set.is_updating || write.is_some_and(|it| it.operation.is_some());
        state.created.clone_from(&set.created);
        state.cluster_marks = discovery::cluster_marks(&set);
        state.options = tags::options(&set);
        state.hourly_price = tagged_price(set.tags.get(PRICE_TAG));
        state.capabilities.force_delete = true;
        let unsized_set = ScaleSet {
            etag: None,
            capacity: None,
            is_updating: false,
            ..ScaleSet::clone(&set)
        };
        state.template_revision = format!("{unsized_set:?}");
        self.remember(&set.name, |memory| {
            memory.vms = vms;
            memory.doubt(&mut state, read_lag);
        });
        if let Some(write) = write {
            write.correct(&mut state, read_lag);
        }
        Ok(state)
    }

    /// The latest write to a scale set, after a look at its operation. Call this before reading
    /// the set, so that the read is no older than the news that the operation has ended.
    async fn last_write(&self, name: &str) -> Option<Write> {
        let mut write = self.remember(name, |memory| memory.last_write.clone())?;
        let Some(operation) = write.operation.clone() else {
            return Some(write);
        };
        match self.client.progress(&operation).await {
            Ok(Progress::Running) => write.expected_at = Instant::now(),
            Ok(Progress::Succeeded) => {
                write.operation = None;
                write.expected_at = Instant::now();
            }
            Ok(Progress::Failed(error)) => {
                write.operation = None;
                write.failure = Some(error);
            }
            Err(error) => {
                tracing::warn!(scale_set = name, %error, "cannot follow an operation");
                if error.kind() == ErrorKind::NotFound
                    || write.accepted_at.elapsed() > LONGEST_FOLLOW_UP
                {
                    write.operation = None;
                } else if error.kind().is_transient() {
                    write.expected_at = Instant::now();
                }
            }
        }
        self.remember(name, |memory| {
            let is_same = |last: &&mut Write| last.operation.as_ref() == Some(&operation);
            if let Some(last) = memory.last_write.as_mut().filter(is_same) {
                *last = write.clone();
            }
        });
        Some(write)
    }

    /// Returns the scale set's VM size. The list is large and sizes never change, so it is read again
    /// only for one that it lacked.
    pub(super) async fn size_of(&self, set: &ScaleSet) -> Result<Option<Size>> {
        let name = set.size.to_ascii_lowercase();
        let mut sizes = self.sizes.lock().await;
        if let Some(known) = sizes.get(&set.location) {
            let size = known.by_name.get(&name).copied();
            if size.is_some() || known.read_at.elapsed() < self.client.calls.tuning().template_ttl {
                return Ok(size);
            }
        }
        let skus = self.client.skus(&set.location).await?;
        let fresh = Sizes {
            read_at: Instant::now(),
            by_name: (skus.iter())
                .filter(|sku| sku.resource_type.as_deref() == Some("virtualMachines"))
                .filter_map(|sku| Some((sku.name.as_ref()?.to_ascii_lowercase(), Size::of(sku)?)))
                .collect(),
        };
        let size = fresh.by_name.get(&name).copied();
        sizes.insert(set.location.clone(), fresh);
        Ok(size)
    }
}
