//! Gauges, under Cluster Autoscaler's names. Counters are raised where things happen.

use metrics::gauge;

use super::Summary;
use crate::settings::Reporting;

pub(crate) fn set_gauges(summary: &Summary, unschedulable_pods: usize, reporting: &Reporting) {
    let cluster = &summary.cluster;
    gauge!("cluster_autoscaler_cluster_safe_to_autoscale").set(u8::from(cluster.is_healthy));
    gauge!("cluster_autoscaler_unneeded_nodes_count").set(cluster.candidates as f64);
    gauge!("cluster_autoscaler_unschedulable_pods_count", "type" => "unschedulable")
        .set(unschedulable_pods as f64);
    for (state, count) in [
        ("ready", cluster.ready),
        ("unready", cluster.unready),
        ("notStarted", cluster.not_started),
        ("suspended", cluster.suspended),
        ("unregistered", cluster.unregistered),
        ("longUnregistered", cluster.long_unregistered),
    ] {
        gauge!("cluster_autoscaler_nodes_count", "state" => state).set(count as f64);
    }
    if !reporting.per_group_metrics {
        return;
    }
    for group in &summary.groups {
        for (name, value) in [
            ("cluster_autoscaler_node_group_min_count", group.min),
            ("cluster_autoscaler_node_group_max_count", group.max),
            ("cluster_autoscaler_node_group_target_count", group.target),
            (
                "cluster_autoscaler_node_group_healthiness",
                group.tally.is_healthy.into(),
            ),
            (
                "cluster_autoscaler_node_group_backoff_status",
                group.tally.backoff.is_some().into(),
            ),
        ] {
            gauge!(name, "node_group" => group.id.to_string()).set(value);
        }
    }
}
