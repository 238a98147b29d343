//! The part of memory that outlives a leader, kept in an annotation.
//!
//! It holds what the cloud and the cluster cannot tell a successor: writes that reads may not
//! show yet, which groups are ours, and templates that proved wrong. Without it the autoscaler
//! works, but may launch a node too many after a restart, or leave a dead instance alone.

use std::{collections::BTreeMap, sync::Arc};

use nodelab_provider_api::InstanceId;
use nodelab_scheduling::{Effect, Labels, Resources, Taint};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Condemned, GroupMemory, Launching, Memory, Outcome, PoolsMemory, Request, Standing,
    learning::Lesson,
};
use crate::{
    observe::{
        cloud::{Cloud, GroupId, Origin},
        template::Blueprint,
    },
    settings::Settings,
};

const VERSION: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Journal {
    groups: BTreeMap<GroupId, Entry>,
    /// By token.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    launches: BTreeMap<String, LaunchEntry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct LaunchEntry {
    group: GroupId,
    count: u32,
    largest: Amounts,
}

type Amounts = BTreeMap<String, i64>;

fn amounts(resources: &Resources) -> Amounts {
    let all = resources.iter();
    all.map(|(name, amount)| (name.to_owned(), amount))
        .collect()
}

fn resources(amounts: &Amounts) -> Resources {
    let mut resources = Resources::default();
    for (name, amount) in amounts.iter() {
        resources.set(name, *amount);
    }
    resources
}

/// Keeps an annotation that someone has edited from taking all memory.
const MOST_MACHINES: u32 = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    requested_target: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    template: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    nodes_predate_template: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    shortfall: Option<Shortfall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    standing: Option<Standing>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    orphans: BTreeMap<String, Option<u64>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    condemned: Vec<String>,
    /// Those that had a Node, with its uid.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    drained: BTreeMap<String, String>,
}

/// How real nodes offered less than the template.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Shortfall {
    labels: Labels,
    /// The key, value and effect of each.
    taints: Vec<(String, String, String)>,
    allocatable: Amounts,
}

impl Shortfall {
    fn of(learnt: &Blueprint) -> Self {
        let shape = &learnt.shape;
        let taint = |taint: &Taint| {
            (
                taint.key.clone(),
                taint.value.clone(),
                taint.effect.as_str().to_owned(),
            )
        };
        Self {
            labels: (*shape.labels).clone(),
            taints: shape.taints.iter().map(taint).collect(),
            allocatable: amounts(&shape.allocatable),
        }
    }

    fn applied_to(self, advertised: &Blueprint) -> Blueprint {
        let mut learnt = advertised.clone();
        let taint = |(key, value, effect): (String, String, String)| {
            let effects = [
                Effect::NoSchedule,
                Effect::PreferNoSchedule,
                Effect::NoExecute,
            ];
            Some(Taint {
                key,
                value,
                effect: effects.into_iter().find(|known| known.as_str() == effect)?,
            })
        };
        learnt.shape.labels = Arc::new(self.labels);
        learnt.shape.taints = self.taints.into_iter().filter_map(taint).collect();
        learnt.shape.allocatable = resources(&self.allocatable);
        learnt
    }
}

impl Journal {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let stored: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        match &stored["version"] {
            version if *version == VERSION => {
                serde_json::from_value(stored).map_err(|error| error.to_string())
            }
            version => Err(format!(
                "this release reads version {VERSION}, not {version}"
            )),
        }
    }

    pub(crate) fn to_text(&self) -> String {
        let mut stored = json!(self);
        stored["version"] = VERSION.into();
        stored.to_string()
    }

    pub(crate) fn of(memory: &Memory, cloud: &Cloud) -> Self {
        let mut journal = memory.inherited.clone();
        journal.groups.retain(|id, _| cloud.groups.contains_key(id));
        for (scope, standing) in &memory.standings {
            journal.groups.entry(scope.clone()).or_default().standing = Some(*standing);
        }
        for (id, group) in &memory.groups {
            let entry = journal.groups.entry(id.clone()).or_default();
            entry.requested_target = group.request.map(|request| request.target);
            entry.orphans = (group.orphans.iter().map(|(id, it)| (id.to_string(), *it))).collect();
            (entry.condemned, entry.drained) = Default::default();
            for (key, condemned) in &group.condemned {
                match &condemned.drained {
                    Some(uid) => {
                        entry.drained.insert(key.to_string(), uid.clone());
                    }
                    None => entry.condemned.push(key.to_string()),
                }
            }
            let Some(advertised) = cloud
                .groups
                .get(id)
                .and_then(|group| group.advertised.as_ref())
            else {
                continue;
            };
            let learning = &group.learning;
            let learnt = learning.lesson.as_ref().map(|lesson| &lesson.blueprint);
            entry.template = learning.basis;
            entry.nodes_predate_template = learnt.is_none() && !learning.outdated.is_empty();
            entry.shortfall = learnt
                .filter(|learnt| learnt.falls_short_of(advertised))
                .map(Shortfall::of);
        }
        for (token, launch) in &memory.pools.launches {
            let entry = LaunchEntry {
                group: launch.origin.group(),
                count: launch.count,
                largest: amounts(&launch.largest),
            };
            journal.launches.insert(token.clone(), entry);
        }
        journal
    }

    pub(super) fn take_standings(&mut self) -> BTreeMap<GroupId, Standing> {
        let entries = self.groups.iter_mut();
        (entries.filter_map(|(id, entry)| Some((id.clone(), entry.standing.take()?)))).collect()
    }

    pub(super) fn has_request(&self, id: &str) -> bool {
        (self.groups.get(id)).is_some_and(|entry| entry.requested_target.is_some())
    }

    /// The groups whose nodes have fallen short of their template.
    pub(crate) fn taught_groups(&self) -> impl Iterator<Item = &str> {
        let taught = self
            .groups
            .iter()
            .filter(|(_, entry)| entry.shortfall.is_some());
        taught.map(|(id, _)| &**id)
    }

    pub(crate) fn hand_over_launches(&mut self, memory: &mut PoolsMemory, now: Instant) {
        for (token, entry) in std::mem::take(&mut self.launches) {
            let count = entry.count.min(MOST_MACHINES);
            let launch = Origin::of_group(&entry.group).map(|origin| Launching {
                origin,
                count,
                largest: resources(&entry.largest),
                outcome: Outcome::Unknown,
                since: now,
                missing: count,
            });
            memory.launches.extend(launch.map(|launch| (token, launch)));
        }
    }

    /// Moves a group's entry into its memory. The lesson waits until there is a template.
    pub(crate) fn hand_over(
        &mut self,
        id: &str,
        memory: &mut GroupMemory,
        advertised: Option<&Blueprint>,
        instances: impl Iterator<Item = InstanceId>,
        settings: &Settings,
        now: Instant,
    ) {
        let Some(entry) = self.groups.get_mut(id) else {
            return;
        };
        let orphans = std::mem::take(&mut entry.orphans).into_iter();
        (memory.orphans).extend(orphans.map(|(id, incarnation)| (id.into(), incarnation)));
        let nodeless = entry.condemned.drain(..).map(|key| (key, None));
        let drained = std::mem::take(&mut entry.drained).into_iter();
        for (key, drained) in nodeless.chain(drained.map(|(key, uid)| (key, Some(uid)))) {
            let condemned = Condemned {
                is_sent: Arc::new(true.into()),
                shown_by: Some(now + settings.benefit_of_doubt()),
                drained,
            };
            memory.condemned.insert(key.into(), condemned);
        }
        if let Some(target) = entry.requested_target.take() {
            memory.request = Some(Request {
                target,
                outcome: Outcome::Unknown,
                since: now,
            });
        }
        let Some((advertised, entry)) =
            advertised.and_then(|known| Some((known, self.groups.remove(id)?)))
        else {
            return;
        };
        let learning = &mut memory.learning;
        learning.basis = entry.template;
        learning.lesson = entry
            .shortfall
            .map(|shortfall| Lesson::found(shortfall.applied_to(advertised), now));
        if entry.nodes_predate_template {
            learning.outdated = instances.collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As it was released. Never edit it.
    const VERSION_1: &str = r#"{
        "version": 1,
        "groups": {"web": {
            "requestedTarget": 3,
            "template": 18446744073709551615,
            "nodesPredateTemplate": true,
            "shortfall": {"labels": {"a": "b"}, "taints": [["k", "v", "NoSchedule"]], "allocatable": {"cpu": 900}}
        }},
        "launches": {"token": {"group": "pool:default", "count": 2, "largest": {"cpu": 1900}}}
    }"#;

    #[test]
    fn version_1_keeps_every_value() {
        let value = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        let written = Journal::parse(VERSION_1).unwrap().to_text();
        assert_eq!(value(&written), value(VERSION_1));
    }

    #[test]
    fn a_later_version_is_not_misread() {
        let error = Journal::parse(r#"{"version": 2, "groups": {}}"#).unwrap_err();
        assert_eq!(error, "this release reads version 1, not 2");
    }
}
