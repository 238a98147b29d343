//! The provider against the mock and against canned replies, and Azure's clients against the mock.
#![allow(clippy::unwrap_used)]

mod capacity;
mod groups;
mod support;
mod writes;
