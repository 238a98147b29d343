//! Writes the timeline.

use std::time::Duration;

use nodelab_judge::{
    facts::{Facts, Instance},
    stream::Phase,
};
use nodelab_mock_cloud::FaultKind;
use nodelab_report::millis;

use super::Story;
use crate::{
    run::WORKLOAD,
    timeline::{FaultSpan, Lane, Moment, Size, Stages, Timeline},
};

/// Past this many moments, like ones are merged however far apart they are.
const MOMENTS_KEPT_APART: usize = 2000;
/// How far back to look for a like moment. A few kinds interleave during a scale-up.
const MERGE_REACH: usize = 16;

#[derive(Clone, Default)]
pub(in crate::observer) struct Recorder {
    timeline: Timeline,
    spent: f64,
    has_unpriced: bool,
}

/// When a new instance was asked for, ran and could take pods.
#[derive(Clone, Copy, Default)]
pub(super) struct Arrival([Duration; 3]);

impl Arrival {
    /// `None` for one that was there from the start.
    pub(super) fn of(instance: &Instance, now: Duration) -> Option<Self> {
        let running = instance.running_at.filter(|_| !instance.original)?;
        Some(Self([
            instance.asked_at,
            running,
            instance.usable_at.unwrap_or(now),
        ]))
    }

    /// Divides up the wait of a pod that ran there.
    pub(super) fn stages(self, since: Duration, until: Duration) -> Stages {
        let mut reached = since;
        let mut stage = |end: Duration| {
            let from = std::mem::replace(&mut reached, end.clamp(since, until));
            reached = reached.max(from);
            millis(reached - from)
        };
        let [requested, running, usable] = self.0;
        let mut stages = Stages::default();
        stages.decision_ms = stage(requested);
        stages.launch_ms = stage(running);
        stages.boot_ms = stage(usable);
        stages.start_ms = stage(until);
        stages
    }
}

impl Recorder {
    pub(in crate::observer) fn moment(
        &mut self,
        at: Duration,
        lane: Lane,
        subject: &str,
        what: &str,
    ) {
        let (moments, at_ms) = (&mut self.timeline.moments, millis(at));
        let is_crowded = moments.len() >= MOMENTS_KEPT_APART;
        let is_like = |m: &&mut Moment| {
            m.lane == lane && m.what == what && (is_crowded || at_ms <= m.at_ms + 100)
        };
        match moments.iter_mut().rev().take(MERGE_REACH).find(is_like) {
            Some(like) => like.count += 1,
            None => moments.push(Moment::new(at_ms, lane, subject, what)),
        }
    }

    pub(super) fn size(&mut self, at: Duration, group: &str, target: u32, ready: u32) {
        let sizes = self.timeline.sizes.entry(group.into()).or_default();
        let at_ms = millis(at).max(sizes.last().map_or(0, |last| last.at_ms));
        sizes.pop_if(|last| last.at_ms == at_ms);
        sizes.push(Size::new(at_ms, target, ready));
    }

    pub(in crate::observer) fn fault_started(&mut self, at: Duration, id: &str, kind: FaultKind) {
        self.timeline
            .faults
            .push(FaultSpan::new(id, kind, millis(at)));
    }

    pub(in crate::observer) fn fault_ended(&mut self, at: Duration, id: &str) {
        if let Some(span) = self.timeline.faults.iter_mut().rfind(|span| span.id == id) {
            span.to_ms.get_or_insert(millis(at));
        }
    }

    /// A pod that began to wait at `since` now runs on this instance.
    pub(super) fn served(&mut self, since: Duration, instance: &Instance, now: Duration) {
        let Some(arrival) = Arrival::of(instance, now) else {
            return;
        };
        let stages = arrival.stages(since, now);
        if self
            .timeline
            .time_to_capacity
            .is_none_or(|longest| longest.total_ms() < stages.total_ms())
        {
            self.timeline.time_to_capacity = Some(stages);
        }
    }

    pub(super) fn bill(&mut self, instance: &Instance, until: Duration) {
        let Some(since) = instance.running_at else {
            return;
        };
        let (hourly_price, ran_for) = (instance.offering.price, until.saturating_sub(since));
        self.has_unpriced |= hourly_price.is_none();
        self.spent += hourly_price.unwrap_or(0.0) * ran_for.as_secs_f64() / 3600.0;
    }

    /// Counts an instance that will not be heard of again.
    pub(super) fn retire(&mut self, instance: &Instance) {
        let is_wasted =
            !instance.original && instance.running_at.is_some() && !instance.ran_workload;
        self.timeline.instances_wasted += u32::from(is_wasted);
    }
}

impl Story {
    /// The timeline, as if the run ended now.
    pub(in crate::observer) fn timeline(&self, facts: &Facts) -> Timeline {
        let mut recorder = self.recorder.clone();
        let is_own = |it: &&Instance| {
            facts
                .cloud
                .groups
                .get(&it.group)
                .is_some_and(|it| !it.foreign)
        };
        for instance in facts.cloud.instances.values().filter(is_own) {
            recorder.retire(instance);
            if instance.phase != Phase::Terminated {
                let price = (instance.offering.price).filter(|_| instance.phase == Phase::Running);
                recorder.timeline.final_hourly_cost += price.unwrap_or(0.0);
                recorder.bill(instance, facts.now);
            }
        }
        let mut timeline = recorder.timeline;
        timeline.moments.sort_by_key(|moment| moment.at_ms);
        timeline.loads = self.demand.histories(facts.terms.lag());
        timeline.cost = (!recorder.has_unpriced).then_some(recorder.spent);
        timeline.stretch(facts.terms.time_scale.unwrap_or(1.0));
        let pending = facts.pods.staying().filter(|pod| {
            pod.is_workload && pod.is_pending && pod.shape.labels().contains_key(WORKLOAD)
        });
        timeline.pods_pending = pending.map(|_| 1).sum();
        timeline
    }
}
