//! The CloudProvider and NodeGroup contract for Kubernetes node autoscalers.
