//! The decisions that only node pools need: what to launch, and what to swap.

mod bins;
pub(super) mod disruption;
mod expiry;
mod grow;
mod market;
mod register;
mod room;
mod swap;
#[cfg(test)]
#[cfg(feature = "flags")]
mod tests;

use nodelab_provider_api::OfferingId;
use nodelab_scheduling::Resources;

pub(super) use expiry::{expiry_of, has_expired, plan as expire};
pub(super) use grow::plan as grow;
pub(crate) use market::Market;
pub(crate) use register::Enrolment;
pub(super) use register::enrolment;
pub(crate) use swap::SwapEnd;
pub(super) use swap::plan as swap;

use crate::observe::{cloud::Origin, cluster::Key};

/// One request to the catalogue.
#[derive(Debug)]
pub(crate) struct Order {
    /// The origin of the first choice.
    pub(crate) origin: Origin,
    /// The offerings to try, cheapest first. The pods fit each one, and the limits allow for the largest.
    pub(crate) choices: Vec<OfferingId>,
    pub(crate) largest: Resources,
    pub(crate) count: u32,
    pub(crate) pods: Vec<Key>,
    pub(crate) purpose: Purpose,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Purpose {
    Growth,
    /// It tests a prediction that real nodes have contradicted.
    Trial,
    /// It is to take the place of these nodes.
    Swap(Vec<Key>),
}
