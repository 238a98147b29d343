//! Groups, pools and instances. A pool is a group whose target is the number of its instances.

use std::{collections::BTreeMap, time::Duration};

use super::{Facts, Rules};
use crate::{
    deed::{Deed, Ending, Growth, Resize},
    excuses::View,
    stream::{self, By, Call, Offer, Offering, Phase, Race, Setting, Target},
};

/// What is known of the cloud.
#[derive(Default)]
pub struct Cloud {
    /// The groups by name, and the pools by id.
    pub groups: BTreeMap<String, Group>,
    /// The instances, by Node name. An ended instance stays until another takes its name.
    pub instances: BTreeMap<String, Instance>,
    pub(crate) offers: Vec<Offer>,
    /// The least memory that a Node has offered, by [`Instance::family`].
    pub(super) least_memory: BTreeMap<String, i64>,
    /// The least memory capacity that a Node has reported, by [`Instance::family`].
    pub(super) least_capacity: BTreeMap<String, i64>,
    /// By group and name, the first value of each setting that the core has not put back.
    pub(crate) changed_settings: BTreeMap<(String, String), Option<String>>,
    /// The core's writes, by `seq`.
    writes: BTreeMap<u64, Write>,
}

/// A call of the core that is meant to change something.
#[derive(Clone, Debug)]
pub(crate) struct Write {
    seq: u64,
    pub(crate) at: Duration,
    pub(crate) caller: String,
    /// When the nodes that it adds were asked for: earlier, if it cuts down a size that is stuck.
    asked_at: Duration,
    /// Whether the call sets an absolute size, regardless of the size before.
    pub(crate) is_absolute: bool,
    /// If it fell into a race, the first `seq` that its sender could not have seen.
    pub(crate) unseen_from: Option<u64>,
}

/// A group or a pool.
#[derive(Default)]
pub struct Group {
    /// Whether the group belongs to another cluster.
    pub foreign: bool,
    /// Whether this is a pool and not a group.
    pub is_pool: bool,
    /// The number of machines that the group is told to have.
    pub target: u32,
    /// The rules that the group has had, oldest first. A pool that no NodePool describes has none.
    pub(crate) rules: Vec<Rules>,
    pub(crate) changes: Vec<TargetChange>,
    /// The time of each loss of a machine that the core did not cause.
    pub(crate) losses: Vec<Duration>,
    pub(crate) failed_at: Option<Duration>,
    /// When the node class of this pool last changed.
    pub(super) class_changed_at: Option<Duration>,
    /// The latest size above its target that the cloud has accepted and not yet carried out.
    stuck: Option<Stuck>,
}

#[derive(Clone, Copy)]
struct Stuck {
    size: u32,
    /// When the core asked for that many nodes, or more.
    asked_at: Duration,
}

pub(crate) struct TargetChange {
    pub(crate) seq: u64,
    pub(crate) at: Duration,
    pub(crate) by: i64,
    /// The write that made the change, or `None` if the core did not make it.
    pub(crate) write: Option<Write>,
}

/// One life of an instance.
pub struct Instance {
    /// The instance's group or pool.
    pub group: String,
    /// The instance's providerID.
    pub provider_id: String,
    /// The instance's phase.
    pub phase: Phase,
    /// Whether the instance was there from the start.
    pub original: bool,
    /// When the core asked for the instance, or else when it was created.
    pub asked_at: Duration,
    /// When the instance was first powered on.
    pub running_at: Option<Duration>,
    /// When the instance's Node could first take pods.
    pub usable_at: Option<Duration>,
    /// Whether a workload pod has been bound to the instance's Node.
    pub ran_workload: bool,
    /// The machine type, zone and price that were bought.
    pub offering: Offering,
    /// Instances of one family offer the same memory: those of a group, or of a type in pools.
    pub(crate) family: String,
    pub(crate) created_at: Duration,
    /// The `seq` of its creation, which tells it from others that have had its name.
    pub(crate) serial: u64,
    pub(crate) registered_at: Option<Duration>,
    /// Whether it has been created again after a failure, which a core may still be seeing.
    pub(crate) is_retry: bool,
    /// Whether its Node has stopped being Ready at some time.
    pub(crate) has_lapsed: bool,
    /// Whether the core has deleted its Node, which a finalizer still keeps.
    pub(super) is_node_deleted: bool,
    /// Whether the cloud has said that it will take it away.
    pub(super) is_doomed: bool,
    /// Whether the cloud has advised that it is at risk.
    pub(super) is_at_risk: bool,
    /// When it stopped taking a place in the target, and the `seq` of that.
    pub(crate) left: Option<(Duration, u64)>,
    pub(crate) ended: Option<Ended>,
}

/// The record of an instance that the core has ended.
pub(crate) struct Ended {
    pub(crate) ending: Ending,
    /// Whether it was of no use by then: stopped, unready, or never usable.
    pub(crate) was_unusable: bool,
}

impl Group {
    pub(crate) fn rules(&self) -> Option<&Rules> {
        self.rules.last()
    }

    /// Returns the rules that have been in force at some time since then, the latest first.
    pub(crate) fn rules_since(&self, since: Duration) -> impl Iterator<Item = &Rules> {
        let replaced = self.rules.partition_point(|rules| rules.since < since);
        self.rules[replaced.saturating_sub(1)..].iter().rev()
    }

    /// Returns by how much others changed the target unseen by a write: in a race, or while the write was
    /// stuck.
    pub(crate) fn unseen_by(&self, write: &Write) -> i64 {
        let is_unseen = |change: &&TargetChange| {
            change.seq >= write.unseen_from.unwrap_or(write.seq)
                && (change.write.as_ref()).is_none_or(|other| other.caller != write.caller)
        };
        self.changes.iter().filter(is_unseen).map(|it| it.by).sum()
    }

    /// The core's own rises that the sender of a write could not know of: those that were asked
    /// for later, and other replicas' that were hidden.
    pub(super) fn unknown_to(
        &self,
        own: &Write,
        view: &View,
    ) -> impl Iterator<Item = &TargetChange> {
        self.changes.iter().filter(move |change| {
            let is_hidden = view.others_hidden_from.is_some_and(|at| change.at >= at)
                || (view.is_raced && own.unseen_from.is_some_and(|seq| change.seq >= seq));
            let is_unknown =
                |other: &Write| other.at > own.at || (other.caller != own.caller && is_hidden);
            change.by > 0 && change.write.as_ref().is_some_and(is_unknown)
        })
    }

    /// Returns how many places the sender of a write could not know of. For a group, which fills places by
    /// itself, that includes the places that others added and the machines that it lost.
    pub(super) fn places_unknown_to(&self, own: &Write, view: &View) -> i64 {
        let raised: i64 = self.unknown_to(own, view).map(|change| change.by).sum();
        match self.is_pool {
            true => raised,
            false => raised + self.outside_changes_since(view.since),
        }
    }

    /// Counts the places that others have added since then, and the machines that the group has lost.
    pub(crate) fn outside_changes_since(&self, since: Duration) -> i64 {
        let by_others = (self.changes.iter()).filter(|it| it.write.is_none() && it.at >= since);
        let losses = self.losses.iter().filter(|at| **at >= since);
        by_others.map(|it| it.by.max(0)).sum::<i64>() + losses.count() as i64
    }
}

impl Cloud {
    pub(super) fn take_race(&mut self, race: &Race) {
        if let Some(write) = self.writes.get_mut(&race.call) {
            write.unseen_from = Some(race.since.min(write.unseen_from.unwrap_or(u64::MAX)));
        }
    }

    pub(super) fn take_failure(&mut self, group: &str, at: Duration) {
        if let Some(group) = self.groups.get_mut(group) {
            group.failed_at = Some(at);
        }
    }

    /// Notes the size that a call sets, and returns when that many nodes were first asked for.
    fn take_size(&mut self, call: &Call, now: Duration) -> Option<Duration> {
        let size = call.parameters.get("size")?.parse().ok()?;
        let group = self.groups.get_mut(call.group.as_ref()?)?;
        if call.failure.is_some() {
            return None;
        }
        let larger = group.stuck.filter(|stuck| stuck.size > size);
        let asked_at = larger.map_or(now, |stuck| stuck.asked_at);
        group.stuck = (size > group.target).then_some(Stuck { size, asked_at });
        Some(asked_at)
    }

    fn write(&self, by: By) -> Option<Write> {
        match by {
            By::Core(seq) => self.writes.get(&seq).cloned(),
            By::Setup | By::Other => None,
        }
    }

    /// The instances of a group, ended ones too, by the names of their Nodes.
    pub(crate) fn members<'a>(
        &'a self,
        group: &'a str,
    ) -> impl Iterator<Item = (&'a String, &'a Instance)> {
        (self.instances.iter()).filter(move |(_, it)| it.group == group)
    }

    /// Returns, for every group at once, the instances that count toward its target.
    pub(super) fn counted_by_group(&self) -> BTreeMap<&str, Vec<(&String, &Instance)>> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (node, instance) in &self.instances {
            if instance.left.is_none() {
                groups
                    .entry(&*instance.group)
                    .or_default()
                    .push((node, instance));
            }
        }
        groups
    }

    /// The instance behind a Node, and its group.
    pub(crate) fn behind(&self, node: &str) -> Option<(&Instance, &Group)> {
        let instance = self.instances.get(node)?;
        Some((instance, self.groups.get(&instance.group)?))
    }

    /// Whether no instance is coming or going, and each group of the cluster has its target.
    pub(crate) fn is_still(&self) -> bool {
        let is_moving = |it: &Instance| matches!(it.phase, Phase::Creating | Phase::Terminating);
        let counted = self.counted_by_group();
        let is_full = |(name, group): (&String, &Group)| {
            group.foreign || counted.get(&**name).map_or(0, Vec::len) == group.target as usize
        };
        !self.instances.values().any(is_moving) && self.groups.iter().all(is_full)
    }

    /// Whether a write that ends an instance would have ended none in the group that its sender saw.
    fn is_raced(&self, group: &str, write: &Write) -> bool {
        let (Some(unseen_from), Some(target)) = (write.unseen_from, self.groups.get(group)) else {
            return false;
        };
        let seen = self.members(group).filter(|(_, it)| {
            it.serial < unseen_from && it.left.is_none_or(|(_, seq)| seq >= unseen_from)
        });
        write.is_absolute && seen.count() <= target.target as usize
    }
}

impl Facts {
    /// Whether this is one of the groups, or of the pools, that the core is there to look after.
    pub(crate) fn is_managed(&self, group: &Group) -> bool {
        !group.foreign && group.is_pool == self.terms.node_pools
    }

    pub(super) fn take_call(&mut self, call: &Call) -> Vec<Deed> {
        if call.writes {
            let write = Write {
                seq: call.seq,
                at: self.now,
                asked_at: self.cloud.take_size(call, self.now).unwrap_or(self.now),
                caller: call.caller.clone(),
                is_absolute: call.parameters.contains_key("size"),
                unseen_from: None,
            };
            self.cloud.writes.insert(call.seq, write);
        }
        vec![Deed::Call(call.clone())]
    }

    pub(super) fn take_setting(&mut self, setting: &Setting) -> Vec<Deed> {
        let key = (setting.group.clone(), setting.name.clone());
        let changed = &mut self.cloud.changed_settings;
        let first = changed.remove(&key).unwrap_or(setting.from.clone());
        if first != setting.to {
            changed.insert(key, first);
        }
        vec![Deed::Setting(setting.clone())]
    }

    pub(super) fn take_target(&mut self, target: &Target) -> Vec<Deed> {
        self.retarget(target, None)
    }

    fn retarget(&mut self, target: &Target, launch: Option<(String, Offering)>) -> Vec<Deed> {
        let write = self.cloud.write(target.by);
        let Some(group) = self.cloud.groups.get_mut(&target.group) else {
            return Vec::new();
        };
        group.target = target.to;
        group.stuck = None;
        if target.by != By::Setup {
            group.changes.push(TargetChange {
                seq: target.seq,
                at: self.now,
                by: i64::from(target.to) - i64::from(target.from),
                write: write.clone(),
            });
        }
        let Some(write) = write else {
            return Vec::new();
        };
        let resize = Resize {
            write,
            group: target.group.clone(),
            from: target.from,
            to: target.to,
            launch,
        };
        let growth = (target.to > target.from).then(|| {
            let mut resize = resize.clone();
            let coming = self.coming();
            resize.write.at = resize.write.asked_at;
            Growth { resize, coming }
        });
        let mut deeds = vec![Deed::Resize(resize)];
        if let Some(growth) = growth {
            deeds.push(Deed::Growth(growth));
        }
        deeds
    }

    pub(super) fn take_instance(&mut self, seen: &stream::Instance) -> Vec<Deed> {
        let write = self.cloud.write(seen.by);
        if seen.is_new {
            return self.take_new_instance(seen, write);
        }
        let now = self.now;
        let is_raced = (write.as_ref()).is_some_and(|it| self.cloud.is_raced(&seen.group, it));
        let is_ready = self.node(&seen.node).is_some_and(|node| node.is_ready());
        let (Some(instance), Some(group)) = (
            self.cloud.instances.get_mut(&seen.node),
            self.cloud.groups.get_mut(&seen.group),
        ) else {
            return Vec::new();
        };
        let before = std::mem::replace(&mut instance.phase, seen.phase);
        if seen.phase.counts_toward_target() {
            instance.left = None;
        } else if instance.left.is_none() {
            instance.left = Some((now, seen.seq));
            group.target = group.target.saturating_sub(group.is_pool.into());
        }
        let is_ended = matches!(seen.phase, Phase::Terminating | Phase::Stopped);
        if seen.phase == Phase::Running {
            instance.running_at.get_or_insert(now);
            instance.ended = None;
        }
        if seen.phase == Phase::Terminating {
            let setting = (seen.group.clone(), format!("protected {}", seen.node));
            self.cloud.changed_settings.remove(&setting);
        }
        if !is_ended {
            return Vec::new();
        }
        let Some(write) = write else {
            group.losses.push(now);
            return Vec::new();
        };
        let ending = Ending {
            node: seen.node.clone(),
            asked_at: write.at,
            at: now,
            closed_at: self.marks.closed_at(&seen.node),
            was_running: before == Phase::Running,
            is_raced,
        };
        instance.ended = Some(Ended {
            was_unusable: !(ending.was_running && is_ready && instance.usable_at.is_some()),
            ending: ending.clone(),
        });
        let mut deeds = self.losses(&ending);
        deeds.push(Deed::Ending(ending));
        deeds
    }

    fn take_new_instance(&mut self, seen: &stream::Instance, write: Option<Write>) -> Vec<Deed> {
        let group = self.cloud.groups.entry(seen.group.clone()).or_default();
        let (offering, family) = match &seen.offering {
            Some(offering) => {
                group.is_pool = true;
                group.foreign = seen.foreign;
                (offering.clone(), offering.machine.clone())
            }
            None => {
                let model = group.rules().and_then(|rules| rules.models.first());
                let offering = model.map(|model| model.offering.clone());
                (offering.unwrap_or_default(), seen.group.clone())
            }
        };
        let target = Target {
            seq: seen.seq,
            group: seen.group.clone(),
            from: group.target,
            to: group.target.saturating_add(1),
            by: seen.by,
        };
        let instance = Instance {
            group: seen.group.clone(),
            provider_id: seen.provider_id.clone(),
            phase: seen.phase,
            original: seen.by == By::Setup,
            asked_at: write.map_or(self.now, |write| write.at),
            running_at: (seen.phase == Phase::Running).then_some(self.now),
            usable_at: None,
            ran_workload: false,
            offering,
            family,
            created_at: self.now,
            serial: seen.seq,
            registered_at: None,
            is_retry: (self.cloud.instances.get(&seen.node))
                .is_some_and(|it| it.phase == Phase::Failed),
            has_lapsed: false,
            is_node_deleted: false,
            is_doomed: false,
            is_at_risk: false,
            left: (!seen.phase.counts_toward_target()).then_some((self.now, seen.seq)),
            ended: None,
        };
        self.cloud.instances.insert(seen.node.clone(), instance);
        match &seen.offering {
            Some(offering) => self.retarget(&target, Some((seen.node.clone(), offering.clone()))),
            None => Vec::new(),
        }
    }
}
