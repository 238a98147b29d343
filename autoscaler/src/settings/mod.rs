//! The settings, which are also the command-line flags.

mod parse;
mod upstream;

use std::time::Duration;

use clap::ArgAction::Set;

pub(crate) use parse::duration;
pub use parse::{Expander, GpuLimit, Limit, SettingsError, Strategy};

/// The autoscaler's settings, with Cluster Autoscaler's flag names and defaults.
#[derive(Clone, Debug, PartialEq, clap::Args)]
#[command(next_help_heading = "Autoscaler")]
#[non_exhaustive]
pub struct Settings {
    /// Where nodes come from.
    #[arg(long, default_value = "groups", value_name = "NAME")]
    pub strategy: Strategy,
    /// With node-pools, also manage the pools' machines that another program launched.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub adopt_machines: bool,
    /// The pause between loops.
    #[arg(long, default_value = "10s", value_parser = parse::duration, value_name = "TIME")]
    pub scan_interval: Duration,
    /// Where the lease, the status ConfigMap and the priority ConfigMap are.
    #[arg(long, default_value = "kube-system", value_name = "NAME")]
    pub namespace: String,
    /// Log each decision and write nothing, to the cloud or the cluster.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub dry_run: bool,
    /// How to choose among groups; each one narrows what the one before left.
    #[arg(
        long,
        default_value = "least-waste",
        value_delimiter = ',',
        value_name = "NAME"
    )]
    pub expander: Vec<Expander>,
    /// How long a pod is pending before it causes growth.
    #[arg(long, default_value = "0s", value_parser = parse::duration, value_name = "TIME")]
    pub new_pod_scale_up_delay: Duration,
    /// Pods below this priority neither cause growth nor keep a node.
    #[arg(
        long,
        default_value = "-10",
        value_name = "N",
        allow_negative_numbers = true
    )]
    pub expendable_pods_priority_cutoff: i32,
    /// Grow groups that are below their minimum.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub enforce_node_group_min_size: bool,
    /// The most nodes to add in one loop; 0 for no limit.
    #[arg(long, default_value = "1000", value_name = "N")]
    pub max_nodes_per_scaleup: u32,
    /// The most nodes in the cluster; 0 for no limit.
    #[arg(long, default_value = "0", value_name = "N")]
    pub max_nodes_total: u32,
    /// The fewest and most cores in the cluster.
    #[arg(long, default_value = "0:320000", value_name = "MIN:MAX")]
    pub cores_total: Limit,
    /// The least and most memory in the cluster, in GiB.
    #[arg(long, default_value = "0:6400000", value_name = "MIN:MAX")]
    pub memory_total: Limit,
    /// The fewest and most GPUs of one type in the cluster. Repeatable.
    #[arg(long, value_name = "TYPE:MIN:MAX")]
    pub gpu_total: Vec<GpuLimit>,
    /// Spread growth over groups whose nodes are alike.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub balance_similar_node_groups: bool,
    /// A label in which similar groups may differ. Repeatable.
    #[arg(long, value_name = "KEY")]
    pub balancing_ignore_label: Vec<String>,
    /// Take groups as similar when they agree in these labels alone. Repeatable.
    #[arg(long, value_name = "KEY")]
    pub balancing_label: Vec<String>,
    /// How far the memory of similar groups may differ.
    #[arg(long, default_value = "0.015", value_parser = parse::share, value_name = "SHARE")]
    pub memory_difference_ratio: f64,
    /// How far their allocatable resources may differ.
    #[arg(long, default_value = "0.05", value_parser = parse::share, value_name = "SHARE")]
    pub max_allocatable_difference_ratio: f64,
    /// How far their free resources may differ.
    #[arg(long, default_value = "0.05", value_parser = parse::share, value_name = "SHARE")]
    pub max_free_difference_ratio: f64,
    /// How long an instance may take to register.
    #[arg(long, default_value = "15m", value_parser = parse::duration, value_name = "TIME")]
    pub max_node_provision_time: Duration,
    /// How long a Node may take to become ready.
    #[arg(long, default_value = "15m", value_parser = parse::duration, value_name = "TIME")]
    pub max_node_startup_time: Duration,
    /// A taint that new nodes lose by themselves. Repeatable.
    #[arg(long, value_name = "KEY", alias = "ignore-taint")]
    pub startup_taint: Vec<String>,
    /// The same, for every key with this prefix. Repeatable.
    #[arg(long, value_name = "PREFIX")]
    pub startup_taint_prefix: Vec<String>,
    /// A taint that says nothing about new nodes. Repeatable.
    #[arg(long, value_name = "KEY")]
    pub status_taint: Vec<String>,
    /// How long what a real node taught about its group outlives it.
    #[arg(long, default_value = "87600h", value_parser = parse::duration, value_name = "TIME")]
    pub node_info_cache_expire_time: Duration,
    /// How long a group is left alone after it fails to grow.
    #[arg(long, default_value = "5m", value_parser = parse::duration, value_name = "TIME")]
    pub initial_node_group_backoff_duration: Duration,
    /// The limit of that time, which doubles with each failure.
    #[arg(long, default_value = "30m", value_parser = parse::duration, value_name = "TIME")]
    pub max_node_group_backoff_duration: Duration,
    /// How long after its last failure a group starts afresh.
    #[arg(long, default_value = "3h", value_parser = parse::duration, value_name = "TIME")]
    pub node_group_backoff_reset_timeout: Duration,
    /// How many nodes may be unready, whatever their share.
    #[arg(long, default_value = "3", value_name = "N")]
    pub ok_total_unready_count: u32,
    /// Above this share of unready nodes, scaling stops.
    #[arg(long, default_value = "45", value_parser = parse::percentage, value_name = "PERCENT")]
    pub max_total_unready_percentage: f64,
    /// Remove unneeded nodes.
    #[arg(long, default_value = "true", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub scale_down_enabled: bool,
    /// Remove nodes that are not ready, too.
    #[arg(long, default_value = "true", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub scale_down_unready_enabled: bool,
    /// The share of requested CPU or memory at or below which a node may go.
    #[arg(long, default_value = "0.5", value_parser = parse::share, value_name = "SHARE")]
    pub scale_down_utilization_threshold: f64,
    /// The same for the GPUs of a node that has them.
    #[arg(long, default_value = "0.5", value_parser = parse::share, value_name = "SHARE")]
    pub scale_down_gpu_utilization_threshold: f64,
    /// Leave DaemonSet pods out of utilization.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub ignore_daemonsets_utilization: bool,
    /// Leave mirror pods out of utilization.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub ignore_mirror_pods_utilization: bool,
    /// How long a ready node is unneeded before it goes.
    #[arg(long, default_value = "10m", value_parser = parse::duration, value_name = "TIME")]
    pub scale_down_unneeded_time: Duration,
    /// How long an unready node is unneeded before it goes.
    #[arg(long, default_value = "20m", value_parser = parse::duration, value_name = "TIME")]
    pub scale_down_unready_time: Duration,
    /// How long after growth no ready node is removed.
    #[arg(long, default_value = "10m", value_parser = parse::duration, value_name = "TIME")]
    pub scale_down_delay_after_add: Duration,
    /// How long after one removal no other starts.
    #[arg(long, default_value = "0s", value_parser = parse::duration, value_name = "TIME")]
    pub scale_down_delay_after_delete: Duration,
    /// How long after a failed removal no other starts in that group.
    #[arg(long, default_value = "3m", value_parser = parse::duration, value_name = "TIME")]
    pub scale_down_delay_after_failure: Duration,
    /// Apply the delays after growth and removal to each group alone.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub scale_down_delay_type_local: bool,
    /// How many nodes with pods to simulate in a loop, or a tenth of all if more; 0 for all.
    #[arg(long, default_value = "30", value_name = "N")]
    pub scale_down_non_empty_candidates_count: u32,
    /// How long a node whose pods fit nowhere else is passed over while the cluster is unchanged.
    #[arg(long, default_value = "5m", value_parser = parse::duration, value_name = "TIME")]
    pub unremovable_node_recheck_timeout: Duration,
    /// Keep nodes with kube-system pods that have no disruption budget.
    #[arg(long, default_value = "true", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub skip_nodes_with_system_pods: bool,
    /// Keep nodes with pods that use hostPath or emptyDir on disk.
    #[arg(long, default_value = "true", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub skip_nodes_with_local_storage: bool,
    /// Keep nodes with pods whose controller is not built into Kubernetes.
    #[arg(long, default_value = "true", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub skip_nodes_with_custom_controller_pods: bool,
    /// How many nodes are removed at once.
    #[arg(long, default_value = "10", value_name = "N")]
    pub max_scale_down_parallelism: u32,
    /// How many of those may have pods to evict.
    #[arg(long, default_value = "1", value_name = "N")]
    pub max_drain_parallelism: u32,
    /// How many nodes gain or lose the candidate taint in a loop; 0 turns the taint off.
    #[arg(long, default_value = "10", value_name = "N")]
    pub max_bulk_soft_taint_count: u32,
    /// Cordon a node as well as tainting it.
    #[arg(long, default_value = "true", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub cordon_node_before_terminating: bool,
    /// The wait between the taint and the last look at a node's pods.
    #[arg(long, default_value = "5s", value_parser = parse::duration, value_name = "TIME")]
    pub node_delete_delay_after_taint: Duration,
    /// How long delay-deletion annotations can hold a drained node.
    #[arg(long, default_value = "2m", value_parser = parse::duration, value_name = "TIME")]
    pub node_deletion_delay_timeout: Duration,
    /// How long a refused eviction is retried.
    #[arg(long, default_value = "2m", value_parser = parse::duration, value_name = "TIME")]
    pub max_pod_eviction_time: Duration,
    /// The longest grace period that an evicted pod gets.
    #[arg(long, default_value = "600", value_name = "N")]
    pub max_graceful_termination_sec: u32,
    /// Evict DaemonSet pods from nodes that have no others.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub daemonset_eviction_for_empty_nodes: bool,
    /// Evict DaemonSet pods from drained nodes.
    #[arg(long, default_value = "true", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub daemonset_eviction_for_occupied_nodes: bool,
    /// Act only while holding the lease.
    #[arg(long, default_value = "true", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub leader_elect: bool,
    /// How long others wait for a leader that has gone silent.
    #[arg(long, default_value = "15s", value_parser = parse::duration, value_name = "TIME")]
    pub leader_elect_lease_duration: Duration,
    /// How long a leader goes on without a renewal.
    #[arg(long, default_value = "10s", value_parser = parse::duration, value_name = "TIME")]
    pub leader_elect_renew_deadline: Duration,
    /// The pause between attempts to take or renew the lease.
    #[arg(long, default_value = "2s", value_parser = parse::duration, value_name = "TIME")]
    pub leader_elect_retry_period: Duration,
    /// The name of the lease.
    #[arg(long, default_value = "cluster-autoscaler", value_name = "NAME")]
    pub leader_elect_resource_name: String,
    /// Write the status ConfigMap, which also carries requests and lessons across a restart.
    #[arg(long, default_value = "true", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub write_status_configmap: bool,
    /// Its name.
    #[arg(long, default_value = "cluster-autoscaler-status", value_name = "NAME")]
    pub status_config_map_name: String,
    /// Report sizes, health and backoff for each group.
    #[arg(long, default_value = "false", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub emit_per_nodegroup_metrics: bool,
    /// How long without a loop is unhealthy.
    #[arg(long, default_value = "10m", value_parser = parse::duration, value_name = "TIME")]
    pub max_inactivity: Duration,
    /// How long without a successful loop is unhealthy.
    #[arg(long, default_value = "15m", value_parser = parse::duration, value_name = "TIME")]
    pub max_failing_time: Duration,
}
