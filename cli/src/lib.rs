//! Find out what a Kubernetes node autoscaler does when the cloud misbehaves.

pub mod connect;
