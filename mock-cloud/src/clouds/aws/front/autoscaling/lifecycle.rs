//! Suspended processes, lifecycle hooks and warm pools.

use std::time::Duration;

use nodelab_input::Time;

use super::{find_instance, invalid, named_group, store};
use crate::{
    Phase,
    clouds::aws::{
        Options, Process,
        front::{Edit, Outcome, Params, View, Xml},
    },
    world::{Serial, World},
};

/// The lifecycle transitions. A group has at most one hook for each, and the arrays below are in this order.
const TRANSITIONS: [&str; 2] = [
    "autoscaling:EC2_INSTANCE_LAUNCHING",
    "autoscaling:EC2_INSTANCE_TERMINATING",
];
const USUAL_NAMES: [&str; 2] = ["launch", "terminate"];
const HELD_PHASES: [Phase; 2] = [Phase::Creating, Phase::Terminating];

pub(super) fn suspend(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let mut spec = named_group(params, &edit.world.fleet)?.spec.clone();
    spec.aws.suspended.extend(named_processes(params)?);
    store(edit.world, spec)
}

pub(super) fn resume(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let mut spec = named_group(params, &edit.world.fleet)?.spec.clone();
    let name = spec.name.clone();
    let processes = named_processes(params)?;
    spec.aws
        .suspended
        .retain(|process| !processes.contains(process));
    store(edit.world, spec)?;
    for serial in [Phase::Stopped, Phase::Running]
        .map(|phase| members_in(edit.world, &name, phase))
        .concat()
    {
        edit.world.recover_stopped(serial);
    }
    Ok(())
}

/// Returns the processes that a request names, or all of them if it names none.
fn named_processes(params: Params<'_>) -> Outcome<Vec<Process>> {
    let names = params.texts("ScalingProcesses");
    if let Some(unknown) = names
        .iter()
        .find(|name| Process::NAMES.iter().all(|(_, known)| known != *name))
    {
        return Err(invalid(format!("The process {unknown} does not exist.")));
    }
    let named = Process::NAMES
        .into_iter()
        .filter(|(_, name)| names.is_empty() || names.contains(name));
    Ok(named.map(|(process, _)| process).collect())
}

/// Each hook's place in [`TRANSITIONS`], name and timeout.
fn hooks(options: &Options) -> impl Iterator<Item = (usize, &str, Time)> {
    let timeouts = [options.launch_hook, options.terminate_hook]
        .into_iter()
        .enumerate();
    timeouts.filter_map(|(slot, timeout)| {
        Some((
            slot,
            options.edits.hook_names[slot]
                .as_deref()
                .unwrap_or(USUAL_NAMES[slot]),
            timeout?,
        ))
    })
}

fn set_hook(options: &mut Options, slot: usize, hook: Option<(String, Time)>) {
    let (name, timeout) = hook.unzip();
    options.edits.hook_names[slot] = name;
    *[&mut options.launch_hook, &mut options.terminate_hook][slot] = timeout;
}

fn named_hook(params: Params<'_>, options: &Options) -> Outcome<usize> {
    let name = params.required("LifecycleHookName")?;
    let found = hooks(options).find(|hook| hook.1 == name);
    found
        .map(|hook| hook.0)
        .ok_or_else(|| invalid(format!("No Lifecycle Hook found with name '{name}'")))
}

pub(super) fn read_hook(params: Params<'_>, options: &mut Options) -> Outcome {
    let name = params.required("LifecycleHookName")?;
    let transition = params.required("LifecycleTransition")?;
    let slot = (TRANSITIONS.iter().position(|known| *known == transition)).ok_or_else(|| {
        invalid(format!(
            "'LifecycleTransition' must be one of: {}",
            TRANSITIONS.join(", ")
        ))
    })?;
    let seconds = params.parsed("HeartbeatTimeout")?.unwrap_or(3600);
    if !(30..=7200).contains(&seconds) {
        return Err(invalid("HeartbeatTimeout must be between 30 and 7200"));
    }
    if hooks(options).any(|hook| hook.0 == slot && hook.1 != name) {
        return Err(invalid(
            "The nodelab mock keeps one hook for each transition",
        ));
    }
    options.edits.hook_abandons[slot] = match params.text("DefaultResult") {
        None | Some("ABANDON") => true,
        Some("CONTINUE") => false,
        Some(_) => return Err(invalid("DefaultResult must be CONTINUE or ABANDON")),
    };
    set_hook(
        options,
        slot,
        Some((name.into(), Duration::from_secs(seconds).into())),
    );
    Ok(())
}

pub(super) fn put_hook(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let mut spec = named_group(params, &edit.world.fleet)?.spec.clone();
    read_hook(params, &mut spec.aws)?;
    params.refuse_unheeded()?;
    store(edit.world, spec)
}

pub(super) fn delete_hook(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let mut spec = named_group(params, &edit.world.fleet)?.spec.clone();
    let slot = named_hook(params, &spec.aws)?;
    set_hook(&mut spec.aws, slot, None);
    for serial in members_in(edit.world, &spec.name, HELD_PHASES[slot]) {
        edit.world.release_hold(serial);
    }
    store(edit.world, spec)
}

pub(super) fn describe_hooks(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let group = named_group(params, view.fleet)?;
    let names = params.texts("LifecycleHookNames");
    let named = hooks(&group.spec.aws).filter(|hook| names.is_empty() || names.contains(&hook.1));
    xml.list("LifecycleHooks", named, |xml, (slot, name, timeout)| {
        xml.text("LifecycleHookName", name)
            .text("AutoScalingGroupName", group.name())
            .text("LifecycleTransition", TRANSITIONS[slot])
            .text(
                "HeartbeatTimeout",
                timeout.resolve(&view.world.timers).as_secs(),
            )
            .text(
                "DefaultResult",
                if group.spec.aws.edits.hook_abandons[slot] {
                    "ABANDON"
                } else {
                    "CONTINUE"
                },
            );
    });
    Ok(())
}

pub(super) fn complete_action(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let group = named_group(params, &edit.world.fleet)?;
    let id = params.required("InstanceId")?;
    let phase = HELD_PHASES[named_hook(params, &group.spec.aws)?];
    let held = find_instance(&edit.world.fleet, id)
        .filter(|instance| instance.group == group.name() && instance.phase == phase);
    let serial = held
        .ok_or_else(|| {
            invalid(format!(
                "No active Lifecycle Action found with instance ID {id}"
            ))
        })?
        .serial;
    match params.required("LifecycleActionResult")? {
        "ABANDON" if phase == Phase::Creating => edit.world.end_instance(serial, edit.cause),
        "ABANDON" | "CONTINUE" => edit.world.release_hold(serial),
        _ => return Err(invalid("LifecycleActionResult must be CONTINUE or ABANDON")),
    }
    Ok(())
}

pub(super) fn put_warm_pool(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let group = named_group(params, &edit.world.fleet)?;
    let prepared = params
        .parsed::<i64>("MaxGroupPreparedCapacity")?
        .and_then(|most| u32::try_from(most).ok());
    let size = prepared
        .unwrap_or(group.spec.max)
        .saturating_sub(group.target);
    let least = params.parsed("MinSize")?.unwrap_or(0);
    params.accept_as(&[
        ("PoolState", "Stopped"),
        ("InstanceReusePolicy.ReuseOnScaleIn", "false"),
    ]);
    params.refuse_unheeded()?;
    resize_warm_pool(params, edit, size.max(least), Some((least, prepared)))
}

pub(super) fn delete_warm_pool(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    resize_warm_pool(params, edit, 0, None)
}

fn resize_warm_pool(
    params: Params<'_>,
    edit: &mut Edit<'_>,
    size: u32,
    asked: Option<(u32, Option<u32>)>,
) -> Outcome {
    let group = named_group(params, &edit.world.fleet)?;
    let name = group.name().to_owned();
    let zones = group.zones.clone();
    let mut spec = group.spec.clone();
    spec.warm_pool = size;
    spec.aws.edits.warm_pool = asked;
    store(edit.world, spec)?;
    let warm = members_in(edit.world, &name, Phase::Warm);
    for &serial in warm.iter().skip(size as usize) {
        edit.world.end_instance(serial, edit.cause);
    }
    for zone in zones.iter().cycle().take(size as usize).skip(warm.len()) {
        edit.world.place_instance(&name, zone, Phase::Warm);
    }
    Ok(())
}

fn members_in(world: &World, group: &str, phase: Phase) -> Vec<Serial> {
    let members = world
        .fleet
        .group(group)
        .into_iter()
        .flat_map(|group| world.fleet.members(group));
    members
        .filter(|instance| instance.phase == phase)
        .map(|instance| instance.serial)
        .collect()
}
