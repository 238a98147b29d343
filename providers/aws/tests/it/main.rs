//! The AWS provider against the mock, canned replies and moto; and boto3 against the mock.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic as tests do")]

mod decrease;
mod failures;
mod fleet;
mod lab;
mod policy;
mod python;
mod recorded;
mod replies;
mod templates;
mod variants;
