//! The provider against the mock, against canned replies, and the mock against kubectl.

#![allow(clippy::unwrap_used, reason = "test helpers")]

mod controllers;
mod faults;
mod groups;
mod kubectl;
mod lab;
mod recorded;
mod replies;
