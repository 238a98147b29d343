//! One term as leader: the loop, and the jobs that it has running.
//!
//! Everything is polled from one future, so dropping it stops every read and write at once.

mod latecomers;
mod outcomes;
mod pools;
mod publish;
mod sight;
mod start;
mod stop;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    convert::Infallible,
    pin::pin,
    sync::Arc,
};

use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use nodelab_provider_api::{Condition, NodeGroup, Result};
use tokio::time::{Instant, sleep};

use self::{outcomes::Done, publish::Published, sight::Sight};
use crate::{
    act::{Context, events::Events},
    decide::{Plan, Situation, decide},
    health::Health,
    observe::{
        census::{Census, Status},
        cloud::{Cloud, GroupId, Offer, Reading},
        cluster::{Key, Store, watch::Mirror},
        inventory::Inventory,
        memory::{Journal, Memory},
        rival::Rival,
    },
    pacing::LONGEST_RETRY_AFTER,
    report::StatusMap,
    settings::Expander,
};

/// How often a new leader asks for the journal, a scan apart, before it starts without.
const JOURNAL_ATTEMPTS: u32 = 4;

/// Returns only once the process is stopping.
pub(crate) async fn lead(context: Arc<Context>, health: &Health, random: fastrand::Rng) {
    health.record(true);
    let mirror = Arc::new(Mirror::new(&context.client, &context.settings));
    let (events, event_writer) = Events::new(context.client.clone(), &context.settings);
    let mut term = Term {
        mirror: mirror.clone(),
        rival: Rival::default(),
        status_map: StatusMap::writable(&context),
        cloud: Cloud {
            gpu_label: context.provider.gpu_label().map(str::to_owned),
            ..Cloud::default()
        },
        context: context.clone(),
        events,
        random,
        memory: Memory::default(),
        inventory: None,
        links: BTreeMap::new(),
        jobs: FuturesUnordered::new(),
        awaited: BTreeSet::new(),
        published: Published::default(),
        explained: HashMap::new(),
        calm_at: None,
        calm_until: None,
        sight: None,
    };
    let work = async {
        tokio::select! {
            biased;
            () = context.until_stopping() => {}
            never = term.run(health) => match never {},
        }
        term.wind_down().await;
    };
    tokio::select! {
        biased;
        never = mirror.follow() => match never {},
        () = work => {}
        never = event_writer => match never {},
    }
}

/// Without the journal, a write of the last leader's may be made again.
async fn inherit_journal(context: &Context) -> Journal {
    let map = StatusMap::new(&context.client, &context.settings);
    for _ in 1..JOURNAL_ATTEMPTS {
        if let Some(journal) = map.try_read_journal().await {
            return journal;
        }
        sleep(context.settings.scan_interval).await;
    }
    map.read_journal().await
}

/// Our dealings with one group's handle.
struct Link {
    group: Arc<dyn NodeGroup>,
    /// How many of our writes to it have ended; a read is current if none ended while it ran.
    writes: u64,
    is_reading: bool,
    is_quoting: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Question {
    Reading,
    Offer,
}

struct Term {
    context: Arc<Context>,
    mirror: Arc<Mirror>,
    rival: Rival,
    events: Events,
    status_map: Option<StatusMap>,
    random: fastrand::Rng,
    cloud: Cloud,
    memory: Memory,
    /// `None` until the catalogue has been read, and for ever with groups.
    inventory: Option<Inventory>,
    links: BTreeMap<GroupId, Link>,
    jobs: FuturesUnordered<BoxFuture<'static, Done>>,
    /// The reads that this loop started and has not had answered.
    awaited: BTreeSet<(GroupId, Question)>,
    published: Published,
    /// What each unhelped pod was last told.
    explained: HashMap<Key, Arc<str>>,
    /// The versions of the cluster and the cloud at which there was nothing to do or to wait for.
    calm_at: Option<(u64, u64)>,
    /// When a node of a pool next expires, or a budget begins or ends.
    calm_until: Option<k8s_openapi::jiff::Timestamp>,
    sight: Option<Sight>,
}

impl Term {
    async fn run(&mut self, health: &Health) -> Infallible {
        let context = self.context.clone();
        let mirror = self.mirror.clone();
        if context.settings.reporting.write_status_map {
            self.memory = Memory::inheriting(inherit_journal(&context).await);
        }
        let mut awaits_lists = false;
        loop {
            let has_listed = std::mem::take(&mut awaits_lists);
            self.alongside(mirror.until_current()).await;
            if self.gives_way_to_karpenter().await {
                health.record(false);
                self.alongside(sleep(context.settings.scan_interval)).await;
                continue;
            }
            let has_demand = !mirror.store().waiting.is_empty();
            let surveyed = match &context.catalogue {
                Some(catalogue) => self.survey_catalogue(&**catalogue).await,
                None => self.survey(has_demand).await,
            };
            // The Nodes of a pool take no pod until they are registered, which needs no cloud.
            if (surveyed.is_ok() || self.inventory.is_some()) && mirror.is_current() {
                awaits_lists = !self.step_surely(has_listed).await;
            }
            let mut pause = context.settings.scan_interval;
            if let Err(error) = &surveyed {
                tracing::warn!(%error, "cannot read the cloud");
                metrics::counter!("cluster_autoscaler_errors_total", "type" => "cloudProviderError").increment(1);
                pause = pause.max(
                    error
                        .retry_after()
                        .unwrap_or_default()
                        .min(LONGEST_RETRY_AFTER),
                );
            }
            health.record(surveyed.is_ok());
            self.alongside(sleep(pause)).await;
        }
    }

    /// Awaits `main` while the jobs go on.
    async fn alongside<T>(&mut self, main: impl Future<Output = T>) -> T {
        let mut main = pin!(main);
        let mirror = self.mirror.clone();
        loop {
            tokio::select! {
                biased;
                Some(done) = self.jobs.next() => self.absorb(done),
                () = mirror.until_node_added() => self.close_latecomers(&mirror.store()),
                output = &mut main => return output,
            }
        }
    }

    /// Reads the cloud. A group that is slow to answer is left for a later loop.
    async fn survey(&mut self, has_demand: bool) -> Result<()> {
        let provider = self.context.provider.clone();
        // A refresh may undo what an earlier process left half done, which is a write.
        let never = || Condition::new(|| async { Err("this is a dry run".into()) });
        let condition = self.context.settings.dry_run.then(never);
        (self.alongside(Condition::carry(condition, provider.refresh()))).await?;
        let discovery = self.alongside(provider.node_groups()).await?;
        self.cloud.discover(&discovery);
        self.links
            .retain(|id, _| self.cloud.groups.contains_key(id));
        for group in discovery.groups {
            self.ask(group, has_demand);
        }
        let mut patience = pin!(sleep(self.context.settings.scan_interval));
        while !self.awaited.is_empty() {
            tokio::select! {
                biased;
                Some(done) = self.jobs.next() => self.absorb(done),
                () = &mut patience => self.awaited.clear(),
            }
        }
        Ok(())
    }

    fn ask(&mut self, group: Arc<dyn NodeGroup>, has_demand: bool) {
        let Some((id, known)) = self.cloud.groups.get_key_value(group.id()) else {
            return;
        };
        let fresh = || Link {
            group: group.clone(),
            writes: 0,
            is_reading: false,
            is_quoting: false,
        };
        let link = self.links.entry(id.clone()).or_insert_with(fresh);
        link.group = group.clone();
        if !std::mem::replace(&mut link.is_reading, true) {
            self.awaited.insert((id.clone(), Question::Reading));
            let id = id.clone();
            let group = group.clone();
            let writes = link.writes;
            let memory = self.memory.groups.get(&id);
            let now = Instant::now();
            let doubt = memory.and_then(|memory| memory.ask_at_rest_from);
            let is_due = doubt.is_some_and(|from| now >= from) && !self.context.settings.dry_run;
            self.jobs.push(Box::pin(async move {
                // Asked first, so that the reading shows whatever is no longer under way.
                let is_at_rest = is_due && group.is_at_rest().await == Ok(true);
                Done::Read {
                    id,
                    writes,
                    at_rest_at: is_at_rest.then_some(now),
                    reading: Reading::of(&*group).await,
                }
            }));
        }
        let is_unasked = known.advertised.is_none() && known.template_problem.is_none();
        let is_short = known
            .reading
            .as_ref()
            .is_some_and(|reading| reading.target < reading.bounds.min);
        if (has_demand || is_unasked || is_short) && !std::mem::replace(&mut link.is_quoting, true)
        {
            self.awaited.insert((id.clone(), Question::Offer));
            let id = id.clone();
            let with_price = self
                .context
                .settings
                .growth
                .expanders
                .contains(&Expander::Price);
            self.jobs.push(Box::pin(async move {
                Done::Offered(id, Box::new(Offer::of(&*group, with_price).await))
            }));
        }
    }

    /// Takes a census, decides, and starts what was decided. Returns false, with nothing started, if the plan
    /// needs fresh lists of the cluster and `is_sure` is false.
    fn step(&mut self, cluster: &Store, is_sure: bool) -> bool {
        let context = self.context.clone();
        let now = Instant::now();
        self.discount_gap(cluster, now);
        let settings = &*cluster.with_startup_taints(&context.settings);
        if let Some(inventory) = &self.inventory {
            inventory.present(&mut self.cloud, (cluster, settings), &mut self.memory, now);
        }
        let versions = Some((cluster.version, self.cloud.version));
        if self.calm_at != versions || self.calm_until.is_some_and(|end| end <= settings.date(now))
        {
            let census = Census::take(cluster, &self.cloud, &mut self.memory, settings, now);
            let situation = Situation {
                cluster,
                census: &census,
                memory: &self.memory,
                settings,
            };
            let mut plan = decide(situation, &mut self.random);
            let awaits_pools = situation.awaits_pools();
            self.calm_until = situation.next_date_of_pools();
            if !is_sure && self.needs_fresh_lists(&plan) {
                self.announce_failures(&census);
                return false;
            }
            self.remember(&mut plan, &census, cluster);
            let is_calm = !awaits_pools && self.is_calm(&plan, &census, cluster);
            self.calm_at = if is_calm { versions } else { None };
            self.announce(&plan, &census, cluster);
            self.start(plan, &census, cluster);
            self.close_latecomers(cluster);
        }
        self.publish(now);
        for group in self.cloud.groups.values_mut() {
            group.is_current = false;
        }
        metrics::histogram!("cluster_autoscaler_function_duration_seconds", "function" => "main")
            .record(now.elapsed());
        true
    }

    fn remember(&mut self, plan: &mut Plan, census: &Census, cluster: &Store) {
        if let Some(end) = plan.swap_end {
            self.end_swap(end, census.now);
        }
        let memory = &mut self.memory;
        memory.intended = std::mem::take(&mut plan.intended);
        for (id, group) in &mut memory.groups {
            group.is_starved = plan.starved.contains(id);
        }
        let unneeded: BTreeSet<_> = plan.unneeded.iter().map(|(_, name)| name).collect();
        for (name, known) in &mut memory.nodes {
            if unneeded.contains(name) {
                known.unneeded_since.get_or_insert(census.now);
                known.cramped = None;
            } else if known.unneeded_since.is_some() && !memory.removals.contains_key(name) {
                known.unneeded_since = None;
            }
        }
        for name in &plan.cramped {
            if let Some(known) = memory.nodes.get_mut(name) {
                known.cramped = Some((census.now, cluster.version));
            }
        }
    }

    /// Whether the same cluster and cloud would lead to the same empty plan at any later time.
    fn is_calm(&self, plan: &Plan, census: &Census, cluster: &Store) -> bool {
        plan.is_idle()
            && plan.unneeded.is_empty()
            && !plan.is_partial
            && cluster.waiting.is_empty()
            && self.memory.removals.is_empty()
            && !self.memory.restrains_drains(census.now)
            && self
                .memory
                .groups
                .values()
                .all(|group| group.request.is_none() && group.condemned.is_empty())
            && census.groups.iter().all(|group| {
                group.is_settled
                    && group.backoff.is_none()
                    && group
                        .members
                        .iter()
                        .all(|member| member.status == Status::Ready)
            })
    }
}
