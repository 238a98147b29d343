//! Reads the files people write, with errors that name the place.
//!
//! ```
//! use std::collections::BTreeMap;
//! use nodelab_input::{Source, Time};
//!
//! let source = Source::new("waits.yaml", "short: 5 scan\nlong: 5 fortnights\n");
//! let error = source.parse::<BTreeMap<String, Time>>().unwrap_err();
//! assert!(error.to_string().starts_with("waits.yaml:2:"));
//! ```

mod duration;
mod error;
mod limits;
mod locate;
mod quote;
mod source;
mod spread;
mod time;

pub use duration::{format_duration, parse_go_duration};
pub use error::{Error, Problem};
pub use source::Source;
pub use spread::Spread;
pub use time::{Time, Timers};
