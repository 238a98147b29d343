//! What nodelab's suites have in common: choosing checks by name, running them side by side, and
//! making sure that their faults struck.
//!
//! To test an autoscaler or a provider, use `nodelab-conformance` or `nodelab-provider-suite`.

mod choice;
mod faults;
mod pool;

pub use choice::{BadPattern, Choice};
pub use faults::FaultTally;
pub use pool::{cpus, side_by_side};
