//! A group's settings, read from its object. The world holds too little of that object to tell.

use serde_json::Value;

use crate::{
    clouds::clusterapi::{
        annotations::{MAX, MIN, PAUSED},
        api::Object,
    },
    world::Settings,
};

/// kubectl's copy of the whole object, replicas included.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(super) fn of(object: &Value) -> Settings {
    let mut settings = Settings::existing();
    for (key, value) in object.strings("/metadata/annotations") {
        match (key.as_str(), value.parse::<u32>()) {
            (MIN, Ok(min)) => settings.set("min", min),
            (MAX, Ok(max)) => settings.set("max", max),
            (PAUSED, _) => settings.flag("paused", true),
            (LAST_APPLIED, _) => {}
            _ => settings.set_concealed(format_args!("tag {key}"), &value),
        }
    }
    for (key, value) in object.strings("/metadata/labels") {
        settings.set_concealed(format_args!("label {key}"), &value);
    }
    for (key, value) in object["spec"].as_object().into_iter().flatten() {
        match key.as_str() {
            "replicas" | "providerIDList" => {}
            "paused" => settings.flag("spec paused", *value == true),
            "template" => settings.set_concealed("template", &in_order(value)),
            _ => settings.set_concealed(format_args!("spec {key}"), &in_order(value)),
        }
    }
    settings
}

/// The same text for the same value, in whatever order its keys were written.
fn in_order(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    value.to_string()
}
