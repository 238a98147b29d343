//! Azure Resource Manager on the wire. Its paths ignore case, so routing is by hand.

mod access;
mod actions;
mod aks;
mod errors;
mod identity;
mod inventory;
mod model;
mod operations;
mod request;
mod sets;
mod update;
mod vms;

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::request::Parts,
    response::{IntoResponse, Response},
};

pub(super) use self::access::turn_away;
use self::{
    actions::{Action, Chosen},
    request::Request,
};
use super::{RESOURCE_GROUP, SUBSCRIPTION};
use crate::{
    CallClass, MockCloud,
    world::{Call, Refusal},
};

type Reply = Result<Response, Refusal>;

pub(super) fn router(mock: MockCloud) -> Router {
    Router::new().fallback(serve).with_state(mock)
}

async fn serve(State(mock): State<MockCloud>, parts: Parts, body: Bytes) -> Response {
    let request = Request::new(mock, parts, body);
    let lower = request.path().to_ascii_lowercase();
    let path = segments(&lower);
    if let Some(response) = identity::serve(&request, &path) {
        return response;
    }
    let reply = route(&request, &path).await;
    reply.unwrap_or_else(|refusal| errors::render(&request, refusal).into_response())
}

fn segments(path: &str) -> Vec<&str> {
    path.split('/').filter(|part| !part.is_empty()).collect()
}

async fn route(request: &Request, path: &[&str]) -> Reply {
    let ["subscriptions", subscription, path @ ..] = path else {
        return unserved(request).await;
    };
    if request.query("api-version").is_none() {
        let message = "Every request needs the api-version query parameter.";
        return refuse(request, 400, "MissingApiVersionParameter", message).await;
    }
    if *subscription != SUBSCRIPTION {
        let message = format!("The subscription '{subscription}' could not be found.");
        return refuse(request, 404, "SubscriptionNotFound", &message).await;
    }
    match (request.method(), path) {
        (
            "GET",
            [
                "resourcegroups",
                MockCloud::CLUSTER,
                "providers",
                "microsoft.containerservice",
                "managedclusters",
                MockCloud::CLUSTER,
                "agentpools",
                name,
            ],
        ) => aks::pool(request, name).await,
        (_, ["resourcegroups", name, ..]) if !name.eq_ignore_ascii_case(RESOURCE_GROUP) => {
            let message = format!("Resource group '{name}' could not be found.");
            refuse(request, 404, "ResourceGroupNotFound", &message).await
        }
        (
            _,
            [
                "resourcegroups",
                _,
                "providers",
                "microsoft.compute",
                path @ ..,
            ],
        ) => compute(request, path).await,
        (
            "GET",
            [
                "resourcegroups",
                _,
                "providers",
                "microsoft.network",
                "networkinterfaces",
            ],
        ) => inventory::network_interfaces(request).await,
        ("GET", ["resourcegroups", _]) => aks::resource_group(request).await,
        ("GET", ["providers", "microsoft.compute", path @ ..]) => match path {
            ["skus"] => inventory::skus(request).await,
            ["locations", _, "operations", id] => operations::get(request, id).await,
            [_] => compute(request, path).await,
            _ => unserved(request).await,
        },
        _ => unserved(request).await,
    }
}

async fn compute(request: &Request, path: &[&str]) -> Reply {
    match (request.method(), path) {
        ("GET", ["virtualmachinescalesets"]) => sets::list(request).await,
        ("GET", ["virtualmachines"]) => vms::list_flexible(request).await,
        ("GET", ["disks"]) => inventory::disks(request).await,
        (_, ["virtualmachinescalesets", name, path @ ..]) => {
            scale_set(request, &request.set_name(name), path).await
        }
        (_, ["virtualmachines", name, path @ ..]) => {
            let set = name.rsplit_once('_').map_or(*name, |(set, _)| set);
            vm(request, &request.set_name(set), Chosen::Vm(name), path).await
        }
        _ => unserved(request).await,
    }
}

async fn scale_set(request: &Request, set: &str, path: &[&str]) -> Reply {
    match (request.method(), path) {
        ("GET", []) => sets::get(request, set).await,
        ("PUT" | "PATCH", []) => update::write(request, set).await,
        ("DELETE", []) => update::delete(request, set).await,
        ("GET", ["virtualmachines"]) => vms::list_members(request, set).await,
        (_, ["virtualmachines", id, path @ ..]) => vm(request, set, Chosen::Member(id), path).await,
        ("POST", [action]) => match Action::named(action) {
            Some(action) => actions::run(request, set, Chosen::InBody, action).await,
            None => unserved(request).await,
        },
        _ => unserved(request).await,
    }
}

async fn vm(request: &Request, set: &str, chosen: Chosen<'_>, path: &[&str]) -> Reply {
    match (request.method(), path) {
        ("GET", []) => vms::get(request, set, chosen).await,
        ("GET", ["instanceview"]) => vms::get_instance_view(request, set, chosen).await,
        ("PUT", []) if matches!(chosen, Chosen::Member(_)) => {
            actions::protect(request, set, chosen).await
        }
        ("DELETE", []) => actions::run(request, set, chosen, Action::Delete).await,
        ("POST", [action]) => match Action::named(action).filter(|a| *a != Action::Delete) {
            Some(action) => actions::run(request, set, chosen, action).await,
            None => unserved(request).await,
        },
        _ => unserved(request).await,
    }
}

async fn unserved(request: &Request) -> Reply {
    let method = request.method();
    let path = request.path();
    let message = format!("The nodelab mock does not serve {method} {path}.");
    refuse(request, 400, "InvalidResourceType", &message).await
}

/// Refuses through the world, so that the ledger shows the call.
async fn refuse(request: &Request, status: u16, code: &'static str, message: &str) -> Reply {
    let class = match request.method() {
        "GET" => CallClass::Read,
        _ => CallClass::Other,
    };
    let operation = format!("{} {:.200}", request.method(), request.path());
    let refusal = Refusal::native(status, code, message);
    let call = Call::new(class, operation);
    request.mock.write(call, |_, _| Err(refusal)).await
}

/// A call to Compute, under the name of the permission that it needs.
fn call(class: CallClass, permission: &str) -> Call {
    Call::new(class, format!("Microsoft.Compute/{permission}"))
}
