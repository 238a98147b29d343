//! Whether a pod fits a node, and if not, why.
