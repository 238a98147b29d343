//! The reference node autoscaler.
