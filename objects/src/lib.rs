//! Kubernetes's well-known names, and its objects decoded in one place.
//!
//! ```
//! use std::collections::BTreeMap;
//!
//! use nodelab_objects::labels;
//!
//! let node_labels = BTreeMap::from([("topology.kubernetes.io/zone", "us-east-1a")]);
//! assert_eq!(node_labels[labels::ZONE], "us-east-1a");
//! ```
//!
//! Serde's code for a type is compiled again in each crate that decodes it, and for a Pod that is
//! a great deal of code. With the features `decode` and `api`, this crate offers entry points that
//! are not generic, so that the code is compiled here and nowhere else:
//!
//! | To get an object from | Use | In place of |
//! |---|---|---|
//! | The API server | `Api` | `kube::Api`, `kube::runtime::watcher` |
//! | A `serde_json::Value` | `Decode::from_value` | `serde_json::from_value`, `serde_path_to_error` |
//! | JSON text | `Fetch::from_json` | `serde_json::from_str` |
//!
//! The kinds are listed in `kinds.rs`.

#[cfg(feature = "api")]
mod api;
#[cfg(feature = "client")]
mod client;
#[cfg(feature = "decode")]
mod decode;
#[cfg(feature = "api")]
mod fetch;
#[cfg(feature = "decode")]
mod kinds;
mod names;
#[cfg(feature = "api")]
mod page;
#[cfg(feature = "schedule")]
mod schedule;

#[cfg(feature = "client")]
pub use client::{ClientError, client_for, is_loopback};
#[cfg(feature = "watcher")]
pub use fetch::Changes;
pub use names::{annotations, labels, taints};
#[cfg(feature = "schedule")]
pub use schedule::Schedule;
#[cfg(feature = "api")]
pub use {
    api::Api,
    fetch::{Fetch, Reply, WatchEvents},
    kube,
    page::{Identity, Page, Undecoded},
};
#[cfg(feature = "decode")]
pub use {
    decode::{Decode, DecodeError},
    k8s_openapi,
};

/// Reads a field that is optional in some versions of Kubernetes and required in others.
///
/// ```
/// use nodelab_objects::optional;
///
/// assert_eq!(optional::<i32>(&3), optional::<i32>(&Some(3)));
/// ```
pub fn optional<'a, T: 'a>(field: impl Into<Option<&'a T>>) -> Option<&'a T> {
    field.into()
}
