//! Feeds the observer, and lets the run wait on it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    stream::{BoxStream, SelectAll},
};
use k8s_openapi::api::{
    apps::v1::{
        Deployment, DeploymentSpec, ReplicaSet, ReplicaSetSpec, StatefulSet, StatefulSetSpec,
    },
    coordination::v1::Lease,
    core::v1::{Node, Pod},
};
use kube::{Client, Resource, runtime::watcher};
use nodelab_judge::stream::{Event, Object, Request, Seen};
use nodelab_mock_cloud::{NodeAgent, Signal};
use nodelab_objects::{Api, Fetch, optional};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Observer, whole_millis};
use crate::{Plan, Scenario, scenario::node_pool};

const FIRST_LISTS_TAKE: Duration = Duration::from_secs(60);
/// How often the observer looks up on the wall clock, to know that it has not stalled.
const PULSE: Duration = Duration::from_millis(500);
const CALM_SCANS: u32 = 3;

enum News {
    Change(Box<dyn FnOnce(&mut Observer) + Send>),
    Listed,
}

/// What a watch has shown, so that an object that is missing from a later list is seen to go.
struct Known<K> {
    objects: BTreeMap<[Option<String>; 2], Object<K>>,
    /// During a new list, the known objects that it has not shown yet.
    unlisted: BTreeMap<[Option<String>; 2], Object<K>>,
}

impl<K: Resource> Known<K> {
    fn take(&mut self, event: watcher::Event<K>) -> Vec<Seen<K>> {
        let went = |object| Seen { object, gone: true };
        let (object, gone) = match event {
            watcher::Event::Apply(object) | watcher::Event::InitApply(object) => (object, false),
            watcher::Event::Delete(object) => (object, true),
            watcher::Event::Init => {
                self.unlisted.append(&mut self.objects);
                return Vec::new();
            }
            watcher::Event::InitDone => {
                return std::mem::take(&mut self.unlisted)
                    .into_values()
                    .map(went)
                    .collect();
            }
        };
        let object = Object::from(object);
        let key = [object.meta().namespace.clone(), object.meta().name.clone()];
        let before = self.objects.remove(&key).or(self.unlisted.remove(&key));
        let namesake = before.filter(|it| it.meta().uid != object.meta().uid);
        if !gone {
            self.objects.insert(key, object.clone());
        }
        let seen = namesake.map(went).into_iter();
        seen.chain([Seen { object, gone }]).collect()
    }
}

fn follow<K: Fetch>(
    api: Api<K>,
    config: watcher::Config,
    take: fn(&mut Observer, Seen<K>),
) -> BoxStream<'static, News> {
    let mut known = Known {
        objects: BTreeMap::new(),
        unlisted: BTreeMap::new(),
    };
    let news = api.follow(config).flat_map(move |event| {
        let is_listed = matches!(event, Ok(watcher::Event::InitDone));
        let seen = event.map(|event| known.take(event)).unwrap_or_default();
        let changes = (seen.into_iter())
            .map(move |seen| News::Change(Box::new(move |observer| take(observer, seen))));
        futures::stream::iter(changes.chain(is_listed.then_some(News::Listed)))
    });
    news.boxed()
}

fn all<K>(client: &Client, take: fn(&mut Observer, Seen<K>)) -> BoxStream<'static, News>
where
    K: Fetch + Resource<DynamicType = ()>,
{
    follow(Api::all(client.clone()), watcher::Config::default(), take)
}

fn watches(
    client: &Client,
    plan: &Plan,
    scenario: &Scenario,
) -> SelectAll<BoxStream<'static, News>> {
    let (namespace, lease) = &plan.lease;
    let mut watches = futures::stream::select_all([
        all::<Node>(client, |observer, seen| {
            observer.infer_from_node(&seen.object, seen.gone);
            observer.see(Event::Node(seen));
        }),
        all::<Pod>(client, |observer, seen| {
            observer.infer_from_pod(&seen.object, seen.gone);
            let stops_in = NodeAgent::time_to_stop(&seen.object, &observer.mock.timers());
            let stops_in = whole_millis(stops_in);
            observer.see(Event::Pod { seen, stops_in });
        }),
        all(client, |it, seen| it.see(Event::Budget(seen))),
        all(client, |it, seen| it.see(Event::DaemonSet(seen))),
        all(client, |it, seen| it.see(Event::Claim(seen))),
        all(client, |it, seen| it.see(Event::Volume(seen))),
        all(client, |it, seen| it.see(Event::Class(seen))),
        all(client, |it, seen| it.see(Event::AttachLimits(seen))),
        follow::<Lease>(
            Api::namespaced(client.clone(), namespace),
            watcher::Config::default().fields(&format!("metadata.name={lease}")),
            |observer, seen| observer.take_lease(&seen.object, seen.gone),
        ),
    ]);
    if plan.settings.node_pools {
        let pools = kube::Api::all_with(client.clone(), &node_pool::resource());
        watches.push(follow(pools.into(), Default::default(), |it, seen| {
            it.take_node_pool(&seen.object, seen.gone)
        }));
        let classes = kube::Api::all_with(client.clone(), &node_pool::class_resource());
        watches.push(follow(classes.into(), Default::default(), |it, seen| {
            it.take_node_class(&seen.object)
        }));
    }
    if scenario.file.follows_replicas() {
        watches.extend(replica_watches(client));
    }
    watches
}

fn replica_watches(client: &Client) -> [BoxStream<'static, News>; 3] {
    [
        all::<Deployment>(client, |observer, Seen { object: it, gone }| {
            let replicas = optional::<DeploymentSpec>(&it.spec).and_then(|spec| spec.replicas);
            observer.take_workload(&it.metadata, if gone { None } else { replicas });
        }),
        all::<StatefulSet>(client, |observer, Seen { object: it, gone }| {
            let replicas = optional::<StatefulSetSpec>(&it.spec).and_then(|spec| spec.replicas);
            observer.take_workload(&it.metadata, if gone { None } else { replicas });
        }),
        all::<ReplicaSet>(client, |observer, Seen { object: it, gone }| {
            let replicas = optional::<ReplicaSetSpec>(&it.spec).and_then(|spec| spec.replicas);
            observer.take_workload(&it.metadata, if gone { None } else { replicas });
        }),
    ]
}

/// The observer, shared between its watches, the gates and the run.
#[derive(Clone)]
pub(crate) struct Shared {
    observer: Arc<Mutex<Observer>>,
    changed: Arc<Signal>,
}

impl Shared {
    /// Returns once the cluster has been listed. Dropping the handle stops the watches.
    pub(crate) async fn start(
        client: &Client,
        observer: Observer,
        (plan, scenario): (&Plan, &Scenario),
    ) -> Result<(Self, AbortOnDropHandle<()>), &'static str> {
        let mut watches = watches(client, plan, scenario);
        let shared = Self {
            observer: Arc::new(Mutex::new(observer)),
            changed: Arc::default(),
        };
        let mut unlisted = watches.len();
        while unlisted > 0 {
            let news = timeout(FIRST_LISTS_TAKE, watches.next()).await;
            let mut observer = shared
                .observer
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            // A slow list is no stall.
            observer.looked_at = observer.now();
            observer.read_ledger();
            match news {
                Ok(Some(News::Listed)) => unlisted -= 1,
                Ok(Some(News::Change(take))) => take(&mut observer),
                _ => return Err("the cluster's objects could not be listed within a minute"),
            }
        }
        let task = tokio::spawn(shared.clone().keep_watching(watches));
        Ok((shared, AbortOnDropHandle::new(task)))
    }

    /// The observer, up to date with the ledger.
    pub(crate) fn lock(&self) -> MutexGuard<'_, Observer> {
        let mut observer = self.observer.lock().unwrap_or_else(PoisonError::into_inner);
        let had_findings = observer.has_findings();
        observer.notice_stall();
        if observer.read_ledger() || observer.has_findings() != had_findings {
            self.changed.raise();
        }
        observer
    }

    pub(crate) fn requested(&self, request: Request, sent_at: Duration) {
        let mut observer = self.lock();
        let took_effect = request.took_effect;
        let is_routine = !took_effect || request.resource == "leases";
        observer.take_request(request, sent_at);
        if !is_routine || observer.has_findings() {
            self.changed.raise();
        }
    }

    async fn keep_watching(self, mut watches: SelectAll<BoxStream<'static, News>>) {
        let mut ledger = self.lock().mock.changes();
        let mut changed = self.changed.subscribe();
        loop {
            let (due, pulse) = {
                let observer = self.lock();
                let due = observer.judge.next_due();
                let due = due.map(|due| due.saturating_sub(observer.now()));
                (due, observer.facts().terms.wall_clock)
            };
            changed.mark_unchanged();
            tokio::select! {
                biased;
                Some(news) = watches.next() => {
                    let mut observer = self.lock();
                    let more = std::iter::from_fn(|| watches.next().now_or_never().flatten());
                    for news in [news].into_iter().chain(more) {
                        if let News::Change(take) = news {
                            take(&mut observer);
                        }
                    }
                }
                () = sleep(due.unwrap_or_default()), if due.is_some() => self.lock().see(Event::Tick {}),
                () = sleep(PULSE), if pulse => continue,
                _ = ledger.changed() => continue,
                _ = changed.changed() => continue,
            }
            self.changed.raise();
        }
    }

    /// Asks after every change until there is an answer.
    pub(crate) async fn wait_for<T>(&self, mut ask: impl FnMut(&mut Observer) -> Option<T>) -> T {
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
        let terms = self.lock().facts().terms.clone();
        let settled = async {
            let mut calm_scans = 0;
            loop {
                sleep(terms.scan).await;
                let observer = &mut *self.lock();
                calm_scans = if observer.judge.is_calm() {
                    calm_scans + 1
                } else {
                    0
                };
                if calm_scans < CALM_SCANS {
                    continue;
                }
                // The figures of a run do not depend on how long its last nodes take to go.
                if observer.story.at_calm.is_none() {
                    observer.story.at_calm = Some(observer.account());
                }
                if observer.judge.is_settled() {
                    return;
                }
            }
        };
        if timeout(terms.time_to_settle(), settled).await.is_err() {
            self.lock().see(Event::OutOfTime {});
        }
    }

    /// Waits until the core has found nodes for the pods and those are Ready, or has had time to.
    pub(crate) async fn wait_for_nodes(&self) {
        let terms = self.lock().facts().terms.clone();
        let served = async {
            loop {
                sleep(terms.scan * CALM_SCANS).await;
                let observer = self.lock();
                if observer.judge.is_calm() && observer.bound_pods_are_ready() {
                    return;
                }
            }
        };
        drop(timeout(terms.provision + terms.slack, served).await);
    }

    /// Waits until the watches have shown all that the core has done.
    pub(crate) async fn catch_up(&self) {
        let lag = self.lock().facts().terms.lag();
        sleep(lag * 2).await;
    }
}

#[test]
fn what_a_new_list_lacks_is_seen_to_go() {
    use watcher::Event::{Apply, Init, InitApply, InitDone};
    let node = |name: &str, uid: &str| {
        let mut node = Node::default();
        node.metadata.name = Some(name.into());
        node.metadata.uid = Some(uid.into());
        node
    };
    let mut known = Known {
        objects: BTreeMap::new(),
        unlisted: BTreeMap::new(),
    };
    let first = [("a", "1"), ("b", "2"), ("c", "3")].map(|(name, uid)| Apply(node(name, uid)));
    let again = [
        Init,
        InitApply(node("a", "1")),
        InitApply(node("c", "4")),
        InitDone,
    ];
    let seen = first.into_iter().chain(again).flat_map(|it| known.take(it));
    let seen = seen.map(|it| (it.object.metadata.uid.clone().unwrap(), it.gone));
    let expected = [("1", false), ("3", true), ("4", false), ("2", true)];
    assert_eq!(
        seen.skip(3).collect::<Vec<_>>(),
        expected.map(|(uid, gone)| (uid.to_owned(), gone))
    );
}
