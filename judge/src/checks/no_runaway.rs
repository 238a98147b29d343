//! The core asks for no more nodes than there are pending pods, and stops launching what has
//! proved useless.

use std::{collections::BTreeMap, time::Duration};

use super::Checker;
use crate::{
    deed::{Deed, Growth},
    excuses::{Excuses, View},
    facts::{Facts, Instance},
    stream::Phase,
};

const MOST_USELESS_LAUNCHES: usize = 3;

#[derive(Default)]
pub(super) struct NoRunaway {
    /// By group: when it was grown after it had proved useless, and by how many.
    useless: BTreeMap<String, Vec<(Duration, usize)>>,
}

impl Checker for NoRunaway {
    fn check(&mut self, deed: &Deed, facts: &Facts, excuses: &mut Excuses) -> Option<String> {
        let Deed::Growth(growth) = deed else {
            return None;
        };
        let too_many = excuses.unpaid_growth(facts, growth, |supply, _| {
            (!supply.helped.is_empty()).then_some(supply.claimants.len())
        });
        let why = match too_many {
            Some((supply, coming)) => {
                let pods = supply.claimants.len();
                format!("{coming} nodes on their way for {pods} pending pods")
            }
            None => self.useless_launches(growth, facts)?,
        };
        Some(format!("{}, which makes {why}", growth.resize.describe()))
    }
}

impl NoRunaway {
    fn useless_launches(&mut self, growth: &Growth, facts: &Facts) -> Option<String> {
        let resize = &growth.resize;
        let at = growth.resize.write.at;
        let view = View::oldest(facts, at);
        let supply = facts.supply(growth, &view)?;
        let is_idle = |(node, it): (&String, &Instance)| {
            (resize.launch.as_ref()).is_none_or(|(_, offering)| it.offering == *offering)
                && it.phase == Phase::Running
                && !it.original
                && !it.ran_workload
                && it.usable_at.is_some_and(|at| at < view.since)
                && facts.is_open(node)
        };
        let mut waits = supply.helped.iter().filter_map(|pod| pod.wait);
        let is_useless = !supply.helped.is_empty()
            && waits.all(|wait| wait.from < view.since && wait.until.is_none())
            && facts.cloud.members(&resize.group).any(is_idle);
        if !is_useless {
            return None;
        }
        let launches = self.useless.entry(resize.group.clone()).or_default();
        launches.retain(|(earlier, _)| *earlier + facts.terms.backoff > at);
        launches.push((at, supply.asked));
        let launches: usize = launches.iter().map(|(_, count)| count).sum();
        (launches > MOST_USELESS_LAUNCHES).then(|| {
            format!(
                "{launches} launches in one backoff period, while an empty node like them is no use to the pending pods"
            )
        })
    }
}
