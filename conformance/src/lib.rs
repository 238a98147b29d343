//! Conformance suites for Kubernetes node autoscalers and their cloud providers.

pub mod provider;
mod report;

pub use report::{Finding, Outcome, Report, Verdict};
