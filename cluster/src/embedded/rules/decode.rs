//! Turns a client's document into the form that is stored.
//!
//! Kinds that controllers read go through their typed form, which drops unknown fields and refuses
//! wrong types. Of other kinds only the metadata does.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{
    ConfigMap, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod,
};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use nodelab_objects::Decode;
use nodelab_quantity::Quantity;
use serde_json::Value;

use crate::embedded::failure::{Failure, Result};
use crate::embedded::json::{Json, MAX_DEPTH, depth};
use crate::embedded::store::{Kind, Resource};

/// Fields of built-in kinds that map resource names to quantities.
const QUANTITY_MAPS: [&str; 5] = ["requests", "limits", "overhead", "capacity", "allocatable"];

/// Maps that the real server leaves out when they are empty.
const OPTIONAL_MAPS: [&str; 7] = [
    "labels",
    "annotations",
    "nodeSelector",
    "matchLabels",
    "requests",
    "limits",
    "data",
];

/// With `strict`, an unknown field is an error and not just dropped.
pub(crate) fn decode(resource: &Resource, mut value: Value, strict: bool) -> Result<Value> {
    let refuse = |why: String| {
        let kind = &resource.kind;
        let version = &resource.version;
        Failure::bad_request(format!(
            "{kind} in version {version:?} cannot be handled as a {kind}: {why}"
        ))
    };
    if !value.is_object() || depth(&value) > MAX_DEPTH {
        return Err(refuse(format!(
            "expected an object nested at most {MAX_DEPTH} deep"
        )));
    }
    for (field, expected) in [
        ("kind", &resource.kind),
        ("apiVersion", &resource.api_version),
    ] {
        let found = value.text(field);
        if !found.is_empty() && found != expected && found != resource.stored_as {
            return Err(refuse(format!("{field} is {found:?}, not {expected:?}")));
        }
    }
    value.set("kind", resource.kind.as_str());
    value.set("apiVersion", resource.stored_as.as_str());
    let Some(retype) = typed_form(resource.id) else {
        let meta = value.slot("metadata");
        if !meta.is_null() {
            *meta = normalise(meta.take(), retype::<ObjectMeta>, strict)
                .map_err(|why| refuse(format!("metadata: {why}")))?;
        }
        return Ok(value);
    };
    normalise(value, retype, strict).map_err(refuse)
}

type Retype = fn(&Value) -> Result<Value, String>;

fn typed_form(kind: Kind) -> Option<Retype> {
    Some(match kind {
        Kind::POD => retype::<Pod>,
        Kind::NODE => retype::<Node>,
        Kind::NAMESPACE => retype::<Namespace>,
        Kind::DEPLOYMENT => retype::<Deployment>,
        Kind::REPLICA_SET => retype::<ReplicaSet>,
        Kind::DAEMON_SET => retype::<DaemonSet>,
        Kind::STATEFUL_SET => retype::<StatefulSet>,
        Kind::JOB => retype::<Job>,
        Kind::CRON_JOB => retype::<CronJob>,
        Kind::BUDGET => retype::<PodDisruptionBudget>,
        Kind::PRIORITY_CLASS => retype::<PriorityClass>,
        Kind::LEASE => retype::<Lease>,
        Kind::CLAIM => retype::<PersistentVolumeClaim>,
        Kind::VOLUME => retype::<PersistentVolume>,
        Kind::STORAGE_CLASS => retype::<StorageClass>,
        Kind::CONFIG_MAP => retype::<ConfigMap>,
        _ => return None,
    })
}

fn retype<T: Decode>(value: &Value) -> Result<Value, String> {
    let typed = T::from_value(value).map_err(|error| error.to_string())?;
    typed.to_value().map_err(|error| error.to_string())
}

fn normalise(mut value: Value, retype: Retype, strict: bool) -> Result<Value, String> {
    tidy(&mut value).map_err(|why| why.trim_start_matches('.').to_owned())?;
    let known = retype(&value)?;
    if strict && let Some(path) = unknown_field(&value, &known) {
        return Err(format!(
            "strict decoding error: unknown field {:?}",
            path.trim_start_matches('.')
        ));
    }
    Ok(known)
}

/// Drops what is empty, and checks quantities, which YAML may have turned into numbers.
fn tidy(value: &mut Value) -> Result<(), String> {
    match value {
        Value::Array(list) => {
            for (index, item) in list.iter_mut().enumerate() {
                tidy(item).map_err(|why| format!("[{index}]{why}"))?;
            }
        }
        Value::Object(map) => {
            for (key, field) in map.iter_mut() {
                match field {
                    Value::Object(amounts) if QUANTITY_MAPS.contains(&key.as_str()) => {
                        for (name, amount) in amounts {
                            quantity(amount).map_err(|why| format!(".{key}.{name}: {why}"))?;
                        }
                    }
                    _ => tidy(field).map_err(|why| format!(".{key}{why}"))?,
                }
            }
            map.retain(|key, field| match field {
                Value::Null => false,
                Value::Array(list) => !list.is_empty(),
                Value::Object(map) => !map.is_empty() || !OPTIONAL_MAPS.contains(&key.as_str()),
                Value::Bool(false) => key != "unschedulable",
                _ => true,
            });
        }
        _ => {}
    }
    Ok(())
}

fn quantity(amount: &mut Value) -> Result<(), String> {
    if !amount.is_string() {
        *amount = amount.to_string().into();
    }
    let parsed = amount.as_str().unwrap_or_default().parse::<Quantity>();
    parsed.map(drop).map_err(|error| error.to_string())
}

fn unknown_field(sent: &Value, known: &Value) -> Option<String> {
    match sent {
        Value::Object(map) => map.iter().find_map(|(key, field)| match known.get(key) {
            Some(known) => unknown_field(field, known).map(|rest| format!(".{key}{rest}")),
            None => Some(format!(".{key}")),
        }),
        Value::Array(list) => list.iter().enumerate().find_map(|(index, item)| {
            unknown_field(item, &known[index]).map(|rest| format!("[{index}]{rest}"))
        }),
        _ => None,
    }
}
