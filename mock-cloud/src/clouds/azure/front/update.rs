//! Creating, changing and deleting scale sets. A PUT merges, as a PATCH does.

use axum::{http::StatusCode, response::IntoResponse};
use nodelab_input::Problem;
use serde::Deserialize;
use serde_json::Value;

use super::{
    super::{EvictionPolicy, Orchestration, tags},
    Reply, Request, call,
    errors::invalid,
    model, operations, sets,
};
use crate::{
    CallClass, GroupSpec, Machine,
    ledger::Cause,
    world::{Call, Change, Group, LaunchFailure, Refusal, World},
};

const MOST_VMS: u32 = 1000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Body {
    location: Option<String>,
    sku: Option<Sku>,
    tags: Option<tags::Tags>,
    zones: Option<Vec<String>>,
    properties: Value,
}

#[derive(Deserialize)]
struct Sku {
    name: Option<String>,
    capacity: Option<i64>,
}

impl Body {
    fn size(&self) -> Option<&str> {
        self.sku.as_ref()?.name.as_deref()
    }

    fn capacity(&self) -> Result<Option<u32>, Refusal> {
        let checked = |capacity: i64| {
            let allowed = u32::try_from(capacity).ok().filter(|n| *n <= MOST_VMS);
            allowed.ok_or_else(|| invalid(format!("sku.capacity must be 0 to {MOST_VMS}.")))
        };
        let capacity = self.sku.as_ref().and_then(|sku| sku.capacity);
        capacity.map(checked).transpose()
    }

    fn profile(&self, path: &str) -> Option<&Value> {
        self.properties.get("virtualMachineProfile")?.pointer(path)
    }

    /// Adds what the body asks for to the call, for the ledger.
    fn add_to(&self, call: Call) -> Call {
        call.parameter_list("size", self.sku.as_ref().and_then(|sku| sku.capacity))
            .parameter_list("types", self.size())
            .parameter_list("tags", self.tags.iter().flat_map(|tags| tags.keys()))
    }

    /// Lays what the body says over a group's description.
    fn describe(&self, spec: &mut GroupSpec, region: &str) {
        let is = |value: &Value, word| value.as_str().is_some_and(|v| v.eq_ignore_ascii_case(word));
        if let Some(tags) = &self.tags {
            tags::adopt(spec, tags.clone(), MOST_VMS);
        }
        if let Some(zones) = &self.zones {
            spec.zones = zones.iter().map(|n| format!("{region}-{n}")).collect();
        }
        if let Some(mode) = self.properties.get("orchestrationMode") {
            spec.azure.orchestration = match is(mode, "Flexible") {
                true => Orchestration::Flexible,
                false => Orchestration::Uniform,
            };
        }
        if let Some(priority) = self.profile("/priority") {
            spec.spot = is(priority, "Spot");
        }
        if let Some(policy) = self.profile("/evictionPolicy") {
            spec.azure.eviction_policy = match is(policy, "Delete") {
                true => EvictionPolicy::Delete,
                false => EvictionPolicy::Deallocate,
            };
        }
        spec.azure.windows |= self
            .profile("/osProfile/windowsConfiguration")
            .is_some_and(Value::is_object)
            || self
                .profile("/storageProfile/osDisk/osType")
                .is_some_and(|system| is(system, "Windows"));
        let addresses = self.profile(
            "/networkProfile/networkInterfaceConfigurations/0/properties/ipConfigurations",
        );
        if let Some(addresses) = addresses.and_then(Value::as_array) {
            spec.azure.max_pods = (addresses.len() > 2).then(|| addresses.len() as u32 - 1);
        }
        if let Some(size) = self.profile("/storageProfile/osDisk/diskSizeGB") {
            let size = size.as_u64().and_then(|size| size.try_into().ok());
            spec.azure.os_disk_gb = Some(size.unwrap_or(0));
        }
    }
}

pub(super) async fn write(request: &Request, name: &str) -> Reply {
    let body = request.json::<Body>();
    let class = match body.as_ref().map(Body::capacity) {
        Ok(Ok(Some(_))) => CallClass::Resize,
        _ => CallClass::Other,
    };
    let call = call(class, "virtualMachineScaleSets/write").group(name);
    let call = body.iter().fold(call, |call, body| body.add_to(call));
    let write = request.mock.write(call, |world, cause| {
        let body = body?;
        model::check_served(&body.properties)?;
        check_preconditions(request, world.fleet.group(name))?;
        let (status, operation) = if world.fleet.group(name).is_none() && request.method() == "PUT"
        {
            (StatusCode::CREATED, create(world, name, &body, cause)?)
        } else {
            let is_conditional = request.header("if-match").is_some_and(|etag| etag != "*");
            (
                StatusCode::OK,
                change(world, name, &body, is_conditional, cause)?,
            )
        };
        if body.properties.is_object() {
            model::keep(&mut world.fleet, name, body.properties);
        }
        let resource = sets::reply(&world.fleet, sets::find(&world.fleet, name)?);
        Ok(operations::updating(request, operation, (status, resource)))
    });
    write.await
}

fn check_preconditions(request: &Request, set: Option<&Group>) -> Result<(), Refusal> {
    let matches = |wanted: &str| set.is_some_and(|set| wanted == "*" || wanted == sets::etag(set));
    if request.header("if-match").is_none_or(matches)
        && !request.header("if-none-match").is_some_and(matches)
    {
        return Ok(());
    }
    let message = "The ETag in the request does not match that of the resource.";
    Err(Refusal::native(412, "PreconditionFailed", message))
}

fn create(world: &mut World, name: &str, body: &Body, cause: &Cause) -> Result<u64, Refusal> {
    let region = &world.fleet.region;
    if !(body.location.as_ref()).is_some_and(|l| l.replace(' ', "").eq_ignore_ascii_case(region)) {
        let message = format!("A new scale set needs the location '{region}'.");
        return Err(Refusal::native(400, "LocationRequired", message));
    }
    let size = body
        .size()
        .ok_or_else(|| invalid("sku.name is required."))?;
    let capacity = body.capacity()?.unwrap_or(0);
    let mut spec = GroupSpec::new(name)
        .machine(Machine::named(size))
        .bounds(0, MOST_VMS);
    // Azure's own default, which is not that of AKS or of a scenario file.
    spec.azure.eviction_policy = EvictionPolicy::Deallocate;
    body.describe(&mut spec, &world.fleet.region);
    if !spec.spot {
        spec.azure.eviction_policy = EvictionPolicy::default();
    }
    // Bounds are only tags to Azure, so the capacity may lie outside them.
    let min = std::mem::take(&mut spec.min);
    world.create_group(spec, cause).map_err(refused)?;
    world
        .update_group(name, |spec| spec.min = min)
        .map_err(refused)?;
    world.fleet.azure_mut().self_tagged.insert(name.to_owned());
    Ok(world.start_operation(name, Change::Resize(capacity), cause))
}

fn change(
    world: &mut World,
    name: &str,
    body: &Body,
    is_conditional: bool,
    cause: &Cause,
) -> Result<u64, Refusal> {
    let set = sets::find(&world.fleet, name)?;
    let capacity = body.capacity()?;
    let before = set.target;
    let mut spec = set.spec.clone();
    body.describe(&mut spec, &world.fleet.region);
    if let Some(size) = body
        .size()
        .filter(|size| !size.eq_ignore_ascii_case(&set.machine.name))
    {
        spec.machine = Machine::named(size);
    }
    if (spec.spot, spec.azure.orchestration) != (set.spec.spot, set.spec.azure.orchestration) {
        let message = "Changing 'priority' or 'orchestrationMode' is not allowed.";
        return Err(Refusal::native(409, "PropertyChangeNotAllowed", message));
    }
    let is_changed = spec != set.spec;
    let rolls_back = spec.azure.roll_back_failures;
    let added = capacity.map_or(0, |capacity| capacity.saturating_sub(before));
    if let Some(failure) = world.refusal_to_grow(name, added) {
        return Err(Refusal::CannotGrow(failure));
    }
    if is_changed {
        world
            .update_group(name, |old| *old = spec)
            .map_err(refused)?;
    }
    if body.tags.is_some() {
        world.watch_settings(name);
        world.fleet.azure_mut().self_tagged.insert(name.to_owned());
    }
    let Some(capacity) = capacity else {
        return Ok(operations::start_empty(world, name, cause));
    };
    let late = [LaunchFailure::BadTemplate, LaunchFailure::Stockout];
    if rolls_back && let Some(failure) = world.growth_failure(name, added, &late) {
        let id = operations::start_empty(world, name, cause);
        let oldest_kept = world.fleet.operations.keys().next().copied();
        let rolled_back = &mut world.fleet.azure_mut().rolled_back;
        rolled_back.retain(|id, _| Some(*id) >= oldest_kept);
        rolled_back.insert(id, failure);
        return Ok(id);
    }
    // An ETag guards the capacity, but does not change when a VM is created to meet it.
    if !is_conditional || capacity < before {
        world.note_window(name, capacity, cause);
    }
    Ok(world.start_operation(name, Change::Resize(capacity), cause))
}

pub(super) async fn delete(request: &Request, name: &str) -> Reply {
    let call = call(CallClass::Other, "virtualMachineScaleSets/delete").group(name);
    let write = request.mock.write(call, |world, cause| {
        if world.fleet.group(name).is_none() {
            return Ok(StatusCode::NO_CONTENT.into_response());
        }
        world.delete_group(name, cause);
        world.fleet.azure_mut().models.remove(name);
        let operation = operations::start_empty(world, name, cause);
        Ok(operations::accepted(request, operation))
    });
    write.await
}

fn refused(problem: Problem) -> Refusal {
    invalid(problem.to_string())
}
