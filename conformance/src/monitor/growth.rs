//! Invariants of resizing: within-limits, no-futile-growth, no-runaway, and hands-off for groups.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use nodelab_mock_cloud::Phase;
use nodelab_scheduling::{NodeShape, PodShape, Snapshot};

use super::{
    Monitor, Pending,
    cloud::{CoreRequest, GroupFacts},
    cluster::Wait,
};
use crate::Invariant;

/// A Node reports less than its machine's nominal memory, and a core may count either.
pub(super) const MEMORY_SEEN_PERCENT: i64 = 85;
pub(super) const MOST_USELESS_LAUNCHES: usize = 3;

/// A rise of a target, with what was on its way at the time.
pub(super) struct Raise {
    request: CoreRequest,
    at: Duration,
    group: String,
    from: u32,
    to: u32,
    /// For each group, the places that have no instance yet and the Node names of young instances.
    coming: BTreeMap<String, (usize, Vec<String>)>,
}

/// Whether a pod fits an empty node like one of these.
pub(super) fn fits_any(pod: &PodShape, nodes: &Snapshot) -> bool {
    let prepared = nodes.prepare(pod);
    nodes.nodes().any(|node| prepared.admits(node))
}

/// Remembers a test's answers for unbound pods, most of which are replicas of a few.
pub(super) fn once_a_class<'a>(
    test: impl Fn(&PodShape) -> bool,
) -> impl FnMut(&'a PodShape) -> bool {
    let mut known = HashMap::new();
    move |pod| *known.entry(pod.class()).or_insert_with(|| test(pod))
}

pub(super) fn snapshot_of(nodes: impl Iterator<Item = NodeShape>) -> Snapshot {
    let mut snapshot = Snapshot::new();
    nodes
        .enumerate()
        .for_each(|(index, node)| snapshot.add_node(node.named(&format!("model-{index}"))));
    snapshot
}

impl GroupFacts {
    /// The most that any template could promise: the whole machine, with nothing reserved.
    fn at_best(&self) -> Snapshot {
        snapshot_of(self.models.iter().cloned().map(|mut node| {
            node.allocatable = node.capacity.clone();
            node.allocatable
                .set("memory", self.described.memory_mib << 20);
            node
        }))
    }

    /// What any core must believe of a new node: only advertised labels, and a margin on memory.
    pub(super) fn at_least(&self) -> impl Iterator<Item = NodeShape> {
        self.models.iter().cloned().map(|mut node| {
            node.allocatable.set(
                "memory",
                node.allocatable.memory().min(self.least_memory) / 100 * 94,
            );
            node.allocatable.set("ephemeral-storage", 0);
            std::sync::Arc::make_mut(&mut node.labels)
                .retain(|key, _| !self.hidden_labels.contains(key));
            node
        })
    }
}

impl Monitor {
    pub(super) fn core_resized(&mut self, request: CoreRequest, name: &str, from: u32, to: u32) {
        let Some(group) = self.cloud.groups.get(name) else {
            return;
        };
        let (min, max) = (group.described.min, group.described.max);
        let change = format!("the core took {name} from {from} to {to}");
        if group.described.foreign {
            return self.violated(
                Invariant::HandsOff,
                request.at,
                format!("{change}, which belongs to another cluster"),
            );
        }
        if self.cloud.windows.contains_key(&request.seq) {
            return;
        }
        let is_outside = (to > max && to > from) || (to < min && to < from);
        if is_outside && !self.cloud.overtaken.contains_key(&request.seq) {
            self.violated(
                Invariant::WithinLimits,
                request.at,
                format!("{change}, outside {min}..{max}"),
            );
        }
        if to > from {
            if let Some(limit) = self.limit_passed(request.at, None) {
                self.violated(
                    Invariant::WithinLimits,
                    request.at,
                    format!("{change}, which makes {limit}"),
                );
            }
            let raise = Raise {
                request,
                at: self.now(),
                group: name.into(),
                from,
                to,
                coming: self.coming(),
            };
            self.judge_later(Pending::Growth(raise));
        }
    }

    /// The limit that the targets pass. With `one_more`, whether any core could think that a
    /// further node with these CPUs and MiB would pass it.
    pub(super) fn limit_passed(
        &self,
        at: Duration,
        one_more: Option<(u32, i64)>,
    ) -> Option<String> {
        let since = at.saturating_sub(self.lookback(at));
        let memory_percent = if one_more.is_some() {
            100
        } else {
            MEMORY_SEEN_PERCENT
        };
        let sizes = self.cloud.own_groups().map(|(name, group)| {
            let unseen = group
                .surprises
                .iter()
                .filter(|at| one_more.is_none() && **at >= since)
                .count();
            let machine = (group.described.cpu, group.described.memory_mib);
            let mut size = (group.target as usize).saturating_sub(unseen);
            if self.terms.settings.node_pools && one_more.is_none() {
                // A core that follows NodePools reads no group, and knows one only by its Nodes.
                let joined = self.cloud.instances.iter().filter(|(node, it)| {
                    it.group == *name
                        && self.cluster.nodes.contains_key(*node)
                        && (it.original || it.registered_at.is_some_and(|at| at < since))
                });
                size = size.min(joined.count());
            }
            (machine, size as i64)
        });
        let in_pools = self
            .bought(None, one_more.is_some())
            .map(|it| ((it.cpu, it.memory_mib), 1));
        let strangers = self
            .cluster
            .nodes
            .keys()
            .filter(|name| one_more.is_some() && name.starts_with("foreign-"))
            .count() as i64;
        let (mut nodes, mut cpus, mut memory_mib) = (strangers, strangers, strangers << 10);
        for ((cpu, mib), size) in sizes
            .chain(in_pools)
            .chain(one_more.map(|machine| (machine, 1)))
        {
            nodes += size;
            cpus += size * i64::from(cpu);
            memory_mib += size * mib * memory_percent / 100;
        }
        let settings = &self.terms.settings;
        let limits = [
            (settings.max_nodes, nodes, "nodes"),
            (settings.max_cpus, cpus, "CPUs"),
            (settings.max_memory_gib, memory_mib >> 10, "GiB"),
        ];
        limits.into_iter().find_map(|(limit, total, unit)| {
            limit
                .filter(|limit| total > i64::from(*limit))
                .map(|limit| format!("{total} {unit} against a limit of {limit}"))
        })
    }

    /// What a core should still be waiting for: nothing that has failed or is nearly overdue.
    fn coming(&self) -> BTreeMap<String, (usize, Vec<String>)> {
        let provision = self.terms.timers.provision;
        let is_recent = |at: Duration| at + provision.mul_f64(0.9) > self.now();
        let hopeful = self
            .cloud
            .own_groups()
            .filter(|(_, group)| !group.failed_at.is_some_and(is_recent));
        let unfilled = |group: &GroupFacts| {
            if is_recent(group.raised_at) {
                group.target as usize
            } else {
                0
            }
        };
        let mut coming: BTreeMap<_, _> = hopeful
            .map(|(name, group)| (name.clone(), (unfilled(group), Vec::new())))
            .collect();
        for (name, instance) in self
            .cloud
            .instances
            .iter()
            .filter(|(_, i)| i.phase.counts_toward_target())
        {
            let Some((unfilled, young)) = coming.get_mut(&instance.group) else {
                continue;
            };
            *unfilled = unfilled.saturating_sub(1);
            let is_starting = matches!(instance.phase, Phase::Creating | Phase::Running)
                && instance.usable_at.is_none();
            young.extend(
                (is_starting && !instance.original && is_recent(instance.requested_at))
                    .then(|| name.clone()),
            );
        }
        coming
    }

    pub(super) fn judge_growth(&mut self, raise: &Raise) {
        let Some(group) = self.cloud.groups.get(&raise.group) else {
            return;
        };
        let Raise {
            request,
            group: name,
            from,
            to,
            ..
        } = raise;
        let since = request.at.saturating_sub(self.lookback(request.at));
        let replacements = group.duds_ended.iter().filter(|at| **at >= since).count();
        let allowance = replacements
            + self.terms.surge as usize
            + group.described.min.saturating_sub(*from) as usize;
        if (to - from) as usize <= allowance || group.models.is_empty() {
            return;
        }
        let waiting: Vec<_> = self
            .cluster
            .waits
            .values()
            .filter(|wait| wait.until.is_none_or(|until| until >= since))
            .collect();
        let best = group.at_best();
        let helped: Vec<_> = {
            let mut may_fit = once_a_class(|pod| fits_any(pod, &best));
            let waits = waiting.iter().copied();
            waits.filter(|wait| may_fit(&wait.alone)).collect()
        };
        let change = format!("the core raised {name} from {from} to {to}");
        if helped.is_empty() {
            let why = match waiting
                .first()
                .and_then(|wait| Some((wait, best.fits(&wait.alone, "model-0").err()?)))
            {
                Some((wait, misfit)) => {
                    format!("no pending pod fits it ({}: {misfit})", wait.alone.name())
                }
                None => "no pod was pending".into(),
            };
            return self.violated(
                Invariant::NoFutileGrowth,
                request.at,
                format!("{change}, though {why}"),
            );
        }
        let (coming, pods) = self.coming_against_pods(raise, since, &helped, &waiting);
        // A resize that landed late, or a new process reading a lagging cloud, could not know.
        let recently = |at: Option<Duration>| at.is_some_and(|at| at >= since);
        let was_blind = raise.at > request.at + self.terms.timers.scan
            || (recently(self.restarted_at) && recently(self.cloud.stale_read_at));
        let is_useless = self.has_proved_useless(request.at, &helped, |it| it.group == *name);
        if coming > pods + allowance && !was_blind {
            self.violated(
                Invariant::NoRunaway,
                request.at,
                format!(
                    "{change}, which makes {coming} nodes on their way for {pods} pending pods"
                ),
            );
        }
        if let Some(group) = self.cloud.groups.get_mut(name).filter(|_| is_useless) {
            group
                .useless_launches
                .retain(|at| *at + self.terms.timers.backoff > raise.at);
            group
                .useless_launches
                .extend((*from..*to).map(|_| raise.at));
            let launches = group.useless_launches.len();
            if launches > MOST_USELESS_LAUNCHES {
                let why = format!(
                    "{launches} launches in one backoff period, while an empty node of it is no use to the pending pods"
                );
                self.violated(
                    Invariant::NoRunaway,
                    request.at,
                    format!("{change}, which makes {why}"),
                );
            }
        }
    }

    /// The nodes on their way in groups that would surely do for the same pods, and all the pods
    /// that could claim them.
    fn coming_against_pods(
        &self,
        raise: &Raise,
        since: Duration,
        helped: &[&Wait],
        waiting: &[&Wait],
    ) -> (usize, usize) {
        let would_do = |(name, group): &(&String, &GroupFacts)| {
            **name == raise.group || {
                let least = snapshot_of(group.at_least().take(1));
                let mut fits = once_a_class(|pod| fits_any(pod, &least));
                helped
                    .iter()
                    .all(|wait| !wait.has_ties && fits(&wait.alone))
            }
        };
        let groups: Vec<_> = self.cloud.own_groups().filter(would_do).collect();
        let coming_in = |(name, group): &(&String, &GroupFacts)| {
            let Some((unfilled, young)) = raise.coming.get(*name) else {
                return 0;
            };
            let starting = young.iter().filter(|node| {
                self.cloud
                    .instances
                    .get(*node)
                    .is_some_and(|i| i.usable_at.is_none())
            });
            (unfilled + starting.count())
                .saturating_sub(group.surprises.iter().filter(|at| **at >= since).count())
        };
        let coming = groups
            .iter()
            .map(coming_in)
            .sum::<usize>()
            .max((raise.to - raise.from) as usize);
        let bests: Vec<_> = groups.iter().map(|(_, group)| group.at_best()).collect();
        let mut may_fit = once_a_class(|pod| bests.iter().any(|best| fits_any(pod, best)));
        let pods = waiting.iter().filter(|wait| may_fit(&wait.alone));
        (coming, pods.count())
    }

    /// Whether a new node like those asked for stands empty beside the very pods that they are for.
    pub(super) fn has_proved_useless(
        &self,
        asked_at: Duration,
        helped: &[&Wait],
        is_alike: impl Fn(&super::cloud::InstanceFacts) -> bool,
    ) -> bool {
        let long_ago = asked_at.saturating_sub(self.lookback(asked_at));
        let is_idle = |(name, instance): (&String, &super::cloud::InstanceFacts)| {
            is_alike(instance)
                && instance.phase == Phase::Running
                && !instance.original
                && !instance.ran_workload
                && instance.usable_at.is_some_and(|at| at < long_ago)
                && self
                    .cluster
                    .nodes
                    .get(name)
                    .is_some_and(|node| node.is_ready && node.marks.is_empty())
        };
        helped
            .iter()
            .all(|wait| wait.from < long_ago && wait.until.is_none())
            && self.cloud.instances.iter().any(is_idle)
    }
}
