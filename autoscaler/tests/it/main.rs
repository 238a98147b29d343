//! The loop on virtual time with production timers, and the predicates against a real scheduler.
#![allow(clippy::unwrap_used)]

mod api_server;
mod failures;
mod fake;
mod growth;
mod lab;
mod layers;
mod local;
mod operation;
mod removal;
mod scheduler;
mod turmoil;
