//! The cloud's instances joined with the cluster's Nodes: the state of every machine, now.

mod claim;
mod count;
mod doubts;
mod matching;
mod sizes;
mod unlisted;

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::Duration,
};

use nodelab_provider_api::{Bounds, Error, GroupOptions, Instance, InstanceId, InstanceState};
use tokio::time::Instant;

pub(crate) use claim::Claim;
pub(crate) use matching::{Basis, Match, may_be};
use unlisted::Unlisted;

use crate::{
    names,
    observe::{
        cloud::{Cloud, GroupId, Menu, Origin},
        cluster::{Key, NodeRecord, Readiness, Store},
        memory::{CATALOGUE, Failure, Memory, NodeMemory},
        template::Blueprint,
    },
    settings::{Settings, Unready},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Status {
    /// It has no Node yet, and is still in time.
    Provisioning,
    /// It has no Node, and its time is up.
    Overdue,
    /// Its time is up, but nothing proves that it failed to join, for this reason.
    Spared(&'static str),
    Failed(Error),
    /// Its Node cannot take pods yet, and is still in time.
    Starting,
    /// Its Node ran out of time to start.
    NeverReady,
    Ready,
    Unready,
    Stopped,
    Standby,
    Leaving,
}

impl Status {
    pub(crate) fn has_failed(&self) -> bool {
        matches!(self, Self::Overdue | Self::Failed(_) | Self::NeverReady)
    }
}

/// An instance, or a place in a group's target that no instance fills yet.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) id: Option<InstanceId>,
    pub(crate) status: Status,
    pub(crate) matched: Option<Match>,
    /// For one without a Node, all that the cloud says of it and how long it has had none.
    pub(crate) nodeless: Option<(Box<Instance>, Duration)>,
}

impl Member {
    pub(crate) fn node(&self) -> Option<&Arc<NodeRecord>> {
        self.matched.as_ref().map(|matched| &matched.node)
    }

    fn promised() -> Self {
        let instance = Box::new(Instance::unnamed(InstanceState::Requested));
        Self {
            id: None,
            status: Status::Provisioning,
            matched: None,
            nodeless: Some((instance, Duration::ZERO)),
        }
    }
}

/// The settings that a group can override.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    pub(crate) utilization_threshold: f64,
    pub(crate) gpu_utilization_threshold: f64,
    pub(crate) ignores_daemons: bool,
    pub(crate) unneeded_time: Duration,
    pub(crate) unready_time: Duration,
    pub(crate) provision_time: Duration,
    pub(crate) startup_time: Duration,
}

impl Policy {
    fn new(own: &GroupOptions, settings: &Settings) -> Self {
        // A remote provider's zero is a field that it left out; no machine starts in no time.
        let stated = |time: Option<Duration>| time.filter(|time| !time.is_zero());
        Self {
            utilization_threshold: own
                .scale_down_utilization_threshold
                .unwrap_or(settings.shrinking.utilization_threshold),
            gpu_utilization_threshold: own
                .scale_down_gpu_utilization_threshold
                .unwrap_or(settings.shrinking.gpu_utilization_threshold),
            ignores_daemons: own
                .ignore_daemonsets_utilization
                .unwrap_or(settings.shrinking.ignore_daemonsets_utilization),
            unneeded_time: own
                .scale_down_unneeded_time
                .unwrap_or(settings.shrinking.unneeded_time),
            unready_time: own
                .scale_down_unready_time
                .unwrap_or(settings.shrinking.unready_time),
            provision_time: stated(own.max_node_provision_time)
                .unwrap_or(settings.new_nodes.provision_time),
            startup_time: stated(own.max_node_startup_time)
                .unwrap_or(settings.new_nodes.startup_time),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Group {
    pub(crate) id: GroupId,
    pub(crate) name: String,
    pub(crate) bounds: Bounds,
    /// Including an increase that the cloud does not show yet.
    pub(crate) target: u32,
    pub(crate) policy: Policy,
    pub(crate) members: Vec<Member>,
    pub(crate) claim: Claim,
    pub(crate) unlisted: Unlisted,
    /// Why it could not be read; the rest is then as last seen.
    pub(crate) problem: Option<Error>,
    /// Whether this is known to be the group as it is, with no write of ours unaccounted for.
    pub(crate) is_settled: bool,
    pub(crate) backoff: Option<Failure>,
    pub(crate) expected: Option<Blueprint>,
    pub(crate) template_problem: Option<Error>,
    /// The advertised template, if it is due to be tested again with one launch.
    pub(crate) on_trial: Option<Blueprint>,
    pub(crate) price: Option<f64>,
    /// `None` for one of the cloud's own groups.
    pub(crate) origin: Option<Origin>,
}

impl Group {
    pub(crate) fn pool(&self) -> Option<&Key> {
        self.origin.as_ref().map(|origin| &origin.pool)
    }

    pub(crate) fn count(&self, status: &Status) -> usize {
        self.members
            .iter()
            .filter(|member| member.status == *status)
            .count()
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = (&Member, &Arc<NodeRecord>)> {
        self.members
            .iter()
            .filter_map(|member| Some((member, member.node()?)))
    }

    pub(crate) fn is_growing(&self) -> bool {
        self.members
            .iter()
            .any(|member| matches!(member.status, Status::Provisioning | Status::Starting))
    }

    pub(crate) fn is_healthy(&self, allowed: &Unready) -> bool {
        !allowed.is_exceeded(self.count(&Status::Unready), self.nodes().count())
    }
}

#[derive(Debug)]
pub(crate) struct Census {
    pub(crate) date: k8s_openapi::jiff::Timestamp,
    pub(crate) now: Instant,
    pub(crate) groups: Vec<Group>,
    /// Groups that have never been readable.
    pub(crate) unread: Vec<(GroupId, Error)>,
    /// Nodes that are in no group.
    pub(crate) ungrouped_nodes: Vec<Arc<NodeRecord>>,
    pub(crate) gpu_label: Option<String>,
    /// The failures that this census was the first to see.
    pub(crate) news: Vec<(GroupId, Failure)>,
    /// `None` unless nodes come from the catalogue.
    pub(crate) menu: Option<Arc<Menu>>,
    /// Whether the catalogue's machines could not be listed, so that they are as last seen.
    pub(crate) is_blind: bool,
    pub(crate) sizes: sizes::Sizes,
}

impl Census {
    /// Counts every machine, and brings the timers, backoffs and lessons in `memory` up to date.
    pub(crate) fn take(
        cluster: &Store,
        cloud: &Cloud,
        memory: &mut Memory,
        settings: &Settings,
        now: Instant,
    ) -> Self {
        note_nodes(cluster, memory, settings, now);
        memory.groups.retain(|id, _| cloud.groups.contains_key(id));
        memory
            .removals
            .retain(|_, removal| cloud.groups.contains_key(&removal.group));
        let matches = matching::pair(cluster, cloud);
        let claims = claim::weigh(cloud, &matches.groups, memory);
        let mut census = Self {
            now,
            date: settings.date(now),
            groups: Vec::with_capacity(cloud.groups.len()),
            unread: Vec::new(),
            ungrouped_nodes: matches.ungrouped_nodes,
            gpu_label: cloud.gpu_label.clone(),
            news: Vec::new(),
            menu: cloud.menu.clone(),
            is_blind: cloud.is_blind,
            sizes: sizes::Sizes::default(),
        };
        for ((id, group), matches) in cloud.groups.iter().zip(matches.groups) {
            match &group.reading {
                Some(reading) => {
                    let count = count::Count::new(id, group, reading, cluster, settings, &census);
                    let scope = group.origin.as_ref().map_or(&**id, |_| CATALOGUE);
                    let (group, news) = count.run(matches, claims[scope], memory);
                    census.groups.push(group);
                    census
                        .news
                        .extend(news.map(|failure| (id.clone(), failure)));
                }
                None => census
                    .unread
                    .extend(group.problem.clone().map(|error| (id.clone(), error))),
            }
        }
        if census.menu.is_some() {
            census.sizes = sizes::Sizes::learn(&mut census.groups, cloud, memory);
            census.note_workloads(cluster, memory, settings);
        }
        memory.has_counted = true;
        census
    }

    pub(crate) fn group(&self, id: &str) -> Option<&Group> {
        let place = self.groups.binary_search_by(|group| (*group.id).cmp(id));
        self.groups.get(place.ok()?)
    }

    /// Notes when each node last became ready, or gained or lost a pod.
    fn note_workloads(&self, cluster: &Store, memory: &mut Memory, settings: &Settings) {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        for (member, node) in self.groups.iter().flat_map(Group::nodes) {
            let pods = cluster.workload_on(node.name(), settings);
            let workload = (member.status == Status::Ready)
                .then(|| pods.fold(0, |all, pod| all ^ hasher.hash_one((&pod.key, &pod.uid))));
            if let Some(known) = memory.nodes.get_mut(node.name())
                && std::mem::replace(&mut known.workload, workload) != workload
            {
                known.workload_changed_at = self.now;
            }
        }
    }

    /// Returns whether few enough nodes are unready. Machines that are stopped, leaving or never ready do not
    /// count as unready.
    pub(crate) fn is_healthy(&self, allowed: &Unready) -> bool {
        let ours: usize = self
            .groups
            .iter()
            .map(|group| group.count(&Status::Unready))
            .sum();
        let others = self
            .ungrouped_nodes
            .iter()
            .filter(|node| node.readiness != Readiness::Ready)
            .count();
        let total = self
            .groups
            .iter()
            .map(|group| group.nodes().count())
            .sum::<usize>()
            + self.ungrouped_nodes.len();
        !allowed.is_exceeded(ours + others, total)
    }
}

fn note_nodes(cluster: &Store, memory: &mut Memory, settings: &Settings, now: Instant) {
    memory.nodes.retain(|name, known| {
        let exists = (cluster.nodes.get(name)).is_some_and(|node| node.uid == known.uid);
        if let Some(host) = known.host.take_if(|_| !exists)
            && let Some(group) = memory.groups.get_mut(&host.group)
        {
            group.orphans.insert(host.instance, host.incarnation);
        }
        exists
    });
    if memory.nodes.len() == cluster.nodes.len() {
        return;
    }
    for (name, node) in &cluster.nodes {
        memory.nodes.entry(name.clone()).or_insert_with(|| {
            let mut known = NodeMemory::newborn(&node.uid, now);
            if !memory.has_counted {
                known.is_new = false;
                known.is_preexisting = true;
                known.has_started = node.readiness == Readiness::Unreachable
                    || (node.readiness == Readiness::NotReady
                        && node.age_at_transition > settings.new_nodes.startup_time);
                known.is_half_removed = node.has_taint(names::DELETION_TAINT);
            }
            known
        });
    }
}
