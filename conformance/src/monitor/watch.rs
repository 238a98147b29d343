//! Feeds the monitor, and lets the run wait on it.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    stream::{BoxStream, SelectAll},
};
use k8s_openapi::api::{
    apps::v1::{
        DaemonSet, Deployment, DeploymentSpec, ReplicaSet, ReplicaSetSpec, StatefulSet,
        StatefulSetSpec,
    },
    coordination::v1::Lease,
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod},
    policy::v1::PodDisruptionBudget,
    storage::v1::StorageClass,
};
use kube::{
    Client, Resource, ResourceExt,
    runtime::watcher::{self, Event},
};
use nodelab_mock_cloud::MockCloud;
use nodelab_objects::{Api, Fetch, optional};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Monitor, Terms};
use crate::{Finding, timeline::Timeline};

const FIRST_LISTS_TAKE: Duration = Duration::from_secs(60);

enum Seen {
    Change(Box<dyn FnOnce(&mut Monitor) + Send>),
    Listed,
}

/// `take` gets each object, and whether it still exists.
fn follow<K: Fetch>(
    api: Api<K>,
    config: watcher::Config,
    take: fn(&mut Monitor, &K, bool),
) -> BoxStream<'static, Seen> {
    let change = move |object: K, exists| {
        Seen::Change(Box::new(move |monitor| take(monitor, &object, exists)))
    };
    let events = api.follow(config).filter_map(move |event| {
        std::future::ready(match event {
            Ok(Event::Apply(object) | Event::InitApply(object)) => Some(change(object, true)),
            Ok(Event::Delete(object)) => Some(change(object, false)),
            Ok(Event::InitDone) => Some(Seen::Listed),
            Ok(Event::Init) | Err(_) => None,
        })
    });
    events.boxed()
}

fn follow_all<K>(client: &Client, take: fn(&mut Monitor, &K, bool)) -> BoxStream<'static, Seen>
where
    K: Fetch + Resource<DynamicType = ()>,
{
    follow(Api::all(client.clone()), watcher::Config::default(), take)
}

fn watches(
    client: &Client,
    (namespace, lease): &(String, String),
) -> SelectAll<BoxStream<'static, Seen>> {
    let named = watcher::Config::default().fields(&format!("metadata.name={lease}"));
    futures::stream::select_all([
        follow_all::<Node>(client, Monitor::take_node),
        follow_all::<Pod>(client, Monitor::take_pod),
        follow_all::<PodDisruptionBudget>(client, Monitor::take_budget),
        follow_all::<DaemonSet>(client, Monitor::take_daemon_set),
        follow_all::<ReplicaSet>(client, |monitor, set, exists| {
            let replicas = optional::<ReplicaSetSpec>(&set.spec).and_then(|spec| spec.replicas);
            monitor.take_replicas(set.uid(), replicas.filter(|_| exists));
        }),
        follow_all::<StatefulSet>(client, |monitor, set, exists| {
            let replicas = optional::<StatefulSetSpec>(&set.spec).and_then(|spec| spec.replicas);
            monitor.take_replicas(set.uid(), replicas.filter(|_| exists));
        }),
        follow_all::<PersistentVolumeClaim>(client, |monitor, claim, _| {
            monitor.cluster.volumes.add_claim(claim)
        }),
        follow_all::<PersistentVolume>(client, |monitor, volume, _| {
            monitor.cluster.volumes.add_volume(volume)
        }),
        follow_all::<StorageClass>(client, |monitor, class, _| {
            monitor.cluster.volumes.add_class(class)
        }),
        follow::<Lease>(
            Api::namespaced(client.clone(), namespace),
            named,
            Monitor::take_lease,
        ),
    ])
}

fn replica_watches(client: &Client) -> [BoxStream<'static, Seen>; 3] {
    [
        follow_all::<Deployment>(client, |monitor, it, exists| {
            let replicas = optional::<DeploymentSpec>(&it.spec).and_then(|spec| spec.replicas);
            monitor.take_workload(&it.metadata, replicas.filter(|_| exists));
        }),
        follow_all::<StatefulSet>(client, |monitor, it, exists| {
            let replicas = optional::<StatefulSetSpec>(&it.spec).and_then(|spec| spec.replicas);
            monitor.take_workload(&it.metadata, replicas.filter(|_| exists));
        }),
        follow_all::<ReplicaSet>(client, |monitor, it, exists| {
            let replicas = optional::<ReplicaSetSpec>(&it.spec).and_then(|spec| spec.replicas);
            monitor.take_workload(&it.metadata, replicas.filter(|_| exists));
        }),
    ]
}

/// The monitor, shared between its watches and the run.
#[derive(Clone)]
pub(crate) struct Shared {
    monitor: Arc<Mutex<Monitor>>,
    changed: watch::Sender<()>,
}

impl Shared {
    /// Returns once the cluster has been listed. Dropping the handle stops the watches.
    pub(crate) async fn start(
        client: Client,
        mock: MockCloud,
        terms: Terms,
    ) -> Result<(Self, AbortOnDropHandle<()>), &'static str> {
        let mut watches = watches(&client, &terms.lease);
        if terms.settings.node_pools {
            let pools =
                kube::Api::all_with(client.clone(), &crate::scenario::node_pool::resource());
            watches.push(follow(
                pools.into(),
                watcher::Config::default(),
                Monitor::take_node_pool,
            ));
        }
        if terms.follows_replicas {
            watches.extend(replica_watches(&client));
        }
        let changes = mock.changes();
        let shared = Self {
            monitor: Arc::new(Mutex::new(Monitor::new(mock, terms))),
            changed: watch::Sender::new(()),
        };
        let mut unlisted = watches.len();
        while unlisted > 0 {
            match timeout(FIRST_LISTS_TAKE, watches.next()).await {
                Ok(Some(Seen::Listed)) => unlisted -= 1,
                Ok(Some(Seen::Change(take))) => take(&mut shared.lock()),
                _ => return Err("the cluster's objects could not be listed within a minute"),
            }
        }
        let task = tokio::spawn(shared.clone().keep_watching(watches, changes));
        Ok((shared, AbortOnDropHandle::new(task)))
    }

    /// The monitor, up to date with the ledger.
    pub(crate) fn lock(&self) -> MutexGuard<'_, Monitor> {
        let mut monitor = self.monitor.lock().unwrap_or_else(PoisonError::into_inner);
        if monitor.read_ledger() {
            self.changed.send_replace(());
        }
        monitor
    }

    async fn keep_watching(
        self,
        mut watches: SelectAll<BoxStream<'static, Seen>>,
        mut changes: watch::Receiver<()>,
    ) {
        loop {
            let next_due = {
                let monitor = self.lock();
                monitor
                    .pending
                    .front()
                    .map(|(due, _)| due.saturating_sub(monitor.now()))
            };
            tokio::select! {
                biased;
                Some(seen) = watches.next() => {
                    let mut monitor = self.lock();
                    let more = std::iter::from_fn(|| watches.next().now_or_never().flatten());
                    for seen in [seen].into_iter().chain(more) {
                        if let Seen::Change(take) = seen {
                            take(&mut monitor);
                        }
                    }
                }
                () = sleep(next_due.unwrap_or_default()), if next_due.is_some() => self.lock().judge_what_is_due(),
                _ = changes.changed() => continue,
            }
            self.changed.send_replace(());
        }
    }

    /// Asks after every change until there is an answer.
    pub(crate) async fn wait_for<T>(&self, mut ask: impl FnMut(&mut Monitor) -> Option<T>) -> T {
        let mut changed = self.changed.subscribe();
        loop {
            let answer = ask(&mut self.lock());
            if let Some(answer) = answer {
                return answer;
            }
            // This holds the sender, so the channel stays open.
            drop(changed.changed().await);
        }
    }

    /// Waits, with the faults lifted, until nothing is left to put right or time is up.
    pub(crate) async fn settle(&self) {
        let (patience, scan) = {
            let monitor = self.lock();
            (monitor.time_to_settle(), monitor.terms.timers.scan)
        };
        let calm = async {
            let mut calm_scans = 0;
            while calm_scans < 3 {
                sleep(scan).await;
                calm_scans = if self.lock().is_settled() {
                    calm_scans + 1
                } else {
                    0
                };
            }
        };
        if timeout(patience, calm).await.is_err() {
            self.lock().judge_unsettled();
        }
    }

    /// The violations, the windows that were hit, how many pods were lost, and the story.
    pub(crate) async fn finish(&self) -> (Vec<Finding>, Vec<String>, u32, Timeline) {
        let lag = self.lock().terms.lag;
        sleep(lag * 2).await;
        let mut monitor = self.lock();
        monitor.judge_what_is_due();
        monitor.judge_call_rate();
        (
            monitor.findings.clone(),
            (monitor
                .cloud
                .windows
                .values()
                .chain(monitor.cloud.overtaken.values()))
            .cloned()
            .collect(),
            monitor.pods_lost,
            monitor.timeline(),
        )
    }
}
