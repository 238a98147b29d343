//! Invariants of the end of a run, with the faults lifted: converges and no-leak.

use std::time::Duration;

use nodelab_input::format_duration;
use nodelab_mock_cloud::{Cloud, Phase, options::aws::Process};
use nodelab_scheduling::{NodeShape, NodeState, Snapshot, runs_on};

use super::{Monitor, pools::UNREGISTERED};

/// The longest backoff, in first backoffs, as upstream's 30 minutes are to its 5.
const LONGEST_BACKOFF: u32 = 6;

impl Monitor {
    /// Time to wait out a dead instance, its unready successor and the longest backoff.
    pub(super) fn time_to_settle(&self) -> Duration {
        let timers = &self.terms.timers;
        timers.provision * 2
            + timers.backoff * LONGEST_BACKOFF
            + timers.unneeded * 2
            + timers.boot * 2
            + self.terms.slack
            + self.terms.longest_wait
    }

    pub(super) fn is_settled(&self) -> bool {
        let is_moving = |phase| matches!(phase, Phase::Creating | Phase::Terminating);
        let is_short = |(name, group): (&String, &super::cloud::GroupFacts)| {
            let members = self
                .cloud
                .instances
                .values()
                .filter(|i| i.group == *name && i.phase.counts_toward_target());
            members.count() != group.target as usize
        };
        !self
            .cloud
            .instances
            .values()
            .any(|instance| is_moving(instance.phase))
            && !self.cloud.own_groups().any(is_short)
            && self.leak(Duration::ZERO).is_none()
            && self.stranded_pod().is_none()
    }

    pub(super) fn judge_unsettled(&mut self) {
        let waited = format_duration(self.time_to_settle());
        if let Some(pod) = self.stranded_pod() {
            self.violated(
                "converges",
                self.now(),
                format!("{waited} after the faults were lifted, {pod}"),
            );
        }
        if let Some(leak) = self.leak(self.terms.timers.provision) {
            self.violated(
                "no-leak",
                self.now(),
                format!("{waited} after the faults were lifted, {leak}"),
            );
        }
    }

    /// An instance without a Node, or a mark of the core's, that is at least this old.
    fn leak(&self, age: Duration) -> Option<String> {
        let is_own = |group| {
            self.cloud.groups.get(group).is_some_and(|group| {
                !group.described.foreign
                    && group.described.is_pool == self.terms.settings.node_pools
            })
        };
        let mut live = self
            .cloud
            .instances
            .iter()
            .filter(|(_, i)| i.phase.counts_toward_target() && is_own(&i.group));
        live.find_map(|(name, instance)| match self.cluster.nodes.get(name) {
            None => (instance.created_at + age <= self.now())
                .then(|| format!("{} has no Node", instance.provider_id)),
            Some(node) if node.marked_at + age > self.now() => None,
            Some(node)
                if node
                    .shape
                    .taints
                    .iter()
                    .any(|taint| taint.key == UNREGISTERED) =>
            {
                Some(format!("{name} still has the taint {UNREGISTERED}"))
            }
            Some(_) => self
                .marks_of_the_core(name)
                .next()
                .map(|mark| format!("{name} still has {mark}")),
        })
    }

    /// A pending pod that a new node of some group would surely take.
    fn stranded_pod(&self) -> Option<String> {
        let is_open = |uid| {
            self.cluster
                .waits
                .get(uid)
                .is_some_and(|wait| wait.until.is_none())
        };
        let mut pending = self
            .cluster
            .pods
            .iter()
            .filter(|(uid, pod)| pod.workload.is_some() && is_open(*uid))
            .peekable();
        if self.terms.settings.dry_run || pending.peek().is_none() {
            return None;
        }
        let cluster = self.snapshot();
        let state = self.mock.state();
        let mut options = Vec::new();
        for (name, group) in self.cloud.own_groups() {
            let exists = state.group(name).is_some_and(|group| !group.deleted);
            let machine = (group.described.cpu, group.described.memory_mib);
            if exists
                && !self.is_suspended(name)
                && !self.terms.settings.node_pools
                && group.target < group.described.max
                && self.limit_passed(self.now(), Some(machine)).is_none()
            {
                // A core cannot choose the zone, so the pod must fit in every one.
                let new_nodes = group.at_least().map(|node| self.with_daemons(node));
                options.push((name.clone(), new_nodes.collect::<Vec<_>>()));
            }
        }
        options.extend(self.open_offerings().map(|(name, node)| (name, vec![node])));
        pending.find_map(|(_, pod)| {
            let takes = |node: &NodeState| {
                let mut grown = cluster.clone();
                grown.insert(node.clone());
                grown.fits(&pod.shape, node.name()).is_ok()
            };
            let (group, _) = options
                .iter()
                .find(|(_, nodes)| !nodes.is_empty() && nodes.iter().all(takes))?;
            Some(format!(
                "the pod {} is still pending, though a node of {group} would take it",
                pod.shape.name()
            ))
        })
    }

    fn is_suspended(&self, group: &str) -> bool {
        let mut specs = self.terms.groups.iter();
        self.mock.cloud() == Cloud::Aws
            && specs.any(|spec| spec.name == group && spec.aws.suspended.contains(&Process::Launch))
    }

    /// A new node with the pods that DaemonSets would put on it.
    pub(super) fn with_daemons(&self, node: NodeShape) -> NodeState {
        let daemons = self.cluster.daemons.values();
        let daemons: Vec<_> = daemons.filter(|pod| runs_on(pod, &node)).cloned().collect();
        NodeState::new(node, daemons)
    }

    fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::new();
        *snapshot.volumes_mut() = self.cluster.volumes.clone();
        self.cluster
            .nodes
            .values()
            .for_each(|node| snapshot.add_node(node.shape.clone()));
        for pod in self.cluster.pods.values() {
            if let Some(node) = pod.shape.node_name() {
                snapshot.add_pod(pod.shape.clone(), node);
            }
        }
        snapshot
    }
}
