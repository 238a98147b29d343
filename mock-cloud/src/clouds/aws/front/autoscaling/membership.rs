//! Attaching and detaching instances, and declaring their health.

use std::collections::BTreeSet;

use super::{
    capacity::{lowered, named_members, require, serials, write_moves},
    find_instance, invalid, named_group,
};
use crate::{
    Phase,
    clouds::aws::front::{Edit, Outcome, Params, Xml, ec2, errors::brief},
};

pub(super) fn detach(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let fleet = &edit.world.fleet;
    let (group, instances) = named_members(params, fleet, 20)?;
    require(
        &instances,
        &[Phase::Running, Phase::Stopped, Phase::Standby],
        "InService or Standby",
    )?;
    let counted = instances
        .iter()
        .filter(|it| it.phase.counts_toward_target());
    let fall = if params.needed("ShouldDecrementDesiredCapacity")? {
        counted.count()
    } else {
        0
    };
    let target = lowered(group, fall).ok_or_else(|| {
        invalid(format!(
            "AutoScalingGroup {} has min-size={}. To detach these instances, update its bounds.",
            group.name(),
            group.spec.min
        ))
    })?;
    write_moves(xml, &edit.view(), &instances, "Detaching EC2 instance");
    let name = group.name().to_owned();
    let leaving: Vec<_> = (instances.iter())
        .map(|it| {
            (
                it.serial,
                it.phase,
                ec2::order_of_detached(fleet, group, it),
            )
        })
        .collect();
    for (serial, phase, order) in leaving {
        if phase == Phase::Standby {
            edit.world.set_phase(serial, Phase::Running, edit.cause);
        }
        edit.world.detach(serial, order, edit.cause);
    }
    edit.world.move_target(&name, target, edit.cause);
    Ok(())
}

pub(super) fn attach(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let group = named_group(params, &edit.world.fleet)?;
    let ids = BTreeSet::from_iter(params.at_most(20, "InstanceIds")?);
    let mut joining = Vec::new();
    for id in ids {
        let found = edit.world.fleet.instances().find(|it| it.name() == id);
        let why = match found {
            None => "does not exist",
            Some(it) if it.order.is_none() => "is already part of an Auto Scaling group",
            Some(it) if it.phase != Phase::Running => "is not in correct state: it must be running",
            Some(it) if !group.zones.contains(&it.zone) => {
                "is not in one of the group's Availability Zones"
            }
            Some(it) => {
                joining.push(it);
                continue;
            }
        };
        return Err(invalid(format!("The instance {} {why}.", brief(id))));
    }
    if group.target + joining.len() as u32 > group.spec.max {
        return Err(invalid(format!(
            "AutoScalingGroup {} has max-size={}. To attach these instances, update its bounds.",
            group.name(),
            group.spec.max
        )));
    }
    let name = group.name().to_owned();
    let tags: Vec<_> = joining
        .iter()
        .map(|it| ec2::tags_of(&edit.world.fleet, it))
        .collect();
    for (serial, own) in serials(&joining).into_iter().zip(tags) {
        edit.world.attach(serial, &name, edit.cause);
        let fleet = &mut edit.world.fleet;
        let mut tags = (fleet.instance(serial))
            .map(|it| ec2::tags_of(fleet, it))
            .unwrap_or_default();
        tags.extend(own);
        ec2::set_instance_tags(fleet, serial, tags);
    }
    Ok(())
}

pub(super) fn set_health(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let id = params.required("InstanceId")?;
    let fleet = &edit.world.fleet;
    let instance = find_instance(fleet, id).ok_or_else(|| {
        invalid(format!(
            "Instance Id not found - No managed instance found for instance ID: {}",
            brief(id)
        ))
    })?;
    let grace = (fleet.group(&instance.group))
        .and_then(|it| it.spec.aws.edits.seconds("HealthCheckGracePeriod"));
    let is_in_grace = params.parsed("ShouldRespectGracePeriod")? != Some(false)
        && edit.world.now() < instance.created_at + grace.unwrap_or_default();
    let serial = instance.serial;
    match params.required("HealthStatus")? {
        "Unhealthy" if is_in_grace => {}
        "Unhealthy" => edit.world.condemn(serial, edit.cause),
        "Healthy" => {
            if let Some(instance) = edit.world.fleet.instance_mut(serial) {
                instance.condemned_by = None;
            }
        }
        _ => return Err(invalid("HealthStatus must be Healthy or Unhealthy")),
    }
    Ok(())
}
