//! What the watches say about pods and Nodes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use k8s_openapi::api::{
    apps::v1::{DaemonSet, DaemonSetSpec},
    core::v1::{Node, Pod, PodCondition},
    policy::v1::PodDisruptionBudget,
};
use kube::ResourceExt;
use nodelab_objects::{annotations, optional};
use nodelab_scheduling::{Effect, NodeShape, PodClasses, PodShape, Selector, Volumes};

use super::{Monitor, Pending, pools::UNREGISTERED, removal::Departure, tally::Tallies};
use crate::{
    run::{OWNED, WORKLOAD},
    timeline::Lane,
};

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// Taints that Kubernetes and a booting node put on and take off by themselves.
const PASSING_TAINTS: [&str; 3] = [
    "node.kubernetes.io/",
    "node.cluster.x-k8s.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
];

#[derive(Default)]
pub(super) struct ClusterFacts {
    /// The pods that are not on their way out, by uid.
    pub(super) pods: BTreeMap<String, PodFacts>,
    pub(super) tallies: Tallies,
    pub(super) nodes: BTreeMap<String, NodeFacts>,
    /// Every spell for which a workload pod could not be scheduled, by uid.
    pub(super) waits: BTreeMap<String, Wait>,
    pub(super) budgets: BTreeMap<String, Budget>,
    pub(super) daemons: BTreeMap<String, PodShape>,
    pub(super) volumes: Volumes,
    /// Evictions so far, by workload.
    pub(super) evicted: BTreeMap<String, u32>,
    /// Nodes whose taints or cordon the scenario has set, and what it expects them to be.
    pub(super) operated: BTreeMap<String, BTreeSet<String>>,
    replicas: BTreeMap<String, i32>,
    classes: PodClasses,
}

pub(super) struct PodFacts {
    pub(super) shape: PodShape,
    /// The scenario's workload that it belongs to.
    pub(super) workload: Option<String>,
    pub(super) is_daemon: bool,
    /// False for DaemonSet, mirror, finished and expendable pods.
    pub(super) is_workload: bool,
    /// Why no core may evict it.
    pub(super) protection: Option<&'static str>,
    pub(super) is_pending: bool,
    pub(super) is_ready: bool,
}

pub(super) struct Wait {
    /// The pod without what ties it to other pods or to volumes.
    pub(super) alone: PodShape,
    pub(super) has_ties: bool,
    pub(super) from: Duration,
    pub(super) until: Option<Duration>,
}

pub(super) struct NodeFacts {
    pub(super) shape: NodeShape,
    pub(super) is_ready: bool,
    pub(super) is_protected: bool,
    /// Its cordon, and the taints that are neither its group's nor passing ones.
    pub(super) marks: BTreeSet<String>,
    /// When those last changed.
    pub(super) marked_at: Duration,
}

pub(super) struct Budget {
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) selector: Selector,
    pub(super) desired_healthy: i32,
}

pub(super) const CORDON: &str = "a cordon";

fn condition<'a>(pod: &'a Pod, type_: &str, status: &str) -> Option<&'a PodCondition> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|condition| condition.type_ == type_ && condition.status == status)
}

fn wait_of(pod: &Pod, from: Duration, classes: &mut PodClasses) -> Wait {
    let mut alone = pod.clone();
    let spec = alone.spec.get_or_insert_default();
    let has_claims = spec
        .volumes
        .take()
        .iter()
        .flatten()
        .any(|volume| volume.persistent_volume_claim.is_some());
    spec.topology_spread_constraints = None;
    if let Some(affinity) = &mut spec.affinity {
        (affinity.pod_affinity, affinity.pod_anti_affinity) = (None, None);
    }
    let has_ties = has_claims || PodShape::from_pod(pod).depends_on_other_pods();
    Wait {
        alone: classes.share(PodShape::from_pod(&alone)),
        has_ties,
        from,
        until: None,
    }
}

fn is_set(object: &impl ResourceExt, annotation: &str) -> bool {
    let value = object.annotations().get(annotation);
    value.is_some_and(|value| value == "true")
}

impl Monitor {
    /// The annotation is Karpenter's, and means nothing to a core with groups.
    fn forbids_disruption(&self, object: &impl ResourceExt) -> bool {
        self.terms.settings.node_pools && is_set(object, DO_NOT_DISRUPT)
    }

    fn pod_facts(&mut self, pod: &Pod) -> PodFacts {
        let shape = self.cluster.classes.share(PodShape::from_pod(pod));
        let annotation = |key| pod.annotations().get(key).map(String::as_str);
        let controller = pod
            .owner_references()
            .iter()
            .find(|owner| owner.controller == Some(true));
        let is_daemon = controller.is_some_and(|owner| owner.kind == "DaemonSet");
        let phase = pod
            .status
            .as_ref()
            .and_then(|status| status.phase.as_deref())
            .unwrap_or("Pending");
        PodFacts {
            workload: pod.labels().get(WORKLOAD).cloned(),
            is_daemon,
            is_workload: !is_daemon
                && annotation(annotations::MIRROR_POD).is_none()
                && !["Succeeded", "Failed"].contains(&phase)
                && shape.priority() >= self.terms.expendable_below(),
            protection: match annotation(SAFE_TO_EVICT) {
                _ if self.forbids_disruption(pod) => Some("is annotated do-not-disrupt"),
                Some("true") => None,
                Some("false") => Some("is annotated safe-to-evict=false"),
                _ => controller
                    .is_none()
                    .then_some("has no controller to make it again"),
            },
            is_pending: phase == "Pending",
            is_ready: phase == "Running" && condition(pod, "Ready", "True").is_some(),
            shape,
        }
    }

    pub(super) fn take_pod(&mut self, pod: &Pod, exists: bool) {
        let (now, uid, name) = (self.now(), pod.uid().unwrap_or_default(), pod.name_any());
        let before = (self.cluster.pods.remove(&uid)).inspect(|it| self.cluster.tallies.remove(it));
        let is_leaving = !exists || pod.metadata.deletion_timestamp.is_some();
        let facts = self.pod_facts(pod);
        let node = facts.shape.node_name().map(str::to_owned);
        if let Some(wait) = self
            .cluster
            .waits
            .get_mut(&uid)
            .filter(|_| is_leaving || node.is_some())
        {
            wait.until.get_or_insert(now);
        }
        if is_leaving {
            let (Some(before), Some(node)) = (before, node) else {
                return;
            };
            if self.demand.claims_departure(&uid, &before) {
                return self
                    .recorder
                    .moment(now, Lane::Pods, &name, "is evicted to be resized");
            }
            let reason = condition(pod, "DisruptionTarget", "True")
                .and_then(|condition| condition.reason.clone());
            let departure = self.departure(Departure::new(now, before, node, reason));
            return self.judge_later(Pending::Departure(departure));
        }
        let is_stuck = node.is_none() && condition(pod, "PodScheduled", "False").is_some();
        if is_stuck && facts.is_workload && !self.cluster.waits.contains_key(&uid) {
            let wait = wait_of(pod, now, &mut self.cluster.classes);
            self.cluster.waits.insert(uid.clone(), wait);
            self.recorder
                .moment(now, Lane::Pods, &name, "cannot be scheduled");
        }
        if let Some(node) = node.filter(|_| facts.is_workload) {
            if facts.workload.is_some()
                && before
                    .as_ref()
                    .is_none_or(|before| before.shape.node_name().is_none())
            {
                self.recorder
                    .moment(now, Lane::Scheduling, &name, "is bound");
            }
            if let Some(instance) = self.cloud.instances.get_mut(&node) {
                instance.ran_workload = true;
                let has_just_started =
                    facts.is_ready && before.is_none_or(|before| before.is_pending);
                if has_just_started {
                    self.demand.started(&facts, instance, now);
                }
                if let Some(wait) = self.cluster.waits.get(&uid).filter(|_| has_just_started) {
                    self.recorder.served(wait.from, instance, now);
                }
            }
        }
        self.cluster.tallies.add(&facts);
        self.cluster.pods.insert(uid, facts);
    }

    pub(super) fn take_node(&mut self, node: &Node, exists: bool) {
        let (now, name) = (self.now(), node.name_any());
        let before = self.cluster.nodes.remove(&name);
        let facts = exists.then(|| self.node_facts(node, before.as_ref()));
        let (was_ready, is_ready) = (
            before.as_ref().is_some_and(|n| n.is_ready),
            facts.as_ref().is_some_and(|n| n.is_ready),
        );
        let Some(instance) = self.cloud.instances.get_mut(&name) else {
            self.judge_foreign_node(&name, before.as_ref(), facts.as_ref());
            return self.cluster.nodes.extend(facts.map(|facts| (name, facts)));
        };
        let Some(group) = self.cloud.groups.get_mut(&instance.group) else {
            return;
        };
        if was_ready != is_ready {
            group.ready = (group.ready + u32::from(is_ready)).saturating_sub(was_ready.into());
            self.recorder
                .size(now, &instance.group, group.target, group.ready);
        }
        if was_ready && !is_ready && instance.offering.is_some() {
            self.pools.lapsed.insert(name.clone());
        }
        let Some(facts) = facts else {
            return self.recorder.moment(now, Lane::Nodes, &name, "is gone");
        };
        instance.registered_at.get_or_insert(now);
        group.least_memory = group.least_memory.min(facts.shape.allocatable.memory());
        let is_like = |model: &NodeShape| {
            facts.shape.taints.iter().all(|taint| {
                taint.effect == Effect::PreferNoSchedule || model.taints.contains(taint)
            }) && model
                .allocatable
                .iter()
                .all(|(name, amount)| amount == 0 || facts.shape.allocatable.get(name) > 0)
        };
        let is_usable = match &instance.offering {
            Some(offering) => self
                .pools
                .take_node(&instance.group, offering, &facts.shape),
            None => group.models.iter().any(is_like),
        };
        if is_ready && is_usable {
            instance.usable_at.get_or_insert(now);
        }
        if was_ready != is_ready && !(instance.original && before.is_none()) {
            self.recorder.moment(
                now,
                Lane::Nodes,
                &name,
                if is_ready { "is Ready" } else { "is not Ready" },
            );
        } else if before.is_none() && !is_ready {
            self.recorder
                .moment(now, Lane::Nodes, &name, "registers, not Ready");
        }
        let was_marked = before.is_some_and(|before| !before.marks.is_empty());
        if was_marked == facts.marks.is_empty() && !self.cluster.operated.contains_key(&name) {
            self.recorder.moment(
                now,
                Lane::Decisions,
                &name,
                if was_marked {
                    "is released"
                } else {
                    "is tainted"
                },
            );
        }
        let is_newly_marked = !was_marked && !facts.marks.is_empty();
        self.cluster.nodes.insert(name.clone(), facts);
        if is_newly_marked && self.marks_of_the_core(&name).next().is_some() {
            self.judge_disruption(now, &name);
        }
    }

    fn node_facts(&self, node: &Node, before: Option<&NodeFacts>) -> NodeFacts {
        let shape = NodeShape::from_node(node);
        let group = self
            .cloud
            .instances
            .get(&*shape.name)
            .and_then(|instance| self.cloud.groups.get(&instance.group));
        let is_mark = |taint: &&nodelab_scheduling::Taint| {
            // On a node of its own, a core's soft taint is a mere hint.
            (taint.effect != Effect::PreferNoSchedule || group.is_none())
                && taint.key != OWNED
                && taint.key != UNREGISTERED
                && !PASSING_TAINTS
                    .iter()
                    .any(|prefix| taint.key.starts_with(prefix))
                && !self.terms.settings.startup_taints.contains(&taint.key)
                && !self.mock_startup_taints().contains(&taint.key)
                && !group.is_some_and(|group| group.own_taints.contains(&taint.key))
        };
        let taints = shape
            .taints
            .iter()
            .filter(is_mark)
            .map(|taint| format!("the taint {}", taint.key));
        let mut conditions = node
            .status
            .iter()
            .flat_map(|status| status.conditions.iter().flatten());
        let marks = taints
            .chain(shape.unschedulable.then(|| CORDON.to_owned()))
            .collect();
        NodeFacts {
            marked_at: before
                .filter(|before| before.marks == marks)
                .map_or(self.now(), |before| before.marked_at),
            marks,
            is_ready: conditions
                .any(|condition| condition.type_ == "Ready" && condition.status == "True"),
            is_protected: is_set(node, SCALE_DOWN_DISABLED) || self.forbids_disruption(node),
            shape,
        }
    }

    fn mock_startup_taints(&self) -> Vec<String> {
        self.mock
            .faults()
            .into_iter()
            .filter_map(|status| status.rule.taint)
            .collect()
    }

    pub(super) fn take_budget(&mut self, budget: &PodDisruptionBudget, exists: bool) {
        let uid = budget.uid().unwrap_or_default();
        self.cluster.budgets.remove(&uid);
        if let (true, Some(spec), Some(status)) = (exists, &budget.spec, &budget.status) {
            let facts = Budget {
                name: budget.name_any(),
                namespace: budget.namespace().unwrap_or_default(),
                selector: Selector::optional(spec.selector.as_ref()),
                desired_healthy: *optional::<i32>(&status.desired_healthy).unwrap_or(&0),
            };
            self.cluster.budgets.insert(uid, facts);
        }
    }

    pub(super) fn take_daemon_set(&mut self, set: &DaemonSet, exists: bool) {
        let uid = set.uid().unwrap_or_default();
        self.cluster.daemons.remove(&uid);
        if exists && let Some(spec) = optional::<DaemonSetSpec>(&set.spec) {
            let pod = PodShape::from_template(
                &set.namespace().unwrap_or_default(),
                &set.name_any(),
                &spec.template,
            );
            self.cluster.daemons.insert(uid, pod);
        }
    }

    /// `None` for a controller that has been deleted.
    pub(super) fn take_replicas(&mut self, uid: Option<String>, replicas: Option<i32>) {
        let before = self
            .cluster
            .replicas
            .insert(uid.unwrap_or_default(), replicas.unwrap_or(0));
        if before > Some(replicas.unwrap_or(0)) {
            self.expect_deletions();
        }
    }
}
