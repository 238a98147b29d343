//! Kubernetes resource quantities as exact integers.
