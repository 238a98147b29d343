//! The scenario format, version 1, and the checks that need no cloud.

use nodelab_input::Problem;
use nodelab_mock_cloud::{CatalogueSpec, Cloud, Fault, GroupSpec, MachineType};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    CoreSettings, Feature, is_default,
    kinds::{pod_spec_path, prepare_made},
    node_pool,
    settings::TimerOverrides,
    steps::{MAX_REPLICAS, Step},
};

pub(super) const VERSION: u32 = 1;
/// The longest list of groups, machine types, rules or steps.
const LONGEST_LIST: usize = 5000;
/// The most instances in all warm pools together. The mock makes each of them at its start.
const MOST_WARM: u64 = 200_000;

/// A world and what happens in it. Without `steps` it is just a world.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(title = "nodelab scenario")]
pub(crate) struct File {
    /// The version of this format: 1.
    pub(crate) version: u32,
    /// The scenario's name. Default: the file's name.
    #[serde(default)]
    pub(crate) name: String,
    /// What the scenario checks, and why.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) description: String,
    /// The public report that the scenario is modelled on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) source: Option<String>,
    /// The path of a file whose clouds, region, machines, groups, `core`, `setup` and notes this one takes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) world: Option<String>,
    /// What was assumed or left out in making the scenario. Every result repeats these.
    #[serde(
        default,
        deserialize_with = "or_empty",
        skip_serializing_if = "is_default"
    )]
    pub(crate) notes: Vec<String>,
    /// The only clouds on which the scenario can happen. Default: all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) clouds: Vec<Cloud>,
    /// The seed to run with unless another is given. Default: 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) seed: u64,
    /// Features that a core must declare, besides those that `core` and the faults imply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) features: Vec<Feature>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) timers: TimerOverrides,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) core: CoreSettings,
    /// The cloud's region, which decides the zones and the prices. Default: that of the groups'
    /// zones if they have the cloud's own names, and otherwise the cloud's usual one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) region: Option<String>,
    /// Machine types to add to the cloud's catalogue.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) machines: Vec<MachineType>,
    /// What can be launched outside groups. With it, the core is to follow NodePools.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) catalogue: Option<CatalogueSpec>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) groups: Vec<GroupSpec>,
    /// The NodePools that a core without groups gets in their place, given as for `apply`. Default:
    /// one for each group.
    #[serde(rename = "nodePools", default, skip_serializing_if = "is_default")]
    pub(crate) successors: Value,
    /// Whether the scenario is about groups as such, so that a core which has only NodePools skips it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) only_groups: bool,
    /// Rules that are there from the start.
    #[serde(
        default,
        deserialize_with = "or_empty",
        skip_serializing_if = "is_default"
    )]
    pub(crate) faults: Vec<Fault>,
    /// Whether a rule that never fires is no error, as in the files that chaos keeps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) faults_may_miss: bool,
    /// Steps that run before the core starts.
    #[serde(
        default,
        deserialize_with = "or_empty",
        skip_serializing_if = "is_default"
    )]
    pub(crate) setup: Vec<Step>,
    #[serde(
        default,
        deserialize_with = "or_empty",
        skip_serializing_if = "is_default"
    )]
    pub(crate) steps: Vec<Step>,
    /// Set if it was written with groups, and is being run with pools in their place.
    #[serde(skip)]
    pub(crate) stand_ins: Option<super::as_pools::StandIns>,
}

/// A key whose entries are all commented out has no value.
fn or_empty<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(
    list: D,
) -> Result<Vec<T>, D::Error> {
    Ok(Option::deserialize(list)?.unwrap_or_default())
}

/// The first section, with each key that the second has set.
fn overlaid<T: Serialize + serde::de::DeserializeOwned>(base: &T, own: &T) -> Result<T, Problem> {
    let mut merged = serde_json::json!(base);
    json_patch::merge(&mut merged, &serde_json::json!(own));
    serde_json::from_value(merged).map_err(Problem::new)
}

/// What earlier steps have made, for later ones to name.
#[derive(Default)]
struct Made {
    /// Kind, namespace and name.
    workloads: Vec<(String, String, String)>,
    rules: Vec<String>,
    /// The names of all of the file's pools, since a rule may wait for a pool.
    pools: Vec<String>,
}

impl File {
    /// Every step, with the section and index that lead to it.
    pub(crate) fn all_steps(&self) -> impl Iterator<Item = (&'static str, usize, &Step)> {
        let sections = [("setup", &self.setup), ("steps", &self.steps)].into_iter();
        sections.flat_map(|(section, steps)| {
            steps
                .iter()
                .enumerate()
                .map(move |(index, step)| (section, index, step))
        })
    }

    pub(crate) fn all_faults(&self) -> impl Iterator<Item = &Fault> {
        let added = self.all_steps().filter_map(|(_, _, step)| match step {
            Step::Fault(fault) => Some(&**fault),
            _ => None,
        });
        self.faults.iter().chain(added)
    }

    /// Whether its groups list their first Nodes, as those of an imported cluster do.
    pub(crate) fn lists_nodes(&self) -> bool {
        self.groups.iter().any(|group| !group.nodes.is_empty())
    }

    /// Takes over the world of another file. Its own entries come first, so that errors in them
    /// keep their places.
    pub(super) fn inherit(&mut self, base: &Self) -> Result<(), Problem> {
        if !self.setup.is_empty() && !base.setup.is_empty() {
            return Err(Problem::at(
                "setup",
                "the world has a setup already; put these under `steps`",
            ));
        }
        if !base.steps.is_empty() || !base.faults.is_empty() {
            return Err(Problem::at(
                "world",
                "that file has steps or faults, so it is more than a world",
            ));
        }
        self.setup.extend(base.setup.iter().cloned());
        self.groups.extend(base.groups.iter().cloned());
        self.machines.extend(base.machines.iter().cloned());
        self.notes.extend(base.notes.iter().cloned());
        self.region = self.region.take().or(base.region.clone());
        self.catalogue = self.catalogue.take().or(base.catalogue.clone());
        if self.clouds.is_empty() {
            self.clouds.clone_from(&base.clouds);
        }
        if self.successors.is_null() {
            self.successors = base.successors.clone();
        }
        let flags = [&base.core.flags[..], &self.core.flags].concat();
        self.core = overlaid(&base.core, &self.core)?;
        self.core.flags = flags;
        self.timers = overlaid(&base.timers, &self.timers)?;
        Ok(())
    }

    /// Checks the lengths of the lists. It comes first, as the other checks take time with the square of
    /// those.
    pub(super) fn check_counts(&self) -> Result<(), Problem> {
        let catalogue = self.catalogue.as_ref();
        let in_catalogue =
            catalogue.map(|it| it.machines.len() + it.zones.len() + it.instances.len());
        if in_catalogue > Some(LONGEST_LIST) {
            let cause = format!("`catalogue` is over the limit of {LONGEST_LIST} entries");
            return Err(Problem::at("catalogue", cause));
        }
        let warm: u64 = self.groups.iter().map(|it| u64::from(it.warm_pool)).sum();
        if warm > MOST_WARM {
            let cause = format!("the warm pools are over the limit of {MOST_WARM} instances");
            return Err(Problem::at("groups", cause));
        }
        let counts = [
            ("groups", self.groups.len()),
            ("machines", self.machines.len()),
            ("faults", self.faults.len()),
            ("setup", self.setup.len()),
            ("steps", self.steps.len()),
        ];
        match counts.iter().find(|(_, count)| *count > LONGEST_LIST) {
            Some((key, _)) => {
                let cause = format!("`{key}` is over the limit of {LONGEST_LIST} entries");
                Err(Problem::at(LONGEST_LIST, cause).within(key))
            }
            None => Ok(()),
        }
    }

    /// The objects that its steps apply.
    pub(crate) fn applied(&self) -> impl Iterator<Item = &Value> {
        let applied = self.all_steps().filter_map(|(_, _, step)| match step {
            Step::Apply(objects) => objects.as_array(),
            _ => None,
        });
        applied.flatten()
    }

    pub(crate) fn node_pools(&self) -> impl Iterator<Item = &Value> {
        (self.applied()).filter(|object| object["kind"] == node_pool::KIND)
    }

    /// Returns the pool names of the file's NodePools and of this cluster's first instances.
    pub(crate) fn pool_names(&self) -> Vec<String> {
        let first = self.catalogue.iter().flat_map(|it| &it.instances);
        let tagged = first.filter(|it| !it.foreign).map(|it| it.pool.as_str());
        let applied = self
            .node_pools()
            .filter_map(|pool| pool["metadata"]["name"].as_str());
        applied.chain(tagged).map(str::to_owned).collect()
    }

    /// Manifests must have been read in. Fills in the namespaces that `scale` steps leave out.
    pub(super) fn check(&mut self) -> Result<(), Problem> {
        if self.groups.is_empty() && self.catalogue.is_none() {
            return Err(Problem::new("a world needs `groups` or a `catalogue`"));
        }
        let successors = self.successors.as_array().map_or(&[][..], Vec::as_slice);
        let is_of_pools = |it: &Value| {
            [node_pool::KIND, node_pool::CLASS_KIND]
                .iter()
                .any(|kind| it["kind"] == *kind)
        };
        if !self.successors.is_null()
            && (self.catalogue.is_some()
                || successors.is_empty()
                || !successors.iter().all(is_of_pools))
        {
            let cause = "`nodePools` takes NodePools and EC2NodeClasses, in a world that has no `catalogue`";
            return Err(Problem::at("nodePools", cause));
        }
        let names: Vec<_> = self
            .groups
            .iter()
            .map(|group| group.name.as_str())
            .collect();
        for (index, group) in self.groups.iter().enumerate() {
            let repeated = || {
                Problem::at(
                    "name",
                    format!("there is already a group called {}", group.name),
                )
            };
            let checked = if names[..index].contains(&names[index]) {
                Err(repeated())
            } else {
                group.check()
            };
            checked.map_err(|problem| problem.within(index).within("groups"))?;
        }
        self.timers
            .check()
            .map_err(|problem| problem.within("timers"))?;
        if let Some(index) = self
            .core
            .priorities
            .iter()
            .position(|name| !names.contains(&name.as_str()))
        {
            return Err(unknown_group(index, &self.core.priorities[index], &names)
                .within("priorities")
                .within("core"));
        }
        if !(1..=5).contains(&self.core.replica_count()) {
            return Err(Problem::at("replicas", "a core runs as 1 to 5 replicas").within("core"));
        }
        let mut made = Made {
            pools: self.pool_names(),
            ..Made::default()
        };
        for (index, fault) in self.faults.iter().enumerate() {
            made.add_rule(fault, &names)
                .map_err(|problem| problem.within(index).within("faults"))?;
        }
        for (section, steps) in [("setup", &mut self.setup), ("steps", &mut self.steps)] {
            for (index, step) in steps.iter_mut().enumerate() {
                made.add_step(step, &names)
                    .map_err(|problem| problem.within(step.key()).within(index).within(section))?;
            }
        }
        Ok(())
    }
}

impl Step {
    pub(crate) fn key(&self) -> &'static str {
        match self {
            Self::Apply(_) => "apply",
            Self::Delete(_) => "delete",
            Self::Deploy(_) => "deploy",
            Self::Scale(_) => "scale",
            Self::Load(_) => "load",
            Self::Patch(_) => "patch",
            Self::Squat(_) => "squat",
            Self::Group(_) => "group",
            Self::Fault(_) => "fault",
            Self::Lift(_) => "lift",
            Self::Wait(_) => "wait",
            Self::Expect(_) => "expect",
            Self::Hold(_) => "hold",
        }
    }
}

pub(super) fn unknown_group(key: impl std::fmt::Display, name: &str, groups: &[&str]) -> Problem {
    const MOST_NAMED: usize = 20;
    let mut cause = format!("no group is called {name:?}");
    if (1..=MOST_NAMED).contains(&groups.len()) {
        cause += &format!("; the groups are {}", groups.join(", "));
    }
    Problem::at(key, cause)
}

pub(super) fn unknown_pool(key: &str, name: &str) -> Problem {
    Problem::at(key, format!("no NodePool is called {name:?}"))
}

impl Made {
    fn add_rule(&mut self, fault: &Fault, groups: &[&str]) -> Result<(), Problem> {
        fault.check()?;
        if let Some(name) = fault
            .group
            .as_deref()
            .filter(|name| *name != Fault::FIRST_RESIZED && !groups.contains(name))
        {
            return Err(unknown_group("group", name, groups));
        }
        if let Some(name) = fault
            .pool
            .as_ref()
            .filter(|name| !self.pools.contains(name))
        {
            return Err(unknown_pool("pool", name));
        }
        self.rules.extend(fault.id.clone());
        Ok(())
    }

    fn add_object(&mut self, object: &Value) {
        let text = |value: &Value, default: &str| value.as_str().unwrap_or(default).to_owned();
        let metadata = &object["metadata"];
        let workload = (
            text(&object["kind"], ""),
            text(&metadata["namespace"], "default"),
            text(&metadata["name"], ""),
        );
        if pod_spec_path(object).is_some() && !self.workloads.contains(&workload) {
            self.workloads.push(workload);
        }
    }

    fn add_made(&mut self, mut object: Value) -> Result<(), Problem> {
        prepare_made(&mut object)?;
        self.add_object(&object);
        Ok(())
    }

    fn add_step(&mut self, step: &mut Step, groups: &[&str]) -> Result<(), Problem> {
        let workloads = || {
            self.workloads
                .iter()
                .map(|(_, _, name)| name.clone())
                .collect::<Vec<_>>()
        };
        match step {
            Step::Apply(objects) => {
                for object in objects.as_array().into_iter().flatten() {
                    self.add_object(object);
                }
            }
            Step::Deploy(deploy) => self.add_made(deploy.deployment())?,
            Step::Squat(pod) => self.add_made(pod.pod_on("node"))?,
            Step::Scale(scale) => {
                let (kind, name) = scale
                    .subject()
                    .ok_or_else(|| Problem::new("give one of deployment and statefulSet"))?;
                let is_meant = |made: &&(String, String, String)| {
                    made.0 == kind
                        && made.2 == name
                        && scale
                            .namespace
                            .as_ref()
                            .is_none_or(|wanted| *wanted == made.1)
                };
                scale.namespace = match self.workloads.iter().filter(is_meant).collect::<Vec<_>>()[..]
                {
                    [(_, namespace, _)] => Some(namespace.clone()),
                    [] => {
                        return Err(Problem::new(format!(
                            "no earlier step makes a {kind} called {name:?}"
                        )));
                    }
                    _ => {
                        return Err(Problem::new(format!(
                            "several are called {name:?}; give the namespace"
                        )));
                    }
                };
                if scale.replicas > MAX_REPLICAS {
                    return Err(Problem::at(
                        "replicas",
                        format!("replicas must be 0 to {MAX_REPLICAS}"),
                    ));
                }
            }
            Step::Load(load) => super::load::check(load, &self.workloads)?,
            Step::Patch(patch) => match (&patch.node, &patch.group, &patch.workload) {
                (None, Some(name), None) if !groups.contains(&name.as_str()) => {
                    return Err(unknown_group("group", name, groups));
                }
                (None, None, Some(name)) if !workloads().contains(name) => {
                    return Err(Problem::at(
                        "workload",
                        format!("no earlier step makes a workload called {name:?}"),
                    ));
                }
                (Some(_), None, None) | (None, Some(_), None) | (None, None, Some(_)) => {}
                _ => return Err(Problem::new("give one of node, group and workload")),
            },
            Step::Group(change) if !groups.contains(&change.name.as_str()) => {
                return Err(unknown_group("name", &change.name, groups));
            }
            Step::Fault(fault) => self.add_rule(fault, groups)?,
            Step::Lift(id) if !self.rules.contains(id) => {
                return Err(Problem::new(format!("no earlier rule has the id {id:?}")));
            }
            Step::Expect(conditions) => {
                conditions.check(Some("within"), groups, &self.pools, &workloads())?
            }
            Step::Hold(conditions) => {
                conditions.check(Some("for"), groups, &self.pools, &workloads())?
            }
            Step::Delete(_) | Step::Group(_) | Step::Lift(_) | Step::Wait(_) => {}
        }
        Ok(())
    }
}
