//! Watches a run from outside, and makes one stream of observations of it: from the mock's ledger,
//! the cluster's objects, the replicas' gates and the harness itself.
//!
//! The judge gets that stream and nothing else. The `story` reads it too, for a scenario's
//! conditions and the report's timeline, and has no part in the invariants.

mod elimination;
mod ledger;
mod story;
mod watch;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, BufWriter, Write},
    time::Duration,
};

use k8s_openapi::api::coordination::v1::Lease;
use nodelab_judge::{
    Judge,
    facts::Facts,
    stream::{Event, Header, Observation, Request, write_line},
};
use nodelab_mock_cloud::{GroupSpec, MockCloud, Signal};
use nodelab_report::{Figures, millis};
pub(crate) use watch::Shared;

use crate::{
    Outcome, Plan, Scenario, WALL_CLOCK_NOTE,
    timeline::{Lane, Timeline},
};

/// The prefix that the core's replicas have as callers in the ledger.
pub(crate) const CORE_PREFIX: &str = "core-";
/// Who holds the Lease during `lose-lease`.
pub(crate) const USURPER: &str = "nodelab-usurper";
/// On the wall clock, a gap this long between two looks of the observer is a stall.
const STALL: Duration = Duration::from_secs(5);

/// Cuts a time to whole milliseconds. The stream has no finer times, and the judge must see the same when it
/// reads the stream again.
pub(crate) fn whole_millis(time: Duration) -> Duration {
    Duration::from_millis(millis(time))
}

pub(crate) struct Observer {
    mock: MockCloud,
    judge: Judge,
    story: story::Story,
    /// Where the stream is kept, if it is, or why that failed.
    kept: Option<io::Result<BufWriter<File>>>,
    next_seq: u64,
    groups: Vec<GroupSpec>,
    /// By group, the Node names of the instances that a rollout has yet to replace. Until it has,
    /// no one can tell which machine a lower size would end, so a core may refuse to shrink.
    rollouts: BTreeMap<String, BTreeSet<String>>,
    /// The generation of each node class, by name.
    node_classes: BTreeMap<String, Option<i64>>,
    /// The Lease's holder, and when the Lease runs out.
    lease: Option<(String, Duration)>,
    /// `None` on virtual time, and once the core has read Nodes through a gate.
    elimination: Option<elimination::Elimination>,
    looked_at: Duration,
    /// When the core last called an API, or until when one is keeping it waiting.
    alive_until: Option<Duration>,
    rule_starts: Signal,
}

impl Observer {
    pub(crate) fn new(
        mock: MockCloud,
        header: Header,
        (plan, scenario): (&Plan, &Scenario),
        keep_in: Option<File>,
    ) -> Self {
        let kept = keep_in.map(BufWriter::new);
        let mut observer = Self {
            kept: kept.map(|mut file| write_line(&mut file, &header).map(|()| file)),
            elimination: header.terms.wall_clock.then(Default::default),
            judge: Judge::new(header),
            story: story::Story::default(),
            next_seq: 0,
            groups: scenario.file.groups.clone(),
            rollouts: BTreeMap::new(),
            node_classes: BTreeMap::new(),
            lease: None,
            looked_at: mock.elapsed(),
            alive_until: None,
            rule_starts: Signal::default(),
            mock,
        };
        if let Some(why) = &plan.why_wall_clock {
            observer.see(Event::Note(format!("{WALL_CLOCK_NOTE}{why}")));
        }
        for note in plan.notes.iter().chain(scenario.notes()) {
            observer.see(Event::Note(note.clone()));
        }
        observer.describe_cloud();
        observer
    }

    pub(crate) fn now(&self) -> Duration {
        whole_millis(self.mock.elapsed())
    }

    pub(crate) fn facts(&self) -> &Facts {
        self.judge.facts()
    }

    pub(crate) fn has_findings(&self) -> bool {
        self.judge.has_findings()
    }

    /// Whether the core has not been heard from for this long, and no API is keeping it waiting.
    pub(crate) fn core_is_silent_for(&self, time: Duration) -> bool {
        self.alive_until.is_none_or(|at| at + time < self.now())
    }

    /// Records that the harness is why the core will make no call for this long.
    pub(crate) fn keep_core_waiting(&mut self, time: Duration) {
        self.alive_until = self.alive_until.max(Some(self.now() + time));
    }

    pub(crate) fn rule_starts(&self) -> tokio::sync::watch::Receiver<()> {
        self.rule_starts.subscribe()
    }

    pub(crate) fn see(&mut self, event: Event) {
        self.see_at(self.now(), event);
    }

    fn see_at(&mut self, at: Duration, event: Event) {
        let observation = Observation { at, event };
        if let Some(Ok(file)) = &mut self.kept
            && let Err(error) = write_line(file, &observation)
        {
            self.kept = Some(Err(error));
        }
        self.story.before(&observation, self.judge.facts());
        self.judge.observe(&observation);
        self.story.after(&observation, self.judge.facts());
    }

    /// A stall is seen before whatever the harness makes of the time that it has missed.
    fn notice_stall(&mut self) {
        let now = self.now();
        let lasted = now.saturating_sub(std::mem::replace(&mut self.looked_at, now));
        if self.facts().terms.wall_clock && lasted > STALL && !self.has_findings() {
            self.see(Event::Stall { lasted });
        }
    }

    fn take_request(&mut self, mut request: Request, sent_at: Duration) {
        if request.resource == "nodes" {
            self.elimination = None;
        }
        self.alive_until = self.alive_until.max(Some(self.now()));
        request.took = self.now().saturating_sub(sent_at);
        self.see(Event::Request(request));
    }

    pub(crate) fn note_restart(&mut self, how: &str) {
        let now = self.now();
        (self.story.recorder).moment(now, Lane::Decisions, "the core", how);
    }

    fn take_lease(&mut self, lease: &Lease, gone: bool) {
        let spec = if gone { None } else { lease.spec.as_ref() };
        let now = self.now();
        let holder = spec.and_then(|spec| spec.holder_identity.clone());
        let holder = holder.filter(|holder| !holder.is_empty());
        let seconds = spec.and_then(|spec| spec.lease_duration_seconds);
        let lasts = Duration::from_secs(seconds.unwrap_or(15).unsigned_abs().into());
        let held = holder.clone().map(|holder| (holder, now + lasts));
        let (before, runs_out) = std::mem::replace(&mut self.lease, held).unzip();
        if before != holder {
            self.see(Event::Lease {
                is_usurped: holder.as_deref() == Some(USURPER),
                holder,
                had_left: runs_out.unwrap_or_default().saturating_sub(now),
                lasts,
            });
        }
    }

    /// The figures count from now on.
    pub(crate) fn begin_figures(&mut self) {
        self.story.begin_figures(self.now());
    }

    /// The timeline and the figures, as if the run ended now.
    fn account(&mut self) -> (Timeline, Figures) {
        self.see(Event::Tick {});
        let facts = self.facts();
        let timeline = self.story.timeline(facts);
        let mut figures = self.story.figures(facts, facts.now);
        let to_capacity = if timeline.pods_pending == 0 {
            timeline.production_time_to_capacity()
        } else {
            None
        };
        figures.time_to_capacity_seconds = to_capacity.map(|time| time.as_secs());
        figures.pods_pending = timeline.pods_pending;
        figures.instances_wasted = timeline.instances_wasted;
        figures.stuck = self.story.stuck(facts);
        (timeline, figures)
    }

    /// The result of a run that goes on.
    pub(crate) fn outcome_so_far(&mut self) -> Outcome {
        let (timeline, figures) = self.account();
        let mut outcome = self.judge.outcome();
        outcome.timeline = Some(timeline);
        outcome.figures = Some(figures);
        outcome
    }

    /// Ends the stream. The outcome has the verdict, the figures and the timeline.
    pub(crate) fn finish(&mut self) -> io::Result<Outcome> {
        self.note_elimination();
        let (timeline, figures) = match self.story.at_calm.take() {
            Some(at_calm) if !self.has_findings() => at_calm,
            _ => self.account(),
        };
        for stuck in &figures.stuck {
            self.see(Event::Note(stuck.note()));
        }
        self.see(Event::End {});
        if let Some(kept) = self.kept.take() {
            kept?.flush()?;
        }
        let mut outcome = self.judge.outcome();
        outcome.timeline = Some(timeline);
        outcome.figures = Some(figures);
        Ok(outcome)
    }
}
