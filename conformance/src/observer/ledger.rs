//! Turns the mock's ledger into observations.

use std::{collections::BTreeSet, time::Duration};

use nodelab_judge::{
    node_pool::Spec,
    stream::{self, By, Event, Hindrance},
};
use nodelab_mock_cloud::{
    CallClass, Cloud, FaultKind, GroupStatus, Offering, Phase, PoolStatus,
    ledger::{self, Cause, Entry},
    options::aws::Process,
};
use serde::Deserialize;

use super::{CORE_PREFIX, Observer, whole_millis};
use crate::timeline::Lane;

/// How many scans a client may take to try a refused call again, and a stale read lags by default.
const USUAL_SCANS: u32 = 3;

fn by(cause: &Cause) -> By {
    match cause {
        Cause::Setup => By::Setup,
        Cause::Request { seq, caller, .. } if caller.starts_with(CORE_PREFIX) => By::Core(*seq),
        _ => By::Other,
    }
}

fn phase(phase: Phase) -> stream::Phase {
    match phase {
        Phase::Creating => stream::Phase::Creating,
        Phase::Failed => stream::Phase::Failed,
        Phase::Running => stream::Phase::Running,
        Phase::Stopped => stream::Phase::Stopped,
        Phase::Terminating => stream::Phase::Terminating,
        Phase::Terminated => stream::Phase::Terminated,
        _ => stream::Phase::Aside,
    }
}

fn offering(offering: &Offering) -> stream::Offering {
    stream::Offering {
        machine: offering.machine.clone(),
        zone: offering.zone.clone(),
        spot: offering.spot,
        price: offering.price,
        cpu: offering.cpu,
        memory_mib: offering.memory_mib.try_into().unwrap_or(u32::MAX),
    }
}

impl Observer {
    pub(super) fn describe_cloud(&mut self) {
        for group in self.mock.state().groups {
            self.see_at(Duration::ZERO, self.group(&group));
        }
        for mut model in self.mock.models() {
            let labels = model.node.metadata.labels.get_or_insert_default();
            labels.append(&mut model.labels);
            let offering = offering(&model.offering);
            let node = model.node.into();
            let offer = Box::new(stream::Offer {
                offering,
                node,
                needs_image: model.needs_another_image,
            });
            self.see_at(Duration::ZERO, Event::Offer(offer));
        }
    }

    /// Describes a group again, after it has been deleted, or changed by a step that may have advertised some
    /// labels.
    pub(crate) fn describe_group(&mut self, name: &str, is_advertised: impl Fn(&str) -> bool) {
        for spec in self.groups.iter_mut().filter(|spec| spec.name == name) {
            spec.hidden_labels.retain(|key, _| !is_advertised(key));
        }
        if let Some(group) = self.mock.state().group(name) {
            self.see(self.group(group));
        }
    }

    fn group(&self, status: &GroupStatus) -> Event {
        let spec = self.groups.iter().find(|spec| spec.name == status.name);
        let is_off = |process| {
            let is_suspended = spec.is_some_and(|spec| spec.aws.suspended.contains(&process));
            status.deleted || (is_suspended && self.mock.cloud() == Cloud::Aws)
        };
        let nodes = self.mock.model_nodes(&status.name);
        let hidden = spec.into_iter().flat_map(|spec| spec.hidden_labels.keys());
        Event::Group(stream::Group {
            name: status.name.clone(),
            foreign: status.foreign,
            cannot_launch: is_off(Process::Launch),
            cannot_end: is_off(Process::Terminate) || self.rollouts.contains_key(&status.name),
            min: status.min,
            max: status.max,
            offering: stream::Offering {
                machine: status.machine.clone(),
                price: status.price,
                cpu: status.cpu,
                memory_mib: status.memory_mib.try_into().unwrap_or(u32::MAX),
                ..Default::default()
            },
            nodes: nodes.into_iter().map(Into::into).collect(),
            hidden_labels: hidden.cloned().collect(),
        })
    }

    pub(super) fn take_node_pool(&mut self, object: &kube::api::DynamicObject, gone: bool) {
        let name = object.metadata.name.clone().unwrap_or_default();
        if let Ok(spec) = Spec::deserialize(&object.data["spec"]) {
            let id = PoolStatus::id_of(&name);
            let spec = Box::new(spec.concealed());
            let spec = (!gone).then_some(spec);
            self.see(Event::NodePool { id, name, spec });
        }
    }

    pub(super) fn take_node_class(&mut self, object: &kube::api::DynamicObject) {
        let name = object.metadata.name.clone().unwrap_or_default();
        let generation = object.metadata.generation;
        let before = self.node_classes.insert(name.clone(), generation);
        if before.is_some_and(|before| before != generation) {
            self.see(Event::NodeClass { name });
        }
    }

    /// Takes in the new entries. Returns whether a condition may have changed.
    pub(super) fn read_ledger(&mut self) -> bool {
        let mut changed = false;
        for entry in self.mock.ledger_since(self.next_seq) {
            self.next_seq = entry.seq + 1;
            let at = entry.at();
            if let Some(event) = self.translate(entry) {
                changed |= matches!(event, Event::Target(_) | Event::Instance(_));
                let replaced = match &event {
                    Event::Instance(it) if it.phase == stream::Phase::Terminated => {
                        Some((it.group.clone(), it.node.clone()))
                    }
                    _ => None,
                };
                self.see_at(at, event);
                if let Some((group, node)) = replaced {
                    self.advance_rollout(&group, &node);
                }
            }
        }
        changed
    }

    fn translate(&mut self, entry: Entry) -> Option<Event> {
        let seq = entry.seq;
        let at = entry.at();
        let recorder = &mut self.story.recorder;
        Some(match entry.event {
            ledger::Event::Request {
                caller,
                operation,
                class,
                group,
                parameters,
                outcome,
                retry_after_ms,
                ..
            } if caller.starts_with(CORE_PREFIX) => {
                let retry_after = Duration::from_millis(retry_after_ms.unwrap_or(0));
                self.alive_until = self.alive_until.max(Some(at + retry_after));
                Event::Call(stream::Call {
                    seq,
                    caller,
                    operation,
                    writes: class != CallClass::Read,
                    group,
                    parameters,
                    failure: (outcome != "ok").then_some(outcome),
                    retry_after,
                })
            }
            ledger::Event::Target {
                group,
                from,
                to,
                cause,
                ..
            } => Event::Target(stream::Target {
                seq,
                group,
                from,
                to,
                by: by(&cause),
            }),
            ledger::Event::Instance {
                group,
                provider_id,
                node_name,
                from,
                to,
                cause,
                offering: bought,
                price,
                ..
            } => {
                if let Some(price) = price {
                    recorder.price(&node_name, price);
                }
                Event::Instance(stream::Instance {
                    seq,
                    is_new: from.is_none_or(|from| {
                        from == Phase::Terminated || (from != to && to == Phase::Creating)
                    }),
                    foreign: bought.is_some() && !group.starts_with(&PoolStatus::id_of("")),
                    group,
                    provider_id,
                    node: node_name,
                    phase: phase(to),
                    offering: bought.as_deref().map(offering),
                    by: by(&cause),
                })
            }
            ledger::Event::Setting {
                group,
                name,
                from,
                to,
                cause,
                ..
            } if matches!(by(&cause), By::Core(_)) => Event::Setting(stream::Setting {
                group,
                name,
                from,
                to,
            }),
            ledger::Event::Window {
                group,
                request,
                name,
                since,
                ..
            } => Event::Race(stream::Race {
                group,
                call: request,
                since,
                name,
            }),
            ledger::Event::Notice {
                group,
                node_name,
                due_ms,
                ..
            } => {
                recorder.in_group(&group, at, Lane::Cloud, &node_name, "is given notice");
                Event::Notice {
                    node: node_name,
                    is_advice: due_ms.is_none(),
                }
            }
            ledger::Event::LaunchFailed { group, fault, .. } => {
                recorder.in_group(
                    &group,
                    at,
                    Lane::Cloud,
                    &group,
                    &format!("cannot launch: {fault}"),
                );
                Event::LaunchFailed { group }
            }
            ledger::Event::FaultStarted { id, kind, .. } => {
                recorder.fault_started(at, &id, kind);
                self.rule_starts.raise();
                return None;
            }
            ledger::Event::FaultEnded { id, .. } => {
                recorder.fault_ended(at, &id);
                return None;
            }
            ledger::Event::FaultFired {
                id,
                kind,
                group,
                kubernetes,
                ..
            } => {
                match (kind, group) {
                    (FaultKind::GroupDeleted, Some(group)) => {
                        self.describe_group(&group, |_| false)
                    }
                    (FaultKind::Rollout, Some(group)) => self.begin_rollout(&group),
                    _ => {}
                }
                self.strike(&id, kind, kubernetes)
            }
            _ => return None,
        })
    }

    fn begin_rollout(&mut self, group: &str) {
        let instances = self.facts().cloud.instances.iter();
        let old = instances.filter(|(_, it)| it.group == group && it.phase.counts_toward_target());
        let old: BTreeSet<_> = old.map(|(node, _)| node.clone()).collect();
        if !old.is_empty() {
            self.rollouts.insert(group.into(), old);
            self.describe_group(group, |_| false);
        }
    }

    fn advance_rollout(&mut self, group: &str, replaced: &str) {
        if (self.rollouts.get_mut(group)).is_some_and(|old| old.remove(replaced) && old.is_empty())
        {
            self.rollouts.remove(group);
            self.describe_group(group, |_| false);
        }
    }

    fn strike(&mut self, id: &str, kind: FaultKind, kubernetes: bool) -> Event {
        let timers = self.mock.timers();
        let rule = self.mock.faults().into_iter().find(|it| it.id == id);
        let lasting = rule.as_ref().and_then(|it| it.rule.lasting);
        let time = rule.and_then(|it| it.rule.delay.or(it.rule.retry_after));
        let time = time.map(|it| it.resolve(&timers));
        let usual = timers.scan * USUAL_SCANS;
        let lasts = whole_millis(match kind {
            FaultKind::ApiLatency => time.unwrap_or(timers.scan),
            FaultKind::StaleRead => time.unwrap_or(usual),
            // A core may wait on the operation while it hangs, or as long as any excuse lasts.
            FaultKind::OperationHangs => {
                let hang = lasting.map_or(Duration::MAX, |it| it.resolve(&timers) + usual);
                hang.min(timers.provision / 2)
            }
            _ => time.unwrap_or_default().max(usual),
        });
        let hinders = kind.strikes_calls().then_some(match kind {
            _ if kubernetes => Hindrance::Cluster,
            FaultKind::StaleRead | FaultKind::FalseRead => Hindrance::StaleCloud,
            _ => Hindrance::SlowCloud,
        });
        if hinders.is_some() {
            self.keep_core_waiting(lasts);
        }
        let lasts = hinders.map_or(Duration::ZERO, |_| lasts);
        Event::Strike { hinders, lasts }
    }
}
