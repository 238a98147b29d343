//! The loop's dealings with a catalogue.

use std::{sync::Arc, time::Duration};

use metrics::counter;
use nodelab_provider_api::{
    Applied, Catalogue, Error, ErrorKind, Launch, LaunchRequest, OfferingId, Result,
};
use tokio::time::Instant;

use super::{Done, Term};
use crate::{
    act::{self, events::Subject},
    decide::{Order, Purpose, SwapEnd},
    names,
    observe::{
        census::Census,
        cloud::Menu,
        cluster::{PodRecord, Store},
        inventory::Inventory,
        memory::{CATALOGUE, Launching, Outcome, Pause, Swap},
    },
};

impl Term {
    /// Returns whether to skip this loop because Karpenter may be running. A dry run never skips, as it
    /// changes nothing.
    pub(super) async fn gives_way_to_karpenter(&mut self) -> bool {
        let context = self.context.clone();
        if context.catalogue.is_none() || context.settings.dry_run {
            return false;
        }
        let mut rival = std::mem::take(&mut self.rival);
        let checked = (self.alongside(rival.check(&context.client, &context.settings))).await;
        self.rival = rival;
        let Err(why) = checked else {
            return false;
        };
        self.warn_of(vec![("KarpenterIsRunning", why)]);
        true
    }

    pub(super) async fn survey_catalogue(&mut self, catalogue: &dyn Catalogue) -> Result<()> {
        if let Some(inventory) = &mut self.inventory {
            inventory.is_fresh = false;
        }
        let offerings = self.alongside(catalogue.offerings()).await?;
        for group in self.cloud.groups.values_mut() {
            group.was_written = false;
        }
        let machines = self.alongside(catalogue.machines()).await?;
        self.inventory = Some(Inventory {
            offerings,
            machines,
            is_fresh: true,
        });
        Ok(())
    }

    /// Says what is wrong with each pool, and what of it is not acted on, whenever that changes.
    pub(super) fn announce_pools(&mut self, menu: &Menu) {
        let mut said = Vec::new();
        for pool_variant in &menu.pool_variants {
            let pool = &pool_variant.pool;
            let unheeded = Some(pool_variant.unheeded.join(", ")).filter(|list| !list.is_empty());
            let notes = (pool.problem.iter().map(|why| ("Unusable", why.clone())))
                .chain(
                    pool_variant
                        .unmet
                        .iter()
                        .map(|why| ("NoOffering", why.clone())),
                )
                .chain(unheeded.map(|list| ("NotActedOn", format!("not acted on: {list}"))));
            for (reason, message) in notes {
                let note = (pool.name.clone(), message.clone());
                if !self.published.pool_notes.contains(&note) && !said.contains(&note) {
                    self.events.warning(Subject::pool(pool), reason, message);
                }
                said.push(note);
            }
        }
        self.published.pool_notes = said;
    }

    pub(super) fn end_swap(&mut self, end: SwapEnd, now: Instant) {
        let pools = &mut self.memory.pools;
        pools.swap = None;
        if end == SwapEnd::InVain {
            let settings = &self.context.settings;
            (pools.useless_swaps).strike(settings.backoff.initial, settings, now);
        }
    }

    pub(super) fn start_orders(&mut self, orders: Vec<Order>, census: &Census, cluster: &Store) {
        if orders.is_empty() {
            return;
        }
        let Some(catalogue) = self.context.catalogue.clone() else {
            return;
        };
        let tokens: Vec<_> = orders
            .iter()
            .map(|order| self.note_order(order, census))
            .collect();
        let journaled = self.write_journal_first();
        for (order, token) in orders.into_iter().zip(tokens) {
            let context = self.context.clone();
            let catalogue = catalogue.clone();
            let journaled = journaled.clone();
            let pending = order.pods.iter().filter_map(|key| cluster.waiting.get(key));
            let pods = pending.cloned().collect();
            let request = LaunchRequest::new(token, &*order.origin.pool, order.choices)
                .with_count(order.count);
            self.jobs.push(Box::pin(async move {
                journaled.await;
                let outcome = act::cloud::launch(&context, &*catalogue, &request).await;
                Done::Launched(request, pods, outcome)
            }));
        }
    }

    /// Records an order in memory, and returns its launch token.
    fn note_order(&mut self, order: &Order, census: &Census) -> String {
        let token = order.origin.token(self.random.u128(..));
        let launching = Launching {
            origin: order.origin.clone(),
            count: order.count,
            largest: order.largest.clone(),
            outcome: Outcome::Awaited,
            since: census.now,
            missing: order.count,
        };
        self.memory.pools.launches.insert(token.clone(), launching);
        self.memory.note_order(CATALOGUE);
        match &order.purpose {
            Purpose::Growth => {}
            Purpose::Trial => {
                for id in census.sizes.due_a_trial() {
                    if let Some(group) = self.memory.groups.get_mut(id) {
                        group.learning.begin_trial(census.now);
                    }
                }
            }
            Purpose::Swap(old) => {
                let message = format!(
                    "Launching {} in place of {}",
                    order.origin.offering,
                    old.join(", ")
                );
                self.events.normal(
                    Subject::status(&self.context.settings),
                    "Consolidating",
                    message,
                );
                self.memory.pools.swap = Some(Swap {
                    token: token.clone(),
                    replacement: None,
                    old: old.clone(),
                });
            }
        }
        token
    }

    pub(super) fn launched(
        &mut self,
        request: &LaunchRequest,
        pods: &[Arc<PodRecord>],
        outcome: Result<Launch>,
        now: Instant,
    ) {
        self.calm_at = None;
        let launches = &mut self.memory.pools.launches;
        let Some(mut launching) = launches.remove(&request.token) else {
            return;
        };
        (launching.outcome, launching.count) = match &outcome {
            Ok(launch) => (Outcome::Confirmed, launch.machines.len() as u32),
            Err(error) if error.applied() == Applied::No => (Outcome::Confirmed, 0),
            Err(_) => (Outcome::Unknown, request.count),
        };
        launching.since = now;
        if launching.count > 0 {
            launches.insert(request.token.clone(), launching);
        }
        match outcome {
            Ok(launch) => self.delivered(request, pods, launch, now),
            Err(error) => {
                self.hold_back(request, &[], &error, now);
                self.report_failure(request, &error);
            }
        }
    }

    fn delivered(
        &mut self,
        request: &LaunchRequest,
        pods: &[Arc<PodRecord>],
        launch: Launch,
        now: Instant,
    ) {
        let is_short = launch.machines.len() < request.count as usize;
        if !is_short
            && let Some(setbacks) = self.memory.pools.setbacks.get_mut(request.pool.as_str())
        {
            setbacks.pause = Pause::default();
        }
        let mut has_spread = false;
        for failure in &launch.failures {
            let offerings = match &failure.offering {
                Some(first)
                    if is_short && failure.error.kind() == ErrorKind::Quota && !has_spread =>
                {
                    has_spread = true;
                    self.under_the_same_quota(first)
                }
                Some(offering) => vec![offering.clone()],
                None if is_short => Vec::new(),
                None => continue,
            };
            self.hold_back(request, &offerings, &failure.error, now);
        }
        if is_short && let Some(failure) = launch.failures.first() {
            self.report_failure(request, &failure.error);
        }
        let Some(first) = launch.machines.first() else {
            return;
        };
        let count = launch.machines.len();
        let pool = &request.pool;
        counter!("cluster_autoscaler_scaled_up_nodes_total").increment(count as u64);
        let what = format!("{count} of {} for NodePool {pool}", first.offering);
        let status = Subject::status(&self.context.settings);
        self.events
            .normal(status, "Launched", format!("Scale-up: launched {what}"));
        for pod in pods {
            let message = format!("pod triggered scale-up: {what}");
            self.events
                .normal(Subject::pod(pod), "TriggeredScaleUp", message);
        }
        // Their Nodes can then be registered even if the cloud cannot be read again.
        if let Some(inventory) = &mut self.inventory {
            let mut new = launch.machines;
            new.retain(|one| {
                inventory
                    .machines
                    .iter()
                    .all(|old| old.instance.id != one.instance.id)
            });
            inventory.machines.extend(new);
        }
    }

    /// A quota that refuses one machine refuses every larger one of its kind.
    fn under_the_same_quota(&self, refused: &OfferingId) -> Vec<OfferingId> {
        let pool_variants = self.cloud.menu.iter().flat_map(|menu| &menu.pool_variants);
        let sizes = pool_variants
            .flat_map(|pool_variant| &pool_variant.items)
            .map(|item| {
                let offering = &item.origin.offering;
                let capacity = &item.blueprint.shape.capacity;
                let kind = (offering.capacity_type, names::gpus(capacity) > 0);
                (offering, kind, capacity.cpu_millis())
            });
        let Some((_, kind, cpu)) = sizes.clone().find(|(offering, ..)| *offering == refused) else {
            return vec![refused.clone()];
        };
        let larger = sizes.filter(|other| other.1 == kind && other.2 >= cpu);
        larger.map(|(offering, ..)| offering.clone()).collect()
    }

    /// Backs a pool off from these offerings for a while, or from all launches if `offerings` is empty.
    fn hold_back(
        &mut self,
        request: &LaunchRequest,
        offerings: &[OfferingId],
        error: &Error,
        now: Instant,
    ) {
        let settings = &self.context.settings;
        let pool = request.pool.as_str();
        let setbacks = self.memory.pools.setbacks.entry(pool.into()).or_default();
        let may_pass = error.kind().is_transient()
            || error.kind() == ErrorKind::Unauthenticated
            || error.applied() != Applied::No;
        if error.kind() == ErrorKind::Throttled || (offerings.is_empty() && may_pass) {
            // Launches that were in flight together count as one strike.
            if setbacks.pause.cause(now).is_none() || error.retry_after().is_some() {
                setbacks.pause.strike(error, Duration::ZERO, settings, now);
            }
        } else if offerings.is_empty() {
            setbacks.backoff.fail(error.into(), &settings.backoff, now);
        } else {
            for offering in offerings {
                let backoff = setbacks.offerings.entry(offering.clone()).or_default();
                backoff.fail(error.into(), &settings.backoff, now);
            }
        }
    }

    fn report_failure(&self, request: &LaunchRequest, error: &Error) {
        counter!("cluster_autoscaler_failed_scale_ups_total", "reason" => error.kind().as_str())
            .increment(1);
        self.events.warning(
            Subject::status(&self.context.settings),
            "FailedToLaunch",
            format!("Scale-up failed for NodePool {}: {error}", request.pool),
        );
    }
}
