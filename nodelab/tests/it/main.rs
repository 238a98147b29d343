//! Tests that wire the crates together.

#![cfg(test)]

mod broken_catalogues;
mod broken_cores;
mod broken_providers;
mod core_suite;
mod core_suite_page;
mod demand;
mod fuzz;
mod harness;
mod other_designs;
mod ownership;
mod pool_cores;
mod provider_bugs;
mod provider_model;
mod provider_suite;
mod races;
