//! What a pod asks of its node, summed as the scheduler sums it.

use k8s_openapi::api::core::v1::{Container, PodSpec, PodStatus, ResourceRequirements};

use crate::resources::{Resources, amount};

/// A request that cannot be read fits nowhere, which is safer than fitting everywhere.
const UNREADABLE: i64 = i64::MAX;

pub(crate) fn of_pod(spec: &PodSpec, status: Option<&PodStatus>) -> Resources {
    let mut total = Resources::default();
    for container in &spec.containers {
        total += &of_container(container, status);
    }

    // An init container runs beside the sidecars that started before it, and nothing else.
    let mut sidecars = Resources::default();
    let mut init_peak = Resources::default();
    for container in spec.init_containers.iter().flatten() {
        let mut asked = of_container(container, status);
        if is_sidecar(container) {
            sidecars += &asked;
        } else {
            asked += &sidecars;
            init_peak.raise_to(&asked);
        }
    }
    total += &sidecars;
    total.raise_to(&init_peak);

    if let Some(pod_level) = &spec.resources {
        apply_pod_level(&mut total, pod_level);
    }
    if let Some(overhead) = &spec.overhead {
        total += &Resources::from_list(overhead);
    }
    total.set("pods", 1);
    total
}

pub(crate) fn is_sidecar(container: &Container) -> bool {
    container.restart_policy.as_deref() == Some("Always")
}

fn of_container(container: &Container, status: Option<&PodStatus>) -> Resources {
    let mut asked = Resources::default();
    if let Some(resources) = &container.resources {
        // A limit stands in for a missing request, as the API server would default it.
        for (name, written) in resources.limits.iter().chain(&resources.requests).flatten() {
            asked.set(name, amount(name, written).unwrap_or(UNREADABLE));
        }
    }
    // While a resize in place is under way, the node holds the larger of old and new.
    let held = status
        .into_iter()
        .flat_map(|status| {
            status
                .container_statuses
                .iter()
                .chain(&status.init_container_statuses)
        })
        .flatten()
        .find(|held| held.name == container.name)
        .and_then(|held| held.resources.as_ref()?.requests.as_ref());
    if let Some(held) = held {
        asked.raise_to(&Resources::from_list(held));
    }
    asked
}

fn apply_pod_level(total: &mut Resources, pod_level: &ResourceRequirements) {
    let huge = |name: &str| name.starts_with("hugepages-");
    let supported = |name: &str| matches!(name, "cpu" | "memory") || huge(name);
    for (name, written) in pod_level.limits.iter().flatten() {
        if supported(name) && (total.get(name) == 0 || huge(name)) {
            total.set(name, amount(name, written).unwrap_or(UNREADABLE));
        }
    }
    for (name, written) in pod_level.requests.iter().flatten() {
        if supported(name) {
            total.set(name, amount(name, written).unwrap_or(UNREADABLE));
        }
    }
}
