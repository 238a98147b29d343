//! Routes a request to the code that serves it.

use std::collections::BTreeMap;

use axum::{
    Json, Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, Method, Uri},
    response::{IntoResponse, Response},
    routing::{get, post},
};

use super::{
    PROJECT, groups, inventory, members,
    names::{self, Scope},
    operations, resize_requests, setup, templates, tokens,
    wire::{self, Request},
};
use crate::{
    CallClass::{Delete, Other, Read, Resize},
    MockCloud,
    world::{Call, Refusal},
};

pub(super) fn router(mock: MockCloud) -> Router {
    Router::new()
        .route("/token", post(tokens::oauth))
        .route("/computeMetadata/v1/{*path}", get(tokens::metadata))
        .route("/", get(tokens::ping))
        .fallback(serve)
        .with_state(mock)
}

async fn serve(
    State(mock): State<MockCloud>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut query: BTreeMap<_, _> =
        form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
            .into_owned()
            .collect();
    if let Some(version) = headers
        .get("x-goog-api-version")
        .and_then(|value| value.to_str().ok())
    {
        query.insert(wire::API_VERSION.into(), version.into());
    }
    let segments: Vec<_> = uri.path().trim_matches('/').split('/').collect();
    let unserved = || {
        let message = format!("The nodelab mock does not serve {method} {}", uri.path());
        Refusal::native(501, "notImplemented", message)
    };
    let (scope, path) = match locate(&segments) {
        Some(Ok(found)) => found,
        Some(Err(refusal)) => return refuse(&mock, refusal).await,
        None => return refuse(&mock, unserved()).await,
    };
    let is_zonal = matches!(scope, Scope::Zone(_));
    let is_located = scope != Scope::Global;
    let is_regional = is_located && !is_zonal;

    let call = |class, permission: &str, method| wire::call(class, permission, method, scope);
    let read = |permission: &str, method| call(Read, permission, method);
    let update = |class, method, group: &str| {
        call(class, "instanceGroupManagers.update", method).group(group)
    };
    let on_operations = |verb, method| match scope {
        Scope::Global => read(&format!("globalOperations.{verb}"), method),
        Scope::Region(_) => read(&format!("regionOperations.{verb}"), method),
        Scope::Zone(_) => read(&format!("zoneOperations.{verb}"), method),
    };
    let list_groups = |method| read("instanceGroupManagers.list", method);
    macro_rules! answer {
        ($call:expr, $handler:path $(, $argument:expr)*) => {{
            let call = wire::with_parameters($call, &query, &body);
            let request = Request { mock: &mock, scope, query: &query, body: &body, call };
            ($handler(&request $(, $argument)*).await, request.call)
        }};
    }
    const GROUPS: &str = "instanceGroupManagers";
    const TEMPLATES: &str = "instanceTemplates";
    const REQUESTS: &str = "resizeRequests";

    #[rustfmt::skip]
    let (reply, call) = match (method.as_str(), path) {
        ("GET", ["aggregated", GROUPS]) if !is_located => answer!(list_groups("aggregatedList").showing_sizes(), groups::aggregated),
        ("GET", [GROUPS]) if is_located => answer!(list_groups("list").showing_sizes(), groups::list),
        ("GET", [GROUPS, name]) => answer!(read("instanceGroupManagers.get", "get").group(*name).showing_sizes(), groups::get, name),
        ("GET", ["instanceGroups"]) if is_located => answer!(read("instanceGroups.list", "list"), groups::list_instance_groups),
        ("POST", [GROUPS]) if is_located => answer!(call(Other, "instanceGroupManagers.create", "insert"), setup::insert),
        ("PATCH", [GROUPS, name]) => answer!(update(Other, "patch", name), setup::patch, name),
        ("POST", [GROUPS, name, "setInstanceTemplate"]) => answer!(update(Other, "setInstanceTemplate", name), setup::patch, name),
        ("DELETE", [GROUPS, name]) => answer!(call(Other, "instanceGroupManagers.delete", "delete").group(*name), setup::delete, name),

        ("POST", [GROUPS, name, "listManagedInstances"]) => answer!(list_groups("listManagedInstances").group(*name).showing_members(), members::list, name),
        ("POST", [GROUPS, name, "resize"]) => answer!(update(Resize, "resize", name), members::resize, name),
        ("POST", [GROUPS, name, "createInstances"]) => answer!(update(Resize, "createInstances", name), members::create, name),
        ("POST", [GROUPS, name, "deleteInstances"]) => answer!(update(Delete, "deleteInstances", name), members::delete, name),
        ("POST", [GROUPS, name, "recreateInstances"]) => answer!(update(Delete, "recreateInstances", name), members::recreate, name),

        ("POST", [GROUPS, group, REQUESTS]) if is_zonal => answer!(update(Resize, "resizeRequests.insert", group), resize_requests::insert, group),
        ("GET", [GROUPS, group, REQUESTS]) if is_zonal => answer!(list_groups("resizeRequests.list").group(*group), resize_requests::list, group),
        ("GET", [GROUPS, group, REQUESTS, name]) if is_zonal => answer!(read("instanceGroupManagers.get", "resizeRequests.get").group(*group), resize_requests::get, group, name),
        ("POST", [GROUPS, group, REQUESTS, name, "cancel"]) if is_zonal => answer!(update(Delete, "resizeRequests.cancel", group), resize_requests::cancel, group, name),
        ("DELETE", [GROUPS, group, REQUESTS, name]) if is_zonal => answer!(update(Other, "resizeRequests.delete", group), resize_requests::delete, group, name),

        ("GET", ["operations"]) => answer!(on_operations("list", "list"), operations::list),
        ("GET", ["operations", name]) => answer!(on_operations("get", "get"), operations::get, name),
        ("POST", ["operations", name, "wait"]) => answer!(on_operations("get", "wait"), operations::wait, name),

        ("GET", [TEMPLATES]) if !is_zonal => answer!(read("instanceTemplates.list", "list"), templates::list),
        ("GET", [TEMPLATES, name]) if !is_zonal => answer!(read("instanceTemplates.get", "get"), templates::get, name),
        ("POST", [TEMPLATES]) if !is_zonal => answer!(call(Other, "instanceTemplates.create", "insert"), templates::insert),
        ("DELETE", [TEMPLATES, name]) if !is_zonal => answer!(call(Other, "instanceTemplates.delete", "delete"), templates::delete, name),

        ("GET", []) if is_regional => answer!(read("regions.get", "get"), inventory::region),
        ("GET", ["machineTypes"]) if is_zonal => answer!(read("machineTypes.list", "list"), inventory::machine_types),
        ("GET", ["machineTypes", name]) if is_zonal => answer!(read("machineTypes.get", "get"), inventory::machine_type, name),
        ("GET", ["instances"]) if is_zonal => answer!(read("instances.list", "list"), inventory::instances),
        ("GET", ["instances", name]) if is_zonal => answer!(read("instances.get", "get"), inventory::instance, name),
        ("GET", ["disks"]) if is_zonal => answer!(read("disks.list", "list"), inventory::disks),
        ("GET", ["addresses"]) if is_regional => answer!(read("addresses.list", "list"), inventory::addresses),
        _ => return refuse(&mock, unserved()).await,
    };
    match reply {
        Ok(value) => Json(value).into_response(),
        Err(refusal) => wire::error_response(refusal, &call.operation),
    }
}

/// Splits a path into its location and the rest. `None` if it is no path of this API.
fn locate<'a>(segments: &'a [&'a str]) -> Option<Result<(Scope<'a>, &'a [&'a str]), Refusal>> {
    let ["compute", "v1", "projects", project, path @ ..] = segments else {
        return None;
    };
    if *project != PROJECT && *project != names::PROJECT_NUMBER.to_string() {
        let message = format!(
            "The resource 'projects/{project}' was not found. The mock's project is '{PROJECT}'"
        );
        return Some(Err(Refusal::native(404, "notFound", message)));
    }
    Some(match path {
        ["global", rest @ ..] => Ok((Scope::Global, rest)),
        ["aggregated", ..] => Ok((Scope::Global, path)),
        ["zones", zone, rest @ ..] if names::is_zone(zone) => Ok((Scope::Zone(zone), rest)),
        ["zones", zone, ..] => Err(wire::invalid("zone", zone, "Unknown zone")),
        ["regions", name, rest @ ..] if names::is_region(name) => Ok((Scope::Region(name), rest)),
        ["regions", name, ..] => Err(wire::invalid("region", name, "Unknown region")),
        _ => return None,
    })
}

/// Refuses a call that has no route, and leaves a trace of it in the ledger.
async fn refuse(mock: &MockCloud, refusal: Refusal) -> Response {
    const OPERATION: &str = "compute.unserved";
    let outcome = mock
        .write(Call::new(Read, OPERATION), |_, _| {
            Err::<(), _>(refusal.clone())
        })
        .await;
    wire::error_response(outcome.err().unwrap_or(refusal), OPERATION)
}
