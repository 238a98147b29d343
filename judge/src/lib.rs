//! Judges a node autoscaler by the observations of one run.
//!
//! ```
//! let stream = r#"{"nodelabObservations":1,"scenario":"s","cloud":"aws","seed":0,"terms":{"scan":10000}}
//! {"at":0,"group":{"name":"lab","max":1}}
//! {"at":5,"call":{"seq":1,"caller":"core-1","operation":"Resize","writes":true}}
//! {"at":5,"target":{"seq":2,"group":"lab","from":0,"to":2,"by":{"core":1}}}
//! {"at":9,"end":{}}"#;
//! let outcome = nodelab_judge::judge_stream("run.jsonl", stream.as_bytes())?;
//! assert_eq!(outcome.findings[0].rule, "within-limits");
//! # Ok::<(), nodelab_input::Error>(())
//! ```
//!
//! The judge is a pure function of a [stream](stream) of observations. It has no handle on a
//! cloud, a cluster or a clock, and knows neither which cloud nor which core it faces.
//!
//! ```text
//! observations ─► facts ─► deeds ─► one checker for each invariant ─► verdict
//!                                        └── excuses
//! ```
//!
//! A *core* is the autoscaler under test, and a *deed* is one of its actions. An [`Excuse`] covers a harm
//! that no correct core could have avoided.

mod checks;
mod deed;
mod excuses;
#[doc(hidden)]
pub mod facts;
mod invariant;
mod judge;
#[doc(hidden)]
pub mod node_pool;
pub mod stream;

pub use excuses::Excuse;
pub use invariant::Invariant;
pub use judge::{Judge, judge_stream};
