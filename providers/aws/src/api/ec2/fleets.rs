//! Launching and ending instances that belong to no group.

use nodelab_provider_api::{CapacityType, Error, Result};

use super::{Ec2, Element, Query};
use crate::api::errors::{fleet_failure, incomplete};

/// An instant fleet: EC2 tries once, answers with what it got, and forgets it.
pub(crate) struct FleetOrder<'a> {
    pub(crate) token: &'a str,
    /// The name and version of each launch template.
    pub(crate) templates: &'a [(String, String)],
    pub(crate) capacity_type: CapacityType,
    /// The acceptable choices, best first.
    pub(crate) choices: Vec<Choice<'a>>,
    pub(crate) count: u32,
    pub(crate) tags: Vec<(&'a str, &'a str)>,
}

pub(crate) struct Choice<'a> {
    /// The index of the choice's launch template in the order's `templates`.
    pub(crate) template: usize,
    pub(crate) instance_type: &'a str,
    pub(crate) zone: &'a str,
    pub(crate) subnet: &'a str,
}

/// The type, zone and subnet that a part of the reply is about, as far as EC2 says.
pub(crate) struct Placement {
    pub(crate) instance_type: Option<String>,
    pub(crate) zone: Option<String>,
    pub(crate) subnet: Option<String>,
}

pub(crate) struct Fulfilment {
    pub(crate) instances: Vec<(String, Placement)>,
    pub(crate) failures: Vec<(Error, Placement)>,
}

impl Placement {
    fn read(item: &Element) -> Self {
        let overridden = |field| {
            item.child("launchTemplateAndOverrides/overrides")?
                .text(field)
        };
        Self {
            instance_type: (item.text("instanceType").or(overridden("instanceType")))
                .map(str::to_owned),
            zone: overridden("availabilityZone").map(str::to_owned),
            subnet: overridden("subnetId").map(str::to_owned),
        }
    }
}

impl FleetOrder<'_> {
    fn query(&self) -> Query {
        let (options, strategy) = match self.capacity_type {
            CapacityType::Spot => ("SpotOptions", "price-capacity-optimized"),
            _ => ("OnDemandOptions", "prioritized"),
        };
        let mut query = Query::default()
            .with("Type", "instant")
            .with("ClientToken", self.token)
            .with(
                "TargetCapacitySpecification.TotalTargetCapacity",
                self.count,
            )
            .with(
                "TargetCapacitySpecification.DefaultTargetCapacityType",
                self.capacity_type.as_str(),
            )
            .with(format!("{options}.AllocationStrategy"), strategy)
            .with("TagSpecification.1.ResourceType", "instance");
        let used = (self.templates.iter().enumerate())
            .filter(|(index, _)| self.choices.iter().any(|it| it.template == *index));
        for (number, (index, (name, version))) in (1..).zip(used) {
            let config = format!("LaunchTemplateConfigs.{number}");
            query = query
                .with(
                    format!("{config}.LaunchTemplateSpecification.LaunchTemplateName"),
                    name,
                )
                .with(
                    format!("{config}.LaunchTemplateSpecification.Version"),
                    version,
                );
            let choices = (self.choices.iter().enumerate()).filter(|(_, it)| it.template == index);
            for (number, (priority, choice)) in (1..).zip(choices) {
                let path = format!("{config}.Overrides.{number}");
                query = query
                    .with(format!("{path}.InstanceType"), choice.instance_type)
                    .with(format!("{path}.AvailabilityZone"), choice.zone)
                    .with(format!("{path}.SubnetId"), choice.subnet)
                    .with(format!("{path}.Priority"), priority);
            }
        }
        for (number, (key, value)) in (1..).zip(&self.tags) {
            query = query
                .with(format!("TagSpecification.1.Tag.{number}.Key"), key)
                .with(format!("TagSpecification.1.Tag.{number}.Value"), value);
        }
        query
    }
}

impl Ec2 {
    /// How many instances one call can end.
    pub(crate) const TERMINATE_BATCH: usize = 500;

    pub(crate) async fn create_fleet(&self, order: &FleetOrder<'_>) -> Result<Fulfilment> {
        const ACTION: &str = "CreateFleet";
        let query = order.query();
        let send = || async {
            let reply = self.session.signed(self.send(ACTION, &query)).await?;
            // Any other reply would read as a launch of nothing.
            match reply.text("fleetId") {
                Some(_) => Ok(reply),
                None => Err(incomplete(ACTION, "fleetId")),
            }
        };
        let reply = self.session.calls.idempotent_write(ACTION, send).await?;
        let instances = reply.items("fleetInstanceSet").flat_map(|item| {
            let ids = item.items("instanceIds").filter_map(|id| id.text(""));
            ids.map(|id| (id.to_owned(), Placement::read(item)))
        });
        let failures = reply.items("errorSet").map(|item| {
            let error = fleet_failure(item.text("errorCode"), item.text("errorMessage"));
            (error, Placement::read(item))
        });
        Ok(Fulfilment {
            instances: instances.collect(),
            failures: failures.collect(),
        })
    }

    /// Terminates instances. One instance that EC2 does not know or may not end fails the whole call.
    pub(crate) async fn terminate(&self, ids: &[&str]) -> Result<()> {
        const ACTION: &str = "TerminateInstances";
        let query = Query::default().list("InstanceId", ids);
        let send = || self.session.signed(self.send(ACTION, &query));
        let reply = self.session.calls.idempotent_write(ACTION, send).await;
        reply.map(drop)
    }
}
