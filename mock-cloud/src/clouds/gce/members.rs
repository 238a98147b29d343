//! The instances of a group: listing, adding and removing them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    groups,
    names::{self, Scope},
    operations::Effect,
    resize_requests, templates,
    wire::{self, Reply, Request},
};
use crate::{
    Phase,
    ledger::Cause,
    spec::MAX_GROUP_SIZE,
    world::{Change, Fleet, Group, Instance, Refusal, Serial, World},
};

pub(super) const LARGEST_BATCH: usize = 1000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Named {
    pub(super) name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Batch<T> {
    instances: Vec<T>,
    skip_instances_on_validation_error: bool,
}

pub(super) fn action(instance: &Instance) -> &'static str {
    let is_repair = instance.incarnation > 0 && instance.cause != Cause::Cloud;
    match instance.phase {
        // The world counts each retry of a first creation as an incarnation too.
        Phase::Failed if matches!(instance.cause, Cause::Fault { .. }) && is_repair => "RECREATING",
        Phase::Creating if is_repair => "RECREATING",
        Phase::Creating | Phase::Failed => "CREATING",
        Phase::Terminating | Phase::Terminated => "DELETING",
        _ => "NONE",
    }
}

/// Returns the status of a member's VM, or `None` if it has no VM.
pub(super) fn vm_status(instance: &Instance) -> Option<&'static str> {
    instance.failure.is_none().then_some(match instance.phase {
        Phase::Creating => "STAGING",
        Phase::Running => "RUNNING",
        Phase::Terminating => "STOPPING",
        _ => "TERMINATED",
    })
}

/// A VM that is created again keeps its name and gets a new id.
pub(super) fn vm_id(instance: &Instance) -> String {
    names::numeric_id(
        instance.name(),
        instance.serial << 32 | u64::from(instance.incarnation),
    )
    .to_string()
}

pub(super) fn vm_link(instance: &Instance) -> String {
    Scope::Zone(&instance.zone).link("instances", instance.name())
}

fn render(fleet: &Fleet, group: &Group, instance: &Instance) -> Value {
    let mut member = json!({
        "name": instance.name(),
        "instance": vm_link(instance),
        "currentAction": action(instance),
        "version": { "instanceTemplate": templates::link_at(fleet, group, instance.revision) },
    });
    if let Some(status) = vm_status(instance) {
        member["id"] = vm_id(instance).into();
        member["instanceStatus"] = status.into();
    }
    // Why a resize request waits shows on the request alone.
    let shows = instance.phase == Phase::Failed && !resize_requests::is_queued(fleet, instance);
    if let Some(failure) = instance.failure
        && shows
    {
        member["lastAttempt"]["errors"] =
            wire::launch_errors(failure, instance.name(), &instance.zone);
    }
    member
}

pub(super) async fn list(request: &Request<'_>, name: &str) -> Reply {
    let view = |fleet: &Fleet, _: &World| {
        let group = request.group(fleet, name)?;
        let members = fleet
            .members(group)
            .map(|instance| (instance.name(), instance));
        let (members, next) = request.page(members, group.spec.gce.paginated)?;
        let mut reply = json!({});
        if !members.is_empty() {
            reply["managedInstances"] = members
                .into_iter()
                .map(|i| render(fleet, group, i))
                .collect();
        }
        Ok(wire::with_token(reply, next))
    };
    request.read(view).await
}

pub(super) async fn resize(request: &Request<'_>, name: &str) -> Reply {
    let change = |world: &mut World, cause: &Cause| {
        request.group(&world.fleet, name)?;
        let text = request.parameter("size").unwrap_or_default();
        let size = (text.parse().ok().filter(|size| *size <= MAX_GROUP_SIZE))
            .ok_or_else(|| wire::invalid("size", text, "Must be between 0 and 200000"))?;
        world.note_window(name, size, cause);
        Ok(Effect::Started(world.start_operation(
            name,
            Change::Resize(size),
            cause,
        )))
    };
    request
        .write(groups::link(request.scope, name), change)
        .await
}

pub(super) async fn create(request: &Request<'_>, name: &str) -> Reply {
    let change = |world: &mut World, cause: &Cause| {
        if request.group(&world.fleet, name)?.spec.gce.proactive {
            let message = "Per-instance configs cannot be used with a PROACTIVE update policy \
                           whose replacement method is SUBSTITUTE.";
            return Ok(Effect::Fails(412, "CONDITION_NOT_MET", message.into()));
        }
        let named = request.json::<Batch<Named>>()?.instances;
        let new = named
            .into_iter()
            .map(|named| named.name)
            .collect::<Vec<_>>();
        check_new(request, &world.fleet, name, &new)?;
        Ok(Effect::Started(grow(world, name, new, cause)))
    };
    request
        .write(groups::link(request.scope, name), change)
        .await
}

pub(super) fn check_new(
    request: &Request<'_>,
    fleet: &Fleet,
    group: &str,
    new: &[String],
) -> Result<(), Refusal> {
    let group = request.group(fleet, group)?;
    check_batch(new.len())?;
    if group.target as usize + new.len() > MAX_GROUP_SIZE as usize {
        return Err(wire::invalid(
            "instances",
            &new.len().to_string(),
            "The group would be too large",
        ));
    }
    let taken =
        |name: &str| wire::already_exists(&Scope::Zone(&group.zones[0]).path("instances", name));
    let mut wanted = BTreeSet::new();
    for name in new {
        wire::check_name("instances.name", name)?;
        if !wanted.insert(name.as_str()) {
            return Err(taken(name));
        }
    }
    match fleet
        .instances()
        .find(|instance| wanted.contains(instance.name()))
    {
        Some(instance) => Err(taken(instance.name())),
        None => Ok(()),
    }
}

/// Adds named instances. Growth is relative, so a resize by someone else matters only if it used up the room.
pub(super) fn grow(world: &mut World, name: &str, new: Vec<String>, cause: &Cause) -> u64 {
    let sizes = world
        .fleet
        .group(name)
        .map(|group| (group.target + new.len() as u32, group.spec.max));
    if let Some((target, _)) = sizes.filter(|(target, max)| target > max) {
        world.note_window(name, target, cause);
    }
    world.start_operation(name, Change::Create(new), cause)
}

pub(super) async fn delete(request: &Request<'_>, name: &str) -> Reply {
    let change = |world: &mut World, cause: &Cause| {
        let group = request.group(&world.fleet, name)?;
        let serials = match named_members(request, &world.fleet, group)? {
            Ok(serials) => serials,
            Err(failure) => return Ok(failure),
        };
        // A member that the caller saw fail may have been created since, by a retry.
        let was_retried = (serials
            .iter()
            .filter_map(|serial| world.fleet.instance(*serial)))
        .any(|instance| instance.failure.is_none() && instance.cause == Cause::Cloud);
        let lowered = group.target.saturating_sub(serials.len() as u32);
        if was_retried {
            world.note_window(name, lowered, cause);
        } else if lowered < group.spec.min {
            world.note_window(name, group.target, cause);
        }
        Ok(Effect::Started(world.start_operation(
            name,
            Change::Delete(serials),
            cause,
        )))
    };
    request
        .write(groups::link(request.scope, name), change)
        .await
}

pub(super) async fn recreate(request: &Request<'_>, name: &str) -> Reply {
    let change = |world: &mut World, cause: &Cause| {
        let group = request.group(&world.fleet, name)?;
        Ok(match named_members(request, &world.fleet, group)? {
            Ok(serials) => {
                Effect::Started(world.start_operation(name, Change::Recreate(serials), cause))
            }
            Err(failure) => failure,
        })
    };
    request
        .write(groups::link(request.scope, name), change)
        .await
}

/// The members that a body names, or the way in which its operation fails.
fn named_members(
    request: &Request<'_>,
    fleet: &Fleet,
    group: &Group,
) -> Result<Result<Vec<Serial>, Effect>, Refusal> {
    let batch: Batch<String> = request.json()?;
    check_batch(batch.instances.len())?;
    let members: BTreeMap<_, _> = (fleet.members(group))
        .filter(|instance| instance.phase != Phase::Terminating)
        .map(|instance| ((instance.zone.as_str(), instance.name()), instance))
        .collect();
    let mut serials = BTreeSet::new();
    for url in &batch.instances {
        let key = match url.rsplit('/').collect::<Vec<_>>()[..] {
            [name, "instances", zone, "zones"]
            | [name, "instances", zone, "zones", super::PROJECT, ..]
                if group.zones.iter().any(|own| own == zone) =>
            {
                (zone, name)
            }
            _ => {
                return Err(wire::invalid(
                    "instances",
                    url,
                    "Must be the URL of an instance in a zone of the group",
                ));
            }
        };
        match members.get(&key) {
            Some(instance) if resize_requests::is_queued(fleet, instance) => {
                return Err(wire::invalid(
                    "instances",
                    url,
                    "It belongs to a queued resize request; cancel that",
                ));
            }
            Some(instance) => {
                serials.insert(instance.serial);
            }
            None if batch.skip_instances_on_validation_error => {}
            None => {
                let message =
                    format!("'{url}' is not a member of the group, or is already being deleted.");
                return Ok(Err(Effect::Fails(400, "INVALID_USAGE", message)));
            }
        }
    }
    Ok(Ok(serials.into_iter().collect()))
}

fn check_batch(size: usize) -> Result<(), Refusal> {
    match size {
        1..=LARGEST_BATCH => Ok(()),
        _ => Err(wire::invalid(
            "instances",
            &size.to_string(),
            "Must hold between 1 and 1000 instances",
        )),
    }
}
