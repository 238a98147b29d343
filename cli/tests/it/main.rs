//! Tests that wire the crates together.

#![cfg(test)]

mod background;
mod broken_catalogues;
mod broken_cores;
mod broken_providers;
mod chaos;
mod common;
mod compatibility;
mod conform_provider;
mod core_suite;
mod core_suite_page;
mod demand;
mod deploy;
mod diagnosis;
mod fuzz;
mod import;
mod limits;
mod ownership;
mod profiles;
mod provider_model;
mod provider_suite;
mod races;
mod reports;
mod running_mock;
mod scenario_files;
mod secrets;
mod servers;
mod shared_cluster;
mod stopping;
mod strangers;
mod tokens;
mod writing;
