//! What a group launches its instances from, now and earlier.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    resources::{self, LaunchData, Resources, Source, TemplateVersion},
    tags::{self, Tags},
};
use crate::{
    GroupSpec, Machine,
    world::{Fleet, Group, Instance, World},
};

/// What an instance got from its group at launch. Later changes to the group do not reach it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Origin {
    usual: Launched,
    /// What is launched for each type that has a launch template of its own.
    by_type: BTreeMap<String, Launched>,
    pub(super) tags: Tags,
}

/// A launch configuration or a numbered version of a launch template, and what it holds.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Launched {
    pub(super) source: Source,
    pub(super) data: LaunchData,
}

impl Origin {
    pub(super) fn of_type(&self, name: &str) -> &Launched {
        self.by_type.get(name).unwrap_or(&self.usual)
    }
}

impl Resources {
    fn launched(&self, source: &Source) -> Option<Launched> {
        let numbered = match source.template() {
            None => source.clone(),
            Some(used) => Source::Template(TemplateVersion {
                name: used.name.clone(),
                version: self
                    .templates
                    .get(&used.name)?
                    .number(&used.version)?
                    .to_string(),
            }),
        };
        Some(Launched {
            data: self.data(source)?.clone(),
            source: numbered,
        })
    }

    /// Records what the group launches from as of its present revision, if that is new.
    pub(super) fn note_origin(&mut self, group: &Group) {
        let Some((source, usual)) =
            (self.source(group)).and_then(|it| Some((it, self.launched(it)?)))
        else {
            return;
        };
        let mut by_type = BTreeMap::new();
        if let Source::Mixed(_, mix) = source {
            for (name, template) in &mix.templates {
                by_type.extend(
                    self.launched(&Source::Template(template.clone()))
                        .map(|it| (name.clone(), it)),
                );
            }
        }
        let mut tags = usual.data.instance_tags();
        let kept_back = &group.spec.aws.edits.unpropagated_tags;
        tags.extend(
            tags::of(group)
                .into_iter()
                .filter(|(key, _)| !kept_back.contains(key)),
        );
        tags.insert(tags::GROUP_NAME.into(), group.name().into());
        let origin = Origin {
            usual,
            by_type,
            tags,
        };
        if group.revision == 1 {
            // An earlier group may have had the name.
            Arc::make_mut(&mut self.origins).retain(|(name, _), _| name != group.name());
        }
        if self.origin_at(group.name(), group.revision) != Some(&origin) {
            Arc::make_mut(&mut self.origins).insert((group.name().into(), group.revision), origin);
        }
    }

    fn origin_at(&self, group: &str, revision: u64) -> Option<&Origin> {
        let mut earlier = self
            .origins
            .range((group.to_owned(), 0)..=(group.to_owned(), revision));
        Some(earlier.next_back()?.1)
    }

    /// Returns what an instance got from its group at launch, or `None` for an instance without a group.
    pub(super) fn origin(&self, instance: &Instance) -> Option<&Origin> {
        self.origin_at(&instance.group, instance.revision)
    }
}

/// Whether the group would now launch something else in the instance's place.
pub(super) fn is_outdated(fleet: &Fleet, group: &Group, instance: &Instance) -> bool {
    let resources = fleet.aws();
    let name = &instance.machine.name;
    let [then, now] = [instance.revision, group.revision].map(|revision| {
        resources
            .origin_at(group.name(), revision)
            .map(|it| &it.of_type(name).source)
    });
    let is_listed = *name == group.machine.name || group.spec.aws.instance_types.contains(name);
    then != now || !is_listed
}

/// Makes a group launch from a source.
pub(super) fn apply_source(
    spec: &mut GroupSpec,
    source: Source,
    world: &World,
) -> Result<(), &'static str> {
    let resources = world.fleet.aws();
    let data = (resources.data(&source))
        .ok_or("The launch configuration or launch template version does not exist")?;
    let mut types = resources.types(&source, &world.machine_types);
    let mix = match &source {
        Source::Mixed(_, mix) => Some(mix),
        _ => None,
    };
    spec.spot = data.spot || mix.is_some_and(|mix| mix.on_demand_among(100) == 0);
    let price = |name: &String| {
        world
            .machine_type(name)
            .ok()
            .and_then(|it| it.hourly_price(spec.spot))
    };
    if mix.is_some_and(|mix| mix.strategy().contains("price")) {
        types.sort_by(|a, b| {
            price(a)
                .unwrap_or(f64::MAX)
                .total_cmp(&price(b).unwrap_or(f64::MAX))
        });
    }
    let bid = mix.map_or(data.kept.get("SpotPrice"), |mix| {
        mix.distribution.get("SpotMaxPrice")
    });
    let bid = bid.as_str().and_then(|text| text.parse::<f64>().ok());
    if spec.spot && bid.is_some_and(|bid| types.iter().filter_map(price).any(|price| price > bid)) {
        return Err("The nodelab mock takes no maximum price below a type's Spot price");
    }
    let (first, others) = (types.split_first())
        .ok_or("You must use a valid fully-formed launch template: it gives no instance type")?;
    spec.machine = Machine::named(first);
    let options = &mut spec.aws;
    options.instance_types = others.to_vec();
    if data.image.is_some() {
        options.image = data.image().family;
    }
    options.disk_gib = data.disk_gib(super::images::Image {
        family: options.image,
        ..data.image()
    });
    options.cpu_options = resources::cpu_options(&data.kept);
    options.launch_from = Default::default();
    options.attribute_based = false;
    options.edits.source = Some((source, first.clone()));
    Ok(())
}
