//! The columns that `kubectl get` prints.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::call::{Form, View, metadata_only};
use crate::embedded::json::Json;
use crate::embedded::store::{Kind, Object};

/// A heading and how to fill its cells.
type Column = (&'static str, fn(&Value) -> Value);

fn count(value: &Value, path: &str) -> Value {
    value.int(path).into()
}

fn text(value: &Value, path: &str) -> Value {
    Some(value.text(path))
        .filter(|text| !text.is_empty())
        .unwrap_or("<none>")
        .into()
}

fn ratio(value: &Value, part: &str, whole: &str) -> Value {
    format!("{}/{}", value.int(part), value.int(whole)).into()
}

fn bound(value: &Value, path: &str) -> Value {
    if value.has(path) {
        value.at(path).clone()
    } else {
        "N/A".into()
    }
}

/// The columns between the name and the age.
fn columns(kind: Kind) -> &'static [Column] {
    match kind {
        Kind::POD => &[
            ("Ready", pod_ready),
            ("Status", pod_status),
            ("Restarts", pod_restarts),
        ],
        Kind::NODE => &[("Status", node_status), ("Roles", node_roles)],
        Kind::NAMESPACE => &[("Status", |v| text(v, "status.phase"))],
        Kind::DEPLOYMENT => &[
            ("Ready", |v| {
                ratio(v, "status.readyReplicas", "spec.replicas")
            }),
            ("Up-to-date", |v| count(v, "status.updatedReplicas")),
            ("Available", |v| count(v, "status.availableReplicas")),
        ],
        Kind::REPLICA_SET => &[
            ("Desired", |v| count(v, "spec.replicas")),
            ("Current", |v| count(v, "status.replicas")),
            ("Ready", |v| count(v, "status.readyReplicas")),
        ],
        Kind::DAEMON_SET => &[
            ("Desired", |v| count(v, "status.desiredNumberScheduled")),
            ("Current", |v| count(v, "status.currentNumberScheduled")),
            ("Ready", |v| count(v, "status.numberReady")),
        ],
        Kind::STATEFUL_SET => &[("Ready", |v| {
            ratio(v, "status.readyReplicas", "spec.replicas")
        })],
        Kind::JOB => &[("Completions", |v| {
            ratio(v, "status.succeeded", "spec.completions")
        })],
        Kind::BUDGET => &[
            ("Min Available", |v| bound(v, "spec.minAvailable")),
            ("Max Unavailable", |v| bound(v, "spec.maxUnavailable")),
            ("Allowed Disruptions", |v| {
                count(v, "status.disruptionsAllowed")
            }),
        ],
        Kind::PRIORITY_CLASS => &[("Value", |v| count(v, "value"))],
        Kind::LEASE => &[("Holder", |v| text(v, "spec.holderIdentity"))],
        Kind::EVENT => &[
            ("Type", |v| text(v, "type")),
            ("Reason", |v| text(v, "reason")),
            ("Message", |v| text(v, "message")),
        ],
        _ => &[],
    }
}

/// The columns after the age, and how many of them show without `-o wide`.
fn trailing_columns(kind: Kind) -> (&'static [Column], usize) {
    match kind {
        Kind::POD => (
            &[
                ("IP", |v| text(v, "status.podIP")),
                ("Node", |v| text(v, "spec.nodeName")),
                ("Nominated Node", |v| text(v, "status.nominatedNodeName")),
            ],
            0,
        ),
        Kind::NODE => (
            &[
                ("Version", |v| {
                    v.text("status.nodeInfo.kubeletVersion").into()
                }),
                ("Internal-IP", node_address),
            ],
            1,
        ),
        _ => (&[], 0),
    }
}

pub(super) fn render(view: &View, objects: &[Arc<Object>], meta: Value) -> Value {
    let leading = columns(view.resource.id);
    let (trailing, narrow) = trailing_columns(view.resource.id);
    let heading = |name: &str, wide: bool| {
        let format = if name == "Name" { "name" } else { "" };
        json!({"name": name, "type": "string", "format": format, "description": "", "priority": u8::from(wide)})
    };
    let mut headings = vec![heading("Name", false)];
    headings.extend(leading.iter().map(|(name, _)| heading(name, false)));
    headings.push(heading("Age", false));
    headings.extend(
        trailing
            .iter()
            .enumerate()
            .map(|(index, (name, _))| heading(name, index >= narrow)),
    );
    let now = view.clock.now();
    let row = |object: &Arc<Object>| {
        let value = object.value();
        let created: Timestamp = value
            .text("metadata.creationTimestamp")
            .parse()
            .unwrap_or(now);
        let mut cells = vec![Value::from(&*object.key.name)];
        cells.extend(leading.iter().map(|(_, cell)| cell(&value)));
        cells.push(age(now.as_second() - created.as_second()).into());
        cells.extend(trailing.iter().map(|(_, cell)| cell(&value)));
        let whole = view.form
            == Form::Table {
                whole_objects: true,
            };
        json!({"cells": cells, "object": if whole { value } else { metadata_only(&value) }})
    };
    let rows: Vec<_> = objects.iter().map(row).collect();
    let mut table = json!({"apiVersion": "meta.k8s.io/v1", "kind": "Table", "columnDefinitions": headings, "rows": rows});
    table.set("metadata", meta);
    table
}

fn age(seconds: i64) -> String {
    let minutes = seconds / 60;
    let hours = seconds / 3600;
    match seconds {
        ..120 => format!("{seconds}s"),
        120..600 if seconds % 60 > 0 => format!("{minutes}m{}s", seconds % 60),
        120..10_800 => format!("{minutes}m"),
        10_800..172_800 => format!("{hours}h"),
        _ => format!("{}d", hours / 24),
    }
}

fn pod_ready(pod: &Value) -> Value {
    let all = pod.items("spec.containers").len();
    let ready = match pod.items("status.containerStatuses") {
        [] if pod.condition("Ready")["status"] == "True" => all,
        statuses => statuses
            .iter()
            .filter(|status| status["ready"] == true)
            .count(),
    };
    format!("{ready}/{all}").into()
}

fn pod_status(pod: &Value) -> Value {
    match pod.text("status.phase") {
        _ if pod.has("status.reason") => pod.text("status.reason"),
        "Succeeded" => "Completed",
        phase if phase != "Failed" && pod.has("metadata.deletionTimestamp") => "Terminating",
        phase => phase,
    }
    .into()
}

fn pod_restarts(pod: &Value) -> Value {
    pod.items("status.containerStatuses")
        .iter()
        .map(|status| status.int("restartCount"))
        .sum::<i64>()
        .into()
}

fn node_status(node: &Value) -> Value {
    let state = match node.condition("Ready")["status"].as_str() {
        Some("True") => "Ready",
        Some(_) => "NotReady",
        None => "Unknown",
    };
    let cordon = if node.at("spec.unschedulable") == true {
        ",SchedulingDisabled"
    } else {
        ""
    };
    format!("{state}{cordon}").into()
}

fn node_roles(node: &Value) -> Value {
    let roles = node
        .entries("metadata.labels")
        .filter_map(|(key, _)| key.strip_prefix("node-role.kubernetes.io/"));
    let roles = roles.collect::<Vec<_>>().join(",");
    if roles.is_empty() {
        "<none>".into()
    } else {
        roles.into()
    }
}

fn node_address(node: &Value) -> Value {
    let internal = node
        .items("status.addresses")
        .iter()
        .find(|address| address["type"] == "InternalIP");
    text(internal.unwrap_or(&Value::Null), "address")
}
