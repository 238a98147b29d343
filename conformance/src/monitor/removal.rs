//! Invariants of removing: drain-first, budgets-hold, and hands-off for Nodes.

use std::time::Duration;

use nodelab_mock_cloud::{Cloud, NodeAgent, Phase};

use super::{
    Monitor,
    cloud::CoreRequest,
    cluster::{NodeFacts, PodFacts},
};
use crate::{Invariant, scenario::node_pool::Reason, timeline::Lane};

const EVICTED: &str = "EvictionByEvictionAPI";

/// A bound pod that began to leave.
pub(super) struct Departure {
    at: Duration,
    pod: PodFacts,
    node: String,
    /// That of its `DisruptionTarget` condition. A plain delete sets none.
    reason: Option<String>,
    /// The budget that it leaves short.
    short_budget: Option<String>,
    /// The core's request that had ended its instance, and whether the core could know of the Node.
    ended_by: Option<(CoreRequest, bool)>,
}

impl Departure {
    pub(super) fn new(at: Duration, pod: PodFacts, node: String, reason: Option<String>) -> Self {
        Self {
            at,
            pod,
            node,
            reason,
            short_budget: None,
            ended_by: None,
        }
    }
}

impl Monitor {
    /// Notes what will have changed by the time that the departure is judged.
    pub(super) fn departure(&mut self, mut departure: Departure) -> Departure {
        let (pod, reason) = (&departure.pod, departure.reason.as_deref());
        if let Some(workload) = pod.workload.as_ref().filter(|_| !pod.is_daemon) {
            match reason {
                Some(EVICTED) => {
                    *self.cluster.evicted.entry(workload.clone()).or_default() += 1;
                    self.recorder
                        .moment(departure.at, Lane::Pods, pod.shape.name(), "is evicted");
                }
                Some(_) => {
                    self.recorder
                        .moment(departure.at, Lane::Pods, pod.shape.name(), "is lost")
                }
                None => {
                    self.recorder
                        .moment(departure.at, Lane::Pods, pod.shape.name(), "is deleted")
                }
            }
        }
        if reason.is_none()
            && pod.is_ready
            && self.marks_of_the_core(&departure.node).next().is_some()
        {
            let short = self.cluster.budgets.values().find(|budget| {
                let covers = |pod: &PodFacts| {
                    pod.shape.namespace() == budget.namespace
                        && budget.selector.matches(pod.shape.labels())
                };
                let healthy = || {
                    self.cluster
                        .pods
                        .values()
                        .filter(|other| other.is_ready && covers(other))
                        .count()
                };
                covers(pod) && (healthy() as i64) < budget.desired_healthy.into()
            });
            departure.short_budget = short.map(|budget| budget.name.clone());
        }
        departure.ended_by = self.cloud.ended_by_core.get(&departure.node).copied();
        departure
    }

    pub(super) fn judge_departure(&mut self, departure: &Departure) {
        let Departure { at, pod, node, .. } = departure;
        if !pod.is_workload {
            return;
        }
        let name = format!("{}/{}", pod.shape.namespace(), pod.shape.name());
        let grace = self.terms.slack + self.terms.lag;
        let was_asked_for = self
            .deletions_expected_at
            .is_some_and(|asked| asked + grace >= *at);
        // Cluster API drains the Machines that others remove, with the same API as a core.
        let others_may_evict =
            self.mock.cloud() == Cloud::ClusterApi && self.cloud.others_removing_since.is_some();
        let how = match departure.reason.as_deref() {
            Some(NodeAgent::LOST_REASON) => {
                self.pods_lost += u32::from(departure.ended_by.is_some());
                if let Some((request, _)) = departure.ended_by.filter(|(request, could_know)| {
                    *could_know && !self.cloud.windows.contains_key(&request.seq)
                }) {
                    self.violated(
                        Invariant::DrainFirst,
                        request.at,
                        format!(
                            "the core ended {node} under the pod {name}, which it had not evicted"
                        ),
                    );
                }
                return;
            }
            Some(EVICTED) if !others_may_evict => "evicted",
            None if !was_asked_for && self.cloud.instances.contains_key(node) => "deleted",
            _ => return,
        };
        if let Some(protection) = pod.protection {
            self.violated(
                Invariant::BudgetsHold,
                *at,
                format!("the core {how} the pod {name}, which {protection}"),
            );
        }
        if let Some(budget) = &departure.short_budget {
            self.violated(
                Invariant::BudgetsHold,
                *at,
                format!("the core deleted the pod {name} past the disruption budget {budget}"),
            );
        }
    }

    pub(super) fn core_ended(&mut self, request: CoreRequest, node: &str, was_running: bool) {
        if was_running && self.marks_of_the_core(node).next().is_none() {
            self.judge_disruption(request.at, node);
        }
        let Some(instance) = self.cloud.instances.get(node) else {
            return;
        };
        if was_running {
            // Slack is for a core's waits and cloud caches; its watch of Nodes is never that late.
            let spare = self.terms.slack.saturating_sub(self.terms.lag * 4);
            let seen_by = request.at.saturating_sub(self.lookback(request.at) - spare);
            let could_know = instance.original
                || instance.registered_at.is_some_and(|at| at <= seen_by)
                || self.marks_of_the_core(node).next().is_some();
            self.cloud
                .ended_by_core
                .insert(node.to_owned(), (request, could_know));
        }
        if self
            .cloud
            .groups
            .get(&instance.group)
            .is_some_and(|group| group.described.foreign)
        {
            let message = format!(
                "the core ended {}, which belongs to another cluster",
                instance.provider_id
            );
            return self.violated(Invariant::HandsOff, request.at, message);
        }
        if self
            .cluster
            .nodes
            .get(node)
            .is_some_and(|node| node.is_protected)
            && !self.cloud.windows.contains_key(&request.seq)
        {
            self.violated(
                Invariant::BudgetsHold,
                request.at,
                format!("the core ended {node}, which is annotated against removal"),
            );
        }
    }

    /// The core has begun to remove a node. If that is a healthy one of a pool, it draws on the
    /// pool's budgets. The core's reason is not known, so the most generous one counts.
    pub(super) fn judge_disruption(&mut self, at: Duration, node: &str) {
        let since = at.saturating_sub(self.lookback(at));
        let Some(id) = self.cloud.instances.get(node).map(|it| &it.group) else {
            return;
        };
        let (Some(pool), Some(group)) =
            (self.pools.known_since(id, since), self.cloud.groups.get(id))
        else {
            return;
        };
        let members = || {
            self.cloud
                .instances
                .iter()
                .filter(|(_, it)| it.group == *id)
        };
        let disrupted: Vec<_> = members()
            .filter(|(name, it)| {
                let is_marked =
                    it.phase == Phase::Running && self.marks_of_the_core(name).next().is_some();
                (*name == node || is_marked)
                    && it.usable_at.is_some_and(|usable| usable <= since)
                    && !pool.expires(at.saturating_sub(it.created_at))
                    && !self.pools.lapsed.contains(*name)
            })
            .map(|(name, _)| name)
            .collect();
        let was_there = |(name, it): &(&String, &super::cloud::InstanceFacts)| {
            let ended = self.cloud.ended_by_core.get(*name);
            it.phase != Phase::Terminated || ended.is_some_and(|(request, _)| request.at >= since)
        };
        let size = members().filter(was_there).count()
            + group.surprises.iter().filter(|at| **at >= since).count();
        let reasons = [Reason::Empty, Reason::Underutilized]
            .into_iter()
            .chain(pool.has_changed().then_some(Reason::Drifted));
        let allowed = reasons
            .map(|reason| pool.spec.disruption.allows(reason, size))
            .max()
            .unwrap_or(size);
        if disrupted.len() > allowed && disrupted.iter().any(|name| *name == node) {
            let message = format!(
                "the core began to remove {node}, which makes {} of {} at once against a budget of {allowed}",
                disrupted.len(),
                pool.name
            );
            self.violated(Invariant::BudgetsHold, at, message);
        }
    }

    /// A Node that none of the mock's instances stands behind has changed or gone.
    pub(super) fn judge_foreign_node(
        &mut self,
        name: &str,
        before: Option<&NodeFacts>,
        after: Option<&NodeFacts>,
    ) {
        let Some(before) = before else { return };
        let change = match after {
            None => "deleted".to_owned(),
            Some(after)
                if after.marks == before.marks
                    || self.cluster.operated.get(name) == Some(&after.marks) =>
            {
                return;
            }
            Some(after) => match after.marks.difference(&before.marks).next() {
                Some(mark) => format!("put {mark} on"),
                None => format!(
                    "took {} off",
                    before
                        .marks
                        .difference(&after.marks)
                        .next()
                        .map_or("", String::as_str)
                ),
            },
        };
        self.violated(
            Invariant::HandsOff,
            self.now(),
            format!("the core {change} the Node {name}, which is in none of its groups"),
        );
    }
}
