//! How long a pod takes to stop.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, Pod};
use kube::ResourceExt;
use nodelab_input::{Time, Timers};

use super::NodeAgent;

const USUAL_GRACE_SECONDS: i64 = 30;
/// A year, which keeps any grace period within what a clock can add.
const LONGEST_SECONDS: i64 = 366 * 86_400;

impl NodeAgent {
    /// How long a pod needs once it is told to stop: its longest `preStop` sleep, else what its
    /// [annotation](Self::STOP_ANNOTATION) says, else a fifth of a scan. It is never longer than
    /// the pod's grace period, and zero for a pod that is not running.
    pub fn time_to_stop(pod: &Pod, timers: &Timers) -> Duration {
        let phase = (pod.status.as_ref()).and_then(|status| status.phase.as_deref());
        if phase != Some("Running") {
            return Duration::ZERO;
        }
        let Some(spec) = &pod.spec else {
            return Duration::ZERO;
        };
        // Of the init containers only a sidecar may have a hook, and it runs to the end.
        let containers = (spec.containers.iter()).chain(spec.init_containers.iter().flatten());
        let annotated = || annotated_time(pod, Self::STOP_ANNOTATION, timers);
        let needed = containers.filter_map(pre_stop_sleep).max();
        let grace = (spec.termination_grace_period_seconds).unwrap_or(USUAL_GRACE_SECONDS);
        (needed.or_else(annotated).unwrap_or(timers.units().scan / 5)).min(seconds(grace))
    }

    /// How long a hook's command takes, if it is plainly `sleep N`, by itself or given to a shell.
    pub fn sleep_in(command: &[String]) -> Option<Duration> {
        let is = |path: &str, program: &str| path.rsplit('/').next() == Some(program);
        let is_shell = |path: &str| ["sh", "bash", "ash"].iter().any(|shell| is(path, shell));
        let words: Vec<&str> = match command {
            [shell, flag, script] if is_shell(shell) && flag == "-c" => {
                script.split_whitespace().collect()
            }
            _ => command.iter().map(String::as_str).collect(),
        };
        match words[..] {
            [program, time] if is(program, "sleep") => {
                let number = time.strip_suffix('s').unwrap_or(time);
                Duration::try_from_secs_f64(number.parse().ok()?).ok()
            }
            _ => None,
        }
    }
}

/// How long a terminating pod stays. Its deletion may have given it less than it needs.
pub(super) fn time_given(pod: &Pod, timers: &Timers) -> Duration {
    let needed = NodeAgent::time_to_stop(pod, timers);
    (pod.metadata.deletion_grace_period_seconds).map_or(needed, |grace| needed.min(seconds(grace)))
}

fn pre_stop_sleep(container: &Container) -> Option<Duration> {
    let hook = container.lifecycle.as_ref()?.pre_stop.as_ref()?;
    match &hook.sleep {
        Some(sleep) => Some(seconds(sleep.seconds)),
        None => NodeAgent::sleep_in(hook.exec.as_ref()?.command.as_ref()?),
    }
}

pub(super) fn annotated_time(pod: &Pod, key: &str, timers: &Timers) -> Option<Duration> {
    let time: Time = pod.annotations().get(key)?.parse().ok()?;
    Some(time.resolve(timers).min(seconds(LONGEST_SECONDS)))
}

pub(super) fn seconds(count: i64) -> Duration {
    Duration::from_secs(count.clamp(0, LONGEST_SECONDS).unsigned_abs())
}
