//! Takes observations in, and asks the checkers about each deed.

use std::{
    collections::{BTreeSet, VecDeque},
    io::BufRead,
    time::Duration,
};

use nodelab_input::{Error, format_duration};
use nodelab_report::{Finding, Outcome, Verdict, millis};

use crate::{
    Invariant,
    checks::{self, Checker},
    deed::Deed,
    excuses::Excuses,
    facts::Facts,
    stream::{Event, Header, Observation, Reader},
};

/// The judge of one run.
pub struct Judge {
    header: Header,
    facts: Facts,
    checkers: Vec<(Invariant, Box<dyn Checker>)>,
    excuses: Excuses,
    /// Deeds that wait for the watches to catch up, and until when.
    deferred: VecDeque<(Duration, Deed)>,
    findings: Vec<Finding>,
    notes: Vec<String>,
    races: Vec<String>,
    /// The uids of the pods that were lost without a drain.
    pods_lost: BTreeSet<String>,
    has_stalled: bool,
}

/// Judges a recorded stream of observations. `name` is the file name to show in errors.
pub fn judge_stream(name: &str, stream: impl BufRead) -> Result<Outcome, Error> {
    let mut reader = Reader::new(name, stream);
    let mut judge = Judge::new(reader.header()?);
    let mut has_ended = false;
    while let Some(observation) = reader.observation()? {
        if has_ended {
            return Err(reader.error("this comes after the end of the run"));
        }
        has_ended = matches!(observation.event, Event::End {});
        judge.observe(&observation);
    }
    match has_ended {
        true => Ok(judge.outcome()),
        false => Err(reader.error("the observations stop before the end of the run")),
    }
}

impl Judge {
    /// Creates a judge that has seen nothing yet.
    pub fn new(header: Header) -> Self {
        Self {
            facts: Facts::new(header.terms.clone()),
            header,
            checkers: checks::all(),
            excuses: Excuses::default(),
            deferred: VecDeque::new(),
            findings: Vec::new(),
            notes: Vec::new(),
            races: Vec::new(),
            pods_lost: BTreeSet::new(),
            has_stalled: false,
        }
    }

    /// Takes in the next observation.
    pub fn observe(&mut self, observation: &Observation) {
        let Observation { at, event } = observation;
        self.facts.now = self.facts.now.max(*at);
        let now = self.facts.now;
        match event {
            Event::Stall { lasted } => {
                let lasted = format_duration(*lasted);
                let why = format!("nodelab stood still for {lasted}, so it cannot judge this run");
                self.find(Finding::new(Verdict::Error, "harness", now, why));
                self.has_stalled = true;
            }
            Event::Finding(finding) => self.find(finding.clone()),
            Event::Note(note) => self.notes.push(note.clone()),
            Event::Race(race) => self.races.push(format!("{} on {}", race.name, race.group)),
            _ => {}
        }
        let is_over = matches!(event, Event::End {});
        while let Some((_, deed)) = self
            .deferred
            .pop_front_if(|(due, _)| is_over || *due <= now)
        {
            self.check(&deed);
        }
        for deed in self.facts.take(event) {
            match deed {
                Deed::Growth(_) | Deed::Loss(_) => {
                    let due = now + self.facts.terms.lag();
                    self.deferred.push_back((due, deed));
                }
                _ => self.check(&deed),
            }
        }
    }

    fn check(&mut self, deed: &Deed) {
        if let Deed::Loss(loss) = deed
            && self.facts.undrained(loss).is_some()
        {
            self.pods_lost.insert(loss.pod.clone());
        }
        let facts = &self.facts;
        let excuses = &mut self.excuses;
        let broken = self.checkers.iter_mut().filter_map(|(invariant, checker)| {
            Some((*invariant, checker.check(deed, facts, excuses)?))
        });
        let broken: Vec<_> = broken.collect();
        self.excuses.close_deed();
        let at = deed.asked_at().unwrap_or(self.facts.now);
        for (invariant, why) in broken {
            // One finding for each invariant is enough; the rest would be its echoes.
            if self.findings.iter().all(|it| it.rule != invariant.as_str()) {
                self.find(Finding::new(Verdict::Fail, invariant.as_str(), at, why));
            }
        }
    }

    fn find(&mut self, finding: Finding) {
        if !self.has_stalled {
            self.findings.push(finding);
        }
    }

    /// Returns when the judge next needs an observation to check a deferred action. An [`Event::Tick`] is
    /// enough.
    pub fn next_due(&self) -> Option<Duration> {
        self.deferred.front().map(|(due, _)| *due)
    }

    /// Whether the run can no longer pass.
    pub fn has_findings(&self) -> bool {
        !self.findings.is_empty()
    }

    /// Whether no instance is coming or going, no pod is stranded and nothing has leaked.
    pub fn is_calm(&self) -> bool {
        self.facts.cloud.is_still() && checks::is_calm(&self.facts)
    }

    /// Whether the cluster [is calm](Self::is_calm), empty nodes are gone and the groups' settings are as
    /// they were.
    pub fn is_settled(&self) -> bool {
        self.is_calm() && checks::is_tidy(&self.facts)
    }

    #[doc(hidden)]
    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// Returns the result so far.
    pub fn outcome(&self) -> Outcome {
        let header = &self.header;
        let terms = &self.facts.terms;
        let mut findings = self.findings.clone();
        for finding in &mut findings {
            finding.at_ms = millis(terms.in_production(Duration::from_millis(finding.at_ms)));
        }
        let scenario = &header.scenario;
        let cloud = &header.cloud;
        let mut outcome = Outcome::new(scenario, cloud, &header.description, findings);
        outcome.seed = header.seed;
        outcome.elapsed_ms = millis(terms.in_production(self.facts.now));
        outcome.pods_lost = self.pods_lost.len().try_into().ok();
        outcome.windows = self.races.clone();
        outcome.excuses = self.excuses.counts();
        outcome.notes = self.notes.clone();
        outcome.clock = Some(if terms.wall_clock { "wall" } else { "virtual" }.into());
        let shown = outcome.terms.insert(Default::default());
        shown.slack_ms = millis(terms.in_production(terms.slack));
        shown.surge = terms.surge;
        shown.swap_surge = terms.swap_surge;
        shown.time_scale = terms.time_scale;
        shown.flags = terms.flags.clone();
        shown.may_keep_empty_nodes = terms.may_keep_empty_nodes;
        outcome
    }
}
