//! Emptying a node: taint, wait, look again, evict.

use std::{collections::HashSet, sync::Arc, time::Duration};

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
    node::edit(context, late, &Edit::Condemn).await?;
    let settings = &context.settings;
    for wait in [Duration::ZERO, settings.draining.delay_after_taint] {
        sleep(wait).await;
        let mut pods = pods_on(context, late).await?;
        pods.retain(|pod| {
            pod.is_workload(settings)
                && !pod.forbids_disruption
                && against_eviction(pod, &settings.keep_nodes_with, || false).is_none()
        });
        join_all(pods.iter().map(|pod| evict(context, pod))).await;
    }
    Ok(())
}

/// From the API server itself.
async fn pods_on(context: &Context, node: &NodeRecord) -> kube::Result<Vec<PodRecord>> {
    let (api, now) = (Api::<Pod>::all(context.client.clone()), Instant::now());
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
    /// By uid.
    evicted: HashSet<Box<str>>,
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
            evicted: HashSet::new(),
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
        self.check_node().await?;
        self.evict_workload().await?;
        self.await_departure().await?;
        self.await_release().await?;
        self.evict_daemons().await
    }

    /// Karpenter's annotation means nothing to groups.
    fn heeds(&self, forbids_disruption: bool) -> bool {
        forbids_disruption && self.context.catalogue.is_some()
    }

    fn poll_interval(&self) -> Duration {
        self.context.settings.scan_interval / 2
    }

    /// The node's workload, provided that every pod of it was cleared for eviction as it is.
    async fn workload(&self) -> Result<Vec<PodRecord>, Kept> {
        let mut pods = pods_on(&self.context, &self.doomed.node).await?;
        pods.retain(|pod| pod.is_workload(&self.context.settings));
        let is_cleared = |pod: &PodRecord| {
            let mut cleared = self.doomed.pods.iter().map(|(cleared, _)| cleared);
            pod.shape.is_terminating()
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
        let began = Instant::now();
        loop {
            let mut pods = self.workload().await?;
            pods.retain(|pod| !self.evicted.contains(&pod.uid));
            // Pods under a budget go first, so that a refusal disturbs no others for nothing.
            let is_guarded = |pod: &PodRecord| {
                self.doomed
                    .pods
                    .iter()
                    .any(|(was, guarded)| *guarded && was.uid == pod.uid)
            };
            let (guarded, free): (Vec<_>, Vec<_>) = pods.into_iter().partition(is_guarded);
            let refusal = match self.evict_all(&guarded).await {
                Ok(()) => self.evict_all(&free).await,
                refused => refused,
            };
            if refusal.is_ok()
                || began.elapsed() >= self.context.settings.draining.max_eviction_time
            {
                return refusal;
            }
            sleep(self.context.settings.scan_interval).await;
        }
    }

    async fn evict_all(&mut self, pods: &[PodRecord]) -> Result<(), Kept> {
        let outcomes = join_all(pods.iter().map(|pod| evict(&self.context, pod))).await;
        let mut result = Ok(());
        for (pod, outcome) in pods.iter().zip(outcomes) {
            match outcome {
                Ok(()) => {
                    self.evicted.insert(pod.uid.clone());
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

    /// Gives evicted pods their grace period. One that outstays it is held by a finalizer or a
    /// dead kubelet, and more waiting would not help.
    async fn await_departure(&self) -> Result<(), Kept> {
        let began = Instant::now();
        while self.doomed.is_alive && !self.evicted.is_empty() {
            let grace = self
                .workload()
                .await?
                .iter()
                .map(|pod| grace_seconds(&self.context, pod))
                .max();
            let allowance = |grace: u32| {
                Duration::from_secs(grace.into())
                    .saturating_add(self.context.settings.scan_interval)
            };
            if grace.is_none_or(|grace| began.elapsed() >= allowance(grace)) {
                break;
            }
            sleep(self.poll_interval()).await;
        }
        Ok(())
    }

    async fn await_release(&self) -> Result<(), Kept> {
        let began = Instant::now();
        while self.check_node().await?
            && began.elapsed() < self.context.settings.draining.max_deletion_delay
        {
            sleep(self.poll_interval()).await;
        }
        Ok(())
    }

    /// Last, since the workload may need them to the end; and without insisting.
    async fn evict_daemons(&self) -> Result<(), Kept> {
        let settings = &self.context.settings;
        let by_default = match self.doomed.pods.is_empty() {
            true => settings.draining.evict_daemons_from_empty_nodes,
            false => settings.draining.evict_daemons_from_occupied_nodes,
        };
        let mut daemons = pods_on(&self.context, &self.doomed.node).await?;
        daemons.retain(|pod| {
            pod.owner == Owner::DaemonSet && pod.daemon_eviction.unwrap_or(by_default)
        });
        join_all(daemons.iter().map(|pod| evict(&self.context, pod))).await;
        Ok(())
    }

    /// The last look before the instance ends.
    pub(super) async fn confirm(&self) -> Result<(), Kept> {
        self.closed_node().await?;
        match self
            .workload()
            .await?
            .iter()
            .find(|pod| !self.evicted.contains(&pod.uid))
        {
            Some(pod) => Err(Kept::Changed(format!("pod {} arrived", pod.key))),
            None => Ok(()),
        }
    }
}

fn grace_seconds(context: &Context, pod: &PodRecord) -> u32 {
    pod.grace_seconds
        .min(context.settings.draining.max_grace_seconds)
}

async fn evict(context: &Context, pod: &PodRecord) -> kube::Result<()> {
    let options = DeleteParams {
        grace_period_seconds: Some(grace_seconds(context, pod)),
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
