//! The keys that mean something to the judge.

/// The pod annotation that says whether a core may evict the pod.
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// The Node annotation that tells a core to keep the Node.
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/// The annotation that tells a core which follows NodePools to keep a pod or a Node.
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// The taint that a new Node has until the core has given it its pool's labels and taints.
pub const UNREGISTERED: &str = "karpenter.sh/unregistered";
/// The Node label that names the Node's pool.
pub const POOL_LABEL: &str = "karpenter.sh/nodepool";
/// The resource that counts GPUs.
pub const GPU: &str = "nvidia.com/gpu";
/// The label on everything that a run creates, the mock's Nodes included. It is also the key of the taint
/// that keeps other pods off those Nodes in a shared cluster.
pub const OWNED: &str = "nodelab.dev/owned";
/// The label on a scenario's pods that names their workload.
pub const WORKLOAD: &str = "nodelab.dev/workload";
