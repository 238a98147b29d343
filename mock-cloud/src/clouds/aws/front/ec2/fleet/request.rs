//! Reads and checks a `CreateFleet` request.

use std::sync::Arc;

use super::super::{network_setup, tags, templates};
use crate::{
    MachineType,
    clouds::aws::{
        front::{Outcome, Params, Service, errors::brief},
        network::{self, Part as Subnet},
        resources::LaunchData,
        tags::Tags,
    },
    world::{Refusal, World},
};

pub(super) const MOST_INSTANCES: u32 = 10_000;
/// A type in a zone that the fleet may launch.
pub(super) struct Choice {
    /// The launch template's id and version.
    pub(super) template: Option<(String, usize)>,
    pub(super) machine: Arc<MachineType>,
    pub(super) zone: String,
    pub(super) subnet: Option<String>,
    pub(super) priority: Option<f64>,
    /// The image that is named beside the template's.
    pub(super) image: Option<String>,
    pub(super) data: Arc<LaunchData>,
}

/// The order in which choices are tried.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Strategy {
    Cheapest,
    Prioritized,
    /// Choices are tried as listed. The mock does not model spare capacity, so none has more than an earlier one.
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
        // Tags for the fleet, the volumes and the interfaces could not be read again.
        params.accept(&["TagSpecification", "Context"]);
        Ok(Self {
            choices,
            parts: read_parts(params)?,
            tags: tags::specified(params, "instance")?,
        })
    }
}

fn read_config(config: Params<'_>, world: &World, choices: &mut Vec<Choice>) -> Outcome {
    let named = (config.at("LaunchTemplateSpecification"))
        .ok_or_else(|| config.missing("LaunchTemplateSpecification"))?;
    let template = templates::named_template(named, world.fleet.aws())?;
    let version = templates::number(template, named.required("Version")?)?;
    let data = Arc::new(template.versions[version - 1].0.clone());
    let subnets = network::parts(world, "subnet");
    let mut overrides = config.list("Overrides");
    if overrides.is_empty() {
        // It has none of an override's keys, so the template decides everything.
        overrides.push(config);
    }
    for given in overrides {
        let name = (given.text("InstanceType").or(data.instance_type.as_deref()))
            .ok_or_else(|| given.missing("InstanceType"))?;
        let machine = world.machine_type(name).map_err(|_| {
            let message = format!("The instance type {} is not valid.", brief(name));
            Refusal::native(400, "InvalidFleetConfig", message)
        })?;
        let zone = read_zone(
            given.text("SubnetId"),
            given.text("AvailabilityZone"),
            &subnets,
        )?;
        if choices
            .iter()
            .any(|other| other.machine.name == name && other.zone == zone)
        {
            let message = "The fleet configuration contains duplicate instance pools.";
            return Err(Refusal::native(400, "InvalidFleetConfig", message));
        }
        choices.push(Choice {
            template: Some((template.id.clone(), version)),
            machine: Arc::new(machine.clone()),
            zone,
            subnet: given.text("SubnetId").map(str::to_owned),
            priority: given.parsed("Priority")?,
            image: given.text("ImageId").map(str::to_owned),
            data: data.clone(),
        });
    }
    Ok(())
}

pub(super) fn read_zone(
    subnet: Option<&str>,
    named: Option<&str>,
    subnets: &[Subnet],
) -> Outcome<String> {
    if let Some(id) = subnet.filter(|id| subnets.iter().all(|it| it.id != *id)) {
        return Err(network_setup::not_found(id));
    }
    let is_meant = |it: &&Subnet| {
        subnet.is_none_or(|id| it.id == id) && named.is_none_or(|zone| it.zone == zone)
    };
    let found = subnets.iter().find(is_meant).map(|it| it.zone.clone());
    found.ok_or_else(|| {
        Service::Ec2.invalid(format!(
            "Invalid availability zone: [{}]",
            brief(named.unwrap_or_default())
        ))
    })
}

fn read_parts(params: Params<'_>) -> Outcome<[Part; 2]> {
    let target = (params.at("TargetCapacitySpecification"))
        .ok_or_else(|| params.missing("TargetCapacitySpecification"))?;

    let total: u32 = target.needed("TotalTargetCapacity")?;
    let on_demand: u32 = target.parsed("OnDemandTargetCapacity")?.unwrap_or(0);
    let spot: u32 = target.parsed("SpotTargetCapacity")?.unwrap_or(0);
    let parts = on_demand.saturating_add(spot);
    if !(1..=MOST_INSTANCES).contains(&total) || total < parts {
        let message = format!(
            "TotalTargetCapacity must be 1 to {MOST_INSTANCES}, and no less than its parts."
        );
        return Err(Refusal::native(
            400,
            "InvalidTargetCapacitySpecification",
            message,
        ));
    }
    let rest = total - parts;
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
    if let Some(options) = options {
        options.accept_as(&[
            ("SingleInstanceType", "false"),
            ("SingleAvailabilityZone", "false"),
            ("InstanceInterruptionBehavior", "terminate"),
        ]);
    }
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
