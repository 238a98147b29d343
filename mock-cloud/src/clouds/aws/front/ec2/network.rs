//! The zones of the region, its subnets and its security groups.

use super::{
    filters::{Field, Filters},
    tags,
};
use crate::clouds::aws::{
    ACCOUNT, REGION, ZONES,
    front::{Outcome, Params, View, Xml},
    network::{self, SecurityGroup, Subnet, vpc, zone_id},
};

/// Those of a /18, less the five that AWS keeps.
const ADDRESSES: usize = (1 << 14) - 5;

pub(super) fn describe_zones(params: Params<'_>, _: &View<'_>, xml: &mut Xml) -> Outcome {
    let fields: [Field<&str>; 3] = [
        ("state", |_| "available".into()),
        ("zone-name", |zone| (*zone).into()),
        ("zone-id", |zone| zone_id(zone)),
    ];
    let (names, filters) = (params.texts("ZoneName"), Filters::read(params, &fields)?);
    let zones = ZONES
        .into_iter()
        .filter(|zone| filters.admit(zone) && (names.is_empty() || names.contains(zone)));
    xml.list("availabilityZoneInfo", zones, |xml, zone| {
        xml.text("zoneName", zone)
            .text("zoneId", zone_id(zone))
            .text("zoneState", "available")
            .text("regionName", REGION);
    });
    Ok(())
}

pub(super) fn describe_subnets(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let fields: [Field<Subnet>; 5] = [
        ("state", |_| "available".into()),
        ("vpc-id", |_| vpc()),
        ("availability-zone", |subnet| subnet.zone.into()),
        ("availability-zone-id", |subnet| zone_id(subnet.zone)),
        ("subnet-id", |subnet| subnet.id.clone()),
    ];
    let (ids, filters) = (params.texts("SubnetId"), Filters::read(params, &fields)?);
    let subnets = network::subnets(view.world).into_iter().filter(|subnet| {
        filters.admit_tagged(subnet, || subnet.tags.clone())
            && (ids.is_empty() || ids.contains(&subnet.id.as_str()))
    });
    xml.list("subnetSet", subnets, |xml, subnet| {
        let instances = view.fleet.instances();
        let used = instances.filter(|it| super::instances::subnet_of(it) == subnet.id);
        let free = ADDRESSES.saturating_sub(used.count());
        xml.text("subnetId", &subnet.id)
            .text("vpcId", vpc())
            .text("availabilityZone", subnet.zone)
            .text("availabilityZoneId", zone_id(subnet.zone))
            .text("availableIpAddressCount", free)
            .text("mapPublicIpOnLaunch", false)
            .text("state", "available");
        tags::write(xml, &subnet.tags);
    });
    Ok(())
}

pub(super) fn describe_security_groups(
    params: Params<'_>,
    view: &View<'_>,
    xml: &mut Xml,
) -> Outcome {
    let fields: [Field<SecurityGroup>; 3] = [
        ("group-id", |group| group.id.clone()),
        ("group-name", |group| group.name.clone()),
        ("vpc-id", |_| vpc()),
    ];
    let (ids, names) = (params.texts("GroupId"), params.texts("GroupName"));
    let filters = Filters::read(params, &fields)?;
    let mut groups = network::security_groups(view.world);
    groups.retain(|group| {
        filters.admit_tagged(group, || group.tags.clone())
            && (ids.is_empty() || ids.contains(&group.id.as_str()))
            && (names.is_empty() || names.contains(&group.name.as_str()))
    });
    xml.list("securityGroupInfo", groups, |xml, group| {
        xml.text("groupId", &group.id)
            .text("groupName", &group.name)
            .text("ownerId", ACCOUNT)
            .text("vpcId", vpc());
        tags::write(xml, &group.tags);
    });
    Ok(())
}
