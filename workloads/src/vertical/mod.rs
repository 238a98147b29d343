//! VerticalPodAutoscalers, by the rules and default settings of upstream's three components.

mod admission;
mod controller;
mod recommender;
mod spec;
mod updater;

pub use controller::Evictions;
pub(crate) use controller::{Controller, define};
pub(crate) use spec::Spec;

pub(crate) const KIND: &str = "VerticalPodAutoscaler";
