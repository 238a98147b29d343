//! What the autoscaler tells people: the status ConfigMap and metrics.

mod gauges;
mod status;

pub(crate) use gauges::set_gauges;
pub(crate) use status::{StatusMap, Summary, Transitions};
