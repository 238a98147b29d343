//! Stands in for the gate of a core that has credentials of its own. A cordon, taint or eviction
//! that no one else can have made is taken for the core's.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use nodelab_judge::stream::{Event, Part, Phase, Request, Verb};
use serde_json::{Value, json};

use super::{CORE_PREFIX, Observer, story::disruption};
use crate::{gate::edits_between, run::OWNED};

const NOTE: &str = "the core did not come through its gate, so its changes to the cluster were told by elimination: only cordons, taints, evictions and deletions on closed nodes were judged";
/// Taints that a booting node has, and loses by itself.
const PASSING: [&str; 3] = [
    "node.cluster.x-k8s.io/",
    "node.cloudprovider.kubernetes.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
];

#[derive(Default)]
pub(super) struct Elimination {
    /// Each Node as it was last seen, with only its cordon and taints.
    nodes: BTreeMap<String, Value>,
    /// The Nodes that a step has patched, and that the watch has not shown so yet.
    patched: BTreeSet<String>,
    /// When a step last may have deleted pods.
    stepped_at: Option<Duration>,
}

impl Observer {
    pub(crate) fn begin_step(&mut self) {
        let now = self.now();
        self.see(Event::Step {});
        if let Some(elimination) = &mut self.elimination {
            elimination.stepped_at = Some(now);
        }
    }

    pub(crate) fn will_patch_spec_of(&mut self, node: &str) {
        if let Some(elimination) = &mut self.elimination {
            elimination.patched.insert(node.into());
        }
    }

    pub(super) fn note_elimination(&mut self) {
        if self.elimination.is_some() && self.alive_until.is_some() {
            self.see(Event::Note(NOTE.into()));
        }
    }

    fn infer(&mut self, verb: Verb, resource: &str, request: Request) {
        self.see(Event::Request(Request {
            caller: format!("{CORE_PREFIX}unknown"),
            verb,
            resource: resource.into(),
            code: 200,
            took_effect: true,
            took: self.facts().terms.lag(),
            ..request
        }));
    }

    pub(super) fn infer_from_node(&mut self, node: &Node, gone: bool) {
        let Some(elimination) = &mut self.elimination else {
            return;
        };
        let name = node.name_any();
        let spec = node.spec.clone().unwrap_or_default();
        let after = json!({"spec": {"unschedulable": spec.unschedulable, "taints": spec.taints}});
        let before = elimination.nodes.remove(&name);
        if !gone {
            elimination.nodes.insert(name.clone(), after.clone());
        }
        let mut edits = edits_between(&before.unwrap_or(after.clone()), &after, false);
        let of_rules = self
            .mock
            .faults()
            .into_iter()
            .filter_map(|it| it.rule.taint);
        let of_rules: Vec<_> = of_rules.collect();
        edits.retain(|edit| {
            let is_passing = PASSING.iter().any(|prefix| edit.key.starts_with(prefix));
            edit.part != Part::Field
                && edit.key != OWNED
                && !is_passing
                && !of_rules.contains(&edit.key)
        });
        if !edits.is_empty() && elimination.patched.remove(&name) {
            return;
        }
        let is_a_stranger = !self.facts().cloud.instances.contains_key(&name);
        let request = Request {
            name,
            edits,
            ..Request::default()
        };
        if gone && is_a_stranger {
            self.infer(Verb::Delete, "nodes", request);
        } else if !request.edits.is_empty() {
            self.infer(Verb::Change, "nodes", request);
        }
    }

    pub(super) fn infer_from_pod(&mut self, pod: &Pod, gone: bool) {
        let Some(elimination) = &self.elimination else {
            return;
        };
        let facts = self.facts();
        let uid = pod.uid().unwrap_or_default();
        let known = facts.pods.get(&uid).filter(|it| it.leaving_at.is_none());
        let is_leaving = gone || pod.metadata.deletion_timestamp.is_some();
        if !is_leaving {
            return;
        }
        let Some(node) = known.and_then(|it| it.shape.node_name()) else {
            return;
        };
        let patience = facts.terms.slack + facts.terms.lag();
        let may_be_a_step = elimination
            .stepped_at
            .is_some_and(|at| at + patience >= self.now());
        let is_closed = facts.marks.closed_at(node).is_some();
        let is_running = || {
            facts
                .cloud
                .instances
                .get(node)
                .is_none_or(|it| it.phase == Phase::Running)
        };
        let (verb, resource) = match disruption(pod) {
            _ if self.story.demand.has_evicted(&uid) => return,
            // Cluster API drains the Machines that it ends with the same API as a core.
            Some(super::story::EVICTED) if is_running() => (Verb::Create, "pods/eviction"),
            None if is_closed && !may_be_a_step && !self.story.demand.is_running() => {
                (Verb::Delete, "pods")
            }
            _ => return,
        };
        let grace = pod.metadata.deletion_grace_period_seconds;
        let request = Request {
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            uid,
            grace_seconds: grace.and_then(|it| it.try_into().ok()),
            ..Request::default()
        };
        self.infer(verb, resource, request);
    }
}
