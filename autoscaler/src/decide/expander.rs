//! Choosing among the groups that would help.

use nodelab_scheduling::{NodeState, Resources};

use super::pack;
use crate::{
    observe::{census::Group, cluster::Priorities},
    settings::Expander,
};

/// What growing one group would achieve.
pub(super) struct Bid<'a> {
    /// The group's place in the census.
    pub(super) index: usize,
    pub(super) group: &'a Group,
    pub(super) template: &'a NodeState,
    pub(super) estimate: Estimate,
}

/// The result of packing pods on the new nodes of one group.
#[derive(Clone)]
pub(super) struct Estimate {
    pub(super) nodes: u32,
    pub(super) pods: usize,
    pub(super) requests: Resources,
    /// Whether the group has already failed to deliver while these pods waited.
    pub(super) has_failed_these_pods: bool,
}

impl Bid<'_> {
    /// Lower is better, and any score beats none.
    fn score(&self, expander: Expander, priorities: &Priorities) -> Option<f64> {
        let nodes = f64::from(self.estimate.nodes);
        match expander {
            Expander::LeastWaste => {
                let capacity = &self.template.shape().capacity;
                let idle = |name| {
                    1.0 - self.estimate.requests.get(name) as f64
                        / (nodes * capacity.get(name).max(1) as f64)
                };
                Some(idle("cpu") + idle("memory"))
            }
            Expander::MostPods => Some(-(self.estimate.pods as f64)),
            Expander::LeastNodes => Some(nodes),
            // The constant keeps pods without requests from dividing by zero.
            Expander::Price => {
                Some(self.group.price? * nodes / (pack::size(&self.estimate.requests) + 0.01))
            }
            Expander::Priority => priorities
                .rank(&self.group.id, &self.group.name)
                .map(|rank| -(rank as f64)),
            Expander::Random => None,
        }
    }
}

pub(super) fn choose<'a>(
    mut bids: Vec<Bid<'a>>,
    chain: &[Expander],
    priorities: &Priorities,
    random: &mut fastrand::Rng,
) -> Option<Bid<'a>> {
    // Two preferred groups that fail slowly must not take turns while a third is never asked.
    if bids.iter().any(|bid| !bid.estimate.has_failed_these_pods) {
        bids.retain(|bid| !bid.estimate.has_failed_these_pods);
    }
    for expander in chain {
        let score = |bid: &Bid<'_>| bid.score(*expander, priorities);
        if let Some(best) = bids.iter().filter_map(score).min_by(f64::total_cmp) {
            bids.retain(|bid| score(bid).is_some_and(|score| score <= best + 1e-9));
        }
    }
    (!bids.is_empty()).then(|| bids.swap_remove(random.usize(..bids.len())))
}
