//! When a pod runs, becomes Ready and ends by itself.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, Probe};
use kube::ResourceExt;
use nodelab_input::Timers;

use super::{
    NodeAgent,
    stopping::{annotated_time, seconds},
};

const ENDS: [&str; 2] = ["Succeeded", "Failed"];

/// What a kubelet says of a pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Report {
    pub(super) phase: &'static str,
    pub(super) ready: bool,
}

/// The next thing that there is to say of a pod, and how long after its binding.
pub(super) fn next_report(pod: &Pod, timers: &Timers) -> Option<(Duration, Report)> {
    let spec = pod.spec.as_ref()?;
    let status = pod.status.as_ref();
    let phase = status
        .and_then(|status| status.phase.as_deref())
        .unwrap_or("Pending");
    if ENDS.contains(&phase) {
        return None;
    }
    let report = |phase, ready| Report { phase, ready };
    let annotation = |key| pod.annotations().get(key).map(String::as_str);
    if let Some(end) = ENDS
        .into_iter()
        .find(|end| annotation(NodeAgent::PHASE_ANNOTATION) == Some(end))
    {
        return Some((Duration::ZERO, report(end, false)));
    }
    let start = annotated_time(pod, NodeAgent::START_ANNOTATION, timers)
        .unwrap_or(timers.units().scan / 10);
    let probes = spec
        .containers
        .iter()
        .map(time_to_pass_probes)
        .max()
        .unwrap_or_default();
    let may_be_ready = annotation(NodeAgent::READY_ANNOTATION) != Some("false");
    if phase != "Running" {
        return Some((start, report("Running", may_be_ready && probes.is_zero())));
    }
    let mut conditions = status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    let readiness = match conditions.any(|it| it.type_ == "Ready" && it.status == "True") {
        true if !may_be_ready => Some((Duration::ZERO, report("Running", false))),
        false if may_be_ready => Some((start + probes, report("Running", true))),
        _ => None,
    };
    let success =
        time_to_finish(pod, spec, timers).map(|work| (start + work, report("Succeeded", false)));
    let failure =
        (spec.active_deadline_seconds).map(|limit| (seconds(limit), report("Failed", false)));
    [readiness, success, failure]
        .into_iter()
        .flatten()
        .min_by_key(|(after, _)| *after)
}

/// Every probe passes when it first runs. Both delays count from the container's start.
fn time_to_pass_probes(container: &Container) -> Duration {
    let delay = |probe: &Option<Probe>| {
        seconds(
            probe
                .as_ref()
                .and_then(|it| it.initial_delay_seconds)
                .unwrap_or(0)
                .into(),
        )
    };
    delay(&container.startup_probe).max(delay(&container.readiness_probe))
}

/// `None` for a pod that would be restarted, or whose work has no known length.
fn time_to_finish(pod: &Pod, spec: &PodSpec, timers: &Timers) -> Option<Duration> {
    spec.restart_policy
        .as_ref()
        .filter(|policy| *policy != "Always")?;
    annotated_time(pod, NodeAgent::RUN_ANNOTATION, timers).or_else(|| {
        let sleep = |container: &Container| {
            let words = container.command.iter().chain(&container.args).flatten();
            NodeAgent::sleep_in(&Vec::from_iter(words.cloned()))
        };
        let sleeps: Option<Vec<_>> = spec.containers.iter().map(sleep).collect();
        Some(sleeps?.into_iter().max()?.min(seconds(i64::MAX)))
    })
}
