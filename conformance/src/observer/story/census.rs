//! Answers a scenario's questions: its counts, and which pods and Nodes its steps mean.

use std::{cell::OnceCell, time::Duration};

use nodelab_input::Time;
use nodelab_judge::facts::Node;
use nodelab_mock_cloud::{InstanceStatus, Phase, State};
use nodelab_report::Figures;

use crate::{
    CoreSettings,
    observer::Observer,
    run::{OWNED, WORKLOAD},
    scenario::conditions::{Census, GroupCount, PodCount},
};

pub(crate) struct Counts<'a> {
    observer: &'a Observer,
    /// Read when it is first needed. It copies every instance, and many conditions count only pods.
    cloud: OnceCell<State>,
}

impl Counts<'_> {
    fn cloud(&self) -> &State {
        self.cloud.get_or_init(|| self.observer.mock.state())
    }
}

fn count<T>(items: impl Iterator<Item = T>) -> u32 {
    u32::try_from(items.count()).unwrap_or(u32::MAX)
}

impl Census for Counts<'_> {
    fn figures(&self) -> Figures {
        (self.observer.story).figures(self.observer.facts(), self.observer.now())
    }

    fn in_production(&self, time: Time) -> Duration {
        (self.observer.facts().terms).in_production(time.resolve(&self.observer.mock.timers()))
    }

    fn instances_of(&self, pool: &str) -> &[InstanceStatus] {
        self.cloud().pool(pool).map_or(&[], |pool| &pool.instances)
    }

    fn in_group(&self, name: Option<&str>, what: GroupCount) -> u32 {
        let story = &self.observer.story;
        let facts = self.observer.facts();
        let groups = (self.cloud().groups.iter())
            .map(|it| (&it.name, it.launched, it.terminated, &it.instances));
        let pools = (self.cloud().pools.iter())
            .map(|it| (&it.id, it.launched, it.terminated, &it.instances));
        // The cloud knows no pool until a launch for it has succeeded.
        let none = Vec::new();
        let untried = (facts.cloud.groups.iter())
            .filter(|(id, it)| it.is_pool && self.cloud().pools.iter().all(|pool| pool.id != **id))
            .map(|(id, _)| (id, 0, 0, &none));
        let counts = groups.chain(pools).chain(untried).filter_map(
            |(id, launched, terminated, instances)| {
                let is_foreign = facts.cloud.groups.get(id)?.foreign;
                let told = story.groups.get(id).copied().unwrap_or_default();
                let those = |is_meant: &dyn Fn(&&InstanceStatus) -> bool| {
                    count(instances.iter().filter(is_meant))
                };
                name.map_or(!is_foreign, |name| name == id)
                    .then(|| match what {
                        GroupCount::Target => told.target,
                        GroupCount::Ready => told.ready,
                        GroupCount::Launched => launched,
                        GroupCount::Terminated => terminated,
                        GroupCount::Originals => {
                            those(&|i| i.original && i.state == Phase::Running)
                        }
                        GroupCount::Instances => count(instances.iter()),
                        GroupCount::Peak => told.peak,
                        GroupCount::Raised => told.raised,
                        GroupCount::Tainted => {
                            those(&|i| facts.marks.closed_at(&i.node_name).is_some())
                        }
                    })
            },
        );
        counts.sum()
    }

    fn spares(&self, name: Option<&str>) -> u32 {
        let facts = self.observer.facts();
        let groups = facts.cloud.groups.values().filter(|it| !it.foreign);
        let groups = if name.is_some() { 1 } else { count(groups) };
        facts.terms.surge.saturating_mul(groups)
    }

    fn of_pods(&self, name: Option<&str>, what: PodCount) -> u32 {
        let story = &self.observer.story;
        let tally = story.tallies.of(name);
        match what {
            // A pod reads as Ready for a moment after its Node has gone.
            PodCount::Running => (tally.iter().flat_map(|tally| &tally.ready))
                .filter(|(node, _)| self.observer.facts().node(node).is_some())
                .map(|(_, pods)| pods)
                .sum(),
            PodCount::Pending => tally.map_or(0, |tally| tally.pending),
            PodCount::Resized => story.demand.resized(name),
            PodCount::Replicas => story.demand.replicas(name),
            PodCount::Reversals => story.demand.reversals(name),
            PodCount::Evicted => story
                .evicted
                .iter()
                .filter(|(workload, _)| name.is_none_or(|name| name == *workload))
                .map(|(_, n)| n)
                .sum(),
        }
    }
}

impl Observer {
    pub(crate) fn census(&self) -> Counts<'_> {
        Counts {
            observer: self,
            cloud: OnceCell::new(),
        }
    }

    /// Whether every instance that ran from the start, and still does, has a Node that can take pods.
    pub(crate) fn first_nodes_are_usable(&self) -> bool {
        let cloud = &self.facts().cloud;
        let is_own = |group| (cloud.groups.get(group)).is_some_and(|it| !it.foreign && !it.is_pool);
        let mut first = cloud.instances.values().filter(|it| {
            it.original && it.phase == nodelab_judge::stream::Phase::Running && is_own(&it.group)
        });
        first.all(|instance| instance.usable_at.is_some())
    }

    /// Whether every pod that has a Node is Ready, or has finished.
    pub(crate) fn bound_pods_are_ready(&self) -> bool {
        let mut pods = self.facts().pods.staying();
        pods.all(|pod| {
            pod.is_ready || pod.shape.node_name().is_none() || !(pod.is_pending || pod.is_workload)
        })
    }

    /// From now on, counts are as if the instances that run had been there from the start.
    pub(crate) fn regard_as_original(&mut self) {
        self.mock.with_world(|world| world.regard_as_original());
        for counts in self.story.groups.values_mut() {
            counts.raised = 0;
        }
    }

    /// The Node that the core closed last, and when.
    pub(crate) fn last_closed(&self) -> Option<(String, Duration)> {
        self.story.last_closed.clone()
    }

    /// Returns the namespaces and names of a workload's pods, with pods on closed nodes last.
    pub(crate) fn pods_of(&self, workload: &str) -> Vec<(String, String)> {
        let facts = self.facts();
        let pods = facts.pods.staying().map(|pod| &pod.shape);
        let pods = pods.filter(|pod| pod.labels().get(WORKLOAD).is_some_and(|it| it == workload));
        let mut pods: Vec<_> = pods.collect();
        let is_closed = |node| facts.marks.closed_at(node).is_some();
        pods.sort_by_key(|pod| (pod.node_name().is_some_and(is_closed), pod.name()));
        let named = pods
            .iter()
            .map(|it| (it.namespace().into(), it.name().into()));
        named.collect()
    }

    /// The names of the Nodes of a group, or else of the one Node.
    pub(crate) fn nodes_of(&self, group: Option<&str>, node: Option<&str>) -> Vec<String> {
        let facts = self.facts();
        let is_meant = |name: &&String| match group {
            Some(group) => (facts.cloud.instances.get(*name)).is_some_and(|it| it.group == group),
            None => node == Some(name.as_str()),
        };
        let names = facts.live_nodes().map(|(name, _)| name);
        names.filter(is_meant).cloned().collect()
    }

    /// The settings, with their limits raised by the nodes that a shared cluster has of its own.
    pub(crate) fn beside_real_nodes(&self, mut settings: CoreSettings) -> CoreSettings {
        let nodes = || self.facts().live_nodes().map(|(_, node)| node);
        let real = || nodes().filter(|node| node.shape.label(OWNED).is_none());
        let sum = |amount: fn(&Node) -> i64, unit: u64| {
            let total = real().map(amount).sum::<i64>().unsigned_abs();
            u32::try_from(total.div_ceil(unit)).unwrap_or(u32::MAX)
        };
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
