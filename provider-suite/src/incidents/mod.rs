//! Incidents from public reports, each on every cloud where it can happen. The scripts act as an
//! autoscaler would, and a Node that registers stands for the pod that it would run.

mod capacity;
mod instances;
mod limits;
mod sizes;
mod templates;

use super::suite::Check;

pub(super) const TABLES: &[&[Check]] = &[
    sizes::CHECKS,
    capacity::CHECKS,
    instances::CHECKS,
    limits::CHECKS,
    templates::CHECKS,
];
