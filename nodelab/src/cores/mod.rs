//! The autoscalers that the suite can run: the [`Reference`] core in this process, and any other
//! as an [`External`] core that a [`Profile`] describes.
//!
//! ```no_run
//! use nodelab::cores::{External, Profile, Via};
//! use nodelab_conformance::Suite;
//!
//! let core = External::builder(Profile::find("cluster-autoscaler")?)
//!     .program("./cluster-autoscaler")
//!     .via(Via::Native)
//!     .build()?;
//! println!("{}", Suite::new(core).only("spot-*")?.run());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod env;
mod external;
mod flags;
mod launch;
mod log;
pub mod loopback;
mod meaning;
mod port;
mod process;
mod profile;
mod program;
mod recipe;
mod reference;
mod upstream;

pub use external::{External, ExternalBuilder};
pub use flags::shown_flags;
pub use profile::{Profile, Via};
pub use reference::Reference;
pub use upstream::deciding_flags;
