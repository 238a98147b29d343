//! A builder that makes a run read like a story.
//!
//! Times are milliseconds. The nodes of the group `a` are `a-1`, `a-2` and so on, with 4 CPUs and
//! 16 GiB each. A pod asks for one CPU unless the story says otherwise.

mod cloud;
mod cluster;

use std::{collections::BTreeMap, time::Duration};

pub(crate) use cloud::*;
pub(crate) use cluster::*;
pub(crate) use nodelab_judge::{Excuse, Invariant::*, stream::*};
use nodelab_judge::{Invariant, Judge, judge_stream};
use nodelab_report::Outcome;
pub(crate) use serde_json::{Value, json};

pub(crate) const SECOND: u64 = 1000;
pub(crate) const MINUTE: u64 = 60 * SECOND;
pub(crate) const HOUR: u64 = 60 * MINUTE;
pub(crate) const SCAN: u64 = 10 * SECOND;
pub(crate) const PROVISION: u64 = 15 * MINUTE;
pub(crate) const BACKOFF: u64 = 5 * MINUTE;
pub(crate) const UNNEEDED: u64 = 10 * MINUTE;
/// How far the watches may be behind on the virtual clock.
pub(crate) const LAG: u64 = 2;
/// How old a core's view may be when no fault hinders it.
pub(crate) const LOOK_BACK: u64 = 3 * SCAN + LAG;
pub(crate) const NEARLY_OVERDUE: u64 = PROVISION / 10 * 9;
/// How long each pod needs once it is told to stop.
pub(crate) const STOPS_IN: u64 = 5 * SECOND;

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Clone, Default)]
#[must_use = "a story proves nothing until it is judged"]
pub(crate) struct Run {
    pub(crate) header: Header,
    pub(crate) now: u64,
    observations: Vec<Observation>,
    caller: String,
    pub(crate) seq: u64,
    pub(crate) last_write: u64,
    /// The first `seq` after the read that the next write goes by.
    read_before: Option<u64>,
    groups: BTreeMap<String, Group>,
    targets: BTreeMap<String, u32>,
    /// The group of each instance, and the Node that it becomes.
    instances: BTreeMap<String, (String, Value)>,
    nodes: BTreeMap<String, Value>,
    pods: BTreeMap<String, Value>,
}

impl Run {
    pub(crate) fn new() -> Self {
        let terms = CoreSetup {
            scan: ms(SCAN),
            boot: ms(MINUTE),
            provision: ms(PROVISION),
            backoff: ms(BACKOFF),
            unneeded: ms(UNNEEDED),
            least_unneeded: ms(UNNEEDED),
            ..CoreSetup::default()
        };
        let header = Header {
            version: Header::VERSION,
            scenario: "story".into(),
            cloud: "aws".into(),
            terms,
            ..Header::default()
        };
        Self {
            header,
            caller: "core-1".into(),
            ..Self::default()
        }
    }

    /// The terms hold for the whole run, wherever the story gives them.
    pub(crate) fn terms(mut self, change: impl FnOnce(&mut CoreSetup)) -> Self {
        change(&mut self.header.terms);
        self
    }

    pub(crate) fn sees(mut self, event: Event) -> Self {
        let at = ms(self.now);
        self.observations.push(Observation { at, event });
        self
    }

    /// As a harness does, it lets the judge look again once the watches have caught up.
    pub(crate) fn wait(mut self, time: u64) -> Self {
        let lag = self.header.terms.lag().as_millis() as u64;
        let until = self.now + time;
        for at in [until.min(self.now + lag), until] {
            self.now = at;
            self = self.sees(Event::Tick {});
        }
        self
    }

    /// Long enough for all that has happened to be old.
    pub(crate) fn later(self) -> Self {
        self.wait(HOUR)
    }

    pub(crate) fn times(self, count: u32, step: impl Fn(Self, u32) -> Self) -> Self {
        (1..=count).fold(self, step)
    }

    /// What the core does from here on, this replica does.
    pub(crate) fn replica(mut self, caller: &str) -> Self {
        self.caller = caller.into();
        self
    }

    pub(crate) fn fault(self, hindrance: Hindrance, lasts: u64) -> Self {
        let hinders = Some(hindrance);
        let lasts = ms(lasts);
        self.sees(Event::Strike { hinders, lasts })
    }

    pub(crate) fn time_is_up(self) -> Self {
        self.sees(Event::OutOfTime {})
    }

    /// A judge that has seen the story so far, and not its end.
    pub(crate) fn judge(&self) -> Judge {
        let mut judge = Judge::new(self.header.clone());
        for it in self.observations.iter() {
            judge.observe(it);
        }
        judge
    }

    pub(crate) fn file(&self) -> String {
        let mut file = Vec::new();
        write_line(&mut file, &self.header).expect("a header can be written");
        for observation in &self.clone().sees(Event::End {}).observations {
            write_line(&mut file, observation).expect("an observation can be written");
        }
        String::from_utf8(file).expect("JSON is text")
    }

    /// Each story is also judged from its file, so a field that the file drops cannot matter.
    #[track_caller]
    pub(crate) fn outcome(&self) -> Outcome {
        let live = self.clone().sees(Event::End {}).judge().outcome();
        let kept = judge_stream("story.jsonl", self.file().as_bytes()).expect("it can be read");
        assert_eq!(json!(live), json!(kept), "the file gives another outcome");
        live
    }

    /// It breaks nothing, and needs no excuse for that.
    #[track_caller]
    pub(crate) fn passes(&self) {
        self.passes_with(&[]);
    }

    /// It breaks nothing, thanks to one use of this excuse and no other.
    #[track_caller]
    pub(crate) fn is_excused(&self, excuse: Excuse) {
        self.passes_with(&[(excuse, 1)]);
    }

    #[track_caller]
    pub(crate) fn passes_with(&self, excuses: &[(Excuse, u32)]) {
        let outcome = self.outcome();
        assert!(outcome.findings.is_empty(), "{:#?}", outcome.findings);
        let excuses = excuses.iter().map(|(it, count)| (it.to_string(), *count));
        assert_eq!(outcome.excuses, excuses.collect());
    }

    #[track_caller]
    pub(crate) fn breaks(&self, invariant: Invariant, telling: &str) {
        let findings = self.outcome().findings;
        let found = findings.iter().find(|it| it.rule == invariant.as_str());
        assert!(
            found.is_some_and(|it| it.message.contains(telling)),
            "no {invariant} with {telling:?} in {findings:#?}"
        );
    }

    /// For a story that may break another rule.
    #[track_caller]
    pub(crate) fn keeps(&self, invariant: Invariant) {
        let findings = self.outcome().findings;
        let is_kept = findings.iter().all(|it| it.rule != invariant.as_str());
        assert!(is_kept, "{findings:#?}");
    }
}

/// A JSON merge patch.
pub(crate) fn merged(mut base: Value, patch: Value) -> Value {
    let (Some(fields), Value::Object(changes)) = (base.as_object_mut(), &patch) else {
        return patch;
    };
    for (key, change) in changes {
        let before = fields.remove(key).unwrap_or_default();
        if !change.is_null() {
            fields.insert(key.clone(), merged(before, change.clone()));
        }
    }
    base
}

/// Lets the type of an object follow from where it is used.
macro_rules! decoded {
    ($value:expr) => {
        serde_json::from_value($value).expect("the story's object is well formed")
    };
}
pub(crate) use decoded;
