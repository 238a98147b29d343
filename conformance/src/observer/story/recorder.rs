//! Writes the timeline.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use nodelab_judge::{
    facts::{Facts, Instance},
    stream::{self, Phase},
};
use nodelab_mock_cloud::FaultKind;
use nodelab_report::millis;

use super::Story;
use crate::{
    run::WORKLOAD,
    timeline::{FaultSpan, Lane, Moment, Request, Series, Size, Stages, Timeline},
};

/// Similar moments are merged if they are this close: the more moments there are, the further apart.
const MERGE_WITHIN_MS: [(usize, u64); 3] = [(20_000, u64::MAX), (2000, 60_000), (0, 100)];
const REQUESTS_KEPT: usize = 500;
const MILLIS_AN_HOUR: f64 = 3.6e6;
/// How far back to look for a similar moment. A few kinds interleave during a scale-up.
const MERGE_REACH: usize = 16;

#[derive(Clone, Default)]
pub(in crate::observer) struct Recorder {
    timeline: Timeline,
    /// What each instance costs an hour, by the name of its Node.
    prices: BTreeMap<String, f64>,
    /// The names of the Nodes whose instances are being paid for.
    billed: BTreeSet<String>,
    requests: VecDeque<Request>,

    has_unpriced: bool,
}

/// When a new instance was asked for, ran and could take pods.
#[derive(Clone, Copy, Default)]
pub(super) struct Arrival([Duration; 3]);

impl Arrival {
    /// Returns `None` for an instance that was there from the start.
    pub(super) fn of(instance: &Instance, now: Duration) -> Option<Self> {
        if instance.original {
            return None;
        }
        let running = instance.running_at?;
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
    /// Records something that concerns no one group or workload.
    pub(in crate::observer) fn moment(
        &mut self,
        at: Duration,
        lane: Lane,
        subject: &str,
        what: &str,
    ) {
        self.add(Moment::new(millis(at), lane, subject, what));
    }

    pub(in crate::observer) fn in_group(
        &mut self,
        group: &str,
        at: Duration,
        lane: Lane,
        subject: &str,
        what: &str,
    ) {
        let mut moment = Moment::new(millis(at), lane, subject, what);
        moment.group = Some(group.into());
        self.add(moment);
    }

    pub(super) fn in_workload(
        &mut self,
        workload: Option<&str>,
        at: Duration,
        lane: Lane,
        subject: &str,
        what: &str,
    ) {
        let mut moment = Moment::new(millis(at), lane, subject, what);
        moment.workload = workload.map(Into::into);
        self.add(moment);
    }

    fn add(&mut self, moment: Moment) {
        let moments = &mut self.timeline.moments;
        let within = MERGE_WITHIN_MS
            .iter()
            .find(|(from, _)| moments.len() >= *from);
        let within = within.map_or(0, |(_, millis)| *millis);
        let is_like = |it: &&mut Moment| {
            (it.lane, &it.what, &it.group, &it.workload)
                == (moment.lane, &moment.what, &moment.group, &moment.workload)
                && moment.at_ms <= it.at_ms.saturating_add(within)
        };
        match moments.iter_mut().rev().take(MERGE_REACH).find(is_like) {
            Some(like) => like.count += 1,
            None => moments.push(moment),
        }
    }

    pub(super) fn request(&mut self, at: Duration, what: String, failure: Option<String>) {
        let mut request = Request::default();
        request.at_ms = millis(at);
        request.what = what;
        request.failure = failure;
        if self.requests.len() == REQUESTS_KEPT {
            self.requests.pop_front();
        }
        self.requests.push_back(request);
    }

    /// Changes a workload's count of waiting pods: `by` is 1 when a wait begins and -1 when it ends.
    pub(super) fn pending(&mut self, at: Duration, workload: &str, by: f64) {
        shift(
            self.timeline.pending.entry(workload.into()).or_default(),
            at,
            by,
        );
    }

    /// A pod that the setup had to wait for says nothing of the steps.
    pub(super) fn forget_setup(&mut self) {
        self.timeline.time_to_capacity = None;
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

    pub(in crate::observer) fn price(&mut self, node: &str, hourly: f64) {
        self.prices.insert(node.into(), hourly);
    }

    /// An instance is paid for from when it runs until it is stopped or gone.
    pub(super) fn bill(&mut self, at: Duration, seen: &stream::Instance) {
        let sign = match seen.phase {
            Phase::Running if self.billed.insert(seen.node.clone()) => 1.0,
            Phase::Stopped | Phase::Terminated if self.billed.remove(&seen.node) => -1.0,
            _ => return,
        };
        match self.prices.get(&seen.node) {
            Some(price) => shift(
                self.timeline
                    .hourly_costs
                    .entry(seen.group.clone())
                    .or_default(),
                at,
                sign * price,
            ),
            None => self.has_unpriced = true,
        }
    }

    pub(super) fn knows_all_prices(&self) -> bool {
        !self.has_unpriced
    }

    /// Each group, what it cost between two times, and what it then cost an hour.
    pub(super) fn costs(
        &self,
        from: Duration,
        until: Duration,
    ) -> impl Iterator<Item = (&str, f64, f64)> {
        let within = move |at_ms: u64| at_ms.min(millis(until)).max(millis(from));
        self.timeline
            .hourly_costs
            .iter()
            .map(move |(group, series)| {
                let ends = series
                    .iter()
                    .skip(1)
                    .map(|(at_ms, _)| *at_ms)
                    .chain([u64::MAX]);
                let spans = series.iter().zip(ends);
                let spent = spans
                    .map(|((start, hourly), end)| hourly * (within(end) - within(*start)) as f64);
                (
                    group.as_str(),
                    spent.sum::<f64>() / MILLIS_AN_HOUR,
                    series.last().map_or(0.0, |last| last.1),
                )
            })
    }

    /// Counts an instance that will not be heard of again.
    pub(super) fn retire(&mut self, instance: &Instance) {
        let is_wasted =
            !instance.original && instance.running_at.is_some() && !instance.ran_workload;
        self.timeline.instances_wasted += u32::from(is_wasted);
    }
}

/// Changes the value of a series from this time on.
fn shift(series: &mut Series, at: Duration, by: f64) {
    let (last_ms, last) = series.last().copied().unwrap_or_default();
    let at_ms = millis(at).max(last_ms);
    series.pop_if(|(last_ms, _)| *last_ms == at_ms);
    // Rounding keeps sums of prices from drifting away from zero.
    series.push((at_ms, ((last + by) * 1e6).round().abs() / 1e6));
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
        }
        let mut timeline = recorder.timeline;
        timeline.requests = recorder.requests.into();
        timeline.moments.sort_by_key(|moment| moment.at_ms);
        timeline.loads = self.demand.histories(facts.terms.lag());
        let mut spent = 0.0;
        for (_, cost, hourly) in self.recorder.costs(Duration::ZERO, facts.now) {
            spent += cost;
            timeline.final_hourly_cost += hourly;
        }
        timeline.cost = (!recorder.has_unpriced).then_some(spent);
        timeline.stretch(facts.terms.time_scale.unwrap_or(1.0));
        let pending = facts.pods.staying().filter(|pod| {
            pod.is_workload && pod.is_pending && pod.shape.labels().contains_key(WORKLOAD)
        });
        timeline.pods_pending = pending.map(|_| 1).sum();
        timeline
    }
}
