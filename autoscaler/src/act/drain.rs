//! Emptying a node: taint, wait, look again, evict.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, EvictParams, Preconditions};
use nodelab_objects::Api;
use tokio::time::{Instant, sleep};

use super::{Context, node, removal::Kept};
use crate::{
    act::events::{Events, Subject},
    decide::{Doomed, Edit, against_eviction},
    names,
    observe::cluster::{NodeRecord, Owner, PodRecord, has_code, in_time, watch},
};

/// Closes a Node that registered after its instance was asked to end, and moves off it the pods
/// that were quicker than the taint.
pub(crate) async fn evacuate(context: &Context, late: &NodeRecord) -> kube::Result<()> {
    // The taint closes it too, so it is enough that the taint's failure is reported.
    drop(node::cordon_unread(context, late).await);
    node::edit(context, late, &Edit::Condemn).await?;
    let settings = &context.settings;
    for wait in [Duration::ZERO, settings.draining.delay_after_taint] {
        sleep(wait).await;
        let mut pods = pods_on(context, late).await?;
        pods.retain(|pod| {
            pod.is_workload(settings)
                && !pod.shape.is_terminating()
                && !pod.forbids_disruption
                && against_eviction(pod, &settings.keep_nodes_with, || false).is_none()
        });
        join_all(pods.iter().map(|pod| evict(context, pod))).await;
    }
    Ok(())
}

/// Lists the node's pods from the API server, and not from the watch.
async fn pods_on(context: &Context, node: &NodeRecord) -> kube::Result<Vec<PodRecord>> {
    let api = Api::<Pod>::all(context.client.clone());
    let now = Instant::now();
    let fields = format!("spec.nodeName={}", node.name());
    let mut pods = Vec::new();
    watch::list(&api, Some(&fields), |pod| {
        pods.extend(PodRecord::parse(pod, now))
    })
    .await?;
    Ok(pods)
}

#[derive(Clone)]
pub(super) struct Drain {
    context: Arc<Context>,
    events: Events,
    pub(super) doomed: Doomed,
    /// By uid, since when each pod is known to be leaving, whoever deleted it.
    leaving: HashMap<Box<str>, Instant>,
}

impl Drain {
    /// Returns once the node is closed and empty, and marked as about to end.
    pub(super) async fn run(
        context: &Arc<Context>,
        events: &Events,
        doomed: &Doomed,
    ) -> Result<Self, Kept> {
        let mut drain = Self {
            context: context.clone(),
            events: events.clone(),
            doomed: doomed.clone(),
            leaving: doomed.terminating.iter().cloned().collect(),
        };
        node::close(context, &doomed.node).await?;
        tokio::select! {
            biased;
            () = context.until_stopping() => Err(Kept::Changed("the autoscaler is stopping".into())),
            emptied = drain.empty() => emptied,
        }?;
        node::edit(context, &doomed.node, &Edit::Condemn).await?;
        Ok(drain)
    }

    async fn empty(&mut self) -> Result<(), Kept> {
        // A scheduler that has not seen the taint yet may still bind a pod.
        sleep(self.context.settings.draining.delay_after_taint).await;
        self.evict_workload().await?;
        self.await_departure().await?;
        self.await_release().await?;
        self.evict_daemons().await?;
        self.await_departure().await
    }

    /// Waits out a failing API server for a while, as giving up would waste the evictions so far.
    async fn with_retries<T, F>(&self, read: impl Fn() -> F) -> Result<T, Kept>
    where
        F: Future<Output = Result<T, Kept>>,
    {
        let began = Instant::now();
        let settings = &self.context.settings;
        loop {
            match read().await {
                Err(Kept::Cluster(_)) if began.elapsed() < settings.draining.max_eviction_time => {}
                outcome => return outcome,
            }
            sleep(settings.scan_interval).await;
        }
    }

    /// Returns whether a `do-not-disrupt` annotation applies. It does only with NodePools.
    fn heeds(&self, forbids_disruption: bool) -> bool {
        forbids_disruption && self.context.catalogue.is_some()
    }

    fn poll_interval(&self) -> Duration {
        self.context.settings.scan_interval / 2
    }

    /// Returns the node's pods. Fails if a workload pod has arrived or changed since the plan approved the evictions.
    async fn pods(&self) -> Result<Vec<PodRecord>, Kept> {
        let pods = pods_on(&self.context, &self.doomed.node).await?;
        let is_cleared = |pod: &PodRecord| {
            let mut cleared = self.doomed.pods.iter().map(|(cleared, _)| cleared);
            !pod.is_workload(&self.context.settings)
                || pod.shape.is_terminating()
                || cleared.any(|was| {
                    !self.heeds(pod.forbids_disruption)
                        && (&was.uid, was.consent, was.owner, &was.local_volume)
                            == (&pod.uid, pod.consent, pod.owner, &pod.local_volume)
                })
        };
        match pods.iter().find(|pod| !is_cleared(pod)) {
            Some(pod) => Err(Kept::Changed(format!("pod {} arrived or changed", pod.key))),
            None => Ok(pods),
        }
    }

    /// Checks the Node and reads its pods, and notes those that have begun to leave.
    async fn look(&mut self) -> Result<Vec<PodRecord>, Kept> {
        let drain = &*self;
        let both = || async move {
            drain.check_node().await?;
            drain.pods().await
        };
        let pods = drain.with_retries(both).await?;
        for pod in pods.iter().filter(|pod| pod.shape.is_terminating()) {
            self.leaving.entry(pod.uid.clone()).or_insert(pod.since);
        }
        Ok(pods)
    }

    /// Whether a pod is on its way out and within its grace period.
    fn is_stopping(&self, pod: &PodRecord) -> bool {
        self.doomed.is_powered
            && match self.leaving.get(&pod.uid) {
                Some(since) => since.elapsed() < pod.time_to_stop(&self.context.settings),
                None => pod.shape.is_terminating(),
            }
    }

    fn awaits_eviction(&self, pod: &PodRecord) -> bool {
        pod.is_workload(&self.context.settings)
            && !pod.shape.is_terminating()
            && !self.leaving.contains_key(&pod.uid)
    }

    /// Returns whether someone asks for the deletion to be delayed.
    async fn check_node(&self) -> Result<bool, Kept> {
        let gone = || Kept::Changed("the Node is gone".into());
        Ok(self.closed_node().await?.ok_or_else(gone)?.delays_deletion)
    }

    /// The Node as it is now, provided that it is still closed and free to go.
    async fn closed_node(&self) -> Result<Option<NodeRecord>, Kept> {
        let changed = |what: &str| Err(Kept::Changed(what.to_owned()));
        let node = node::read(&self.context, &self.doomed.node).await?;
        match node.as_ref().map(NodeRecord::parse) {
            Some(node) if node.is_protected || self.heeds(node.forbids_disruption) => {
                changed("the Node was annotated to stay")
            }
            Some(node) if !node.has_taint(names::DELETION_TAINT) => {
                changed("someone removed the taint")
            }
            node => Ok(node),
        }
    }

    async fn evict_workload(&mut self) -> Result<(), Kept> {
        let mut stalled_since = Instant::now();
        loop {
            let mut pods = self.look().await?;
            // A budget may be waiting for the successor of a pod that has yet to stop.
            let is_moving = pods.iter().any(|pod| self.is_stopping(pod));
            let before = self.leaving.len();
            pods.retain(|pod| self.awaits_eviction(pod));
            let refusal = self.evict_in_order(pods).await;
            if is_moving || self.leaving.len() > before {
                stalled_since = Instant::now();
            }
            let settings = &self.context.settings;
            if refusal.is_ok() || stalled_since.elapsed() >= settings.draining.max_eviction_time {
                return refusal;
            }
            sleep(settings.scan_interval).await;
        }
    }

    /// Pods under a budget go first and one by one, so that a refusal disturbs no others for nothing.
    async fn evict_in_order(&mut self, pods: Vec<PodRecord>) -> Result<(), Kept> {
        let is_guarded = |pod: &PodRecord| {
            let mut cleared = self.doomed.pods.iter();
            cleared.any(|(was, guarded)| *guarded && was.uid == pod.uid)
        };
        let (guarded, free): (Vec<_>, Vec<_>) = pods.into_iter().partition(is_guarded);
        for one in guarded.chunks(1) {
            self.evict_all(one).await?;
        }
        self.evict_all(&free).await
    }

    async fn evict_all(&mut self, pods: &[PodRecord]) -> Result<(), Kept> {
        let outcomes = join_all(pods.iter().map(|pod| evict(&self.context, pod))).await;
        let mut result = Ok(());
        for (pod, outcome) in pods.iter().zip(outcomes) {
            match outcome {
                Ok(()) => {
                    self.leaving.insert(pod.uid.clone(), Instant::now());
                    self.events.normal(
                        Subject::pod(pod),
                        "ScaleDown",
                        "deleting pod for node scale down".to_owned(),
                    );
                    metrics::counter!("cluster_autoscaler_evicted_pods_total").increment(1);
                }
                Err(error) => result = Err(Kept::Eviction(pod.key.to_string(), error.to_string())),
            }
        }
        result
    }

    /// Gives every pod that is stopping its grace period.
    async fn await_departure(&mut self) -> Result<(), Kept> {
        while !self.leaving.is_empty() {
            let pods = self.look().await?;
            if !pods.iter().any(|pod| self.is_stopping(pod)) {
                break;
            }
            sleep(self.poll_interval()).await;
        }
        Ok(())
    }

    async fn await_release(&self) -> Result<(), Kept> {
        let began = Instant::now();
        while self.with_retries(|| self.check_node()).await?
            && began.elapsed() < self.context.settings.draining.max_deletion_delay
        {
            sleep(self.poll_interval()).await;
        }
        Ok(())
    }

    /// Evicts DaemonSet pods, and ignores failures. They go last, since the workload may need them to the end.
    async fn evict_daemons(&mut self) -> Result<(), Kept> {
        let mut daemons = self.look().await?;
        let settings = &self.context.settings;
        let by_default = match self.doomed.pods.is_empty() {
            true => settings.draining.evict_daemons_from_empty_nodes,
            false => settings.draining.evict_daemons_from_occupied_nodes,
        };
        daemons.retain(|pod| {
            pod.owner == Owner::DaemonSet
                && !pod.shape.is_terminating()
                && pod.daemon_eviction.unwrap_or(by_default)
        });
        join_all(daemons.iter().map(|pod| evict(&self.context, pod))).await;
        // An eviction whose reply was lost may have happened, and only reading the pods again can tell.
        if !daemons.is_empty() {
            self.look().await?;
        }
        Ok(())
    }

    /// Checks the Node and its pods one last time before the instance is deleted.
    pub(super) async fn confirm(&self) -> Result<(), Kept> {
        self.closed_node().await?;
        let pods = self.pods().await?;
        let is_in_the_way = |pod: &&PodRecord| self.awaits_eviction(pod) || self.is_stopping(pod);
        match pods.iter().find(is_in_the_way) {
            Some(pod) => Err(Kept::Changed(format!("pod {} has not left", pod.key))),
            None => Ok(()),
        }
    }
}

async fn evict(context: &Context, pod: &PodRecord) -> kube::Result<()> {
    let longest = context.settings.draining.max_grace_seconds;
    let options = DeleteParams {
        grace_period_seconds: (pod.grace_seconds > longest).then_some(longest),
        // A StatefulSet's next pod has the same name, and is on another node.
        preconditions: Some(Preconditions {
            uid: Some(pod.uid.to_string()),
            resource_version: None,
        }),
        ..DeleteParams::default()
    };
    let params = EvictParams {
        delete_options: Some(options),
        ..EvictParams::default()
    };
    let pods = kube::Api::<Pod>::namespaced(context.client.clone(), pod.shape.namespace());
    match in_time(pods.evict(pod.shape.name(), &params)).await {
        Err(error) if !has_code(&error, 404) => Err(error),
        _ => Ok(()),
    }
}
