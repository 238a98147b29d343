//! What the controllers ask of a pod.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, Pod, PodCondition};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Written;

use nodelab_quantity::Quantity;

pub(crate) fn phase(pod: &Pod) -> &str {
    pod.status
        .as_ref()
        .and_then(|status| status.phase.as_deref())
        .unwrap_or("Pending")
}

pub(crate) fn started_at(pod: &Pod) -> Option<Timestamp> {
    Some(pod.status.as_ref()?.start_time.as_ref()?.0)
}

pub(crate) fn readiness(pod: &Pod) -> Option<&PodCondition> {
    pod.status
        .as_ref()?
        .conditions
        .iter()
        .flatten()
        .find(|condition| condition.type_ == "Ready")
}

pub(crate) fn is_ready(pod: &Pod) -> bool {
    phase(pod) == "Running" && readiness(pod).is_some_and(|ready| ready.status == "True")
}

pub(crate) fn is_leaving(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some()
}

/// The pod's containers, then its sidecars.
pub(crate) fn containers(pod: &Pod) -> impl Iterator<Item = &Container> {
    pod.spec.iter().flat_map(|spec| {
        let first = spec.init_containers.iter().flatten();
        spec.containers
            .iter()
            .chain(first.filter(|first| first.restart_policy.as_deref() == Some("Always")))
    })
}

/// Returns the amount of one resource in thousandths, as are all amounts in this crate.
pub(crate) fn amount(amounts: Option<&BTreeMap<String, Written>>, resource: &str) -> Option<i64> {
    millis(&amounts?.get(resource)?.0)
}

pub(crate) fn millis(quantity: &str) -> Option<i64> {
    quantity.parse().ok().map(Quantity::millis)
}

pub(crate) fn request(container: &Container, resource: &str) -> Option<i64> {
    amount(container.resources.as_ref()?.requests.as_ref(), resource)
}

pub(crate) fn limit(container: &Container, resource: &str) -> Option<i64> {
    amount(container.resources.as_ref()?.limits.as_ref(), resource)
}

/// An amount as a quantity: memory in whole bytes, and anything else without binary suffixes.
pub(crate) fn written(resource: &str, millis: i64) -> String {
    match resource {
        "memory" => Quantity::from_units(Quantity::from_millis(millis).units()).to_string(),
        _ if millis % 1000 == 0 => (millis / 1000).to_string(),
        _ => format!("{millis}m"),
    }
}
