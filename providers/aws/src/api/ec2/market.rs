//! Where instances can be launched, and what Spot costs there.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use nodelab_provider_api::{Result, driver::tagged_price};

use super::{Ec2, Element, Query};

/// An instance type and a zone.
pub(crate) type TypeInZone = (String, String);

fn type_in_zone(item: &Element, zone: &str) -> Option<TypeInZone> {
    Some((item.text("instanceType")?.into(), item.text(zone)?.into()))
}

impl Ec2 {
    /// Returns, for each zone, the id of one subnet and the id of the zone. The subnet is one of `ids`
    /// or, if that is empty, one with the given tag. The first by id is chosen, so that a repeated
    /// launch has the same parameters.
    pub(crate) async fn subnets_by_zone(
        &self,
        ids: &[String],
        (key, value): (&str, &str),
    ) -> Result<BTreeMap<String, (String, Option<String>)>> {
        let query = match ids {
            [] => Query::default().filter(&format!("tag:{key}"), [value]),
            ids => Query::default().list("SubnetId", ids),
        };
        let items = self.read_all("DescribeSubnets", query, "subnetSet").await?;
        let found = items.iter().filter_map(|item| {
            Some((
                item.text("availabilityZone")?,
                item.text("subnetId")?,
                item.text("availabilityZoneId"),
            ))
        });
        let last_first = BTreeSet::from_iter(found).into_iter().rev();
        Ok(last_first
            .map(|(zone, id, zone_id)| {
                (zone.to_owned(), (id.to_owned(), zone_id.map(str::to_owned)))
            })
            .collect())
    }

    /// The id of each zone, which unlike its name is the same in every account.
    pub(crate) async fn zone_ids(&self) -> Result<BTreeMap<String, String>> {
        let items = self
            .read_all(
                "DescribeAvailabilityZones",
                Query::default(),
                "availabilityZoneInfo",
            )
            .await?;
        let pair = |it: &Element| Some((it.text("zoneName")?.into(), it.text("zoneId")?.into()));
        Ok(items.iter().filter_map(pair).collect())
    }

    pub(crate) async fn types_in_zones(&self, zones: &[&String]) -> Result<BTreeSet<TypeInZone>> {
        let query = Query::default()
            .with("LocationType", "availability-zone")
            .filter("location", zones)
            .with("MaxResults", 1000);
        let items = self
            .read_all(
                "DescribeInstanceTypeOfferings",
                query,
                "instanceTypeOfferingSet",
            )
            .await?;
        let found = items.iter().map(|item| type_in_zone(item, "location"));
        Ok(found.flatten().collect())
    }

    /// Returns the current Spot prices, by asking for a price history that starts now.
    pub(crate) async fn spot_prices(&self) -> Result<BTreeMap<TypeInZone, f64>> {
        let query = Query::default()
            .list("ProductDescription", ["Linux/UNIX"])
            .with("StartTime", format_args!("{:.0}", Timestamp::now()))
            .with("MaxResults", 1000);
        let mut items = self
            .read_all("DescribeSpotPriceHistory", query, "spotPriceHistorySet")
            .await?;
        items.sort_by_cached_key(|item| item.parsed::<Timestamp>("timestamp"));
        let priced = |item: &Element| {
            type_in_zone(item, "availabilityZone").zip(tagged_price(item.text("spotPrice")))
        };
        Ok(items.iter().filter_map(priced).collect())
    }
}
