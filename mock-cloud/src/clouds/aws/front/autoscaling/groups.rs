//! Creating, changing and deleting groups.

use serde_json::json;

use super::{configurations, invalid, lifecycle, named_group, source, store, tagging};
use crate::{
    GroupSpec,
    clouds::aws::{
        front::{Edit, Outcome, Params, Xml, launch},
        origin::apply_source,
        resources::Source,
        tags,
    },
    world::{Refusal, World},
};

const IN_SECONDS: [&str; 3] = [
    "DefaultCooldown",
    "DefaultInstanceWarmup",
    "HealthCheckGracePeriod",
];
const TERMINATION_POLICIES: [&str; 6] = [
    "Default",
    "ClosestToNextInstanceHour",
    "NewestInstance",
    "OldestInstance",
    "OldestLaunchConfiguration",
    "OldestLaunchTemplate",
];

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
    spec.aws
        .edits
        .settings
        .set("TerminationPolicies", json!(["Default"]));
    spec.size = Some(read_settings(params, &mut spec, 0, edit.world)?);
    let like_instance = configurations::like_instance(params, &edit.world.fleet)?;
    if spec.aws.edits.source.is_some() == like_instance.is_some() {
        return Err(invalid(source::EXACTLY_ONE));
    }
    if spec.zones.is_empty() {
        return Err(invalid(
            "At least one Availability Zone or VPC Subnet is required.",
        ));
    }
    spec.aws.edits.removed_tags = tags::customary_keys(&spec).collect();
    for tag in params.list("Tags") {
        tagging::apply(tag, &mut spec)?;
    }
    for hook in params.list("LifecycleHookSpecificationList") {
        lifecycle::read_hook(hook, &mut spec.aws)?;
    }
    params.refuse_unheeded()?;
    let makes_configuration = like_instance.is_some();
    if makes_configuration {
        configurations::check_unused_name(&edit.world.fleet, name)?;
        configurations::store(edit.world, name, like_instance);
        apply_source(&mut spec, Source::Configuration(name.into()), edit.world).map_err(invalid)?;
    }
    edit.world
        .create_group(spec, edit.cause)
        .map_err(|problem| {
            if makes_configuration {
                configurations::store(edit.world, name, None);
            }
            invalid(problem.to_string())
        })
}

pub(super) fn update(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let name = params.required("AutoScalingGroupName")?;
    // This is the one call whose error does not name the missing group.
    let group = (edit.world.fleet.group(name))
        .ok_or_else(|| invalid("AutoScalingGroup name not found - null"))?;
    let name = group.name().to_owned();
    let mut spec = group.spec.clone();
    spec.min = params.parsed("MinSize")?.unwrap_or(spec.min);
    spec.max = params.parsed("MaxSize")?.unwrap_or(spec.max);
    let target = read_settings(params, &mut spec, group.target, edit.world)?;
    if spec.aws.edits.before_refresh.is_some()
        && spec.aws.edits.source != group.spec.aws.edits.source
    {
        return Err(invalid(
            "An active instance refresh with a desired configuration exists. All configuration options derived from the desired configuration are not available for update while the instance refresh is active.",
        ));
    }
    params.refuse_unheeded()?;
    store(edit.world, spec)?;
    if params.text("DesiredCapacity").is_some() {
        edit.world.note_window(&name, target, edit.cause);
    }
    edit.world.set_target(&name, target, edit.cause);
    Ok(())
}

/// Reads the settings that creating and updating share, and returns the target, moved into any new bounds.
fn read_settings(
    params: Params<'_>,
    spec: &mut GroupSpec,
    target: u32,
    world: &World,
) -> Outcome<u32> {
    let min = spec.min;
    let max = spec.max;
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
    let subnets = params
        .text("VPCZoneIdentifier")
        .unwrap_or_default()
        .split_terminator(',');
    let subnets = launch::place_subnets(world, subnets);
    let zones = params.texts("AvailabilityZones");
    if !zones.is_empty() {
        spec.zones = zones.into_iter().map(str::to_owned).collect();
    } else if !subnets.is_empty() {
        spec.zones = subnets.iter().map(|(_, zone)| zone.clone()).collect();
    }
    if !subnets.is_empty() {
        spec.aws.edits.subnets = subnets;
    }
    spec.aws.protected = params
        .parsed("NewInstancesProtectedFromScaleIn")?
        .unwrap_or(spec.aws.protected);
    if let Some(source) = source::read(params, world.fleet.aws())? {
        apply_source(spec, source, world).map_err(invalid)?;
    }
    read_policies(params, spec)?;
    Ok(desired)
}

/// Reads the settings that say how the group looks after its instances.
fn read_policies(params: Params<'_>, spec: &mut GroupSpec) -> Outcome {
    for name in IN_SECONDS {
        params.parsed::<i32>(name)?;
    }
    params.parsed::<bool>("CapacityRebalance")?;
    if params
        .texts("TerminationPolicies")
        .iter()
        .any(|it| !TERMINATION_POLICIES.contains(it))
    {
        return Err(invalid(format!(
            "The nodelab mock serves the termination policies {}",
            TERMINATION_POLICIES.join(", ")
        )));
    }
    // With no load balancer attached, every type of health check amounts to EC2's.
    let is_check = |kind| ["EC2", "EBS", "ELB", "VPC_LATTICE"].contains(&kind);
    if params
        .text("HealthCheckType")
        .is_some_and(|kinds| !kinds.split(',').all(is_check))
    {
        return Err(invalid(
            "HealthCheckType must be EC2, EBS, ELB or VPC_LATTICE",
        ));
    }
    let settings = &mut spec.aws.edits.settings;
    params.keep(&IN_SECONDS, settings);
    params.keep(
        &[
            "CapacityRebalance",
            "HealthCheckType",
            "ServiceLinkedRoleARN",
            "TerminationPolicies",
        ],
        settings,
    );
    params.accept_as(&[
        ("MaxInstanceLifetime", "0"),
        (
            "AvailabilityZoneDistribution.CapacityDistributionStrategy",
            "balanced-best-effort",
        ),
    ]);
    Ok(())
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
