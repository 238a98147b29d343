//! Starts, kills and restarts the replicas of a core, and takes their Lease away.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::future::select_all;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::api::{Patch, PatchParams};
use nodelab_cluster::Cluster;
use nodelab_judge::stream;
use nodelab_mock_cloud::{HarnessFault, ledger::Event};
use nodelab_objects::Api;
use serde_json::json;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Core, CoreContext, CoreError, Finding, Verdict,
    core::Cause,
    gate::Gate,
    observer::{CORE_PREFIX, Shared, USURPER},
};

/// A core that stops more often than this under faults is in a crash loop.
const MOST_CRASHES: u32 = 10;

pub(super) struct Replicas {
    core: Arc<dyn Core>,
    /// The Lease's namespace and name.
    lease: (String, String),
    template: CoreContext,
    observer: Shared,
    running: Vec<Replica>,
    /// Replicas that have ended, until the core has been told.
    ended: Vec<CoreContext>,
    started: u64,
    crashes: u32,
    /// Once `lose-lease` has fired: whether the core has had a Lease to lose.
    has_lost_lease: Option<Arc<AtomicBool>>,
}

struct Replica {
    context: CoreContext,
    task: AbortOnDropHandle<Result<(), CoreError>>,
}

impl Replicas {
    pub(super) fn start(
        core: Arc<dyn Core>,
        lease: (String, String),
        template: CoreContext,
        observer: Shared,
    ) -> Self {
        let mut replicas = Self {
            core,
            lease,
            template,
            observer,
            running: Vec::new(),
            ended: Vec::new(),
            started: 0,
            crashes: 0,
            has_lost_lease: None,
        };
        for _ in 0..replicas.template.settings.replica_count() {
            replicas.add(Duration::ZERO);
        }
        replicas
    }

    /// How often a replica stopped by itself under faults, and was started again.
    pub(super) fn crashes_excused(&self) -> u32 {
        self.crashes
    }

    /// Returns a message if `lose-lease` fired and took nothing from the core.
    pub(super) fn missed_lease(&self) -> Option<String> {
        let (namespace, name) = &self.lease;
        let has_missed = !self.has_lost_lease.as_ref()?.load(Ordering::Relaxed);
        has_missed.then(|| format!("lose-lease found no holder of the Lease {namespace}/{name} (a lone replica may need none)"))
    }

    fn add(&mut self, after: Duration) {
        self.started += 1;
        let identity = format!("{CORE_PREFIX}{}", self.started);
        let mock = self.template.mock.as_caller(&identity);
        let seed = self
            .template
            .seed
            .wrapping_mul(1000)
            .wrapping_add(self.started);
        let cluster = self.template.cluster.clone();
        let observer = self.observer.clone();
        let context = CoreContext {
            gate: Arc::new(Gate::new(cluster, mock.clone(), observer)),
            mock,
            identity,
            seed,
            ..self.template.clone()
        };
        let core = self.core.clone();
        let its_own = context.clone();
        let task = tokio::spawn(async move {
            sleep(after).await;
            core.run(its_own).await
        });
        self.running.push(Replica {
            context,
            task: AbortOnDropHandle::new(task),
        });
    }

    fn cut_off(&self, replica: &CoreContext) {
        replica.mock.disconnect();
        replica.gate.stop_observing();
        let caller = replica.identity.clone();
        self.observer.lock().see(stream::Event::Stopped { caller });
    }

    /// Kills every replica and waits until it is gone.
    pub(super) async fn stop(&mut self) -> Result<(), Finding> {
        for replica in &self.running {
            self.cut_off(&replica.context);
            replica.task.abort();
        }
        while let Some(replica) = self.running.pop() {
            self.ended.push(replica.context);
            drop(replica.task.await);
        }
        self.tidy().await
    }

    /// The end of a run can cut this short, and then does it again.
    async fn tidy(&mut self) -> Result<(), Finding> {
        while let Some(context) = self.ended.last() {
            let stopped = self.core.stop(context).await;
            self.ended.pop();
            stopped.map_err(|error| {
                let message = format!("the core could not be stopped: {error}");
                Finding::new(
                    Verdict::Error,
                    "core",
                    self.template.mock.elapsed(),
                    message,
                )
            })?;
        }
        Ok(())
    }

    /// Carries out the harness's faults. Returns only if the core stops for good.
    pub(super) async fn supervise(&mut self) -> Finding {
        let mock = self.template.mock.clone();
        let mut changes = mock.changes();
        let mut next_seq = 0;
        let mut usurpers = JoinSet::new();
        loop {
            for entry in mock.ledger_since(next_seq) {
                next_seq = entry.seq + 1;
                let Event::FaultFired { kind, .. } = entry.event else {
                    continue;
                };
                match kind.for_harness() {
                    Some(HarnessFault::RestartCore) => {
                        if let Err(stuck) = self.stop().await {
                            return stuck;
                        }
                        self.observer.lock().note_restart("is killed");
                        for _ in 0..self.template.settings.replica_count() {
                            self.add(mock.timers().scan / 2);
                        }
                    }
                    Some(HarnessFault::LoseLease) => {
                        let (namespace, name) = self.lease.clone();
                        let cluster = self.template.cluster.clone();
                        let has_lost = self.has_lost_lease.get_or_insert_default().clone();
                        usurpers.spawn(usurp(
                            cluster,
                            (namespace, name),
                            mock.timers().scan,
                            has_lost,
                        ));
                    }
                    // The mock's node agent registers a foreign Node.
                    Some(HarnessFault::ForeignNode) | None => {}
                }
            }
            let stopped = tokio::select! {
                biased;
                (outcome, index, _) = select_all(self.running.iter_mut().map(|replica| &mut replica.task)) => {
                    Some((outcome, index))
                }
                _ = changes.changed() => None,
            };
            let Some((outcome, index)) = stopped else {
                continue;
            };
            let context = self.running.remove(index).context;
            self.cut_off(&context);
            self.ended.push(context);
            let excused =
                self.crashes < MOST_CRASHES && mock.faults().iter().any(|fault| fault.fired > 0);
            let (verdict, message) = match outcome {
                Ok(Err(error)) if error.cause == Cause::NoVerdict => (
                    Verdict::Error,
                    format!("the core cannot be judged: {error}"),
                ),
                Ok(Err(error)) if error.cause == Cause::NoStart => {
                    (Verdict::Error, format!("the core could not start: {error}"))
                }
                Ok(_) if excused => {
                    self.crashes += 1;
                    if let Err(stuck) = self.tidy().await {
                        return stuck;
                    }
                    self.observer
                        .lock()
                        .note_restart("stops and is started again");
                    let back_off = mock.timers().scan * (1 << self.crashes.min(5));
                    self.observer.lock().keep_core_waiting(back_off);
                    self.add(back_off);
                    continue;
                }
                Ok(Ok(())) => (Verdict::Fail, "the core stopped by itself".to_owned()),
                Ok(Err(error)) => (Verdict::Fail, format!("the core crashed: {error}")),
                Err(panic) => (Verdict::Fail, format!("the core crashed: {panic}")),
            };
            return Finding::new(verdict, "core", mock.elapsed(), message);
        }
    }
}

/// Once the core has the Lease, holds it as a third party for a while, so that the leader's
/// renewals fail, then lets it run out.
async fn usurp(
    cluster: Arc<Cluster>,
    (namespace, name): (String, String),
    scan: Duration,
    has_lost: Arc<AtomicBool>,
) {
    let leases = Api::<Lease>::namespaced(cluster.client(), &namespace);
    let is_the_cores = |lease: Lease| {
        let holder = lease.spec.and_then(|spec| spec.holder_identity);
        holder.is_some_and(|holder| !holder.is_empty())
    };
    while !has_lost.load(Ordering::Relaxed) && !leases.get(&name).await.is_ok_and(is_the_cores) {
        sleep(scan / 4).await;
    }
    let mut until = None;
    while until.is_none_or(|until| Instant::now() < until) {
        let take =
            json!({"spec": {"holderIdentity": USURPER, "renewTime": MicroTime(cluster.now())}});
        if let Ok(lease) = leases
            .patch(&name, &PatchParams::default(), &Patch::Merge(take))
            .await
        {
            has_lost.store(true, Ordering::Relaxed);
            let seconds = lease
                .spec
                .and_then(|spec| spec.lease_duration_seconds)
                .unwrap_or(15);
            until.get_or_insert(
                Instant::now() + Duration::from_secs(seconds.unsigned_abs().into()) * 2 + scan * 8,
            );
        }
        sleep(scan / 4).await;
    }
}
