//! What a run looked like: the counts that a scenario's conditions ask for, and the timeline.

mod census;
mod demand;
mod outcome;
mod recorder;
mod tally;

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;
use nodelab_judge::{
    facts::{Facts, Pod},
    stream::{self, By, Event, Observation, Phase, Seen},
};
use nodelab_report::Figures;

use crate::{
    run::WORKLOAD,
    timeline::{Lane, Timeline},
};

pub(super) const EVICTED: &str = "EvictionByEvictionAPI";

#[derive(Default)]
pub(super) struct Story {
    pub(super) recorder: recorder::Recorder,
    pub(super) demand: demand::DemandFacts,
    /// How the run stood when the cluster was first calm after the last step.
    pub(super) at_calm: Option<(Timeline, Figures)>,
    harm: outcome::Harm,
    groups: BTreeMap<String, Counts>,
    /// By Node name: whether it is Ready.
    nodes: BTreeMap<String, bool>,
    /// The pods that are not on their way out, by uid.
    pods: BTreeMap<String, PodState>,
    tallies: tally::Tallies,
    /// Evictions so far, by workload.
    evicted: BTreeMap<String, u32>,
    /// Whether the Node that the request at hand is about was closed before it.
    was_closed: bool,
    /// The Node that the core closed last, and when.
    last_closed: Option<(String, Duration)>,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    target: u32,
    ready: u32,
    peak: u32,
    raised: u32,
}

/// A pod's state when it was last observed.
struct PodState {
    namespace: String,
    /// The scenario's workload that it belongs to.
    workload: Option<String>,
    node: Option<String>,
    is_daemon: bool,
    is_pending: bool,
    is_ready: bool,
    has_been_ready: bool,
    /// Whether it ended by itself, and so loses nothing with its node.
    has_finished: bool,
    /// When the scheduler first refused it.
    refused_at: Option<Duration>,
    /// Why the scheduler last refused the pod, while it has no node.
    refusal: Option<String>,
}

impl PodState {
    fn of(pod: &Pod, object: &core::Pod, before: Option<&Self>) -> Self {
        let mut conditions = object
            .status
            .iter()
            .flat_map(|it| it.conditions.iter().flatten());
        let phase = object.status.as_ref().and_then(|it| it.phase.as_deref());
        let refusal = conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False");
        Self {
            namespace: pod.shape.namespace().into(),
            workload: pod.shape.labels().get(WORKLOAD).cloned(),
            node: pod.shape.node_name().map(Into::into),
            is_daemon: pod.is_daemon,
            is_pending: pod.is_pending,
            is_ready: pod.is_ready,
            has_been_ready: pod.is_ready || before.is_some_and(|it| it.has_been_ready),
            has_finished: before.is_some_and(|it| it.has_finished)
                || (matches!(phase, Some("Succeeded" | "Failed")) && disruption(object).is_none()),
            refused_at: pod.wait.map(|wait| wait.from),
            refusal: refusal.and_then(|it| it.message.clone().or(it.reason.clone())),
        }
    }

    /// Since when a pod of the scenario has waited, until it runs.
    fn waiting_since(&self) -> Option<Duration> {
        if self.is_pending && self.workload.is_some() {
            self.refused_at
        } else {
            None
        }
    }
}

/// The reason of a pod's `DisruptionTarget` condition. A plain delete sets none.
pub(super) fn disruption(pod: &core::Pod) -> Option<&str> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    let condition = conditions.find(|it| it.type_ == "DisruptionTarget" && it.status == "True");
    condition?.reason.as_deref()
}

/// A request of the core that is to change the cloud or to remove a pod or a Node, and how it failed.
fn change_asked_for(event: &Event) -> Option<(String, Option<String>)> {
    match event {
        Event::Call(call) if call.writes => {
            let parameters = call
                .parameters
                .iter()
                .map(|(key, value)| format!("{key}={value}"));
            let words = [call.operation.clone()]
                .into_iter()
                .chain(call.group.clone())
                .chain(parameters);
            Some((Vec::from_iter(words).join(" "), call.failure.clone()))
        }
        Event::Request(request) => {
            let verb = match (request.verb, request.resource.as_str()) {
                (_, "pods/eviction") => "evict the pod",
                (stream::Verb::Delete, "pods") => "delete the pod",
                (stream::Verb::Delete, "nodes") => "delete the Node",
                _ => return None,
            };
            Some((
                format!("{verb} {}", request.name),
                (request.code >= 400).then(|| request.code.to_string()),
            ))
        }
        _ => None,
    }
}

impl Story {
    /// Notes what an observation is about to replace.
    pub(super) fn before(&mut self, observation: &Observation, facts: &Facts) {
        match &observation.event {
            Event::Instance(seen) if seen.is_new => {
                if let Some(earlier) = facts.cloud.instances.get(&seen.node) {
                    self.recorder.retire(earlier);
                }
            }
            Event::Request(it) => self.was_closed = facts.marks.closed_at(&it.name).is_some(),
            _ => {}
        }
    }

    pub(super) fn after(&mut self, observation: &Observation, facts: &Facts) {
        let at = observation.at;
        let recorder = &mut self.recorder;
        if let Some((what, failure)) = change_asked_for(&observation.event) {
            recorder.request(at, what, failure);
        }
        match &observation.event {
            Event::Call(stream::Call {
                operation,
                failure: Some(failure),
                ..
            }) => recorder.moment(
                at,
                Lane::Cloud,
                operation,
                &format!("is answered with {failure}"),
            ),
            Event::Target(it) => {
                let what = format!("target goes from {} to {}", it.from, it.to);
                match it.by {
                    By::Setup => {}
                    By::Core(_) => {
                        recorder.in_group(&it.group, at, Lane::Decisions, &it.group, &what)
                    }
                    By::Other => recorder.in_group(&it.group, at, Lane::Cloud, &it.group, &what),
                }
                self.resized(at, &it.group, it.by, facts);
            }
            Event::Instance(seen) => self.take_instance(at, seen, facts),
            // A pool has no target to show that the core has asked.
            Event::LaunchFailed { group } if facts.terms.node_pools => {
                self.groups.entry(group.clone()).or_default().raised += 1;
            }
            Event::Request(request) if !request.edits.is_empty() => {
                let node = &request.name;
                let closed_at = facts.marks.closed_at(&request.name);
                let group = facts.cloud.instances.get(node).map_or("", |it| &it.group);
                match (self.was_closed, closed_at) {
                    (true, None) => {
                        recorder.in_group(group, at, Lane::Decisions, node, "is released")
                    }
                    (false, Some(since)) => {
                        recorder.in_group(group, at, Lane::Decisions, node, "is tainted");
                        self.last_closed = Some((node.clone(), since));
                    }
                    _ => {}
                }
            }
            Event::Lease { holder, .. } => {
                let holder = holder.as_deref().unwrap_or("no one");
                recorder.moment(at, Lane::Decisions, holder, "holds the Lease");
            }
            Event::Node(seen) => self.take_node(at, seen, facts),
            Event::Pod { seen, .. } => self.take_pod(at, seen, facts),
            _ => {}
        }
    }

    fn resized(&mut self, at: Duration, name: &str, by: By, facts: &Facts) {
        let target = facts.cloud.groups.get(name).map_or(0, |it| it.target);
        let counts = self.groups.entry(name.into()).or_default();
        counts.raised += u32::from(matches!(by, By::Core(_)) && target > counts.target);
        counts.target = target;
        counts.peak = counts.peak.max(target);
        self.recorder.size(at, name, target, counts.ready);
    }

    fn take_instance(&mut self, at: Duration, seen: &stream::Instance, facts: &Facts) {
        let (Some(instance), Some(group)) = (
            facts.cloud.instances.get(&seen.node),
            facts.cloud.groups.get(&seen.group),
        ) else {
            return;
        };
        if group.is_pool && (seen.is_new || seen.phase == Phase::Terminating) {
            self.resized(at, &seen.group, seen.by, facts);
        }
        if let (Some(it), By::Core(_)) = (&seen.offering, seen.by) {
            let terms = if it.spot { "Spot" } else { "on demand" };
            let what = format!("gets {} {terms} in {}", it.machine, it.zone);
            (self.recorder).in_group(
                &seen.group,
                instance.asked_at,
                Lane::Decisions,
                &seen.group,
                &what,
            );
        }
        if !group.foreign {
            self.recorder.bill(at, seen);
        }
        if seen.by != By::Setup {
            let what = format!("is {:?}", seen.phase).to_lowercase();
            self.recorder
                .in_group(&seen.group, at, Lane::Cloud, &seen.node, &what);
        }
    }

    fn take_node(&mut self, at: Duration, seen: &Seen<core::Node>, facts: &Facts) {
        let name = seen.object.name_any();
        let Some(instance) = facts.cloud.instances.get(&name) else {
            return;
        };
        let now = facts.node(&name).map(|node| node.is_ready());
        let before = self.nodes.remove(&name);
        if let Some(is_ready) = now {
            self.nodes.insert(name.clone(), is_ready);
        }
        let was_ready = before == Some(true);
        let is_ready = now == Some(true);
        if was_ready != is_ready {
            let counts = self.groups.entry(instance.group.clone()).or_default();
            counts.ready = (counts.ready + u32::from(is_ready)).saturating_sub(was_ready.into());
            (self.recorder).size(at, &instance.group, counts.target, counts.ready);
        }
        let what = match (before, now) {
            (_, None) => "is gone",
            (None, Some(false)) => "registers, not Ready",
            (None, Some(true)) if instance.original => return,
            (None | Some(false), Some(true)) => "is Ready",
            (Some(true), Some(false)) => "is not Ready",
            _ => return,
        };
        self.recorder
            .in_group(&instance.group, at, Lane::Nodes, &name, what);
    }

    fn take_pod(&mut self, at: Duration, seen: &Seen<core::Pod>, facts: &Facts) {
        let uid = seen.object.uid().unwrap_or_default();
        let name = seen.object.name_any();
        let is_leaving = seen.gone || seen.object.metadata.deletion_timestamp.is_some();
        let before = self.pods.remove(&uid).inspect(|it| self.tallies.remove(it));
        let staying = if is_leaving {
            None
        } else {
            facts.pods.get(&uid)
        };
        let Some(pod) = staying else {
            self.follow_wait(at, before.as_ref(), None);
            if let Some(before) = &before
                && before.node.is_some()
            {
                self.depart(at, &seen.object, before);
            }
            return;
        };
        let before = before.as_ref();
        let told = PodState::of(pod, &seen.object, before);
        let workload = told.workload.as_deref();
        self.follow_wait(at, before, Some(&told));
        if told.refused_at.is_some() && before.is_none_or(|it| it.refused_at.is_none()) {
            (self.recorder).in_workload(workload, at, Lane::Pods, &name, "cannot be scheduled");
        }
        if pod.is_workload
            && let Some(node) = &told.node
        {
            if workload.is_some() && before.is_none_or(|it| it.node.is_none()) {
                (self.recorder).in_workload(workload, at, Lane::Scheduling, &name, "is bound");
            }
            let has_just_started = told.is_ready && before.is_none_or(|it| !it.has_been_ready);
            if has_just_started && let Some(instance) = facts.cloud.instances.get(node) {
                self.demand.started(&told, instance, at);
                if let Some(wait) = pod.wait {
                    self.recorder.served(wait.from, instance, at);
                }
            }
        }
        self.tallies.add(&told);
        self.pods.insert(uid, told);
    }

    fn follow_wait(&mut self, at: Duration, before: Option<&PodState>, now: Option<&PodState>) {
        self.harm.follow(at, before, now);
        let [was, is] = [before, now].map(|pod| pod.and_then(PodState::waiting_since).is_some());
        if was != is
            && let Some(workload) = now.or(before).and_then(|it| it.workload.as_ref())
        {
            self.recorder
                .pending(at, workload, if is { 1.0 } else { -1.0 });
        }
    }

    fn depart(&mut self, at: Duration, pod: &core::Pod, told: &PodState) {
        if told.is_daemon || told.has_finished {
            return;
        }
        let Some(workload) = &told.workload else {
            return;
        };
        let what = match disruption(pod) {
            _ if (self.demand).claims_departure(&pod.uid().unwrap_or_default(), told) => {
                "is evicted to be resized"
            }
            Some(EVICTED) => {
                *self.evicted.entry(workload.clone()).or_default() += 1;
                self.harm.evictions += 1;
                "is evicted"
            }
            Some("PreemptionByScheduler") => "is preempted",
            Some(_) => {
                self.harm.pods_lost += 1;
                "is lost"
            }
            None => "is deleted",
        };
        self.recorder
            .in_workload(Some(workload), at, Lane::Pods, &pod.name_any(), what);
    }
}
