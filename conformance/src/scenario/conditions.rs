//! What a scenario can expect.

use std::{collections::BTreeMap, fmt, str::FromStr, time::Duration};

use nodelab_input::{Problem, Time};
use nodelab_mock_cloud::{InstanceStatus, PoolStatus};
use nodelab_report::Figures;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{
    file::unknown_pool, is_default, outcome_conditions::OutcomeLimits, pool_conditions::PoolCounts,
};

/// A number, or a range with both ends included: `2`, `1..3`, `1..`, `..3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Range {
    pub(crate) least: u32,
    pub(crate) most: u32,
}

impl Range {
    pub(crate) fn contains(self, value: u32) -> bool {
        (self.least..=self.most).contains(&value)
    }
}

impl GroupCount {
    /// What a step wants of this count, for a core that may have spare nodes.
    pub(super) fn beside(self, spares: u32, mut wanted: Range) -> Range {
        if self != Self::Tainted {
            wanted.most = wanted.most.saturating_add(spares);
        }
        if self == Self::Terminated {
            wanted.least = wanted.least.saturating_sub(spares);
        }
        wanted
    }

    pub(super) fn only_rises(self) -> bool {
        matches!(
            self,
            Self::Launched | Self::Terminated | Self::Peak | Self::Raised
        )
    }
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let end = |part: &str, open: u32| {
            if part.trim().is_empty() {
                Some(open)
            } else {
                part.trim().parse().ok()
            }
        };
        let ends = match text.split_once("..") {
            Some((least, most)) => end(least, 0).zip(end(most, u32::MAX)),
            None => text.trim().parse().ok().map(|exact| (exact, exact)),
        };
        match ends {
            Some((0, u32::MAX)) => Err(format!("{text:?} allows every value")),
            Some((least, most)) if least <= most => Ok(Self { least, most }),
            _ => Err(format!(
                "{text:?} is not a whole number or a rising range such as 1..3"
            )),
        }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.least, self.most) {
            (least, most) if least == most => write!(f, "{least}"),
            (least, u32::MAX) => write!(f, "{least}.."),
            (least, most) => write!(f, "{least}..{most}"),
        }
    }
}

impl Serialize for Range {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.least == self.most {
            serializer.serialize_u32(self.least)
        } else {
            serializer.collect_str(self)
        }
    }
}

impl<'de> Deserialize<'de> for Range {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // As text, because YAML would otherwise take `1.` or `.3` apart as a float.
        String::deserialize(deserializer)?
            .parse()
            .map_err(de::Error::custom)
    }
}

impl JsonSchema for Range {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Range".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": ["integer", "string"], "minimum": 0, "pattern": r"^\d*(\.\.)?\d*$"})
    }
}

/// What can be counted in a group, or in all groups together.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum GroupCount {
    /// The target size.
    Target,
    /// Ready Nodes.
    Ready,
    /// Instances that started since the run began.
    Launched,
    /// Instances that had started and are gone.
    Terminated,
    /// How many of the first instances still run.
    Originals,
    /// Instances that exist, in any state.
    Instances,
    /// The highest target so far.
    Peak,
    /// How many times the core has raised the target.
    Raised,
    /// Nodes that the core has cordoned or given a NoSchedule taint.
    Tainted,
}

/// What can be counted among the scenario's pods.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PodCount {
    /// Running and Ready.
    Running,
    /// Not started yet.
    Pending,
    /// Evicted so far, other than by vertical scaling.
    Evicted,
    /// Evicted so far by vertical scaling, after they were bound.
    Resized,
    /// The replicas that the workload is set to.
    Replicas,
    /// How many times the replicas have turned from rising to falling, or back.
    Reversals,
}

pub(crate) type Counts<C> = BTreeMap<C, Range>;

/// Conditions that must all be true at once, with the time of an `expect` or a `hold`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(crate) struct Conditions {
    /// Counts in each named group.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) groups: BTreeMap<String, Counts<GroupCount>>,
    /// Counts in the pool of each named NodePool.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) pools: BTreeMap<String, PoolCounts>,
    /// Counts summed over the cluster's groups and pools.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) total: Counts<GroupCount>,
    /// Counts of the scenario's pods, without those of DaemonSets.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) pods: Counts<PodCount>,
    /// Counts of the pods of each named workload: a Deployment or other owner, or a bare Pod.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) workloads: BTreeMap<String, Counts<PodCount>>,
    /// The figures of the run so far.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) outcome: OutcomeLimits,
    /// Sets of conditions of which one must be true.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) any_of: Vec<Conditions>,
    /// The deadline of an `expect`.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) within: Option<Time>,
    /// The length of a `hold`.
    #[serde(rename = "for", skip_serializing_if = "is_default")]
    pub(crate) lasting: Option<Time>,
}

/// Where the counts come from.
pub(crate) trait Census {
    /// Returns the instances that are tagged with this pool.
    fn instances_of(&self, pool: &str) -> &[InstanceStatus];
    /// Returns a count in the group with this name or the pool with this id, or with `None` in all.
    fn in_group(&self, group: Option<&str>, count: GroupCount) -> u32;
    /// How many spare nodes the core may have there.
    fn spares(&self, group: Option<&str>) -> u32;
    /// Returns a count of pods in one workload, or with `None` in all.
    fn of_pods(&self, workload: Option<&str>, count: PodCount) -> u32;
    /// The outcome so far.
    fn figures(&self) -> Figures;
    /// How long a time of the scenario is in production.
    fn in_production(&self, time: Time) -> Duration;
}

impl Conditions {
    /// Describes each unmet condition, as in "lab target is 1, expected 2". Empty if all hold.
    pub(crate) fn unmet(&self, census: &impl Census) -> Vec<String> {
        let mut unmet = Vec::new();
        let mut compare = |subject: &str, count: &dyn fmt::Debug, actual: u32, wanted: Range| {
            if !wanted.contains(actual) {
                unmet.push(format!(
                    "{subject} {} is {actual}, expected {wanted}",
                    format!("{count:?}").to_lowercase()
                ));
            }
        };
        for (name, counts) in named(&self.groups).chain([(None, &self.total)]) {
            for (count, wanted) in counts {
                compare(
                    name.unwrap_or("total"),
                    count,
                    census.in_group(name, *count),
                    count.beside(census.spares(name), *wanted),
                );
            }
        }
        for (name, counts) in named(&self.workloads).chain([(None, &self.pods)]) {
            for (count, wanted) in counts {
                compare(
                    name.unwrap_or("pods"),
                    count,
                    census.of_pods(name, *count),
                    *wanted,
                );
            }
        }
        for (name, counts) in &self.pools {
            unmet.extend(counts.unmet(name, census));
        }
        unmet.extend(self.outcome.unmet(census));
        let choices: Vec<_> = self
            .any_of
            .iter()
            .map(|choice| choice.unmet(census).join(" and "))
            .collect();
        if !choices.is_empty() && choices.iter().all(|choice| !choice.is_empty()) {
            unmet.push(format!("no alternative holds ({})", choices.join(" | ")));
        }
        unmet
    }

    /// Whether a count that never falls is already too high.
    pub(crate) fn are_hopeless(&self, census: &impl Census) -> bool {
        let is_past = |name: Option<&str>, count: GroupCount, wanted: Range| {
            let most = count.beside(census.spares(name), wanted).most;
            count.only_rises() && census.in_group(name, count) > most
        };
        let mut groups = named(&self.groups).chain([(None, &self.total)]);
        let mut workloads = named(&self.workloads).chain([(None, &self.pods)]);
        groups.any(|(name, counts)| {
            counts
                .iter()
                .any(|(it, wanted)| is_past(name, *it, *wanted))
        }) || self.pools.iter().any(|(name, counts)| {
            let id = PoolStatus::id_of(name);
            (counts.as_in_a_group()).any(|(it, wanted)| is_past(Some(&id), it, wanted))
        }) || workloads.any(|(name, counts)| {
            let rising = [PodCount::Evicted, PodCount::Resized, PodCount::Reversals];
            let mut counts = counts.iter().filter(|(it, _)| rising.contains(it));
            counts.any(|(it, wanted)| census.of_pods(name, *it) > wanted.most)
        }) || (!self.any_of.is_empty() && self.any_of.iter().all(|it| it.are_hopeless(census)))
    }

    pub(super) fn count_replicas(&self) -> bool {
        let mut counts = self
            .workloads
            .values()
            .chain([&self.pods])
            .flat_map(Counts::keys);
        counts.any(|count| matches!(count, PodCount::Replicas | PodCount::Reversals))
            || self.any_of.iter().any(Self::count_replicas)
    }

    /// `time` is the one of `within` and `for` that belongs here, if any.
    pub(super) fn check(
        &self,
        time: Option<&str>,
        groups: &[&str],
        pools: &[String],
        workloads: &[String],
    ) -> Result<(), Problem> {
        for (key, given) in [
            ("within", self.within.is_some()),
            ("for", self.lasting.is_some()),
        ] {
            match (time == Some(key), given) {
                (true, false) => return Err(Problem::new(format!("this step needs `{key}`"))),
                (false, true) => {
                    return Err(Problem::at(key, format!("`{key}` does not belong here")));
                }
                _ => {}
            }
        }
        if let Some(name) = self
            .groups
            .keys()
            .find(|name| !groups.contains(&name.as_str()))
        {
            return Err(super::file::unknown_group(name, name, groups).within("groups"));
        }
        if let Some(name) = self.pools.keys().find(|name| !pools.contains(name)) {
            return Err(unknown_pool(name, name).within("pools"));
        }
        if let Some(name) = self.workloads.keys().find(|name| !workloads.contains(name)) {
            return Err(Problem::at(
                name,
                format!("no earlier step makes a workload called {name:?}"),
            )
            .within("workloads"));
        }
        let is_known = |name: &str| groups.contains(&name) || pools.iter().any(|pool| pool == name);
        (self.outcome.check(is_known)).map_err(|problem| problem.within("outcome"))?;
        let counts_nothing = is_default(&self.outcome)
            && self
                .groups
                .values()
                .chain([&self.total])
                .all(Counts::is_empty)
            && self
                .workloads
                .values()
                .chain([&self.pods])
                .all(Counts::is_empty);
        if counts_nothing && self.pools.values().all(is_default) && self.any_of.is_empty() {
            return Err(Problem::new(
                "there is no condition here, so it could never fail",
            ));
        }
        self.any_of
            .iter()
            .enumerate()
            .try_for_each(|(index, choice)| {
                choice
                    .check(None, groups, pools, workloads)
                    .map_err(|problem| problem.within(index).within("anyOf"))
            })
    }
}

fn named<C>(counts: &BTreeMap<String, C>) -> impl Iterator<Item = (Option<&str>, &C)> {
    counts
        .iter()
        .map(|(name, counts)| (Some(name.as_str()), counts))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_include_both_ends_and_must_be_able_to_fail() {
        let allowed = |text: &str| {
            (0..5)
                .filter(|n| text.parse::<Range>().unwrap().contains(*n))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            [
                allowed("2"),
                allowed("1..3"),
                allowed("3.."),
                allowed("..1")
            ],
            [vec![2], vec![1, 2, 3], vec![3, 4], vec![0, 1]]
        );
        for text in ["3..1", "..", "0..", "-1", "two", "1.5"] {
            assert!(text.parse::<Range>().is_err(), "{text}");
        }
    }
}
