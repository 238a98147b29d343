//! Tests that wire the crates together.

mod background;
mod common;
mod core_suite;
mod diagnosis;
mod import;
mod profiles;
mod provider_suite;
mod reports;
mod running_mock;
mod scenario_files;
mod servers;
mod shared_cluster;
