//! The checks of each law.

mod catalogue;
mod doubts;
mod failures;
mod finding;
mod growing;
mod manners;
mod shrinking;
mod truth;

use super::suite::Check;

pub(super) const TABLES: &[&[Check]] = &[
    finding::CHECKS,
    growing::CHECKS,
    shrinking::CHECKS,
    failures::CHECKS,
    truth::CHECKS,
    manners::CHECKS,
    catalogue::CHECKS,
    doubts::CHECKS,
];
