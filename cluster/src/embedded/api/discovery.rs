//! What the server says about itself: health, version, groups, resources and OpenAPI.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use axum::response::Response;
use serde_json::{Map, Value, json};

use super::{reply, respond};
use crate::embedded::failure::{Failure, Result};
use crate::embedded::json::Json;
use crate::embedded::store::{Kind, Resource, Store};

pub(super) fn answer(store: &Store, path: &[&str]) -> Result<Response> {
    let document = match path {
        ["healthz" | "livez" | "readyz"] => return Ok(respond(200, "text/plain", "ok")),
        // An empty protobuf document: kubectl then has no schema to object with.
        ["openapi", "v2"] => return Ok(respond(200, "application/octet-stream", "")),
        ["version"] => Some(json!({
            "major": "1", "minor": "34", "gitVersion": "v1.34.0+nodelab", "gitCommit": "", "gitTreeState": "",
            "buildDate": "", "goVersion": "", "compiler": "rustc", "platform": "embedded",
        })),
        ["api"] => Some(
            json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []}),
        ),
        ["apis"] => Some(groups(store)),
        ["apis", name] => group(store, name),
        ["api", version] => resources(store, version),
        ["apis", group, version] => resources(store, &format!("{group}/{version}")),
        ["openapi", "v3"] => Some(openapi_index(store)),
        ["openapi", "v3", "api" | "apis", api_version @ ..] => {
            openapi(store, &api_version.join("/"))
        }
        _ => None,
    };
    Ok(reply(200, &document.ok_or_else(Failure::no_such_path)?))
}

fn groups(store: &Store) -> Value {
    // Built-in groups come first, so that they win when a short name is ambiguous.
    let resources = store.served().values().flat_map(|version| version.values());
    let added = store
        .added_apis
        .keys()
        .filter_map(|name| name.split_once('/'));
    let names: BTreeSet<_> = resources
        .map(|resource| (resource.custom, resource.group.as_str()))
        .chain(added.map(|(group, _)| (true, group)))
        .collect();
    let groups: Vec<_> = names
        .iter()
        .filter_map(|(_, name)| group(store, name))
        .collect();
    json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups})
}

fn group(store: &Store, name: &str) -> Option<Value> {
    let versions = store
        .served()
        .keys()
        .chain(store.added_apis.keys())
        .filter_map(|served| served.strip_prefix(name)?.strip_prefix('/'));
    let mut versions: Vec<_> = versions.collect();
    versions.sort_by_key(|version| Reverse(kube::core::Version::parse(version).priority()));
    let describe =
        |version: &&str| json!({"groupVersion": format!("{name}/{version}"), "version": version});
    let versions: Vec<_> = versions.iter().map(describe).collect();
    Some(
        json!({"apiVersion": "v1", "kind": "APIGroup", "name": name, "preferredVersion": versions.first()?, "versions": versions}),
    )
}

fn resources(store: &Store, api_version: &str) -> Option<Value> {
    let resources: Vec<_> = store
        .served()
        .get(api_version)?
        .values()
        .flat_map(|resource| entries(resource))
        .collect();
    Some(
        json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources}),
    )
}

/// A resource and its subresources.
fn entries(resource: &Resource) -> Vec<Value> {
    let entry = |suffix: &str, group: Option<&str>, kind: &str, verbs: &[&str]| {
        let mut entry = json!({
            "name": format!("{}{suffix}", resource.plural), "singularName": "",
            "namespaced": resource.namespaced, "kind": kind, "verbs": verbs,
        });
        entry.set("group", group);
        entry.set("version", group.map(|_| "v1"));
        entry
    };
    let verbs = [
        "create",
        "delete",
        "deletecollection",
        "get",
        "list",
        "patch",
        "update",
        "watch",
    ];
    let mut main = entry("", None, &resource.kind, &verbs);
    main.set("singularName", resource.kind.to_lowercase());
    main.set_list("shortNames", resource.short_names.clone());
    main.set_list("categories", resource.categories.clone());
    let mut entries = vec![main];
    if resource.id == Kind::POD {
        entries.push(entry("/binding", None, "Binding", &["create"]));
        entries.push(entry("/eviction", Some("policy"), "Eviction", &["create"]));
    }
    if resource.scale.is_some() {
        entries.push(entry(
            "/scale",
            Some("autoscaling"),
            "Scale",
            &["get", "patch", "update"],
        ));
    }
    if resource.has_status {
        entries.push(entry(
            "/status",
            None,
            &resource.kind,
            &["get", "patch", "update"],
        ));
    }
    entries
}

fn root(api_version: &str) -> String {
    let prefix = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    format!("{prefix}/{api_version}")
}

fn openapi_index(store: &Store) -> Value {
    let link = |path: String| {
        (
            path.clone(),
            json!({"serverRelativeURL": format!("/openapi/v3/{path}")}),
        )
    };
    let paths: Map<_, _> = store
        .served()
        .keys()
        .map(|api_version| link(root(api_version)))
        .collect();
    json!({"paths": paths})
}

/// Returns an OpenAPI document without schemas. It has just enough to tell kubectl that the server
/// checks fields itself.
fn openapi(store: &Store, api_version: &str) -> Option<Value> {
    let describe = |resource: &Resource| {
        let scope = if resource.namespaced {
            "namespaces/{namespace}/"
        } else {
            ""
        };
        let patch = json!({
            "x-kubernetes-group-version-kind": {"group": resource.group, "version": resource.version, "kind": resource.kind},
            "parameters": [{"name": "fieldValidation", "in": "query", "schema": {"type": "string"}}],
            "requestBody": {"content": {"application/merge-patch+json": {}}},
            "responses": {"200": {"description": "OK"}},
        });
        (
            format!("/{}/{scope}{}/{{name}}", root(api_version), resource.plural),
            json!({"patch": patch}),
        )
    };
    let paths: Map<_, _> = store
        .served()
        .get(api_version)?
        .values()
        .map(|resource| describe(resource))
        .collect();
    Some(
        json!({"openapi": "3.0.0", "info": {"title": "nodelab", "version": "1"}, "paths": paths, "components": {"schemas": {}}}),
    )
}
