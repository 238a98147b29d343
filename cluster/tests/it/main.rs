//! The cluster, from the outside.

// Helpers are test code too, but clippy's exemption covers only the tests themselves.
#![allow(clippy::unwrap_used)]

mod api;
mod churn;
mod connect;
mod controllers;
mod embedded;
mod kubectl;
mod lab;
mod parity;
mod patches;
mod scheduling;
mod volumes;
