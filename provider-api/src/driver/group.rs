//! A driver's group as a `NodeGroup`.

use std::sync::{
    Arc, Mutex, MutexGuard, PoisonError,
    atomic::{AtomicU64, Ordering},
};

use async_trait::async_trait;
use tokio::time::Instant;

use super::{Calls, Driver, GroupState, view::View};
use crate::{
    Applied, Bounds, Capabilities, Condition, Deletion, Error, ErrorKind, GroupOptions, Instance,
    InstanceId, NodeGroup, NodeInfo, Result,
};

/// What all groups of a provider share.
pub(super) struct Backend<D> {
    pub(super) driver: D,
    pub(super) calls: Calls,
    order: AtomicU64,
}

impl<D> Backend<D> {
    pub(super) fn new(driver: D, calls: Calls) -> Self {
        Self {
            driver,
            calls,
            order: AtomicU64::new(0),
        }
    }

    /// Numbers reads and writes, so that a slow read cannot overwrite newer knowledge.
    pub(super) fn next_order(&self) -> u64 {
        self.order.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) async fn in_time<T>(
        &self,
        what: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.calls.in_time(what, work).await
    }
}

pub(super) struct Group<D: Driver> {
    pub(super) id: String,
    name: String,
    pub(super) backend: Arc<Backend<D>>,
    view: Mutex<View<D::Detail>>,
    writing: Arc<tokio::sync::Mutex<()>>,
    template: tokio::sync::Mutex<Option<CachedTemplate>>,
}

struct CachedTemplate {
    revision: String,
    read_at: Instant,
    template: Result<NodeInfo>,
}

impl<D: Driver> Group<D> {
    pub(super) fn new(backend: Arc<Backend<D>>, state: GroupState<D::Detail>, order: u64) -> Self {
        Self {
            id: state.id.clone(),
            name: state.name.clone(),
            backend,
            view: Mutex::new(View::new(state, order)),
            writing: Arc::default(),
            template: tokio::sync::Mutex::default(),
        }
    }

    pub(super) fn view(&self) -> MutexGuard<'_, View<D::Detail>> {
        self.view.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn state(&self) -> Arc<GroupState<D::Detail>> {
        self.view().state().clone()
    }
}

/// The handle that callers hold.
pub(super) struct Handle<D: Driver>(pub(super) Arc<Group<D>>);

impl<D: Driver> Handle<D> {
    /// Runs a write in a task of its own, so that once sent it ends whole even if the caller goes away.
    async fn write<T, F>(&self, work: impl FnOnce(Arc<Group<D>>) -> F + Send) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let group = &self.0;
        let deadline = Instant::now() + group.backend.calls.tuning().call_timeout;
        let turn = async { Ok(group.writing.clone().lock_owned().await) };
        let turn = group
            .backend
            .in_time("an earlier write to the group", turn)
            .await?;
        let calls = group.backend.calls.clone();
        let work = work(group.clone());
        let work = Condition::carry(Condition::current(), work);
        let waiting = Arc::new(());
        let caller = Arc::downgrade(&waiting);
        let task = tokio::spawn(async move {
            let _turn = turn;
            calls.as_write(deadline, caller, work).await
        });
        task.await.unwrap_or_else(|stopped| {
            Err(
                Error::new(ErrorKind::Other, format!("the write stopped: {stopped}"))
                    .with_applied(Applied::Unknown),
            )
        })
    }
}

#[async_trait]
impl<D: Driver> NodeGroup for Handle<D> {
    fn id(&self) -> &str {
        &self.0.id
    }

    fn name(&self) -> &str {
        &self.0.name
    }

    fn bounds(&self) -> Bounds {
        self.0.state().bounds
    }

    fn capabilities(&self) -> Capabilities {
        let state = self.0.state();
        Capabilities {
            pricing: state.hourly_price.is_some(),
            ..state.capabilities
        }
    }

    fn options(&self) -> GroupOptions {
        self.0.state().options.clone()
    }

    fn cluster(&self) -> Option<String> {
        Some(self.0.state().cluster_marks.first()?.cluster().to_owned())
    }

    async fn is_at_rest(&self) -> Result<bool> {
        let Ok(_turn) = self.0.writing.try_lock() else {
            return Ok(false);
        };
        let state = (self.0.backend.in_time("reading the group", self.0.read())).await?;
        Ok(!state.is_changing && self.0.view().is_settled())
    }

    async fn target_size(&self) -> Result<u32> {
        self.0.view().target()
    }

    async fn instances(&self) -> Result<Vec<Instance>> {
        self.0.view().instances()
    }

    async fn template(&self) -> Result<NodeInfo> {
        let backend = &self.0.backend;
        let tuning = backend.calls.tuning();
        let read = async {
            let mut cache = self.0.template.lock().await;
            let state = self.0.state();
            let known = cache
                .as_ref()
                .filter(|cached| cached.revision == state.template_revision);
            if let Some(cached) = known {
                let ttl = if cached.template.is_ok() {
                    tuning.template_ttl
                } else {
                    tuning.max_backoff
                };
                if cached.read_at.elapsed() < ttl {
                    return cached.template.clone();
                }
            }
            let template = backend.driver.template(&state).await;
            let is_passing = |error: &Error| error.kind() != ErrorKind::Configuration;
            if template.as_ref().is_err_and(is_passing) {
                return known.map_or(template, |cached| cached.template.clone());
            }
            let revision = state.template_revision.clone();
            *cache = Some(CachedTemplate {
                revision,
                read_at: Instant::now(),
                template: template.clone(),
            });
            template
        };
        backend.in_time("reading the template", read).await
    }

    async fn increase(&self, count: u32) -> Result<()> {
        self.write(|group| async move { group.increase(count, false).await })
            .await
    }

    async fn decrease_target(&self, count: u32) -> Result<u32> {
        self.write(|group| async move { group.decrease_target(count).await })
            .await
    }

    async fn delete(&self, ids: &[InstanceId]) -> Result<Vec<Deletion>> {
        let ids = ids.to_vec();
        let seen = self.0.state();
        self.write(|group| async move { group.delete(ids, &seen, false).await })
            .await
    }

    async fn replace(&self, id: &InstanceId) -> Result<()> {
        let id = id.clone();
        let seen = self.0.state();
        self.write(|group| async move { group.replace(&id, &seen).await })
            .await
    }

    async fn increase_failure(&self) -> Result<Option<Error>> {
        Ok(self.0.view().increase_failure())
    }

    async fn increase_atomically(&self, count: u32) -> Result<()> {
        if !self.capabilities().atomic_increase {
            return Err(Error::unsupported("atomic increase"));
        }
        self.write(|group| async move { group.increase(count, true).await })
            .await
    }

    async fn force_delete(&self, ids: &[InstanceId]) -> Result<Vec<Deletion>> {
        if !self.capabilities().force_delete {
            return Err(Error::unsupported("forced delete"));
        }
        let ids = ids.to_vec();
        let seen = self.0.state();
        self.write(|group| async move { group.delete(ids, &seen, true).await })
            .await
    }

    async fn hourly_price(&self) -> Result<f64> {
        self.0
            .state()
            .hourly_price
            .ok_or_else(|| Error::unsupported("price for this group"))
    }
}
