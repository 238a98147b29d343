//! The EC2 query API.

mod filters;
mod instances;
mod leftovers;
mod network;
mod templates;
mod types;

use super::Action;
use crate::CallClass::Other;

pub(super) fn action(name: &str) -> Option<Action> {
    use Action::{Read, Write};
    Some(match name {
        "DescribeInstances" => Read(instances::describe),
        "DescribeInstanceTypes" => Read(types::describe),
        "GetInstanceTypesFromInstanceRequirements" => Read(types::meeting_requirements),
        "DescribeImages" => Read(types::describe_images),
        "DescribeLaunchTemplates" => Read(templates::describe),
        "DescribeLaunchTemplateVersions" => Read(templates::describe_versions),
        "CreateLaunchTemplate" => Write(Other, templates::create),
        "CreateLaunchTemplateVersion" => Write(Other, templates::create_version),
        "ModifyLaunchTemplate" => Write(Other, templates::modify),
        "DescribeAvailabilityZones" => Read(network::describe_zones),
        "DescribeSubnets" => Read(network::describe_subnets),
        "DescribeVolumes" => Read(leftovers::describe_volumes),
        "DescribeNetworkInterfaces" => Read(leftovers::describe_interfaces),
        _ => return None,
    })
}
