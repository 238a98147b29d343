//! HorizontalPodAutoscalers, by the rules of kube-controller-manager 1.34.
//!
//! `propose` turns one metric into a number of replicas, and `behavior` decides how far to go
//! towards the largest. Both are pure; `measure` reads the metrics, and `controller` acts.

mod behavior;
mod controller;
mod measure;
mod propose;
mod rules;

pub(crate) use controller::Controller;
pub(crate) use rules::{Rules, default_policies};
