//! Answers a scenario's questions: its counts, and which pods and Nodes its steps mean.

use nodelab_mock_cloud::{InstanceStatus, Phase, State};
use serde_json::Value;

use super::{
    Monitor,
    cluster::{CORDON, NodeFacts},
};
use crate::{
    CoreSettings,
    run::OWNED,
    scenario::conditions::{Census, GroupCount, PodCount},
};

pub(crate) struct Counts<'a> {
    monitor: &'a Monitor,
    cloud: State,
}

fn count<T>(items: impl Iterator<Item = T>) -> u32 {
    u32::try_from(items.count()).unwrap_or(u32::MAX)
}

impl Census for Counts<'_> {
    fn instances_of(&self, pool: &str) -> &[InstanceStatus] {
        self.cloud.pool(pool).map_or(&[], |pool| &pool.instances)
    }

    fn in_group(&self, name: Option<&str>, what: GroupCount) -> u32 {
        let monitor = self.monitor;
        let groups = (self.cloud.groups.iter())
            .map(|it| (&it.name, it.launched, it.terminated, &it.instances));
        let pools =
            (self.cloud.pools.iter()).map(|it| (&it.id, it.launched, it.terminated, &it.instances));
        let counts = groups
            .chain(pools)
            .filter_map(|(id, launched, terminated, instances)| {
                let facts = monitor.cloud.groups.get(id)?;
                let those = |is_meant: &dyn Fn(&&InstanceStatus) -> bool| {
                    count(instances.iter().filter(is_meant))
                };
                name.map_or(!facts.described.foreign, |name| name == id)
                    .then(|| match what {
                        GroupCount::Target => facts.target,
                        GroupCount::Ready => facts.ready,
                        GroupCount::Launched => launched,
                        GroupCount::Terminated => terminated,
                        GroupCount::Originals => {
                            those(&|i| i.original && i.state == Phase::Running)
                        }
                        GroupCount::Instances => count(instances.iter()),
                        GroupCount::Peak => facts.peak,
                        GroupCount::Raised => facts.raised,
                        GroupCount::Tainted => {
                            those(&|i| monitor.marks_of_the_core(&i.node_name).next().is_some())
                        }
                    })
            });
        counts.sum()
    }

    fn of_pods(&self, name: Option<&str>, what: PodCount) -> u32 {
        let cluster = &self.monitor.cluster;
        let tally = cluster.tallies.of(name);
        match what {
            // A pod reads as Ready for a moment after its Node has gone.
            PodCount::Running => (tally.iter().flat_map(|tally| &tally.ready))
                .filter(|(node, _)| cluster.nodes.contains_key(*node))
                .map(|(_, pods)| pods)
                .sum(),
            PodCount::Pending => tally.map_or(0, |tally| tally.pending),
            PodCount::Resized => self.monitor.demand.resized(name),
            PodCount::Replicas => self.monitor.demand.replicas(name),
            PodCount::Reversals => self.monitor.demand.reversals(name),
            PodCount::Evicted => cluster
                .evicted
                .iter()
                .filter(|(workload, _)| name.is_none_or(|name| name == *workload))
                .map(|(_, n)| n)
                .sum(),
        }
    }
}

impl Monitor {
    pub(crate) fn census(&self) -> Counts<'_> {
        Counts {
            monitor: self,
            cloud: self.mock.state(),
        }
    }

    /// The taints and cordon on a Node that the scenario did not put there.
    pub(super) fn marks_of_the_core(&self, node: &str) -> impl Iterator<Item = &String> {
        let operators = self.cluster.operated.get(node);
        let marks = self
            .cluster
            .nodes
            .get(node)
            .into_iter()
            .flat_map(|node| &node.marks);
        marks.filter(move |mark| operators.is_none_or(|operators| !operators.contains(*mark)))
    }

    /// Whether every instance that ran from the start, and still does, has a Node that can take pods.
    pub(crate) fn first_nodes_are_usable(&self) -> bool {
        let is_own = |group| {
            self.cloud
                .groups
                .get(group)
                .is_some_and(|group| !group.described.foreign)
        };
        let mut first = self.cloud.instances.values().filter(|instance| {
            instance.original
                && instance.offering.is_none()
                && instance.phase == Phase::Running
                && is_own(&instance.group)
        });
        first.all(|instance| instance.usable_at.is_some())
    }

    /// A node of the mock's that the core is about to remove.
    pub(crate) fn tainted_node(&self) -> Option<String> {
        self.cloud
            .instances
            .keys()
            .find(|name| self.marks_of_the_core(name).next().is_some())
            .cloned()
    }

    /// Namespaces and names, with pods on tainted nodes last.
    pub(crate) fn pods_of(&self, workload: &str) -> Vec<(String, String)> {
        let mut pods: Vec<_> = self
            .cluster
            .pods
            .values()
            .filter(|pod| pod.workload.as_deref() == Some(workload))
            .collect();
        let is_doomed = |node: &str| self.marks_of_the_core(node).next().is_some();
        pods.sort_by_key(|pod| {
            (
                pod.shape.node_name().is_some_and(is_doomed),
                pod.shape.name(),
            )
        });
        pods.iter()
            .map(|pod| {
                (
                    pod.shape.namespace().to_owned(),
                    pod.shape.name().to_owned(),
                )
            })
            .collect()
    }

    /// The Nodes that a patch means. The cordon and taints that it sets are the operator's from now on.
    pub(crate) fn claim_nodes(
        &mut self,
        node: Option<&str>,
        group: Option<&str>,
        count: usize,
        patch: &Value,
    ) -> Vec<String> {
        let is_meant = |name: &&String| match group {
            Some(group) => self
                .cloud
                .instances
                .get(*name)
                .is_some_and(|instance| instance.group == group),
            None => node == Some(name.as_str()),
        };
        let names: Vec<_> = self
            .cluster
            .nodes
            .keys()
            .filter(is_meant)
            .take(count)
            .cloned()
            .collect();
        let spec = &patch["spec"];
        for name in names.iter().filter(|_| spec.is_object()) {
            let marks = self.cluster.operated.entry(name.clone()).or_default();
            if let Some(cordon) = spec.get("unschedulable") {
                marks.retain(|mark| mark != CORDON);
                marks.extend((cordon == true).then(|| CORDON.to_owned()));
            }
            if let Some(taints) = spec.get("taints") {
                marks.retain(|mark| mark == CORDON);
                let keys = taints
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(|taint| taint["key"].as_str());
                marks.extend(keys.map(|key| format!("the taint {key}")));
            }
        }
        names
    }

    /// The scenario's settings, with its limits raised by the nodes that a shared cluster has of its own.
    pub(crate) fn settings_beside_real_nodes(&self) -> CoreSettings {
        let real = || {
            self.cluster
                .nodes
                .values()
                .filter(|node| node.shape.label(OWNED).is_none())
        };
        let sum = |amount: fn(&NodeFacts) -> i64, unit: u64| {
            u32::try_from(
                real()
                    .map(amount)
                    .sum::<i64>()
                    .unsigned_abs()
                    .div_ceil(unit),
            )
            .unwrap_or(u32::MAX)
        };
        let mut settings = self.terms.settings.clone();
        for (limit, taken) in [
            (&mut settings.max_nodes, count(real())),
            (
                &mut settings.max_cpus,
                sum(|node| node.shape.capacity.cpu_millis(), 1000),
            ),
            (
                &mut settings.max_memory_gib,
                sum(|node| node.shape.capacity.memory(), 1 << 30),
            ),
        ] {
            *limit = limit.map(|limit| limit.saturating_add(taken));
        }
        settings
    }
}
