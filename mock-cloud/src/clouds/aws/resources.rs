//! Launch templates and launch configurations, and how a group refers to them.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use super::{LaunchFrom, catalogue, network::Network, requirements::Requirements, resource_id};
use crate::{MachineType, world::Group};

pub(super) const AMD64_IMAGE: &str = "ami-0a1b2c3d4e5f60086";
pub(super) const ARM64_IMAGE: &str = "ami-0a1b2c3d4e5f60a64";

/// What exists on AWS besides groups and instances. Copies for stale reads share the maps.
#[derive(Clone, Debug, Default)]
pub(super) struct Resources {
    pub(super) templates: Arc<BTreeMap<String, LaunchTemplate>>,
    pub(super) configurations: Arc<BTreeMap<String, (LaunchData, Duration)>>,
    /// For each group that was not given a source through the API, the one made for it.
    provided: Arc<BTreeMap<String, (Recipe, Source)>>,
    /// The newest fleets that were asked for with a client token, oldest first.
    pub(super) receipts: Arc<VecDeque<Arc<Receipt>>>,
    /// What has been made for node classes, besides what every world has.
    pub(super) network: Arc<Network>,
    /// By name.
    pub(super) instance_profiles: Arc<BTreeMap<String, InstanceProfile>>,
}

/// What gives an instance a role in IAM.
#[derive(Clone, Debug)]
pub(super) struct InstanceProfile {
    pub(super) path: String,
    pub(super) role: Option<String>,
    pub(super) tags: BTreeMap<String, String>,
    pub(super) created_at: Duration,
}

/// What lets a repeated launch be answered as the first was.
#[derive(Debug)]
pub(super) struct Receipt {
    pub(super) token: String,
    pub(super) request_digest: u128,
    pub(super) reply: String,
}

#[derive(Clone, Debug)]
pub(super) struct LaunchTemplate {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) default_version: usize,
    pub(super) tags: BTreeMap<String, String>,
    /// Version 1 first, each with the time at which it was made.
    pub(super) versions: Vec<(LaunchData, Duration)>,
}

/// What the mock keeps of a launch template's version or a launch configuration: never user-data.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct LaunchData {
    pub(super) instance_type: Option<String>,
    pub(super) requirements: Option<Requirements>,
    pub(super) image: Option<String>,
    pub(super) spot: bool,
    pub(super) disk_gib: Option<u32>,
    pub(super) security_groups: Vec<String>,
}

/// What a group launches from.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Source {
    Configuration(String),
    Template(TemplateVersion),
    Mixed(TemplateVersion, Box<Mix>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct TemplateVersion {
    pub(super) name: String,
    /// A number, `$Latest` or `$Default`.
    pub(super) version: String,
}

/// The overrides of a mixed instances policy.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Mix {
    pub(super) types: Vec<String>,
    pub(super) requirements: Option<Requirements>,
    pub(super) on_demand_percent: u32,
}

/// All of a group's spec that goes into its source.
#[derive(Clone, Debug, PartialEq)]
struct Recipe {
    from: LaunchFrom,
    data: LaunchData,
    mix: Option<Mix>,
}

impl Recipe {
    fn of(group: &Group) -> Self {
        let (options, machine) = (&group.spec.aws, &*group.machine);
        let types = || [std::slice::from_ref(&machine.name), &options.instance_types].concat();
        let mix = options.is_mixed().then(|| Mix {
            types: if options.attribute_based {
                Vec::new()
            } else {
                types()
            },
            requirements: options.attribute_based.then(|| Requirements::like(machine)),
            on_demand_percent: if group.spec.spot { 0 } else { 100 },
        });
        let data = LaunchData {
            instance_type: mix.is_none().then(|| machine.name.clone()),
            requirements: None,
            image: Some(image_for(machine).into()),
            spot: group.spec.spot && mix.is_none(),
            disk_gib: Some(options.disk()),
            security_groups: Vec::new(),
        };
        Self {
            from: options.launch_from,
            data,
            mix,
        }
    }
}

pub(super) fn image_for(machine: &MachineType) -> &'static str {
    if machine.arch == "arm64" {
        ARM64_IMAGE
    } else {
        AMD64_IMAGE
    }
}

/// Images for accelerators have ids of their own, by which clients tell them apart.
pub(super) const NVIDIA_IMAGES: [&str; 2] = ["ami-0a1b2c3d4e5f61086", "ami-0a1b2c3d4e5f61a64"];
pub(super) const NEURON_IMAGE: &str = "ami-0a1b2c3d4e5f62086";

/// Any image that the mock does not know is taken to be for x86.
pub(super) fn image_architecture(image: &str) -> &'static str {
    if [ARM64_IMAGE, NVIDIA_IMAGES[1]].contains(&image) {
        "arm64"
    } else {
        "x86_64"
    }
}

impl LaunchTemplate {
    pub(super) fn new(name: &str) -> Self {
        Self {
            id: resource_id("lt", name),
            name: name.into(),
            default_version: 1,
            tags: BTreeMap::new(),
            versions: Vec::new(),
        }
    }

    /// The number of the version that is meant, if there is one.
    pub(super) fn number(&self, version: &str) -> Option<usize> {
        let number = match version {
            "$Latest" => self.versions.len(),
            "$Default" => self.default_version,
            number => number.parse().ok()?,
        };
        (1..=self.versions.len())
            .contains(&number)
            .then_some(number)
    }

    pub(super) fn data(&self, version: &str) -> Option<&LaunchData> {
        Some(&self.versions[self.number(version)? - 1].0)
    }
}

impl Source {
    pub(super) fn template(&self) -> Option<&TemplateVersion> {
        match self {
            Self::Configuration(_) => None,
            Self::Template(template) | Self::Mixed(template, _) => Some(template),
        }
    }
}

impl Resources {
    pub(super) fn source<'a>(&'a self, group: &'a Group) -> Option<&'a Source> {
        given_source(group).or_else(|| Some(&self.provided.get(group.name())?.1))
    }

    pub(super) fn data(&self, source: &Source) -> Option<&LaunchData> {
        match source {
            Source::Configuration(name) => Some(&self.configurations.get(name)?.0),
            Source::Template(used) | Source::Mixed(used, _) => {
                self.templates.get(&used.name)?.data(&used.version)
            }
        }
    }

    /// The types that a source launches. Of those that attributes admit, that is the cheapest.
    pub(super) fn types(&self, source: &Source, machines: &[MachineType]) -> Vec<String> {
        let Some(data) = self.data(source) else {
            return Vec::new();
        };
        let requirements = match source {
            Source::Mixed(_, mix) if !mix.types.is_empty() => return mix.types.clone(),
            Source::Mixed(_, mix) => mix.requirements.as_ref().or(data.requirements.as_ref()),
            _ => data.requirements.as_ref(),
        };
        let Some(requirements) = requirements else {
            return Vec::from_iter(data.instance_type.clone());
        };
        let architecture = image_architecture(data.image.as_deref().unwrap_or_default());
        let price = |machine: &MachineType| machine.price.unwrap_or(f64::MAX);
        let cheapest = (machines.iter())
            .filter(|machine| {
                catalogue::architecture(machine) == architecture && requirements.admit(machine)
            })
            .min_by(|a, b| price(a).total_cmp(&price(b)));
        Vec::from_iter(cheapest.map(|machine| machine.name.clone()))
    }

    /// Makes the template version or configuration that a group's spec calls for, as its owner would.
    pub(super) fn provide_for(&mut self, group: &Group, now: Duration) {
        let recipe = Recipe::of(group);
        let is_current =
            (self.provided.get(group.name())).is_some_and(|(made_for, _)| *made_for == recipe);
        if is_current || given_source(group).is_some() {
            return;
        }
        let name = resource_id("nodelab", group.name());
        let source = if recipe.from == LaunchFrom::Configuration {
            let name = format!("{name}-{}", group.revision);
            Arc::make_mut(&mut self.configurations)
                .insert(name.clone(), (recipe.data.clone(), now));
            Source::Configuration(name)
        } else {
            let template = self.add_version(name, &recipe, now);
            match recipe.mix.clone() {
                Some(mix) => Source::Mixed(template, mix.into()),
                None => Source::Template(template),
            }
        };
        Arc::make_mut(&mut self.provided).insert(group.name().into(), (recipe, source));
    }

    fn add_version(&mut self, name: String, recipe: &Recipe, now: Duration) -> TemplateVersion {
        let template = (Arc::make_mut(&mut self.templates).entry(name.clone()))
            .or_insert_with(|| LaunchTemplate::new(&name));
        let real = (recipe.data.clone(), now);
        // A client that resolves an alias wrongly gets a type that the group never launches.
        let decoy = (
            LaunchData {
                instance_type: Some("r5.24xlarge".into()),
                ..recipe.data.clone()
            },
            now,
        );
        let next = template.versions.len() + 1;
        let (versions, version) = match recipe.from {
            LaunchFrom::LatestVersion => (vec![decoy, real], "$Latest".into()),
            LaunchFrom::DefaultVersion => {
                template.default_version = next;
                (vec![real, decoy], "$Default".into())
            }
            _ => (vec![real], next.to_string()),
        };
        template.versions.extend(versions);
        TemplateVersion { name, version }
    }
}

/// A source given through the API holds until the spec is changed to another machine.
fn given_source(group: &Group) -> Option<&Source> {
    let (source, machine) = group.spec.aws.edits.source.as_ref()?;
    (*machine == group.machine.name).then_some(source)
}
