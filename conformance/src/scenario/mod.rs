//! Scenarios: reading them, checking them, and the ones that are built in.

pub(crate) mod as_pools;
pub(crate) mod conditions;
pub(crate) mod dumps;
mod equivalents;
mod file;
pub(crate) mod kinds;
mod load;
mod manifests;
mod needs;
pub(crate) mod node_pool;
mod outcome_conditions;
mod pods;
pub(crate) mod pool_conditions;
pub(crate) mod redact;
mod settings;
mod snapshot;
pub(crate) mod steps;

use std::{collections::BTreeSet, path::Path, sync::Arc, time::Duration};

pub use dumps::strip_server_fields;
pub(crate) use file::File;
use include_dir::{Dir, include_dir};

pub use manifests::manifest_files;
use manifests::{Folder, LoadError, Loaded};
use nodelab_input::{Error, Problem, Source, Time, Timers};
use nodelab_mock_cloud::{Builder, Cloud, FaultKind, MockCloud};
pub use pods::{ManifestPods, pods_in};

pub use settings::{CoreSettings, Expander, Feature};
pub use snapshot::Snapshot;
use steps::Step;

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A scenario or a world, read and checked, with its manifests inside it.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub(crate) file: Arc<File>,
    source: Arc<Source>,
}

impl Scenario {
    /// Reads a file. Paths in it are relative to its folder.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::load(
            Source::read(path)?.with_text_quoted()?,
            Folder::Disk(path.parent().unwrap_or(Path::new(""))),
        )
    }

    /// Parses a scenario from text. `name` is the file name to show in errors, and paths are relative to the
    /// working directory.
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        let source = Source::new(name, text).with_text_quoted()?;
        Self::load(source, Folder::Disk(Path::new("")))
    }

    /// Returns the built-in scenarios, which make up the core suite, in order of name.
    pub fn built_in() -> Vec<Self> {
        let sources = BUILT_IN
            .files()
            .filter_map(|file| Some((file.path().to_str()?, file.contents_utf8()?)));
        let scenarios =
            sources.filter(|(_, text)| text.lines().any(|line| line.starts_with("version:")));
        let load = |(name, text)| Self::load(Source::new(name, text), Folder::BuiltIn(&BUILT_IN));
        let mut suite: Vec<_> = scenarios
            .map(|file| load(file).expect("a test reads every built-in scenario"))
            .collect();
        suite.sort_by(|a, b| a.name().cmp(b.name()));
        suite
    }

    /// Returns the JSON Schema of scenario files.
    pub fn schema() -> serde_json::Value {
        schemars::schema_for!(File).to_value()
    }

    fn load(source: Source, folder: Folder<'_>) -> Result<Self, Error> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            version: Option<u32>,
        }
        let parsed = source.parse::<File>();
        // A later version may have keys that this one calls unknown, so the version is the first error.
        let version = match &parsed {
            Ok(file) => Some(file.version),
            Err(_) => source.parse::<Versioned>()?.version,
        };
        if version != Some(file::VERSION) {
            let cause = format!(
                "a scenario needs `version: {}`, the only one that this nodelab reads",
                file::VERSION
            );
            return Err(source.error(&Problem::at("version", cause)));
        }
        let mut file = parsed?;
        file.check_counts()
            .map_err(|problem| source.error(&problem))?;
        if file.name.is_empty() {
            file.name = Path::new(source.name())
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
        }
        let base = file.world.take().map(|path| Self::world_at(&path, folder));
        let base = base.transpose().map_err(|bad| match bad {
            LoadError::Step(problem) => source.error(&problem.within("world")),
            LoadError::File(error) => error,
        })?;
        let has_catalogue =
            file.catalogue.is_some() || base.as_ref().is_some_and(|it| it.file.catalogue.is_some());
        let mut loaded = Loaded::new(true);
        if !file.successors.is_null() {
            loaded
                .add(&file.successors, folder)
                .map_err(|bad| match bad {
                    LoadError::Step(problem) => source.error(&problem.within("nodePools")),
                    LoadError::File(error) => error,
                })?;
            file.successors = loaded.finish().into();
        }
        loaded.takes_node_pools = has_catalogue;
        for (section, steps) in [("setup", &mut file.setup), ("steps", &mut file.steps)] {
            for (index, step) in steps.iter_mut().enumerate() {
                let key = step.key();
                let placed = |bad| match bad {
                    LoadError::Step(problem) => {
                        source.error(&problem.within(key).within(index).within(section))
                    }
                    LoadError::File(error) => error,
                };
                match step {
                    Step::Apply(objects) | Step::Delete(objects) => {
                        loaded.add(objects, folder).map_err(placed)?;
                        *objects = loaded.finish().into();
                    }
                    Step::Load(load) => load::inline(load, folder, &mut loaded).map_err(placed)?,
                    _ => {}
                }
            }
        }
        if let Some(base) = base {
            file.inherit(&base.file)
                .map_err(|problem| source.error(&problem))?;
        }
        file.core.node_pools = has_catalogue;
        file.check().map_err(|problem| source.error(&problem))?;
        file.notes
            .extend(loaded.notes.into_iter().chain(needs::unmet(&file)));
        let mut said = BTreeSet::new();
        file.notes.retain(|note| said.insert(note.clone()));
        Ok(Self {
            file: Arc::new(file),
            source: Arc::new(source),
        })
    }

    /// Reads the file that `world` names. That one may name none, so no chain can loop.
    fn world_at(path: &str, folder: Folder<'_>) -> Result<Self, LoadError> {
        #[derive(serde::Deserialize)]
        struct Linked {
            world: Option<String>,
        }
        let path = match folder {
            Folder::Disk(folder) if folder.join(path).is_file() => folder.join(path),
            _ => {
                return Err(LoadError::Step(Problem::new(format!(
                    "there is no world at {path}"
                ))));
            }
        };
        let linked = Source::read(&path).and_then(|source| source.parse::<Linked>());
        if linked.map_err(LoadError::File)?.world.is_some() {
            return Err(LoadError::Step(Problem::new(
                "that file names a `world` itself; name that one here",
            )));
        }
        Self::read(path).map_err(LoadError::File)
    }

    /// Returns the scenario's name, which is its id in reports.
    pub fn name(&self) -> &str {
        &self.file.name
    }

    /// Returns what the scenario checks, and why.
    pub fn description(&self) -> &str {
        &self.file.description
    }

    /// Returns the public report that the scenario is modelled on.
    pub fn source(&self) -> Option<&str> {
        self.file.source.as_deref()
    }

    /// Returns what was assumed in making the scenario, and what was passed over in its manifests.
    pub fn notes(&self) -> &[String] {
        &self.file.notes
    }

    /// Whether the scenario has steps. Without them it is just a world.
    pub fn has_steps(&self) -> bool {
        !self.file.steps.is_empty()
    }

    /// Returns the scenario to run. A world that has only a setup, as an imported one does, is watched for
    /// five minutes. `None` if nothing at all happens in it.
    pub fn runnable(&self) -> Option<Self> {
        if self.has_steps() {
            return Some(self.clone());
        }
        if self.file.setup.is_empty() {
            return None;
        }
        let mut file = File::clone(&self.file);
        file.steps.push(Step::Wait(Duration::from_secs(300).into()));
        Some(Self {
            file: Arc::new(file),
            source: self.source.clone(),
        })
    }

    /// Whether chance decides what happens in the scenario, so that one seed shows little.
    pub fn has_chance(&self) -> bool {
        let is_drawn = |time: Option<Time>| time.is_some_and(|it| it.spread().is_some());
        is_drawn(self.file.timers.boot)
            || (self.file.all_faults()).any(|it| {
                it.probability.is_some()
                    || [it.after, it.lasting, it.delay].into_iter().any(is_drawn)
            })
    }

    /// Returns the features that a core needs for the scenario. A scenario that needs none belongs to the
    /// base.
    pub fn features(&self) -> BTreeSet<Feature> {
        let of_faults = self.file.all_faults().filter_map(|fault| match fault.kind {
            FaultKind::RestartCore => Some(Feature::Restart),
            FaultKind::LoseLease => Some(Feature::LeaderElection),
            _ => None,
        });
        self.file
            .features
            .iter()
            .copied()
            .chain(self.file.core.features())
            .chain(of_faults)
            .collect()
    }

    /// Returns the Kubernetes objects that the scenario's steps apply.
    pub fn objects(&self) -> impl Iterator<Item = &serde_json::Value> {
        let stand_ins = self.file.stand_ins.iter().flat_map(|it| &it.node_pools);
        self.file.applied().chain(stand_ins)
    }

    /// Returns the settings that the scenario asks of the core.
    pub fn settings(&self) -> &CoreSettings {
        &self.file.core
    }

    /// Returns the timers that the scenario runs with, given a core's usual ones.
    pub fn timers(&self, usual: Timers) -> Timers {
        self.file.timers.apply(usual)
    }

    /// Whether a step after the setup changes a group's minimum or maximum.
    pub fn changes_bounds(&self) -> bool {
        let mut steps = self.file.steps.iter();
        steps.any(|step| matches!(step, Step::Group(change) if change.min.or(change.max).is_some()))
    }

    /// Whether one of the scenario's groups spans zones.
    pub fn has_group_of_several_zones(&self) -> bool {
        self.file.groups.iter().any(|group| group.zones.len() > 1)
    }

    /// Whether the scenario can happen on this cloud.
    pub fn runs_on(&self, cloud: Cloud) -> bool {
        (self.file.clouds.is_empty() || self.file.clouds.contains(&cloud))
            && (self.file.catalogue.is_none() || cloud.has_catalogue())
            && self
                .file
                .all_faults()
                .all(|fault| fault.kind.exists_on(cloud))
    }

    /// Returns the scenario's world on this cloud, with its own timers applied to `timers`. Fails if the
    /// cloud lacks a machine type or zone that it names.
    pub fn world(&self, cloud: Cloud, timers: Timers) -> Result<Builder, Error> {
        let file = &self.file;
        let mut world = MockCloud::builder(cloud)
            .seed(file.seed)
            .timers(file.timers.apply(timers));
        world = file
            .machines
            .iter()
            .cloned()
            .fold(world, Builder::machine_type);
        if let Some(region) = &file.region {
            world = world.region(region);
        }
        world = file.groups.iter().cloned().fold(world, Builder::group);
        if let Some(catalogue) = &file.catalogue {
            world = world.catalogue(catalogue.clone());
        }
        if file.stand_ins.is_none() {
            world = file.faults.iter().cloned().fold(world, Builder::fault);
        }
        let checked = (world.check()).map_err(|problem| self.source.error(&problem))?;
        file.check_machines_counted(&checked)
            .map_err(|problem| self.source.error(&problem))?;
        for (section, index, step) in file.all_steps() {
            let outcome = match step {
                Step::Fault(fault) => checked.check_fault(fault),
                Step::Group(change) => match &change.machine {
                    Some(machine) => checked.check_machine(&change.name, machine),
                    None => Ok(()),
                },
                _ => Ok(()),
            };
            if let Err(problem) = outcome {
                let placed = problem.within(step.key()).within(index).within(section);
                return Err(self.source.error(&placed));
            }
        }
        Ok(world)
    }

    /// Returns YAML that reads back as this scenario, with its manifests inline.
    pub fn to_yaml(&self) -> String {
        to_yaml(&self.file)
    }

    /// Returns the same scenario with values set at paths such as `timers.boot`, `faults.0.count` or
    /// `groups.web.max`. Each value is YAML.
    pub fn with_values(&self, changes: &[(String, String)]) -> Result<Self, Error> {
        let name = self.source.name();
        let mut file =
            serde_json::to_value(&*self.file).map_err(|error| Error::in_file(name, error))?;
        for (path, value) in changes {
            let place = path
                .split('.')
                .try_fold(&mut file, |parent, key| match parent {
                    serde_json::Value::Array(items) => match key.parse::<usize>() {
                        Ok(index) => items.get_mut(index),
                        Err(_) => items
                            .iter_mut()
                            .find(|it| it["name"] == key || it["id"] == key),
                    },
                    serde_json::Value::Object(_) | serde_json::Value::Null => {
                        Some(&mut parent[key])
                    }
                    _ => None,
                });
            let place =
                place.ok_or_else(|| Error::in_file(name, format!("there is nothing at {path}")))?;
            *place = Source::new(path, value).parse()?;
        }
        // A line of the changed text would mean nothing to the reader.
        Self::parse(name, &file.to_string()).map_err(|error| Error::in_file(name, error.cause()))
    }

    /// Checks a scenario that was put together in code.
    pub(crate) fn from_file(file: &File) -> Result<Self, Error> {
        Self::parse(&format!("{}.yaml", file.name), &to_yaml(file))
    }
}

fn to_yaml(file: &File) -> String {
    serde_saphyr::to_string(file).expect("a scenario holds only what YAML can")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_scenario_says_what_it_checks_and_survives_a_round_trip() {
        let suite = Scenario::built_in();
        assert!(suite.len() >= 9);
        for scenario in suite {
            assert!(!scenario.description().is_empty(), "{}", scenario.name());
            assert_eq!(scenario.source.name(), format!("{}.yaml", scenario.name()));
            assert_eq!(
                Scenario::from_file(&scenario.file).unwrap().file,
                scenario.file
            );
        }
    }
}
