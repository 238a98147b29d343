//! What is particular to each cloud: its names, its options for a group, and its wire protocol.

pub mod aws;
pub mod azure;
pub mod clusterapi;
pub mod gce;
