//! The copy of one group.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use nodelab_provider_api::{
    Applied, Bounds, Capabilities, Condition, Deletion, Error, ErrorKind, GroupOptions, Instance,
    InstanceId, NodeGroup, NodeInfo, Result,
};

use super::{Remote, gone};
use crate::{
    client::link::{Link, node_for},
    lock,
    wire::{error, extension, pb},
};

pub(super) struct State {
    name: String,
    cluster: Option<String>,
    bounds: Bounds,
    capabilities: Capabilities,
    options: GroupOptions,
    target: u32,
    instances: Vec<Instance>,
    ids: BTreeSet<InstanceId>,
    increase_failure: Option<Error>,
    /// Asked for when first needed, and kept until the group is read again.
    template: Mutex<Option<NodeInfo>>,
    price: Mutex<Option<f64>>,
}

impl State {
    pub(super) fn decode(wire: pb::ExtGroup) -> Result<Self> {
        let instances = wire.instances.into_iter().map(extension::decode_instance);
        let instances: Vec<_> = instances.collect::<Result<_>>()?;
        let mut capabilities = Capabilities::default();
        capabilities.atomic_increase = wire.atomic_increase;
        capabilities.force_delete = wire.force_delete;
        capabilities.pricing = wire.pricing;
        Ok(Self {
            name: wire.name,
            cluster: wire.cluster,
            bounds: Bounds {
                min: wire.min,
                max: wire.max,
            },
            capabilities,
            options: extension::decode_options(wire.options.unwrap_or_default()),
            target: wire.target,
            ids: instances
                .iter()
                .filter_map(|instance| instance.id.clone())
                .collect(),
            instances,
            increase_failure: wire.increase_failure.map(error::decode),
            template: Mutex::default(),
            price: Mutex::default(),
        })
    }
}

struct View {
    state: Arc<State>,
    /// Set while the group is broken or gone.
    problem: Option<Error>,
    read_order: u64,
    /// When the latest write ended. A read that began before it may not show it.
    write_order: u64,
}

#[derive(Clone)]
pub(super) struct Group {
    remote: Arc<Remote>,
    id: Arc<str>,
    name: Arc<str>,
    view: Arc<Mutex<View>>,
}

impl Group {
    pub(super) fn new(remote: Arc<Remote>, id: &str, state: State, order: u64) -> Self {
        Self {
            remote,
            id: id.into(),
            name: state.name.as_str().into(),
            view: Arc::new(Mutex::new(View {
                state: Arc::new(state),
                problem: None,
                read_order: order,
                write_order: 0,
            })),
        }
    }

    pub(super) fn handle(&self) -> Arc<dyn NodeGroup> {
        Arc::new(self.clone())
    }

    pub(super) fn holds(&self, id: &InstanceId) -> bool {
        lock(&self.view).state.ids.contains(id)
    }

    pub(super) fn observe(&self, state: Result<State>, order: u64) {
        let mut view = lock(&self.view);
        if order > view.read_order {
            view.read_order = order;
            match state {
                Ok(state) => {
                    view.state = Arc::new(state);
                    view.problem = None;
                }
                Err(error) => view.problem = Some(error),
            }
        }
    }

    fn last_state(&self) -> Arc<State> {
        lock(&self.view).state.clone()
    }

    /// Returns whether the group is changing, if that was asked.
    async fn read_again(&self, ask_at_rest: bool) -> Result<bool> {
        let mut listing = self.remote.list(&self.id, ask_at_rest).await?;
        let state = listing.states.remove(&*self.id);
        self.observe(state.unwrap_or_else(|| Err(gone(&self.id))), listing.order);
        Ok(listing.is_changing)
    }

    /// The state, read again first if it is older than our latest write.
    async fn current_state(&self) -> Result<Arc<State>> {
        let is_behind = {
            let view = lock(&self.view);
            view.read_order < view.write_order
        };
        if is_behind {
            self.read_again(false).await?;
        }
        let view = lock(&self.view);
        match &view.problem {
            Some(error) => Err(error.clone()),
            None => Ok(view.state.clone()),
        }
    }

    /// Runs a write in a task of its own, so that it ends whole even if the caller goes away.
    async fn write<T, F>(
        &self,
        send: impl FnOnce(Link, Arc<str>) -> F + Send + 'static,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let group = self.clone();
        let condition = Condition::current();
        let task = tokio::spawn(async move {
            let link = group.remote.link.clone();
            let send = |link| send(link, group.id.clone());
            let outcome = match &condition {
                Some(condition) => {
                    // The condition may read the group, and must see what the server builds on.
                    let holds = || async {
                        group.read_again(false).await?;
                        condition.check().await
                    };
                    link.conditionally(send, holds).await
                }
                None => send(link).await,
            };
            if outcome.as_ref().is_err_and(was_not_delivered) {
                return outcome;
            }
            lock(&group.view).write_order = group.remote.next_order();
            // After a timeout the server may be hanging, and the caller has waited long enough.
            let timed_out = outcome
                .as_ref()
                .is_err_and(|error| error.kind() == ErrorKind::Timeout);
            if !timed_out && let Err(error) = group.current_state().await {
                tracing::debug!(group = &*group.id, %error, "the next read will try again");
            }
            outcome
        });
        task.await.unwrap_or_else(|stopped| {
            let error = Error::new(ErrorKind::Other, format!("the write stopped: {stopped}"));
            Err(error.with_applied(Applied::Unknown))
        })
    }

    async fn delete_in(
        &self,
        mode: pb::ExtDeleteMode,
        ids: &[InstanceId],
    ) -> Result<Vec<Deletion>> {
        let nodes = ids.iter().map(|id| node_for(id.as_str())).collect();
        let reply = self.write(move |link, id| async move { link.delete(&id, nodes, mode).await });
        let failure = match reply.await {
            Ok(reply) if reply.ext_deletions.len() == ids.len() => {
                let outcomes = ids.iter().cloned().zip(reply.ext_deletions);
                return Ok(outcomes
                    .map(|(id, wire)| extension::decode_deletion(id, wire))
                    .collect());
            }
            Ok(_) => error::bad_reply("it lacks an outcome for each instance")
                .with_applied(Applied::Unknown),
            Err(error) if error.applied() == Applied::No => return Err(error),
            Err(error) => error,
        };
        // An outer error would promise that nothing was attempted.
        Ok(ids
            .iter()
            .map(|id| Deletion::new(id.clone(), Err(failure.clone())))
            .collect())
    }
}

/// Whether a write never reached the server. The local copy is then still valid, so reads go on
/// answering while the server is away.
fn was_not_delivered(error: &Error) -> bool {
    error.kind() == ErrorKind::Unavailable && error.applied() == Applied::No
}

#[async_trait]
impl NodeGroup for Group {
    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn bounds(&self) -> Bounds {
        self.last_state().bounds
    }

    fn capabilities(&self) -> Capabilities {
        self.last_state().capabilities
    }

    fn options(&self) -> GroupOptions {
        self.last_state().options.clone()
    }

    fn cluster(&self) -> Option<String> {
        self.last_state().cluster.clone()
    }

    async fn is_at_rest(&self) -> Result<bool> {
        Ok(!self.read_again(true).await?)
    }

    async fn target_size(&self) -> Result<u32> {
        Ok(self.current_state().await?.target)
    }

    async fn instances(&self) -> Result<Vec<Instance>> {
        Ok(self.current_state().await?.instances.clone())
    }

    async fn increase_failure(&self) -> Result<Option<Error>> {
        Ok(self.current_state().await?.increase_failure.clone())
    }

    async fn template(&self) -> Result<NodeInfo> {
        let state = self.last_state();
        if let Some(template) = lock(&state.template).clone() {
            return Ok(template);
        }
        let template =
            extension::decode_template(&self.remote.link.template(&self.id, true).await?)?;
        Ok(lock(&state.template).insert(template).clone())
    }

    async fn hourly_price(&self) -> Result<f64> {
        let state = self.last_state();
        if let Some(price) = *lock(&state.price) {
            return Ok(price);
        }
        let request = pb::PricingNodePriceRequest {
            ext_group_id: self.id.to_string(),
            ..Default::default()
        };
        let price = self.remote.link.hourly_price(request).await?;
        Ok(*lock(&state.price).insert(price))
    }

    async fn increase(&self, count: u32) -> Result<()> {
        self.write(move |link, id| async move { link.increase(&id, count, false).await })
            .await
    }

    async fn increase_atomically(&self, count: u32) -> Result<()> {
        self.write(move |link, id| async move { link.increase(&id, count, true).await })
            .await
    }

    async fn decrease_target(&self, count: u32) -> Result<u32> {
        let reply = self.write(move |link, id| async move { link.decrease(&id, count).await });
        Ok(reply.await?.ext_cancelled)
    }

    async fn delete(&self, ids: &[InstanceId]) -> Result<Vec<Deletion>> {
        self.delete_in(pb::ExtDeleteMode::Exact, ids).await
    }

    async fn force_delete(&self, ids: &[InstanceId]) -> Result<Vec<Deletion>> {
        self.delete_in(pb::ExtDeleteMode::Force, ids).await
    }

    async fn replace(&self, instance: &InstanceId) -> Result<()> {
        let nodes = vec![node_for(instance.as_str())];
        let mode = pb::ExtDeleteMode::Replace;
        let reply = self.write(move |link, id| async move { link.delete(&id, nodes, mode).await });
        reply.await.map(drop)
    }
}
