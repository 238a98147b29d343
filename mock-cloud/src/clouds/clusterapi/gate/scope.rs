//! What the gate lets through. It forwards with the mock's credentials, which may be a user's own
//! for a real cluster, so whatever is not listed here stays out.

use http::{Method, request::Parts};

use crate::{
    MockCloud,
    clouds::clusterapi::api::{CORE, INFRASTRUCTURE},
};

/// The API groups of Cluster API's own resources.
pub(crate) const API_GROUPS: [&str; 2] = [CORE, INFRASTRUCTURE];

pub(super) fn admits(mock: &MockCloud, head: &Parts) -> bool {
    let path = head.uri.path();
    let path = path.strip_suffix('/').unwrap_or(path);
    let segments: Vec<_> = path.split('/').skip(1).collect();
    if !segments.iter().copied().all(is_plain) {
        return false;
    }
    let reads = head.method == Method::GET;
    match segments[..] {
        ["apis", group, _, _, ..] => API_GROUPS.contains(&group),
        // Discovery and schemas, which clients ask for first. They hold no object.
        ["version" | "api" | "apis"]
        | ["api" | "apis", _]
        | ["apis", _, _]
        | ["openapi", "v2" | "v3", ..] => reads,
        // A provider reads one Node of a group for its template.
        ["api", "v1", "nodes", name] => reads && is_own_node(mock, name),
        _ => false,
    }
}

/// Whether every server and proxy reads this segment as the gate does. An escape, a run of dots or
/// an empty segment could lead one of them to another resource.
fn is_plain(segment: &str) -> bool {
    let is_of_a_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    segment.starts_with(|c: char| c.is_ascii_alphanumeric()) && segment.chars().all(is_of_a_name)
}

fn is_own_node(mock: &MockCloud, name: &str) -> bool {
    mock.with_world(|world| {
        let mut instances = world.fleet.instances();
        instances.any(|instance| instance.identity.node_name == name)
    })
}
