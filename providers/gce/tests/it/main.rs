//! The provider against the mock, against documented replies, and the mock against Google's client.
#![allow(clippy::unwrap_used)]

mod groups;
mod recorded;
mod replies;
mod support;
mod transports;
mod vendor;
mod writes;
