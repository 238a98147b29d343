//! Checks whether a Kubernetes pod fits a node by kube-scheduler's rules, and says why if it does not.
//!
//! ```
//! use nodelab_scheduling::{NodeShape, PodShape, Snapshot};
//! use serde_json::{from_value, json};
//!
//! let node = NodeShape::from_node(&from_value(json!({
//!     "metadata": {"name": "a"},
//!     "status": {"allocatable": {"cpu": "2", "memory": "8Gi", "pods": "110"}},
//! }))?);
//! let pod = PodShape::from_pod(&from_value(json!({
//!     "metadata": {"name": "web-1"},
//!     "spec": {"containers": [{"name": "web", "resources": {"requests": {"cpu": "1500m"}}}]},
//! }))?);
//!
//! let mut cluster = Snapshot::new();
//! cluster.add_node(node);
//! assert_eq!(cluster.fits(&pod, "a"), Ok(()));
//!
//! cluster.add_pod(pod.clone(), "a");
//! let misfit = cluster.fits(&pod.named("web-2"), "a").unwrap_err();
//! assert_eq!(misfit.to_string(), "insufficient cpu: needs 1500m, 500m of 2 is free");
//! # Ok::<(), serde_json::Error>(())
//! ```
//!
//! The predicates are kube-scheduler's filters, as pure functions: resources, pod count, cordons,
//! node name, selectors, node affinity, taints, host ports, required pod affinity and
//! anti-affinity, topology spread, volume topology and attach limits. [`Scoring`] ranks the nodes
//! that fit. Preemption and dynamic resource allocation are left out.

mod affinity;
mod attachments;
mod daemon;
mod index;
mod misfit;
mod node;
mod placement;
mod pod;
mod prepared;
mod requests;
mod resources;
mod scoring;
mod selector;
mod snapshot;
mod spread;
mod volumes;

pub use daemon::{daemon_tolerations, runs_on};
pub use k8s_openapi;
pub use misfit::Misfit;
pub use node::{Effect, NodeShape, Taint};
pub use pod::{PodClass, PodClasses, PodShape};
pub use prepared::Prepared;
pub use resources::Resources;
pub use scoring::Scoring;
pub use selector::{Labels, Selector};
pub use snapshot::{NodeState, Snapshot};
pub use volumes::Volumes;
