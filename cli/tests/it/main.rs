//! Tests that wire the crates together.

mod common;
mod core_suite;
mod provider_suite;
mod running_mock;
mod scenario_files;
