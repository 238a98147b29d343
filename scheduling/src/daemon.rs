//! Where a DaemonSet runs.

use k8s_openapi::api::core::v1::Toleration;
use nodelab_objects::taints;

use crate::{Effect, NodeShape, PodShape};

fn implied(host_network: bool) -> &'static [(&'static str, Effect)] {
    const ALL: &[(&str, Effect)] = &[
        (taints::NOT_READY, Effect::NoExecute),
        (taints::UNREACHABLE, Effect::NoExecute),
        (taints::DISK_PRESSURE, Effect::NoSchedule),
        (taints::MEMORY_PRESSURE, Effect::NoSchedule),
        (taints::PID_PRESSURE, Effect::NoSchedule),
        (taints::UNSCHEDULABLE, Effect::NoSchedule),
        (taints::NETWORK_UNAVAILABLE, Effect::NoSchedule),
    ];
    if host_network {
        ALL
    } else {
        &ALL[..ALL.len() - 1]
    }
}

/// Returns the tolerations that the DaemonSet controller adds to every pod it makes.
pub fn daemon_tolerations(host_network: bool) -> Vec<Toleration> {
    let toleration = |(key, effect): &(&str, Effect)| Toleration {
        key: Some((*key).to_owned()),
        operator: Some("Exists".to_owned()),
        effect: Some(effect.as_str().to_owned()),
        ..Toleration::default()
    };
    implied(host_network).iter().map(toleration).collect()
}

/// Returns whether the DaemonSet controller would make the pod `daemon`, from [`PodShape::from_template`],
/// for `node`. This checks the node's name, labels and taints, with [`daemon_tolerations`], but not its free
/// resources.
pub fn runs_on(daemon: &PodShape, node: &NodeShape) -> bool {
    let needs = daemon.needs();
    let implied = implied(needs.host_network);
    daemon.node_name().is_none_or(|name| name == &*node.name)
        && needs.choice.check::<()>(node).is_ok()
        && needs
            .untolerated(node)
            .all(|taint| implied.contains(&(taint.key.as_str(), taint.effect)))
}
