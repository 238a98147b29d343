//! Under steady demand and no fault, the cluster comes to rest.
//!
//! A core that is getting somewhere changes its fleet. So each deed is counted together with the
//! fleet in which it is done, and the counts start again whenever anything disturbs the cluster.

use std::collections::BTreeMap;

use super::{Checker, displaced};
use crate::{deed::Deed, excuses::Excuses, facts::Facts};

const MOST_ENDINGS: usize = 3;
const MOST_CLOSINGS: usize = 5;
/// The most evictions for each pod that a workload has.
const MOST_EVICTIONS: usize = 3;

/// How many machines there are, by group and type.
type Fleet = BTreeMap<(String, String), usize>;

#[derive(Default)]
pub(super) struct ComesToRest {
    disturbances: u64,
    /// How often each deed was done, and how often it may be. A drain that evicts a whole workload
    /// at once leaves it no pods for a moment, so the limit never falls.
    repeats: BTreeMap<(Fleet, String), (usize, usize)>,
}

impl Checker for ComesToRest {
    fn check(&mut self, deed: &Deed, facts: &Facts, _: &mut Excuses) -> Option<String> {
        let (key, what, most) = match deed {
            Deed::Ending(ending) => {
                let (instance, _) = facts.cloud.behind(&ending.node)?;
                if instance.ended.as_ref()?.was_unusable {
                    return None;
                }
                let what = format!("ended a node of {} and had it replaced", instance.group);
                (what.clone(), what, MOST_ENDINGS)
            }
            Deed::Closing(node) => {
                // A group that cannot shrink is a fault that goes on.
                let (_, group) = facts.cloud.behind(node)?;
                if !group.rules()?.can_end {
                    return None;
                }
                (node.clone(), format!("closed {node}"), MOST_CLOSINGS)
            }
            Deed::Removal(removal) => {
                let (pod, _) = displaced(removal, facts)?;
                let kin = facts.pods.staying().filter(|it| it.owner == pod.owner);
                let what = format!("evicted the pod {} or its like", pod.title());
                (pod.owner.clone()?, what, MOST_EVICTIONS * (kin.count() + 1))
            }
            _ => return None,
        };
        if std::mem::replace(&mut self.disturbances, facts.disturbances) != facts.disturbances {
            self.repeats.clear();
        }
        let (count, limit) = self.repeats.entry((fleet(facts), key)).or_default();
        *count += 1;
        *limit = most.max(*limit);
        (count > limit).then(|| {
            format!("under steady demand and no fault, the core has {what} {count} times, and got nowhere")
        })
    }
}

fn fleet(facts: &Facts) -> Fleet {
    let mut fleet = Fleet::new();
    for instance in facts
        .cloud
        .instances
        .values()
        .filter(|it| it.left.is_none())
    {
        let kind = (instance.group.clone(), instance.offering.machine.clone());
        *fleet.entry(kind).or_default() += 1;
    }
    fleet
}
