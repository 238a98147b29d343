//! Which types are offered where, and their Spot prices.

use std::{collections::BTreeMap, time::Duration};

use super::filters::{Field, Filters};
use crate::{
    MachineType,
    clouds::aws::front::{Outcome, Params, Service, View, Xml, paging::page},
};

const LINUX: &str = "Linux/UNIX";

type Row<'a> = (&'a MachineType, &'a str);

/// Returns the offerings, keyed for paging. `locate` gives the location that a zone counts toward.
fn rows<'a>(
    view: &View<'a>,
    locate: impl Fn(&'a str) -> &'a str,
    admit: impl Fn(&Row<'a>) -> bool,
) -> BTreeMap<String, Row<'a>> {
    let types = view.world.machine_types.iter();
    let zones = view.world.region_zones();
    types
        .flat_map(|machine| zones.iter().map(move |zone| (machine, zone.as_str())))
        .filter(|(machine, zone)| view.world.offers(machine, zone))
        .map(|(machine, zone)| (machine, locate(zone)))
        .filter(admit)
        .map(|row| (format!("{} {}", row.0.name, row.1), row))
        .collect()
}

pub(super) fn describe(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let fields: [Field<Row<'_>>; 2] = [
        ("instance-type", |row| row.0.name.clone()),
        ("location", |row| row.1.into()),
    ];
    let filters = Filters::read(params, &fields)?;
    let kind = params.text("LocationType").unwrap_or("region");
    let region = match kind {
        "region" => Some(view.fleet.region.as_str()),
        "availability-zone" => None,
        _ => {
            let message = "The nodelab mock serves the location types region and availability-zone";
            return Err(Service::Ec2.invalid(message));
        }
    };
    let page = page(
        params,
        1000,
        5..=1000,
        rows(
            view,
            |zone| region.unwrap_or(zone),
            |row| filters.admit(row),
        ),
    )?;
    xml.list(
        "instanceTypeOfferingSet",
        page.items,
        |xml, (machine, location)| {
            xml.text("instanceType", &machine.name)
                .text("locationType", kind)
                .text("location", location);
        },
    );
    xml.optional("nextToken", page.next);
    Ok(())
}

/// Prices never move, so any span of time has the one that was set when the world began.
pub(super) fn describe_spot_prices(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let fields: [Field<Row<'_>>; 3] = [
        ("instance-type", |row| row.0.name.clone()),
        ("availability-zone", |row| row.1.into()),
        ("product-description", |_| LINUX.into()),
    ];
    let filters = Filters::read(params, &fields)?;
    params.accept(&["StartTime", "EndTime"]);
    let [types, zones, products] = [
        params.texts("InstanceType"),
        Vec::from_iter(params.text("AvailabilityZone")),
        params.texts("ProductDescription"),
    ];
    let allows = |wanted: &[&str], actual: &str| wanted.is_empty() || wanted.contains(&actual);
    let admit = |row: &Row<'_>| {
        row.0.price.is_some()
            && allows(&types, &row.0.name)
            && allows(&zones, row.1)
            && allows(&products, LINUX)
    };
    let rows = rows(view, |zone| zone, |row| admit(row) && filters.admit(row));
    // AWS sets no upper bound on this page size.
    let page = page(params, 1000, 1..=usize::MAX, rows)?;
    xml.list("spotPriceHistorySet", page.items, |xml, (machine, zone)| {
        let price = machine.hourly_price(true).unwrap_or_default();
        xml.text("instanceType", &machine.name)
            .text("productDescription", LINUX)
            .text("spotPrice", format_args!("{price:.6}"))
            .text("timestamp", view.clock.iso(Duration::ZERO))
            .text("availabilityZone", zone);
    });
    // This call marks its last page with an empty token.
    xml.text("nextToken", page.next.unwrap_or_default());
    Ok(())
}
