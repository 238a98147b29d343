//! What nodelab's suites have in common: choosing checks by name, running them side by side, and
//! making sure that their faults struck.
//!
//! To test an autoscaler or a provider, use `nodelab-conformance` or `nodelab-provider-suite`.
//!
//! ```
//! use nodelab_runner::{Choice, cpus, side_by_side};
//!
//! let checks = ["spot-notice", "spot-stockout", "quota"];
//! let mut choice = Choice::default();
//! choice.add("spot-*", checks.into_iter())?;
//! let chosen: Vec<_> = checks.into_iter().filter(|name| choice.includes(name)).collect();
//!
//! let results = side_by_side(chosen.len(), cpus(), || false, |index| format!("ran {}", chosen[index]));
//! assert_eq!(results, ["ran spot-notice", "ran spot-stockout"]);
//! # Ok::<(), nodelab_runner::BadPattern>(())
//! ```

mod choice;
mod faults;
mod pool;

pub use choice::{BadPattern, Choice};
pub use faults::FaultTally;
pub use pool::{cpus, side_by_side};
