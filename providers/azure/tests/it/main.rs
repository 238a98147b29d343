//! The provider against the mock and against canned replies, and Azure's clients against the mock.
#![allow(clippy::unwrap_used)]

mod capacity;
mod credentials;
mod front;
mod groups;
mod python;
mod recorded;
mod replies;
mod rust_sdk;
mod support;
mod writes;
