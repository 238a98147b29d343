//! The names that Kubernetes itself defines. The names of a cloud or an autoscaler are in its own
//! crate.

/// The keys of labels.
pub mod labels {
    /// A node's host name.
    pub const HOSTNAME: &str = "kubernetes.io/hostname";
    /// A node's operating system.
    pub const OS: &str = "kubernetes.io/os";
    /// A node's processor architecture.
    pub const ARCH: &str = "kubernetes.io/arch";
    /// A node's machine type.
    pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
    /// The region of a node or a volume.
    pub const REGION: &str = "topology.kubernetes.io/region";
    /// The zone of a node or a volume.
    pub const ZONE: &str = "topology.kubernetes.io/zone";
    /// The deprecated form of [`OS`].
    pub const BETA_OS: &str = "beta.kubernetes.io/os";
    /// The deprecated form of [`ARCH`].
    pub const BETA_ARCH: &str = "beta.kubernetes.io/arch";
    /// The deprecated form of [`INSTANCE_TYPE`].
    pub const BETA_INSTANCE_TYPE: &str = "beta.kubernetes.io/instance-type";
    /// The deprecated form of [`REGION`].
    pub const BETA_REGION: &str = "failure-domain.beta.kubernetes.io/region";
    /// The deprecated form of [`ZONE`].
    pub const BETA_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
    /// Each standard label of a Node, paired with the deprecated label that Nodes also have.
    pub const BETA_NAMES: [(&str, &str); 5] = [
        (OS, BETA_OS),
        (ARCH, BETA_ARCH),
        (INSTANCE_TYPE, BETA_INSTANCE_TYPE),
        (REGION, BETA_REGION),
        (ZONE, BETA_ZONE),
    ];
    /// The build of Windows that a Node runs.
    pub const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";
    /// A namespace's own name.
    pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
}

/// The keys of the taints that Kubernetes sets on a node.
pub mod taints {
    /// The node's Ready condition is false.
    pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
    /// The node's kubelet has stopped reporting.
    pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
    /// The node is cordoned.
    pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
    /// The node has no pod network.
    pub const NETWORK_UNAVAILABLE: &str = "node.kubernetes.io/network-unavailable";
    /// The node is short of memory.
    pub const MEMORY_PRESSURE: &str = "node.kubernetes.io/memory-pressure";
    /// The node is short of disk.
    pub const DISK_PRESSURE: &str = "node.kubernetes.io/disk-pressure";
    /// The node is short of process ids.
    pub const PID_PRESSURE: &str = "node.kubernetes.io/pid-pressure";
}

/// The keys of annotations.
pub mod annotations {
    /// The annotation of a claim that names the node for which its volume is to be made.
    pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
    /// The annotation of a claim that names the driver that is to make its volume now.
    pub const STORAGE_PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
    /// Marks the API server's copy of a pod that a kubelet runs from a file.
    pub const MIRROR_POD: &str = "kubernetes.io/config.mirror";
}
