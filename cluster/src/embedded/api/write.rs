//! Create, update, patch and delete.

use std::sync::Arc;

use axum::response::Response;
use http::Method;
use serde_json::{Value, json};

use super::call::{APPLY, Call};
use super::{JSON, read, reply, respond};
use crate::embedded::failure::{Failure, Flaw, Result};
use crate::embedded::json::Json;
use crate::embedded::patch;
use crate::embedded::rules::{Deletion, Part, decode, scale_of};
use crate::embedded::store::{Key, Kind, Object, Store, encode};

pub(super) fn answer(store: &mut Store, method: &Method, call: &Call<'_>) -> Result<Response> {
    let resource = call.resource();
    let body = call.document()?;
    if resource.namespaced && call.namespace.is_none() {
        return Err(Failure::method_not_allowed());
    }
    store.dry_run = call.flag("dryRun");
    let Some(key) = call.key() else {
        return match *method {
            Method::POST => Ok(show(
                201,
                call,
                &store.create(resource, accept(call, body)?)?,
            )),
            Method::DELETE => delete_all(store, call, body),
            _ => Err(Failure::method_not_allowed()),
        };
    };
    let known = match call.subresource {
        None => true,
        Some("status") => resource.has_status,
        Some("scale") => resource.scale.is_some(),
        Some("binding" | "eviction") => resource.id == Kind::POD,
        Some(_) => false,
    };
    match (method, call.subresource) {
        _ if !known => Err(Failure::no_such_path()),
        (&Method::DELETE, None) => delete(store, call, &key, body),
        (&Method::POST, Some(action @ ("binding" | "eviction"))) => {
            check_name(call, &body)?;
            if action == "binding" {
                store.bind(&key, body.text("target.name"))?;
            } else {
                let how = deletion(store, call, body["deleteOptions"].clone())?;
                store.evict(&key, &how)?;
            }
            Ok(reply(201, &success("code", 201.into())))
        }
        (&Method::PUT, None | Some("status" | "scale")) => replace(store, call, &key, body),
        (&Method::PATCH, None | Some("status" | "scale")) => patch(store, call, &key, body),
        _ => Err(Failure::method_not_allowed()),
    }
}

fn show(code: u16, call: &Call<'_>, object: &Arc<Object>) -> Response {
    respond(code, JSON, call.view.show(object))
}

fn success(field: &str, value: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success", field: value})
}

fn check_name(call: &Call<'_>, body: &Value) -> Result<()> {
    let given = body.text("metadata.name");
    match call.name.as_deref().filter(|name| *name != given) {
        Some(name) => Err(Failure::bad_request(format!(
            "the name of the object ({given}) does not match the name on the URL ({name})"
        ))),
        None => Ok(()),
    }
}

/// Decodes a body and places it where the URL says.
fn accept(call: &Call<'_>, body: Value) -> Result<Value> {
    let mut value = decode(
        call.resource(),
        body,
        call.param("fieldValidation") == "Strict",
    )?;
    check_name(call, &value)?;
    if call
        .namespace
        .is_some_and(|namespace| !["", namespace].contains(&value.text("metadata.namespace")))
    {
        return Err(Failure::bad_request(
            "the namespace of the provided object does not match the namespace sent on the request",
        ));
    }
    value.set("metadata.namespace", call.namespace);
    Ok(value)
}

fn replace(store: &mut Store, call: &Call<'_>, key: &Key, body: Value) -> Result<Response> {
    let resource = call.resource();
    let current = store.require(resource.id, key)?;
    let needs_version =
        resource.custom || matches!(resource.id, Kind::LEASE | Kind::BUDGET | Kind::DEFINITION);
    if needs_version
        && call.subresource != Some("scale")
        && body.text("metadata.resourceVersion").is_empty()
    {
        let flaw = Flaw::invalid(
            "metadata.resourceVersion",
            0,
            "must be specified for an update",
        );
        return Err(Failure::invalid(resource, &key.name, flaw));
    }
    update(store, call, &current, &current.value(), body)
}

/// Writes `new`, which is a whole object, or a Scale for that subresource.
fn update(
    store: &mut Store,
    call: &Call<'_>,
    current: &Arc<Object>,
    old: &Value,
    new: Value,
) -> Result<Response> {
    let resource = call.resource();
    let part = match call.subresource {
        Some("scale") => {
            let scaled = store.scale(resource, current, &new)?;
            return Ok(reply(200, &scale_of(resource, &scaled.value())?));
        }
        Some(_) => Part::Status,
        None => Part::Main,
    };
    Ok(show(
        200,
        call,
        &store.update(resource, current, old, accept(call, new)?, part)?,
    ))
}

fn patch(store: &mut Store, call: &Call<'_>, key: &Key, body: Value) -> Result<Response> {
    let resource = call.resource();
    let applying = call.media_type == APPLY;
    if applying && call.param("fieldManager").is_empty() {
        return Err(Failure::new(
            422,
            "Invalid",
            "fieldManager: Required value: is required for apply patch",
        ));
    }
    if applying && call.subresource.is_none() && store.get(resource.id, key).is_none() {
        let mut value = body.clone();
        value.set_default("metadata.name", &*key.name);
        let created = store.create(resource, accept(call, value)?)?;
        remember_applied(store, call, &created, &body);
        return Ok(show(201, call, &created));
    }
    let current = store.require(resource.id, key)?;
    let old = current.value();
    let mut new = match call.subresource {
        Some("scale") => scale_of(resource, &old)?,
        _ => old.clone(),
    };
    match call.media_type {
        "application/json-patch+json" => patch::json_patch(&mut new, &body)?,
        _ if !body.is_object() => return Err(Failure::bad_request("the patch must be an object")),
        "application/merge-patch+json" => json_patch::merge(&mut new, &body),
        "application/strategic-merge-patch+json" if !resource.custom => {
            patch::strategic(&mut new, &body).map_err(Failure::bad_request)?;
        }
        APPLY => {
            let before = store
                .applied
                .get(&current.uid)
                .and_then(|managers| managers.get(&manager(call)));
            let before = before
                .and_then(|json| serde_json::from_slice(json).ok())
                .unwrap_or_default();
            patch::retract(&mut new, &before, &body);
            patch::strategic(&mut new, &body).map_err(Failure::bad_request)?;
            new.set_default("metadata.name", &*key.name);
        }
        other => {
            return Err(Failure::unsupported_media(format!(
                "{resource} cannot be patched with {other:?}"
            )));
        }
    }
    let response = update(store, call, &current, &old, new)?;
    if applying {
        remember_applied(store, call, &current, &body);
    }
    Ok(response)
}

fn manager(call: &Call<'_>) -> String {
    format!(
        "{}/{}",
        call.subresource.unwrap_or_default(),
        call.param("fieldManager")
    )
}

fn remember_applied(store: &mut Store, call: &Call<'_>, object: &Object, body: &Value) {
    if !store.dry_run && store.has_uid(&object.uid) {
        store
            .applied
            .entry(object.uid.clone())
            .or_default()
            .insert(manager(call), encode(body));
    }
}

/// Delete options may come in the body or in the query.
fn deletion(store: &mut Store, call: &Call<'_>, mut options: Value) -> Result<Deletion> {
    store.dry_run |= !options.items("dryRun").is_empty();
    options.set_default(
        "gracePeriodSeconds",
        call.number::<i64>("gracePeriodSeconds")?,
    );
    options.set_default("propagationPolicy", call.param("propagationPolicy"));
    Deletion::from_options(call.resource().id, &options)
}

fn delete(store: &mut Store, call: &Call<'_>, key: &Key, options: Value) -> Result<Response> {
    let resource = call.resource();
    let how = deletion(store, call, options)?;
    let (last, gone) = store.delete(resource.id, key, &how)?;
    if !gone
        || matches!(
            resource.id,
            Kind::POD | Kind::CLAIM | Kind::VOLUME | Kind::SERVICE_ACCOUNT | Kind::DEFINITION
        )
    {
        return Ok(show(200, call, &last));
    }
    let mut details = resource.details(&key.name);
    details.set("uid", &*last.uid);
    Ok(reply(200, &success("details", details)))
}

fn delete_all(store: &mut Store, call: &Call<'_>, options: Value) -> Result<Response> {
    let kind = call.resource().id;
    let how = deletion(store, call, options)?;
    if kind == Kind::NAMESPACE {
        return Err(Failure::method_not_allowed());
    }
    let objects = store.select(kind, &call.filter()?)?;
    for object in &objects {
        store.delete(kind, &object.key, &how)?;
    }
    Ok(read::listing(
        &call.view,
        &objects,
        json!({"resourceVersion": store.revision().to_string()}),
    ))
}
