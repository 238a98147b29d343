//! Reads and checks a `CreateFleet` request.

use std::sync::Arc;

use super::super::{filters::Tags, templates};
use crate::{
    MachineType,
    clouds::aws::{
        ZONES,
        front::{Outcome, Params, Service, errors::brief},
        resources::image_architecture,
        subnet,
    },
    world::{Refusal, World},
};

const MOST_INSTANCES: u32 = 10_000;
const MOST_TAGS: usize = 50;
/// Passing these over in silence would launch what the caller did not ask for.
const UNSERVED_OPTIONS: [&str; 4] = [
    "MinTargetCapacity",
    "MaxTotalPrice",
    "SingleInstanceType",
    "SingleAvailabilityZone",
];
const UNSERVED_OVERRIDES: [&str; 3] = ["WeightedCapacity", "InstanceRequirements", "MaxPrice"];

/// A type in a zone that the fleet may launch.
pub(super) struct Choice {
    pub(super) template_id: String,
    pub(super) version: usize,
    pub(super) machine: Arc<MachineType>,
    pub(super) zone: &'static str,
    pub(super) names_subnet: bool,
    pub(super) priority: Option<f64>,
    pub(super) image_architecture: &'static str,
    pub(super) disk_gib: Option<u32>,
}

/// The order in which choices are tried.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Strategy {
    Cheapest,
    Prioritized,
    /// The mock has no depth of stock, so no choice is deeper than an earlier one.
    AsListed,
    TakingTurns,
}

/// The on-demand or the Spot part of the target capacity.
pub(super) struct Part {
    pub(super) spot: bool,
    pub(super) count: u32,
    pub(super) strategy: Strategy,
}

pub(super) struct Request {
    pub(super) choices: Vec<Choice>,
    pub(super) parts: [Part; 2],
    pub(super) tags: Tags,
}

fn unserved(what: &str) -> Refusal {
    Service::Ec2.invalid(format!("{what} is not served by the nodelab mock"))
}

fn refuse_any(params: Params<'_>, names: &[&str]) -> Outcome {
    let is_given = |name: &&&str| params.at(name).is_some() && params.text(name) != Some("false");
    names
        .iter()
        .find(is_given)
        .map_or(Ok(()), |name| Err(unserved(name)))
}

impl Request {
    pub(super) fn read(params: Params<'_>, world: &World) -> Outcome<Self> {
        if params.text("Type") != Some("instant") {
            return Err(unserved("A fleet whose Type is not instant"));
        }
        let mut choices = Vec::new();
        for config in params.list("LaunchTemplateConfigs") {
            read_config(config, world, &mut choices)?;
        }
        if choices.is_empty() {
            return Err(params.missing("LaunchTemplateConfigs"));
        }
        Ok(Self {
            choices,
            parts: read_parts(params)?,
            tags: read_tags(params)?,
        })
    }
}

fn read_config(config: Params<'_>, world: &World, choices: &mut Vec<Choice>) -> Outcome {
    let named = (config.at("LaunchTemplateSpecification"))
        .ok_or_else(|| config.missing("LaunchTemplateSpecification"))?;
    let template = templates::named_template(named, world.fleet.aws())?;
    let version = templates::number(template, named.required("Version")?)?;
    let data = &template.versions[version - 1].0;
    let mut overrides = config.list("Overrides");
    if overrides.is_empty() {
        // It has none of an override's keys, so the template decides everything.
        overrides.push(config);
    }
    for given in overrides {
        refuse_any(given, &UNSERVED_OVERRIDES)?;
        let name = (given.text("InstanceType").or(data.instance_type.as_deref()))
            .ok_or_else(|| given.missing("InstanceType"))?;
        let machine = world.machine_type(name).map_err(|_| {
            let message = format!("The instance type {} is not valid.", brief(name));
            Refusal::native(400, "InvalidFleetConfig", message)
        })?;
        let zone = read_zone(given)?;
        if choices
            .iter()
            .any(|other| other.machine.name == name && other.zone == zone)
        {
            let message = "The fleet configuration contains duplicate instance pools.";
            return Err(Refusal::native(400, "InvalidFleetConfig", message));
        }
        let image = given.text("ImageId").or(data.image.as_deref());
        choices.push(Choice {
            template_id: template.id.clone(),
            version,
            machine: Arc::new(machine.clone()),
            zone,
            names_subnet: given.text("SubnetId").is_some(),
            priority: given.parsed("Priority")?,
            image_architecture: image_architecture(image.unwrap_or_default()),
            disk_gib: data.disk_gib,
        });
    }
    Ok(())
}

fn read_zone(given: Params<'_>) -> Outcome<&'static str> {
    let named = given.text("AvailabilityZone");
    let zone = match given.text("SubnetId") {
        Some(id) => ZONES
            .into_iter()
            .find(|zone| subnet(zone) == id)
            .ok_or_else(|| {
                let message = format!("The subnet ID '{}' does not exist", brief(id));
                Refusal::native(400, "InvalidSubnetID.NotFound", message)
            })?,
        None => ZONES
            .into_iter()
            .find(|zone| named == Some(zone))
            .unwrap_or(ZONES[0]),
    };
    match named.filter(|named| *named != zone) {
        Some(named) => {
            Err(Service::Ec2.invalid(format!("Invalid availability zone: [{}]", brief(named))))
        }
        None => Ok(zone),
    }
}

fn read_parts(params: Params<'_>) -> Outcome<[Part; 2]> {
    let target = (params.at("TargetCapacitySpecification"))
        .ok_or_else(|| params.missing("TargetCapacitySpecification"))?;
    refuse_any(target, &["TargetCapacityUnitType"])?;
    let total: u32 = target.needed("TotalTargetCapacity")?;
    let on_demand: u32 = target.parsed("OnDemandTargetCapacity")?.unwrap_or(0);
    let spot: u32 = target.parsed("SpotTargetCapacity")?.unwrap_or(0);
    let rest = (total.checked_sub(on_demand.saturating_add(spot)))
        .filter(|_| (1..=MOST_INSTANCES).contains(&total))
        .ok_or_else(|| {
            let message = format!(
                "TotalTargetCapacity must be 1 to {MOST_INSTANCES}, and no less than its parts."
            );
            Refusal::native(400, "InvalidTargetCapacitySpecification", message)
        })?;
    let (on_demand, spot) = match target.required("DefaultTargetCapacityType")? {
        "on-demand" => (on_demand + rest, spot),
        "spot" => (on_demand, spot + rest),
        other => return Err(unserved(&format!("The capacity type {}", brief(other)))),
    };
    Ok([
        read_part(params, false, on_demand)?,
        read_part(params, true, spot)?,
    ])
}

fn read_part(params: Params<'_>, spot: bool, count: u32) -> Outcome<Part> {
    let options = params.at(if spot {
        "SpotOptions"
    } else {
        "OnDemandOptions"
    });
    options.map_or(Ok(()), |options| refuse_any(options, &UNSERVED_OPTIONS))?;
    let strategy = match (
        options.and_then(|options| options.text("AllocationStrategy")),
        spot,
    ) {
        (None | Some("lowest-price"), _) | (Some("price-capacity-optimized"), true) => {
            Strategy::Cheapest
        }
        (Some("prioritized"), false) | (Some("capacity-optimized-prioritized"), true) => {
            Strategy::Prioritized
        }
        (Some("capacity-optimized"), true) => Strategy::AsListed,
        (Some("diversified"), true) => Strategy::TakingTurns,
        (Some(other), _) => {
            let message = format!("The allocation strategy {} is not valid.", brief(other));
            return Err(Service::Ec2.invalid(message));
        }
    };
    Ok(Part {
        spot,
        count,
        strategy,
    })
}

/// The tags that are meant for the instances.
pub(super) fn read_tags(params: Params<'_>) -> Outcome<Tags> {
    let specifications = params.list("TagSpecification").into_iter();
    let for_instances = specifications.filter(|it| it.text("ResourceType") == Some("instance"));
    let mut tags = Tags::new();
    for tag in for_instances.flat_map(|specification| specification.list("Tag")) {
        let (key, value) = (tag.required("Key")?, tag.text("Value").unwrap_or_default());
        let refusal = if key.starts_with("aws:") {
            "Tag keys starting with 'aws:' are reserved for internal use"
        } else if key.chars().count() > 128 || value.chars().count() > 256 {
            "A tag has a key of at most 128 characters and a value of at most 256"
        } else if tags.insert(key.into(), value.into()).is_some() {
            "A tag key is specified more than once"
        } else if tags.len() > MOST_TAGS {
            "An instance has at most 50 tags"
        } else {
            continue;
        };
        return Err(Service::Ec2.invalid(refusal));
    }
    Ok(tags)
}
