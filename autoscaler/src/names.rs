//! The taints, annotations, labels and objects that the autoscaler knows by name.

pub(crate) const DELETION_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
pub(crate) const CANDIDATE_TAINT: &str = "DeletionCandidateOfClusterAutoscaler";

pub(crate) const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
pub(crate) const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub(crate) const SAFE_LOCAL_VOLUMES: &str =
    "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
pub(crate) const DAEMON_EVICTION: &str = "cluster-autoscaler.kubernetes.io/enable-ds-eviction";
pub(crate) const DAEMON_POD: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
pub(crate) const SCALE_UP_DELAY: &str = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay";
pub(crate) const LAST_UPDATED: &str = "cluster-autoscaler.kubernetes.io/last-updated";
pub(crate) const DELAY_DELETION_PREFIX: &str = "delay-deletion.cluster-autoscaler.kubernetes.io/";

/// On a Node whose cordon is ours. A rollback lifts no other.
pub(crate) const OWN_CORDON: &str = "autoscaler.nodelab/cordoned";
/// On a closed Node whose instance may have been asked to end, so that no leader opens it too soon.
pub(crate) const ENDING: &str = "autoscaler.nodelab/ending";
/// On the status ConfigMap: what the next leader needs to know.
pub(crate) const JOURNAL: &str = "autoscaler.nodelab/journal";

pub(crate) const PRIORITY_CONFIG_MAP: &str = "cluster-autoscaler-priority-expander";
pub(crate) const COMPONENT: &str = "cluster-autoscaler";

pub(crate) const KARPENTER_LEASE: &str = "karpenter-leader-election";
pub(crate) const POOL_LABEL: &str = "karpenter.sh/nodepool";
pub(crate) const REGISTERED_LABEL: &str = "karpenter.sh/registered";
pub(crate) const UNREGISTERED_TAINT: &str = "karpenter.sh/unregistered";
pub(crate) const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// Labels under these describe machines, even where no offering has any.
pub(crate) const CLOUD_LABEL_PREFIXES: [&str; 4] = [
    "karpenter.k8s.aws",
    "eks.amazonaws.com",
    "topology.k8s.aws",
    "karpenter.azure.com",
];

/// Whether these annotations ask Karpenter to leave their object alone. A time counts as for ever.
pub(crate) fn forbids_disruption(annotations: &nodelab_scheduling::Labels) -> bool {
    let value = annotations.get(DO_NOT_DISRUPT);
    value.is_some_and(|value| value == "true" || crate::settings::duration(value).is_ok())
}

const GPU_RESOURCES: [&str; 5] = [
    "nvidia.com/gpu",
    "amd.com/gpu",
    "habana.ai/gaudi",
    "gpu.intel.com/xe",
    "microsoft.com/directx",
];

/// How many GPUs of any make are among `resources`.
pub(crate) fn gpus(resources: &nodelab_scheduling::Resources) -> i64 {
    GPU_RESOURCES
        .iter()
        .map(|name| resources.get(name))
        .fold(0, i64::saturating_add)
}

/// Whether a resource is a GPU, or a part of one such as `nvidia.com/mig-3g.20gb`.
pub(crate) fn is_gpu(resource: &str) -> bool {
    resource.starts_with("nvidia.com/") || GPU_RESOURCES.contains(&resource)
}

/// Whether a node offers GPUs, whole or in parts.
pub(crate) fn offers_gpus(resources: &nodelab_scheduling::Resources) -> bool {
    resources
        .iter()
        .any(|(name, amount)| amount > 0 && is_gpu(name))
}
