//! What the autoscaler tells people: events, the status ConfigMap and metrics.

mod events;
mod gauges;
mod status;

pub(crate) use events::{Events, Subject};
pub(crate) use gauges::set_gauges;
pub(crate) use status::{StatusMap, Summary, Transitions};
