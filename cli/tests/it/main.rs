//! Tests that wire the crates together.

mod provider_suite;
