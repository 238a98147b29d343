//! `RunInstances`: a fleet with one choice, whose failure is the call's.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    super::{instance_xml, instances, tags, templates},
    fill, once_for_each_token,
    request::{Choice, MOST_INSTANCES, Part, Request, Strategy, read_zone},
};
use crate::{
    clouds::aws::{
        ACCOUNT,
        front::{Edit, Outcome, Params, Service, Xml, launch},
        network, resource_id,
        resources::LaunchData,
    },
    world::{Refusal, World},
};

pub(in super::super) fn run_instances(
    params: Params<'_>,
    edit: &mut Edit<'_>,
    xml: &mut Xml,
) -> Outcome {
    let (request, least) = read(params, edit.world)?;
    once_for_each_token(params, edit, xml, |edit| {
        let attempts = fill(&request, &request.parts[0], edit);
        let launched = attempts.iter().flat_map(|attempt| &attempt.launched);
        let ids: BTreeSet<_> = launched.map(String::as_str).collect();
        let first = if ids.len() >= least {
            ids.first()
        } else {
            None
        };
        let Some(first) = first else {
            let too_few: Vec<_> = (edit
                .world
                .fleet
                .instances()
                .filter(|it| ids.contains(it.name())))
            .map(|it| it.serial)
            .collect();
            edit.world.delete_instances(&too_few, false, edit.cause);
            let failure = attempts.iter().find_map(|attempt| attempt.failure.clone());
            let (code, message) = failure.unwrap_or_default();
            let is_ours = ["InsufficientInstanceCapacity", "InternalError"].contains(&code);
            return Err(Refusal::native(
                if is_ours { 500 } else { 400 },
                code,
                message,
            ));
        };
        let view = edit.view();
        let mut xml = Xml::new(Service::Ec2);
        xml.text("reservationId", resource_id("r", first))
            .text("ownerId", ACCOUNT)
            .text("groupSet", "");
        let network = network::parts(view.world, "");
        xml.list("instancesSet", instances::named(&view, &ids)?, |xml, it| {
            instance_xml::write(xml, &view, &network, it)
        });
        Ok(xml.finish())
    })
}

/// Reads the request, and the smallest number of instances that it accepts.
fn read(params: Params<'_>, world: &World) -> Outcome<(Request, usize)> {
    let base = match params.at("LaunchTemplate") {
        Some(named) => {
            let template = templates::named_template(named, world.fleet.aws())?;
            let version = templates::number(template, named.text("Version").unwrap_or("$Default"))?;
            template.versions[version - 1].0.clone()
        }
        None => LaunchData::default(),
    };
    let data = launch::read_data(params, base, world)?;
    data.image
        .as_ref()
        .ok_or_else(|| params.missing("ImageId"))?;
    let machine = world
        .machine_type(data.instance_type.as_deref().unwrap_or("m1.small"))
        .map_err(|_| params.missing("InstanceType"))?;
    let (least, count): (u32, u32) = (params.needed("MinCount")?, params.needed("MaxCount")?);
    if least == 0 || !(least..=MOST_INSTANCES).contains(&count) {
        return Err(Service::Ec2.invalid(format!(
            "MinCount and MaxCount must be 1 to {MOST_INSTANCES}, in that order."
        )));
    }
    let subnet = (params.text("SubnetId")).or(params.text("NetworkInterface.1.SubnetId"));
    let named_zone = params.text("Placement.AvailabilityZone");
    let part = |count| Part {
        spot: data.spot,
        count,
        strategy: Strategy::AsListed,
    };
    let request = Request {
        parts: [part(count), part(0)],
        tags: tags::specified(params, "instance")?,
        choices: vec![Choice {
            template: None,
            machine: Arc::new(machine.clone()),
            zone: read_zone(subnet, named_zone, &network::parts(world, "subnet"))?,
            subnet: subnet.map(str::to_owned),
            priority: None,
            image: None,
            data: Arc::new(data),
        }],
    };
    Ok((request, least as usize))
}
