//! Get and list.

use std::sync::Arc;

use axum::response::Response;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use serde_json::{Value, json};

use super::call::{Call, Form, View};
use super::{JSON, reply, respond, table};
use crate::embedded::failure::{Failure, Result};
use crate::embedded::json::Json;
use crate::embedded::rules::scale_of;
use crate::embedded::store::{Key, Object, Resource, Store, encode};

pub(super) fn answer(store: &Store, call: &Call<'_>) -> Result<Response> {
    let Some(key) = call.key() else {
        return list(store, call);
    };
    let resource = call.resource();
    let object = store.require(resource.id, &key)?;
    match call.subresource {
        Some("scale") => Ok(respond(200, JSON, scale_json(resource, &object)?)),
        Some(other) if other != "status" || !resource.has_status => Err(Failure::no_such_path()),
        _ => Ok(respond(200, JSON, call.view.show(&object))),
    }
}

fn scale_json(resource: &Resource, object: &Object) -> Result<Bytes> {
    // The versions of a custom kind may keep their scale in different fields.
    let is_stored_version = resource.api_version == resource.stored_as;
    if is_stored_version && let Some(json) = object.scale.get() {
        return Ok(json.clone());
    }
    let json = encode(&scale_of(resource, &object.value())?);
    if is_stored_version {
        object.scale.get_or_init(|| json.clone());
    }
    Ok(json)
}

fn list(store: &Store, call: &Call<'_>) -> Result<Response> {
    let asked = call.revision(store)?;
    let (revision, after) = match call.param("continue") {
        "" if call.param("resourceVersionMatch") == "Exact" => {
            (asked.unwrap_or(store.revision()), None)
        }
        "" => (store.revision(), None),
        token => {
            let (revision, key) = read_token(token)
                .ok_or_else(|| Failure::bad_request("continue key is not valid"))?;
            (revision, Some(key))
        }
    };
    let limit = call.number::<usize>("limit")?.filter(|limit| *limit > 0);
    // The real server answers version 0 from its cache, in one piece.
    let limit = match limit {
        Some(limit) if call.param("resourceVersion") != "0" => limit,
        _ => usize::MAX,
    };
    let mut objects = store.page(
        call.resource().id,
        &call.filter()?,
        revision,
        after.as_ref(),
        limit.saturating_add(1),
    )?;
    let mut meta = json!({"resourceVersion": revision.to_string()});
    if objects.len() > limit {
        objects.truncate(limit);
        meta.set(
            "continue",
            objects.last().map(|last| write_token(revision, &last.key)),
        );
    }
    Ok(listing(&call.view, &objects, meta))
}

pub(super) fn listing(view: &View, objects: &[Arc<Object>], meta: Value) -> Response {
    if matches!(view.form, Form::Table { .. }) {
        return reply(200, &table::render(view, objects, meta));
    }
    let (api_version, kind) = view.type_names();
    let kind = Value::from(format!("{kind}List"));
    let mut body =
        format!(r#"{{"kind":{kind},"apiVersion":"{api_version}","metadata":{meta},"items":["#)
            .into_bytes();
    body.reserve(
        objects
            .iter()
            .map(|object| object.json.len() + 1)
            .sum::<usize>()
            + 2,
    );
    for (index, object) in objects.iter().enumerate() {
        if index > 0 {
            body.push(b',');
        }
        body.extend_from_slice(&view.show(object));
    }
    body.extend_from_slice(b"]}");
    respond(200, JSON, body)
}

fn write_token(revision: u64, last: &Key) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(format!("{revision}/{}/{}", last.namespace, last.name))
}

fn read_token(token: &str) -> Option<(u64, Key)> {
    let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
    let mut parts = text.splitn(3, '/');
    Some((
        parts.next()?.parse().ok()?,
        Key::new(parts.next()?, parts.next()?),
    ))
}
