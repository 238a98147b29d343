//! The zones of the region and the one subnet in each.

use super::filters::{Field, Filters};
use crate::clouds::aws::{
    REGION, ZONES,
    front::{Outcome, Params, View, Xml},
    resource_id, subnet,
};

const FIELDS: &[Field<&str>] = &[
    ("state", |_| "available".into()),
    ("zone-name", |zone| (*zone).into()),
    ("availability-zone", |zone| (*zone).into()),
    ("subnet-id", |zone| subnet(zone)),
];

pub(super) fn describe_zones(params: Params<'_>, _: &View<'_>, xml: &mut Xml) -> Outcome {
    let (names, filters) = (params.texts("ZoneName"), Filters::read(params, FIELDS)?);
    let zones = ZONES
        .into_iter()
        .filter(|zone| filters.admit(zone) && (names.is_empty() || names.contains(zone)));
    xml.list("availabilityZoneInfo", zones, |xml, zone| {
        xml.text("zoneName", zone)
            .text("zoneState", "available")
            .text("regionName", REGION);
    });
    Ok(())
}

pub(super) fn describe_subnets(params: Params<'_>, _: &View<'_>, xml: &mut Xml) -> Outcome {
    let (ids, filters) = (params.texts("SubnetId"), Filters::read(params, FIELDS)?);
    let zones = ZONES.into_iter().filter(|zone| {
        filters.admit(zone) && (ids.is_empty() || ids.contains(&subnet(zone).as_str()))
    });
    xml.list("subnetSet", zones, |xml, zone| {
        xml.text("subnetId", subnet(zone))
            .text("vpcId", resource_id("vpc", REGION))
            .text("availabilityZone", zone)
            .text("state", "available");
    });
    Ok(())
}
