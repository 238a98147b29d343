//! Launch templates and launch configurations, and how a group refers to them.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use serde_json::{Value, json};

use super::{
    CpuOptions, LaunchFrom, catalogue, images::Image, network::Network, origin::Origin,
    requirements::Requirements, resource_id, tags::Tags,
};
use crate::{
    MachineType,
    world::{Group, Kept, Serial},
};

/// What exists on AWS besides groups and instances. Copies for stale reads share the maps.
#[derive(Clone, Debug, Default)]
pub(super) struct Resources {
    pub(super) templates: Arc<BTreeMap<String, LaunchTemplate>>,
    pub(super) configurations: Arc<BTreeMap<String, (LaunchData, Duration)>>,
    /// For each group that was not given a source through the API, the one made for it.
    provided: Arc<BTreeMap<String, (Recipe, Source)>>,
    /// The newest fleets that were asked for with a client token, oldest first.
    pub(super) receipts: Arc<VecDeque<Arc<Receipt>>>,
    /// What each group's instances were launched with, by the group's name and the first revision that used it.
    pub(super) origins: Arc<BTreeMap<(String, u64), Origin>>,
    /// The tags of each instance in a group that has been tagged individually.
    pub(super) instance_tags: Arc<BTreeMap<Serial, Tags>>,
    /// What has been made through the API or for node classes, besides what every world has.
    pub(super) network: Arc<Network>,
    /// The instance profiles, by name.
    pub(super) instance_profiles: Arc<BTreeMap<String, InstanceProfile>>,
}

/// An IAM instance profile, which gives an instance a role.
#[derive(Clone, Debug)]
pub(super) struct InstanceProfile {
    pub(super) path: String,
    pub(super) role: Option<String>,
    pub(super) tags: BTreeMap<String, String>,
    pub(super) created_at: Duration,
}

/// The record of a launch, by which a repeated request gets the first one's answer.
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
    /// The template's versions from version 1 on, each with the time at which it was made.
    pub(super) versions: Vec<(LaunchData, Duration)>,
}

/// A launch template's version or a launch configuration.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct LaunchData {
    pub(super) instance_type: Option<String>,
    pub(super) requirements: Option<Requirements>,
    pub(super) image: Option<String>,
    pub(super) spot: bool,
    pub(super) security_groups: Vec<String>,
    /// The other settings, under the names of the request. Volumes are under EC2's name for them.
    pub(super) kept: Kept,
}

pub(super) const VOLUMES: &str = "BlockDeviceMapping";

/// The entries of a setting that is a list.
pub(super) fn entries(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn number(text: &Value) -> Option<u32> {
    text.as_str()?.parse().ok()
}

pub(super) fn cpu_options(kept: &Kept) -> Option<CpuOptions> {
    let given = kept.get("CpuOptions");
    Some(CpuOptions {
        cores: number(&given["CoreCount"])?,
        threads_per_core: number(&given["ThreadsPerCore"])?,
    })
}

impl LaunchData {
    pub(super) fn image(&self) -> Image<'_> {
        Image::find(self.image.as_deref().unwrap_or_default())
    }

    /// The size that is asked for of the volume that pods write to under this image.
    pub(super) fn disk_gib(&self, image: Image<'_>) -> Option<u32> {
        let mut volumes = entries(self.kept.get(VOLUMES)).iter();
        let volume = volumes.find(|it| it["DeviceName"] == image.family.pod_volume().0)?;
        number(&volume["Ebs"]["VolumeSize"])
    }

    pub(super) fn instance_tags(&self) -> Tags {
        let specifications = entries(self.kept.get("TagSpecification")).iter();
        let meant = specifications.filter(|it| it["ResourceType"] == "instance");
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let tags = meant.flat_map(|it| entries(&it["Tag"]));
        tags.map(|tag| (text(&tag["Key"]), text(&tag["Value"])))
            .collect()
    }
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
    /// A number, `$Latest` or `$Default`. Empty if none was given, which means the default.
    pub(super) version: String,
}

/// The overrides of a mixed instances policy.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Mix {
    pub(super) types: Vec<String>,
    pub(super) requirements: Option<Requirements>,
    /// The types that have a launch template of their own.
    pub(super) templates: BTreeMap<String, TemplateVersion>,
    /// The parts of the policy's `InstancesDistribution` that were given.
    pub(super) distribution: Kept,
}

impl Mix {
    pub(super) const BASE: &str = "OnDemandBaseCapacity";
    pub(super) const PERCENT: &str = "OnDemandPercentageAboveBaseCapacity";

    pub(super) fn of_types(types: Vec<String>, spot: bool) -> Self {
        let mut mix = Self {
            types,
            ..Self::default()
        };
        if spot {
            mix.distribution.set(Self::PERCENT, "0");
        }
        mix
    }

    /// Returns how many of `count` instances are to be on demand.
    pub(super) fn on_demand_among(&self, count: u32) -> u32 {
        let base = number(self.distribution.get(Self::BASE))
            .unwrap_or(0)
            .min(count);
        let percent = number(self.distribution.get(Self::PERCENT)).unwrap_or(100);
        base + ((count - base) * percent).div_ceil(100)
    }

    /// The allocation strategy for its first instances.
    pub(super) fn strategy(&self) -> &str {
        let (name, usual) = match self.on_demand_among(1) {
            0 => ("SpotAllocationStrategy", "lowest-price"),
            _ => ("OnDemandAllocationStrategy", "prioritized"),
        };
        self.distribution.get(name).as_str().unwrap_or(usual)
    }
}

/// All of a group's spec that goes into its source.
#[derive(Clone, Debug, PartialEq)]
struct Recipe {
    from: LaunchFrom,
    data: LaunchData,
    mix: Option<Mix>,
    /// The types of the other architecture, and the image that they need.
    foreign_types: Vec<(String, &'static str)>,
}

impl Recipe {
    fn of(group: &Group, machines: &[MachineType]) -> Self {
        let options = &group.spec.aws;
        let machine = &*group.machine;
        let types = match options.attribute_based {
            true => Vec::new(),
            false => [std::slice::from_ref(&machine.name), &options.instance_types].concat(),
        };
        let mix = options.is_mixed().then(|| Mix {
            requirements: options.attribute_based.then(|| Requirements::like(machine)),
            ..Mix::of_types(types, group.spec.spot)
        });
        let mut data = LaunchData {
            instance_type: mix.is_none().then(|| machine.name.clone()),
            image: Some(Image::for_machine(options.image, machine).id.into()),
            spot: group.spec.spot && mix.is_none(),
            security_groups: vec![super::network::cluster_security_group()],
            ..LaunchData::default()
        };
        if let Some(gib) = options.disk_gib {
            let device = options.image.pod_volume().0;
            data.kept.set(
                VOLUMES,
                json!([{"DeviceName": device, "Ebs": {"VolumeSize": gib.to_string()}}]),
            );
        }
        if let Some(cpu) = options.cpu_options {
            data.kept.set("CpuOptions", json!({"CoreCount": cpu.cores.to_string(), "ThreadsPerCore": cpu.threads_per_core.to_string()}));
        }
        let others = (options.instance_types.iter())
            .filter_map(|name| machines.iter().find(|it| it.name == *name));
        let foreign_types = (others.filter(|it| it.arch != machine.arch))
            .map(|it| (it.name.clone(), Image::for_machine(options.image, it).id))
            .collect();
        Self {
            from: options.launch_from,
            data,
            mix,
            foreign_types,
        }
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
            "$Default" | "" => self.default_version,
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

    /// Returns the types that a source launches. A source that gives attributes launches the cheapest type
    /// that matches.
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
        let architecture = data.image().architecture;
        let price = |machine: &MachineType| machine.price.unwrap_or(f64::MAX);
        let cheapest = (machines.iter())
            .filter(|machine| {
                catalogue::architecture(machine) == architecture && requirements.admit(machine)
            })
            .min_by(|a, b| price(a).total_cmp(&price(b)));
        Vec::from_iter(cheapest.map(|machine| machine.name.clone()))
    }

    /// Makes the template version or configuration that a group's spec calls for, as its owner would.
    pub(super) fn provide_for(&mut self, group: &Group, machines: &[MachineType], now: Duration) {
        let recipe = Recipe::of(group, machines);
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
            let template = self.add_version(name.clone(), &recipe, now);
            match recipe.mix.clone() {
                Some(mut mix) => {
                    for (machine, image) in &recipe.foreign_types {
                        let mut own = recipe.clone();
                        own.from = LaunchFrom::Template;
                        own.data.image = Some((*image).into());
                        mix.templates.insert(
                            machine.clone(),
                            self.add_version(format!("{name}-other"), &own, now),
                        );
                    }
                    Source::Mixed(template, mix.into())
                }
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
pub(super) fn given_source(group: &Group) -> Option<&Source> {
    let (source, machine) = group.spec.aws.edits.source.as_ref()?;
    (*machine == group.machine.name).then_some(source)
}
