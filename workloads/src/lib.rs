//! Creates demand for nodes: it puts load on workloads, and scales them horizontally, vertically or
//! in proportion to the cluster's size.
//!
//! A [`Load`] is shared among a workload's ready pods and served through the three metrics APIs.
//! [`Demand`] runs those APIs, and the controllers that a cluster lacks, until it is dropped.
//!
//! ```
//! use nodelab_cluster::Cluster;
//! use nodelab_input::{Source, Timers};
//! use nodelab_workloads::{Demand, Load, Needs, Options};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let cluster = Cluster::embedded();
//! let demand = Demand::start(&cluster, Needs::ALL, Options::default()).await?;
//!
//! let text = "{workload: api, ramp: {from: 2, to: 6, over: 10m}}";
//! let load: Load = Source::new("load.yaml", text).parse()?;
//! demand.set_load(&load, "app=api".parse()?, &Timers::default())?;
//! # Ok(())
//! # }
//! ```

mod cache;
mod demand;
mod horizontal;
mod load;
pub mod manifest;
mod metrics;
mod pace;
mod pod;
mod pod_index;
mod proportional;
mod target;
mod vertical;

pub use demand::{Demand, Error, Needs, Options};
pub use kube;
pub use load::{History, Load, Sample};
pub use pace::Pace;
pub use vertical::Evictions;
