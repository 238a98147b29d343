//! What is kept of a Pod.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use nodelab_objects::annotations;
use nodelab_scheduling::PodShape;
use tokio::time::Instant;

use super::{Key, key_of};
use crate::{
    names,
    settings::{self, Settings},
};

/// What would bring a pod back after an eviction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Nobody,
    BuiltIn,
    Custom,
    DaemonSet,
    Kubelet,
}

/// The `safe-to-evict` annotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Consent {
    Unstated,
    Given,
    Withheld,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// The scheduler has not given up on it.
    Queued,
    Unschedulable,
    /// It waits for pods that it preempted to leave this node.
    Nominated(Arc<str>),
    Bound,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PodRecord {
    pub(crate) key: Key,
    pub(crate) uid: Box<str>,
    pub(crate) shape: PodShape,
    pub(crate) stage: Stage,
    /// Whether it runs and is not Ready.
    pub(crate) is_unready: bool,
    pub(crate) owner: Owner,
    pub(crate) consent: Consent,
    pub(crate) forbids_disruption: bool,
    /// A volume whose data would be lost with the node.
    pub(crate) local_volume: Option<Box<str>>,
    pub(crate) daemon_eviction: Option<bool>,
    pub(crate) grace_seconds: u32,
    pub(crate) scale_up_delay: Duration,
    /// When it was first seen, or first seen terminating.
    pub(crate) since: Instant,
}

impl PodRecord {
    /// `None` for a pod that holds no room and will not ask for any as it is.
    pub(crate) fn parse(pod: &Pod, now: Instant) -> Option<Self> {
        let spec = pod.spec.as_ref()?;
        let stage = stage(pod)?;
        let annotation = |key: &str| pod.annotations().get(key).map(String::as_str);
        let controller = pod
            .owner_references()
            .iter()
            .find(|owner| owner.controller == Some(true));
        let disposable = annotation(names::SAFE_LOCAL_VOLUMES).unwrap_or_default();
        let local_volume = spec.volumes.iter().flatten().find(|volume| {
            let on_disk = volume
                .empty_dir
                .as_ref()
                .is_some_and(|dir| dir.medium.as_deref() != Some("Memory"));
            (on_disk || volume.host_path.is_some())
                && !disposable.split(',').any(|name| name.trim() == volume.name)
        });
        let grace = pod
            .metadata
            .deletion_grace_period_seconds
            .or(spec.termination_grace_period_seconds);
        Some(Self {
            key: key_of(&pod.metadata),
            uid: pod.uid().unwrap_or_default().into(),
            shape: PodShape::from_pod(pod),
            stage,
            is_unready: is_unready(pod),
            owner: match controller.map(|owner| owner.kind.as_str()) {
                _ if annotation(annotations::MIRROR_POD).is_some() => Owner::Kubelet,
                _ if annotation(names::DAEMON_POD) == Some("true") => Owner::DaemonSet,
                Some("DaemonSet") => Owner::DaemonSet,
                Some("ReplicaSet" | "ReplicationController" | "StatefulSet" | "Job") => {
                    Owner::BuiltIn
                }
                Some(_) => Owner::Custom,
                None => Owner::Nobody,
            },
            consent: match annotation(names::SAFE_TO_EVICT) {
                Some("true") => Consent::Given,
                Some("false" | "on-completion") => Consent::Withheld,
                _ => Consent::Unstated,
            },
            forbids_disruption: names::forbids_disruption(pod.annotations()),
            local_volume: local_volume.map(|volume| volume.name.as_str().into()),
            daemon_eviction: annotation(names::DAEMON_EVICTION)
                .and_then(|value| value.parse().ok()),
            grace_seconds: grace.unwrap_or(30).try_into().unwrap_or(u32::MAX),
            scale_up_delay: annotation(names::SCALE_UP_DELAY)
                .and_then(|value| settings::duration(value).ok())
                .unwrap_or_default(),
            since: now,
        })
    }

    /// Whether it needs a node for its own sake, unlike DaemonSet, mirror and expendable pods.
    pub(crate) fn is_workload(&self, settings: &Settings) -> bool {
        !matches!(self.owner, Owner::DaemonSet | Owner::Kubelet) && !self.is_expendable(settings)
    }

    /// Whether it is terminating and still has time. One that outstays its grace period is held by
    /// a finalizer or a dead kubelet, and more waiting would not help.
    pub(crate) fn is_stopping(&self, settings: &Settings, now: Instant) -> bool {
        self.shape.is_terminating() && now - self.since < self.time_to_stop(settings)
    }

    /// Its grace period, and a scan for its kubelet to report.
    pub(crate) fn time_to_stop(&self, settings: &Settings) -> Duration {
        Duration::from_secs(self.grace_seconds.into()).saturating_add(settings.scan_interval)
    }

    pub(crate) fn is_expendable(&self, settings: &Settings) -> bool {
        self.shape.priority() < settings.expendable_pods_priority_cutoff
    }
}

fn is_unready(pod: &Pod) -> bool {
    let running = pod
        .status
        .iter()
        .filter(|status| status.phase.as_deref() == Some("Running"));
    let mut conditions = running.flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status != "True")
}

fn stage(pod: &Pod) -> Option<Stage> {
    let spec = pod.spec.as_ref()?;
    let status = pod.status.as_ref();
    if matches!(
        status.and_then(|status| status.phase.as_deref()),
        Some("Succeeded" | "Failed")
    ) {
        return None;
    }
    if spec.node_name.as_ref().is_some_and(|name| !name.is_empty()) {
        return Some(Stage::Bound);
    }
    let is_gated = spec
        .scheduling_gates
        .as_ref()
        .is_some_and(|gates| !gates.is_empty());
    if is_gated || pod.metadata.deletion_timestamp.is_some() {
        return None;
    }
    let nominated = status.and_then(|status| status.nominated_node_name.as_deref());
    let mut conditions = status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    let is_refused = conditions.any(|condition| {
        condition.type_ == "PodScheduled"
            && condition.status == "False"
            && condition.reason.as_deref() == Some("Unschedulable")
    });
    Some(match nominated.filter(|name| !name.is_empty()) {
        Some(node) => Stage::Nominated(node.into()),
        None if is_refused => Stage::Unschedulable,
        None => Stage::Queued,
    })
}
