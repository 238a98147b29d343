//! Resize requests: growth that waits until all of it can be had.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    groups,
    members::{self, Named},
    names,
    operations::{Effect, took_effect},
    wire::{self, Reply, Request},
};
use crate::{
    Phase,
    ledger::Cause,
    plugin::BatchPlace,
    world::{Change, Fleet, Instance, Refusal, World},
};

const KEPT_PER_GROUP: usize = 1000;

#[derive(Clone, Debug)]
pub(super) struct ResizeRequest {
    instances: Vec<String>,
    /// A member that has failed ever since it was asked for still has this cause.
    cause: Cause,
    insertion: Option<u64>,
    cancellation: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Body {
    name: String,
    resize_by: usize,
    instances: Vec<Named>,
}

fn of_group<'f>(
    fleet: &'f Fleet,
    group: &str,
) -> impl Iterator<Item = (&'f String, &'f Arc<ResizeRequest>)> + use<'f> {
    fleet.gce().resize_requests.get(group).into_iter().flatten()
}

impl ResizeRequest {
    fn holds(&self, instance: &Instance) -> bool {
        instance.phase == Phase::Failed && instance.cause == self.cause
    }

    fn queued<'f>(&self, fleet: &'f Fleet, group: &str) -> Vec<&'f Instance> {
        let members = fleet
            .group(group)
            .into_iter()
            .flat_map(|group| fleet.members(group));
        members.filter(|instance| self.holds(instance)).collect()
    }

    fn state(&self, fleet: &Fleet, group: &str) -> &'static str {
        let outcome = |operation: Option<u64>| took_effect(fleet, operation?);
        match outcome(self.insertion) {
            None => "CREATING",
            Some(false) => "FAILED",
            _ if !self.queued(fleet, group).is_empty() => "ACCEPTED",
            _ if outcome(self.cancellation) == Some(true) => "CANCELLED",
            _ => "SUCCEEDED",
        }
    }
}

pub(super) fn is_queued(fleet: &Fleet, instance: &Instance) -> bool {
    of_group(fleet, &instance.group).any(|(_, request)| request.holds(instance))
}

/// Returns a member's place in its batch. The first needs room for all, and the others get the same result.
pub(super) fn batch_place(fleet: &Fleet, group: &str, name: &str) -> Option<BatchPlace> {
    let (_, request) = of_group(fleet, group)
        .find(|(_, request)| request.instances.iter().any(|own| own == name))?;
    let member = |name: &str| {
        fleet
            .members(fleet.group(group)?)
            .find(|instance| instance.name() == name)
    };
    if member(name).is_some_and(|instance| !request.holds(instance)) {
        return None;
    }
    let first = request.instances.first()?;
    if first == name {
        return Some(BatchPlace::Leads(request.instances.len() as u32));
    }
    Some(BatchPlace::Follows(member(first)?.failure))
}

fn path(request: &Request<'_>, group: &str, name: &str) -> String {
    format!(
        "{}/resizeRequests/{name}",
        request.scope.path("instanceGroupManagers", group)
    )
}

fn find<'f>(
    request: &Request<'_>,
    fleet: &'f Fleet,
    group: &str,
    name: &str,
) -> Result<&'f ResizeRequest, Refusal> {
    request.group(fleet, group)?;
    let found = of_group(fleet, group).find(|(own, _)| *own == name);
    found
        .map(|(_, found)| &**found)
        .ok_or_else(|| wire::not_found(&path(request, group, name)))
}

fn store(world: &mut World, group: &str, name: &str, request: ResizeRequest) {
    let requests = world
        .fleet
        .gce_mut()
        .resize_requests
        .entry(group.into())
        .or_default();
    requests.insert(name.into(), Arc::new(request));
}

fn render(
    request: &Request<'_>,
    fleet: &Fleet,
    group: &str,
    name: &str,
    resize: &ResizeRequest,
) -> Value {
    let link = format!("{}/{}", names::API, path(request, group, name));
    let state = resize.state(fleet, group);
    let mut resource = json!({
        "kind": "compute#instanceGroupManagerResizeRequest",
        "id": names::numeric_id(&link, 0).to_string(),
        "name": name,
        "selfLink": link,
        "state": state,
        "resizeBy": resize.instances.len(),
        "instances": resize.instances.iter().map(|name| json!({ "name": name })).collect::<Value>(),
    });
    request.scope.stamp(&mut resource);
    let queued = resize.queued(fleet, group);
    if let Some((first, failure)) = queued
        .first()
        .and_then(|first| Some((first, first.failure?)))
    {
        resource["status"]["lastAttempt"]["error"] =
            wire::launch_errors(failure, first.name(), &first.zone);
    } else if state == "FAILED" {
        resource["status"]["error"]["errors"] =
            json!([{ "code": "INTERNAL_ERROR", "message": "Internal error." }]);
    }
    resource
}

pub(super) async fn get(request: &Request<'_>, group: &str, name: &str) -> Reply {
    request
        .read(|fleet, _| {
            Ok(render(
                request,
                fleet,
                group,
                name,
                find(request, fleet, group, name)?,
            ))
        })
        .await
}

pub(super) async fn list(request: &Request<'_>, group: &str) -> Reply {
    let view = |fleet: &Fleet, _: &World| {
        request.group(fleet, group)?;
        let all = of_group(fleet, group).map(|entry| (entry.0, entry));
        request.list(
            "instanceGroupManagerResizeRequestList",
            all,
            |(name, resize)| render(request, fleet, group, name, resize),
        )
    };
    request.read(view).await
}

pub(super) async fn insert(request: &Request<'_>, group: &str) -> Reply {
    let change = |world: &mut World, cause: &Cause| {
        let manager = request.group(&world.fleet, group)?;
        let body: Body = request.json()?;
        wire::check_name("resource.name", &body.name)?;
        if !manager.spec.gce.flex_start {
            let why = "Resize requests need a template with the FLEX_START provisioning model";
            return Err(wire::invalid("instanceGroupManager", group, why));
        }
        if find(request, &world.fleet, group, &body.name).is_ok() {
            return Err(wire::already_exists(&path(request, group, &body.name)));
        }
        if of_group(&world.fleet, group).count() >= KEPT_PER_GROUP {
            return Err(Refusal::native(
                403,
                "quotaExceeded",
                "The group has too many resize requests",
            ));
        }
        let instances: Vec<_> = match (body.resize_by, body.instances.len()) {
            (0, _) => body.instances.into_iter().map(|named| named.name).collect(),
            (count @ ..=members::LARGEST_BATCH, 0) => {
                let ordinals = (manager.next_ordinal..).take(count);
                ordinals
                    .map(|ordinal| names::generated(manager, ordinal))
                    .collect()
            }
            (count, _) => {
                let why = "Must be at most 1000, and not given with instances";
                return Err(wire::invalid("resource.resizeBy", &count.to_string(), why));
            }
        };
        members::check_new(request, &world.fleet, group, &instances)?;
        let mut resize = ResizeRequest {
            instances: instances.clone(),
            cause: cause.clone(),
            insertion: None,
            cancellation: None,
        };
        // The launches look the request up, so it must be there before them.
        store(world, group, &body.name, resize.clone());
        let operation = members::grow(world, group, instances, cause);
        resize.insertion = Some(operation);
        store(world, group, &body.name, resize);
        Ok(Effect::Started(operation))
    };
    request
        .write(groups::link(request.scope, group), change)
        .await
}

pub(super) async fn cancel(request: &Request<'_>, group: &str, name: &str) -> Reply {
    let change = |world: &mut World, cause: &Cause| {
        let mut resize = find(request, &world.fleet, group, name)?.clone();
        let serials: Vec<_> = resize
            .queued(&world.fleet, group)
            .iter()
            .map(|i| i.serial)
            .collect();
        if serials.is_empty() {
            return Err(wrong_state(
                name,
                "is not queued, so it cannot be cancelled",
            ));
        }
        let operation = world.start_operation(group, Change::Delete(serials), cause);
        resize.cancellation = Some(operation);
        store(world, group, name, resize);
        Ok(Effect::Started(operation))
    };
    request
        .write(groups::link(request.scope, group), change)
        .await
}

pub(super) async fn delete(request: &Request<'_>, group: &str, name: &str) -> Reply {
    let change = |world: &mut World, _: &Cause| {
        let state = find(request, &world.fleet, group, name)?.state(&world.fleet, group);
        if matches!(state, "CREATING" | "ACCEPTED") {
            return Err(wrong_state(name, "is still active; cancel it first"));
        }
        if let Some(requests) = world.fleet.gce_mut().resize_requests.get_mut(group) {
            requests.remove(name);
        }
        Ok(Effect::Done)
    };
    request
        .write(groups::link(request.scope, group), change)
        .await
}

fn wrong_state(name: &str, why: &str) -> Refusal {
    Refusal::native(
        412,
        "conditionNotMet",
        format!("The resize request '{name}' {why}"),
    )
}
