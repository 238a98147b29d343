//! Loads and autoscalers in a cluster: the embedded one, and a real one where it is installed.

#![allow(clippy::unwrap_used)]

mod horizontal;
mod lab;
mod metrics;
mod proportional;
mod traces;
mod vertical;
