//! Every flag, with its default and its help, and the setting that it becomes.

use std::time::Duration;

use clap::ArgAction::Set;

use super::values::{percentage, share};
use crate::settings::{
    Backoff, Balancing, BlockingPods, Draining, Expander, GpuLimit, Growth, Leader, Limit, Limits,
    Liveness, NewNodes, Reporting, Settings, Shrinking, Strategy, Taints, Unready, duration,
};

/// The autoscaler's settings, with Cluster Autoscaler's flag names and most of its defaults.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Autoscaler")]
pub struct Flags {
    /// Where nodes come from.
    #[arg(long, default_value = "groups", value_name = "NAME")]
    strategy: Strategy,
    /// With node-pools, also manage the pools' machines that another program launched.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    adopt_machines: bool,
    /// The pause between loops.
    #[arg(long, default_value = "10s", value_parser = duration, value_name = "TIME")]
    scan_interval: Duration,
    /// Where the lease, the status ConfigMap and the priority ConfigMap are.
    #[arg(long, default_value = "kube-system", value_name = "NAME")]
    namespace: String,
    /// Log each decision and write nothing, to the cloud or the cluster.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    dry_run: bool,
    /// How to choose among groups; each one narrows what the one before left.
    #[arg(
        long,
        default_value = "least-waste",
        value_delimiter = ',',
        value_name = "NAME"
    )]
    expander: Vec<Expander>,
    /// How long a pod is pending before it causes growth.
    #[arg(long, default_value = "0s", value_parser = duration, value_name = "TIME")]
    new_pod_scale_up_delay: Duration,
    /// Pods below this priority neither cause growth nor keep a node.
    #[arg(
        long,
        default_value = "-10",
        value_name = "N",
        allow_negative_numbers = true
    )]
    expendable_pods_priority_cutoff: i32,
    /// Grow groups that are below their minimum.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    enforce_node_group_min_size: bool,
    /// The most nodes to add in one loop; 0 for no limit.
    #[arg(long, default_value = "1000", value_name = "N")]
    max_nodes_per_scaleup: u32,
    /// The most nodes in the cluster; 0 for no limit.
    #[arg(long, default_value = "0", value_name = "N")]
    max_nodes_total: u32,
    /// The fewest and most cores in the cluster.
    #[arg(long, default_value = "0:320000", value_name = "MIN:MAX")]
    cores_total: Limit,
    /// The least and most memory in the cluster, in GiB.
    #[arg(long, default_value = "0:6400000", value_name = "MIN:MAX")]
    memory_total: Limit,
    /// The fewest and most GPUs of one type in the cluster. Repeatable.
    #[arg(long, value_name = "TYPE:MIN:MAX")]
    gpu_total: Vec<GpuLimit>,
    /// Spread growth over groups whose nodes are alike.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    balance_similar_node_groups: bool,
    /// A label in which similar groups may differ. Repeatable.
    #[arg(long, value_name = "KEY")]
    balancing_ignore_label: Vec<String>,
    /// Take groups as similar when they agree in these labels alone. Repeatable.
    #[arg(long, value_name = "KEY")]
    balancing_label: Vec<String>,
    /// How far the memory of similar groups may differ.
    #[arg(long, default_value = "0.015", value_parser = share, value_name = "SHARE")]
    memory_difference_ratio: f64,
    /// How far the allocatable resources of similar groups may differ.
    #[arg(long, default_value = "0.05", value_parser = share, value_name = "SHARE")]
    max_allocatable_difference_ratio: f64,
    /// How far the free resources of similar groups may differ.
    #[arg(long, default_value = "0.05", value_parser = share, value_name = "SHARE")]
    max_free_difference_ratio: f64,
    /// How long an instance may take to register.
    #[arg(long, default_value = "15m", value_parser = duration, value_name = "TIME")]
    max_node_provision_time: Duration,
    /// How long a Node may take to become ready.
    #[arg(long, default_value = "15m", value_parser = duration, value_name = "TIME")]
    max_node_startup_time: Duration,
    /// A taint that new nodes lose by themselves. Repeatable.
    #[arg(long, value_name = "KEY", alias = "ignore-taint")]
    startup_taint: Vec<String>,
    /// A key prefix of taints that new nodes lose by themselves. Repeatable.
    #[arg(long, value_name = "PREFIX")]
    startup_taint_prefix: Vec<String>,
    /// A taint that says nothing about new nodes. Repeatable.
    #[arg(long, value_name = "KEY")]
    status_taint: Vec<String>,
    /// How long a template learnt from a real node is kept after the node is gone.
    #[arg(long, default_value = "87600h", value_parser = duration, value_name = "TIME")]
    node_info_cache_expire_time: Duration,
    /// How long a group is left alone after it fails to grow.
    #[arg(long, default_value = "5m", value_parser = duration, value_name = "TIME")]
    initial_node_group_backoff_duration: Duration,
    /// The longest backoff of a group. The backoff doubles with each failure.
    #[arg(long, default_value = "30m", value_parser = duration, value_name = "TIME")]
    max_node_group_backoff_duration: Duration,
    /// How long after its last failure a group starts afresh.
    #[arg(long, default_value = "3h", value_parser = duration, value_name = "TIME")]
    node_group_backoff_reset_timeout: Duration,
    /// How many nodes may be unready, whatever their share.
    #[arg(long, default_value = "3", value_name = "N")]
    ok_total_unready_count: u32,
    /// Above this share of unready nodes, scaling stops.
    #[arg(long, default_value = "45", value_parser = percentage, value_name = "PERCENT")]
    max_total_unready_percentage: f64,
    /// Remove unneeded nodes.
    #[arg(long, default_value = "true", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    scale_down_enabled: bool,
    /// Remove nodes that are not ready, too.
    #[arg(long, default_value = "true", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    scale_down_unready_enabled: bool,
    /// The share of requested CPU or memory at or below which a node may go.
    #[arg(long, default_value = "0.5", value_parser = share, value_name = "SHARE")]
    scale_down_utilization_threshold: f64,
    /// The share of requested GPUs at or below which a node with GPUs may go.
    #[arg(long, default_value = "0.5", value_parser = share, value_name = "SHARE")]
    scale_down_gpu_utilization_threshold: f64,
    /// Leave DaemonSet pods out of utilization.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ignore_daemonsets_utilization: bool,
    /// Leave mirror pods out of utilization.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ignore_mirror_pods_utilization: bool,
    /// How long a ready node is unneeded before it goes.
    #[arg(long, default_value = "10m", value_parser = duration, value_name = "TIME")]
    scale_down_unneeded_time: Duration,
    /// How long an unready node is unneeded before it goes.
    #[arg(long, default_value = "20m", value_parser = duration, value_name = "TIME")]
    scale_down_unready_time: Duration,
    /// How long after growth no ready node is removed.
    #[arg(long, default_value = "10m", value_parser = duration, value_name = "TIME")]
    scale_down_delay_after_add: Duration,
    /// How long after a removal no ready node is removed.
    #[arg(long, default_value = "0s", value_parser = duration, value_name = "TIME")]
    scale_down_delay_after_delete: Duration,
    /// How long after a failed removal no other starts in that group.
    #[arg(long, default_value = "3m", value_parser = duration, value_name = "TIME")]
    scale_down_delay_after_failure: Duration,
    /// Apply the delays after growth and removal to each group alone.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    scale_down_delay_type_local: bool,
    /// How many nodes with pods to simulate in a loop, or a tenth of all if more; 0 for all.
    #[arg(long, default_value = "30", value_name = "N")]
    scale_down_non_empty_candidates_count: u32,
    /// How long a node whose pods fit nowhere else is passed over while the cluster is unchanged.
    #[arg(long, default_value = "5m", value_parser = duration, value_name = "TIME")]
    unremovable_node_recheck_timeout: Duration,
    /// Keep nodes with kube-system pods that have no disruption budget.
    #[arg(long, default_value = "true", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    skip_nodes_with_system_pods: bool,
    /// Keep nodes with pods that use hostPath or emptyDir on disk.
    #[arg(long, default_value = "true", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    skip_nodes_with_local_storage: bool,
    /// Keep nodes with pods whose controller is not built into Kubernetes.
    #[arg(long, default_value = "true", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    skip_nodes_with_custom_controller_pods: bool,
    /// How many nodes are removed at once.
    #[arg(long, default_value = "10", value_name = "N")]
    max_scale_down_parallelism: u32,
    /// How many nodes with pods to evict are removed at once.
    #[arg(long, default_value = "1", value_name = "N")]
    max_drain_parallelism: u32,
    /// How many nodes gain or lose the candidate taint in a loop; 0 turns the taint off.
    #[arg(long, default_value = "10", value_name = "N")]
    max_bulk_soft_taint_count: u32,
    /// Cordon a node as well as tainting it.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    cordon_node_before_terminating: bool,
    /// The wait between the taint and the last look at a node's pods.
    #[arg(long, default_value = "5s", value_parser = duration, value_name = "TIME")]
    node_delete_delay_after_taint: Duration,
    /// How long delay-deletion annotations can hold a drained node.
    #[arg(long, default_value = "2m", value_parser = duration, value_name = "TIME")]
    node_deletion_delay_timeout: Duration,
    /// How long a refused eviction is retried.
    #[arg(long, default_value = "2m", value_parser = duration, value_name = "TIME")]
    max_pod_eviction_time: Duration,
    /// The longest grace period that an evicted pod gets. By default each gets its own.
    #[arg(long, value_name = "N")]
    max_graceful_termination_sec: Option<u32>,
    /// Evict DaemonSet pods from nodes that have no others.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    daemonset_eviction_for_empty_nodes: bool,
    /// Evict DaemonSet pods from drained nodes.
    #[arg(long, default_value = "true", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    daemonset_eviction_for_occupied_nodes: bool,
    /// Act only while holding the lease.
    #[arg(long, default_value = "true", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    leader_elect: bool,
    /// How long others wait for a leader that has gone silent.
    #[arg(long, default_value = "15s", value_parser = duration, value_name = "TIME")]
    leader_elect_lease_duration: Duration,
    /// How long a leader goes on without a renewal.
    #[arg(long, default_value = "10s", value_parser = duration, value_name = "TIME")]
    leader_elect_renew_deadline: Duration,
    /// The pause between attempts to take or renew the lease.
    #[arg(long, default_value = "2s", value_parser = duration, value_name = "TIME")]
    leader_elect_retry_period: Duration,
    /// The name of the lease.
    #[arg(long, default_value = "cluster-autoscaler", value_name = "NAME")]
    leader_elect_resource_name: String,
    /// Write the status ConfigMap, which also carries requests and lessons across a restart.
    #[arg(long, default_value = "true", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    write_status_configmap: bool,
    /// The name of the status ConfigMap.
    #[arg(long, default_value = "cluster-autoscaler-status", value_name = "NAME")]
    status_config_map_name: String,
    /// Report sizes, health and backoff for each group.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    emit_per_nodegroup_metrics: bool,
    /// How long without a loop is unhealthy.
    #[arg(long, default_value = "10m", value_parser = duration, value_name = "TIME")]
    max_inactivity: Duration,
    /// How long without a successful loop is unhealthy.
    #[arg(long, default_value = "15m", value_parser = duration, value_name = "TIME")]
    max_failing_time: Duration,
}

impl From<Flags> for Settings {
    fn from(flags: Flags) -> Self {
        Self {
            simulated_date: None,
            strategy: flags.strategy,
            adopt_machines: flags.adopt_machines,
            scan_interval: flags.scan_interval,
            namespace: flags.namespace,
            dry_run: flags.dry_run,
            expendable_pods_priority_cutoff: flags.expendable_pods_priority_cutoff,
            growth: Growth {
                expanders: flags.expander,
                new_pod_delay: flags.new_pod_scale_up_delay,
                enforce_min_size: flags.enforce_node_group_min_size,
                max_nodes_per_loop: flags.max_nodes_per_scaleup,
            },
            limits: Limits {
                max_nodes: flags.max_nodes_total,
                cores: flags.cores_total,
                memory_gib: flags.memory_total,
                gpus: flags.gpu_total,
            },
            balancing: Balancing {
                enabled: flags.balance_similar_node_groups,
                ignored_labels: flags.balancing_ignore_label,
                labels: flags.balancing_label,
                memory_ratio: flags.memory_difference_ratio,
                allocatable_ratio: flags.max_allocatable_difference_ratio,
                free_ratio: flags.max_free_difference_ratio,
            },
            new_nodes: NewNodes {
                provision_time: flags.max_node_provision_time,
                startup_time: flags.max_node_startup_time,
                lesson_lifetime: flags.node_info_cache_expire_time,
            },
            taints: Taints {
                startup: flags.startup_taint,
                startup_prefixes: flags.startup_taint_prefix,
                status: flags.status_taint,
            },
            backoff: Backoff {
                initial: flags.initial_node_group_backoff_duration,
                max: flags.max_node_group_backoff_duration,
                reset_after: flags.node_group_backoff_reset_timeout,
            },
            unready: Unready {
                ok_count: flags.ok_total_unready_count,
                max_percentage: flags.max_total_unready_percentage,
            },
            shrinking: Shrinking {
                enabled: flags.scale_down_enabled,
                unready_enabled: flags.scale_down_unready_enabled,
                utilization_threshold: flags.scale_down_utilization_threshold,
                gpu_utilization_threshold: flags.scale_down_gpu_utilization_threshold,
                ignore_daemonsets_utilization: flags.ignore_daemonsets_utilization,
                ignore_mirror_pods_utilization: flags.ignore_mirror_pods_utilization,
                unneeded_time: flags.scale_down_unneeded_time,
                unready_time: flags.scale_down_unready_time,
                delay_after_add: flags.scale_down_delay_after_add,
                delay_after_delete: flags.scale_down_delay_after_delete,
                delay_after_failure: flags.scale_down_delay_after_failure,
                delays_are_per_group: flags.scale_down_delay_type_local,
                non_empty_candidates: flags.scale_down_non_empty_candidates_count,
                recheck_after: flags.unremovable_node_recheck_timeout,
                max_parallel_removals: flags.max_scale_down_parallelism,
                max_parallel_drains: flags.max_drain_parallelism,
                max_soft_taints_per_loop: flags.max_bulk_soft_taint_count,
            },
            keep_nodes_with: BlockingPods {
                system_pods: flags.skip_nodes_with_system_pods,
                local_storage: flags.skip_nodes_with_local_storage,
                custom_controller_pods: flags.skip_nodes_with_custom_controller_pods,
            },
            draining: Draining {
                cordon: flags.cordon_node_before_terminating,
                delay_after_taint: flags.node_delete_delay_after_taint,
                max_deletion_delay: flags.node_deletion_delay_timeout,
                max_eviction_time: flags.max_pod_eviction_time,
                max_grace_seconds: flags.max_graceful_termination_sec.unwrap_or(u32::MAX),
                evict_daemons_from_empty_nodes: flags.daemonset_eviction_for_empty_nodes,
                evict_daemons_from_occupied_nodes: flags.daemonset_eviction_for_occupied_nodes,
            },
            leader: Leader {
                elect: flags.leader_elect,
                lease_duration: flags.leader_elect_lease_duration,
                renew_deadline: flags.leader_elect_renew_deadline,
                retry_period: flags.leader_elect_retry_period,
                lease_name: flags.leader_elect_resource_name,
            },
            reporting: Reporting {
                write_status_map: flags.write_status_configmap,
                status_map_name: flags.status_config_map_name,
                per_group_metrics: flags.emit_per_nodegroup_metrics,
            },
            liveness: Liveness {
                max_inactivity: flags.max_inactivity,
                max_failing_time: flags.max_failing_time,
            },
        }
    }
}
