//! Pods, their budgets and DaemonSets, as the watches show them.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{
    api::{
        apps::v1::{DaemonSet, DaemonSetSpec},
        core::v1::{self as core, PodCondition},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use nodelab_objects::{annotations::MIRROR_POD, optional};
use nodelab_scheduling::{PodClasses, PodShape, Selector};

use super::{
    Budget, Facts,
    names::{DO_NOT_DISRUPT, SAFE_TO_EVICT},
};
use crate::{
    deed::{Deed, Ending, Loss},
    stream::Seen,
};

/// The reasons of a `DisruptionTarget` condition which say that the pod went down with its node.
const LOST_REASONS: [&str; 2] = ["DeletionByPodGC", "DeletionByTaintManager"];
const USUAL_CUTOFF: i32 = -10;

/// Every pod that there has been.
#[derive(Default)]
pub struct Pods {
    /// Every pod with its uid, in the order in which they were first seen. The other fields hold places in this.
    all: Vec<(String, Pod)>,
    by_uid: BTreeMap<String, usize>,
    /// The uids of the pods that have been bound to each node.
    by_node: BTreeMap<String, Vec<usize>>,
    /// The uids of the workload pods that the scheduler has refused, in that order.
    waits: Vec<usize>,
    classes: PodClasses,
    /// How many pods are not leaving.
    staying: usize,
    /// The highest value that `staying` has had.
    pub(crate) peak: usize,
}

/// A pod, and its past.
#[derive(Clone)]
pub struct Pod {
    /// The pod as the scheduler sees it.
    pub shape: PodShape,
    /// Whether this is a workload pod. DaemonSet, mirror, finished and expendable pods are not.
    pub is_workload: bool,
    /// Whether a DaemonSet owns the pod.
    pub is_daemon: bool,
    /// Whether the pod has yet to start.
    pub is_pending: bool,
    /// Whether the pod is Ready, or was when it began to leave.
    pub is_ready: bool,
    /// The period in which the scheduler could not place the pod.
    pub wait: Option<Wait>,
    /// When the pod was first known to be on its way out.
    pub leaving_at: Option<Duration>,
    /// Whether every core may ignore the pod in a drain: it is a DaemonSet or mirror pod, or has finished.
    pub(crate) is_fixture: bool,
    /// The uid of its controller.
    pub(crate) owner: Option<String>,
    /// Why no core may evict it.
    pub(crate) protection: Option<&'static str>,
    /// The pod without its affinity and spread, which a cluster with fewer pods may not meet.
    pub(crate) loose: PodShape,
    /// The pod without anything that ties it to other pods or to volumes.
    pub(crate) alone: PodShape,
    /// Whether the pod is tied to other pods or to volumes, or has a host port.
    pub(crate) has_ties: bool,
    pub(crate) bound_at: Option<Duration>,
    /// When it finished or began to leave, and so stopped needing its place.
    pub(crate) done_at: Option<Duration>,
    /// The earliest that it can have been told to stop.
    pub(crate) told_at: Option<Duration>,
    pub(crate) stops_in: Duration,
    pub(crate) gone_at: Option<Duration>,
    pub(crate) is_lost: bool,
    pub(crate) is_removed_by_core: bool,
}

/// A time for which a pod could not be scheduled.
#[derive(Clone, Copy)]
pub struct Wait {
    /// When the wait began.
    pub from: Duration,
    /// When the pod was bound or deleted.
    pub until: Option<Duration>,
}

fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

pub(super) fn is_set(metadata: &ObjectMeta, key: &str) -> bool {
    annotation(metadata, key) == Some("true")
}

/// The reason of a condition, which may be empty, if the pod has it with this status.
fn reason<'a>(pod: &'a core::Pod, type_: &str, status: &str) -> Option<&'a str> {
    let is_meant = |it: &&PodCondition| it.type_ == type_ && it.status == status;
    let condition = pod
        .status
        .as_ref()?
        .conditions
        .iter()
        .flatten()
        .find(is_meant)?;
    Some(condition.reason.as_deref().unwrap_or_default())
}

/// Returns [`Pod::loose`], [`Pod::alone`] and [`Pod::has_ties`].
fn untied(pod: &core::Pod, shape: &PodShape) -> (PodShape, PodShape, bool) {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let mut ports = containers.flat_map(|it| it.ports.iter().flatten());
    let mut volumes = pod.spec.iter().flat_map(|it| it.volumes.iter().flatten());
    if !shape.depends_on_other_pods()
        && !shape.has_anti_affinity()
        && !volumes.any(|it| it.persistent_volume_claim.is_some() || it.ephemeral.is_some())
    {
        let has_port = ports.any(|port| port.host_port.is_some());
        return (shape.unbound(), shape.unbound(), has_port);
    }
    let mut pod = pod.clone();
    let spec = pod.spec.get_or_insert_default();
    spec.topology_spread_constraints = None;
    spec.affinity.get_or_insert_default().pod_affinity = None;
    let loose = PodShape::from_pod(&pod).unbound();
    let spec = pod.spec.get_or_insert_default();
    spec.volumes = None;
    spec.affinity.get_or_insert_default().pod_anti_affinity = None;
    (loose, PodShape::from_pod(&pod).unbound(), true)
}

impl Pod {
    /// Returns the pod's `namespace/name`.
    pub(crate) fn title(&self) -> String {
        format!("{}/{}", self.shape.namespace(), self.shape.name())
    }

    /// Whether it had its place on its node all through this time.
    pub(crate) fn stayed(&self, from: Duration, until: Duration) -> bool {
        self.bound_at.is_some_and(|at| at <= from) && self.done_at.is_none_or(|at| at >= until)
    }
}

impl Pods {
    /// Returns the pod with this uid.
    pub fn get(&self, uid: &str) -> Option<&Pod> {
        Some(&self.all[*self.by_uid.get(uid)?].1)
    }

    /// Returns the pods that are not on their way out.
    pub fn staying(&self) -> impl Iterator<Item = &Pod> {
        let pods = self.by_uid.values().map(|place| &self.all[*place].1);
        pods.filter(|pod| pod.leaving_at.is_none())
    }

    /// The pods that began to leave at this time or later.
    pub(crate) fn leaving_since(&self, since: Duration) -> impl Iterator<Item = &Pod> {
        let pods = self.all.iter().map(|(_, pod)| pod);
        pods.filter(move |pod| pod.leaving_at >= Some(since))
    }

    /// The pods that have ever been bound to a node, with their uids.
    pub(crate) fn ever_on(&self, node: &str) -> impl Iterator<Item = (&String, &Pod)> {
        let places = self.by_node.get(node).into_iter().flatten();
        places
            .map(|place| &self.all[*place])
            .map(|(uid, pod)| (uid, pod))
    }

    /// The workload pods that could not be scheduled at some time since then.
    pub(crate) fn waiting_since(&self, since: Duration) -> impl Iterator<Item = &Pod> {
        let waited = self.waits.iter().map(|place| &self.all[*place].1);
        waited.filter(move |pod| {
            pod.wait
                .is_some_and(|it| it.until.is_none_or(|at| at >= since))
        })
    }

    /// Notes that a pod is on its way out, and returns the pod unless that was known already.
    pub(super) fn begin_to_leave(&mut self, uid: &str, now: Duration) -> Option<&mut Pod> {
        let (_, pod) = &mut self.all[*self.by_uid.get(uid)?];
        if pod.leaving_at.is_some() {
            return None;
        }
        self.staying -= 1;
        pod.leaving_at = Some(now);
        pod.done_at.get_or_insert(now);
        if let Some(wait) = &mut pod.wait {
            wait.until.get_or_insert(now);
        }
        Some(pod)
    }

    pub(super) fn get_mut(&mut self, uid: &str) -> Option<&mut Pod> {
        Some(&mut self.all[*self.by_uid.get(uid)?].1)
    }
}

impl Facts {
    pub(super) fn take_pod(&mut self, seen: &Seen<core::Pod>, stops_in: Duration) -> Vec<Deed> {
        let object = &*seen.object;
        let now = self.now;
        let uid = object.metadata.uid.clone().unwrap_or_default();
        let before = self.pods.get(&uid);
        let was_bound = before.is_some_and(|pod| pod.bound_at.is_some());
        let is_leaving = seen.gone || object.metadata.deletion_timestamp.is_some();
        // A pod that is leaving is judged as it was until then.
        if before.is_none_or(|before| !is_leaving && before.leaving_at.is_none()) {
            self.take_staying_pod(&uid, object, stops_in);
        }
        let is_lost = reason(object, "DisruptionTarget", "True");
        let is_lost = is_lost.is_some_and(|reason| LOST_REASONS.contains(&reason));
        if is_leaving && let Some(pod) = self.pods.begin_to_leave(&uid, now) {
            pod.is_lost = is_lost;
            pod.told_at = Some(now.saturating_sub(self.terms.lag()));
            let grace = object.metadata.deletion_grace_period_seconds.unwrap_or(0);
            pod.stops_in = (pod.stops_in).min(Duration::from_secs(grace.unsigned_abs()));
            self.disturbances += u64::from(pod.is_workload);
        }
        let Some(&place) = self.pods.by_uid.get(&uid) else {
            return Vec::new();
        };
        let (_, pod) = &mut self.pods.all[place];
        pod.gone_at = seen.gone.then_some(now);
        let (Some(node), false) = (pod.shape.node_name(), was_bound) else {
            return Vec::new();
        };
        let stays = self.pods.by_node.entry(node.into()).or_default();
        stays.push(place);
        if !pod.is_workload {
            return Vec::new();
        }
        let Some(instance) = self.cloud.instances.get_mut(node) else {
            return Vec::new();
        };
        instance.ran_workload = true;
        let ending = instance.ended.as_ref().map(|ended| ended.ending.clone());
        Vec::from_iter(ending.map(|ending| Deed::Loss(Loss { ending, pod: uid })))
    }

    fn take_staying_pod(&mut self, uid: &str, object: &core::Pod, stops_in: Duration) {
        let metadata = &object.metadata;
        let now = self.now;
        let pods = &mut self.pods;
        let place = *pods.by_uid.entry(uid.into()).or_insert(pods.all.len());
        let before = pods.all.get(place).map(|(_, pod)| pod);
        if before.is_none() {
            pods.staying += 1;
            self.disturbances += u64::from(pods.staying > pods.peak);
            pods.peak = pods.peak.max(pods.staying);
        }
        let shape = pods.classes.share(PodShape::from_pod(object));
        let (loose, alone, has_ties) = untied(object, &shape);
        let mut owners = metadata.owner_references.iter().flatten();
        let owner = owners.find(|owner| owner.controller == Some(true));
        let phase = object.status.as_ref().and_then(|it| it.phase.as_deref());
        let has_finished = matches!(phase, Some("Succeeded" | "Failed"));
        // A Job that has done its work is less demand, though its pod stays.
        let is_done = has_finished && reason(object, "DisruptionTarget", "True").is_none();
        self.disturbances += u64::from(is_done && before.is_some_and(|it| it.is_workload));
        let is_daemon = owner.is_some_and(|owner| owner.kind == "DaemonSet");
        let is_fixture = is_daemon || has_finished || annotation(metadata, MIRROR_POD).is_some();
        let cutoff = self.terms.expendable_below.unwrap_or(USUAL_CUTOFF);
        let is_workload = !is_fixture && shape.priority() >= cutoff;
        let is_bound = shape.node_name().is_some();
        let mut wait = before.and_then(|before| before.wait);
        let is_refused = reason(object, "PodScheduled", "False");
        match &mut wait {
            Some(wait) if is_bound => {
                wait.until.get_or_insert(now);
            }
            None if is_workload && is_refused.is_some_and(|why| why != "SchedulingGated") => {
                let until = is_bound.then_some(now);
                wait = Some(Wait { from: now, until });
                pods.waits.push(place);
            }
            _ => {}
        }
        let (bound_at, done_at) = before.map_or((None, None), |it| (it.bound_at, it.done_at));
        let pod = Pod {
            is_workload,
            is_daemon,
            is_fixture,
            is_pending: phase.is_none_or(|phase| phase == "Pending"),
            is_ready: phase == Some("Running") && reason(object, "Ready", "True").is_some(),
            wait,
            owner: owner.map(|owner| owner.uid.clone()),
            protection: match annotation(metadata, SAFE_TO_EVICT) {
                _ if self.terms.node_pools && is_set(metadata, DO_NOT_DISRUPT) => {
                    Some("is annotated do-not-disrupt")
                }
                Some("true") => None,
                Some("false") => Some("is annotated safe-to-evict=false"),
                _ => (owner.is_none()).then_some("has no controller to make it again"),
            },
            shape,
            loose: pods.classes.share(loose),
            alone: pods.classes.share(alone),
            has_ties,
            bound_at: bound_at.or(is_bound.then_some(now)),
            done_at: done_at.or(has_finished.then_some(now)),
            leaving_at: None,
            told_at: None,
            stops_in,
            gone_at: None,
            is_lost: false,
            is_removed_by_core: false,
        };
        match pods.all.get_mut(place) {
            Some((_, known)) => *known = pod,
            None => pods.all.push((uid.into(), pod)),
        }
    }

    /// Returns a loss for each workload pod that is still on the ended node.
    pub(super) fn losses(&self, ending: &Ending) -> Vec<Deed> {
        let there = (self.pods.ever_on(&ending.node))
            .filter(|(_, pod)| ending.was_running && pod.is_workload && pod.gone_at.is_none());
        let loss = |(uid, _): (&String, _)| Loss {
            ending: ending.clone(),
            pod: uid.clone(),
        };
        there.map(loss).map(Deed::Loss).collect()
    }

    /// The pod of a loss, if no one had told it to stop.
    pub(crate) fn undrained(&self, loss: &Loss) -> Option<&Pod> {
        let pod = self.pods.get(&loss.pod)?;
        let was_running = pod
            .done_at
            .is_none_or(|at| pod.is_lost && at >= loss.ending.at);
        was_running.then_some(pod)
    }

    pub(super) fn take_budget(&mut self, seen: &Seen<PodDisruptionBudget>) {
        let PodDisruptionBudget {
            metadata,
            spec,
            status,
        } = &*seen.object;
        let uid = metadata.uid.clone().unwrap_or_default();
        self.budgets.remove(&uid);
        if !seen.gone
            && let Some(spec) = spec
            && let Some(status) = status
        {
            let desired = optional::<i32>(&status.desired_healthy).copied();
            let budget = Budget {
                name: metadata.name.clone().unwrap_or_default(),
                namespace: metadata.namespace.clone().unwrap_or_default(),
                selector: Selector::optional(spec.selector.as_ref()),
                desired_healthy: desired.unwrap_or(0).try_into().unwrap_or(0),
            };
            self.budgets.insert(uid, budget);
        }
    }

    pub(super) fn take_daemon_set(&mut self, seen: &Seen<DaemonSet>) {
        let metadata = &seen.object.metadata;
        let [uid, namespace, name] = [&metadata.uid, &metadata.namespace, &metadata.name]
            .map(|text| text.clone().unwrap_or_default());
        self.daemons.remove(&uid);
        if !seen.gone
            && let Some(spec) = optional::<DaemonSetSpec>(&seen.object.spec)
        {
            let pod = PodShape::from_template(&namespace, &name, &spec.template);
            self.daemons.insert(uid, pod);
        }
    }
}
