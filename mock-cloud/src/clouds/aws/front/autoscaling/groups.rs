//! Creating, changing, tagging and deleting groups.

use std::sync::Arc;

use super::{find_group, invalid, lifecycle, named_group, store};
use crate::{
    GroupSpec,
    clouds::aws::{
        front::{Edit, Outcome, Params, Xml, launch},
        resources::{LaunchData, Mix, Resources, Source, TemplateVersion},
        tags,
    },
    world::{Refusal, World},
};

pub(super) fn create(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let name = params.required("AutoScalingGroupName")?;
    if edit.world.fleet.group(name).is_some() {
        let message = format!(
            "AutoScalingGroup by this name already exists - A group with the name {name} already exists"
        );
        return Err(Refusal::native(400, "AlreadyExists", message));
    }
    let mut spec =
        GroupSpec::new(name).bounds(params.needed("MinSize")?, params.needed("MaxSize")?);
    spec.size = Some(read_settings(params, &mut spec, 0, edit.world)?);
    if spec.aws.edits.source.is_none() {
        return Err(invalid(
            "Valid requests must contain either LaunchTemplate, LaunchConfigurationName or MixedInstancesPolicy parameter.",
        ));
    }
    if spec.zones.is_empty() {
        return Err(invalid(
            "At least one Availability Zone or VPC Subnet is required.",
        ));
    }
    spec.aws.edits.removed_tags = tags::customary_keys(&spec).collect();
    for tag in params.list("Tags") {
        tags::set(
            &mut spec,
            tag.required("Key")?,
            tag.text("Value").unwrap_or_default(),
        );
    }
    for hook in params.list("LifecycleHookSpecificationList") {
        lifecycle::read_hook(hook, &mut spec.aws)?;
    }
    edit.world
        .create_group(spec, edit.cause)
        .map_err(|problem| invalid(problem.to_string()))
}

pub(super) fn update(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let group = named_group(params, &edit.world.fleet)?;
    let (name, mut spec) = (group.name().to_owned(), group.spec.clone());
    spec.min = params.parsed("MinSize")?.unwrap_or(spec.min);
    spec.max = params.parsed("MaxSize")?.unwrap_or(spec.max);
    let target = read_settings(params, &mut spec, group.target, edit.world)?;
    store(edit.world, spec)?;
    if params.text("DesiredCapacity").is_some() {
        edit.world.note_window(&name, target, edit.cause);
    }
    edit.world.set_target(&name, target, edit.cause);
    Ok(())
}

/// Reads what creating and updating share, and returns the target, which new bounds drag along.
fn read_settings(
    params: Params<'_>,
    spec: &mut GroupSpec,
    target: u32,
    world: &World,
) -> Outcome<u32> {
    let (min, max) = (spec.min, spec.max);
    if min > max {
        return Err(invalid(format!(
            "Max bound, {max}, must be greater than or equal to min bound, {min}"
        )));
    }
    let desired = params
        .parsed("DesiredCapacity")?
        .unwrap_or(target.clamp(min, max));
    if !(min..=max).contains(&desired) {
        return Err(invalid(format!(
            "Desired capacity:{desired} must be between the specified min size:{min} and max size:{max}"
        )));
    }
    if params
        .text("DesiredCapacityType")
        .is_some_and(|unit| unit != "units")
    {
        return Err(invalid(
            "The nodelab mock counts capacity in instances, so DesiredCapacityType must be units",
        ));
    }
    let mut zones: Vec<_> = params
        .texts("AvailabilityZones")
        .into_iter()
        .map(str::to_owned)
        .collect();
    if zones.is_empty() {
        zones = launch::zones_of(
            params
                .text("VPCZoneIdentifier")
                .unwrap_or_default()
                .split_terminator(','),
        );
    }
    if !zones.is_empty() {
        spec.zones = zones;
    }
    spec.aws.protected = params
        .parsed("NewInstancesProtectedFromScaleIn")?
        .unwrap_or(spec.aws.protected);
    if let Some(source) = read_source(params, world.fleet.aws())? {
        launch::apply_source(spec, source, world).map_err(invalid)?;
    }
    Ok(desired)
}

fn read_source(params: Params<'_>, resources: &Resources) -> Outcome<Option<Source>> {
    let read_template = |params: Params<'_>| -> Outcome<TemplateVersion> {
        let template = launch::find_template(params, resources)?
            .ok_or_else(|| invalid("The specified launch template does not exist."))?;
        Ok(TemplateVersion {
            name: template.name.clone(),
            version: params.text("Version").unwrap_or("$Default").into(),
        })
    };
    let given = (
        params.text("LaunchConfigurationName"),
        params.at("LaunchTemplate"),
        params.at("MixedInstancesPolicy"),
    );
    Ok(match given {
        (None, None, None) => None,
        (Some(name), None, None) => Some(Source::Configuration(name.into())),
        (None, Some(template), None) => Some(Source::Template(read_template(template)?)),
        (None, None, Some(policy)) => {
            let path = "LaunchTemplate.LaunchTemplateSpecification";
            let template = policy.at(path).ok_or_else(|| policy.missing(path))?;
            Some(Source::Mixed(
                read_template(template)?,
                read_mix(policy)?.into(),
            ))
        }
        _ => {
            return Err(invalid(
                "Only one of LaunchTemplate, LaunchConfigurationName and MixedInstancesPolicy may be given.",
            ));
        }
    })
}

fn read_mix(policy: Params<'_>) -> Outcome<Mix> {
    let on_demand_percent = policy
        .parsed("InstancesDistribution.OnDemandPercentageAboveBaseCapacity")?
        .unwrap_or(100);
    let mut mix = Mix {
        types: Vec::new(),
        requirements: None,
        on_demand_percent,
    };
    for entry in policy.list("LaunchTemplate.Overrides") {
        if entry
            .text("WeightedCapacity")
            .is_some_and(|weight| weight != "1")
        {
            return Err(invalid(
                "The nodelab mock counts capacity in instances, so WeightedCapacity must be 1",
            ));
        }
        mix.types
            .extend(entry.text("InstanceType").map(str::to_owned));
        mix.requirements = mix.requirements.or(launch::read_requirements(entry)?);
    }
    if mix.requirements.is_some() && !mix.types.is_empty() {
        return Err(invalid(
            "Overrides cannot hold both InstanceType and InstanceRequirements.",
        ));
    }
    Ok(mix)
}

pub(super) fn delete(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let group = named_group(params, &edit.world.fleet)?;
    if edit.world.fleet.members(group).next().is_some()
        && params.parsed("ForceDelete")? != Some(true)
    {
        let message = "You cannot delete an AutoScalingGroup while there are instances or pending Spot instance request(s) still in the group.";
        return Err(Refusal::native(400, "ResourceInUse", message));
    }
    let name = group.name().to_owned();
    edit.world.delete_group(&name, edit.cause);
    Ok(())
}

pub(super) fn set_tags(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    retag(params, edit.world, tags::set)
}

pub(super) fn delete_tags(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    retag(params, edit.world, |spec, key, _| tags::remove(spec, key))
}

/// Checks every tag before it changes any group.
fn retag(params: Params<'_>, world: &mut World, change: fn(&mut GroupSpec, &str, &str)) -> Outcome {
    let mut specs = std::collections::BTreeMap::new();
    for tag in params.list("Tags") {
        let group = find_group(&world.fleet, tag.required("ResourceId")?)?;
        let spec = specs
            .entry(group.name().to_owned())
            .or_insert_with(|| group.spec.clone());
        change(
            spec,
            tag.required("Key")?,
            tag.text("Value").unwrap_or_default(),
        );
        tags::check(spec).map_err(|problem| invalid(problem.to_string()))?;
    }
    specs.into_values().try_for_each(|spec| store(world, spec))
}

pub(super) fn create_launch_configuration(
    params: Params<'_>,
    edit: &mut Edit<'_>,
    _: &mut Xml,
) -> Outcome {
    let (name, now) = (
        params.required("LaunchConfigurationName")?,
        edit.world.now(),
    );
    params.required("ImageId")?;
    params.required("InstanceType")?;
    let data = launch::read_data(params, LaunchData::default(), edit.world)?;
    let configurations = &mut edit.world.fleet.aws_mut().configurations;
    if configurations.contains_key(name) {
        return Err(Refusal::native(
            400,
            "AlreadyExists",
            format!("A launch configuration already exists with the name {name}"),
        ));
    }
    Arc::make_mut(configurations).insert(name.into(), (data, now));
    Ok(())
}
