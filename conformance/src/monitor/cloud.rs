//! What the ledger says about groups and instances.

use std::{collections::BTreeMap, time::Duration};

use nodelab_mock_cloud::{
    CallClass, FaultKind, GroupSpec, GroupStatus, MockCloud, Offering, Phase,
    ledger::{Cause, Entry, Event},
};
use nodelab_scheduling::NodeShape;

use super::{CORE_PREFIX, Monitor};
use crate::timeline::Lane;

#[derive(Default)]
pub(super) struct CloudFacts {
    next_seq: u64,
    pub(super) groups: BTreeMap<String, GroupFacts>,
    /// By the name of its Node. Ended instances stay, until another takes the name.
    pub(super) instances: BTreeMap<String, InstanceFacts>,
    /// By Node name, the core's request that ended a running instance, and whether the core could
    /// know of the Node by then. It outlasts the instance, whose pods are seen to go later.
    pub(super) ended_by_core: BTreeMap<String, (CoreRequest, bool)>,
    /// When each of the core's writes arrived, by `seq`.
    write_times: BTreeMap<u64, Duration>,
    /// The writes that fell into a window, and what to say of each.
    pub(super) windows: BTreeMap<u64, String>,
    /// The same for writes that were stuck while someone else resized, which excuses only the bounds.
    pub(super) overtaken: BTreeMap<u64, String>,
    pub(super) api_trouble_at: Option<Duration>,
    pub(super) stale_read_at: Option<Duration>,
    /// When the cloud or someone else last started to remove machines in an orderly way.
    pub(super) others_removing_since: Option<Duration>,
}

/// A group as at the start or the last `group` step. A pool has no bounds and no one machine.
#[derive(Default)]
pub(super) struct Described {
    pub(super) is_pool: bool,
    pub(super) foreign: bool,
    pub(super) min: u32,
    pub(super) max: u32,
    pub(super) cpu: u32,
    pub(super) memory_mib: i64,
    pub(super) price: Option<f64>,
}

impl From<&GroupStatus> for Described {
    fn from(group: &GroupStatus) -> Self {
        Self {
            is_pool: false,
            foreign: group.foreign,
            min: group.min,
            max: group.max,
            cpu: group.cpu,
            memory_mib: group.memory_mib,
            price: group.price,
        }
    }
}

/// A group, or a pool, whose target is the instances that are not on their way out.
#[derive(Default)]
pub(super) struct GroupFacts {
    pub(super) described: Described,
    /// The Node that a launch in each zone would become.
    pub(super) models: Vec<NodeShape>,
    pub(super) hidden_labels: Vec<String>,
    pub(super) own_taints: Vec<String>,
    pub(super) target: u32,
    pub(super) ready: u32,
    pub(super) peak: u32,
    pub(super) raised: u32,
    pub(super) raised_at: Duration,
    pub(super) failed_at: Option<Duration>,
    /// The least memory that one of its Nodes has offered.
    pub(super) least_memory: i64,
    /// When it gained a place or lost a machine through no act of the core's, once for each.
    pub(super) surprises: Vec<Duration>,
    /// When the core ended an instance that was stopped or had never been usable.
    pub(super) duds_ended: Vec<Duration>,
    /// When the core launched it after it had proved useless, once for each machine.
    pub(super) useless_launches: Vec<Duration>,
}

pub(super) struct InstanceFacts {
    pub(super) group: String,
    pub(super) provider_id: String,
    pub(super) phase: Phase,
    pub(super) original: bool,
    pub(super) requested_at: Duration,
    pub(super) created_at: Duration,
    pub(super) running_at: Option<Duration>,
    pub(super) registered_at: Option<Duration>,
    /// When its Node could first take pods.
    pub(super) usable_at: Option<Duration>,
    pub(super) ran_workload: bool,
    /// What it is, if it has no group.
    pub(super) offering: Option<Offering>,
}

impl InstanceFacts {
    pub(super) fn price(&self, group: &GroupFacts) -> Option<f64> {
        self.offering
            .as_ref()
            .map_or(group.described.price, |it| it.price)
    }
}

#[derive(Clone, Copy)]
pub(super) struct CoreRequest {
    pub(super) seq: u64,
    pub(super) at: Duration,
}

impl CloudFacts {
    pub(super) fn new(mock: &MockCloud, specs: &[GroupSpec]) -> Self {
        let facts = |described: GroupStatus| {
            let spec = specs.iter().find(|spec| spec.name == described.name);
            let models = models(mock, &described.name);
            let group = GroupFacts {
                own_taints: models
                    .iter()
                    .flat_map(|model| &model.taints)
                    .map(|taint| taint.key.clone())
                    .collect(),
                models,
                hidden_labels: spec
                    .into_iter()
                    .flat_map(|spec| spec.hidden_labels.keys().cloned())
                    .collect(),
                least_memory: i64::MAX,
                described: Described::from(&described),
                ..GroupFacts::default()
            };
            (described.name, group)
        };
        Self {
            groups: mock.state().groups.into_iter().map(facts).collect(),
            ..Self::default()
        }
    }

    pub(super) fn core_request(&self, cause: &Cause) -> Option<CoreRequest> {
        let Cause::Request { seq, .. } = cause else {
            return None;
        };
        self.write_times
            .get(seq)
            .map(|at| CoreRequest { seq: *seq, at: *at })
    }

    /// The groups of this cluster, without its pools.
    pub(super) fn own_groups(&self) -> impl Iterator<Item = (&String, &GroupFacts)> {
        self.groups
            .iter()
            .filter(|(_, group)| !group.described.foreign && !group.described.is_pool)
    }
}

fn models(mock: &MockCloud, group: &str) -> Vec<NodeShape> {
    mock.model_nodes(group)
        .iter()
        .map(NodeShape::from_node)
        .collect()
}

impl Monitor {
    /// After a `group` step, which may have advertised some labels.
    pub(crate) fn reread_group<'a>(
        &mut self,
        name: &str,
        advertised: impl Iterator<Item = &'a String> + Clone,
    ) {
        let (Some(group), Some(described)) = (
            self.cloud.groups.get_mut(name),
            self.mock.state().group(name).cloned(),
        ) else {
            return;
        };
        (group.described, group.models) = (Described::from(&described), models(&self.mock, name));
        group
            .hidden_labels
            .retain(|hidden| advertised.clone().all(|key| key != hidden));
    }

    /// Takes in the new entries. Returns whether a condition or a verdict may have changed.
    pub(super) fn read_ledger(&mut self) -> bool {
        let (mut changed, findings) = (false, self.findings.len());
        for entry in self.mock.ledger_since(self.cloud.next_seq) {
            self.cloud.next_seq = entry.seq + 1;
            changed |= matches!(entry.event, Event::Target { .. } | Event::Instance { .. });
            self.take_entry(&entry);
        }
        changed || findings != self.findings.len()
    }

    fn take_entry(&mut self, entry: &Entry) {
        let at = entry.at();
        match &entry.event {
            Event::Request {
                caller,
                class,
                operation,
                outcome,
                ..
            } if caller.starts_with(CORE_PREFIX) => {
                if *class != CallClass::Read {
                    self.cloud.write_times.insert(entry.seq, at);
                }
                if outcome != "ok" {
                    self.recorder.moment(
                        at,
                        Lane::Cloud,
                        operation,
                        &format!("is answered with {outcome}"),
                    );
                }
                self.take_call(entry);
            }
            Event::Target {
                group,
                from,
                to,
                cause,
                ..
            } => self.take_target(at, group, (*from, *to), cause),
            Event::Instance {
                group,
                provider_id,
                node_name,
                from,
                to,
                cause,
                offering,
                ..
            } => {
                if from.is_none_or(|from| {
                    from == Phase::Terminated || (from != *to && *to == Phase::Creating)
                }) {
                    let fresh = InstanceFacts {
                        group: group.clone(),
                        provider_id: provider_id.clone(),
                        phase: *to,
                        original: *cause == Cause::Setup,
                        requested_at: self
                            .cloud
                            .core_request(cause)
                            .map_or(at, |request| request.at),
                        created_at: at,
                        running_at: None,
                        registered_at: None,
                        usable_at: None,
                        ran_workload: false,
                        offering: offering.as_deref().cloned(),
                    };
                    self.take_new_instance(node_name, fresh);
                }
                self.take_pool_member(at, node_name, (*from, *to), cause);
                self.take_phase(at, node_name, *from, *to, cause);
            }
            Event::LaunchFailed { group, fault, .. } => {
                self.cloud
                    .groups
                    .entry(group.clone())
                    .and_modify(|group| group.failed_at = Some(at));
                self.recorder
                    .moment(at, Lane::Cloud, group, &format!("cannot launch: {fault}"));
            }
            Event::FaultStarted { id, kind, .. } => self.recorder.fault_started(at, id, *kind),
            Event::FaultFired { id, kind, .. } => self.take_strike(at, id, *kind),
            Event::FaultEnded { id, .. } => {
                self.calls.rule_ended(at, id);
                self.recorder.fault_ended(at, id);
            }
            Event::Window {
                group,
                request,
                name,
                ..
            } => {
                let hits = match name == Event::RESIZED_WHILE_QUEUED {
                    true => &mut self.cloud.overtaken,
                    false => &mut self.cloud.windows,
                };
                hits.insert(*request, format!("{name} on {group}"));
            }
            _ => {}
        }
    }

    fn take_strike(&mut self, at: Duration, id: &str, kind: FaultKind) {
        use FaultKind::*;
        if kind.strikes_calls() {
            self.cloud.api_trouble_at = Some(at);
        }
        match kind {
            Throttle | ApiLatency => self.calls.hindered(at, id, kind),
            StaleRead => self.cloud.stale_read_at = Some(at),
            Rollout | ExternalResize | GroupDeleted => self.cloud.others_removing_since = Some(at),
            _ => {}
        }
    }

    pub(super) fn take_target(
        &mut self,
        at: Duration,
        name: &str,
        (from, to): (u32, u32),
        cause: &Cause,
    ) {
        let request = self.cloud.core_request(cause);
        let Some(group) = self.cloud.groups.get_mut(name) else {
            return;
        };
        (group.target, group.peak) = (to, group.peak.max(to));
        match request {
            Some(_) if to > from => (group.raised, group.raised_at) = (group.raised + 1, at),
            None if *cause != Cause::Setup => group.surprises.extend((from..to).map(|_| at)),
            _ => {}
        }
        self.recorder.size(at, name, to, group.ready);
        if group.described.is_pool {
            return;
        }
        if *cause != Cause::Setup {
            let lane = if request.is_some() {
                Lane::Decisions
            } else {
                Lane::Cloud
            };
            self.recorder
                .moment(at, lane, name, &format!("target goes from {from} to {to}"));
        }
        if let Some(request) = request {
            self.core_resized(request, name, from, to);
        }
    }

    fn take_new_instance(&mut self, node_name: &str, instance: InstanceFacts) {
        if let Some(earlier) = self.cloud.instances.insert(node_name.to_owned(), instance) {
            self.recorder.retire(&earlier);
        }
    }

    fn take_phase(
        &mut self,
        at: Duration,
        node_name: &str,
        from: Option<Phase>,
        to: Phase,
        cause: &Cause,
    ) {
        let request = self.cloud.core_request(cause);
        let Some(instance) = self.cloud.instances.get_mut(node_name) else {
            return;
        };
        let Some(group) = self.cloud.groups.get_mut(&instance.group) else {
            return;
        };
        instance.phase = to;
        match (to, request) {
            (Phase::Running, _) => drop(instance.running_at.get_or_insert(at)),
            (Phase::Terminating, Some(_))
                if instance.usable_at.is_none() || from == Some(Phase::Stopped) =>
            {
                group.duds_ended.push(at)
            }
            (Phase::Terminating | Phase::Stopped, None) => group.surprises.push(at),
            (Phase::Terminated, _) if !group.described.foreign => {
                self.recorder.bill(
                    instance.price(group),
                    instance.running_at.map(|since| at - since),
                );
            }
            _ => {}
        }
        if *cause != Cause::Setup {
            self.recorder.moment(
                at,
                Lane::Cloud,
                node_name,
                &format!("is {}", format!("{to:?}").to_lowercase()),
            );
        }
        if to == Phase::Terminating {
            self.cloud.ended_by_core.remove(node_name);
            if let Some(request) = request {
                self.core_ended(request, node_name, from == Some(Phase::Running));
            }
        }
    }
}
