//! The census of one group.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use nodelab_provider_api::{Instance, InstanceId, InstanceState};
use tokio::time::Instant;

use super::{Census, Claim, Group, Match, Member, Policy, Status, Unlisted, doubts, matching};
use crate::{
    names,
    observe::{
        cloud::{CloudGroup, GroupId, Reading},
        cluster::{Key, NodeRecord, Readiness, Store},
        memory::{Failure, GroupMemory, Host, Memory, NodeMemory, Outcome, Pause, Progress},
        template::{self, Blueprint},
    },
    settings::Settings,
};

type Nodes = HashMap<Key, NodeMemory>;

pub(super) struct Count<'a> {
    id: &'a GroupId,
    cloud: &'a CloudGroup,
    reading: &'a Reading,
    cluster: &'a Store,
    settings: &'a Settings,
    census: &'a Census,
    policy: Policy,
    now: Instant,
}

/// Returns the id by which writes to the group refer to an instance.
fn handle(instance: &Instance) -> Option<InstanceId> {
    instance
        .id
        .clone()
        .or_else(|| instance.cloud_name.as_deref().map(InstanceId::from))
}

impl<'a> Count<'a> {
    pub(super) fn new(
        id: &'a GroupId,
        cloud: &'a CloudGroup,
        reading: &'a Reading,
        cluster: &'a Store,
        settings: &'a Settings,
        census: &'a Census,
    ) -> Self {
        let policy = Policy::new(&reading.options, settings);
        Self {
            id,
            cloud,
            reading,
            cluster,
            settings,
            census,
            policy,
            now: census.now,
        }
    }

    pub(super) fn run(
        &self,
        matches: Vec<Option<Match>>,
        claim: Claim,
        all: &mut Memory,
    ) -> (Group, Option<Failure>) {
        let reading = self.reading;
        let advertised = self.cloud.advertised.as_ref();
        let memory = all.groups.entry(self.id.clone()).or_default();
        let ids = || reading.instances.iter().filter_map(handle);
        all.inherited
            .hand_over(self.id, memory, advertised, ids(), self.settings, self.now);
        if let Some(advertised) = advertised {
            memory.learning.check_basis(advertised, ids());
        }
        if self.cloud.is_current {
            memory
                .repair
                .take_if(|progress| *progress == Progress::Ended);
            all.removals.retain(|_, removal| {
                removal.group != *self.id || removal.progress == Progress::Running
            });
        }

        let mut members = self.members(matches, claim, memory, &mut all.nodes);
        self.learn(&members, memory, &mut all.nodes);
        let target = self.follow_request(memory, &members);
        members.extend((reading.target..target).map(|_| Member::promised()));
        let news = self.note_failures(&members, memory);

        let unlisted = Unlisted::count((self.id, self.cloud), self.census, memory, &all.nodes);

        let is_writing = memory.repair.is_some()
            || memory.request.is_some_and(|request| {
                matches!(request.outcome, Outcome::Awaited | Outcome::Accepted)
            });
        let group = Group {
            id: self.id.clone(),
            name: reading.name.clone(),
            bounds: reading.bounds,
            target,
            policy: self.policy,
            members,
            claim,
            unlisted,
            problem: self.cloud.problem.clone(),
            is_settled: self.cloud.is_current && !is_writing,
            backoff: memory
                .backoff
                .cause(self.now)
                .or(memory.growth_pause.cause(self.now))
                .cloned(),
            expected: memory.learning.expected(advertised),
            template_problem: self.cloud.template_problem.clone(),
            on_trial: if memory.learning.is_trial_due(self.settings, self.now) {
                advertised.cloned()
            } else {
                None
            },
            price: self.cloud.price,
            origin: self.cloud.origin.clone(),
        };
        let cloud = (self.id, self.cloud);
        doubts::keep_closed(cloud, &group.members, all, self.settings, self.now);
        (group, news)
    }

    fn members(
        &self,
        matches: Vec<Option<Match>>,
        claim: Claim,
        memory: &mut GroupMemory,
        nodes: &mut Nodes,
    ) -> Vec<Member> {
        let instances = &self.reading.instances;
        // The cloud is taken to fill the oldest places first.
        let unnamed = instances
            .iter()
            .filter(|instance| handle(instance).is_none())
            .count();
        memory
            .unnamed
            .drain(..memory.unnamed.len().saturating_sub(unnamed));
        memory.unnamed.resize(unnamed, self.now);
        let mut places = memory.unnamed.iter().copied();
        let earlier = std::mem::take(&mut memory.nodeless);
        let orphans = std::mem::take(&mut memory.orphans);

        if memory.joined.len() > instances.len() {
            let listed: BTreeSet<_> = instances.iter().filter_map(handle).collect();
            memory.joined.retain(|id| listed.contains(id));
        }

        let mut members = Vec::with_capacity(instances.len());
        for (instance, matched) in instances.iter().zip(matches) {
            let id = handle(instance);
            if matched.is_some()
                && let Some(id) = &id
                && !memory.joined.contains(id)
            {
                memory.joined.insert(id.clone());
            }
            let mut nodeless = None;
            let status = if let Some(Match { node, .. }) = &matched {
                nodes
                    .get_mut(node.name())
                    .map_or(Status::Starting, |known| {
                        let is_working = node.readiness == Readiness::Ready
                            && instance.state == InstanceState::Running;
                        known.host = match &id {
                            Some(id) if is_working => Some(Host {
                                group: self.id.clone(),
                                instance: id.clone(),
                                incarnation: instance.incarnation,
                            }),
                            _ => None,
                        };
                        self.node_status(node, known)
                    })
            } else {
                let since = match &id {
                    Some(id) => earlier.get(id).copied(),
                    None => places.next(),
                };
                let since = since.unwrap_or(self.now);
                if instance.state.counts_toward_target()
                    && let Some(id) = id.clone()
                {
                    memory.nodeless.insert(id, since);
                }
                nodeless = Some((Box::new(instance.clone()), self.now - since));
                let orphan = id.as_ref().and_then(|id| orphans.get_key_value(id));
                let orphan = orphan.filter(|(_, incarnation)| {
                    instance.state == InstanceState::Running
                        && instance.incarnation == **incarnation
                });
                (memory.orphans).extend(orphan.map(|(id, it)| (id.clone(), *it)));
                self.nodeless_status(instance, since, (claim, orphan.is_some()), nodes)
            };
            let status = match &instance.state {
                InstanceState::Deleting => Status::Leaving,
                InstanceState::Standby => Status::Standby,
                InstanceState::Stopped => Status::Stopped,
                _ => status,
            };
            // A machine that comes back from the warm pool starts all over.
            if status == Status::Standby
                && let Some(Match { node, .. }) = &matched
            {
                nodes.insert(
                    node.name().clone(),
                    NodeMemory::newborn(&node.uid, self.now),
                );
            }
            members.push(Member {
                id,
                status,
                matched,
                nodeless,
            });
        }
        members
    }

    fn nodeless_status(
        &self,
        instance: &Instance,
        since: Instant,
        (claim, is_orphan): (Claim, bool),
        nodes: &Nodes,
    ) -> Status {
        let could_be = |node: &NodeRecord| {
            // One with a providerID of its own that was there long before is someone else's.
            let is_older = node.provider_id.is_some()
                && nodes
                    .get(node.name())
                    .is_some_and(|known| since - known.first_seen > self.policy.provision_time);
            !is_older
                && matching::could_be_anonymous(instance, node, self.cloud.advertised.as_ref())
        };
        match &instance.state {
            InstanceState::Failed(error) => Status::Failed(error.clone()),
            _ if is_orphan => Status::Spared("its Node was deleted while it was ready"),
            _ if self.now - since < self.policy.provision_time => Status::Provisioning,
            InstanceState::Requested => Status::Overdue,
            _ if claim != Claim::Ours => {
                Status::Spared("nothing shows that its group is meant for this cluster")
            }
            _ if instance.has_joined => Status::Spared("the cloud says that it has a Node"),
            InstanceState::Running
                if self
                    .census
                    .ungrouped_nodes
                    .iter()
                    .any(|node| could_be(node)) =>
            {
                Status::Spared("it may be a Node that nothing ties to it")
            }
            _ => Status::Overdue,
        }
    }

    fn node_status(&self, node: &NodeRecord, known: &mut NodeMemory) -> Status {
        let shape = &node.shape;
        let has_gpu_label = self
            .census
            .gpu_label
            .as_ref()
            .is_some_and(|label| shape.labels.contains_key(label));
        let is_promised_gpus = !known.has_started
            && self
                .cloud
                .advertised
                .as_ref()
                .is_some_and(|template| names::offers_gpus(&template.shape.allocatable));
        let lacks_gpus =
            (has_gpu_label || is_promised_gpus) && !names::offers_gpus(&shape.allocatable);
        let is_tainted = shape
            .taints
            .iter()
            .any(|taint| self.settings.taints.is_startup(&taint.key));
        // With no pod waiting, such a node is as good as ready, and may go as any unneeded one.
        let is_held_back = |expected: &Blueprint| {
            !known.has_started
                && (self.cluster.waiting.values()).any(|pod| pod.is_workload(self.settings))
                && !known.is_preexisting
                && shape
                    .taints
                    .iter()
                    .any(|taint| template::is_undeclared(taint, expected))
                && self
                    .cluster
                    .workload_on(node.name(), self.settings)
                    .next()
                    .is_none()
        };
        let lacks_pool = self.cloud.origin.is_some()
            && (node.awaits_registration()
                || self.cloud.advertised.as_ref().is_some_and(is_held_back));
        if node.readiness == Readiness::Ready && !lacks_gpus && !is_tainted && !lacks_pool {
            known.has_started = true;
            return Status::Ready;
        }
        // A new node can report Ready a moment before it is found to lack a network.
        let has_relapsed = || {
            known.is_new
                && node.readiness != Readiness::Unreachable
                && self
                    .cluster
                    .workload_on(node.name(), self.settings)
                    .next()
                    .is_none()
        };
        match (
            known.has_started,
            self.now - known.first_seen < self.policy.startup_time,
        ) {
            (false, true) => {
                known.is_new = true;
                Status::Starting
            }
            (false, false) => Status::NeverReady,
            (true, true) if has_relapsed() => Status::Starting,
            (true, _) => Status::Unready,
        }
    }

    fn learn(&self, members: &[Member], memory: &mut GroupMemory, nodes: &mut Nodes) {
        let advertised = self.cloud.advertised.as_ref();
        let mut existing = Vec::new();
        for member in members
            .iter()
            .filter(|member| member.status == Status::Ready)
        {
            let (Some(id), Some(node)) = (&member.id, member.node()) else {
                continue;
            };
            let Some(known) = nodes.get_mut(node.name()) else {
                continue;
            };
            let is_news = known.is_new && !std::mem::replace(&mut known.has_taught, true);
            if is_news {
                memory.backoff.streak = 0;
            }
            if (memory.learning.has_lesson() && !is_news) || !memory.learning.can_learn_from(id) {
                continue;
            }
            if is_news {
                let blueprint = Blueprint::observed(node, self.cluster, &self.settings.taints);
                memory.learning.learn(node, blueprint, advertised, self.now);
            } else {
                existing.push(node);
            }
        }
        let has_asked = advertised.is_some() || self.cloud.template_problem.is_some();
        if has_asked && !memory.learning.has_lesson() {
            memory.learning.learn_from_existing(
                existing.into_iter(),
                advertised,
                (self.cluster, self.settings),
                self.now,
            );
        }
        memory
            .learning
            .review(self.cluster, self.settings, self.now);
    }

    /// Returns the target to reckon with.
    fn follow_request(&self, memory: &mut GroupMemory, members: &[Member]) -> u32 {
        let target = self.reading.target;
        let Some(request) = &mut memory.request else {
            return target;
        };
        let is_shown = target >= request.target;
        match request.outcome {
            Outcome::Accepted if self.cloud.is_current => request.outcome = Outcome::Confirmed,
            Outcome::Unknown if is_shown => {
                request.outcome = Outcome::Confirmed;
                memory.growth_pause = Pause::default();
            }
            _ => {}
        }
        let has_lapsed = self.now - request.since >= self.settings.benefit_of_doubt();
        // The cloud may sit on an increase that it accepted, and carry it out much later.
        let may_land = (request.shown_by(self.settings))
            .is_some_and(|shown_by| self.cloud.at_rest_at < Some(shown_by))
            && self.now - request.since < self.policy.provision_time;
        let is_on_its_way = members
            .iter()
            .any(|member| member.status == Status::Provisioning);
        match request.outcome {
            Outcome::Awaited | Outcome::Accepted => return target.max(request.target),
            Outcome::Unknown if may_land => {
                return request.target.min(self.reading.bounds.max).max(target);
            }
            Outcome::Confirmed if !has_lapsed && is_shown && is_on_its_way => {}
            Outcome::Unknown | Outcome::Confirmed => memory.request = None,
        }
        target
    }

    fn note_failures(&self, members: &[Member], memory: &mut GroupMemory) -> Option<Failure> {
        let failed = || {
            members
                .iter()
                .map(|member| &member.status)
                .filter(|status| status.has_failed())
        };
        let late =
            |what: &str, limit: Duration| Failure::timeout(format!("{what} within {limit:?}"));
        let before = std::mem::replace(&mut memory.failed_members, failed().count());
        if memory.failed_members == 0 && memory.repair_pause.cause(self.now).is_none() {
            memory.repair_pause = Pause::default();
        }
        let failure = match &self.reading.increase_failure {
            Some(error) if self.cloud.is_current && !memory.knows_of_undone_increase => {
                memory.knows_of_undone_increase = true;
                error.into()
            }
            _ if memory.failed_members <= before => return None,
            _ => match failed().min_by_key(|status| !matches!(status, Status::Failed(_)))? {
                Status::Failed(error) => error.into(),
                Status::NeverReady => late("a Node did not become ready", self.policy.startup_time),
                _ => late("an instance did not register", self.policy.provision_time),
            },
        };
        memory
            .backoff
            .fail(Failure::clone(&failure), &self.settings.backoff, self.now);
        Some(failure)
    }
}
