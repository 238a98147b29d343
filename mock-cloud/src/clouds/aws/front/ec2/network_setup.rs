//! Creating and deleting VPCs, subnets and security groups.

use std::net::Ipv4Addr;

use super::{
    instances,
    network::{write_subnet, write_vpc},
    stop_if_dry_run, tags,
};
use crate::{
    clouds::aws::{
        front::{Edit, Outcome, Params, Service, Xml, errors::brief},
        network::{self, Part, zone_id},
        resource_id,
    },
    world::{Refusal, World},
};

const MOST_PARTS: usize = 2000;

/// A range of IPv4 addresses, of a size that a VPC or a subnet may have.
#[derive(Clone, Copy)]
pub(super) struct Block {
    first: u32,
    prefix: u32,
}

impl Block {
    pub(super) fn parse(cidr: &str) -> Option<Self> {
        let (address, prefix) = cidr.split_once('/')?;
        let prefix = prefix.parse().ok().filter(|it| (16..=28).contains(it))?;
        let first = address.parse::<Ipv4Addr>().ok()?.to_bits() & (u32::MAX << (32 - prefix));
        Some(Self { first, prefix })
    }

    pub(super) fn size(self) -> usize {
        1 << (32 - self.prefix)
    }

    fn holds(self, other: Self) -> bool {
        self.prefix <= other.prefix && (self.first ^ other.first) >> (32 - self.prefix) == 0
    }
}

/// EC2's error for a part that does not exist.
pub(super) fn not_found(id: &str) -> Refusal {
    let (code, kind) = match id.split('-').next() {
        Some("vpc") => ("InvalidVpcID.NotFound", "vpc ID"),
        Some("subnet") => ("InvalidSubnetID.NotFound", "subnet ID"),
        Some("sg") => ("InvalidGroup.NotFound", "security group"),
        _ => ("InvalidID", "ID"),
    };
    Refusal::native(
        400,
        code,
        format!("The {kind} '{}' does not exist", brief(id)),
    )
}

pub(super) fn find(world: &World, prefix: &str, id: &str) -> Outcome<Part> {
    let found = network::parts(world, prefix)
        .into_iter()
        .find(|it| it.id == id);
    found.ok_or_else(|| not_found(id))
}

fn new_part(params: Params<'_>, world: &World, [prefix, resource]: [&str; 2]) -> Outcome<Part> {
    if world.fleet.aws().network.parts.len() >= MOST_PARTS {
        let message =
            format!("The nodelab mock holds up to {MOST_PARTS} VPCs, subnets and security groups");
        return Err(Refusal::native(400, "ResourceLimitExceeded", message));
    }
    Ok(Part {
        id: resource_id(prefix, &format!("made {}", world.ledger.next_seq())),
        tags: tags::specified(params, resource)?,
        ..Part::default()
    })
}

fn read_block(params: Params<'_>, code: &'static str) -> Outcome<(String, Block)> {
    let cidr = params.required("CidrBlock")?;
    let invalid = || Refusal::native(400, code, format!("The CIDR '{}' is invalid.", brief(cidr)));
    Ok((cidr.into(), Block::parse(cidr).ok_or_else(invalid)?))
}

pub(super) fn create_vpc(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let mut vpc = new_part(params, edit.world, ["vpc", "vpc"])?;
    vpc.vpc = vpc.id.clone();
    vpc.cidr = read_block(params, "InvalidVpc.Range")?.0;
    params.accept_as(&[
        ("InstanceTenancy", "default"),
        ("AmazonProvidedIpv6CidrBlock", "false"),
    ]);
    stop_if_dry_run(params)?;
    xml.element("vpc", |xml| write_vpc(xml, &vpc));
    edit.world.fleet.network_mut().add(vpc);
    Ok(())
}

pub(super) fn create_subnet(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let vpc = find(edit.world, "vpc", params.required("VpcId")?)?;
    let (cidr, block) = read_block(params, "InvalidSubnet.Range")?;
    if !Block::parse(&vpc.cidr).is_some_and(|whole| whole.holds(block)) {
        return Err(Refusal::native(
            400,
            "InvalidSubnet.Range",
            format!("The CIDR '{cidr}' is invalid."),
        ));
    }
    let neighbours = network::parts(edit.world, "subnet")
        .into_iter()
        .filter(|it| it.vpc == vpc.id);
    if (neighbours.filter_map(|it| Block::parse(&it.cidr)))
        .any(|it| it.holds(block) || block.holds(it))
    {
        let message = format!("The CIDR '{cidr}' conflicts with another subnet");
        return Err(Refusal::native(400, "InvalidSubnet.Conflict", message));
    }
    let name = params.text("AvailabilityZone");
    let id = params.text("AvailabilityZoneId");
    let is_meant = |zone: &&String| {
        name.is_none_or(|it| it == *zone) && id.is_none_or(|it| it == zone_id(zone))
    };
    let zone = (edit.world.region_zones().iter().find(is_meant)).ok_or_else(|| {
        Service::Ec2.invalid(format!(
            "Value ({}) for parameter availabilityZone is invalid. The nodelab mock is in {}.",
            brief(name.or(id).unwrap_or_default()),
            edit.world.fleet.region
        ))
    })?;
    let subnet = Part {
        vpc: vpc.id,
        cidr,
        zone: zone.clone(),
        ..new_part(params, edit.world, ["subnet", "subnet"])?
    };
    stop_if_dry_run(params)?;
    xml.element("subnet", |xml| write_subnet(xml, &edit.view(), &subnet));
    edit.world.fleet.network_mut().add(subnet);
    Ok(())
}

pub(super) fn create_security_group(
    params: Params<'_>,
    edit: &mut Edit<'_>,
    xml: &mut Xml,
) -> Outcome {
    let group = Part {
        vpc: find(
            edit.world,
            "vpc",
            params.text("VpcId").unwrap_or(&network::vpc()),
        )?
        .id,
        name: brief(params.required("GroupName")?).into(),
        description: brief(params.required("GroupDescription")?).into(),
        ..new_part(params, edit.world, ["sg", "security-group"])?
    };
    if (network::parts(edit.world, "sg").iter())
        .any(|it| (&it.vpc, &it.name) == (&group.vpc, &group.name))
    {
        let message = format!(
            "The security group '{}' already exists for VPC '{}'",
            group.name, group.vpc
        );
        return Err(Refusal::native(400, "InvalidGroup.Duplicate", message));
    }
    stop_if_dry_run(params)?;
    xml.text("return", true).text("groupId", &group.id);
    tags::write(xml, &group.tags);
    edit.world.fleet.network_mut().add(group);
    Ok(())
}

/// The cluster depends on the parts that it began with.
pub(super) fn delete(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let id = params.required(match params.text("Action") {
        Some("DeleteVpc") => "VpcId",
        Some("DeleteSubnet") => "SubnetId",
        _ => "GroupId",
    })?;
    let part = find(edit.world, "", id)?;
    let fleet = &edit.world.fleet;
    let is_first = [
        network::vpc(),
        network::cluster_security_group(),
        crate::clouds::aws::subnet(&part.zone),
    ]
    .contains(&part.id);
    let holds_parts = fleet
        .aws()
        .network
        .parts
        .values()
        .any(|it| it.vpc == id && it.id != id);
    let holds_instances = fleet.instances().any(|it| {
        instances::subnet_of(fleet, it) == id
            || instances::launched_with(fleet, it)
                .security_groups
                .contains(&part.id)
    });
    if is_first || holds_parts || holds_instances {
        let message = format!("The resource '{id}' has dependencies and cannot be deleted.");
        return Err(Refusal::native(400, "DependencyViolation", message));
    }
    stop_if_dry_run(params)?;
    edit.world.fleet.network_mut().parts.remove(id);
    xml.text("return", true);
    Ok(())
}
