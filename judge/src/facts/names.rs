//! The keys that mean something to the judge.

/// On a pod: whether a core may evict it.
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// On a Node: a core must keep it.
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/// On a pod or a Node: a core that follows NodePools must keep it.
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// On a new Node until the core has given it its pool's labels and taints.
pub const UNREGISTERED: &str = "karpenter.sh/unregistered";
/// On a Node: its pool.
pub const POOL_LABEL: &str = "karpenter.sh/nodepool";
/// The resource that counts GPUs.
pub const GPU: &str = "nvidia.com/gpu";
/// On everything that a run creates, the mock's Nodes included. It is also the key of the taint
/// that keeps other pods off those Nodes in a shared cluster.
pub const OWNED: &str = "nodelab.dev/owned";
/// On a scenario's pods: the name of the workload that they belong to.
pub const WORKLOAD: &str = "nodelab.dev/workload";
