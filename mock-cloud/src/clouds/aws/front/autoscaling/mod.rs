//! The Auto Scaling query API.

mod activities;
mod capacity;
mod configurations;
mod describe;
mod groups;
mod lifecycle;
mod membership;
mod refresh;
mod source;
mod tagging;

use super::{Action, Outcome, Params, Service, errors::brief};
use crate::{
    CallClass::{Delete, Other, Resize},
    GroupSpec, MockCloud,
    clouds::aws::{ACCOUNT, uuid},
    world::{Call, Fleet, Group, Instance, Refusal, World},
};

pub(super) fn action(name: &str) -> Option<Action> {
    use Action::{Read, Write};
    Some(match name {
        "DescribeAutoScalingGroups" => Read(describe::groups),
        "DescribeAutoScalingInstances" => Read(describe::instances),
        "DescribeLaunchConfigurations" => Read(configurations::describe),
        "DescribeInstanceRefreshes" => Read(refresh::describe),
        "DescribeTags" => Read(tagging::describe),
        "DescribeWarmPool" => Read(describe::warm_pool),
        "DescribeScalingActivities" => Read(activities::describe),
        "DescribeLifecycleHooks" => Read(lifecycle::describe_hooks),
        "SetDesiredCapacity" => Write(Resize, capacity::set_desired),
        "TerminateInstanceInAutoScalingGroup" => Write(Delete, capacity::terminate),
        "SetInstanceProtection" => Write(Other, capacity::set_protection),
        "EnterStandby" => Write(Other, capacity::enter_standby),
        "ExitStandby" => Write(Other, capacity::exit_standby),
        "CreateAutoScalingGroup" => Write(Other, groups::create),
        "UpdateAutoScalingGroup" => Write(Resize, groups::update),
        "DeleteAutoScalingGroup" => Write(Other, groups::delete),
        "CreateOrUpdateTags" => Write(Other, tagging::set),
        "DeleteTags" => Write(Other, tagging::delete),
        "CreateLaunchConfiguration" => Write(Other, configurations::create),
        "DeleteLaunchConfiguration" => Write(Other, configurations::delete),
        "AttachInstances" => Write(Other, membership::attach),
        "DetachInstances" => Write(Other, membership::detach),
        "SetInstanceHealth" => Write(Other, membership::set_health),
        "StartInstanceRefresh" => Write(Other, refresh::start),
        "CancelInstanceRefresh" => Write(Other, refresh::cancel),
        "SuspendProcesses" => Write(Other, lifecycle::suspend),
        "ResumeProcesses" => Write(Other, lifecycle::resume),
        "PutLifecycleHook" => Write(Other, lifecycle::put_hook),
        "DeleteLifecycleHook" => Write(Other, lifecycle::delete_hook),
        "CompleteLifecycleAction" => Write(Other, lifecycle::complete_action),
        "PutWarmPool" => Write(Other, lifecycle::put_warm_pool),
        "DeleteWarmPool" => Write(Other, lifecycle::delete_warm_pool),
        _ => return None,
    })
}

/// Says which group a call is about, for the ledger and the rules.
pub(super) fn aim(mut call: Call, action: &str, params: Params<'_>, mock: &MockCloud) -> Call {
    if action == "DescribeAutoScalingGroups" {
        call = call.showing_sizes().showing_members();
    }
    let named = match params.texts("AutoScalingGroupNames")[..] {
        [only] => Some(only),
        _ => params.text("AutoScalingGroupName"),
    };
    let instance = params.text("InstanceId").and_then(|id| {
        mock.with_world(|world| {
            find_instance(&world.fleet, id).map(|found| (found.group.clone(), found.zone.clone()))
        })
    });
    match (instance, named) {
        (Some((group, zone)), _) => call.group(group).zone(zone),
        (None, Some(group)) => call.group(brief(group)),
        (None, None) => call,
    }
}

fn invalid(message: impl Into<String>) -> Refusal {
    Service::AutoScaling.invalid(message)
}

fn find_group<'a>(fleet: &'a Fleet, name: &str) -> Outcome<&'a Group> {
    fleet.group(name).ok_or_else(|| {
        invalid(format!(
            "AutoScalingGroup name not found - AutoScalingGroup '{name}' not found"
        ))
    })
}

/// The group that `AutoScalingGroupName` names.
fn named_group<'a>(params: Params<'_>, fleet: &'a Fleet) -> Outcome<&'a Group> {
    find_group(fleet, params.required("AutoScalingGroupName")?)
}

fn find_instance<'a>(fleet: &'a Fleet, id: &str) -> Option<&'a Instance> {
    fleet
        .instances()
        .find(|instance| instance.name() == id && instance.order.is_none())
}

fn arn(fleet: &Fleet, kind: &str, name: &str) -> String {
    let region = &fleet.region;
    let id = uuid(name);
    format!("arn:aws:autoscaling:{region}:{ACCOUNT}:{kind}:{id}:{kind}Name/{name}")
}

/// Puts a changed spec in place of the group's own.
fn store(world: &mut World, spec: GroupSpec) -> Outcome {
    let name = spec.name.clone();
    world
        .update_group(&name, |own| *own = spec)
        .map_err(|problem| invalid(problem.to_string()))
}
