//! A node is not removed before its time.

use std::{collections::BTreeSet, time::Duration};

use super::{Checker, displaced, is_removed_by_choice};
use crate::{
    Excuse,
    deed::Deed,
    excuses::Excuses,
    facts::{Facts, Pod, fits_any},
};

/// A core cannot miss a need that lasts this many scans.
const SCANS_TO_NOTICE: u32 = 3;

#[derive(Default)]
pub(super) struct NoEarlyRemoval {
    /// Each removal is judged where it begins. This holds each judged node and when it was closed.
    judged: BTreeSet<(String, Duration)>,
}

impl Checker for NoEarlyRemoval {
    fn check(&mut self, deed: &Deed, facts: &Facts, excuses: &mut Excuses) -> Option<String> {
        let (node, at, is_raced) = match deed {
            Deed::Removal(removal) => (displaced(removal, facts)?.1, facts.now, false),
            Deed::Ending(it) if it.was_running => (it.node.as_str(), it.asked_at, it.is_raced),
            _ => return None,
        };
        let closed_at = facts.marks.closed_at(node).unwrap_or(at);
        if !self.judged.insert((node.into(), closed_at)) || !is_removed_by_choice(facts, node) {
            return None;
        }
        let (instance, group) = facts.cloud.behind(node)?;
        let waits = group.rules.iter().map(|rules| match &rules.pool {
            Some(pool) => pool.disruption.wait(),
            None => facts.terms.least_unneeded,
        });
        let wait = waits.min()?;
        // A core's clock for the node may have started up to a scan before it saw the node.
        let latest = at + facts.terms.scan + facts.terms.lag();
        let earliest = latest.saturating_sub(wait);
        let registered_at = instance.registered_at?;
        // A core that buys a node for a swap, and then finds no use for it, need not wait.
        let is_exempt = group.is_pool && !instance.ran_workload;
        let why = if latest.saturating_sub(registered_at) < wait && !is_exempt {
            format!(
                "{} after it joined",
                facts.terms.show(at.saturating_sub(registered_at))
            )
        } else {
            let (from, pod) = last_need((node, group.is_pool), earliest, at, facts, excuses)?;
            let time = facts.terms.show(at.saturating_sub(from));
            let pod = pod.title();
            format!("at most {time} after the pod {pod} needed it")
        };
        let wait = match wait {
            Duration::MAX => "for ever".into(),
            wait => facts.terms.show(wait),
        };
        let is_excused = excuses.grant(Excuse::WriteRace, is_raced)
            || excuses.cover_late_node(facts, node, closed_at.min(at));
        (!is_excused)
            .then(|| format!("the core began to remove {node} {why}, and is to wait {wait}"))
    }
}

/// Returns a pod that could go nowhere else for long enough that a core must notice, and when that began.
fn last_need<'a>(
    (node, is_in_pool): (&str, bool),
    earliest: Duration,
    at: Duration,
    facts: &'a Facts,
    excuses: &mut Excuses,
) -> Option<(Duration, &'a Pod)> {
    let notice = facts.terms.scan * SCANS_TO_NOTICE + facts.terms.lag();
    let pods = facts.pods.ever_on(node).map(|(_, pod)| pod);
    // A pool's wait runs from when a pod last came or went, and not from when room appeared.
    let has_moved = |pod: &Pod| {
        pod.bound_at > Some(earliest) || (pod.done_at.is_some() && !pod.is_removed_by_core)
    };
    let pods = pods.filter(|pod| pod.is_workload && (!is_in_pool || has_moved(pod)));
    let pods: Vec<_> = pods.collect();
    // A fault may have hidden the beginning of a stay, or its end.
    let starts = pods.iter().flat_map(|pod| {
        let last = pod.done_at.unwrap_or(at).min(at).saturating_sub(notice);
        pod.bound_at
            .into_iter()
            .chain([last])
            .map(|from| from.max(earliest))
    });
    let starts: BTreeSet<_> = starts.filter(|from| *from + notice <= at).collect();
    starts.into_iter().rev().find_map(|from| {
        let until = from + notice;
        let mut there = pods.iter().filter(|pod| pod.stayed(from, until)).peekable();
        there.peek()?;
        let room = facts.room_beside(node, from, until);
        let pod = there.find(|pod| !fits_any(&pod.loose, &room))?;
        (!excuses.was_blind(facts, from, until)).then_some((from, *pod))
    })
}
