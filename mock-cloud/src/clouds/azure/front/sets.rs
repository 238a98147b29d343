//! Reading scale sets.

use axum::{
    Json,
    http::header::ETAG,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    super::{names, tags},
    Reply, Request, call, errors, model,
};
use crate::{
    CallClass, Phase,
    world::{Call, Fleet, Group, Refusal},
};

const PAGE: usize = 50;

fn read_call() -> Call {
    call(CallClass::Read, "virtualMachineScaleSets/read").showing_sizes()
}

pub(super) async fn list(request: &Request) -> Reply {
    let read = request.mock.read(read_call(), |fleet, _| {
        let sets = fleet.groups().map(|set| (set.name().to_owned(), set));
        request.page(PAGE, sets, |set| render(fleet, set))
    });
    read.await
}

pub(super) async fn get(request: &Request, name: &str) -> Reply {
    let view = |fleet: &Fleet, _: &_| Ok(reply(fleet, find(fleet, name)?));
    request.mock.read(read_call().group(name), view).await
}

pub(super) fn find<'a>(fleet: &'a Fleet, name: &str) -> Result<&'a Group, Refusal> {
    let missing = || errors::not_found(&format!("virtualMachineScaleSets/{name}"));
    fleet.group(name).ok_or_else(missing)
}

pub(super) fn etag(set: &Group) -> String {
    format!("\"{}\"", set.version)
}

pub(super) fn reply(fleet: &Fleet, set: &Group) -> Response {
    ([(ETAG, etag(set))], Json(render(fleet, set))).into_response()
}

// `json!` copies what it is given, so the large parts are moved in afterwards.
fn render(fleet: &Fleet, set: &Group) -> Value {
    let mut value = json!({
    "id": names::set_id(set.name()),
    "name": set.name(),
    "type": "Microsoft.Compute/virtualMachineScaleSets",
    "location": fleet.region,
    "zones": set.zones.iter().map(|zone| names::zone_number(zone)).collect::<Vec<_>>(),
    "tags": tags::of(fleet, set),
    "etag": etag(set),
    "sku": {"name": set.machine.name, "tier": "Standard", "capacity": set.target},
    });
    value["properties"] = model::properties(fleet, set);
    let properties = &mut value["properties"];
    properties["provisioningState"] = provisioning_state(fleet, set).into();
    properties["timeCreated"] = fleet.creation_date(set).to_string().into();
    properties["uniqueId"] = names::guid(set.name(), set.created_at.as_secs()).into();
    value
}

fn provisioning_state(fleet: &Fleet, set: &Group) -> &'static str {
    let is_changing = (fleet.operations.values().rev())
        .any(|operation| operation.ended_at.is_none() && operation.group == set.name());
    let filled = fleet
        .members(set)
        .filter(|vm| vm.phase.counts_toward_target());
    if is_changing || filled.count() != set.target as usize {
        "Updating"
    } else if (fleet.members(set)).any(|vm| vm.phase == Phase::Failed || vm.failed_update) {
        "Failed"
    } else {
        "Succeeded"
    }
}
