//! What lies behind a finding: the pods, requests and faults that came before it.

use serde::Serialize;

use super::html::{clock, sentence};
use crate::{
    Finding,
    timeline::{Lane, Timeline},
};

/// How many lines of each kind are shown. The latest are preferred.
const MOST_SHOWN: usize = 8;
/// What follows a finding this closely is what it led to. A sweep goes on for much longer.
const AFTERMATH_MS: u64 = 60_000;

/// A time, and what happened then.
type Line = [String; 2];

#[derive(Serialize)]
pub(super) struct Causes {
    faults: Vec<Line>,
    requests: Vec<Line>,
    pods: Vec<Line>,
    nodes: Vec<Line>,
    /// The time of the first of the requests and events.
    from_ms: u64,
}

impl Causes {
    pub(super) fn of(finding: &Finding, timeline: &Timeline) -> Self {
        let is_break = |c: char| !c.is_alphanumeric() && !"-._".contains(c);
        let words = |text: &str| {
            Vec::from_iter(
                text.split(is_break)
                    .map(|it| it.trim_matches('.').to_owned()),
            )
        };
        let named = words(&finding.message);
        let subjects = timeline.moments.iter().map(|moment| &moment.subject);
        let named: Vec<_> = subjects.filter(|subject| named.contains(subject)).collect();
        let mut from_ms = finding.at_ms;

        let mut latest = |mut lines: Vec<(u64, String)>| -> Vec<Line> {
            lines.retain(|(at_ms, _)| *at_ms <= finding.at_ms.saturating_add(AFTERMATH_MS));
            let is_named = |text: &str| words(text).iter().any(|word| named.contains(&word));
            lines.sort_by_cached_key(|(at_ms, text)| std::cmp::Reverse((is_named(text), *at_ms)));
            lines.truncate(MOST_SHOWN);
            lines.sort();
            from_ms = lines
                .first()
                .map_or(from_ms, |(at_ms, _)| from_ms.min(*at_ms));
            lines
                .into_iter()
                .map(|(at_ms, text)| [clock(at_ms), text])
                .collect()
        };
        let in_lanes = |lanes: &[Lane]| {
            let moments = timeline
                .moments
                .iter()
                .filter(|it| lanes.contains(&it.lane));
            moments.map(|it| (it.at_ms, sentence(it))).collect()
        };
        let requests = timeline.requests.iter().map(|it| match &it.failure {
            Some(failure) => (it.at_ms, format!("{}, answered with {failure}", it.what)),
            None => (it.at_ms, it.what.clone()),
        });
        let faults = (timeline
            .faults
            .iter()
            .rev()
            .filter(|it| it.from_ms <= finding.at_ms))
        .take(MOST_SHOWN);
        let mut faults: Vec<_> = faults
            .map(|fault| {
                let end = fault.to_ms.filter(|to_ms| *to_ms < finding.at_ms);
                let end = end.map_or("still in force".into(), |to_ms| {
                    format!("until {}", clock(to_ms))
                });
                [
                    clock(fault.from_ms),
                    format!("{} ({}), {end}", fault.kind, fault.id),
                ]
            })
            .collect();
        faults.reverse();
        Self {
            faults,
            requests: latest(requests.collect()),
            pods: latest(in_lanes(&[Lane::Pods])),
            nodes: latest(in_lanes(&[Lane::Cloud, Lane::Nodes])),
            from_ms,
        }
    }
}

#[test]
fn what_comes_long_after_a_finding_is_no_cause_of_it() {
    let moment = |at_ms| crate::timeline::Moment::new(at_ms, Lane::Pods, "web", "is lost");
    let timeline = Timeline {
        moments: [60_000, 124_000, 7_200_000].map(moment).into(),
        ..Timeline::default()
    };
    let finding = Finding::new(
        crate::Verdict::Fail,
        "drain-first",
        std::time::Duration::from_secs(120),
        "a pod was lost",
    );
    let times = Causes::of(&finding, &timeline)
        .pods
        .into_iter()
        .map(|[time, _]| time);
    assert_eq!(Vec::from_iter(times), ["1m", "2m4s"]);
}
