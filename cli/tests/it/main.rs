//! Tests that run the command.

#![cfg(test)]

mod answers;
mod background;
mod chaos;
mod clocks;
mod common;
mod compatibility;
mod conform_provider;
mod core_suite;
mod deploy;
mod diagnosis;
mod guide;
mod import;
mod imported_cluster;
mod judging;
mod limits;
mod pages;
mod profiles;
#[allow(dead_code, reason = "only some of the bugs can be seen over gRPC")]
#[path = "../../../nodelab/tests/it/provider_bugs.rs"]
mod provider_bugs;
mod python_core;
mod reports;
mod reruns;
mod running_mock;
mod scenario_files;
mod secrets;
mod servers;
mod shared_cluster;
mod stopping;
mod strangers;
mod summaries;
mod tokens;
mod watching;
mod workloads;
mod writing;
