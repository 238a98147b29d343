//! The settings for removing nodes.

use std::time::Duration;

/// The settings for which nodes are unneeded, and when they are removed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Shrinking {
    /// Remove unneeded nodes.
    pub enabled: bool,
    /// Remove nodes that are not ready, too.
    pub unready_enabled: bool,
    /// The share of requested CPU or memory at or below which a node may go.
    pub utilization_threshold: f64,
    /// The share of requested GPUs at or below which a node with GPUs may be removed.
    pub gpu_utilization_threshold: f64,
    /// Leave DaemonSet pods out of utilization.
    pub ignore_daemonsets_utilization: bool,
    /// Leave mirror pods out of utilization.
    pub ignore_mirror_pods_utilization: bool,
    /// How long a ready node is unneeded before it goes.
    pub unneeded_time: Duration,
    /// How long an unready node is unneeded before it goes.
    pub unready_time: Duration,
    /// The time after growth during which no ready node is removed.
    pub delay_after_add: Duration,
    /// The time after a removal during which no ready node is removed.
    pub delay_after_delete: Duration,
    /// The time after a failed removal during which no other removal starts in that group.
    pub delay_after_failure: Duration,
    /// Apply the delays after growth and removal to each group alone.
    pub delays_are_per_group: bool,
    /// The number of nodes with pods to simulate in a loop, or a tenth of all nodes if that is more. 0 means all.
    pub non_empty_candidates: u32,
    /// How long a node whose pods fit nowhere else is passed over while the cluster is unchanged.
    pub recheck_after: Duration,
    /// The most nodes that are removed at once.
    pub max_parallel_removals: u32,
    /// The most nodes with pods to evict that are removed at once.
    pub max_parallel_drains: u32,
    /// How many nodes gain or lose the candidate taint in a loop; 0 turns the taint off.
    pub max_soft_taints_per_loop: u32,
}

impl Default for Shrinking {
    fn default() -> Self {
        Self {
            enabled: true,
            unready_enabled: true,
            utilization_threshold: 0.5,
            gpu_utilization_threshold: 0.5,
            ignore_daemonsets_utilization: false,
            ignore_mirror_pods_utilization: false,
            unneeded_time: Duration::from_mins(10),
            unready_time: Duration::from_mins(20),
            delay_after_add: Duration::from_mins(10),
            delay_after_delete: Duration::ZERO,
            delay_after_failure: Duration::from_mins(3),
            delays_are_per_group: false,
            non_empty_candidates: 30,
            recheck_after: Duration::from_mins(5),
            max_parallel_removals: 10,
            max_parallel_drains: 1,
            max_soft_taints_per_loop: 10,
        }
    }
}

/// The pods that keep their node from being removed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BlockingPods {
    /// Keep nodes with kube-system pods that have no disruption budget.
    pub system_pods: bool,
    /// Keep nodes with pods that use hostPath or emptyDir on disk.
    pub local_storage: bool,
    /// Keep nodes with pods whose controller is not built into Kubernetes.
    pub custom_controller_pods: bool,
}

impl Default for BlockingPods {
    fn default() -> Self {
        Self {
            system_pods: true,
            local_storage: true,
            custom_controller_pods: true,
        }
    }
}

/// The settings for draining a node.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Draining {
    /// Cordon a node as well as tainting it. If an operator cordons the node after the autoscaler has, that
    /// leaves no trace, and both cordons are lifted together.
    pub cordon: bool,
    /// The wait between the taint and the last look at a node's pods.
    pub delay_after_taint: Duration,
    /// How long delay-deletion annotations can hold a drained node.
    pub max_deletion_delay: Duration,
    /// How long a refused eviction is retried.
    pub max_eviction_time: Duration,
    /// The longest grace period that an evicted pod gets. By default each gets its own.
    pub max_grace_seconds: u32,
    /// Evict DaemonSet pods from nodes that have no other pods.
    pub evict_daemons_from_empty_nodes: bool,
    /// Evict DaemonSet pods from drained nodes.
    pub evict_daemons_from_occupied_nodes: bool,
}

impl Default for Draining {
    fn default() -> Self {
        Self {
            cordon: false,
            delay_after_taint: Duration::from_secs(5),
            max_deletion_delay: Duration::from_mins(2),
            max_eviction_time: Duration::from_mins(2),
            max_grace_seconds: u32::MAX,
            evict_daemons_from_empty_nodes: false,
            evict_daemons_from_occupied_nodes: true,
        }
    }
}
