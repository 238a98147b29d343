//! Describing the zones of the region, its VPCs, subnets and security groups.

use super::{
    filters::{Field, Filters},
    instances, tags,
};
use crate::clouds::aws::{
    ACCOUNT,
    front::{Outcome, Params, View, Xml, paging::page},
    network::{self, Part, zone_id},
};

/// How many addresses of each subnet AWS keeps for itself.
const KEPT_ADDRESSES: usize = 5;

pub(super) fn describe_zones(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let fields: [Field<&String>; 5] = [
        ("state", |_| "available".into()),
        ("zone-type", |_| "availability-zone".into()),
        ("opt-in-status", |_| "opt-in-not-required".into()),
        ("zone-name", |zone| (*zone).clone()),
        ("zone-id", |zone| zone_id(zone)),
    ];
    params.accept(&["AllAvailabilityZones"]);
    let names = params.texts("ZoneName");
    let filters = Filters::read(params, &fields)?;
    let zones = (view.world.region_zones().iter())
        .filter(|zone| filters.admit(zone) && (names.is_empty() || names.contains(&zone.as_str())));
    xml.list("availabilityZoneInfo", zones, |xml, zone| {
        xml.text("zoneName", zone)
            .text("zoneId", zone_id(zone))
            .text("zoneState", "available")
            .text("zoneType", "availability-zone")
            .text("optInStatus", "opt-in-not-required")
            .text("regionName", &view.fleet.region);
    });
    Ok(())
}

/// Lists the parts with a prefix that the ids under `id_list` and the filters admit.
fn describe(
    params: Params<'_>,
    view: &View<'_>,
    xml: &mut Xml,
    [prefix, id_list, set]: [&str; 3],
    own_fields: &[Field<Part>],
    write: impl Fn(&mut Xml, &Part),
) -> Outcome {
    let shared: [Field<Part>; 2] = [
        ("vpc-id", |it| it.vpc.clone()),
        ("state", |_| "available".into()),
    ];
    let ids = params.texts(id_list);
    let filters = Filters::read(params, &[&shared, own_fields].concat())?;
    let names = params.texts("GroupName");
    let matching = network::parts(view.world, prefix)
        .into_iter()
        .filter(|part| {
            filters.admit_tagged(part, || part.tags.clone())
                && (ids.is_empty() || ids.contains(&part.id.as_str()))
                && (names.is_empty() || names.contains(&part.name.as_str()))
        });
    let page = page(params, usize::MAX, 5..=1000, matching.enumerate())?;
    xml.list(set, page.items, |xml, part| write(xml, &part))
        .optional("nextToken", page.next);
    Ok(())
}

pub(super) fn describe_vpcs(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let fields: [Field<Part>; 2] = [
        ("cidr", |it| it.cidr.clone()),
        ("is-default", |it| is_default(it).to_string()),
    ];
    describe(
        params,
        view,
        xml,
        ["vpc", "VpcId", "vpcSet"],
        &fields,
        write_vpc,
    )
}

pub(super) fn describe_subnets(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let fields: [Field<Part>; 4] = [
        ("availability-zone", |it| it.zone.clone()),
        ("availability-zone-id", |it| zone_id(&it.zone)),
        ("cidr-block", |it| it.cidr.clone()),
        ("subnet-id", |it| it.id.clone()),
    ];
    describe(
        params,
        view,
        xml,
        ["subnet", "SubnetId", "subnetSet"],
        &fields,
        |xml, it| write_subnet(xml, view, it),
    )
}

pub(super) fn describe_security_groups(
    params: Params<'_>,
    view: &View<'_>,
    xml: &mut Xml,
) -> Outcome {
    let fields: [Field<Part>; 2] = [
        ("group-id", |it| it.id.clone()),
        ("group-name", |it| it.name.clone()),
    ];
    describe(
        params,
        view,
        xml,
        ["sg", "GroupId", "securityGroupInfo"],
        &fields,
        |xml, group| {
            xml.text("groupId", &group.id)
                .text("groupName", &group.name)
                .text("groupDescription", &group.description)
                .text("ipPermissions", "")
                .text("ipPermissionsEgress", "");
            write_shared(xml, group);
        },
    )
}

/// A launch that names no subnet goes to the cluster's VPC, as it would to a default one.
fn is_default(part: &Part) -> bool {
    part.vpc == network::vpc()
}

fn write_shared(xml: &mut Xml, part: &Part) {
    xml.text("vpcId", &part.vpc).text("ownerId", ACCOUNT);
    tags::write(xml, &part.tags);
}

pub(super) fn write_vpc(xml: &mut Xml, vpc: &Part) {
    xml.text("cidrBlock", &vpc.cidr)
        .text("state", "available")
        .text("instanceTenancy", "default")
        .text("isDefault", is_default(vpc));
    write_shared(xml, vpc);
}

pub(super) fn write_subnet(xml: &mut Xml, view: &View<'_>, subnet: &Part) {
    let used = (view.fleet.instances())
        .filter(|it| it.zone == subnet.zone && instances::subnet_of(view.fleet, it) == subnet.id);
    let size = super::network_setup::Block::parse(&subnet.cidr).map_or(0, |block| block.size());
    xml.text("subnetId", &subnet.id)
        .text(
            "subnetArn",
            format_args!(
                "arn:aws:ec2:{}:{ACCOUNT}:subnet/{}",
                view.fleet.region, subnet.id
            ),
        )
        .text("cidrBlock", &subnet.cidr)
        .text("availabilityZone", &subnet.zone)
        .text("availabilityZoneId", zone_id(&subnet.zone))
        .text(
            "availableIpAddressCount",
            size.saturating_sub(KEPT_ADDRESSES + used.count()),
        )
        .text(
            "defaultForAz",
            subnet.id == crate::clouds::aws::subnet(&subnet.zone),
        )
        .text("ipv6CidrBlockAssociationSet", "")
        .text("state", "available");
    for switch in [
        "assignIpv6AddressOnCreation",
        "enableDns64",
        "ipv6Native",
        "mapCustomerOwnedIpOnLaunch",
        "mapPublicIpOnLaunch",
    ] {
        xml.text(switch, false);
    }
    xml.element("privateDnsNameOptionsOnLaunch", |xml| {
        xml.text("hostnameType", "ip-name")
            .text("enableResourceNameDnsARecord", false)
            .text("enableResourceNameDnsAAAARecord", false);
    });
    write_shared(xml, subnet);
}
