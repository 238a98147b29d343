//! Tells pods where they went or why they are pending, in the real scheduler's words.

use std::collections::BTreeMap;

use nodelab_scheduling::{Misfit, Prepared, Snapshot};
use serde_json::json;

use super::queue::Queue;
use crate::embedded::failure::Result;
use crate::embedded::json::Json;
use crate::embedded::store::{Key, Kind, Store};

/// Each pod is told once: rewriting every pending pod whenever a node joins would be quadratic.
pub(super) fn mark_unschedulable(
    store: &mut Store,
    queue: &mut Queue,
    cluster: &Snapshot,
    prepared: &Prepared,
) -> Result<()> {
    if queue.unexplained.is_empty() {
        return Ok(());
    }
    let mut reasons = BTreeMap::<String, usize>::new();
    for misfit in queue
        .nodes(cluster)
        .filter_map(|node| prepared.fits(node).err())
    {
        *reasons.entry(wording(&misfit)).or_default() += 1;
    }
    let reasons: Vec<_> = reasons
        .iter()
        .map(|(reason, count)| format!("{count} {reason}"))
        .collect();
    let message = match cluster.nodes().len() {
        0 => "no nodes available to schedule pods".to_owned(),
        nodes if reasons.is_empty() => format!("0/{nodes} nodes are available."),
        nodes => format!("0/{nodes} nodes are available: {}.", reasons.join(", ")),
    };
    for key in std::mem::take(&mut queue.unexplained)
        .iter()
        .filter_map(|born| queue.pods.get(born))
    {
        store.edit(Kind::POD, key, |pod, now| {
            pod.set_condition("PodScheduled", false, "Unschedulable", &message, now)
        })?;
        record_event(store, key, ("Warning", "FailedScheduling"), &message)?;
    }
    Ok(())
}

pub(super) fn announce_binding(store: &mut Store, pod: &Key, node: &str) -> Result<()> {
    let message = format!(
        "Successfully assigned {}/{} to {node}",
        pod.namespace, pod.name
    );
    record_event(store, pod, ("Normal", "Scheduled"), &message)
}

fn record_event(
    store: &mut Store,
    key: &Key,
    (kind, reason): (&str, &str),
    message: &str,
) -> Result<()> {
    let pod = store.require(Kind::POD, key)?;
    let now = store.clock.stamp();
    let event = json!({
      "metadata": {"namespace": key.namespace, "name": format!("{:.200}.{:x}", key.name, pod.revision)},
      "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": key.namespace, "name": key.name, "uid": pod.uid},
      "type": kind, "reason": reason, "message": message, "count": 1,
      "firstTimestamp": now, "lastTimestamp": now,
      "source": {"component": "default-scheduler"}, "reportingComponent": "default-scheduler",
    });
    store.create_own(Kind::EVENT, event).map(drop)
}

fn wording(misfit: &Misfit) -> String {
    let what = match misfit {
        Misfit::Insufficient { resource, .. } if resource == "pods" => {
            return "Too many pods".into();
        }
        Misfit::Insufficient { resource, .. } => return format!("Insufficient {resource}"),
        Misfit::Taint(taint) => {
            &format!("had untolerated taint {{{}: {}}}", taint.key, taint.value)
        }
        Misfit::Unschedulable => "were unschedulable",
        Misfit::NodeSelector { .. } | Misfit::NodeAffinity { .. } => {
            "didn't match Pod's node affinity/selector"
        }
        Misfit::HostPort { .. } => "didn't have free ports for the requested pod ports",
        Misfit::VolumeTopology { .. } => "had volume node affinity conflict",
        Misfit::AttachLimit { .. } => "exceed max volume count",
        Misfit::TopologySpread { .. } => "didn't match pod topology spread constraints",
        Misfit::PodAffinity { .. } => "didn't match pod affinity rules",
        Misfit::PodAntiAffinity { .. } => "didn't match pod anti-affinity rules",
        Misfit::Repelled { .. } => "didn't satisfy existing pods anti-affinity rules",
        other => &format!("refused the pod: {other}"),
    };
    format!("node(s) {what}")
}
