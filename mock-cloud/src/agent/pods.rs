//! Starts, ends and loses the pods of the mock's Nodes.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Time};
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions},
    runtime::watcher::{self, Event},
};
use nodelab_objects::Api;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    AT_ONCE, Agent, NodeAgent,
    starting::{self, Report},
    stopping, unless_gone,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PodKey {
    node: String,
    namespace: String,
    name: String,
    uid: Option<String>,
}

/// What the kubelet has to do next for a pod.
#[derive(Clone, Debug)]
pub(super) enum Chore {
    Report {
        report: Report,
        due: Instant,
        /// The name and image of each container.
        containers: Vec<(String, Option<String>)>,
    },
    /// The pod was first seen terminating at `since`, and has stopped at `due`.
    Delete { since: Instant, due: Instant },
}

impl PodKey {
    fn of(pod: &Pod) -> Self {
        Self {
            node: pod
                .spec
                .as_ref()
                .and_then(|spec| spec.node_name.clone())
                .unwrap_or_default(),
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            uid: pod.uid(),
        }
    }
}

impl Agent {
    pub(super) fn observe(&mut self, event: Result<Event<Pod>, watcher::Error>) {
        match event {
            Ok(Event::Apply(pod) | Event::InitApply(pod)) => {
                let key = PodKey::of(&pod);
                let earlier =
                    (self.pods.remove(&key)).or_else(|| self.pods_before_list.remove(&key));
                let bound_at = *self
                    .bound_at
                    .entry(key.clone())
                    .or_insert_with(Instant::now);
                if let Some(chore) = self.chore(&pod, bound_at, earlier) {
                    self.pods.insert(key.clone(), chore);
                    self.changed_pods.insert(key);
                }
            }
            Ok(Event::Delete(pod)) => {
                let key = PodKey::of(&pod);
                self.pods.remove(&key);
                self.bound_at.remove(&key);
            }
            Ok(Event::Init) => self.pods_before_list.append(&mut self.pods),
            Ok(Event::InitDone) => self.pods_before_list.clear(),
            Err(error) => tracing::debug!(%error, "the node agent's watch broke"),
        }
    }

    fn chore(&self, pod: &Pod, bound_at: Instant, earlier: Option<Chore>) -> Option<Chore> {
        if pod.metadata.deletion_timestamp.is_none() {
            let (after, report) = starting::next_report(pod, &self.timers)?;
            if !self.may_run(pod) {
                return None;
            }
            return Some(Chore::Report {
                report,
                due: bound_at + after,
                containers: (pod.spec.iter().flat_map(|spec| &spec.containers))
                    .map(|it| (it.name.clone(), it.image.clone()))
                    .collect(),
            });
        }
        let since = match earlier {
            Some(Chore::Delete { since, .. }) => since,
            _ => Instant::now(),
        };
        let due = since + stopping::time_given(pod, &self.timers);
        Some(Chore::Delete { since, due })
    }

    /// Whether the agent may run this pod on a reserved Node. No taint keeps off a pod that tolerates
    /// everything, and if such a pod were reported Ready, its rollout would remove a pod that really runs. A
    /// DaemonSet's pod is safe to run, since it replaces no pod elsewhere.
    fn may_run(&self, pod: &Pod) -> bool {
        let Some(reserved) = self.mock.reservation() else {
            return true;
        };
        let mut tolerations = pod
            .spec
            .iter()
            .flat_map(|it| it.tolerations.iter().flatten());
        tolerations.any(|toleration| toleration.key.as_ref() == Some(&reserved.key))
            || (pod.owner_references().iter()).any(|owner| owner.kind == "DaemonSet")
    }

    pub(super) fn wake_pods_on(&mut self, node: &str) {
        let first = PodKey {
            node: node.into(),
            namespace: String::new(),
            name: String::new(),
            uid: None,
        };
        let waiting = self
            .pods
            .range(first..)
            .map(|(key, _)| key)
            .take_while(|key| key.node == node);
        self.changed_pods.extend(waiting.cloned());
    }

    /// The pods whose chore is due. The others wait their turn.
    fn take_due_pods(&mut self) -> BTreeSet<PodKey> {
        let mut changed = std::mem::take(&mut self.changed_pods);
        let now = Instant::now();
        while self.waiting.first().is_some_and(|(at, _)| *at <= now) {
            changed.extend(self.waiting.pop_first().map(|(_, key)| key));
        }
        changed.retain(|key| match self.pods.get(key) {
            Some(Chore::Delete { due, .. } | Chore::Report { due, .. }) if *due > now => {
                self.waiting.insert((*due, key.clone()));
                false
            }
            _ => true,
        });
        changed
    }

    pub(super) async fn sync_pods(&mut self) -> kube::Result<()> {
        let changed = self.take_due_pods();
        let agent = &*self;
        let due = changed.into_iter().filter_map(|key| {
            let node = agent
                .nodes
                .get(agent.names.get(&key.node)?)
                .filter(|node| node.alive)?;
            let chore = agent.pods.get(&key)?.clone();
            (node.ready || matches!(chore, Chore::Delete { .. })).then_some((key, chore))
        });
        let carry_out = |(key, chore): (PodKey, Chore)| async move {
            let outcome = match chore {
                Chore::Delete { .. } => agent.delete_pod(&key).await,
                Chore::Report {
                    report, containers, ..
                } => agent.report(&key, report, &containers).await,
            };
            (key, outcome)
        };
        let done: Vec<_> = stream::iter(due.collect::<Vec<_>>())
            .map(carry_out)
            .buffered(AT_ONCE)
            .collect()
            .await;
        let mut result = Ok(());
        for (key, outcome) in done {
            if outcome.is_ok() {
                self.pods.remove(&key);
            } else {
                self.changed_pods.insert(key);
                result = outcome;
            }
        }
        result
    }

    /// Does at once what pod garbage collection would do a minute after the Node went.
    pub(super) async fn lose_pods_on(&self, node: &str) -> kube::Result<()> {
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
        for pod in Api::<Pod>::all(self.cluster.clone()).list(&on_node).await? {
            let key = PodKey::of(&pod);
            if pod.metadata.deletion_timestamp.is_none() {
                let mut lost = self.condition("DisruptionTarget", true);
                lost["reason"] = NodeAgent::LOST_REASON.into();
                self.patch_status(&key, json!({"conditions": [lost]}))
                    .await?;
            }
            self.delete_pod(&key).await?;
        }
        Ok(())
    }

    async fn report(
        &self,
        key: &PodKey,
        Report { phase, ready }: Report,
        containers: &[(String, Option<String>)],
    ) -> kube::Result<()> {
        let conditions = [
            ("Initialized", true),
            ("ContainersReady", ready),
            ("Ready", ready),
        ];
        let conditions = conditions.map(|(type_, holds)| self.condition(type_, holds));
        let state = match phase {
            "Running" => json!({"running": {}}),
            _ => json!({"terminated": {"exitCode": i32::from(phase == "Failed")}}),
        };
        let containers = containers.iter().map(|(name, image)| json!({"name": name, "image": image, "imageID": "", "ready": ready, "restartCount": 0, "state": state}));
        let status = json!({
            "phase": phase, "startTime": Time(self.now()), "conditions": conditions,
            "containerStatuses": Vec::from_iter(containers),
        });
        self.patch_status(key, status).await
    }

    fn condition(&self, type_: &str, holds: bool) -> Value {
        json!({"type": type_, "status": if holds { "True" } else { "False" }, "lastTransitionTime": Time(self.now())})
    }

    async fn patch_status(&self, key: &PodKey, status: Value) -> kube::Result<()> {
        // The uid makes the patch fail if the pod has been replaced by one of the same name.
        let patch = Patch::Strategic(json!({"metadata": {"uid": key.uid}, "status": status}));
        unless_replaced(
            self.pod_api(key)
                .patch_status(&key.name, &PatchParams::default(), &patch)
                .await,
        )
    }

    async fn delete_pod(&self, key: &PodKey) -> kube::Result<()> {
        let same_pod = Preconditions {
            uid: key.uid.clone(),
            resource_version: None,
        };
        let at_once = DeleteParams::default()
            .grace_period(0)
            .preconditions(same_pod);
        unless_replaced(self.pod_api(key).delete(&key.name, &at_once).await)
    }

    fn pod_api(&self, key: &PodKey) -> Api<Pod> {
        Api::namespaced(self.cluster.clone(), &key.namespace)
    }
}

fn unless_replaced<T>(outcome: kube::Result<T>) -> kube::Result<()> {
    match outcome {
        Err(kube::Error::Api(status)) if status.code == 409 || status.code == 422 => Ok(()),
        outcome => unless_gone(outcome),
    }
}
