//! The Price List API, for the on-demand prices of the instance types on offer.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Form, Outcome, Service, errors, paging::page};
use crate::{
    CallClass, MachineType, MockCloud,
    clouds::aws::{catalogue::is_metal, digest},
    clouds::ec2,
    world::World,
};

/// The term and the rate that every on-demand price is filed under.
const ON_DEMAND_TERM: &str = "JRTCKXETXF";
const HOURLY_RATE: &str = "6YS6EN2CT7";
/// Each system with its licence fee for a vCPU. A client that forgets to filter meets both.
const SYSTEMS: [(&str, f64); 2] = [("Linux", 0.0), ("Windows", 0.046)];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Request {
    service_code: String,
    #[serde(default)]
    filters: Vec<Filter>,
    max_results: Option<u32>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Filter {
    r#type: Test,
    field: String,
    value: String,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Test {
    TermMatch,
    Equals,
    Contains,
    AnyOf,
    NoneOf,
}

struct Product<'a> {
    machine: &'a MachineType,
    region: &'a str,
    system: &'static str,
    tenancy: &'static str,
    price: f64,
}

pub(super) async fn serve(mock: &MockCloud, action: &str, body: &[u8]) -> Outcome<Value> {
    let call = Service::Pricing.call(CallClass::Read, action);
    let reply = mock.read(call, |_, world| match action {
        "GetProducts" => products(world, body),
        other => Err(errors::unserved(other)),
    });
    reply.await
}

fn products(world: &World, body: &[u8]) -> Outcome<Value> {
    let request: Request = Service::Pricing.parse(body)?;
    let types: &[_] = if request.service_code == "AmazonEC2" {
        &world.machine_types
    } else {
        &[]
    };
    let shared = types.iter().filter(|machine| {
        world
            .region_zones()
            .iter()
            .any(|zone| world.offers(machine, zone))
    });
    // A client that asks for dedicated bare metal may take an empty answer for a fault.
    let names_tenancy = (request.filters.iter()).any(|it| it.field.eq_ignore_ascii_case("tenancy"));
    let dedicated = types
        .iter()
        .filter(|machine| names_tenancy && is_metal(machine));
    let matching: BTreeMap<_, _> = (shared.map(|machine| (machine, "Shared")))
        .chain(dedicated.map(|machine| (machine, "Dedicated")))
        .flat_map(|(machine, tenancy)| {
            SYSTEMS.into_iter().filter_map(move |(system, fee)| {
                let price = machine.price? + fee * f64::from(machine.cpu);
                Some(Product {
                    machine,
                    region: &world.fleet.region,
                    system,
                    tenancy,
                    price,
                })
            })
        })
        .filter(|product| request.filters.iter().all(|filter| filter.admits(product)))
        .map(|product| (product.sku(), product))
        .collect();
    let mut paging = form_urlencoded::Serializer::new(String::new());
    paging.extend_pairs(
        request
            .max_results
            .map(|most| ("MaxResults", most.to_string())),
    );
    paging.extend_pairs(request.next_token.map(|token| ("NextToken", token)));
    let paging = Form::parse(paging.finish().as_bytes(), b"")?;
    let page = page(paging.params(Service::Pricing), 100, 1..=100, matching)?;
    let list: Vec<_> = page
        .items
        .iter()
        .map(|product| product.entry().to_string())
        .collect();
    let mut reply = json!({"FormatVersion": "aws_v1", "PriceList": list});
    if let Some(next) = page.next {
        reply["NextToken"] = next.into();
    }
    Ok(reply)
}

impl Filter {
    fn admits(&self, product: &Product<'_>) -> bool {
        let mut fields = product
            .attributes()
            .into_iter()
            .chain([("productFamily", product.family())]);
        let Some((_, actual)) = fields.find(|(name, _)| name.eq_ignore_ascii_case(&self.field))
        else {
            return false;
        };
        let is_listed = || {
            self.value
                .split(',')
                .any(|value| value.trim().eq_ignore_ascii_case(actual))
        };
        match self.r#type {
            Test::TermMatch | Test::Equals => actual.eq_ignore_ascii_case(&self.value),
            Test::Contains => actual.to_lowercase().contains(&self.value.to_lowercase()),
            Test::AnyOf => is_listed(),
            Test::NoneOf => !is_listed(),
        }
    }
}

impl Product<'_> {
    fn sku(&self) -> String {
        format!(
            "{:016X}",
            digest(&format!(
                "{} {} {}",
                self.machine.name, self.system, self.tenancy
            )) >> 64
        )
    }

    fn family(&self) -> &'static str {
        if is_metal(self.machine) {
            "Compute Instance (bare metal)"
        } else {
            "Compute Instance"
        }
    }

    fn attributes(&self) -> [(&'static str, &str); 10] {
        [
            ("servicecode", "AmazonEC2"),
            ("regionCode", self.region),
            (
                "location",
                if self.region == ec2::USUAL_REGION {
                    "US East (N. Virginia)"
                } else {
                    self.region
                },
            ),
            ("instanceType", &self.machine.name),
            ("operatingSystem", self.system),
            ("tenancy", self.tenancy),
            ("preInstalledSw", "NA"),
            ("capacitystatus", "Used"),
            ("marketoption", "OnDemand"),
            ("licenseModel", "No License required"),
        ]
    }

    fn entry(&self) -> Value {
        let sku = self.sku();
        let term = format!("{sku}.{ON_DEMAND_TERM}");
        let rate = format!("{term}.{HOURLY_RATE}");
        let dimension = json!({
            "rateCode": rate,
            "unit": "Hrs",
            "beginRange": "0",
            "endRange": "Inf",
            "pricePerUnit": {"USD": format!("{:.10}", self.price)},
        });
        json!({
            "serviceCode": "AmazonEC2",
            "product": {"sku": sku, "productFamily": self.family(), "attributes": BTreeMap::from(self.attributes())},
            "terms": {"OnDemand": {term: {"sku": sku, "offerTermCode": ON_DEMAND_TERM, "priceDimensions": {rate: dimension}}}},
        })
    }
}
