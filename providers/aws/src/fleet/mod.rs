//! Instances without a group, tagged as Karpenter tags them.

mod offerings;
mod settings;

use std::sync::Mutex;

use async_trait::async_trait;
use nodelab_provider_api::{
    Applied, CapacityType, Error, ErrorKind, Instance, InstanceState, Launch, LaunchFailure,
    LaunchRequest, Machine, Offering, OfferingId, Result,
    driver::{CatalogueDriver, MachineListing},
};
pub use settings::Fleet;

use crate::{
    api::{Api, Choice, Ec2, FleetOrder, Placement, Tagged},
    lock, provider_id,
};

const POOL_TAG: &str = "karpenter.sh/nodepool";
const TOKEN_TAG: &str = "nodelab-launch-token";
const GROUP_TAG: &str = "aws:autoscaling:groupName";

pub(crate) struct FleetDriver {
    api: Api,
    fleet: Fleet,
    cluster_tag: String,
    /// The subnets and launch templates, as of the last read of the offerings.
    inputs: Mutex<offerings::LaunchInputs>,
}

impl FleetDriver {
    pub(crate) fn new(api: Api, fleet: Fleet) -> Self {
        Self {
            api,
            cluster_tag: format!("kubernetes.io/cluster/{}", fleet.cluster),
            fleet,
            inputs: Mutex::default(),
        }
    }

    /// Converts an instance to a machine. Returns `None` if it is not ours, even though it passed the filter.
    fn machine(&self, found: &Tagged) -> Option<Machine> {
        let tag = |key: &str| found.tags.get(key);
        if tag(&self.cluster_tag)? != "owned" || tag(GROUP_TAG).is_some() {
            return None;
        }
        let state = match found.state.as_str() {
            "pending" => InstanceState::Creating,
            "stopping" | "stopped" => InstanceState::Stopped,
            "shutting-down" | "terminated" => InstanceState::Deleting,
            _ => InstanceState::Running,
        };
        let terms = match found.is_spot {
            true => CapacityType::Spot,
            false => CapacityType::OnDemand,
        };
        let mut instance = instance(&found.zone, &found.machine.id, state);
        instance.node_name.clone_from(&found.machine.dns_name);
        instance.addresses.clone_from(&found.machine.addresses);
        let offering = OfferingId::new(&found.instance_type, &found.zone, terms);
        let mut machine = Machine::new(instance, tag(POOL_TAG)?, offering);
        machine.token = tag(TOKEN_TAG).cloned();
        Some(machine)
    }

    /// Terminates a batch. One instance can cause the whole call to be refused, so each is then tried alone.
    async fn terminate_batch(&self, ids: &[&str]) -> Vec<Result<()>> {
        let outcome = self.api.ec2.terminate(ids).await;
        let is_particular = |error: &Error| {
            !error.kind().is_transient() && error.kind() != ErrorKind::Unauthenticated
        };
        if ids.len() == 1 || !outcome.as_ref().is_err_and(is_particular) {
            return vec![outcome; ids.len()];
        }
        let mut outcomes = Vec::new();
        for id in ids {
            outcomes.push(self.api.ec2.terminate(&[id]).await);
        }
        outcomes
    }
}

fn instance(zone: &str, id: &str, state: InstanceState) -> Instance {
    Instance::new(provider_id(zone, id), state).with_cloud_name(id)
}

/// The one choice that agrees with all that the reply says.
fn chosen<'a>(
    placement: &Placement,
    request: &'a LaunchRequest,
    order: &FleetOrder<'_>,
) -> Option<&'a OfferingId> {
    let agrees = |said: &Option<String>, sent: &str| said.as_ref().is_none_or(|said| said == sent);
    let mut choices = (request.choices.iter().zip(&order.choices)).filter(|(_, sent)| {
        agrees(&placement.instance_type, sent.instance_type)
            && agrees(&placement.zone, sent.zone)
            && agrees(&placement.subnet, sent.subnet)
    });
    let (first, _) = choices.next()?;
    choices.all(|(other, _)| other == first).then_some(first)
}

/// Turns `NotFound` into `Conflict`. EC2 takes a moment to learn of an instance that it has just
/// launched, and until then says that there is none. Treating that instance as ended would leak it.
fn not_found_as_conflict(error: Error) -> Error {
    match error.code() {
        Some(code) if error.kind() == ErrorKind::NotFound => {
            Error::new(ErrorKind::Conflict, error.message())
                .with_code(code)
                .with_applied(error.applied())
        }
        _ => error,
    }
}

#[async_trait]
impl CatalogueDriver for FleetDriver {
    async fn offerings(&self) -> Result<Vec<Offering>> {
        let (offerings, inputs) = offerings::read(&self.api, &self.fleet).await?;
        *lock(&self.inputs) = inputs;
        Ok(offerings)
    }

    async fn list(&self) -> Result<MachineListing> {
        let owned = (self.cluster_tag.as_str(), "owned");
        let mut listing = MachineListing::default();
        for found in self.api.ec2.instances_tagged(owned, POOL_TAG).await? {
            match self.machine(&found) {
                Some(ended) if found.state == "terminated" => {
                    listing.ended.extend(ended.instance.id)
                }
                machine => listing.machines.extend(machine),
            }
        }
        Ok(listing)
    }

    async fn launch(&self, request: &LaunchRequest) -> Result<Launch> {
        let inputs = lock(&self.inputs).clone();
        let mut order = FleetOrder {
            token: &request.token,
            templates: &self.fleet.templates,
            capacity_type: CapacityType::OnDemand,
            choices: Vec::new(),
            count: request.count,
            tags: vec![
                (POOL_TAG, &request.pool),
                (&self.cluster_tag, "owned"),
                (TOKEN_TAG, &request.token),
            ],
        };
        for choice in &request.choices {
            let (subnet, _) = inputs.subnets.get(&choice.zone).ok_or_else(|| {
                let why = format!("there is no longer a subnet in {}", choice.zone);
                Error::new(ErrorKind::Conflict, why)
            })?;
            order.capacity_type = choice.capacity_type;
            order.choices.push(Choice {
                template: inputs
                    .templates
                    .get(&choice.machine_type)
                    .copied()
                    .unwrap_or(0),
                instance_type: &choice.machine_type,
                zone: &choice.zone,
                subnet,
            });
        }
        let fulfilment = self.api.ec2.create_fleet(&order).await?;

        let mut launch = Launch::default();
        for (id, placement) in &fulfilment.instances {
            let offering = chosen(placement, request, &order).ok_or_else(|| {
                let why = format!("the reply to CreateFleet does not say what or where {id} is");
                Error::new(ErrorKind::Other, why).with_applied(Applied::Yes)
            })?;
            let instance = instance(&offering.zone, id, InstanceState::Creating);
            let machine = Machine::new(instance, &request.pool, offering.clone());
            launch.machines.push(machine.with_token(&request.token));
        }
        for (error, placement) in fulfilment.failures {
            let offering = chosen(&placement, request, &order).cloned();
            launch.failures.push(LaunchFailure::new(offering, error));
        }
        Ok(launch)
    }

    async fn terminate(&self, machines: &[Machine]) -> Vec<Result<()>> {
        let ids: Vec<_> = machines
            .iter()
            .map(|machine| machine.instance.cloud_name.as_deref().unwrap_or_default())
            .collect();
        let mut outcomes = Vec::new();
        for batch in ids.chunks(Ec2::TERMINATE_BATCH) {
            let ended = self.terminate_batch(batch).await;
            outcomes.extend(
                ended
                    .into_iter()
                    .map(|end| end.map_err(not_found_as_conflict)),
            );
        }
        outcomes
    }
}
