//! The EC2 query API.

mod attributes;
mod filters;
mod fleet;
mod images;
mod instance_xml;
mod instances;
mod leftovers;
mod network;
mod network_setup;
mod offerings;
mod status;
mod tags;
mod templates;
mod types;

pub(super) use instances::{launched_with, order_of_detached, state};
pub(super) use tags::{set_instance_tags, tags_of};

use super::{Action, Outcome, Params};
use crate::{
    CallClass::{Delete, Other, Resize},
    MockCloud,
    world::{Call, Refusal},
};

pub(super) fn action(name: &str) -> Option<Action> {
    use Action::{Read, Write};
    Some(match name {
        "DescribeInstances" => Read(instances::describe),
        "CreateFleet" => Write(Resize, fleet::create),
        "RunInstances" => Write(Resize, fleet::run_instances),
        "DescribeInstanceStatus" => Read(status::describe),
        "CreateTags" => Write(Other, tags::create),
        "DeleteTags" => Write(Other, tags::delete),
        "DescribeTags" => Read(tags::describe),
        "DescribeInstanceAttribute" => Read(attributes::describe),
        "ModifyInstanceAttribute" => Write(Other, attributes::modify),
        "DescribeVpcs" => Read(network::describe_vpcs),
        "CreateVpc" => Write(Other, network_setup::create_vpc),
        "CreateSubnet" => Write(Other, network_setup::create_subnet),
        "CreateSecurityGroup" => Write(Other, network_setup::create_security_group),
        "DeleteVpc" | "DeleteSubnet" | "DeleteSecurityGroup" => Write(Other, network_setup::delete),
        "TerminateInstances" => Write(Delete, instances::terminate),
        "DescribeInstanceTypeOfferings" => Read(offerings::describe),
        "DescribeSpotPriceHistory" => Read(offerings::describe_spot_prices),
        "DescribeInstanceTypes" => Read(types::describe),
        "GetInstanceTypesFromInstanceRequirements" => Read(types::meeting_requirements),
        "DescribeImages" => Read(images::describe),
        "DescribeLaunchTemplates" => Read(templates::describe),
        "DescribeLaunchTemplateVersions" => Read(templates::describe_versions),
        "CreateLaunchTemplate" => Write(Other, templates::create),
        "CreateLaunchTemplateVersion" => Write(Other, templates::create_version),
        "ModifyLaunchTemplate" => Write(Other, templates::modify),
        "DeleteLaunchTemplate" => Write(Other, templates::delete),
        "DescribeSecurityGroups" => Read(network::describe_security_groups),
        "DescribeAvailabilityZones" => Read(network::describe_zones),
        "DescribeSubnets" => Read(network::describe_subnets),
        "DescribeVolumes" => Read(leftovers::describe_volumes),
        "DescribeNetworkInterfaces" => Read(leftovers::describe_interfaces),
        _ => return None,
    })
}

/// Says which pool or group a call is about, for the ledger and the rules.
pub(super) fn aim(call: Call, action: &str, params: Params<'_>, mock: &MockCloud) -> Call {
    let group = match action {
        "CreateFleet" | "RunInstances" => fleet::pool_id(params),
        "TerminateInstances" => params.text("InstanceId.1").and_then(|id| {
            mock.with_world(|world| {
                let first = world.fleet.instances().find(|i| i.name() == id);
                first.map(|instance| instance.group.clone())
            })
        }),
        _ => None,
    };
    group.into_iter().fold(call, Call::group)
}

pub(super) fn is_dry_run(params: Params<'_>) -> bool {
    params.parsed("DryRun") == Ok(Some(true))
}

/// What a dry run is answered with if the request is good.
pub(super) fn would_succeed() -> Refusal {
    let message = "Request would have succeeded, but DryRun flag is set.";
    Refusal::native(412, "DryRunOperation", message)
}

/// Stops a dry run. Every write calls this after it has validated the request and before it changes anything.
fn stop_if_dry_run(params: Params<'_>) -> Outcome {
    params.refuse_unheeded()?;
    match params.parsed("DryRun")? {
        Some(true) => Err(would_succeed()),
        _ => Ok(()),
    }
}
