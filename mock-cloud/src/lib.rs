//! A fault-injecting mock of AWS, Azure, GCE and Cluster API whose instances join a cluster.
//! Use it to test a node autoscaler. Each cloud is a Cargo feature, and any other can be a [`plugin`].
//!
//! ```
//! use nodelab_mock_cloud::{Cloud, Fault, FaultKind, GroupSpec, MockCloud};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mock = MockCloud::builder(Cloud::Aws)
//!     .group(GroupSpec::new("workers").bounds(0, 10).size(2))
//!     .fault(Fault::new(FaultKind::Quota).instances(3))
//!     .start()?;
//! let server = mock.listen("127.0.0.1:0".parse()?).await?;
//! println!("point any AWS SDK at {}", server.url());
//! assert_eq!(mock.state().groups[0].target, 2);
//! # Ok(())
//! # }
//! ```

mod access;
mod agent;
mod catalogue;
mod cloud;
pub mod clouds;
mod control;
mod error;
mod fault;
mod handle;
mod kept;
mod kubernetes;
pub mod ledger;
mod machine;
mod node_spec;
pub mod options;
pub mod plugin;
mod server;
mod signal;
mod spec;
mod status;
pub mod world;

pub use agent::{Heartbeats, NodeAgent};
pub use axum;
pub use catalogue::{CatalogueSpec, InstanceSpec, Model, Offering};
pub use cloud::{Cloud, PlugIn};
pub use error::Error;
pub use fault::{CallClass, Fault, FaultKind, HarnessFault, Hidden};
pub use handle::{Builder, Checked, MockCloud};
pub use jiff;
pub use k8s_openapi;
pub use kube;
pub use kubernetes::KubernetesStrike;
pub use machine::{Machine, MachineType};
pub use node_spec::{NodeSpec, Resources};
pub use nodelab_input::{Time, Timers};
pub use nodelab_listen::Token;
pub use nodelab_quantity::Quantity;
pub use server::Server;
pub use signal::Signal;
pub use spec::{GroupSpec, Taint};
pub use status::{FaultStatus, GroupStatus, InstanceStatus, Leftover, Phase, PoolStatus, State};
