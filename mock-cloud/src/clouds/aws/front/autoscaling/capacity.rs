//! Writes that change how many instances a group has, or which may go.

use super::{activities, find_group, find_instance, invalid, named_group};
use crate::{
    Phase,
    clouds::aws::{
        front::{Edit, Outcome, Params, View, Xml},
        uuid,
    },
    world::{Doing, Fleet, Group, Instance, Refusal, Serial},
};

pub(super) fn set_desired(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let group = named_group(params, &edit.world.fleet)?;
    let name = group.name().to_owned();
    let desired = params.needed::<u32>("DesiredCapacity")?;
    let outside = |side, bound| {
        invalid(format!(
            "New SetDesiredCapacity value {desired} is {side} value {bound} for the AutoScalingGroup."
        ))
    };
    if desired > group.spec.max {
        return Err(outside("above max", group.spec.max));
    }
    if desired < group.spec.min {
        return Err(outside("below min", group.spec.min));
    }
    let honours_cooldown = params.parsed("HonorCooldown")? == Some(true);
    let view = edit.view();
    let blocker = activities::recent(&view, find_group(view.fleet, &name)?, edit.world.now());
    if let Some(activity) = blocker
        && honours_cooldown
    {
        let message = format!("Scaling activity {activity} is in progress and blocks this action");
        return Err(Refusal::native(400, "ScalingActivityInProgress", message));
    }
    edit.world.note_window(&name, desired, edit.cause);
    edit.world.set_target(&name, desired, edit.cause);
    Ok(())
}

/// Serves both forms: one `InstanceId`, or `InstanceIds` with the group's name.
pub(super) fn terminate(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let fleet = &edit.world.fleet;
    let decrement = params.needed("ShouldDecrementDesiredCapacity")?;
    let single = params.text("InstanceId");
    let (group, instances) = match single {
        Some(id) => {
            let unknown = || {
                invalid(format!(
                    "Instance Id not found - No managed instance found for instance ID: {id}"
                ))
            };
            let instance =
                find_instance(fleet, id).filter(|instance| instance.phase != Phase::Warm);
            let found =
                instance.and_then(|instance| Some((fleet.group(&instance.group)?, vec![instance])));
            found.ok_or_else(unknown)?
        }
        None => named_members(params, fleet, 100)?,
    };
    let lowers = |instance: &&&Instance| {
        instance.phase.counts_toward_target()
            || (instance.phase == Phase::Terminating && group.spec.aws.decrements_twice)
    };
    let fall = if decrement {
        instances.iter().filter(lowers).count()
    } else {
        0
    };
    let target = lowered(group, fall).ok_or_else(|| {
        invalid(format!(
            "Currently, desiredSize equals minSize ({}). Terminating instance without replacement will violate \
             group's min size constraint. Either set shouldDecrementDesiredCapacity flag to false or lower group's min size.",
            group.spec.min
        ))
    })?;
    let name = group.name().to_owned();
    let serials = serials(&instances);
    edit.world.delete_instances(&serials, decrement, edit.cause);
    // The target falls further only where an instance is counted twice, and that ends another instance.
    edit.world.set_target(&name, target, edit.cause);

    let view = edit.view();
    let group = find_group(view.fleet, &name)?;
    let endings = (group.activities.iter()).filter(
        |activity| matches!(&activity.what, Doing::End { serial, .. } if serials.contains(serial)),
    );
    if single.is_some() {
        xml.element("Activity", |xml| {
            for ending in endings.take(1) {
                activities::write(xml, &view, group, ending);
            }
        });
    } else {
        xml.list("Activities", endings, |xml, ending| {
            activities::write(xml, &view, group, ending)
        });
    }
    Ok(())
}

pub(super) fn set_protection(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let (group, instances) = named_members(params, &edit.world.fleet, 50)?;
    let protected = params.needed("ProtectedFromScaleIn")?;
    require(
        &instances,
        &[Phase::Running, Phase::Stopped, Phase::Standby],
        "InService or EnteringStandby or Standby",
    )?;
    let name = group.name().to_owned();
    for serial in serials(&instances) {
        edit.world.set_protection(serial, protected, edit.cause);
    }
    if !protected {
        edit.world.reconcile_soon(&name);
    }
    Ok(())
}

pub(super) fn enter_standby(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let (group, instances) = named_members(params, &edit.world.fleet, 20)?;
    require(&instances, &[Phase::Running], "InService")?;
    let fall = if params.needed("ShouldDecrementDesiredCapacity")? {
        instances.len()
    } else {
        0
    };
    let target = lowered(group, fall).ok_or_else(|| out_of_bounds(group, "place", "into"))?;
    write_moves(
        xml,
        &edit.view(),
        &instances,
        "Moving EC2 instance to Standby",
    );
    let name = group.name().to_owned();
    let serials = serials(&instances);
    move_to(edit, &name, &serials, Phase::Standby, target);
    Ok(())
}

pub(super) fn exit_standby(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let (group, instances) = named_members(params, &edit.world.fleet, 20)?;
    require(&instances, &[Phase::Standby], "Standby")?;
    let target = group.target + instances.len() as u32;
    if target > group.spec.max {
        return Err(out_of_bounds(group, "move", "out of"));
    }
    write_moves(
        xml,
        &edit.view(),
        &instances,
        "Moving EC2 instance out of Standby",
    );
    let name = group.name().to_owned();
    let serials = serials(&instances);
    move_to(edit, &name, &serials, Phase::Running, target);
    Ok(())
}

fn move_to(edit: &mut Edit<'_>, group: &str, serials: &[Serial], phase: Phase, target: u32) {
    for &serial in serials {
        edit.world.set_phase(serial, phase, edit.cause);
    }
    edit.world.move_target(group, target, edit.cause);
    edit.world.reconcile_soon(group);
}

pub(super) fn write_moves(xml: &mut Xml, view: &View<'_>, instances: &[&Instance], doing: &str) {
    let now = view.clock.iso(view.world.now());
    xml.list("Activities", instances, |xml, instance| {
        let description = format!("{doing}: {}", instance.name());
        xml.text("ActivityId", uuid(&format!("{description} {now}")))
            .text("AutoScalingGroupName", &instance.group)
            .text("Description", description)
            .text(
                "Cause",
                format_args!("At {now} an instance was moved in response to a user request."),
            )
            .text("StartTime", &now)
            .text("StatusCode", "Successful")
            .text("Progress", 100);
    });
}

fn out_of_bounds(group: &Group, verb: &str, direction: &str) -> crate::world::Refusal {
    invalid(format!(
        "AutoScalingGroup {} has min-size={}, max-size={}, and desired-size={}. To {verb} these instances {direction} standby, update its bounds.",
        group.name(),
        group.spec.min,
        group.spec.max,
        group.target
    ))
}

/// The target less `fall`, unless that is below the minimum.
pub(super) fn lowered(group: &Group, fall: usize) -> Option<u32> {
    let target = group.target.checked_sub(fall as u32)?;
    (fall == 0 || target >= group.spec.min).then_some(target)
}

/// The group and those of its instances that `InstanceIds` names, each once.
pub(super) fn named_members<'a>(
    params: Params<'_>,
    fleet: &'a Fleet,
    most: usize,
) -> Outcome<(&'a Group, Vec<&'a Instance>)> {
    let group = named_group(params, fleet)?;
    let ids = params.at_most(most, "InstanceIds")?;
    if ids.is_empty() {
        return Err(params.missing("InstanceIds"));
    }
    let named: Vec<_> = (fleet.members(group))
        .filter(|instance| instance.phase != Phase::Warm && ids.contains(&instance.name()))
        .collect();
    match ids
        .iter()
        .find(|id| named.iter().all(|instance| instance.name() != **id))
    {
        Some(id) => Err(invalid(format!(
            "The instance {id} is not part of Auto Scaling group {}.",
            group.name()
        ))),
        None => Ok((group, named)),
    }
}

pub(super) fn require(instances: &[&Instance], phases: &[Phase], states: &str) -> Outcome {
    match instances
        .iter()
        .find(|instance| !phases.contains(&instance.phase))
    {
        Some(instance) => Err(invalid(format!(
            "The instance {} is not in {states}.",
            instance.name()
        ))),
        None => Ok(()),
    }
}

pub(super) fn serials(instances: &[&Instance]) -> Vec<Serial> {
    instances.iter().map(|instance| instance.serial).collect()
}
